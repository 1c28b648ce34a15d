"""A forward pass through OpenNMT-py's own modules, for models that have no fast path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import torch
from torch import Tensor

from onmt_wr.datasets.packing import Batch, PackedTokens, copy_to_device
from onmt_wr.models.base import Network


@contextmanager
def _override_lookup(module: Any, embeddings: Tensor, tokens: PackedTokens) -> Iterator[Tensor]:
    """Make an OpenNMT-py `Embeddings` module return `embeddings` [rows, width] for `tokens`.

    Yields:
        The padded token ids [sentences, max length, 1].
    """
    grid = tokens.get_padded_layout()
    is_padding = tokens.get_attention_bias().mT < 0
    padded_ids = grid(tokens.ids).view(is_padding.shape)
    padded_ids = padded_ids.masked_fill(is_padding, module.word_padding_idx)
    padded_embeddings = grid(embeddings).view(*is_padding.shape[:2], -1)

    def replace_output(_module: Any, _inputs: Any, output: Tensor) -> Tensor:
        return torch.where(is_padding, output, padded_embeddings)

    with module.word_lut.register_forward_hook(replace_output):
        yield padded_ids


class OpenNMTModules(Network):
    @override
    def __call__(
        self, batch: Batch, src_embeddings: Tensor, tgt_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        encoder = self.model.encoder
        decoder = self.model.decoder
        device = src_embeddings.device
        with (
            torch.autocast(device.type, self.dtype, enabled=self._should_autocast(device)),
            _override_lookup(encoder.embeddings, src_embeddings, batch.src) as src_ids,
            _override_lookup(decoder.embeddings, tgt_embeddings, batch.tgt) as tgt_ids,
        ):
            src_lengths = copy_to_device(batch.src.lengths, device)
            encoder_output, final_state, src_lengths = encoder(src_ids, src_lengths)
            decoder.init_state(src_ids, encoder_output, final_state)
            decoder_output, _ = decoder(tgt_ids, encoder_output, src_len=src_lengths)
        return (
            batch.src.get_padded_layout()
            .apply_inverse(encoder_output.flatten(0, 1))
            .to(self.dtype),
            batch.tgt.get_padded_layout()
            .apply_inverse(decoder_output.flatten(0, 1))
            .to(self.dtype),
        )

    def _should_autocast(self, device: torch.device) -> bool:
        if self.dtype == torch.bfloat16 and device.type == "cuda":
            # Autocast would run cuDNN's RNNs in fp16, and a bf16 run has no loss scaling.
            return not (hasattr(self.model.encoder, "rnn") or hasattr(self.model.decoder, "rnn"))
        return self.dtype != torch.float32
