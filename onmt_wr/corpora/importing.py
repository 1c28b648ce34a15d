"""Import of the user's files into a corpus directory."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.archives import extract_files
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.corpora.readers import CorpusReader
from onmt_wr.corpora.sides import ReadResult
from onmt_wr.errors import UserError
from onmt_wr.text.lines import Row

_IGNORED_FILE_PREFIXES = ("readme", "license", "licence", "_about")


def import_files(
    paths_by_split: dict[str, Sequence[Path]],
    reader: CorpusReader,
    cleaning: CleaningOptions,
    output_directory: Path,
    overwrite: bool = False,
) -> list[str]:
    """Read, clean and split the files, write the corpus, and return the lines of the report."""
    corpus_directory.check_output_directory(output_directory, overwrite)
    for paths in paths_by_split.values():
        for path in paths:
            if path.resolve().parent == output_directory.resolve():
                raise UserError(
                    f"{path} is inside --out {output_directory}, where it could be overwritten"
                )

    splits = {}
    notes = []
    for split, paths in paths_by_split.items():
        if paths:
            splits[split], split_notes = _read_split(paths, reader)
            notes += split_notes
    if len(splits["train"][0]) > 2:
        raise UserError(
            "the training set takes one source file and one target file; concatenate the parts"
        )

    sampled_splits = corpus_directory.find_sampled_splits(splits, cleaning)
    splits, cleaning_notes = corpus_directory.prepare_splits(splits, reader.languages, cleaning)
    notes += cleaning_notes
    languages = cleaning.get_output_languages(reader.languages)
    record = {
        "languages": languages,
        "cleaning": cleaning.to_dict(),
        "sampled_splits": sampled_splits,
        "notes": notes,
    }
    size_summary = corpus_directory.write_corpus(output_directory, splits, languages, record)
    return [*notes, f"Wrote {output_directory}: {size_summary}"]


def read_paths(paths: Sequence[Path], reader: CorpusReader) -> list[ReadResult]:
    """Read files, directories and archives. An extracted file is named by its archive."""
    with TemporaryDirectory() as temporary_directory:
        files = []
        original_directories = {}
        for index, path in enumerate(paths):
            extraction_directory = Path(temporary_directory, f"{index}.d")
            original_directories[extraction_directory] = path if path.is_dir() else path.parent
            members = extract_files(path, extraction_directory, _is_corpus_file, reader.languages)
            if not members:
                raise UserError(f"{path} contains no files")
            files += members
        try:
            results = reader.read_files(files, explicit_paths=len(files) == len(paths))
        except UserError as error:
            raise UserError(_restore_paths(str(error), original_directories)) from None

    for result in results:
        result.name = _restore_paths(result.name, original_directories)
        result.origins = [_restore_paths(text, original_directories) for text in result.origins]
        result.notes = [_restore_paths(text, original_directories) for text in result.notes]
    return results


def _read_split(paths: Sequence[Path], reader: CorpusReader) -> tuple[list[Row], list[str]]:
    """Return the rows, and report lines that say which column or file became which language."""
    rows = []
    notes = []
    results = read_paths(paths, reader)
    for result in results:
        rows += result.rows
        notes += result.format_report(reader.languages)
    if not rows:
        reason = f"no pairs of {' and '.join(reader.languages)} in {paths[0]}"
        skipped_notes = [f"  {note}" for result in results for note in result.notes]
        raise UserError("\n".join([reason, *skipped_notes]))
    return rows, notes


def _is_corpus_file(name: str) -> bool:
    return not Path(name).name.lower().startswith(_IGNORED_FILE_PREFIXES)


def _restore_paths(message: str, original_directories: dict[Path, Path]) -> str:
    """Replace temporary paths in `message`, so that an extracted file is named by its archive."""
    for extraction_directory, original_directory in original_directories.items():
        message = message.replace(str(extraction_directory), str(original_directory))
    return message
