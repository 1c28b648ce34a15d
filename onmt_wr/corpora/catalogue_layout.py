"""Mapping from the files of a catalogued corpus to its splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from onmt_wr.corpora.archives import has_archive_suffix
from onmt_wr.corpora.gettext import GettextFile, join_gettext_files
from onmt_wr.corpora.massive import read_massive
from onmt_wr.corpora.readers import CorpusReader, detect_corpus_format
from onmt_wr.errors import UserError
from onmt_wr.text.lines import Row


def _matches_any_pattern(posix_path: str, patterns: Sequence[str]) -> bool:
    """Match a path against glob patterns. A pattern without "/" matches in any directory."""
    return any(
        fnmatchcase(f"/{posix_path}", pattern if "/" in pattern else f"*/{pattern}")
        for pattern in patterns
    )


def _filter_paths(paths: Sequence[Path], patterns: Sequence[str]) -> list[Path]:
    """Return the paths that match a pattern. A pattern without "/" applies to the file name."""
    path_patterns = [pattern for pattern in patterns if "/" in pattern]
    name_patterns = [pattern for pattern in patterns if "/" not in pattern]
    return [
        path
        for path in paths
        if _matches_any_pattern(path.as_posix(), path_patterns)
        or _matches_any_pattern(path.name, name_patterns)
    ]


@dataclass
class CorpusLayout:
    """The file layout of one catalogue entry, for one language pair."""

    entry: dict[str, Any]
    languages: Sequence[str]  # The source and the target, as the entry writes them.

    def expand_template(self, template: str, **extra_fields: str) -> str:
        """Substitute {src}, {tgt} and {other}, the non-hub language, in a pattern or URL."""
        source, target = self.languages
        other = target if source == self.entry.get("hub") else source
        other = self.entry.get("spellings", {}).get(other, other)
        return template.format(src=source, tgt=target, other=other, **extra_fields)

    def is_needed(self, posix_path: str) -> bool:
        """Return whether a file or archive member belongs to a split, or may contain one."""
        if has_archive_suffix(posix_path):
            if _matches_any_pattern(posix_path, self.entry.get("nested", [])):
                return True
            path_without_suffix = posix_path.rpartition(".")[0]
            return self.is_needed(path_without_suffix)
        for split in self.entry["splits"]:
            for language in self.languages:
                for patterns in self._get_pattern_groups(split, language):
                    if _matches_any_pattern(posix_path, patterns):
                        return True
        return False

    def list_splits(self, paths: Sequence[Path]) -> list[str]:
        """Return the splits to read: all but those `alternative_splits` that have no files.

        If none of them has files, the first is kept, so that reading it reports what is missing.
        """
        alternatives = self.entry.get("alternative_splits", [])
        absent_splits = [split for split in alternatives if not self._has_files(paths, split)]
        if absent_splits == alternatives:
            absent_splits = alternatives[1:]
        return [split for split in self.entry["splits"] if split not in absent_splits]

    def _has_files(self, paths: Sequence[Path], split: str) -> bool:
        return any(
            _filter_paths(paths, patterns)
            for language in self.languages
            for patterns in self._get_pattern_groups(split, language)
        )

    def read_split(self, paths: Sequence[Path], split: str, encodings: Sequence[str]) -> list[Row]:
        """Select the files of `split` from `paths`, and parse them."""
        source_paths = self._find_files(paths, split, self.languages[0])
        target_paths = self._find_files(paths, split, self.languages[1])
        if self.entry.get("format") == "gettext":
            source_catalogues = [GettextFile(path) for path in source_paths]
            target_catalogues = [GettextFile(path) for path in target_paths]
            return join_gettext_files([source_catalogues, target_catalogues])
        if self.entry.get("format") == "massive":
            return read_massive([source_paths[0], target_paths[0]], split)
        if self.entry.get("columns"):
            return self._read_table(source_paths[0], encodings)

        reader = CorpusReader(self.languages, encodings=encodings)
        rows = reader.read_aligned_files(
            [source_paths[0], *target_paths], detect_corpus_format(source_paths[0])
        )
        if split != "train" and rows:
            self._check_reference_count(split, len(rows[0]) - 1, target_paths)
        return rows

    def _get_pattern_groups(self, split: str, language: str) -> list[list[str]]:
        """Return one group per alternative template, with one pattern per code of `language`."""
        templates = self.entry["splits"][split]
        if isinstance(templates, str):
            templates = [templates]
        codes = self.entry.get("codes", {}).get(language, [language])
        pattern_groups = []
        for template in templates:
            pattern_groups.append([self.expand_template(template, code=code) for code in codes])
        return pattern_groups

    def _find_files(self, paths: Sequence[Path], split: str, language: str) -> list[Path]:
        """Return the matches of the first pattern group that matches any of `paths`."""
        is_gettext = self.entry.get("format") == "gettext"
        if is_gettext and language == "en":
            return []  # The English text is in the message IDs of the other language's files.
        pattern_groups = self._get_pattern_groups(split, language)
        for patterns in pattern_groups:
            matches = _filter_paths(paths, patterns)
            if not matches:
                continue
            if is_gettext:
                return matches
            # Two archives may contain the same file.
            matches_by_name = {path.name: path for path in matches}
            return [matches_by_name[name] for name in sorted(matches_by_name)]
        raise UserError(f"found no {language} file for {split}, such as {pattern_groups[-1][0]}")

    def _read_table(self, path: Path, encodings: Sequence[str]) -> list[Row]:
        columns = self.entry["columns"]  # The hub language's column comes first.
        if self.languages[0] != self.entry["hub"]:
            columns = columns[::-1]
        reader = CorpusReader(self.languages, encodings=encodings, columns=columns)
        return reader.read_files([path], explicit_paths=True)[0].rows

    def _check_reference_count(
        self, split: str, reference_count: int, reference_paths: Sequence[Path]
    ) -> None:
        # `references` applies only when the target is the entry's last language.
        expected_count = 1
        if self.languages[1] == self.entry["languages"][-1]:
            expected_count = self.entry.get("references", 1)
        if reference_count != expected_count:
            file_names = ", ".join(path.name for path in reference_paths)
            raise UserError(
                f"{split} needs {expected_count} reference(s), and has {reference_count}: "
                f"{file_names}"
            )
