"""One side of a corpus as an array of word ids."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each start and length.

    Both arguments have the shape [ranges], and the result has the shape [sum(lengths)].
    """
    output_offsets = lengths.cumsum() - lengths
    return np.repeat(starts - output_offsets, lengths) + np.arange(lengths.sum())


def assign_ids[T: Hashable](values: Iterable[T]) -> tuple[np.ndarray, list[T]]:
    """Return the id of each value, and the value of each id, numbered by first occurrence."""
    ids_by_value: dict[T, int] = {}
    ids = [ids_by_value.setdefault(value, len(ids_by_value)) for value in values]
    return np.array(ids, dtype=int), list(ids_by_value)


@dataclass
class EncodedWords[Word: Hashable]:
    """The words of consecutive sentences.

    Attributes:
        word_ids: [words]. Equal words have equal ids.
        vocabulary: The word of each id.
        sentence_offsets: [sentences + 1]. The index of the first word of each sentence.
    """

    word_ids: np.ndarray
    vocabulary: list[Word]
    sentence_offsets: np.ndarray


def encode_sentences(sentences: Sequence[Sequence[str]]) -> EncodedWords[str]:
    word_ids, vocabulary = assign_ids(chain.from_iterable(sentences))
    return EncodedWords(word_ids, vocabulary, np.cumsum([0, *map(len, sentences)]))
