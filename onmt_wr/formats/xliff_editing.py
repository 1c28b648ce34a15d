"""Insertion of targets and notes into an XLIFF tree, at the positions that the schemas allow."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from lxml import etree

from onmt_wr.formats.inline_text import copy_content
from onmt_wr.formats.xliff import XliffSegment, find_child, index_segment_markers, qualify_name
from onmt_wr.formats.xliff_states import TOOL_NAME, format_note_text, index_own_notes
from onmt_wr.formats.xml_file import XML_SPACE, Element, get_local_name


def copy_sources_to_targets(segments: Sequence[XliffSegment]) -> list[Element]:
    """Return the targets of some segments of one unit, each with a copy of its source's content."""
    first_segment = segments[0]
    if first_segment.is_marker:
        markers = _add_target_markers(first_segment.unit)
        targets = [markers[segment.source] for segment in segments]
    else:
        targets = [_add_target(segment.parent, segment.source) for segment in segments]
    for segment, target in zip(segments, targets, strict=True):
        copy_content(segment.source, target)
    return targets


def replace_notes(unit: Element, text_by_label: Mapping[str, str]) -> None:
    """Add a note for each segment's label, in place of one that an earlier run has added."""
    old_notes = index_own_notes(unit)
    last_note = None
    for label, text in text_by_label.items():
        note = old_notes.get(label)
        if note is None:
            note = last_note = _add_note(unit, last_note)
        note.text = format_note_text(label, text)


def _add_target(parent: Element, source: Element) -> Element:
    """Return the `<target>` of `parent`, which is created if it is missing."""
    target = find_child(parent, "target")
    if target is None:
        segmented_source = find_child(parent, "seg-source")
        previous = source if segmented_source is None else segmented_source
        target = _add_sibling_after(previous, "target")
    if source.get(XML_SPACE):
        target.set(XML_SPACE, source.get(XML_SPACE))
    return target


def _add_target_markers(unit: Element) -> dict[Element, Element]:
    """Map each sentence of `<seg-source>` to that of the target. A missing one is copied."""
    segmented_source = find_child(unit, "seg-source")
    target = _add_target(unit, segmented_source)
    target_markers = index_segment_markers(target)
    if not target_markers:
        copy_content(segmented_source, target)
        target_markers = index_segment_markers(target)

    markers = {}
    previous_marker = None
    separator = None  # the text between the previous sentence and this one
    for marker_id, source_marker in index_segment_markers(segmented_source).items():
        marker = target_markers.get(marker_id)
        if marker is None:
            marker = deepcopy(source_marker)
            if previous_marker is None:
                next(iter(target_markers.values())).addprevious(marker)
            else:
                _insert_after(previous_marker, marker, separator)
        markers[source_marker] = previous_marker = marker
        separator = source_marker.tail
    return markers


def _add_note(unit: Element, previous_note: Element | None) -> Element:
    is_version_1 = get_local_name(unit) == "trans-unit"
    if previous_note is not None:
        note = _add_sibling_after(previous_note, "note")
    elif is_version_1:  # extension elements come last
        last_child = next(unit.iterchildren(qualify_name(unit, "*"), reversed=True))
        note = _add_sibling_after(last_child, "note")
    else:
        note = _add_version_2_note(unit)
    if is_version_1:
        note.attrib.update({"from": TOOL_NAME, "annotates": "target"})
    else:
        note.attrib.update({"category": TOOL_NAME, "appliesTo": "target"})
    return note


def _add_version_2_note(unit: Element) -> Element:
    notes = find_child(unit, "notes")
    if notes is None:  # extension elements come first
        notes = etree.Element(qualify_name(unit, "notes"))
        notes.tail = _get_indentation(unit)
        find_child(unit, "*").addprevious(notes)
    if len(notes) == 0:
        return etree.SubElement(notes, qualify_name(unit, "note"))
    return _add_sibling_after(notes[-1], "note")


def _add_sibling_after(element: Element, local_name: str) -> Element:
    parent = element.getparent()
    sibling = etree.Element(qualify_name(parent, local_name))
    _insert_after(element, sibling, _get_indentation(parent))
    return sibling


def _insert_after(element: Element, sibling: Element, separator: str | None) -> None:
    """Insert `separator` and `sibling` between `element` and its tail."""
    tail = element.tail
    element.tail = None
    element.addnext(sibling)
    element.tail = separator
    sibling.tail = tail


def _get_indentation(parent: Element) -> str | None:
    """Return the whitespace before the first child of `parent`."""
    return parent.text if parent.text and parent.text.isspace() else None
