"""`onmt_wr data` and `onmt_wr score` do not write to their own inputs."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
import toy
import yaml

from onmt_wr.corpora import engines
from onmt_wr.corpora.cached_translation import TranslationEngine

STDOUT_DESCRIPTOR = 1
GET_COMMAND = "data get local --catalogue catalogue.yaml --pair en-de --held-out 0"
IMPORT_COMMAND = "data import --pair en-de --held-out 0"
PIVOT_COMMAND = "data pivot --engine google --from en --to de"


@pytest.fixture(autouse=True)
def prepared_corpus(monkeypatch):
    """Prepare `out`, and write a catalogue and a directory of symbolic links to `out`."""
    monkeypatch.setattr(
        engines, "create_google_engine", lambda *args: TranslationEngine("copy", list, 10)
    )
    toy.write_lines("pairs.tsv", ["one\teins", "two\tzwei"])
    toy.run_cli(*IMPORT_COMMAND.split(), "pairs.tsv", "--out", "out")
    entry = {
        "title": "Local files",
        "languages": ["en", "de"],
        "licence": "none",
        "credit": "none",
        "bring": "a directory",
        "splits": {"train": "train.{code}"},
    }
    Path("catalogue.yaml").write_text(yaml.safe_dump({"local": entry}))
    Path("links").mkdir()
    for name in ("train.en", "train.de"):
        Path("links", name).symlink_to(Path("out", name).resolve())


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def redirect_stdout_descriptor(path):
    """Append standard output to `path`, as `>> path` does in a shell."""
    saved_descriptor = os.dup(STDOUT_DESCRIPTOR)
    try:
        with open(path, "ab") as file:
            os.dup2(file.fileno(), STDOUT_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)


@pytest.mark.parametrize(
    "command",
    [
        f"{IMPORT_COMMAND} out",
        f"{IMPORT_COMMAND} links",
        f"{IMPORT_COMMAND} pairs.tsv --test out/train.en out/train.de",
        f"{GET_COMMAND} --from out",
        f"{GET_COMMAND} --from links/train.en links/train.de",
        f"{PIVOT_COMMAND} out/train.en",
        f"{PIVOT_COMMAND} links",
    ],
)
def test_input_in_output_directory_is_rejected(command):
    files_before = read_all_files()
    with pytest.raises(SystemExit, match=r"overwrite.* (out|links)/train\.en"):
        toy.run_cli(*command.split(), "--out", "out", "--overwrite")
    assert read_all_files() == files_before


@pytest.mark.parametrize(
    ("command", "input_path"),
    [
        ("score out/train.en --ref out/train.de", "out/train.de"),
        ("score --ref out/train.de --system a out/train.en", "out/train.en"),
        ("data list --catalogue catalogue.yaml", "catalogue.yaml"),
        (f"{GET_COMMAND} --from out --out new", "catalogue.yaml"),
        (f"{IMPORT_COMMAND} pairs.tsv --out new", "pairs.tsv"),
        (f"{PIVOT_COMMAND} out/train.en --out new", "out/train.en"),
    ],
)
def test_stdout_redirected_to_input_is_rejected(command, input_path):
    with (
        redirect_stdout_descriptor(input_path),
        pytest.raises(SystemExit, match=f"overwrite.* {input_path}"),
    ):
        toy.run_cli(*command.split())
