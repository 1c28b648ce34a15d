"""Selecting the spans of a source line that must be protected."""

from collections.abc import Container, Iterator
from itertools import groupby

import regex

from onmt_wr.transforms.protection import numbers
from onmt_wr.transforms.protection.model import ProtectionModel
from onmt_wr.transforms.protection.spans import (
    MAX_UNIT_LENGTH,
    Segment,
    Span,
    SpanKind,
    find_segments,
    get_span_kind,
    is_ambiguous_tag,
    split_prose,
)

_AMBIGUOUS_TAG_CONTEXT = "<words>"  # stored in model files
# Matches backwards from the start of a word.
_SENTENCE_PREFIX_PATTERN = regex.compile(r"(?r)(?:^|[.?!:] )[^\p{L}\p{N}]{0,8}")
_MIN_STEM_LENGTH = 4
_MAX_STEM_SEARCH_LENGTH = 40  # the search is quadratic in the length of the word


def get_copy_contexts(segment: Segment) -> list[str]:
    """Return the keys under which training counts whether such a segment is copied."""
    if segment.lastgroup == "number":
        return numbers.get_number_contexts(segment.string, segment.start(), segment.end())
    if segment.lastgroup == "markup" and is_ambiguous_tag(segment[0], segment.string):
        return [_AMBIGUOUS_TAG_CONTEXT]
    return []


def detect_spans(line: str, model: ProtectionModel) -> list[Span]:
    """Return the spans of `line` that the translation model cannot translate, in order."""
    spans: list[Span] = []
    has_unknown_characters = not model.known_characters.issuperset(line)
    if not has_unknown_characters:
        words = split_prose(line)
        if words is not None and model.known_words.issuperset(map(str.lower, words)):
            return []
    gap_start = 0  # the end of the previous segment
    for segment in find_segments(line):
        if has_unknown_characters:
            spans += _find_unknown_characters(line, gap_start, segment.start(), model)
            gap_start = segment.end()
        if _requires_protection(segment, model):
            spans.append(Span(segment.start(), segment.end(), get_span_kind(segment), segment[0]))
    if has_unknown_characters:
        spans += _find_unknown_characters(line, gap_start, len(line), model)
    return spans


def _find_unknown_characters(
    line: str, start: int, end: int, model: ProtectionModel
) -> Iterator[Span]:
    """Yield a span for each run of unknown characters in `line[start:end]`."""
    position = start
    for is_known, run in groupby(line[start:end], model.known_characters.__contains__):
        text = "".join(run)
        if not is_known:
            kind = SpanKind.WORD if text.isalpha() else SpanKind.SYMBOL
            yield Span(position, position + len(text), kind, text)
        position += len(text)


def _requires_protection(segment: Segment, model: ProtectionModel) -> bool:
    text = segment[0]
    is_word = segment.lastgroup == "word"
    if is_word and text.lower() in model.known_words:
        return False
    if not model.known_characters.issuperset(text):
        return True
    if is_word:
        return _is_name_or_code(segment, model)
    return model.rewritten_contexts.isdisjoint(get_copy_contexts(segment))


def _is_name_or_code(segment: Segment, model: ProtectionModel) -> bool:
    """Return whether an unknown word is a name, an identifier or a unit of measurement."""
    word = segment[0]
    line = segment.string
    is_identifier = any(character.isdigit() or character == "_" for character in word)
    preceding_text = line[max(0, segment.start() - 2) : segment.start()].rstrip()
    is_unit = preceding_text[-1:].isdecimal() and len(word) <= MAX_UNIT_LENGTH
    if is_identifier or is_unit or model.is_unspaced:
        return True
    if word == word.lower():
        return False

    if word.istitle():
        starts_sentence = _SENTENCE_PREFIX_PATTERN.match(line, 0, segment.start()) is not None
        is_case_expected = model.capitalizes_nouns or starts_sentence
    else:  # such as iPhone or NASA
        is_case_expected = word.isupper() and line.isupper()
    return not (is_case_expected and _has_known_stem(word, model.known_words))


def _has_known_stem(word: str, known_words: Container[str]) -> bool:
    """Return whether more than half of `word` is a known word, which makes it translatable."""
    word = word.lower()[:_MAX_STEM_SEARCH_LENGTH]
    min_length = max(_MIN_STEM_LENGTH, len(word) // 2 + 1)
    for length in range(min_length, len(word)):
        for start in range(len(word) - length + 1):
            if word[start : start + length] in known_words:
                return True
    return False
