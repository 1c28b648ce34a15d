"""How `time_budget` divides the time of one training between its steps and its work on dev."""

import logging
import time
from dataclasses import dataclass
from typing import Any, Self

from onmt_wr.config.schema import OptimizerConfig
from onmt_wr.time_budget import TimeBudget, convert_budget_to_seconds

logger = logging.getLogger("onmt")

_MAX_FITTING_FRACTION = 0.06  # of the budget, reserved for the work on dev after the last step
_MIN_TRAINING_FRACTION = 0.5  # of a stage's budget, even if its preparation was slow
_EXTENSION_DECISION_FRACTION = 0.25  # of train_steps, after which the speed is known
_MIN_BUDGET_INCREASE = 1.05  # a finished training continues only under a budget this much larger


@dataclass(frozen=True)
class TrainingBudget(TimeBudget):
    """The time of one training, from the start of its preparation to its saved best model.

    Attributes:
        max_seconds: the limit if slow preparation makes a stage take time from later stages.
        dev_reference_seconds: the time of which validation and fitting may take fixed fractions.
        min_spare_ratio: training continues past `train_steps` until the deadline, unless stopping
            there leaves this many times its duration for other work. With 0 it never continues.
    """

    max_seconds: float
    dev_reference_seconds: float
    min_spare_ratio: float = 0

    @classmethod
    def start_now(cls, config: OptimizerConfig) -> Self:
        seconds = convert_budget_to_seconds(config.time_budget)
        return cls(seconds, time.monotonic(), max_seconds=seconds, dev_reference_seconds=seconds)

    @property
    def max_fitting_seconds(self) -> float:
        return _MAX_FITTING_FRACTION * self.dev_reference_seconds


@dataclass
class TrainingSchedule:
    """Computes the fraction of the training time that is left, which scales the learning rate."""

    budget: TrainingBudget
    train_steps: int
    is_extended: bool = False  # only the deadline ends training, and not `train_steps`
    finished_budget_seconds: float = 0  # the budget under which training has already ended

    def compute_remaining_fraction(
        self, step: int, training_seconds: float, reserved_seconds: float
    ) -> float:
        """Return a value from 1 to 0, and decide whether training is extended.

        Args:
            step: the number of completed steps.
            training_seconds: the time since the first step, including that before a resumption.
            reserved_seconds: the expected duration of everything after the last step.
        """
        budget = self.budget
        if not budget.is_limited:
            return 1
        if budget.seconds <= _MIN_BUDGET_INCREASE * self.finished_budget_seconds:
            return 0
        if step >= _EXTENSION_DECISION_FRACTION * self.train_steps > 0 and budget.min_spare_ratio:
            step_seconds = training_seconds / step * max(0, self.train_steps - step)
            total_seconds = budget.elapsed_seconds + step_seconds + reserved_seconds
            if budget.seconds - total_seconds < budget.min_spare_ratio * total_seconds:
                self.is_extended = True

        committed_seconds = budget.elapsed_seconds + reserved_seconds
        guaranteed_seconds = min(
            _MIN_TRAINING_FRACTION * budget.seconds - training_seconds,
            budget.max_seconds - committed_seconds,
        )
        remaining_seconds = max(budget.seconds - committed_seconds, guaranteed_seconds, 0)
        if training_seconds == 0:
            if remaining_seconds == 0:
                logger.warning(
                    "time_budget allows only one step, after %.0f s of preparation. "
                    "Increase time_budget; the prepared text is reused",
                    budget.elapsed_seconds,
                )
            return 1
        return remaining_seconds / (training_seconds + remaining_seconds)

    def mark_finished(self) -> None:
        if self.budget.is_limited:
            self.finished_budget_seconds = max(self.finished_budget_seconds, self.budget.seconds)

    def state_dict(self) -> dict[str, Any]:
        return {
            "elapsed_seconds": self.budget.elapsed_seconds,
            "is_extended": self.is_extended,
            "finished_budget_seconds": self.finished_budget_seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.is_extended = state["is_extended"] and self.budget.is_limited
        self.finished_budget_seconds = state["finished_budget_seconds"]


def get_elapsed_seconds(training_state: dict[str, Any]) -> float:
    """Return the part of the budget that was spent when a checkpoint was saved."""
    if "schedule" in training_state:
        return training_state["schedule"]["elapsed_seconds"]
    return training_state["seconds"]  # an older release counted only the training loop
