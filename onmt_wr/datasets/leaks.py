"""Removing the overlap between the training corpora and the dev and test sets."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from onmt_wr.corpora.overlap import (
    compute_sentence_keys,
    find_sibling_test_files,
    is_split_of_corpus,
    should_keep_overlap,
)
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.errors import UserError
from onmt_wr.runs import held_out
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.runs.run_config import DataPlan, RunConfig
from onmt_wr.text.lines import TextFile

logger = logging.getLogger("onmt")

# Short sentences recur, so a published split can have this ratio of overlapping lines.
_OVERLAP_RATIO_FOR_WARNING = 0.25

type KeysByPath = dict[str, list[list[str]]]  # `compute_sentence_keys` of each line of each file


@dataclass
class _HeldOutText:
    keys_by_path: KeysByPath = field(default_factory=dict)
    errors: list[UserError] = field(default_factory=list)

    def add_file(self, file: TextFile) -> None:
        self.keys_by_path[str(file)] = [compute_sentence_keys(line) for line in file if line]

    def add_readable_files(self, files: Iterable[TextFile]) -> None:
        """Add files that the user did not name. An unreadable one is recorded in `errors`."""
        for file in files:
            try:
                if str(file) not in self.keys_by_path:
                    self.add_file(file)
            except UserError as error:
                self.errors.append(error)


def load_corpora_without_leaks(plan: DataPlan) -> list[Corpus]:
    """Return the parallel corpora, without the pairs that would leak a held-out sentence."""
    corpora = [Corpus(config, plan.cache_dir) for config in plan.corpora if config.spec.files]
    if not corpora:
        return []
    held_out_text = _read_held_out_text(plan)
    for error in held_out_text.errors:
        logger.warning("%s. This file is not checked for overlap", error)
    for corpus in corpora:
        entry = corpus.config.spec.entry
        keys_by_path = {
            path: keys
            for path, keys in held_out_text.keys_by_path.items()
            if not is_split_of_corpus(entry, Path(path))
        }
        keeps_overlap = should_keep_overlap(entry, plan.corpora[0].spec.entry)
        _check_overlap(corpus, keys_by_path, keeps_overlap)
    parent = _get_parent(plan)
    if parent is not None:
        _exclude_parent_overlap(corpora, parent, plan)
    return corpora


def compute_held_out_digests(plan: DataPlan, corpora: Sequence[Corpus]) -> str:
    """Return the hashes of the held-out sentences that the model will never have been trained on.

    They include those of its parent. `corpora` is the result of `load_corpora_without_leaks`.
    """
    keys = _collect_keys(_read_held_out_text(plan).keys_by_path)
    digests = set()
    parent = _get_parent(plan)
    if parent is not None and parent.held_out_digests is not None:
        digests = held_out.split_digests(parent.held_out_digests)
    elif parent is not None:
        keys |= _collect_keys(_read_parent_keys(parent, corpora, plan))
    digests.update(map(held_out.compute_key_digest, keys))
    for corpus in corpora:
        trained_keys = corpus.find_overlap(keys).keys
        digests.difference_update(map(held_out.compute_key_digest, trained_keys))
    return held_out.join_digests(digests)


def _get_parent(plan: DataPlan) -> CheckpointMetadata | None:
    """Return the checkpoint whose held-out sets apply. A resumed run has inherited its parent's."""
    if isinstance(plan, RunConfig) and plan.settings["train_from"] and not plan.is_transfer:
        return plan.start.checkpoint
    return None


def _collect_keys(keys_by_path: KeysByPath) -> set[str]:
    return {key for keys in chain.from_iterable(keys_by_path.values()) for key in keys}


def _read_held_out_text(plan: DataPlan) -> _HeldOutText:
    """Read `test_files`, the dev sets, and the test files next to them and to the main corpus."""
    text = _HeldOutText()
    for path in plan.settings["test_files"]:
        text.add_file(TextFile(path))
    reviewed_paths = {
        Path(file.path).resolve()
        for config in plan.corpora
        if config.spec.is_reviewed
        for file in config.spec.files
    }
    main_corpus, *other_corpora = plan.corpora
    corpora_with_splits = [config for config in other_corpora if config.spec.entry.get("own_split")]
    for config in [main_corpus, *corpora_with_splits, *plan.dev_sets]:
        if config.spec.is_replayed:
            continue
        for file in config.spec.files:
            if config.spec.is_dev:
                text.add_file(file)
            test_files = find_sibling_test_files(file)
            text.add_readable_files(
                test_file
                for test_file in test_files
                if Path(test_file.path).resolve() not in reviewed_paths
            )
    return text


def _read_parent_keys(
    parent: CheckpointMetadata, corpora: Sequence[Corpus], plan: DataPlan
) -> KeysByPath:
    """Return the keys of the parent's held-out sentences, at least those that `corpora` have."""
    text = _HeldOutText()
    text.add_readable_files(held_out.locate_held_out_files(parent, plan.settings["replay_corpus"]))
    if parent.held_out_digests is None:
        return text.keys_by_path

    digests = held_out.split_digests(parent.held_out_digests)

    def select_held_out(keys: Iterable[str]) -> list[str]:
        return [key for key in keys if held_out.compute_key_digest(key) in digests]

    keys_by_path = {
        path: list(map(select_held_out, keys_by_line))
        for path, keys_by_line in text.keys_by_path.items()
    }
    located_keys = _collect_keys(keys_by_path)
    if len(located_keys) < len(digests):  # some files are gone, and only their hashes remain
        recovered_keys = set()
        for corpus in corpora:
            for line in chain.from_iterable(corpus.read_pairs()):
                recovered_keys.update(select_held_out(compute_sentence_keys(line)))
        keys_by_line = [[key] for key in recovered_keys - located_keys]
        keys_by_line.extend([] for _ in range(len(digests) - len(located_keys) - len(keys_by_line)))
        keys_by_path[f"the dev and test sets that {parent.path} records"] = keys_by_line
    return keys_by_path


def _exclude_parent_overlap(
    corpora: Sequence[Corpus], parent: CheckpointMetadata, plan: DataPlan
) -> None:
    keys_by_path = _read_parent_keys(parent, corpora, plan)
    parent_digests = {corpus.digest for corpus in parent.corpora if corpus.is_used_for_training}
    for corpus in corpora:
        spec = corpus.config.spec
        # An older checkpoint does not record which held-out sentences its own corpora had.
        if parent.held_out_digests is None and spec.digest in parent_digests:
            continue
        _check_overlap(corpus, keys_by_path, bool(spec.entry.get("keep_overlap")))
    if not any(corpus.size for corpus in corpora if not corpus.config.spec.is_replayed):
        raise UserError(
            f"every new pair has a sentence of the dev or test sets of {parent.path}. To train on "
            "them anyway, set `keep_overlap: true` in the corpus's entry of `data`"
        )


def _check_overlap(corpus: Corpus, keys_by_path: KeysByPath, keeps_overlap: bool) -> None:
    """Log the overlap of `corpus` with the held-out files, and drop it unless it is to be kept."""
    overlap = corpus.find_overlap(_collect_keys(keys_by_path))
    if keeps_overlap:
        _log_overlap(corpus.name, overlap.keys, keys_by_path, dropped_count=0)
    else:
        _log_overlap(corpus.name, overlap.keys, keys_by_path, dropped_count=overlap.pair_count)
        corpus.exclude_lines(overlap.line_keys)


def _log_overlap(
    corpus_name: str, overlap_keys: frozenset[str], keys_by_path: KeysByPath, dropped_count: int
) -> None:
    level = logging.WARNING if dropped_count else logging.INFO
    descriptions = []
    for path, keys_by_line in keys_by_path.items():
        overlap_count = sum(not overlap_keys.isdisjoint(keys) for keys in keys_by_line)
        if overlap_count:
            descriptions.append(f"{overlap_count:,} of {len(keys_by_line):,} lines of {path}")
        if overlap_count > _OVERLAP_RATIO_FOR_WARNING * len(keys_by_line):
            level = logging.WARNING
    if descriptions:
        action = f"{dropped_count:,} of its pairs are dropped"
        if dropped_count == 0:
            action = "No pairs are dropped"
        logger.log(level, "Corpus %s contains %s. %s", corpus_name, ", ".join(descriptions), action)
