"""The OpenMP runtime that torch is linked to."""

import ctypes
import logging
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch

logger = logging.getLogger("onmt")


class OpenMP(NamedTuple):
    # GOMP_parallel: the address of a function, its argument, the number of threads, and flags.
    run_parallel: Callable[[int, bytes, int, int], None]
    thread_id_address: int  # of omp_get_thread_num
    thread_count_address: int  # of omp_get_num_threads


def get_function_address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def find_openmp() -> OpenMP | None:
    """Return torch's runtime. Without one, the native kernels use one thread.

    A second thread pool would compete with torch's threads, which spin while they wait.
    """
    library = ctypes.CDLL(torch._C.__file__)
    try:
        run_parallel = library.GOMP_parallel
        thread_id_address = get_function_address(library.omp_get_thread_num)
        thread_count_address = get_function_address(library.omp_get_num_threads)
    except AttributeError:
        logger.warning(
            "torch %s is not linked to a GNU-compatible OpenMP runtime, so the CPU kernels use "
            "1 thread instead of %d. To use all threads, install a torch built with OpenMP.",
            torch.__version__,
            torch.get_num_threads(),
        )
        return None
    run_parallel.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint]
    return OpenMP(run_parallel, thread_id_address, thread_count_address)
