"""Spans, and the segmentation of a line into candidates for protection."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import regex

from onmt_wr.text.languages import UNSPACED_SCRIPT_RANGES
from onmt_wr.text.markup import EMAIL_REGEX, MARKUP_PATTERN, URL_REGEX, is_order_dependent

# The letters of scripts that put no spaces between words, for use inside a character class.
UNSPACED_LETTERS = "".join(UNSPACED_SCRIPT_RANGES.values())
# Any other letter or combining mark, except those of emoji. It requires the flag `regex.V1`.
SPACED_LETTER_REGEX = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED_LETTERS}\uFE0F\u20E3]]"
SPACED_LETTER_PATTERN = regex.compile(SPACED_LETTER_REGEX, regex.V1)
NUMERAL_REGEX = r"\d+(?:[.,:/-]\d+)*"
MAX_UNIT_LENGTH = 4  # letters in a unit of measurement, as in mmol

_EMOJI_REGEX = r"(?:(?=\p{Emoji_Presentation}|.\uFE0F|(?![©®™])\p{Extended_Pictographic})\X)+"
_ESCAPED_CONTROL_TOKEN_REGEX = "‹[a-z/]{1,8}′*›"
# A word may contain digits, so Rp15.000 and v1.2 are each one word. It may also contain
# zero-width joiners and non-joiners, as in Persian.
_WORD_REGEX = (
    rf"{SPACED_LETTER_REGEX}"
    rf"(?:[{SPACED_LETTER_REGEX}\d_]|(?<=\d)[.,:/-](?=\d)|[\u200c\u200d](?={SPACED_LETTER_REGEX}))*"
)
_SEGMENT_PATTERN = regex.compile(
    f"(?P<link>{URL_REGEX}|{EMAIL_REGEX})"
    f"|(?P<word>{_WORD_REGEX})"
    f"|(?P<markup>{MARKUP_PATTERN.pattern}|{_ESCAPED_CONTROL_TOKEN_REGEX})"
    f"|(?P<emoji>{_EMOJI_REGEX})"
    f"|(?P<number>{NUMERAL_REGEX})",
    regex.V1,
)
# A line of prose has only Latin words, common Han characters and sentence punctuation.
_LATIN_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏ"
_LATIN_WORD_PATTERN = re.compile(f"[{_LATIN_LETTERS}]+")
_PROSE_PATTERN = re.compile(
    f"""(?:[{_LATIN_LETTERS}\u4e00-\u9fff ,;?!'"()‘’“”—…·、。《》（），：；？！]++"""
    f"""|(?:\\.++|-++|:)(?![^ "])|(?<=[{_LATIN_LETTERS}])-)*+"""
)
_NUMERIC_SPECIFIER_PATTERN = regex.compile(
    r"(?i)^%.*[diuf]$|(?<![a-z])(?:n|num|number|count|total|size|length|limit|min|max)(?![a-z])"
)
_TAG_WITHOUT_ATTRIBUTES_PATTERN = regex.compile(r"<(?P<name>[\w-]+)[^=/]*>")
_HTML_TAG_NAMES = frozenset(
    ["br", "hr", "p", "li", "ul", "ol", "div", "span", "td", "tr", "a", "b", "i", "u"]
)

# A link, word, markup item, emoji sequence or number. Its `lastgroup` names the type.
type Segment = regex.Match[str]


class SpanKind(StrEnum):
    """The class of a span's placeholder. The values are stored in vocabularies and model files."""

    SYMBOL = "mark"  # tags, emoji and other symbols; these keep their order
    NUMBER = "num"
    WORD = "word"


class Span(NamedTuple):
    """A range of a line, with the text that must appear for it in the translation."""

    start: int
    end: int
    kind: SpanKind
    text: str


class Replacement(NamedTuple):
    """New text for `line[start:end]`."""

    start: int
    end: int
    text: str


def find_segments(line: str) -> Iterator[Segment]:
    """Yield each link, word, markup item, emoji sequence and number in `line`."""
    return _SEGMENT_PATTERN.finditer(line)


def split_prose(line: str) -> list[str] | None:
    """Return the words of a line that certainly has no other segments, and otherwise None.

    This is ten times as fast as `find_segments`, and covers most lines of most corpora.
    """
    return _LATIN_WORD_PATTERN.findall(line) if _PROSE_PATTERN.fullmatch(line) else None


def get_span_kind(segment: Segment) -> SpanKind:
    """Return the kind of the span that protects `segment`."""
    match segment.lastgroup:
        case "number":
            return SpanKind.NUMBER
        case "emoji":
            return SpanKind.SYMBOL
        case "markup":
            return _get_markup_kind(segment[0])
        case _:
            return SpanKind.WORD


def _get_markup_kind(markup: str) -> SpanKind:
    """Classify a format specifier by the value that it stands for, and other markup as a symbol."""
    is_specifier = markup.startswith(("%", "$", "{")) and not markup.startswith(("%%", "{\\"))
    if not is_specifier:
        return SpanKind.SYMBOL
    if _NUMERIC_SPECIFIER_PATTERN.search(markup):
        return SpanKind.NUMBER
    return SpanKind.WORD


def is_positional_specifier(text: str) -> bool:
    """Return whether `text` is a format specifier that takes the next argument, such as `%s`."""
    return not text.startswith("<") and is_order_dependent(text)


def is_ambiguous_tag(text: str, line: str) -> bool:
    """Return whether `text` may be words in angle brackets, as in `cp <source file>`."""
    match = _TAG_WITHOUT_ATTRIBUTES_PATTERN.fullmatch(text)
    if match is None:
        return False
    has_closing_tag = f"</{match['name']}" in line
    return match["name"].lower() not in _HTML_TAG_NAMES and not has_closing_tag


def apply_replacements(line: str, replacements: Iterable[Replacement]) -> str:
    """Apply replacements whose ranges do not overlap."""
    output: list[str] = []
    position = 0
    for replacement in sorted(replacements):
        output.append(line[position : replacement.start])
        output.append(replacement.text)
        position = replacement.end
    output.append(line[position:])
    return "".join(output)


def replace_words(line: str, convert_word: Callable[[str], str]) -> str:
    """Apply `convert_word` to each word that is outside links and markup."""

    def convert_segment(segment: Segment) -> str:
        if segment.lastgroup == "word":
            return convert_word(segment[0])
        return segment[0]

    return _SEGMENT_PATTERN.sub(convert_segment, line)
