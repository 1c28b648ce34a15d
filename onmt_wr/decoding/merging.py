"""Merging of the n-best lists of consecutive segments into one n-best list."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.engine import Hypothesis, Origin

type JoinTexts = Callable[[list[str]], str]


class _Path(NamedTuple):
    """One hypothesis for each segment so far, as a linked list that shares its prefixes."""

    total_score: float = 0.0
    last_hypothesis: Hypothesis | None = None
    prefix: "_Path | None" = None

    def list_hypotheses(self) -> list[Hypothesis]:
        hypotheses = []
        node: _Path | None = self
        while node is not None and node.last_hypothesis is not None:
            hypotheses.append(node.last_hypothesis)
            node = node.prefix
        hypotheses.reverse()
        return hypotheses


def collect_warnings(hypotheses: Iterable[Hypothesis]) -> tuple[str, ...]:
    """Return the distinct warnings of `hypotheses`, in order of first occurrence."""
    warnings: list[str] = []
    for hypothesis in hypotheses:
        warnings.extend(hypothesis.warnings)
    return tuple(dict.fromkeys(warnings))


def merge_hypotheses(hypotheses: Sequence[Hypothesis], text: str, score: float) -> Hypothesis:
    """Return the result for a `text` that consists of `hypotheses`, such as a line's sentences.

    Its origin, confidence and similarity are those of the part that most needs a review.
    """
    # Blank parts were not translated.
    parts = [part for part in hypotheses if part.text or part.findings] or hypotheses
    origins = [part.origin for part in parts]
    confidences = [part.confidence for part in parts if part.confidence is not None]
    similarities = [part.similarity for part in parts if part.similarity is not None]
    return Hypothesis(
        text,
        score,
        is_truncated=any(part.is_truncated for part in hypotheses),
        warnings=collect_warnings(hypotheses),
        findings=tuple(finding for part in hypotheses for finding in part.findings),
        origin=max(origins, key=list(Origin).index, default=Origin.MACHINE),
        confidence=min(confidences, default=None),
        similarity=min(similarities, default=None),
    )


def _find_best_paths(n_best_lists: Sequence[list[Hypothesis]], n_best: int) -> list[_Path]:
    """Return the `n_best` combinations with the highest sum of scores, best first."""
    paths = [_Path()]
    for hypotheses in n_best_lists:
        is_blank_segment = not hypotheses[0].text and not hypotheses[0].score
        if is_blank_segment:  # its hypotheses are identical
            hypotheses = hypotheses[:1]
        extended_paths = []
        for path in paths:
            for hypothesis in hypotheses:
                extended_paths.append(_Path(path.total_score + hypothesis.score, hypothesis, path))
        paths = nlargest(n_best, extended_paths, key=attrgetter("total_score"))
    return paths


def merge_n_best_lists(
    n_best_lists: Sequence[list[Hypothesis]], join_texts: JoinTexts, config: DecodingConfig
) -> list[Hypothesis]:
    """Return the `config.n_best` best combinations of one hypothesis from each segment.

    Scores are summed, or averaged if a length penalty has normalized them.
    """
    if len(n_best_lists) == 1:
        return n_best_lists[0]

    score_divisor = 1
    if config.length_penalty != "none":
        scored_segment_count = sum(1 for hypotheses in n_best_lists if hypotheses[0].score)
        score_divisor = max(1, scored_segment_count)

    merged = []
    for path in _find_best_paths(n_best_lists, config.n_best):
        hypotheses = path.list_hypotheses()
        text = join_texts([hypothesis.text for hypothesis in hypotheses])
        merged.append(merge_hypotheses(hypotheses, text, path.total_score / score_divisor))
    while len(merged) < config.n_best:
        merged.append(merged[-1])
    return merged
