import os
import shutil

import pytest
import torch
import toy
from filelock import FileLock

torch.set_num_threads(1)  # the models are so small that more threads make them slower
os.environ["NO_PROXY"] = "127.0.0.1"


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A directory where `onmt_train` has trained on raw toy text, with word regularization.

    It contains corpus/, run/, config.yaml and the command's log. All xdist workers share it, so
    tests must not write to it.
    """
    session_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        session_directory = session_directory.parent
    directory = session_directory / "trained"
    with FileLock(session_directory / "trained.lock"):
        if not (directory / "log").exists():
            shutil.rmtree(directory, ignore_errors=True)  # another worker's failed attempt
            train_shared_model(directory)
    return directory


def train_shared_model(directory):
    config_path = toy.write_config(
        directory,
        **toy.SUBWORDS,
        train_transforms=["wr_sum"],
        wr_src_prob=0.02,
        train_steps=500,
        decay_method="linear",
        warmup_steps=30,
        dropout=[0.0],
        valid_steps=100,
        early_stopping_criteria=["BLEU"],
        average_checkpoints=2,
        tensorboard=True,
    )
    result = toy.run_command("onmt_train", "-config", config_path, cwd=directory)
    (directory / "log").write_text(result.stderr)


@pytest.fixture
def model(trained):
    """The path of the best checkpoint of the `trained` run."""
    return trained / "run/model_best.pt"


@pytest.fixture
def memory_cache(tmp_path, monkeypatch):
    """A temporary directory that replaces the user's cache of memory indexes."""
    directory = tmp_path / "cache"
    monkeypatch.setattr("onmt_wr.memory.cache.get_cache_directory", lambda: directory)
    return directory


@pytest.fixture
def forked_workers():
    with toy.fork_experiment_workers():
        yield


@pytest.fixture
def without_figures(monkeypatch):
    """Skip rendering a report's figures, which takes seconds."""
    monkeypatch.setattr("onmt_wr.report.page._AssetWriter.save_figures", lambda *_: [])


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
