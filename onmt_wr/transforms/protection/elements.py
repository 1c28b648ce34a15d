"""Elements: the text between a pair of tags, or between Markdown's inline delimiters."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex

from onmt_wr.text.markup import TAG_REGEX
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX, UNSPACED_LETTERS

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_TAG_PATTERN = regex.compile(TAG_REGEX)
_TAG_NAME_PATTERN = regex.compile(r"<(?P<slash>/?)(?P<name>[\w:.-]*)")
# The text of a link is translated if it has several words. One word is usually a name.
_MARKDOWN_LINK_PATTERN = regex.compile(
    rf"!?\[(?=[^\[\]]{{0,200}}?[ {UNSPACED_LETTERS}])"
    r"(?P<content>[^\[\]]{1,500})\]"
    r"\((?:[^()\s]|\([^()\s]{0,200}\)){1,2000}(?: \"[^\"]{0,200}\")?\)"
)
_EMPHASIS_HINT_PATTERN = regex.compile(r"\*|(?<!\w)_|~~")
# CommonMark reads emphasis in these too: 2*3*4, src/*/lib/*, *.txt and __init__.
_CODE_AT_DELIMITER_PATTERN = regex.compile(
    rf"(?<=[{SPACED_LETTER_REGEX}\d/.=])|\*[./,]|__[a-z_]+__", regex.V1
)


class Element(NamedTuple):
    """The offsets of an element. Its delimiters are before and after its content."""

    start: int
    content_start: int
    content_end: int
    end: int

    @property
    def delimiter_ranges(self) -> list[tuple[int, int]]:
        return [(self.start, self.content_start), (self.content_end, self.end)]


@cache
def _load_emphasis_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import

    return MarkdownIt("zero").enable(["emphasis", "strikethrough"])


def find_tag_elements(text: str) -> Iterator[Element]:
    """Yield each pair of an opening and a closing tag with the same name."""
    open_tags_by_name: dict[str, list[regex.Match[str]]] = defaultdict(list)
    for tag in _TAG_PATTERN.finditer(text):
        if tag[0].endswith("/>"):
            continue
        match = _TAG_NAME_PATTERN.match(tag[0])
        open_tags = open_tags_by_name[match["name"]]
        if not match["slash"]:
            open_tags.append(tag)
        elif open_tags:
            yield Element(*open_tags.pop().span(), *tag.span())


def find_link_elements(text: str) -> Iterator[Element]:
    """Yield each Markdown link or image whose text must be translated."""
    for link in _MARKDOWN_LINK_PATTERN.finditer(text):
        yield Element(link.start(), link.start("content"), link.end("content"), link.end())


def find_emphasis_elements(text: str) -> Iterator[Element]:
    """Yield each Markdown emphasis and strikethrough. Code and links must have been masked."""
    if not _EMPHASIS_HINT_PATTERN.search(text):
        return
    [inline_token] = _load_emphasis_parser().parseInline(text)
    open_ranges = []
    position = 0
    # With no other rule enabled, the tokens are consecutive pieces of `text`.
    for token in inline_token.children or ():
        start = position
        position += len(token.markup or token.content)
        if token.nesting > 0:
            open_ranges.append((start, position))
        elif token.nesting < 0:
            element = Element(*open_ranges.pop(), start, position)
            if not _CODE_AT_DELIMITER_PATTERN.match(text, element.start):
                yield element


def remove_crossing_elements(elements: Iterable[Element]) -> list[Element]:
    """Sort `elements` by start, and omit each one that begins inside another and ends after it."""
    nested_elements = []
    ancestors: list[Element] = []
    for element in sorted(elements):
        while ancestors and ancestors[-1].end <= element.start:
            ancestors.pop()
        if not ancestors or element.end <= ancestors[-1].content_end:
            nested_elements.append(element)
            ancestors.append(element)
    return nested_elements
