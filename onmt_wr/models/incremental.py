"""The interface for decoding one token at a time. All beams of a sentence share its source."""

from typing import Any, override

import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import Batch, PackedTokens
from onmt_wr.kernels.matmul import LinearFunction, build_prepacked_linear
from onmt_wr.models.base import Network, concatenate_biases


class IncrementalDecoder(Network):
    """Caches packed copies of the weights, so create a new decoder after the model changes."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        super().__init__(model, dtype)
        self._packed_layers: dict[tuple[tuple[nn.Linear, ...], bool], LinearFunction] = {}

    @override
    def apply_linear(self, inputs: Tensor, *layers: nn.Linear, add_bias: bool = True) -> Tensor:
        key = (layers, add_bias)
        if key not in self._packed_layers:
            weight = self.concatenate_weights([layer.weight for layer in layers])
            bias = concatenate_biases(layers) if add_bias else None
            self._packed_layers[key] = build_prepacked_linear(weight, bias)
        return self._packed_layers[key](inputs)

    def compute_target_states(self, batch: Batch) -> Tensor:
        """Return the outputs [target rows, width] that `decode_step` gives for known targets."""
        return self.forward_unperturbed(batch)[1]

    def initialize_state(self, source: PackedTokens) -> None:
        """Encode `source`, and reset the decoder's state to one beam for each sentence."""
        raise NotImplementedError

    def decode_step(self, token_ids: Tensor, position: int) -> Tensor:
        """Map the beams' last tokens [sentences, beams] to outputs [sentences × beams, width]."""
        raise NotImplementedError

    def reorder_state(self, parent_beams: Tensor, kept_sentences: Tensor | None) -> None:
        """Give each new beam its parent's state, and drop the finished sentences.

        Args:
            parent_beams: [kept sentences, beams], each parent's index within its sentence.
            kept_sentences: the indices of the unfinished sentences, or None for all sentences.
        """
        raise NotImplementedError


def compute_parent_rows(
    parent_beams: Tensor, kept_sentences: Tensor | None, previous_beam_size: int
) -> Tensor:
    """Return each new beam's parent as an index into all beams of the previous step."""
    if kept_sentences is None:
        kept_sentences = torch.arange(len(parent_beams), device=parent_beams.device)
    return torch.add(parent_beams, kept_sentences[:, None], alpha=previous_beam_size).flatten()
