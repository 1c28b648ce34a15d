"""Parsers for TSV and CSV."""

import csv
import re
from collections import Counter
from contextlib import suppress

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.table import Table, TableRow
from onmt_wr.text.lines import TextFile

_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_ADJACENT_QUOTATIONS = re.compile(r'"[^"]*[.!?。！？]""[^"\s][^"]*"')  # such as "Yes?""No."
_SEPARATOR_DECLARATION = re.compile(r"sep=(.)\s*")  # Excel's optional first line
_MAX_LINES_PER_ROW = 20
_WIDTH_SAMPLE_LINES = 1000
_DELIMITER_SAMPLE_LINES = 200
# Spreadsheets write CSV with semicolons in locales whose decimal separator is a comma.
_CSV_DELIMITERS = "\t;,"


def read_tsv(file: TextFile) -> Table:
    """Parse tab-separated values, with or without spreadsheet quoting."""
    return Table(str(file), _parse_tsv(list(file.read_raw_lines())))


def read_csv(file: TextFile) -> Table:
    """Parse CSV whose delimiter is a comma, a semicolon, a tab, or declared by `sep=`."""
    try:
        rows = _parse_csv(list(file.read_raw_lines()))
    except csv.Error as error:
        raise ReadError(f"{file}: {error}") from None
    return Table(str(file), rows, allows_short_rows=False)


def _parse_csv(lines: list[str]) -> list[TableRow]:
    if not lines:
        return []
    declaration = _SEPARATOR_DECLARATION.fullmatch(lines[0])
    if declaration:
        # An empty line replaces the declaration, so that line numbers stay correct.
        return _parse_strictly(["", *lines[1:]], declaration[1])
    sample_lines = lines[:_DELIMITER_SAMPLE_LINES]
    delimiter = max(
        _CSV_DELIMITERS, key=lambda candidate: _count_consistent_rows(sample_lines, candidate)
    )
    if delimiter == "\t":
        return _parse_tsv(lines)
    return _parse_strictly(lines, delimiter)


def _count_consistent_rows(lines: list[str], delimiter: str) -> int:
    """Count the rows that have the most frequent column count above 1."""
    rows = csv.reader(lines, delimiter=delimiter)
    width_counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(width_counts.values(), default=0)


def _parse_strictly(lines: list[str], delimiter: str) -> list[TableRow]:
    """Parse with CSV quoting rules. Raises `csv.Error` with the line number."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        return [TableRow(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise csv.Error(f"line {reader.line_num}: {error}") from None


def _parse_tsv(lines: list[str]) -> list[TableRow]:
    """Parse TSV. Corpora write quotes literally, spreadsheets escape them, and some files mix."""
    rows = _split_tsv_rows(lines)
    cells_with_quotes = [cell.strip() for row in rows for cell in row.cells if '"' in cell]
    if not cells_with_quotes:
        return rows

    if not _has_constant_width(rows):  # a quoted cell may contain a tab
        with suppress(csv.Error):
            strict_rows = _parse_strictly(lines, "\t")
            if (
                len(strict_rows) == len(rows)
                and _has_constant_width(strict_rows)
                and len(strict_rows[0].cells) > 1
            ):
                return strict_rows

    cell_count = sum(len(row.cells) for row in rows)
    is_spreadsheet_export = all(map(_QUOTED_CELL.fullmatch, cells_with_quotes)) and (
        any(map(_requires_quoting, cells_with_quotes)) or len(cells_with_quotes) == cell_count
    )
    unquoted_rows = []
    for row in rows:
        cells = [_unquote_cell(cell.strip(), is_spreadsheet_export) for cell in row.cells]
        if any(cells):
            unquoted_rows.append(TableRow(row.line_number, cells))
    return unquoted_rows


def _has_constant_width(rows: list[TableRow]) -> bool:
    return len({len(row.cells) for row in rows}) == 1


def _requires_quoting(cell: str) -> bool:
    """Return whether `cell` contains a line break or an escaped quote."""
    return "\n" in cell or ('""' in cell and not _ADJACENT_QUOTATIONS.fullmatch(cell))


def _unquote_cell(cell: str, is_spreadsheet_export: bool) -> str:
    if _QUOTED_CELL.fullmatch(cell) and (is_spreadsheet_export or _requires_quoting(cell)):
        return cell[1:-1].replace('""', '"')
    return cell


def _split_tsv_rows(lines: list[str]) -> list[TableRow]:
    """Split at tabs, and join the lines of multi-line cells. Quotes are not removed."""
    width_counts = Counter(
        line.count("\t") + 1 for line in lines[:_WIDTH_SAMPLE_LINES] if "\t" in line
    )
    column_count = max(width_counts, key=lambda width: (width_counts[width], width), default=1)
    rows = []
    start = 0
    while start < len(lines):
        end = start + _count_row_lines(lines, start, column_count)
        if lines[start].strip():
            rows.append(TableRow(start + 1, _split_cells("".join(lines[start:end]))))
        start = end
    return rows


def _split_cells(line: str) -> list[str]:
    return line.rstrip("\r\n").split("\t")


def _count_row_lines(lines: list[str], start: int, column_count: int) -> int:
    """Count the lines of the row at `start`: more than 1 if a quoted cell has line breaks."""
    row_text = lines[start]
    if '"' not in row_text:
        return 1
    last_cell = _split_cells(row_text)[-1]
    has_open_quote = last_cell.startswith('"') and last_cell.count('"') % 2 == 1
    if not has_open_quote:
        return 1
    for line_count, line in enumerate(lines[start + 1 : start + _MAX_LINES_PER_ROW], 2):
        row_text += line
        cells = _split_cells(row_text)
        if len(cells) > column_count:
            break
        multiline_cells = [cell for cell in cells if "\n" in cell]
        if len(cells) == column_count and all(map(_QUOTED_CELL.fullmatch, multiline_cells)):
            return line_count
    return 1
