"""The user's private cache of memory indexes, which follows changes of the memories' files."""

import logging
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest, compute_file_digest, write_atomically
from onmt_wr.memory.index import MemoryIndex
from onmt_wr.memory.reading import (
    Languages,
    MemoryPaths,
    compute_memory_digest,
    list_memory_files,
    read_entries,
)

logger = logging.getLogger("onmt")
_MAX_UNUSED_SECONDS = 30 * 24 * 3600
# A directory with more files is too slow to check for changes before every lookup.
_MAX_FILES_FOR_IMMEDIATE_CHECK = 4
_CHECK_INTERVAL_SECONDS = 1
_INDEXING_PACKAGES = ("corpora", "formats", "memory", "text", "transforms/protection")


def get_cache_directory() -> Path:
    return user_cache_path("onmt_wr") / "memories"


class CachedMemory:
    """The index of one memory on disk. The arguments are those of `read_entries`."""

    def __init__(
        self, paths: MemoryPaths, languages: Languages, other_directions: Sequence[Languages]
    ) -> None:
        self._paths = tuple(path.absolute() for path in paths)
        self._languages = languages
        self._other_directions = other_directions
        self._file_states = self._read_file_states()
        self.index = self._load_index()
        self._next_check_time = 0.0

    def reload_if_changed(self) -> None:
        """Load the index again if a file has changed. An invalid file leaves the previous index."""
        if time.monotonic() < self._next_check_time:
            return
        file_states = self._read_file_states()
        if len(file_states) > _MAX_FILES_FOR_IMMEDIATE_CHECK:
            self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        if file_states == self._file_states:
            return
        self._file_states = file_states
        try:
            self.index = self._load_index()
        except UserError as error:
            logger.warning(f"The previous contents of {self._paths[0]} stay in use: {error}")

    def _read_file_states(self) -> list[tuple[Path, int, int, int]]:
        try:
            states = [(file, file.stat()) for file in list_memory_files(self._paths)]
        except (OSError, UserError):  # `_load_index` reports it
            return []
        return [(file, state.st_size, state.st_mtime_ns, state.st_ino) for file, state in states]

    def _load_index(self) -> MemoryIndex:
        # The file name omits the contents, so a new index replaces that of the previous contents.
        name = compute_digest([list(map(str, self._paths)), self._languages])
        cache_path = get_cache_directory() / f"{name}.sqlite"
        contents_digest = compute_memory_digest(self._paths)
        index_version = compute_digest(
            [_compute_code_digest(), contents_digest, self._other_directions]
        )

        index = _open_cached_index(cache_path, index_version)
        if index is None:
            logger.info(f"Indexing memory {self._paths[0]}")
            entries = read_entries(self._paths, self._languages, self._other_directions)
            index = MemoryIndex.from_entries(entries, self._languages[0], index_version)
            _save_index(index, cache_path)
        logger.log(
            logging.INFO if len(index) else logging.WARNING,
            f"Memory {self._paths[0]} has {len(index):,} approved "
            f"{'-'.join(self._languages)} pairs",
        )
        return index


@cache
def _compute_code_digest() -> str:
    """Return a digest of the source code that determines the contents of an index."""
    root = Path(__file__).parent.parent
    paths = [path for name in _INDEXING_PACKAGES for path in sorted((root / name).glob("*.py"))]
    return compute_digest(list(map(compute_file_digest, paths)))


def _open_cached_index(path: Path, index_version: str) -> MemoryIndex | None:
    with suppress(OSError, sqlite3.Error):
        if path.exists() and (index := MemoryIndex.from_file(path)).version == index_version:
            with suppress(OSError):
                path.touch()  # the modification time records the last use
            return index
    return None


def _save_index(index: MemoryIndex, path: Path) -> None:
    """Write `index` for the current user only, and delete the indexes that are no longer used."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        with write_atomically(path) as partial_path:
            partial_path.touch(mode=0o600)
            index.save_to_file(partial_path)
        for other_path in path.parent.iterdir():
            if time.time() - other_path.stat().st_mtime > _MAX_UNUSED_SECONDS:
                other_path.unlink()
    except (OSError, sqlite3.Error) as error:
        logger.warning(f"cannot cache the memory's index in {path.parent}: {error}")
