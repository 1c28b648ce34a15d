"""The hashes under which releases before `Fingerprint` stored stages and experiment cells.

These functions only locate existing directories. Their results must never change.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from onmt_wr.checkpoints import UnreadableCheckpointError
from onmt_wr.config.corpus_directories import build_corpus_entries
from onmt_wr.config.frozen import Settings, as_list, iterate_strings, thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.rules import Effect
from onmt_wr.files import compute_digest, compute_file_digest, get_provenance_path
from onmt_wr.runs.checkpoint_metadata import read_checkpoint_metadata
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec
from onmt_wr.text.lines import TextFile, compute_text_digest

_KEY_LENGTH = 10
_UNHASHED_STAGE_KEYS = {
    "cache_dir",
    "corpus",
    "data",
    "log_file",
    "log_file_level",
    "report_every",
    "save_model",
    "tensorboard",
    "test_files",
    "time_budget",
    "train_from",
    "verbose",
}
_UNHASHED_CELL_KEYS = {
    "cache_dir",
    "gpu_ranks",
    "log_file",
    "run_folder",
    "save_data",
    "save_model",
    "tensorboard_log_dir",
    "world_size",
}
# The bundled recipes used to set these unused options, so they are part of the stored hashes.
_FORMER_RECIPE_SETTINGS = {
    "src_subword_type": "bpe",
    "tgt_subword_type": "bpe",
    "src_onmttok_kwargs": {"mode": "aggressive", "joiner_annotate": True},
    "tgt_onmttok_kwargs": {"mode": "aggressive", "joiner_annotate": True},
}


def _read_requested_settings(directory: Path) -> Settings | None:
    model_path = RunDirectory.from_directory(directory).find_final_model()
    try:
        return read_checkpoint_metadata(model_path).requested if model_path else None
    except UnreadableCheckpointError:
        return None


def _generate_equivalent_settings(settings: Settings, directory: Path) -> Iterator[dict[str, Any]]:
    """Yield `settings`, and then with the values that `directory` has for options of no effect."""
    yield thaw(settings)
    stored_settings = _read_requested_settings(directory)
    if stored_settings is None:
        return
    rules = get_command_options("train").rules
    ineffective_keys = {key for key, rule in rules.items() if rule.effect is Effect.NONE}
    merged = {key: value for key, value in settings.items() if key not in ineffective_keys}
    merged.update({key: value for key, value in stored_settings.items() if key in ineffective_keys})
    yield thaw(merged)
    merged.pop("auto_gpu", None)  # an experiment adds it after hashing
    yield thaw(merged)


def _find_key(
    directories: Iterable[Path], settings: Settings, compute_key: Callable[[Settings], str]
) -> str | None:
    for directory in sorted(directories):
        for variant in _generate_equivalent_settings(settings, directory):
            for key in (compute_key(variant), compute_key(_FORMER_RECIPE_SETTINGS | variant)):
                if directory.name.endswith(key[:_KEY_LENGTH]):
                    return key
    return None


def find_legacy_stage_key(
    directories: Iterable[Path], settings: Settings, spec: RunSpec, held_out_keys: Set[str]
) -> str | None:
    """Return the key of the stage among `directories`. `settings` are those before parsing."""
    corpora = []
    for corpus in spec.corpora:
        entry = {key: value for key, value in corpus.entry.items() if not key.startswith("path_")}
        corpora.append([corpus.name, corpus.digest, thaw(entry)])
    parent_digest = spec.file_digests.get("train_from", [None])[0]
    sorted_keys = sorted(held_out_keys)

    def compute_key(variant: Settings) -> str:
        hashed = {key: value for key, value in variant.items() if key not in _UNHASHED_STAGE_KEYS}
        return compute_digest([corpora, hashed, parent_digest, sorted_keys])

    return _find_key(directories, settings, compute_key)


def compute_legacy_data_hashes(settings: Settings, dropped_keys: Set[str]) -> dict[str, str]:
    """Return the hashes of a cell's input files, as `data` in experiment.json of format 1."""
    hashes = {}
    for name, entry in build_corpus_entries(settings).items():
        for side in ("src", "tgt"):
            if entry.get(f"path_{side}"):
                encoding = {**settings, **entry}.get(f"{side}_encoding", "utf-8")
                lines = TextFile(str(entry[f"path_{side}"]), encoding)
                hashes[f"{name}/{side}"] = compute_text_digest((line,) for line in lines)
    stage_inputs = [settings.get(key) for key in ("extra_corpora", "monolingual", "stages")]
    for path in [Path(name) for name in iterate_strings(stage_inputs) if name]:
        for file_path in (path, *path.glob("train.*")):
            if file_path.is_file():
                hashes[str(file_path)] = compute_file_digest(file_path)
    for key, value in settings.items():
        names_file = key.endswith(("_model", "_vocab", "_embeddings", "train_from"))
        if (
            names_file
            and Path(str(value)).is_file()
            and not get_provenance_path(str(value)).exists()
        ):
            hashes[key] = compute_file_digest(value)
    for module_path in as_list(settings.get("user_modules")):
        hashes[module_path] = compute_digest("".join(TextFile(module_path).read_raw_lines()))
    if dropped_keys:
        hashes["dropped"] = compute_digest(sorted(dropped_keys))
    return hashes


def compute_legacy_cell_key(training_settings: Settings, data_hashes: Mapping[str, str]) -> str:
    hashed = {
        key: value for key, value in training_settings.items() if key not in _UNHASHED_CELL_KEYS
    }
    return compute_digest([hashed | {"corpus": None}, data_hashes])[:_KEY_LENGTH]


def compute_legacy_finish_key(training_key: str, finish_settings: Settings) -> str:
    return compute_digest([training_key, finish_settings])[:_KEY_LENGTH]


def find_legacy_cell_key(
    directories: Iterable[Path], training_settings: Settings, data_hashes: Mapping[str, str]
) -> str | None:
    return _find_key(
        directories,
        training_settings,
        lambda variant: compute_legacy_cell_key(variant, data_hashes),
    )
