"""Ranking checkpoints, detecting plateaus and stopping early, from the validation scores."""

from collections.abc import Collection
from dataclasses import dataclass, field

from onmt_wr.config.schema import ValidationConfig
from onmt_wr.evaluation.degeneration import OutputProfile

type Scores = dict[str, float]  # by the name of the metric

# A lower BLEU depends on a few matching 4-grams, and is mostly noise.
MIN_RELIABLE_BLEU = 5.0
# The key in `Scores` of the fraction of dev sets with degenerate output. It is absent if that is 0.
DEGENERATE_KEY = "degenerate"
# Padding does not double a score. An outright rejection would let an almost untrained model win.
_DEGENERATE_SCORE_FACTOR = 0.5
_METRIC_SIGNS = {"ppl": -1, "accuracy": 1, "BLEU": 1, "chrF": 1, "TER": -1}


def mark_degenerate_scores(scores: Scores, profiles: Collection[OutputProfile]) -> Scores:
    """Return `scores`, with `DEGENERATE_KEY` if the profile of any dev set is degenerate."""
    degenerate_count = sum(profile.is_degenerate for profile in profiles)
    if not degenerate_count:
        return scores
    return scores | {DEGENERATE_KEY: degenerate_count / len(profiles)}


def compute_rank_key(scores: Scores, criterion: str) -> tuple[float, ...]:
    """Return a sort key that is higher for better `scores` by `criterion`.

    For a translation metric, chrF and then perplexity break ties, and the scores of degenerate
    output are discounted. All BLEU scores below `MIN_RELIABLE_BLEU` count as a tie.
    """
    value = _METRIC_SIGNS[criterion] * scores[criterion]
    if criterion in ("ppl", "accuracy"):
        return (value,)
    factor = _DEGENERATE_SCORE_FACTOR ** scores.get(DEGENERATE_KEY, 0)
    value = value / factor if criterion == "TER" else value * factor
    if criterion == "BLEU" and value < MIN_RELIABLE_BLEU:
        value = 0
    return value, factor * scores.get("chrF", 0), -scores.get("ppl", 0)


@dataclass
class EarlyStopping:
    """All results are computed from `history`, so a resumed run has no other state to restore."""

    config: ValidationConfig
    history: dict[int, Scores] = field(default_factory=dict)  # by step
    starting_step: int | None = None  # the step of the model that fine-tuning started from
    # For corrections, which later steps reproduce better whatever the old dev set scores.
    ranks_by_step: bool = False

    @property
    def ranking_criterion(self) -> str:
        """The metric that ranks the checkpoints."""
        return self.config.early_stopping_criteria[0]

    def rank_steps(self, trained_only: bool = False) -> list[int]:
        """Return the validated steps, best first. In a tie, the earlier step comes first.

        `trained_only` omits `starting_step`.
        """
        steps = list(self.history)
        if trained_only:
            steps = [step for step in steps if step != self.starting_step]
        if self.ranks_by_step:
            return sorted(steps, reverse=True)
        criterion = self.ranking_criterion
        return sorted(
            steps, key=lambda step: compute_rank_key(self.history[step], criterion), reverse=True
        )

    def count_plateaus(self) -> int:
        """Return how often `plateau_patience` validations have passed without an improvement."""
        interval = self.config.plateau_patience
        if not interval:
            return 0
        stall_counts = self._compute_stall_counts(self.ranking_criterion)
        return sum(count > 0 and count % interval == 0 for count in stall_counts)

    def get_stop_reason(self) -> str | None:
        """Return why training must stop, or None if it can continue."""
        if self.config.plateau_stop:
            plateau_count = self.count_plateaus()
            if plateau_count >= self.config.plateau_stop:
                return f"the learning rate has decayed {plateau_count} times"
        if self.config.early_stopping:
            criteria = self.config.early_stopping_criteria
            stall_count = min(self._compute_stall_counts(criterion)[-1] for criterion in criteria)
            if stall_count >= self.config.early_stopping:
                return f"no improvement in {' or '.join(criteria)} for {stall_count} validations"
        return None

    def _compute_stall_counts(self, criterion: str) -> list[int]:
        """Return 0, then for each validation the number of validations since an improvement."""
        best_key: tuple[float, ...] = ()
        stall_counts = [0]
        for scores in self.history.values():
            key = compute_rank_key(scores, criterion)
            if key > best_key:
                best_key = key
                stall_counts.append(0)
            else:
                stall_counts.append(stall_counts[-1] + 1)
        return stall_counts
