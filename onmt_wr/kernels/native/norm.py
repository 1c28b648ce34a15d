"""Bias, dropout, residual addition and layer normalisation in one pass. See ../norm.py."""

import math

from onmt_wr.kernels.native.language import View, kernel
from onmt_wr.kernels.native.primitives import get_thread_range
from onmt_wr.kernels.native.vectors import broadcast, compute_dropout_mask, reduce_sum
from onmt_wr.kernels.native.views import fill_inactive_lanes, get_width, iterate_blocks


@kernel
def forward(
    thread_id: int,
    thread_count: int,
    residual: View,
    update: View,
    update_bias: View,
    seed: int,
    rate: float,
    norm_weight: View,
    norm_bias: View,
    epsilon: float,
    summed: View,
    normalized: View,
    moments: View,
) -> None:
    """Set summed = residual + dropout(update + update_bias) and normalized = layer_norm(summed).

    `moments` [rows, 2] receives each row's mean and inverse standard deviation.
    """
    width = get_width(residual)
    for row in get_thread_range(thread_id, thread_count, len(residual)):
        sums = broadcast(0)
        for block in iterate_blocks(width):
            values = update[row][block] + update_bias[block]
            if rate:
                values *= compute_dropout_mask(seed, block + row * width, rate)
            values += residual[row][block]
            summed[row][block] = values
            sums += values
        mean = reduce_sum(sums) / width

        squared_sums = broadcast(0)
        for block in iterate_blocks(width):
            centered = fill_inactive_lanes(block, summed[row][block] - mean, 0)
            squared_sums += centered * centered
        inverse_std = 1 / math.sqrt(reduce_sum(squared_sums) / width + epsilon)

        for block in iterate_blocks(width):
            standardized = (summed[row][block] - mean) * inverse_std
            normalized[row][block] = standardized * norm_weight[block] + norm_bias[block]
        moments[row][0] = mean
        moments[row][1] = inverse_std


@kernel
def backward(
    thread_id: int,
    thread_count: int,
    summed: View,
    moments: View,
    norm_weight: View,
    seed: int,
    rate: float,
    grad_summed: View,
    grad_normalized: View,
    grad_residual: View,
    grad_update: View,
    grad_parameters: View,
) -> None:
    """Fill `grad_residual` and `grad_update`, and add to `grad_parameters` [threads, 3, width]."""
    width = get_width(summed)
    grad_update_bias = grad_parameters[thread_id][0]
    grad_norm_weight = grad_parameters[thread_id][1]
    grad_norm_bias = grad_parameters[thread_id][2]
    for row in get_thread_range(thread_id, thread_count, len(summed)):
        mean = moments[row][0]
        inverse_std = moments[row][1]
        gradient_sums = broadcast(0)
        product_sums = broadcast(0)
        for block in iterate_blocks(width):
            standardized = (summed[row][block] - mean) * inverse_std
            gradient = grad_normalized[row][block]
            grad_norm_weight[block] += gradient * standardized
            grad_norm_bias[block] += gradient
            gradient_sums += gradient * norm_weight[block]
            product_sums += gradient * norm_weight[block] * standardized
        mean_gradient = reduce_sum(gradient_sums) / width
        slope = reduce_sum(product_sums) / width * inverse_std

        for block in iterate_blocks(width):
            gradient = grad_normalized[row][block] * norm_weight[block] - mean_gradient
            gradient -= (summed[row][block] - mean) * slope
            gradient = gradient * inverse_std + grad_summed[row][block]
            grad_residual[row][block] = gradient
            if rate:
                gradient *= compute_dropout_mask(seed, block + row * width, rate)
            grad_update[row][block] = gradient
            grad_update_bias[block] += gradient
