"""The tables of the report, built from the contents of results.json."""

import json
from collections import defaultdict
from statistics import mean
from typing import Any

from onmt_wr.evaluation.tables import (
    Table,
    build_score_table,
    describe_degenerate_systems,
    format_mean_and_deviation,
    format_method_note,
    format_seed_note,
)
from onmt_wr.experiments.cells import slugify
from onmt_wr.report.results import Results

Column = dict[str, dict[str, Any]]  # each system's result on one test set

_MAX_OVERVIEW_COLUMNS = 5
# Test sets with these suffixes overlap another one, so the mean over test sets excludes them.
_SUBSET_SUFFIXES = ("_unseen", "_half", "_whole")
_SIZE_KEYS_BY_HEADING = {
    "Pairs": "human_pairs",
    "Synthetic": "synthetic_pairs",
    "Parameters": "parameters",
}
_REPETITION_HEADING = "Repeated words, %"
_LENGTH_RATIO_HEADING = "Length ratio"
_SOURCE_COPY_LABEL = "Copy of the source"


def get_file_stem(kind: str, test: Results) -> str:
    return slugify(f"{kind}.{test['pair']}.{test['test']}")


def get_main_metric(test: Results) -> str:
    return next(iter(test["scores"]))


def list_systems(results: Results) -> list[str]:
    return list(dict.fromkeys(cell["system"] for cell in results["cells"]))


def _build_column(scores: dict[str, float]) -> Column:
    return {name: {"mean": score, "deviation": None} for name, score in scores.items()}


def _average_columns(columns: list[Column]) -> Column:
    """Return the mean of each system that is in all `columns`."""
    names = [name for name in columns[0] if all(name in column for column in columns)]
    return {
        name: {
            "mean": mean(column[name]["mean"] for column in columns),
            "deviation": None,
            "degenerate": any(column[name].get("degenerate") for column in columns),
        }
        for name in names
    }


def _build_overview_columns(results: Results) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    columns_by_test_name = defaultdict(list)
    for pair, published_means in results["published_means"].items():
        disjoint_columns = []
        for test in results["tests"]:
            if test["pair"] != pair:
                continue
            metric = get_main_metric(test)
            copy_scores = {_SOURCE_COPY_LABEL: test["source_copy"]["scores"][metric]}
            column = _build_column(copy_scores) | test["scores"][metric]
            heading = f"{pair} {test['test']}"
            columns[heading] = column
            columns[f"{heading}, published"] = _build_column(test["published"])
            columns_by_test_name[test["test"]].append(column)
            if not test["test"].endswith(_SUBSET_SUFFIXES):
                disjoint_columns.append(column)
        if len(disjoint_columns) > 1:
            columns[f"{pair} mean"] = _average_columns(disjoint_columns)
            columns[f"{pair} mean, published"] = _build_column(published_means)
    pair_count = len(results["published_means"])
    for test_name, test_columns in columns_by_test_name.items():
        if pair_count > 1 and len(test_columns) == pair_count:
            columns[f"All pairs, {test_name}"] = _average_columns(test_columns)
    return {heading: column for heading, column in columns.items() if column}


def _format_overview_cell(result: dict[str, Any]) -> str:
    text = format_mean_and_deviation(result)
    if result.get("degenerate"):
        return f"{text} (degenerate)"
    return text


def build_overview_table(results: Results) -> Table:
    """Return a row per system and a column per test set, transposed if too wide for a page."""
    columns = _build_overview_columns(results)
    systems = list_systems(results)
    header = ["System", *columns]
    rows = []
    for name in [*systems, _SOURCE_COPY_LABEL]:
        scores = [
            _format_overview_cell(column[name]) if name in column else ""
            for column in columns.values()
        ]
        rows.append([name, *scores])
    is_transposed = len(columns) > max(_MAX_OVERVIEW_COLUMNS, len(systems))
    if is_transposed:
        header, *rows = (list(row) for row in zip(["Test set", *columns], *rows, strict=True))

    metric = get_main_metric(results["tests"][0])
    note = format_seed_note(result for column in columns.values() for result in column.values())
    table = Table("overview", f"{metric} of every system", header, rows, note)
    for test_index, column in enumerate(columns.values()):
        results_by_position = {}
        for system_index, name in enumerate(systems):
            if name not in column:
                continue
            if is_transposed:
                results_by_position[test_index, system_index + 1] = column[name]
            else:
                results_by_position[system_index, test_index + 1] = column[name]
        table.highlight_results(results_by_position)
    signatures = dict.fromkeys(test["signatures"][metric] for test in results["tests"])
    table.method = format_method_note({metric: " and ".join(signatures)}, len(systems) > 1)
    return table


def _build_size_columns(results: Results, pair: str) -> dict[str, dict[str, str]]:
    """Return the text by heading and system. Cells of format 1 recorded no sizes."""
    columns = {}
    for heading, key in _SIZE_KEYS_BY_HEADING.items():
        column: dict[str, str] = {}
        for cell in results["cells"]:
            count = cell.get(key)
            if count and cell["pair"] == pair:
                text = f"{count / 1e6:.2f}M" if key == "parameters" else f"{count:,}"
                column.setdefault(cell["system"], text)
        if column:
            columns[heading] = column
    return columns


def build_test_set_table(results: Results, test: Results) -> Table:
    title = f"{test['pair']}, {test['corpus']} {test['test']} ({test['size']:,} sentences)"
    table = build_score_table(
        get_file_stem("scores", test), title, test["scores"], test["signatures"]
    )
    columns = _build_size_columns(results, test["pair"])
    columns[_LENGTH_RATIO_HEADING] = {
        name: f"{profile['length_ratio']:.2f}" for name, profile in test["profiles"].items()
    }
    columns[_REPETITION_HEADING] = {
        name: f"{rate:.2f}" for name, rate in test["repetition"].items()
    }
    for heading, column in columns.items():
        table.header.append(heading)
        for row in table.rows:
            row.append(column.get(row[0], ""))
    table.latex_omitted_headings += (_REPETITION_HEADING,)
    table.rows.append(_build_source_copy_row(test, table.header))
    notes = [describe_degenerate_systems(test["profiles"]), describe_overlap(test)]
    table.note = " ".join(note for note in notes if note)
    return table


def _build_source_copy_row(test: Results, header: list[str]) -> list[str]:
    source_copy = test["source_copy"]
    cells = {metric: f"{score:.2f}" for metric, score in source_copy["scores"].items()}
    cells[_LENGTH_RATIO_HEADING] = f"{source_copy['length_ratio']:.2f}"
    return [_SOURCE_COPY_LABEL, *(cells.get(heading, "") for heading in header[1:])]


def _format_setting(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def build_setting_tables(results: Results) -> list[Table]:
    """Tabulate the settings in which systems differ. Pairs with equal differences share a table."""
    differences_by_pair = results["setting_differences"]
    pair_groups = defaultdict(list)
    for pair, differences in differences_by_pair.items():
        if differences:
            pair_groups[json.dumps(differences)].append(pair)

    tables = []
    for pairs in pair_groups.values():
        differences = differences_by_pair[pairs[0]]
        systems = list(next(iter(differences.values())))
        rows = [
            [key, *map(_format_setting, values.values())] for key, values in differences.items()
        ]
        name = "settings"
        title = "Settings in which the systems differ"
        if len(pairs) < len(differences_by_pair):
            name = slugify(f"{name}.{pairs[0]}")
            title = f"{title}, {', '.join(pairs)}"
        tables.append(Table(name, title, ["Setting", *systems], rows))
    return tables


def describe_overlap(test: Results) -> str:
    """State how many test sentences occur in the training text. Empty if there are none."""
    sentences = []
    seen_counts = test.get("seen_by", {})
    if len(set(seen_counts.values())) > 1:
        listing = ", ".join(f"{count:,} for {system}" for system, count in seen_counts.items())
        sentences.append(f"Of these sentences, the training text holds {listing}.")
    elif test["seen"]:
        sentences.append(f"{test['seen']:,} of these sentences also occur in training.")
    for system, count in test.get("dropped_by", {}).items():
        if count:
            sentences.append(
                f"{count:,} were in a corpus added to {system}, and were dropped from it."
            )
    return " ".join(sentences)


def build_length_table(test: Results) -> Table:
    systems = list(test["seeds"])
    rows = []
    for bucket in test["by_length"]:
        scores = [f"{bucket['scores'][name]:.2f}" for name in systems]
        rows.append([bucket["words"], str(bucket["sentences"]), *scores])
    metric = get_main_metric(test)
    title = f"{metric} by source length, {test['pair']} {test['test']}"
    table = Table(
        get_file_stem("length", test), title, ["Source words", "Sentences", *systems], rows
    )
    table.method = format_method_note({metric: test["signatures"][metric]}, False)
    return table


def build_case_table(test: Results) -> Table:
    rows = []
    for case in test["cases"]:
        translations = ["".join(text for text, _ in spans) for spans in case["outputs"].values()]
        rows.append([str(case["line"]), case["source"], case["reference"], *translations])
    header = ["Line", "Source", "Reference", *test["seeds"]]
    return Table(get_file_stem("cases", test), f"{test['pair']} {test['test']}", header, rows)


def _format_hardware(hardware: dict[str, Any]) -> str:
    return hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} thread(s)"


def build_time_table(results: Results) -> Table:
    cells_by_variant = defaultdict(list)
    for cell in results["cells"]:
        if cell["status"] == "done":
            cells_by_variant[cell["pair"], cell["system"]].append(cell)
    rows = []
    for (pair, system), cells in cells_by_variant.items():
        steps = mean(cell["steps"] for cell in cells)
        minutes = mean(cell["seconds"] for cell in cells) / 60
        throughput = mean(cell["tokens_per_second"] for cell in cells)
        hardware = "; ".join(sorted({_format_hardware(cell["hardware"]) for cell in cells}))
        rows.append([pair, system, f"{steps:.0f}", f"{minutes:.1f}", f"{throughput:.0f}", hardware])
    header = ["Pair", "System", "Steps", "Minutes", "Target tokens a second", "Hardware"]
    note = "Means over seeds. The minutes include validation, and every stage."
    table = Table("time", "Training time and speed", header, rows, note)
    hardware_values = {row[-1] for row in rows}
    if len(hardware_values) == 1:  # a printed page has no room to repeat it in every row
        table.latex_omitted_headings = ("Hardware",)
        table.method = f"Hardware: {hardware_values.pop()}."
    return table
