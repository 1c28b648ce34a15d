"""The output check, which compares a translation with the literals of its source."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.decoding.loops import find_repetitions
from onmt_wr.decoding.quantity_checks import QuantityText, check_quantities
from onmt_wr.text.brackets import find_unpaired_marks
from onmt_wr.text.markup import (
    MARKUP_PATTERN,
    TAG_REGEX,
    is_markup_preserved,
    remove_word_breaks,
)
from onmt_wr.transforms.protection.elements import Element
from onmt_wr.transforms.protection.literals import (
    MASK,
    LineLiterals,
    LiteralKind,
    find_elements,
    find_literals,
)
from onmt_wr.transforms.protection.quantities import find_quantities
from onmt_wr.transforms.protection.spans import is_ambiguous_tag

# Tokenizers escape these characters, and a translation need not have the same ones.
_PUNCTUATION_ENTITY_PATTERN = re.compile("&(?:apos|quot|#39|#34|#91|#93);")
_TAG_PATTERN = re.compile(TAG_REGEX)
_VALUE_PATTERN = re.compile(rf"{MARKUP_PATTERN.pattern}|\d+")
_JOINED_CHARACTERS_PATTERN = re.compile("[A-Za-z0-9]{2}|--")
_PERCENTAGE_PATTERN = re.compile(r"%\d+")  # as in Turkish
_FULL_WIDTH_SIGNS = {ord(sign): unicodedata.normalize("NFKC", sign) for sign in "％＄＜＞＋－℃℉"}


def _normalize_for_check(text: str) -> str:
    """Convert the markup that stands for ordinary text, including `<unk>`, to that text."""
    if "&" in text:
        text = _PUNCTUATION_ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), text)
    text = remove_word_breaks(text).translate(_FULL_WIDTH_SIGNS)

    def convert_tag(match: re.Match[str]) -> str:
        return f" {match[0][1:-1]} " if is_ambiguous_tag(match[0], text) else match[0]

    return _TAG_PATTERN.sub(convert_tag, text)


def _mask_occurrences(text: str, literal: str) -> tuple[str, int]:
    """Mask and count the occurrences of `literal` that are not a part of a longer word."""
    pieces = []
    position = 0
    start = text.find(literal)
    while start >= 0:
        end = start + len(literal)
        boundaries = (
            text[max(0, start - 1) : start] + literal[0],
            literal[-1] + text[end : end + 1],
        )
        if any(_JOINED_CHARACTERS_PATTERN.fullmatch(pair) for pair in boundaries):
            start = text.find(literal, start + 1)
            continue
        pieces.append(text[position:start])
        position = end
        start = text.find(literal, end)
    return (MASK * len(literal)).join([*pieces, text[position:]]), len(pieces)


class _ElementSummary(NamedTuple):
    """The properties of an element that no translation changes."""

    opening: str
    is_empty: bool
    is_whole_text: bool  # no word or number is outside it
    values: frozenset[str]  # the digits and the format specifiers in it


def _find_values(text: str) -> frozenset[str]:
    return frozenset(match[0] for match in _VALUE_PATTERN.finditer(_TAG_PATTERN.sub(" ", text)))


def _has_content(text: str) -> bool:
    return any(map(str.isalnum, _TAG_PATTERN.sub("", text)))


def _summarize_element(text: str, element: Element, values: frozenset[str]) -> _ElementSummary:
    """Return the summary of `element`, with only those of its values that are in `values`."""
    content = text[element.content_start : element.content_end]
    return _ElementSummary(
        opening=text[element.start : element.content_start],
        is_empty=not _has_content(content),
        is_whole_text=not _has_content(text[: element.start] + text[element.end :]),
        values=_find_values(content) & values,
    )


def _check_elements(source: str, elements: list[Element], translation: str) -> Iterator[Finding]:
    """Yield a finding for each of the source's `elements` that has no equivalent."""
    values = _find_values(source) & _find_values(translation)
    target_summaries = {
        _summarize_element(translation, element, values) for element in find_elements(translation)
    }
    for element in elements:
        summary = _summarize_element(source, element, values)
        # The text of a Markdown link may have become one word, which is not an element.
        if summary not in target_summaries and not summary.opening.endswith("["):
            yield Finding(FindingKind.MOVED_TAG, source[element.start : element.end])


@dataclass(frozen=True)
class OutputChecker:
    """Checks translations of one direction."""

    src_lang: str | None = None
    tgt_lang: str | None = None

    def check_translation(self, source: str, translation: str) -> list[Finding]:
        """Return the faults of `translation`. A fault that `source` also has is not reported."""
        source = _normalize_for_check(source)
        translation = _normalize_for_check(translation)
        source_literals = find_literals(source, self.src_lang)
        masked_translation, findings = self._check_code(source, source_literals, translation)
        findings += self._check_markup(source, source_literals.elements, translation)

        masked_translation = MARKUP_PATTERN.sub(
            lambda match: self._mask_markup(match[0], source), masked_translation
        )
        if source_literals.quantities:  # otherwise, a number in words may have become digits
            target_quantities = find_quantities(masked_translation, self.tgt_lang)
            findings += check_quantities(
                QuantityText(
                    source_literals.masked_line, source_literals.quantities, self.src_lang
                ),
                QuantityText(masked_translation, target_quantities, self.tgt_lang),
            )

        for kind, find_ranges in (
            (FindingKind.UNBALANCED_PUNCTUATION, find_unpaired_marks),
            (FindingKind.REPETITION, find_repetitions),
        ):
            ranges = find_ranges(masked_translation)
            if ranges and not find_ranges(source_literals.masked_line):
                findings += [Finding(kind, translation[start:end]) for start, end in ranges]
        return findings

    @staticmethod
    def _mask_markup(markup: str, source: str) -> str:
        if _PERCENTAGE_PATTERN.fullmatch(markup) and markup not in source:
            return markup
        return MASK * len(markup)

    @staticmethod
    def _check_code(
        source: str, source_literals: LineLiterals, translation: str
    ) -> tuple[str, list[Finding]]:
        """Return `translation` with the source's code masked, and the findings about that code."""
        expected_counts = Counter(
            literal.text
            for literal in source_literals.literals
            if literal.kind != LiteralKind.MARKUP
        )
        findings = []
        for text in sorted(expected_counts, key=len, reverse=True):
            translation, count = _mask_occurrences(translation, text)
            if not expected_counts[text] <= count <= source.count(text):
                findings.append(Finding(FindingKind.CHANGED_CODE, text))
        return translation, findings

    @staticmethod
    def _check_markup(source: str, elements: list[Element], translation: str) -> Iterator[Finding]:
        translation = _PERCENTAGE_PATTERN.sub(
            lambda match: match[0] if match[0][:2] in source else match[0][1:], translation
        )
        if not is_markup_preserved(source, translation):
            yield Finding(FindingKind.CHANGED_MARKUP)
        elif elements:
            yield from _check_elements(source, elements, translation)
