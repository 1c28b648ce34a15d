"""Tokenized text as arrays, from which token counts and the ids of any vocabulary follow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.cache import Arrays
from onmt_wr.datasets.pair_file import PairFile


def _index_tokens(tokens: Sequence[str], indices_by_type: defaultdict[str, int]) -> np.ndarray:
    """Return the index of each token. `indices_by_type` assigns the next index to a new type."""
    return np.fromiter(map(indices_by_type.__getitem__, tokens), np.int32, len(tokens))


@dataclass(frozen=True)
class TokenTable:
    """One side of a corpus.

    Attributes:
        types: the distinct tokens, in the order of their first occurrence.
        type_indices: [tokens] the index in `types` of each token.
        lengths: [sentences] the number of tokens in each sentence.
    """

    types: list[str]
    type_indices: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_lines(cls, lines: Sequence[str]) -> Self:
        """Index `lines`, which have single spaces between their tokens."""
        indices_by_type: defaultdict[str, int] = defaultdict(count().__next__)
        tokens = " ".join(lines).split(" ") if lines else []
        type_indices = _index_tokens(tokens, indices_by_type)
        lengths = np.array([line.count(" ") + 1 for line in lines], np.int64)
        compact_dtype = np.min_scalar_type(len(indices_by_type))
        return cls(list(indices_by_type), type_indices.astype(compact_dtype), lengths)

    @classmethod
    def concatenate(cls, tables: Sequence["TokenTable"]) -> Self:
        indices_by_type: defaultdict[str, int] = defaultdict(count().__next__)
        mappings = [_index_tokens(table.types, indices_by_type) for table in tables]
        compact_dtype = np.min_scalar_type(len(indices_by_type))
        type_indices = [
            mapping.astype(compact_dtype)[table.type_indices]
            for mapping, table in zip(mappings, tables, strict=True)
        ]
        lengths = np.concatenate([table.lengths for table in tables])
        return cls(list(indices_by_type), np.concatenate(type_indices), lengths)

    @classmethod
    def from_arrays(cls, arrays: Arrays, side: str) -> Self:
        """Read one side from the result of `index_pair_file`."""
        types = arrays[f"{side}_types"].tobytes().decode().split("\n")[:-1]
        return cls(types, arrays[f"{side}_type_indices"], arrays[f"{side}_lengths"])

    def count_tokens(self, max_sentences: int | None = None) -> Counter[str]:
        """Count the tokens of the first `max_sentences` sentences."""
        counts = np.bincount(self.type_indices[: self.lengths[:max_sentences].sum()])
        return Counter(dict(zip(self.types, counts.tolist(), strict=False)))


def _index_batch(pairs: Sequence[tuple[str, str]]) -> list[TokenTable]:
    return [TokenTable.from_lines([pair[index] for pair in pairs]) for index in range(len(SIDES))]


def index_pair_file(file: PairFile) -> Arrays:
    """Return the `TokenTable` of each side, as arrays for the cache."""
    batches = list(file.map_batches(_index_batch)) or [_index_batch([])]
    arrays = {}
    for side, side_tables in zip(SIDES, zip(*batches, strict=True), strict=True):
        table = TokenTable.concatenate(side_tables)
        encoded_types = "".join(f"{token}\n" for token in table.types).encode()
        arrays[f"{side}_types"] = np.frombuffer(encoded_types, np.uint8)
        arrays[f"{side}_type_indices"] = table.type_indices
        arrays[f"{side}_lengths"] = table.lengths
    return arrays
