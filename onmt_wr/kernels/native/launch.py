"""Runs native kernels on torch's tensors, in torch's thread pool."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_wr.kernels.contention import ContentionMonitor
from onmt_wr.kernels.native.cache import Signature, load_kernel
from onmt_wr.kernels.openmp import find_openmp

type KernelArgument = Tensor | int | float | None

_SCALAR_STRUCT_FORMATS: dict[type, str] = {int: "q", bool: "q", float: "d", type(None): "q"}
_MIN_PARALLEL_ELEMENTS = 2**13

_contention_monitor = ContentionMonitor()


class _Kernel(NamedTuple):
    address: int
    call: Callable[[bytes], None]
    pack_arguments: Callable[..., bytes]


def is_native(tensor: Tensor) -> bool:
    """Return whether the native kernels support `tensor`. Others use the torch implementations."""
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.bfloat16)


def allocate_per_thread(*shape: int) -> Tensor:
    """Return fp32 zeros [threads, *shape], for partial sums over the rows or as scratch space."""
    return torch.zeros(torch.get_num_threads(), *shape, dtype=torch.float32)


@cache
def _get_kernel(name: str, signature: Signature) -> _Kernel:
    struct_format = "qqqq"  # the thread id and the thread count; see `_build_argument_reader`
    for argument_type in signature:
        if isinstance(argument_type, tuple):
            _, ndim = argument_type
            struct_format += f"{1 + 2 * ndim}q"  # the address, the shape and the strides
        else:
            struct_format += _SCALAR_STRUCT_FORMATS[argument_type]
    address = load_kernel(name, signature)
    call = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)
    return _Kernel(address, call, struct.Struct(struct_format).pack)


def run_kernel(name: str, first_tensor: Tensor, *other_arguments: KernelArgument) -> None:
    """Call `function(thread_id, thread_count, first_tensor, ...)` on each thread.

    `name` is "module.function", such as "lstm.cell_forward". The last dimension of every tensor
    must be contiguous. If `first_tensor` is small, only the calling thread is used.
    """
    signature: list[Any] = []
    words: list[Any] = []
    argument: Any
    for argument in (first_tensor, *other_arguments):
        argument_type = type(argument)
        if argument_type in _SCALAR_STRUCT_FORMATS:
            signature.append(argument_type)
            words.append(0 if argument is None else argument)
        else:
            strides = argument.stride()
            assert argument.is_cpu and (strides[-1] == 1 or argument.shape[-1] <= 1), (
                f"{name} requires CPU tensors with a contiguous last dimension, "
                f"but got device={argument.device}, strides={strides}"
            )
            signature.append((argument.dtype, len(strides)))
            words += (argument.data_ptr(), *argument.shape, *strides)
    kernel = _get_kernel(name, tuple(signature))

    thread_count = torch.get_num_threads()
    openmp = None
    if thread_count > 1 and first_tensor.numel() >= _MIN_PARALLEL_ELEMENTS:
        openmp = find_openmp()
    if openmp is None:
        kernel.call(kernel.pack_arguments(0, 0, 0, 1, *words))
    elif _contention_monitor.adapt_team(openmp, thread_count):
        # On one core, this gives the same result without switching between threads.
        for thread_id in range(thread_count):
            kernel.call(kernel.pack_arguments(0, thread_id, 0, thread_count, *words))
    else:
        buffer = kernel.pack_arguments(
            openmp.thread_id_address, 0, openmp.thread_count_address, 0, *words
        )
        openmp.run_parallel(kernel.address, buffer, thread_count, 0)
