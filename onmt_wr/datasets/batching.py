"""An infinite, seeded stream of batches, whose state is a bucket index and a batch index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from onmt_wr.config.schema import BatchConfig
from onmt_wr.datasets.packing import Example
from onmt_wr.datasets.training_corpus import CorpusSample, TrainingCorpus
from onmt_wr.errors import UserError


class RandomStream(IntEnum):
    """The independent random streams of a run. Changing a value changes the trained weights."""

    EPOCH_ORDER = 1
    TRANSFORMS = 2
    BATCH_ORDER = 3
    DROPOUT = 4
    WORD_REGULARIZATION = 5


def derive_seed(run_seed: int, stream: RandomStream, *indices: int) -> int:
    """Return a 31-bit seed for the position `indices` in one random stream of the run."""
    seed_sequence = np.random.SeedSequence([run_seed, stream, *indices])
    return int(seed_sequence.generate_state(1)[0] >> 1)


@dataclass
class BatchSize:
    """The maximum size of a batch, in tokens or in sentences.

    Tokens are counted as in OpenNMT-py: the number of sentences times the longest source or target.
    """

    limit: int
    by_tokens: bool
    sentence_multiple: int = 1

    @classmethod
    def from_config(cls, config: BatchConfig, sentence_multiple: int = 1) -> "BatchSize":
        return cls(config.batch_size, config.batch_type == "tokens", sentence_multiple)

    def split_into_batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """Split examples into batches of similar length, and return the indices of each batch.

        `lengths` is [examples, 2]: the source length and the target length.
        """
        sorted_indices = np.lexsort((lengths[:, 1], lengths[:, 0]))
        costs = lengths.max(1)[sorted_indices] if self.by_tokens else np.ones_like(sorted_indices)
        batches = []
        start = 0
        while start < len(sorted_indices):
            candidate_costs = costs[start : start + self.limit // costs[start] + 1]
            sentence_counts = np.arange(1, len(candidate_costs) + 1)
            padded_sizes = np.maximum.accumulate(candidate_costs) * sentence_counts
            sentence_count = int(np.searchsorted(padded_sizes, self.limit, "right"))
            sentence_count -= sentence_count % self.sentence_multiple
            sentence_count = max(sentence_count, self.sentence_multiple)
            batches.append(sorted_indices[start : start + sentence_count])
            start += sentence_count
        return batches


class BatchStream:
    """Samples a bucket from the corpora by weight, splits it into batches and shuffles them."""

    def __init__(self, corpora: Sequence[TrainingCorpus], config: BatchConfig, seed: int) -> None:
        self.corpora = corpora
        self.seed = seed
        self.batch_size = BatchSize.from_config(config, config.batch_size_multiple)
        bucket_size = min(config.bucket_size, sum(corpus.size for corpus in corpora))
        total_weight = sum(corpus.weight for corpus in corpora)
        # The number of examples that each corpus contributes to a bucket.
        self.sample_sizes = [
            max(1, round(bucket_size * corpus.weight / total_weight)) for corpus in corpora
        ]
        self.batch_index = 0  # the index of the next batch in the current bucket
        self._load_bucket(0)

    def __next__(self) -> list[Example]:
        if self.is_bucket_exhausted:
            self.load_next_bucket()
        members = self.batches[self.batch_index]
        self.batch_index += 1
        return [
            self.samples[corpus_index].examples[example_index]
            for corpus_index, example_index in members.tolist()
        ]

    @property
    def is_bucket_exhausted(self) -> bool:
        return self.batch_index >= len(self.batches)

    def load_next_bucket(self) -> None:
        self._load_bucket(self.bucket_index + 1)
        self.batch_index = 0

    def state_dict(self) -> dict[str, int]:
        return {"pool": self.bucket_index, "batch": self.batch_index}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._load_bucket(state["pool"])
        self.batch_index = state["batch"]

    def _load_bucket(self, bucket_index: int) -> None:
        """Sample the bucket `bucket_index` and split it into shuffled batches."""
        self.bucket_index = bucket_index
        self.samples = [self._sample_corpus(index) for index in range(len(self.corpora))]
        members_by_corpus = [
            np.stack([np.full_like(sample.indices, corpus_index), sample.indices], 1)
            for corpus_index, sample in enumerate(self.samples)
        ]
        members = np.concatenate(members_by_corpus)  # [bucket, 2]: corpus index, example index
        if len(members) == 0:
            raise UserError(
                f"the transforms dropped all {sum(self.sample_sizes):,} pairs of a bucket. "
                "Increase bucket_size, or relax the limits of the filters"
            )
        lengths = np.concatenate(
            [sample.examples.lengths[sample.indices] for sample in self.samples]
        )
        generator = np.random.default_rng([self.seed, RandomStream.BATCH_ORDER, bucket_index])
        permutation = generator.permutation(len(members))
        self.batches = [
            members[permutation[batch_indices]]
            for batch_indices in self.batch_size.split_into_batches(lengths[permutation])
        ]
        generator.shuffle(self.batches)

    def _sample_corpus(self, corpus_index: int) -> CorpusSample:
        """Return a corpus's examples for the current bucket. Each epoch has a new permutation."""
        corpus = self.corpora[corpus_index]
        sample_size = self.sample_sizes[corpus_index]
        first_epoch, offset = divmod(self.bucket_index * sample_size, corpus.size)
        epoch_count = math.ceil((offset + sample_size) / corpus.size)
        permutations = []
        for epoch in range(first_epoch, first_epoch + epoch_count):
            entropy = [self.seed, RandomStream.EPOCH_ORDER, corpus_index, epoch]
            permutations.append(np.random.default_rng(entropy).permutation(corpus.size))
        positions = np.arange(offset, offset + sample_size)
        return corpus.sample_examples(
            indices=np.concatenate(permutations)[positions],
            epochs=first_epoch + positions // corpus.size,
            seed=derive_seed(self.seed, RandomStream.TRANSFORMS, corpus_index, self.bucket_index),
        )
