"""The reaction of torch's threads to other processes, with a fake clock and fake statistics."""

import os
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from onmt_wr.kernels import contention, hardware
from onmt_wr.kernels.openmp import find_openmp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's scheduler")


@pytest.fixture
def team(monkeypatch):
    """A monitor of two threads, whose `advance` returns whether they then share one core."""
    state = SimpleNamespace(now=0.0, times=contention._TeamTimes(0, 0))
    monitor = contention.ContentionMonitor()
    monkeypatch.setattr(contention, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(contention, "_read_team_times", lambda _thread_ids: state.times)

    def advance(seconds, wait_fraction):
        state.now += seconds
        state.times = contention._TeamTimes(
            state.times.running + (2 - wait_fraction) * seconds,
            state.times.waiting + wait_fraction * seconds,
        )
        return monitor.adapt_team(find_openmp(), 2)

    advance(0, 0)
    yield SimpleNamespace(advance=advance, monitor=monitor)
    monitor._restore_spinning()


def test_worker_is_pinned_only_while_threads_wait_for_a_core(team):
    allowed_cores = os.sched_getaffinity(0)
    [worker_id] = set(team.monitor.thread_ids) - {threading.get_native_id()}
    assert not team.advance(0.125, wait_fraction=0.1)

    assert team.advance(0.125, wait_fraction=0.5)
    assert len(os.sched_getaffinity(worker_id)) == 1
    assert os.sched_getaffinity(0) == allowed_cores

    assert not team.advance(0.25, wait_fraction=1)  # the wait on one core is no evidence
    assert not team.advance(0.125, wait_fraction=0)
    assert os.sched_getaffinity(worker_id) == allowed_cores


def test_lasting_contention_is_retested_less_and_less_often(team):
    is_shared = [team.advance(0.125, wait_fraction=0.5) for _ in range(200)]
    retry_indices = [index for index, value in enumerate(is_shared) if not value]
    assert retry_indices == [2, 11, 44, 109, 174]  # after 0.25, 1, 4, 8 and 8 seconds


@pytest.mark.parametrize(("environment", "expected"), [({}, [2]), ({"OMP_NUM_THREADS": "8"}, [])])
def test_quota_limits_only_the_default_thread_count(monkeypatch, environment, expected):
    thread_counts = []
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(hardware, "count_usable_cores", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)
    hardware.limit_threads_to_quota()
    monkeypatch.undo()
    assert thread_counts == expected
