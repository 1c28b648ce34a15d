"""Running pure Python code on all cores, in forked worker processes."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import batched, chain, islice
from typing import Any

from onmt_wr.cores import count_usable_cores
from onmt_wr.signals import STOP_SIGNALS, defer_stop_signals

BATCH_SIZE = 4_000  # items in one task; a task of text lines takes a fraction of a second
_MIN_PARALLEL_BATCH_COUNT = 3  # fewer batches do not repay starting the workers
_MAX_WORKER_COUNT = 16  # the parent process cannot supply more workers with input
_PENDING_TASKS_PER_WORKER = 2

_worker_function: Callable[[Any], Any]  # set only in a worker process


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    gc.disable()  # a collection would copy the pages of all inherited objects
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)  # the parent decides when to stop
    logging.disable()  # another thread of the parent may have held the progress bar's lock
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_task(batch: tuple[Any, ...]) -> Any:
    return _worker_function(batch)


def map_batches[Item, Result](
    function: Callable[[tuple[Item, ...]], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `function(batch)` for consecutive batches of `items`, in order and lazily.

    Batches and results are pickled. `function` is inherited by the workers, so it may be a closure,
    but its side effects are lost. It must not use torch's threads, which a fork does not copy.
    """
    batches: Iterator[tuple[Item, ...]] = batched(items, BATCH_SIZE)
    first_batches = list(islice(batches, _MIN_PARALLEL_BATCH_COUNT))
    batches = chain(first_batches, batches)
    worker_count = min(count_usable_cores(), _MAX_WORKER_COUNT)
    # Only Linux forks safely. A spawned worker would import torch and the caller's script again.
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if len(first_batches) < _MIN_PARALLEL_BATCH_COUNT or worker_count == 1 or not can_fork:
        yield from map(function, batches)
        return

    context = multiprocessing.get_context("fork")
    executor = ProcessPoolExecutor(worker_count, context, _initialize_worker, (function,))
    pending: deque[Future[Result]] = deque()
    try:
        # The first task forks the workers. Python ignores an exception that is raised in a fork.
        with defer_stop_signals() as received_signals:
            pending.append(executor.submit(_run_task, next(batches)))
        for signal_number in received_signals:
            signal.raise_signal(signal_number)
        for batch in batches:
            pending.append(executor.submit(_run_task, batch))
            if len(pending) > _PENDING_TASKS_PER_WORKER * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(wait=not pending, cancel_futures=True)
