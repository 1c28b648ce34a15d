"""Span pairs for training: those in the corpus, synthetic ones, and short phrase pairs.

Every random draw is seeded with a hash of the sentence pair, so the output is deterministic.
"""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from onmt_wr.transforms.protection.dice_lexicon import WordCandidate, find_word_candidates
from onmt_wr.transforms.protection.estimation import get_copy_key
from onmt_wr.transforms.protection.model import ProtectionModel
from onmt_wr.transforms.protection.numbers import extract_digits
from onmt_wr.transforms.protection.spans import Segment, Span, SpanKind, find_segments

# The number of training examples to reach for each kind, both real and synthetic.
_TARGET_EXAMPLE_COUNTS = {SpanKind.WORD: 600, SpanKind.NUMBER: 400, SpanKind.SYMBOL: 300}
_TARGET_PHRASE_PAIR_COUNT = 1000
# Bounds on the fraction of the lines from which additional pairs are generated.
_MIN_LINE_FRACTION = 0.01
_MAX_SYNTHETIC_LINE_FRACTION = 0.1  # for each kind
_MAX_PHRASE_LINE_FRACTION = 0.4
_SYNTHETIC_WORD_COUNTS = (1, 2, 3)  # in one line
_MIN_WORD_BYTES = 4  # in UTF-8; shorter words are mostly function words
_CAPITALIZATION_PROBABILITY = 0.5
_HASH_RANGE = 2**32


class SpanPair(NamedTuple):
    """A source span and the corresponding target span."""

    source: Span
    target: Span


def find_copied_spans(source_spans: Sequence[Span], target: str) -> list[SpanPair]:
    """Pair each source span with its copy in `target`, omitting spans that have none."""
    if not source_spans:
        return []
    unpaired_segments: dict[str, deque[Segment]] = defaultdict(deque)
    for segment in find_segments(target):
        unpaired_segments[get_copy_key(segment)].append(segment)

    span_pairs = []
    for span in source_spans:
        key = extract_digits(span.text) if span.text[0].isdecimal() else span.text
        if unpaired_segments[key]:
            segment = unpaired_segments[key].popleft()
            span_pairs.append(
                SpanPair(span, span._replace(start=segment.start(), end=segment.end()))
            )

    # All symbols share one placeholder, which cannot express that they were reordered.
    symbol_starts = [
        pair.target.start for pair in span_pairs if pair.source.kind == SpanKind.SYMBOL
    ]
    if symbol_starts != sorted(symbol_starts):
        return [pair for pair in span_pairs if pair.source.kind != SpanKind.SYMBOL]
    return span_pairs


def _hash_lines(first_line: str, second_line: str) -> int:
    return crc32(f"{first_line}\t{second_line}".encode(errors="replace"))


def _find_unique_words(line: str) -> dict[str, WordCandidate]:
    """Return the word candidates that occur exactly once in `line`, by their text."""
    candidates = list(find_word_candidates(line))
    counts = Counter(candidate.text for candidate in candidates)
    return {candidate.text: candidate for candidate in candidates if counts[candidate.text] == 1}


def _find_lexicon_pairs(source: str, target: str, lexicon: Mapping[str, str]) -> list[SpanPair]:
    """Return the lexicon entries that occur unambiguously in a sentence pair, in source order."""
    target_words = _find_unique_words(target)
    word_pairs = []
    for source_word in _find_unique_words(source).values():
        translation = lexicon.get(source_word.text)
        if translation not in target_words or len(source_word.text.encode()) < _MIN_WORD_BYTES:
            continue
        target_word = target_words[translation]
        source_span = Span(source_word.start, source_word.end, SpanKind.WORD, source_word.text)
        target_span = Span(target_word.start, target_word.end, SpanKind.WORD, target_word.text)
        word_pairs.append(SpanPair(source_span, target_span))
    return word_pairs


def _overlap_or_touch(first: SpanPair, second: SpanPair) -> bool:
    """Return whether two span pairs overlap or touch on either side."""
    for first_span, second_span in zip(first, second, strict=True):
        if first_span.start <= second_span.end and second_span.start <= first_span.end:
            return True
    return False


def _sample_placeholder_spans(
    word_pair: SpanPair, kind: SpanKind, random_generator: random.Random
) -> list[SpanPair]:
    """Return spans of `kind` that replace a word pair, or empty spans before or after it."""
    source = word_pair.source._replace(kind=kind)
    target = word_pair.target._replace(kind=kind)
    replacing = SpanPair(source, target)
    before = SpanPair(source._replace(end=source.start), target._replace(end=target.start))
    after = SpanPair(source._replace(start=source.end), target._replace(start=target.end))
    # A layout that is listed twice is twice as probable.
    layouts = {
        SpanKind.WORD: [[replacing]],
        SpanKind.NUMBER: [[replacing], [before], [before]],
        SpanKind.SYMBOL: [[before, after], [before, after], [after]],
    }
    return random_generator.choice(layouts[kind])


def _compute_synthetic_fractions(model: ProtectionModel) -> list[float]:
    """Return the fraction of lines that get synthetic spans, for each kind with a target count."""
    fractions = []
    for kind, target_count in _TARGET_EXAMPLE_COUNTS.items():
        fraction = (target_count - model.copied_span_counts[kind]) / model.line_count
        fractions.append(min(_MAX_SYNTHETIC_LINE_FRACTION, max(_MIN_LINE_FRACTION, fraction)))
    return fractions


def generate_synthetic_spans(
    source: str, target: str, copied_spans: Sequence[SpanPair], model: ProtectionModel
) -> list[SpanPair]:
    """Generate spans for a fraction of the lines, so that any corpus has examples of every kind.

    The result is empty for all other lines. It never overlaps `copied_spans`.
    """
    fractions = _compute_synthetic_fractions(model)
    seed = _hash_lines(source, target)
    if seed / _HASH_RANGE > sum(fractions):
        return []

    random_generator = random.Random(seed)
    word_pairs = _find_lexicon_pairs(source, target, model.lexicon)
    word_count = min(len(word_pairs), random_generator.choice(_SYNTHETIC_WORD_COUNTS))
    occupied_pairs = list(copied_spans)
    synthetic_spans = []
    for word_pair in random_generator.sample(word_pairs, word_count):
        if any(_overlap_or_touch(word_pair, occupied) for occupied in occupied_pairs):
            continue
        occupied_pairs.append(word_pair)
        [kind] = random_generator.choices(list(_TARGET_EXAMPLE_COUNTS), weights=fractions)
        synthetic_spans += _sample_placeholder_spans(word_pair, kind, random_generator)
    return synthetic_spans


def _are_adjacent(first: Span, second: Span, line: str) -> bool:
    """Return whether at most one space separates two spans, in either order."""
    gap_start = min(first.end, second.end)
    gap_end = max(first.start, second.start)
    return gap_start <= gap_end and line[gap_start:gap_end] in ("", " ")


def _get_covering_text(first: Span, second: Span, line: str) -> str:
    return line[min(first.start, second.start) : max(first.end, second.end)]


def _capitalize_first_letter(text: str) -> str:
    return text[0].upper() + text[1:]


def extract_phrase_pair(source: str, target: str, model: ProtectionModel) -> tuple[str, str] | None:
    """Extract one or two words with their translation, for a fraction of the lines.

    A model that is trained only on sentences treats a single word as the start of a sentence, and
    repeats its translation up to the length of one.
    """
    fraction = max(_MIN_LINE_FRACTION, _TARGET_PHRASE_PAIR_COUNT / model.line_count)
    seed = _hash_lines(target, source)  # independent of the seed for synthetic spans
    if seed / _HASH_RANGE > min(_MAX_PHRASE_LINE_FRACTION, fraction):
        return None
    word_pairs = _find_lexicon_pairs(source, target, model.lexicon)
    if not word_pairs:
        return None

    # Each phrase is given by its first and its last word pair. Two words are preferred to one.
    phrases = [
        (first, last)
        for first, last in pairwise(word_pairs)
        if _are_adjacent(first.source, last.source, source)
        and _are_adjacent(first.target, last.target, target)
    ]
    if not phrases:
        phrases = [(word_pair, word_pair) for word_pair in word_pairs]
    random_generator = random.Random(seed)
    first, last = random_generator.choice(phrases)
    source_phrase = _get_covering_text(first.source, last.source, source)
    target_phrase = _get_covering_text(first.target, last.target, target)

    is_capitalized = source[0].isupper() or target[0].isupper()
    if is_capitalized and random_generator.random() < _CAPITALIZATION_PROBABILITY:  # as in a title
        return _capitalize_first_letter(source_phrase), _capitalize_first_letter(target_phrase)
    return source_phrase, target_phrase
