"""The spans that protect the literals and the quantities of a line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from onmt_wr.text.number_words import format_large_number
from onmt_wr.transforms.protection.literals import LineLiterals, LiteralKind
from onmt_wr.transforms.protection.numbers import is_single_segment
from onmt_wr.transforms.protection.quantities import Quantity, find_ordered_pairs
from onmt_wr.transforms.protection.separators import SeparatorConverter
from onmt_wr.transforms.protection.shortcuts import translate_shortcut
from onmt_wr.transforms.protection.spans import (
    Replacement,
    Span,
    SpanKind,
    apply_replacements,
)

# Between two quantities, these form one expression: a range, a date, a time or arithmetic.
_OPERATOR_PATTERN = regex.compile(r"[:;/]| ?[-–—~+*×x÷=^] ?| / |")
_LIST_SEPARATOR_PATTERN = regex.compile("[,;] ")


def _group_quantities(line_literals: LineLiterals) -> list[list[Quantity]]:
    """Group the quantities that only an operator or the separator of a list divides."""
    quantities = line_literals.quantities
    text = line_literals.masked_line
    ordered_pairs = set(find_ordered_pairs(quantities, text))
    groups = [[quantity] for quantity in quantities[:1]]
    for index, (previous, quantity) in enumerate(pairwise(quantities)):
        gap = text[previous.end : quantity.start]
        is_list = (index, index + 1) in ordered_pairs and _LIST_SEPARATOR_PATTERN.fullmatch(gap)
        is_inequality = gap == " " and bool(quantity.comparison)
        if is_list or is_inequality or _OPERATOR_PATTERN.fullmatch(gap):
            groups[-1].append(quantity)
        else:
            groups.append([quantity])
    return groups


@dataclass(frozen=True)
class LiteralSpanBuilder:
    """Builds spans whose texts are in the notation of the target.

    Attributes:
        key_names: The translation of each lowercased key name in a shortcut.
    """

    separator_converter: SeparatorConverter
    key_names: Mapping[str, str]

    def build_spans(
        self, line: str, line_literals: LineLiterals, is_strict: bool
    ) -> Iterator[Span]:
        """Yield the spans of code, Markdown and quantities.

        With `is_strict`, the span of a quantity includes its unit and its scale word.
        """
        for literal in line_literals.literals:
            if literal.kind == LiteralKind.CODE:
                text = translate_shortcut(literal.text, self.key_names)
                yield Span(literal.start, literal.end, SpanKind.WORD, text)
            elif literal.kind == LiteralKind.MARKDOWN:
                yield Span(literal.start, literal.end, SpanKind.SYMBOL, literal.text)

        for group in _group_quantities(line_literals):
            first = group[0]
            last = group[-1]
            has_prefix = bool(first.sign or first.comparison)
            if is_strict or len(group) > 1 or has_prefix:
                start = first.start
            else:
                start = first.numeral_start
            end = last.end if is_strict else last.numeral_end
            text = self._format_quantities(line, start, end, group)
            # The model may rewrite a plain numeral, date or time, so `detect_spans` decides.
            is_converted = text != line[start:end] and last.scale == 1
            if is_strict or is_converted or not is_single_segment(line[start:end]):
                yield Span(start, end, SpanKind.NUMBER, text)

    def _format_quantities(self, line: str, start: int, end: int, group: Sequence[Quantity]) -> str:
        """Return `line[start:end]` with the target's separators and scale words."""
        replacements = []
        for quantity in group:
            numeral_end = quantity.numeral_end
            values = quantity.compute_values()
            # In "5-10 million", the scale word also applies to the first number.
            if quantity.scale != 1 and quantity.scale_end <= end and len(values) == len(group) == 1:
                text = format_large_number(values.pop(), self.separator_converter.tgt_lang)
                numeral_end = quantity.scale_end
            else:
                text = self.separator_converter.convert_numeral(line, quantity)
            replacements.append(
                Replacement(quantity.numeral_start - start, numeral_end - start, text)
            )
        return apply_replacements(line[start:end], replacements)
