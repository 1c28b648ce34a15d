"""Parser for HTML, which locates the translatable text with turbohtml's WHATWG parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import turbohtml
from turbohtml import TokenType

from onmt_wr.formats.html_elements import (
    ANCHOR_ELEMENTS,
    BLOCK_ELEMENTS,
    FORMATTING_ELEMENTS,
    RAW_TEXT_ELEMENTS,
    UNTRANSLATED_ELEMENTS,
    VOID_ELEMENTS,
    is_text_attribute,
)
from onmt_wr.formats.inline import (
    CHARACTER_REFERENCE_REGEX,
    TEMPLATE_STATEMENT_REGEX,
    TEMPLATE_VALUE_REGEX,
    WHITESPACE_REGEX,
    Inline,
    InlineKind,
    Span,
    scan_text,
)
from onmt_wr.text.languages import get_base_language

_TEXT_SYNTAX = re.compile(
    rf"(?P<space>{WHITESPACE_REGEX})|(?P<reference>{CHARACTER_REFERENCE_REGEX})"
    rf"|(?P<placeholder>{TEMPLATE_VALUE_REGEX})|(?P<break>{TEMPLATE_STATEMENT_REGEX})"
)
_ATTRIBUTE_VALUE = re.compile(r"""(?s)[^=]*=\s*(?P<quote>["']?)(?P<value>.*)(?P=quote)""")
# XHTML can close any element in its start tag, which HTML would read as an unclosed raw text.
_SELF_CLOSED_RAW_TEXT = re.compile(r"(?i)<(script|style|title|textarea|iframe)\b(?=[^<>]*/>)")
_NOSCRIPT_TAG = re.compile(r"(?i)(</?)noscript\b")


class Attribute(NamedTuple):
    span: Span  # of the value, without its quotes
    quote: str  # empty if the value has none
    value: str


class HtmlElement(NamedTuple):
    """An element that has a start tag in the source."""

    name: str
    start_tag: Span
    attributes: dict[str, Attribute]
    is_translatable: bool


class _Scope(NamedTuple):
    """What the content of an element inherits."""

    is_translatable: bool = True
    is_anchor: bool = False
    is_foreign: bool = False  # whether its language is not the source language


class _Tag(NamedTuple):
    kind: InlineKind
    next_scope: _Scope  # of the text after the tag


@dataclass
class HtmlPage:
    """The translatable content of a page or a fragment.

    Attributes:
        items: Cover the whole source. Block-level tags are breaks.
        text_attributes: The translatable attributes, each with the items of its value.
        elements: In document order.
        doctype: The range of the document type declaration, if there is one.
    """

    items: list[Inline] = field(default_factory=list)
    text_attributes: list[tuple[Attribute, list[Inline]]] = field(default_factory=list)
    elements: list[HtmlElement] = field(default_factory=list)
    doctype: Span | None = None


def parse_html(source: str, language: str | None = None, offset: int = 0) -> HtmlPage:
    """Parse `source`.

    Args:
        source: A page or a fragment.
        language: The source language. Elements that declare another are not translatable.
        offset: What to add to all spans, if `source` is a part of a file.
    """
    return _PageParser(source, language, offset).parse_page()


def _prepare_source(source: str) -> str:
    """Rewrite what the library would read in another way than required. Offsets do not change."""
    source = source.replace("\r\n", " \n").replace("\r", "\n")
    source = _NOSCRIPT_TAG.sub(r"\1fieldset", source)  # its content is markup, and not raw text
    return _SELF_CLOSED_RAW_TEXT.sub(lambda match: "<wbr".ljust(len(match[0])), source)


class _PageParser:
    """The tree gives the scope of each tag, and the tokens give the offsets of the text."""

    def __init__(self, source: str, language: str | None, offset: int) -> None:
        self._source = _prepare_source(source)
        self._offset = offset
        self._languages = {get_base_language(language)}
        self._tags_by_offset: dict[int, _Tag] = {}
        self._page = HtmlPage()

    def parse_page(self) -> HtmlPage:
        self._read_tree()
        scope = _Scope()
        for token, span in self._iterate_tokens():
            if token.type is TokenType.TEXT:
                self._page.items += self._read_text(span, scope, is_cdata=token.source is not None)
                continue
            kind = InlineKind.ANCHOR
            if span.start in self._tags_by_offset:
                kind, scope = self._tags_by_offset[span.start]
            elif token.tag:  # the tree builder ignored it
                kind = InlineKind.BREAK
            elif token.type is TokenType.DOCTYPE:
                self._page.doctype = self._shift_span(span)
            self._page.items.append(Inline(kind, self._shift_span(span), name=token.tag or ""))
        return self._page

    def _shift_span(self, span: tuple[int, int]) -> Span:
        return Span(span[0] + self._offset, span[1] + self._offset)

    def _iterate_tokens(self) -> Iterator[tuple[turbohtml.Token, Span]]:
        line_starts = [0, *(match.end() for match in re.finditer("\n", self._source))]
        tokens = list(turbohtml.tokenize(self._source, capture_source=True))
        starts = [line_starts[token.line - 1] + token.col for token in tokens]
        for token, offsets in zip(tokens, pairwise([*starts, len(self._source)]), strict=True):
            yield token, Span(*offsets)

    def _read_text(self, span: Span, scope: _Scope, is_cdata: bool = False) -> list[Inline]:
        if scope.is_translatable and not scope.is_foreign and not is_cdata:
            return [
                item._replace(source=self._shift_span(item.source))
                for item in scan_text(self._source, span, _TEXT_SYNTAX)
            ]
        kind = InlineKind.ANCHOR if scope.is_anchor else InlineKind.PLACEHOLDER
        return [Inline(kind, self._shift_span(span))]

    def _read_tree(self) -> None:
        document = turbohtml.parse(
            self._source, source_locations=True, allow_declarative_shadow_roots=False
        )
        stack: list[tuple[turbohtml.Node, _Scope]] = [(document, _Scope())]
        while stack:
            node, scope = stack.pop()
            if isinstance(node, turbohtml.Element):
                scope = self._read_element(node, scope)
            stack += [(child, scope) for child in reversed(node.children)]

    def _read_element(self, element: turbohtml.Element, parent_scope: _Scope) -> _Scope:
        """Record the tags and the attributes of `element`, and return the scope of its content."""
        name = element.tag.lower()
        values = {
            key: " ".join(value) if isinstance(value, list) else value or ""
            for key, value in element.attrs.items()
        }
        own_scope = self._apply_attributes(name, values, parent_scope)
        content_scope = own_scope._replace(is_anchor=own_scope.is_anchor or name in ANCHOR_ELEMENTS)
        has_override = values.get("translate", "no").lower() in ("yes", "")
        if name in RAW_TEXT_ELEMENTS or (name in UNTRANSLATED_ELEMENTS and not has_override):
            content_scope = content_scope._replace(is_translatable=False)
        location = element.source_location
        if location is None:
            return content_scope

        start_tag = Span(location.start_tag.start_offset, location.start_tag.end_offset)
        is_empty = name in VOID_ELEMENTS or (
            location.end_tag is None and self._source.endswith("/>", *start_tag)
        )
        start_kind = _classify_start_tag(name, is_empty, location.end_tag is not None)
        self._tags_by_offset[start_tag.start] = _Tag(
            start_kind, parent_scope if is_empty else content_scope
        )
        if location.end_tag is not None and location.end_tag.start_offset != start_tag.start:
            end_kind = InlineKind.END if start_kind is InlineKind.START else InlineKind.BREAK
            self._tags_by_offset[location.end_tag.start_offset] = _Tag(end_kind, parent_scope)

        attributes = {}
        is_translatable = own_scope.is_translatable and not own_scope.is_foreign
        for key, key_span in location.attrs.items():
            match = _ATTRIBUTE_VALUE.fullmatch(
                self._source, key_span.start_offset, key_span.end_offset
            )
            if match is None:
                continue
            value_span = Span(*match.span("value"))
            attributes[key] = Attribute(
                self._shift_span(value_span), match["quote"], match["value"]
            )
            if is_translatable and is_text_attribute(name, key, values):
                items = self._read_text(value_span, own_scope)
                self._page.text_attributes.append((attributes[key], items))
        has_translatable_content = content_scope.is_translatable and not content_scope.is_foreign
        self._page.elements.append(
            HtmlElement(name, self._shift_span(start_tag), attributes, has_translatable_content)
        )
        return content_scope

    def _apply_attributes(self, name: str, values: dict[str, str], scope: _Scope) -> _Scope:
        """Return `scope` as the attributes `translate`, `class` and `lang` change it."""
        mode = values.get("translate", "inherit").lower()
        if mode == "no" or "notranslate" in values.get("class", "").split():
            scope = scope._replace(is_translatable=False)
        elif mode in ("yes", ""):
            scope = scope._replace(is_translatable=True)

        language = get_base_language(values.get("lang") or values.get("xml:lang"))
        if language and name in ("html", "body"):
            # Templates often declare the wrong language, and the page is translated regardless.
            self._languages.add(language)
        elif language and any(self._languages):
            scope = scope._replace(is_foreign=language not in self._languages)
        return scope


def _classify_start_tag(name: str, is_empty: bool, has_end_tag: bool) -> InlineKind:
    if name in BLOCK_ELEMENTS:
        return InlineKind.BREAK
    if is_empty:
        return InlineKind.ANCHOR
    if has_end_tag or name in FORMATTING_ELEMENTS:
        return InlineKind.START
    return InlineKind.PLACEHOLDER  # an unknown name in angle brackets, such as <filename>
