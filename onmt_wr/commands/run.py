"""`onmt_wr run` and `onmt_wr report`."""

import argparse
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from onmt_wr.commands.arguments import add_subcommand, make_bounded_number_type
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.files import write_json

if TYPE_CHECKING:
    from onmt_wr.experiments.experiment import Experiment

_PRINTED_CASE_COUNT = 3


def _parse_assignment(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    error = argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE, with the value in YAML")
    if not key or not separator:
        raise error
    try:
        return key, yaml.safe_load(value)
    except yaml.YAMLError:
        raise error from None


def _print_labeled_lines(lines_by_label: dict[str, str]) -> None:
    width = max(map(len, lines_by_label))
    print()
    for label, line in lines_by_label.items():
        print(f"{label:{width}}  {line}")


def _write_and_print_report(experiment: "Experiment") -> None:
    from onmt_wr.report import page, tables
    from onmt_wr.report.results import collect_results

    results = collect_results(experiment)
    write_json(experiment.root / "results.json", results)
    page_path = page.write_report(results, experiment.root)
    if results["tests"]:
        cases = tables.build_case_table(results["tests"][0])
        for row in cases.rows[:_PRINTED_CASE_COUNT]:
            _print_labeled_lines(dict(zip(cases.header[1:], row[1:], strict=True)))
    for test in results["tests"]:
        table = tables.build_test_set_table(results, test)
        print("", table.title, table.to_text(), sep="\n")
        if table.note:
            print(table.note)
    print("", results["verdict"], f"The report is {page_path}", sep="\n")


def _print_examples(experiment: "Experiment") -> None:
    from onmt_wr.experiments.examples import translate_examples

    print("\nNew sentences:")
    for lines_by_label in translate_examples(experiment):
        _print_labeled_lines(lines_by_label)


def run_experiment(arguments: Namespace) -> None:
    """Train, translate and score an experiment's cells, and write its report."""
    from onmt_wr.experiments.builder import build_experiment
    from onmt_wr.experiments.scheduler import run_cells
    from onmt_wr.experiments.spec import ExperimentOverrides

    settings = dict(arguments.set)
    if arguments.extra:
        settings["extra_corpora"] = arguments.extra
    overrides = ExperimentOverrides(
        size=arguments.size,
        corpus=arguments.corpus,
        local_source_paths=arguments.local_source_paths,
        pairs=arguments.pairs,
        seeds=arguments.seeds,
        systems=arguments.systems,
        settings=settings,
    )
    root = arguments.out or Path("runs", arguments.experiment.stem)
    experiment = build_experiment(arguments.experiment, overrides, root, arguments.dry_run)
    cells = experiment.cells
    if arguments.dry_run:
        for index, cell in enumerate(cells):
            print(f"{index:3}  {cell.label}: {cell.read_status()}")
        return
    if arguments.cell is not None:
        if arguments.cell >= len(cells):
            raise UserError(f"--cell is {arguments.cell}, and must be from 0 to {len(cells) - 1}")
        cells = [cells[arguments.cell]]
    experiment.save()
    run_cells(cells, arguments.jobs)
    if arguments.cell is None:
        _write_and_print_report(experiment)
        if experiment.spec.examples:
            _print_examples(experiment)
    raise_if_errors(
        f"{cell.label} failed; see {cell.log_path}"
        for cell in cells
        if cell.read_status() != "done"
    )


def rebuild_report(arguments: Namespace) -> None:
    """Score an experiment's finished cells again, and rebuild its report."""
    from onmt_wr.experiments.experiment import Experiment

    _write_and_print_report(Experiment.load(arguments.directory))


def add_subcommands(commands: Any) -> None:
    parser = add_subcommand(commands, "run", run_experiment)
    parser.add_argument("experiment", type=Path, help="an experiment file, or one recipe")
    parser.add_argument(
        "--size",
        choices=["paper", "cpu"],
        default="paper",
        help="cpu applies the file's `cpu` section",
    )
    parser.add_argument("--corpus", help="a name in the catalogue, or a directory")
    parser.add_argument(
        "--from",
        dest="local_source_paths",
        metavar="PATH",
        type=Path,
        nargs="+",
        default=[],
        help="local archives of that corpus, instead of a download",
    )
    parser.add_argument(
        "--extra", nargs="+", help="extra corpora: directories, or names such as massive.en-zh"
    )
    parser.add_argument(
        "--pairs", nargs="+", default=[], help="language pairs, such as id-zh en-zh"
    )
    parser.add_argument("--seeds", nargs="+", type=make_bounded_number_type(0), default=[])
    parser.add_argument("--systems", nargs="+", default=[], help="run only these systems")
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        type=_parse_assignment,
        default=[],
        metavar="KEY=VALUE",
        help="settings for every system",
    )
    parser.add_argument(
        "--out", type=Path, help="output directory; by default runs/ and the file's name"
    )
    parser.add_argument(
        "--jobs",
        type=make_bounded_number_type(1),
        help="parallel cells; by default one per GPU, or per core",
    )
    parser.add_argument(
        "--cell",
        type=make_bounded_number_type(0),
        help="run only the cell with this index, with no report",
    )
    parser.add_argument("--dry-run", action="store_true", help="list the cells with their indices")

    parser = add_subcommand(commands, "report", rebuild_report)
    parser.add_argument("directory", type=Path, help="an experiment's output, such as runs/demo")
