"""An estimate of the arithmetic throughput that training sustains on this CPU."""

import math
import time
from functools import cache

import torch

_PROBE_SHAPE = (256, 256, 512)  # rows, inner size and columns; about a millisecond
_PROBE_COUNT = 30
_SUSTAINED_FRACTION = 0.55  # of a matrix product's throughput, over a whole training step
_THREAD_SCALING_EXPONENT = 0.7  # two threads train 1.6 times as fast as one


@cache
def measure_training_gflops(dtype: torch.dtype, thread_count: int) -> int:
    """Return GFLOP/s, rounded to a power of √2 so that repeated measurements usually agree.

    The fastest of many short products on one thread is hardly affected by other processes.
    """
    row_count, inner_size, column_count = _PROBE_SHAPE
    inputs = torch.ones(row_count, inner_size, dtype=dtype)
    weight = torch.ones(column_count, inner_size, dtype=dtype)
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    durations = []
    try:
        for _ in range(_PROBE_COUNT):
            start_time = time.perf_counter()
            torch.nn.functional.linear(inputs, weight)
            durations.append(time.perf_counter() - start_time)
    finally:
        torch.set_num_threads(original_thread_count)
    peak_gflops = 2 * math.prod(_PROBE_SHAPE) / min(durations) / 1e9
    gflops = _SUSTAINED_FRACTION * peak_gflops * thread_count**_THREAD_SCALING_EXPONENT
    return math.ceil(2 ** (round(2 * math.log2(gflops)) / 2))
