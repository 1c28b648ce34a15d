"""Decoding of files into normalized lines. All text input goes through this module."""

import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import IO

from onmt_wr.errors import UserError
from onmt_wr.files import StrPath

Row = tuple[str, ...]  # A source sentence, followed by one or more translations.
MAX_LINE_CHARACTERS = 1_000_000
_BYTE_ORDER_MARK = "\ufeff"
# Undecodable bytes become lone surrogates, and UTF-16 that is decoded as UTF-8 contains NULs.
_DECODING_FAILURE_PATTERN = re.compile("[\0\udc80-\udcff]")
_ESCAPED_UTF16_BYTE_ORDER_MARKS = ("\udcff\udcfe", "\udcfe\udcff")


def normalize_text(text: str) -> str:
    """Apply NFC, remove byte-order marks, and collapse white space to single spaces."""
    composed_text = unicodedata.normalize("NFC", text.replace(_BYTE_ORDER_MARK, ""))
    return " ".join(composed_text.split())


def _format_encoding_advice(encoding_option: str | None, invalid_line: str) -> str:
    if not encoding_option:
        return "save it as UTF-8"
    if invalid_line.startswith(_ESCAPED_UTF16_BYTE_ORDER_MARKS):
        return f"it is UTF-16, so save it as UTF-8 or pass {encoding_option} utf-16"
    return f"save it as UTF-8, or specify its encoding with {encoding_option}"


def decode_lines(
    stream: IO[bytes], name: object, encoding: str = "utf-8", encoding_option: str | None = None
) -> Iterator[str]:
    """Yield the lines of `stream` with their line endings. Only LF ends a line.

    For error messages, `name` identifies the stream, and `encoding_option` is the flag or YAML
    key that sets `encoding`.
    """

    def create_decoding_error(line_number: int, invalid_line: str = "") -> UserError:
        advice = _format_encoding_advice(encoding_option, invalid_line)
        return UserError(f"{name}, line {line_number}: not {encoding} text; {advice}")

    try:
        text_stream = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="\n")
    except LookupError:
        raise UserError(f"{encoding_option}: unknown encoding '{encoding}'") from None

    line_number = 1
    while True:
        try:
            line = text_stream.readline(MAX_LINE_CHARACTERS + 1)
        except UnicodeError:
            raise create_decoding_error(line_number) from None
        if not line:
            return
        if _DECODING_FAILURE_PATTERN.search(line):
            raise create_decoding_error(line_number, line)
        if line_number == 1 and not line.endswith("\n") and "\r" in line.strip():
            raise UserError(f"{name} ends its lines with CR alone; save it with LF or CRLF")
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{name}, line {line_number}: over {MAX_LINE_CHARACTERS:,} characters; "
                "split the line"
            )
        yield line.removeprefix(_BYTE_ORDER_MARK)
        line_number += 1


@dataclass(frozen=True)
class TextFile:
    """A text file that yields normalized lines when iterated."""

    path: StrPath
    encoding: str = "utf-8"
    encoding_option: str | None = (
        None  # The flag or YAML key that sets `encoding`, for error messages.
    )

    def read_raw_lines(self) -> Iterator[str]:
        """Yield the lines without normalization, and with their line endings."""
        try:
            with open(self.path, "rb") as stream:
                yield from decode_lines(stream, self.path, self.encoding, self.encoding_option)
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from None

    def __iter__(self) -> Iterator[str]:
        return map(normalize_text, self.read_raw_lines())

    def __str__(self) -> str:
        return str(self.path)


def read_aligned_lines(files: Sequence[Iterable[str]]) -> Iterator[tuple[str, ...]]:
    """Yield one tuple per line number, with that line of each file.

    Raises UserError if the line counts differ, unless all the surplus lines are blank.
    """
    complete_row_count = 0
    surplus_line_counts = [0] * len(files)
    surplus_has_text = False
    for row in zip_longest(*files):
        if None not in row:
            complete_row_count += 1
            yield row
            continue
        for file_index, line in enumerate(row):
            if line is not None:
                surplus_line_counts[file_index] += 1
            if line:
                surplus_has_text = True
    if surplus_has_text:
        descriptions = [
            f"{file} has {complete_row_count + surplus_count:,} lines"
            for file, surplus_count in zip(files, surplus_line_counts, strict=True)
        ]
        raise UserError("unequal line counts: " + ", ".join(descriptions))


def compute_text_digest(rows: Iterable[Sequence[str]]) -> str:
    """Hash decoded rows, so that the encoding and line endings of their files have no effect."""
    hasher = hashlib.sha256()
    for row in rows:
        hasher.update(("\t".join(row) + "\n").encode())
    return hasher.hexdigest()[:20]
