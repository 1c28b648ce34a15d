"""An inverted index of words and word pairs, which finds the candidates for fuzzy matches."""

from array import array
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
import regex

from onmt_wr.transforms.protection.literals import MASK
from onmt_wr.transforms.protection.spans import UNSPACED_LETTERS

_STEM_LENGTH = 5
_WORD_PATTERN = regex.compile(
    rf"[{UNSPACED_LETTERS}{MASK}]|[[\p{{L}}\p{{M}}]--[{UNSPACED_LETTERS}]]+", regex.V1
)
_ACCELERATOR_PATTERN = regex.compile(r"[_&~](?=\p{L})")
# A query reads its rarest terms first, and stops here. This bounds its cost at any memory size.
_MAX_POSTINGS_PER_QUERY = 6000
_COVERED_TERM_FACTOR = 0.4  # applied to the weight of a term for each selected text that has it


def remove_markers(text: str) -> str:
    return _ACCELERATOR_PATTERN.sub("", text)


def fold_template(template: str) -> str:
    """Remove the differences that similarity ignores: letter case and accelerator markers."""
    return remove_markers(template).casefold()


def list_stems(folded_text: str) -> list[str]:
    """Return the first letters of each word. In a script without spaces, a letter is a word."""
    return [word[:_STEM_LENGTH] for word in _WORD_PATTERN.findall(folded_text)]


def _hash_terms(folded_text: str) -> set[int]:
    stems = list_stems(folded_text)
    terms = stems + [f"{first} {second}" for first, second in pairwise(stems)]
    return {crc32(term.encode()) for term in terms}


class Candidates[T](NamedTuple):
    nearest: list[T]  # each shares many rare terms with the query
    covering: list[T]  # each adds terms of the query that the preceding ones lack


class TermIndex(NamedTuple):
    """The texts that contain each term. All arrays are uint32.

    Attributes:
        term_hashes: [terms], in ascending order.
        offsets: [terms + 1], the range of each term in `postings`.
        postings: The indices of the texts, shortest first within each term.
        term_counts: [texts], the number of distinct terms of each text.
    """

    term_hashes: np.ndarray
    offsets: np.ndarray
    postings: np.ndarray
    term_counts: np.ndarray

    @classmethod
    def from_texts(cls, folded_texts: Iterable[str]) -> "TermIndex":
        hash_list = array("I")
        count_list = array("I")
        for text in folded_texts:
            text_hashes = _hash_terms(text)
            hash_list.extend(text_hashes)
            count_list.append(len(text_hashes))
        hashes = np.asarray(hash_list, np.uint32)
        term_counts = np.asarray(count_list, np.uint32)
        text_indices = np.repeat(np.arange(len(term_counts), dtype=np.uint32), term_counts)
        order = np.lexsort((term_counts[text_indices], hashes))
        term_hashes, starts = np.unique(hashes[order], return_index=True)
        offsets = np.append(starts, len(hashes)).astype(np.uint32)
        return cls(term_hashes, offsets, text_indices[order], term_counts)

    def find_candidates(
        self, folded_text: str, nearest_count: int, covering_count: int
    ) -> Candidates:
        hashes = np.array(sorted(_hash_terms(folded_text)), np.uint32)
        positions = self.term_hashes.searchsorted(hashes)
        positions = positions[self.term_hashes.searchsorted(hashes, "right") > positions]
        if not len(positions):
            return Candidates([], [])
        starts = self.offsets[positions].tolist()
        frequencies = (self.offsets[positions + 1] - self.offsets[positions]).tolist()

        posting_lists = []
        used_frequencies = []
        remaining_count = _MAX_POSTINGS_PER_QUERY
        for frequency, start in sorted(zip(frequencies, starts, strict=True)):
            posting_lists.append(self.postings[start : start + min(frequency, remaining_count)])
            used_frequencies.append(frequency)
            remaining_count -= frequency
            if remaining_count <= 0:
                break

        term_weights = np.log1p(len(self.term_counts) / np.array(used_frequencies))
        terms = np.repeat(np.arange(len(posting_lists)), list(map(len, posting_lists)))
        text_indices, texts = np.unique(np.concatenate(posting_lists), return_inverse=True)
        total_term_counts = self.term_counts[text_indices] + len(hashes)

        scores = np.bincount(texts, term_weights[terms]) / total_term_counts
        nearest = np.argsort(-scores, kind="stable")[:nearest_count]

        covering = []
        length_factors = total_term_counts**-0.5
        for _ in range(min(covering_count, len(text_indices))):
            best = (np.bincount(texts, term_weights[terms]) * length_factors).argmax()
            covering.append(best)
            length_factors[best] = 0
            term_weights[terms[texts == best]] *= _COVERED_TERM_FACTOR
        return Candidates(text_indices[nearest].tolist(), text_indices[covering].tolist())
