"""Corpus directories: files named SPLIT.LANGUAGE, with further references in .2, .3 and so on."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onmt_wr.corpora.cleaning import CleaningOptions, format_drop_counts
from onmt_wr.corpora.overlap import SentenceIndex
from onmt_wr.corpora.splitting import split_rows
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.files import StrPath, find_overwritten_inputs, read_json, write_json, write_lines
from onmt_wr.text.languages import find_closest_codes, get_base_language, is_same_language
from onmt_wr.text.lines import Row, TextFile, read_aligned_lines

_METADATA_FILE_NAME = "corpus.json"
_METADATA_FORMAT = 1
_HELD_OUT_PREFIXES = ("dev", "test")


def _get_language_suffix(path: Path) -> str:
    return path.suffix.removeprefix(".")


def _find_language_file(directory: Path, split: str, language: str, excluded_code: str) -> Path:
    """Return the file of `split` whose suffix matches `language` and is not `excluded_code`.

    If there is none, return the expected path, so that the caller's error message can name it.
    """
    expected_path = directory / f"{split}.{language}"
    if expected_path.exists():
        return expected_path
    codes = sorted(
        _get_language_suffix(path) for path in directory.glob("*.*") if path.stem == split
    )
    matches = find_closest_codes(language, [code for code in codes if code != excluded_code])
    if not matches:
        return expected_path
    if len(matches) > 1:
        raise UserError(
            f"language '{language}' is ambiguous in {directory}; valid values: {', '.join(matches)}"
        )
    return directory / f"{split}.{matches[0]}"


def _find_reference_files(first_reference: Path) -> list[Path]:
    """Return `first_reference`, followed by its siblings that end in .2, .3 and so on."""
    paths = [first_reference]
    while True:
        next_path = Path(f"{first_reference}.{len(paths) + 1}")
        if not next_path.exists():
            return paths
        paths.append(next_path)


def find_split_files(directory: Path, split: str, languages: Sequence[str]) -> list[Path]:
    """Return the path of the source file of `split`, followed by the path of each reference."""
    source_path = _find_language_file(directory, split, languages[0], excluded_code=languages[1])
    target_path = _find_language_file(
        directory, split, languages[1], excluded_code=_get_language_suffix(source_path)
    )
    return [source_path, *_find_reference_files(target_path)]


def build_data_entries(
    directory: StrPath, src_lang: str, tgt_lang: str
) -> dict[str, dict[str, Any]]:
    """Return the entries of OpenNMT-py's `data` option that `corpus: DIRECTORY` expands to."""
    entries = {}
    for entry_name, split in (("train", "train"), ("valid", "dev")):
        source_path, target_path, *_ = find_split_files(
            Path(directory), split, [src_lang, tgt_lang]
        )
        entries[entry_name] = {"path_src": str(source_path), "path_tgt": str(target_path)}
    return entries


def _glob_held_out_files(directory: Path, language: str) -> list[Path]:
    return sorted(
        path
        for path in directory.glob("*.*")
        if path.name.startswith(_HELD_OUT_PREFIXES)
        and is_same_language(_get_language_suffix(path), language)
    )


def find_held_out_splits(directory: Path, language: str) -> list[str]:
    """Return the names of the dev and test splits that have a file in `language`."""
    return sorted({path.stem for path in _glob_held_out_files(directory, language)})


def find_held_out_files(directory: Path, language: str) -> list[Path]:
    """Return all dev and test files in any variety of `language`, with further references."""
    paths = []
    for path in _glob_held_out_files(directory, get_base_language(language)):
        paths.extend(_find_reference_files(path))
    return paths


def read_split(directory: Path, split: str, languages: Sequence[str]) -> list[Row]:
    files = [TextFile(path) for path in find_split_files(directory, split, languages)]
    return list(read_aligned_lines(files))


def read_metadata(directory: Path) -> dict[str, Any]:
    """Return the contents of corpus.json, or an empty dictionary if the file does not exist."""
    path = directory / _METADATA_FILE_NAME
    return read_json(path) if path.is_file() else {}


def find_sampled_splits(predefined_names: Iterable[str], cleaning: CleaningOptions) -> list[str]:
    """Return the held-out splits that `prepare_splits` samples although no option asks for them."""
    return _find_missing_splits(predefined_names) if cleaning.held_out is None else []


def read_sampled_splits(directory: Path) -> list[str]:
    """Return the splits that import sampled by default. Those of a public corpus are not listed."""
    return read_metadata(directory).get("sampled_splits", [])


def check_output_directory(directory: Path, overwrite: bool) -> None:
    """Raise UserError unless `directory` is absent, empty, or a corpus that may be overwritten."""
    if not directory.exists():
        return
    if directory.is_dir() and not any(directory.iterdir()):
        return
    if not read_metadata(directory):
        raise UserError(
            f"{directory} contains files that onmt_wr did not prepare; choose another --out"
        )
    if not overwrite:
        raise UserError(f"{directory} is already prepared; pass --overwrite to replace it")


def check_inputs_not_overwritten(directory: Path, input_paths: Iterable[Path]) -> None:
    """Raise UserError if an input is a file of the output `directory`, under any name.

    The check covers every file in `directory`, because the names of the new files are not known
    until the input has been read.
    """
    input_paths = list(input_paths)
    errors: list[str] = []
    for output_path in sorted(directory.glob("*")):
        errors.extend(find_overwritten_inputs(output_path, input_paths))
    raise_if_errors(errors)


def _find_unseen_rows(
    split: str, rows: Sequence[Row], training_index: SentenceIndex
) -> tuple[list[Row], str]:
    """Return the rows with neither side in the training set, and a report line on the overlap."""
    unseen_rows = []
    source_overlap_count = 0
    target_overlap_count = 0
    for row in rows:
        source_overlaps = training_index.contains_source(row)
        target_overlaps = training_index.contains_any_target(row)
        if source_overlaps:
            source_overlap_count += 1
        if target_overlaps:
            target_overlap_count += 1
        if not source_overlaps and not target_overlaps:
            unseen_rows.append(row)
    report_line = (
        f"{split}: {len(rows) - len(unseen_rows):,} of {len(rows):,} pairs overlap training "
        f"({source_overlap_count:,} by their source, {target_overlap_count:,} by their target)"
    )
    return unseen_rows, report_line


def _find_missing_splits(predefined_names: Iterable[str]) -> list[str]:
    names = list(predefined_names)
    return [
        prefix
        for prefix in _HELD_OUT_PREFIXES
        if not any(name.startswith(prefix) for name in names)
    ]


def _create_missing_splits(
    train_rows: list[Row], predefined_splits: dict[str, list[Row]], cleaning: CleaningOptions
) -> dict[str, list[Row]]:
    """Return "train", and a dev or test split sampled from it if none is predefined."""
    missing_names = _find_missing_splits(predefined_splits)
    if not missing_names:
        return {"train": train_rows}
    predefined_rows = []
    for rows in predefined_splits.values():
        predefined_rows.extend(rows)
    return split_rows(train_rows, missing_names, cleaning.held_out, cleaning.seed, predefined_rows)


def prepare_splits(
    splits: dict[str, list[Row]], languages: Sequence[str], cleaning: CleaningOptions
) -> tuple[dict[str, list[Row]], list[str]]:
    """Clean the training split and create missing splits. Return the splits and report lines.

    Predefined dev and test splits keep every row, so that scores are comparable with published
    ones. If one overlaps the training split, its other rows are also returned as SPLIT_unseen.
    """
    for name, rows in splits.items():
        if not rows:
            raise UserError(f"found no {name} pairs")
    predefined_splits = {
        name: cleaning.simplify_rows(rows, languages) for name, rows in splits.items()
    }
    raw_train_rows = predefined_splits.pop("train")
    train_rows, drop_counts = cleaning.filter_rows([row[:2] for row in raw_train_rows])
    if not train_rows:
        raise UserError(f"no training pairs are left; dropped {dict(drop_counts)}")
    report_lines = [f"Read {len(raw_train_rows):,} training pairs"]
    report_lines.extend(format_drop_counts(drop_counts))

    prepared_splits = _create_missing_splits(train_rows, predefined_splits, cleaning)
    if not predefined_splits:
        return prepared_splits, report_lines
    training_index = SentenceIndex(prepared_splits["train"])
    for name, rows in predefined_splits.items():
        prepared_splits[name] = rows
        unseen_rows, report_line = _find_unseen_rows(name, rows, training_index)
        report_lines.append(report_line)
        if 0 < len(unseen_rows) < len(rows) and not name.endswith("_unseen"):
            prepared_splits[f"{name}_unseen"] = unseen_rows
    return prepared_splits, report_lines


def _write_split(
    directory: Path, split: str, rows: Sequence[Row], languages: Sequence[str]
) -> None:
    suffixes = list(languages)
    for reference_number in range(2, len(rows[0])):
        suffixes.append(f"{languages[1]}.{reference_number}")
    for column_index, suffix in enumerate(suffixes):
        write_lines(directory / f"{split}.{suffix}", (row[column_index] for row in rows))


def write_corpus(
    directory: Path,
    splits: dict[str, list[Row]],
    languages: Sequence[str],
    metadata: dict[str, Any],
) -> str:
    """Write `splits` and corpus.json to `directory`. Return a summary of the split sizes.

    All files are first written to a staging directory, so a new directory is created atomically.
    In an existing directory, the previous corpus is replaced and unrelated files are kept.
    """
    directory = directory.resolve()
    staging_directory = directory.with_name(f".{directory.name}.partial")
    shutil.rmtree(staging_directory, ignore_errors=True)
    for name, rows in splits.items():
        _write_split(staging_directory, name, rows, languages)
    file_names = sorted(path.name for path in staging_directory.iterdir())
    split_sizes = {name: len(rows) for name, rows in splits.items()}
    write_json(
        staging_directory / _METADATA_FILE_NAME,
        {"format": _METADATA_FORMAT, **metadata, "sizes": split_sizes, "files": file_names},
    )

    if directory.exists():
        stale_file_names = set(read_metadata(directory).get("files", [])) - set(file_names)
        for file_name in stale_file_names:
            (directory / Path(file_name).name).unlink(missing_ok=True)
        for file_name in [*file_names, _METADATA_FILE_NAME]:
            (staging_directory / file_name).replace(directory / file_name)
        staging_directory.rmdir()
    else:
        staging_directory.rename(directory)
    return ", ".join(f"{name} {size:,}" for name, size in split_sizes.items())
