"""One time step of an LSTM layer, and of attention over the source, forward and backward.

The functions write into tensors that the caller allocates once for all steps. Finished sentences
are dropped from the last rows, so `grad_recurrent`, the gradient that arrives from the next time
step, may have fewer rows than the current step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel


class CellStep(NamedTuple):
    """The tensors of one step of an LSTM cell. The bias and the cell states are fp32."""

    gates: Tensor  # [rows, 4 × width], before the bias and the activations
    bias: Tensor  # [4 × width]
    previous_cell: Tensor  # [rows, width]
    cell: Tensor  # [rows, width]


class IndexedGates(NamedTuple):
    """A term of the gates that several beams share. Beam i uses table[row_indices[i]]."""

    table: Tensor  # [distinct rows, 4 × width]
    row_indices: Tensor  # [beams]


class AttentionMemory(NamedTuple):
    """The encoded source sentences that the decoder attends to."""

    keys_values: Tensor  # [sentences, max length, 2 × width]; fp32 on a GPU
    lengths: Tensor  # [sentences]
    padding_bias: Tensor  # [sentences, 1, max length]: -inf at padding and 0 elsewhere


def _add_recurrent_gradient(gradient: Tensor, grad_recurrent: Tensor) -> Tensor:
    """Return an fp32 copy of `gradient`, with `grad_recurrent` added to its first rows."""
    total = gradient.to(torch.float32, copy=True)
    if len(grad_recurrent) > 0:
        total[: len(grad_recurrent)].add_(grad_recurrent)
    return total


def run_cell(step: CellStep, hidden: Tensor) -> Tensor | None:
    """Fill `step.cell` and `hidden` [rows, width].

    Returns:
        The gate activations for `run_cell_backward`, or None if its kernel recomputes them.
    """
    if is_native(hidden):
        run_kernel("lstm.cell_forward", *step, hidden)
        return None
    # The operator takes a single dtype, and the cell state must stay in fp32.
    new_hidden, new_cell, activations = torch.ops.aten._thnn_fused_lstm_cell(
        step.gates.float(), step.bias.expand_as(step.gates), step.previous_cell
    )
    hidden.copy_(new_hidden)
    step.cell.copy_(new_cell)
    return activations


def run_indexed_cell(
    input_gates: IndexedGates, recurrent_gates: IndexedGates, cell: Tensor, hidden: Tensor
) -> None:
    """Run a step whose gates are the sum of two shared terms. Update `cell` and fill `hidden`."""
    if is_native(hidden):
        run_kernel("lstm.indexed_cell_forward", hidden, cell, *input_gates, *recurrent_gates)
        return
    input_term = input_gates.table[input_gates.row_indices].float()
    recurrent_term = recurrent_gates.table[recurrent_gates.row_indices].float()
    run_cell(CellStep(input_term, recurrent_term, cell, cell), hidden)


def run_cell_backward(
    step: CellStep,
    activations: Tensor | None,
    grad_hidden: Tensor,
    grad_recurrent: Tensor,
    grad_cell: Tensor,
    grad_previous_cell: Tensor,
    grad_gates: Tensor,
) -> None:
    """Fill `grad_gates`, and add to `grad_previous_cell`.

    The hidden state's gradient is the sum of `grad_hidden` and `grad_recurrent`.
    """
    if is_native(grad_hidden):
        run_kernel(
            "lstm.cell_backward",
            *step,
            grad_hidden,
            grad_recurrent,
            grad_cell,
            grad_previous_cell,
            grad_gates,
        )
        return
    gates_gradient, cell_gradient, _ = torch.ops.aten._thnn_fused_lstm_cell_backward_impl(
        _add_recurrent_gradient(grad_hidden, grad_recurrent),
        grad_cell,
        step.previous_cell,
        step.cell,
        activations,
        False,  # has_bias
    )
    grad_gates.copy_(gates_gradient)
    grad_previous_cell.add_(cell_gradient)


def run_attention(
    activations: Tensor,
    queries: Tensor,
    memory: AttentionMemory,
    dropout_mask: Tensor | None,
    output: Tensor,
    beam_size: int = 1,
) -> Tensor:
    """Set activations = tanh(activations + context) and output = activations × dropout_mask.

    On entry, `activations` holds the projected hidden state. All tensor arguments have the shape
    [sentences × beams, width].

    Returns:
        The attention weights [sentences × beams, max source length].
    """
    row_count, width = activations.shape
    if is_native(activations):
        weights = torch.zeros(row_count, memory.keys_values.shape[1])
        run_kernel(
            "lstm.attention_forward",
            activations,
            queries,
            memory.keys_values,
            memory.lengths,
            beam_size,
            weights,
            dropout_mask,
            output,
            allocate_per_thread(width),
        )
        return weights

    sentence_count = row_count // beam_size
    keys, values = memory.keys_values[:sentence_count].chunk(2, 2)
    beam_queries = queries.float().view(sentence_count, beam_size, -1)
    weights = torch.baddbmm(memory.padding_bias[:sentence_count], beam_queries, keys.mT).softmax(2)
    context = (weights @ values).view_as(activations)
    torch.tanh(context.add_(activations), out=activations)
    torch.mul(activations, 1 if dropout_mask is None else dropout_mask, out=output)
    return weights.flatten(0, 1)


def run_attention_backward(
    activations: Tensor,
    weights: Tensor,
    memory: AttentionMemory,
    dropout_mask: Tensor | None,
    grad_output: Tensor,
    grad_recurrent: Tensor,
    grad_context: Tensor,
) -> tuple[Tensor, Tensor]:
    """Fill `grad_context`, which is also the gradient of the projected hidden state.

    `activations` and `weights` are the results of `run_attention`.

    Returns:
        The gradients of the scores [rows, max source length] and of the queries [rows, width].
    """
    if is_native(activations):
        grad_scores = torch.zeros_like(weights)
        grad_queries = torch.empty_like(activations)
        run_kernel(
            "lstm.attention_backward",
            activations,
            memory.keys_values,
            memory.lengths,
            weights,
            dropout_mask,
            grad_output,
            grad_recurrent,
            grad_context,
            grad_scores,
            grad_queries,
            allocate_per_thread(activations.shape[1]),
        )
        return grad_scores, grad_queries

    keys, values = memory.keys_values[: len(weights)].chunk(2, 2)
    grad_activations = _add_recurrent_gradient(grad_output, grad_recurrent)
    if dropout_mask is not None:
        grad_activations.mul_(dropout_mask)
    grad_context_fp32 = torch.ops.aten.tanh_backward(grad_activations, activations)
    grad_context.copy_(grad_context_fp32)
    grad_weights = (grad_context_fp32[:, None] @ values.mT)[:, 0]
    grad_scores = torch._softmax_backward_data(grad_weights, weights, 1, torch.float32)
    grad_queries = (grad_scores[:, None] @ keys)[:, 0]
    return grad_scores, grad_queries


def _stack_steps(steps: Sequence[Tensor]) -> Tensor:
    """Convert each step's [batch size, width] to [sentences, steps, width], padded with zeros."""
    if len(steps[-1]) == len(steps[0]):
        return torch.stack(list(steps), dim=1)
    return pad_sequence(list(steps))


def sum_outer_products(step_factors: list[Tensor], values: Tensor, output: Tensor) -> None:
    """For each sentence, sum the outer products of its factors and values over the time steps.

    Args:
        step_factors: for each step, [batch size, max source length].
        values: the steps' [batch size, width] matrices, concatenated.
        output: receives the sums, [sentences, max source length, width].
    """
    batch_sizes = [len(factors) for factors in step_factors]
    if is_native(values):
        run_kernel(
            "lstm.sum_outer_products",
            output,
            torch.cat(step_factors),
            values,
            torch.tensor(batch_sizes),
            allocate_per_thread(2, len(batch_sizes), max(output.shape[1:])),
        )
        return
    step_values = values[: sum(batch_sizes)].float().split_with_sizes(batch_sizes)
    output.copy_(_stack_steps(step_factors).mT @ _stack_steps(step_values))
