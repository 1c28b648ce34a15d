"""Learning a `ProtectionModel` from parallel text."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import regex

from onmt_wr.parallel import map_batches
from onmt_wr.transforms.protection import numbers
from onmt_wr.transforms.protection.accelerators import remove_accelerators
from onmt_wr.transforms.protection.detection import get_copy_contexts
from onmt_wr.transforms.protection.dice_lexicon import learn_dice_lexicon
from onmt_wr.transforms.protection.model import ProtectionModel, SourceStyle
from onmt_wr.transforms.protection.shortcuts import learn_key_names
from onmt_wr.transforms.protection.spans import (
    UNSPACED_LETTERS,
    Segment,
    SpanKind,
    find_segments,
    get_span_kind,
    split_prose,
)
from onmt_wr.transforms.typography import learn_punctuation_style

# Occurrences that are required as evidence for a rewritten context or a separator translation.
_MIN_EVIDENCE_COUNT = 3
# A translation model does not learn a symbol, or a word that is always copied, at this frequency.
_MAX_RARE_COUNT = 3
_MIN_SEPARATOR_FRACTION = 0.8
# If more of the non-initial words are capitalized, a capital does not indicate a name.
_MAX_CAPITALIZED_WORD_FRACTION = 0.2
# If no more of the lines have capitals, a translation model does not learn them.
_MAX_CASED_LINE_FRACTION = 0.01
_MIN_ACCELERATOR_LINE_FRACTION = 0.01
_SAMPLE_SIZE = 20_000  # sentence pairs from which the lexicon and the source style are learned
_UNSPACED_LETTER_PATTERN = regex.compile(f"[{UNSPACED_LETTERS}]")


def learn_protection_model(sentence_pairs: Iterable[Sequence[str]]) -> ProtectionModel:
    """Learn a model in one pass over (source, target) lines."""
    sample = _PairSample()
    statistics = _CorpusStatistics()
    for batch_statistics in map_batches(_count_batch, sample.observe_pairs(sentence_pairs)):
        _add_counts(vars(statistics), vars(batch_statistics))
    return statistics.build_model(sample.get_shuffled_pairs())


def _count_batch(sentence_pairs: Iterable[Sequence[str]]) -> "_CorpusStatistics":
    statistics = _CorpusStatistics()
    for source, target in sentence_pairs:
        statistics.add_pair(source, target)
    return statistics


def _add_counts(totals: dict[Any, Any], counts: Mapping[Any, Any]) -> None:
    """Add `counts` to `totals`. Each value is a number, a set, or a dictionary of such values."""
    for key, value in counts.items():
        if isinstance(value, dict):
            _add_counts(totals[key], value)
        elif isinstance(value, set):
            totals[key] |= value
        else:
            totals[key] += value


def get_copy_key(segment: Segment) -> str:
    """Return the key that a segment shares with its copy. A number may change its separators."""
    if segment.lastgroup == "number":
        return numbers.extract_digits(segment[0])
    return segment[0]


class _PairSample:
    """A reservoir sample of sentence pairs."""

    def __init__(self) -> None:
        self._pairs: list[Sequence[str]] = []
        self._random_generator = random.Random(0)

    def observe_pairs(self, sentence_pairs: Iterable[Sequence[str]]) -> Iterator[Sequence[str]]:
        """Yield every pair, and update the sample with it."""
        for line_number, pair in enumerate(sentence_pairs, 1):
            if line_number <= _SAMPLE_SIZE:
                self._pairs.append(pair)
            else:
                index = self._random_generator.randrange(line_number)
                if index < _SAMPLE_SIZE:
                    self._pairs[index] = pair
            yield pair

    def get_shuffled_pairs(self) -> list[tuple[str, str]]:
        """The lexicon may use only the start of the sample, which must be representative."""
        pairs = [remove_accelerators(source, target)[:2] for source, target in self._pairs]
        self._random_generator.shuffle(pairs)
        return pairs


class _CorpusStatistics:
    """The counts from which a model is built. `_add_counts` must support every attribute."""

    def __init__(self) -> None:
        self._line_count = 0
        self._unspaced_line_count = 0
        self._non_initial_word_count = 0
        self._capitalized_non_initial_word_count = 0
        self._line_counts_by_character: Counter[str] = Counter()
        self._word_counts: Counter[str] = Counter()
        self._translated_words: set[str] = set()  # words that were not copied at least once
        self._copied_span_counts = {kind.value: 0 for kind in SpanKind}
        self._copy_counts_by_context: Counter[str] = Counter()
        self._rewrite_counts_by_context: Counter[str] = Counter()
        self._separator_counts_by_role: dict[str, Counter[str]] = defaultdict(Counter)
        self._accelerator_counts_by_marker: Counter[str] = Counter()

    def add_pair(self, source: str, target: str) -> None:
        source, target, accelerator = remove_accelerators(source, target)
        if accelerator is not None:
            self._accelerator_counts_by_marker[accelerator.marker] += 1
        self._line_count += 1
        if _UNSPACED_LETTER_PATTERN.search(source):
            self._unspaced_line_count += 1
        self._line_counts_by_character.update(set(source))

        prose_words = split_prose(source)
        if prose_words is not None:
            self._count_words(prose_words, target)
            return
        words = []
        other_segments = []
        for segment in find_segments(source):
            if segment.lastgroup == "word":
                words.append(segment[0])
            else:
                other_segments.append(segment)
        self._count_words(words, target)
        if other_segments:
            self._count_copies(other_segments, target)

    def _count_words(self, words: Sequence[str], target: str) -> None:
        if not words:
            return
        self._word_counts.update(map(str.lower, words))
        self._translated_words.update(word.lower() for word in words if word not in target)
        non_initial_words = words[1:]
        self._non_initial_word_count += len(non_initial_words)
        self._capitalized_non_initial_word_count += sum(map(str.istitle, non_initial_words))

    def _count_copies(self, source_segments: Iterable[Segment], target: str) -> None:
        target_texts = {get_copy_key(segment): segment[0] for segment in find_segments(target)}
        for segment in source_segments:
            contexts = get_copy_contexts(segment)
            target_text = target_texts.get(get_copy_key(segment))
            if target_text is None:
                self._rewrite_counts_by_context.update(contexts)
                continue
            self._copy_counts_by_context.update(contexts)
            self._copied_span_counts[get_span_kind(segment)] += 1
            if segment.lastgroup == "number":
                for role, separator in numbers.align_separators(segment[0], target_text):
                    self._separator_counts_by_role[role][separator] += 1

    def build_model(self, sampled_pairs: Sequence[tuple[str, str]]) -> ProtectionModel:
        max_capitalized_count = _MAX_CAPITALIZED_WORD_FRACTION * self._non_initial_word_count
        return ProtectionModel(
            line_count=self._line_count,
            copied_span_counts=self._copied_span_counts,
            known_characters=self._select_known_characters(),
            known_words=self._select_known_words(),
            rewritten_contexts=self._select_rewritten_contexts(),
            separator_translations=self._select_separator_translations(),
            capitalizes_nouns=self._capitalized_non_initial_word_count > max_capitalized_count,
            is_unspaced=self._unspaced_line_count > self._line_count / 2,
            lexicon=learn_dice_lexicon(sampled_pairs),
            source_style=self._learn_source_style([source for source, _ in sampled_pairs]),
            accelerator_markers=self._select_accelerator_markers(),
            key_names=learn_key_names(sampled_pairs),
        )

    def _select_accelerator_markers(self) -> str:
        min_count = max(_MIN_EVIDENCE_COUNT, _MIN_ACCELERATOR_LINE_FRACTION * self._line_count)
        counts = self._accelerator_counts_by_marker
        return "".join(sorted(marker for marker in counts if counts[marker] >= min_count))

    def _select_known_characters(self) -> set[str]:
        characters = [" "]
        for character, line_count in self._line_counts_by_character.items():
            if line_count > _MAX_RARE_COUNT or character.isalnum() or character.isascii():
                characters.append(character)
        text = "".join(characters)
        return set(text + text.lower() + text.upper())

    def _select_known_words(self) -> set[str]:
        return {
            word
            for word, count in self._word_counts.items()
            if count > _MAX_RARE_COUNT or word in self._translated_words
        }

    def _select_rewritten_contexts(self) -> set[str]:
        return {
            context
            for context, count in self._rewrite_counts_by_context.items()
            if count >= _MIN_EVIDENCE_COUNT and count > self._copy_counts_by_context[context]
        }

    def _select_separator_translations(self) -> dict[str, str]:
        translations = {}
        for role, counts in self._separator_counts_by_role.items():
            separator, count = counts.most_common(1)[0]
            if count >= max(_MIN_EVIDENCE_COUNT, _MIN_SEPARATOR_FRACTION * counts.total()):
                translations[role] = separator
        return translations

    def _learn_source_style(self, sources: Sequence[str]) -> SourceStyle:
        cased_line_count = sum(source != source.lower() for source in sources)
        return SourceStyle(
            punctuation=learn_punctuation_style(sources),
            is_lowercase=cased_line_count <= _MAX_CASED_LINE_FRACTION * len(sources),
            is_uppercase=sum(map(str.isupper, sources)) > len(sources) / 2,
        )
