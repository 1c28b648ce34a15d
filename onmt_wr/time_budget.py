"""Deadlines, and sizing a sample of some work so that it fits in the time that is left."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

# plugin/start_up.py imports this module when a command starts, before torch is imported.
COMMAND_START_TIME = time.monotonic()

MIN_SAMPLE_SIZE = 64
_PROBE_GROWTH_FACTOR = 4
_MIN_PROBE_FRACTION = 0.1  # of the available time; a shorter probe is dominated by fixed costs


@dataclass(frozen=True)
class TimeBudget:
    seconds: float  # infinite if there is no limit
    start_time: float  # by `time.monotonic`, which all processes of a machine share

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        return self.seconds - self.elapsed_seconds

    def add_elapsed(self, seconds: float) -> Self:
        """Return a copy that also counts the `seconds` that an earlier command has spent."""
        return replace(self, start_time=self.start_time - seconds)


def convert_budget_to_seconds(minutes: float) -> float:
    """Convert a value of the option `time_budget`, in which 0 means no limit."""
    return 60 * minutes or math.inf


def select_sample[T](items: Sequence[T], count: int | None) -> list[T]:
    """Return `count` random items in their original order, or all items if `count` is None.

    The selected indices depend only on the number of items and on `count`.
    """
    indices = random.Random(0).sample(range(len(items)), len(items))
    return [items[index] for index in sorted(indices[:count])]


def count_affordable_items(
    process_items: Callable[[int], object], item_count: int, seconds: float
) -> int:
    """Return how many of `item_count` items can be processed in `seconds`.

    `process_items(count)` is timed on small counts. The result is at least `MIN_SAMPLE_SIZE`, or
    `item_count` if that is less.
    """
    if seconds == math.inf or item_count <= MIN_SAMPLE_SIZE:
        return item_count
    if seconds <= 0:
        return MIN_SAMPLE_SIZE
    process_items(1)  # the first call may compile kernels
    probe_size = MIN_SAMPLE_SIZE
    while True:
        start_time = time.monotonic()
        process_items(probe_size)
        probe_seconds = time.monotonic() - start_time
        if probe_seconds * item_count <= seconds * probe_size:
            return item_count
        if probe_seconds >= _MIN_PROBE_FRACTION * seconds:
            return max(MIN_SAMPLE_SIZE, int(probe_size * seconds / probe_seconds))
        probe_size = min(item_count, _PROBE_GROWTH_FACTOR * probe_size)
