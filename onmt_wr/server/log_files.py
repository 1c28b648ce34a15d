"""The check that no log file of the server is also one of its input files."""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from onmt_wr.config.frozen import iterate_strings
from onmt_wr.decoding.ct2 import list_export_files
from onmt_wr.errors import raise_if_errors
from onmt_wr.files import StrPath, find_overwritten_inputs
from onmt_wr.server.config import ModelEntry


def _iterate_hook_files(entry: ModelEntry) -> Iterator[str]:
    hooks = [entry.model_options.get("preprocess_opt"), entry.model_options.get("postprocess_opt")]
    for function_path in iterate_strings(hooks):
        module_name = function_path.rpartition(".")[0]
        spec = find_spec(module_name) if module_name else None
        if spec is not None and spec.origin:
            yield spec.origin


def _iterate_input_paths(entry: ModelEntry) -> Iterator[StrPath]:
    """Yield every path that the entry's model may read.

    Any transform or tokenizer can have an option that is a path, so every string is a candidate,
    relative to both the working directory and the model root.
    """
    model_root = entry.model_options["model_root"]
    input_options = {key: value for key, value in entry.opt.items() if key != "log_file"}
    for value in iterate_strings([input_options, entry.model_options]):
        yield value
        yield os.path.join(model_root, value)
    if "ct2_model" in entry.model_options:
        yield from list_export_files(Path(model_root, entry.model_options["ct2_model"]))
    yield from _iterate_hook_files(entry)


def check_log_files(
    entries: Sequence[ModelEntry], config_paths: Sequence[str], request_log_path: str | None
) -> None:
    """Raise a `UserError` if a log file is a config or an input of any model.

    Call this before creating any model, because a model opens its log file in its constructor.
    """
    log_paths = [request_log_path] if request_log_path else []
    for entry in entries:
        if entry.opt.get("log_file"):
            log_paths.append(os.path.join(entry.model_options["model_root"], entry.opt["log_file"]))
    if not log_paths:
        return

    input_paths: list[StrPath] = list(config_paths)
    for entry in entries:
        input_paths.extend(_iterate_input_paths(entry))
    for log_path in log_paths:
        raise_if_errors(
            f"log file {log_path}: {error}"
            for error in find_overwritten_inputs(log_path, input_paths)
        )
