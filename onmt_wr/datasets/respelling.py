"""Converting training text to the orthography of the dev set, which represents the users' text."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple, Self

import regex

from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX, replace_words
from onmt_wr.transforms.typography import (
    apply_punctuation_style,
    count_punctuation_variants,
    learn_punctuation_style,
)

_WORD_PATTERN = regex.compile(f"{SPACED_LETTER_REGEX}+", regex.V1)
_MARK_PATTERN = regex.compile(r"\p{M}")
_MIN_WORD_LENGTH = 4  # a rule converts shorter words into each other by chance

# A rule may replace an n-gram if the dev set has less than _MAX_OBSERVED_FRACTION of the count that
# the training text predicts, and that expected count is at least _MIN_EXPECTED_COUNT.
_MIN_EXPECTED_COUNT = 10
_MAX_OBSERVED_FRACTION = 0.25

# The gain of a rule is the net number of dev words that it adds to the training vocabulary. The
# first rule has the higher threshold, since it must show that the orthographies differ at all.
_MIN_FIRST_RULE_GAIN = 7
_MIN_LATER_RULE_GAIN = 4
_MIN_RATIO_TO_SECOND_BEST = 2  # of the words added by two replacements of the same n-gram
_MAX_LOST_WORD_RATIO = 0.25  # dev words removed from the vocabulary, for each one added

_MAX_RULE_COUNT = 16
_MAX_CANDIDATE_NGRAM_COUNT = 40
_MAX_WORDS_PER_NGRAM = 1000


class SpellingRule(NamedTuple):
    """Replaces each occurrence of the letters `old` with `new`."""

    old: str
    new: str

    @property
    def removes_accent(self) -> bool:
        """Whether typing on a keyboard without accents explains the rule: é to e, or ı to i."""
        old_letters = unicodedata.normalize("NFD", self.old)
        new_letters = unicodedata.normalize("NFD", self.new)
        if _MARK_PATTERN.search(old_letters) and not _MARK_PATTERN.search(new_letters):
            return True
        return self.new.isascii() and not self.old.isascii()


class _ScoredRule(NamedTuple):
    rule: SpellingRule
    gain: int


def _count_words(lines: Sequence[str]) -> Counter[str]:
    """Count the lowercased words, except those in capitals.

    Capitals are no evidence of spelling: they often omit accents, and "I" can be "i" or "ı".
    """
    words = _WORD_PATTERN.findall("\n".join(lines))
    return Counter(word.lower() for word in words if not word.isupper())


def _count_letter_ngrams(words: Iterable[str]) -> Counter[str]:
    """Count the distinct words that contain each letter and each letter bigram.

    Word frequencies are ignored, so that the topic of a text does not affect the counts.
    """
    ngram_counts: Counter[str] = Counter()
    for word in words:
        bigrams = [word[index : index + 2] for index in range(len(word) - 1)]
        ngram_counts.update({*word, *bigrams})
    return ngram_counts


def _find_underrepresented_ngrams(
    training_ngram_counts: Counter[str],
    dev_ngram_counts: Counter[str],
    training_size: int,
    dev_size: int,
) -> list[str]:
    """Return the n-grams that are much rarer in the dev vocabulary, most frequent first."""
    ngrams = []
    for ngram, count in training_ngram_counts.items():
        expected_count = count * dev_size / training_size
        is_rare_in_dev = dev_ngram_counts[ngram] < _MAX_OBSERVED_FRACTION * expected_count
        if expected_count >= _MIN_EXPECTED_COUNT and is_rare_in_dev:
            ngrams.append(ngram)
    ngrams.sort(key=lambda ngram: (-training_ngram_counts[ngram], ngram))
    return ngrams[:_MAX_CANDIDATE_NGRAM_COUNT]


def _generate_replacements(ngram: str, letters: Iterable[str]) -> set[str]:
    """Return the strings that a rule may replace `ngram` with, including the empty string."""
    replacements = set()
    for letter in ["", *letters]:
        replacements.add(letter)
        # One letter of a bigram may remain, as when "ca" becomes "ka".
        replacements.add(letter + ngram[1:])
        replacements.add(ngram[:-1] + letter)
    return replacements


def _score_candidate_rules(
    training_counts: Counter[str], dev_words: Collection[str]
) -> Iterator[_ScoredRule]:
    """Yield the best rule for each underrepresented n-gram, if that rule is clearly correct."""
    dev_ngram_counts = _count_letter_ngrams(dev_words)
    ngrams = _find_underrepresented_ngrams(
        _count_letter_ngrams(training_counts),
        dev_ngram_counts,
        len(training_counts),
        len(dev_words),
    )
    if not ngrams:
        return
    dev_letters = [ngram for ngram in dev_ngram_counts if len(ngram) == 1]
    unknown_dev_words = {
        word for word in dev_words if len(word) >= _MIN_WORD_LENGTH and word not in training_counts
    }
    words_by_frequency = [word for word, _ in training_counts.most_common()]

    for ngram in ngrams:
        affected_words = [word for word in words_by_frequency if ngram in word]
        affected_words = affected_words[:_MAX_WORDS_PER_NGRAM]
        affected_text = " ".join(affected_words)
        scored_replacements = []
        for replacement in _generate_replacements(ngram, dev_letters):
            respelled_words = affected_text.replace(ngram, replacement).split()
            added_count = len(unknown_dev_words.intersection(respelled_words))
            scored_replacements.append((added_count, replacement))
        best, second_best = nlargest(2, scored_replacements)
        added_count, replacement = best
        second_added_count, _ = second_best

        lost_count = sum(word in dev_words for word in affected_words)
        is_unambiguous = added_count >= _MIN_RATIO_TO_SECOND_BEST * second_added_count
        if is_unambiguous and lost_count <= _MAX_LOST_WORD_RATIO * added_count:
            yield _ScoredRule(SpellingRule(ngram, replacement), gain=added_count - lost_count)


def _learn_rules(training_counts: Counter[str], dev_words: Collection[str]) -> list[SpellingRule]:
    """Select rules greedily, and apply each to the training vocabulary before the next."""
    if not training_counts or not dev_words:
        return []
    rules: list[SpellingRule] = []
    while len(rules) < _MAX_RULE_COUNT:
        candidates = _score_candidate_rules(training_counts, dev_words)
        best = max(candidates, key=lambda candidate: candidate.gain, default=None)
        min_gain = _MIN_LATER_RULE_GAIN if rules else _MIN_FIRST_RULE_GAIN
        if best is None or best.gain < min_gain:
            break
        rules.append(best.rule)
        respelled_counts: Counter[str] = Counter()
        for word, count in training_counts.items():
            respelled_counts[word.replace(best.rule.old, best.rule.new)] += count
        training_counts = respelled_counts
    return rules


@dataclass(frozen=True)
class Respelling:
    """The changes to one side of a corpus. It is empty unless the dev set clearly differs.

    Attributes:
        punctuation: The variant with which each punctuation mark is written.
        rules: The letter replacements, in the order of application.
    """

    punctuation: dict[str, str]
    rules: list[SpellingRule]

    @classmethod
    def learn_orthography(
        cls, training_lines: Sequence[str], dev_lines: Sequence[str], keeps_accents: bool = False
    ) -> Self:
        """Learn a respelling. With `keeps_accents`, omit the rules that remove an accent."""
        training_variant_counts = count_punctuation_variants(training_lines)
        punctuation = {}
        for mark, dev_variant in learn_punctuation_style(dev_lines).items():
            counts = training_variant_counts[mark]
            if counts[dev_variant] < counts.total() / 2:
                punctuation[mark] = dev_variant
        rules = _learn_rules(_count_words(training_lines), _count_words(dev_lines))
        if keeps_accents:
            rules = [rule for rule in rules if not rule.removes_accent]
        return cls(punctuation, rules)

    def __bool__(self) -> bool:
        return bool(self.punctuation or self.rules)

    def __str__(self) -> str:
        """List the changes. A corpus's digest includes this text, so it is a stored format."""
        changes = [f"“{rule.old}” as “{rule.new}”" for rule in self.rules]
        changes += [f"{mark} as “{variant}”" for mark, variant in self.punctuation.items()]
        return ", ".join(changes)

    def __call__(self, line: str, parallel_line: str) -> str:
        """Respell `line`. A word that is also in `parallel_line`, such as a name, is kept."""
        if self.rules:
            copied_words = set(_WORD_PATTERN.findall(parallel_line))
            line = replace_words(
                line, lambda word: word if word in copied_words else self._respell_word(word)
            )
        return apply_punctuation_style(line, self.punctuation)

    def _respell_word(self, word: str) -> str:
        respelled_word = word
        for old, new in self.rules:
            respelled_word = respelled_word.replace(old, new)
            if respelled_word.isupper():
                respelled_word = respelled_word.replace(old.upper(), new.upper())
            if old.title() != old:
                respelled_word = respelled_word.replace(old.title(), new.title())
        if not respelled_word:  # the rules have deleted every letter
            return word
        return respelled_word
