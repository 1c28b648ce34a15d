"""Byte-order marks, line endings and Unicode normalization do not change what a file contains."""

import unicodedata
from pathlib import Path

import pytest

from onmt_wr.config.recipes import read_recipe
from onmt_wr.datasets.vocabulary import read_vocabulary
from onmt_wr.errors import UserError
from onmt_wr.text.lines import TextFile

FILE_VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text.rstrip("\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "combined": lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n").rstrip(),
}


def write_variant(lines, variant):
    path = Path("我的 file")
    text = "".join(f"{line}\n" for line in lines)
    path.write_bytes(FILE_VARIANTS[variant](text).encode())
    return path


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_text_is_independent_of_file_variant(variant):
    lines = ["saya öğretmen", "我们老师", "last"]
    text_file = TextFile(write_variant(lines, variant))
    assert [line for line in text_file if line] == lines


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_recipe_is_independent_of_file_variant(variant):
    lines = ["corpus: 我的 data", "dropout:", "- 0.1", "src_lang: id"]
    expected = {"corpus": "我的 data", "dropout": [0.1], "src_lang": "id"}
    assert read_recipe(write_variant(lines, variant)) == expected


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("line_template", ["{}", "{}\t7", "{} 7", "{}\t-3.25"])
def test_vocabulary_is_independent_of_file_variant(variant, line_template):
    tokens = ["çok", "a\u00a0b", "\u3000", "10", "last"]
    path = write_variant([line_template.format(token) for token in tokens], variant)
    assert read_vocabulary(path) == tokens


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85", "\r", "\x0b", "\x0c", "\x1c"])
def test_only_lf_ends_a_line(separator):
    Path("text").write_bytes(f"a{separator}b\nc\n".encode())
    assert list(TextFile("text")) == ["a b", "c"]


def test_cr_line_endings_are_rejected():
    Path("text").write_bytes(b"a\rb\r")
    with pytest.raises(UserError, match="CR alone"):
        list(TextFile("text"))
