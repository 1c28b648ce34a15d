"""`onmt_translate`."""

import logging
import os
import shutil
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from onmt_wr.config import adapter
from onmt_wr.config.frozen import Settings, build_section
from onmt_wr.config.log import configure_logging
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import Request, parse_arguments, parse_namespace
from onmt_wr.config.schema import TranslationFilesConfig
from onmt_wr.config.translation import (
    OPENNMT_SENTENCES_PER_BATCH,
    DecodingConfig,
    resolve_decoding_config,
)
from onmt_wr.decoding.loading import NotATranslationModelError
from onmt_wr.documents.detection import TEXT_FORMAT, detect_document_format
from onmt_wr.documents.file_translation import translate_file
from onmt_wr.documents.job import TranslationJob
from onmt_wr.errors import UserError, exit_on_user_error
from onmt_wr.files import STANDARD_STREAM, find_overwritten_inputs, open_output
from onmt_wr.kernels.hardware import configure_memory_allocator
from onmt_wr.memory.reading import list_memory_files

logger = logging.getLogger("onmt")

# OpenNMT-py's defaults, for options whose defaults this package changes.
_OPENNMT_LENGTH_DEFAULTS = {"max_length": 250, "max_length_ratio": 1.25}


def get_parser() -> Any:
    return get_command_options("translate").parser


def translate(opt: Namespace) -> None:
    """The entry point of OpenNMT-py's Python API."""
    run_translate_command(parse_namespace("translate", opt))


def run_translate_command(request: Request) -> None:
    configure_logging(request.settings)
    errors = (*request.errors, *_find_path_errors(request.settings))
    config = resolve_decoding_config(replace(request, errors=errors))
    files = build_section(TranslationFilesConfig, config.settings)
    if files.profile:
        with torch.profiler.profile(profile_memory=True) as profile:
            _run_translation(config, files)
        print(profile.key_averages().table(sort_by="self_cpu_time_total", row_limit=40))
    else:
        _run_translation(config, files)


def main() -> None:
    configure_logging({})
    configure_memory_allocator()  # it affects the whole process, so library callers do not get it
    with exit_on_user_error():
        run_translate_command(parse_arguments("translate"))


def _find_path_errors(settings: Settings) -> Iterator[str]:
    """Yield a message for each missing or unusable input or output path."""
    if not settings.get("models"):
        yield "-model is required"
    if not settings.get("src"):
        yield "-src is required"

    text_paths = [settings[option] for option in ("src", "tgt") if settings.get(option)]
    optional_paths = [settings.get("phrase_table"), settings.get("reverse_model")]
    resource_paths = [path for path in (*optional_paths, *settings.get("models", ())) if path]
    if text_paths.count(STANDARD_STREAM) > 1:
        yield "only one of -src and -tgt can be standard input"
    text_file_paths = [path for path in text_paths if path != STANDARD_STREAM]
    for path in text_file_paths + resource_paths:
        if not os.path.exists(path):
            yield f"{path} does not exist"
        elif os.path.isdir(path):
            yield f"{path} is a directory; give the path of a file"

    output_path = settings.get("output", "pred.txt")
    yield from _find_output_errors("output", output_path, settings)
    if (report_path := settings.get("segment_report")) is not None:
        yield from _find_output_errors("segment_report", report_path, settings)
        if {output_path, report_path} <= {STANDARD_STREAM, "/dev/stdout"}:
            yield "only one of -output and -segment_report can be standard output"


def _find_output_errors(option: str, path: str, settings: Settings) -> Iterator[str]:
    if not path or path.endswith(("/", os.sep)) or os.path.isdir(path):
        yield f"-{option} {path} is a directory; give the path of a file"
    elif os.path.isfile(path) and not os.access(path, os.W_OK):
        yield f"cannot write {path}: it is read-only"
    memory_directories = list(filter(os.path.isdir, settings.get("memory") or ()))
    for error in find_overwritten_inputs(path, list_memory_files(memory_directories)):
        yield f"{option}: {error}"


def _run_translation(config: DecodingConfig, files: TranslationFilesConfig) -> None:
    unsupported_feature = _find_unsupported_feature(config)
    if unsupported_feature:
        _translate_with_opennmt(config, files, unsupported_feature)
        return
    try:
        job = translate_file(config, files)
    except NotATranslationModelError:
        _translate_with_opennmt(config, files, "a language model")
    else:
        _log_summary(job, files)


def _find_unsupported_feature(config: DecodingConfig) -> str | None:
    """Return the name of a requested feature that only OpenNMT-py's command implements."""
    settings = config.settings
    if settings["world_size"] > 1 and settings["parallel_mode"] == "tensor_parallel":
        return "tensor parallelism"
    if (
        "docify" in settings["transforms"]
        and "transforms" not in config.request.training_config_keys
    ):
        return "docify"
    return None


def _translate_with_opennmt(
    config: DecodingConfig, files: TranslationFilesConfig, reason: str
) -> None:
    format_name = files.src_format or detect_document_format(files.src)
    if format_name != TEXT_FORMAT:
        raise UserError(f"{reason} requires plain text, but {files.src} is {format_name.upper()}")
    if files.segment_report:
        raise UserError(f"-segment_report is not supported with {reason}")
    logger.info("Running OpenNMT-py's own command, for %s", reason)
    options = config.to_namespace()
    for name, default in _OPENNMT_LENGTH_DEFAULTS.items():
        if getattr(options, name) is None:
            setattr(options, name, default)
    if "batch_size" not in config.request.settings:
        options.batch_size = OPENNMT_SENTENCES_PER_BATCH
        options.batch_type = "sents"
    if options.src == STANDARD_STREAM:
        options.src = "/dev/stdin"
    # OpenNMT-py writes to a temporary file, so that the output is replaced atomically.
    with open_output(options.output) as output, TemporaryDirectory() as temporary_directory:
        options.output = str(Path(temporary_directory, "output"))
        import_module("onmt.bin.translate").original_translate(
            adapter.serialize_mapping_options(options)
        )
        with open(options.output, "rb") as temporary_output:
            shutil.copyfileobj(temporary_output, output)


def _log_summary(job: TranslationJob, files: TranslationFilesConfig) -> None:
    elapsed_seconds = time.monotonic() - job.start_time
    destination = "standard output" if files.output == STANDARD_STREAM else files.output
    amount = f"{job.completed_line_count} lines"
    if job.passage_count is not None:
        amount = f"{job.passage_count} segments"
    logger.info("Translated %s into %s in %.1f s", amount, destination, elapsed_seconds)
    job.report.log_summary()
    if files.report_time:  # the wording is OpenNMT-py's, because scripts parse it
        milliseconds_per_line = 1000 * elapsed_seconds / max(1, job.translated_line_count)
        logger.info("Total translation time (s): %.1f", elapsed_seconds)
        logger.info("Average translation time (ms): %.1f", milliseconds_per_line)
        logger.info("Tokens per second: %.1f", job.translator.output_token_count / elapsed_seconds)
