"""A corpus as arrays of token ids."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onmt.constants import DefaultTokens

from onmt_wr.datasets.packing import Example
from onmt_wr.datasets.token_table import TokenTable
from onmt_wr.datasets.words import EncodedSide


def _create_id_buffer(vocab_size: int) -> "array[int]":
    """Return an empty array of 16-bit ids, or of 32-bit ids if `vocab_size` requires them."""
    return array("H" if vocab_size <= 2**16 else "i")


def _look_up_ids(table: TokenTable, vocab: Any) -> EncodedSide:
    ids_by_type = _create_id_buffer(len(vocab))
    ids_by_type.extend(vocab(table.types))
    return np.asarray(ids_by_type)[table.type_indices], np.append(0, table.lengths.cumsum())


class Examples:
    """Sentence pairs, with all the token ids of a side in one array.

    One object for each sentence would need much more memory.

    Attributes:
        src, tgt: [tokens] the concatenated ids. Each target has its start and end tokens.
        src_ends, tgt_ends: [examples + 1] zero, then the end offset of each sentence.
        lengths: [examples, 2] the source length and the target length.
        strategy_index: the word regularization strategy of all the examples, or NO_STRATEGY.
    """

    def __init__(self, src: EncodedSide, tgt: EncodedSide, strategy_index: int) -> None:
        self.src, self.src_ends = src
        self.tgt, self.tgt_ends = tgt
        self.strategy_index = strategy_index
        self.lengths = np.stack([np.diff(self.src_ends), np.diff(self.tgt_ends)], 1)

    @classmethod
    def from_token_pairs(
        cls, token_pairs: Iterable[Sequence[list[str]]], vocabs: dict[str, Any], strategy_index: int
    ) -> "Examples":
        """Convert pairs of token lists to ids. A pair with an empty side is skipped."""
        src_vocab = vocabs["src"]
        tgt_vocab = vocabs["tgt"]
        start_id, eos_id = tgt_vocab([vocabs["decoder_start_token"], DefaultTokens.EOS])
        src_ids = _create_id_buffer(len(src_vocab))
        tgt_ids = _create_id_buffer(len(tgt_vocab))
        src_ends = array("q", [0])
        tgt_ends = array("q", [0])
        for src_tokens, tgt_tokens in token_pairs:
            if src_tokens and tgt_tokens:
                src_ids.extend(src_vocab(src_tokens))
                tgt_ids.extend([start_id, *tgt_vocab(tgt_tokens), eos_id])
                src_ends.append(len(src_ids))
                tgt_ends.append(len(tgt_ids))
        src = (np.asarray(src_ids), np.asarray(src_ends))
        tgt = (np.asarray(tgt_ids), np.asarray(tgt_ends))
        return cls(src, tgt, strategy_index)

    @classmethod
    def from_token_tables(
        cls, tables: Mapping[str, TokenTable], vocabs: dict[str, Any], strategy_index: int
    ) -> "Examples":
        """Return the same as `from_token_pairs`, with one lookup for each distinct token."""
        src_ids, src_ends = _look_up_ids(tables["src"], vocabs["src"])
        tgt_ids, tgt_ends = _look_up_ids(tables["tgt"], vocabs["tgt"])
        start_id, eos_id = vocabs["tgt"]([vocabs["decoder_start_token"], DefaultTokens.EOS])
        example_count = len(tgt_ends) - 1
        positions = np.stack([tgt_ends[:-1], tgt_ends[1:]], 1).ravel()
        tgt_ids = np.insert(tgt_ids, positions, np.tile([start_id, eos_id], example_count))
        tgt_ends = tgt_ends + 2 * np.arange(example_count + 1)
        return cls((src_ids, src_ends), (tgt_ids, tgt_ends), strategy_index)

    def get_side(self, side: str) -> EncodedSide:
        """Return the ids and the end offsets of `side`, which is "src" or "tgt"."""
        if side == "src":
            return self.src, self.src_ends
        return self.tgt, self.tgt_ends

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Example:
        src = self.src[self.src_ends[index] : self.src_ends[index + 1]]
        tgt = self.tgt[self.tgt_ends[index] : self.tgt_ends[index + 1]]
        return Example(src, tgt, self.strategy_index)
