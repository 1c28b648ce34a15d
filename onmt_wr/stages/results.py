"""The stored results of stages: each stage's `stage.json`, and the run's `summary.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from onmt_wr.files import read_json, write_json
from onmt_wr.runs.run_directory import RunDirectory

_FORMAT = 1
_RESULT_FILE_NAME = "stage.json"


@dataclass(frozen=True)
class StageResult:
    directory: Path  # its name ends in a hash of the stage's inputs
    seconds: float
    pair_count: int | None = None  # of the corpus that a TranslateStage wrote
    is_candidate: bool = False  # the model translates all the primary directions
    scores: dict[str, float] = field(default_factory=dict)  # on the primary dev sets
    budget_seconds: float = 0  # 0 if the run had no time_budget
    fingerprint_digest: str | None = None  # of a TrainStage; older releases stored none
    dev_line_count: int | None = None  # the size of the sample behind `scores`; None for all lines

    @property
    def is_training(self) -> bool:
        return self.pair_count is None

    @property
    def run(self) -> RunDirectory:
        return RunDirectory.from_directory(self.directory)

    @property
    def model_path(self) -> Path:
        return self.run.best_model_path

    def should_repeat_with(self, budget_seconds: float) -> bool:
        """Return whether the stage used over half of its budget, and now has twice that."""
        was_limited = 0 < self.budget_seconds < 2 * self.seconds
        has_double_budget = budget_seconds == 0 or budget_seconds >= 2 * self.budget_seconds
        return was_limited and has_double_budget

    def to_json(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "pairs": self.pair_count,
            "is_candidate": self.is_candidate,
            "scores": self.scores,
            "allowed": self.budget_seconds,
        }

    @classmethod
    def from_json(cls, directory: Path, record: Mapping[str, Any]) -> Self:
        return cls(
            directory=directory,
            seconds=record["seconds"],
            pair_count=record["pairs"],
            is_candidate=record["is_candidate"],
            scores=record["scores"],
            budget_seconds=record.get("allowed", 0),
            fingerprint_digest=record.get("fingerprint"),
            dev_line_count=record.get("dev_lines"),
        )

    def save(self) -> None:
        record = {"format": _FORMAT, **self.to_json(), "fingerprint": self.fingerprint_digest}
        if self.dev_line_count is not None:
            record["dev_lines"] = self.dev_line_count
        write_json(self.directory / _RESULT_FILE_NAME, record)

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        """Return the result in `directory`, or None if the stage has not finished."""
        path = directory / _RESULT_FILE_NAME
        return cls.from_json(directory, read_json(path)) if path.exists() else None


@dataclass(frozen=True)
class RunSummary:
    results: dict[str, StageResult]  # by stage name, in order of execution
    lineage: list[str]  # the stages that trained the run's model, in order

    @property
    def selected_name(self) -> str:
        """The stage whose model is the run's `model_best.pt`."""
        return self.lineage[-1]

    @property
    def selected_result(self) -> StageResult:
        return self.results[self.selected_name]

    def save(self, run: RunDirectory) -> None:
        stages = {
            name: {"folder": result.directory.name, **result.to_json()}
            for name, result in self.results.items()
        }
        record = {
            "format": _FORMAT,
            "returned": self.selected_name,
            "chain": self.lineage,
            "stages": stages,
        }
        write_json(run.summary_path, record)

    @classmethod
    def load(cls, run: RunDirectory) -> Self | None:
        """Return the summary of `run`, or None if it has no stages."""
        if not run.summary_path.exists():
            return None
        record = read_json(run.summary_path)
        results = {
            name: StageResult.from_json(run.stages_directory / stage["folder"], stage)
            for name, stage in record["stages"].items()
        }
        return cls(results, record["chain"])
