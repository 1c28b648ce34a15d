"""Multi-head attention without padding. See ../attention.py.

The packed kernels process one head of one sentence at a time. Their scores have the shape
[keys, queries], with the queries padded to whole vectors, so each lane computes one softmax.
"""

import math
from typing import NamedTuple

from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.language import View, kernel
from onmt_wr.kernels.native.primitives import (
    INFINITY,
    apply_softmax,
    dot,
    get_thread_range,
    multiply_matrices,
)
from onmt_wr.kernels.native.vectors import (
    broadcast,
    compute_dropout_mask,
    exp,
    select_where_positive,
)
from onmt_wr.kernels.native.views import (
    fill_inactive_lanes,
    get_offset,
    get_width,
    iterate_blocks,
    make_block,
    prefetch,
    slice_columns,
    slice_rows,
    transpose,
    transpose_tile,
)

# A score this far below the maximum gets a weight of exactly 0. `exp` never returns 0 by itself.
_MAX_SCORE_GAP = 60


class _HeadRegion(NamedTuple):
    """The rows of one sentence and the columns of one head in a packed matrix."""

    sentence_offsets: View
    sentence: int
    head: int
    head_size: int


@kernel
def _slice_head(matrix: View, region: _HeadRegion) -> View:
    first_row = region.sentence_offsets[region.sentence]
    row_count = region.sentence_offsets[region.sentence + 1] - first_row
    sentence_rows = slice_rows(matrix, first_row, row_count)
    return slice_columns(sentence_rows, region.head * region.head_size, region.head_size)


@kernel
def _slice_and_prefetch(matrix: View, region: _HeadRegion) -> View:
    """Slice a head and prefetch the next one, which a hardware prefetcher would not predict."""
    head_matrix = _slice_head(matrix, region)
    for row in range(len(head_matrix)):
        for column in range(region.head_size, 2 * region.head_size, LANE_COUNT):
            prefetch(head_matrix[row], column)
    return head_matrix


@kernel
def _slice_weights(weights: View, key_region: _HeadRegion, query_count: int) -> View:
    """Return the [keys, padded queries] attention weights of one head of one sentence."""
    padded_count = query_count + -query_count % LANE_COUNT
    region = _HeadRegion(key_region.sentence_offsets, key_region.sentence, 0, padded_count)
    return _slice_head(weights[key_region.head], region)


@kernel
def _multiply_by_transpose(
    left: View, right: View, scale: float, output: View, scratch: View
) -> None:
    """Set output = scale × left @ right.T, through fp32 copies of both in `scratch`."""
    left_copy = slice_rows(scratch, 0, len(left))
    right_transposed = slice_rows(scratch, len(left), get_width(left))
    for block in iterate_blocks(get_width(left)):
        for row in range(len(left)):
            left_copy[row][block] = left[row][block]
        for row in range(0, len(right), LANE_COUNT):
            tile_rows = slice_rows(right_transposed, get_offset(block), LANE_COUNT)
            tile = slice_columns(tile_rows, row, LANE_COUNT)
            transpose_tile(slice_rows(right, row, len(right) - row), block, tile)
    multiply_matrices(left_copy, right_transposed, scale, output)


@kernel
def _apply_column_softmax(scores: View, causal: int) -> None:
    """Replace each column of `scores` [keys, queries] with its softmax."""
    for first_query in range(0, get_width(scores), LANE_COUNT):
        block = make_block(first_query, LANE_COUNT)
        maxima = broadcast(-INFINITY)
        for key in range(len(scores)):
            if causal:
                earlier_queries = make_block(0, key - first_query)
                scores[key][block] += fill_inactive_lanes(earlier_queries, broadcast(-INFINITY), 0)
            maxima = max(scores[key][block], maxima)

        sums = broadcast(0)
        for key in range(len(scores)):
            shifted = scores[key][block] - maxima
            exponentials = select_where_positive(shifted + _MAX_SCORE_GAP, exp(shifted))
            scores[key][block] = exponentials
            sums += exponentials

        scale = 1 / sums
        for key in range(len(scores)):
            scores[key][block] *= scale


@kernel
def _apply_column_softmax_backward(weights: View, gradient: View) -> None:
    """Convert the `gradient` of the attention weights to that of the scores, in place."""
    for first_query in range(0, get_width(weights), LANE_COUNT):
        block = make_block(first_query, LANE_COUNT)
        mean_gradient = broadcast(0)
        for key in range(len(weights)):
            mean_gradient += weights[key][block] * gradient[key][block]
        for key in range(len(weights)):
            gradient[key][block] = weights[key][block] * (gradient[key][block] - mean_gradient)


@kernel
def _apply_dropout(values: View, seed: int, rate: float, output: View) -> None:
    width = get_width(values)
    for row in range(len(values)):
        for block in iterate_blocks(width):
            output[row][block] = values[row][block] * compute_dropout_mask(
                seed, block + row * width, rate
            )


@kernel
def packed_forward(
    thread_id: int,
    thread_count: int,
    queries: View,
    keys: View,
    values: View,
    query_offsets: View,
    key_offsets: View,
    causal: int,
    seed: int,
    rate: float,
    weights: View,
    output: View,
    scratch: View,
) -> None:
    """Fill `output` [query rows, width] and `weights` [heads, key rows, padded queries].

    `weights` receives the attention weights before dropout.
    """
    head_count = len(weights)
    head_size = get_width(output) // head_count
    sentence_count = len(query_offsets) - 1
    for task in get_thread_range(thread_id, thread_count, sentence_count * head_count):
        sentence = task // head_count
        head = task % head_count
        query_region = _HeadRegion(query_offsets, sentence, head, head_size)
        key_region = _HeadRegion(key_offsets, sentence, head, head_size)

        head_queries = _slice_and_prefetch(queries, query_region)
        head_weights = _slice_weights(weights, key_region, len(head_queries))
        head_keys = _slice_and_prefetch(keys, key_region)
        scale = 1 / math.sqrt(head_size)
        _multiply_by_transpose(head_keys, head_queries, scale, head_weights, scratch[thread_id])
        _apply_column_softmax(head_weights, causal)
        if rate:
            _apply_dropout(head_weights, seed + (task << 32), rate, scratch[thread_id])
            head_weights = scratch[thread_id]

        head_values = _slice_and_prefetch(values, key_region)
        head_output = _slice_and_prefetch(output, query_region)
        multiply_matrices(transpose(head_weights), head_values, 1.0, head_output)


@kernel
def packed_backward(
    thread_id: int,
    thread_count: int,
    queries: View,
    keys: View,
    values: View,
    query_offsets: View,
    key_offsets: View,
    seed: int,
    rate: float,
    weights: View,
    grad_output: View,
    grad_queries: View,
    grad_keys: View,
    grad_values: View,
    scratch: View,
) -> None:
    """Fill `grad_queries`, `grad_keys` and `grad_values`."""
    head_count = len(weights)
    head_size = get_width(grad_output) // head_count
    sentence_count = len(query_offsets) - 1
    for task in get_thread_range(thread_id, thread_count, sentence_count * head_count):
        sentence = task // head_count
        head = task % head_count
        query_region = _HeadRegion(query_offsets, sentence, head, head_size)
        key_region = _HeadRegion(key_offsets, sentence, head, head_size)

        head_grad_output = _slice_and_prefetch(grad_output, query_region)
        head_weights = _slice_weights(weights, key_region, len(head_grad_output))
        key_count = len(head_weights)
        grad_scores = slice_columns(
            slice_rows(scratch[thread_id], 0, key_count), 0, get_width(head_weights)
        )
        workspace = slice_rows(scratch[thread_id], key_count, key_count)

        head_values = _slice_and_prefetch(values, key_region)
        _multiply_by_transpose(head_values, head_grad_output, 1.0, grad_scores, workspace)
        applied_weights = head_weights
        if rate:
            task_seed = seed + (task << 32)
            _apply_dropout(grad_scores, task_seed, rate, grad_scores)
            _apply_dropout(head_weights, task_seed, rate, workspace)
            applied_weights = workspace
        _apply_column_softmax_backward(head_weights, grad_scores)

        scale = 1 / math.sqrt(head_size)
        head_grad_values = _slice_and_prefetch(grad_values, key_region)
        multiply_matrices(applied_weights, head_grad_output, 1.0, head_grad_values)

        head_queries = _slice_and_prefetch(queries, query_region)
        head_grad_keys = _slice_and_prefetch(grad_keys, key_region)
        multiply_matrices(grad_scores, head_queries, scale, head_grad_keys)

        head_keys = _slice_and_prefetch(keys, key_region)
        head_grad_queries = _slice_and_prefetch(grad_queries, query_region)
        multiply_matrices(transpose(grad_scores), head_keys, scale, head_grad_queries)


@kernel
def indexed_forward(
    thread_id: int,
    thread_count: int,
    output: View,
    queries: View,
    keys_values: View,
    key_indices: View,
    scores: View,
    contexts: View,
) -> None:
    """Fill `output`. Scratch buffers: scores [threads, heads, keys], contexts [threads, width]."""
    width = get_width(output)
    thread_scores = scores[thread_id]
    context = contexts[thread_id]
    head_count = len(thread_scores)
    head_size = width // head_count
    scale = 1 / math.sqrt(head_size)
    for row in get_thread_range(thread_id, thread_count, len(output)):
        indices = key_indices[row]
        key_count = 0
        while key_count < len(indices) and indices[key_count] >= 0:
            for head in range(head_count):
                query = slice_columns(queries[row], head * head_size, head_size)
                key = slice_columns(keys_values[indices[key_count]], head * head_size, head_size)
                thread_scores[head][key_count] = scale * dot(query, key)
            key_count += 1
        for head in range(head_count):
            apply_softmax(slice_columns(thread_scores[head], 0, key_count))

        for block in iterate_blocks(width):
            context[block] = broadcast(0)
        for position in range(key_count):
            value = slice_columns(keys_values[indices[position]], width, width)
            for head in range(head_count):
                for block in iterate_blocks(head_size):
                    head_block = block + head * head_size
                    context[head_block] += thread_scores[head][position] * value[head_block]
        for block in iterate_blocks(width):
            output[row][block] = context[block]
