"""Cross-entropy and its gradient, while each row is in the cache. See ../cross_entropy.py."""

import math

from onmt_wr.kernels.native.language import View, kernel
from onmt_wr.kernels.native.primitives import INFINITY, compute_shifted_exp, get_thread_range
from onmt_wr.kernels.native.vectors import broadcast, reduce_max, reduce_sum
from onmt_wr.kernels.native.views import fill_inactive_lanes, get_width, iterate_blocks


@kernel
def compute_loss(
    thread_id: int,
    thread_count: int,
    logits: View,
    labels: View,
    token_mask: View,
    smoothing: float,
    statistics: View,
    needs_gradient: int,
    grad_bias: View,
    scratch: View,
) -> None:
    """Fill `statistics` and, if `needs_gradient`, replace `logits` with their gradient.

    Shapes: logits [rows, vocabulary]; labels and token_mask [rows]; grad_bias and scratch
    [threads, vocabulary]. The first three rows of `statistics` receive the label's logit minus the
    mean logit, the negative log-likelihood, and whether the label has the highest logit.
    """
    vocab_size = get_width(logits)
    exponentials = scratch[thread_id]
    thread_grad_bias = grad_bias[thread_id]
    for row in get_thread_range(thread_id, thread_count, len(logits)):
        row_logits = logits[row]
        label = labels[row]
        maxima = broadcast(-INFINITY)
        sums = broadcast(0)
        for block in iterate_blocks(vocab_size):
            maxima = max(fill_inactive_lanes(block, row_logits[block], -INFINITY), maxima)
            sums += row_logits[block]
        max_logit = reduce_max(maxima)
        label_logit = row_logits[label]
        denominator = compute_shifted_exp(row_logits, max_logit, exponentials)

        statistics[0][row] = label_logit - reduce_sum(sums) / vocab_size
        statistics[1][row] = max_logit - label_logit + math.log(denominator)
        statistics[2][row] = 1.0 if label_logit == max_logit else 0.0

        if needs_gradient:
            exponentials[label] -= (1 - smoothing) * denominator
            scale = token_mask[row] / denominator
            uniform_target = token_mask[row] * smoothing / vocab_size
            for block in iterate_blocks(vocab_size):
                gradient = exponentials[block] * scale - uniform_target
                row_logits[block] = gradient
                thread_grad_bias[block] += gradient
