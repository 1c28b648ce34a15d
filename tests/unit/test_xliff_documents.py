"""Translated XLIFF files change only where their specification and their vendor allow it."""

import re
from pathlib import Path

import pytest
from document_samples import (
    SEGMENTS,
    XLIFF_1,
    XLIFF_2,
    drop_markup,
    render_document,
    translate_document,
    uppercase_text,
)

from onmt_wr.corpora.memories import read_xliff
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.documents.xliff import XliffDocument
from onmt_wr.errors import UserError
from onmt_wr.memory.index import MemoryIndex
from onmt_wr.memory.lookup import TranslationMemory

CASES = Path(__file__).parents[1] / "cases/documents"
NEW_TARGET = '<target state="needs-review-translation" state-qualifier="mt-suggestion">{}</target>'
NOTE = '<note from="onmt_wr" annotates="target">{}origin=machine</note>'
VENDOR_NAMESPACES = (
    'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff" '
    'xmlns:m="http://www.memsource.com/mxlf/2.0" xmlns:v="urn:vendor"'
)


def build_xliff_1(units):
    return (
        f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" {VENDOR_NAMESPACES}>'
        f'<file source-language="id" target-language="zh"><body>{units}</body></file></xliff>'
    )


def build_xliff_2(units):
    return (
        '<xliff version="2.1" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="id" '
        f'trgLang="zh"><file id="f">{units}</file></xliff>'
    )


def translate_targets(text, model=uppercase_text, memory=None):
    output = translate_document("xliff", text, model, memory=memory)
    return re.findall(r"(?s)<target[^>]*(?<!/)>(.*?)</target>", output)


def read_pairs(text):
    Path("in.xlf").write_text(text)
    return read_xliff(Path("in.xlf"), ["id", "zh"])


def build_memory(text):
    index = MemoryIndex.from_entries(read_pairs(text).entries, "id")
    return TranslationMemory([index], ("id", "zh"))


@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
def test_inline_elements_are_kept(model):
    assert translate_targets(XLIFF_1, model)[0] == (
        'KLIK <g id="b">SIMPAN <x id="i"/></g> &amp; <ph id="p">&lt;br&gt;</ph>TUTUP'
    )


def test_version_1_gets_states_and_notes():
    output = translate_document("xliff", XLIFF_1)
    assert f"</target>\n   <note>catatan</note>\n   {NOTE.format('')}\n  </trans-unit>" in output
    assert output.split("\n")[-7:-3] == [
        *XLIFF_1.split("\n")[-7:-5],
        f'  <trans-unit id="4"><source>Buka</source>{NEW_TARGET.format("BUKA")}'
        f"{NOTE.format('')}</trans-unit>",
        XLIFF_1.split("\n")[-4].removesuffix("</trans-unit>")
        + NEW_TARGET.format(SEGMENTS.format("YA.", "OKE."))
        + f"{NOTE.format('segment 1: ')}{NOTE.format('segment 2: ')}</trans-unit>",
    ]
    assert translate_document("xliff", output) == output


def test_version_2_gets_states_and_notes():
    target = '<target>KLIK <pc id="1">SIMPAN</pc> DI <ph id="2"/></target>'
    segment_start = (
        '<notes><note category="onmt_wr" appliesTo="target">segment 1: origin=machine</note>'
        '</notes><segment state="initial" subState="onmt_wr:needs-review">'
    )
    expected = XLIFF_2.replace('srcLang="id"', 'srcLang="id" trgLang="zh"')
    expected = expected.replace("<segment>", segment_start, 1)
    expected = expected.replace("</source>", f"</source>{target}", 1)
    assert translate_document("xliff", XLIFF_2) == expected


def test_inline_elements_follow_the_order_of_the_translation():
    targets = translate_targets(XLIFF_2, lambda _: '在<x id="2"/>点<g id="1">保存</g>')
    assert targets[0] == '在<ph id="2"/>点<pc id="1">保存</pc>'


@pytest.mark.parametrize(
    "name, expected_targets",
    [
        (
            "partial.xlf",
            [
                SEGMENTS.format("打开文件。", "PILIH TABEL."),
                'BUKA BERKAS<ph id="1">{\\note <sub>PILIH SEMUA SEL.</sub>}</ph>.',
                "<![CDATA[<!-- blok paragraf --><p>KETIK <code>buka berkas</code>.</p>]]>",
            ],
        ),
        (
            "marks.xlf",
            [
                'KETIK <sm id="m1" translate="no"/>buka berkas<em startRef="m1"/> DI SINI.',
                'run <mrk id="m2" translate="yes">PILIH TABEL</mrk>',
                "\n    KLIK TOMBOL INI UNTUK MEMBUKA DIALOG.\n  ",
            ],
        ),
        ("icu.xlf", ["{count, plural, =0 {TIDAK ADA BERKAS} other {# BERKAS DIPILIH}}"]),
        (
            "trados.sdlxliff",
            ['<mrk mtype="seg" mid="1">BUKA BERKAS.</mrk>', '<mrk mtype="seg" mid="1"/>'],
        ),
    ],
)
@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
def test_case_files(name, expected_targets, model):
    assert translate_targets((CASES / name).read_text(), model) == expected_targets


def test_translate_annotation_spans_segments():
    sources = ['Ketik <sm id="m" translate="no"/>satu.', "Dua.", 'Tiga<em startRef="m"/> saja.']
    segments = "".join(f"<segment><source>{source}</source></segment>" for source in sources)
    assert translate_targets(build_xliff_2(f'<unit id="1">{segments}</unit>')) == [
        'KETIK <sm id="m" translate="no"/>satu.',
        'Tiga<em startRef="m"/> SAJA.',
    ]


def test_nearest_translate_attribute_applies():
    content = 'a <mrk id="1" translate="no">b <mrk id="2" translate="yes">c</mrk></mrk>'
    units = (
        '<group translate="no"><unit id="1"><segment><source>a</source></segment></unit>'
        f'<unit id="2" translate="yes"><segment><source>{content}</source></segment></unit></group>'
    )
    assert translate_targets(build_xliff_2(units)) == [
        content.replace("a <", "A <").replace(">c", ">C")
    ]


def test_sentence_without_text_is_copied_into_a_new_target():
    code = '<x id="1"/>'
    segmented_source = f"<seg-source>{SEGMENTS.format('a', code)}</seg-source>"
    text = build_xliff_1(f'<trans-unit id="1"><source/>{segmented_source}</trans-unit>')
    assert translate_targets(text) == [SEGMENTS.format("A", code)]


@pytest.mark.parametrize("present_id, missing_id", [(1, 2), (2, 1)])
def test_missing_sentence_is_inserted_in_order(present_id, missing_id):
    unit = (
        f'<trans-unit id="1"><source>a b</source><seg-source>{SEGMENTS.format("a", "b")}'
        f'</seg-source><target><mrk mtype="seg" mid="{present_id}">好</mrk></target></trans-unit>'
    )
    texts = {present_id: "好", missing_id: "AB"[missing_id - 1]}
    assert translate_targets(build_xliff_1(unit)) == [SEGMENTS.format(texts[1], texts[2])]


@pytest.mark.parametrize(
    "attribute, expected",
    [("", "SATU DUA TIGA.\nEMPAT"), ('xml:space="preserve"', "SATU\n  DUA  TIGA.\nEMPAT")],
)
def test_xml_space_is_inherited(attribute, expected):
    source = "<source>Satu\n  Dua  tiga.\nEmpat</source>"
    text = build_xliff_1(f'<group {attribute}><trans-unit id="1">{source}</trans-unit></group>')
    assert translate_targets(text) == [expected]


def test_html_blocks_and_attributes_are_separate_texts():
    def record_input(text):
        model_inputs.append(text)
        return uppercase_text(text)

    model_inputs = []
    html = '<ul><li>Satu</li><li>Dua <img alt="Foto" src="a"> <b translate=no>tiga</b></li></ul>'
    text = build_xliff_1(f'<trans-unit id="1"><source><![CDATA[{html}]]></source></trans-unit>')
    expected = html.replace("Satu", "SATU").replace("Dua", "DUA").replace("Foto", "FOTO")
    assert translate_targets(text, record_input) == [f"<![CDATA[{expected}]]>"]
    assert model_inputs == ["Satu", 'Dua <img alt="{arg1}" src="a"> {arg2}', "Foto"]


@pytest.mark.parametrize(
    "attributes, extension",
    [
        ('mq:locked="locked"', ""),
        ('m:locked="true"', ""),
        ('mq:status="Proofread"', ""),
        ('approved="yes"', ""),
        ("", '<sdl:seg-defs><sdl:seg id="1" locked="true"/></sdl:seg-defs>'),
        ("", '<v:segment-metadata><v:status lock_status="locked"/></v:segment-metadata>'),
    ],
)
def test_locked_units_are_unchanged(attributes, extension):
    unit = f'<trans-unit id="1" {attributes}><source>Buka</source>{extension}</trans-unit>'
    assert translate_targets(build_xliff_1(unit)) == []


@pytest.mark.parametrize(
    "attributes, extension, expected",
    [
        ('mq:status="NotStarted"', "", 'mq:status="MachineTranslated"'),
        ('m:confirmed="0" m:locked="false"', "", 'm:trans-origin="mt"'),
        ("", '<sdl:seg-defs><sdl:seg id="1"/></sdl:seg-defs>', 'conf="Draft" origin="mt"'),
    ],
)
def test_vendor_states_mark_machine_output(attributes, extension, expected):
    unit = f'<trans-unit id="1" {attributes}><source>Buka</source>{extension}</trans-unit>'
    output = translate_document("xliff", build_xliff_1(unit))
    assert expected in output
    assert f"</note>{extension[:14]}" in output  # the schema has extensions last
    assert read_pairs(output).rows == []


def test_phrase_tags_are_kept():
    unit = '<trans-unit m:confirmed="0"><source>Klik {b&gt;ya&lt;b} {1}</source></trans-unit>'
    assert translate_targets(build_xliff_1(unit)) == ["KLIK {b&gt;YA&lt;b} {1}"]


def test_exact_match_uses_the_unit_name_and_the_inline_elements():
    source = '<source><x id="a"/>Klik <g id="b">ini</g></source>'
    memory = build_memory(
        build_xliff_1(
            f'<trans-unit resname="k">{source}<target><g id="b">这</g>点<x id="a"/></target>'
            f'</trans-unit><trans-unit resname="other">{source}<target><x id="a"/><g id="b">错</g>'
            "</target></trans-unit>"
        )
    )
    text = build_xliff_1(f'<trans-unit resname="k">{source}</trans-unit>')
    output = translate_document("xliff", text, memory=memory)
    assert (
        '<target state="translated" state-qualifier="exact-match"><g id="b">这</g>点<x id="a"/>'
        '</target><note from="onmt_wr" annotates="target">origin=exact</note>'
    ) in output


@pytest.mark.parametrize(
    "text, note_count",
    [(XLIFF_1, 4), (XLIFF_2, 1), ((CASES / "partial.xlf").read_text(), 3)],
    ids=["1", "2", "partial"],
)
def test_retranslation_replaces_targets_and_notes(text, note_count):
    def translate_with_confidence(source):
        return Hypothesis(uppercase_text(source), 0.0, confidence=0.5)

    data = translate_document("xliff", text).encode()
    document = XliffDocument(data, "file", retranslate_fuzzy=True)
    output = render_document(document, translate_with_confidence)
    assert output == data.decode().replace("origin=machine", "origin=machine confidence=0.50")
    assert output.count("origin=") == note_count


def test_output_lines_are_those_of_the_targets():
    document = XliffDocument(XLIFF_1.encode(), "file")
    assert document.find_output_lines(render_document(document).encode()) == [7, 13, 14, 14]


@pytest.mark.parametrize(
    "text, expected_pairs", [(XLIFF_1, [("Simpan", "保存")]), (XLIFF_2, [("Ya", "是")])]
)
def test_machine_output_is_imported_only_after_review(text, expected_pairs):
    output = translate_document("xliff", text)
    assert read_pairs(output).rows == expected_pairs
    reviewed = re.sub('state="(initial|needs-review-translation)"', 'state="translated"', output)
    assert read_pairs(reviewed).notes == []


@pytest.mark.parametrize(
    "text, message",
    [
        (XLIFF_1[:-20], "not valid XML"),
        ("<tmx/>", "not XLIFF"),
        ('<!DOCTYPE xliff [<!ENTITY a "b">]><xliff>&a;</xliff>', "entities"),
    ],
)
def test_invalid_file_is_rejected(text, message):
    with pytest.raises(UserError, match=message):
        translate_document("xliff", text)
