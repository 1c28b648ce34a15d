"""An interrupted and resumed run has the same results as an uninterrupted run."""

import os
import random
import resource
import signal
import subprocess
import time

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.signals import STOP_SIGNALS

# Enables every component that has state: subword sampling, nearest neighbours, the optimizers of
# Muon and of the discriminator, plateau decay, the moving average and checkpoint averaging.
STATEFUL_SETTINGS = toy.SUBWORDS | {
    "src_subword_alpha": 0.1,
    "train_transforms": ["wr_ssr"],
    "wr_ssr_refresh": 7,
    "optim": "muon",
    "learning_rate": 0.05,
    "early_stopping_criteria": ["accuracy"],
    "batch_size": 8,
    "accum_count": [2],
    "bucket_size": 100,
    "average_decay": 0.1,
    "valid_steps": 4,
    "plateau_patience": 1,
    "learning_rate_decay": 0.9,
    "average_checkpoints": 3,
    "save_checkpoint_steps": 3,
    "keep_checkpoint": 2,
    "model_dtype": None,
}
KILL_COUNT = int(os.environ.get("KILLS", 2))  # set KILLS=20 for a longer test


def read_records_without_timing(run_directory):
    records = toy.read_metrics(run_directory, "train") + toy.read_metrics(run_directory, "valid")
    return [record | {"seconds": 0, "last_step": 0} for record in records]


def assert_runs_are_equal(actual_directory, expected_directory):
    checkpoint_names = {path.name for path in expected_directory.glob("*.pt")}
    assert {path.name for path in actual_directory.glob("*.pt")} == checkpoint_names
    expected_records = read_records_without_timing(expected_directory)
    assert read_records_without_timing(actual_directory) == expected_records
    for name in checkpoint_names:
        assert toy.have_equal_weights(actual_directory / name, expected_directory / name), name


def start_training_and_wait_for_checkpoint(config_path):
    """Start `onmt_train`, and return its process when it starts to save a checkpoint."""
    process = toy.start_command(
        "onmt_train", "-config", config_path, stderr=subprocess.PIPE, text=True
    )
    log = ""
    while "Saving checkpoint" not in log:
        line = process.stderr.readline()
        assert line, f"onmt_train exited before it saved a checkpoint:\n{log}"
        log += line
    return process


def run_until_signal(trainer, step, signal_numbers):
    """Raise the signals in this process during `step`, and check the trainer's exit code."""
    original_step = trainer.optimizer.step

    def update_and_raise_signals():
        original_step()
        if trainer.optimizer.completed_steps == step:
            for signal_number in signal_numbers:
                signal.raise_signal(signal_number)

    trainer.optimizer.step = update_and_raise_signals
    with pytest.raises(SystemExit) as exit_info:
        trainer.run()
    assert exit_info.value.code == 128 + signal_numbers[0]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """The settings of a short run, and the directory where it ran without interruption."""
    settings = {"train_steps": 8, "valid_steps": 2, "keep_checkpoint": 1}
    return settings, toy.run_train(tmp_path_factory.mktemp("reference"), **settings)


@pytest.mark.parametrize("architecture", [toy.TRANSFORMER, toy.LSTM], ids=["transformer", "lstm"])
def test_resuming_restores_all_state(tmp_path, architecture):
    # Such a high learning rate makes the dev accuracy fluctuate, so plateaus occur early.
    settings = STATEFUL_SETTINGS | {"learning_rate": 0.3, "valid_steps": 2}
    expected_directory = toy.run_train(
        tmp_path / "uninterrupted", architecture, **settings, train_steps=18
    )
    assert toy.read_metrics(expected_directory, "train")[-1]["lr"] < settings["learning_rate"]
    # Each run ends on a validation step, so no run adds a validation. The last has no steps left.
    for train_steps in (6, 14, 18, 18):
        run_directory = toy.run_train(
            tmp_path / "resumed", architecture, **settings, train_steps=train_steps
        )
    assert_runs_are_equal(run_directory, expected_directory)


@pytest.mark.slow
def test_resuming_after_signals_and_kills_at_random_times(tmp_path):
    signal_numbers = [signal.SIGINT, signal.SIGTERM] + [signal.SIGKILL] * KILL_COUNT
    # These runs cannot finish, so each signal arrives during training at any processor speed.
    config_path = toy.write_config(tmp_path / "resumed", **STATEFUL_SETTINGS, train_steps=10**6)
    generator = random.Random(1)
    for signal_number in signal_numbers:
        process = start_training_and_wait_for_checkpoint(config_path)
        time.sleep(generator.uniform(0, 0.1))
        process.send_signal(signal_number)
        _, log = process.communicate()
        if signal_number == signal.SIGKILL:
            assert process.returncode == -signal.SIGKILL
        else:
            assert process.returncode == 128 + signal_number
        assert "Traceback" not in log
        for path in tmp_path.glob("resumed/run/*.pt"):
            checkpoints.load_checkpoint(path)

    last_step = checkpoints.list_saved_steps(str(tmp_path / "resumed/run/model"))[-1]
    settings = STATEFUL_SETTINGS | {"train_steps": last_step + 4}
    run_directory = toy.run_train(tmp_path / "resumed", **settings)
    assert_runs_are_equal(run_directory, toy.run_train(tmp_path / "uninterrupted", **settings))
    assert not list(run_directory.glob(".*.pt.*"))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP], ids=["TERM", "HUP"])
def test_repeated_signal_still_saves_checkpoint(tmp_path, signal_number):
    if signal_number not in STOP_SIGNALS:
        pytest.skip("under nohup, the trainer installs no handler for SIGHUP")
    run_until_signal(toy.create_trainer(tmp_path), 2, [signal_number, signal_number])
    assert (tmp_path / "run/model_step_2.pt").exists()


def test_failed_write_keeps_previous_checkpoint(tmp_path, reference_run):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    settings, expected_directory = reference_run
    run_directory = toy.run_train(tmp_path, **settings | {"train_steps": 4})
    config_path = toy.write_config(tmp_path, **settings)

    result = toy.run_command(
        "onmt_train", "-config", config_path, check=False, preexec_fn=limit_file_size
    )

    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert "Traceback" not in result.stderr
    checkpoint = checkpoints.load_checkpoint(run_directory / "model_step_4.pt")
    assert checkpoint["optim"]["training_step"] == 5
    assert_runs_are_equal(toy.run_train(tmp_path, **settings), expected_directory)


def test_resuming_with_train_from_is_exact(tmp_path, reference_run):
    settings, expected_directory = reference_run
    checkpoint_path = toy.run_train(tmp_path, **settings | {"train_steps": 4}) / "model_step_4.pt"
    run_directory = toy.run_train(tmp_path, **settings, train_from=str(checkpoint_path))
    assert_runs_are_equal(run_directory, expected_directory)


def test_seed_zero_is_reproducible_and_differs_from_seed_one(tmp_path):
    def train_model(name, seed):
        return toy.run_train(tmp_path / name, seed=seed, train_steps=2) / "model_best.pt"

    model_path = train_model("first", seed=0)
    assert toy.have_equal_weights(model_path, train_model("repeated", seed=0))
    assert not toy.have_equal_weights(model_path, train_model("other", seed=1))


def test_unseeded_run_records_its_seed_and_resumes_with_it(tmp_path):
    for train_steps in (2, 4):
        run_directory = toy.run_train(
            tmp_path / "unseeded", seed=None, valid_steps=2, train_steps=train_steps
        )
    seed = checkpoints.load_checkpoint(run_directory / "model_step_4.pt")["opt"].seed
    expected_directory = toy.run_train(tmp_path / "seeded", seed=seed, valid_steps=2, train_steps=4)
    assert_runs_are_equal(run_directory, expected_directory)


def truncate_content(content):
    return content[:999]


def corrupt_content(content):
    return content.replace(b"\x3d", b"\x3c")


@pytest.mark.parametrize("damage_content", [truncate_content, corrupt_content])
def test_damaged_last_checkpoint_falls_back_to_previous(
    tmp_path, caplog, reference_run, damage_content
):
    settings, expected_directory = reference_run
    run_until_signal(toy.create_trainer(tmp_path, **settings), 5, [signal.SIGTERM])
    last_path = tmp_path / "run/model_step_5.pt"
    last_path.write_bytes(damage_content(last_path.read_bytes()))

    caplog.clear()
    run_directory = toy.run_train(tmp_path, **settings)

    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert any(f"{run_directory}/model_step_4.pt" in warning for warning in warnings)
    assert_runs_are_equal(run_directory, expected_directory)


def test_resuming_draws_the_same_softmax_samples(tmp_path):
    lines = [f"word{index} word{index + 1}" for index in range(200)]
    for language in ("id", "zh"):
        toy.write_lines(tmp_path / f"corpus/train.{language}", lines)
    settings = {"corpus": str(tmp_path / "corpus"), "transforms": [], "batch_size": 4}
    settings |= {"decay_method": "linear", "warmup_steps": 1, "train_steps": 6, "valid_steps": None}
    exact = toy.run_train(tmp_path / "exact", toy.LSTM, **settings)
    settings["sampled_softmax"] = 16
    expected = toy.run_train(tmp_path / "uninterrupted", toy.LSTM, **settings)
    run_until_signal(toy.create_trainer(tmp_path, toy.LSTM, **settings), 3, [signal.SIGTERM])
    resumed = toy.run_train(tmp_path, toy.LSTM, **settings)
    assert toy.have_equal_weights(resumed / "model_best.pt", expected / "model_best.pt")
    assert not toy.have_equal_weights(exact / "model_best.pt", expected / "model_best.pt")
