"""Learning from a corpus which words are abbreviations, and which can end a sentence."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import regex

from onmt_wr.text.markup import mask_markup
from onmt_wr.text.sentences import find_sentence_starts

# This excludes the parts of an abbreviation such as "e.g."
_WORD_REGEX = r"(?<![\w.])(?P<word>[\p{L}\p{M}]+)(?!\w|\.\w)"
_WORD = regex.compile(_WORD_REGEX)
_WORD_BEFORE_INNER_PERIOD = regex.compile(rf"{_WORD_REGEX}\.(?!\.)(?=\W*+\w)")
_LAST_WORD = regex.compile(r"(?r)(?P<word>\w++)(?P<punctuation>\W*+)$")

_MIN_WORD_LENGTH = 2  # a single letter can be an initial, even if it also ends sentences
_MAX_WORD_LENGTH = 6
_MIN_COUNT = 2
# An abbreviation has a period inside a line in at least this fraction of its occurrences.
_MIN_ABBREVIATION_FRACTION = 0.8
# The highest probability that a word's periods are all inside lines by chance. In a corpus of
# paragraphs, most periods are.
_MAX_CHANCE_PROBABILITY = 0.01


@dataclass
class _WordCounts:
    """The occurrences of each word. The end of a line is a known sentence boundary."""

    total: Counter[str] = field(default_factory=Counter)
    before_inner_period: Counter[str] = field(default_factory=Counter)
    at_line_end: Counter[str] = field(default_factory=Counter)  # with or without a period
    final_period_count: int = 0

    def add_line(self, line: str) -> None:
        line = mask_markup(line, "0")
        self.total.update(_WORD.findall(line))
        if "." in line:
            self.before_inner_period.update(_WORD_BEFORE_INNER_PERIOD.findall(line))
        last_word = _LAST_WORD.match(line)
        if last_word:
            self.at_line_end[last_word["word"]] += 1
            if last_word["punctuation"].startswith("."):
                self.final_period_count += 1


def _is_split_by_default(word: str, language: str | None) -> bool:
    return len(find_sentence_starts(f"Aaa aaa {word}. Aaa aaa", language)) > 1


def learn_period_rules(lines: Iterable[str], language: str | None) -> dict[str, bool]:
    """Map words to whether a period after them ends a sentence.

    The result has the abbreviations that do not end lines, and the words that do end lines though
    the rules of `language` treat them as abbreviations.
    """
    counts = _WordCounts()
    for line in lines:
        counts.add_line(line)
    inner_period_count = counts.before_inner_period.total()
    period_count = inner_period_count + counts.final_period_count
    inner_period_probability = inner_period_count / max(period_count, 1)

    period_rules = {}
    for word, total_count in sorted(counts.total.items()):
        if not _MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH:
            continue
        inner_count = counts.before_inner_period[word]
        often_ends_line = counts.at_line_end[word] >= max(_MIN_COUNT, inner_count)
        if inner_count >= max(_MIN_COUNT, _MIN_ABBREVIATION_FRACTION * total_count):
            if inner_period_probability**inner_count <= _MAX_CHANCE_PROBABILITY:
                period_rules[word] = False
        elif often_ends_line and not _is_split_by_default(word, language):
            period_rules[word] = True
    return period_rules
