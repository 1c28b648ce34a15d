"""The decoder states of a batch's fuzzy matches, which a guided search compares with its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onmt_wr.datasets.batching import BatchSize
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.packing import Batch, get_padding_ids
from onmt_wr.models.incremental import IncrementalDecoder
from onmt_wr.regularize.sampling import NO_STRATEGY

NEIGHBOR_COUNT = 8  # the entries that a search step uses, and so the least number of entries
_BATCH_SIZE = BatchSize(4096, by_tokens=True)
_MAX_CACHED_VALUES = 2**25  # 128 MiB of states

type TokenPair = tuple[tuple[str, ...], tuple[str, ...]]  # the source and the target


class TokenizedMatch(NamedTuple):
    tokens: TokenPair
    similarity: float


class DecodedPair(NamedTuple):
    """A pair after forced decoding, with one row for each target token and for the end token."""

    states: Tensor  # [positions, width], the decoder's output that predicts the token
    token_ids: np.ndarray  # [positions]


class Datastore(NamedTuple):
    """One entry for each target position of each match, padded to [sentences, entries]."""

    keys: Tensor  # [sentences, entries, width], decoder states of unit length
    token_ids: Tensor  # the token that each state predicts
    similarities: Tensor  # of the entry's match
    is_padding: Tensor

    def select_sentences(self, rows: Tensor) -> "Datastore":
        return Datastore(*(tensor.index_select(0, rows) for tensor in self))


class PairDecoder:
    """Force-decodes pairs. It caches the results, since many sentences share their matches."""

    def __init__(
        self, decoder: IncrementalDecoder, vocabs: dict[str, Any], device: torch.device
    ) -> None:
        self._decoder = decoder
        self._vocabs = vocabs
        self._device = device
        self._cache: dict[TokenPair, DecodedPair] = {}
        self._cached_value_count = 0

    def decode_pairs(self, pairs: Sequence[TokenPair]) -> list[DecodedPair]:
        if self._cached_value_count > _MAX_CACHED_VALUES:
            self._cache.clear()
            self._cached_value_count = 0
        new_pairs = [pair for pair in dict.fromkeys(pairs) if pair not in self._cache]
        if new_pairs:
            self._decode_into_cache(new_pairs)
        return [self._cache[pair] for pair in pairs]

    def build_datastore(self, match_lists: Sequence[Sequence[TokenizedMatch]]) -> Datastore:
        """Build the datastore for the matches of each sentence. At least one must have a match."""
        matches = [match for match_list in match_lists for match in match_list]
        pairs = self.decode_pairs([match.tokens for match in matches])
        pair_lengths = [len(pair.token_ids) for pair in pairs]
        pair_sentences = np.repeat(np.arange(len(match_lists)), list(map(len, match_lists)))
        entry_counts = np.bincount(pair_sentences, pair_lengths, len(match_lists)).astype(np.int64)

        positions = np.arange(max(int(entry_counts.max()), NEIGHBOR_COUNT))
        is_padding = positions >= entry_counts[:, None]
        rows = np.where(is_padding, 0, (entry_counts.cumsum() - entry_counts)[:, None] + positions)
        token_ids = np.concatenate([pair.token_ids for pair in pairs])[rows]
        similarities = np.repeat([match.similarity for match in matches], pair_lengths)[rows]
        keys = functional.normalize(torch.cat([pair.states for pair in pairs]), dim=1)
        return Datastore(
            keys=functional.embedding(torch.from_numpy(rows).to(self._device), keys),
            token_ids=torch.tensor(token_ids, dtype=torch.int64, device=self._device),
            similarities=torch.tensor(similarities, dtype=torch.float32, device=self._device),
            is_padding=torch.from_numpy(is_padding).to(self._device),
        )

    def _decode_into_cache(self, pairs: Sequence[TokenPair]) -> None:
        token_lists = ([list(source), list(target)] for source, target in pairs)
        examples = Examples.from_token_pairs(token_lists, self._vocabs, NO_STRATEGY)
        for indices in _BATCH_SIZE.split_into_batches(examples.lengths):
            # A batch stores its sentences in descending order of target length.
            indices = indices[np.argsort(-examples.lengths[indices, 1], kind="stable")]
            batch = Batch.from_examples(
                [examples[index] for index in indices], get_padding_ids(self._vocabs), self._device
            )
            target = batch.tgt
            states = self._decoder.compute_target_states(batch)[: target.token_count].float()
            for index, pair_states in zip(
                indices, states.split(target.lengths.tolist()), strict=True
            ):
                self._cache[pairs[index]] = DecodedPair(pair_states, examples[index].tgt[1:])
            self._cached_value_count += states.numel()
