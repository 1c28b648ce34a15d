"""The search for the EOS penalty of `fit_length`, bounded so that padding cannot raise a score."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onmt_wr.evaluation.degeneration import OutputProfile
from onmt_wr.training.early_stopping import Scores, compute_rank_key

logger = logging.getLogger("onmt")

_EOS_PENALTIES = [0.75 * index for index in range(1, 9)]
_MAX_LENGTH_RATIO = 1.05
_MAX_EXCESS_REPETITION = 5.0  # in percentage points above the references


class DevEvaluation(NamedTuple):
    scores: Scores
    profiles: Mapping[str, OutputProfile]  # by the name of the dev set
    translations: Mapping[str, Sequence[str]] = {}  # likewise


class LengthFit(NamedTuple):
    penalty: float
    unfitted: DevEvaluation
    fitted: DevEvaluation


def find_exceeded_limits(candidate: DevEvaluation) -> Iterator[str]:
    """Check each dev set separately, because a mean would hide one language that loops."""
    for name, profile in candidate.profiles.items():
        max_repetition = profile.reference_ngram_repetition + _MAX_EXCESS_REPETITION
        if profile.ngram_repetition > max_repetition:
            yield (
                f"dev set {name} has n-gram repetition {profile.ngram_repetition:.1f}% "
                f"(limit {max_repetition:.1f}%)"
            )
        if profile.length_ratio > _MAX_LENGTH_RATIO:
            yield f"dev set {name} has {profile.describe_length()} (limit {_MAX_LENGTH_RATIO})"


def fit_eos_penalty(
    evaluate_penalty: Callable[[float], DevEvaluation],
    metric: str,
    has_time: Callable[[], bool] = lambda: True,
) -> LengthFit:
    """Increase the penalty while `metric` improves and length and repetition stay within limits."""
    unfitted = evaluate_penalty(0.0)
    fit = LengthFit(0.0, unfitted, unfitted)
    for penalty in _EOS_PENALTIES:
        if not has_time():
            logger.info("fit_length stops before penalty %g, because of time_budget", penalty)
            break
        candidate = evaluate_penalty(penalty)
        best_rank_key = compute_rank_key(fit.fitted.scores, metric)
        if compute_rank_key(candidate.scores, metric) <= best_rank_key:
            break
        exceeded_limits = list(find_exceeded_limits(candidate))
        if exceeded_limits:
            logger.info("fit_length rejects penalty %g: %s", penalty, "; ".join(exceeded_limits))
            break
        fit = LengthFit(penalty, unfitted, candidate)
    return fit
