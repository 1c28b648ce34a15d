"""Selection of tokens, and their perturbation by the strategy of their corpus."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from onmt_wr.regularize.strategies import Strategy
from onmt_wr.regularize.words import VocabularyView

# The perturbation index of the tokens of a corpus without word regularization.
NO_STRATEGY = -1


class Perturbation(NamedTuple):
    """A strategy with the vocabulary and the selection probability of one side."""

    strategy: Strategy
    words: VocabularyView
    probability: float


class PerturbedTokens(NamedTuple):
    """One side of a batch after perturbation."""

    token_ids: Tensor  # [tokens], after substitution
    embeddings: Tensor  # [tokens, embedding_size], the embeddings of `ids` with noise added
    is_eligible: Tensor  # [tokens], true for the tokens that a strategy was allowed to select
    is_selected: Tensor  # [tokens], true for the tokens that were selected


class _Selection(NamedTuple):
    strategy: Strategy
    words: VocabularyView
    mask: Tensor  # [tokens], true for the tokens that `strategy` perturbs


def perturb_tokens(
    token_ids: Tensor,
    perturbation_indices: Tensor,
    perturbations: Sequence[Perturbation],
    generator: Generator,
) -> PerturbedTokens:
    """Select, substitute and embed the tokens of one side of a batch, and add noise.

    Args:
        token_ids: [tokens]
        perturbation_indices: [tokens], an index into `perturbations`, or `NO_STRATEGY`.
        perturbations: They must all refer to the same embedding table.
        generator: The source of all random draws.
    """
    vocabulary = perturbations[0].words
    is_eligible = vocabulary.is_perturbable[token_ids] & (perturbation_indices != NO_STRATEGY)

    is_selected = torch.zeros_like(is_eligible)
    selections = []
    for index, (strategy, words, probability) in enumerate(perturbations):
        if not probability:
            continue
        is_sampled = strategy.choose(token_ids, words, probability, generator)
        mask = is_sampled & is_eligible & (perturbation_indices == index)
        selections.append(_Selection(strategy, words, mask))
        is_selected |= mask

    perturbed_ids = token_ids
    for strategy, words, mask in selections:
        substitute_ids = strategy.substitutes(token_ids, words, generator)
        perturbed_ids = torch.where(mask, substitute_ids, perturbed_ids)

    embeddings = vocabulary.embedding(perturbed_ids)
    for strategy, words, mask in selections:
        noise = strategy.noise(perturbed_ids, words, generator)
        if noise is not None:
            embeddings = torch.addcmul(embeddings, noise, mask[:, None].to(noise.dtype))
    return PerturbedTokens(perturbed_ids, embeddings, is_eligible, is_selected)
