"""Batched, cached translation of many lines with any engine."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from onmt_wr.errors import UserError
from onmt_wr.progress import track_task
from onmt_wr.text.lines import normalize_text

# Under a time limit, texts are sorted by length only within windows of this size.
_SORT_WINDOW_SIZE = 512


@dataclass
class TranslationEngine:
    """A translation function and its batch limits."""

    name: str  # Part of the cache key, so it must include every setting that affects the output.
    translate: Callable[[list[str]], list[str]]
    max_batch_lines: int  # Per batch.
    max_characters: int = 10**9  # Per batch.


def _create_batches(texts: Sequence[str], engine: TranslationEngine) -> Iterator[list[str]]:
    """Yield batches of texts of similar length, within the limits of `engine`."""
    batch: list[str] = []
    character_count = 0
    for text in sorted(texts, key=len):
        is_full = (
            len(batch) == engine.max_batch_lines
            or character_count + len(text) > engine.max_characters
        )
        if batch and is_full:
            yield batch
            batch = []
            character_count = 0
        batch.append(text)
        character_count += len(text)
    if batch:
        yield batch


def _create_windowed_batches(
    texts: Sequence[str], engine: TranslationEngine
) -> Iterator[list[str]]:
    """Yield batches in approximately the order of `texts`, so that a prefix has all lengths."""
    for window in batched(texts, max(_SORT_WINDOW_SIZE, engine.max_batch_lines)):
        yield from _create_batches(window, engine)


def _translate_batch(batch: list[str], engine: TranslationEngine) -> dict[str, str]:
    translations = engine.translate(batch)
    if len(translations) != len(batch):
        raise UserError(
            f"{engine.name} returned {len(translations)} translations for {len(batch)} lines"
        )
    return dict(zip(batch, map(normalize_text, translations), strict=True))


def _read_cache(cache_path: Path) -> dict[str, str]:
    """Read a cache file, in which each line is one batch as a JSON object."""
    translations: dict[str, str] = {}
    if cache_path.exists():
        for line in cache_path.read_bytes().splitlines():
            # A killed process can leave a truncated line. That batch is translated again.
            with suppress(ValueError):
                translations |= json.loads(line)
    return translations


def _append_to_cache(cache_path: Path, translations: dict[str, str]) -> None:
    with cache_path.open("a", encoding="utf-8") as file:
        # The newline comes first, so that it terminates a truncated last line.
        file.write("\n" + json.dumps(translations))


def translate_with_cache(
    texts: Sequence[str], engine: TranslationEngine, cache_path: Path, time_limit_seconds: float = 0
) -> dict[str, str]:
    """Translate the texts that are not in the cache, and return all cached translations.

    The result is keyed by source text, so translations cannot become misaligned. With a nonzero
    `time_limit_seconds`, translation stops after the first batch that ends past the limit.

    Processes that share `cache_path` translate one at a time, and each reads the cache after it
    has acquired the lock, so no text is translated twice. Waiting counts towards the time limit.
    """
    deadline = time.monotonic() + time_limit_seconds if time_limit_seconds else math.inf
    unique_texts = list(dict.fromkeys(texts))
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{cache_path}.lock")
    if not _try_acquire_lock(lock, timeout_seconds=0):
        # Reading without the lock is safe, because a partly written line is skipped.
        translations = _read_cache(cache_path)
        if all(text in translations for text in unique_texts):
            return translations
        print(f"Waiting for another process that is writing {cache_path}", file=sys.stderr)
        if not _try_acquire_lock(lock, timeout_seconds=max(0, deadline - time.monotonic())):
            return _read_cache(cache_path)
    try:
        return _translate_uncached(unique_texts, engine, cache_path, deadline)
    finally:
        lock.release()


def _try_acquire_lock(lock: BaseFileLock, timeout_seconds: float) -> bool:
    """Return whether `lock` was acquired within `timeout_seconds`, which may be infinite."""
    try:
        lock.acquire(timeout=-1 if timeout_seconds == math.inf else timeout_seconds)
    except Timeout:
        return False
    return True


def _translate_uncached(
    unique_texts: Sequence[str], engine: TranslationEngine, cache_path: Path, deadline: float
) -> dict[str, str]:
    """Extend the cache until it has all texts, or `time.monotonic()` passes `deadline`."""
    translations = _read_cache(cache_path)
    pending_texts = [text for text in unique_texts if text not in translations]
    if deadline == math.inf:
        batches = _create_batches(pending_texts, engine)
    else:
        batches = _create_windowed_batches(pending_texts, engine)
    cached_count = len(unique_texts) - len(pending_texts)
    with track_task("Translating", "line", len(unique_texts), cached_count) as task:
        for batch in batches:
            batch_translations = _translate_batch(batch, engine)
            _append_to_cache(cache_path, batch_translations)
            translations |= batch_translations
            task.count += len(batch)
            if time.monotonic() > deadline:
                break
    return translations
