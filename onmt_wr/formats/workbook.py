"""Parser for Excel workbooks. openpyxl is slow to import, so it is imported on first use."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from onmt_wr.errors import format_unknown_name_error
from onmt_wr.formats.compression import MAX_COMPRESSION_RATIO, get_max_uncompressed_bytes
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.table import Table, TableRow

_ERROR_CELL_TYPE = "e"  # such as #N/A


def read_workbook(path: Path, sheet_name: str | None) -> list[Table]:
    """Return the sheet `sheet_name`, or by default every visible sheet that is not empty."""
    import openpyxl

    try:
        _check_uncompressed_size(path)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns about unsupported styles
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            tables = [
                Table(f'{path}, sheet "{sheet.title}"', _read_rows(sheet))
                for sheet in _select_sheets(workbook, sheet_name, path)
            ]
    except ReadError:
        raise
    except Exception as error:  # openpyxl propagates the errors of zipfile and its XML parsers
        raise ReadError(
            f"cannot read {path} as a workbook ({error}); save it as .xlsx, with no password"
        ) from None
    nonempty_tables = [table for table in tables if table.rows]
    return nonempty_tables or [Table(str(path), [])]


def _check_uncompressed_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    if uncompressed_bytes > get_max_uncompressed_bytes(path):
        raise ReadError(f"{path} expands to over {MAX_COMPRESSION_RATIO} times its size")


def _select_sheets(workbook: Any, sheet_name: str | None, path: Path) -> list[Any]:
    if sheet_name is None:
        return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sheet_name not in workbook.sheetnames:
        message = format_unknown_name_error("sheet", sheet_name, workbook.sheetnames)
        raise ReadError(f"{path}: {message}")
    return [workbook[sheet_name]]


def _read_rows(sheet: Any) -> list[TableRow]:
    """Return the rows that are not blank, padded to the same number of cells."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs declare dimensions that exclude rows
    rows = []
    for row_number, sheet_cells in enumerate(sheet.iter_rows(), 1):
        cells = []
        for cell in sheet_cells:
            if cell.value is None or cell.data_type == _ERROR_CELL_TYPE:
                cells.append("")
            else:
                cells.append(unescape(str(cell.value)))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append(TableRow(row_number, cells))

    column_count = max((len(row.cells) for row in rows), default=0)
    for row in rows:
        row.cells.extend([""] * (column_count - len(row.cells)))
    return rows
