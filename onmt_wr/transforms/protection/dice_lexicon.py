"""A one-to-one lexicon from the Dice coefficient of words that occur in the same sentence pairs.

It is learned from raw text, before any tokenization exists, and it contains only word types with
strong evidence. In contrast, `onmt_wr.datasets.alignment` links word positions in tokenized text.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX, UNSPACED_LETTERS

_LETTER_RUN_PATTERN = regex.compile(
    f"{SPACED_LETTER_REGEX}+|(?P<unspaced>[{UNSPACED_LETTERS}]+)", regex.V1
)
_MAX_UNSPACED_WORD_LENGTH = 4
_MIN_LINE_COUNT = 3
_MIN_DICE_COEFFICIENT = 0.5
_MAX_COOCCURRENCE_COUNT = 8_000_000  # bounds the time and the memory of counting


class WordCandidate(NamedTuple):
    """A possible word, lowercased, with its range in the line."""

    text: str
    start: int
    end: int


class _OccurrenceMatrix(NamedTuple):
    words: list[str]  # the word of each column, longest first
    matrix: Any  # sparse [lines, words]; 1 where the line contains the word


def find_word_candidates(line: str) -> Iterator[WordCandidate]:
    """Yield each word, or in a script without spaces, each short character n-gram."""
    for run in _LETTER_RUN_PATTERN.finditer(line):
        run_start, run_end = run.span()
        if not run["unspaced"]:
            yield WordCandidate(run[0].lower(), run_start, run_end)
            continue
        for start in range(run_start, run_end):
            max_end = min(start + _MAX_UNSPACED_WORD_LENGTH, run_end)
            for end in range(start + 1, max_end + 1):
                yield WordCandidate(line[start:end], start, end)


def _build_occurrence_matrix(word_sets: Sequence[set[str]]) -> _OccurrenceMatrix:
    """Build the matrix of the words that occur in enough lines, from each line's set of words."""
    from scipy.sparse import csr_array  # slow to import

    line_counts: Counter[str] = Counter()
    for word_set in word_sets:
        line_counts.update(word_set)
    words = [word for word, count in line_counts.items() if count >= _MIN_LINE_COUNT]
    words.sort(key=lambda word: (-len(word), word))
    columns_by_word = {word: column for column, word in enumerate(words)}

    columns: list[int] = []
    row_offsets = [0]
    for word_set in word_sets:
        columns += [columns_by_word[word] for word in word_set if word in columns_by_word]
        row_offsets.append(len(columns))
    values = np.ones(len(columns), np.float32)
    matrix = csr_array(
        (values, np.array(columns, np.int32), np.array(row_offsets)),
        shape=(len(word_sets), len(words)),
    )
    return _OccurrenceMatrix(words, matrix)


def learn_dice_lexicon(sentence_pairs: Iterable[Sequence[str]]) -> dict[str, str]:
    """Map source words to target words where each has the other's highest Dice coefficient."""
    source_word_sets = []
    target_word_sets = []
    cooccurrence_count = 0
    for source_line, target_line in sentence_pairs:
        source_words = {candidate.text for candidate in find_word_candidates(source_line)}
        target_words = {candidate.text for candidate in find_word_candidates(target_line)}
        source_word_sets.append(source_words)
        target_word_sets.append(target_words)
        cooccurrence_count += len(source_words) * len(target_words)
        if cooccurrence_count > _MAX_COOCCURRENCE_COUNT:
            break
    source = _build_occurrence_matrix(source_word_sets)
    target = _build_occurrence_matrix(target_word_sets)

    joint_counts = (source.matrix.T @ target.matrix).tocoo()  # [source words, target words]
    source_counts = source.matrix.sum(axis=0)[joint_counts.row]
    target_counts = target.matrix.sum(axis=0)[joint_counts.col]
    coefficients = 2 * joint_counts.data / (source_counts + target_counts)
    is_candidate = (coefficients >= _MIN_DICE_COEFFICIENT) & (joint_counts.data >= _MIN_LINE_COUNT)
    source_ids = joint_counts.row[is_candidate]
    target_ids = joint_counts.col[is_candidate]

    lexicon: dict[str, str] = {}
    visited_source_ids = set()
    visited_target_ids = set()
    # By descending coefficient. In a tie, the longer word comes first, as it has the lower id.
    for index in np.lexsort((target_ids, source_ids, -coefficients[is_candidate])):
        source_id = source_ids[index]
        target_id = target_ids[index]
        if source_id not in visited_source_ids and target_id not in visited_target_ids:
            lexicon[source.words[source_id]] = target.words[target_id]
        visited_source_ids.add(source_id)
        visited_target_ids.add(target_id)
    return lexicon
