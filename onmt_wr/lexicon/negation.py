"""The markers of negation in a language pair, learned from parallel text.

A marker is a substring of the result of `normalize_words`: a word, an affix or a few characters.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import regex

from onmt_wr.lexicon.negators import get_negators
from onmt_wr.lexicon.terms import fold_text
from onmt_wr.text.languages import get_base_language

_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}']+")
_MARKER_BYTES = range(3, 10)  # in UTF-8, which makes the lengths of different scripts comparable
_MIN_EVIDENCE_COUNT = 5  # pairs that a learned marker must explain
# The fraction of a marker's pairs in which the other side is negated. A missing target marker and
# a wrong source marker both cause false alarms, so the two limits differ.
_MIN_TARGET_PRECISION = 0.6
_MIN_SOURCE_PRECISION = 0.9
_MIN_NEGATOR_PRECISION = 0.75


def normalize_words(text: str) -> str:
    """Return the lowercased words of `text`, with one space before and after each."""
    return f" {' '.join(_WORD_PATTERN.findall(fold_text(text)))} "


def _has_marker(normalized_text: str, markers: Iterable[str]) -> bool:
    return any(marker in normalized_text for marker in markers)


@dataclass(frozen=True)
class NegationMarkers:
    """A text with a source marker is expected to have a translation with a target marker."""

    source_markers: Sequence[str] = ()
    target_markers: Sequence[str] = ()

    def is_source_negated(self, source: str) -> bool:
        return _has_marker(normalize_words(source), self.source_markers)

    def is_target_negated(self, translation: str) -> bool:
        return _has_marker(normalize_words(translation), self.target_markers)

    def is_negation_lost(self, source: str, translation: str) -> bool:
        return self.is_source_negated(source) and not self.is_target_negated(translation)


def _list_substrings(normalized_text: str) -> set[str]:
    """Return each word, and each short part of a word, with the adjacent word boundaries."""
    substrings = set()
    for word in normalized_text.split():
        padded_word = f" {word} "
        substrings.add(padded_word)
        for start in range(len(padded_word)):
            for end in range(start + 1, min(start + _MARKER_BYTES.stop, len(padded_word) + 1)):
                if len(padded_word[start:end].encode()) in _MARKER_BYTES:
                    substrings.add(padded_word[start:end])
    return substrings


def _extend_markers(
    markers: Sequence[str], lines: Sequence[str], labels: Sequence[bool], min_precision: float
) -> list[str]:
    """Greedily add the markers that predict a true label for the lines that have no marker yet."""
    markers = list(markers)
    unmarked = [
        pair for pair in zip(lines, labels, strict=True) if not _has_marker(pair[0], markers)
    ]
    positive_lines = [line for line, label in unmarked if label]
    negative_text = "".join(line for line, label in unmarked if not label)
    counts = Counter(text for line in positive_lines for text in _list_substrings(line))
    # Of equally frequent substrings, the longest is the least likely to occur in unrelated words.
    for text in sorted(counts, key=lambda text: (-counts[text], -len(text), text)):
        if counts[text] < _MIN_EVIDENCE_COUNT:
            break
        positive_count = sum(text in line for line in positive_lines)
        if positive_count < _MIN_EVIDENCE_COUNT:
            continue
        if positive_count >= min_precision * (positive_count + negative_text.count(text) + 0.5):
            markers.append(text)
            positive_lines = [line for line in positive_lines if text not in line]
    return markers


def _is_reliable(marker: str, lines: Sequence[str], labels: Sequence[bool]) -> bool:
    """Return whether the lines with `marker` have true labels. A rare marker counts as reliable."""
    marker_labels = [label for line, label in zip(lines, labels, strict=True) if marker in line]
    return sum(marker_labels) + 1 >= _MIN_NEGATOR_PRECISION * (len(marker_labels) + 1)


def learn_negation_markers(
    pairs: Sequence[Sequence[str]], src_lang: str | None, tgt_lang: str | None
) -> NegationMarkers:
    """Learn the markers of both sides. There are none unless one language has known negators."""
    sources = [normalize_words(source) for source, _ in pairs]
    targets = [normalize_words(target) for _, target in pairs]
    source_negators = get_negators(get_base_language(src_lang))
    target_negators = get_negators(get_base_language(tgt_lang))

    source_labels = [_has_marker(source, source_negators) for source in sources]
    target_markers = _extend_markers(target_negators, targets, source_labels, _MIN_TARGET_PRECISION)
    if not target_markers:
        return NegationMarkers()
    target_labels = [_has_marker(target, target_markers) for target in targets]
    source_markers = [
        negator for negator in source_negators if _is_reliable(negator, sources, target_labels)
    ]
    if not source_negators or source_markers != source_negators:
        source_markers = _extend_markers(
            source_markers, sources, target_labels, _MIN_SOURCE_PRECISION
        )
    return NegationMarkers(source_markers, target_markers)
