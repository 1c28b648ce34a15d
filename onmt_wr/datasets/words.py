"""Grouping the subword token ids of one side of a corpus into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import regex

from onmt_wr.lexicon.sequences import EncodedWords, assign_ids
from onmt_wr.text.chinese_segmentation import segment_han_text

# The token ids of all sentences, [tokens], and the offset of each sentence, [sentences + 1].
type EncodedSide = tuple[np.ndarray, np.ndarray]

# Matches any token of onmt_tokenize (￭), SentencePiece (▁) or subword-nmt (@@).
_SUBWORD_PATTERN = regex.compile(
    r"(?P<left_joiner>￭)?(?P<spacer>▁)?(?P<text>.*?)(?P<right_joiner>￭|@@)?", regex.DOTALL
)
_HAN_CHARACTER_PATTERN = regex.compile(r"\p{Han}")
_NON_SPACE_RUN_PATTERN = regex.compile(r"\S+")
_LETTERS_PATTERN = regex.compile(r"[\p{L}\p{M}]+")


class _TokenFlags(NamedTuple):
    """Boolean arrays of the shape [tokens]."""

    is_alphabetic: np.ndarray
    joins_previous: np.ndarray
    joins_next: np.ndarray


def _compute_token_flags(token_ids: np.ndarray, vocabulary: Sequence[str]) -> _TokenFlags:
    subwords = []
    for token in vocabulary:
        subword = _SUBWORD_PATTERN.fullmatch(token)
        assert subword is not None
        subwords.append(subword)
    # In a vocabulary that marks word starts with a spacer, any other token continues a word.
    spacer_count = sum(subword["spacer"] is not None for subword in subwords)
    uses_spacers = spacer_count > len(subwords) / 10

    is_alphabetic = []
    joins_previous = []
    joins_next = []
    for subword in subwords:
        lacks_spacer = uses_spacers and subword["spacer"] is None
        is_alphabetic.append(_LETTERS_PATTERN.fullmatch(subword["text"]) is not None)
        joins_previous.append(subword["left_joiner"] is not None or lacks_spacer)
        joins_next.append(subword["right_joiner"] is not None)
    return _TokenFlags(
        is_alphabetic=np.array(is_alphabetic)[token_ids],
        joins_previous=np.array(joins_previous)[token_ids],
        joins_next=np.array(joins_next)[token_ids],
    )


def _find_chinese_joins(
    token_ids: np.ndarray, sentence_offsets: np.ndarray, vocabulary: Sequence[str]
) -> list[int]:
    """Return the indices of the single-character tokens that jieba joins to the next token."""
    characters = [token if _HAN_CHARACTER_PATTERN.fullmatch(token) else " " for token in vocabulary]
    text = "".join(np.array(characters)[token_ids].tolist())  # one character for each token
    if not text.strip():
        return []
    joined_indices: list[int] = []
    for sentence_start, sentence_end in pairwise(sentence_offsets.tolist()):
        for run in _NON_SPACE_RUN_PATTERN.finditer(text, sentence_start, sentence_end):
            word_start = run.start()
            for word in segment_han_text(run[0]):
                word_end = word_start + len(word)
                joined_indices += range(word_start, word_end - 1)
                word_start = word_end
    return joined_indices


@dataclass
class WordSequence(EncodedWords[tuple[str, ...]]):
    """Words as tuples of tokens. Punctuation marks and special tokens count as words.

    Attributes:
        token_offsets: [words + 1]. The index of the first token of each word.
        is_replaceable: [words]. Whether a word is alphabetic and has no joiner at either end.
    """

    token_offsets: np.ndarray
    is_replaceable: np.ndarray

    @classmethod
    def from_tokens(
        cls, token_ids: np.ndarray, sentence_offsets: np.ndarray, token_vocabulary: Sequence[str]
    ) -> Self:
        """Group `token_ids`, [tokens], given the first token of each sentence, [sentences + 1]."""
        is_alphabetic, joins_previous, joins_next = _compute_token_flags(
            token_ids, token_vocabulary
        )
        # [tokens - 1]: whether no space separates each token from the next.
        is_joined = joins_next[:-1] | joins_previous[1:]
        is_joined[sentence_offsets[1:-1] - 1] = False
        # A hyphen or an apostrophe between letters belongs to its word.
        is_between_letters = is_alphabetic[:-2] & is_alphabetic[2:]
        is_alphabetic[1:-1] |= is_joined[:-1] & is_joined[1:] & is_between_letters
        is_joined[_find_chinese_joins(token_ids, sentence_offsets, token_vocabulary)] = True

        continues_word = is_joined & is_alphabetic[:-1] & is_alphabetic[1:]
        token_offsets = np.flatnonzero(np.concatenate([[True], ~continues_word, [True]]))
        token_id_list = token_ids.tolist()
        word_ids, distinct_words = assign_ids(
            tuple(token_id_list[start:end]) for start, end in pairwise(token_offsets.tolist())
        )
        vocabulary = []
        for word in distinct_words:
            vocabulary.append(tuple(token_vocabulary[token_id] for token_id in word))

        first_tokens = token_offsets[:-1]
        last_tokens = token_offsets[1:] - 1
        has_outer_joiner = joins_previous[first_tokens] | joins_next[last_tokens]
        return cls(
            word_ids=word_ids,
            vocabulary=vocabulary,
            token_offsets=token_offsets,
            sentence_offsets=np.searchsorted(token_offsets, sentence_offsets),
            is_replaceable=is_alphabetic[first_tokens] & ~has_outer_joiner,
        )
