"""Locating loops in a text whose literals have been masked."""

import re
from collections import Counter

import regex

from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX

# A word, a numeral or any other character. Spaces and commas do not interrupt a loop.
_TOKEN_PATTERN = regex.compile(rf"{SPACED_LETTER_REGEX}+|\d+|[^ ,，、]", regex.V1)
_MIN_OCCURRENCE_COUNT = 3
# A unit of this length needs one more occurrence, since "wait, wait, wait" is ordinary text.
_MAX_SHORT_UNIT_TOKENS = 2
# Applies to a string with one character for each token.
_TOKEN_LOOP_PATTERN = re.compile(r"(?P<unit>.{1,30}?)(?P=unit){2,}", re.DOTALL)
_SUBWORD_LOOP_PATTERN = re.compile(r"(?P<unit>[^\W\d_]{2,12}?)(?P=unit){3,}")
_MIN_SUBWORD_LOOP_LENGTH = 8


def _find_token_loops(text: str) -> list[tuple[int, int]]:
    matches = list(_TOKEN_PATTERN.finditer(text))
    token_ids: dict[str, int] = {}
    encoded = "".join(
        chr(token_ids.setdefault(match[0].lower(), len(token_ids))) for match in matches
    )
    ranges = []
    for loop in _TOKEN_LOOP_PATTERN.finditer(encoded):
        unit_end = matches[loop.end("unit") - 1].end()
        unit = text[matches[loop.start()].start() : unit_end]
        occurrence_count = len(loop[0]) // len(loop["unit"])
        is_short = len(loop["unit"]) <= _MAX_SHORT_UNIT_TOKENS
        is_emphasis = is_short and occurrence_count == _MIN_OCCURRENCE_COUNT
        if any(map(str.isalpha, unit)) and not is_emphasis:
            ranges.append((unit_end, matches[loop.end() - 1].end()))
    return ranges


def find_repetitions(text: str) -> list[tuple[int, int]]:
    """Return the range of each loop, without the first occurrence of the repeated text.

    Loops inside a word are returned only if there are no loops of whole words.
    """
    tokens = _TOKEN_PATTERN.findall(text.lower())
    if max(Counter(tokens).values(), default=0) >= _MIN_OCCURRENCE_COUNT:
        ranges = _find_token_loops(text)
        if ranges:
            return ranges
    long_words = " ".join(token for token in tokens if len(token) >= _MIN_SUBWORD_LOOP_LENGTH)
    if not _SUBWORD_LOOP_PATTERN.search(long_words):
        return []
    return [(loop.end("unit"), loop.end()) for loop in _SUBWORD_LOOP_PATTERN.finditer(text)]
