"""The choice of a run's directory from `save_model` or `run_folder`."""

import logging
from itertools import count
from pathlib import Path

from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.runs.checkpoint_metadata import (
    CheckpointMetadata,
    read_checkpoint_metadata,
    read_latest_checkpoint,
)
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec

logger = logging.getLogger("onmt")


def _read_existing_run(directory: RunDirectory) -> CheckpointMetadata | None:
    latest, _ = read_latest_checkpoint(directory.list_step_checkpoints())
    if latest is None and directory.best_model_path.exists():
        return read_checkpoint_metadata(directory.best_model_path)
    return latest


def _was_trained_on(run: CheckpointMetadata, corpus: CorpusSpec) -> bool:
    """Return whether the run had a corpus with the same text or the same files."""
    paths = [Path(file.path).resolve() for file in corpus.files]
    for stored_corpus in run.requested_corpora:
        stored_paths = [
            Path(run.working_directory, stored_corpus.entry.get(key, "")).resolve()
            for key in ("path_src", "path_tgt")
        ]
        if stored_corpus.digest == corpus.digest or stored_paths == paths:
            return True
    return False


def _get_corpus_label(spec: RunSpec) -> str:
    """Return a name such as `news.id-zh` for the main corpus."""
    corpus = spec.main_corpus
    label = Path(corpus.files[0].path).resolve().parent.name if corpus.files else corpus.name
    pair = "-".join(spec.settings[key] for key in LANGUAGE_OPTIONS if spec.settings.get(key))
    return label if label.endswith(pair) else f"{label}.{pair}"


def _find_sibling_directory(spec: RunSpec, run_folder: Path) -> tuple[RunDirectory, bool]:
    """Return the first sibling that is free or has this corpus's run, and whether it has."""
    base_name = f"{run_folder}-{_get_corpus_label(spec)}"
    for number in count(1):
        name = base_name if number == 1 else f"{base_name}-{number}"
        directory = RunDirectory.from_directory(Path(name))
        run = _read_existing_run(directory)
        if run is None or _was_trained_on(run, spec.main_corpus):
            break
    return directory, run is not None


def choose_run_directory(spec: RunSpec) -> RunDirectory:
    """Return the directory for `save_model`. Under `run_folder`, each corpus gets its own."""
    if "save_model" in spec.settings or not spec.settings.get("run_folder"):
        return RunDirectory(spec.settings.get("save_model", "model"))
    run_folder = Path(spec.settings["run_folder"])
    sibling, sibling_has_run = _find_sibling_directory(spec, run_folder)
    parent_path = Path(spec.settings.get("train_from") or ".").resolve()
    fine_tunes_its_model = (
        parent_path.parent == run_folder.resolve() and "_step_" not in parent_path.name
    )
    if not sibling_has_run and not fine_tunes_its_model:
        directory = RunDirectory.from_directory(run_folder)
        run = _read_existing_run(directory)
        if run is None or _was_trained_on(run, spec.main_corpus):
            return directory
    logger.warning("%s is for another run, so this one is in %s", run_folder, sibling.path)
    return sibling
