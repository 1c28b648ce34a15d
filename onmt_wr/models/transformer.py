"""OpenNMT-py's Transformer on packed tokens. Only attention on a GPU uses padding."""

from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import Batch, PackedTokens, Tables
from onmt_wr.kernels.attention import (
    PackedLayout,
    compute_indexed_attention,
    compute_packed_attention,
)
from onmt_wr.kernels.dropout import apply_dropout, apply_relu_dropout_, get_dropout_rate
from onmt_wr.kernels.native.launch import is_native
from onmt_wr.kernels.norm import ResidualUpdate, add_and_normalize
from onmt_wr.models.base import Network
from onmt_wr.models.incremental import IncrementalDecoder, compute_parent_rows

_MIN_CACHE_GROWTH_STEPS = 16  # a full key-value cache grows by at least this many decoding steps


def _build_offsets_table(tokens: PackedTokens) -> Tables:
    return (np.append(0, tokens.lengths.cumsum(dtype=np.int64)),)


def _build_row_index_table(tokens: PackedTokens) -> Tables:
    """Return each token's packed row, as [sentences, max length], with -1 at padding."""
    row_indices = np.full((len(tokens.lengths), tokens.max_length), -1, np.int64)
    row_indices[tokens.sentence_indices, tokens.positions] = np.arange(tokens.token_count)
    return (row_indices,)


def _get_packed_layout(tokens: PackedTokens) -> PackedLayout:
    (sentence_offsets,) = tokens.get_device_tables(_build_offsets_table)
    return PackedLayout(sentence_offsets, tokens.token_count, tokens.max_length)


def _pad_and_split_heads(
    packed: Tensor, tokens: PackedTokens, head_count: int, part_count: int
) -> tuple[Tensor, ...]:
    """Split [rows, parts × width] into parts, each [sentences × heads, max length, head size]."""
    padded = tokens.get_padded_layout()(packed)
    padded = padded.view(len(tokens.lengths), tokens.max_length, part_count, head_count, -1)
    return padded.permute(2, 0, 3, 1, 4).flatten(1, 2).contiguous().unbind()


class Transformer(Network):
    """Each sublayer returns a `ResidualUpdate`, which the next normalisation adds to the states."""

    @override
    def __call__(
        self, batch: Batch, src_embeddings: Tensor, tgt_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        decoder = self.model.decoder
        encoder_output = self.encode(batch.src, src_embeddings)
        update = ResidualUpdate(self.prepare_inputs(decoder.embeddings, tgt_embeddings, batch.tgt))
        states = torch.zeros_like(update.values)
        for layer in decoder.transformer_layers:
            states, normalized = add_and_normalize(states, update, layer.layer_norm_1)
            update = self._apply_self_attention(layer, normalized, batch.tgt, causal=True)
            states, normalized = add_and_normalize(states, update, layer.layer_norm_2)
            update = self._apply_cross_attention(layer, normalized, encoder_output, batch)
            states, normalized = add_and_normalize(states, update, layer.feed_forward.layer_norm)
            update = self.apply_feed_forward(layer.feed_forward, normalized)
        _, decoder_output = add_and_normalize(states, update, decoder.layer_norm)
        return encoder_output, decoder_output

    def encode(self, tokens: PackedTokens, embeddings: Tensor) -> Tensor:
        """Map the source embeddings [rows, width] to the encoder's output [rows, width]."""
        encoder = self.model.encoder
        update = ResidualUpdate(self.prepare_inputs(encoder.embeddings, embeddings, tokens))
        states = torch.zeros_like(update.values)
        for layer in encoder.transformer:
            states, normalized = add_and_normalize(states, update, layer.layer_norm)
            update = self._apply_self_attention(layer, normalized, tokens, causal=False)
            states, normalized = add_and_normalize(states, update, layer.feed_forward.layer_norm)
            update = self.apply_feed_forward(layer.feed_forward, normalized)
        _, encoder_output = add_and_normalize(states, update, encoder.layer_norm)
        return encoder_output

    def apply_feed_forward(self, feed_forward: Any, inputs: Tensor) -> ResidualUpdate:
        dropout_rate = get_dropout_rate(feed_forward.dropout_1)
        if feed_forward.activation is nn.functional.relu:
            hidden = self.apply_linear(inputs, feed_forward.w_1, add_bias=False)
            hidden = apply_relu_dropout_(hidden, feed_forward.w_1.bias, dropout_rate)
        else:
            hidden = feed_forward.activation(self.apply_linear(inputs, feed_forward.w_1))
            if feed_forward.w_3 is not None:
                hidden = hidden * self.apply_linear(inputs, feed_forward.w_3)
            hidden = apply_dropout(hidden, dropout_rate)
        return self._project_update(hidden, feed_forward.w_2, feed_forward.dropout_2)

    def project_queries_keys_values(self, attention: Any, inputs: Tensor) -> Tensor:
        """Map [rows, width] to [rows, 3 × width]."""
        return self.apply_linear(
            inputs, attention.linear_query, attention.linear_keys, attention.linear_values
        )

    def project_keys_values(self, attention: Any, inputs: Tensor) -> Tensor:
        """Map [rows, width] to [rows, 2 × width]."""
        return self.apply_linear(inputs, attention.linear_keys, attention.linear_values)

    def _project_update(
        self, inputs: Tensor, projection: nn.Linear, dropout: nn.Dropout
    ) -> ResidualUpdate:
        """Apply a sublayer's last projection. `add_and_normalize` applies its bias and dropout."""
        values = self.apply_linear(inputs, projection, add_bias=False)
        return ResidualUpdate(values, projection.bias, get_dropout_rate(dropout))

    def _apply_self_attention(
        self, layer: Any, inputs: Tensor, tokens: PackedTokens, causal: bool
    ) -> ResidualUpdate:
        attention = layer.self_attn
        projections = [self.project_queries_keys_values(attention, inputs)]
        context = self._compute_context(attention, projections, tokens, tokens, causal)
        return self._project_update(context, attention.final_linear, layer.dropout)

    def _apply_cross_attention(
        self, layer: Any, inputs: Tensor, encoder_output: Tensor, batch: Batch
    ) -> ResidualUpdate:
        attention = layer.context_attn
        projections = [
            self.apply_linear(inputs, attention.linear_query),
            self.project_keys_values(attention, encoder_output),
        ]
        context = self._compute_context(attention, projections, batch.tgt, batch.src, causal=False)
        return self._project_update(context, attention.final_linear, layer.dropout)

    def _compute_context(
        self,
        attention: Any,
        projections: list[Tensor],
        query_tokens: PackedTokens,
        key_tokens: PackedTokens,
        causal: bool,
    ) -> Tensor:
        """Return the context [query rows, width]. See `compute_packed_attention` for the inputs."""
        head_count = attention.head_count
        dropout_rate = get_dropout_rate(attention.dropout)
        if is_native(projections[0]):
            query_layout = _get_packed_layout(query_tokens)
            key_layout = _get_packed_layout(key_tokens)
            return compute_packed_attention(
                projections, query_layout, key_layout, head_count, causal, dropout_rate
            )

        if len(projections) == 1:
            queries, keys, values = _pad_and_split_heads(
                projections[0], query_tokens, head_count, part_count=3
            )
        else:
            (queries,) = _pad_and_split_heads(
                projections[0], query_tokens, head_count, part_count=1
            )
            keys, values = _pad_and_split_heads(
                projections[1], key_tokens, head_count, part_count=2
            )
        if causal:
            max_length = query_tokens.max_length
            score_bias = queries.new_full((max_length, max_length), -torch.inf).triu_(1)
        else:
            score_bias = key_tokens.get_attention_bias(head_count).to(self.dtype)
        scores = torch.baddbmm(score_bias, queries, keys.mT, alpha=attention.dim_per_head**-0.5)
        context = torch.bmm(apply_dropout(scores.softmax(-1), dropout_rate), values)
        # [sentences × heads, max length, head size] -> [sentences × max length, width]
        context = context.unflatten(0, (-1, head_count)).transpose(1, 2).flatten(2).flatten(0, 1)
        return query_tokens.get_padded_layout().apply_inverse(context)


class IncrementalTransformer(IncrementalDecoder, Transformer):
    """Cached keys and values are never reordered. Each beam has the indices of its ancestors' rows.

    Reordering the cache to follow the beams would cost more than the attention itself.
    """

    @override
    def initialize_state(self, source: PackedTokens) -> None:
        embeddings = self.model.encoder.embeddings.word_lut(source.ids)
        encoder_output = self.encode(source, embeddings)
        # For each layer, the keys and values [rows, 2 × width].
        self.source_caches = [
            self.project_keys_values(layer.context_attn, encoder_output)
            for layer in self.model.decoder.transformer_layers
        ]
        self.target_caches = [cache[:0] for cache in self.source_caches]
        self.cached_row_count = 0
        # For each beam, the rows of the caches that it attends to: [beams, keys].
        (self.source_rows,) = source.get_device_tables(_build_row_index_table)
        self.target_rows = self.source_rows[:, :0]

    @override
    def decode_step(self, token_ids: Tensor, position: int) -> Tensor:
        decoder = self.model.decoder
        self.beam_size = token_ids.shape[1]
        new_rows = self._append_cache_rows(token_ids.numel())

        embeddings = decoder.embeddings.word_lut(token_ids.flatten())
        width = embeddings.shape[1]
        update = ResidualUpdate(self.prepare_inputs(decoder.embeddings, embeddings, position))
        states = torch.zeros_like(update.values)
        for layer, target_cache, source_cache in zip(
            decoder.transformer_layers, self.target_caches, self.source_caches, strict=True
        ):
            states, normalized = add_and_normalize(states, update, layer.layer_norm_1)
            projections = self.project_queries_keys_values(layer.self_attn, normalized)
            target_cache[new_rows] = projections[:, width:]
            queries = projections[:, :width]
            update = self._attend_to_cache(layer.self_attn, queries, target_cache, self.target_rows)

            states, normalized = add_and_normalize(states, update, layer.layer_norm_2)
            attention = layer.context_attn
            queries = self.apply_linear(normalized, attention.linear_query)
            update = self._attend_to_cache(attention, queries, source_cache, self.source_rows)

            states, normalized = add_and_normalize(states, update, layer.feed_forward.layer_norm)
            update = self.apply_feed_forward(layer.feed_forward, normalized)
        _, decoder_output = add_and_normalize(states, update, decoder.layer_norm)
        return decoder_output

    @override
    def reorder_state(self, parent_beams: Tensor, kept_sentences: Tensor | None) -> None:
        parent_rows = compute_parent_rows(parent_beams, kept_sentences, self.beam_size)
        self.target_rows = self.target_rows.index_select(0, parent_rows)
        self.source_rows = self.source_rows.index_select(0, parent_rows)

    def _attend_to_cache(
        self, attention: Any, queries: Tensor, cache: Tensor, key_indices: Tensor
    ) -> ResidualUpdate:
        context = compute_indexed_attention(queries, cache, key_indices, attention.head_count)
        return ResidualUpdate(self.apply_linear(context, attention.final_linear))

    def _append_cache_rows(self, beam_count: int) -> slice:
        """Reserve one row of the target caches for each beam, and return the new rows."""
        start = self.cached_row_count
        stop = start + beam_count
        if stop > len(self.target_caches[0]):
            self._grow_target_caches(stop + max(start, _MIN_CACHE_GROWTH_STEPS * beam_count))
        row_indices = torch.arange(start, stop, device=self.target_rows.device)
        self.target_rows = torch.cat([self.target_rows, row_indices[:, None]], 1)
        self.cached_row_count = stop
        return slice(start, stop)

    def _grow_target_caches(self, capacity: int) -> None:
        for index, cache in enumerate(self.target_caches):
            larger_cache = cache.new_empty(capacity, cache.shape[1])
            larger_cache[: self.cached_row_count] = cache[: self.cached_row_count]
            self.target_caches[index] = larger_cache
