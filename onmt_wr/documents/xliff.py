"""Translation of XLIFF 1.2 and 2.x. Only new targets, their states and notes change in the tree."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple, override

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.documents.base import Passage, TextDocument
from onmt_wr.documents.notes import format_review_note, is_approved_match
from onmt_wr.errors import UserError
from onmt_wr.formats.inline_text import InlineText
from onmt_wr.formats.xliff import XliffSegment, parse_xliff
from onmt_wr.formats.xliff_editing import copy_sources_to_targets, replace_notes
from onmt_wr.formats.xliff_states import (
    PHRASE_NAMESPACE,
    get_segment_state,
    index_own_notes,
    is_segment_locked,
    set_standard_state,
    set_vendor_state,
)
from onmt_wr.formats.xml_file import Element, parse_xml

logger = logging.getLogger("onmt")


class _NewTarget(NamedTuple):
    segment: XliffSegment
    flows: list[InlineText]  # one for each of its passages


class XliffDocument(TextDocument):
    """An XLIFF file. Empty targets are translated, and unapproved ones if `retranslate_fuzzy`."""

    def __init__(self, data: bytes, name: str, retranslate_fuzzy: bool = False) -> None:
        super().__init__(data, name)
        self._file = parse_xliff(data, name)
        self.target_language = self._file.target_language
        self._retranslate_fuzzy = retranslate_fuzzy
        self._unapproved_count = 0
        # In XLIFF 1, the sentences of a unit share one state, which the least approved one sets.
        self._unapproved_parents: set[Element] = set()
        self._targets: list[_NewTarget] = []
        try:
            for _, segments in groupby(list(self._select_segments()), attrgetter("unit")):
                unit_segments = list(segments)
                targets = copy_sources_to_targets(unit_segments)
                for segment, target in zip(unit_segments, targets, strict=True):
                    self._add_target(segment, target)
        except RecursionError:
            raise UserError(f"{name} has elements that are nested too deeply") from None
        if self._unapproved_count > 0:
            action = "kept; pass -retranslate_fuzzy to translate them again"
            if retranslate_fuzzy:
                action = "translated again"
            logger.info(
                f"{name} has {self._unapproved_count:,} unapproved targets, which are {action}"
            )

    @override
    def find_output_lines(self, output: bytes) -> list[int]:
        elements = self._file.root.getroottree().getroot().iter()
        output_elements = parse_xml(output, self.name, "XML").iter()
        lines = {
            element: output_element.sourceline
            for element, output_element in zip(elements, output_elements, strict=True)
        }
        return [lines[flow.element] for target in self._targets for flow in target.flows]

    @override
    def _render_text(self, translations: list[Hypothesis], language: str | None) -> str:
        remaining_translations = iter(translations)
        notes_by_unit: dict[Element, dict[str, str]] = defaultdict(dict)
        for segment, flows in self._targets:
            hypotheses = list(islice(remaining_translations, len(flows)))
            for flow, hypothesis in zip(flows, hypotheses, strict=True):
                flow.replace_text(hypothesis.text)
            merged = merge_hypotheses(hypotheses, "", 0.0)
            if not is_approved_match(merged):
                self._unapproved_parents.add(segment.parent)
            set_standard_state(segment, segment.parent not in self._unapproved_parents)
            set_vendor_state(segment, is_approved_match(merged))
            notes_by_unit[segment.unit][segment.label] = "\n".join(format_review_note(merged))
        for unit, notes in notes_by_unit.items():
            replace_notes(unit, notes)
        # XLIFF 2 requires a target language once there are targets; "und" is "undetermined".
        if self._targets and (language or self._file.is_version_2):
            self._file.set_default_target_language((language or "und").replace("_", "-"))
        return self._file.serialize()

    def _select_segments(self) -> Iterator[XliffSegment]:
        """Yield the segments to translate, and count the unapproved targets."""
        get_own_notes = lru_cache(maxsize=1)(index_own_notes)
        for segment in self._file.segments:
            state = get_segment_state(segment)
            if state.is_final or is_segment_locked(segment):
                continue
            source_words = _list_words(segment, segment.source)
            if not source_words:
                continue
            target_words = _list_words(segment, segment.target)
            # Some tools initialize a new target with a copy of the source.
            if not target_words or (state.is_untranslated and target_words == source_words):
                yield segment
            elif not state.is_approved:
                own_notes = get_own_notes(segment.unit)
                if segment.is_marker and own_notes and segment.label not in own_notes:
                    continue  # an earlier run has set the unit's state for another sentence
                self._unapproved_count += 1
                if self._retranslate_fuzzy:
                    yield segment
                else:
                    self._unapproved_parents.add(segment.parent)

    def _add_target(self, segment: XliffSegment, target: Element) -> None:
        flows = list(segment.read_content(target).iterate_flows())
        self._targets.append(_NewTarget(segment, flows))
        has_phrase_tags = segment.unit.get(f"{PHRASE_NAMESPACE}confirmed") is not None
        for flow in flows:
            passage = Passage(
                flow.text,
                segment.source.sourceline,
                context=segment.context,
                format_flags=frozenset(["phrase-format"] if has_phrase_tags else []),
                accepts_translation=flow.has_same_tags,
            )
            self.passages.append(passage)


def _list_words(segment: XliffSegment, element: Element | None) -> list[str]:
    """Split the translatable content of the segment's source or target at whitespace."""
    flows = [] if element is None else segment.read_content(element).iterate_flows()
    return [word for flow in flows for word in flow.text.split()]
