"""Patches that take effect only in OpenNMT-py's own training loop or library API."""

import sys
import urllib.request
from argparse import Namespace
from unittest.mock import Mock

import pytest
from onmt.scorers.bleu import BleuScorer
from onmt.transforms import AVAILABLE_TRANSFORMS, terminology
from onmt.utils import scoring_utils
from onmt.utils.parse import ArgumentParser

from onmt_wr.errors import UserError


def test_validation_bleu_ignores_spaces_in_chinese():
    scorer = BleuScorer(Namespace())
    assert scorer.compute_score(["我们喜欢 城市"], ["我们 喜欢城市"]) == pytest.approx(100)


def test_default_max_length_ratio_is_raised():
    parser = ArgumentParser()
    scoring_utils.translate_opts(parser)
    assert parser.parse_args("-model m -src s").max_length_ratio == 4


@pytest.mark.parametrize(
    ("transform_name", "library_name", "distribution_name"),
    [("clean", "fasttext", "fasttext-community"), ("terminology", "spacy", "spacy")],
)
def test_missing_library_error_names_install_command(
    monkeypatch, transform_name, library_name, distribution_name
):
    monkeypatch.setitem(sys.modules, library_name, None)  # makes the import fail
    download = Mock()
    monkeypatch.setattr(urllib.request, "urlretrieve", download)
    transform_class = AVAILABLE_TRANSFORMS[transform_name]
    parser = ArgumentParser()
    transform_class.add_options(parser)
    transform = transform_class(parser.parse_args([], Namespace(seed=-1)))

    expected = f"{transform_name} transform requires .* pip install {distribution_name}`"
    with pytest.raises(UserError, match=expected):
        transform.warm_up()
    download.assert_not_called()


def test_transform_uses_installed_library(monkeypatch):
    spacy = Mock()
    monkeypatch.setitem(sys.modules, "spacy", spacy)
    assert terminology.spacy.load is spacy.load
