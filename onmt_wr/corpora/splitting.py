"""Sampling of dev and test sets that share no sentence with the training set."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.overlap import SentenceIndex
from onmt_wr.errors import UserError
from onmt_wr.text.lines import Row

_DEFAULT_HELD_OUT_FRACTION = 0.05
_MAX_DEFAULT_HELD_OUT_SIZE = 1000


class _PairKey(NamedTuple):
    """The overlap keys of a sentence pair."""

    source: str
    target: str


class _RankedGroup(NamedTuple):
    rank: float  # The highest rank among the group's rows. Low ranks are held out first.
    row_indices: list[int]


def _group_connected_pairs(pair_keys: Iterable[_PairKey]) -> list[list[int]]:
    """Partition the indices of `pair_keys` into groups that share no source and no target."""
    parent_indices: list[int] = []  # A union-find forest.

    def find_root(index: int) -> int:
        while parent_indices[index] != index:
            parent_indices[index] = parent_indices[parent_indices[index]]
            index = parent_indices[index]
        return index

    def merge_groups(index: int, other_index: int) -> None:
        parent_indices[find_root(index)] = find_root(other_index)

    first_index_by_source: dict[str, int] = {}
    first_index_by_target: dict[str, int] = {}
    for index, pair_key in enumerate(pair_keys):
        parent_indices.append(index)
        merge_groups(index, first_index_by_source.setdefault(pair_key.source, index))
        merge_groups(index, first_index_by_target.setdefault(pair_key.target, index))

    groups_by_root = defaultdict(list)
    for index in range(len(parent_indices)):
        groups_by_root[find_root(index)].append(index)
    return list(groups_by_root.values())


def _find_eligible_groups(
    pair_keys: Sequence[_PairKey], predefined_rows: Sequence[Row]
) -> list[list[int]]:
    """Return the groups of connected pairs that share no sentence with `predefined_rows`."""
    predefined = SentenceIndex(predefined_rows)
    excluded_indices = {
        index
        for index, pair_key in enumerate(pair_keys)
        if pair_key.source in predefined.source_keys or pair_key.target in predefined.target_keys
    }
    groups = _group_connected_pairs(pair_keys)
    return [group for group in groups if excluded_indices.isdisjoint(group)]


def _hash_to_unit_interval(pair_key: _PairKey, seed: int) -> float:
    """Return a pseudo-random number in [0, 1) that is the same for a pair and its reverse."""
    text = "\n".join([str(seed), *sorted(pair_key)])
    digest = hashlib.blake2b(text.encode(), digest_size=6).digest()
    return int.from_bytes(digest, "big") / 2**48


def _rank_groups(groups: Iterable[list[int]], row_ranks: Sequence[float]) -> list[_RankedGroup]:
    ranked_groups = []
    for group in groups:
        group_rank = max(row_ranks[index] for index in group)
        ranked_groups.append(_RankedGroup(group_rank, group))
    return sorted(ranked_groups)


def _count_groups_below_threshold(
    ranked_groups: Sequence[_RankedGroup], row_ranks: Sequence[float]
) -> int:
    """Return the default size of a held-out split, in groups.

    A rank threshold determines the size. A count that grew with the corpus would reach higher
    ranks, and so select rows that were in the training set of the smaller corpus.
    """
    rank_at_max_size = heapq.nsmallest(_MAX_DEFAULT_HELD_OUT_SIZE, row_ranks)[-1]
    threshold = min(_DEFAULT_HELD_OUT_FRACTION, rank_at_max_size)
    return sum(group.rank <= threshold for group in ranked_groups)


def split_rows(
    rows: Sequence[Row],
    split_names: Sequence[str],
    held_out_size: int | None = None,
    seed: int = 1,
    predefined_rows: Sequence[Row] = (),
) -> dict[str, list[Row]]:
    """Divide `rows` into "train" and the held-out splits `split_names`.

    A held-out split shares no sentence with another split or with `predefined_rows`. It has
    `held_out_size` groups of connected pairs; None derives the size from the corpus.

    Each pair is hashed to [0, 1). Dev takes the groups whose hashes are all low, and test takes
    those whose hashes are all high. Adding pairs can only move a group away from both ends, so
    training rows stay in the training set when the corpus grows.
    """
    if held_out_size == 0:
        return {"train": list(rows)}
    pair_keys = [_PairKey(compute_overlap_key(row[0]), compute_overlap_key(row[1])) for row in rows]
    row_hashes = [_hash_to_unit_interval(pair_key, seed) for pair_key in pair_keys]
    groups = _find_eligible_groups(pair_keys, predefined_rows)

    if held_out_size is None:
        typical_size = min(_MAX_DEFAULT_HELD_OUT_SIZE, len(groups) * _DEFAULT_HELD_OUT_FRACTION)
        min_size = max(1, int(typical_size / 4))
    else:
        min_size = held_out_size
    if min_size * len(split_names) >= len(groups):
        if held_out_size is None and len(rows) * _DEFAULT_HELD_OUT_FRACTION < 1:
            return {"train": list(rows)}  # such as one or two corrections
        raise UserError(
            f"{len(groups)} independent sentence pairs are too few to hold out {min_size} for "
            f"each of {' and '.join(split_names)}; lower --held-out"
        )

    held_out_splits: dict[str, list[Row]] = {}
    held_out_indices: set[int] = set()
    for split_name in split_names:
        row_ranks = row_hashes if split_name == "dev" else [1 - value for value in row_hashes]
        ranked_groups = _rank_groups(groups, row_ranks)
        group_count = min_size
        if held_out_size is None:
            group_count = max(min_size, _count_groups_below_threshold(ranked_groups, row_ranks))
        selected_indices = []
        for group in ranked_groups[:group_count]:
            selected_indices.extend(group.row_indices)
        held_out_splits[split_name] = [rows[index] for index in selected_indices]
        held_out_indices.update(selected_indices)
        groups = [group.row_indices for group in ranked_groups[group_count:]]

    train_rows = [row for index, row in enumerate(rows) if index not in held_out_indices]
    if not train_rows or not all(held_out_splits.values()):
        raise UserError(f"{len(rows)} pairs are too few to split; pass --held-out 0")
    return {"train": train_rows} | held_out_splits
