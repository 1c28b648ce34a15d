"""The terms of a text: approximate stems, which need no stemmer or segmenter for its language."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from onmt_wr.text.languages import HAN_CHARACTER_RANGES, UNSPACED_SCRIPT_RANGES

_UNSPACED_LETTERS = "".join(UNSPACED_SCRIPT_RANGES.values())
_RUN_PATTERN = regex.compile(
    rf"([[\p{{L}}\p{{M}}]--[{_UNSPACED_LETTERS}]]+|[{HAN_CHARACTER_RANGES}])"
    rf"|([[{_UNSPACED_LETTERS}]--[{HAN_CHARACTER_RANGES}]]+)",
    regex.V1,
)
_STEM_LENGTH = 5
_MIN_COMPOUND_LENGTH = 9
_UNSPACED_NGRAM_LENGTH = 3
# Accelerator marks can occur inside a word.
_CHARACTER_REPLACEMENTS = str.maketrans({"_": "", "&": "", "~": "", "’": "'", "İ": "i"})


def fold_text(text: str) -> str:
    """Return `text` in lower case, without accelerator marks."""
    return text.translate(_CHARACTER_REPLACEMENTS).lower()


def split_into_terms(text: str) -> list[str]:
    """Return the start of each word, and also the end of a long word, in lower case.

    A Han character is a term. Any other script without spaces is split into overlapping n-grams.
    Stored lexicons depend on these rules.
    """
    return [term for chunk in text.split() for term in _split_chunk(chunk)]


@lru_cache(2**14)  # the hypotheses of a search share most of their words
def _split_chunk(chunk: str) -> Sequence[str]:
    terms = []
    for word, unspaced_run in _RUN_PATTERN.findall(fold_text(chunk)):
        if word:
            terms.append(word[:_STEM_LENGTH])
            if len(word) >= _MIN_COMPOUND_LENGTH:
                terms.append(word[-_STEM_LENGTH:])
        else:
            for start in range(max(1, len(unspaced_run) - _UNSPACED_NGRAM_LENGTH + 1)):
                terms.append(unspaced_run[start : start + _UNSPACED_NGRAM_LENGTH])
    return terms
