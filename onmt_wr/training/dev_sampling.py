"""Under `time_budget`, validation and fitting use as many dev lines as their time allows.

Every phase that reads `Validator.dev_sets` is limited in this way. A pass is one translation of
all those lines with beam search.
"""

import logging
import time
from typing import Any

from onmt_wr.time_budget import MIN_SAMPLE_SIZE, count_affordable_items
from onmt_wr.training.early_stopping import Scores
from onmt_wr.training.schedule import TrainingBudget
from onmt_wr.training.validation import Validator

logger = logging.getLogger("onmt")

_MAX_VALIDATION_FRACTION = 0.02  # of the budget, for one validation
_MAX_OVERRUN_FRACTION = 0.01  # of the budget, by which fitting may pass the deadline
_MIN_RELIABLE_LINE_COUNT = 256  # on fewer lines, noise exceeds the gain between two checkpoints
_PASS_BEAM_SIZE = 5
_VALIDATIONS_PER_PASS = 2.5  # the approximate cost of a pass, relative to greedy search


class DevSampler:
    """Sets the sample of the validator, and estimates the duration of its work."""

    def __init__(self, validator: Validator, budget: TrainingBudget) -> None:
        self.validator = validator
        self.budget = budget
        self.max_line_count = max(len(dev_set.sources) for dev_set in validator.dev_sets)
        # All validations of a run use the same lines, so that their scores are comparable.
        self.validation_line_count: int | None = None
        self.validation_seconds: float | None = None  # of the latest validation

    @property
    def is_sample_too_small(self) -> bool:
        """Whether `time_budget` leaves too few lines to tell similar checkpoints apart."""
        line_count = self.validation_line_count or self.max_line_count
        return line_count < min(_MIN_RELIABLE_LINE_COUNT, self.max_line_count)

    def compute_scores(self, step: int) -> Scores:
        """Validate the model. The first validation determines the number of lines."""

        def validate_sample(line_count: int) -> Scores:
            self.validator.use_sample(line_count)
            return self.validator.compute_scores(step)

        if self.validation_line_count is None:
            seconds = _MAX_VALIDATION_FRACTION * self.budget.dev_reference_seconds
            self.validation_line_count = count_affordable_items(
                validate_sample, self.max_line_count, seconds
            )
            self._log_sample("Validation", self.validation_line_count)
        start_time = time.monotonic()
        scores = validate_sample(self.validation_line_count)
        self.validation_seconds = time.monotonic() - start_time
        return scores

    def estimate_final_seconds(self, pass_count: float) -> float:
        """Return the time to reserve for the last validation and then `pass_count` passes."""
        if self.validation_seconds is None or self.validation_line_count is None:
            return self.budget.max_fitting_seconds
        seconds_per_line = self.validation_seconds / self.validation_line_count
        fitting_seconds_per_line = pass_count * _VALIDATIONS_PER_PASS * seconds_per_line
        # Fitting gains more than a few steps do, so the smallest sample may exceed its share.
        max_seconds = self.budget.max_fitting_seconds
        smallest_sample_seconds = fitting_seconds_per_line * MIN_SAMPLE_SIZE
        max_seconds = max(max_seconds, min(smallest_sample_seconds, 2 * max_seconds))
        fitting_seconds = min(fitting_seconds_per_line * self.max_line_count, max_seconds)
        return self.validation_seconds + fitting_seconds

    def select_fitting_sample(self, phase_name: str, pass_count: float) -> None:
        """Use as many lines as allow `pass_count` passes before the deadline."""

        def translate_sample(line_count: int) -> None:
            self.validator.use_sample(line_count)
            self.validator.evaluate_translations(_PASS_BEAM_SIZE)

        # Timing the sample takes about half a pass.
        seconds = self.budget.remaining_seconds / (pass_count + 0.5)
        line_count = count_affordable_items(translate_sample, self.max_line_count, seconds)
        self.validator.use_sample(line_count)
        self._log_sample(phase_name, line_count)

    def has_time_for_passes(self, pass_count: float) -> bool:
        """Return whether `pass_count` passes like the latest one would end in time."""
        overrun_seconds = _MAX_OVERRUN_FRACTION * self.budget.dev_reference_seconds
        seconds = pass_count * self.validator.last_evaluation_seconds
        return seconds <= self.budget.remaining_seconds + overrun_seconds

    def state_dict(self) -> dict[str, Any]:
        return {"lines": self.validation_line_count, "seconds": self.validation_seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.validation_line_count = state["lines"]
        self.validation_seconds = state["seconds"]
        self.validator.use_sample(self.validation_line_count)

    def _log_sample(self, phase_name: str, line_count: int) -> None:
        if line_count < self.max_line_count:
            logger.info(
                f"{phase_name} uses up to {line_count:,} lines of each dev set, "
                "because of time_budget"
            )
