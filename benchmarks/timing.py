"""Runs commands, and measures their wall time, peak memory and training throughput."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

type Command = Sequence[object]

# All three trainers log "Step 50/200; ... bsz: SOURCE_TOKENS/TARGET_TOKENS/SENTENCES".
_PROGRESS_PATTERN = re.compile(r"Step +(?P<step>\d+)/.*bsz: *\d+/ *(?P<target_tokens>\d+)/")
_ERROR_LINE_COUNT = 20


class ProgressLine(NamedTuple):
    elapsed_seconds: float
    step: int
    target_tokens_per_batch: int


@dataclass
class Measurement:
    """One run of a command. Rates are from its first progress line to its last, or else 0."""

    wall_seconds: float
    peak_memory_mib: float
    tokens_per_second: float = 0.0
    steps_per_second: float = 0.0
    first_progress_seconds: float = 0.0


def _summarize_run(
    progress_lines: Sequence[ProgressLine], wall_seconds: float, peak_memory_mib: float
) -> Measurement:
    measurement = Measurement(wall_seconds, peak_memory_mib)
    if progress_lines:
        measurement.first_progress_seconds = progress_lines[0].elapsed_seconds
    if len(progress_lines) >= 2:
        token_count = sum(
            (current.step - previous.step) * current.target_tokens_per_batch
            for previous, current in pairwise(progress_lines)
        )
        step_count = progress_lines[-1].step - progress_lines[0].step
        seconds = progress_lines[-1].elapsed_seconds - progress_lines[0].elapsed_seconds
        measurement.tokens_per_second = token_count / seconds
        measurement.steps_per_second = step_count / seconds
    return measurement


def measure_command(command: Command, data_directory: Path) -> Measurement:
    """Run `command` in a temporary directory with links to `data_directory`'s subdirectories."""
    arguments = [str(argument) for argument in command]
    output_lines = []
    progress_lines = []
    with TemporaryDirectory() as working_directory:
        for path in data_directory.iterdir():
            if path.is_dir():
                Path(working_directory, path.name).symlink_to(path)
        start_time = time.perf_counter()
        process = subprocess.Popen(
            arguments,
            cwd=working_directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert process.stdout is not None
        for line in process.stdout:
            output_lines.append(line)
            match = _PROGRESS_PATTERN.search(line)
            if match:
                elapsed_seconds = time.perf_counter() - start_time
                progress_lines.append(
                    ProgressLine(elapsed_seconds, int(match["step"]), int(match["target_tokens"]))
                )
        # Unlike Popen.wait, wait4 returns the resource usage of this one child.
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode != 0:
        output_tail = "".join(output_lines[-_ERROR_LINE_COUNT:])
        sys.exit(f"{output_tail}{' '.join(arguments)} exited with status {process.returncode}")
    return _summarize_run(progress_lines, wall_seconds, resource_usage.ru_maxrss / 1024)


def _compute_medians(measurements: Sequence[Measurement]) -> Measurement:
    medians = {}
    for field in fields(Measurement):
        medians[field.name] = median(getattr(run, field.name) for run in measurements)
    return Measurement(**medians)


def measure_interleaved(
    commands: Sequence[Command], data_directory: Path, round_count: int
) -> list[Measurement]:
    """Return each command's medians over `round_count` rounds.

    Each round runs every command once, so a drift in the machine's speed affects all equally.
    """
    runs_by_command: list[list[Measurement]] = [[] for _ in commands]
    for _ in range(round_count):
        for command, runs in zip(commands, runs_by_command, strict=True):
            runs.append(measure_command(command, data_directory))
    return [_compute_medians(runs) for runs in runs_by_command]
