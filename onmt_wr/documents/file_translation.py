"""Translation from a file or a pipe to a file or a pipe."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, override

from onmt.constants import DefaultTokens

from onmt_wr.config.frozen import build_section
from onmt_wr.config.schema import InputConfig, TranslationFilesConfig
from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.chunks import mark_read_timeouts
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.loading import build_translator
from onmt_wr.decoding.reporting import log_line_warnings
from onmt_wr.documents.detection import TEXT_FORMAT, check_plain_text, detect_document_format
from onmt_wr.documents.formats import parse_document
from onmt_wr.documents.job import TranslationJob
from onmt_wr.documents.journal import ChunkResults, compute_job_key, open_journal
from onmt_wr.documents.passages import translate_passages
from onmt_wr.documents.segment_report import SegmentReport, SegmentResult, open_segment_report
from onmt_wr.errors import raise_if_errors
from onmt_wr.files import STANDARD_STREAM, StrPath, is_stream, open_output
from onmt_wr.text.languages import is_same_language
from onmt_wr.text.lines import Row, TextFile, decode_lines, normalize_text, read_aligned_lines

logger = logging.getLogger("onmt")


def translate_file(config: DecodingConfig, files: TranslationFilesConfig) -> TranslationJob:
    """Translate `files.src` into `files.output`, and return the finished job.

    The input and the output directory are checked before the model is loaded.
    """
    format_name = files.src_format or detect_document_format(files.src)
    source: _LineSource | _DocumentSource
    if format_name == TEXT_FORMAT:
        source = _LineSource(config, files)
    else:
        source = _DocumentSource(config, files, format_name)

    with ExitStack() as stack:
        journal = None
        if not is_stream(files.output):
            journal = stack.enter_context(open_journal(files.output, compute_job_key(config)))
        report = stack.enter_context(open_segment_report(files.segment_report))
        job = TranslationJob(build_translator(config), journal, report)
        try:
            blocks = source.translate_to_blocks(job)
        except KeyboardInterrupt:
            if journal and job.completed_line_count > 0:
                logger.info(
                    f"Stopped after {job.completed_line_count:,} lines. "
                    "Run the same command to resume"
                )
            raise
        with open_output(files.output) as output:
            for block in blocks:
                output.write(block)
                output.flush()
    return job


@dataclass(frozen=True)
class _InputFile(TextFile):
    """A text file whose path can be "-" for standard input."""

    @override
    def __iter__(self) -> Iterator[str]:
        if self.path != STANDARD_STREAM:
            return super().__iter__()
        return map(
            normalize_text,
            decode_lines(_open_input(STANDARD_STREAM), self, self.encoding, self.encoding_option),
        )

    @override
    def __str__(self) -> str:
        return _describe_input(self.path)


class _LineSource:
    """Plain text, with one sentence or paragraph on each line."""

    def __init__(self, config: DecodingConfig, files: TranslationFilesConfig) -> None:
        encodings = build_section(InputConfig, config.settings)
        self._with_score = files.with_score
        self._checks_format = files.src_format is None
        self._inputs = [_InputFile(files.src, encodings.src_encoding, "-src_encoding")]
        if config.tgt:
            self._inputs.append(_InputFile(config.tgt, encodings.tgt_encoding, "-tgt_encoding"))
        self._row_count: int | None = None
        if not any(is_stream(file.path) for file in self._inputs):
            # Counting also finds encoding and alignment errors before anything is translated.
            self._row_count = sum(1 for _ in read_aligned_lines(self._inputs))

    def translate_to_blocks(self, job: TranslationJob) -> Iterable[bytes]:
        """Return the output of each chunk. Without a journal, chunks are translated lazily."""
        rows: Iterable[Row | None] = self._read_rows()
        if self._row_count is None and job.journal is None:
            # The process at the other end of the pipes may wait for each translation.
            rows = mark_read_timeouts(self._read_rows())
        chunk_results = _report_lines(job.translate_chunks(rows, self._row_count), job.report)
        if job.journal:
            # Fill the journal first, so that the output file is opened only for a complete result.
            for _ in chunk_results:
                pass
            chunk_results = job.journal.read_all_chunks()
        return map(self._encode_chunk, chunk_results)

    def _read_rows(self) -> Iterator[Row]:
        """Yield the rows. The format of a pipe can be checked only now, on its first line."""
        for index, row in enumerate(read_aligned_lines(self._inputs)):
            if index == 0 and self._checks_format:
                check_plain_text(f"{row[0]}\n", str(self._inputs[0]))
            yield row

    def _encode_chunk(self, results: ChunkResults) -> bytes:
        lines = [self._format_line(hypothesis) for n_best in results for hypothesis in n_best]
        return "".join(lines).encode()

    def _format_line(self, hypothesis: Hypothesis) -> str:
        line = hypothesis.text
        if hypothesis.alignment is not None:
            line += DefaultTokens.ALIGNMENT_SEPARATOR + hypothesis.alignment
        if self._with_score:
            line += f"\t{hypothesis.score}"
        return f"{line}\n"


class _DocumentSource:
    """A structured document, which is written back in its own format."""

    def __init__(
        self, config: DecodingConfig, files: TranslationFilesConfig, format_name: str
    ) -> None:
        plain_text_options = {
            "n_best": config.n_best > 1,
            "with_score": files.with_score,
            "tgt": config.tgt,
            "report_align": config.report_align,
        }
        raise_if_errors(
            f"-{option} requires plain text, but {files.src} is read as {format_name.upper()}; "
            "pass -src_format text to read it as lines"
            for option, is_set in plain_text_options.items()
            if is_set
        )
        with _open_input(files.src) as file:
            data = file.read()
        encoding = config.settings["src_encoding"]
        self._document = parse_document(
            format_name, data, _describe_input(files.src), encoding, files.retranslate_fuzzy
        )
        self._needs_output_lines = files.segment_report is not None

    def translate_to_blocks(self, job: TranslationJob) -> Iterable[bytes]:
        """Return the translated document as a single block."""

        def translate_texts(texts: list[str]) -> list[Hypothesis]:
            rows = [(text,) for text in texts]
            hypotheses = []
            for _, results in job.translate_chunks(rows, len(rows)):
                hypotheses += [n_best[0] for n_best in results]
            return hypotheses

        document = self._document
        declared_language = document.target_language
        language = job.translator.target_language
        if declared_language and language and not is_same_language(declared_language, language):
            logger.warning(
                f"{document.name} declares the target language {declared_language}, "
                f"but the model translates into {language}"
            )
        document.prepare_passages(job.translator.splitter.language, language)
        job.passage_count = len(document.passages)
        translations = translate_passages(
            document.passages, translate_texts, job.translator.find_exact_match, language
        )
        numbered_warnings = [
            (passage.number, translation.warnings)
            for passage, translation in zip(document.passages, translations, strict=True)
        ]
        log_line_warnings(numbered_warnings, document.number_label)
        output = document.render_translations(translations, language)
        # Only the report's file has line numbers, and finding them can parse the output again.
        output_lines = [0] * len(translations)
        if self._needs_output_lines:
            output_lines = document.find_output_lines(output)
        for line, passage, translation in zip(
            output_lines, document.passages, translations, strict=True
        ):
            job.report.add_segment(SegmentResult(line, passage.text, translation, passage.context))
        return [output]


def _open_input(path: str) -> IO[bytes]:
    if path == STANDARD_STREAM:
        # Python aborts at exit if a thread is blocked on sys.stdin, so use a separate reader.
        return open(os.dup(sys.stdin.fileno()), "rb")
    return open(path, "rb")


def _describe_input(path: StrPath) -> str:
    return "standard input" if path == STANDARD_STREAM else str(path)


def _report_lines(
    chunks: Iterable[tuple[list[Row], ChunkResults]], report: SegmentReport
) -> Iterator[ChunkResults]:
    """Yield the results of each chunk, and log and report each line's best hypothesis."""
    first_line_number = 1
    output_line_number = 1
    for rows, results in chunks:
        warnings = [n_best[0].warnings for n_best in results]
        log_line_warnings(enumerate(warnings, first_line_number))
        first_line_number += len(results)
        for row, n_best in zip(rows, results, strict=True):
            report.add_segment(SegmentResult(output_line_number, row[0], n_best[0]))
            output_line_number += len(n_best)
        yield results
