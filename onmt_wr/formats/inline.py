"""The content of a paragraph as a flat list of text and markup, shared by the document parsers."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple


class InlineKind(Enum):
    TEXT = auto()
    START = auto()  # of formatting or a link
    END = auto()
    PLACEHOLDER = auto()  # a part of the sentence that is not translated, such as code
    ANCHOR = auto()  # not a part of the sentence, such as a bookmark or a footnote reference
    BREAK = auto()  # separates texts that are translated independently


class Inline(NamedTuple):
    """A piece of text or markup.

    Attributes:
        kind: Its role in translation.
        source: What the format needs to write it again, or None for the text of a translation.
        text: The decoded characters of `InlineKind.TEXT`.
        name: The type of the markup. A START and its END have the same name.
    """

    kind: InlineKind
    source: Any
    text: str = ""
    name: str = ""


class Span(NamedTuple):
    """A range of character offsets in a text file; the `Inline.source` of text-based formats."""

    start: int
    end: int


CHARACTER_REFERENCE_REGEX = r"&#?[0-9A-Za-z]{1,32};?"
WHITESPACE_REGEX = r"[ \t\r\n\f]+"
# The syntax of template engines such as Jinja, Liquid and Hugo.
TEMPLATE_VALUE_REGEX = r"\{\{\{?[^{}]{1,500}\}?\}\}"
TEMPLATE_STATEMENT_REGEX = r"\{%[^{}]{1,500}%\}|<%[^<]{1,500}?%>"
_KIND_BY_GROUP = {
    "placeholder": InlineKind.PLACEHOLDER,
    "url": InlineKind.PLACEHOLDER,
    "anchor": InlineKind.ANCHOR,
    "break": InlineKind.BREAK,
}


def scan_text(source: str, span: Span, syntax: re.Pattern[str]) -> Iterator[Inline]:
    """Yield items that cover `span`, which has no tags.

    The name of the group that matches in `syntax` selects the item: "space" is collapsed,
    "reference" is a character reference, "escape" is a backslash and a character, and the keys
    of `_KIND_BY_GROUP` are markup.
    """
    offset = span.start
    for match in syntax.finditer(source, *span):
        if match.start() > offset:
            yield create_literal_text(source, Span(offset, match.start()))
        offset = match.end()
        match_span = Span(*match.span())
        group_name = match.lastgroup or ""
        if group_name == "space":
            yield Inline(InlineKind.TEXT, match_span, "\n" if "\n" in match[0] else " ", group_name)
        elif group_name == "reference":
            yield Inline(InlineKind.TEXT, match_span, html.unescape(match[0]), group_name)
        elif group_name == "escape":
            yield Inline(InlineKind.TEXT, match_span, match[0][1:], group_name)
        else:
            yield Inline(_KIND_BY_GROUP[group_name], match_span, name=group_name)
    if offset < span.end:
        yield create_literal_text(source, Span(offset, span.end))


def create_literal_text(source: str, span: Span) -> Inline:
    return Inline(InlineKind.TEXT, span, source[span.start : span.end])


def find_partners(items: list[Inline]) -> dict[int, int]:
    """Map the index of each START to that of its END, and back. Pairs are well nested.

    No pair contains a BREAK, so a START or an END can have no partner.
    """
    partners = {}
    open_indices: list[int] = []
    open_counts: Counter[str] = Counter()
    for index, item in enumerate(items):
        if item.kind is InlineKind.BREAK:
            open_indices.clear()
            open_counts.clear()
        elif item.kind is InlineKind.START:
            open_indices.append(index)
            open_counts[item.name] += 1
        elif item.kind is InlineKind.END:
            while open_counts[item.name]:
                start_index = open_indices.pop()
                open_counts[items[start_index].name] -= 1
                if items[start_index].name == item.name:
                    partners[start_index] = index
                    partners[index] = start_index
                    break
    return partners
