"""Guidance of the beam search by fuzzy matches: kNN-MT with one datastore for each sentence."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from onmt_wr.decoding.candidates import TopKSelector
from onmt_wr.decoding.constraints import MASKED_LOG_PROB
from onmt_wr.decoding.datastore import NEIGHBOR_COUNT, Datastore

_MIN_PROBABILITY = 1e-30
_PADDING_COSINE = -100.0


class GuidanceWeights[T: (float, Tensor)](NamedTuple):
    """The weights of two linear functions. Checkpoints store them under the field names.

    The first function gives the softmax logit of each neighbor. The second gives the logit of the
    memory's share in the mixture, from the neighbors' weighted means and from the model's highest
    log-probability.
    """

    neighbor_cosine: T
    neighbor_similarity: T
    share_bias: T
    share_cosine: T
    share_similarity: T
    share_model_log_prob: T


DEFAULT_WEIGHTS = GuidanceWeights(14.0, 2.2, -7.2, 6.2, 2.8, -0.6)


class Neighbors(NamedTuple):
    """The datastore entries that are nearest to each decoder state, [rows, neighbors]."""

    token_ids: Tensor
    cosines: Tensor
    similarities: Tensor


def find_neighbors(datastore: Datastore, states: Tensor) -> Neighbors:
    """Search the datastore for `states` [sentences × beams, width]."""
    queries = functional.normalize(states.float(), dim=1).unflatten(0, (len(datastore.keys), -1))
    cosines = torch.bmm(queries, datastore.keys.mT)
    cosines.masked_fill_(datastore.is_padding[:, None], _PADDING_COSINE)
    similarity_weight = DEFAULT_WEIGHTS.neighbor_similarity / DEFAULT_WEIGHTS.neighbor_cosine
    scores = cosines.add(datastore.similarities[:, None], alpha=similarity_weight)
    indices = scores.topk(NEIGHBOR_COUNT, sorted=False).indices
    values = (datastore.token_ids[:, None], cosines, datastore.similarities[:, None])
    return Neighbors(
        *(tensor.expand_as(cosines).gather(2, indices).flatten(0, 1) for tensor in values)
    )


def mix_log_probs(
    token_ids: Tensor,
    log_probs: Tensor,
    max_log_probs: Tensor,
    neighbors: Neighbors,
    weights: GuidanceWeights,
) -> Tensor:
    """Return the log-probabilities of tokens in the mixture of the model and the neighbors.

    Args:
        token_ids: [rows, tokens]
        log_probs: [rows, tokens], the model's log-probabilities of those tokens.
        max_log_probs: [rows, 1], the model's highest log-probability of any token.
    """
    neighbor_probs = torch.softmax(
        weights.neighbor_cosine * neighbors.cosines
        + weights.neighbor_similarity * neighbors.similarities,
        1,
    )
    match_qualities = (
        weights.share_cosine * neighbors.cosines + weights.share_similarity * neighbors.similarities
    )
    share_logits = (
        weights.share_bias
        + (neighbor_probs * match_qualities).sum(1, keepdim=True)
        + weights.share_model_log_prob * max_log_probs
    )
    is_same_token = token_ids[:, :, None] == neighbors.token_ids[:, None]
    memory_probs = (is_same_token * neighbor_probs[:, None]).sum(2)
    return torch.logaddexp(
        log_probs + functional.logsigmoid(-share_logits),
        memory_probs.clamp(min=_MIN_PROBABILITY).log() + functional.logsigmoid(share_logits),
    )


class GuidedSelector:
    """A `CandidateSelector` for one batch, which mixes the datastore's tokens into the model's."""

    def __init__(
        self, selector: TopKSelector, datastore: Datastore, weights: GuidanceWeights
    ) -> None:
        self.device = selector.device
        self.vocabulary_size = selector.vocabulary_size
        self._selector = selector
        self._datastore = datastore
        self._weights = weights

    def keep_sentences(self, kept_rows: Tensor) -> None:
        self._datastore = self._datastore.select_sentences(kept_rows)

    def select_candidates(self, states: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the model's candidates, followed by the tokens of the neighbors."""
        self._model_candidates = self._selector.select_candidates(states, k)
        self._neighbors = find_neighbors(self._datastore, states)
        model_log_probs, model_ids = self._model_candidates
        neighbor_ids = self._neighbors.token_ids
        neighbor_log_probs = self._selector.compute_log_probs(
            neighbor_ids, states, *self._model_candidates
        )

        token_ids = torch.cat([model_ids, neighbor_ids], 1)
        log_probs = self._mix(token_ids, torch.cat([model_log_probs, neighbor_log_probs], 1))
        # [rows, neighbors, candidates]: whether an earlier column has the neighbor's token.
        is_repeated = (neighbor_ids[:, :, None] == token_ids[:, None]).tril(model_ids.shape[1] - 1)
        log_probs[:, model_ids.shape[1] :].masked_fill_(is_repeated.any(2), MASKED_LOG_PROB)
        return log_probs, token_ids

    def compute_log_probs(
        self, token_ids: Tensor, states: Tensor, candidate_log_probs: Tensor, candidate_ids: Tensor
    ) -> Tensor:
        """Like that of `TopKSelector`, for the `states` of the last `select_candidates` call."""
        log_probs = self._selector.compute_log_probs(token_ids, states, *self._model_candidates)
        return self._mix(token_ids.expand_as(log_probs), log_probs)

    def _mix(self, token_ids: Tensor, log_probs: Tensor) -> Tensor:
        max_log_probs = self._model_candidates[0].amax(1, keepdim=True)
        return mix_log_probs(token_ids, log_probs, max_log_probs, self._neighbors, self._weights)
