"""New text beside replayed text: newer translations replace older ones, and errors weigh more."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import override

from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.pair_file import PairFile, format_pairs
from onmt_wr.files import compute_digest
from onmt_wr.text.lines import Row, compute_text_digest
from onmt_wr.text.sentences import SentenceSplitter

logger = logging.getLogger("onmt")

# A new pair that the model gets wrong is repeated, until such pairs outweigh all other reviewed
# pairs by `_WRONG_PAIR_WEIGHT`. With `_MIN_REPETITIONS`, `protect` treats its words as known.
_WRONG_PAIR_WEIGHT = 3
_MIN_REPETITIONS = 4
_MAX_REPETITIONS = 32


class ReviewedCorpus(Corpus):
    """The reviewed pairs of one direction, in memory. They are never respelled or substituted.

    Attributes:
        new_pairs: The pairs that are not in the replayed text.
        old_pairs: The pairs that are.
        wrong_pairs: The pairs of both kinds that the starting model does not reproduce.
    """

    def __init__(self, parts: Sequence[Corpus], replayed_corpora: Sequence[Corpus]) -> None:
        first_part = parts[0]
        weight = sum(part.config.spec.weight for part in parts)
        spec = first_part.config.spec.with_settings(weight=weight)
        config = replace(first_part.config, spec=spec, substitution=None)
        super().__init__(config, str(first_part.cache.directory))

        pairs = dict.fromkeys(pair for part in parts for pair in part.read_pairs())
        replayed_pairs = {
            pair for corpus in replayed_corpora for pair in corpus.read_pairs() if pair in pairs
        }
        self.new_pairs: list[Row] = [pair for pair in pairs if pair not in replayed_pairs]
        corrected_sources = {source for source, _ in self.new_pairs}
        self.old_pairs: list[Row] = [
            pair for pair in pairs if pair in replayed_pairs and pair[0] not in corrected_sources
        ]
        self.wrong_pairs: frozenset[Row] = frozenset()
        self._set_training_pairs(self.new_pairs + self.old_pairs)

    @property
    def corrections(self) -> list[Row]:
        """The pairs by which the update is judged."""
        return self.new_pairs or self.old_pairs

    @override
    def get_pair_file(self) -> PairFile:
        def write_pairs(path: Path) -> None:
            path.write_bytes(format_pairs(self._training_pairs))

        return PairFile(self.cache.get_file(self.digest, "txt", write_pairs))

    def weight_wrong_pairs(self, wrong_pairs: Set[Row], splitter: SentenceSplitter) -> None:
        """Repeat the new pairs in `wrong_pairs`, and leave the correct old pairs to the replay."""
        self.wrong_pairs = frozenset(wrong_pairs)
        wrong_new_pairs = [pair for pair in self.new_pairs if pair in wrong_pairs]
        other_pairs = [pair for pair in self.new_pairs if pair not in wrong_pairs]
        other_pairs.extend(pair for pair in self.old_pairs if pair in wrong_pairs)
        repetitions = math.ceil(
            _WRONG_PAIR_WEIGHT * len(other_pairs) / max(1, len(wrong_new_pairs))
        )
        repetitions = min(max(repetitions, _MIN_REPETITIONS), _MAX_REPETITIONS)
        if wrong_new_pairs or other_pairs:
            segment_pairs = list(self._split_pairs(wrong_new_pairs, splitter)) * repetitions
            segment_pairs.extend(self._split_pairs(other_pairs, splitter))
            self._set_training_pairs(segment_pairs)

    def _split_pairs(self, pairs: Sequence[Row], splitter: SentenceSplitter) -> Iterator[Row]:
        """Yield the segments that the model will translate, if the target has as many."""
        target_splitter = SentenceSplitter(self.opt.tgt_lang, splitter.max_sentences)
        for source, target in pairs:
            source_segments = splitter.split(source)
            target_segments = target_splitter.split(target)
            if len(source_segments) == len(target_segments):
                yield from zip(source_segments, target_segments, strict=True)
            else:
                yield source, target

    def _set_training_pairs(self, pairs: list[Row]) -> None:
        self._training_pairs = pairs
        self.size = len(pairs)
        self.digest = compute_digest(["reviewed", compute_text_digest(pairs)])


def _get_replay_age(corpus: Corpus) -> int:
    return corpus.config.spec.replay_age


def _read_source_keys(corpus: Corpus) -> set[str]:
    pairs: Iterable[Row]
    if isinstance(corpus, ReviewedCorpus):
        pairs = corpus.new_pairs
    else:  # a pair counts even if it was excluded for its overlap with a held-out file
        pairs = corpus.config.spec.read_pairs()
    return {compute_overlap_key(source) for source, _ in pairs}


def _exclude_superseded_pairs(newer_corpora: Sequence[Corpus], corpora: Sequence[Corpus]) -> None:
    """Drop the pairs whose source is in `newer_corpora`, which they could contradict."""
    if not corpora:
        return
    newer_keys = set().union(*map(_read_source_keys, newer_corpora))
    for corpus in corpora:
        previous_size = corpus.size
        source_keys = (compute_overlap_key(source) for source, _ in corpus.read_pairs())
        corpus.exclude_lines(frozenset(newer_keys.intersection(source_keys)))
        if corpus.size < previous_size:
            logger.info(
                "Corpus %s: %d pairs are dropped, because a new corpus has the same sources",
                corpus.name,
                previous_size - corpus.size,
            )


def _merge_reviewed_corpora(
    corpora: Sequence[Corpus], replayed_corpora: Sequence[Corpus]
) -> list[Corpus]:
    """Replace the adjacent reviewed corpora that have the same settings with a `ReviewedCorpus`."""
    merged_corpora: list[Corpus] = []
    for _, group in groupby(corpora, lambda corpus: (corpus.transforms, corpus.config.options)):
        parts = list(group)
        if parts[0].config.spec.is_reviewed:
            merged_corpora.append(ReviewedCorpus(parts, replayed_corpora))
        else:
            merged_corpora.extend(parts)
    return merged_corpora


def reconcile_with_replay(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Return the corpora to train on, in which each source has only its newest translations."""
    new_corpora = [corpus for corpus in corpora if _get_replay_age(corpus) == 0]
    replayed_corpora = [corpus for corpus in corpora if _get_replay_age(corpus) > 0]
    for age in sorted(set(map(_get_replay_age, replayed_corpora))):
        _exclude_superseded_pairs(
            [corpus for corpus in replayed_corpora if _get_replay_age(corpus) == age],
            [corpus for corpus in replayed_corpora if _get_replay_age(corpus) > age],
        )
    new_corpora = _merge_reviewed_corpora(new_corpora, replayed_corpora)
    _exclude_superseded_pairs(new_corpora, replayed_corpora)
    return new_corpora + [corpus for corpus in replayed_corpora if corpus.size > 0]
