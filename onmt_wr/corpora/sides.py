"""Assignment of columns or files to the source and target sides. Ambiguous input is rejected."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from onmt_wr.corpora.labels import SOURCE, TARGET, Label
from onmt_wr.formats.errors import ReadError
from onmt_wr.text.languages import (
    find_closest_codes,
    get_base_language,
    get_script,
    is_chinese,
    is_same_language,
)
from onmt_wr.text.lines import Row

_MAX_SAMPLE_CHARACTERS = 70
_MAX_LISTED_CANDIDATES = 20
_SCRIPT_SAMPLE_ROWS = 1000
_CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f]")
# ISO 15924 codes that are not values of the Unicode Script property.
_UNICODE_SCRIPTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang"}


class Candidate(NamedTuple):
    """A column, file or language code that could be one of the sides."""

    name: str
    sample: str


class SideIndices(NamedTuple):
    """The indices of the columns or files that match each side."""

    source: list[int]
    target: list[int]


class MemoryEntry(NamedTuple):
    """An approved translation, with its original white space and inline tags."""

    source: str
    target: str
    context: str | None = None  # such as msgctxt; None if the format has no contexts
    plural_forms: tuple[str, ...] = ()  # every translation of a plural message


@dataclass
class ReadResult:
    """The rows of one table, document or set of files.

    Attributes:
        name: The input, for messages.
        origins: The column, file or language code that each element of a row came from.
        rows: The sentence pairs.
        notes: Lines for the report, such as what was skipped.
        is_assigned_by_order: Whether neither side was labelled with its language.
        entries: The pairs for a translation memory, if the format has more than `rows` keeps.
    """

    name: str
    origins: Sequence[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    is_assigned_by_order: bool = False
    entries: list[MemoryEntry] | None = None

    def format_report(self, languages: Sequence[str]) -> list[str]:
        """Return lines that show the origin of each side, with an example."""
        empty_row = ("",) * len(self.origins)
        example_row = next((row for row in self.rows if all(row)), empty_row)
        lines = [self.name]
        for index, (origin, text) in enumerate(zip(self.origins, example_row, strict=False)):
            language = languages[SOURCE] if index == 0 else languages[TARGET]
            lines.append(f"  {language} from {origin}: {format_sample(text)}")
        lines += [f"  {note}" for note in self.notes]
        return lines

    def build_candidates(self, row: Row) -> list[Candidate]:
        """Return each origin with its text in `row`."""
        return [Candidate(origin, text) for origin, text in zip(self.origins, row, strict=False)]


def format_sample(text: str) -> str:
    """Truncate `text` and replace its control characters, for printing on a terminal."""
    if len(text) > _MAX_SAMPLE_CHARACTERS:
        text = text[:_MAX_SAMPLE_CHARACTERS] + "…"
    return _CONTROL_CHARACTER.sub("?", text)


def build_selection_error(reason: str, candidates: Sequence[Candidate], advice: str) -> ReadError:
    """Return an error that lists each candidate with a sample of its text."""
    lines = [reason]
    for candidate in candidates[:_MAX_LISTED_CANDIDATES]:
        lines.append(f"  {candidate.name}: {format_sample(candidate.sample) or '(empty)'}")
    if len(candidates) > _MAX_LISTED_CANDIDATES:
        lines.append(f"  and {len(candidates) - _MAX_LISTED_CANDIDATES:,} more")
    return ReadError("\n".join(lines), advice)


def are_same_language(codes: Iterable[str]) -> bool:
    """Return whether every two of `codes` can denote the same language."""
    return all(is_same_language(first, second) for first, second in combinations(codes, 2))


def match_languages(labels: dict[int, Label], languages: Sequence[str]) -> SideIndices:
    """Return the indices of the labels that best match the language of each side."""
    label_codes = [label.language for label in labels.values()]
    matches = []
    for language in languages:
        best_codes = find_closest_codes(language, label_codes)
        matches.append([index for index, label in labels.items() if label.language in best_codes])
    return SideIndices(*matches)


def assign_sides(
    labels: dict[int, Label], languages: Sequence[str], use_order: bool
) -> SideIndices:
    """Return the candidates for each side.

    A language name has the highest priority, then a role such as "source", then being the only
    remaining candidate. If `use_order` is set, exactly two unlabelled candidates are assigned in
    their order.
    """
    indices = list(match_languages(labels, languages))
    unassigned = [index for index, label in labels.items() if not label.language]
    for side in (SOURCE, TARGET):
        if not indices[side]:
            indices[side] = [index for index in unassigned if labels[index].side == side]
            unassigned = [index for index in unassigned if index not in indices[side]]

    if not any(indices):
        if use_order and len(unassigned) == len(labels) == 2:
            return SideIndices([unassigned[0]], [unassigned[1]])
    elif not all(indices):
        with_role = [index for index in unassigned if labels[index].side is not None]
        remaining = with_role or unassigned
        if len(remaining) == 1:
            missing_side = TARGET if indices[SOURCE] else SOURCE
            indices[missing_side] = remaining
    return SideIndices(*indices)


def verify_scripts(result: ReadResult, languages: Sequence[str]) -> bool:
    """Return whether the scripts of the text prove that the sides are not swapped.

    Raises:
        ReadError: A side is in the script of the other side, or a `zh` side is not Chinese.
    """
    scripts = [get_script(language) for language in languages]
    stride = len(result.rows) // _SCRIPT_SAMPLE_ROWS + 1
    rows = [row for row in result.rows[::stride] if all(row)]
    if not rows:
        return False
    if scripts[SOURCE] == scripts[TARGET] and not is_chinese(languages[SOURCE]):
        return False

    sources = [row[SOURCE] for row in rows]
    targets = [row[TARGET] for row in rows]
    matches = [_uses_script(sources, scripts[SOURCE]), _uses_script(targets, scripts[TARGET])]
    swapped_matches = [
        _uses_script(targets, scripts[SOURCE]),
        _uses_script(sources, scripts[TARGET]),
    ]
    # The Chinese side is checked first, because its message is more specific.
    check_order = (TARGET, SOURCE) if is_chinese(languages[TARGET]) else (SOURCE, TARGET)
    for side in check_order:
        if matches[side] is not False:
            continue
        language = languages[side]
        other_side = TARGET if side == SOURCE else SOURCE
        if is_chinese(language) and get_base_language(language) == "zh":
            expected = "Chinese"
        elif swapped_matches[side] and (not matches[other_side] or swapped_matches[other_side]):
            expected = "in that language's script"
        else:
            continue
        raise build_selection_error(
            f"{result.name}: the '{language}' side is not {expected}",
            result.build_candidates(rows[0]),
            "Check the order of --pair and of the files, or choose with --columns. "
            f"A code can also specify its script, such as {get_base_language(language)}_Latn.",
        )
    return False not in matches and False in swapped_matches


def _uses_script(lines: Sequence[str], script: str) -> bool | None:
    """Return whether over a third of `lines` contain `script`, or None if it is unknown."""
    import regex

    unicode_scripts = _UNICODE_SCRIPTS.get(script, script).split()
    if not unicode_scripts:
        return None
    try:
        letter = regex.compile("|".join(rf"\p{{Script={name}}}" for name in unicode_scripts))
    except regex.error:
        return None
    matching_count = sum(1 for line in lines if letter.search(line))
    return matching_count > len(lines) / 3
