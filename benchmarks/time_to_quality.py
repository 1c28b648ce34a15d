"""Wall time from raw text to a model with a given dev BLEU: best.yaml against Eole.

Both programs decay their learning rate to zero, so each duration is a separate run. The time for
the target is interpolated between the two runs around it. Translating the dev set is not timed.
"""

import argparse
import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyonmttok
from environments import ONMT_WR_BIN_DIRECTORY, get_eole_precision, install_peer
from timing import measure_command
from workloads import Config, build_eole_lstm_options, write_config

from onmt_wr.datasets.vocabulary import write_vocabulary
from onmt_wr.evaluation.metrics import build_metric
from onmt_wr.files import get_bundled_path
from onmt_wr.text.lines import TextFile

_TOKENIZER_OPTIONS = {"mode": "aggressive", "joiner_annotate": True, "segment_alphabet": ["Han"]}
_BEAM_SIZE = 5


class Result(NamedTuple):
    seconds: float
    bleu: float


def interpolate_seconds(results: Sequence[Result], target_bleu: float) -> float | None:
    """Return the time at which BLEU reaches the target, assuming it is linear in log(seconds)."""
    for shorter, longer in pairwise(sorted(results)):
        if shorter.bleu < target_bleu <= longer.bleu:
            fraction = (target_bleu - shorter.bleu) / (longer.bleu - shorter.bleu)
            return shorter.seconds * math.pow(longer.seconds / shorter.seconds, fraction)
    return None


def get_corpus_path(arguments: argparse.Namespace, split: str, language: str) -> str:
    return str(arguments.corpus.resolve() / f"{split}.{language}")


def score_dev_output(arguments: argparse.Namespace, output_path: Path) -> float:
    references = list(TextFile(get_corpus_path(arguments, arguments.dev, arguments.tgt_lang)))
    metric = build_metric("BLEU", [references], arguments.tgt_lang)
    return metric.corpus_score(list(TextFile(output_path)), None).score


def run_onmt_wr(arguments: argparse.Namespace, minutes: float, directory: Path) -> Result:
    command: list[object] = [ONMT_WR_BIN_DIRECTORY / "onmt_train"]
    command += ["-config", get_bundled_path("recipes") / "best.yaml"]
    command += ["-corpus", arguments.corpus.resolve(), "-save_model", directory / "model"]
    command += ["-src_lang", arguments.src_lang, "-tgt_lang", arguments.tgt_lang]
    command += ["-time_budget", minutes, "-seed", arguments.seed, "-auto_gpu", "false"]
    seconds = measure_command(command, directory).wall_seconds

    command = [ONMT_WR_BIN_DIRECTORY / "onmt_translate", "-model", directory / "model_best.pt"]
    command += ["-src", get_corpus_path(arguments, arguments.dev, arguments.src_lang)]
    command += ["-output", directory / "output", "-beam_size", _BEAM_SIZE]
    measure_command(command, directory)
    return Result(seconds, score_dev_output(arguments, directory / "output"))


def build_eole_config(arguments: argparse.Namespace, train_steps: int, directory: Path) -> Config:
    tokenizer = {}
    for side in ("src", "tgt"):
        tokenizer[f"{side}_subword_type"] = "bpe"
        tokenizer[f"{side}_subword_model"] = str(directory / "bpe.model")
        tokenizer[f"{side}_onmttok_kwargs"] = dict(_TOKENIZER_OPTIONS)
    corpus = {
        "path_src": get_corpus_path(arguments, "train", arguments.src_lang),
        "path_tgt": get_corpus_path(arguments, "train", arguments.tgt_lang),
    }
    model = build_eole_lstm_options(arguments.eole_hidden_size) | {
        "layers": 1,
        "hidden_size": arguments.eole_hidden_size,
        "embeddings": {"word_vec_size": arguments.eole_hidden_size},
        "share_embeddings": True,
        "share_decoder_embeddings": True,
    }
    training = get_eole_precision(uses_amp=False) | {
        "model_path": str(directory / "model"),
        "self_attn_backend": "pytorch",
        "log_attention_entropy": False,
        "num_workers": 0,
        "bucket_size": 16_384,
        "batch_type": "tokens",
        "normalization": "tokens",
        "batch_size": arguments.eole_batch_size,
        "param_init": arguments.eole_param_init,
        "optim": "adam",
        "adam_beta2": 0.98,
        "learning_rate": arguments.eole_learning_rate,
        "decay_method": "cosine",
        "warmup_steps": train_steps // 10,
        "train_steps": train_steps,
        "dropout": [arguments.eole_dropout],
        "label_smoothing": 0.1,
    }
    return {
        "data": {"train": corpus},
        "src_vocab": str(directory / "vocab"),
        "share_vocab": True,
        "transforms": ["onmt_tokenize"],
        "transforms_configs": {"onmt_tokenize": tokenizer},
        "seed": arguments.seed,
        "model": model,
        "training": training,
    }


def prepare_eole_vocabulary(arguments: argparse.Namespace, directory: Path) -> None:
    """Learn BPE with Eole's tokenizer library. Its `build_vocab --learn_subwords` crashes."""
    languages = (arguments.src_lang, arguments.tgt_lang)
    paths = [get_corpus_path(arguments, "train", language) for language in languages]
    learner = pyonmttok.BPELearner(
        tokenizer=pyonmttok.Tokenizer(**_TOKENIZER_OPTIONS), symbols=arguments.eole_merges
    )
    for path in paths:
        learner.ingest_file(path)
    tokenizer = learner.learn(str(directory / "bpe.model"))
    counts = Counter(
        token for path in paths for line in TextFile(path) for token in tokenizer(line)
    )
    write_vocabulary(directory / "vocab", counts)


def run_eole(arguments: argparse.Namespace, train_steps: int, directory: Path) -> Result:
    eole = install_peer("eole") / "eole"
    config_path = directory / "config.yaml"
    write_config(config_path, build_eole_config(arguments, train_steps, directory))
    start_time = time.perf_counter()
    prepare_eole_vocabulary(arguments, directory)
    measure_command([eole, "train", "-config", config_path], directory)
    seconds = time.perf_counter() - start_time

    flags = ["-model_path", directory / "model", "-output", directory / "output"]
    flags += ["-src", get_corpus_path(arguments, arguments.dev, arguments.src_lang)]
    flags += ["-beam_size", _BEAM_SIZE, "-batch_size", 64, "-max_length", 100]
    flags += ["-max_length_ratio", 4, "-self_attn_backend", "pytorch"]
    measure_command([eole, "predict", *flags], directory)
    return Result(seconds, score_dev_output(arguments, directory / "output"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a corpus directory")
    parser.add_argument("src_lang")
    parser.add_argument("tgt_lang")
    parser.add_argument("--dev", default="dev", help="the name of the set that is scored")
    parser.add_argument("--target", type=float, nargs="*", default=[], help="dev BLEU")
    parser.add_argument("--minutes", type=float, nargs="*", default=[], help="our time budgets")
    parser.add_argument("--eole-steps", type=int, nargs="*", default=[], help="Eole's train_steps")
    parser.add_argument("--eole-learning-rate", type=float, default=0.007)
    parser.add_argument("--eole-param-init", type=float, default=0.2)
    parser.add_argument("--eole-hidden-size", type=int, default=128)
    parser.add_argument("--eole-batch-size", type=int, default=1024)
    parser.add_argument("--eole-dropout", type=float, default=0.0)
    parser.add_argument("--eole-merges", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    for name, run_system, lengths, unit in [
        ("onmt_wr", run_onmt_wr, arguments.minutes, "minutes"),
        ("Eole", run_eole, arguments.eole_steps, "steps"),
    ]:
        results = []
        for length in lengths:
            with TemporaryDirectory() as directory:
                result = run_system(arguments, length, Path(directory))
            results.append(result)
            figures = f"{result.seconds:.0f} s, dev BLEU {result.bleu:.2f}"
            print(f"{name}, {length:g} {unit}: {figures}", flush=True)
        for target in arguments.target:
            seconds = interpolate_seconds(results, target)
            figure = "not between two runs" if seconds is None else f"{seconds:.0f} s"
            print(f"{name}, dev BLEU {target:g}: {figure}", flush=True)


if __name__ == "__main__":
    main()
