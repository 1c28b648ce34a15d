"""Dividing `time_budget` among the stages of a run."""

import math
import time
from collections.abc import Mapping, Sequence

from onmt_wr.config.frozen import Settings
from onmt_wr.config.rules import AUTO
from onmt_wr.stages.distillation import is_distillation_stage
from onmt_wr.stages.graph import Stage, StageGraph, TrainStage
from onmt_wr.stages.results import StageResult
from onmt_wr.time_budget import TimeBudget, convert_budget_to_seconds
from onmt_wr.training.schedule import TrainingBudget

_MIN_STAGE_SECONDS = 3.0
_MAX_SCORING_FRACTION = 0.02  # of the budget, for one stage


def compute_share(pending: Sequence[Stage]) -> float:
    """Return the first stage's share of the time of the `pending` stages."""
    return pending[0].time_share / sum(stage.time_share for stage in pending)


def convert_to_minutes(budget: TimeBudget) -> float:
    """Return the value of the option `time_budget` that describes `budget`."""
    return max(0.001, round(budget.seconds / 60, 3)) if budget.is_limited else 0


def _estimate_overhead_seconds(results: Mapping[str, StageResult]) -> float:
    """Return the least time that a training stage has spent outside its steps."""
    overheads = [
        max(0, result.seconds - result.run.read_training_seconds())
        for result in results.values()
        if result.is_training
    ]
    return min(overheads, default=0)


class TimeAllocator:
    """Gives each stage a part of the time that is left when the stage starts."""

    def __init__(self, settings: Settings, start_time: float) -> None:
        self.settings = settings
        seconds = convert_budget_to_seconds(settings.get("time_budget", 0))
        self.budget = TimeBudget(seconds, start_time)
        self.max_scoring_seconds = _MAX_SCORING_FRACTION * seconds
        self.scoring_seconds = 0.0  # of the stage that was scored last
        self._later_overhead_seconds = 0.0  # of the stages after the current one
        self._training_count = 1
        self._min_spare_ratios: dict[str, float] = {}  # by stage name

    def plan_stages(self, graph: StageGraph, min_spare_ratio: float) -> None:
        """Let the last new model train for the time that is left, if its length is `auto`.

        More epochs would make fine-tuning overfit, so it is never extended.
        """
        trainings = [stage for stage in graph.stages if isinstance(stage, TrainStage)]
        self._training_count = max(1, len(trainings))
        self._min_spare_ratios = {}
        for stage in reversed(trainings):
            settings = {**self.settings, **stage.overrides}
            if not settings.get("train_from"):
                if is_distillation_stage(stage.name):  # its steps are derived from the run's
                    settings["train_steps"] = self.settings.get("train_steps")
                if settings.get("train_steps") == AUTO:
                    self._min_spare_ratios[stage.name] = min_spare_ratio
                return

    def count_earlier_time(self, stage_seconds: float, stage_start_time: float) -> None:
        """Count the part of a finished stage's duration that earlier commands have spent."""
        earlier_seconds = stage_seconds - (time.monotonic() - stage_start_time)
        self.budget = self.budget.add_elapsed(max(0, earlier_seconds))

    def allocate_seconds(
        self, pending: Sequence[Stage], results: Mapping[str, StageResult]
    ) -> float:
        """Return the budget of the first pending stage, or 0 if the run has no time_budget.

        Each training gets its expected overhead, and the stages share the rest.
        """
        if not self.budget.is_limited:
            return 0
        training_overhead = _estimate_overhead_seconds(results)
        overheads = [training_overhead if isinstance(stage, TrainStage) else 0 for stage in pending]
        self._later_overhead_seconds = sum(overheads[1:])
        shared_seconds = self.budget.remaining_seconds - sum(overheads)
        seconds = overheads[0] + compute_share(pending) * shared_seconds
        return max(_MIN_STAGE_SECONDS, seconds)

    def create_single_training_budget(self, stage: Stage) -> TrainingBudget:
        seconds = self.budget.seconds
        return TrainingBudget(
            seconds,
            self.budget.start_time,
            max_seconds=seconds,
            dev_reference_seconds=seconds,
            min_spare_ratio=self._min_spare_ratios.get(stage.name, 0),
        )

    def create_stage_budget(self, stage: TrainStage, stage_seconds: float) -> TrainingBudget:
        """Return the budget of a training that starts now, after `allocate_seconds`."""
        seconds = math.inf
        if stage_seconds:
            seconds = max(stage_seconds - self.scoring_seconds, stage_seconds / 2)
        spare_seconds = self.budget.remaining_seconds - self._later_overhead_seconds
        return TrainingBudget(
            seconds,
            time.monotonic(),
            max_seconds=spare_seconds - self.scoring_seconds,
            # A short stage can produce the final model, which must be fitted as well as any other.
            dev_reference_seconds=max(seconds, self.budget.seconds / self._training_count),
            min_spare_ratio=self._min_spare_ratios.get(stage.name, 0),
        )
