"""Parallel execution of cells, each in a worker process."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tqdm import tqdm

from onmt_wr.experiments.cells import Cell
from onmt_wr.experiments.machine import Slot, allocate_slots, get_timestamp, get_versions
from onmt_wr.signals import defer_stop_signals

_POLL_INTERVAL_SECONDS = 0.3
_LOG_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class _Worker:
    process: subprocess.Popen[bytes]
    cell: Cell
    slot: Slot


def _print_status(text: str) -> None:
    tqdm.write(text, sys.stderr)


def _start_worker(cell: Cell, slot: Slot) -> _Worker:
    _print_status(f"Starting {cell.label}; its log is {cell.log_path}")
    metadata = cell.read_metadata()
    cell.update_metadata(error=None, started=metadata.get("started", get_timestamp()))
    if not metadata.get("trained"):
        cell.update_metadata(
            data=cell.data_digests, versions=get_versions(), hardware=slot.describe_hardware()
        )
    process = subprocess.Popen(
        [sys.executable, "-m", "onmt_wr.experiments.worker"],
        bufsize=0,
        stdin=subprocess.PIPE,
        env=slot.build_environment(),
        start_new_session=True,  # so that Ctrl-C reaches it only once, through the scheduler
    )
    assert process.stdin is not None
    job = {"cell": cell.to_json(), "root": str(cell.root), "uses_gpu": slot.gpu_id is not None}
    with suppress(BrokenPipeError):  # the exit status reports the failure
        process.stdin.write(f"{json.dumps(job, default=str)}\n".encode())
    return _Worker(process, cell, slot)


def _report_exit(worker: _Worker) -> None:
    cell = worker.cell
    error = cell.read_metadata()["error"]
    if worker.process.returncode and not error:
        error = f"exit status {worker.process.returncode}"
        cell.update_metadata(error=error)
    _print_status(f"FAILED {cell.label}: {error}" if error else f"Finished {cell.label}")


class _ProgressReporter:
    """Shows the training steps of all cells. Early stopping can only shorten the estimated time."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cell_count = len(cells)
        self.runs = list(dict.fromkeys(cell.training_run for cell in cells))
        self.finished_cells: list[Cell] = []
        self.start_time = time.monotonic()
        self.last_log_time = self.start_time
        self.initial_steps = sum(run.read_progress().step for run in self.runs)
        self.bar = tqdm(
            desc="Training",
            initial=self.initial_steps,
            unit="step",
            disable=None,
            smoothing=0,
            miniters=0,
        )

    def update(self) -> None:
        finished_runs = {cell.training_run for cell in self.finished_cells}
        completed_steps = 0
        known_totals = []
        for run in self.runs:
            progress = run.read_progress()
            completed_steps += progress.step
            if run in finished_runs:
                known_totals.append(progress.step)
            elif progress.last_step:
                known_totals.append(progress.last_step)
        # A run that has not started is assumed to be as long as the mean of the others.
        total_steps = sum(known_totals) * len(self.runs) // max(1, len(known_totals))
        self.bar.total = total_steps
        self.bar.set_postfix_str(
            f"{len(self.finished_cells)}/{self.cell_count} cells", refresh=False
        )
        self.bar.update(completed_steps - self.bar.n)

        now = time.monotonic()
        new_steps = completed_steps - self.initial_steps
        if self.bar.disable and new_steps > 0 and now - self.last_log_time > _LOG_INTERVAL_SECONDS:
            remaining_seconds = (
                (total_steps - completed_steps) * (now - self.start_time) / new_steps
            )
            remaining_time = tqdm.format_interval(remaining_seconds)
            _print_status(
                f"Step {completed_steps:,} of {total_steps:,}; time left {remaining_time}"
            )
            self.last_log_time = now


def _find_startable_cell(pending: Sequence[Cell], workers: Sequence[_Worker]) -> Cell | None:
    """Skip the cells whose shared training stage another worker is using."""
    active_runs = {worker.cell.training_run for worker in workers}
    return next((cell for cell in pending if cell.training_run not in active_runs), None)


def run_cells(cells: Sequence[Cell], job_count: int | None = None) -> None:
    """Run the cells that are not done. On a stop signal, stop the workers and exit."""
    pending = [cell for cell in cells if cell.read_status() != "done"]
    _print_status(f"{len(cells) - len(pending)} of {len(cells)} cells are already done")
    if not pending:
        return
    progress = _ProgressReporter(pending)
    free_slots = allocate_slots(len(progress.runs), job_count)
    workers: list[_Worker] = []
    with defer_stop_signals() as received_signals:
        try:
            while (pending or workers) and not received_signals:
                while free_slots:
                    cell = _find_startable_cell(pending, workers)
                    if cell is None:
                        break
                    pending.remove(cell)
                    workers.append(_start_worker(cell, free_slots.pop(0)))
                time.sleep(_POLL_INTERVAL_SECONDS)
                for worker in list(workers):
                    if worker.process.poll() is not None and not received_signals:
                        workers.remove(worker)
                        free_slots.append(worker.slot)
                        progress.finished_cells.append(worker.cell)
                        _report_exit(worker)
                progress.update()
        finally:
            for worker in workers:
                worker.process.terminate()  # the worker saves a checkpoint before it exits
            for worker in workers:
                worker.process.wait()
            progress.bar.close()
    if received_signals:
        sys.exit(128 + received_signals[0])
