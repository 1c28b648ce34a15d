"""Extraction of untrusted archives, confined to one directory and bounded in size."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from onmt_wr.errors import UserError
from onmt_wr.formats.compression import MAX_COMPRESSION_RATIO, get_max_uncompressed_bytes
from onmt_wr.text.languages import get_base_language

_MAX_NESTING_DEPTH = 3
_MAX_MEMBER_COUNT = 200_000
_BLOCK_BYTES = 2**20
_ZIP_SUFFIXES = (".zip", ".whl")
_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_EXTRACTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    OSError,  # bz2 raises it for corrupt data
    RuntimeError,  # zipfile raises it for an encrypted member
)


class _Member(NamedTuple):
    """A regular file in an archive."""

    name: str
    skip_bytes: int  # the bytes that are decompressed even if the member is skipped
    open_stream: Callable[[], Any]


def has_archive_suffix(name: str) -> bool:
    """Return whether `name` has the suffix of an archive or a compressed file."""
    return name.lower().endswith((*_ZIP_SUFFIXES, *_TAR_SUFFIXES, *_DECOMPRESSORS))


def extract_files(
    path: Path,
    output_directory: Path,
    name_filter: Callable[[str], bool] = bool,
    languages: Sequence[str] = (),
) -> list[Path]:
    """Return the files in a directory or an archive, or `[path]` for any other file.

    Args:
        path: A file, a directory or an archive.
        output_directory: Archives are extracted under it.
        name_filter: Selects files by their path relative to the directory or the archive.
        languages: The language pair, which decides whether `.tar` can be a language code.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_dir():
        files = []
        for name in sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file()):
            if _is_hidden(name.as_posix()):
                continue
            if has_archive_suffix(name.name) or name_filter(name.as_posix()):
                files += extract_files(
                    path / name, output_directory / name.parent, name_filter, languages
                )
        return files
    if not _is_archive(path, languages):
        return [path]
    try:
        extractor = _Extractor(path, name_filter, languages)
        return list(extractor.extract_archive(path, output_directory / path.name))
    except _EXTRACTION_ERRORS as error:
        raise UserError(f"cannot extract {path}: {error}") from None


class _Extractor:
    """Extracts one archive and the archives nested in it, under shared limits."""

    def __init__(
        self, archive_path: Path, name_filter: Callable[[str], bool], languages: Sequence[str]
    ) -> None:
        self.archive_path = archive_path
        self.name_filter = name_filter
        self.languages = languages
        self.remaining_bytes = get_max_uncompressed_bytes(archive_path)
        self.member_count = 0

    def extract_archive(self, path: Path, output_directory: Path, depth: int = 1) -> Iterator[Path]:
        if depth > _MAX_NESTING_DEPTH:
            raise UserError(
                f"{self.archive_path} nests archives more than {_MAX_NESTING_DEPTH} deep"
            )
        for member in _iterate_members(path, self.languages):
            self.member_count += 1
            relative_path = self._validate_member_path(member.name)
            if _is_hidden(str(relative_path)) or not self.name_filter(str(relative_path)):
                self._count_bytes(member.skip_bytes)
                continue
            output_path = output_directory / relative_path
            self._write_member(member, output_path)
            if _is_archive(output_path, self.languages):
                nested_directory = output_path.with_name(f"{output_path.name}.d")
                yield from self.extract_archive(output_path, nested_directory, depth + 1)
            else:
                yield output_path

    def _validate_member_path(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or ":" in path.parts[0]:
            raise UserError(f"{self.archive_path} contains a path outside its directory: {name!r}")
        return path

    def _write_member(self, member: _Member, output_path: Path) -> None:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with member.open_stream() as source, output_path.open("wb") as output:
            while block := source.read(_BLOCK_BYTES):
                self._count_bytes(len(block))
                output.write(block)

    def _count_bytes(self, byte_count: int) -> None:
        """Add decompressed bytes to the total, and raise if a limit is exceeded."""
        self.remaining_bytes -= byte_count
        if self.remaining_bytes < 0 or self.member_count > _MAX_MEMBER_COUNT:
            raise UserError(
                f"{self.archive_path} expands to over {MAX_COMPRESSION_RATIO} times its size or "
                f"{_MAX_MEMBER_COUNT:,} files; if you trust it, extract it yourself"
            )


def _iterate_members(path: Path, languages: Sequence[str]) -> Iterator[_Member]:
    """Yield the regular files of an archive. Links are skipped."""
    if path.name.lower().endswith(_ZIP_SUFFIXES):
        with zipfile.ZipFile(path) as zip_file:
            for zip_info in zip_file.infolist():
                if not zip_info.is_dir():
                    yield _Member(zip_info.filename, 0, partial(zip_file.open, zip_info))
    elif _is_tar(path, languages):
        with tarfile.open(path) as tar_file:
            for tar_info in tar_file:
                if tar_info.isfile():
                    open_stream = partial(tar_file.extractfile, tar_info)
                    yield _Member(tar_info.name, tar_info.size, open_stream)
    else:
        yield _Member(path.stem, 0, partial(_DECOMPRESSORS[path.suffix.lower()], path))


def _is_tar(path: Path, languages: Sequence[str]) -> bool:
    if not path.name.lower().endswith(_TAR_SUFFIXES):
        return False
    if "tar" in map(get_base_language, languages):  # Tarahumara, so the suffix is ambiguous
        return tarfile.is_tarfile(path)
    return True


def _is_archive(path: Path, languages: Sequence[str]) -> bool:
    if path.suffix.lower() == ".tar":
        return _is_tar(path, languages)
    return has_archive_suffix(path.name)


def _is_hidden(name: str) -> bool:
    """Return whether `name` is a dot file, macOS metadata or an Office lock file."""
    parts = PurePosixPath(name).parts
    return any(part == "__MACOSX" or part.startswith((".", "~$")) for part in parts)
