"""Dropout, alone and fused with a bias and a ReLU. See ../dropout.py."""

from onmt_wr.kernels.native.language import View, kernel
from onmt_wr.kernels.native.primitives import get_thread_range
from onmt_wr.kernels.native.vectors import compute_dropout_mask, select_where_positive
from onmt_wr.kernels.native.views import get_width, iterate_blocks


@kernel
def fill_mask(thread_id: int, thread_count: int, mask: View, seed: int, rate: float) -> None:
    width = get_width(mask)
    for row in get_thread_range(thread_id, thread_count, len(mask)):
        for block in iterate_blocks(width):
            mask[row][block] = compute_dropout_mask(seed, block + row * width, rate)


@kernel
def relu_forward(
    thread_id: int, thread_count: int, values: View, bias: View, seed: int, rate: float
) -> None:
    """Replace `values` [rows, width] with dropout(relu(values + bias))."""
    width = get_width(values)
    for row in get_thread_range(thread_id, thread_count, len(values)):
        for block in iterate_blocks(width):
            activations = max(values[row][block] + bias[block], 0)
            if rate:
                activations *= compute_dropout_mask(seed, block + row * width, rate)
            values[row][block] = activations


@kernel
def relu_backward(
    thread_id: int, thread_count: int, gradient: View, output: View, scale: float, grad_bias: View
) -> None:
    """Convert the `gradient` of `output` to that of the input, and add it to `grad_bias`.

    A positive output passed both the ReLU and dropout, so the mask is not needed.
    `grad_bias` has the shape [threads, width].
    """
    for row in get_thread_range(thread_id, thread_count, len(output)):
        for block in iterate_blocks(get_width(output)):
            grad_input = select_where_positive(output[row][block], gradient[row][block] * scale)
            gradient[row][block] = grad_input
            grad_bias[thread_id][block] += grad_input
