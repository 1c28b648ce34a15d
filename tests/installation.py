"""`make test-install`: runs the install commands of docs/installing.md outside the checkout.

`make test` does not collect this file, because it downloads gigabytes. It installs the last
commit, and needs uv on the PATH.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy
from markdown_examples import REPOSITORY_DIRECTORY, read_code_blocks
from packaging.version import Version

from onmt_wr import checkpoints

GIT_REQUIREMENT = f"git+{REPOSITORY_DIRECTORY.as_uri()}"
USE_EXTRAS_SCRIPT = """
from onmt.transforms import clean, terminology
assert callable(clean.fasttext.load_model)
assert len(terminology.spacy.blank("en")("two words")) == 2
"""


class CodeExecutionProbe:
    """Creates the directory "executed" if it is unpickled without restrictions."""

    def __reduce__(self):
        return os.mkdir, ("executed",)


def run_process(*command, check=True):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PYTHON") and name != "VIRTUAL_ENV"
    }
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def run_without_warnings(*command):
    result = run_process(*command)
    assert all(" INFO] " in line for line in result.stderr.splitlines()), result.stderr
    return result


def run_documented_install(uv_command, requirement):
    """Run the code block that contains `uv_command`, with `requirement` as the package."""
    blocks = read_code_blocks(REPOSITORY_DIRECTORY / "docs/installing.md", "sh")
    (script,) = [block.source for block in blocks if uv_command in block.source]
    run_process("sh", "-ec", script.replace("git+URL", f"'{requirement}'"))


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    """A wheel that is built from the source distribution of the last commit."""
    clone_directory = tmp_path_factory.mktemp("clone")
    run_process("git", "clone", REPOSITORY_DIRECTORY, clone_directory)
    run_process("uv", "build", "--python", sys.executable, clone_directory)
    (path,) = clone_directory.glob("dist/*.whl")
    return path


@pytest.fixture
def tool_directory(tmp_path, monkeypatch):
    """The directory where `uv tool install` puts the commands."""
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    return tmp_path / "bin"


def list_installed_versions(python_path):
    result = run_process("uv", "pip", "list", "--format", "freeze", "--python", python_path)
    return dict(line.split("==") for line in result.stdout.splitlines())


def check_commands(bin_directory, checkpoint_path):
    """Train, translate and score with the installed commands."""
    run_without_warnings(bin_directory / "onmt_wr", "recipes")
    assert "massive" in run_without_warnings(bin_directory / "onmt_wr", "data", "list").stdout

    toy.write_corpus(Path("corpus"))
    flags = [
        "-corpus",
        "corpus",
        "-src_lang",
        "id",
        "-tgt_lang",
        "zh",
        "-train_steps",
        "150",
        "-batch_size",
        "200",
    ]
    for architecture, strategy in (("lstm", "wr_snp"), ("transformer", "wr_ssr")):
        recipe_flags = ["-config", f"recipes/cpu-{architecture}.yaml"]
        result = run_without_warnings(
            bin_directory / "onmt_train", *recipe_flags, *flags, "-train_transforms", strategy
        )
        assert "Fast path" in result.stderr
        assert "wr_discriminator_loss" in result.stderr

    translate_command = [bin_directory / "onmt_translate", "-src", "corpus/test.id", "-model"]
    for path in (checkpoint_path, *Path("runs").glob("cpu-*/model_best.pt")):
        run_without_warnings(*translate_command, path)
        assert len(set(toy.read_lines("pred.txt"))) > 10
    score_command = [bin_directory / "onmt_wr", "score", "pred.txt", "--ref", "corpus/test.zh"]
    assert "tok:zh" in run_without_warnings(*score_command).stdout


def check_unsafe_checkpoint_is_rejected(bin_directory, checkpoint_path):
    checkpoint = checkpoints.load_checkpoint(checkpoint_path)
    torch.save(checkpoint | {"optim": CodeExecutionProbe()}, "unsafe.pt")
    for command in (
        "onmt_average_models -m unsafe.pt -o output.pt",
        "onmt_release_model -m unsafe.pt -o output.pt",
        "onmt_translate -model unsafe.pt -src corpus/test.id",
    ):
        name, *arguments = command.split()
        assert "asks to run" in run_process(bin_directory / name, *arguments, check=False).stderr
    assert not Path("executed").exists()


def test_tool_install_from_wheel(wheel_path, tool_directory, model):
    run_documented_install("uv tool install", wheel_path)
    versions = list_installed_versions("tools/onmt-wr/bin/python")
    assert Version(versions["torch"]).release >= Version(torch.__version__).release
    assert not any(name.startswith(("spacy", "fasttext")) for name in versions)
    assert "pip" in versions

    check_commands(tool_directory, model)
    check_unsafe_checkpoint_is_rejected(tool_directory, model)
    demo_flags = ["--corpus", "corpus", "--set", "train_steps=5"]
    result = run_process(
        tool_directory / "onmt_wr", "run", "recipes/experiments/demo.yaml", *demo_flags
    )
    assert "Warning" not in result.stderr


def test_environment_install_from_git_with_extras_and_uninstall(model, tmp_path):
    run_documented_install("uv pip install", f"onmt_wr[spacy,fasttext] @ {GIT_REQUIREMENT}")
    bin_directory = tmp_path / ".venv/bin"
    assert {"spacy", "fasttext-community"} <= list_installed_versions(".venv").keys()

    toy.write_corpus(Path("corpus"))
    translate_command = [
        bin_directory / "onmt_translate",
        "-model",
        model,
        "-src",
        "corpus/test.id",
    ]
    run_without_warnings(*translate_command)
    run_process(bin_directory / "python", "-c", USE_EXTRAS_SCRIPT)

    run_process("uv", "pip", "uninstall", "onmt_wr")
    assert "wr_sum" not in run_process(bin_directory / "onmt_train", "--help").stdout


def test_plain_pip_reports_conflict_and_installs_nothing(wheel_path):
    run_process(sys.executable, "-m", "venv", ".venv")
    result = run_process(".venv/bin/pip", "install", wheel_path, check=False)
    assert result.returncode != 0
    assert "torch<2.3" in result.stdout + result.stderr
    assert list(list_installed_versions(".venv")) == ["pip"]
