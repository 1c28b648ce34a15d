"""Adapting torch's threads to cores that other processes are using.

OpenMP's threads spin at each barrier. That is fastest on idle cores, but if one thread is
descheduled, the others spin until it runs again. So while threads have to wait for a core, they
are made to sleep at barriers instead, and a team of two is kept on one core.

The number of threads never changes, because it determines the order of floating-point sums. The
results are therefore bit for bit the same under any load.
"""

import ctypes
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onmt_wr.cores import list_allowed_cores
from onmt_wr.kernels.openmp import OpenMP, get_function_address

_MEASUREMENT_SECONDS = 0.1
_MAX_WAIT_RATIO = 0.4  # of the whole team's waiting to one thread's running
# Spinning is tried again after a delay, which grows for as long as the contention lasts.
_MIN_RETRY_SECONDS = 0.25
_RETRY_GROWTH_FACTOR = 4
_MAX_RETRY_SECONDS = 8.0

_HAS_SCHEDULER_STATISTICS = sys.platform == "linux" and os.path.exists("/proc/self/schedstat")
_TeamFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_libc = ctypes.CDLL(None) if _HAS_SCHEDULER_STATISTICS else None


class _TeamTimes(NamedTuple):
    """Totals over the threads of a team, in nanoseconds."""

    running: int
    waiting: int  # for a core, while ready to run


def _list_team_threads(openmp: OpenMP, thread_count: int) -> list[int]:
    """Run an OpenMP team of the calling thread, and return the native ids of its threads."""
    thread_ids: list[int] = []
    record_id = _TeamFunction(lambda _: thread_ids.append(threading.get_native_id()))
    openmp.run_parallel(get_function_address(record_id), b"", thread_count, 0)
    return thread_ids


def _read_team_times(thread_ids: list[int]) -> _TeamTimes:
    running = 0
    waiting = 0
    for thread_id in thread_ids:
        fields = Path(f"/proc/self/task/{thread_id}/schedstat").read_bytes().split()
        running += int(fields[0])
        waiting += int(fields[1])
    return _TeamTimes(running, waiting)


def _suppress_spinning(openmp: OpenMP, stop_event: threading.Event) -> None:
    """Keep a team of sleeping threads until `stop_event` is set.

    libgomp reads its spin count only at start-up. However, it hardly spins while it has more
    threads than cores, and it counts the threads of all teams.
    """
    _list_team_threads(openmp, len(list_allowed_cores()) + 1)
    stop_event.wait(2 * _MAX_RETRY_SECONDS)  # the computation may end without setting it


class ContentionMonitor(threading.local):
    """The state of the OpenMP team that belongs to the calling thread."""

    def __init__(self) -> None:
        self.thread_ids: list[int] = []
        self.previous_times = _TeamTimes(0, 0)
        self.next_check_time = 0.0
        self.retry_seconds = _MIN_RETRY_SECONDS
        self.resume_spinning: threading.Event | None = None  # None while the threads spin
        self.shared_core: int | None = None  # the core that the workers are pinned to

    def adapt_team(self, openmp: OpenMP, thread_count: int) -> bool:
        """Call this often during computation. Return whether the team is on one core."""
        if _libc is None:
            return False
        if time.perf_counter() >= self.next_check_time:
            self._check_team(openmp, thread_count)
        if self.resume_spinning is None or len(self.thread_ids) != 2:
            return False
        # The scheduler finds the least busy core for the calling thread, and the worker follows.
        core = _libc.sched_getcpu()
        if core != self.shared_core:
            self._set_worker_affinity({core})
            self.shared_core = core
        return True

    def _check_team(self, openmp: OpenMP, thread_count: int) -> None:
        was_spinning = self.resume_spinning is None
        self._restore_spinning()
        previous_times = self.previous_times
        is_same_team = self._update_times(openmp, thread_count)
        self.next_check_time = time.perf_counter() + _MEASUREMENT_SECONDS
        if not (was_spinning and is_same_team):
            return
        running = self.previous_times.running - previous_times.running
        waiting = self.previous_times.waiting - previous_times.waiting
        if waiting <= _MAX_WAIT_RATIO * running / thread_count:
            self.retry_seconds = max(_MIN_RETRY_SECONDS, self.retry_seconds / 2)
            return
        self.resume_spinning = threading.Event()
        arguments = (openmp, self.resume_spinning)
        threading.Thread(target=_suppress_spinning, args=arguments, daemon=True).start()
        self.next_check_time = time.perf_counter() + self.retry_seconds
        self.retry_seconds = min(_MAX_RETRY_SECONDS, _RETRY_GROWTH_FACTOR * self.retry_seconds)

    def _update_times(self, openmp: OpenMP, thread_count: int) -> bool:
        """Read the times of the team, and return whether it still has the same threads."""
        if len(self.thread_ids) == thread_count:
            with suppress(OSError):  # libgomp ends the threads that a smaller team does not need
                self.previous_times = _read_team_times(self.thread_ids)
                return True
        self.thread_ids = _list_team_threads(openmp, thread_count)
        self.previous_times = _read_team_times(self.thread_ids)
        return False

    def _restore_spinning(self) -> None:
        if self.resume_spinning is not None:
            self.resume_spinning.set()
            self.resume_spinning = None
        if self.shared_core is not None:
            self._set_worker_affinity(set(list_allowed_cores()))
            self.shared_core = None

    def _set_worker_affinity(self, cores: set[int]) -> None:
        """The calling thread is never pinned, since its child processes would inherit that."""
        for thread_id in self.thread_ids:
            if thread_id != threading.get_native_id():
                with suppress(OSError):  # the thread has ended, or a container forbids the call
                    os.sched_setaffinity(thread_id, cores)
