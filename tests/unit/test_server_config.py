"""Validation of the server's config before any checkpoint is loaded."""

import json
from pathlib import Path

import pytest

from onmt_wr.commands.server import load_registry
from onmt_wr.errors import UserError
from onmt_wr.server.config import parse_model_entry
from onmt_wr.server.log_files import check_log_files


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [
        ("{", "conf.json: Expecting"),
        ("[]", 'requires "models"'),
        ('{"models": [{}]}', 'requires "model"'),
        ('{"models": [{"model": "missing.pt"}]}', "missing.pt does not exist"),
    ],
)
def test_invalid_config_raises_user_error(config_text, expected_message):
    Path("conf.json").write_text(config_text)
    with pytest.raises(UserError, match=expected_message):
        load_registry("conf.json", [])


def write_input_files(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")


@pytest.mark.parametrize(
    "log_file",
    [
        "first.pt",
        "second.pt",
        "bpe.codes",
        "export/model.bin",
        "../glossary.tsv",
        "../logged_hooks.py",
        "../conf.json",
    ],
)
def test_log_file_that_is_input_of_any_model_is_rejected(log_file, monkeypatch):
    write_input_files("models/first.pt", "models/second.pt", "models/bpe.codes")
    write_input_files("models/export/model.bin", "glossary.tsv", "logged_hooks.py")
    monkeypatch.syspath_prepend(Path.cwd())
    entries = [
        {"model": "first.pt", "opt": {"log_file": log_file}},
        {
            "model": "second.pt",
            "opt": {"glossary": "glossary.tsv"},
            "tokenizer": {"params": {"bpe_model_path": "bpe.codes"}},
            "ct2_model": "export",
            "preprocess": ["logged_hooks.split_segments"],
        },
    ]
    Path("conf.json").write_text(json.dumps({"models_root": "models", "models": entries}))
    original_contents = Path("models", log_file).read_bytes()

    with pytest.raises(UserError, match="log file .* would overwrite"):
        load_registry("conf.json", [])
    assert Path("models", log_file).read_bytes() == original_contents


@pytest.mark.parametrize(
    "flags",
    [
        ["--log_file", "model.pt"],
        ["--save_config", "model.pt"],
        ["--log_file", "glossary.tsv", "--glossary", "glossary.tsv"],
        ["--log_file", "options.yaml", "--config", "options.yaml"],
    ],
    ids=" ".join,
)
def test_output_flag_that_is_input_is_rejected(flags):
    write_input_files("model.pt", "glossary.tsv", "options.yaml")
    with pytest.raises(UserError, match="would overwrite"):
        load_registry("model.pt", flags)


def test_request_log_that_links_to_input_is_rejected():
    write_input_files("model.pt")
    Path("debug_requests.log").symlink_to("model.pt")
    with pytest.raises(UserError, match="log file debug_requests.log: .* would overwrite"):
        load_registry("model.pt", [], debug=True)


def test_models_can_share_existing_log_file():
    write_input_files("model.pt", "server.log")
    entry = parse_model_entry({"model": "model.pt", "opt": {"log_file": "server.log"}}, "")
    check_log_files([entry, entry], [], request_log_path=None)
