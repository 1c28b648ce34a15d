"""The progress bar of a terminal. One bar covers a whole run, and shows its current phase."""

import logging
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from onmt_wr.time_budget import TimeBudget

logger = logging.getLogger("onmt")

_REFRESH_INTERVAL_SECONDS = 0.5
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {unit}"


@dataclass
class Task:
    """Countable work, such as training steps or translated lines."""

    unit: str
    total: int | None  # None if it is unknown
    initial_count: int = 0
    count: int = 0
    details: str = ""
    start_time: float = field(default_factory=lambda: time.monotonic())


@dataclass
class _RunProgress:
    budget: TimeBudget
    phase: str = "Preparing"
    stage_name: str = ""
    stage_range: tuple[float, float] = (0, 1)  # the fractions of the run at its start and its end
    task: Task | None = None
    completed_fraction: float = 0

    def update_bar(self, bar: Any) -> None:
        """Show the fraction of the budget or, without a budget, that of the stages' work."""
        task = self.task
        remaining_seconds = None
        if self.budget.is_limited:
            self.completed_fraction = self.budget.elapsed_seconds / self.budget.seconds
            remaining_seconds = max(0, self.budget.remaining_seconds)
        elif task and task.total:
            stage_start, stage_end = self.stage_range
            fraction_per_item = (stage_end - stage_start) / task.total
            self.completed_fraction = stage_start + fraction_per_item * task.count
            new_fraction = fraction_per_item * (task.count - task.initial_count)
            if new_fraction > 0:
                task_seconds = time.monotonic() - task.start_time
                remaining_seconds = task_seconds * (1 - self.completed_fraction) / new_fraction

        status = [tqdm.format_interval(self.budget.elapsed_seconds)]
        if remaining_seconds is not None:
            status[0] += f"<{tqdm.format_interval(remaining_seconds)}"
        if task:
            status.extend([f"{task.unit} {task.count:,}", task.details])
        bar.n = min(1, self.completed_fraction)
        bar.unit = ", ".join(filter(None, status))
        bar.desc = ", ".join(filter(None, [self.phase, self.stage_name]))
        bar.refresh()


_current_run: _RunProgress | None = None


@contextmanager
def show_run_progress(budget: TimeBudget) -> Iterator[None]:
    """Show the bar if standard error is a terminal and no enclosing run shows one."""
    global _current_run
    if _current_run is not None or not sys.stderr.isatty():
        yield
        return
    run = _RunProgress(budget)
    is_finished = threading.Event()
    with ExitStack() as stack:
        bar = stack.enter_context(
            tqdm(desc=run.phase, total=1, unit="", bar_format=_BAR_FORMAT, dynamic_ncols=True)
        )
        stack.enter_context(logging_redirect_tqdm([logger]))
        # On a terminal the bar replaces the "Step" lines. A log file still receives them.
        logger.handlers[-1].addFilter(lambda record: not str(record.msg).startswith("Step "))

        def refresh_until_finished() -> None:
            while not is_finished.wait(_REFRESH_INTERVAL_SECONDS):
                run.update_bar(bar)

        thread = threading.Thread(target=refresh_until_finished, daemon=True)
        thread.start()
        _current_run = run
        try:
            yield
        finally:
            _current_run = None
            is_finished.set()
            thread.join()
        bar.n = 1
        bar.desc = "Finished"
        bar.unit = tqdm.format_interval(budget.elapsed_seconds)


def set_phase(description: str) -> None:
    if _current_run is not None:
        _current_run.phase = description


def set_stage(name: str, share_of_remainder: float) -> None:
    """Start a stage that has this share of the work that the earlier stages have left."""
    if _current_run is not None:
        start = _current_run.stage_range[1] if _current_run.stage_name else 0
        _current_run.stage_range = (start, start + share_of_remainder * (1 - start))
        _current_run.stage_name = name
        _current_run.phase = "Preparing"


def add_earlier_seconds(seconds: float) -> None:
    """Count the time that an earlier command has spent on work that this one reuses."""
    if _current_run is not None:
        _current_run.budget = _current_run.budget.add_elapsed(seconds)


@contextmanager
def track_task(description: str, unit: str, total: int | None, count: int = 0) -> Iterator[Task]:
    """Show a task in the run's bar or, outside a run, in a bar of its own."""
    task = Task(unit, total, initial_count=count, count=count)
    with show_run_progress(TimeBudget(math.inf, time.monotonic())):
        run = _current_run
        if run is not None:
            run.phase = description
            run.task = task
        try:
            yield task
        finally:
            if run is not None:
                run.task = None
