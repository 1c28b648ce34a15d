"""Helpers that several kernels share: work partitioning, activations and small products."""

from onmt_wr.kernels.native.language import Vector, View, kernel
from onmt_wr.kernels.native.vectors import broadcast, exp, reduce_max, reduce_sum
from onmt_wr.kernels.native.views import fill_inactive_lanes, get_width, iterate_blocks

INFINITY = float("inf")


@kernel
def get_thread_range(thread_id: int, thread_count: int, item_count: int) -> range:
    """Return the part of range(item_count) that the thread processes."""
    start = item_count * thread_id // thread_count
    stop = item_count * (thread_id + 1) // thread_count
    return range(start, stop)


@kernel
def sigmoid(vector: Vector) -> Vector:
    return 1 / (1 + exp(0 - vector))


@kernel
def tanh(vector: Vector) -> Vector:
    return 1 - 2 / (1 + exp(vector + vector))


@kernel
def dot(left: View, right: View) -> float:
    sums = broadcast(0)
    for block in iterate_blocks(len(left)):
        sums += left[block] * right[block]
    return reduce_sum(sums)


@kernel
def compute_lane_maxima(row: View) -> Vector:
    """Return each lane's maximum over the blocks of `row`."""
    maxima = broadcast(-INFINITY)
    for block in iterate_blocks(len(row)):
        maxima = max(fill_inactive_lanes(block, row[block], -INFINITY), maxima)
    return maxima


@kernel
def compute_shifted_exp(row: View, shift: float, output: View) -> float:
    """Set output = exp(row - shift), and return its sum."""
    sums = broadcast(0)
    for block in iterate_blocks(len(row)):
        exponentials = exp(row[block] - shift)
        output[block] = exponentials
        sums += fill_inactive_lanes(block, exponentials, 0)
    return reduce_sum(sums)


@kernel
def apply_softmax(row: View) -> None:
    """Replace `row` with its softmax."""
    maximum = reduce_max(compute_lane_maxima(row))
    scale = 1 / broadcast(compute_shifted_exp(row, maximum, row))
    for block in iterate_blocks(len(row)):
        row[block] *= scale


@kernel
def apply_softmax_backward(probabilities: View, gradient: View) -> None:
    """Convert the `gradient` of a softmax's output to that of its input, in place."""
    mean_gradient = dot(probabilities, gradient)
    for block in iterate_blocks(len(probabilities)):
        gradient[block] = probabilities[block] * (gradient[block] - mean_gradient)


@kernel
def multiply_matrices(left: View, right: View, scale: float, output: View) -> None:
    """Set output = scale × left @ right.

    Four output rows share each load from `right`. The last row may be computed several times.
    """
    last_row = len(output) - 1
    for row_0 in range(0, len(output), 4):
        row_1 = min(row_0 + 1, last_row)
        row_2 = min(row_0 + 2, last_row)
        row_3 = min(row_0 + 3, last_row)
        for block in iterate_blocks(get_width(output)):
            sums_0 = broadcast(0)
            sums_1 = broadcast(0)
            sums_2 = broadcast(0)
            sums_3 = broadcast(0)
            for inner in range(len(right)):
                right_values = right[inner][block]
                sums_0 += left[row_0][inner] * right_values
                sums_1 += left[row_1][inner] * right_values
                sums_2 += left[row_2][inner] * right_values
                sums_3 += left[row_3][inner] * right_values
            output[row_0][block] = sums_0 * scale
            output[row_1][block] = sums_1 * scale
            output[row_2][block] = sums_2 * scale
            output[row_3][block] = sums_3 * scale
