"""Structured descriptions of the faults of a translation, and of the repairs that it received."""

from enum import StrEnum
from typing import NamedTuple


class FindingKind(StrEnum):
    """The values are stored in the journal of `onmt_translate`."""

    CHANGED_NUMBER = "changed_number"
    CHANGED_SIGN = "changed_sign"
    CHANGED_UNIT = "changed_unit"
    CHANGED_ORDER = "changed_order"
    CHANGED_CODE = "changed_code"
    CHANGED_MARKUP = "changed_markup"
    MOVED_TAG = "moved_tag"
    UNBALANCED_PUNCTUATION = "unbalanced_punctuation"
    REPETITION = "repetition"
    LENGTH_CAP = "length_cap"
    LOST_NEGATION = "lost_negation"

    REMOVED_PUNCTUATION = "removed_punctuation"
    REMOVED_REPETITION = "removed_repetition"
    REPLACED_UNKNOWN_WORD = "replaced_unknown_word"
    TRANSLATED_IN_PARTS = "translated_in_parts"
    COPIED_SOURCE = "copied_source"


class Finding(NamedTuple):
    kind: FindingKind
    text: str = ""  # the affected text, if the finding does not apply to the whole segment


# A warning omits `Finding.text`, so that the log can list all lines of one kind together.
WARNINGS_BY_KIND = {
    FindingKind.CHANGED_NUMBER: (
        "the translation does not have the same digits as the source. Check its numbers."
    ),
    FindingKind.CHANGED_SIGN: "the translation has changed the sign or comparison of a number.",
    FindingKind.CHANGED_UNIT: "the translation has lost the unit or currency of a number.",
    FindingKind.CHANGED_ORDER: "the translation has reordered a range or a list of numbers.",
    FindingKind.CHANGED_CODE: "the translation has lost or changed a link or a piece of code.",
    FindingKind.CHANGED_MARKUP: "the translation has lost or changed a placeholder or a tag.",
    FindingKind.MOVED_TAG: "a pair of tags encloses different content than in the source.",
    FindingKind.UNBALANCED_PUNCTUATION: "the translation has an unpaired bracket or quote.",
    FindingKind.REPETITION: "the translation repeats a word or a phrase in a loop.",
    FindingKind.LENGTH_CAP: (
        "the translation reached the length cap and was truncated. To raise the cap, increase "
        "-max_length or -max_length_ratio (currently {ratio:g})."
    ),
    FindingKind.LOST_NEGATION: (
        "the source has a negation, and the translation seems to have none. Check its meaning."
    ),
    FindingKind.REMOVED_PUNCTUATION: "an unpaired bracket or quote was removed from the output.",
    FindingKind.REMOVED_REPETITION: (
        "the model repeated a word or a phrase, and the repetitions were removed. "
        "Check that the translation is complete."
    ),
    FindingKind.REPLACED_UNKNOWN_WORD: (
        "the model's vocabulary lacks a word, so that word was copied from the source or omitted."
    ),
    FindingKind.TRANSLATED_IN_PARTS: (
        "no translation of the whole sentence passed the output check, so it was translated in "
        "parts. Check the word order."
    ),
    FindingKind.COPIED_SOURCE: "no translation passed the output check, so source text was copied.",
}
