"""Atomic file writes, and hashes of contents."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

StrPath = str | os.PathLike[str]
STANDARD_STREAM = "-"
_DESCRIPTORS_BY_PATH = {STANDARD_STREAM: 1, "/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_DIGEST_LENGTH = 20


def _get_descriptor(path: StrPath) -> int | None:
    """Return the open file descriptor that a path such as /dev/stdout stands for, if any."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(match[1]) if match else _DESCRIPTORS_BY_PATH.get(str(path))


def is_stream(path: StrPath) -> bool:
    """Return whether `path` is a pipe or a device, which cannot be reread or replaced."""
    if _get_descriptor(path) is not None:
        return True
    return os.path.exists(path) and not os.path.isfile(path)


def find_overwritten_inputs(output: StrPath, inputs: Iterable[StrPath]) -> Iterator[str]:
    """Yield an error for each input that is the same file as `output`, under any path."""
    output_path = "/dev/stdout" if output == STANDARD_STREAM else output
    if not os.path.isfile(output_path):
        return
    for path in inputs:
        input_path = "/dev/stdin" if path == STANDARD_STREAM else path
        if os.path.exists(input_path) and os.path.samefile(output_path, input_path):
            yield f"the output would overwrite {input_path}; choose another name for it"


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once it is complete and on disk."""
    if is_stream(path):
        yield Path(path)
        return
    target_path = Path(path).resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target_path.with_name(f".{target_path.name}.{os.getpid()}.partial")
    try:
        yield partial_path
        with partial_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target_path.exists():
            shutil.copymode(target_path, partial_path)
        partial_path.replace(target_path)
    finally:
        partial_path.unlink(missing_ok=True)


@contextmanager
def open_output(path: StrPath) -> Iterator[IO[bytes]]:
    """Open `path` for an atomic write.

    Standard output is not reopened, which would truncate a file that the shell appends to.
    """
    descriptor = _get_descriptor(path)
    if descriptor is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
    else:
        with write_atomically(path) as partial_path, partial_path.open("wb") as file:
            yield file


def copy_atomically(source_path: Path, target_path: Path) -> None:
    with write_atomically(target_path) as partial_path:
        shutil.copyfile(source_path, partial_path)


def write_lines(path: StrPath, lines: Iterable[str]) -> None:
    with open_output(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def write_json(path: StrPath, value: object) -> None:
    write_lines(path, [json.dumps(value, indent=1, ensure_ascii=False)])


def read_json(path: StrPath) -> Any:
    return json.loads(Path(path).read_bytes())


def compute_digest(value: object) -> str:
    """Return a short hash of bytes, or of any value that JSON can represent."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def compute_file_digest(path: StrPath) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


def get_provenance_path(learned_path: StrPath) -> Path:
    """Return the file that records the inputs of a learned model or vocabulary."""
    return Path(f"{learned_path}.origin")


def get_bundled_path(name: str) -> Path:
    """Return a data file or directory, from the wheel's copy or from the checkout."""
    package_directory = Path(__file__).parent
    if (package_directory / "bundled").is_dir():
        return package_directory / "bundled" / name
    return package_directory.parent / name
