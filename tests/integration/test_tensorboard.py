"""The effect of the TensorBoard writer on the heap of a process."""

import platform

import pytest
import toy

PRINT_HEAP_GROWTH = """
import ctypes
from onmt_wr.kernels.hardware import configure_memory_allocator
from onmt_wr.training.tensorboard import TensorBoardWriter

sbrk = ctypes.CDLL(None).sbrk
sbrk.restype = ctypes.c_void_p
configure_memory_allocator()
initial_heap_end = sbrk(0)
with TensorBoardWriter("tensorboard", purge_step=1) as writer:
    for step in range(1, 12_000):
        writer.write_scalars("progress", {"xent": 1 / step}, step)
print(sbrk(0) - initial_heap_end)
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="configure_memory_allocator requires glibc"
)
def test_writing_many_scalars_does_not_trim_the_heap():
    result = toy.run_command("python", "-c", PRINT_HEAP_GROWTH, fresh=False)
    assert int(result.stdout) >= 0
