"""The base class of word regularization strategies, and the three strategies of the paper."""

from dataclasses import dataclass, field
from typing import ClassVar, override

import torch
from torch import Generator, Tensor

from onmt_wr.regularize.words import VocabularyView

_MIN_REFRESH_STEPS = 100
_VOCABULARY_TOKENS_PER_REFRESH_STEP = 50


@dataclass
class Strategy:
    """Defines which tokens are perturbed, and how.

    Each method returns a value for every token, and only the values of the selected tokens are
    used. Tensor shapes are therefore independent of the random draws, which avoids a
    synchronization between the GPU and the host.

    Each field becomes an option. A field with `init=False` is state instead, which checkpoints
    save and restore.
    """

    discriminator_weight: ClassVar[float] = 1.0  # λ in the paper

    def prepare(self, words: VocabularyView, step: int) -> None:
        """Update the state. Called before each training step, once for each embedding table."""

    def choose(
        self, ids: Tensor, words: VocabularyView, probability: float, generator: Generator
    ) -> Tensor:
        """Return a mask [tokens] of the `ids` [tokens] to perturb.

        Special tokens are excluded afterwards, regardless of the mask.
        """
        return torch.rand(ids.shape, generator=generator, device=ids.device) < probability

    def substitutes(self, ids: Tensor, words: VocabularyView, generator: Generator) -> Tensor:
        """Return a replacement id [tokens] for each of `ids` [tokens]."""
        return ids

    def noise(self, ids: Tensor, words: VocabularyView, generator: Generator) -> Tensor | None:
        """Return noise [tokens, embedding_size] for the embeddings of `ids` [tokens], or None."""
        return None


@dataclass
class GaussianNoise(Strategy):
    """SNP: adds Gaussian noise to the embedding of a selected token."""

    sigma: float = field(
        default=1.0,
        metadata={"help": "Standard deviation of the noise, relative to the embeddings' RMS."},
    )

    @override
    def noise(self, ids: Tensor, words: VocabularyView, generator: Generator) -> Tensor:
        weights = words.table.flatten()
        root_mean_square = (weights.dot(weights) / len(weights)).sqrt()
        shape = (len(ids), words.table.shape[1])
        noise = torch.randn(shape, generator=generator, device=ids.device)
        return noise.mul_(self.sigma * root_mean_square)


@dataclass
class SimilarWord(Strategy):
    """SSR: replaces a selected token with one of its `k` nearest neighbours, sampled uniformly."""

    k: int = field(default=20, metadata={"help": "Number of nearest neighbours to sample from."})
    refresh: int = field(
        default=0,
        metadata={
            "help": "Number of steps between nearest-neighbour searches. "
            "0 means the vocabulary size divided by 50, and at least 100."
        },
    )

    def get_refresh_interval(self, words: VocabularyView) -> int:
        """Return the number of steps between nearest-neighbour searches."""
        if self.refresh:
            return self.refresh
        # The cost of a search is quadratic in the vocabulary size, and that of a step is about
        # linear. A proportional interval keeps the search at a constant fraction of the time.
        return max(_MIN_REFRESH_STEPS, len(words.table) // _VOCABULARY_TOKENS_PER_REFRESH_STEP)

    @override
    def prepare(self, words: VocabularyView, step: int) -> None:
        if words.neighbours is not None and (step - 1) % self.get_refresh_interval(words) != 0:
            return
        all_token_ids = torch.arange(len(words.table), device=words.table.device)
        _, neighbour_ids = words.nearest(all_token_ids, self.k)
        if words.neighbours is None:
            words.neighbours = neighbour_ids
        else:  # in place, because a captured CUDA graph reads a fixed address
            words.neighbours.copy_(neighbour_ids)

    @override
    def substitutes(self, ids: Tensor, words: VocabularyView, generator: Generator) -> Tensor:
        assert words.neighbours is not None
        neighbour_count = words.neighbours.shape[1]
        ranks = torch.randint(neighbour_count, ids.shape, generator=generator, device=ids.device)
        return words.neighbours[ids, ranks]


@dataclass
class UnknownWord(Strategy):
    """SUM: replaces a selected token with `<unk>`."""

    discriminator_weight: ClassVar[float] = 0.01

    @override
    def substitutes(self, ids: Tensor, words: VocabularyView, generator: Generator) -> Tensor:
        return torch.full_like(ids, words.unknown)
