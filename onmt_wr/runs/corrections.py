"""Recognizing that the new text of a fine-tuning run is a set of corrections.

Corrections are to be reproduced, not generalized from, so none of them is held out.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings
from onmt_wr.corpora.corpus_directory import read_sampled_splits
from onmt_wr.corpora.spec import CorpusSpec, select_active_corpora
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.text.lines import Row

logger = logging.getLogger("onmt")

# More new pairs are a corpus: its dev and test sets are large enough to be worth holding out.
MAX_CORRECTION_PAIRS = 5000
_PATH_KEYS = ("path_src", "path_tgt")


class Corrections(NamedTuple):
    corpora: list[CorpusSpec]  # these replace the requested corpora that have the same text
    pairs: set[Row]  # those that are new to the parent or, if there are none, all


def _scan_sampled_splits(corpus: CorpusSpec, settings: Settings) -> Iterator[CorpusSpec]:
    """Yield the dev and test sets that import sampled by default from the text of `corpus`."""
    source_path = Path(corpus.entry["path_src"])
    if source_path.stem != "train":
        return
    for split in read_sampled_splits(source_path.parent):
        paths = {key: str(Path(corpus.entry[key]).with_stem(split)) for key in _PATH_KEYS}
        if all(Path(path).is_file() for path in paths.values()):
            name = f"{corpus.name}_{split}"
            yield CorpusScanner().scan(name, {**corpus.entry, **paths}, settings)


def _build_reviewed_corpora(corpus: CorpusSpec, settings: Settings) -> Iterator[CorpusSpec]:
    """Yield `corpus` and its sampled splits, which share its weight."""
    parts = [corpus, *_scan_sampled_splits(corpus, settings)]
    pair_count = sum(part.pair_count for part in parts)
    for part in parts:
        weight = corpus.weight * part.pair_count / pair_count
        part = part.with_settings(reviewed=True, weight=weight)
        yield replace(part, name=f"reviewed_{part.name}")


def _continues_parent_corpus(parent: CheckpointMetadata, corpora: Sequence[CorpusSpec]) -> bool:
    """Return whether a corpus is one of the parent's, even if it has grown since."""
    for stored in select_active_corpora(parent.corpora):
        if not stored.is_used_for_training or stored.has_corrections:
            continue
        stored_path = Path(parent.working_directory, stored.entry.get("path_src", "")).resolve()
        for corpus in corpora:
            is_same_file = Path(corpus.entry["path_src"]).resolve() == stored_path
            if is_same_file or corpus.digest == stored.digest:
                return True
    return False


def _read_old_pairs(old_corpora: Sequence[CorpusSpec]) -> Iterator[Row]:
    """Yield the pairs of the parent's corpora, and of the test sets beside its dev sets."""
    for corpus in old_corpora:
        yield from corpus.read_pairs()
        test_files = [
            replace(file, path=Path(file.path).with_stem("test")) for file in corpus.files
        ]
        if corpus.is_dev and all(Path(file.path).is_file() for file in test_files):
            yield from zip(*test_files, strict=False)


def find_corrections(
    parent: CheckpointMetadata,
    requested_corpora: Sequence[CorpusSpec],
    old_corpora: Sequence[CorpusSpec],
    settings: Settings,
) -> Corrections | None:
    """Return the requested text as corrections, or None if it is a corpus to adapt to.

    It is such a corpus if it has a dev set or a test set that the user chose, if the parent was
    trained on it, or if it has more than `MAX_CORRECTION_PAIRS` new pairs.
    """
    training_corpora = [corpus for corpus in requested_corpora if corpus.is_used_for_training]
    if parent.tokenization is None:
        return None  # it cannot translate without options, so its errors cannot be found
    if settings["test_files"] or _continues_parent_corpus(parent, training_corpora):
        return None
    reviewed_corpora: list[CorpusSpec] = []
    for corpus in training_corpora:
        reviewed_corpora.extend(_build_reviewed_corpora(corpus, settings))

    parent_dev_digests = {corpus.digest for corpus in parent.corpora if corpus.is_dev}
    for corpus in select_active_corpora([*requested_corpora, *reviewed_corpora]):
        if corpus.is_dev and corpus.digest not in parent_dev_digests:
            return None
    old_pair_count = sum(corpus.pair_count for corpus in parent.corpora)
    reviewed_pair_count = sum(corpus.pair_count for corpus in reviewed_corpora)
    if reviewed_pair_count > 2 * old_pair_count + MAX_CORRECTION_PAIRS:
        return None  # so that a large corpus is not read into memory

    reviewed_pairs = {pair for corpus in reviewed_corpora for pair in corpus.read_pairs()}
    new_pairs = reviewed_pairs.difference(_read_old_pairs(old_corpora))
    if len(new_pairs) > MAX_CORRECTION_PAIRS:
        return None
    if len(reviewed_corpora) > len(training_corpora):
        logger.warning(
            "The new text is treated as corrections, so the dev and test files that import "
            "sampled from it are trained on. Do not score the model on them. To keep them held "
            "out, import with --held-out N"
        )
    return Corrections(reviewed_corpora, new_pairs or reviewed_pairs)
