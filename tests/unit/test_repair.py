"""The projection of tags, and the repairs for length caps and for models without `protect`."""

import random
from argparse import Namespace
from dataclasses import replace

import pytest
from test_literals import (
    MockEngine,
    build_replacing_translator,
    build_translator,
    translate_line,
)

from onmt_wr.config.translation import build_decoding_config
from onmt_wr.decoding.checks import OutputChecker
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.lengths import OutputLengthLimit
from onmt_wr.decoding.phrase_matching import locate_phrase
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.text.sentences import SentenceSplitter
from onmt_wr.transforms.atoms import ATOM
from onmt_wr.transforms.pipeline import Pipeline

REPLACEMENTS = {
    "tabel berkas": "文件的表格",
    "Buka": "打开",
    "pilih": "选择",
    "tabel": "表格",
    "berkas": "文件",
    "dan": "和",
    " ": "",
}


class FixedLengthEngine:
    """Writes the numbered words "w0", "w1" and so on, up to `word_count` or the length cap."""

    def __init__(self, word_count):
        self.words = [f"w{index}" for index in range(word_count)]

    def translate(self, examples, max_lengths):
        return [
            [Hypothesis(" ".join(self.words[:cap]), -1.0, cap < len(self.words))]
            for cap in max_lengths
        ]


def build_unprotected_translator(engine, **settings):
    return TextTranslator(
        engine,
        Pipeline(["hanzi"], Namespace(src_lang="id", tgt_lang="de", seed=-1)),
        OutputLengthLimit(4),
        build_decoding_config(**settings),
        SentenceSplitter("id"),
        target_language="de",
        source_vocabulary={"buka", "itu"},
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pilih <b>tabel</b> <i>berkas</i>", "选择<i>文件</i>的<b>表格</b>"),
        ('pilih <a href="x"><b>tabel</b> berkas</a>', '选择<a href="x">文件的<b>表格</b></a>'),
        ("pilih <s>tabel </s>berkas", "选择文件的<s>表格</s>"),
        ("pilih <b>t</b>abel berkas", "选择文件的<b>表格</b>"),
        ("pilih tabel dan <b>tabel</b>", "选择表格和<b>表格</b>"),
        ("pilih <b>12</b> dan 120", "选择<b>12</b>和120"),
        ("<td>tabel</td><td>berkas</td>", "<td>表格</td><td>文件</td>"),
        ("pilih *tabel* **berkas**", "选择**文件**的*表格*"),
        ("pilih [tabel berkas](a.md)", "选择[文件的表格](a.md)"),
        ("pilih 2*3*4 dan *.txt dan *.odt", "选择2*3*4和*.txt和*.odt"),
        ("<em>Buka tabel. Buka berkas.</em>", "<em>打开表格.打开文件.</em>"),
    ],
)
def test_tags_enclose_translation_of_their_content(line, expected):
    translator = build_replacing_translator(REPLACEMENTS)
    translator.splitter = SentenceSplitter("id", max_sentences=1)
    assert translate_line(translator, line) == (expected, [])


def test_element_becomes_placeholder_if_sentence_lacks_its_translation():
    translator = build_replacing_translator({"pilih tabel": "选择", **REPLACEMENTS})
    assert translate_line(translator, "pilih <b>tabel</b>") == ("选择<b>表格</b>", [])


@pytest.mark.parametrize(
    ("translations", "text", "expected"),
    [
        (["Pinsel"], "die Pinselgröße", "Pinsel"),
        (["Ball"], "ein Footballspieler", None),
        (["neue Ebene"], "mit der neuen Ebene malen", "neuen Ebene"),
        (["an"], "ein Kanal", None),
        (["Bürste", "Pinsel"], "der Pinsel", "Pinsel"),
    ],
)
def test_phrase_is_located_despite_inflection(translations, text, expected):
    matches = [text[start:end] for start, end in locate_phrase(translations, text)]
    assert matches == ([expected] if expected else [])


def test_any_nesting_of_tags_passes_check_for_any_model_output():
    random_generator = random.Random(0)

    def generate_outputs(source):
        tokens = [match[0] for match in ATOM.finditer(source)] + ["文件", "表格", "("]
        return ["".join(random_generator.choices(tokens, k=random_generator.randint(1, 5)))]

    def generate_line():
        words = random_generator.choices(["pilih", "tabel", "25", "%s", "<br/>"], k=5)
        for opening, closing in [("<b>", "</b>"), ("<i>", "</i>"), ("**", "**")]:
            first, last = sorted(random_generator.choices(range(len(words)), k=2))
            words[first] = opening + words[first]
            words[last] += closing
        return " ".join(words)

    lines = [generate_line() for _ in range(30)] + ["<b>x " * 40 + "tabel" + "</b>" * 40]
    translations = build_translator(generate_outputs).translate(lines)
    for line, translation in zip(lines, translations, strict=True):
        assert not OutputChecker("id", "zh").check_translation(line, translation), line


@pytest.mark.parametrize(
    ("word_count", "settings", "expected_word_count", "expected_findings"),
    [
        (40, {}, 40, []),  # the first cap is 26, and the second is 42
        (40, {"max_length_ratio": 4}, 26, ["length_cap"]),
        (50, {}, 4, ["translated_in_parts", "copied_source"]),
    ],
)
def test_output_is_truncated_only_at_explicit_cap(
    word_count, settings, expected_word_count, expected_findings
):
    translator = build_unprotected_translator(FixedLengthEngine(word_count), **settings)
    text, findings = translate_line(translator, "buka itu dan ini")
    assert (len(text.split()), findings) == (expected_word_count, expected_findings)
    assert translator.output_token_count == 26


def test_loop_at_length_cap_is_removed_with_its_last_fragment():
    translator = build_unprotected_translator(None)
    hypothesis = Hypothesis("auf " + "die Datei " * 4 + "die", -1.0, is_truncated=True)
    translator.engine = Namespace(translate=lambda examples, _: [[hypothesis]] * len(examples))
    assert translate_line(translator, "buka itu") == ("auf die Datei", ["removed_repetition"])
    assert translator.translate_dropping_truncated(["buka itu"]) == [""]


def test_model_without_protect_copies_literals_through_small_numbers():
    def generate_outputs(source):
        words = [word if len(word) == 1 else "das" for word in source.split()]
        return [" ".join(reversed(words))]

    translator = build_unprotected_translator(MockEngine(generate_outputs))
    assert translate_line(translator, "-1.250,5 itu data.odt") == ("data.odt das -1.250,5", [])
    assert translate_line(translator, "_Buka") == ("_das", [])
    raw_translator = replace(translator, config=build_decoding_config(no_repair=True))
    assert translate_line(raw_translator, "itu data.odt") == ("das das", ["changed_code"])


def test_unknown_token_is_replaced_with_unknown_source_word():
    translator = build_unprotected_translator(MockEngine(lambda _: ["öffne <unk> <unk> jetzt"]))
    expected = ("öffne Budi jetzt", ["replaced_unknown_word"])
    assert translate_line(translator, "buka Budi itu") == expected


def test_empty_hypothesis_is_skipped():
    translator = build_unprotected_translator(MockEngine(lambda _: ["", "öffnen"]))
    assert translate_line(translator, "buka") == ("öffnen", [])
