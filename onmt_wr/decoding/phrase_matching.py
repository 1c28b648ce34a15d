"""Locating the translation of a phrase in the translation of its sentence."""

from collections.abc import Sequence
from statistics import median

import regex
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from onmt_wr.text.languages import to_lower_case
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX

_WORD_CHARACTER = rf"[{SPACED_LETTER_REGEX}\d]"
_WORD_START_PATTERN = regex.compile(rf"(?r){_WORD_CHARACTER}*", regex.V1)  # matches backwards
_WORD_END_PATTERN = regex.compile(rf"{_WORD_CHARACTER}*", regex.V1)
_INSIDE_WORD_PATTERN = regex.compile(rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}", regex.V1)
_MIN_SIMILARITY = 75  # in percent
_MIN_LENGTH_RATIO = 0.7
_RANK_PENALTY = 5  # in percent, for each better translation of the phrase
# A longer remainder of a word is another part of a compound, and a shorter one is an inflection.
_MAX_AFFIX_LENGTH = 3


def find_whole_phrases(phrase: str, text: str) -> list[tuple[int, int]]:
    """Return the range of each occurrence of `phrase` that does not cut a word, in any case."""
    phrase = to_lower_case(phrase, "und")
    matches = regex.finditer(regex.escape(phrase), to_lower_case(text, "und"))
    return [
        match.span()
        for match in matches
        if not any(_INSIDE_WORD_PATTERN.match(text, offset) for offset in match.span())
    ]


def _align_to_words(text: str, start: int, end: int, may_split_compound: bool) -> tuple[int, int]:
    """Extend the range over each word that it covers at least half of, and drop other words."""
    if _INSIDE_WORD_PATTERN.match(text, start):
        word_start = _WORD_START_PATTERN.match(text, 0, start).start()
        word_end = _WORD_END_PATTERN.match(text, start).end()
        if not (may_split_compound and start - word_start > _MAX_AFFIX_LENGTH):
            start = word_start if start - word_start <= min(end, word_end) - start else word_end
    if _INSIDE_WORD_PATTERN.match(text, end):
        word_start = _WORD_START_PATTERN.match(text, 0, end).start()
        word_end = _WORD_END_PATTERN.match(text, end).end()
        if not (may_split_compound and word_end - end > _MAX_AFFIX_LENGTH):
            end = word_end if word_end - end <= end - max(start, word_start) else word_start
    content = text[start:end]
    return end - len(content.lstrip()), start + len(content.rstrip())


def _find_similar_phrase(phrase: str, text: str) -> tuple[int, int] | None:
    """Return the range of `text` that is most similar to `phrase`. Both are in lower case."""
    alignment = fuzz.partial_ratio_alignment(phrase, text)
    assert alignment is not None  # None requires a score_cutoff
    window = text[alignment.dest_start : alignment.dest_end]
    blocks = [block for block in Indel.editops(phrase, window).as_matching_blocks() if block.size]
    if not blocks:
        return None
    start = alignment.dest_start + blocks[0].b
    end = alignment.dest_start + blocks[-1].b + blocks[-1].size
    is_compound_part = text[start:end] == phrase and len(phrase) > _MAX_AFFIX_LENGTH
    is_at_word_edge = not all(_INSIDE_WORD_PATTERN.match(text, offset) for offset in (start, end))
    may_split_compound = is_compound_part and is_at_word_edge and phrase.isalpha()
    start, end = _align_to_words(text, start, end, may_split_compound)
    return (start, end) if start < end else None


def locate_phrase(translations: Sequence[str], text: str) -> list[tuple[int, int]]:
    """Return the ranges of the best match in `text` for any of `translations`, best first.

    There are several ranges if the match is repeated, and none if nothing is similar enough.
    """
    lowercase_text = to_lower_case(text, "und")
    translations = list(dict.fromkeys(filter(None, translations)))
    # A short hypothesis matches easily, but may translate only a part of the phrase.
    lengths = [len(translation) for translation in translations] or [0]
    min_length = _MIN_LENGTH_RATIO * min(lengths[0], median(lengths))
    best_ranges = []
    best_score = -float("inf")
    for rank, translation in enumerate(translations):
        phrase = to_lower_case(translation, "und")
        ranges = find_whole_phrases(phrase, text)
        if not ranges and (similar_range := _find_similar_phrase(phrase, lowercase_text)):
            ranges = find_whole_phrases(text[slice(*similar_range)], text) or [similar_range]
        if not ranges or ranges[0][1] - ranges[0][0] < min_length:
            continue
        similarity = fuzz.ratio(phrase, lowercase_text[slice(*ranges[0])])
        score = similarity - _RANK_PENALTY * rank
        if similarity >= _MIN_SIMILARITY and score > best_score:
            best_ranges = ranges
            best_score = score
    return best_ranges
