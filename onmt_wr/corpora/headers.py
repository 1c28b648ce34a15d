"""Detection of a table's header row."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from onmt_wr.corpora.labels import Label, is_metadata_heading, parse_heading_label
from onmt_wr.corpora.sides import match_languages
from onmt_wr.text.languages import is_same_language
from onmt_wr.text.scripts import get_character_script

HEADER_SEARCH_ROWS = 10  # title rows may precede the header
# A cell with no letters, a timestamp, or one word with a digit or an inner separator, such as
# S0001, menu.open or a URL.
IDENTIFIER = re.compile(r"[\W\d_]*|(?=[!-~]+$)\S*(\d|\w[_./]+\w)\S*|[\d\s:./-]+[APZ]M?")
MAX_CODE_CHARACTERS = 3
_MAX_WORDS_PER_HEADING = 4
_DIGIT = re.compile(r"\d")


class Header(NamedTuple):
    headings: list[str]  # empty if the table has no header
    body_start: int  # the index of the first row of text


def find_header(
    first_rows: Sequence[list[str]], languages: tuple[str, ...], required_headings: Sequence[str]
) -> Header:
    """Find the header among the first rows of a table.

    A row that has all of `required_headings` is preferred. Without a header, the body starts at
    the first row that has several cells.
    """
    if required_headings:
        required = {heading.lower() for heading in required_headings}
        for index, cells in enumerate(first_rows):
            if required <= {cell.lower() for cell in cells}:
                return Header(cells, index + 1)

    # Only titles can precede the header, and a title has fewer non-empty cells.
    max_filled_count = 1
    for index, cells in enumerate(first_rows):
        filled_count = count_filled_cells(cells)
        if filled_count > max_filled_count:
            if _is_header_row(cells, first_rows[index + 1 :], languages):
                return Header(cells, index + 1)
            max_filled_count = filled_count

    body_start = next((index for index, cells in enumerate(first_rows) if len(cells) > 1), 0)
    return Header([], body_start)


def parse_row_labels(cells: Sequence[str], languages: tuple[str, ...]) -> dict[int, Label]:
    """Return the label of each column, if `cells` is read as a header."""
    return {column: parse_heading_label(cell, languages) for column, cell in enumerate(cells)}


def count_filled_cells(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_recognized(label: Label) -> bool:
    return bool(label.language) or label.is_generic


def _is_term_pair(
    cells: Sequence[str], labels: dict[int, Label], languages: tuple[str, ...]
) -> bool:
    """Return whether two cells are a term and its translation, although one resembles a heading.

    The headings of a header mean different things, and a translation means the same as its term.
    """
    first, second = labels.values()
    if _is_recognized(first) and _is_recognized(second):
        if first.side != second.side or _DIGIT.search("".join(cells)):
            return False
        if not first.language and not second.language:
            return True  # such as "Source, Sumber"
        # Such as "Chinese, 中文", unless the pair is two varieties of one language.
        return is_same_language(first.language, second.language) and not is_same_language(
            *languages
        )

    if not all(cells):
        return False
    # Only one heading is recognized. A header is in one script, and spells both languages alike.
    first_script, second_script = map(_get_first_script, cells)
    if first_script != second_script:
        return True
    if any(map(is_metadata_heading, cells)):
        return False
    sides = match_languages(labels, languages)
    is_in_pair_order = sides.source == [0] or sides.target == [1]
    recognized_cell = cells[0] if _is_recognized(first) else cells[1]
    return is_in_pair_order and len(recognized_cell) <= MAX_CODE_CHARACTERS


def _get_first_script(text: str) -> str:
    return next(filter(None, map(get_character_script, text)), "")


def _is_header_row(
    cells: Sequence[str], following_rows: Sequence[Sequence[str]], languages: tuple[str, ...]
) -> bool:
    labels = {}
    has_identifier_heading = False
    for column, cell in enumerate(cells):
        values = [row[column] for row in following_rows if column < len(row) and row[column]]
        # A word that the next row repeats is a value, as in "eng, deu, Hello, Hallo".
        if not values or values[0] != cell:
            labels[column] = parse_heading_label(cell, languages)
        # A word above a column of identifiers can only be a heading.
        is_word = not cell or not IDENTIFIER.fullmatch(cell)
        if is_word and len(values) > 1 and all(map(IDENTIFIER.fullmatch, values)):
            has_identifier_heading = True

    if len(cells) == len(labels) == 2 and _is_term_pair(cells, labels, languages):
        return False
    recognized_count = sum(map(_is_recognized, labels.values()))
    if recognized_count > 1:
        return True
    if any(len(cell.split()) > _MAX_WORDS_PER_HEADING for cell in cells):
        return False
    if has_identifier_heading and len(cells) > 2:
        return True
    return any(match_languages(labels, languages))
