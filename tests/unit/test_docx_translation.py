"""Translated Word files keep their formatting, fields, revisions and other parts."""

import io
import re
import zipfile

import pytest
from document_samples import list_passages, translate_with, uppercase_text

from onmt_wr.documents.docx import DocxDocument
from onmt_wr.errors import UserError

NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"
BOLD = "<w:rPr><w:b/></w:rPr>"


def create_run(text, properties=""):
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def create_field(instruction, result):
    begin, separator, end = (
        f'<w:r><w:fldChar w:fldCharType="{name}"/></w:r>' for name in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separator}{result}{end}"


def create_package(paragraph_content, **other_parts):
    """Return a Word file. A key of `other_parts` is the name and the type of a part."""
    overrides = "".join(
        f'<Override PartName="/word/{name}.xml" ContentType="{CONTENT_TYPE.format(name)}"/>'
        for name in other_parts
    )
    relationship = '<Relationship Type="http://x/officeDocument" Target="word/document.xml"/>'
    body = f"<w:body><w:p>{paragraph_content}</w:p></w:body>"
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("[Content_Types].xml", f"<Types>{overrides}</Types>")
        package.writestr("_rels/.rels", f"<Relationships>{relationship}</Relationships>")
        package.writestr("word/document.xml", f"<w:document {NAMESPACE}>{body}</w:document>")
        for name, content in other_parts.items():
            package.writestr(f"word/{name}.xml", f"<w:{name} {NAMESPACE}>{content}</w:{name}>")
    return output.getvalue()


def read_part(data, name):
    return zipfile.ZipFile(io.BytesIO(data)).read(f"word/{name}.xml").decode()


def translate_package(data, model=uppercase_text, language=None):
    document = DocxDocument(data, "file")
    return document.render_translations(translate_with(model, document.passages), language)


def translate_paragraph(content, model=uppercase_text, language=None):
    output = translate_package(create_package(content), model, language)
    return re.search("<w:p>(.*)</w:p>", read_part(output, "document"))[1]


def test_runs_that_look_the_same_are_merged_and_formatting_follows_the_translation():
    content = (
        create_run("Pi")
        + '<w:proofErr w:type="spellStart"/>'
        + create_run("lih ", '<w:rPr><w:lang w:val="id"/></w:rPr>')
        + create_run("semua ", BOLD)
        + create_run("sel", BOLD)
    )
    assert list_passages("docx", create_package(content)) == ['Pilih <g id="1">semua sel</g>']
    output = translate_paragraph(content, lambda _: '<g id="1">全部</g>选 &\x07')
    assert output == create_run("全部", BOLD) + create_run("选 &amp;")


@pytest.mark.parametrize(
    "template",
    [
        '<w:pPr><w:pStyle w:val="Title"/></w:pPr>{a}<w:hyperlink w:anchor="x">{b}</w:hyperlink>{c}',
        "{a}" + create_field("PAGE", create_run("iv")) + "{c}",
        "{a}" + create_field("HYPERLINK x", "{b}") + "{c}",
        create_field("TOC", "{b}<w:r><w:tab/></w:r>" + create_field("PAGEREF", create_run("iv"))),
        create_field("BIBLIOGRAPHY", create_run("x") + "</w:p><w:p>" + create_run("y")) + "{c}",
        '{a}<w:fldSimple w:instr="DATE">' + create_run("Mei") + "</w:fldSimple>{c}",
        '{a}<w:del w:id="1"><w:r><w:delText>x</w:delText></w:r></w:del><w:ins w:id="2">{b}</w:ins>',
        '{a}<w:bookmarkStart w:id="1"/>{b}<w:bookmarkEnd w:id="1"/>{c}',
        '{b}<w:r><w:footnoteReference w:id="2"/></w:r>{c}',
        "{a}<w:sdt><w:sdtPr/><w:sdtContent>{b}</w:sdtContent></w:sdt>",
        "{a}<w:sdt><w:sdtPr><w:date/></w:sdtPr><w:sdtContent>"
        + create_run("Mei")
        + "</w:sdtContent></w:sdt>",
        "{a}" + create_run("x", "<w:rPr><w:vanish/></w:rPr>") + "{c}",
        "{a}" + create_run("x", '<w:rPr><w:rStyle w:val="HTMLCode"/></w:rPr>') + "{c}",
        "{b}" + create_run("i", '<w:rPr><w:vertAlign w:val="subscript"/></w:rPr>') + "{b}",
        "{a}<w:r><w:pict><w:txbxContent><w:p>{b}</w:p></w:txbxContent></w:pict></w:r>{c}",
        "{b}</w:p><w:tbl><w:tr><w:tc><w:p>{b}</w:p></w:tc></w:tr></w:tbl><w:p>{b}",
    ],
)
def test_only_the_text_of_runs_changes(template):
    texts = {"a": "satu ", "b": "dua", "c": " tiga"}
    content = template.format(**{key: create_run(text) for key, text in texts.items()})
    expected = template.format(**{key: create_run(text.upper()) for key, text in texts.items()})
    assert translate_paragraph(content) == expected


def test_language_is_declared_in_schema_order():
    content = create_run("a", "<w:rPr><w:b/><w:specVanish/></w:rPr>")
    properties = '<w:rPr><w:b/><w:lang w:eastAsia="zh-CN"/><w:specVanish/></w:rPr>'
    assert translate_paragraph(content, language="zh_CN") == create_run("A", properties)


def test_other_text_parts_are_translated_and_the_rest_is_copied():
    paragraph = f"<w:p>{create_run('satu')}</w:p>"
    data = create_package("", header=paragraph, footnotes=paragraph, styles=paragraph)
    output = translate_package(data)
    assert "SATU" in read_part(output, "header")
    assert "SATU" in read_part(output, "footnotes")
    for name in ("document", "styles"):
        assert read_part(output, name) == read_part(data, name)


@pytest.mark.parametrize(
    "data, message",
    [
        (b"text", "not a valid Word file"),
        (b"\xd0\xcf\x11\xe0", "has a password"),
        (b"PK\x05\x06" + bytes(18), "no document part"),
        (create_package("<w:r>"), "word/document.xml is not valid XML"),
    ],
    ids=["text", "encrypted", "empty", "malformed"],
)
def test_invalid_package_is_rejected(data, message):
    with pytest.raises(UserError, match=message):
        translate_package(data)


@pytest.mark.parametrize(
    "limit, message",
    [("compression._BASE_LIMIT_BYTES", "expands to over"), ("docx.MAX_XML_BYTES", "MB of XML")],
)
def test_oversized_package_is_rejected(monkeypatch, limit, message):
    monkeypatch.setattr(f"onmt_wr.formats.{limit}", 1000)
    with pytest.raises(UserError, match=message):
        translate_package(create_package(" " * 2**20))
