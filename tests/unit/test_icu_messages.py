"""ICU plural and select messages keep their skeleton, and each branch is translated."""

import random

import pytest
from document_samples import create_noisy_model, drop_markup, translate_with, uppercase_text
from pyicumessageformat import Parser
from test_literals import build_replacing_translator

from onmt_wr.documents.base import Passage
from onmt_wr.formats.icu import split_lines

NESTED = """Hari ini {who, select,
  ibu {{n, plural, offset:1 =0 {tidak ada} other {# dan {nama} pada {d, date, short}}}}
  other {<b>tamu</b> '{'biasa'}' Jum''at}
} datang."""
NESTED_TRANSLATION = """HARI INI {who, select,
  ibu {{n, plural, offset:1 =0 {TIDAK ADA} other {# DAN {nama} PADA {d, date, short}}}}
  other {<b>TAMU</b> '{'BIASA'}' JUM'AT}
} DATANG."""


def translate_message(source, model=uppercase_text, language="zh"):
    return translate_with(model, [Passage(source, 1)], language)[0]


def extract_skeleton(nodes):
    """Return the arguments of a parsed message, in a form that ignores their order."""
    skeleton = []
    for node in nodes:
        if isinstance(node, dict):
            options = {
                key: extract_skeleton(value) for key, value in node.get("options", {}).items()
            }
            skeleton.append(repr(node | {"options": options}))
    return sorted(skeleton)


@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
def test_nested_message_keeps_its_skeleton(model):
    assert translate_message(NESTED, model).text == NESTED_TRANSLATION


def test_skeleton_survives_any_model_output():
    generator = random.Random(1)
    noisy_model = create_noisy_model(seed=1)

    def add_syntax(text):
        noise = "".join(generator.choices("'{}#| a", k=generator.randint(0, 4)))
        return generator.choice([noisy_model(text), text.replace(" ", noise) + noise]).strip()

    expected = extract_skeleton(Parser().parse(NESTED))
    for _ in range(40):
        translation = translate_message(NESTED, add_syntax).text
        assert extract_skeleton(Parser().parse(translation)) == expected, translation


def test_apostrophe_before_an_argument_is_doubled():
    translation = translate_message("{a, select, other {si {b}}}", lambda _: "l'ami d'{b}")
    assert translation.text == "{a, select, other {l'ami d''{b}}}"


@pytest.mark.parametrize(
    "language, source, expected",
    [
        ("zh", "plural, one {a} other {b}", "plural, one {A} other {B}"),
        ("fr", "plural, one {a} other {b}", "plural, one {A} other {B}"),
        ("ru", "plural, one {a} other {b}", "plural, one {A} few {B} many {B} other {B}"),
        ("fr", "plural, one {a} other {# b}", "plural, =1 {A} one {# B} other {# B}"),
        ("fr", "plural, =0 {c} one {a} other {# b}", "plural, =0 {C} one {A} other {# B}"),
        ("de", "plural, one {a} other {# b}", "plural, one {A} other {# B}"),
        ("de", "plural, other {b}", "plural, one {B} other {B}"),
        ("de", "plural, =1 {a} other {b}", "plural, =1 {A} other {B}"),
        ("en", "selectordinal, other {b}", "selectordinal, one {B} two {B} few {B} other {B}"),
        ("ru", 'plural, other {b<x id="1"/>}', 'plural, other {B<x id="1"/>}'),
        ("ru", "select, other {b}", "select, other {B}"),
        ("qaa", "plural, other {b}", "plural, other {B}"),
    ],
)
def test_plural_categories_follow_the_target_language(language, source, expected):
    translation = translate_message(f"{{n, {source}}}", language=language)
    assert translation.text == f"{{n, {expected}}}"
    assert bool(translation.warnings) == (len(source) != len(expected))


def test_added_branches_are_not_copied_again():
    source = "{n, plural, other {" * 20 + "a" + "}}" * 20
    assert translate_message(source, language="ar").text.count("A") == 6


def test_typed_argument_is_kept():
    assert translate_message("ada {n, number} di {d,date,long}").text == (
        "ADA {n, number} DI {d,date,long}"
    )
    assert translate_message("ada {{n, number}}").text == "ADA {{n, number}}"


def test_invalid_message_is_copied_with_a_warning():
    translation = translate_message("{n, plural, one {satu")
    assert translation.text == "{n, plural, one {satu"
    assert "not a complete ICU message" in translation.warnings[0]


def test_lines_are_not_split_inside_a_message():
    assert split_lines(f"a\n{NESTED}\nb") == ["a", NESTED, "b"]
    assert split_lines("{\n}\n{n,\nselect, other {}}") == ["{", "}", "{n,\nselect, other {}}"]
    assert split_lines("{n, plural,\nb") == ["{n, plural,", "b"]


def test_translator_keeps_the_skeleton_of_a_line_or_a_string():
    translator = build_replacing_translator({"berkas": "文件", "ada": "有"})
    message = "ada {n, plural, one {satu berkas} other {# berkas}}"
    expected = "有 {n, plural, one {satu 文件} other {# 文件}}"
    assert translator.translate(["ada", message, "", "berkas"]) == ["有", expected, "", "文件"]
    multiline_text = f"berkas\n{message.replace(' o', '\n  o')}"
    assert translator.translate(multiline_text) == f"文件\n{expected.replace(' o', '\n  o')}"
