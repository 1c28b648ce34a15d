"""Ensemble decoding for the built-in beam search.

OpenNMT-py's ensemble averages the logits of its members. This equals a single output layer applied
to their concatenated decoder states, so the search needs no special case for ensembles.
"""

from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import Batch, PackedTokens
from onmt_wr.models.incremental import IncrementalDecoder


def merge_output_layers(layers: Sequence[nn.Linear]) -> nn.Linear:
    """Return the layer that maps concatenated states to the mean of the logits of `layers`."""
    weight = torch.cat([layer.weight for layer in layers], 1) / len(layers)
    bias = torch.stack([layer.bias for layer in layers]).mean(0)
    merged_layer = nn.Linear(1, 1, device="meta")  # "meta" skips the random initialization
    merged_layer.weight = nn.Parameter(weight)
    merged_layer.bias = nn.Parameter(bias)
    return merged_layer


class EnsembleDecoder(IncrementalDecoder):
    """Runs several decoders on the same tokens, and concatenates their states."""

    def __init__(self, members: Sequence[IncrementalDecoder]) -> None:
        self.members = members

    @override
    def compute_target_states(self, batch: Batch) -> Tensor:
        return torch.cat([member.compute_target_states(batch) for member in self.members], 1)

    @override
    def initialize_state(self, source: PackedTokens) -> None:
        for member in self.members:
            member.initialize_state(source)

    @override
    def decode_step(self, token_ids: Tensor, position: int) -> Tensor:
        return torch.cat([member.decode_step(token_ids, position) for member in self.members], 1)

    @override
    def reorder_state(self, parents: Tensor, kept_rows: Tensor | None) -> None:
        for member in self.members:
            member.reorder_state(parents, kept_rows)
