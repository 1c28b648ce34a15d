"""Selection of the source and target columns of a table."""

from collections.abc import Sequence
from functools import cached_property

from onmt_wr.corpora.headers import (
    HEADER_SEARCH_ROWS,
    IDENTIFIER,
    MAX_CODE_CHARACTERS,
    Header,
    count_filled_cells,
    find_header,
    parse_row_labels,
)
from onmt_wr.corpora.labels import SOURCE, TARGET, Label, is_metadata_heading, parse_heading_label
from onmt_wr.corpora.sides import (
    Candidate,
    ReadResult,
    assign_sides,
    build_selection_error,
    format_sample,
    match_languages,
)
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.table import Table
from onmt_wr.text.lines import Row, normalize_text

_SAMPLE_ROWS = 1000
_LANGUAGE_FIELD_SAMPLE_CELLS = 99
_IDENTIFIER_PREFIX_CHARACTERS = 200
_MIN_IDENTIFIER_FRACTION = 0.9
_CATEGORY_PREFIX_CHARACTERS = 20
_MIN_CELLS_PER_CATEGORY = 20
_COLUMNS_ADVICE = "Choose the source and the target with --columns, by heading or by number."


def select_columns(table: Table, languages: Sequence[str], columns: Sequence[str]) -> ReadResult:
    """Return the pairs of `table`.

    Args:
        table: The parsed file or sheet.
        languages: The source and target codes.
        columns: Two headings or two numbers from 1. If it is empty, the columns are detected.
    """
    if not table.rows:
        raise ReadError(f"{table.name} is empty")
    layout = _TableLayout(table, languages, columns)
    layout.check_shape()

    if columns:
        selected_columns = layout.resolve_requested_columns()
        is_assigned_by_order = False
    else:
        labels = layout.label_text_columns()
        selected_columns = layout.detect_columns(labels)
        is_assigned_by_order = not any(labels[column].language for column in selected_columns)

    rows = [_extract_row(row.cells, selected_columns) for row in layout.body]
    origins = [layout.describe_column(column) for column in selected_columns]
    notes = [f"skipped as a title: {format_sample(title)}" for title in layout.get_titles()]
    return ReadResult(table.name, origins, rows, notes, is_assigned_by_order)


class _TableLayout:
    """The header and the body of a table, and what each column contains."""

    def __init__(self, table: Table, languages: Sequence[str], columns: Sequence[str]) -> None:
        self.table = table
        self.languages = tuple(languages)
        self.requested_columns = columns
        self.selects_by_heading = not all(name.isdecimal() for name in columns)
        self.first_rows = [
            list(map(normalize_text, row.cells)) for row in table.rows[:HEADER_SEARCH_ROWS]
        ]

        if table.has_header:
            header = Header(self.first_rows[0], body_start=1)
        else:
            required_headings = columns if self.selects_by_heading else ()
            header = find_header(self.first_rows, self.languages, required_headings)
        self.headings = header.headings
        self.body_start = header.body_start
        self.body = table.rows[self.body_start :]
        if self.headings:  # concatenated files repeat the header
            header_cells = table.rows[self.body_start - 1].cells
            self.body = [row for row in self.body if row.cells != header_cells]
        self.column_count = len(self.headings or self.first_rows[self.body_start])

    @cached_property
    def column_samples(self) -> list[list[str]]:
        """The non-empty cells of each column, in evenly spaced rows."""
        stride = len(self.body) // _SAMPLE_ROWS + 1
        samples: list[list[str]] = [[] for _ in range(self.column_count)]
        for row in self.body[::stride]:
            for sample, cell in zip(samples, row.cells, strict=False):
                text = normalize_text(cell)
                if text:
                    sample.append(text)
        return samples

    def get_titles(self) -> list[str]:
        """Return the text of the rows above the header, or above the body if there is none."""
        title_count = self.body_start - 1 if self.headings else self.body_start
        return [" ".join(cells).strip() for cells in self.first_rows[:title_count]]

    def describe_column(self, column: int) -> str:
        heading = self._get_heading(column)
        if heading:
            return f'column {column + 1} "{format_sample(heading)}"'
        return f"column {column + 1}"

    def check_shape(self) -> None:
        """Raise unless there are at least two columns, and every row of the body fits them."""
        name = self.table.name
        if not self.body:
            raise ReadError(f"{name} has a header and no text")
        if self.column_count < 2:
            raise ReadError(
                f"{name} has one column",
                "Separate the languages with a tab, give one file for each language, "
                "or specify the format with --format.",
            )
        for line_number, cells in self.body:
            if len(cells) == self.column_count:
                continue
            is_too_long = count_filled_cells(cells[self.column_count :]) > 0
            is_too_short = len(cells) < self.column_count and not self.table.allows_short_rows
            if is_too_long or is_too_short:
                raise ReadError(
                    f"{name}, line {line_number}: {len(cells)} columns, "
                    f"but the first row has {self.column_count}"
                )

    def resolve_requested_columns(self) -> list[int]:
        """Return the indices of the two columns that `--columns` names."""
        headings = [heading.lower() for heading in self.headings]
        columns = []
        for name in self.requested_columns:
            if self.selects_by_heading and headings.count(name.lower()) == 1:
                columns.append(headings.index(name.lower()))
            elif name.isdecimal() and 1 <= int(name) <= self.column_count:
                columns.append(int(name) - 1)
        if len(set(columns)) < 2:
            requested = " ".join(self.requested_columns)
            raise self._build_error(f"--columns {requested} does not name two different columns")
        return columns

    def label_text_columns(self) -> dict[int, Label]:
        """Return the label of each column that may contain sentences."""
        labels = parse_row_labels(self.headings or [""] * self.column_count, self.languages)
        language_by_side = {}
        language_field_by_side = {}
        for column, label in labels.items():
            code = self._read_language_field(column) if label.is_language_field else ""
            if code:
                language_by_side[label.side] = code
                language_field_by_side[label.side] = column

        matches = match_languages(labels, self.languages)
        text_labels = {}
        for column, label in labels.items():
            if column in language_field_by_side.values():
                continue
            names_language = column in matches.source or column in matches.target
            if self._may_contain_text(column, label, names_language):
                language = label.language or language_by_side.get(label.side, "")
                text_labels[column] = label._replace(language=language)
        return {
            column: label
            for column, label in text_labels.items()
            if not self._is_row_id_column(column, text_labels)
        }

    def detect_columns(self, labels: dict[int, Label]) -> list[int]:
        """Return the indices of the source column and the target column among `labels`."""
        sides = assign_sides(labels, self.languages, use_order=True)
        if len(sides.source) != 1 or len(sides.target) != 1 or sides.source == sides.target:
            raise self._build_error(f"cannot tell which columns are {' and '.join(self.languages)}")
        columns = sides.source + sides.target

        if self._is_swapped_by_short_word(columns, labels):
            raise self._build_error("cannot tell whether the first row is a header")
        if not self.headings:
            for row, cells in zip(self.table.rows, self.first_rows, strict=False):
                row_sides = match_languages(parse_row_labels(cells, self.languages), self.languages)
                if all(row_sides) and row_sides != sides:
                    raise self._build_error(
                        f"cannot tell whether line {row.line_number} ({', '.join(cells)}) "
                        "is the header"
                    )
        return columns

    def _get_heading(self, column: int) -> str:
        return self.headings[column] if self.headings else ""

    def _read_language_field(self, column: int) -> str:
        """Return the code in a column such as `src_lang`, or "" if its cells are not codes."""
        sample = self.column_samples[column][:_LANGUAGE_FIELD_SAMPLE_CELLS]
        codes = {parse_heading_label(cell, self.languages).language for cell in sample}
        if not codes or "" in codes:
            return ""
        values = {row.cells[column].strip() for row in self.body if column < len(row.cells)}
        if len(values - {""}) > 1:
            raise self._build_error(f"{self.describe_column(column)} names several languages")
        return codes.pop()

    def _may_contain_text(self, column: int, label: Label, names_language: bool) -> bool:
        sample = self.column_samples[column]
        heading = self._get_heading(column)
        if not sample:
            return False
        if not names_language and is_metadata_heading(heading):
            return False
        # "id" is both the code of Indonesian and the usual heading of row identifiers.
        if (names_language or label.side is not None) and heading.lower() != "id":
            return True
        if _are_identifiers(sample):
            return False
        return self.column_count <= 2 or not _are_categorical(sample)

    def _is_row_id_column(self, column: int, text_labels: dict[int, Label]) -> bool:
        """Return whether an "id" column is not Indonesian, because other columns match better."""
        if self._get_heading(column).lower() != "id" or len(text_labels) < 3:
            return False
        other_labels = {index: label for index, label in text_labels.items() if index != column}
        if all(match_languages(other_labels, self.languages)):
            return True
        if {label.side for label in other_labels.values()} >= {SOURCE, TARGET}:
            return True
        has_single_words = not any(" " in cell for cell in self.column_samples[column])
        return has_single_words and any(not label.language for label in other_labels.values())

    def _is_swapped_by_short_word(self, columns: list[int], labels: dict[int, Label]) -> bool:
        """Return whether the only reason to swap two columns is a cell that resembles a code.

        In a glossary, a first row such as "en, in" may be two words and not a header.
        """
        if self.column_count != 2 or columns[SOURCE] < columns[TARGET]:
            return False
        named_columns = [column for column in columns if labels[column].language]
        unnamed_columns = [column for column in columns if not labels[column].language]
        if len(named_columns) != 1:
            return False
        is_short = len(self.headings[named_columns[0]]) <= MAX_CODE_CHARACTERS
        return is_short and not labels[unnamed_columns[0]].is_generic

    def _build_error(self, reason: str) -> ReadError:
        candidates = [
            Candidate(self.describe_column(column), sample[0] if sample else "")
            for column, sample in enumerate(self.column_samples)
        ]
        return build_selection_error(f"{self.table.name}: {reason}", candidates, _COLUMNS_ADVICE)


def _extract_row(cells: Sequence[str], columns: Sequence[int]) -> Row:
    return tuple(normalize_text(cells[column]) if column < len(cells) else "" for column in columns)


def _are_identifiers(cells: Sequence[str]) -> bool:
    identifier_count = sum(
        1 for cell in cells if IDENTIFIER.fullmatch(cell[:_IDENTIFIER_PREFIX_CHARACTERS])
    )
    return identifier_count > _MIN_IDENTIFIER_FRACTION * len(cells)


def _are_categorical(cells: Sequence[str]) -> bool:
    """Return whether `cells` repeat a few values, as attributions, domains and dates do."""
    category_count = len({cell[:_CATEGORY_PREFIX_CHARACTERS] for cell in cells})
    return len(cells) > 1 and category_count <= max(1, len(cells) // _MIN_CELLS_PER_CATEGORY)
