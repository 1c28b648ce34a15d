"""The figures of the report, drawn from the contents of results.json."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from onmt_wr.experiments.cells import slugify
from onmt_wr.report.results import Results
from onmt_wr.report.tables import get_file_stem, get_main_metric, list_systems

STYLE: Any = {
    "text.parse_math": False,  # a system's name is text, even if it contains `$`
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_CURVE_TITLES = {
    "loss": "Training loss (unsmoothed)",
    "ppl": "Validation perplexity",
    "BLEU": "Validation BLEU",
}
_PLOT_HEIGHT_INCHES = 2.6
_LEGEND_ROW_INCHES = 0.2
_BAR_GROUP_WIDTH = 0.8


class NamedFigure(NamedTuple):
    file_stem: str
    figure: Figure


def _assign_colors(results: Results) -> dict[str, Any]:
    systems = list_systems(results)
    palette = (
        colormaps["tab10"] if len(systems) <= 10 else colormaps["turbo"].resampled(len(systems))
    )
    return {name: palette(index) for index, name in enumerate(systems)}


def _add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    """Put the legend under the plots, and enlarge the figure to contain it."""
    labels = [f" {name}" for name in handles]  # matplotlib hides a label that starts with `_`
    label_inches = 0.6 + 0.07 * max(map(len, labels), default=0)
    column_count = max(1, min(len(labels), int(figure.get_figwidth() / label_inches)))
    row_count = math.ceil(len(labels) / column_count)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * row_count)
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=column_count)


def draw_training_curves(results: Results) -> Iterator[NamedFigure]:
    """Yield a figure for each pair, with a line for each cell."""
    colors = _assign_colors(results)
    for pair in dict.fromkeys(test["pair"] for test in results["tests"]):
        cells = [
            cell for cell in results["cells"] if cell["pair"] == pair and cell["status"] == "done"
        ]
        keys = [key for key in _CURVE_TITLES if any(cell["curves"][key] for cell in cells)]
        plot_count = max(1, len(keys))
        figure = Figure((3.3 * plot_count, _PLOT_HEIGHT_INCHES))
        all_axes = figure.subplots(1, plot_count, squeeze=False)[0]
        handles = {}
        for axes, key in zip(all_axes, keys, strict=False):
            for cell in cells:
                if not cell["curves"][key]:
                    continue
                steps, values = zip(*cell["curves"][key], strict=True)
                marker = "" if key == "loss" else "."
                lines = axes.plot(
                    steps, values, linewidth=1, color=colors[cell["system"]], marker=marker
                )
                handles[cell["system"]] = lines[0]
            axes.set(title=f"{_CURVE_TITLES[key]}, {pair}", xlabel="Step")
            if key == "ppl":
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter(LogFormatter())
                axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        _add_legend(figure, handles)
        yield NamedFigure(slugify(f"curves.{pair}"), figure)


def draw_scores_by_length(results: Results, test: Results) -> NamedFigure:
    colors = _assign_colors(results)
    buckets = test["by_length"]
    figure = Figure((6.5, _PLOT_HEIGHT_INCHES))
    axes = figure.subplots()
    bar_width = _BAR_GROUP_WIDTH / len(test["seeds"])
    handles = {}
    for system_index, name in enumerate(test["seeds"]):
        offset = (system_index + 0.5) * bar_width - _BAR_GROUP_WIDTH / 2
        positions = [bucket_index + offset for bucket_index in range(len(buckets))]
        scores = [bucket["scores"][name] for bucket in buckets]
        label = f"{name} (degenerate)" if test["profiles"][name]["defects"] else name
        handles[label] = axes.bar(positions, scores, bar_width, color=colors[name])
    labels = [f"{bucket['words']}\nn = {bucket['sentences']:,}" for bucket in buckets]
    axes.set_xticks(range(len(buckets)), labels)
    axes.set(
        title=f"{test['pair']} {test['test']}", xlabel="Source words", ylabel=get_main_metric(test)
    )
    _add_legend(figure, handles)
    return NamedFigure(get_file_stem("length", test), figure)


def draw_sweeps(results: Results, test: Results) -> Iterator[NamedFigure]:
    """Yield a figure for each axis of the experiment, with a line per setting of the other axes."""
    metric = get_main_metric(test)
    scores = test["scores"][metric]
    cells_by_system = {
        cell["system"]: cell for cell in results["cells"] if cell["system"] in scores
    }
    for axis in results["cells"][0]["axes"]:
        points_by_label = defaultdict(list)
        for name, cell in cells_by_system.items():
            other_settings = [
                f"{key}={value}" for key, value in cell["axes"].items() if key != axis
            ]
            position = cell["axes"][axis]
            if type(position) not in (int, float):
                position = str(position)
            point = (position, scores[name]["mean"], scores[name]["deviation"] or 0)
            points_by_label[" ".join([cell["family"], *other_settings])].append(point)
        figure = Figure((4.5, _PLOT_HEIGHT_INCHES))
        axes = figure.subplots()
        handles = {}
        for label, points in points_by_label.items():
            positions, means, deviations = zip(*points, strict=True)
            handles[label] = axes.errorbar(positions, means, deviations, marker="o", capsize=3)
        axes.set(title=f"{test['pair']} {test['test']}", xlabel=axis, ylabel=metric)
        _add_legend(figure, handles)
        yield NamedFigure(get_file_stem(f"sweep.{axis}", test), figure)
