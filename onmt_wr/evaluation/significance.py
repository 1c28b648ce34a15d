"""Significance tests for the score differences between systems and a baseline.

A score varies with the sentences in the test set and with the training seed. A difference must be
significant against both, so its p-value is the larger of two: a paired bootstrap over sentences
of the mean over seeds, and Welch's t-test over seeds. Holm's method then corrects for comparing
several systems with one baseline.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from statistics import mean, stdev
from typing import Any

import numpy as np

from onmt_wr.evaluation.scoring import Scorer

_RESAMPLE_COUNT = 1000
_SIGNIFICANCE_LEVEL = 0.05
_BOOTSTRAP_SEED = 12345  # The seed that sacreBLEU uses, so that both draw the same resamples.
_ROUNDING_TOLERANCE = 1e-9
METHOD_DESCRIPTION = (
    f"p is the larger of a two-sided paired bootstrap over sentences ({_RESAMPLE_COUNT:,} "
    "resamples) and Welch's t-test over seeds, with Holm's correction for several systems. "
    f"A difference with p of {_SIGNIFICANCE_LEVEL} or more is within noise."
)

DEGENERATE_VERDICT = "no verdict: degenerate output"
DEGENERATE_BASELINE_VERDICT = "no verdict: the baseline's output is degenerate"


@dataclass
class SystemResult:
    """The scores of one system under one metric, and their comparison with the baseline."""

    scores: list[float]  # One per seed.
    mean: float
    deviation: float | None  # The standard deviation over seeds, or None for a single seed.
    interval: float  # Half the width of the 95% confidence interval over sentences.
    # The next five fields are None for the baseline.
    gain: float | None = None  # The mean minus the baseline's mean.
    p_sentences: float | None = None  # From the two-sided paired bootstrap.
    p_sacrebleu: float | None = None  # From the paired bootstrap as sacreBLEU defines it.
    p_seeds: float | None = None  # From Welch's t-test, or None for a single seed.
    p: float | None = None  # The larger of `p_sentences` and `p_seeds`, after Holm's correction.
    verdict: str = "baseline"
    is_degenerate: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Serialize for results.json. The keys are a stored format, and must not change."""
        return {
            "scores": list(self.scores),
            "mean": self.mean,
            "deviation": self.deviation,
            "interval": self.interval,
            "gain": self.gain,
            "p_sentences": self.p_sentences,
            "p_sacrebleu": self.p_sacrebleu,
            "p_seeds": self.p_seeds,
            "p": self.p,
            "verdict": self.verdict,
            "degenerate": self.is_degenerate,
        }


@cache
def _draw_resample_counts(sentence_count: int) -> np.ndarray:
    """Return how often each resample contains each sentence, with shape [resamples, sentences]."""
    generator = np.random.default_rng(_BOOTSTRAP_SEED)
    counts = np.empty((_RESAMPLE_COUNT, sentence_count))
    for resample_index in range(_RESAMPLE_COUNT):
        sentence_indices = generator.choice(sentence_count, sentence_count)
        counts[resample_index] = np.bincount(sentence_indices, minlength=sentence_count)
    return counts


def _compute_bootstrap_scores(scorer: Scorer, seed_statistics: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean score over seeds on each resample, with shape [resamples]."""
    resample_counts = _draw_resample_counts(len(seed_statistics[0]))
    scores = [  # [seeds, resamples]
        scorer.compute_row_scores(resample_counts @ statistics) for statistics in seed_statistics
    ]
    return np.mean(scores, axis=0)


def _compute_interval_half_width(bootstrap_scores: np.ndarray) -> float:
    sorted_scores = np.sort(bootstrap_scores)
    tail_size = _RESAMPLE_COUNT // 40  # 2.5% on each side.
    return float(sorted_scores[-tail_size - 1] - sorted_scores[tail_size]) / 2


def _compute_bootstrap_p_value(is_extreme: np.ndarray) -> float:
    """Return the smoothed fraction of true values in a mask with shape [resamples]."""
    return (int(is_extreme.sum()) + 1) / (_RESAMPLE_COUNT + 1)


def _compute_welch_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return the two-sided p-value, or None if either sample has fewer than two scores."""
    if len(first) < 2 or len(second) < 2:
        return None
    if stdev(first) == 0 and stdev(second) == 0:
        return 1.0 if first[0] == second[0] else 0.0
    from scipy.stats import ttest_ind_from_stats

    test_result = ttest_ind_from_stats(
        mean1=mean(first),
        std1=stdev(first),
        nobs1=len(first),
        mean2=mean(second),
        std2=stdev(second),
        nobs2=len(second),
        equal_var=False,
    )
    return float(test_result.pvalue)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return the p-values adjusted by Holm's step-down method, in their original order."""
    adjusted_p_values = [0.0] * len(p_values)
    running_maximum = 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        running_maximum = max(running_maximum, (len(p_values) - rank) * p_values[index])
        adjusted_p_values[index] = min(1.0, running_maximum)
    return adjusted_p_values


def _set_comparison_fields(
    result: SystemResult, baseline_result: SystemResult, bootstrap_differences: np.ndarray
) -> float:
    """Set the gain and the p-value of each test in `result`. Return the uncorrected p-value."""
    gain = result.mean - baseline_result.mean
    result.gain = gain
    result.p_sentences = _compute_bootstrap_p_value(
        np.abs(bootstrap_differences - gain) >= abs(gain) - _ROUNDING_TOLERANCE
    )
    absolute_differences = np.abs(bootstrap_differences)
    result.p_sacrebleu = _compute_bootstrap_p_value(
        absolute_differences - absolute_differences.mean() > abs(gain)
    )
    result.p_seeds = _compute_welch_p_value(result.scores, baseline_result.scores)
    if result.p_seeds is None:
        return result.p_sentences
    return max(result.p_sentences, result.p_seeds)


def _select_verdict(result: SystemResult, baseline_result: SystemResult, p_value: float) -> str:
    if p_value >= _SIGNIFICANCE_LEVEL:
        return "within noise"
    is_higher = result.mean > baseline_result.mean
    if is_higher and result.is_degenerate:
        return DEGENERATE_VERDICT
    if not is_higher and baseline_result.is_degenerate:
        return DEGENERATE_BASELINE_VERDICT
    verdict = "better" if is_higher else "worse"
    if result.p_seeds is None:
        verdict += " (one seed)"
    return verdict


def compare_with_baseline(
    scorer: Scorer,
    statistics_by_system: Mapping[str, Sequence[np.ndarray]],
    baseline: str,
    degenerate_systems: Set[str] = frozenset(),
) -> dict[str, SystemResult]:
    """Score each system, and test it against the system named `baseline` if that is present.

    `statistics_by_system` has one array of shape [sentences, statistics] per seed. A system in
    `degenerate_systems` can lose a comparison, but cannot win one.
    """
    results = {}
    bootstrap_scores = {}
    for system, seed_statistics in statistics_by_system.items():
        scores = [scorer.compute_score(statistics.sum(axis=0)) for statistics in seed_statistics]
        bootstrap_scores[system] = _compute_bootstrap_scores(scorer, seed_statistics)
        results[system] = SystemResult(
            scores=scores,
            mean=mean(scores),
            deviation=stdev(scores) if len(scores) > 1 else None,
            interval=_compute_interval_half_width(bootstrap_scores[system]),
            is_degenerate=system in degenerate_systems,
        )
    if baseline not in results:
        for result in results.values():
            result.verdict = "no baseline"
        return results

    baseline_result = results[baseline]
    compared_systems = [system for system in results if system != baseline]
    uncorrected_p_values = []
    for system in compared_systems:
        differences = bootstrap_scores[system] - bootstrap_scores[baseline]
        uncorrected_p_values.append(
            _set_comparison_fields(results[system], baseline_result, differences)
        )
    corrected_p_values = apply_holm_correction(uncorrected_p_values)
    for system, p_value in zip(compared_systems, corrected_p_values, strict=True):
        results[system].p = p_value
        results[system].verdict = _select_verdict(results[system], baseline_result, p_value)
    return results
