"""Translated subtitles keep their time lines, speakers and tags."""

import pytest
from document_samples import SRT, list_passages, translate_document, uppercase_text

from onmt_wr.errors import UserError

TIME_LINE = "00:00:01,000 --> 00:00:02,000\n"
WEBVTT_START = "WEBVTT\n\n00:01.000 --> 00:03.000 align:start\n"


def test_sentences_are_joined_and_speakers_are_separate():
    assert list_passages("srt", SRT) == [
        "Berkas yang sedang Anda cari itu tidak\nditemukan di mana pun juga.",
        "Simpan perubahan",
        "Siapa itu",
        "Saya.",
    ]
    assert translate_document("srt", SRT) == uppercase_text(SRT).replace(" TIDAK\n", "\nTIDAK ")


def test_only_long_subtitles_are_wrapped():
    assert "\n找不到。\n\n8" in translate_document("srt", SRT, lambda _: "找不到。")
    line = "好" * 15
    assert f"\n{line}\n{line}\n\n8" in translate_document("srt", SRT, lambda _: line + line)


@pytest.mark.parametrize(
    "text, expected",
    [
        ('<font color="red">- Buka.\n- Tutup.</font>', '<font color="red">- 好\n- 好</font>'),
        ("A: Buka berkas\nB: Pilih tabel", "A: 好\nB: 好"),
        ("Budi: buka\nAni: tutup", "好\n好"),
        ("-Buka\n-<i>Tutup</i>", "-好\n-<i>好</i>"),
        (">> Buka\n>> Tutup", ">> 好\n>> 好"),
        ("<i>Buka.</i>\n<i>Tutup.</i>", "<i>好</i>\n<i>好</i>"),
        ("<i>Buka semua</i>\n<i>berkas.</i>", "<i>好</i>"),
        ("{\\an8}<i>♪ Lagu ini ♪</i>", "{\\an8}<i>♪ 好 ♪</i>"),
        ("Nilainya\n42", "好\n42"),
        ("Buka\n\nTutup", "好\n\n好"),
    ],
)
def test_each_speaker_keeps_its_line_mark_and_tags(text, expected):
    template = f"{TIME_LINE}{{}}\n\n{TIME_LINE}♪\n"
    assert translate_document("srt", template.format(text), lambda _: "好") == template.format(
        expected
    )


def test_tags_around_each_line_are_repeated_with_crlf():
    template = f"{TIME_LINE}<i>{{0}}</i>\n<i>{{0}}</i>\n".replace("\n", "\r\n")
    output = translate_document("srt", template.format("buka"), lambda _: "好" * 30)
    assert output == template.format("好" * 15)


def test_time_lines_and_indices_are_not_normalized():
    text = "\n\n5\n00:01,000 --> 00:03,000\nbuka\n007\n0:00:04.5-->00:00:06,25  X1:1\r\ntutup"
    assert translate_document("srt", text) == text.upper()


def test_model_output_cannot_start_a_cue():
    output = "00:01.000 --> 00:02.000 <&"
    assert translate_document("srt", f"{TIME_LINE}buka", lambda _: output) == (
        f"{TIME_LINE}00:01.000 → 00:02.000 <&"
    )
    assert translate_document("vtt", f"{WEBVTT_START}buka", lambda _: output) == (
        f"{WEBVTT_START}00:01.000 --&gt; 00:02.000 &lt;&amp;"
    )


def test_only_the_cue_text_of_webvtt_is_translated():
    template = (
        "WEBVTT judul\nKind: captions\n\nNOTE catatan\nkedua\n\nSTYLE\n::cue {{ color: red }}\n\n"
        "REGION\nid:atas\n\nawal\n00:01.000 --> 00:03.000 region:atas\n"
        "<v Budi>{0} <c.merah>{1}</c> &amp; {0}</v>\n<v.keras Ani>{0}<00:02.000> {1}\n"
    )
    text = template.format("buka", "berkas")
    assert list_passages("vtt", text) == [
        'buka <g id="1">berkas</g> & buka',
        'buka<bx id="1"/> berkas',
    ]
    assert translate_document("vtt", text) == template.format("BUKA", "BERKAS")


def test_webvtt_requires_its_signature():
    with pytest.raises(UserError, match="first line is not WEBVTT"):
        translate_document("vtt", SRT)
