"""Parser for Markdown, which locates the translatable text with pulldown-cmark (pyromark)."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import pyromark

from onmt_wr.formats.html import HtmlPage, parse_html
from onmt_wr.formats.inline import Inline, InlineKind, Span, scan_text
from onmt_wr.formats.markdown_syntax import (
    CONTAINER_PREFIX,
    FRONT_MATTER,
    LINK_TITLE,
    TEXT_SYNTAX,
    separate_lines,
)

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
)
_LONE_CARRIAGE_RETURN = re.compile(r"\r(?!\n)")
_EMPHASIS_TAGS = {"Emphasis", "Strong", "Strikethrough"}
_STANDALONE_KINDS = {
    "Code": InlineKind.PLACEHOLDER,
    "InlineMath": InlineKind.PLACEHOLDER,
    "DisplayMath": InlineKind.BREAK,
    "FootnoteReference": InlineKind.ANCHOR,
    "HardBreak": InlineKind.BREAK,
    "InlineHtml": InlineKind.PLACEHOLDER,
}
_IMPLICIT_LABEL_TYPES = ("Shortcut", "Collapsed")  # [text] and [text][]


class Paragraph(NamedTuple):
    """The inline content of a paragraph, a heading, a table cell or an image's description."""

    items: list[Inline]
    starts_line: bool  # whether block syntax, such as a list marker, is recognized at its start


class Title(NamedTuple):
    """The title of a link."""

    items: list[Inline]
    delimiter: str  # the opening one


class ImplicitLabel(NamedTuple):
    """A reference link whose text is its label, which must become explicit if the text changes."""

    link: Span
    closing: Span
    explicit_closing: str


@dataclass
class MarkdownFile:
    paragraphs: list[Paragraph] = field(default_factory=list)
    titles: list[Title] = field(default_factory=list)
    html_pages: list[HtmlPage] = field(default_factory=list)
    implicit_labels: list[ImplicitLabel] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)  # of its link reference definitions


class _Event(NamedTuple):
    type: str  # such as "Text", "Start" or "End"
    tag: str  # of "Start" and "End"
    data: Any
    span: Span


def parse_markdown(
    source: str, language: str | None = None, labels: Collection[str] = ()
) -> MarkdownFile:
    """Parse CommonMark with GitHub's extensions.

    Args:
        source: The text. Its front matter is skipped.
        language: The source language, for the `lang` attributes of embedded HTML.
        labels: The labels of link reference definitions that are outside `source`.
    """
    return _FileParser(source, language, labels).parse_file()


def _normalize_label(label: str) -> str:
    return " ".join(label.split()).casefold()


def _unpack_variant(value: Any) -> tuple[str, Any]:
    """Return the name and the data of a Rust enum value, which is a string or a one-key dict."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class _FileParser:
    def __init__(self, source: str, language: str | None, labels: Collection[str]) -> None:
        source = _LONE_CARRIAGE_RETURN.sub("\n", source)
        self._source = FRONT_MATTER.sub(lambda match: "\n" * len(match[0]), source)
        self._language = language
        self._external_labels = labels
        self._file = MarkdownFile()
        # The library counts UTF-8 bytes. Bytes of the form 10xxxxxx do not start a character.
        start_flags = (byte & 0xC0 != 0x80 for byte in self._source.encode())
        self._offsets = [0, *accumulate(start_flags)]
        self._events = self._iterate_events()

    def parse_file(self) -> MarkdownFile:
        html_blocks: list[list[Span]] = []
        items: list[Inline] = []
        starts_line = True
        for event in self._events:
            if self._read_inline_event(event, items):
                continue
            self._add_paragraph(items, starts_line)
            items = []
            is_atx_heading = event.tag == "Heading" and self._source[event.span.start] == "#"
            starts_line = event.type != "Start" or not (is_atx_heading or event.tag == "TableCell")
            if event.tag == "CodeBlock":
                self._skip_element(event)
            elif event.tag == "HtmlBlock":
                lines = self._skip_element(event)
                html_blocks.append([line.span for line in lines if line.type == "Html"])

        definitions = pyromark.reference_definitions(self._source, options=_OPTIONS)
        for label, definition in definitions.items():
            self._file.labels.add(_normalize_label(label))
            if definition["title"]:
                self._add_title(self._convert_range(definition["span"]))
        if html_blocks:
            self._add_html_blocks(html_blocks)
        return self._file

    def _convert_range(self, byte_range: Any) -> Span:
        return Span(self._offsets[byte_range["start"]], self._offsets[byte_range["end"]])

    def _iterate_events(self) -> Iterator[_Event]:
        def resolve_label(link: Any) -> tuple[str, str] | None:
            return (
                ("", "") if _normalize_label(link["reference"]) in self._external_labels else None
            )

        for event, byte_range in pyromark.events_with_range(
            self._source, options=_OPTIONS, broken_link_callback=resolve_label
        ):
            event_type, data = _unpack_variant(event)
            tag = ""
            if event_type in ("Start", "End"):
                tag, data = _unpack_variant(data)
            span = self._convert_range(byte_range)
            if event_type == "InlineMath" and self._source[span.end : span.end + 1].isdigit():
                event_type = "Text"  # two prices, as in US$5 or US$10
            yield _Event(event_type, tag, data, span)

    def _skip_element(self, start: _Event) -> list[_Event]:
        """Consume the events up to the end of an element that cannot nest, and return them."""
        return list(takewhile(lambda event: event.tag != start.tag, self._events))

    def _read_inline_event(self, event: _Event, items: list[Inline]) -> bool:
        """Append the items of `event`. Return False if it is a block-level event."""
        start, end = event.span
        if event.type == "Text":
            self._append_text(items, event.span)
        elif event.type == "SoftBreak":
            self._append_item(items, Inline(InlineKind.TEXT, event.span, "\n", "line_end"))
        elif event.type in _STANDALONE_KINDS:
            kind = _STANDALONE_KINDS[event.type]
            self._append_item(items, Inline(kind, event.span, name=event.type))
        elif event.tag in _EMPHASIS_TAGS:
            is_double = event.tag == "Strong" or self._source.startswith("~~", start)
            length = 2 if is_double else 1
            if event.type == "Start":
                item = Inline(InlineKind.START, Span(start, start + length), name="emphasis")
            else:
                item = Inline(InlineKind.END, Span(end - length, end), name="emphasis")
            self._append_item(items, item)
        elif event.tag in ("Link", "Image"):
            self._read_link(event, items)
        else:
            return False
        return True

    def _append_item(self, items: list[Inline], item: Inline) -> None:
        """Append `item`. White space and quote markers before it are added to the line break."""
        if items and items[-1].source.end < item.source.start:
            previous = items[-1]
            if item.name in ("line_end", "HardBreak") and previous.name != "line_end":
                item = item._replace(source=Span(previous.source.end, item.source.end))
            else:
                items[-1] = previous._replace(source=Span(previous.source.start, item.source.start))
        items.append(item)

    def _append_text(self, items: list[Inline], span: Span) -> None:
        """Append raw text, which `_add_paragraph` decodes. The library omits an escape's `\\`."""
        start = span.start
        previous_end = items[-1].source.end if items else 0
        if start > previous_end and self._source[start - 1] == "\\":
            start -= 1
        if items and items[-1].name == "raw":
            start = items.pop().source.start
        self._append_item(items, Inline(InlineKind.TEXT, Span(start, span.end), name="raw"))

    def _read_link(self, link: _Event, items: list[Inline]) -> None:
        """Read a link or an image, with all its content."""
        link_type = link.data["link_type"]
        start, end = link.span
        if link_type in ("Autolink", "Email"):
            self._skip_element(link)
            self._append_item(items, Inline(InlineKind.PLACEHOLDER, link.span))
            return
        if link_type.startswith("Collapsed") and self._source.startswith("[]", end):
            end += 2

        opening = Span(start, self._source.index("[", start) + 1)
        content = [Inline(InlineKind.START, opening, name="a")]
        for event in self._events:
            if event.type == "End" and event.tag == link.tag:
                break
            self._read_inline_event(event, content)
        closing = Span(self._source.index("]", content[-1].source.end), end)
        self._append_item(content, Inline(InlineKind.END, closing, name="a"))

        if link_type.startswith(_IMPLICIT_LABEL_TYPES):
            label = CONTAINER_PREFIX.sub(" ", self._source[opening.end : closing.start])
            implicit_label = ImplicitLabel(Span(start, end), closing, f"][{label}]")
            self._file.implicit_labels.append(implicit_label)
        elif link_type == "Inline" and link.data["title"]:
            self._add_title(Span(closing.start, end - 1))
        if link.tag == "Image":
            self._add_paragraph(content[1:-1], starts_line=False)
            content = [Inline(InlineKind.ANCHOR, Span(start, end))]
        for item in content:
            self._append_item(items, item)

    def _add_title(self, span: Span) -> None:
        """Add the title with which `span` ends."""
        match = LINK_TITLE.search(self._source, *span)
        if match:
            items = list(scan_text(self._source, Span(*match.span("title")), TEXT_SYNTAX))
            self._file.titles.append(Title(items, match["delimiter"]))

    def _add_paragraph(self, raw_items: list[Inline], starts_line: bool) -> None:
        items: list[Inline] = []
        for item in raw_items:
            is_raw = item.name == "raw"
            items += scan_text(self._source, item.source, TEXT_SYNTAX) if is_raw else [item]
        if any(item.name == "InlineHtml" for item in items):
            items = self._apply_inline_html(items)
        if items:
            items = separate_lines(self._source, items, starts_line)
            self._file.paragraphs.append(Paragraph(items, starts_line))

    def _parse_embedded_html(self, span: Span, html_spans: list[Span]) -> HtmlPage:
        """Parse `span` as HTML, with spaces in place of everything outside `html_spans`."""
        parts = []
        offset = span.start
        for start, end in html_spans:
            html = CONTAINER_PREFIX.sub(lambda match: " " * len(match[0]), self._source[start:end])
            parts += [" " * (start - offset), html]
            offset = end
        parts.append(" " * (span.end - offset))
        return parse_html("".join(parts), self._language, span.start)

    def _apply_inline_html(self, items: list[Inline]) -> list[Inline]:
        """Classify the HTML tags of a paragraph, and protect the text of elements such as `kbd`."""
        span = Span(items[0].source.start, items[-1].source.end)
        page = self._parse_embedded_html(
            span, [item.source for item in items if item.name == "InlineHtml"]
        )
        self._file.html_pages.append(HtmlPage(text_attributes=page.text_attributes))
        classified = []
        for item in items:
            html_item = _find_item_at(page, item.source.start)
            is_tag = item.name == "InlineHtml" and html_item.source.start == item.source.start
            if is_tag and html_item.kind is not InlineKind.TEXT:
                item = html_item._replace(source=item.source)
            elif item.kind is InlineKind.TEXT and html_item.kind is not InlineKind.TEXT:
                item = Inline(html_item.kind, item.source)
            classified.append(item)
        return classified

    def _add_html_blocks(self, blocks: list[list[Span]]) -> None:
        """Add the blocks as one page, because an element can enclose several, and Markdown."""
        lines = [line for block in blocks for line in block]
        page = self._parse_embedded_html(Span(0, len(self._source)), lines)
        self._file.paragraphs = [
            paragraph
            for paragraph in self._file.paragraphs
            if _find_item_at(page, paragraph.items[0].source.start).kind is InlineKind.TEXT
        ]
        block_ends = [block[-1].end for block in blocks if block]
        for index, item in enumerate(page.items):
            start, end = item.source
            ends_block = bisect_right(block_ends, start) != bisect_right(block_ends, end)
            if ends_block and not item.text.strip():
                page.items[index] = Inline(InlineKind.BREAK, item.source)
        self._file.html_pages.append(page)


def _find_item_at(page: HtmlPage, offset: int) -> Inline:
    return page.items[bisect_right(page.items, offset, key=lambda item: item.source.start) - 1]
