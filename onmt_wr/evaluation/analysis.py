"""Analysis of translations by source length, by repetition and by individual sentence."""

from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

import numpy as np

from onmt_wr.evaluation.scoring import Scorer, split_words

_BUCKET_WIDTH_WORDS = 10
_BUCKET_COUNT = 6
_MAX_REPEATED_PHRASE_WORDS = 4


def _format_bucket_label(bucket_index: int) -> str:
    min_length = bucket_index * _BUCKET_WIDTH_WORDS + 1
    if bucket_index == _BUCKET_COUNT - 1:
        return f"{min_length}+"
    return f"{min_length}–{min_length + _BUCKET_WIDTH_WORDS - 1}"


def score_by_source_length(
    sources: Sequence[str],
    source_language: str,
    scorer: Scorer,
    statistics_by_system: Mapping[str, Sequence[np.ndarray]],
) -> list[dict[str, Any]]:
    """Return each system's mean score over seeds, for each non-empty bucket of source lengths.

    `statistics_by_system` has one array of shape [sentences, statistics] per seed.
    """
    source_lengths = np.array([len(split_words(source, source_language)) for source in sources])
    bucket_indices = ((source_lengths - 1) // _BUCKET_WIDTH_WORDS).clip(0, _BUCKET_COUNT - 1)
    buckets = []
    for bucket_index in np.unique(bucket_indices).tolist():
        sentence_mask = bucket_indices == bucket_index
        scores = {}
        for system, seed_statistics in statistics_by_system.items():
            scores[system] = mean(
                scorer.compute_score(statistics[sentence_mask].sum(axis=0))
                for statistics in seed_statistics
            )
        buckets.append(
            {
                "words": _format_bucket_label(bucket_index),
                "sentences": int(sentence_mask.sum()),
                "scores": scores,
            }
        )
    return buckets


def compute_repetition_mask(tokens: Sequence[str]) -> list[bool]:
    """Flag the tokens of each phrase of up to four words that immediately repeats itself.

    The first occurrence is not flagged, and neither is repeated punctuation.
    """
    mask = [False] * len(tokens)
    for phrase_length in range(1, _MAX_REPEATED_PHRASE_WORDS + 1):
        for start in range(phrase_length, len(tokens) - phrase_length + 1):
            end = start + phrase_length
            phrase = tokens[start:end]
            if phrase != tokens[start - phrase_length : start]:
                continue
            if any(character.isalnum() for character in "".join(phrase)):
                mask[start:end] = [True] * phrase_length
    return mask


def compute_repetition_rate(lines: Sequence[str], language: str) -> float:
    """Return the percentage of words that are repetitions."""
    mask = []
    for line in lines:
        mask.extend(compute_repetition_mask(split_words(line, language)))
    return 100 * sum(mask) / max(1, len(mask))


def mark_repetitions(line: str, language: str) -> list[tuple[str, bool]]:
    """Split `line` into words and the spaces between them, as (text, is_repetition) pairs."""
    tokens = split_words(line, language)
    segments = []
    position = 0
    for token, is_repetition in zip(tokens, compute_repetition_mask(tokens), strict=True):
        token_start = line.index(token, position)
        if token_start > position:
            segments.append((line[position:token_start], False))
        segments.append((token, is_repetition))
        position = token_start + len(token)
    return segments


def select_most_different_sentences(
    scorer: Scorer,
    statistics_by_system: Mapping[str, np.ndarray],
    sentence_lengths: np.ndarray,
    max_count: int,
) -> list[int]:
    """Return the indices of the sentences with the largest score range across systems.

    The selection is round-robin over the best-scoring system. Each range is weighted by the square
    root of the sentence length, because one-word sentences would otherwise dominate.

    Each system's statistics have shape [sentences, statistics], and `sentence_lengths` has shape
    [sentences].
    """
    scores = np.array(  # [systems, sentences]
        [scorer.compute_row_scores(statistics) for statistics in statistics_by_system.values()]
    )
    weighted_ranges = (scores.max(axis=0) - scores.min(axis=0)) * np.sqrt(sentence_lengths)
    best_system_indices = scores.argmax(axis=0)

    selected_counts = [0] * len(scores)
    round_by_sentence = {}
    for sentence_index in np.argsort(-weighted_ranges, kind="stable").tolist():
        if weighted_ranges[sentence_index] > 0:
            system_index = best_system_indices[sentence_index]
            round_by_sentence[sentence_index] = selected_counts[system_index]
            selected_counts[system_index] += 1
    sentence_indices = sorted(
        round_by_sentence, key=lambda index: (round_by_sentence[index], index)
    )
    return sentence_indices[:max_count]
