"""Aligned substitution: replacing a word and its translation with a similar pair of words.

A link joins one source word to one target word of a sentence pair. An entry is a distinct pair of
words that some link joins, so many links can have the same entry.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from onmt_wr.datasets.ppmi import compute_ppmi
from onmt_wr.datasets.words import EncodedSide, WordSequence
from onmt_wr.lexicon.alignment import align_words
from onmt_wr.lexicon.sequences import assign_ids, concatenate_ranges
from onmt_wr.transforms.wr import SUBSTITUTION_TAG_TOKEN

# Limits the sum of source length × target length over the aligned sentence pairs. A larger corpus
# hardly overfits.
MAX_ALIGNMENT_CANDIDATES = 8_000_000
# Entries are compared only within blocks of this size, which keeps the cost linear.
_SIMILARITY_BLOCK_SIZE = 4096
_TIE_BREAKING_NOISE = 1e-3
_UNCHANGED_SENTENCE_PROBABILITY = 1 / 3
# The probability that an untranslated word is replaced with a random source word on both sides.
_RANDOM_COPY_PROBABILITY = 0.5


class _LinkedSide(NamedTuple):
    """One side of a corpus, with its end of each link."""

    sentence_offsets: np.ndarray  # [sentences + 1], in tokens
    link_spans: np.ndarray  # [links, 2]: the start and the end of the linked word, in tokens
    pool_offset: int  # the index of the side's first token in the token pool


def _count_alignable_pairs(source_offsets: np.ndarray, target_offsets: np.ndarray) -> int:
    """Return how many pairs from the start of the corpus are aligned, which is at least one."""
    candidate_counts = np.diff(source_offsets) * np.diff(target_offsets)
    pair_count = np.searchsorted(candidate_counts.cumsum(), MAX_ALIGNMENT_CANDIDATES, side="right")
    return max(1, int(pair_count))


def _group_into_words(
    side: EncodedSide, sentence_count: int, vocabulary: Sequence[str]
) -> WordSequence:
    """Return the words of the first `sentence_count` sentences."""
    token_ids, sentence_offsets = side
    token_count = sentence_offsets[sentence_count]
    return WordSequence.from_tokens(
        token_ids[:token_count], sentence_offsets[: sentence_count + 1], vocabulary
    )


def _get_token_spans(words: WordSequence, word_indices: np.ndarray) -> np.ndarray:
    """Return the start and the end of each of the words, in tokens, as [words, 2]."""
    starts = words.token_offsets[word_indices]
    ends = words.token_offsets[word_indices + 1]
    return np.stack([starts, ends], axis=1)


def _get_span_tokens(token_ids: np.ndarray, spans: np.ndarray) -> list[tuple[int, ...]]:
    return [tuple(token_ids[start:end].tolist()) for start, end in spans.tolist()]


def _compute_context_vectors(
    words: WordSequence, word_indices: np.ndarray, entry_ids: np.ndarray
) -> list[sparse.coo_matrix]:
    """Describe each entry by the left neighbors and by the right neighbors of its words.

    Args:
        words: One side of the corpus.
        word_indices: [links]. The index of each link's word on that side.
        entry_ids: [links]. The entry of each link.

    Returns:
        Two PPMI matrices of the shape [entries, word ids + 1]. The last column stands for a
        sentence boundary.
    """
    boundary_id = len(words.vocabulary)
    padded_word_ids = np.append(words.word_ids, boundary_id)
    starts_sentence = np.isin(word_indices, words.sentence_offsets)
    ends_sentence = np.isin(word_indices + 1, words.sentence_offsets)
    left_ids = np.where(starts_sentence, boundary_id, padded_word_ids[word_indices - 1])
    right_ids = np.where(ends_sentence, boundary_id, padded_word_ids[word_indices + 1])

    shape = (entry_ids.max() + 1, boundary_id + 1)
    matrices = []
    for neighbor_ids in (left_ids, right_ids):
        counts = sparse.csr_matrix((np.ones(len(entry_ids)), (entry_ids, neighbor_ids)), shape)
        matrices.append(compute_ppmi(counts))
    return matrices


def _find_nearest_neighbors(vectors: sparse.csr_matrix, neighbor_count: int) -> np.ndarray:
    """Return the most similar other rows for each row, from a random block of the rows.

    `vectors` has the shape [rows, features], and the result [rows, at most neighbor_count].
    """
    row_count = vectors.shape[0]
    random_generator = np.random.default_rng(0)
    block_count = ceil(row_count / _SIMILARITY_BLOCK_SIZE)
    blocks = np.array_split(random_generator.permutation(row_count), block_count)
    smallest_block_size = len(blocks[-1])
    neighbor_count = max(1, min(neighbor_count, smallest_block_size - 1))

    neighbors = np.empty((row_count, neighbor_count), np.int64)
    for block in blocks:
        similarities = (vectors[block] @ vectors[block].T).toarray()
        noise = random_generator.random(similarities.shape, np.float32)
        similarities += _TIE_BREAKING_NOISE * noise
        np.fill_diagonal(similarities, -1)
        indices_in_block = torch.from_numpy(similarities).topk(neighbor_count).indices.numpy()
        neighbors[block] = block[indices_in_block]
    return neighbors


def _compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Convert the lengths of consecutive ranges, [ranges], to their offsets, [ranges + 1]."""
    return np.concatenate([[0], lengths.cumsum()])


def _prepend_token(side: EncodedSide, token_id: int, sentence_indices: np.ndarray) -> EncodedSide:
    """Insert a token at the start of some sentences, whose indices are sorted and distinct."""
    token_ids, sentence_offsets = side
    token_ids = np.insert(token_ids, sentence_offsets[sentence_indices], token_id)
    preceding_insertion_counts = np.searchsorted(sentence_indices, np.arange(len(sentence_offsets)))
    return token_ids, sentence_offsets + preceding_insertion_counts


class LinkTable(NamedTuple):
    """The replaceable links of a corpus, and the similar entries that can replace each entry."""

    source_spans: np.ndarray  # [links, 2]: the start and the end of the source word, in tokens
    target_spans: np.ndarray  # [links, 2]
    entry_ids: np.ndarray  # [links]
    is_copy: np.ndarray  # [entries]: whether the target word is a copy of the source word
    neighbors: np.ndarray  # [entries, neighbors]


def build_link_table(
    sides: tuple[EncodedSide, EncodedSide], vocabs: Mapping[str, Any], neighbor_count: int
) -> LinkTable:
    """Align the start of a corpus, and find the `neighbor_count` entries most similar to each."""
    source_side, target_side = sides
    source_token_ids, source_offsets = source_side
    target_token_ids, target_offsets = target_side
    source_vocabulary = vocabs["src"].ids_to_tokens
    target_vocabulary = vocabs["tgt"].ids_to_tokens

    pair_count = _count_alignable_pairs(source_offsets, target_offsets)
    source_words = _group_into_words(source_side, pair_count, source_vocabulary)
    target_words = _group_into_words(target_side, pair_count, target_vocabulary)
    alignment = align_words(source_words, target_words)
    is_replaceable = (
        source_words.is_replaceable[alignment.source_indices]
        & target_words.is_replaceable[alignment.target_indices]
    )
    source_word_indices = alignment.source_indices[is_replaceable]  # [links]
    target_word_indices = alignment.target_indices[is_replaceable]
    source_spans = _get_token_spans(source_words, source_word_indices)
    target_spans = _get_token_spans(target_words, target_word_indices)

    word_pairs = zip(
        _get_span_tokens(source_token_ids, source_spans),
        _get_span_tokens(target_token_ids, target_spans),
        strict=True,
    )
    entry_ids, entries = assign_ids(word_pairs)
    shares_vocabulary = source_vocabulary == target_vocabulary
    is_copy = np.array([shares_vocabulary and source == target for source, target in entries])
    neighbors = np.empty((0, neighbor_count), np.int64)
    if entries:
        context_vectors = [
            *_compute_context_vectors(source_words, source_word_indices, entry_ids),
            *_compute_context_vectors(target_words, target_word_indices, entry_ids),
        ]
        entry_vectors = sparse.hstack(context_vectors, format="csr", dtype=np.float32)
        neighbors = _find_nearest_neighbors(entry_vectors, neighbor_count)
    return LinkTable(source_spans, target_spans, entry_ids, is_copy, neighbors)


class AlignedSubstitution:
    """Samples sentence pairs in which linked words are replaced with similar entries.

    Args:
        sides: The source and the target side of the corpus.
        vocabs: The vocabularies, under "src" and "tgt".
        links: The result of `build_link_table` for `sides`.

    Attributes:
        aligned_pair_count: The number of pairs at the start of the corpus that are aligned.
        entry_count: The number of entries. If it is 0, no substitution can be sampled.
    """

    def __init__(
        self, sides: tuple[EncodedSide, EncodedSide], vocabs: Mapping[str, Any], links: LinkTable
    ) -> None:
        source_side, target_side = sides
        source_token_ids, source_offsets = source_side
        target_token_ids, target_offsets = target_side
        self.aligned_pair_count = _count_alignable_pairs(source_offsets, target_offsets)
        self.entry_count = len(links.neighbors)
        self._tag_id = vocabs["src"][SUBSTITUTION_TAG_TOKEN]
        self._entry_ids = links.entry_ids
        self._is_copy = links.is_copy
        self._neighbors = links.neighbors

        # Sampled sentences are gathered from this pool, which has the tokens of both sides.
        self._token_pool = np.concatenate([source_token_ids, target_token_ids])
        self._source = _LinkedSide(source_offsets, links.source_spans, pool_offset=0)
        self._target = _LinkedSide(target_offsets, links.target_spans, len(source_token_ids))
        # [sentences + 1]: the index of the first link of each sentence.
        self._link_offsets = np.searchsorted(links.source_spans[:, 0], source_offsets)
        # [entries]: the first link of each entry, which locates its tokens.
        _, self._entry_links = np.unique(self._entry_ids, return_index=True)

    def sample_batch(
        self, sentence_indices: np.ndarray, probabilities: np.ndarray, seed: int
    ) -> tuple[EncodedSide, EncodedSide]:
        """Return the source and the target side of a batch of sentences, with substitutions.

        Args:
            sentence_indices: [batch]. The sentences' indices in the corpus.
            probabilities: [batch]. For each sentence, the probability that a link is replaced.
            seed: The seed of all random draws.
        """
        random_generator = np.random.default_rng(seed)
        links, batch_indices = self._sample_links(sentence_indices, probabilities, random_generator)
        source_spans, target_spans = self._sample_replacements(links, random_generator)
        source = self._replace_links(
            self._source, sentence_indices, links, batch_indices, source_spans
        )
        target = self._replace_links(
            self._target, sentence_indices, links, batch_indices, target_spans
        )
        # Without the tag, substituted text makes a model translate word for word.
        return _prepend_token(source, self._tag_id, np.unique(batch_indices)), target

    def _sample_links(
        self,
        sentence_indices: np.ndarray,
        probabilities: np.ndarray,
        random_generator: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the links to replace, and the index of each one's sentence in the batch."""
        batch_size = len(sentence_indices)
        link_counts = np.diff(self._link_offsets)[sentence_indices]
        links = concatenate_ranges(self._link_offsets[sentence_indices], link_counts)
        batch_indices = np.repeat(np.arange(batch_size), link_counts)
        is_unchanged = random_generator.random(batch_size) < _UNCHANGED_SENTENCE_PROBABILITY
        probabilities = np.where(is_unchanged, 0, probabilities)
        is_selected = random_generator.random(len(links)) < probabilities[batch_indices]
        return links[is_selected], batch_indices[is_selected]

    def _sample_replacements(
        self, links: np.ndarray, random_generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the new source words and the new target words, as [links, 2] spans of the pool."""
        link_count = len(links)
        entry_ids = self._entry_ids[links]
        neighbor_ranks = random_generator.integers(self._neighbors.shape[1], size=link_count)
        neighbor_links = self._entry_links[self._neighbors[entry_ids, neighbor_ranks]]
        is_copy_selected = random_generator.random(link_count) < _RANDOM_COPY_PROBABILITY
        uses_random_copy = (self._is_copy[entry_ids] & is_copy_selected)[:, None]
        random_links = self._entry_links[
            random_generator.integers(self.entry_count, size=link_count)
        ]

        random_spans = self._source.link_spans[random_links]
        source_spans = self._source.link_spans[neighbor_links]
        target_spans = self._target.link_spans[neighbor_links] + self._target.pool_offset
        return (
            np.where(uses_random_copy, random_spans, source_spans),
            np.where(uses_random_copy, random_spans, target_spans),
        )

    def _replace_links(
        self,
        side: _LinkedSide,
        sentence_indices: np.ndarray,
        links: np.ndarray,
        batch_indices: np.ndarray,
        replacement_spans: np.ndarray,
    ) -> EncodedSide:
        """Gather one side of a batch, with each link's word replaced by a span of the pool."""
        corpus_starts = side.sentence_offsets[sentence_indices]  # [batch]
        sentence_lengths = np.diff(side.sentence_offsets)[sentence_indices]
        batch_offsets = _compute_offsets(sentence_lengths)

        # [batch tokens]: each original token maps to a range of the pool. That is the token itself,
        # a whole replacement for the first token of a replaced word, or nothing for its others.
        range_starts = concatenate_ranges(corpus_starts, sentence_lengths) + side.pool_offset
        range_lengths = np.ones_like(range_starts)
        old_starts, old_ends = side.link_spans[links].T
        new_starts, new_ends = replacement_spans.T
        positions = old_starts - corpus_starts[batch_indices] + batch_offsets[batch_indices]
        range_lengths[concatenate_ranges(positions, old_ends - old_starts)] = 0
        range_starts[positions] = new_starts
        range_lengths[positions] = new_ends - new_starts

        token_ids = self._token_pool[concatenate_ranges(range_starts, range_lengths)]
        return token_ids, _compute_offsets(range_lengths)[batch_offsets]
