"""Flags, recipes, the schema, and the check that no output is an input."""

import os
from pathlib import Path

import pytest
import toy

from onmt_wr.config import schema
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import parse_arguments, request
from onmt_wr.config.recipes import read_recipe
from onmt_wr.errors import UserError


def test_flags_accept_opennmt_syntax():
    parsed = parse_arguments(
        "translate", ["--model", "m", "-out=o", "-verbose", "true", "-gpu", "-1"]
    )
    assert dict(parsed.settings) == {"models": ("m",), "output": "o", "verbose": True, "gpu": -1}


def test_unknown_flag_suggests_nearest_option():
    (error,) = parse_arguments("train", ["-hiden_size", "3"]).errors
    assert "did you mean 'hidden_size'" in error


def test_no_ctranslate2_is_accepted_only_in_a_stored_config():
    assert request("translate", {}, {"no_ctranslate2": True}).errors == ()
    (error,) = parse_arguments("translate", ["-no_ctranslate2"]).errors
    assert "unknown key 'no_ctranslate2'" in error


def test_later_recipe_takes_precedence():
    toy.write_lines("a/one.yaml", ["x: 1", "y: 1", "z: 1"])
    toy.write_lines("a/two.yaml", ["y: 2", "z: 2"])
    path = toy.write_lines("a/three.yaml", ["extends: [one.yaml, two.yaml]", "z: 3"])
    assert read_recipe(path) == {"x": 1, "y": 2, "z": 3}


def test_duplicate_key_is_rejected():
    path = toy.write_lines("twice.yaml", ["dropout: 0.1", "layers: 2", "dropout: 0.3"])
    with pytest.raises(UserError, match="'dropout' is set twice.* line 3"):
        read_recipe(path)


def test_every_option_is_declared_once():
    for command, sections in schema.SECTIONS.items():
        names = [name for section in sections for name in section.__dataclass_fields__]
        assert len(names) == len(set(names))
        assert set(names) <= get_command_options(command).actions.keys()
        if command == "train":
            assert set(names).isdisjoint(schema.UPSTREAM_TRAINING_RULES)


TRANSLATE = "translate -model m.pt -src in.txt -glossary terms.tsv -config child.yaml"
TRAIN = "train -corpus corpus -monolingual news.zh -train_from m.pt -config child.yaml"
INPUT_PATHS = [
    "m.pt",
    "in.txt",
    "terms.tsv",
    "news.zh",
    "corpus/dev.zh",
    "run/model_step_5.pt",
    "pred.txt",
]


@pytest.fixture
def input_files():
    for path in INPUT_PATHS:
        toy.write_lines(path, ["content"])
    toy.write_lines("parent.yaml", ["seed: 1"])
    toy.write_lines("child.yaml", ["extends: parent.yaml"])
    os.link("terms.tsv", "link.tsv")


def parse_command_line(command_line):
    command, *arguments = command_line.split()
    return parse_arguments(command, arguments)


@pytest.mark.parametrize(
    "command_line",
    [
        f"{TRANSLATE} -output terms.tsv",
        f"{TRANSLATE} -output link.tsv",
        f"{TRANSLATE} -output parent.yaml",
        f"{TRANSLATE} -log_file in.txt",
        f"{TRANSLATE} -log_file m.pt",
        f"{TRANSLATE} -save_config child.yaml",
        "translate -model m.pt -src pred.txt",
        f"{TRAIN} -log_file corpus/dev.zh",
        f"{TRAIN} -log_file news.zh",
        f"{TRAIN} -log_file m.pt",
        f"{TRAIN} -log_file run/model_step_5.pt -save_model run/model",
        'train -data {"a":{"path_src":"in.txt"}} -log_file in.txt',
        'train -stages {"a":{"translate":["in.txt"]}} -log_file ./in.txt',
        "build_vocab -corpus corpus -src_vocab corpus/dev.zh -overwrite",
    ],
)
def test_output_that_is_an_input_is_rejected(input_files, command_line):
    with pytest.raises(UserError, match="would overwrite"):
        parse_command_line(command_line)
    for path in INPUT_PATHS:
        assert toy.read_lines(path) == ["content"]


def test_two_outputs_cannot_share_a_file(input_files):
    with pytest.raises(UserError, match="output and log_file are the same file"):
        parse_command_line(f"{TRANSLATE} -output new.txt -log_file ./new.txt")


@pytest.mark.parametrize(
    "command_line",
    [
        f"{TRANSLATE} -tgt_lang de -output de",
        f"{TRANSLATE} -output /dev/null -log_file /dev/null",
        f"{TRAIN} -log_file corpus/train.log",
        f"{TRAIN} -log_file run/model.log -save_model run/model",
    ],
)
def test_earlier_output_is_not_mistaken_for_an_input(input_files, command_line):
    for path in ("de", "corpus/train.log", "run/model.log"):
        Path(path).touch()
    assert parse_command_line(command_line).errors == ()


@pytest.mark.parametrize("command", ["train", "build_vocab", "translate"])
def test_help_text_can_be_formatted(command):
    assert "-src_lang" in get_command_options(command).parser.format_help()
