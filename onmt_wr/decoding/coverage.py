"""A search that ranks more hypotheses by their coverage of the source, and keeps its negation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onmt_wr.decoding.engine import Example, Hypothesis, get_source_text
from onmt_wr.decoding.repetition import rank_with_repetition_penalty
from onmt_wr.lexicon.negation import NegationMarkers
from onmt_wr.lexicon.table import MIN_COVERAGE, Lexicon
from onmt_wr.lexicon.terms import split_into_terms

# A search normally ends with its first, and often shortest, hypotheses. Continuing it gains nearly
# as much as a wider beam does, at a fraction of the cost.
_HYPOTHESES_PER_BEAM = 2.4
_TARGET_COVERAGE_FACTOR = 0.5  # relative to the weight of source coverage
_LOST_NEGATION_PENALTY = 1.0

type Search = Callable[[list[Example]], list[list[Hypothesis]]]


@dataclass(frozen=True)
class CoverageSearch:
    """Adds `weight` × coverage to the scores, and searches again if a negation is lost.

    Attributes:
        restore_text: Detokenizes a hypothesis of an example.
    """

    restore_text: Callable[[str, Example], str]
    target_vocabulary: Sequence[str]
    beam_size: int
    n_best: int
    lexicon: Lexicon
    negation: NegationMarkers
    weight: float

    def search_examples(self, examples: list[Example], search: Search) -> list[list[Hypothesis]]:
        """Return the rescored hypotheses of each example, best first.

        `search` must support the keys "hypothesis_count" and "required_token_ids" of an example.
        """
        if self.weight:
            hypothesis_count = round(_HYPOTHESES_PER_BEAM * self.beam_size)
            examples = [example | {"hypothesis_count": hypothesis_count} for example in examples]
        results = [
            self._rescore_hypotheses(example, hypotheses)
            for example, hypotheses in zip(examples, search(examples), strict=True)
        ]

        indices = [
            index
            for index, example in enumerate(examples)
            if self._has_lost_negation(example, results[index][0])
        ]
        if indices and len(self._negation_token_ids):
            constraint = {"required_token_ids": self._negation_token_ids}
            negated_lists = search([examples[index] | constraint for index in indices])
            for index, hypotheses in zip(indices, negated_lists, strict=True):
                rescored = self._rescore_hypotheses(examples[index], hypotheses) + results[index]
                distinct = {hypothesis.text: hypothesis for hypothesis in rescored}.values()
                results[index] = rank_with_repetition_penalty(distinct, examples[index]["src"])
        return results

    @cached_property
    def _negation_token_ids(self) -> np.ndarray:
        return np.flatnonzero(list(map(self.negation.is_target_negated, self.target_vocabulary)))

    def _has_lost_negation(self, example: Example, hypothesis: Hypothesis) -> bool:
        if not self.negation.is_source_negated(get_source_text(example)):
            return False
        return not self.negation.is_target_negated(self.restore_text(hypothesis.text, example))

    def _rescore_hypotheses(
        self, example: Example, hypotheses: list[Hypothesis]
    ) -> list[Hypothesis]:
        source = get_source_text(example)
        source_terms = split_into_terms(source)
        is_source_negated = self.negation.is_source_negated(source)
        rescored: list[Hypothesis] = []
        for hypothesis in hypotheses:
            # Rescoring only lowers a score. A hypothesis that is already outranked is merely a
            # fallback for the output check, so it gets the worst values and is not analyzed.
            source_coverage = target_coverage = MIN_COVERAGE
            has_lost_negation = is_source_negated
            if sum(other.score > hypothesis.score for other in rescored) < self.n_best:
                text = self.restore_text(hypothesis.text, example)
                terms = split_into_terms(text)
                source_coverage = self.lexicon.compute_source_coverage(source_terms, terms)
                target_coverage = self.lexicon.compute_target_coverage(source_terms, terms)
                has_lost_negation = is_source_negated and not self.negation.is_target_negated(text)
            coverage = source_coverage + _TARGET_COVERAGE_FACTOR * target_coverage
            score = hypothesis.score + self.weight * coverage
            if has_lost_negation:
                score -= _LOST_NEGATION_PENALTY
            rescored.append(hypothesis._replace(score=score))
        return rank_with_repetition_penalty(rescored, example["src"])
