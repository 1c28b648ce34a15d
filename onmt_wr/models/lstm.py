"""OpenNMT-py's attentional LSTM with input feeding.

The time loops take rows in time-major order: by time step, and within a step by descending
sentence length.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from onmt_wr.datasets.packing import Batch, PackedTokens, Rearrangement, Tables
from onmt_wr.kernels.dropout import apply_dropout, get_dropout_rate
from onmt_wr.kernels.lstm import (
    AttentionMemory,
    CellStep,
    IndexedGates,
    run_attention,
    run_cell,
    run_indexed_cell,
)
from onmt_wr.kernels.lstm_loops import LayerTensors, run_decoder, run_encoder_layer
from onmt_wr.kernels.matmul import (
    ROW_MULTIPLE,
    LinearFunction,
    apply_linear_layers,
    build_prepacked_linear,
)
from onmt_wr.kernels.native.launch import is_native
from onmt_wr.models.base import Network
from onmt_wr.models.incremental import IncrementalDecoder, compute_parent_rows


class LayerState(NamedTuple):
    hidden: Tensor  # [sentences, width]
    cell: Tensor  # [sentences, width], always fp32


def _compute_batch_sizes(tokens: PackedTokens) -> np.ndarray:
    """Return the number of sentences that each time step computes.

    The numbers are rounded up, so that the products have few distinct shapes. The extra rows
    belong to finished sentences, and their results are unused.
    """
    sentence_count = len(tokens.lengths)
    if tokens.has_static_shape:
        return np.full(tokens.max_length, sentence_count)
    unfinished_counts = np.bincount(tokens.positions)
    multiples = np.where(unfinished_counts > 64, 16, 8)
    return np.minimum(unfinished_counts + -unfinished_counts % multiples, sentence_count)


def _compute_time_major_rows(
    tokens: PackedTokens, sentence_indices: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Return the time-major row of each pair of a sentence index and a time step."""
    batch_sizes = _compute_batch_sizes(tokens)
    step_offsets = batch_sizes.cumsum() - batch_sizes
    length_ranks = np.argsort(np.argsort(-tokens.lengths, kind="stable"))
    return step_offsets[steps] + length_ranks[sentence_indices]


def _build_time_major_tables(tokens: PackedTokens, reverse: bool) -> Tables:
    """Return the tables that rearrange packed rows into time-major order."""
    steps = tokens.positions
    if reverse:
        steps = tokens.lengths[tokens.sentence_indices] - 1 - tokens.positions
    destination_rows = _compute_time_major_rows(tokens, tokens.sentence_indices, steps)
    row_count = _compute_batch_sizes(tokens).sum()
    padded_row_count = row_count + -row_count % ROW_MULTIPLE
    return tokens.build_rearrangement_tables(destination_rows, (tokens.row_count, padded_row_count))


def _build_final_rows_table(tokens: PackedTokens) -> Tables:
    sentence_indices = np.arange(len(tokens.lengths))
    return (_compute_time_major_rows(tokens, sentence_indices, tokens.lengths - 1),)


def _build_lengths_table(tokens: PackedTokens) -> Tables:
    return (tokens.lengths.astype(np.int64),)


def _get_time_major_order(tokens: PackedTokens, reverse: bool = False) -> Rearrangement:
    return Rearrangement(*tokens.get_device_tables(_build_time_major_tables, reverse))


class AttentionalLSTM(Network):
    @override
    def __call__(
        self, batch: Batch, src_embeddings: Tensor, tgt_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        decoder = self.model.decoder
        encoder_output, final_states = self.encode(batch.src, src_embeddings)
        time_major = _get_time_major_order(batch.tgt)
        inputs = time_major(self.prepare_inputs(decoder.embeddings, tgt_embeddings, batch.tgt))
        layers = []
        for layer, state in zip(decoder.rnn.layers, final_states, strict=True):
            weight, bias = self.fuse_gate_parameters(layer.parameters())
            layers.append(LayerTensors(weight, bias, state.hidden, state.cell))
        outputs = run_decoder(
            inputs,
            _compute_batch_sizes(batch.tgt).tolist(),
            layers,
            self.build_attention_memory(encoder_output, batch.src),
            self.extract_output_weight(),
            layer_dropout=get_dropout_rate(decoder.rnn.dropout),
            output_dropout=get_dropout_rate(decoder.dropout),
        )
        return encoder_output, time_major.apply_inverse(outputs)

    def fuse_gate_parameters(self, parameters: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        """Return one weight for a layer's concatenated input and hidden state, and one bias."""
        weight_ih, weight_hh, bias_ih, bias_hh = parameters
        return self.concatenate_weights([weight_ih, weight_hh], dim=1), (bias_ih + bias_hh).float()

    def encode(self, tokens: PackedTokens, embeddings: Tensor) -> tuple[Tensor, list[LayerState]]:
        """Return the top layer's outputs [rows, width], and each layer's final state."""
        rnn = self.model.encoder.rnn
        states = self.prepare_inputs(self.model.encoder.embeddings, embeddings, tokens)
        batch_sizes = _compute_batch_sizes(tokens).tolist()
        (final_rows,) = tokens.get_device_tables(_build_final_rows_table)
        direction_count = 2 if rnn.bidirectional else 1
        final_states = []
        for layer_index in range(rnn.num_layers):
            if layer_index > 0 and rnn.training:
                states = apply_dropout(states, rnn.dropout)
            outputs = []
            final_hiddens = []
            final_cells = []
            for direction in range(direction_count):
                time_major = _get_time_major_order(tokens, reverse=direction == 1)
                inputs = time_major(states)
                parameters = rnn.all_weights[layer_index * direction_count + direction]
                weight, bias = self.fuse_gate_parameters(parameters)
                hiddens, cells = run_encoder_layer(inputs, batch_sizes, weight, bias)
                outputs.append(time_major.apply_inverse(hiddens))
                final_hiddens.append(hiddens.index_select(0, final_rows))
                final_cells.append(cells.index_select(0, final_rows))
            states = torch.cat(outputs, 1)
            final_states.append(LayerState(torch.cat(final_hiddens, 1), torch.cat(final_cells, 1)))
        return states, final_states

    def build_attention_memory(
        self, encoder_output: Tensor, tokens: PackedTokens
    ) -> AttentionMemory:
        """Project the encoder's output [rows, width] to keys and values.

        This moves two products out of the time loop. For a hidden state h, encoder outputs m and
        attention weights p, a score is (W h) · m = h · (m W), and the context W Σ p m = Σ p (W m).
        """
        attention = self.model.decoder.attn
        context_weight, _ = attention.linear_out.weight.chunk(2, 1)
        if attention.attn_type == "general":
            keys_values = apply_linear_layers(
                encoder_output, [attention.linear_in.weight.T, context_weight]
            )
        else:
            keys_values = torch.cat(
                [encoder_output, apply_linear_layers(encoder_output, [context_weight])], 1
            )
        keys_values = tokens.get_padded_layout()(keys_values).view(
            len(tokens.lengths), tokens.max_length, -1
        )
        if not is_native(keys_values):
            keys_values = keys_values.float()
        (lengths,) = tokens.get_device_tables(_build_lengths_table)
        return AttentionMemory(keys_values, lengths, tokens.get_attention_bias())

    def extract_output_weight(self) -> Tensor:
        """Return the half of the attention's output weight that applies to the hidden state."""
        _, hidden_weight = self.model.decoder.attn.linear_out.weight.chunk(2, 1)
        return hidden_weight.to(self.dtype).contiguous()


class _PackedDecoderWeights(NamedTuple):
    project_embeddings: LinearFunction  # to the first layer's gates, with its bias
    project_recurrent: LinearFunction  # the input feed and hidden state, to the same gates
    upper_layers: list[tuple[LinearFunction, Tensor]]  # each layer's gate projection and bias
    project_output: LinearFunction


class IncrementalLSTM(IncrementalDecoder, AttentionalLSTM):
    """Many beams share a parent or a last token. The first layer projects each of those once."""

    @cached_property
    def _packed_weights(self) -> _PackedDecoderWeights:
        first_layer, *upper_layers = self.model.decoder.rnn.layers
        packed_upper_layers = []
        for layer in upper_layers:
            weight, bias = self.fuse_gate_parameters(layer.parameters())
            packed_upper_layers.append((build_prepacked_linear(weight), bias))
        weight, bias = self.fuse_gate_parameters(first_layer.parameters())
        embedding_width = weight.shape[1] - 2 * first_layer.hidden_size
        return _PackedDecoderWeights(
            project_embeddings=build_prepacked_linear(
                weight[:, :embedding_width].contiguous(), bias
            ),
            project_recurrent=build_prepacked_linear(weight[:, embedding_width:].contiguous()),
            upper_layers=packed_upper_layers,
            project_output=build_prepacked_linear(self.extract_output_weight()),
        )

    @override
    def initialize_state(self, source: PackedTokens) -> None:
        embeddings = self.model.encoder.embeddings.word_lut(source.ids)
        encoder_output, final_states = self.encode(source, embeddings)
        self.memory = self.build_attention_memory(encoder_output, source)
        self.cells = [state.cell for state in final_states]
        hiddens = [state.hidden for state in final_states]
        # [beams, (1 + layers) × width]: the input feed, then each layer's hidden state.
        self.recurrent_state = torch.cat([torch.zeros_like(hiddens[0]), *hiddens], 1)
        # For each beam of the next step, its row in `recurrent_state` and `cells`.
        self.parent_rows = torch.arange(len(self.recurrent_state), device=encoder_output.device)
        self.beam_size = 1

    @override
    def decode_step(self, token_ids: Tensor, position: int) -> Tensor:
        weights = self._packed_weights
        width = self.cells[0].shape[1]
        input_gates = self._compute_input_gates(token_ids, position)
        recurrent_gates = self._compute_recurrent_gates(width)

        previous_state = self.recurrent_state
        previous_upper_hiddens = previous_state.split(width, 1)[2:]
        self.recurrent_state = previous_state.new_empty(
            len(self.parent_rows), previous_state.shape[1]
        )
        self.cells = [cell.index_select(0, self.parent_rows) for cell in self.cells]
        output, hidden, *upper_hiddens = self.recurrent_state.split(width, 1)

        run_indexed_cell(input_gates, recurrent_gates, self.cells[0], hidden)
        for index, (compute_gates, bias) in enumerate(weights.upper_layers):
            previous_hidden = previous_upper_hiddens[index].index_select(0, self.parent_rows)
            gates = compute_gates(torch.cat([hidden, previous_hidden], 1))
            cell = self.cells[index + 1]
            hidden = upper_hiddens[index]
            run_cell(CellStep(gates, bias, cell, cell), hidden)

        self.beam_size = token_ids.shape[1]
        activations = weights.project_output(hidden)
        run_attention(activations, hidden, self.memory, None, output, self.beam_size)
        return output

    def _compute_input_gates(self, token_ids: Tensor, position: int) -> IndexedGates:
        module = self.model.decoder.embeddings
        unique_ids, row_indices = token_ids.flatten().unique(return_inverse=True)
        inputs = self.prepare_inputs(module, module.word_lut(unique_ids), position)
        return IndexedGates(self._packed_weights.project_embeddings(inputs), row_indices)

    def _compute_recurrent_gates(self, width: int) -> IndexedGates:
        unique_parents, row_indices = self.parent_rows.unique(return_inverse=True)
        feed_and_hidden = self.recurrent_state[:, : 2 * width].index_select(0, unique_parents)
        return IndexedGates(self._packed_weights.project_recurrent(feed_and_hidden), row_indices)

    @override
    def reorder_state(self, parent_beams: Tensor, kept_sentences: Tensor | None) -> None:
        self.parent_rows = compute_parent_rows(parent_beams, kept_sentences, self.beam_size)
        if kept_sentences is not None:
            kept_tensors = [tensor.index_select(0, kept_sentences) for tensor in self.memory]
            self.memory = AttentionMemory(*kept_tensors)
