"""A softmax over a batch's own labels and a sample of the other tokens (Jean et al. 2015)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import round_up_to_multiple
from onmt_wr.kernels.native.constants import PANEL_WIDTH

# With more of the vocabulary, copying the rows costs as much as the smaller products save.
_MAX_VOCABULARY_FRACTION = 0.7
_COUNT_SMOOTHING = 0.1  # so that a token that occurs only in sources is still drawn


class OutputLayer(NamedTuple):
    weight: Tensor  # [tokens, width]
    bias: Tensor  # [tokens]
    labels: Tensor  # [rows], indices into `weight`


class SoftmaxSampler:
    """Draws tokens by the square root of their count, by priority sampling (Duffield et al. 2007).

    A drawn token's bias rises by the logarithm of its inverse probability of being drawn, so the
    softmax's denominator is an unbiased estimate of the whole vocabulary's.
    """

    def __init__(self, label_counts: Sequence[int], sample_size: int) -> None:
        self.token_weights = (torch.tensor(label_counts) + _COUNT_SMOOTHING).sqrt()
        self.sample_size = sample_size

    def sample_output_layer(self, layer: nn.Linear, labels: Tensor) -> OutputLayer:
        """Restrict `layer` to `labels` and at least `sample_size` other tokens."""
        label_ids, label_indices = labels.unique(return_inverse=True)
        token_count = round_up_to_multiple(len(label_ids) + self.sample_size, PANEL_WIDTH)
        if token_count > _MAX_VOCABULARY_FRACTION * len(layer.weight):
            return OutputLayer(layer.weight, layer.bias, labels)

        priorities = self.token_weights / (1 - torch.rand_like(self.token_weights))
        top = priorities.index_fill_(0, label_ids, 0).topk(token_count - len(label_ids) + 1)
        sampled_ids = top.indices[:-1]
        threshold = top.values[-1]
        corrections = torch.zeros(token_count)
        corrections[len(label_ids) :] = (threshold / self.token_weights[sampled_ids]).log().relu()
        token_ids = torch.cat([label_ids, sampled_ids])
        weight = layer.weight.index_select(0, token_ids)
        return OutputLayer(weight, layer.bias[token_ids] + corrections, label_indices)
