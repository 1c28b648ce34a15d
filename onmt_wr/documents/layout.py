"""Separation of a passage into text to translate and surrounding layout, and line wrapping."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from onmt_wr.documents.base import Passage
from onmt_wr.text.markup import SUBTITLE_OVERRIDE_REGEX, TAG_REGEX, has_words, mask_markup
from onmt_wr.text.sentences import UNSPACED_SCRIPTS

_MIN_WRAP_WIDTH = 42  # in columns; the usual limit for subtitles
_MIN_SPACES_IN_WRAPPED_LINE = 3
_MARKUP_MASK = "\0"  # replaces each character of markup, which has no width on screen

_SEPARATOR = regex.compile(r"\s{2,}|[\t\n\r]")
_OPENING_TAG = rf"(?!</){TAG_REGEX}(?<!/>)"
_CLOSING_TAG = rf"(?=</){TAG_REGEX}"
_DASH = r"[-–—♪]"
_PREFIX = regex.compile(rf"(?:\s|{SUBTITLE_OVERRIDE_REGEX}|{_DASH}(?=\s)|[*•](?=\s))*")
_ENCLOSED_TEXT = regex.compile(
    rf"(?s)(?P<opening>(?:{_OPENING_TAG}|\s)++)"
    rf"(?P<text>(?:(?!{TAG_REGEX}).)++)"
    rf"(?P<closing>(?:{_CLOSING_TAG}|\s)++)"
)
_NEWLINE_IN_UNSPACED_TEXT = regex.compile(
    rf"(?<=[{UNSPACED_SCRIPTS}，、])\n(?=[{UNSPACED_SCRIPTS}])"
)
_NO_BREAK_SPACE_CONTEXT = regex.compile(r"(\b\w++|[^\w\s])([\xa0\u202f])(\w++|\S)")
_BREAK_OPPORTUNITY = regex.compile(
    rf" |(?<=[{UNSPACED_SCRIPTS}，。！？；：、])(?=[{UNSPACED_SCRIPTS}])"
)


class Fragment(NamedTuple):
    """A part of a passage.

    Attributes:
        text: The content, on one line if it is translatable.
        is_translatable: False for layout and markup, which are copied to the output.
        line_breaks: The separators that were removed to join the lines of `text`.
        width: The width of its widest line, in columns.
    """

    text: str
    is_translatable: bool = False
    line_breaks: tuple[str, ...] = ()
    width: int = 0

    @classmethod
    def from_lines(cls, lines: list[str], line_breaks: Sequence[str] | None = None) -> "Fragment":
        """Join `lines`, which `line_breaks` separate, into a translatable fragment."""
        if line_breaks is None:
            line_breaks = ["\n"] * (len(lines) - 1)
        width = max(map(_measure_width, lines))
        return cls(join_wrapped_lines("\n".join(lines)), True, tuple(line_breaks), width)


def join_wrapped_lines(text: str) -> str:
    """Replace each line break with a space, or with nothing in Chinese and Japanese."""
    return _NEWLINE_IN_UNSPACED_TEXT.sub("", text).replace("\n", " ")


def split_passage(passage: Passage) -> Iterator[Fragment]:
    """Yield the fragments of `passage` in order. Lines of one sentence form one fragment."""
    text = passage.text
    matches = list(_SEPARATOR.finditer(mask_markup(text)))
    line_starts = [0] + [match.end() for match in matches]
    line_ends = [match.start() for match in matches] + [len(text)]
    lines = [text[start:end] for start, end in zip(line_starts, line_ends, strict=True)]
    separators = [match[0] for match in matches] + [""]

    first = 0
    for last, separator in enumerate(separators):
        if separator and (
            passage.is_wrapped or _is_soft_break(lines[last], separator, lines[last + 1])
        ):
            continue
        fragment = Fragment.from_lines(lines[first : last + 1], separators[first:last])
        if not has_words(fragment.text):
            yield Fragment(text[line_starts[first] : line_ends[last]])
        else:
            yield from _split_outer_markup(fragment)
        yield Fragment(separator)
        first = last + 1


def restore_layout(translation: str, fragment: Fragment) -> str:
    """Give `translation` the no-break spaces and the line wrapping of its source `fragment`."""
    return _wrap_lines(_restore_no_break_spaces(translation, fragment.text), fragment)


def _restore_no_break_spaces(translation: str, source: str) -> str:
    """Restore those that follow a number, or that join two words which were copied."""
    for left, space, right in _NO_BREAK_SPACE_CONTEXT.findall(source, overlapped=True):
        if left[-1].isdigit():
            right = ""
        translation = translation.replace(f"{left} {right}", f"{left}{space}{right}")
    return translation


def _wrap_lines(translation: str, fragment: Fragment) -> str:
    """Break `translation` into lines of similar width.

    It gets as few lines as fit the width of `fragment`, and no more lines than `fragment` had.
    """
    if not fragment.line_breaks:
        return translation
    masked_text = mask_markup(translation, _MARKUP_MASK)
    column_offsets = [0, *accumulate(map(_get_character_width, masked_text))]
    total_width = column_offsets[-1]
    required_line_count = math.ceil(total_width / max(fragment.width, _MIN_WRAP_WIDTH))
    line_count = min(len(fragment.line_breaks) + 1, required_line_count)

    opportunities = list(_BREAK_OPPORTUNITY.finditer(masked_text))
    columns = [column_offsets[match.start()] for match in opportunities]
    parts = []
    line_start = 0
    index = 0
    for line_number, line_break in zip(range(1, line_count), fragment.line_breaks, strict=False):
        if index == len(opportunities):
            break
        # Advance while the next opportunity is nearer to the ideal column.
        ideal_column = line_number * total_width / line_count
        while index + 1 < len(columns) and columns[index] + columns[index + 1] < 2 * ideal_column:
            index += 1
        parts += [translation[line_start : opportunities[index].start()], line_break]
        line_start = opportunities[index].end()
        index += 1
    return "".join(parts) + translation[line_start:]


def _get_character_width(character: str) -> int:
    if character == _MARKUP_MASK:
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _measure_width(line: str) -> int:
    return sum(map(_get_character_width, mask_markup(line, _MARKUP_MASK)))


def _is_soft_break(line: str, separator: str, next_line: str) -> bool:
    """Return whether `separator` is a line break inside a sentence."""
    if separator.count("\n") != 1 or not line or not next_line:
        return False
    ends_mid_sentence = line[-1].isalnum() or line[-1] == ","
    is_long = line.count(" ") >= _MIN_SPACES_IN_WRAPPED_LINE
    return ends_mid_sentence and is_long and next_line[0].islower()


def _split_outer_markup(fragment: Fragment) -> Iterator[Fragment]:
    """Separate the whitespace, bullets and tags around the text, which the model need not see."""
    text = fragment.text.rstrip()
    prefix = ""
    suffix = fragment.text[len(text) :]
    for _ in range(2):  # a dash can be outside the tags or inside them
        prefix_length = _PREFIX.match(text).end()
        prefix += text[:prefix_length]
        text = text[prefix_length:]
        enclosed = _ENCLOSED_TEXT.fullmatch(text)
        if enclosed:
            prefix += enclosed["opening"]
            suffix = enclosed["closing"] + suffix
            text = enclosed["text"]
    yield Fragment(prefix)
    yield fragment._replace(text=text, is_translatable=has_words(text))
    yield Fragment(suffix)
