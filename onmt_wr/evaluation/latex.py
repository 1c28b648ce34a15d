"""Rendering of a table as a LaTeX float that requires only the booktabs package."""

import re
from collections.abc import Collection, Mapping, Sequence

CellIndex = tuple[int, int]  # (row, column). Row 0 is the first row below the header.
_ESCAPE_TABLE = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        # Metric signatures and URLs contain no spaces, so they need other line break positions.
        "|": r"\textbar{}\allowbreak{}",
        "/": r"/\allowbreak{}",
        # At the start of a row, these would be parsed as arguments of the preceding \\.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
    }
)
_NUMBER_OR_EMPTY_PATTERN = re.compile(r"[+-]?[\d,]+(\.\d+)?[kM]?( ± [\d.]+)?|")
_ARROW_BY_VERDICT = {"better": r"\uparrow", "worse": r"\downarrow"}
_ARROW_LEGEND = r"$\uparrow$ and $\downarrow$ mark significant differences from the baseline."
_MAX_UNWRAPPED_CHARACTERS = 40  # A column with a longer cell is wrapped.
_WRAPPED_COLUMNS_WIDTH = 0.85  # The fraction of \linewidth that all wrapped columns share.


def _escape_text(text: str) -> str:
    return text.translate(_ESCAPE_TABLE)


def _format_cell(text: str, is_best: bool, verdict: str | None) -> str:
    """Format a cell. Non-extended bold and zero-width arrows keep a column's digits aligned."""
    if text.startswith("-") and _NUMBER_OR_EMPTY_PATTERN.fullmatch(text):
        latex = f"$-${_escape_text(text[1:])}"
    else:
        latex = _escape_text(text)
    if is_best:
        latex = rf"{{\fontseries{{b}}\selectfont {latex}}}"
    if verdict:
        latex += rf"\rlap{{$^{{{_ARROW_BY_VERDICT[verdict]}}}$}}"
    return latex


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _needs_wrapping(column: Sequence[str]) -> bool:
    return any(len(cell) > _MAX_UNWRAPPED_CHARACTERS for cell in column)


def _format_column_specification(rows: Sequence[Sequence[str]], column_count: int) -> str:
    """Return the argument of `tabular`: numbers are right-aligned, and long text is wrapped."""
    columns = []
    for column_index in range(column_count):
        columns.append([row[column_index] for row in rows])
    wrapped_column_count = sum(_needs_wrapping(column) for column in columns)

    specification = ""
    for column_index, column in enumerate(columns):
        if column_index > 0 and all(map(_NUMBER_OR_EMPTY_PATTERN.fullmatch, column)):
            specification += "r"
        elif _needs_wrapping(column):
            width = _WRAPPED_COLUMNS_WIDTH / wrapped_column_count
            specification += rf"p{{\dimexpr {width:.3f}\linewidth-2\tabcolsep}}"
        else:
            specification += "l"
    return specification


def format_latex_table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    caption: str,
    label: str,
    best_cells: Collection[CellIndex],
    verdicts: Mapping[CellIndex, str],
) -> str:
    """Return a `table*` environment. Each value of `verdicts` is "better" or "worse"."""
    body_lines = []
    for row_index, row in enumerate(rows):
        cells = []
        for column_index, text in enumerate(row):
            cell_index = (row_index, column_index)
            cells.append(_format_cell(text, cell_index in best_cells, verdicts.get(cell_index)))
        body_lines.append(_format_row(cells))

    if best_cells:
        caption += " The best score is in bold."
    caption = _escape_text(caption.strip())
    if verdicts:
        caption += f" {_ARROW_LEGEND}"
    label = re.sub("[^A-Za-z0-9]+", "-", label or "scores")
    return "\n".join(
        [
            r"\begin{table*}[t]",
            r"\centering\small",
            rf"\begin{{tabular}}{{{_format_column_specification(rows, len(header))}}}",
            r"\toprule",
            _format_row([_escape_text(heading) for heading in header]),
            r"\midrule",
            *body_lines,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{label}}}",
            r"\end{table*}",
        ]
    )
