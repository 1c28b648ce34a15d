"""Translation in chunks, with progress reports and an optional journal."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from onmt_wr.decoding.chunks import split_into_chunks
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.documents.journal import ChunkResults, Journal
from onmt_wr.documents.segment_report import SegmentReport
from onmt_wr.text.lines import Row

logger = logging.getLogger("onmt")
_REPORT_INTERVAL_SECONDS = 10


class TranslationJob:
    """Translates rows, and reuses the chunks that `journal` has from an interrupted run."""

    def __init__(
        self, translator: TextTranslator, journal: Journal | None, report: SegmentReport
    ) -> None:
        self.translator = translator
        self.journal = journal
        self.report = report
        self.translated_line_count = 0
        self.cached_line_count = 0
        self.passage_count: int | None = None  # set if the input is a structured document
        self.start_time = time.monotonic()
        self._last_report_time = self.start_time

    @property
    def completed_line_count(self) -> int:
        return self.cached_line_count + self.translated_line_count

    def translate_chunks(
        self, rows: Iterable[Row | None], total_row_count: int | None
    ) -> Iterator[tuple[list[Row], ChunkResults]]:
        """Yield each chunk with its results.

        Args:
            rows: The input. A None ends the current chunk early.
            total_row_count: The number of rows if it is known, for progress reports.
        """
        row_count = 0
        for chunk in split_into_chunks(rows):
            results = self.journal.read_cached_chunk(chunk) if self.journal else None
            if results is None:
                results = self._translate_chunk(chunk, first_line_number=row_count + 1)
            else:
                self.cached_line_count += len(chunk)
            row_count += len(chunk)
            self._log_progress(row_count, total_row_count)
            yield chunk, results

    def _translate_chunk(self, chunk: list[Row], first_line_number: int) -> ChunkResults:
        if self.cached_line_count > 0 and self.translated_line_count == 0:
            logger.info(f"Resuming after {self.cached_line_count:,} lines from an earlier run")
        results = self.translator.translate_rows(chunk, first_line_number)
        if self.journal:
            self.journal.append_chunk(chunk, results)
        self.translated_line_count += len(chunk)
        return results

    def _log_progress(self, row_count: int, total_row_count: int | None) -> None:
        now = time.monotonic()
        if now - self._last_report_time < _REPORT_INTERVAL_SECONDS:
            return
        if self.translated_line_count == 0 or row_count == total_row_count:
            return
        self._last_report_time = now
        lines_per_second = self.translated_line_count / (now - self.start_time)
        if total_row_count is None:
            logger.info(f"Translated {row_count:,} lines, {lines_per_second:,.0f} lines/s")
            return
        remaining_time = timedelta(seconds=round((total_row_count - row_count) / lines_per_second))
        logger.info(
            f"Translated {row_count:,} of {total_row_count:,} lines, "
            f"{lines_per_second:,.0f} lines/s; {remaining_time} remaining"
        )
