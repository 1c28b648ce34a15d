"""The PO, MO, TMX and XLIFF parsers accept the syntax variants that real tools write."""

import pytest
from document_samples import XLIFF_1
from translate.storage import mo

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.po import parse_mo, parse_po
from onmt_wr.formats.tmx import parse_tmx
from onmt_wr.formats.xliff import parse_xliff

HEADER = 'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n\n'
ENTRY = 'msgid "Open it"\nmsgstr "Öffnen"\n'
PO_VARIANTS = {
    "indented keywords": HEADER + '  msgid "Open it"\n\tmsgstr "Öffnen"\n',
    "keyword alone on its line": HEADER + 'msgid\n"Open it"\nmsgstr\n"Öffnen"',
    "several strings on one line": HEADER + 'msgid "Open " "it"\nmsgstr "Öffnen"\n',
    "comment with no space": HEADER + "#comment\n" + ENTRY,
    "comment between fields": HEADER + 'msgid "Open it"\n# comment\nmsgstr "Öffnen"\n',
    "index with no plural": HEADER + ENTRY.replace("msgstr", "msgstr[0]"),
    "aligned obsolete entry": HEADER + '#~ msgid  "a"\n#~ msgstr ""\n#~        "b"\n\n' + ENTRY,
    "header with a multi-line msgid": HEADER.replace('msgid ""', 'msgid ""\n""') + ENTRY,
    "header after an entry": ENTRY + "\n" + HEADER,
    "unknown charset": HEADER.replace("UTF-8", "unknown") + ENTRY,
}
TMX = '<tmx><body><tu><tuv xml:lang="de"><seg>Öff<!-- comment -->nen</seg></tuv></tu></body></tmx>'
TMX_VARIANTS = {
    "UTF-16 with no byte-order mark": TMX.encode("utf-16-le"),
    "declared encoding": ('<?xml version="1.0" encoding="latin_1"?>' + TMX).encode("latin-1"),
    "UTF-8 that declares UTF-16": ('<?xml version="1.0" encoding="utf-16"?>' + TMX).encode(),
    "UTF-16 that declares UTF-8": ('<?xml version="1.0" encoding="utf-8"?>' + TMX).encode("utf-16"),
    "invalid namespace URI": TMX.replace("<body", '<body xmlns:x="a b" xml:id="1"').encode(),
    "external DTD": ('<!DOCTYPE tmx SYSTEM "missing.dtd">' + TMX).encode(),
}


@pytest.mark.parametrize("variant", PO_VARIANTS)
def test_po_syntax_variants_are_parsed(variant):
    catalogue = parse_po(PO_VARIANTS[variant].encode(), "file")
    (message,) = catalogue.messages
    assert message.sources == ("Open it",)
    assert message.translations == ("Öffnen",)
    assert catalogue.header["Language"] == "de"


def test_po_normalization_preserves_line_numbers():
    text = HEADER + 'msgid\n"Close it"\n# comment\nmsgstr ""\n\n' + ENTRY
    assert [message.line_number for message in parse_po(text.encode(), "file").messages] == [4, 9]


def test_msgid_can_start_like_a_kde_comment():
    (message,) = parse_po(b'msgid "_: underscore"\nmsgstr ""\n', "file").messages
    assert message.sources == ("_: underscore",)


def test_plural_forms_are_ordered_by_index():
    data = b'msgid "a"\nmsgid_plural "b"\nmsgstr[1] "files"\nmsgstr[0] "file"\n'
    assert parse_po(data, "file").messages[0].translations == ("file", "files")


def test_mo_revision_1_is_parsed():
    store = mo.mofile()
    store.addsourceunit("Open it").target = "Öffnen"
    data = bytearray(bytes(store))
    data[4:8] = b"\x01\x00\x01\x00"
    (message,) = parse_mo(bytes(data), "file").messages
    assert message.translations == ("Öffnen",)


def test_truncated_mo_is_rejected():
    with pytest.raises(ReadError, match="not a valid MO file"):
        parse_mo(b"\xde\x12\x04\x95", "file")


@pytest.mark.parametrize("variant", TMX_VARIANTS)
def test_xml_syntax_variants_are_parsed(variant):
    (unit,) = parse_tmx(TMX_VARIANTS[variant], "file")
    assert [text.plain for text in unit.texts_by_language["de"]] == ["Öffnen"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "not valid TMX"),
        (TMX[:-3], "not valid TMX"),
        (TMX.replace("nen", "A & B"), "not valid TMX"),
        (TMX.replace("nen", "&nbsp;"), "nbsp"),
        ('<!DOCTYPE tmx SYSTEM "missing.dtd">' + TMX.replace("nen", "&nbsp;"), "nbsp"),
        ('<?xml version="1.0" encoding="base64"?>' + TMX, "unknown encoding 'base64'"),
        ('<?xml version="1.0" encoding="ascii"?>\n' + TMX, "line 2: not ascii text"),
        (TMX.replace("nen", "<hi>" * 1500 + "</hi>" * 1500), "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_malformed_xml_is_rejected(text, message):
    with pytest.raises(ReadError, match=message):
        list(parse_tmx(text.encode(), "file"))


def test_xliff_with_a_large_embedded_file_is_parsed():
    header = f"<header><internal-file>{'A' * 11_000_000}</internal-file></header>"
    file = parse_xliff(XLIFF_1.replace("<body>", header + "<body>").encode(), "file")
    assert [segment.unit.get("id") for segment in file.segments] == list("123455")
