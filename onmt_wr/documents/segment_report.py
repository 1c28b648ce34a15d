"""The table of `-segment_report`, and the summary of segments and words in each band."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import regex

from onmt_wr.decoding.bands import Band, get_band
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.errors import UserError
from onmt_wr.files import is_stream, open_output
from onmt_wr.text.markup import MARKUP_PATTERN
from onmt_wr.text.sentences import UNSPACED_SCRIPTS

logger = logging.getLogger("onmt")

_COLUMNS = (
    "line",
    "origin",
    "confidence",
    "band",
    "similarity",
    "words",
    "findings",
    "context",
    "source",
    "translation",
    "warnings",
)
_MAX_FINDING_CHARACTERS = 60  # a removed repetition can be very long
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED_SCRIPTS}]")


class SegmentResult(NamedTuple):
    """A translated line or passage."""

    output_line: int
    source: str
    translation: Hypothesis
    context: str | None = None


def count_words(text: str) -> int:
    """Count the words outside markup. As in CAT tools, each Han or kana character is a word."""
    spaced_text, character_count = _UNSPACED_CHARACTER.subn(" ", MARKUP_PATTERN.sub("", text))
    words = [word for word in spaced_text.split() if any(map(str.isalnum, word))]
    return len(words) + character_count


class SegmentReport:
    """Counts the segments in each band, and writes a row for each if it has a `file`."""

    def __init__(self, file: IO[str] | None = None, dialect: str = "excel-tab") -> None:
        self.segment_counts: Counter[Band] = Counter()
        self.word_counts: Counter[Band] = Counter()
        self._writer = None
        if file is not None:
            self._writer = csv.writer(
                file,
                dialect,
                lineterminator="\n",
                # Some locales split CSV at semicolons, which are therefore always inside quotes.
                quoting=csv.QUOTE_STRINGS if dialect == "excel" else csv.QUOTE_MINIMAL,
            )
            self._writer.writerow(_COLUMNS)

    def add_segment(self, segment: SegmentResult) -> None:
        """Record `segment`, unless its source is blank."""
        if not segment.source.strip():
            return
        translation = segment.translation
        band = get_band(translation)
        word_count = count_words(segment.source)
        self.segment_counts[band] += 1
        self.word_counts[band] += word_count
        if self._writer is None:
            return
        findings = [
            f"{finding.kind}: {finding.text[:_MAX_FINDING_CHARACTERS]}"
            if finding.text
            else finding.kind
            for finding in translation.findings
        ]
        self._writer.writerow(
            [
                segment.output_line,
                translation.origin,
                _round_fraction(translation.confidence),
                band,
                _round_fraction(translation.similarity),
                word_count,
                _format_text_cell("; ".join(dict.fromkeys(findings))),
                _format_text_cell(segment.context or ""),
                _format_text_cell(segment.source),
                _format_text_cell(translation.text),
                _format_text_cell(" ".join(translation.warnings)),
            ]
        )

    def log_summary(self) -> None:
        """Log a table of the bands. `Band.UNRATED` is listed only if it has segments."""
        total_word_count = self.word_counts.total()
        if not self.segment_counts:
            return
        logger.info(f"{'Band':<8}{'Segments':>10}{'Words':>12}")
        for band in Band:
            if band is Band.UNRATED and not self.segment_counts[band]:
                continue
            fraction = self.word_counts[band] / max(1, total_word_count)
            logger.info(
                f"{band:<8}{self.segment_counts[band]:>10,}{self.word_counts[band]:>12,}"
                f"{fraction:>6.0%}"
            )
        logger.info(f"{'total':<8}{self.segment_counts.total():>10,}{total_word_count:>12,}")


@contextmanager
def open_segment_report(path: str | None) -> Iterator[SegmentReport]:
    """Yield a report that replaces `path` if the block succeeds. A `.csv` file has commas."""
    if path is None:
        yield SegmentReport()
        return
    dialect = "excel" if Path(path).suffix.lower() == ".csv" else "excel-tab"
    encoding = "utf-8" if is_stream(path) else "utf-8-sig"  # Excel needs the byte-order mark
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open_output(path))
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        file = stack.enter_context(io.TextIOWrapper(stream, encoding, newline=""))
        yield SegmentReport(file, dialect)


def _round_fraction(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def _format_text_cell(text: str) -> str:
    """Return `text` on one line. An apostrophe stops a spreadsheet from evaluating a formula."""
    line = " ".join(text.split())
    return f"'{line}" if line.startswith(_FORMULA_PREFIXES) else line
