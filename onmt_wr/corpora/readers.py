"""Dispatch from corpus files to the reader of their format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_wr.corpora.aligned_files import (
    align_files,
    build_file_error,
    parse_file_labels,
    select_files,
)
from onmt_wr.corpora.columns import select_columns
from onmt_wr.corpora.gettext import read_gettext
from onmt_wr.corpora.labels import has_reversed_pair_name
from onmt_wr.corpora.memories import read_tmx, read_xliff
from onmt_wr.corpora.sides import ReadResult, build_selection_error, match_languages, verify_scripts
from onmt_wr.errors import UserError
from onmt_wr.formats.delimited import read_csv, read_tsv
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.json_records import read_json_table
from onmt_wr.formats.table import Table
from onmt_wr.formats.workbook import read_workbook
from onmt_wr.text.lines import Row, TextFile

_SUFFIXES_BY_FORMAT = {
    "lines": (),
    "tsv": (".tsv", ".tab"),
    "csv": (".csv",),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),  # the last two get the advice to save as .xlsx
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "tmx": (".tmx",),
    "xliff": (".xlf", ".xlif", ".xliff", ".txlf", ".sdlxliff", ".mqxliff", ".mxliff"),
    "gettext": (".po", ".mo"),
    "seg": (".xml", ".sgm", ".sgml"),
    "tags": (),
}
CORPUS_FORMATS = tuple(_SUFFIXES_BY_FORMAT)
_MONOLINGUAL_FORMATS = ("lines", "seg", "tags")
_SHEET_ADVICE = "The workbook has several sheets: choose one with --sheet."


def detect_corpus_format(path: Path) -> str:
    """Return the name in `CORPUS_FORMATS` that the file name indicates."""
    for format_name, suffixes in _SUFFIXES_BY_FORMAT.items():
        if path.suffix.lower() in suffixes:
            return format_name
    return "tags" if ".tags." in path.name else "lines"


@dataclass
class CorpusReader:
    """Reads the sentence pairs of one language pair from files of any supported format.

    Attributes:
        languages: The source and target codes.
        format: One of `CORPUS_FORMATS`, or None to detect it from each file name.
        encodings: One encoding for both sides, or one for each.
        columns: The source and target columns, by heading or by number from 1.
        sheet: The sheet to read from a workbook.
        encoding_option: The option that decoding errors suggest, if the command has one.
    """

    languages: Sequence[str]
    format: str | None = None
    encodings: Sequence[str] = ("utf-8",)
    columns: Sequence[str] = ()
    sheet: str | None = None
    encoding_option: str | None = "--encoding"

    def read_files(self, paths: Sequence[Path], explicit_paths: bool) -> list[ReadResult]:
        """Read files that each contain both languages, or a source file and its references.

        Args:
            paths: The files.
            explicit_paths: Whether the user named each file, so that their order counts and all
                must be used. Otherwise they came from a directory or an archive.

        Raises:
            ReadError: For any invalid or ambiguous input. Only its `advice` suggests options.
        """
        try:
            return self._read_files(paths, explicit_paths)
        except ReadError:
            raise
        except UserError as error:  # from decoding or aligning lines
            raise ReadError(str(error)) from None

    def read_aligned_files(self, paths: Sequence[Path], format_name: str) -> list[Row]:
        """Read a source file and its reference files, in the order of `paths`."""
        files = [TextFile(paths[0], self.encodings[0], self.encoding_option)]
        files += [TextFile(path, self.encodings[-1], self.encoding_option) for path in paths[1:]]
        return align_files(files, format_name)

    def is_monolingual(self, path: Path) -> bool:
        """Return whether the format of `path` holds one language."""
        return self._get_format(path) in _MONOLINGUAL_FORMATS

    def _get_format(self, path: Path) -> str:
        if self.format:
            return self.format
        # A language code can also be a format's suffix, as `mo` is.
        if path.suffix[1:] in self.languages and ".tags." not in path.name:
            return "lines"
        return detect_corpus_format(path)

    def _read_files(self, paths: Sequence[Path], explicit_paths: bool) -> list[ReadResult]:
        monolingual_paths = []
        bilingual_paths = []
        for path in paths:
            format_name = self._get_format(path)
            is_single_table = len(paths) == 1 and format_name == "lines"  # it is read as TSV
            if format_name in _MONOLINGUAL_FORMATS and not is_single_table:
                monolingual_paths.append(path)
            else:
                bilingual_paths.append(path)

        labels = parse_file_labels(monolingual_paths, self.languages)
        named_sides = match_languages(labels, self.languages)
        if all(named_sides) and not explicit_paths:
            # Beside a file for each language, a .json file is metadata, such as corpus.json.
            bilingual_paths = [path for path in bilingual_paths if path.suffix != ".json"]
        if bilingual_paths and monolingual_paths and (explicit_paths or any(named_sides)):
            raise build_file_error("these files mix monolingual and bilingual formats", paths)

        if bilingual_paths:
            used_paths = bilingual_paths
            results = self._read_bilingual_files(used_paths)
        else:
            used_paths = self._order_monolingual_files(monolingual_paths, explicit_paths)
            rows = self.read_aligned_files(used_paths, self._get_format(used_paths[0]))
            results = [ReadResult("Line-aligned files", list(map(str, used_paths)), rows)]
            verify_scripts(results[0], self.languages)
        results[-1].notes += [f"skipped: {path}" for path in paths if path not in used_paths]
        return results

    def _order_monolingual_files(self, paths: Sequence[Path], explicit_paths: bool) -> list[Path]:
        """Return the source file, followed by each reference file."""
        if len(paths) < 2:
            raise ReadError(f"{paths[0]} contains one language: give the other language's file too")
        if explicit_paths and sorted(self.columns) == ["1", "2"]:
            first_paths = [paths[int(number) - 1] for number in self.columns]
            return [*first_paths, *paths[2:]]
        return select_files(paths, self.languages, explicit_paths)

    def _read_bilingual_files(self, paths: Sequence[Path]) -> list[ReadResult]:
        results = []
        catalogue_paths = [path for path in paths if self._get_format(path) == "gettext"]
        if catalogue_paths:
            results.append(read_gettext(catalogue_paths, self.languages))
            verify_scripts(results[0], self.languages)
        for path in paths:
            if self._get_format(path) == "gettext":
                continue
            for result in self._read_bilingual_file(path):
                self._check_side_order(result, path)
                results.append(result)
        return results

    def _check_side_order(self, result: ReadResult, path: Path) -> None:
        """Raise if the scripts, or the name of an unlabelled table, show swapped sides."""
        is_confirmed = verify_scripts(result, self.languages)
        if is_confirmed or not result.is_assigned_by_order:
            return
        if has_reversed_pair_name(path, self.languages):
            raise build_selection_error(
                f"{path}: its name has the languages in the opposite order to "
                f"{'-'.join(self.languages)}",
                result.build_candidates(result.rows[0]),
                "Choose the source and the target with --columns.",
            )

    def _read_bilingual_file(self, path: Path) -> list[ReadResult]:
        file = TextFile(path, self.encodings[0], self.encoding_option)
        match self._get_format(path):
            case "tmx":
                return [read_tmx(path, self.languages)]
            case "xliff":
                return [read_xliff(path, self.languages)]
            case "xlsx":
                return self._read_sheets(read_workbook(path, self.sheet))
            case "jsonl":
                table = read_json_table(file)
            case "csv":
                table = read_csv(file)
            case _:
                table = read_tsv(file)
        return [select_columns(table, self.languages, self.columns)]

    def _read_sheets(self, sheets: list[Table]) -> list[ReadResult]:
        """Read every sheet that has several columns."""
        used_sheets = [sheet for sheet in sheets if _has_several_columns(sheet)] or sheets
        has_several_sheets = len(used_sheets) > 1
        try:
            results = [select_columns(sheet, self.languages, self.columns) for sheet in used_sheets]
        except ReadError as error:
            if not has_several_sheets:
                raise
            raise ReadError(error.reason, f"{error.advice}\n{_SHEET_ADVICE}".strip()) from None
        for result in results:
            if has_several_sheets and result.is_assigned_by_order:
                raise ReadError(f"{result.name} does not name its languages", _SHEET_ADVICE)
        for sheet in sheets:
            if sheet not in used_sheets:
                results[-1].notes.append(f"skipped: {sheet.name}")
        return results


def _has_several_columns(table: Table) -> bool:
    return any(len(row.cells) > 1 for row in table.rows)
