"""Word alignment with IBM Model 2 and a prior that favors the diagonal (Dyer et al. 2013).

It is deterministic and takes no seed, which resuming a run depends on.

A candidate is a possible link: a source word with a target word of the same sentence pair. In each
direction, the words of one side are observed, and the words of the other side are the conditioning
words that generate them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma

from onmt_wr.lexicon.sequences import EncodedWords, concatenate_ranges

_EM_ITERATIONS = 10
_DIAGONAL_TENSION = 2.0  # low, since many language pairs differ in word order
_NULL_PROBABILITY = 0.08  # the prior probability that a word is unaligned
_DIRICHLET_ALPHA = 0.01  # a sparse prior prevents a rare word from generating its whole sentence
_IDENTICAL_WORD_FACTOR = 10.0  # multiplies the prior of a link between two identical words
_MIN_PROBABILITY = 1e-9


class WordAlignment(NamedTuple):
    """The word indices of the links, in source order. Both arrays have the shape [links]."""

    source_indices: np.ndarray
    target_indices: np.ndarray


class LinkCandidates(NamedTuple):
    """All candidates, ordered by source word, and the distinct pairs of word ids among them."""

    source_indices: np.ndarray  # [candidates]
    target_indices: np.ndarray  # [candidates]
    source_posteriors: np.ndarray  # [candidates]; that the target word generates the source word
    target_posteriors: np.ndarray  # [candidates]; that the source word generates the target word
    pair_ids: np.ndarray  # [candidates]
    pair_source_ids: np.ndarray  # [pairs]
    pair_target_ids: np.ndarray  # [pairs]


def _compute_link_posteriors(
    observed_indices: np.ndarray,
    observed_word_ids: np.ndarray,
    prior_weights: np.ndarray,
    pair_ids: np.ndarray,
    conditioning_word_ids: np.ndarray,
) -> np.ndarray:
    """Run variational EM in one direction.

    Args:
        observed_indices: [candidates]. The index of each candidate's observed word.
        observed_word_ids: [observed words]. The id of each observed word.
        prior_weights: [candidates]. The unnormalized prior of each candidate.
        pair_ids: [candidates]. The id of each candidate's pair of word ids.
        conditioning_word_ids: [pairs]. The id of each pair's conditioning word.

    Returns:
        [candidates]. The probability that each candidate generates its observed word.
    """
    word_count = len(observed_word_ids)
    weight_sums = np.bincount(observed_indices, prior_weights, minlength=word_count).clip(1e-30)
    priors = prior_weights * ((1 - _NULL_PROBABILITY) / weight_sums)[observed_indices]
    translation_table = np.ones(len(conditioning_word_ids))  # [pairs]
    null_table = np.ones(observed_word_ids.max() + 1)  # [word ids]

    # The first pass uses uniform tables, and so initializes them from the prior.
    for _ in range(_EM_ITERATIONS + 1):
        # Expectation step.
        posteriors = priors * translation_table[pair_ids]
        null_scores = _NULL_PROBABILITY * null_table[observed_word_ids]
        normalizers = np.bincount(observed_indices, posteriors, minlength=word_count) + null_scores
        posteriors /= normalizers[observed_indices]

        # Maximization step.
        pair_counts = np.bincount(pair_ids, posteriors) + _DIRICHLET_ALPHA
        conditioning_counts = np.bincount(conditioning_word_ids, pair_counts)
        log_table = digamma(pair_counts) - digamma(conditioning_counts)[conditioning_word_ids]
        translation_table = np.exp(log_table) + _MIN_PROBABILITY
        null_counts = np.bincount(observed_word_ids, null_scores / normalizers)
        null_table = null_counts / null_counts.sum() + _MIN_PROBABILITY
    return posteriors


def _select_best_links(observed_indices: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Return whether each candidate is the most probable alignment of its word, including null.

    The arguments and the result have the shape [candidates].
    """
    max_posteriors = np.zeros(observed_indices.max() + 1)
    np.maximum.at(max_posteriors, observed_indices, posteriors)
    null_posteriors = 1 - np.bincount(observed_indices, posteriors)
    is_maximum = posteriors == max_posteriors[observed_indices]
    return is_maximum & (posteriors > null_posteriors[observed_indices])


def _compute_relative_positions(words: EncodedWords[Any]) -> np.ndarray:
    """Return the position of each word's center in its sentence, from 0 to 1, as [words]."""
    lengths = np.diff(words.sentence_offsets)
    positions = concatenate_ranges(np.zeros_like(lengths), lengths)
    return (positions + 0.5) / np.repeat(lengths, lengths)


def _find_identical_target_ids(source: EncodedWords[Any], target: EncodedWords[Any]) -> np.ndarray:
    """Return the target id of the identical word, or -1, for each source word id."""
    target_ids = {word: word_id for word_id, word in enumerate(target.vocabulary)}
    return np.array([target_ids.get(word, -1) for word in source.vocabulary])


def score_candidates(source: EncodedWords[Any], target: EncodedWords[Any]) -> LinkCandidates:
    """Train both alignment directions, and return the posteriors of all candidates."""
    source_lengths = np.diff(source.sentence_offsets)
    target_lengths = np.diff(target.sentence_offsets)
    # [source words]: the sentence of each source word, and its number of candidates.
    sentence_indices = np.repeat(np.arange(len(source_lengths)), source_lengths)
    candidate_counts = target_lengths[sentence_indices]
    # [candidates]: the two words of each candidate, ordered by source word.
    source_indices = np.repeat(np.arange(len(source.word_ids)), candidate_counts)
    target_indices = concatenate_ranges(target.sentence_offsets[sentence_indices], candidate_counts)

    target_vocabulary_size = len(target.vocabulary)
    pair_keys, pair_ids = np.unique(
        source.word_ids[source_indices] * target_vocabulary_size + target.word_ids[target_indices],
        return_inverse=True,
    )
    pair_source_ids, pair_target_ids = np.divmod(pair_keys, target_vocabulary_size)  # [pairs]

    source_positions = _compute_relative_positions(source)
    target_positions = _compute_relative_positions(target)
    prior_weights = np.exp(
        -_DIAGONAL_TENSION
        * np.abs(source_positions[source_indices] - target_positions[target_indices])
    )
    is_identical = _find_identical_target_ids(source, target)[pair_source_ids] == pair_target_ids
    prior_weights *= np.where(is_identical, _IDENTICAL_WORD_FACTOR, 1)[pair_ids]

    source_posteriors = _compute_link_posteriors(
        source_indices, source.word_ids, prior_weights, pair_ids, pair_target_ids
    )
    target_posteriors = _compute_link_posteriors(
        target_indices, target.word_ids, prior_weights, pair_ids, pair_source_ids
    )
    return LinkCandidates(
        source_indices,
        target_indices,
        source_posteriors,
        target_posteriors,
        pair_ids,
        pair_source_ids,
        pair_target_ids,
    )


def align_words(source: EncodedWords[Any], target: EncodedWords[Any]) -> WordAlignment:
    """Return the one-to-one links on which both alignment directions agree."""
    candidates = score_candidates(source, target)
    source_indices = candidates.source_indices
    target_indices = candidates.target_indices
    is_best_for_source = _select_best_links(source_indices, candidates.source_posteriors)
    is_best_for_target = _select_best_links(target_indices, candidates.target_posteriors)

    links = np.flatnonzero(is_best_for_target & is_best_for_source)
    # A tie would give a word two links, so keep only its first.
    for word_indices in (target_indices, source_indices):
        _, first_occurrences = np.unique(word_indices[links], return_index=True)
        links = links[first_occurrences]
    return WordAlignment(source_indices[links], target_indices[links])
