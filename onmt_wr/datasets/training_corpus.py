"""Sampling training examples from one corpus."""

import logging
import mmap
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from onmt.constants import DefaultTokens
from onmt.inputters.inputter import vocabs_to_dict

from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.packing import MAX_POSITIONS
from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest
from onmt_wr.transforms.base import SIDES
from onmt_wr.transforms.pipeline import Pipeline

if TYPE_CHECKING:
    from onmt_wr.datasets.substitution import AlignedSubstitution

logger = logging.getLogger("onmt")

_FILTER_TRANSFORMS = ("filtertoolong", "clean")
_DROPPED_RATIO_FOR_WARNING = 0.02
_UNKNOWN_RATIO_FOR_WARNING = 0.1
_MAX_UNKNOWN_RATIO = 0.5


class CorpusSample(NamedTuple):
    examples: Examples
    indices: np.ndarray  # the entries of `examples` that belong to the sample


class _MappedPairFile:
    """Random access to the lines of a memory-mapped `source<TAB>target` file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            line_lengths = np.fromiter(map(len, file), np.int64)
            self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.line_offsets = np.append(0, line_lengths.cumsum())

    def __len__(self) -> int:
        return len(self.line_offsets) - 1

    def __getitem__(self, index: int) -> list[str]:
        line = self.content[self.line_offsets[index] : self.line_offsets[index + 1]]
        return line.decode().split("\t")


class TrainingCorpus:
    """A corpus that is tokenized once.

    The first stochastic transform, and every transform after it, runs again for each sample.
    """

    def __init__(self, corpus: Corpus, vocabs: dict[str, Any], strategy_index: int) -> None:
        self.name = corpus.name
        self.weight = corpus.config.spec.weight
        self.vocabs = vocabs
        self.substitution_config = corpus.config.substitution

        self.cache = corpus.cache
        # The examples without any stochastic transform or substitution, and their cache key.
        tables = corpus.read_token_tables()
        self.base_examples = Examples.from_token_tables(tables, vocabs, strategy_index)
        self.examples_key = compute_digest(
            [corpus.get_cache_key(corpus.base_transforms), vocabs_to_dict(vocabs)]
        )
        self.size = len(self.base_examples)
        self._log_dropped_pairs(corpus)
        self._check_lengths()
        self._check_vocabulary_coverage()

        self.stochastic_pipeline = None
        prefix = corpus.deterministic_prefix
        stochastic_transforms = corpus.transforms[len(prefix) :]
        if stochastic_transforms:
            self.stochastic_pipeline = Pipeline(
                stochastic_transforms, corpus.opt, corpus.name, training=True, vocabs=vocabs
            )
            self.pipeline_inputs = _MappedPairFile(corpus.read_tokenized_pairs(prefix).path)
            self.size = len(self.pipeline_inputs)
            if self.substitution_config:
                logger.warning(
                    "Corpus %s: wr_aligned is not used, since %s changes the tokens in each epoch",
                    self.name,
                    stochastic_transforms[0],
                )

    def sample_examples(self, indices: np.ndarray, epochs: np.ndarray, seed: int) -> CorpusSample:
        """Return the pairs `indices` [pairs], after the stochastic transforms or `wr_aligned`.

        `epochs` [pairs] is the number of times that each pair has been sampled before.
        """
        if self.stochastic_pipeline is not None:
            pairs = (self.pipeline_inputs[index] for index in indices)
            token_pairs = self.stochastic_pipeline.transform_pairs_with_seed(pairs, seed)
            examples = Examples.from_token_pairs(
                token_pairs, self.vocabs, self.base_examples.strategy_index
            )
            return CorpusSample(examples, np.arange(len(examples)))
        substituted = self._substitute_aligned_words(indices, epochs, seed)
        if substituted is None:
            return CorpusSample(self.base_examples, indices)
        is_within_limit = substituted.lengths.max(1) <= MAX_POSITIONS
        return CorpusSample(substituted, np.flatnonzero(is_within_limit))

    @cached_property
    def substitution(self) -> "AlignedSubstitution":
        """The word alignments for `wr_aligned`, which are computed at the first use."""
        # scipy is slow to import.
        from onmt_wr.datasets.substitution import AlignedSubstitution, LinkTable, build_link_table

        assert self.substitution_config is not None
        sides = (self.base_examples.get_side("src"), self.base_examples.get_side("tgt"))
        neighbor_count = self.substitution_config.partners
        arrays = self.cache.get_arrays(
            ["links", self.examples_key, neighbor_count],
            lambda: build_link_table(sides, self.vocabs, neighbor_count)._asdict(),
        )
        substitution = AlignedSubstitution(sides, self.vocabs, LinkTable(**arrays))
        logger.info(
            f"Corpus {self.name}: wr_aligned found {substitution.entry_count:,} distinct word "
            f"pairs in {substitution.aligned_pair_count:,} lines"
        )
        return substitution

    def _substitute_aligned_words(
        self, indices: np.ndarray, epochs: np.ndarray, seed: int
    ) -> Examples | None:
        """Apply `wr_aligned` to the pairs `indices`. Return None if it cannot change any."""
        config = self.substitution_config
        if not config:
            return None
        probabilities = np.full(len(indices), config.probability)
        if config.warmup_epochs:
            # Like dropout, substitution only slows learning until the model starts to overfit,
            # so the probability increases from zero.
            probabilities = probabilities * (epochs / config.warmup_epochs).clip(max=1)
        if not probabilities.any() or self.substitution.entry_count == 0:
            return None
        src, tgt = self.substitution.sample_batch(indices, probabilities, seed)
        return Examples(src, tgt, self.base_examples.strategy_index)

    def _log_dropped_pairs(self, corpus: Corpus) -> None:
        input_count = corpus.count_pairs_before_filters()
        dropped_count = input_count - self.size
        if dropped_count == 0:
            return
        filters = [name for name in corpus.transforms if name in _FILTER_TRANSFORMS]
        cause = " and ".join(filters) if filters else "the transforms"
        message = f"Corpus {self.name}: {cause} dropped {dropped_count:,} of {input_count:,} pairs"
        if filters == ["filtertoolong"]:
            message += "; src_seq_length and tgt_seq_length set its limits"
        if dropped_count > _DROPPED_RATIO_FOR_WARNING * input_count:
            logger.warning(message)
        else:
            logger.info(message)

    def _check_lengths(self) -> None:
        if self.size == 0:
            raise UserError(
                f"the transforms dropped every pair of corpus {self.name}. "
                "Check the limits of the filters, such as src_seq_length and tgt_seq_length"
            )
        max_length = self.base_examples.lengths.max()
        if max_length > MAX_POSITIONS:
            raise UserError(
                f"corpus {self.name} has a line of {max_length:,} tokens, over the limit of "
                f"{MAX_POSITIONS:,}; add the filtertoolong transform"
            )

    def _check_vocabulary_coverage(self) -> None:
        """Log the ratio of unknown tokens, and raise an error if most of a side is unknown."""
        unknown_ratios = {}
        for side in SIDES:
            token_ids, _ = self.base_examples.get_side(side)
            token_count = len(token_ids)
            if side == "tgt":
                token_count -= 2 * self.size  # the start and end tokens
            unknown_count = np.count_nonzero(token_ids == self.vocabs[side][DefaultTokens.UNK])
            unknown_ratios[side] = unknown_count / token_count
            if unknown_ratios[side] > _MAX_UNKNOWN_RATIO:
                raise UserError(
                    f"the {side} vocabulary does not match corpus {self.name}: it lacks "
                    f"{unknown_ratios[side]:.0%} of the tokens. "
                    f"Check {side}_vocab and the transforms"
                )
        message = (
            f"Corpus {self.name}: {self.size:,} pairs; unknown tokens "
            f"{unknown_ratios['src']:.2%} (source), {unknown_ratios['tgt']:.2%} (target)"
        )
        if max(unknown_ratios.values()) > _UNKNOWN_RATIO_FOR_WARNING:
            logger.warning(message)
        else:
            logger.info(message)
