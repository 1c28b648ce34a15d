"""Parsing of the entries of `data` into `CorpusSpec`s, which reads each corpus once."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.config.corpora import get_transform_names
from onmt_wr.config.corpus_directories import build_corpus_entries
from onmt_wr.config.frozen import Settings, freeze
from onmt_wr.config.options import get_command_options
from onmt_wr.config.schema import SIDES
from onmt_wr.corpora.spec import PATH_KEYS, CorpusSpec
from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.text.lines import Row, TextFile, compute_text_digest, read_aligned_lines
from onmt_wr.transforms.options import get_option_defaults
from onmt_wr.transforms.wr import is_strategy_transform

logger = logging.getLogger("onmt")
_BOOLEAN_KEYS = ("dev", "keep_overlap", "own_split", "synthetic")


@dataclass
class _TextStatistics:
    digest: str = ""
    pair_count: int = 0
    byte_count: int = 0
    half_blank_line_numbers: list[int] = field(default_factory=list)


def _compute_statistics(files: tuple[TextFile, ...]) -> _TextStatistics:
    statistics = _TextStatistics()

    def count_pairs() -> Iterator[Row]:
        for line_number, pair in enumerate(read_aligned_lines(files), 1):
            if all(pair):
                statistics.pair_count += 1
                statistics.byte_count += len("".join(pair).encode())
                yield pair
            elif any(pair):
                statistics.half_blank_line_numbers.append(line_number)

    statistics.digest = compute_text_digest(count_pairs())
    return statistics


def _report_half_blank_pairs(corpus_name: str, line_numbers: list[int], level: str | None) -> None:
    if not line_numbers or level == "silent":
        return
    message = (
        f"corpus {corpus_name}: one side is blank in {len(line_numbers)} pairs, "
        f"first at line {line_numbers[0]}"
    )
    if level == "error":
        raise UserError(message)
    logger.warning("%s; they are skipped", message)


class CorpusScanner:
    """Scans corpora. One instance reads each pair of files once, for all stages or cells."""

    def __init__(self) -> None:
        self._statistics: dict[tuple[TextFile, ...], _TextStatistics] = {}

    def scan(self, name: str, entry: Settings, run_settings: Settings) -> CorpusSpec:
        """Read a parallel corpus. Raises UserError if it is unreadable, misaligned or empty."""
        settings = {**run_settings, **entry}
        files = tuple(
            TextFile(
                entry[f"path_{side}"], settings.get(f"{side}_encoding", "utf-8"), f"{side}_encoding"
            )
            for side in SIDES
        )
        statistics = self._statistics.get(files)
        if statistics is None:
            statistics = _compute_statistics(files)
            if statistics.pair_count == 0:
                raise UserError(
                    f"corpus {name} is empty: no line has text in {files[0]} and {files[1]}"
                )
            level = settings.get("skip_empty_level")
            _report_half_blank_pairs(name, statistics.half_blank_line_numbers, level)
            self._statistics[files] = statistics
        return CorpusSpec(
            name=name,
            entry=freeze(entry),
            files=files,
            digest=statistics.digest,
            pair_count=statistics.pair_count,
            byte_count=statistics.byte_count,
        )


def _get_per_corpus_option_keys() -> set[str]:
    keys = {key for key, rule in get_command_options("train").rules.items() if rule.per_corpus}
    for name in AVAILABLE_TRANSFORMS:
        keys.update(get_option_defaults(name))
    return keys


def _parse_entry_value(key: str, value: Any, option_keys: set[str]) -> Any:
    if key in option_keys:
        return get_command_options("train").parse_value(key, value)
    if key in PATH_KEYS:
        if not Path(str(value)).is_file():
            raise ValueError(f"{key} {value} is not a file")
        return str(value)
    if key == "weight":
        if not (isinstance(value, int | float) and value >= 0):
            raise ValueError(f"weight is {value!r}, and must be a number, 0 or more")
        return value
    if key in _BOOLEAN_KEYS:
        if not isinstance(value, bool):
            raise ValueError(f"{key} is {value!r}, and must be true or false")
        return value
    known_keys = [*option_keys, *PATH_KEYS, "weight", *_BOOLEAN_KEYS]
    raise ValueError(format_unknown_name_error("key", key, known_keys))


def _parse_entry(name: str, entry: Settings) -> tuple[dict[str, Any], list[str]]:
    """Return the valid settings of the entry in their types, and an error for each other one."""
    option_keys = _get_per_corpus_option_keys()
    parsed = {}
    errors = []
    for key, value in entry.items():
        if value is None:
            continue
        try:
            parsed[key] = _parse_entry_value(key, value, option_keys)
        except ValueError as error:
            errors.append(f"corpus {name}: {error}")
    return parsed, errors


def _parse_corpus(
    name: str, raw_entry: Settings, settings: Settings, scanner: CorpusScanner, allow_one_side: bool
) -> tuple[CorpusSpec, list[str]]:
    entry, errors = _parse_entry(name, raw_entry)
    corpus = CorpusSpec(name, freeze(entry))
    strategies = [
        name for name in get_transform_names(corpus, settings) if is_strategy_transform(name)
    ]
    if len(strategies) > 1:
        errors.append(f"corpus {name} names {' and '.join(strategies)}, but takes only one")

    path_keys = {key for key in PATH_KEYS if raw_entry.get(key) is not None}
    has_source_only = "path_src" in path_keys and "path_tgt" not in path_keys
    if "path_txt" in path_keys or (has_source_only and allow_one_side):
        return corpus, errors
    if not path_keys >= {"path_src", "path_tgt"}:
        errors.append(f"corpus {name} needs both path_src and path_tgt")
    if errors or settings.get("model_task") == "lm":
        return corpus, errors
    try:
        return scanner.scan(name, entry, settings), []
    except UserError as error:
        return corpus, [str(error)]


def _apply_sampling_temperature(corpora: list[CorpusSpec], temperature: float) -> list[CorpusSpec]:
    """Divide a total weight of 1 among the directories of `corpus`, unless a weight is given."""
    scaled_sizes = {
        corpus.name: corpus.pair_count ** (1 / temperature)
        for corpus in corpora
        if "own_split" in corpus.entry
    }
    total = sum(scaled_sizes.values())
    weighted_corpora = []
    for corpus in corpora:
        if scaled_sizes.get(corpus.name) and "weight" not in corpus.entry:
            corpus = corpus.with_settings(weight=round(scaled_sizes[corpus.name] / total, 6))
        weighted_corpora.append(corpus)
    return weighted_corpora


def parse_corpora(
    settings: Settings, scanner: CorpusScanner, allow_one_side: bool
) -> tuple[list[CorpusSpec], list[str]]:
    """Return the corpora of `corpus` and `data`, and all errors in them."""
    corpora = []
    errors = []
    for name, entry in build_corpus_entries(settings).items():
        corpus, corpus_errors = _parse_corpus(name, entry, settings, scanner, allow_one_side)
        corpora.append(corpus)
        errors.extend(corpus_errors)
    if not corpora:
        errors.append("no training text: set `corpus` to a directory, or list files under `data`")
    elif not any(corpus.is_used_for_training for corpus in corpora):
        errors.append("`data` has no training corpus")
    default_temperature = get_command_options("train").defaults["sampling_temperature"]
    temperature = settings.get("sampling_temperature", default_temperature)
    return _apply_sampling_temperature(corpora, temperature), errors
