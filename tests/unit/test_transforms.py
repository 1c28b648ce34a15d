"""The segmentation, Moses, casing and subword transforms, and their reversal."""

import json
import re
from argparse import Namespace
from pathlib import Path

import pyonmttok
import pytest
import toy
from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.transforms import serialization
from onmt_wr.transforms.options import get_transform_options
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.subwords import learn_subword_model

TEXT_DIRECTORY = Path(__file__).parents[1] / "text"
CASING_TRANSFORMS = ["truecase", "lowercase"]


def build_pipeline(transform_names, src_lang, tgt_lang, training_lines=(), **overrides):
    """Build a pipeline, learning any casing models from `training_lines` for both sides."""
    explicit_options = Namespace(
        src_lang=src_lang,
        tgt_lang=tgt_lang,
        truecase_model="truecase.json",
        lowercase_model="lowercase.json",
        **overrides,
    )
    opt = Namespace(**get_transform_options(transform_names, explicit_options), seed=-1)
    for name in transform_names:
        if name in CASING_TRANSFORMS:
            AVAILABLE_TRANSFORMS[name].learn_model(opt, lambda side: training_lines, f"{name}.json")
    return Pipeline(transform_names, opt)


def transform_pair(pipeline, source, target):
    """Return the tokens of each side, joined by spaces."""
    [(source_tokens, target_tokens)] = pipeline.transform_pairs([(source, target)])
    return " ".join(source_tokens), " ".join(target_tokens)


def transform_target(pipeline, target):
    _, transformed_target = transform_pair(pipeline, "a", target)
    return transformed_target


def test_jieba_segments_only_chinese_and_is_reversible():
    pipeline = build_pipeline(["jieba"], "ja", "zh-CN")
    line = "我来到北京清华大学，使用Django 5.1写%(name)s。"
    source, target = transform_pair(pipeline, "北京清华大学", line)
    assert source == "北京清华大学"
    assert target == "我 来到 北京 清华大学 ， 使用 Django 5.1 写 %(name)s 。"
    assert pipeline.restore_text(target) == line

    english_line = "the word 北京 means"
    assert build_pipeline(["jieba"], "zh", "en").restore_text(english_line) == english_line


def test_hanzi_segments_characters_and_is_reversible():
    pipeline = build_pipeline(["hanzi"], "id", "zh")
    line = "我用Django 5.1写。"
    source, target = transform_pair(pipeline, "saya menulis", line)
    assert source == "saya menulis"
    assert target == "我 用 Django 5.1 写 。"
    assert pipeline.restore_text(target) == line


def test_moses_normalizes_tokenizes_and_detokenizes():
    pipeline = build_pipeline(["moses"], "zh", "en")
    source, target = transform_pair(pipeline, "你好,世界", "Mr. Li said: “it’s <5% & falling”!")
    assert source == "你好,世界"
    assert target == 'Mr. Li said : " it \'s < 5 % & falling " !'
    assert pipeline.restore_text('Mr. Li said : " it \'s 5 % " !') == 'Mr. Li said: "it\'s 5%"!'


def test_moses_reattaches_turkish_suffixes():
    pipeline = build_pipeline(["moses"], "en", "tr")
    line = "Ankara'da Ali'nin evi, çok güzel."
    assert pipeline.restore_text(transform_target(pipeline, line)) == line


@pytest.mark.parametrize("language", ["en", "tr", "id", "gn", "fr"])
def test_moses_round_trip_preserves_words(language):
    pipeline = build_pipeline(["moses"], "zh", language)
    lines = toy.read_lines(TEXT_DIRECTORY / "other.txt")[:4]
    lines += ["He says 'no' to the boys' toys of the '90s.", "Ye' dör, 'Ankara'da kal.' dedi."]
    for line in lines:
        assert pipeline.restore_text(transform_target(pipeline, line)) == line


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", "‘ Jum 'at ’ Ọ̀rẹ́"),
        ("fr", "‘ Jum' at ’ Ọ̀rẹ́"),
        ("tr", "‘ Jum ' at ’ Ọ̀rẹ́"),
        ("id", "‘ Jum'at ’ Ọ̀rẹ́"),
    ],
)
def test_moses_splits_clitics_by_language(language, expected):
    pipeline = build_pipeline(["moses"], "zh", language)
    assert transform_target(pipeline, "'Jum'at' Ọ̀rẹ́") == expected


def test_stored_tokenization_without_moses_version_uses_version_1(tmp_path):
    options = {"src_lang": "id", "tgt_lang": "tr", "share_vocab": False}
    opt = serialization.deserialize_tokenization(
        {"transforms": ["moses"], "options": options, "files": {}}, tmp_path
    )
    source, target = transform_pair(Pipeline(["moses"], opt), "Jum'at Ọ̀rẹ́", "'ev'")
    assert source == "Jum ' at Ọ ̀ rẹ ́"
    assert target == "' ev '"


def test_lowercase_maps_letter_i_by_language():
    pipeline = build_pipeline(["lowercase"], "id", "tr", ["Bu ırmak İzmir içinde", "O iyi ırmak"])
    assert transform_pair(pipeline, "IBU Ini", "IRMAK İYİ İzmir") == ("ibu ini", "ırmak iyi izmir")
    assert pipeline.restore_text("iyi izmir . ırmak") == "İyi İzmir . Irmak"


def test_truecase_keeps_names_and_capitalizes_sentences():
    training_lines = ["The cat saw the dog in Paris .", "In Paris the cat sat ."]
    pipeline = build_pipeline(["truecase"], "en", "en", training_lines)
    assert transform_pair(pipeline, "The cat", "Paris , Zed") == ("the cat", "Paris , Zed")
    assert pipeline.restore_text('" the cat sat . in Paris') == '" The cat sat . In Paris'


def test_truecase_does_not_capitalize_after_lowercase_training_text():
    pipeline = build_pipeline(["truecase"], "id", "en", ["wake me up"])
    assert pipeline.restore_text("wake me") == "wake me"


def test_casing_transforms_apply_only_to_selected_languages():
    pipeline = build_pipeline(
        CASING_TRANSFORMS, "id", "en", ["in Paris"], truecase_langs=["en"], lowercase_langs=["id"]
    )
    assert transform_pair(pipeline, "di Paris", "In Paris") == ("di paris", "in Paris")


@pytest.mark.parametrize("transform_name", CASING_TRANSFORMS)
def test_casing_preserves_format_specifiers_and_tags(transform_name):
    training_lines = ["The S and D of an A name , href or B ."] * 2
    pipeline = build_pipeline([transform_name], "en", "en", training_lines)
    plain_markup = ["%s", "%(Name)d", "{Name}", '<a HREF="Done. b">', "</b>"]
    tokenized_markup = ["% s", "% ( Name ) d", "{ Name }", '< a HREF = " Done. b " >', "< / b >"]
    for markup in plain_markup + tokenized_markup:
        for line in (f"{markup} ago", f"ago . {markup} ago"):
            assert transform_pair(pipeline, line, line) == (line, line)
            assert pipeline.restore_text(line) == re.sub("^ago", "Ago", line)


def test_truecase_model_of_format_1_recases_markup():
    side_model = {"capitalize": True, "forms": {"s": "S"}}
    Path("model").write_text(json.dumps({"format": 1, "src": side_model, "tgt": side_model}))
    opt = Namespace(src_lang="en", tgt_lang="en", truecase_langs=None, truecase_model="model")
    assert transform_pair(Pipeline(["truecase"], opt), "% s", "< s >") == ("% S", "< S >")


def test_learned_sentencepiece_model_preserves_full_width_forms():
    line = "火车１２：３０出发，ﬁ²"
    learn_subword_model("sentencepiece", 30, {"mode": "none"}, [line] * 5, Path("model"))
    tokenizer = pyonmttok.Tokenizer("none", sp_model_path="model", no_substitution=True)
    assert tokenizer.detokenize(tokenizer(line)) == line
