"""Top-k selection in long rows, several times faster than torch's `topk` on a CPU."""

import torch
from torch import Tensor
from torch.nn import functional

from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel

_BLOCK_SIZE = 64


def pad_linear_to_block_size(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Pad a linear layer with outputs of -inf, up to a multiple of the top-k block size."""
    padding_count = -len(weight) % _BLOCK_SIZE
    padded_weight = functional.pad(weight, (0, 0, 0, padding_count))
    padded_bias = functional.pad(bias, (0, padding_count), value=-torch.inf)
    return padded_weight, padded_bias


def compute_blockwise_topk(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's `k` largest values, in fp32 and in descending order, and their columns.

    The width of `scores` [rows, width] must be a multiple of the block size. Only the `k` blocks
    with the highest maxima are searched, because they contain the result.
    """
    row_count = len(scores)
    block_maxima = scores.view(row_count, -1, _BLOCK_SIZE).amax(2)
    block_count = block_maxima.shape[1]
    top_blocks = block_maxima.topk(min(k, block_count), sorted=False).indices
    row_offsets = block_count * torch.arange(row_count, device=scores.device)
    flat_blocks = (top_blocks + row_offsets[:, None]).flatten()
    candidates = scores.view(-1, _BLOCK_SIZE).index_select(0, flat_blocks)
    values, indices = candidates.view(row_count, -1).float().topk(k)
    columns = top_blocks.gather(1, indices // _BLOCK_SIZE) * _BLOCK_SIZE + indices % _BLOCK_SIZE
    return values, columns


def compute_topk_log_probs(
    logits: Tensor, states: Tensor, weight: Tensor, bias: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Select the `k` tokens with the highest logits, and recompute their logits in fp32.

    Args:
        logits: [rows, vocabulary]. They may have a low precision, and are overwritten.
        states: the output layer's inputs, [rows, width].
        weight: the output layer's fp32 weight, [vocabulary, width].
        bias: its fp32 bias, [vocabulary].

    Returns:
        The log-probabilities and the token ids, each [rows, k].
    """
    if is_native(logits):
        log_probs = torch.empty(len(logits), k)
        token_ids = torch.empty_like(log_probs, dtype=torch.int64)
        run_kernel(
            "topk.compute_topk_log_probs",
            logits,
            states,
            weight,
            bias,
            log_probs,
            token_ids,
            allocate_per_thread(LANE_COUNT),
        )
        return log_probs, token_ids

    token_ids = logits.topk(k).indices
    other_logsumexp = logits.float().scatter_(1, token_ids, -torch.inf).logsumexp(1, keepdim=True)
    exact_logits = (weight[token_ids] @ states.float()[:, :, None]).squeeze(2) + bias[token_ids]
    log_probs = torch.cat([exact_logits, other_logsumexp], 1).log_softmax(1)
    return log_probs[:, :-1].contiguous(), token_ids
