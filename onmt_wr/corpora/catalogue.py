"""Preparation of the public corpora that data/catalogue.yaml describes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.archives import extract_files
from onmt_wr.corpora.catalogue_layout import CorpusLayout
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.corpora.downloads import download_file
from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.files import get_bundled_path
from onmt_wr.formats.yaml_file import read_yaml
from onmt_wr.text.languages import find_closest_codes, get_script
from onmt_wr.text.lines import Row

DATA_DIRECTORY = Path("data")
DEFAULT_DOWNLOAD_DIRECTORY = DATA_DIRECTORY / "downloads"
_BUNDLED_CATALOGUE_PATH = get_bundled_path("data/catalogue.yaml")


def read_catalogue(path: Path | None = None) -> dict[str, Any]:
    """Return the entries of a catalogue by corpus name. The default is the bundled catalogue."""
    return read_yaml(path or _BUNDLED_CATALOGUE_PATH)


def get_default_directory(name: str, languages: Sequence[str]) -> Path:
    """Return the default output directory, such as data/massive.id-zh."""
    pair = "-".join(code.replace("-", "_") for code in languages)
    return DATA_DIRECTORY / f"{name}.{pair}"


def _resolve_language(name: str, entry: dict[str, Any], language: str) -> str:
    """Return the entry's code for `language`. The entry's zh is simplified, so it is not zh_TW."""
    for code in find_closest_codes(language, entry["languages"]):
        if get_script(code) in (get_script(language), ""):
            return code
    raise UserError(f"{name} has the languages {', '.join(entry['languages'])}, not {language}")


def _create_layout(name: str, entry: dict[str, Any], languages: Sequence[str]) -> CorpusLayout:
    entry_languages = [_resolve_language(name, entry, language) for language in languages]
    hub_language = entry.get("hub")
    if hub_language is not None and hub_language not in entry_languages:
        raise UserError(
            f"{name} has no pair {'-'.join(languages)}: every pair must include {hub_language}"
        )
    return CorpusLayout(entry, entry_languages)


def _apply_entry_defaults(cleaning: CleaningOptions, entry: dict[str, Any]) -> CleaningOptions:
    if cleaning.held_out is None:
        cleaning = replace(cleaning, held_out=entry.get("held_out"))
    if entry.get("drop_copies"):
        cleaning = replace(cleaning, drop_copies=True)
    return cleaning


def _download_sources(name: str, layout: CorpusLayout, download_directory: Path) -> list[Path]:
    if "downloads" not in layout.entry:
        raise UserError(f"{name} cannot be downloaded. Pass --from with {layout.entry['bring']}")
    paths = []
    for templates in layout.entry["downloads"]:
        download = {key: layout.expand_template(template) for key, template in templates.items()}
        paths.append(download_file(download, download_directory / name))
    return paths


def _extract_files(
    source_paths: Sequence[Path],
    layout: CorpusLayout,
    languages: Sequence[str],
    temporary_directory: Path,
) -> list[Path]:
    """Return the corpus files in `source_paths`, which may be files, archives or directories."""
    paths = []
    for index, source_path in enumerate(source_paths):
        extraction_directory = temporary_directory / str(index)
        paths.extend(extract_files(source_path, extraction_directory, layout.is_needed, languages))
    return paths


def _halve_dev_split(dev_rows: list[Row]) -> dict[str, list[Row]]:
    """Reserve half of dev as a test set, for a corpus whose published scores are on dev."""
    return {"dev": dev_rows[::2], "test_half": dev_rows[1::2], "dev_whole": dev_rows}


def prepare_corpus(
    name: str,
    languages: Sequence[str],
    cleaning: CleaningOptions,
    output_directory: Path,
    local_source_paths: Sequence[Path] = (),
    catalogue_path: Path | None = None,
    download_directory: Path = DEFAULT_DOWNLOAD_DIRECTORY,
    encodings: Sequence[str] = ("utf-8",),
    overwrite: bool = False,
) -> list[str]:
    """Prepare the corpus `name` in `output_directory`, and return the lines to report.

    `local_source_paths` replaces the entry's downloads. Without it or `overwrite`, a directory
    that was prepared with the same arguments is reused.
    """
    entries = read_catalogue(catalogue_path)
    if name not in entries:
        raise UserError(format_unknown_name_error("corpus", name, entries))
    entry = entries[name]
    layout = _create_layout(name, entry, languages)
    cleaning = _apply_entry_defaults(cleaning, entry)

    metadata = {"name": name, "languages": list(languages), "cleaning": cleaning.to_dict()}
    if not overwrite and not local_source_paths:
        existing_metadata = corpus_directory.read_metadata(output_directory)
        if all(existing_metadata.get(key) == value for key, value in metadata.items()):
            return [f"{output_directory} is ready"]
    corpus_directory.check_output_directory(output_directory, overwrite)

    source_paths = local_source_paths or _download_sources(name, layout, download_directory)
    with TemporaryDirectory() as temporary_directory:
        paths = _extract_files(source_paths, layout, languages, Path(temporary_directory))
        input_paths = [catalogue_path or _BUNDLED_CATALOGUE_PATH, *source_paths, *paths]
        corpus_directory.check_inputs_not_overwritten(output_directory, input_paths)
        splits = {
            split: layout.read_split(paths, split, encodings) for split in layout.list_splits(paths)
        }
    if entry.get("halve_dev"):
        splits |= _halve_dev_split(splits["dev"])
    splits, report_lines = corpus_directory.prepare_splits(splits, languages, cleaning)

    metadata |= {key: entry[key] for key in ("title", "licence", "credit")}
    metadata["notes"] = report_lines
    size_summary = corpus_directory.write_corpus(output_directory, splits, languages, metadata)
    return [
        *report_lines,
        f"Wrote {output_directory}: {size_summary}",
        f"Licence: {entry['licence']}. Credit: {entry['credit']}",
    ]
