"""The entries of a memory, from the files that `onmt_wr data import` reads or from a corpus."""

import logging
import re
from collections.abc import Sequence
from itertools import batched, groupby
from pathlib import Path

from onmt_wr.corpora.archives import has_archive_suffix
from onmt_wr.corpora.corpus_directory import find_split_files
from onmt_wr.corpora.importing import read_paths
from onmt_wr.corpora.readers import CorpusReader
from onmt_wr.corpora.sides import MemoryEntry, ReadResult
from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, compute_digest, compute_file_digest, is_stream
from onmt_wr.text.lines import Row

logger = logging.getLogger("onmt")
_SAMPLE_BYTES = 4096
_PRIVATE_USE_LANGUAGE = "qaa"  # only a memory that does not name a language matches it

type Languages = tuple[str, str]  # the source code and the target code
type MemoryPaths = tuple[Path, ...]  # one path, or two line-aligned files


def group_memory_paths(paths: Sequence[StrPath], languages: Languages) -> list[MemoryPaths]:
    """Return the paths of each memory. Two adjacent monolingual files form one memory."""
    reader = CorpusReader(languages)

    def is_monolingual_file(path: Path) -> bool:
        if has_archive_suffix(path.name):
            return path.with_suffix("").suffix[1:] in languages
        if not path.is_file() or not reader.is_monolingual(path):
            return False
        first_line = _read_start(path).partition("\n")[0]
        return path.suffix[1:] in languages or "\t" not in first_line

    groups: list[MemoryPaths] = []
    for is_monolingual, adjacent_paths in groupby(map(Path, paths), is_monolingual_file):
        groups.extend(batched(adjacent_paths, 2 if is_monolingual else 1))
    return groups


def list_memory_files(paths: Sequence[StrPath]) -> list[Path]:
    """Return `paths` with each directory replaced by the files that can belong to the memory."""
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise UserError(f"memory {path} does not exist")
        if path.is_dir():
            members = _list_training_files(path) or path.rglob("*")
            files += sorted(file for file in members if _is_visible_file(file, path))
        elif is_stream(path):
            raise UserError(f"memory {path} is a pipe or a device; give a file or a directory")
        else:
            files.append(path)
    return files


def compute_memory_digest(paths: Sequence[StrPath]) -> str:
    """Return a digest of the names, which can specify languages, and contents of the files."""
    try:
        return compute_digest(
            [(str(file), compute_file_digest(file)) for file in list_memory_files(paths)]
        )
    except OSError as error:
        raise UserError(f"cannot read memory {error.filename}: {error.strerror}") from None


def read_entries(
    paths: MemoryPaths, languages: Languages, other_directions: Sequence[Languages] = ()
) -> list[MemoryEntry]:
    """Return the approved pairs of one memory, in file order.

    Args:
        paths: The paths of the memory.
        languages: The direction to read.
        other_directions: The other directions of a multilingual model. A memory that has only
            one of these gives no entries, and a memory that names no languages is rejected.
    """
    if all(_is_blank_table(file, languages) for file in list_memory_files(paths)):
        return []
    try:
        results = _read_results(paths, languages)
    except UserError as error:
        if any(_try_reading(paths, direction) for direction in other_directions):
            return []
        raise UserError(
            f"cannot read memory {paths[0]} as {'-'.join(languages)}: {error}\n"
            "-src_lang and -tgt_lang select the languages. For other options, convert the file "
            "with `onmt_wr data import --held-out 0`, and pass the corpus directory."
        ) from None
    _check_languages_are_named(paths, languages, other_directions, results)

    entries = []
    for result in results:
        for line in result.format_report(languages):
            logger.info(line)
        if result.entries is None:
            entries += [MemoryEntry(row[0], row[1]) for row in result.rows]
        else:
            entries += result.entries
    return [entry for entry in entries if entry.source.strip() and entry.target.strip()]


def _list_training_files(directory: Path) -> list[Path]:
    """Return the train.LANGUAGE files, or none if `directory` is not a corpus directory."""
    files = list(directory.glob("train.*"))
    return files if len(files) > 1 else []


def _is_visible_file(file: Path, directory: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in file.relative_to(directory).parts)
    return file.is_file() and not is_hidden


def _read_results(paths: MemoryPaths, languages: Languages) -> list[ReadResult]:
    if _list_training_files(paths[0]):  # dev and test are excluded, so that scores stay valid
        paths = tuple(find_split_files(paths[0], "train", languages)[:2])
    return read_paths(paths, CorpusReader(languages, encoding_option=None))


def _try_reading(paths: MemoryPaths, languages: Languages) -> list[list[Row]] | None:
    """Return the rows of each table or document, or None if the memory lacks `languages`."""
    try:
        return [result.rows for result in _read_results(paths, languages)]
    except UserError:
        return None


def _check_languages_are_named(
    paths: MemoryPaths,
    languages: Languages,
    other_directions: Sequence[Languages],
    results: Sequence[ReadResult],
) -> None:
    """Raise UserError if the memory's pairs would also be read for another direction."""
    src_lang, tgt_lang = languages
    probes = []
    if any(other_src_lang != src_lang for other_src_lang, _ in other_directions):
        probes.append((_PRIVATE_USE_LANGUAGE, tgt_lang))
    if any(other_tgt_lang != tgt_lang for _, other_tgt_lang in other_directions):
        probes.append((src_lang, _PRIVATE_USE_LANGUAGE))
    rows = [result.rows for result in results]
    if any(rows) and any(_try_reading(paths, probe) == rows for probe in probes):
        raise UserError(
            f"memory {paths[0]} does not name its languages, and the model has several language "
            f"pairs; put {src_lang} and {tgt_lang} in its header or in its file suffixes"
        )


def _read_start(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return stream.read(_SAMPLE_BYTES).decode(errors="replace")
    except OSError as error:
        raise UserError(f"cannot read memory {file}: {error.strerror}") from None


def _is_blank_table(file: Path, languages: Languages) -> bool:
    """Return whether `file` has at most a header, as a new file of corrections does."""
    fields = re.findall(r'[^\s,;"\ufeff]+', _read_start(file))
    return set(fields) <= set(languages) and file.stat().st_size < _SAMPLE_BYTES
