"""Creation of a pseudo-parallel corpus by translating one side and keeping the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.cached_translation import TranslationEngine, translate_with_cache
from onmt_wr.corpora.cleaning import CleaningOptions, format_drop_counts
from onmt_wr.corpora.overlap import HeldOutMatcher, compute_held_out_keys
from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest
from onmt_wr.text.lines import Row, TextFile


class _PivotedRow(NamedTuple):
    original: str  # The engine's input.
    translation: str  # The engine's output, which is the source side of the new corpus.
    kept: str  # The target side of the new corpus.


@dataclass
class PivotJob:
    """The inputs of `onmt_wr data pivot`."""

    source_path: Path  # A corpus directory, or a file of monolingual text.
    from_language: str
    to_language: str
    kept_language: str  # Equal to `from_language` for back-translation.
    human_directory: Path | None = None  # Its dev and test sets are copied to the output.
    avoided_directories: Sequence[Path] = ()  # Their dev and test sentences are also excluded.
    encoding: str = "utf-8"

    @property
    def _output_languages(self) -> list[str]:
        return [self.to_language, self.kept_language]

    @property
    def _held_out_directories(self) -> list[Path]:
        directories = list(self.avoided_directories)
        if self.human_directory is not None:
            directories.append(self.human_directory)
        return directories

    def run(
        self,
        engine: TranslationEngine,
        cleaning: CleaningOptions,
        output_directory: Path,
        overwrite: bool = False,
    ) -> list[str]:
        """Write the new corpus to `output_directory`, and return the lines to report."""
        corpus_directory.check_output_directory(output_directory, overwrite)
        self._check_paths(output_directory)
        human_splits = self._read_human_splits()
        source_rows = self._read_source_rows()

        # Rows that cleaning would drop are not translated, because an engine may charge for them.
        usable_rows = [
            row for row in source_rows if all(row) and len(row[0]) <= cleaning.max_characters
        ]
        cache_key = compute_digest([engine.name, self.from_language, self.to_language])
        cache_path = output_directory.with_name(f"{output_directory.name}.{cache_key}.jsonl")
        translations = translate_with_cache([row[0] for row in usable_rows], engine, cache_path)
        pivoted_rows = [
            _PivotedRow(original, translations[original], kept)
            for original, kept, *_ in usable_rows
        ]

        output_rows = self._simplify_and_remove_overlap(pivoted_rows, cleaning)
        train_rows, drop_counts = cleaning.filter_rows(output_rows)
        drop_counts["empty or too long to translate"] = len(source_rows) - len(usable_rows)
        drop_counts["overlaps a dev or test set"] = len(pivoted_rows) - len(output_rows)
        if not train_rows:
            raise UserError(f"no pairs are left; dropped {dict(drop_counts)}")

        report_lines = [f"Read {len(source_rows):,} lines, translated with {engine.name}"]
        report_lines.extend(format_drop_counts(drop_counts))
        metadata = {
            "languages": self._output_languages,
            "synthetic": [f"train.{self.to_language}"],
            "notes": report_lines,
        }
        size_summary = corpus_directory.write_corpus(
            output_directory, {"train": train_rows} | human_splits, self._output_languages, metadata
        )
        return [*report_lines, f"Wrote {output_directory}: {size_summary}"]

    def _check_paths(self, output_directory: Path) -> None:
        for directory in self._held_out_directories:
            if not directory.is_dir():
                raise UserError(f"--human and --avoid take corpus directories; got {directory}")
        for input_path in [self.source_path, *self._held_out_directories]:
            if input_path.resolve() == output_directory.resolve():
                raise UserError(f"--out {output_directory} is also an input; choose another --out")
            input_files = input_path.glob("*") if input_path.is_dir() else [input_path]
            corpus_directory.check_inputs_not_overwritten(output_directory, input_files)

    def _read_human_splits(self) -> dict[str, list[Row]]:
        if self.human_directory is None:
            return {}
        split_names = corpus_directory.find_held_out_splits(self.human_directory, self.to_language)
        if not split_names:
            raise UserError(
                f"--human {self.human_directory} has no dev or test files in {self.to_language}"
            )
        return {
            name: corpus_directory.read_split(self.human_directory, name, self._output_languages)
            for name in split_names
        }

    def _read_source_rows(self) -> list[Row]:
        """Return rows of the text to translate and the text to keep."""
        if self.source_path.is_dir():
            languages = [self.from_language, self.kept_language]
            return corpus_directory.read_split(self.source_path, "train", languages)
        if self.kept_language != self.from_language:
            raise UserError(
                f"--keep {self.kept_language} requires a corpus directory, "
                f"and {self.source_path} is not a directory"
            )
        return [(line, line) for line in TextFile(self.source_path, self.encoding, "--encoding")]

    def _build_matcher(self, language: str) -> HeldOutMatcher:
        keys: set[str] = set()
        for directory in [*self._held_out_directories, self.source_path]:
            for path in corpus_directory.find_held_out_files(directory, language):
                keys.update(compute_held_out_keys(TextFile(path)))
        return HeldOutMatcher(keys)

    def _simplify_and_remove_overlap(
        self, pivoted_rows: Sequence[_PivotedRow], cleaning: CleaningOptions
    ) -> list[Row]:
        """Return the output rows that have no held-out sentence, before or after simplification."""
        original_matcher = self._build_matcher(self.from_language)
        translation_matcher = self._build_matcher(self.to_language)
        kept_matcher = self._build_matcher(self.kept_language)
        simplified_rows = cleaning.simplify_rows(
            [(row.translation, row.kept) for row in pivoted_rows], self._output_languages
        )
        output_rows = []
        for row, simplified_row in zip(pivoted_rows, simplified_rows, strict=True):
            simplified_translation, simplified_kept = simplified_row
            has_overlap = (
                original_matcher.matches_any([row.original])
                or translation_matcher.matches_any([row.translation, simplified_translation])
                or kept_matcher.matches_any([row.kept, simplified_kept])
            )
            if not has_overlap:
                output_rows.append(simplified_row)
        return output_rows
