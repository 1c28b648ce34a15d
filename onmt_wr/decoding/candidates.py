"""Selection of the most probable next tokens from decoder states."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_wr.kernels.matmul import build_prepacked_linear
from onmt_wr.kernels.topk import compute_topk_log_probs

# Additional candidates in reduced precision, where rounding can change the order of the logits.
_ROUNDING_MARGIN = 4


class CandidateSelector(Protocol):
    """The interface of `TopKSelector`, which documents the methods."""

    @property
    def device(self) -> torch.device: ...

    @property
    def vocabulary_size(self) -> int: ...

    def select_candidates(self, states: Tensor, k: int) -> tuple[Tensor, Tensor]: ...

    def compute_log_probs(
        self, token_ids: Tensor, states: Tensor, candidate_log_probs: Tensor, candidate_ids: Tensor
    ) -> Tensor: ...


class TopKSelector:
    """Runs the output layer in `dtype`, and recomputes the logits of the top tokens in fp32.

    Rounding then affects only the small probability mass of the remaining tokens.
    """

    def __init__(self, output_layer: nn.Linear, dtype: torch.dtype) -> None:
        self.weight = output_layer.weight.detach().float()
        self.bias = output_layer.bias.detach().float()
        self.dtype = dtype
        self._compute_logits = build_prepacked_linear(self.weight.to(dtype), self.bias)

    @property
    def device(self) -> torch.device:
        return self.bias.device

    @property
    def vocabulary_size(self) -> int:
        return len(self.bias)

    def select_candidates(self, states: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Select the `k` most probable tokens for each row, and a few more in reduced precision.

        Args:
            states: [rows, hidden_size]

        Returns:
            The log-probabilities and the token ids, each [rows, candidates], unsorted.
        """
        if self.dtype != torch.float32:
            k += _ROUNDING_MARGIN
        logits = self._compute_logits(states.to(self.dtype))
        return compute_topk_log_probs(
            logits, states, self.weight, self.bias, min(k, self.vocabulary_size)
        )

    def compute_log_probs(
        self, token_ids: Tensor, states: Tensor, candidate_log_probs: Tensor, candidate_ids: Tensor
    ) -> Tensor:
        """Compute the log-probabilities of given tokens, which need not be candidates.

        The softmax normalizer is recovered from the first candidate of each row.

        Args:
            token_ids: [tokens] for all rows, or [rows, tokens].
            states: [rows, hidden_size]
            candidate_log_probs: [rows, candidates], from `select_candidates` for `states`.
            candidate_ids: [rows, candidates], from the same call.

        Returns:
            [rows, tokens]
        """
        states = states.float()
        reference_ids = candidate_ids[:, 0]
        reference_logits = (self.weight[reference_ids] * states).sum(1) + self.bias[reference_ids]
        log_normalizers = reference_logits - candidate_log_probs[:, 0]
        weights = functional.embedding(token_ids, self.weight)
        if token_ids.dim() == 1:
            logits = torch.addmm(self.bias[token_ids], states, weights.T)
        else:
            logits = self.bias[token_ids] + torch.linalg.vecdot(weights, states[:, None])
        return logits - log_normalizers[:, None]
