"""Reporting progress: a progress bar, OpenNMT-py's log lines, the metrics file and TensorBoard."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from onmt.utils import Statistics as OpenNMTStatistics

from onmt_wr.progress import Task, track_task
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.training.early_stopping import Scores
from onmt_wr.training.metrics_file import (
    MetricsWriter,
    RecordKind,
    open_metrics_writer,
)
from onmt_wr.training.statistics import Statistics, add_statistics, compute_training_metrics

if TYPE_CHECKING:
    from onmt_wr.training.tensorboard import TensorBoardWriter

logger = logging.getLogger("onmt")

_MAX_PLOTTED_XENT = 80  # keeps the perplexity within the range of float32


class _PendingStep(NamedTuple):
    step: int
    learning_rate: float
    elapsed_seconds: float
    statistics: Statistics


class Reporter:
    """Reports steps and validations. Only the main process writes files and shows the bar."""

    def __init__(
        self, config: RunConfig, initial_step: int, previous_seconds: float, is_main_process: bool
    ) -> None:
        """`initial_step` and `previous_seconds` are the progress that a resumed run starts with."""
        self.config = config
        self.initial_step = initial_step
        self.previous_seconds = previous_seconds
        self.is_main_process = is_main_process
        self.start_time = time.monotonic()
        self.interval_start_time = time.time()  # by the clock that OpenNMT-py's log line uses
        self.task = Task("step", config.optimizer.train_steps or None)
        # The trainer updates these two under time_budget.
        self.step_limit = config.optimizer.train_steps
        self.remaining_budget_fraction = 1.0
        self.pending_steps: list[_PendingStep] = []
        self.interval_statistics: Statistics = {}  # since the last log line
        self.total_statistics: Statistics = {}  # since this process started
        # The values of the last flushed step, by OpenNMT-py's TensorBoard tags.
        self.last_step_scalars = {"lr": 0.0, "tgtper": 0.0, "seconds": previous_seconds}
        self.metrics_writer: MetricsWriter | None = None
        self.tensorboard_writer: TensorBoardWriter | None = None

    @property
    def elapsed_seconds(self) -> float:
        """The elapsed training time, including the time before the run was resumed."""
        return self.previous_seconds + time.monotonic() - self.start_time

    @contextmanager
    def open_outputs(self) -> Iterator[None]:
        """Open the metrics file, TensorBoard's event file and the progress bar."""
        with ExitStack() as stack:
            if self.is_main_process:
                self._open_writers(stack)
                self.task = stack.enter_context(
                    track_task("Training", "step", self.task.total, self.initial_step)
                )
            yield

    def _open_writers(self, stack: ExitStack) -> None:
        last_kept_step = self.initial_step if self.config.start.continues_run else -1
        self.metrics_writer = stack.enter_context(
            open_metrics_writer(self.config.directory, last_kept_step)
        )
        if self.config.report.tensorboard:
            from onmt_wr.training.tensorboard import TensorBoardWriter  # slow to import

            writer = TensorBoardWriter(self.config.tensorboard_directory, last_kept_step + 1)
            self.tensorboard_writer = stack.enter_context(writer)

    def queue_step(self, step: int, learning_rate: float, statistics: Statistics) -> None:
        """Keep a step's statistics for `flush_steps`, without waiting for the device."""
        self.pending_steps.append(
            _PendingStep(step, learning_rate, self.elapsed_seconds, statistics)
        )
        self.task.count = step

    def flush_steps(self) -> int | None:
        """Report the queued steps, which waits for the device.

        Return the first step with a metric that is NaN or infinite, or None if there is none.
        """
        pending_steps = self.pending_steps
        self.pending_steps = []
        for pending in pending_steps:
            metrics = compute_training_metrics(pending.statistics)
            if not all(map(math.isfinite, metrics.values())):
                return pending.step
            self._report_step(pending, metrics)
        return None

    def report_validation(
        self, step: int, scores: Scores, duration_seconds: float, kind: RecordKind = "valid"
    ) -> None:
        metrics = scores | {"seconds": duration_seconds}
        self._write_record(kind, step, metrics)
        self._write_scalars(kind, step, metrics)
        if kind == "valid" and self.total_statistics:
            self._write_scalars("train", step, compute_training_metrics(self.total_statistics))
        _log_scores(scores, f"step {step}" if kind == "valid" else kind)
        self.interval_start_time += duration_seconds  # excludes it from the tokens per second

    def _report_step(self, pending: _PendingStep, metrics: dict[str, float]) -> None:
        step, learning_rate, elapsed_seconds, statistics = pending
        self.interval_statistics = add_statistics(self.interval_statistics, statistics)
        self.total_statistics = add_statistics(self.total_statistics, statistics)
        token_count = float(statistics["tgt_tokens"])
        step_seconds = max(elapsed_seconds - self.last_step_scalars["seconds"], 1e-6)
        self.last_step_scalars = {
            "lr": learning_rate,
            "tgtper": token_count / step_seconds,
            "seconds": elapsed_seconds,
        }
        metrics = metrics | {"lr": learning_rate, "tokens": token_count, "seconds": elapsed_seconds}
        self._write_record("train", step, metrics | {"last_step": self._estimate_last_step(step)})
        self._write_scalars("progress", step, metrics)
        if step % self.config.report.report_every == 0:
            self._log_interval(step, learning_rate)

    def _write_record(self, kind: RecordKind, step: int, metrics: dict[str, float]) -> None:
        if self.metrics_writer is not None:
            self.metrics_writer.append_record(kind, step, metrics)

    def _write_scalars(self, group: str, step: int, metrics: dict[str, float]) -> None:
        """Write `metrics` to TensorBoard, with the scalars that OpenNMT-py has in every group."""
        if self.tensorboard_writer is None:
            return
        xent = metrics["xent"] if "xent" in metrics else math.log(metrics["ppl"])
        loss_scalars = {"xent": xent, "ppl": math.exp(min(xent, _MAX_PLOTTED_XENT))}
        scalars = self.last_step_scalars | loss_scalars | metrics
        self.tensorboard_writer.write_scalars(group, scalars, step)

    def _estimate_last_step(self, step: int) -> int:
        """Return the step at which training ends at the current speed, without early stopping."""
        last_step: float = self.step_limit or math.inf
        if self.remaining_budget_fraction < 1:
            last_step = min(last_step, step / (1 - self.remaining_budget_fraction))
        return step if last_step == math.inf else max(step, round(last_step))

    def _estimate_remaining_minutes(self, step: int) -> float:
        seconds_per_step = (time.monotonic() - self.start_time) / (step - self.initial_step)
        return seconds_per_step * (self._estimate_last_step(step) - step) / 60

    def _log_interval(self, step: int, learning_rate: float) -> None:
        """Report the steps since the last call, in the bar and in OpenNMT-py's "Step" line."""
        metrics = compute_training_metrics(self.interval_statistics)
        extra_metrics = {name: value for name, value in metrics.items() if name.startswith("wr_")}
        postfix = {"xent": f"{metrics['xent']:.2f}"}
        for name, value in extra_metrics.items():
            postfix[name.removeprefix("wr_")] = f"{value:.2f}"
        self.task.details = ", ".join(f"{name}={value}" for name, value in postfix.items())

        if self.config.optimizer.train_steps:
            extra_metrics["minutes_left"] = self._estimate_remaining_minutes(step)
        sums = {name: float(value) for name, value in self.interval_statistics.items()}
        log_line = OpenNMTStatistics(
            loss=sums["loss"],
            n_batchs=sums["batches"],
            n_sents=sums["sentences"],
            n_words=sums["tgt_tokens"],
            n_correct=sums["correct"],
            computed_metrics=extra_metrics,
        )
        log_line.n_src_words = sums["src_tokens"]
        log_line.start_time = self.interval_start_time
        log_line.output(step, self.step_limit, learning_rate, time.time() - self.elapsed_seconds)
        self.interval_statistics = {}
        self.interval_start_time = time.time()


def _log_scores(scores: Scores, model_description: str) -> None:
    """Log one line for each dev set and, if there are several, one line for their mean."""
    entries_by_dev_set: dict[str, list[str]] = defaultdict(list)
    for key, value in scores.items():
        dev_set_name, _, metric = key.rpartition("/")
        if metric == "ppl":
            metric = "perplexity"
        entries_by_dev_set[dev_set_name].append(f"{metric}: {value:.2f}")
    for dev_set_name, entries in entries_by_dev_set.items():
        description = model_description
        if len(entries_by_dev_set) > 1:
            description += f", {dev_set_name or 'mean of the dev sets'}"
        logger.info("Validation %s (%s)", "; ".join(entries), description)
