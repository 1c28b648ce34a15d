"""Only the text of a translated HTML page changes."""

import pytest
from document_samples import (
    create_noisy_model,
    drop_markup,
    list_passages,
    translate_document,
    uppercase_text,
)
from lxml import html

from onmt_wr.errors import UserError


@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
@pytest.mark.parametrize(
    "text, expected",
    [
        (
            "<P CLASS=a>\r\n  buka <EM>semua</EM>\n</P>",
            "<P CLASS=a>\r\n  BUKA <EM>SEMUA</EM>\n</P>",
        ),
        ("<ul><li>satu<li>dua</ul>", "<ul><li>SATU<li>DUA</ul>"),
        ("buka\n  berkas<br>\ntutup", "BUKA BERKAS<br>\nTUTUP"),
        (
            "buka <code>a <b>b</b></code> <!-- c --> ya",
            "BUKA <code>a <b>b</b></code> <!-- c --> YA",
        ),
        ("<pre>a</pre><style>b</style><script>'<p>c'</script><textarea>d</textarea>", None),
        ('<p translate=no title="a">b<p>c', '<p translate=no title="a">b<p>C'),
        ("<p translate=no>a <i translate>b</i>", "<p translate=no>a <i translate>B</i>"),
        ('<p class="x notranslate">a</p><math><mi>b</mi></math>', None),
        ('a <i lang="fr">b</i> <i lang="id">c</i>', 'A <i lang="fr">b</i> <i lang="zh">C</i>'),
        ("a <img src=b alt=c title='d'> e", "A <img src=b alt=\"C\" title='D'> E"),
        (
            '<input name="a" value="b" placeholder="c">',
            '<input name="a" value="b" placeholder="C">',
        ),
        ('<input type="reset" value="a">', '<input type="reset" value="A">'),
        ('<link title="a"><meta name="viewport" content="b">', None),
        ('<meta name="description" content="a">', '<meta name="description" content="A">'),
        ("&copy; 10&nbsp;km &amp; caf&eacute; &#60;", "&copy; 10&nbsp;KM &amp; CAFÉ &#60;"),
        ("a &lt;/g&gt; b", "A &lt;/g&gt; B"),
        ("{% if a %}b {{ c }}{% endif %}", "{% if a %}B {{ c }}{% endif %}"),
        ("<noscript><p>a</p></noscript>", "<noscript><p>A</p></noscript>"),
        ('<script src="a"/><p>b</p>', '<script src="a"/><p>B</p>'),
        ("<svg><path d='a'/><text>b</text></svg>", "<svg><path d='a'/><text>B</text></svg>"),
        ("a <b>b <i>c</b> d</i>", "A <b>B <i>C</b> D</i>"),
    ],
)
def test_only_translatable_text_changes(text, expected, model):
    assert translate_document("html", text, model) == (expected or text)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("<p><b>Pilih <a href=x><i>semua</i></a> sel</b>", ['Pilih <g id="1">semua</g> sel']),
        ("<b>B</b>uka <i>sel </i>ini", ['<g id="1">Buka</g> <g id="2">sel</g> ini']),
        ("<a href=a>Awal</a> | <a href=b>Akhir</a>", ["Awal", "Akhir"]),
        ("Tekan <kbd>Ctrl</kbd> <img src=a>", ['Tekan <x id="1"/>']),
    ],
)
def test_model_receives_whole_sentences_with_tags(text, expected):
    assert list_passages("html", text) == expected


def test_tags_follow_the_order_of_the_translation():
    text = '<a title="judul">satu</a> dan <b>dua</b>'
    translations = {"judul": '"<&'}
    output = translate_document(
        "html", text, lambda text: translations.get(text, '<g id="2">二</g>和<g id="1">一</g>')
    )
    assert output == '<b>二</b>和<a title="&quot;&lt;&amp;">一</a>'


def test_link_is_never_emptied_or_nested():
    for translation in ('<g id="1"></g>好<g id="2">好</g>', '<g id="1">好<g id="2">好</g></g>'):
        output = translate_document("html", "<a>a</a> b <a>c</a>", lambda _, text=translation: text)
        assert output == "<a>好好</a> 好好 <a>好好</a>"


@pytest.mark.parametrize(
    "declaration, encoding",
    [
        ('<meta charset="{}">', "iso-8859-1"),
        ('<meta http-equiv="Content-Type" content="text/html; charset={}">', "gb2312"),
        ('<?xml version="1.0" encoding="{}"?>', "iso-8859-2"),
        ("<meta charset={}>", "utf-16"),
    ],
)
def test_declared_encoding_is_read_and_updated(declaration, encoding):
    data = f"{declaration.format(encoding)}<p>é".encode(encoding)
    assert translate_document("html", data) == f"{declaration.format('utf-8')}<p>É"


@pytest.mark.parametrize("text", ["<p>café", "<meta charset=utf-8><p>café"])
def test_invalid_bytes_are_rejected(text):
    with pytest.raises(UserError, match="line 1: not utf-8 text.*-src_encoding"):
        translate_document("html", text.encode("latin-1"))


def test_page_declares_its_language_direction_and_encoding():
    output = translate_document("html", '<html lang="en"><head></head>a', language="ar")
    assert output == '<html lang="ar" dir="rtl"><head><meta charset="utf-8"/></head>A'


def test_structure_is_unchanged_for_random_model_output():
    text = '<div><p title="a">b <a href="c">d <code>e</code></a> f<br>g</p></div>'
    model = create_noisy_model(seed=2)
    for _ in range(25):
        root = html.fromstring(translate_document("html", text, model))
        assert sorted(element.tag for element in root.iter()) == ["a", "br", "code", "div", "p"]
        assert root.findtext(".//a/code") == "e"


def test_words_stay_separate_from_tags():
    translation = 'Mit<g id="1">Tags</g>und<x id="2"/>hier'
    output = translate_document("html", "a <b>b</b> c <code>d</code> e", lambda _: translation)
    assert output == "Mit <b>Tags</b> und <code>d</code> hier"
