"""A journal of translated chunks, from which an interrupted translation resumes."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from onmt_wr.config.frozen import thaw
from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.engine import Hypothesis, Origin, SearchStatistics
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, compute_digest, compute_file_digest
from onmt_wr.memory.reading import compute_memory_digest
from onmt_wr.text.lines import Row

type ChunkResults = list[list[Hypothesis]]  # the n-best list of each line

# The input is hashed chunk by chunk instead, and the other options do not affect translations.
_EXCLUDED_OPTIONS = {
    "src",
    "tgt",
    "output",
    "segment_report",
    "log_file",
    "log_file_level",
    "report_time",
}


class Journal:
    """A file with one record for each chunk, in input order.

    A record is a line with a digest of the job key and the chunk's rows, a space, and the results
    as JSON. Each hypothesis is a list, so the field order of `Hypothesis` is part of the format.
    """

    def __init__(self, file: IO[bytes], job_key: str) -> None:
        self._file = file
        self._job_key = job_key
        file.seek(0)

    def read_cached_chunk(self, rows: Sequence[Row]) -> ChunkResults | None:
        """Return the next record's results if it is for the same job and `rows`, or else None."""
        offset = self._file.tell()
        record = self._file.readline()
        if record.startswith(self._compute_record_prefix(rows)) and record.endswith(b"\n"):
            with suppress(ValueError, TypeError):  # a power failure can corrupt a record
                return _parse_record(record)
        self._file.seek(offset)
        return None

    def append_chunk(self, rows: Sequence[Row], results: ChunkResults) -> None:
        """Write a record at the current position, and discard the stale records after it."""
        self._file.truncate(self._file.tell())
        self._file.write(self._compute_record_prefix(rows) + json.dumps(results).encode() + b"\n")
        self._file.flush()

    def read_all_chunks(self) -> Iterator[ChunkResults]:
        """Return the results of every chunk that this run has reused or appended."""
        self._file.truncate(self._file.tell())
        self._file.seek(0)
        return map(_parse_record, self._file)

    def _compute_record_prefix(self, rows: Sequence[Row]) -> bytes:
        return f"{compute_digest([self._job_key, rows])} ".encode()


def compute_job_key(config: DecodingConfig) -> str:
    """Return a digest of the package version, the settings, and the files that they name."""
    settings = {
        option: value
        for option, value in thaw(config.settings).items()
        if option not in _EXCLUDED_OPTIONS
    }
    memory_digest = compute_memory_digest(config.memory)  # a memory can be a directory
    return compute_digest(
        [version("onmt_wr"), _replace_paths_with_digests(settings), memory_digest]
    )


@contextmanager
def open_journal(output_path: StrPath, job_key: str) -> Iterator[Journal]:
    """Open and lock the journal of `output_path`, and delete it if the block succeeds.

    The journal is in the output's directory, so this also checks that the directory is writable.
    """
    resolved_output = Path(output_path).resolve()
    journal_directory = resolved_output.with_name(f".{resolved_output.name}.unfinished")
    journal_path = journal_directory / "journal"
    lock = FileLock(journal_directory / "lock")
    try:
        resolved_output.parent.mkdir(parents=True, exist_ok=True)
        journal_directory.mkdir(mode=0o700, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"another onmt_translate process is writing {output_path}") from None
    except OSError as error:
        raise UserError(f"cannot write {output_path}: {error.strerror}") from None

    try:
        with journal_path.open("ab+") as file:
            yield Journal(file, job_key)
        journal_path.unlink()
    finally:
        has_records = journal_path.exists() and journal_path.stat().st_size > 0
        lock.release()
        if not has_records:
            shutil.rmtree(journal_directory, ignore_errors=True)


def _replace_paths_with_digests(value: object) -> object:
    """Replace each path of an existing file, such as a model, with a digest of its contents."""
    if isinstance(value, list):
        return [_replace_paths_with_digests(item) for item in value]
    if isinstance(value, dict):
        return {key: _replace_paths_with_digests(item) for key, item in value.items()}
    if isinstance(value, str) and os.path.isfile(value):
        return compute_file_digest(value)
    return value


def _parse_hypothesis(fields: list[Any]) -> Hypothesis:
    hypothesis = Hypothesis(*fields)
    findings = tuple(Finding(FindingKind(kind), text) for kind, text in hypothesis.findings)
    statistics = SearchStatistics(*hypothesis.statistics) if hypothesis.statistics else None
    return hypothesis._replace(
        findings=findings, origin=Origin(hypothesis.origin), statistics=statistics
    )


def _parse_record(record: bytes) -> ChunkResults:
    results = []
    for n_best in json.loads(record.partition(b" ")[2]):
        results.append([_parse_hypothesis(fields) for fields in n_best])
    return results
