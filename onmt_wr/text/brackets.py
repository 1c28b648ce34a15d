"""Pairing brackets and quotation marks."""

import re

_OPENING_BRACKETS = "(（[［【{｛《「『"
_CLOSING_BRACKETS = ")）]］】}｝》」』"
_BRACKET_TYPES = "((" + "[[[" + "{{" + "《「『"  # widths of one bracket pair with each other
_DOUBLE_QUOTES = '"“”„«»'
_PAIRED_MARK_PATTERN = re.compile(
    f"[{re.escape(_OPENING_BRACKETS + _CLOSING_BRACKETS + _DOUBLE_QUOTES)}]"
)


def find_unpaired_marks(text: str) -> list[tuple[int, int]]:
    """Return the range of each bracket or double quote that has no counterpart."""
    unpaired_indices = []
    open_indices: dict[str, list[int]] = {}
    for match in _PAIRED_MARK_PATTERN.finditer(text):
        mark = match[0]
        if mark in _DOUBLE_QUOTES:  # which of them opens depends on the language
            indices = open_indices.setdefault('"', [])
            is_opening = not indices
        else:
            is_opening = mark in _OPENING_BRACKETS
            brackets = _OPENING_BRACKETS if is_opening else _CLOSING_BRACKETS
            indices = open_indices.setdefault(_BRACKET_TYPES[brackets.index(mark)], [])
        if is_opening:
            indices.append(match.start())
        elif indices:
            indices.pop()
        else:
            unpaired_indices.append(match.start())
    for indices in open_indices.values():
        unpaired_indices += indices
    return [(index, index + 1) for index in sorted(unpaired_indices)]
