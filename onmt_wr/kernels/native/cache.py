"""The on-disk cache of compiled kernels, and their loading into this process.

llvmlite is imported on first use, and Numba only on a cache miss, because both imports are slow.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import torch
from platformdirs import user_cache_path

from onmt_wr.files import compute_digest, write_atomically

# For each argument: a tensor's dtype and number of dimensions, or any other argument's type.
type Signature = tuple[tuple[torch.dtype, int] | type, ...]

_CHECKSUM_LENGTH = len(compute_digest(b""))


class _Backend(NamedTuple):
    target_machine: Any  # generates code for this processor
    engine: Any  # loads object files


def get_processor_features() -> Mapping[str, bool]:
    """Return the instruction set extensions that the kernels are compiled for, by LLVM's names."""
    from llvmlite import binding as llvm

    return llvm.get_host_cpu_features()


@cache
def _get_backend() -> _Backend:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    processor = llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    # The engine takes ownership of its target machine, so code generation needs a second one.
    engine_machine = target.create_target_machine(processor, features, jit=True)
    return _Backend(
        target_machine=target.create_target_machine(processor, features, jit=True),
        engine=llvm.create_mcjit_compiler(llvm.parse_assembly(""), engine_machine),
    )


def compute_cache_key() -> str:
    """Return a digest of everything that determines the kernels' machine code."""
    from llvmlite import binding as llvm

    source_paths = sorted(Path(__file__).parent.glob("*.py"))
    return compute_digest(
        {
            "sources": [compute_digest(path.read_bytes()) for path in source_paths],
            "processor": llvm.get_host_cpu_name(),
            "features": llvm.get_host_cpu_features().flatten(),
            "triple": llvm.get_default_triple(),
            "llvm": llvm.llvm_version_info,
            # Package metadata gives the versions without importing Numba.
            "llvmlite": metadata.version("llvmlite"),
            "numba": metadata.version("numba"),
        }
    )


@cache
def _get_cache_directory() -> Path:
    return user_cache_path("onmt_wr") / "kernels" / compute_cache_key()


def _read_object_code(path: Path) -> bytes | None:
    """Return the cached object file, or None if it is missing, unreadable or corrupt."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum = contents[:_CHECKSUM_LENGTH]
    object_code = contents[_CHECKSUM_LENGTH:]
    if checksum != compute_digest(object_code).encode():
        return None
    return object_code


def _write_object_code(path: Path, object_code: bytes) -> None:
    """If `path` is not writable, nothing is cached and each process compiles the kernel."""
    with suppress(OSError), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(compute_digest(object_code).encode() + object_code)


def load_kernel(name: str, signature: Signature) -> int:
    """Load the kernel `name` for `signature`, compiling it if necessary, and return its address."""
    from llvmlite import binding as llvm

    backend = _get_backend()
    symbol = f"{name.replace('.', '_')}_{compute_digest(repr(signature))}"
    path = _get_cache_directory() / symbol
    object_code = _read_object_code(path)
    if object_code is None:
        from onmt_wr.kernels.native.compiler import compile_kernel

        object_code = compile_kernel(name, signature, symbol, backend.target_machine)
        _write_object_code(path, object_code)
    backend.engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    backend.engine.finalize_object()
    return backend.engine.get_function_address(symbol)
