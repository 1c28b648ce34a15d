"""Substitution of finished stages' outputs into the settings of a `TrainStage`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt_wr.config.corpus_directories import build_directory_entries
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.options import parse_language_code
from onmt_wr.config.paths import is_learned_file_key
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.corpora.spec import Direction
from onmt_wr.stages.corpora import UTF8_ENCODINGS
from onmt_wr.stages.graph import StageGraph, TrainStage, TranslateStage
from onmt_wr.stages.results import StageResult

# Each stage has its own directory, so it does not inherit these output paths.
_OUTPUT_PATH_KEYS = ("run_folder", "save_model", "save_data", "tensorboard_log_dir", "dump_preds")


def _is_inherited(key: str, value: Any) -> bool:
    # The run's vocabularies and subword models were learned from other text than the stage's.
    is_learned_file = is_learned_file_key(key) and isinstance(value, str)
    return key not in _OUTPUT_PATH_KEYS and not is_learned_file


def _bind_entry(
    entry: Settings, settings: Settings, graph: StageGraph, results: Mapping[str, StageResult]
) -> dict[str, Any]:
    """Replace `stage` or `corpus` in an entry of `data` by the paths that it stands for."""
    bound_entry = dict(entry)
    if "stage" not in entry and "corpus" not in entry:
        return bound_entry
    languages = [parse_language_code(entry.get(key, settings.get(key))) for key in LANGUAGE_OPTIONS]
    direction = Direction(*languages)
    directory = bound_entry.pop("corpus", None)
    if "stage" in entry:
        stage = graph[str(bound_entry.pop("stage"))]
        assert isinstance(stage, TranslateStage)
        bound_entry.setdefault("synthetic", stage.target_language == direction.src)
        directory = results[stage.name].directory
    paths = build_directory_entries(str(directory), direction)["train"]
    return paths | UTF8_ENCODINGS | bound_entry


def bind_stage_settings(
    stage: TrainStage,
    run_settings: Settings,
    graph: StageGraph,
    results: Mapping[str, StageResult],
    cache_directory: Path,
) -> dict[str, Any]:
    """Return the options of `onmt_train` for a stage whose dependencies have finished."""
    merged = {key: value for key, value in thaw(run_settings).items() if _is_inherited(key, value)}
    merged["cache_dir"] = str(cache_directory)
    merged.update(thaw(stage.overrides))
    settings = {key: value for key, value in merged.items() if value is not None}

    entries = settings.get("data", {})
    if "corpus" in settings:  # then the stage's `data` adds to the run's, instead of replacing it
        entries = thaw({**run_settings.get("data", {}), **(stage.overrides.get("data") or {})})
    settings["data"] = {}
    for name, entry in entries.items():
        is_empty = "stage" in entry and results[str(entry["stage"])].pair_count == 0
        if not is_empty:
            settings["data"][name] = _bind_entry(entry, settings, graph, results)
    if stage.parent and stage.parent in results:
        settings["train_from"] = str(results[stage.parent].model_path)
    return settings
