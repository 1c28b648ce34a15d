"""Writing of report.html, and of its tables and figures as separate files."""

import base64
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.font_manager import get_font_names

from onmt_wr.evaluation.tables import Table
from onmt_wr.files import write_lines
from onmt_wr.report import figures, tables
from onmt_wr.report.results import Results

_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "PingFang SC",
    "Microsoft YaHei",
)


class _AssetWriter:
    """Saves tables and figures under an experiment's directory, and tracks their paths."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.relative_paths: set[str] = set()

    def _register_path(self, directory_name: str, file_name: str) -> Path:
        (self.root / directory_name).mkdir(exist_ok=True)
        self.relative_paths.add(f"{directory_name}/{file_name}")
        return self.root / directory_name / file_name

    def save_table(self, table: Table) -> Table:
        documents = {"md": table.to_markdown(), "tex": table.to_latex(), "csv": table.to_csv()}
        for extension, document in documents.items():
            write_lines(self._register_path("tables", f"{table.name}.{extension}"), [document])
        return table

    def save_figures(self, named_figures: Iterable[figures.NamedFigure]) -> list[dict[str, object]]:
        """Save each figure as PDF and PNG, and return the images for the page to embed."""
        images = []
        for file_stem, figure in named_figures:
            png_path = self._register_path("figures", f"{file_stem}.png")
            figure.savefig(self._register_path("figures", f"{file_stem}.pdf"))
            figure.savefig(png_path, dpi=200)
            data = base64.b64encode(png_path.read_bytes()).decode()
            images.append(
                {"name": file_stem, "data": data, "width": round(100 * figure.get_figwidth())}
            )
        return images

    def remove_stale_files(self) -> None:
        """Delete the files that the previous report wrote and this one did not."""
        manifest_path = self.root / ".report-files"
        previous_paths = manifest_path.read_text("utf-8").split() if manifest_path.exists() else []
        for relative_path in set(previous_paths) - self.relative_paths:
            for directory_name in ("tables", "figures"):
                (self.root / directory_name / Path(relative_path).name).unlink(missing_ok=True)
        write_lines(manifest_path, sorted(self.relative_paths))


def _save_assets(results: Results, writer: _AssetWriter) -> dict[str, Any]:
    """Save every table and figure, and return them as the variables of the template."""
    variables: dict[str, Any] = {
        "overview": None,
        "scores": [],
        "sweeps": [],
        "lengths": [],
        "cases": [],
    }
    if results["tests"]:
        variables["overview"] = writer.save_table(tables.build_overview_table(results))
    for test in results["tests"]:
        score_table = writer.save_table(tables.build_test_set_table(results, test))
        length_table = writer.save_table(tables.build_length_table(test))
        case_table = writer.save_table(tables.build_case_table(test))
        length_images = writer.save_figures([figures.draw_scores_by_length(results, test)])
        variables["scores"].append((score_table, test))
        variables["lengths"].append((length_table, length_images))
        variables["cases"].append((case_table, test))
        variables["sweeps"].extend(writer.save_figures(figures.draw_sweeps(results, test)))
    variables["settings"] = [
        writer.save_table(table) for table in tables.build_setting_tables(results)
    ]
    variables["curves"] = writer.save_figures(figures.draw_training_curves(results))
    variables["costs"] = writer.save_table(tables.build_time_table(results))
    return variables


def write_report(results: Results, root: Path) -> Path:
    """Write the report into the experiment's directory `root`, and return the page's path."""
    writer = _AssetWriter(root)
    installed_fonts = get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _CHINESE_FONTS if name in installed_fonts)]
    with matplotlib.rc_context(figures.STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show the name
        variables = _save_assets(results, writer)
    writer.remove_stale_files()
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    page_path = root / "report.html"
    write_lines(
        page_path, [environment.get_template("page.html").render(results=results, **variables)]
    )
    return page_path
