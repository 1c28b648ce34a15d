"""Matrix multiplication, dispatched to the fastest implementation for the dtype and device."""

import math
import platform
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from onmt_wr.kernels.native.cache import get_processor_features
from onmt_wr.kernels.native.constants import PANEL_WIDTH
from onmt_wr.kernels.native.launch import run_kernel

type LinearFunction = Callable[[Tensor], Tensor]

# oneDNN generates and caches code for each shape, so row counts are rounded up to this multiple.
ROW_MULTIPLE = 32

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_ONEDNN_MIN_WEIGHT_SIZE = 2**16  # smaller weights are not prepacked
_SMALL_BATCH_ROWS = 64  # in fp32, only smaller batches use oneDNN's prepacked weight
_WORD_BYTES = 4


@cache
def _get_native_dtypes() -> set[torch.dtype]:
    """Return the dtypes for which the native matrix multiplication is used on this processor.

    Like oneDNN, it runs near the processor's peak. It has a lower call overhead and generates no
    code for a new shape, but it cannot use AMX.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return set()
    features = get_processor_features()
    if features.get("avx512bf16") and not features.get("amx-bf16"):
        return {torch.float32, torch.bfloat16}
    return {torch.float32}


def _can_multiply_natively(matrix: Tensor, inner_size: int) -> bool:
    return matrix.is_cpu and matrix.dtype in _get_native_dtypes() and inner_size % 2 == 0


def _pack_matrix(matrix: Tensor) -> Tensor:
    """Convert `matrix` [inner size, columns] to the native kernels' layout [panels, words, 64]."""
    inner_size, column_count = matrix.shape
    panel_count = math.ceil(column_count / PANEL_WIDTH)
    word_count = inner_size * matrix.element_size() // _WORD_BYTES
    packed = torch.empty(panel_count, word_count, PANEL_WIDTH, dtype=torch.float32)
    if matrix.stride(1) == 1:
        run_kernel("matmul.pack_row_major", matrix, packed)
    else:
        run_kernel("matmul.pack_column_major", matrix.T.contiguous().view(torch.float32), packed)
    return packed


def _build_native_linear(weight: Tensor, bias: Tensor | None) -> LinearFunction:
    packed_weight = _pack_matrix(weight.T)
    dtype = weight.dtype
    output_size, input_size = weight.shape
    fp32_bias = torch.zeros(output_size) if bias is None else bias.float()

    def apply_linear(inputs: Tensor) -> Tensor:
        # The kernel checks neither types nor bounds.
        assert inputs.dtype == dtype and inputs.shape[1:] == (input_size,)
        output = inputs.new_empty(inputs.shape[0], output_size)
        run_kernel("matmul.multiply_packed", output, inputs.contiguous(), packed_weight, fp32_bias)
        return output

    return apply_linear


def _should_prepack_with_onednn(weight: Tensor) -> bool:
    if not _HAS_ONEDNN or not weight.is_cpu or weight.dtype == torch.float16:
        return False
    if weight.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    return weight.numel() >= _ONEDNN_MIN_WEIGHT_SIZE


def _build_onednn_linear(weight: Tensor, bias: Tensor | None) -> LinearFunction:
    @cache
    def get_packed_weight() -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _SMALL_BATCH_ROWS)

    def apply_linear(inputs: Tensor) -> Tensor:
        if weight.dtype == torch.float32 and len(inputs) >= _SMALL_BATCH_ROWS:
            return functional.linear(inputs, weight, bias)
        return torch.ops.mkldnn._linear_pointwise(inputs, get_packed_weight(), bias, "none", [], "")

    return apply_linear


def build_prepacked_linear(weight: Tensor, bias: Tensor | None = None) -> LinearFunction:
    """Return a function that computes inputs @ weight.T + bias, with no gradient.

    Use it for a weight that is applied many times. A plain product packs the weight in each call,
    which takes a third of its time for a small batch.
    """
    if _can_multiply_natively(weight, weight.shape[1]):
        return _build_native_linear(weight.detach(), bias)
    if bias is not None:
        bias = bias.to(weight.dtype)
    if _should_prepack_with_onednn(weight):
        return _build_onednn_linear(weight, bias)
    return partial(functional.linear, weight=weight, bias=bias)


def compute_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs @ weight.T + bias, with no gradient."""
    if _can_multiply_natively(weight, weight.shape[1]):
        return _build_native_linear(weight, bias)(inputs)
    if bias is not None:
        bias = bias.to(weight.dtype)
    return functional.linear(inputs, weight, bias)


def compute_weight_gradient(
    grad_output: Tensor, inputs: Tensor, accumulator: Tensor | None = None
) -> Tensor:
    """Return grad_output.T @ inputs, added in place to `accumulator` if there is one.

    The result may be fp32 even if the arguments are not.
    """
    if not _can_multiply_natively(inputs, len(inputs)):
        if accumulator is None:
            return grad_output.T @ inputs
        return accumulator.addmm_(grad_output.T, inputs)

    assert grad_output.dtype == inputs.dtype and len(grad_output) == len(inputs)
    if accumulator is None:
        output = torch.empty(grad_output.shape[1], inputs.shape[1], dtype=torch.float32)
    else:
        output = accumulator
    run_kernel(
        "matmul.multiply_transposed",
        output,
        _pack_matrix(grad_output).view(grad_output.dtype),
        _pack_matrix(inputs),
        accumulator is not None,
    )
    return output


def concatenate_and_cast(tensors: Sequence[Tensor], dtype: torch.dtype, dim: int = 0) -> Tensor:
    """Concatenate `tensors` and convert them to `dtype` in one pass, with no gradient."""
    if len(tensors) == 1:
        return tensors[0].to(dtype)
    sizes = [tensor.shape[dim] for tensor in tensors]
    shape = list(tensors[0].shape)
    shape[dim] = sum(sizes)
    output = tensors[0].new_empty(shape, dtype=dtype)
    for destination, tensor in zip(output.split_with_sizes(sizes, dim), tensors, strict=True):
        destination.copy_(tensor)
    return output


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, bias: Tensor | None, *weights: Tensor) -> Tensor:
        fused_weight = concatenate_and_cast(weights, inputs.dtype)
        ctx.output_sizes = [weight.shape[0] for weight in weights]
        ctx.save_for_backward(inputs, fused_weight)
        return compute_linear(inputs, fused_weight, bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, fused_weight = ctx.saved_tensors
        _, bias_needs_grad, *weights_need_grad = ctx.needs_input_grad
        grad_bias = grad_output.sum(0) if bias_needs_grad else None
        grad_weights: Sequence[Tensor | None] = [None] * len(ctx.output_sizes)
        if any(weights_need_grad):
            grad_fused_weight = compute_weight_gradient(grad_output, inputs).float()
            grad_weights = grad_fused_weight.split_with_sizes(ctx.output_sizes)
        return compute_linear(grad_output, fused_weight.T), grad_bias, *grad_weights


def apply_linear_layers(
    inputs: Tensor, weights: Sequence[Tensor], bias: Tensor | None = None
) -> Tensor:
    """Apply several fp32 `weights` to `inputs` [rows, width], computing in the dtype of `inputs`.

    Returns:
        The concatenated outputs [rows, total output size], with a gradient.
    """
    return _Linear.apply(inputs, bias, *weights)
