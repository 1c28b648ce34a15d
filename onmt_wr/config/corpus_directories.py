"""Expansion of `corpus: DIRECTORY` into languages and entries of `data`."""

from collections import Counter
from itertools import permutations
from pathlib import Path
from typing import Any

from onmt_wr.config.frozen import Settings, as_list
from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.catalogue import read_catalogue
from onmt_wr.corpora.spec import Direction, reverse_entry
from onmt_wr.errors import UserError

Entries = dict[str, dict[str, Any]]


def check_corpus_directory(directory: str) -> None:
    if Path(directory).is_dir():
        return
    name, _, pair = Path(directory).name.rpartition(".")
    command = f"get {name} --pair {pair}" if name in read_catalogue() else "import"
    raise UserError(f"corpus {directory} is not a directory; `onmt_wr data {command}` creates one")


def infer_direction(directory: Path, src_lang: str | None, tgt_lang: str | None) -> Direction:
    """Complete the languages from the directory. Raises UserError if they are ambiguous."""
    if src_lang and tgt_lang:
        return Direction(src_lang, tgt_lang)
    languages = sorted(path.name.removeprefix("train.") for path in directory.glob("train.*"))
    given_language = src_lang or tgt_lang
    recorded_languages = corpus_directory.read_metadata(directory).get("languages")
    candidates = []
    if given_language:
        given_path = corpus_directory.find_split_files(directory, "train", [given_language] * 2)[0]
        if len(languages) == 2:
            for language in languages:
                if f"train.{language}" != given_path.name:
                    candidates.append(Direction(src_lang or language, tgt_lang or language))
    elif recorded_languages:
        candidates.append(Direction(*recorded_languages))
    elif len(languages) == 2:
        for pair in permutations(languages):
            if directory.resolve().name.endswith("-".join(pair)):
                candidates.append(Direction(*pair))
    if len(candidates) != 1:
        raise UserError(
            f"the translation direction is ambiguous; set src_lang and tgt_lang: "
            f"{directory} has training text in {', '.join(languages) or 'no language'}"
        )
    return candidates[0]


def build_directory_entries(directory: str, direction: Direction) -> Entries:
    """Return the entry `train`, and the entry `valid` if the directory has dev files."""
    entries = corpus_directory.build_data_entries(directory, direction.src, direction.tgt)
    if not any(Path(path).exists() for path in entries["valid"].values()):
        del entries["valid"]
    return entries


def _build_multilingual_entries(settings: Settings) -> Entries:
    """Return a training entry and a dev entry for each direction of each directory."""
    encodings = {key: settings.get(key, "utf-8") for key in ("src_encoding", "tgt_encoding")}
    entries: Entries = {}
    direction_counts: Counter[Direction] = Counter()

    def add_entries(directory: str, direction: Direction, overrides: Settings) -> None:
        direction_counts[direction] += 1
        name = str(direction)
        if direction_counts[direction] > 1:
            name += f".{direction_counts[direction]}"
        paths = build_directory_entries(directory, direction)
        shared = {"src_lang": direction.src, "tgt_lang": direction.tgt, **overrides}
        entries[name] = paths["train"] | shared | {"own_split": True}
        if "valid" in paths:
            entries[f"dev_{name}"] = paths["valid"] | shared | {"dev": True}

    for directory in as_list(settings["corpus"]):
        direction = _read_direction(directory, settings)
        add_entries(directory, direction, {})
        if settings.get("both_directions"):
            add_entries(directory, direction.reverse(), reverse_entry(encodings))
    return entries


def _read_direction(directory: str, settings: Settings) -> Direction:
    check_corpus_directory(directory)
    return infer_direction(Path(directory), settings.get("src_lang"), settings.get("tgt_lang"))


def build_corpus_entries(settings: Settings) -> Entries:
    """Merge `corpus` and `data`. An entry of `data` without paths extends the entry of its name."""
    directories = as_list(settings.get("corpus") or None)
    if not directories:
        entries = {}
    elif len(directories) == 1 and not settings.get("both_directions"):
        entries = build_directory_entries(directories[0], _read_direction(directories[0], settings))
    else:
        entries = _build_multilingual_entries(settings)
    for name, entry in (settings.get("data") or {}).items():
        if any(key.startswith("path_") for key in entry):
            entries[name] = dict(entry)
        else:
            entries[name] = {**entries.get(name, {}), **entry}
    return entries
