"""Merging adjacent spans that must stay together in a translation."""

from collections.abc import Sequence

import regex

from onmt_wr.transforms.protection.spans import (
    MAX_UNIT_LENGTH,
    NUMERAL_REGEX,
    Span,
    SpanKind,
)

_SIGN_REGEX = r"[%‰°\p{Sc}]"
# A sign between two numbers, with a space before it, may belong to the second number instead.
_AMOUNT_PATTERN = regex.compile(
    rf"\p{{Sc}}{NUMERAL_REGEX}|{NUMERAL_REGEX}(?:{_SIGN_REGEX}| {_SIGN_REGEX}(?! ?\d))"
)


def _is_copied_words(span: Span, line: str) -> bool:
    """Return whether a span consists of words that no glossary entry has translated."""
    return span.text == line[span.start : span.end] and span.text.replace(" ", "").isalpha()


def _form_name_or_quantity(first: Span, second: Span, line: str) -> bool:
    if line[first.end : second.start] not in ("", " "):
        return False
    if {first.kind, second.kind} == {SpanKind.NUMBER, SpanKind.SYMBOL}:
        amount = _AMOUNT_PATTERN.match(line, first.start)
        return amount is not None and amount.end() == second.end
    if not _is_copied_words(second, line):
        return False
    if _is_copied_words(first, line):
        return True
    accepts_unit = first.text[-1].isdecimal() or first.text.endswith("°")
    return first.kind == SpanKind.NUMBER and accepts_unit and len(second.text) <= MAX_UNIT_LENGTH


def merge_names_and_quantities(spans: Sequence[Span], line: str) -> list[Span]:
    """Merge the words of a name into one span, and a number with its unknown unit or sign."""
    merged_spans: list[Span] = []
    for span in spans:
        if merged_spans and _form_name_or_quantity(merged_spans[-1], span, line):
            previous = merged_spans.pop()
            kind = span.kind if previous.kind == SpanKind.SYMBOL else previous.kind
            text = previous.text + line[previous.end : span.start] + span.text
            merged_spans.append(Span(previous.start, span.end, kind, text))
        else:
            merged_spans.append(span)
    return merged_spans
