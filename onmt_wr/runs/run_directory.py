"""The files of one run: their paths, the lock on them, and the metrics file."""

import glob
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from onmt_wr import checkpoints
from onmt_wr.errors import UserError

MetricsRecord = dict[str, Any]
_METRICS_TAIL_BYTES = 4000  # enough for the last training record


class TrainingProgress(NamedTuple):
    step: int = 0
    last_step: int = 0  # the step at which training is expected to end


def _parse_metrics(lines: Iterable[bytes]) -> Iterator[MetricsRecord]:
    """Yield the records of a metrics file, skipping lines that a kill or a seek has truncated."""
    for line in lines:
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict):
            yield record


@dataclass(frozen=True)
class RunDirectory:
    """The files whose paths start with `save_model`. A directory may contain several such runs."""

    save_model: str

    @classmethod
    def from_directory(cls, directory: Path) -> "RunDirectory":
        """Return the run of a directory that holds only one, as for a stage or a cell."""
        return cls(str(directory / "model"))

    @property
    def path(self) -> Path:
        return self.best_model_path.parent

    @property
    def best_model_path(self) -> Path:
        return self.get_checkpoint_path("best")

    @property
    def average_model_path(self) -> Path:
        return self.get_checkpoint_path("avg")

    @property
    def starting_model_path(self) -> Path:
        return self.get_checkpoint_path("start")

    @property
    def config_path(self) -> Path:
        return self.get_file_path("config.yaml")

    @property
    def metrics_path(self) -> Path:
        return self.get_file_path("metrics.jsonl")

    @property
    def tensorboard_directory(self) -> Path:
        return self.get_file_path("tensorboard")

    @property
    def stages_directory(self) -> Path:
        return self.get_file_path("stages")

    @property
    def stage_plan_path(self) -> Path:
        return self.get_file_path("stages.yaml")

    @property
    def summary_path(self) -> Path:
        return self.stages_directory / "summary.json"

    @property
    def completion_marker_path(self) -> Path:
        """An empty file that marks a finished run of an experiment."""
        return self.path / "trained"

    def get_file_path(self, extension: str) -> Path:
        return Path(f"{self.save_model}.{extension}")

    def get_checkpoint_path(self, label: int | str) -> Path:
        """Return the path for a step number, or for a name such as "best"."""
        return checkpoints.get_checkpoint_path(self.save_model, label)

    def list_step_checkpoints(self) -> list[Path]:
        """Return the checkpoints of the saved steps, in ascending order."""
        steps = checkpoints.list_saved_steps(self.save_model)
        return [self.get_checkpoint_path(step) for step in steps]

    def find_final_model(self) -> Path | None:
        """Return the checkpoint to translate with: the best, or else the last step's."""
        if self.best_model_path.exists():
            return self.best_model_path
        step_checkpoints = self.list_step_checkpoints()
        return step_checkpoints[-1] if step_checkpoints else None

    @contextmanager
    def lock(self, blocking: bool = False) -> Iterator[None]:
        """Exclude other writers. The lock is reentrant within a thread."""
        self.path.mkdir(parents=True, exist_ok=True)
        file_lock = FileLock(self.get_file_path("lock").resolve(), is_singleton=True)
        try:
            file_lock.acquire(blocking=blocking)
        except Timeout:
            raise UserError(f"another run is writing to save_model {self.save_model}") from None
        try:
            yield
        finally:
            file_lock.release()

    def clean_up_interrupted_writes(self, damaged_paths: Iterable[Path]) -> None:
        """Rename damaged checkpoints, and delete the partial ones that a kill left."""
        for path in damaged_paths:
            path.replace(f"{path}.damaged")
        prefix = glob.escape(self.best_model_path.name.removesuffix("best.pt"))
        for label in ("step_*", "best", "avg", "start", "rejected"):
            for partial_path in self.path.glob(f".{prefix}{label}.pt.*.partial"):
                partial_path.unlink()

    def read_metrics(self) -> list[MetricsRecord]:
        """Return the records of all training steps and validations so far."""
        if not self.metrics_path.exists():
            return []
        with self.metrics_path.open("rb") as file:
            return list(_parse_metrics(file))

    def _read_last_training_record(self) -> MetricsRecord:
        """Return the latest step's record, or an empty one. Reads only the end of a long file."""
        if not self.metrics_path.exists():
            return {}
        with self.metrics_path.open("rb") as file:
            file_size = file.seek(0, os.SEEK_END)
            for offset in (max(0, file_size - _METRICS_TAIL_BYTES), 0):
                file.seek(offset)
                records = [record for record in _parse_metrics(file) if record["kind"] == "train"]
                if records:
                    return records[-1]
        return {}

    def read_training_seconds(self) -> float:
        """Return the training time, summed over all resumptions."""
        return self._read_last_training_record().get("seconds", 0)

    def read_progress(self) -> TrainingProgress:
        record = self._read_last_training_record()
        return TrainingProgress(record.get("step", 0), int(record.get("last_step", 0)))
