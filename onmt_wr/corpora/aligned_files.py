"""Sentence pairs from files that each contain one language."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_wr.corpora.labels import Label, parse_file_label
from onmt_wr.corpora.sides import Candidate, SideIndices, assign_sides, build_selection_error
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.sgml import read_segment_sets, read_tagged_lines
from onmt_wr.text.languages import is_same_language
from onmt_wr.text.lines import Row, TextFile, read_aligned_lines

_SAMPLE_CHARACTERS = 200
_FILES_ADVICE = (
    "Give only the source file and then the target file, or end their names in the language codes."
)


@dataclass(frozen=True)
class _TaggedFile:
    """The text lines of a train.tags file. `str` gives the file's name, for error messages."""

    file: TextFile

    def __iter__(self) -> Iterator[str]:
        return iter(read_tagged_lines(self.file))

    def __str__(self) -> str:
        return str(self.file)


def parse_file_labels(paths: Sequence[Path], languages: Sequence[str]) -> dict[int, Label]:
    return {index: parse_file_label(path, tuple(languages)) for index, path in enumerate(paths)}


def select_files(
    paths: Sequence[Path], languages: Sequence[str], explicit_paths: bool
) -> list[Path]:
    """Return the source file, followed by each reference file.

    `explicit_paths` means that the user named each file, so order counts and all must be used.
    """
    labels = parse_file_labels(paths, languages)
    sides = assign_sides(labels, languages, use_order=explicit_paths)
    if explicit_paths:
        sides = _assign_remaining_as_references(sides, labels, languages[1])

    is_ambiguous = len(sides.source) != 1 or not sides.target or sides.source[0] in sides.target
    if not explicit_paths:
        # In a directory, ref.de0 and ref.de1 are two references, but train.de and dev.de are not.
        stems = {re.sub(r"[\d.]", "", paths[index].name) for index in sides.target}
        is_ambiguous = is_ambiguous or len(stems) > 1
    if is_ambiguous:
        advice = _FILES_ADVICE
        if explicit_paths:
            advice += " To use them in the order given, add --columns 1 2."
        reason = f"cannot tell which files are {' and '.join(languages)}"
        raise build_file_error(reason, paths, advice)
    return [paths[index] for index in sides.source + sides.target]


def build_file_error(reason: str, paths: Sequence[Path], advice: str = _FILES_ADVICE) -> ReadError:
    """Return an error that lists each file with its first line."""
    candidates = []
    for path in paths:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            candidates.append(Candidate(str(path), file.readline(_SAMPLE_CHARACTERS).strip()))
    return build_selection_error(reason, candidates, advice)


def align_files(files: Sequence[TextFile], format_name: str) -> list[Row]:
    """Return rows of a source and its references, aligned by segment id or by line."""
    if format_name == "seg":
        return _join_segments(files)
    if format_name == "tags":
        return list(read_aligned_lines([_TaggedFile(file) for file in files]))
    return list(read_aligned_lines(files))


def _assign_remaining_as_references(
    sides: SideIndices, labels: dict[int, Label], target_language: str
) -> SideIndices:
    """Make every file except the source a reference, unless one names another language."""
    source = sides.source
    if not source and 0 not in sides.target and not labels[0].language:
        source = [0]
    references = [index for index in labels if index not in source]
    for index in references:
        code = labels[index].language
        if code and not is_same_language(code, target_language):
            return SideIndices(source, [])
    return SideIndices(source, references)


def _join_segments(files: Sequence[TextFile]) -> list[Row]:
    source_file, *reference_files = files
    sources = read_segment_sets(source_file)[0]
    source_ids = [key.segment_id for key in sources]
    columns = [list(sources.values())]
    for file in reference_files:
        for references in read_segment_sets(file):
            if len(references) != len(sources):
                raise ReadError(
                    f"unequal segment counts: {source_file} has {len(sources):,}, "
                    f"{file} has {len(references):,}"
                )
            if references.keys() == sources.keys():
                columns.append([references[key] for key in sources])
            elif [key.segment_id for key in references] == source_ids:
                # IWSLT's document ids differ between the files of a language pair.
                columns.append(list(references.values()))
            else:
                raise ReadError(f"the segment ids of {source_file} and {file} differ")
    return list(zip(*columns, strict=True))
