"""The result type of the parsers for TSV, CSV, workbooks and JSON records."""

from dataclasses import dataclass
from typing import NamedTuple


class TableRow(NamedTuple):
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Rows of text cells.

    Attributes:
        name: The file, and the sheet if there is one, for messages.
        rows: The rows that are not blank.
        has_header: Whether the format guarantees that the first row is a header.
        allows_short_rows: Whether a row may omit its last cells.
    """

    name: str
    rows: list[TableRow]
    has_header: bool = False
    allows_short_rows: bool = True
