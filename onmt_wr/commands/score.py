"""The `onmt_wr score` command."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from onmt_wr.commands.arguments import add_subcommand
from onmt_wr.errors import UserError, format_unknown_name_error, raise_if_errors
from onmt_wr.evaluation.degeneration import compute_output_profile
from onmt_wr.evaluation.scoring import METRIC_NAMES, build_scorers
from onmt_wr.evaluation.significance import METHOD_DESCRIPTION, compare_with_baseline
from onmt_wr.evaluation.tables import Table, build_score_table, describe_degenerate_systems
from onmt_wr.files import STANDARD_STREAM, find_overwritten_inputs
from onmt_wr.text.lines import TextFile, read_aligned_lines

_JSON_FORMAT_VERSION = 1
_TABLE_RENDERERS = {
    "text": Table.to_text,
    "markdown": Table.to_markdown,
    "latex": Table.to_latex,
    "csv": Table.to_csv,
}


def _parse_systems(arguments: Namespace) -> dict[str, list[str]]:
    """Return each system's hypothesis files. A positional file is a system named by its path."""
    system_arguments = [[path, path] for path in arguments.outputs] + arguments.system
    if not system_arguments:
        raise UserError("no system to score; pass output files, or --system NAME FILE...")
    paths_by_system = {}
    for name, *paths in system_arguments:
        if not paths:
            raise UserError(f"--system {name} has no files; use --system NAME FILE...")
        if name in paths_by_system:
            raise UserError(f"duplicate system name '{name}'; each system needs a unique name")
        paths_by_system[name] = paths
    return paths_by_system


def _read_aligned_files(paths: Sequence[str], encoding: str) -> dict[str, list[str]]:
    """Return the lines of each file. Each is read only once, because it may be a pipe."""
    unique_paths = list(dict.fromkeys(paths))
    files = [TextFile(path, encoding, "--encoding") for path in unique_paths]
    rows = list(read_aligned_lines(files))
    lines_by_path = {}
    for column_index, path in enumerate(unique_paths):
        lines_by_path[path] = [row[column_index] for row in rows]
    return lines_by_path


def _print_scores(
    scores: Mapping[str, Mapping[str, Any]],
    profiles: Mapping[str, Mapping[str, Any]],
    signatures: Mapping[str, str],
    output_format: str,
) -> None:
    if output_format == "json":
        document = {
            "format": _JSON_FORMAT_VERSION,
            "scores": scores,
            "profiles": profiles,
            "signatures": signatures,
            "method": METHOD_DESCRIPTION,
        }
        print(json.dumps(document, indent=1, ensure_ascii=False))
        return
    table = build_score_table("", "", scores, signatures)
    table.note = describe_degenerate_systems(profiles)
    print(_TABLE_RENDERERS[output_format](table))
    if output_format == "text":
        print()
        if table.note:
            print(table.note)
        for metric, signature in signatures.items():
            print(f"{metric}: {signature}")
        if len(table.rows) > 1:
            print(METHOD_DESCRIPTION)


def score_outputs(arguments: Namespace) -> None:
    """Score output files, and test each system against the baseline."""
    paths_by_system = _parse_systems(arguments)
    baseline = arguments.baseline or next(iter(paths_by_system))
    if baseline not in paths_by_system:
        raise UserError(format_unknown_name_error("baseline", baseline, paths_by_system))
    input_paths = list(arguments.ref)
    for paths in paths_by_system.values():
        input_paths.extend(paths)
    raise_if_errors(find_overwritten_inputs(STANDARD_STREAM, input_paths))
    lines_by_path = _read_aligned_files(input_paths, arguments.encoding)

    references = [lines_by_path[path] for path in arguments.ref]
    scorers = build_scorers(references, arguments.lang, arguments.metrics, arguments.lowercase)
    outputs = {}  # by system, one list of lines for each seed
    profiles = {}
    for system, paths in paths_by_system.items():
        outputs[system] = [lines_by_path[path] for path in paths]
        profiles[system] = compute_output_profile(outputs[system], references).to_dict()
    degenerate_systems = {system for system, profile in profiles.items() if profile["defects"]}
    scores = {}
    for metric, scorer in scorers.items():
        statistics = {}
        for system, seed_outputs in outputs.items():
            statistics[system] = [scorer.compute_statistics(lines) for lines in seed_outputs]
        results = compare_with_baseline(scorer, statistics, baseline, degenerate_systems)
        scores[metric] = {system: result.to_dict() for system, result in results.items()}
    signatures = {metric: scorer.signature for metric, scorer in scorers.items()}
    _print_scores(scores, profiles, signatures, arguments.format)


def add_subcommands(commands: Any) -> None:
    """Add `score` to the subparsers of `onmt_wr`."""
    parser = add_subcommand(commands, "score", score_outputs)
    parser.add_argument("outputs", nargs="*", help="output files, one per system")
    parser.add_argument(
        "--ref", nargs="+", action="extend", required=True, help="one file per reference"
    )
    parser.add_argument(
        "--system",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "FILE"),
        help="a system name, followed by one output file per seed",
    )
    parser.add_argument("--baseline", help="the baseline's name; by default, the first system")
    parser.add_argument(
        "--lang", help="the language of the references; by default, detected from their script"
    )
    parser.add_argument(
        "--metrics", nargs="+", default=[], help=f"any of {', '.join(METRIC_NAMES)}"
    )
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--encoding", default="utf-8", help="the encoding of all input files")
    parser.add_argument("--format", choices=["json", *_TABLE_RENDERERS], default="text")
