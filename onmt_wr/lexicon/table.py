"""Translation probabilities of terms, and how well they explain a sentence pair."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, Self

import numpy as np

from onmt_wr.lexicon.alignment import score_candidates
from onmt_wr.lexicon.sequences import EncodedWords, encode_sentences
from onmt_wr.lexicon.terms import split_into_terms

_MAX_CANDIDATE_COUNT = 2_000_000  # pairs of terms; bounds the time and the memory of learning
_MIN_PROBABILITY = 0.01  # a lower one is not stored, and this is added to each before a logarithm
MIN_COVERAGE = math.log(_MIN_PROBABILITY)
_COUNT_SMOOTHING = 0.5  # lowers the probabilities that a rare term gives
_DECIMAL_COUNT = 2

type _Table = dict[str, dict[str, float]]


def _merge_tables(first: _Table, second: _Table) -> _Table:
    """Return the entries of both tables, with the higher probability where both have one."""
    merged = {term: dict(row) for term, row in first.items()}
    for term, row in second.items():
        merged_row = merged.setdefault(term, {})
        for other, probability in row.items():
            merged_row[other] = max(probability, merged_row.get(other, 0))
    return merged


def _find_best_probabilities(terms: Sequence[str], others: set[str], table: _Table) -> list[float]:
    """Return each term's highest probability with one of `others`. That of a copy is 1."""
    probabilities = []
    for term in terms:
        if term in others:
            probabilities.append(1.0)
        else:
            row = table.get(term, {})
            probabilities.append(max([row[other] for other in row.keys() & others], default=0.0))
    return probabilities


def _compute_mean_log_prob(probabilities: Sequence[float]) -> float:
    total = sum([math.log(min(1.0, _MIN_PROBABILITY + value)) for value in probabilities])
    return total / max(1, len(probabilities))


def _hash_bigrams(terms: Sequence[str]) -> list[int]:
    return [
        zlib.crc32(f"{first} {second}".encode()) for first, second in pairwise(["", *terms, ""])
    ]


@dataclass(frozen=True)
class Lexicon:
    """Statistics of the terms of one direction.

    Attributes:
        source_given_target: P(source term | target term), by the source term.
        target_given_source: P(target term | source term), by the target term.
        target_bigrams: The hashes of the adjacent terms in the target text.
    """

    source_given_target: _Table
    target_given_source: _Table
    target_bigrams: frozenset[int]

    def compute_source_coverage(self, source: Sequence[str], target: Sequence[str]) -> float:
        """Return the mean log-probability of the source terms, which an omission lowers."""
        probabilities = _find_best_probabilities(source, set(target), self.source_given_target)
        return _compute_mean_log_prob(probabilities)

    def compute_target_coverage(self, source: Sequence[str], target: Sequence[str]) -> float:
        """Return the mean log-probability of the target terms, which an addition lowers."""
        probabilities = _find_best_probabilities(target, set(source), self.target_given_source)
        return _compute_mean_log_prob(probabilities)

    def compute_typicality(self, source: Sequence[str], target: Sequence[str]) -> float:
        """Return the mean probability that a source term is translated as it is in `target`."""
        rows = [self.target_given_source.get(term, {}) for term in set(target)]
        probabilities = [max((row.get(term, 0) for row in rows), default=0) for term in source]
        return fmean(probabilities or [1])

    def compute_fluency(self, target: Sequence[str]) -> float:
        """Return the fraction of the bigrams of `target` that occur in the training text."""
        return fmean([bigram in self.target_bigrams for bigram in _hash_bigrams(target)])

    def compute_unknown_fraction(self, source: Sequence[str]) -> float:
        return fmean([term not in self.source_given_target for term in source] or [0])

    def merge_with(self, other: "Lexicon") -> "Lexicon":
        return Lexicon(
            _merge_tables(self.source_given_target, other.source_given_target),
            _merge_tables(self.target_given_source, other.target_given_source),
            self.target_bigrams | other.target_bigrams,
        )

    def to_dict(self) -> dict[str, Any]:
        """Serialize for a checkpoint. The keys are a stored format."""
        return {
            "source_given_target": self.source_given_target,
            "target_given_source": self.target_given_source,
            "target_bigrams": sorted(self.target_bigrams),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["source_given_target"],
            data["target_given_source"],
            frozenset(data["target_bigrams"]),
        )


def _build_table(
    observed: EncodedWords[str],
    conditioning: EncodedWords[str],
    observed_ids: np.ndarray,
    conditioning_ids: np.ndarray,
    link_counts: np.ndarray,
) -> _Table:
    """Return P(observed term | conditioning term). The three arrays have the shape [pairs]."""
    term_counts = np.bincount(conditioning.word_ids)[conditioning_ids] + _COUNT_SMOOTHING
    probabilities = np.minimum(1, link_counts / term_counts)
    table: _Table = {term: {} for term in observed.vocabulary}
    for index in np.flatnonzero(probabilities >= _MIN_PROBABILITY):
        row = table[observed.vocabulary[observed_ids[index]]]
        other = conditioning.vocabulary[conditioning_ids[index]]
        row[other] = round(float(probabilities[index]), _DECIMAL_COUNT)
    return table


def learn_lexicon(pairs: Iterable[Sequence[str]]) -> Lexicon | None:
    """Learn from the start of `pairs`, up to a limit. Return None if no pair has terms."""
    sources = []
    targets = []
    candidate_count = 0
    bigrams: set[int] = set()
    for source_line, target_line in pairs:
        source_terms = split_into_terms(source_line)
        target_terms = split_into_terms(target_line)
        bigrams.update(_hash_bigrams(target_terms))
        pair_size = len(source_terms) * len(target_terms)
        if 0 < pair_size <= _MAX_CANDIDATE_COUNT - candidate_count:
            sources.append(source_terms)
            targets.append(target_terms)
            candidate_count += pair_size
    if not sources:
        return None

    source = encode_sentences(sources)
    target = encode_sentences(targets)
    candidates = score_candidates(source, target)
    source_ids = candidates.pair_source_ids
    target_ids = candidates.pair_target_ids
    source_counts = np.bincount(candidates.pair_ids, candidates.source_posteriors)
    target_counts = np.bincount(candidates.pair_ids, candidates.target_posteriors)
    return Lexicon(
        _build_table(source, target, source_ids, target_ids, source_counts),
        _build_table(target, source, target_ids, source_ids, target_counts),
        frozenset(bigrams),
    )
