"""Only the text of a translated Markdown file changes, as an independent parser confirms."""

import random

import pytest
from document_samples import drop_markup, list_passages, translate_document, uppercase_text
from lxml import html
from markdown_it import MarkdownIt

from onmt_wr.text.markup import MARKUP_PATTERN

RENDERER = MarkdownIt().enable(["table", "strikethrough"])
SYNTAX_TOKENS = [*"*_`[]<>#-|\\!：好   ", "**", "](x)", "[x]", "<b", "&amp;", "1.", "~~", "==="]


@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
@pytest.mark.parametrize(
    "text, expected",
    [
        ("---\ntitle: a\n---\nbé\n===\n", "---\ntitle: a\n---\nBÉ\n===\n"),
        ("## 1. a {#b} ##\r\n\r\n* [x] c\r\n", "## 1. A {#b} ##\r\n\r\n* [x] C\r\n"),
        ("```sh\na\n```\n\n    b\n\n$$\nc\n$$\n", None),
        ("> a __b__\n> c  \n> d.\n> Ya\n", "> A __B__ C  \n> D.\n> YA\n"),
        ("a `b` $c$ <d@e.f> https://g.h/i_j_ :k:", "A `b` $c$ <d@e.f> https://g.h/i_j_ :k:"),
        ('a [b](c "d") ![e](f)', 'A [B](c "D") ![E](f)'),
        ("[a], [a][] b [c][a]\n\n[a]: d 'e'", "[A][a], [A][a] B [C][a]\n\n[a]: d 'E'"),
        ("a[^b] c\n\n[^b]: d\n", "A[^b] C\n\n[^b]: D\n"),
        ("| a \\| b | `c` |\n|:-|-:|\n|d|*e*|", "| A \\| B | `c` |\n|:-|-:|\n|D|*E*|"),
        ("a \\*b\\* &amp; c_d [1] US$5 e US$6", "A \\*B\\* &amp; C_D [1] US$5 E US$6"),
        ('a <kbd>b</kbd> <i translate="no">*c*</i>', 'A <kbd>b</kbd> <i translate="no">*c*</i>'),
        ('> <p title="a">b\n> c</p>\n\nd\n\n<p>e', '> <p title="A">B C</p>\n\nD\n\n<p>E'),
        ('<div translate="no">\n\na\n\n</div>\n\n<!-- b -->\n', None),
        ("> [!NOTE]\n> a\n\n:::tip\nb\n:::\n", "> [!NOTE]\n> A\n\n:::tip\nB\n:::\n"),
        ("!!! note\n    a\n\nb\n: c {{< d >}}\n", "!!! note\n    A\n\nB\n: C {{< d >}}\n"),
    ],
)
def test_only_translatable_text_changes(text, expected, model):
    assert translate_document("markdown", text, model) == (expected or text)


def test_wrapped_lines_reach_the_model_as_one_sentence():
    assert list_passages("markdown", "- Pilih **semua\n  sel** di [`a`](b).\n") == [
        'Pilih <g id="1">semua sel</g> di <x id="2"/>.'
    ]


@pytest.mark.parametrize(
    "text, translation, expected",
    [
        ("a", "1. 好", "1\\. 好"),
        ("a", "# *好* [好](好)", "\\# \\*好\\* \\[好\\](好)"),
        ("# a", "好 #", "# 好 \\#"),
        ("|a|\n|-|", "好|好", "|好\\|好|\n|-|"),
        ("**a:** b", '<g id="1">注意：</g>请', "**注意：** 请"),
        ("a _b_ c", '选<g id="1"> 全部</g>格', "选 _全部_ 格"),
        ("a **b** c", '选<g id="1">全部</g>格', "选**全部**格"),
        ("a [b](c)", '好!<g id="1">好</g>', "好\\![好](c)"),
        ("a https://b.c d", '见<x id="1"/>页', "见 https://b.c 页"),
    ],
)
def test_model_output_does_not_become_markup(text, translation, expected):
    assert translate_document("markdown", text, lambda _: translation) == expected


def test_added_plural_branches_are_not_escaped():
    text = "{n, plural, one {# a} other {# b}}"
    assert translate_document("markdown", text, language="ru") == (
        "{n, plural, one {# A} few {# B} many {# B} other {# B}}"
    )


def test_structure_is_unchanged_for_random_model_output():
    text = "# a\n\n- b **c** [d](e) `f`\n- [g *h*][x]\n\n|i|j|\n|-|-|\n\n> _k_ l\n\n[x]: m\n"
    generator = random.Random(3)

    def add_syntax(source):
        parts = MARKUP_PATTERN.split(source)
        parts[::2] = ["".join(generator.choices(SYNTAX_TOKENS, k=3)) for _ in parts[::2]]
        return "".join(parts).strip()

    def list_elements(markdown):
        root = html.fromstring(RENDERER.render(markdown))
        return [(element.tag, element.get("href")) for element in root.iter()]

    for _ in range(20):
        assert list_elements(translate_document("markdown", text, add_syntax)) == list_elements(
            text
        )
