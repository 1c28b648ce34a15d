"""Dropout with a new, independent mask for each call, at a tenth of torch's cost on a CPU."""

from typing import Any

import torch
from torch import Tensor

from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel


class DeviceDropoutRate(float):
    """A dropout rate that is read from device memory, so that a CUDA graph follows a schedule."""

    keep_probability: Tensor  # a scalar on the device: 1 - rate

    def __bool__(self) -> bool:
        return True  # a graph must include dropout even if the rate is zero at its capture


def draw_mask_seed(rate: float) -> int:
    """Draw the seed of a native kernel's mask from torch's generator, unless `rate` is zero."""
    return int(torch.randint(2**62, ())) if rate else 0


def sample_dropout_mask(template: Tensor, rate: float) -> Tensor:
    """Return a tensor like `template`: 0 with probability `rate`, and otherwise 1 / (1 - rate)."""
    mask = template.new_empty(template.shape)
    if is_native(template):
        mask_rows = mask.view(-1, template.shape[-1])
        run_kernel("dropout.fill_mask", mask_rows, draw_mask_seed(rate), float(rate))
        return mask
    keep_probability: Any = (
        rate.keep_probability if isinstance(rate, DeviceDropoutRate) else 1 - rate
    )
    return mask.bernoulli_(keep_probability).div_(keep_probability)


def get_dropout_rate(module: torch.nn.Dropout) -> float:
    """Return the module's rate in training mode, and zero in evaluation mode."""
    return module.p if module.training else 0.0


def apply_dropout(values: Tensor, rate: float) -> Tensor:
    if not rate:
        return values
    if is_native(values) or isinstance(rate, DeviceDropoutRate):
        return values * sample_dropout_mask(values, rate)
    return torch.dropout(values, rate, train=True)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor, rate: float) -> Tensor:
        run_kernel("dropout.relu_forward", values, bias, draw_mask_seed(rate), rate)
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        ctx.scale = 1 / (1 - rate)
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (output,) = ctx.saved_tensors
        gradient = gradient.contiguous()
        grad_bias = allocate_per_thread(gradient.shape[1])
        run_kernel("dropout.relu_backward", gradient, output, ctx.scale, grad_bias)
        return gradient, grad_bias.sum(0), None


def apply_relu_dropout_(values: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """Return dropout(relu(values + bias)). `values` [rows, width] is overwritten.

    The result must have only one consumer, because the backward pass overwrites its gradient.
    """
    if is_native(values):
        if bias is None:
            bias = torch.zeros(values.shape[1])
        return _ReluDropout.apply(values, bias, float(rate))
    if bias is not None:
        values.add_(bias.to(values.dtype))
    return apply_dropout(values.relu_(), rate)
