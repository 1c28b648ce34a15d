"""Selects the compute precision, the thread count and the allocator settings for this machine."""

import ctypes
import mmap
import os
import platform
import sys
from functools import cache

import torch

from onmt_wr.cores import count_usable_cores

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

# Parameters of mallopt, from glibc's malloc.h.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
# Linux's value. In some builds of Python, such as conda-forge's, the mmap module lacks it.
_MADV_HUGEPAGE = 14


def _get_fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        major_version, _ = torch.cuda.get_device_capability(device)
        if major_version >= 8:
            return torch.bfloat16
        return torch.float16 if major_version >= 7 else torch.float32
    # Every CPU with AMX also has AVX512-BF16. The key exists only on x86.
    has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bf16 and torch.backends.mkldnn.is_available() else torch.float32


def select_compute_dtype(model_dtype: str, device: torch.device) -> torch.dtype:
    """Return the dtype that the `model_dtype` setting selects on `device`.

    "auto" selects the fastest dtype that the device has instructions for. So does "fp16" on a CPU,
    because it is a setting for GPUs.
    """
    if model_dtype == "auto" or (model_dtype == "fp16" and device.type != "cuda"):
        return _get_fastest_dtype(device)
    return _DTYPES[model_dtype]


def limit_threads_to_quota() -> None:
    """Reduce torch's default thread count to the cgroup's CPU quota, which torch ignores."""
    if "OMP_NUM_THREADS" not in os.environ and count_usable_cores() < torch.get_num_threads():
        torch.set_num_threads(count_usable_cores())


@cache
def configure_memory_allocator() -> None:
    """Stop glibc from returning freed blocks to the OS, which would zero them again every step."""
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MXFAST, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_MMAP_MAX, 0)

    # Request huge pages for the future heap. Its pages use no memory until they are written.
    libc.malloc.restype = ctypes.c_void_p
    heap_size = ctypes.c_size_t(os.sysconf("SC_PHYS_PAGES") // 4 * mmap.PAGESIZE)
    address = libc.malloc(heap_size)
    if address is not None:
        page_address = address - address % mmap.PAGESIZE
        libc.madvise(ctypes.c_void_p(page_address), heap_size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(address))
