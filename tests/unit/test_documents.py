"""What all document formats share: the handling of markup, line ends and invalid input."""

import pytest
from document_samples import (
    PO,
    SRT,
    XLIFF_1,
    create_noisy_model,
    drop_markup,
    translate_document,
    translate_with,
)
from lxml import etree

from onmt_wr.documents.base import Passage
from onmt_wr.errors import UserError
from onmt_wr.formats.subtitles import parse_srt
from onmt_wr.text.markup import is_markup_preserved


@pytest.mark.parametrize("format_name, text", [("po", PO), ("xliff", XLIFF_1), ("srt", SRT)])
def test_byte_order_mark_and_crlf_are_preserved(format_name, text):
    def add_bom_and_crlf(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    expected = add_bom_and_crlf(translate_document(format_name, text))
    assert translate_document(format_name, add_bom_and_crlf(text)) == expected


@pytest.mark.parametrize(
    "source, translation, expected",
    [
        ("%s of %d", "%d 的 %s", False),
        ("%1$s of %2$d", "%2$d 的 %1$s", True),
        ("%(amount)s", "%(查ount)s", False),
        ("<b>a</b> <i>b</i>", "<i>b</i><b>a</b>", True),
        ("<b>a</b>", "</b>a<b>", False),
        ("50% of it", "它的50%", True),
    ],
)
def test_is_intact_detects_broken_markup(source, translation, expected):
    assert is_markup_preserved(source, translation) == expected


def test_lost_markup_is_restored_with_a_warning():
    passage = Passage("Klik <b>Simpan</b> untuk {count} berkas.", 1)
    (translation,) = translate_with(drop_markup, [passage])
    assert translation.text == "KLIK <b>SIMPAN</b> UNTUK {count} BERKAS."
    assert "lost or broke a tag" in translation.warnings[0]


def test_empty_translation_keeps_the_source_with_a_warning():
    (translation,) = translate_with(lambda _: "", [Passage("Simpan", 1)])
    assert translation.text == "Simpan"
    assert "source text was kept" in translation.warnings[0]


def test_srt_and_xliff_stay_valid_for_random_model_output():
    model = create_noisy_model(seed=1)
    for _ in range(25):
        assert len(parse_srt(translate_document("srt", SRT, model), "file")) == 4
        root = etree.fromstring(translate_document("xliff", XLIFF_1, model).encode())
        inline_elements = root.find(".//{*}target").iterdescendants()
        assert sorted(element.get("id") for element in inline_elements) == ["b", "i", "p"]


@pytest.mark.parametrize(
    "format_name, text, message",
    [
        ("po", PO + "\nnot an entry\n", "not a valid PO file"),
        ("po", "just text\n", "not a valid PO file"),
        ("srt", "just text", "not an SRT file"),
        ("srt", SRT.replace("00:00:04,000", "0x"), "line 7: the time line"),
        ("xliff", XLIFF_1[:-20], "not valid XML"),
        ("xliff", "<tmx/>", "not XLIFF"),
        ("xliff", '<!DOCTYPE xliff [<!ENTITY a "b">]><xliff>&a;</xliff>', "entities"),
    ],
)
def test_invalid_document_is_rejected(format_name, text, message):
    with pytest.raises(UserError, match=message):
        translate_document(format_name, text)


@pytest.mark.parametrize(
    "format_name, template",
    [
        ("html", "<p>{}</p>"),
        ("markdown", "- {}\n"),
        ("srt", "00:01,000 --> 00:02,000\n{}\n"),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n{}\n"),
    ],
)
@pytest.mark.parametrize("tags", [("", ""), ("<b>", "</b>")])
def test_icu_message_keeps_its_skeleton(format_name, template, tags):
    message = "{{n, plural, =0 {{{0}}} other {{# {2}{1}{3}}}}}"
    text = template.format(message.format("kosong", "berkas", *tags))
    assert translate_document(format_name, text) == template.format(
        message.format("KOSONG", "BERKAS", *tags)
    )


@pytest.mark.parametrize(
    "format_name, template",
    [
        ("html", "<p>\n{0}\n<p>{0}"),
        ("markdown", "# {0}\n```\ncode\n```\n{0}\n"),
        ("srt", "1\n00:01,000 --> 00:02,000\n{0}\n\n"),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n{0}\n\nNOTE x\n"),
    ],
)
@pytest.mark.parametrize("line_end, encoding", [("\r", "utf-8"), ("\r\n", "utf-16")])
def test_other_line_ends_and_utf_16_are_read(format_name, template, line_end, encoding):
    template = template.replace("\n", line_end)
    data = template.format("café").encode(encoding)
    assert translate_document(format_name, data) == template.format("CAFÉ")
