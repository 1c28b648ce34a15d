"""Writing of metrics.jsonl, which has one record for each training step and each validation."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, Literal

from onmt_wr.files import write_lines
from onmt_wr.runs.run_directory import RunDirectory

# "average" is the validation of the averaged checkpoints, after the last step.
type RecordKind = Literal["train", "valid", "average"]


def truncate_metrics_file(directory: RunDirectory, last_kept_step: int) -> None:
    """Delete the records that a resumed run writes again: later steps, and the average."""
    kept_records = [
        record
        for record in directory.read_metrics()
        if record["step"] <= last_kept_step and record["kind"] != "average"
    ]
    write_lines(directory.metrics_path, map(json.dumps, kept_records))


class MetricsWriter:
    def __init__(self, file: IO[str]) -> None:
        self.file = file

    def append_record(self, kind: RecordKind, step: int, metrics: Mapping[str, float]) -> None:
        """Write and flush one record, with its values rounded to six significant digits."""
        record: dict[str, Any] = {"kind": kind, "step": step}
        for name, value in metrics.items():
            record[name] = float(f"{value:.6g}")
        print(json.dumps(record), file=self.file, flush=True)


@contextmanager
def open_metrics_writer(directory: RunDirectory, last_kept_step: int) -> Iterator[MetricsWriter]:
    """Truncate the file after `last_kept_step`, and open it for appending."""
    truncate_metrics_file(directory, last_kept_step)
    with directory.metrics_path.open("a", encoding="utf-8") as file:
        yield MetricsWriter(file)
