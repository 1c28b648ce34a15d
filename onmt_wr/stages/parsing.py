"""Parsing of the option `stages` into a `StageGraph`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onmt_wr.config.frozen import Settings, as_list, freeze, thaw
from onmt_wr.config.options import get_command_options, parse_language_code
from onmt_wr.config.parsing import request
from onmt_wr.config.schema import STAGE_OPTIONS
from onmt_wr.corpora import corpus_directory
from onmt_wr.errors import format_unknown_name_error, raise_if_errors
from onmt_wr.stages.graph import (
    DEFAULT_MAX_LINES,
    DEFAULT_TRAINING_SHARE,
    DEFAULT_TRANSLATION_SHARE,
    Stage,
    StageGraph,
    TrainStage,
    TranslateStage,
    TranslationInput,
)

_RUN_LEVEL_KEYS = {*STAGE_OPTIONS, "save_model", "run_folder", "log_file", "time_budget"}
_REQUIRED_TRANSLATION_KEYS = ("translate", "from", "to", "model")
_TRANSLATION_KEYS = (*_REQUIRED_TRANSLATION_KEYS, "keep", "reverse_model", "lines", "recombine")


def _find_training_errors(overrides: Settings) -> Iterator[str]:
    for key in sorted(_RUN_LEVEL_KEYS & overrides.keys()):
        yield f"{key} applies to the whole run, and cannot be set in a stage"
    yield from request("train", overrides).errors


def _find_translation_errors(config: Settings) -> Iterator[str]:
    for key in sorted(config.keys() - set(_TRANSLATION_KEYS)):
        yield format_unknown_name_error("key", key, _TRANSLATION_KEYS)
    for key in _REQUIRED_TRANSLATION_KEYS:
        if config.get(key) in (None, [], ""):
            yield f"a stage that translates needs `{key}`"
    for key in ("lines", "recombine"):
        value = config.get(key, 1)
        if not isinstance(value, int) or value < 1:
            yield f"{key} is {value!r}, and must be an integer, 1 or more"
    if "recombine" in config and "keep" in config:
        yield "`recombine` generates new lines, which have no aligned side to `keep`"


def _find_stage_errors(name: str, config: Settings) -> Iterator[str]:
    if not re.fullmatch(r"\w[\w-]*", name):
        yield "its name may have only letters, digits, - and _"
    time_share = config.get("time_share", 1)
    if not (isinstance(time_share, int | float) and time_share > 0):
        yield f"time_share is {time_share!r}, and must be a number above 0"
    settings = {key: value for key, value in config.items() if key != "time_share"}
    if "translate" in config:
        yield from _find_translation_errors(settings)
    else:
        yield from _find_training_errors(settings)


def _parse_input(item: Any, source_language: str, kept_language: str) -> TranslationInput:
    """Parse a file, a corpus directory or a list of two files. A missing kept path is empty."""
    if isinstance(item, list):
        paths = [str(path) for path in item]
    elif Path(str(item)).is_dir():
        files = corpus_directory.find_split_files(
            Path(item), "train", [source_language, kept_language]
        )
        paths = [str(path) for path in files]
    else:
        paths = [str(item)]
    if kept_language == source_language:
        return TranslationInput(paths[0], paths[0])
    return TranslationInput(paths[0], paths[1] if len(paths) > 1 else "")


def _parse_translate_stage(name: str, config: Settings) -> TranslateStage:
    source_language = parse_language_code(config["from"])
    kept_language = parse_language_code(config.get("keep", source_language))
    items = as_list(config["translate"])
    return TranslateStage(
        name=name,
        inputs=tuple(_parse_input(item, source_language, kept_language) for item in items),
        source_language=source_language,
        target_language=parse_language_code(config["to"]),
        kept_language=kept_language,
        models=tuple(str(model) for model in as_list(config["model"])),
        reverse_model=config.get("reverse_model"),
        max_lines=config.get("lines", DEFAULT_MAX_LINES),
        recombination_factor=config.get("recombine", 0),
        time_share=config.get("time_share", DEFAULT_TRANSLATION_SHARE),
    )


def _parse_train_stage(name: str, config: Settings) -> TrainStage:
    overrides = dict(config)
    time_share = overrides.pop("time_share", DEFAULT_TRAINING_SHARE)
    if overrides.get("data"):
        overrides["data"] = get_command_options("train").parse_value("data", overrides["data"])
    return TrainStage(name, freeze(overrides), time_share)


def parse_stage_graph(stages_option: Settings) -> StageGraph:
    """Raise UserError for all errors in the stages, before any of them runs."""
    configs = thaw(stages_option)
    errors: list[str] = []
    for name, config in configs.items():
        errors.extend(f"stage {name}: {error}" for error in _find_stage_errors(name, config))
    raise_if_errors(errors)
    stages: list[Stage] = []
    for name, config in configs.items():
        if "translate" in config:
            stages.append(_parse_translate_stage(name, config))
        else:
            stages.append(_parse_train_stage(name, config))
    return StageGraph(stages)
