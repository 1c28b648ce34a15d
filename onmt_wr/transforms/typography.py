"""Learning and applying a text's punctuation style: its spacing, and its apostrophe character.

A variant is one way to write a punctuation mark, including adjacent spaces: "?" and " ?" are two
variants of "?". All apostrophes count as variants of "'".
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import regex

from onmt_wr.transforms.protection.spans import (
    SPACED_LETTER_REGEX,
    Replacement,
    apply_replacements,
    find_segments,
)

_APOSTROPHES = "'’‘´"
_VARIANT_PATTERN = regex.compile(
    # After a letter: a closing mark, or an apostrophe with the same spacing on both sides.
    f"(?<={SPACED_LETTER_REGEX})"
    f"(?: ?[,.;:!?)](?= |$)|( ?)[{_APOSTROPHES}]\\1(?={SPACED_LETTER_REGEX}))"
    # Before a word: an opening mark.
    f"|(?<![^ ])[(¿¡] ?(?={SPACED_LETTER_REGEX})",
    regex.V1,
)
_MIN_DOMINANT_COUNT = 20
_MIN_DOMINANT_FRACTION = 0.9

type VariantCounts = dict[str, Counter[str]]  # punctuation mark -> frequency of each variant


def _get_punctuation_mark(variant: str) -> str:
    mark = variant.strip()
    return "'" if mark in _APOSTROPHES else mark


def count_punctuation_variants(lines: Iterable[str]) -> VariantCounts:
    """Count the variants of each punctuation mark. A mark that does not occur has empty counts."""
    variant_counts: VariantCounts = defaultdict(Counter)
    for line in lines:
        for match in _VARIANT_PATTERN.finditer(line):
            variant_counts[_get_punctuation_mark(match[0])][match[0]] += 1
    return variant_counts


def learn_punctuation_style(lines: Iterable[str]) -> dict[str, str]:
    """Map punctuation marks to their dominant variants, omitting marks that have none."""
    style = {}
    for mark, counts in count_punctuation_variants(lines).items():
        variant, count = counts.most_common(1)[0]
        if count >= max(_MIN_DOMINANT_COUNT, _MIN_DOMINANT_FRACTION * counts.total()):
            style[mark] = variant
    return style


def _find_link_and_markup_offsets(line: str) -> set[int]:
    offsets: set[int] = set()
    for segment in find_segments(line):
        if segment.lastgroup in ("link", "markup"):
            offsets.update(range(segment.start(), segment.end()))
    return offsets


def apply_punctuation_style(line: str, style: Mapping[str, str]) -> str:
    """Replace each punctuation mark with its variant in `style`, except in links and markup."""
    if not style:
        return line

    replacements = []
    for match in _VARIANT_PATTERN.finditer(line):
        variant = match[0]
        dominant_variant = style.get(_get_punctuation_mark(variant), variant)
        if dominant_variant != variant:
            replacements.append(Replacement(match.start(), match.end(), dominant_variant))
    if not replacements:
        return line

    protected_offsets = _find_link_and_markup_offsets(line)
    allowed_replacements = [
        replacement
        for replacement in replacements
        if protected_offsets.isdisjoint(range(replacement.start, replacement.end))
    ]
    return apply_replacements(line, allowed_replacements)
