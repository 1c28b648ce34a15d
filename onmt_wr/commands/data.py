"""The `onmt_wr data` command and its actions: list, get, import and pivot."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from onmt_wr.commands.arguments import add_subcommand, make_bounded_number_type, parse_pair_argument
from onmt_wr.corpora import catalogue, corpus_directory, engines
from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.corpora.importing import import_files
from onmt_wr.corpora.pivot_job import PivotJob
from onmt_wr.corpora.readers import CORPUS_FORMATS, CorpusReader
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.files import STANDARD_STREAM, StrPath, find_overwritten_inputs

_PATH_LIST_OPTIONS: dict[str, Any] = {"type": Path, "nargs": "+", "default": [], "metavar": "PATH"}


def _parse_cleaning_options(arguments: Namespace) -> CleaningOptions:
    """Collect the cleaning flags. A flag that the action does not have keeps its default."""
    field_names = [field.name for field in fields(CleaningOptions) if field.name in arguments]
    return CleaningOptions(**{name: getattr(arguments, name) for name in field_names})


def _print_report(report_lines: list[str]) -> None:
    """Print a report, escaping any corpus text that the terminal's encoding cannot represent."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(report_lines).encode(encoding, "backslashreplace").decode(encoding))


def _check_stdout_is_not_input(*input_paths: StrPath | None) -> None:
    """Raise UserError if standard output is redirected to an input. None is an omitted flag."""
    paths = [path for path in input_paths if path is not None]
    raise_if_errors(find_overwritten_inputs(STANDARD_STREAM, paths))


def list_corpora(arguments: Namespace) -> None:
    """List the corpora in the catalogue."""
    _check_stdout_is_not_input(arguments.catalogue)
    for name, entry in catalogue.read_catalogue(arguments.catalogue).items():
        print(f"{name} ({', '.join(entry['languages'])}): {entry['title']}")
        details = entry["licence"]
        if "bring" in entry:
            details += "; requires --from"
        print(f"    {details}")


def get_corpus(arguments: Namespace) -> None:
    """Download, clean and split a corpus from the catalogue."""
    _check_stdout_is_not_input(arguments.catalogue, *arguments.local_source_paths)
    report_lines = catalogue.prepare_corpus(
        arguments.name,
        arguments.pair,
        _parse_cleaning_options(arguments),
        output_directory=arguments.out
        or catalogue.get_default_directory(arguments.name, arguments.pair),
        local_source_paths=arguments.local_source_paths,
        catalogue_path=arguments.catalogue,
        download_directory=arguments.downloads,
        encodings=arguments.encoding,
        overwrite=arguments.overwrite,
    )
    _print_report(report_lines)


def import_corpus(arguments: Namespace) -> None:
    """Clean and split your own files."""
    input_paths = [*arguments.files, *arguments.dev, *arguments.test]
    _check_stdout_is_not_input(*input_paths)
    for input_path in input_paths:
        input_files = input_path.rglob("*") if input_path.is_dir() else [input_path]
        corpus_directory.check_inputs_not_overwritten(arguments.out, input_files)
    reader = CorpusReader(
        arguments.pair, arguments.format, arguments.encoding, arguments.columns, arguments.sheet
    )
    paths_by_split = {"train": arguments.files, "dev": arguments.dev, "test": arguments.test}
    cleaning = _parse_cleaning_options(arguments)
    report_lines = import_files(
        paths_by_split, reader, cleaning, arguments.out, arguments.overwrite
    )
    _print_report(report_lines)


def _select_device() -> str:
    """Return "cuda" if the first GPU runs a test operation, otherwise "cpu"."""
    from onmt_wr.kernels.gpus import diagnose_gpu  # Imports torch, which is slow.

    return "cuda" if diagnose_gpu(0) is None else "cpu"


def _create_engine(arguments: Namespace) -> TranslationEngine:
    languages = (arguments.from_language, arguments.to_language)
    engine_name = arguments.engine
    if engine_name is None:
        engine_name = "checkpoint" if str(arguments.model).endswith(".pt") else "hf"

    if engine_name == "google":
        return engines.create_google_engine(
            arguments.from_language, arguments.to_language, arguments.endpoint
        )
    if engine_name == "hf":
        model_name = arguments.model or engines.get_default_model_name(languages)
        return engines.load_hugging_face_engine(
            model_name, languages, arguments.prefix, arguments.beam_size, device=_select_device()
        )
    if not arguments.model:
        raise UserError("--engine checkpoint requires --model")
    from onmt_wr.stages.engines import (  # Imports torch, which is slow.
        find_usable_gpu,
        load_checkpoint_engine,
    )

    return load_checkpoint_engine(
        [arguments.model], languages, None, arguments.beam_size, gpu=find_usable_gpu()
    )


def pivot_corpus(arguments: Namespace) -> None:
    """Translate one side of a corpus and keep the other, or back-translate monolingual text."""
    job = PivotJob(
        source_path=arguments.source,
        from_language=arguments.from_language,
        to_language=arguments.to_language,
        kept_language=arguments.keep or arguments.from_language,
        human_directory=arguments.human,
        avoided_directories=arguments.avoid,
        encoding=arguments.encoding[0],
    )
    if job.to_language == job.kept_language:
        raise UserError(f"--to {job.to_language} must differ from the language that is kept")
    _check_stdout_is_not_input(arguments.source, arguments.model)
    engine = _create_engine(arguments)
    cleaning = _parse_cleaning_options(arguments)
    _print_report(job.run(engine, cleaning, arguments.out, arguments.overwrite))


def _add_catalogue_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--catalogue", type=Path, help="the path of a custom catalogue")


def _add_output_arguments(parser: ArgumentParser, *, is_output_required: bool) -> None:
    parser.add_argument(
        "--out", type=Path, required=is_output_required, help="the output directory"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a previously prepared directory"
    )


def _add_cleaning_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        nargs="+",
        default=["utf-8"],
        help="the input encoding: one for both sides, or one for each side",
    )
    parser.add_argument(
        "--max-characters",
        type=make_bounded_number_type(1),
        default=CleaningOptions.max_characters,
        help="drop pairs with a longer line",
    )
    parser.add_argument(
        "--max-ratio",
        type=make_bounded_number_type(1, float),
        default=CleaningOptions.max_ratio,
        help="drop pairs whose length ratio differs from the median by a larger factor",
    )
    parser.add_argument(
        "--simplify", action="store_true", help="convert traditional Chinese to simplified"
    )
    parser.add_argument(
        "--drop-copies", action="store_true", help="drop pairs whose source equals their target"
    )


def _add_split_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pair",
        type=parse_pair_argument,
        required=True,
        help="the source and target languages, such as id-zh",
    )
    parser.add_argument(
        "--held-out",
        type=make_bounded_number_type(0),
        help="the number of sentences in dev and in test; by default about 5%%, up to 1,000",
    )
    parser.add_argument(
        "--seed", type=int, default=CleaningOptions.seed, help="the random seed for the split"
    )


def _add_get_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a corpus name from `onmt_wr data list`")
    _add_catalogue_argument(parser)
    parser.add_argument(
        "--from",
        dest="local_source_paths",
        help="local archives or directories to use instead of downloading",
        **_PATH_LIST_OPTIONS,
    )
    parser.add_argument(
        "--downloads",
        type=Path,
        default=catalogue.DEFAULT_DOWNLOAD_DIRECTORY,
        help="the cache directory for downloads",
    )
    _add_output_arguments(parser, is_output_required=False)
    _add_cleaning_arguments(parser)
    _add_split_arguments(parser)


def _add_import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        help="a file with both languages, or a source file and then a target file",
        **_PATH_LIST_OPTIONS,
    )
    parser.add_argument("--dev", help="a predefined dev set", **_PATH_LIST_OPTIONS)
    parser.add_argument(
        "--test",
        help="a predefined test set; additional files are additional references",
        **_PATH_LIST_OPTIONS,
    )
    parser.add_argument(
        "--format",
        choices=CORPUS_FORMATS,
        help="the file format; by default, detected from file names",
    )
    parser.add_argument(
        "--columns",
        nargs=2,
        default=[],
        metavar=("SOURCE", "TARGET"),
        help="two column headings, or two column numbers starting from 1",
    )
    parser.add_argument("--sheet", help="the sheet to read, if a workbook has several")
    _add_output_arguments(parser, is_output_required=True)
    _add_cleaning_arguments(parser)
    _add_split_arguments(parser)


def _add_pivot_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, help="a corpus directory, or a file of monolingual text"
    )
    parser.add_argument(
        "--from", dest="from_language", required=True, help="the language to translate from"
    )
    parser.add_argument(
        "--to",
        dest="to_language",
        required=True,
        help="the language to translate into, which is the source language of the output",
    )
    parser.add_argument(
        "--keep", help="the target language of the output; by default, the value of --from"
    )
    parser.add_argument(
        "--engine",
        choices=["hf", "google", "checkpoint"],
        help="by default, checkpoint if --model ends in .pt, otherwise hf",
    )
    default_model_name = engines.DEFAULT_MODEL_TEMPLATE.format("FROM", "TO")
    parser.add_argument("--model", help=f"a model name or path; by default, {default_model_name}")
    parser.add_argument(
        "--prefix", default="", help="text to prepend to each line; by default, the model's prefix"
    )
    parser.add_argument("--beam-size", type=make_bounded_number_type(1), default=4)
    parser.add_argument("--endpoint", help="an alternative URL for Google's API")
    parser.add_argument(
        "--human", type=Path, help="a corpus whose dev and test sets are copied to the output"
    )
    parser.add_argument(
        "--avoid",
        help="other corpora whose dev and test sentences are excluded from the output",
        **_PATH_LIST_OPTIONS,
    )
    _add_output_arguments(parser, is_output_required=True)
    _add_cleaning_arguments(parser)


def add_subcommands(commands: Any) -> None:
    """Add `data` and its actions to the subparsers of `onmt_wr`."""
    data_parser = commands.add_parser("data", help="Download, import or pivot a corpus.")
    actions = data_parser.add_subparsers(required=True, metavar="ACTION")
    _add_catalogue_argument(add_subcommand(actions, "list", list_corpora))
    _add_get_arguments(add_subcommand(actions, "get", get_corpus))
    _add_import_arguments(add_subcommand(actions, "import", import_corpus))
    _add_pivot_arguments(add_subcommand(actions, "pivot", pivot_corpus))
