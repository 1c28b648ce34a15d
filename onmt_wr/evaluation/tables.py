"""Score tables, and their rendering as text, Markdown, LaTeX and CSV with escaped cells."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_wr.evaluation.latex import CellIndex, format_latex_table
from onmt_wr.evaluation.significance import METHOD_DESCRIPTION

# An underscore between two alphanumeric characters is not Markdown syntax.
_MARKDOWN_SYNTAX_PATTERN = re.compile(r"([\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_]))")
_SPREADSHEET_FORMULA_PATTERN = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER_PATTERN = re.compile(r"[+-]?\d+(\.\d+)?")


def _escape_markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX_PATTERN.sub(r"\\\1", text)


def _format_markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(_escape_markdown, cells)) + " |"


def _escape_spreadsheet_formula(text: str) -> str:
    if _SPREADSHEET_FORMULA_PATTERN.match(text) and not _NUMBER_PATTERN.fullmatch(text):
        return f"'{text}"
    return text


@dataclass
class Table:
    """A table of plain-text cells."""

    name: str  # The stem of its file names, and its LaTeX label.
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    method: str = ""  # Added to the LaTeX caption, which must be self-contained.
    latex_omitted_headings: tuple[
        str, ...
    ] = ()  # The headings of columns that LaTeX omits to fit the page.
    best_cells: set[CellIndex] = field(default_factory=set)  # The cells with the highest score.
    verdicts: dict[CellIndex, str] = field(default_factory=dict)  # "better" or "worse", by cell.

    def highlight_results(self, results: Mapping[CellIndex, Mapping[str, Any]]) -> None:
        """Flag the best score and the significant differences in a group of comparable cells.

        The score of degenerate output is never the best.
        """
        rounded_means = {
            index: round(result["mean"], 2)
            for index, result in results.items()
            if not result.get("degenerate")
        }
        if len(results) > 1 and rounded_means:
            best_mean = max(rounded_means.values())
            self.best_cells.update(
                index for index, mean in rounded_means.items() if mean == best_mean
            )
        for index, result in results.items():
            direction = result.get("verdict", "").partition(" ")[0]
            if direction in ("better", "worse"):
                self.verdicts[index] = direction

    def to_text(self) -> str:
        """Return the table as plain text with aligned columns."""
        rows = self._get_normalized_rows()
        column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = [cell.ljust(width) for cell, width in zip(row, column_widths, strict=True)]
            lines.append("  ".join(cells).rstrip())
        return "\n".join(lines)

    def to_markdown(self) -> str:
        """Return the table in GitHub Flavored Markdown."""
        header, *rows = self._get_normalized_rows()
        separator = "|---" * len(header) + "|"
        return "\n".join(
            [_format_markdown_row(header), separator, *map(_format_markdown_row, rows)]
        )

    def to_latex(self) -> str:
        """Return the table as a LaTeX float, without the columns that only other formats show."""
        column_indices = [
            index
            for index, heading in enumerate(self.header)
            if heading not in self.latex_omitted_headings
        ]
        rows = []
        for row in self._get_normalized_rows():
            rows.append([row[index] for index in column_indices])

        def remap_index(cell_index: CellIndex) -> CellIndex:
            row_index, column_index = cell_index
            return row_index, column_indices.index(column_index)

        title = f"{self.title}." if self.title else ""
        return format_latex_table(
            header=rows[0],
            rows=rows[1:],
            caption=" ".join(part for part in (title, self.note, self.method) if part),
            label=self.name,
            best_cells={remap_index(index) for index in self.best_cells},
            verdicts={remap_index(index): verdict for index, verdict in self.verdicts.items()},
        )

    def to_csv(self) -> str:
        """Return the table as CSV for spreadsheets.

        They need the byte-order mark to detect UTF-8, and the quotes to not split at semicolons.
        """
        buffer = io.StringIO()
        writer = csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for row in self._get_normalized_rows():
            writer.writerow(map(_escape_spreadsheet_formula, row))
        return "\ufeff" + buffer.getvalue().rstrip("\n")

    def _get_normalized_rows(self) -> list[list[str]]:
        """Return the header and the rows, with white space collapsed to single spaces."""
        normalized_rows = []
        for row in [self.header, *self.rows]:
            normalized_rows.append([" ".join(cell.split()) for cell in row])
        return normalized_rows


def format_mean_and_deviation(result: Mapping[str, Any]) -> str:
    """Format a result as "9.50 ± 0.10", or as "9.50" if it has one seed."""
    if result["deviation"] is None:
        return f"{result['mean']:.2f}"
    return f"{result['mean']:.2f} ± {result['deviation']:.2f}"


def describe_degenerate_systems(profiles: Mapping[str, Mapping[str, Any]]) -> str:
    """Return a sentence for each degenerate system, from serialized `OutputProfile`s."""
    return " ".join(
        f"The output of {system} is degenerate: {'; '.join(profile['defects'])}."
        for system, profile in profiles.items()
        if profile["defects"]
    )


def format_seed_note(results: Iterable[Mapping[str, Any]]) -> str:
    """Return the caption sentence that says whether the scores are averaged over seeds."""
    if any(result["deviation"] is not None for result in results):
        return "Mean ± standard deviation over seeds."
    return "One seed."


def format_method_note(signatures: Mapping[str, str], is_compared: bool) -> str:
    """Describe the metrics and, if `is_compared`, the significance test, for a caption."""
    signature_list = "; ".join(f"{metric}: {signature}" for metric, signature in signatures.items())
    description = f"sacreBLEU signatures: {signature_list}."
    if is_compared:
        description += f" {METHOD_DESCRIPTION}"
    return description


def _format_comparison_cells(result: Mapping[str, Any]) -> list[str]:
    gain = "" if result["gain"] is None else f"{result['gain']:+.2f}"
    p_value = "" if result["p"] is None else f"{result['p']:.3f}"
    return [gain, p_value, result["verdict"]]


def build_score_table(
    name: str, title: str, scores: Mapping[str, Mapping[str, Any]], signatures: Mapping[str, str]
) -> Table:
    """Build a table with a row per system and a column per metric.

    `scores[metric][system]` is a serialized `SystemResult`. The comparison with the baseline is
    shown for the first metric.
    """
    primary_metric = next(iter(scores))
    primary_results = scores[primary_metric]
    is_compared = any(result["gain"] is not None for result in primary_results.values())
    comparison_headings = (f"{primary_metric} gain", "p", "Verdict")

    header = ["System", "Seeds"]
    first_metric_column = len(header)
    header.extend(scores)
    if is_compared:
        header.extend(comparison_headings)
    rows = []
    for system, primary_result in primary_results.items():
        row = [system, str(len(primary_result["scores"]))]
        row.extend(format_mean_and_deviation(results[system]) for results in scores.values())
        if is_compared:
            row.extend(_format_comparison_cells(primary_result))
        rows.append(row)

    seed_note = format_seed_note(primary_results.values())
    method = f"{seed_note} {format_method_note(signatures, is_compared)}"
    table = Table(
        name, title, header, rows, method=method, latex_omitted_headings=comparison_headings
    )
    for column_index, results in enumerate(scores.values(), first_metric_column):
        table.highlight_results(
            {
                (row_index, column_index): results[system]
                for row_index, system in enumerate(primary_results)
            }
        )
    return table
