"""Reading of input rows in chunks of bounded size."""

import queue
import threading
from collections.abc import Iterable, Iterator

from onmt_wr.text.lines import Row

MAX_CHUNK_LINES = 2048
_MAX_CHARACTERS = 400_000
# How long to wait for the next line of a pipe before the buffered lines are translated.
_READ_TIMEOUT_SECONDS = 0.01
_READ_AHEAD_ROWS = 64


def split_into_chunks(rows: Iterable[Row | None]) -> Iterator[list[Row]]:
    """Group rows into chunks of bounded line and character counts. A None ends a chunk early."""
    chunk: list[Row] = []
    character_count = 0
    for row in rows:
        if row is not None:
            chunk.append(row)
            character_count += len(row[0])
        is_full = len(chunk) >= MAX_CHUNK_LINES or character_count >= _MAX_CHARACTERS
        if chunk and (is_full or row is None):
            yield chunk
            chunk = []
            character_count = 0
    if chunk:
        yield chunk


def mark_read_timeouts(rows: Iterable[Row]) -> Iterator[Row | None]:
    """Yield `rows`, and a None whenever reading the next row exceeds the read timeout."""
    row_queue: queue.Queue[Row | Exception] = queue.Queue(_READ_AHEAD_ROWS)

    def read_rows() -> None:
        try:
            for row in rows:
                row_queue.put(row)
            row_queue.put(StopIteration())
        except Exception as error:
            row_queue.put(error)

    threading.Thread(target=read_rows, daemon=True).start()
    while True:
        try:
            item = row_queue.get(timeout=_READ_TIMEOUT_SECONDS)
        except queue.Empty:
            yield None
            item = row_queue.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            yield None  # flushes the rows that precede the invalid one
            raise item
        yield item
