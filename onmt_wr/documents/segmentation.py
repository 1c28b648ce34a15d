"""Selection of the ranges of a paragraph that are translated as one passage."""

from collections.abc import Iterator
from itertools import pairwise

from onmt_wr.formats.inline import Inline, InlineKind, find_partners
from onmt_wr.text.markup import has_words

_CONTROL_NAMES = {"a", "button", "label"}
_MAX_NESTING_DEPTH = 32  # deeper tags separate passages


def find_segments(items: list[Inline]) -> Iterator[slice]:
    """Yield the ranges that have words, without the white space and the markup around them.

    In each range, every START has its END.
    """
    partners = find_partners(items)
    boundaries = _find_boundaries(items, partners)
    for previous_boundary, next_boundary in pairwise([-1, *boundaries, len(items)]):
        for indices in _split_between_controls(items, range(previous_boundary + 1, next_boundary)):
            segment = _trim_segment(items, indices, partners)
            if has_words("".join(item.text for item in items[segment])):
                yield segment


def _find_boundaries(items: list[Inline], partners: dict[int, int]) -> list[int]:
    """Return the sorted indices of the items that cannot move.

    These are breaks, tags without a partner, and the pairs of tags around either.
    """
    boundaries = []
    open_indices: list[int] = []
    for index, item in enumerate(items):
        if item.kind in (InlineKind.TEXT, InlineKind.PLACEHOLDER, InlineKind.ANCHOR):
            continue
        if index not in partners or len(open_indices) == _MAX_NESTING_DEPTH:
            boundaries += [*open_indices, index]
            open_indices = []
        elif item.kind is InlineKind.START:
            open_indices.append(index)
        elif open_indices:
            open_indices.pop()
        else:
            boundaries.append(index)
    return sorted(boundaries)


def _split_between_controls(items: list[Inline], indices: range) -> list[range]:
    """Return the content of each link or button if no word is outside them, as in a menu."""
    contents = []
    content_start = 0
    depth = 0
    for index in indices:
        item = items[index]
        if item.name in _CONTROL_NAMES and item.kind is InlineKind.START:
            if depth == 0:
                content_start = index + 1
            depth += 1
        elif item.name in _CONTROL_NAMES and item.kind is InlineKind.END:
            depth -= 1
            if depth == 0:
                contents.append(range(content_start, index))
        elif depth == 0 and any(map(str.isalpha, item.text)):
            return [indices]
    return contents


def _trim_segment(items: list[Inline], indices: range, partners: dict[int, int]) -> slice:
    """Return the shortest range that has all the content, and the partners of its tags."""
    content_indices = [
        index
        for index in indices
        if items[index].text.strip() or items[index].kind is InlineKind.PLACEHOLDER
    ]
    if not content_indices:
        return slice(0, 0)
    first, last = content_indices[0], content_indices[-1]
    partner_indices = [partners[index] for index in range(first, last) if index in partners]
    return slice(min([first, *partner_indices]), max([last, *partner_indices]) + 1)
