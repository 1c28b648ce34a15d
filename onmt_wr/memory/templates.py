"""Templates: texts without their literals. Equal templates can share one approved translation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex
from babel import Locale, UnknownLocaleError

from onmt_wr.memory.reading import Languages
from onmt_wr.text.languages import get_base_language
from onmt_wr.text.markup import is_order_dependent
from onmt_wr.transforms.protection import numbers
from onmt_wr.transforms.protection.code_tokens import SHORTCUT_PATTERN
from onmt_wr.transforms.protection.literals import MASK, LiteralKind, find_literals
from onmt_wr.transforms.protection.quantities import parse_numeral
from onmt_wr.transforms.protection.separators import SeparatorConverter
from onmt_wr.transforms.protection.spans import Replacement, apply_replacements

_NUMERAL_KIND = "#"
# The other keys of a shortcut have names that are translated, so they belong to the template.
_FINAL_KEY_PATTERN = regex.compile(r"(?<=[-+])(?:\w|F\d+)$")
_FOLLOWING_WORD_PATTERN = regex.compile(r" \p{L}")


class Slot(NamedTuple):
    """A literal, which another literal of the same `kind` can replace."""

    start: int
    end: int
    kind: str
    text: str

    @property
    def identity(self) -> tuple[str, str]:
        """A key that is equal in a source and its translation, which can change separators."""
        if self.kind == _NUMERAL_KIND:
            return self.kind, numbers.extract_digits(self.text)
        return self.kind, self.text


def find_slots(text: str, language: str) -> list[Slot]:
    """Return the slots of `text` in order. Signs, units and Markdown markers are not slots."""
    line_literals = find_literals(text, language)
    slots = [
        Slot(quantity.numeral_start, quantity.numeral_end, _NUMERAL_KIND, quantity.numeral)
        for quantity in line_literals.quantities
    ]
    for literal in line_literals.literals:
        if literal.kind == LiteralKind.MARKUP:
            kind = "<" if literal.text.startswith("<") else "%"
            slots.append(Slot(literal.start, literal.end, kind, literal.text))
        elif SHORTCUT_PATTERN.fullmatch(literal.text):
            if key := _FINAL_KEY_PATTERN.search(literal.text):
                slots.append(Slot(literal.start + key.start(), literal.end, "+", key[0]))
        elif literal.kind == LiteralKind.CODE:
            slots.append(Slot(literal.start, literal.end, "`", literal.text))
    return sorted(slots)


def compute_template(text: str, language: str) -> str:
    """Return `text` with each slot replaced by `MASK` and the kind of the slot."""
    slots = find_slots(text, language)
    return apply_replacements(
        text, [Replacement(slot.start, slot.end, MASK + slot.kind) for slot in slots]
    )


def substitute_literals(
    source: str,
    memory_source: str,
    memory_target: str,
    languages: Languages,
    separator_translations: Mapping[str, str],
) -> str | None:
    """Return `memory_target` with the literals of `source`, or None if that is ambiguous.

    `source` and `memory_source` must have the same template. `separator_translations` converts
    the separators of numbers for which the memory's pair has no example.
    """
    new_slots = find_slots(source, languages[0])
    old_slots = find_slots(memory_source, languages[0])
    if len(new_slots) != len(old_slots):  # one of the texts contains `MASK`
        return None
    target_slots = defaultdict(list)
    for slot in find_slots(memory_target, languages[1]):
        target_slots[slot.identity].append(slot)
    slot_pairs = defaultdict(list)
    for old_slot, new_slot in zip(old_slots, new_slots, strict=True):
        slot_pairs[old_slot.identity].append((old_slot, new_slot))

    replacements = []
    positional_starts = []  # the starts in `source` and in the target of specifiers such as %s
    for identity, pairs in slot_pairs.items():
        is_changed = any(old_slot.text != new_slot.text for old_slot, new_slot in pairs)
        if is_changed and not _is_alignment_certain(pairs, target_slots[identity]):
            return None
        for (old_slot, new_slot), target_slot in zip(pairs, target_slots[identity], strict=False):
            if is_order_dependent(new_slot.text):
                positional_starts.append((new_slot.start, target_slot.start))
            if old_slot.text == new_slot.text:
                continue
            text = new_slot.text
            if new_slot.kind == _NUMERAL_KIND:
                is_before_word = _FOLLOWING_WORD_PATTERN.match(memory_target, target_slot.end)
                if is_before_word and _changes_only_target_plural(old_slot.text, text, languages):
                    return None
                separators = dict(separator_translations)
                separators.update(numbers.align_separators(old_slot.text, target_slot.text))
                text = SeparatorConverter(*languages, separators).convert_numerals(text)
            replacements.append(Replacement(target_slot.start, target_slot.end, text))

    target_starts = [target_start for _, target_start in sorted(positional_starts)]
    if target_starts != sorted(target_starts):
        return None
    return apply_replacements(memory_target, replacements)


def _is_alignment_certain(pairs: Sequence[tuple[Slot, Slot]], target_slots: Sequence[Slot]) -> bool:
    """Return whether the (old, new) `pairs` of equal old slots map to `target_slots` in order."""
    if len(pairs) != len(target_slots):
        return False
    distinct_changes = {(old_slot.text, new_slot.text) for old_slot, new_slot in pairs}
    return len(distinct_changes) == 1 or is_order_dependent(pairs[0][0].text)


def _changes_only_target_plural(old_numeral: str, new_numeral: str, languages: Languages) -> bool:
    """Return whether the target may need another plural form, although the source does not."""
    source_changes, target_changes = (
        _find_plural_forms(old_numeral, language) != _find_plural_forms(new_numeral, language)
        for language in languages
    )
    return target_changes and not source_changes


def _find_plural_forms(numeral: str, language: str) -> set[str]:
    try:
        locale = Locale.parse(get_base_language(language))
    except (UnknownLocaleError, ValueError):
        return set()
    return {locale.plural_form(value.normalize()) for value in parse_numeral(numeral)}
