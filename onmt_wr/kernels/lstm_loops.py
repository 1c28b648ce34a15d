"""An LSTM's whole time loop as one autograd node, with a manually derived backward pass.

Rows are ordered by time step. Step t has `batch_sizes[t]` rows, which never increases with t, and
a few padding rows may follow the last step. Each step is one matrix product and one fused kernel.
Each weight's gradient is one large product after the loop.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_wr.kernels.dropout import sample_dropout_mask
from onmt_wr.kernels.lstm import (
    AttentionMemory,
    CellStep,
    run_attention,
    run_attention_backward,
    run_cell,
    run_cell_backward,
    sum_outer_products,
)
from onmt_wr.kernels.matmul import build_prepacked_linear, compute_weight_gradient


class LayerTensors(NamedTuple):
    """The parameters and initial state of an LSTM layer, or their gradients."""

    weight: Tensor  # [4 × width, input width + width]
    bias: Tensor  # [4 × width], fp32
    initial_hidden: Tensor  # [sentences, width]
    initial_cell: Tensor  # [sentences, width], fp32


def _split_steps(rows: Tensor, batch_sizes: list[int]) -> list[Tensor]:
    """Return a view of each step's rows, without the padding rows."""
    *steps, _padding = rows.split_with_sizes([*batch_sizes, len(rows) - sum(batch_sizes)])
    return steps


def _allocate_steps(
    template: Tensor, width: int, batch_sizes: list[int]
) -> tuple[Tensor, list[Tensor]]:
    """Return a [len(template), width] buffer with zeroed padding rows, and a view of each step."""
    rows = template.new_empty(len(template), width)
    rows[sum(batch_sizes) :].zero_()
    return rows, _split_steps(rows, batch_sizes)


def _sample_step_masks(
    template: Tensor, rate: float, batch_sizes: list[int]
) -> Sequence[Tensor | None]:
    """Return a dropout mask for each step, or None for each if `rate` is zero."""
    if not rate:
        return [None] * len(batch_sizes)
    return _split_steps(sample_dropout_mask(template, rate), batch_sizes)


def _apply_mask(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask


def _truncate_rows(rows: Tensor, row_count: int) -> Tensor:
    """Return rows[:row_count], without the cost of creating a view if no row is dropped."""
    return rows if rows.shape[0] == row_count else rows[:row_count]


def _concatenate_reversed(reversed_steps: list[Tensor], row_count: int) -> Tensor:
    """Concatenate the steps in time order, and append zeros up to `row_count` rows."""
    padding_count = row_count - sum(map(len, reversed_steps))
    padding = reversed_steps[0].new_zeros(padding_count, reversed_steps[0].shape[1])
    return torch.cat([*reversed(reversed_steps), padding])


class _Layer:
    """The buffers of one layer for all steps. Its gates are [inputs, hidden] @ weight.T + bias."""

    def __init__(self, template: Tensor, batch_sizes: list[int], tensors: LayerTensors) -> None:
        """The buffers get the row count, dtype and device of `template`."""
        self.batch_sizes = batch_sizes
        self.weight = tensors.weight
        self.bias = tensors.bias
        self.width = len(self.weight) // 4
        self.compute_gates = build_prepacked_linear(self.weight)
        self.inputs, self.input_steps = _allocate_steps(template, self.weight.shape[1], batch_sizes)
        self.hiddens, hidden_steps = _allocate_steps(template, self.width, batch_sizes)
        self.cells = self.bias.new_empty(len(template), self.width)
        # Index t is the state before step t, and index t + 1 the state after it.
        self.hidden_steps = [tensors.initial_hidden, *hidden_steps]
        self.cell_steps = [tensors.initial_cell, *_split_steps(self.cells, batch_sizes)]
        self.saved_steps: list[tuple[CellStep, Tensor | None]] = []

    def forward(self, step: int, *inputs: Tensor) -> Tensor:
        """Run `step` on the concatenated `inputs`, and return its hidden state."""
        batch_size = self.batch_sizes[step]
        previous_hidden = _truncate_rows(self.hidden_steps[step], batch_size)
        previous_cell = _truncate_rows(self.cell_steps[step], batch_size)
        step_inputs = torch.cat([*inputs, previous_hidden], 1, out=self.input_steps[step])
        gates = self.compute_gates(step_inputs)
        cell_step = CellStep(gates, self.bias, previous_cell, self.cell_steps[step + 1])
        hidden = self.hidden_steps[step + 1]
        activations = run_cell(cell_step, hidden)
        self.saved_steps.append((cell_step, activations))
        return hidden

    def prepare_backward(self, grad_cells: Tensor) -> None:
        """Allocate the gradient buffers. The backward steps accumulate into `grad_cells`."""
        del self.compute_gates  # frees the packed weight
        self.compute_grad_inputs = build_prepacked_linear(self.weight.T)
        self.grad_gates, self.grad_gate_steps = _allocate_steps(
            self.inputs, len(self.weight), self.batch_sizes
        )
        self.grad_cell_steps = [
            torch.zeros_like(self.cell_steps[0]),
            *_split_steps(grad_cells, self.batch_sizes),
        ]
        self.grad_recurrent = self.hiddens[:0]

    def backward(self, step: int, grad_hidden: Tensor) -> Tensor:
        """Return the gradient of the inputs of `step`. Call this for the last step first."""
        cell_step, activations = self.saved_steps.pop()
        grad_gates = self.grad_gate_steps[step]
        run_cell_backward(
            cell_step,
            activations,
            grad_hidden,
            self.grad_recurrent,
            grad_cell=self.grad_cell_steps[step + 1],
            grad_previous_cell=_truncate_rows(self.grad_cell_steps[step], self.batch_sizes[step]),
            grad_gates=grad_gates,
        )
        widths = (self.weight.shape[1] - self.width, self.width)
        gradient = self.compute_grad_inputs(grad_gates)
        grad_inputs, self.grad_recurrent = gradient.split_with_sizes(widths, 1)
        return grad_inputs

    def compute_gradients(self) -> LayerTensors:
        """Return the layer's gradients, after `backward` has run for every step."""
        return LayerTensors(
            weight=compute_weight_gradient(self.grad_gates, self.inputs),
            bias=self.grad_gates.sum(0),
            initial_hidden=self.grad_recurrent,
            initial_cell=self.grad_cell_steps[0],
        )


class _EncoderLoop(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, batch_sizes: list[int], weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        initial_cell = bias.new_zeros(batch_sizes[0], len(weight) // 4)
        tensors = LayerTensors(weight, bias, initial_cell.to(inputs.dtype), initial_cell)
        layer = _Layer(inputs, batch_sizes, tensors)
        for step, step_inputs in enumerate(_split_steps(inputs, batch_sizes)):
            layer.forward(step, step_inputs)
        ctx.layer = layer
        return layer.hiddens.detach(), layer.cells.detach()

    @staticmethod
    def backward(ctx: Any, grad_hiddens: Tensor, grad_cells: Tensor) -> tuple[Tensor | None, ...]:
        layer: _Layer = ctx.layer
        del ctx.layer  # frees the buffers when this function returns
        layer.prepare_backward(grad_cells.clone(memory_format=torch.contiguous_format))
        grad_hidden_steps = _split_steps(grad_hiddens.contiguous(), layer.batch_sizes)
        grad_input_steps = []
        for step in reversed(range(len(grad_hidden_steps))):
            grad_input_steps.append(layer.backward(step, grad_hidden_steps[step]))
        grad_inputs = _concatenate_reversed(grad_input_steps, len(grad_hiddens))
        gradients = layer.compute_gradients()
        return grad_inputs, None, gradients.weight, gradients.bias


def run_encoder_layer(
    inputs: Tensor, batch_sizes: list[int], weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """Run one direction of one layer over `inputs` [rows, input width], from a zero state.

    Returns:
        The hidden states and the cell states of all steps, each [rows, width].
    """
    return _EncoderLoop.apply(inputs, batch_sizes, weight, bias)


class _DecoderContext(NamedTuple):
    """What the decoder's forward pass saves for the backward pass. Lists end with the last step."""

    layers: list[_Layer]
    memory: AttentionMemory
    output_weight: Tensor
    layer_masks: list[Sequence[Tensor | None]]  # for the input of each layer above the first
    output_masks: Sequence[Tensor | None]
    activations: list[Tensor]
    attention_weights: list[Tensor]


class _DecoderLoop(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        embeddings: Tensor,
        batch_sizes: list[int],
        layer_dropout: float,
        output_dropout: float,
        memory: AttentionMemory,
        _keys_values: Tensor,  # memory.keys_values, as autograd tracks only direct arguments
        output_weight: Tensor,
        *layer_tensors: Tensor,
    ) -> Tensor:
        layers = [
            _Layer(embeddings, batch_sizes, LayerTensors(*tensors))
            for tensors in itertools.batched(layer_tensors, len(LayerTensors._fields))
        ]
        first_layer, *upper_layers = layers
        outputs, output_steps = _allocate_steps(embeddings, len(output_weight), batch_sizes)
        layer_masks = [
            _sample_step_masks(outputs, layer_dropout, batch_sizes) for _ in upper_layers
        ]
        output_masks = _sample_step_masks(outputs, output_dropout, batch_sizes)
        saved = _DecoderContext(layers, memory, output_weight, layer_masks, output_masks, [], [])

        project_hidden = build_prepacked_linear(output_weight)
        input_feed = torch.zeros_like(output_steps[0])
        for step, step_embeddings in enumerate(_split_steps(embeddings, batch_sizes)):
            input_feed = _truncate_rows(input_feed, batch_sizes[step])
            hidden = first_layer.forward(step, step_embeddings, input_feed)
            for layer, masks in zip(upper_layers, layer_masks, strict=True):
                hidden = layer.forward(step, _apply_mask(hidden, masks[step]))
            activations = project_hidden(hidden)
            output = output_steps[step]
            weights = run_attention(activations, hidden, memory, output_masks[step], output)
            saved.activations.append(activations)
            saved.attention_weights.append(weights)
            input_feed = output
        ctx.decoder_context = saved
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        saved: _DecoderContext = ctx.decoder_context
        del ctx.decoder_context  # frees the buffers when this function returns
        *lower_layers, top_layer = saved.layers
        batch_sizes = top_layer.batch_sizes
        width = len(saved.output_weight)
        for layer in saved.layers:
            layer.prepare_backward(torch.zeros_like(layer.cells))
        grad_output_steps = _split_steps(grad_outputs.contiguous(), batch_sizes)
        grad_contexts, grad_context_steps = _allocate_steps(grad_outputs, width, batch_sizes)
        compute_grad_hidden = build_prepacked_linear(saved.output_weight.T)

        grad_input_feed = grad_contexts[:0]
        grad_embedding_steps = []
        grad_score_steps = []
        for step in reversed(range(len(batch_sizes))):
            grad_scores, grad_queries = run_attention_backward(
                saved.activations[step],
                saved.attention_weights[step],
                saved.memory,
                saved.output_masks[step],
                grad_output_steps[step],
                grad_input_feed,
                grad_context_steps[step],
            )
            grad_score_steps.append(grad_scores)
            grad_hidden = compute_grad_hidden(grad_context_steps[step]).add_(grad_queries)
            gradient = top_layer.backward(step, grad_hidden)
            for index in reversed(range(len(lower_layers))):
                grad_hidden = _apply_mask(gradient, saved.layer_masks[index][step])
                gradient = lower_layers[index].backward(step, grad_hidden)
            widths = (gradient.shape[1] - width, width)
            grad_step_embeddings, grad_input_feed = gradient.split_with_sizes(widths, 1)
            grad_embedding_steps.append(grad_step_embeddings)

        grad_keys_values = torch.empty_like(saved.memory.keys_values)
        sum_outer_products(grad_score_steps[::-1], top_layer.hiddens, grad_keys_values[..., :width])
        sum_outer_products(saved.attention_weights, grad_contexts, grad_keys_values[..., width:])
        grad_output_weight = compute_weight_gradient(grad_contexts, top_layer.hiddens)
        grad_layer_tensors: list[Tensor] = []
        for layer in saved.layers:
            grad_layer_tensors.extend(layer.compute_gradients())
        return (
            _concatenate_reversed(grad_embedding_steps, len(grad_outputs)),
            None,  # batch_sizes
            None,  # layer_dropout
            None,  # output_dropout
            None,  # memory
            grad_keys_values,
            grad_output_weight,
            *grad_layer_tensors,
        )


def run_decoder(
    embeddings: Tensor,
    batch_sizes: list[int],
    layers: Sequence[LayerTensors],
    memory: AttentionMemory,
    output_weight: Tensor,
    layer_dropout: float,
    output_dropout: float,
) -> Tensor:
    """Run an input-feeding decoder over `embeddings` [rows, embedding width].

    `layer_dropout` is the rate between layers, and `output_dropout` the rate on the output.

    Returns:
        The outputs [rows, width]. Each is tanh(hidden @ output_weight.T + context), and is an input
        of the next step.
    """
    return _DecoderLoop.apply(
        embeddings,
        batch_sizes,
        layer_dropout,
        output_dropout,
        memory,
        memory.keys_values,
        output_weight,
        *itertools.chain.from_iterable(layers),
    )
