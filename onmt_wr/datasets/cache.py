"""The results of preparation in `cache_dir`, which stages, cells and resumed runs share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from onmt_wr.files import compute_digest, read_json, write_atomically, write_json

# Increase this when a change of the code changes a cached result.
_CACHE_FORMAT = 4

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class PreparationCache:
    """Each entry is computed once. A process waits while another one computes the same entry.

    `key` is any value that JSON can represent. It must cover every input of the result.
    """

    directory: Path

    def get_path(self, key: object, extension: str) -> Path:
        return self.directory / f"{compute_digest([_CACHE_FORMAT, key])}.{extension}"

    def get_file(self, key: object, extension: str, write_file: Callable[[Path], None]) -> Path:
        """Return the path of the entry, after creating it with `write_file` if it is missing."""
        path = self.get_path(key, extension)
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.name}.lock")):
                for partial_path in self.directory.glob(f".{path.name}.*.partial"):
                    partial_path.unlink()  # left by a process that was killed
                if not path.exists():
                    with write_atomically(path) as temporary_path:
                        write_file(temporary_path)
        return path

    def get_json(self, key: object, compute: Callable[[], object]) -> Any:
        return read_json(self.get_file(key, "json", lambda path: write_json(path, compute())))

    def get_arrays(self, key: object, compute: Callable[[], Arrays]) -> Arrays:
        def write_arrays(path: Path) -> None:
            with path.open("wb") as file:
                np.savez(file, allow_pickle=False, **compute())

        with np.load(self.get_file(key, "npz", write_arrays)) as archive:
            return dict(archive)
