"""The workflow states and locks of XLIFF segments, in the standard and in vendors' extensions."""

import re
from functools import lru_cache
from typing import NamedTuple

from onmt_wr.formats.xliff import XliffSegment, find_child
from onmt_wr.formats.xml_file import Element, find_attribute

TOOL_NAME = "onmt_wr"  # the author of notes, and the prefix of `subState`
PHRASE_NAMESPACE = "{http://www.memsource.com/mxlf/2.0}"
TRADOS_APPROVED_LEVELS = {"Translated", "ApprovedTranslation", "ApprovedSignOff"}

_TRADOS_NAMESPACE = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_MEMOQ_NAMESPACE = "{MQXliff}"
_MEMOQ_APPROVED_STATES = {
    "ManuallyConfirmed",
    "Reviewer1Confirmed",
    "Reviewer2Confirmed",
    "Proofread",
    "Confirmed",
}
_NOTE_LABEL = re.compile(r"(?:segment (.*?): )?")
_LOCKED_VALUES = {"true", "yes", "1", "locked"}

# A custom state of XLIFF 1 has the prefix "x-". It is approved only if the rest is listed here.
_FINAL_STATES = {"final", "signed-off", "reviewed", "approved", "proofread"}
_TRANSLATED_STATES = {"", "translated", "confirmed"}
_UNTRANSLATED_STATES = {"new", "needs-translation", "initial", "NotStarted", "Unspecified"}
_MACHINE_QUALIFIERS = {"mt-suggestion", "leveraged-mt"}
_SUGGESTION_QUALIFIERS = {"fuzzy-match", "tm-suggestion", "id-match"}


class SegmentState(NamedTuple):
    name: str  # as the file spells it, for messages
    is_approved: bool
    is_final: bool = False  # such a target is complete even if it is empty

    @property
    def is_untranslated(self) -> bool:
        return self.name in _UNTRANSLATED_STATES


def get_segment_state(segment: XliffSegment) -> SegmentState:
    """Return the state. A vendor's own has priority, as its tool may not update the standard's."""
    return _get_vendor_state(segment) or _get_standard_state(segment)


def is_segment_locked(segment: XliffSegment) -> bool:
    """Return whether a vendor's attribute forbids changes to the segment."""
    elements = [
        _find_trados_definition(segment),
        _find_worldserver_status(segment),
        find_child(segment.parent, "target"),
        segment.parent,
        *segment.parent.iterancestors(),
    ]
    return any(
        find_attribute(element, name).lower() in _LOCKED_VALUES
        for element in elements
        if element is not None
        for name in ("locked", "lock_status")
    )


def index_own_notes(unit: Element) -> dict[str, Element]:
    """Return the notes that onmt_wr has added to `unit`, by the label of their segment."""
    return {
        _NOTE_LABEL.findall(note.text or "")[0]: note
        for note in unit.iter("{*}note")
        if TOOL_NAME in (note.get("from"), note.get("category"))
    }


def format_note_text(label: str, text: str) -> str:
    return f"segment {label}: {text}" if label else text


def set_standard_state(segment: XliffSegment, is_exact_match: bool) -> None:
    """Mark the new target of `segment` as translated, or else as awaiting review."""
    parent = segment.parent
    if segment.is_version_2:
        # XLIFF 2 has no state for "awaiting review", so `subState` expresses it.
        sub_state = "exact-match" if is_exact_match else "needs-review"
        parent.set("state", "translated" if is_exact_match else "initial")
        parent.set("subState", f"{TOOL_NAME}:{sub_state}")
        return
    if is_exact_match and parent.get("approved") == "no":  # it referred to the previous target
        del parent.attrib["approved"]
    target = find_child(parent, "target")
    target.set("state", "translated" if is_exact_match else "needs-review-translation")
    target.set("state-qualifier", "exact-match" if is_exact_match else "mt-suggestion")


def set_vendor_state(segment: XliffSegment, is_exact_match: bool) -> None:
    """Mark the new target of `segment` as the tool that wrote the file would."""
    unit = segment.unit
    origin = "tm" if is_exact_match else "mt"
    definition = _find_trados_definition(segment)
    if definition is not None:
        definition.set("conf", "Translated" if is_exact_match else "Draft")
        definition.set("origin", origin)
        definition.set("origin-system", TOOL_NAME)
        _set_match_percentage(definition, "percent", is_exact_match)
    if unit.get(f"{_MEMOQ_NAMESPACE}status"):
        status = "PreTranslated" if is_exact_match else "MachineTranslated"
        unit.set(f"{_MEMOQ_NAMESPACE}status", status)
        _set_match_percentage(unit, f"{_MEMOQ_NAMESPACE}percent", is_exact_match)
    if unit.get(f"{PHRASE_NAMESPACE}confirmed"):
        unit.set(f"{PHRASE_NAMESPACE}confirmed", "0")
        unit.set(f"{PHRASE_NAMESPACE}trans-origin", origin)


def _set_match_percentage(element: Element, attribute: str, is_exact_match: bool) -> None:
    if is_exact_match:
        element.set(attribute, "100")
    else:
        element.attrib.pop(attribute, None)


def _find_trados_definition(segment: XliffSegment) -> Element | None:
    definitions = _index_trados_definitions(segment.unit)
    if not segment.is_marker:
        return next(iter(definitions.values()), None)
    segment_id = segment.source.get("mid", "").replace("_x0020_", " ")  # as in "1 a", after a split
    return definitions.get(segment_id)


@lru_cache(maxsize=1)  # the segments of a unit are consecutive
def _index_trados_definitions(unit: Element) -> dict[str, Element]:
    definitions = unit.iter(f"{_TRADOS_NAMESPACE}seg")
    return {definition.get("id"): definition for definition in definitions}


def _find_worldserver_status(segment: XliffSegment) -> Element | None:
    metadata = next(segment.parent.iterchildren("{*}segment-metadata"), None)
    return None if metadata is None else metadata.find("{*}status")


def _get_vendor_state(segment: XliffSegment) -> SegmentState | None:
    definition = _find_trados_definition(segment)
    if definition is not None:
        level = definition.get("conf", "Unspecified")
        return SegmentState(level, level in TRADOS_APPROVED_LEVELS, level.startswith("Approved"))
    if status := segment.unit.get(f"{_MEMOQ_NAMESPACE}status"):
        is_approved = status in _MEMOQ_APPROVED_STATES
        return SegmentState(status, is_approved, is_final=is_approved)
    if workflow_level := segment.unit.get(f"{PHRASE_NAMESPACE}confirmed"):
        is_approved = workflow_level not in ("0", "false")
        return SegmentState("confirmed" if is_approved else "unconfirmed", is_approved, is_approved)
    element = _find_worldserver_status(segment)
    if element is not None and (status := element.get("translation_status")):
        return SegmentState(status, status == "finished")
    return None


def _get_standard_state(segment: XliffSegment) -> SegmentState:
    target = find_child(segment.parent, "target")
    attributes = {} if target is None else target.attrib
    state = attributes.get("state") or segment.parent.get("state", "")
    qualifier = attributes.get("state-qualifier", "").removeprefix("x-")
    approval = segment.parent.get("approved")
    base_state = state.lower().removeprefix("x-")

    if base_state not in _FINAL_STATES and base_state not in _TRANSLATED_STATES:
        return SegmentState(state, is_approved=False, is_final=approval == "yes")
    if approval == "no":
        return SegmentState('approved="no"', is_approved=False)
    if base_state in _FINAL_STATES or approval == "yes":
        return SegmentState(state, is_approved=True, is_final=True)
    # Editors keep the qualifier when a reviewer confirms a target. onmt_wr never writes
    # "translated" for machine output, so in a unit with its note that state is a reviewer's.
    is_unconfirmed = (
        qualifier.startswith("rejected")
        or (qualifier in _MACHINE_QUALIFIERS and not (state and index_own_notes(segment.unit)))
        or (qualifier in _SUGGESTION_QUALIFIERS and not state)
    )
    return SegmentState(qualifier if is_unconfirmed else state, is_approved=not is_unconfirmed)
