"""Language codes in any notation: in pairs, in corpus directories and in metrics."""

from itertools import permutations
from pathlib import Path

import pytest
import toy
from sacrebleu.metrics import BLEU

from onmt_wr.corpora import corpus_directory
from onmt_wr.errors import UserError
from onmt_wr.evaluation.metrics import build_metric, resolve_scoring_language
from onmt_wr.text.languages import (
    get_base_language,
    is_chinese,
    is_same_language,
    parse_pair,
    to_lower_case,
)

CORPUS_DIRECTORY = Path("corpus")


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["zho_Hans", "cmn", "zh_TW", "ZH-cn", "chinese", "中文"], "zh"),
        (["tur_Latn", "Türkçe"], "tr"),
        (["swh", "swa"], "sw"),
        (["src"], "src"),
        (["lang1"], "lang1"),
        ([None, ""], ""),
    ],
)
def test_base_language_normalizes_codes_and_names(codes, expected):
    for code in codes:
        assert get_base_language(code) == expected


def test_turkish_lower_case_uses_dotless_i():
    assert to_lower_case("IŞIK", "tur_Latn") == "ışık"


def test_joined_pair_round_trips():
    codes = ["en", "de", "id", "br", "tar", "src"]
    codes += ["zh_TW", "pt-BR", "zh-Hans", "ind_Latn", "es-419", "zh-Hant-HK"]
    for pair in permutations(codes, 2):
        assert parse_pair("-".join(pair)) == pair
    assert parse_pair("en-zh-cn") == ("en", "zh-cn")


@pytest.mark.parametrize(
    "text", ["en", "en-en", "zh-CN", "en-pt-br", "en-de-zh-ja", "a/b-c", "-en"]
)
def test_invalid_or_ambiguous_pair_is_rejected(text):
    with pytest.raises(UserError, match="not a language pair"):
        parse_pair(text)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("zh", "zh_TW", True),
        ("zh_CN", "zho_Hans", True),
        ("zh_TW", "cmn-Hant", True),
        ("jpn", "ja", True),
        ("pt_br", "pt-BR", True),
        ("x1", "X1", True),
        ("zh_CN", "zh_TW", False),
        ("zh_TW", "zh_Hans", False),
        ("pt-BR", "pt-PT", False),
        ("zh", "yue", False),
        ("id", "ms", False),
        ("src", "sc", False),
    ],
)
def test_language_comparison_is_symmetric(first, second, expected):
    assert is_same_language(first, second) == expected
    assert is_same_language(second, first) == expected


def test_chinese_is_identified_by_han_script():
    for code in ["zh_TW", "yue", "lzh", "cmn", "wuu", "cdo", "vi_Hani"]:
        assert is_chinese(code)
    for code in ["ja", "zh_Latn", "tgt", "", None]:
        assert not is_chinese(code)


@pytest.mark.parametrize(
    ("file_code", "requested_code"), list(permutations(["zh", "zh_TW", "zho_Hant"], 2))
)
def test_corpus_files_are_found_under_equivalent_codes(file_code, requested_code):
    dev_file_names = ["dev.eng", f"dev.{file_code}", f"dev.{file_code}.2"]
    for file_name in ["train.eng", f"train.{file_code}", *dev_file_names]:
        toy.write_lines(CORPUS_DIRECTORY / file_name, ["x"])

    dev_paths = corpus_directory.find_split_files(CORPUS_DIRECTORY, "dev", ["en", requested_code])
    assert [path.name for path in dev_paths] == dev_file_names
    entries = corpus_directory.build_data_entries(CORPUS_DIRECTORY, requested_code, "en")
    assert entries["train"]["path_src"] == f"corpus/train.{file_code}"
    assert corpus_directory.find_held_out_splits(CORPUS_DIRECTORY, requested_code) == ["dev"]


def test_file_of_another_variety_is_not_substituted():
    toy.write_lines(CORPUS_DIRECTORY / "train.zh_TW", ["x"])
    _, target_path = corpus_directory.find_split_files(CORPUS_DIRECTORY, "train", ["en", "zh_CN"])
    assert not target_path.exists()
    source_path, _ = corpus_directory.find_split_files(CORPUS_DIRECTORY, "train", ["zh", "zh_TW"])
    assert not source_path.exists()

    toy.write_lines(CORPUS_DIRECTORY / "train.zh_CN", ["x"])
    with pytest.raises(UserError, match="'zh' is ambiguous in corpus; valid values: zh_CN, zh_TW"):
        corpus_directory.find_split_files(CORPUS_DIRECTORY, "train", ["en", "zh"])


@pytest.mark.parametrize(
    ("codes", "reference", "expected_language", "expected_tokenizer"),
    [
        (["jpn", "jpn_Jpan", "jp"], "今日はとても良い天気ですね", "ja", "char"),
        (["tha", "th-TH"], "วันนี้อากาศดีมากเลยนะ", "th", "char"),
        (["yue", "lzh", "zh_TW", "cn", "en"], "佢哋今日唔得閒去飲茶", "zh", "zh"),
        (["kor"], "오늘 날씨가 정말 좋네요", "ko", "char"),
        (["shn", "mya"], "ဒီနေ့ရာသီဥတုကောင်းတယ်", "my", "char"),
    ],
)
def test_bleu_tokenizer_matches_script(codes, reference, expected_language, expected_tokenizer):
    hypotheses = [reference[:-1]]
    expected_score = BLEU(tokenize=expected_tokenizer).corpus_score(hypotheses, [[reference]]).score
    assert expected_score > 80
    for code in [*codes, "tgt", None]:
        assert resolve_scoring_language(code, [reference]) == expected_language
        metric = build_metric("BLEU", [[reference]], code)
        assert metric.corpus_score(hypotheses, None).score == expected_score


@pytest.mark.parametrize("code", ["yue_Latn", "nan_Latn", "zh_Latn"])
def test_romanized_chinese_uses_the_default_tokenizer(code):
    metric = build_metric("BLEU", [["nei5 hou2 maa3"]], code)
    assert "tok:13a" in str(metric.get_signature())


def test_isolated_han_character_does_not_change_scoring_language():
    assert resolve_scoring_language("eng", ["The word 山 means mountain."]) == "en"
    assert resolve_scoring_language("tar", ["The word 山 means mountain."]) == "tar"


def test_romanized_text_uses_default_tokenizer():
    assert resolve_scoring_language("ja_Latn", ["kyou wa ii tenki"]) == ""
