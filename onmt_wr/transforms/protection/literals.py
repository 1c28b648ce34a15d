"""The literals of a line: the parts that its translation must contain, whatever the model."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex
from translate.storage.placeables import general as placeables

from onmt_wr.text.markup import EMAIL_REGEX, MARKUP_PATTERN, URL_REGEX
from onmt_wr.transforms.protection.code_tokens import (
    DELIMITED_CODE_PATTERN,
    VERBATIM_PATTERN,
    find_code_tokens,
)
from onmt_wr.transforms.protection.elements import (
    Element,
    find_emphasis_elements,
    find_link_elements,
    find_tag_elements,
    remove_crossing_elements,
)
from onmt_wr.transforms.protection.quantities import Quantity, find_quantities
from onmt_wr.transforms.protection.spans import UNSPACED_LETTERS, Replacement, apply_replacements

if TYPE_CHECKING:
    from linkify_it import LinkifyIt

MASK = "\ufffc"  # neither a letter, a digit nor a space
# It also finds the links that touch a word of an unspaced script, or have a format specifier.
_LINK_PATTERN = regex.compile(f"{URL_REGEX}|{EMAIL_REGEX}")
_LINK_HINT_PATTERN = regex.compile(r"\w(?:://|@\w)|www\.|\.рф")
_UNSPACED_LETTER_PATTERN = regex.compile(f"[{UNSPACED_LETTERS}]")
# The formats that `MARKUP_PATTERN` lacks: &brandShortName; %L1 {0, number, integer} @@NAME@@
_PLACEABLE_PATTERNS = (
    placeables.XMLEntityPlaceable.regex,
    placeables.QtFormattingPlaceable.regex,
    placeables.JavaMessageFormatPlaceable.regex,
    placeables.DoubleAtPlaceable.regex,
)
_UNPAIRED_MARKDOWN_PATTERN = regex.compile(r"^#{1,6}(?= )|(?<![\w/*])\*\*+|\*\*+(?![\w/*])|~~")
# These are code, although they start with a format specifier: %PATH% and ${HOME}/data.
_VARIABLE_PATTERN = regex.compile(r"%[A-Z_]{2}|\$\{\w{1,80}\}/")
# A line in which this does not match has no literals.
_LITERAL_HINT_PATTERN = regex.compile(r"[^\p{L}\p{M} ,.?!，。？！]|\.\S")
_ELEMENT_HINT_PATTERN = regex.compile(r"</|\*|(?<!\w)_|~~|\]\(")


class LiteralKind(StrEnum):
    CODE = "code"  # includes links
    MARKUP = "markup"  # tags, entities and format specifiers
    MARKDOWN = "markdown"  # the delimiters of headings, emphasis and links


class Literal(NamedTuple):
    start: int
    end: int
    kind: LiteralKind
    text: str


class LineLiterals(NamedTuple):
    """The literals and the quantities of a line. No two of them overlap."""

    literals: list[Literal]
    quantities: list[Quantity]
    masked_line: str  # the line with `MASK` for each character of `literals`
    elements: list[Element]  # in order of their starts; their delimiters are in `literals`


def mask_ranges(text: str, ranges: Iterable[tuple[int, int]], mask: str = MASK) -> str:
    """Replace each character in the non-overlapping `ranges` of `text` with `mask`."""
    replacements = [Replacement(start, end, mask * (end - start)) for start, end in ranges]
    return apply_replacements(text, replacements)


def _find_markup_ranges(text: str) -> list[tuple[int, int]]:
    matches = MARKUP_PATTERN.finditer(text)
    return [match.span() for match in matches if not _VARIABLE_PATTERN.match(text, match.start())]


@cache
def _load_link_detector() -> "LinkifyIt":
    from linkify_it import LinkifyIt  # slow to import

    return LinkifyIt()


def _find_link_ranges(text: str) -> Iterator[tuple[int, int]]:
    """Yield the range of each link, except in an unspaced script, where no space shows its end."""
    if not _LINK_HINT_PATTERN.search(text):
        return
    ranges = [
        (link.index, link.last_index)
        for link in _load_link_detector().match(text.replace(MASK, " ")) or ()
    ]
    if not _UNSPACED_LETTER_PATTERN.search(mask_ranges(text, ranges)):
        for start, end in ranges:
            other_match = _LINK_PATTERN.match(text, start)
            is_inside_token = start > 0 and text[start - 1] in "/:=@"
            if not is_inside_token and (other_match is None or other_match.end() <= end):
                yield start, end


class _LiteralCollector:
    """Masks each literal that it receives, so that an earlier literal has priority."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.masked_line = line
        self.literals: list[Literal] = []
        self.elements: list[Element] = []

    def add_ranges(self, kind: LiteralKind, ranges: Iterable[tuple[int, int]]) -> None:
        ranges = [(start, end) for start, end in ranges if MASK not in self.masked_line[start:end]]
        if ranges:
            self.literals += [
                Literal(start, end, kind, self.line[start:end]) for start, end in ranges
            ]
            self.masked_line = mask_ranges(self.masked_line, ranges)

    def add_matches(self, kind: LiteralKind, pattern: regex.Pattern[str]) -> None:
        self.add_ranges(kind, [match.span() for match in pattern.finditer(self.masked_line)])

    def add_markdown_elements(self, elements: Iterable[Element]) -> None:
        ranges = []
        for element in elements:
            self.elements.append(element)
            ranges += element.delimiter_ranges
        self.add_ranges(LiteralKind.MARKDOWN, ranges)


def find_literals(line: str, language: str | None) -> LineLiterals:
    """Analyze `line`, whose scale words are in `language`."""
    if not _LITERAL_HINT_PATTERN.search(line):
        return LineLiterals([], [], line, [])
    collector = _LiteralCollector(line)
    collector.add_matches(LiteralKind.CODE, VERBATIM_PATTERN)
    collector.elements += find_tag_elements(collector.masked_line)
    markup_ranges = _find_markup_ranges(collector.masked_line)
    collector.add_ranges(
        LiteralKind.MARKUP, [(start, end) for start, end in markup_ranges if line[start] in "<&"]
    )
    collector.add_markdown_elements(find_link_elements(collector.masked_line))
    collector.add_matches(LiteralKind.CODE, DELIMITED_CODE_PATTERN)
    collector.add_ranges(LiteralKind.CODE, _find_link_ranges(collector.masked_line))
    collector.add_matches(LiteralKind.CODE, _LINK_PATTERN)
    for pattern in _PLACEABLE_PATTERNS:
        matches = pattern.finditer(collector.masked_line)
        collector.add_ranges(
            LiteralKind.CODE,
            [match.span() for match in matches if not MARKUP_PATTERN.fullmatch(match[0])],
        )
    collector.add_markdown_elements(find_emphasis_elements(collector.masked_line))
    collector.add_matches(LiteralKind.MARKDOWN, _UNPAIRED_MARKDOWN_PATTERN)

    # A format specifier counts as a word here, so that "%s.txt" is code and "%1$s" is not.
    specifier_ranges = _find_markup_ranges(collector.masked_line)
    specifiers_as_words = mask_ranges(collector.masked_line, specifier_ranges, "é")
    collector.add_ranges(LiteralKind.CODE, find_code_tokens(specifiers_as_words))
    collector.add_ranges(LiteralKind.MARKUP, _find_markup_ranges(collector.masked_line))
    return LineLiterals(
        sorted(collector.literals),
        find_quantities(collector.masked_line, language),
        collector.masked_line,
        remove_crossing_elements(collector.elements),
    )


def find_elements(line: str) -> list[Element]:
    """Return the elements of `line` that are outside code, in order of their starts."""
    if not _ELEMENT_HINT_PATTERN.search(line):
        return []
    return find_literals(line, None).elements
