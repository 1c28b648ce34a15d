"""Translation of HTML pages and fragments."""

import re
from functools import partial
from typing import override

import turbohtml
import turbohtml.detect  # registers the "whatwg-*" codecs

from onmt_wr.documents.source_document import (
    DecodingError,
    Edit,
    Pieces,
    SourceDocument,
    Spellings,
    decode_document,
    serialize_items,
)
from onmt_wr.formats.html import HtmlPage, parse_html
from onmt_wr.formats.inline import Inline, Span
from onmt_wr.text.languages import get_script

_TEXT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_QUOTE_ESCAPES = {'"': "&quot;", "'": "&#39;"}
_XML_ENCODING = re.compile(r"""<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_CONTENT_TYPE_CHARSET = re.compile(r"""(?i)charset\s*=\s*["']?([\w.:-]+)""")
_RIGHT_TO_LEFT_SCRIPTS = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}


def serialize_html(items: list[Inline], spellings: Spellings) -> Pieces:
    return serialize_items(items, {**_TEXT_ESCAPES, **spellings})


def _serialize_attribute(quote: str, items: list[Inline], spellings: Spellings) -> Pieces:
    """Escape a value for its `quote`. A value that had no quotes gets them."""
    if not quote:
        return ['"', *_serialize_attribute('"', items, spellings), '"']
    return serialize_html(items, {ord(quote): _QUOTE_ESCAPES[quote], **spellings})


class DocumentWithHtml(SourceDocument):
    """A document that is HTML, or that can contain HTML."""

    def _add_html(self, page: HtmlPage) -> None:
        self._add_segments(page.items, serialize_html)
        for attribute, items in page.text_attributes:
            self._add_segments(items, partial(_serialize_attribute, attribute.quote))


class HtmlDocument(DocumentWithHtml):
    """An HTML file. Besides its text, only its declared language and encoding change."""

    def __init__(self, data: bytes, name: str, encoding: str = "utf-8") -> None:
        super().__init__(data, name, _decode_page(data, name, encoding))
        self._page = HtmlPage()

    @override
    def prepare_passages(self, source_language: str | None, target_language: str | None) -> None:
        self._page = parse_html(self._source, source_language)
        self._add_html(self._page)
        self._sort_passages()

    @override
    def _list_additional_edits(self, changed_spans: list[Span], language: str | None) -> list[Edit]:
        edits = self._list_encoding_edits(is_translated=bool(changed_spans))
        if language and changed_spans:
            edits += self._list_language_edits(language.replace("_", "-"))
        return edits

    def _list_language_edits(self, language: str) -> list[Edit]:
        edits = []
        direction = "rtl" if get_script(language) in _RIGHT_TO_LEFT_SCRIPTS else "ltr"
        for element in self._page.elements:
            if not element.is_translatable:
                continue
            attributes = element.attributes
            for key in ("lang", "xml:lang"):
                if key in attributes and attributes[key].value.replace("-", "").isalnum():
                    edits.append(Edit(attributes[key].span, [language]))
            if element.name not in ("html", "body"):
                continue
            if "dir" in attributes and attributes["dir"].value.lower() in ("ltr", "rtl"):
                edits.append(Edit(attributes["dir"].span, [direction]))
            elif "dir" not in attributes and element.name == "html" and direction == "rtl":
                tag_end = element.start_tag.end
                edits.append(Edit(Span(tag_end - 1, tag_end), [' dir="rtl">']))
        return edits

    def _list_encoding_edits(self, is_translated: bool) -> list[Edit]:
        """Make the page declare UTF-8, in which it is written."""
        declarations = []
        if xml_declaration := _XML_ENCODING.match(self._source):
            declarations.append(Span(*xml_declaration.span(1)))
        for element in self._page.elements:
            attributes = element.attributes
            if element.name != "meta":
                continue
            if "charset" in attributes and attributes["charset"].value:
                declarations.append(attributes["charset"].span)
            elif "http-equiv" in attributes and "content" in attributes:
                charset = _CONTENT_TYPE_CHARSET.search(self._source, *attributes["content"].span)
                if charset:
                    declarations.append(Span(*charset.span(1)))
        if declarations or self._has_byte_order_mark or not is_translated:
            return [
                Edit(span, ["utf-8"])
                for span in declarations
                if self._source[slice(*span)].lower() != "utf-8"
            ]

        # Browsers read a page without a declaration as windows-1252. A fragment gets none.
        start_tags = {element.name: element.start_tag for element in self._page.elements}
        preceding_tag = start_tags.get("head") or start_tags.get("html") or self._page.doctype
        if preceding_tag is None:
            return []
        closing_offset = self._source.rindex(">", *preceding_tag)
        return [Edit(Span(closing_offset, closing_offset + 1), ['><meta charset="utf-8"/>'])]


def _decode_page(data: bytes, name: str, encoding: str) -> str:
    """Decode `data` with `encoding`, or, if it is not valid in that, as the page declares."""
    try:
        return decode_document(data, name, encoding)
    except DecodingError:
        page = turbohtml.parse(data)
        is_declared = page.encoding_confidence == "certain" or data.startswith(b"<?xml")
        # The standard defines its own variants of the encodings, which replace invalid bytes.
        source = data.decode(f"whatwg-{page.encoding}")
        if not is_declared or "\ufffd" in source or "\0" in source:
            raise
        return source
