"""Resolution of an experiment's corpus names to directories, and fetching of missing ones."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock

from onmt_wr.config.frozen import Settings
from onmt_wr.corpora import catalogue
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.text.languages import parse_pair


@cache
def _read_catalogue_names() -> list[str]:
    return list(catalogue.read_catalogue())


def _get_catalogue_name(path: Path) -> str | None:
    """Return NAME if `path` is data/NAME.PAIR, the default directory of a catalogue's corpus."""
    match = re.fullmatch(r"(?P<name>.+)\.\w+(?:-\w+)+", path.name)
    if (
        match
        and path.parent == catalogue.DATA_DIRECTORY
        and match["name"] in _read_catalogue_names()
    ):
        return match["name"]
    return None


def resolve_corpus_directory(corpus: str, pair: str) -> Path:
    """Return the directory for a path or a catalogue name. The catalogue has one for each pair."""
    path = Path(corpus)
    is_catalogue_name = corpus in _read_catalogue_names() and not path.is_dir()
    name = corpus if is_catalogue_name else _get_catalogue_name(path)
    return catalogue.get_default_directory(name, parse_pair(pair)) if name else path


def resolve_extra_corpus_directory(corpus: str) -> Path:
    """Return the directory for a path, or for a catalogue name with a pair, as in massive.en-zh."""
    path = Path(corpus)
    if not path.is_dir() and _get_catalogue_name(catalogue.DATA_DIRECTORY / path):
        return catalogue.DATA_DIRECTORY / path
    return path


def _fetch_if_missing(directory: Path, pair: str, local_source_paths: Sequence[Path]) -> None:
    if directory.is_dir():
        return
    name = _get_catalogue_name(directory)
    if name is None:
        error = format_unknown_name_error("corpus", directory, _read_catalogue_names())
        raise UserError(f"{directory} is not a directory; {error}")
    directory.parent.mkdir(exist_ok=True)
    # The jobs of a Slurm array start at the same time.
    with FileLock(directory.with_name(f".{directory.name}.lock")):
        if not directory.is_dir():
            messages = catalogue.prepare_corpus(
                name, parse_pair(pair), CleaningOptions(), directory, local_source_paths
            )
            print(*messages, sep="\n")


def fetch_missing_corpora(
    settings: Settings, pair: str, local_source_paths: Sequence[Path]
) -> None:
    """Prepare the catalogue's corpora that `corpus` and `extra_corpora` name."""
    directory = Path(settings.get("corpus") or ".")
    _fetch_if_missing(directory, pair, local_source_paths)
    for extra_directory in map(Path, settings.get("extra_corpora", ())):
        has_same_source = _get_catalogue_name(extra_directory) == _get_catalogue_name(directory)
        extra_pair = extra_directory.suffix.removeprefix(".")
        _fetch_if_missing(
            extra_directory, extra_pair, local_source_paths if has_same_source else ()
        )
