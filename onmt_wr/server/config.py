"""Parsing of the server's JSON config."""

from dataclasses import dataclass
from typing import Any

from onmt.translate.translation_server import parse_features_opts

from onmt_wr.errors import UserError
from onmt_wr.files import read_json

_DEFAULT_MODELS_ROOT = "./available_models"
# The optional keys of a config entry, and the corresponding parameters of `ServerModel`.
_PARAMETERS_BY_KEY = {
    "ct2_model": "ct2_model",
    "ct2_translate_batch_args": "ct2_translate_batch_args",
    "ct2_translator_args": "ct2_translator_args",
    "custom_opt": "custom_opt",
    "load": "load",
    "model_root": "model_root",
    "on_timeout": "on_timeout",
    "postprocess": "postprocess_opt",
    "preprocess": "preprocess_opt",
    "timeout": "timeout",
    "tokenizer": "tokenizer_opt",
}


@dataclass(frozen=True)
class ModelEntry:
    """One element of the config's "models" list."""

    model_id: int | None  # None selects the lowest unused id
    opt: dict[str, Any]  # options of `onmt_translate`, with the checkpoint paths under "models"
    model_options: dict[str, Any]  # keyword arguments of `ServerModel`


def parse_model_entry(entry: dict[str, Any], models_root: str) -> ModelEntry:
    """Parse one entry. Its paths are relative to its "model_root", by default `models_root`."""
    paths = entry.get("models", entry.get("model"))
    if not paths:
        raise UserError('each entry of "models" requires "model", the path of a checkpoint')
    if isinstance(paths, str):
        paths = [paths]

    model_options = {
        "model_root": models_root,
        "ct2_translator_args": {},
        "ct2_translate_batch_args": {},
        "features_opt": parse_features_opts(entry),
    }
    for key, parameter in _PARAMETERS_BY_KEY.items():
        if entry.get(key) is not None:
            model_options[parameter] = entry[key]
    return ModelEntry(entry.get("id"), entry.get("opt", {}) | {"models": paths}, model_options)


def read_model_entries(config_path: str) -> list[ModelEntry]:
    """Read the entries of a config in the format of OpenNMT-py's server."""
    config = read_json(config_path)
    entries = config.get("models") if isinstance(config, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UserError('the config requires "models", a list with one object for each model')
    models_root = config.get("models_root", _DEFAULT_MODELS_ROOT)
    return [parse_model_entry(entry, models_root) for entry in entries]
