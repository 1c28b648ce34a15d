"""The text of a TMX or XLIFF segment, with and without its inline formatting codes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.inline_text import InlineText, TaggedText, TranslateScope
from onmt_wr.formats.xml_file import Element, get_local_name
from onmt_wr.text.languages import UNSPACED_SCRIPT_RANGES
from onmt_wr.text.lines import normalize_text

_PAIRED_CODES = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}  # such as bold, even inside a word
_STANDALONE_CODES = {"ph", "x", "ut", "cp"}  # such as a line break or an image
_BREAK_CODE = re.compile(r"<(br|/?p|/?li|/?div|/?td)\b|\\(par|line|tab)\b", re.IGNORECASE)
_SEPARATOR = "\0"  # marks a code that may separate two words; XML text cannot contain NUL
_SPACED_SCRIPT_LETTER = rf"[^\W{''.join(UNSPACED_SCRIPT_RANGES.values())}]"
_SEPARATOR_BETWEEN_WORDS = re.compile(
    rf"({_SPACED_SCRIPT_LETTER}|[.,;:!?)]){_SEPARATOR}+(?={_SPACED_SCRIPT_LETTER})"
)


class SegmentText(NamedTuple):
    """The text of a segment in the forms that training and a translation memory need."""

    plain: str  # normalized; a code between two words is a space
    tagged: TaggedText  # as a translator receives it from a document


def extract_segment_text(
    element: Element, file_name: str, scope: TranslateScope, preserves_space: bool
) -> SegmentText:
    """Return the text of `element`. `file_name` is used in error messages."""
    if len(element) == 0:  # most segments of a large memory, so this saves time and space
        text = element.text or ""
        plain_text = normalize_text(text)
        if plain_text == text:
            return SegmentText(plain_text, TaggedText(plain_text))
    try:
        text = "".join(_iterate_text(element, file_name))
        tagged_text = InlineText(element, scope, preserves_space).detach_text()
    except RecursionError:
        raise ReadError(f"{file_name} has elements that are nested too deeply") from None
    if _SEPARATOR in text:
        text = _SEPARATOR_BETWEEN_WORDS.sub(r"\1 ", text).replace(_SEPARATOR, "")
    return SegmentText(normalize_text(text), tagged_text)


def _iterate_text(element: Element, file_name: str) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag is etree.Entity:
            raise ReadError(
                f"{file_name}, line {element.sourceline}: undefined entity {child.text}"
            )
        name = get_local_name(child)
        if name in _STANDALONE_CODES:
            yield _SEPARATOR
        elif name in _PAIRED_CODES:
            if _BREAK_CODE.search(child.text or ""):
                yield _SEPARATOR
        elif name and child.get("mtype") != "x-sdl-deleted":
            yield from _iterate_text(child, file_name)
        yield child.tail or ""
