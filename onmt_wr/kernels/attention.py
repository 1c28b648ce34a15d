"""Multi-head attention without padding: over packed sentences, or over indexed keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_wr.kernels.dropout import draw_mask_seed
from onmt_wr.kernels.native.constants import LANE_COUNT
from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel


class PackedLayout(NamedTuple):
    """The positions of the sentences in a packed matrix."""

    sentence_offsets: Tensor  # [sentences + 1]: each sentence's first row, then `token_count`
    token_count: int
    max_length: int


def _split_projections(projections: Sequence[Tensor]) -> Sequence[Tensor]:
    """Return views of the queries, the keys and the values."""
    if len(projections) == 1:
        return projections[0].chunk(3, 1)
    queries, keys_values = projections
    return queries, *keys_values.chunk(2, 1)


def _allocate_output(template: Tensor, layout: PackedLayout) -> Tensor:
    """Return a tensor of `template`'s shape. Its padding rows, which no kernel writes, are zero."""
    output = template.new_empty(template.shape)
    output[layout.token_count :].zero_()
    return output


class _PackedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query_layout: PackedLayout,
        key_layout: PackedLayout,
        head_count: int,
        causal: bool,
        dropout_rate: float,
        *projections: Tensor,
    ) -> Tensor:
        queries, keys, values = _split_projections(projections)
        head_size = queries.shape[1] // head_count
        padded_query_count = query_layout.max_length + -query_layout.max_length % LANE_COUNT
        ctx.query_layout = query_layout
        ctx.key_layout = key_layout
        ctx.seed = draw_mask_seed(dropout_rate)
        ctx.dropout_rate = dropout_rate
        ctx.scratch = allocate_per_thread(
            2 * key_layout.max_length + head_size + LANE_COUNT, max(head_size, padded_query_count)
        )
        weights = torch.empty(head_count, key_layout.token_count, padded_query_count)
        output = _allocate_output(queries, query_layout)
        run_kernel(
            "attention.packed_forward",
            queries,
            keys,
            values,
            query_layout.sentence_offsets,
            key_layout.sentence_offsets,
            causal,
            ctx.seed,
            dropout_rate,
            weights,
            output,
            ctx.scratch,
        )
        ctx.save_for_backward(weights, *projections)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        weights, *projections = ctx.saved_tensors
        grad_projections = [_allocate_output(projections[0], ctx.query_layout)]
        if len(projections) == 2:
            grad_projections.append(_allocate_output(projections[1], ctx.key_layout))
        run_kernel(
            "attention.packed_backward",
            *_split_projections(projections),
            ctx.query_layout.sentence_offsets,
            ctx.key_layout.sentence_offsets,
            ctx.seed,
            ctx.dropout_rate,
            weights,
            grad_output.contiguous(),
            *_split_projections(grad_projections),
            ctx.scratch,
        )
        return None, None, None, None, None, *grad_projections


def compute_packed_attention(
    projections: Sequence[Tensor],
    query_layout: PackedLayout,
    key_layout: PackedLayout,
    head_count: int,
    causal: bool,
    dropout_rate: float,
) -> Tensor:
    """Attend within each sentence, and return the context vectors [query rows, width].

    For self-attention, `projections` has one tensor: the queries, keys and values
    [rows, 3 × width]. For cross-attention it has two: the queries [query rows, width], and the
    keys and values [key rows, 2 × width].

    This function runs only on a CPU. A GPU needs padded sentences, so the torch implementation
    is in the Transformer model, which has the padding tables.
    """
    return _PackedAttention.apply(
        query_layout, key_layout, head_count, causal, float(dropout_rate), *projections
    )


def compute_indexed_attention(
    queries: Tensor, keys_values: Tensor, key_indices: Tensor, head_count: int
) -> Tensor:
    """Attend from each query to its own list of keys. The result has no gradient.

    Args:
        queries: [rows, width].
        keys_values: [entries, 2 × width].
        key_indices: [rows, max keys], indices into `keys_values`. A row's list ends at its first
            negative index.

    Returns:
        The context vectors [rows, width].
    """
    row_count, width = queries.shape
    if is_native(queries):
        output = queries.new_empty(row_count, width)
        run_kernel(
            "attention.indexed_forward",
            output,
            queries,
            keys_values,
            key_indices,
            allocate_per_thread(head_count, key_indices.shape[1] + LANE_COUNT),
            allocate_per_thread(width),
        )
        return output

    gathered = keys_values[key_indices].unflatten(2, (2, head_count, -1))
    keys, values = gathered.permute(2, 0, 3, 1, 4)  # each [rows, heads, max keys, head size]
    head_queries = queries.view(row_count, head_count, 1, -1)
    is_valid_key = key_indices[:, None, None] >= 0
    scores = (head_queries @ keys.mT).float().where(is_valid_key, -torch.inf)
    weights = (scores / (width // head_count) ** 0.5).softmax(3)
    return (weights.to(values.dtype) @ values).view(row_count, width)
