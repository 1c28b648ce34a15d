"""Comparison of the quantities of a translation with those of its source."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

import regex

from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.text.number_words import get_scale_words, get_unit_names, spell_number
from onmt_wr.transforms.protection.quantities import Quantity, find_ordered_pairs, parse_numeral
from onmt_wr.transforms.protection.spans import SPACED_LETTER_PATTERN

_MAX_MONTH = 12  # the name of a month may become a number
_MIN_STEM_LENGTH = 5
_MAX_SUFFIX_LENGTH = 2
_UNIT_CONTEXT_LENGTH = 30
_COMPARISON_VARIANTS = {">=": "≥", "<=": "≤", "!=": "≠"}
_DASH_PATTERN = regex.compile(r"[-−–] ?$")


def _get_stem(unit_name: str) -> str:
    return unit_name[: max(_MIN_STEM_LENGTH, len(unit_name) - _MAX_SUFFIX_LENGTH)]


@dataclass(frozen=True)
class QuantityText:
    """One side of a comparison."""

    text: str  # with code and markup masked
    quantities: list[Quantity]
    language: str | None

    def contains_spelling(self, values: Iterable[Decimal]) -> bool:
        """Return whether the text has one of `values` in words."""
        text = self.text.casefold()
        for value in values:
            for spelling in spell_number(value, self.language):
                # A suffix may follow. A Chinese numeral must not be a part of a longer one.
                if SPACED_LETTER_PATTERN.match(spelling):
                    pattern = rf"(?<!\p{{L}}){regex.escape(spelling)}"
                else:
                    numeral = "[一二两三四五六七八九十百千万亿]"
                    pattern = f"(?<!{numeral}){regex.escape(spelling)}(?!{numeral})"
                if spelling in text and regex.search(pattern, text):
                    return True
        return False

    def has_adjacent_unit_name(self, quantity: Quantity, symbol: str) -> bool:
        context_start = max(0, quantity.start - _UNIT_CONTEXT_LENGTH)
        before = self.text[context_start : quantity.start].casefold().rstrip()
        after = self.text[quantity.scale_end : quantity.scale_end + _UNIT_CONTEXT_LENGTH]
        after = after.casefold().lstrip(" -")
        if symbol.islower() and regex.match(rf"{regex.escape(symbol)} \w", after):
            return True  # a symbol such as "in", which before a word is not parsed as a unit
        return any(
            before.endswith(name) or after.startswith(_get_stem(name))
            for name in get_unit_names(symbol, self.language)
        )


def _get_match_keys(quantity: Quantity, uses_scale: bool) -> set[Decimal | str]:
    values = quantity.compute_values() if uses_scale else parse_numeral(quantity.numeral)
    return {*values} or {quantity.numeral}


def _match_quantities(source: QuantityText, target: QuantityText) -> dict[int, int]:
    """Map the index of each source quantity to that of a target quantity with the same value."""
    # Scale words are comparable only if they are known in both languages.
    uses_scale = bool(get_scale_words(source.language) and get_scale_words(target.language))
    target_indices_by_key: dict[Decimal | str, list[int]] = {}
    for index, quantity in enumerate(target.quantities):
        for key in _get_match_keys(quantity, uses_scale):
            target_indices_by_key.setdefault(key, []).append(index)

    matches: dict[int, int] = {}
    unmatched_indices = set(range(len(target.quantities)))
    for source_index, quantity in enumerate(source.quantities):
        candidates = []
        for key in _get_match_keys(quantity, uses_scale):
            for index in target_indices_by_key.get(key, ()):
                if index in unmatched_indices:
                    candidate = target.quantities[index]
                    has_other_sign = candidate.sign != quantity.sign
                    candidates.append((has_other_sign, candidate.unit != quantity.unit, index))
        if candidates:
            matches[source_index] = min(candidates)[-1]
            unmatched_indices.remove(matches[source_index])
    return matches


def _has_same_sign(source: QuantityText, expected: Quantity, actual: Quantity) -> bool:
    if expected.comparison and expected.comparison != "~":
        expected_comparison = _COMPARISON_VARIANTS.get(expected.comparison, expected.comparison)
        if expected_comparison != _COMPARISON_VARIANTS.get(actual.comparison, actual.comparison):
            return False
    if expected.sign == actual.sign:
        return True
    # A hyphen that is copied can resemble a minus sign in the translation.
    preceding_text = source.text[max(0, expected.start - 2) : expected.start]
    return not expected.sign and _DASH_PATTERN.search(preceding_text) is not None


def _has_same_unit(
    source: QuantityText, expected: Quantity, target: QuantityText, actual: Quantity
) -> bool:
    if expected.unit.casefold() == actual.unit.casefold():
        return True
    if expected.unit:
        return target.has_adjacent_unit_name(actual, expected.unit)
    # The source may have the unit as a word. Only for a percentage is that word known reliably.
    if actual.unit == "%" and get_unit_names("%", source.language) - {"%"}:
        return "%" in source.text or source.has_adjacent_unit_name(expected, "%")
    return True


def _is_spelled_out(quantity: Quantity, target: QuantityText) -> bool:
    if quantity.sign or quantity.comparison:
        return False
    if quantity.unit:
        names = get_unit_names(quantity.unit, target.language)
        if not any(_get_stem(name) in target.text.casefold() for name in names):
            return False
    return target.contains_spelling(quantity.compute_values())


def _is_zero_minutes(quantity: Quantity, text: str) -> bool:
    """Return whether `quantity` is the end of a time such as 9:00, which may be omitted."""
    return quantity.numeral == "00" and text.endswith(":", 0, quantity.start)


def check_quantities(source: QuantityText, target: QuantityText) -> Iterator[Finding]:
    """Yield a finding for each quantity that is lost, changed, added or out of order."""
    matches = _match_quantities(source, target)
    for index, expected in enumerate(source.quantities):
        text = source.text[expected.start : expected.end]
        if index not in matches:
            if not _is_spelled_out(expected, target) and not _is_zero_minutes(
                expected, source.text
            ):
                yield Finding(FindingKind.CHANGED_NUMBER, text)
            continue
        actual = target.quantities[matches[index]]
        if not _has_same_sign(source, expected, actual):
            yield Finding(FindingKind.CHANGED_SIGN, text)
        if not _has_same_unit(source, expected, target, actual):
            yield Finding(FindingKind.CHANGED_UNIT, text)

    matched_indices = set(matches.values())
    for index, added in enumerate(target.quantities):
        if index in matched_indices:
            continue
        values = added.compute_values()
        may_be_month = any(value in range(_MAX_MONTH + 1) for value in values)
        if not may_be_month and not source.contains_spelling(values):
            yield Finding(FindingKind.CHANGED_NUMBER, target.text[added.start : added.end])

    for first, second in find_ordered_pairs(source.quantities, source.text):
        if first in matches and second in matches and matches[first] > matches[second]:
            text = source.text[source.quantities[first].start : source.quantities[second].end]
            yield Finding(FindingKind.CHANGED_ORDER, text)
