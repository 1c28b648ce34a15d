"""XML parsing with lxml, in the declared encoding. Entities and DTDs are never loaded."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree

from onmt_wr.formats.errors import ReadError

type Element = Any  # lxml has no type annotations

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_INVALID_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_ENCODING_BY_PREFIX = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
# Windows tools write these names for the larger character sets of their code pages.
_SUPERSET_ENCODINGS = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def get_local_name(element: Element) -> str:
    """Return the tag without its namespace, or "" for a comment or a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def find_attribute(element: Element, local_name: str) -> str:
    """Return the value of the attribute `local_name` in any namespace, or ""."""
    for name, value in element.items():
        if name.rpartition("}")[2] == local_name:
            return value
    return ""


def get_inherited_attribute(element: Element, *names: str) -> str:
    """Return the first of `names` that is set on `element` or its nearest ancestor, or ""."""
    while element is not None:
        for name in names:
            value = element.get(name)
            if value:
                return value
        element = element.getparent()
    return ""


def remove_invalid_characters(text: str) -> str:
    """Remove the characters that XML 1.0 cannot represent."""
    return _INVALID_CHARACTER.sub("", text)


def discard_element(element: Element) -> None:
    """Free an element that `iterate_elements` has yielded, and the siblings before it."""
    element.clear()
    while element.getprevious() is not None and element.getparent() is not None:
        del element.getparent()[0]


def parse_xml(data: bytes, name: str, format_name: str) -> Element:
    """Return the root element. `name` and `format_name` are used in error messages."""
    root = None
    for element in iterate_elements(data, name, format_name):
        root = element  # the root is the last element to end
    return root


def iterate_elements(
    data: bytes, name: str, format_name: str, tag: str | Sequence[str] | None = None
) -> Iterator[Element]:
    """Yield each element that matches `tag` at its end tag, so that the caller can clear it."""
    parser = etree.iterparse(
        io.BytesIO(_transcode_to_utf8(data, name)),
        tag=tag,
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        strip_cdata=False,
        huge_tree=True,  # SDLXLIFF embeds the original document, which can exceed 10 MB
        recover=True,  # `_check_well_formed` decides which errors are tolerated
    )
    try:
        for index, (_, element) in enumerate(parser):
            if index == 0:
                _check_no_entities(element, name)
            yield element
    except etree.XMLSyntaxError as error:
        _check_well_formed(parser.error_log, name, format_name)
        raise ReadError(f"{name} is not valid {format_name}: {error.msg}") from None
    if parser.root is not None:
        _check_no_entities(parser.root, name)
    _check_well_formed(parser.error_log, name, format_name)


def detect_xml_encoding(data: bytes, name: object) -> str:
    """Return the codec that the first bytes or the XML declaration specify, or else UTF-8."""
    for prefix, encoding in _ENCODING_BY_PREFIX.items():
        if data.startswith(prefix):
            return encoding
    declaration = _DECLARED_ENCODING.match(data)
    if declaration is None:
        return "utf-8"
    label = declaration[1].decode()
    if label.lower().startswith("utf"):  # a declaration in UTF-16 would not have matched
        return "utf-8"
    try:
        b"<".decode(label)
    except (LookupError, UnicodeError):
        raise ReadError(f"{name} declares the unknown encoding '{label}'") from None
    encoding = codecs.lookup(label).name
    return _SUPERSET_ENCODINGS.get(encoding, encoding)


def _transcode_to_utf8(data: bytes, name: str) -> bytes:
    """Convert `data` with Python's codecs, which know more encoding names than libxml2."""
    encoding = detect_xml_encoding(data, name)
    if encoding == "utf-8":
        return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise ReadError(
            f"{name}, line {line_number}: not {encoding} text; "
            "correct the encoding in its XML declaration"
        ) from None


def _check_no_entities(element: Element, name: str) -> None:
    internal_dtd = element.getroottree().docinfo.internalDTD
    if internal_dtd is not None and internal_dtd.entities():
        raise ReadError(f"{name} defines XML entities, which are not supported")


def _check_well_formed(error_log: Any, name: str, format_name: str) -> None:
    """Raise for the first syntax error. Invalid namespace URIs and `xml:id` values are accepted."""
    for error in error_log:
        is_fatal = error.level == etree.ErrorLevels.FATAL
        if is_fatal or error.type == etree.ErrorTypes.NS_ERR_UNDEFINED_NAMESPACE:
            raise ReadError(
                f"{name} is not valid {format_name}: {error.message.strip()}, "
                f"line {error.line}, column {error.column}"
            )
