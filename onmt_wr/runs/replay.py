"""The parent's training corpora, which fine-tuning replays to prevent catastrophic forgetting."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onmt_wr.config.corpus_directories import build_directory_entries, check_corpus_directory
from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.rules import AUTO
from onmt_wr.corpora.spec import CorpusSpec, Direction, select_active_corpora
from onmt_wr.errors import UserError
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.transforms.wr import WR_ALIGNED

logger = logging.getLogger("onmt")
# Top-level options of the parent that its corpora keep, whatever the new run sets.
_PARENT_CORPUS_KEYS = (
    "src_lang",
    "tgt_lang",
    "src_encoding",
    "tgt_encoding",
    "src_prefix",
    "tgt_prefix",
    "src_suffix",
    "tgt_suffix",
)
_EARLIER_CORRECTION_WEIGHT = 4  # of one pair, since it must be reproduced exactly


class ReplayCorpora(NamedTuple):
    corpora: list[CorpusSpec]  # training corpora and dev sets
    is_incomplete: bool  # some of the parent's training text was not found


def locate_corpus(
    checkpoint: CheckpointMetadata, name: str, entry: Settings, expected_digest: str
) -> CorpusSpec | None:
    """Find the files at their recorded paths, or relative to a checkpoint that moved with them."""
    base_directories = [
        Path(checkpoint.working_directory),
        Path(),
        *checkpoint.path.resolve().parents,
    ]
    for base_directory in base_directories:
        paths = {
            key: str((base_directory / entry.get(key, "")).resolve())
            for key in ("path_src", "path_tgt")
        }
        try:
            corpus = CorpusScanner().scan(name, {**entry, **paths}, {"skip_empty_level": "silent"})
        except UserError:
            continue
        if corpus.digest == expected_digest:
            return corpus
    return None


def _build_replay_entry(parent: CheckpointMetadata, corpus: CorpusSpec) -> dict[str, Any]:
    """Return the corpus's entry without word regularization, which the new run decides."""
    entry = {key: parent.settings[key] for key in _PARENT_CORPUS_KEYS if parent.settings[key]}
    for key, value in corpus.entry.items():
        if not key.startswith("wr_"):
            entry[key] = thaw(value)
    if "transforms" in entry:
        entry["transforms"] = [name for name in entry["transforms"] if not name.startswith("wr_")]
    return entry | {"replayed": corpus.replay_age + 1, "dev": corpus.is_dev}


def _locate_parent_corpora(
    parent: CheckpointMetadata, new_corpora: Sequence[CorpusSpec]
) -> tuple[list[CorpusSpec], list[str]]:
    """Return the parent's corpora that are not among the new ones, and the missing ones' paths."""
    new_digests = {corpus.digest for corpus in new_corpora}
    new_paths = {Path(file.path).resolve() for corpus in new_corpora for file in corpus.files}
    located_corpora = []
    missing_paths = []
    for stored in select_active_corpora(parent.corpora):
        source_path = stored.entry.get("path_src", "")
        is_still_used = Path(parent.working_directory, source_path).resolve() in new_paths
        if stored.digest in new_digests or stored.weight == 0:
            continue
        if is_still_used and not stored.has_corrections:
            continue
        entry = _build_replay_entry(parent, stored)
        corpus = locate_corpus(parent, f"old_{stored.name}", entry, stored.digest)
        if corpus:
            located_corpora.append(corpus)
        elif stored.has_corrections:
            logger.warning(
                "The earlier corrections in %s are gone or have changed. The model may forget "
                "those that the new text does not repeat",
                source_path,
            )
        elif not stored.is_dev:
            missing_paths.append(source_path or stored.name)
    return located_corpora, missing_paths


def _scan_replay_directory(parent: CheckpointMetadata, settings: Settings) -> list[CorpusSpec]:
    directory = settings["replay_corpus"]
    check_corpus_directory(directory)
    direction = Direction(settings["src_lang"], settings["tgt_lang"])
    corpora = []
    for name, paths in build_directory_entries(directory, direction).items():
        entry = _build_replay_entry(parent, CorpusSpec(name, paths))
        corpora.append(CorpusScanner().scan(f"old_{name}", entry, settings))
    return corpora


def _warn_about_missing_text(
    parent: CheckpointMetadata, missing_paths: list[str], settings: Settings
) -> None:
    cause = (
        f"is gone or has changed ({', '.join(missing_paths)})" if missing_paths else "is not known"
    )
    if AUTO in (settings["learning_rate"], settings["train_steps"]):
        consequence = "the update is kept very small"
    else:
        consequence = "the model may forget it"
    logger.warning(
        "The text that %s was trained on %s, so %s. Give its directory as replay_corpus, or set "
        "`replay: 0` to train on the new text only",
        parent.path,
        cause,
        consequence,
    )


def keep_substitution(parent: CheckpointMetadata, corpus: CorpusSpec) -> CorpusSpec:
    """Return `corpus` with the parent's `wr_aligned`, without which the model would overfit it."""
    had_substitution = any(WR_ALIGNED in names for names in parent.transforms_by_corpus.values())
    if not had_substitution or corpus.is_dev or corpus.has_corrections:
        return corpus
    return corpus.with_settings(
        wr_aligned=True,
        wr_aligned_prob=parent.settings["wr_aligned_prob"],
        wr_aligned_k=parent.settings["wr_aligned_k"],
        wr_aligned_warmup=0,
    )


def _compute_mean_pair_bytes(corpora: Sequence[CorpusSpec]) -> float:
    training_corpora = [corpus for corpus in corpora if corpus.is_used_for_training]
    pair_count = sum(corpus.pair_count for corpus in training_corpora)
    return sum(corpus.byte_count for corpus in training_corpora) / max(1, pair_count)


def _compute_weighted_size(corpus: CorpusSpec) -> int:
    return corpus.pair_count * (_EARLIER_CORRECTION_WEIGHT if corpus.has_corrections else 1)


def assign_replay_weights(
    old_corpora: list[CorpusSpec], new_corpora: Sequence[CorpusSpec], replay: float
) -> list[CorpusSpec]:
    """Divide `replay` times the weight of the new text among the old corpora, by their size."""
    old_size = sum(_compute_weighted_size(corpus) for corpus in old_corpora if not corpus.is_dev)
    if old_size == 0:
        return old_corpora
    total_weight = replay * sum(
        corpus.weight for corpus in new_corpora if corpus.is_used_for_training
    )
    # Weights count pairs, so longer new lines would otherwise outweigh the old text.
    length_ratio = _compute_mean_pair_bytes(new_corpora) / _compute_mean_pair_bytes(old_corpora)
    total_weight *= max(1, round(length_ratio))
    weighted_corpora = []
    for corpus in old_corpora:
        if not corpus.is_dev:
            corpus = corpus.with_settings(
                weight=total_weight * _compute_weighted_size(corpus) / old_size
            )
        weighted_corpora.append(corpus)
    return weighted_corpora


def find_replay_corpora(
    parent: CheckpointMetadata, new_corpora: Sequence[CorpusSpec], settings: Settings
) -> ReplayCorpora:
    """Return the parent's training corpora and dev sets, except those in `new_corpora`."""
    missing_paths: list[str] = []
    if settings["replay_corpus"]:
        old_corpora = _scan_replay_directory(parent, settings)
    else:
        old_corpora, missing_paths = _locate_parent_corpora(parent, new_corpora)
    is_unknown = parent.requested is None and not old_corpora and settings["reset_optim"] == "all"
    is_incomplete = bool(missing_paths) or is_unknown
    if is_incomplete:
        _warn_about_missing_text(parent, missing_paths, settings)
    return ReplayCorpora(old_corpora, is_incomplete)


def restore_added_corpora(checkpoint: CheckpointMetadata) -> list[CorpusSpec]:
    """Return the corpora that an interrupted fine-tuning run added to the requested ones."""
    corpora = []
    for stored in checkpoint.corpora:
        if stored.is_requested:
            continue
        corpus = locate_corpus(checkpoint, stored.name, stored.entry, stored.digest)
        if corpus is None:
            path = stored.entry["path_src"]
            raise UserError(f"{checkpoint.path} cannot resume: {path} is gone or has changed")
        corpora.append(corpus)
    return corpora
