"""The residual addition that ends a Transformer sublayer, fused with the next normalisation."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onmt_wr.kernels.dropout import apply_dropout, draw_mask_seed
from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel


class ResidualUpdate(NamedTuple):
    """A sublayer's output, dropout(values + bias), which `add_and_normalize` evaluates."""

    values: Tensor  # [rows, width]
    bias: Tensor | None = None
    dropout_rate: float = 0.0


class _AddAndNormalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        dropout_rate: float,
        epsilon: float,
        residual: Tensor,
        update: Tensor,
        update_bias: Tensor,
        norm_weight: Tensor,
        norm_bias: Tensor,
    ) -> tuple[Tensor, Tensor]:
        ctx.seed = draw_mask_seed(dropout_rate)
        ctx.dropout_rate = dropout_rate
        moments = torch.empty(len(residual), 2)
        summed = torch.empty_like(residual)
        normalized = torch.empty_like(residual)
        run_kernel(
            "norm.forward",
            residual,
            update,
            update_bias,
            ctx.seed,
            dropout_rate,
            norm_weight,
            norm_bias,
            epsilon,
            summed,
            normalized,
            moments,
        )
        ctx.save_for_backward(summed, moments, norm_weight)
        return summed, normalized

    @staticmethod
    def backward(
        ctx: Any, grad_summed: Tensor, grad_normalized: Tensor
    ) -> tuple[Tensor | None, ...]:
        summed, moments, norm_weight = ctx.saved_tensors
        grad_residual = torch.empty_like(summed)
        grad_update = torch.empty_like(summed)
        grad_parameters = allocate_per_thread(3, summed.shape[1])
        run_kernel(
            "norm.backward",
            summed,
            moments,
            norm_weight,
            ctx.seed,
            ctx.dropout_rate,
            grad_summed.contiguous(),
            grad_normalized.contiguous(),
            grad_residual,
            grad_update,
            grad_parameters,
        )
        return None, None, grad_residual, grad_update, *grad_parameters.sum(0)


def add_and_normalize(
    residual: Tensor, update: ResidualUpdate, norm: nn.LayerNorm
) -> tuple[Tensor, Tensor]:
    """Return residual + update and its layer normalisation, each [rows, width]."""
    values, bias, dropout_rate = update
    if is_native(residual):
        if bias is None:
            bias = torch.zeros_like(norm.bias)
        return _AddAndNormalize.apply(
            float(dropout_rate), norm.eps, residual, values, bias, norm.weight, norm.bias
        )

    if bias is not None:
        values = values + bias.to(values.dtype)
    summed = residual + apply_dropout(values, dropout_rate)
    norm_weight = norm.weight.to(summed.dtype)
    norm_bias = norm.bias.to(summed.dtype)
    normalized = nn.functional.layer_norm(
        summed, norm.normalized_shape, norm_weight, norm_bias, norm.eps
    )
    return summed, normalized
