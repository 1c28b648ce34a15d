"""Sentence pairs from TMX and XLIFF files: which units are imported, and in which languages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from onmt_wr.corpora.sides import (
    Candidate,
    MemoryEntry,
    ReadResult,
    are_same_language,
    build_selection_error,
)
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.inline_codes import SegmentText, extract_segment_text
from onmt_wr.formats.inline_text import is_space_preserved
from onmt_wr.formats.tmx import TranslationUnit, parse_tmx
from onmt_wr.formats.xliff import XliffSegment, has_text, stream_xliff
from onmt_wr.formats.xliff_states import get_segment_state
from onmt_wr.text.languages import find_closest_codes, get_script, is_same_language
from onmt_wr.text.lines import Row

type _CodeSet = tuple[str, ...]  # the language codes of one unit

# Every source variant is paired with every target variant, so the row count is quadratic.
_MAX_VARIANTS_PER_LANGUAGE = 50


def read_tmx(path: Path, languages: Sequence[str]) -> ReadResult:
    """Return the approved pairs of every unit that has both `languages`."""
    units = []
    for unit in parse_tmx(path.read_bytes(), str(path)):
        variant_count = max(map(len, unit.texts_by_language.values()), default=0)
        if variant_count > _MAX_VARIANTS_PER_LANGUAGE:
            raise ReadError(
                f"{path} has a unit with over {_MAX_VARIANTS_PER_LANGUAGE} translations"
            )
        units.append(unit)
    return _pair_units(path, units, languages)


def read_xliff(path: Path, languages: Sequence[str]) -> ReadResult:
    """Return the approved pairs of the translatable segments."""
    units = [
        _convert_segment(segment, str(path), languages)
        for segment in stream_xliff(path.read_bytes(), str(path))
        if segment.scope.is_translatable
    ]
    return _pair_units(path, units, languages)


def format_unapproved_notes(state_counts: Counter[str]) -> list[str]:
    """Return the report's line on the translations that are not approved, if there are any."""
    if not state_counts:
        return []
    states = ", ".join(f"{state}: {count:,}" for state, count in state_counts.most_common())
    return [f"skipped: {state_counts.total():,} translation(s) that are not approved ({states})"]


def _convert_segment(segment: XliffSegment, name: str, languages: Sequence[str]) -> TranslationUnit:
    preserves_space = is_space_preserved(segment.source)
    source = extract_segment_text(segment.source, name, segment.scope.copy(), preserves_space)
    texts = {segment.source_language: [source]}
    unapproved_states = {}
    if has_text(segment.target):
        language = segment.target_language or _infer_target_language(segment, languages)
        target = extract_segment_text(segment.target, name, segment.scope.copy(), preserves_space)
        texts.setdefault(language, []).append(target)
        state = get_segment_state(segment)
        if not state.is_approved:
            unapproved_states[language] = state.name
    return TranslationUnit(texts, unapproved_states, segment.context)


def _infer_target_language(segment: XliffSegment, languages: Sequence[str]) -> str:
    """XLIFF 1 may omit the target language, which is then the other language of the pair."""
    if is_same_language(segment.source_language, languages[0]):
        return languages[1]
    return languages[0]


def _pair_units(path: Path, units: list[TranslationUnit], languages: Sequence[str]) -> ReadResult:
    """Return every combination of an approved source text and target text of each unit."""
    source_language, target_language = languages
    samples: dict[str, str] = {}
    for unit in units:
        for code, texts in unit.texts_by_language.items():
            samples.setdefault(code, texts[0].plain)

    # Codes are matched once for each distinct set of codes, and not once for each unit.
    code_set_counts = Counter(tuple(unit.texts_by_language) for unit in units)
    source_codes = _match_codes(path, source_language, target_language, code_set_counts, samples)
    target_codes = _match_codes(path, target_language, source_language, code_set_counts, samples)
    incomplete_count = 0
    for code_set, unit_count in code_set_counts.items():
        if set(source_codes[code_set]) & set(target_codes[code_set]):
            reason = f"{path} has a code that matches both {source_language} and {target_language}"
            raise _build_language_error(reason, samples)
        if not source_codes[code_set] or not target_codes[code_set]:
            incomplete_count += unit_count

    rows: list[Row] = []
    entries: list[MemoryEntry] = []
    state_counts: Counter[str] = Counter()
    for texts_by_language, unapproved_states, context in units:
        code_set = tuple(texts_by_language)
        for source_code, target_code in product(source_codes[code_set], target_codes[code_set]):
            if state := unapproved_states.get(target_code) or unapproved_states.get(source_code):
                state_counts[state] += 1
                continue
            pairs = product(texts_by_language[source_code], texts_by_language[target_code])
            for source, target in pairs:
                rows.append((source.plain, target.plain))
                entries += _build_entries(source, target, context)

    origins = [_format_codes(source_codes.values()), _format_codes(target_codes.values())]
    notes = format_unapproved_notes(state_counts)
    if incomplete_count > 0:
        notes.append(f"skipped: {incomplete_count:,} unit(s) that lack one of the languages")
    return ReadResult(str(path), origins, rows, notes, entries=entries)


def _build_entries(
    source: SegmentText, target: SegmentText, context: str | None
) -> Iterator[MemoryEntry]:
    """A pair with inline codes matches both plain text and a document with the same codes."""
    if not source.tagged.identity_by_tag and not target.tagged.identity_by_tag:
        yield MemoryEntry(source.tagged.text, target.tagged.text, context)
        return
    yield MemoryEntry(source.plain, target.plain, context)
    tagged_target = target.tagged.renumber_tags(source.tagged)
    if tagged_target is not None:
        yield MemoryEntry(source.tagged.text, tagged_target, context)


def _match_codes(
    path: Path,
    language: str,
    other_language: str,
    code_sets: Iterable[_CodeSet],
    samples: dict[str, str],
) -> dict[_CodeSet, list[str]]:
    """Return the codes that match `language` in each code set.

    A code matches its varieties (en matches en-US), unless the user has to choose between them.
    """
    best_codes = find_closest_codes(language, samples)
    if not best_codes:
        raise _build_language_error(f"{path} has no '{language}'", samples)
    scripts = set(map(get_script, best_codes))
    other_side_codes = set(find_closest_codes(other_language, samples)) - set(best_codes)
    usable_codes = {code for code in samples if get_script(code) in scripts} - other_side_codes

    matches = {}
    for code_set in code_sets:
        matches[code_set] = find_closest_codes(
            language, [code for code in code_set if code in usable_codes]
        )
    if len(scripts) > 1 or not all(map(are_same_language, matches.values())):
        raise _build_language_error(f"{path} has several varieties of '{language}'", samples)
    return matches


def _build_language_error(reason: str, samples: dict[str, str]) -> ReadError:
    candidates = [Candidate(code or "no language", text) for code, text in sorted(samples.items())]
    return build_selection_error(reason, candidates, "Name two of these codes in --pair.")


def _format_codes(code_lists: Iterable[list[str]]) -> str:
    return ", ".join(sorted({code for codes in code_lists for code in codes}))
