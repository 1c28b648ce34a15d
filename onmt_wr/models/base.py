"""The base class of the forward passes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import Batch, PackedTokens
from onmt_wr.kernels.dropout import apply_dropout, get_dropout_rate
from onmt_wr.kernels.matmul import apply_linear_layers, concatenate_and_cast


class _ConcatenateAndCast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, dim: int, *tensors: Tensor) -> Tensor:
        ctx.dim = dim
        ctx.sizes = [tensor.shape[dim] for tensor in tensors]
        return concatenate_and_cast(tensors, dtype, dim)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *gradient.split(ctx.sizes, ctx.dim)


def concatenate_biases(layers: Sequence[nn.Linear]) -> Tensor | None:
    """Return the concatenated biases of `layers`, or None if they have none."""
    biases: list[Tensor] = [layer.bias for layer in layers if layer.bias is not None]
    return torch.cat(biases) if biases else None


class Network:
    """A forward pass that computes in `dtype` from the fp32 parameters of an OpenNMT-py model."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model = model
        self.dtype = dtype

    def __call__(
        self, batch: Batch, src_embeddings: Tensor, tgt_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Map the word embeddings [rows, width] to the encoder's and the decoder's outputs."""
        raise NotImplementedError

    def forward_unperturbed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Run the forward pass on the batch's own embeddings, without word regularization."""
        src_embeddings = self.model.encoder.embeddings.word_lut(batch.src.ids)
        tgt_embeddings = self.model.decoder.embeddings.word_lut(batch.tgt.ids)
        return self(batch, src_embeddings, tgt_embeddings)

    def prepare_inputs(
        self, module: Any, embeddings: Tensor, positions: PackedTokens | int
    ) -> Tensor:
        """Apply the position encoding and the dropout of an OpenNMT-py `Embeddings` module.

        Args:
            embeddings: [rows, width].
            positions: the tokens that the rows belong to, or one position for all rows.
        """
        if module.position_encoding:
            encoding = module.make_embedding.pe
            index = positions if isinstance(positions, int) else positions.get_column("position", 0)
            embeddings = torch.add(encoding.pe[:, 0][index], embeddings, alpha=encoding.dim**0.5)
        return apply_dropout(embeddings.to(self.dtype), get_dropout_rate(module.dropout))

    def concatenate_weights(self, weights: Sequence[Tensor], dim: int = 0) -> Tensor:
        """Concatenate `weights` and convert them to the compute dtype, with a gradient."""
        if len(weights) == 1:
            return weights[0].to(self.dtype)
        return _ConcatenateAndCast.apply(self.dtype, dim, *weights)

    def apply_linear(self, inputs: Tensor, *layers: nn.Linear, add_bias: bool = True) -> Tensor:
        """Return the concatenated outputs of `layers`, from one matrix product."""
        bias = concatenate_biases(layers) if add_bias else None
        return apply_linear_layers(inputs, [layer.weight for layer in layers], bias)
