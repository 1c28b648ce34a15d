"""The corpora from which stages are planned: primary, extra, bridged and monolingual."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Self

from onmt_wr.config.corpus_directories import check_corpus_directory
from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.corpora.monolingual import check_script, split_long_line
from onmt_wr.corpora.overlap import find_sibling_test_files
from onmt_wr.corpora.spec import CorpusSpec, Direction
from onmt_wr.errors import UserError
from onmt_wr.files import write_lines
from onmt_wr.runs.run_spec import RunSpec
from onmt_wr.text.languages import find_closest_codes
from onmt_wr.text.lines import TextFile, compute_text_digest

logger = logging.getLogger("onmt")
UTF8_ENCODINGS = {"src_encoding": "utf-8", "tgt_encoding": "utf-8"}
_MIN_BRIDGED_PAIRS = 500  # fewer would not train a usable translator


@dataclass(frozen=True)
class MonolingualCorpus:
    path: str
    language: str
    line_count: int


def has_languages(corpus: CorpusSpec, settings: Settings) -> bool:
    return all(corpus.entry.get(key, settings.get(key)) for key in LANGUAGE_OPTIONS)


def check_corpora_for_stages(spec: RunSpec) -> None:
    for corpus in spec.corpora:
        if not (corpus.files and has_languages(corpus, spec.settings)):
            raise UserError(f"stages need both sides of corpus {corpus.name}, and its languages")


@dataclass(frozen=True)
class PrimaryCorpora:
    """The corpora of `corpus` and `data`. Each entry includes its languages and encodings."""

    training_corpora: tuple[CorpusSpec, ...]
    dev_sets: tuple[CorpusSpec, ...]

    @classmethod
    def from_spec(cls, spec: RunSpec) -> Self:
        check_corpora_for_stages(spec)
        run_defaults = dict(UTF8_ENCODINGS)
        for key in (*LANGUAGE_OPTIONS, *UTF8_ENCODINGS):
            if spec.settings.get(key):
                run_defaults[key] = spec.settings[key]
        training_corpora = []
        dev_sets = []
        for corpus in spec.corpora:
            corpus = corpus.with_settings(**{**run_defaults, **corpus.entry})
            if corpus.is_dev:
                dev_sets.append(corpus.with_settings(dev=True))
            elif corpus.is_used_for_training:
                training_corpora.append(corpus.with_settings(weight=corpus.weight))
        return cls(tuple(training_corpora), tuple(dev_sets))

    @property
    def corpora(self) -> tuple[CorpusSpec, ...]:
        return self.training_corpora + self.dev_sets

    @property
    def directions(self) -> list[Direction]:
        """The directions that the final model must translate: those of the dev sets, if any."""
        corpora = self.dev_sets or self.training_corpora
        return list(dict.fromkeys(corpus.direction for corpus in corpora))

    @property
    def languages(self) -> list[str]:
        return list(dict.fromkeys(code for direction in self.directions for code in direction))

    @property
    def pair_count(self) -> int:
        return sum(corpus.pair_count for corpus in self.training_corpora)

    def reverse(self) -> "PrimaryCorpora":
        def reverse_all(corpora: Iterable[CorpusSpec]) -> tuple[CorpusSpec, ...]:
            return tuple(
                replace(corpus.reverse(), name=f"{corpus.name}_reversed") for corpus in corpora
            )

        return PrimaryCorpora(reverse_all(self.training_corpora), reverse_all(self.dev_sets))

    def read_held_out_lines(self, test_paths: Iterable[str]) -> list[str]:
        """Return every line of the dev sets and the test sets."""
        files = [TextFile(path) for path in test_paths]
        for dev_set in self.dev_sets:
            files.extend(dev_set.files)
        for corpus in (self.training_corpora[0], *self.dev_sets):
            for file in corpus.files:
                files.extend(find_sibling_test_files(file))
        return [line for file in dict.fromkeys(files) for line in file if line]


def add_reverse_directions(corpora: Iterable[CorpusSpec]) -> list[CorpusSpec]:
    """Return each corpus followed by its reverse. The reverse is named by its direction."""
    both_directions = []
    for corpus in corpora:
        both_directions.append(corpus)
        both_directions.append(replace(corpus.reverse(), name=str(corpus.direction.reverse())))
    return both_directions


def _scan_pair(
    scanner: CorpusScanner, direction: Direction, src_path: Path, tgt_path: Path
) -> CorpusSpec:
    entry = {
        "path_src": str(src_path),
        "path_tgt": str(tgt_path),
        "src_lang": direction.src,
        "tgt_lang": direction.tgt,
        **UTF8_ENCODINGS,
    }
    return scanner.scan(str(direction), entry, {})


def _find_training_files(directory: str, known_languages: list[str]) -> list[tuple[str, Path]]:
    """Return (language, path) for each `train.*` file, adding new languages to `known_languages`.

    A language keeps the spelling of its code under which it was first seen.
    """
    files = []
    for path in sorted(Path(directory).glob("train.*")):
        if len(path.suffixes) != 1:
            continue
        code = path.suffix.removeprefix(".")
        matches = find_closest_codes(code, known_languages)
        if not matches:
            known_languages.append(code)
        files.append((matches[0] if matches else code, path))
    return files


def read_extra_corpora(
    directories: Iterable[str], primary: PrimaryCorpora, scanner: CorpusScanner
) -> list[CorpusSpec]:
    """Return, in one direction, each language pair of `directories` that has a primary language."""
    known_languages = primary.languages
    primary_path_pairs = [
        {Path(file.path).resolve() for file in corpus.files} for corpus in primary.training_corpora
    ]
    corpora = []
    for directory in dict.fromkeys(directories):
        check_corpus_directory(directory)
        files = _find_training_files(directory, known_languages)
        directory_corpora = []
        for (src_lang, src_path), (tgt_lang, tgt_path) in combinations(files, 2):
            has_primary_language = src_lang in primary.languages or tgt_lang in primary.languages
            is_primary = {src_path.resolve(), tgt_path.resolve()} in primary_path_pairs
            if has_primary_language and src_lang != tgt_lang and not is_primary:
                direction = Direction(src_lang, tgt_lang)
                directory_corpora.append(_scan_pair(scanner, direction, src_path, tgt_path))
        if not directory_corpora:
            languages = ", ".join(language for language, _ in files) or "no language"
            raise UserError(
                f"extra corpus {directory} has no new pair with {' or '.join(primary.languages)}: "
                f"it has training text in {languages}"
            )
        corpora.extend(directory_corpora)
    return corpora


def _join_on_targets(corpus: CorpusSpec, extra_corpus: CorpusSpec) -> dict[str, str]:
    """Map each source of `corpus` to the source of `extra_corpus` that has the same target."""
    sources_by_target = {target: source for source, target in corpus.read_pairs()}
    return {
        sources_by_target[target]: extra_source
        for extra_source, target in extra_corpus.read_pairs()
        if target in sources_by_target
    }


def create_bridged_corpora(
    primary: PrimaryCorpora,
    extra_corpora: Sequence[CorpusSpec],
    output_directory: Path,
    scanner: CorpusScanner,
) -> list[CorpusSpec]:
    """Create the pairs that a pivot lacks, by joining corpora on the lines that they share."""
    available_pairs = [
        set(corpus.direction) for corpus in (*primary.training_corpora, *extra_corpora)
    ]
    bridged_corpora = []
    for corpus, extra_corpus in product(
        add_reverse_directions(primary.training_corpora), add_reverse_directions(extra_corpora)
    ):
        direction = Direction(corpus.direction.src, extra_corpus.direction.src)
        languages = set(direction)
        if corpus.direction.tgt != extra_corpus.direction.tgt or len(languages) == 1:
            continue
        if languages in available_pairs or languages <= set(primary.languages):
            continue
        pairs = _join_on_targets(corpus, extra_corpus)
        if len(pairs) < _MIN_BRIDGED_PAIRS:
            continue
        directory = output_directory / f"{direction}-{compute_text_digest(pairs.items())[:10]}"
        src_path = directory / f"train.{direction.src}"
        tgt_path = directory / f"train.{direction.tgt}"
        write_lines(src_path, pairs.keys())
        write_lines(tgt_path, pairs.values())
        logger.info(
            "%s lines of %s are also in the primary corpus, which gives %s pairs",
            f"{len(pairs):,}",
            extra_corpus.entry["path_tgt"],
            direction,
        )
        available_pairs.append(languages)
        bridged_corpora.append(_scan_pair(scanner, direction, src_path, tgt_path))
    return bridged_corpora


def _infer_language_from_name(path: str, languages: list[str]) -> str:
    """The last part of the name that is a language code decides, as in news.2024.zh.txt."""
    for part in reversed(Path(path).name.split(".")):
        matches = find_closest_codes(part, languages) if part else []
        if len(matches) == 1:
            return matches[0]
        if matches:
            break
    extensions = " or ".join(f".{code}" for code in languages)
    raise UserError(f"the name of monolingual text gives its language: end {path} in {extensions}")


def read_monolingual_corpus(path: str, primary: PrimaryCorpora) -> MonolingualCorpus:
    file = TextFile(path)
    language = _infer_language_from_name(path, primary.languages)
    line_count = sum(len(split_long_line(line, language)) for line in file if line)
    if line_count == 0:
        raise UserError(f"the monolingual text {path} is empty")
    for corpus in primary.training_corpora:
        if language in corpus.direction:
            check_script(file, language, corpus.files[corpus.direction.index(language)])
            break
    return MonolingualCorpus(path, language, line_count)
