"""DistributedDataParallel, with two CPU processes and the gloo backend."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest
import torch
import toy
from test_interruption import start_training_and_wait_for_checkpoint

SETTINGS = {
    "train_transforms": ["wr_ssr"],
    "optim": "sgd",
    "learning_rate": 0.5,
    "normalization": "tokens",
    "batch_size": 8,
    "valid_steps": 5,
}
COMPARED_METRICS = {"train": ["step", "tokens", "xent", "wr_tgt_rate"], "valid": ["ppl"]}


@pytest.fixture(autouse=True)
def use_loopback_interface(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_two_ranks_in_torchrun_environment(config_path):
    """Run `onmt_train` with the variables that torchrun sets, and return the log of both ranks."""
    shared_environment = os.environ | {
        "TORCHELASTIC_RUN_ID": "test",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_port()),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    with ExitStack() as stack:
        processes = []
        for rank in ("0", "1"):
            process = toy.start_command(
                "onmt_train",
                "-config",
                config_path,
                env=shared_environment | {"RANK": rank, "LOCAL_RANK": rank},
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.callback(process.kill)
            processes.append(process)
        logs = [process.communicate(timeout=120)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], logs
    return "".join(logs)


def assert_runs_are_close(actual_directory, expected_directory, checkpoint_name):
    torch.testing.assert_close(
        toy.load_weights(actual_directory / checkpoint_name),
        toy.load_weights(expected_directory / checkpoint_name),
        rtol=0,
        atol=1e-4,
    )
    for kind, metric_names in COMPARED_METRICS.items():
        for name in metric_names:
            actual = [record[name] for record in toy.read_metrics(actual_directory, kind)]
            expected = [record[name] for record in toy.read_metrics(expected_directory, kind)]
            assert actual == pytest.approx(expected, rel=1e-3), name


@pytest.mark.slow
def test_two_ranks_stop_resume_and_match_one_process(tmp_path):
    # The runs sum in different orders. With ReLU, a rounding error near 0 would change a gradient.
    settings = SETTINGS | {"train_steps": 40, "pos_ffn_activation_fn": "gelu"}
    expected_directory = toy.run_train(tmp_path / "single", **settings, accum_count=[4])
    config_path = toy.write_config(
        tmp_path / "distributed",
        **settings,
        accum_count=[2],
        world_size=2,
        gpu_backend="gloo",
        master_ip="127.0.0.1",
        master_port=find_free_port(),
    )

    process = start_training_and_wait_for_checkpoint(config_path)
    process.send_signal(signal.SIGTERM)
    _, log = process.communicate(timeout=60)
    assert "Run the same command to resume" in log
    assert process.returncode == 128 + signal.SIGTERM

    # The first run spawned its workers. That is slow, since each imports torch again.
    log = run_two_ranks_in_torchrun_environment(config_path)
    assert log.count("Resuming from") == 1
    assert "deprecated" not in log
    assert_runs_are_close(tmp_path / "distributed/run", expected_directory, "model_step_40.pt")


def test_all_ranks_stop_early_in_torchrun_environment(tmp_path):
    settings = SETTINGS | {"train_steps": 1000, "early_stopping": 1, "learning_rate": 1e-12}
    expected_directory = toy.run_train(tmp_path / "single", toy.LSTM, **settings, accum_count=[2])
    config_path = toy.write_config(tmp_path / "distributed", toy.LSTM, **settings)
    log = run_two_ranks_in_torchrun_environment(config_path)
    assert "Training ended at step 10: no improvement" in log
    assert_runs_are_close(tmp_path / "distributed/run", expected_directory, "model_best.pt")
