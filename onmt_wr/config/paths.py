"""The files that settings name, and the check that no output is also an input."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from pathlib import Path

from onmt_wr.config.frozen import Settings, iterate_strings
from onmt_wr.config.options import get_command_options
from onmt_wr.errors import raise_if_errors
from onmt_wr.files import StrPath, find_overwritten_inputs, is_stream

# Keys are matched by name, which also covers the options of transforms in user modules.
_INPUT_KEY_PATTERN = re.compile(
    r"""
    \w+_(vocab|model|embeddings|path|file|files)
    | (path|pre_word_vecs)_\w+
    | corpus | replay_corpus | extra_corpora | monolingual | translate
    | train_from | user_modules | model | models | src | tgt | glossary | memory | phrase_table
    """,
    re.VERBOSE,
)
_OUTPUT_KEYS = ("output", "log_file", "segment_report")
_NESTED_KEYS = ("data", "stages")


def is_input_path_key(key: str) -> bool:
    """Return whether the string values of `key` name files or directories that are read."""
    return key not in (*_OUTPUT_KEYS, "save_model") and bool(_INPUT_KEY_PATTERN.fullmatch(key))


def is_learned_file_key(key: str) -> bool:
    """Return whether `key` names a vocabulary or transform model that a run creates if missing."""
    pretrained_keys = ("save_model", "lm_prior_model", "pivot_model", "teacher_model")
    return key.endswith(("_vocab", "_model")) and key not in pretrained_keys


def find_input_paths(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield (key, path) for each input that `settings` names, also under `data` and `stages`."""
    for key, value in settings.items():
        if key in _NESTED_KEYS and isinstance(value, Mapping):
            for entry in value.values():
                if isinstance(entry, Mapping):
                    yield from find_input_paths(entry)
        elif is_input_path_key(str(key)):
            for path in iterate_strings(value):
                if path:
                    yield key, path


def list_corpus_files(directory: Path, split_prefixes: tuple[str, ...]) -> list[Path]:
    """Return the files of a corpus directory whose names start with one of `split_prefixes`."""
    return [
        path
        for path in sorted(directory.iterdir())
        if path.name.startswith(split_prefixes) and path.suffix != ".log" and path.is_file()
    ]


def _list_input_files(settings: Settings) -> Iterator[tuple[str, StrPath]]:
    for key, path in find_input_paths(settings):
        if os.path.isdir(path):
            for corpus_file in list_corpus_files(Path(path), ("train.", "dev", "test")):
                yield key, corpus_file
        else:
            yield key, path
    # A run that resumes reads its own checkpoints and learned files.
    save_model = settings.get("save_model") or os.path.join(settings.get("run_folder", ""), "model")
    for pattern in ("_*.pt", ".*_vocab", ".*_model", ".metrics.jsonl"):
        for path in glob.glob(glob.escape(save_model) + pattern):
            yield "save_model", path


def check_output_paths(
    command: str,
    settings: Settings,
    config_paths: Iterable[StrPath] = (),
    save_config_path: str | None = None,
) -> None:
    """Raise UserError if the command would write to one of its inputs, or twice to one file."""
    defaults = get_command_options(command).defaults
    outputs = {key: settings.get(key, defaults.get(key)) for key in _OUTPUT_KEYS}
    outputs["save_config"] = save_config_path
    outputs = {key: path for key, path in outputs.items() if path}
    inputs = list(_list_input_files(settings))
    inputs.extend(("config", path) for path in config_paths)

    errors = []
    for key, output_path in outputs.items():
        for error in find_overwritten_inputs(output_path, [path for _, path in inputs]):
            errors.append(f"{key}: {error}")
    if settings.get("overwrite"):  # then the learned files are outputs too
        source_paths = [
            path for key, path in inputs if key != "save_model" and not is_learned_file_key(key)
        ]
        for key, path in inputs:
            if is_learned_file_key(key):
                for error in find_overwritten_inputs(path, source_paths):
                    errors.append(f"{key}: {error}")
    for first_key, second_key in combinations(outputs, 2):
        path = outputs[first_key]
        if not is_stream(path) and os.path.realpath(path) == os.path.realpath(outputs[second_key]):
            errors.append(f"{first_key} and {second_key} are the same file, {path}")
    raise_if_errors(errors)
