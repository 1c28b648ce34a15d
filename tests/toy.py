"""A synthetic language pair that a tiny model learns in seconds, and helpers to run commands."""

import contextlib
import http.server
import io
import os
import random
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fork_server
import torch
import yaml

from onmt_wr import checkpoints, cli
from onmt_wr.commands import train as train_command
from onmt_wr.commands import translate as translate_command
from onmt_wr.config.log import configure_logging
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.runs.resolve import resolve_run_config
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import parse_run_spec
from onmt_wr.training.builder import build_trainer
from onmt_wr.training.distributed import ProcessGroup

WORDS = {
    "saya": "我们",
    "kucing": "小猫",
    "makan": "吃饭",
    "ikan": "金鱼",
    "air": "河水",
    "buku": "图书",
    "besar": "巨大",
    "guru": "老师",
    "suka": "喜欢",
    "kota": "城市",
}
TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "position_encoding": True,
    "layers": 1,
    "heads": 2,
    "transformer_ff": 64,
    "param_init": 0,
    "param_init_glorot": True,
    "attention_dropout": [0.0],
}
LSTM = {"encoder_type": "brnn", "decoder_type": "rnn", "layers": 1}
SUBWORDS = {
    "transforms": ["jieba", "onmt_tokenize"],
    "src_subword_type": "bpe",
    "tgt_subword_type": "bpe",
    "src_onmttok_kwargs": {"mode": "aggressive", "joiner_annotate": True},
    "tgt_onmttok_kwargs": {"mode": "aggressive", "joiner_annotate": True},
    "learn_subwords_size": 60,
}
# A script for `python -c UNEXTENDED COMMAND ...`, which runs the command without onmt_wr's patches.
UNPATCHED_OPENNMT_SCRIPT = """
import importlib, sys, types
sys.modules["onmt.transforms.load_onmt_wr"] = types.ModuleType("disabled_hook")
importlib.import_module("onmt.bin." + sys.argv.pop(1)).main()
assert "onmt_wr" not in sys.modules
"""


def generate_pairs(count, seed=0, target_separator=""):
    """Return `count` (Indonesian, Chinese) pairs. `target_separator` joins the Chinese words."""
    generator = random.Random(seed)
    pairs = []
    for _ in range(count):
        source_words = generator.sample(list(WORDS), generator.randint(2, 6))
        target_words = [WORDS[word] for word in source_words]
        pairs.append((" ".join(source_words), target_separator.join(target_words)))
    return pairs


def write_lines(path, lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_lines(path):
    return Path(path).read_text(encoding="utf-8").split("\n")[:-1]


def write_corpus(directory, target_separator="", train_pair_count=400):
    """Write an id-zh corpus with `train_pair_count` training, 30 dev and 30 test pairs."""
    pair_counts = {"train": train_pair_count, "dev": 30, "test": 30}
    for seed, (split, pair_count) in enumerate(pair_counts.items()):
        pairs = generate_pairs(pair_count, seed, target_separator)
        write_lines(directory / f"{split}.id", [source for source, _ in pairs])
        write_lines(directory / f"{split}.zh", [target for _, target in pairs])
    return directory


def build_settings(directory, base=TRANSFORMER, **overrides):
    """Return training settings, and write `directory`/corpus if it does not exist.

    `base` holds the architecture's settings. An override of None removes the setting.
    """
    if not (directory / "corpus").exists():
        write_corpus(directory / "corpus")
    defaults = {
        "corpus": str(directory / "corpus"),
        "src_lang": "id",
        "tgt_lang": "zh",
        "transforms": ["jieba"],
        "save_model": str(directory / "run/model"),
        "seed": 1,
        "hidden_size": 32,
        "word_vec_size": 32,
        "dropout": [0.1],
        "optim": "adam",
        "learning_rate": 0.01,
        "batch_size": 32,
        "train_steps": 6,
        "model_dtype": "fp32",
    }
    settings = defaults | base | overrides
    return {key: value for key, value in settings.items() if value is not None}


def write_config(directory, base=TRANSFORMER, **overrides):
    """Write the result of `build_settings` to `directory`/config.yaml, and return that path."""
    directory.mkdir(parents=True, exist_ok=True)
    settings = build_settings(directory, base, **overrides)
    path = directory / "config.yaml"
    path.write_text(yaml.safe_dump(settings, width=999), encoding="utf-8")
    return str(path)


def run_train(directory, base=TRANSFORMER, **overrides):
    """Run `onmt_train` in this process, and return the run directory."""
    config_path = write_config(directory, base, **overrides)
    train_command.run_train_command(parse_arguments("train", ["-config", config_path]))
    return directory / "run"


def resolve_request(request):
    return resolve_run_config(parse_run_spec(request))


def resolve_config(directory, base=TRANSFORMER, **overrides):
    configure_logging({})
    config_path = write_config(directory, base, **overrides)
    return resolve_request(parse_arguments("train", ["-config", config_path]))


def create_trainer(directory, base=TRANSFORMER, **overrides):
    """Return a trainer that has not yet run a step."""
    run_config = resolve_config(directory, base, **overrides)
    gpu_index = 0 if run_config.devices.gpu_ranks else None
    return build_trainer(run_config, ProcessGroup(gpu_index=gpu_index))


def run_translate(model, lines, directory, *flags):
    """Run `onmt_translate` in this process, and return the output lines."""
    source_path = write_lines(directory / "input.txt", lines)
    output_path = directory / "output.txt"
    arguments = ["-model", model, "-src", source_path, "-output", output_path, *flags]
    translate_command.run_translate_command(parse_arguments("translate", list(map(str, arguments))))
    return read_lines(output_path)


def start_command(name, *arguments, fresh=None, **popen_options):
    """Start an installed command in a new process, and return its `subprocess.Popen`.

    By default, a console script is forked from a server that has already imported torch, and
    `python` starts a new interpreter. Pass `fresh=True` where start-up or shutdown is under test
    (imports, the .pth file, the hash seed), and `fresh=False` to fork `python -c` or `python -m`.
    """
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    if popen_options.get("env") is None:
        popen_options["env"] = os.environ | {"OMP_NUM_THREADS": "1"}
    if fresh is None:
        fresh = name == "python"
    if fresh or not fork_server.can_fork(popen_options):
        return subprocess.Popen(command, **popen_options)
    return fork_server.ForkedProcess(command, **popen_options)


def run_command(name, *arguments, check=True, input=None, timeout=None, **options):
    """Run an installed command like `subprocess.run`, and capture its output as text.

    `options` are those of `start_command`. With `check`, the return code must be 0.
    """
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    if input is not None:
        defaults["stdin"] = subprocess.PIPE
    with start_command(name, *arguments, **defaults | options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException:
            process.kill()
            raise
    assert not check or process.returncode == 0, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def load_weights(path):
    checkpoint = checkpoints.load_checkpoint(path)
    return checkpoint["model"] | checkpoint["generator"]


def have_equal_weights(first_path, second_path):
    first_weights = load_weights(first_path)
    second_weights = load_weights(second_path)
    if first_weights.keys() != second_weights.keys():
        return False
    return all(torch.equal(first_weights[name], second_weights[name]) for name in first_weights)


def read_metrics(run_directory, kind):
    """Return the run's metrics records of one kind, such as "train" or "valid"."""
    records = RunDirectory.from_directory(run_directory).read_metrics()
    return [record for record in records if record["kind"] == kind]


def fork_experiment_workers():
    """Return a context in which `onmt_wr run` forks its workers, so they need not import torch."""
    forking_subprocess = SimpleNamespace(Popen=fork_server.ForkedProcess, PIPE=subprocess.PIPE)
    return mock.patch("onmt_wr.experiments.scheduler.subprocess", forking_subprocess)


def run_cli(*arguments):
    """Run `onmt_wr` in this process, and return its stdout. An error raises `SystemExit`."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        cli.main(list(map(str, arguments)))
    return stdout.getvalue()


@contextlib.contextmanager
def serve_http(handler_class):
    """Run a local HTTP server in a thread, and yield its URL."""

    class SilentHandler(handler_class):
        def log_message(self, *_arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), SilentHandler) as server:
        options = {"poll_interval": 0.01}
        threading.Thread(target=server.serve_forever, kwargs=options, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
