"""The most probable tokens of each row of logits. See ../topk.py."""

import math

from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.language import View, kernel
from onmt_wr.kernels.native.primitives import INFINITY, compute_lane_maxima, dot, get_thread_range
from onmt_wr.kernels.native.vectors import broadcast, exp, is_any_at_least, reduce_max, reduce_sum
from onmt_wr.kernels.native.views import fill_inactive_lanes, get_offset, iterate_blocks


@kernel
def _insert_candidate(score: float, token_id: int, top_scores: View, top_ids: View) -> None:
    """Insert a token into a fixed-size list that is sorted by descending score."""
    rank = len(top_scores) - 1
    if score > top_scores[rank]:
        while rank != 0 and score > top_scores[rank - 1]:
            top_scores[rank] = top_scores[rank - 1]
            top_ids[rank] = top_ids[rank - 1]
            rank -= 1
        top_scores[rank] = score
        top_ids[rank] = token_id


@kernel
def _reset_candidates(top_scores: View, top_ids: View) -> None:
    for rank in range(len(top_scores)):
        top_scores[rank] = -INFINITY
        top_ids[rank] = rank


@kernel
def compute_topk_log_probs(
    thread_id: int,
    thread_count: int,
    logits: View,
    states: View,
    weight: View,
    bias: View,
    log_probs: View,
    token_ids: View,
    scratch: View,
) -> None:
    """Fill `log_probs` and `token_ids` [rows, k]. `logits` is overwritten.

    Shapes: logits [rows, vocabulary]; states [rows, width]; weight [vocabulary, width];
    scratch [threads, 16].
    """
    for row in get_thread_range(thread_id, thread_count, len(logits)):
        row_logits = logits[row]
        top_scores = log_probs[row]
        top_ids = token_ids[row]

        # The lane maxima belong to distinct tokens, so the k-th largest of them is a lower bound
        # for the k-th largest logit.
        lane_maxima = compute_lane_maxima(row_logits)
        for block in iterate_blocks(LANE_COUNT):
            scratch[thread_id][block] = lane_maxima
        _reset_candidates(top_scores, top_ids)
        for lane in range(LANE_COUNT):
            _insert_candidate(scratch[thread_id][lane], lane, top_scores, top_ids)
        threshold = top_scores[len(top_scores) - 1]
        max_logit = reduce_max(lane_maxima)

        _reset_candidates(top_scores, top_ids)
        for block in iterate_blocks(len(row_logits)):
            if is_any_at_least(row_logits[block], threshold):
                offset = get_offset(block)
                for token_id in range(offset, min(offset + LANE_COUNT, len(row_logits))):
                    if row_logits[token_id] >= threshold:
                        _insert_candidate(row_logits[token_id], token_id, top_scores, top_ids)

        # Replace the selected tokens' logits, which may be rounded, with exact ones.
        for rank in range(len(top_scores)):
            row_logits[top_ids[rank]] = -INFINITY
            top_scores[rank] = dot(states[row], weight[top_ids[rank]]) + bias[top_ids[rank]]

        sums = broadcast(0)
        for block in iterate_blocks(len(row_logits)):
            sums += fill_inactive_lanes(block, exp(row_logits[block] - max_logit), 0)
        for block in iterate_blocks(len(top_scores)):
            sums += fill_inactive_lanes(block, exp(top_scores[block] - max_logit), 0)
        log_normalizer = max_logit + math.log(reduce_sum(sums))
        for block in iterate_blocks(len(top_scores)):
            top_scores[block] -= log_normalizer
