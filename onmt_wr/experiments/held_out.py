"""An experiment's test sets: reading them, storing them, and their overlap with training text."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from onmt_wr.config.frozen import Settings
from onmt_wr.config.paths import find_input_paths, list_corpus_files
from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.overlap import HeldOutMatcher, find_overlap, should_keep_overlap
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.errors import UserError
from onmt_wr.experiments.spec import ExperimentSpec
from onmt_wr.experiments.variants import Variant
from onmt_wr.files import write_lines
from onmt_wr.text.languages import parse_pair
from onmt_wr.text.lines import Row, TextFile, compute_text_digest, read_aligned_lines

_STAGE_TEXT_KEYS = ("extra_corpora", "monolingual", "translate", "corpus", "path_src", "path_tgt")


@dataclass(frozen=True)
class HeldOutSet:
    rows: list[Row]  # each has the source, then the references

    @property
    def key(self) -> str:
        """The name of its directory under the experiment's tests/."""
        return compute_text_digest(self.rows)

    @property
    def overlap_keys(self) -> set[str]:
        return {compute_overlap_key(line) for row in self.rows for line in row if line}

    def count_rows_in(self, overlap_keys: Set[str]) -> int:
        """Return how many rows have a line among `overlap_keys`."""
        if not overlap_keys:
            return 0
        return sum(
            1
            for row in self.rows
            if any(line and compute_overlap_key(line) in overlap_keys for line in row)
        )

    def save(self, root: Path) -> None:
        directory = root / "tests" / self.key
        sources, *references = zip(*self.rows, strict=True)
        write_lines(directory / "source.txt", sources)
        for number, lines in enumerate(references, 1):
            write_lines(directory / f"reference{number}.txt", lines)


def read_stored_test_set(directory: Path) -> tuple[list[str], list[list[str]]]:
    """Return the sources, and the lines of each reference, that `HeldOutSet.save` wrote."""
    sources = list(TextFile(directory / "source.txt"))
    references = [list(TextFile(path)) for path in sorted(directory.glob("reference*.txt"))]
    return sources, references


def find_test_files(spec: ExperimentSpec, variant: Variant) -> dict[str, list[Path]]:
    """Return each test set's source and reference files. The verdict is based on the first set."""
    src_lang, tgt_lang = parse_pair(variant.pair)
    if isinstance(spec.tests, dict):
        files_by_name = {}
        for name, patterns in spec.tests.items():
            if not isinstance(patterns, list) or len(patterns) < 2:
                raise UserError(f"test {name} needs a list: the source file, then its references")
            files_by_name[str(name)] = [
                Path(pattern.replace("{src}", src_lang).replace("{tgt}", tgt_lang))
                for pattern in patterns
            ]
        return files_by_name

    directory = Path(variant.settings.get("corpus") or "")
    names = spec.tests
    if not names and variant.settings.get("corpus"):
        splits = corpus_directory.find_held_out_splits(directory, src_lang)
        names = [split for split in splits if split.startswith("test")]
        names.sort(key=lambda name: name != "test_unseen")
    if not names:
        raise UserError(f"no test set: give the corpus a test.{src_lang}, or set `tests`")
    return {
        name: corpus_directory.find_split_files(directory, name, [src_lang, tgt_lang])
        for name in names
    }


def read_test_sets(spec: ExperimentSpec, variant: Variant) -> dict[str, HeldOutSet]:
    src_encoding = variant.settings.get("src_encoding", "utf-8")
    tgt_encoding = variant.settings.get("tgt_encoding", "utf-8")
    test_sets = {}
    for name, (source_path, *reference_paths) in find_test_files(spec, variant).items():
        files = [TextFile(source_path, src_encoding)]
        files.extend(TextFile(path, tgt_encoding) for path in reference_paths)
        rows = [row for row in read_aligned_lines(files) if any(row)]
        if not rows:
            raise UserError(f"the test set {source_path} is empty")
        test_sets[name] = HeldOutSet(rows)
    return test_sets


class HeldOutOverlap(NamedTuple):
    """The keys of the test lines that occur in a system's training corpora."""

    kept: frozenset[str] = frozenset()  # in corpora that are trained on whole
    dropped: frozenset[str] = frozenset()  # in corpora from which the overlap is removed


class OverlapFinder:
    """Searches training text for a fixed set of test lines, reading each file once."""

    def __init__(self, test_keys: Set[str]) -> None:
        self._matcher = HeldOutMatcher(test_keys)
        self._keys_by_file: dict[TextFile, frozenset[str]] = {}

    def _search_files(self, files: Iterable[TextFile]) -> frozenset[str]:
        keys: set[str] = set()
        for file in files:
            if file not in self._keys_by_file:
                rows = ((line,) for line in file)
                self._keys_by_file[file] = find_overlap(rows, self._matcher).keys
            keys.update(self._keys_by_file[file])
        return frozenset(keys)

    def search_corpora(self, corpora: Sequence[CorpusSpec]) -> HeldOutOverlap:
        training_corpora = [corpus for corpus in corpora if corpus.is_used_for_training]
        kept_files: list[TextFile] = []
        filtered_files: list[TextFile] = []
        for corpus in training_corpora:
            if should_keep_overlap(dict(corpus.entry), dict(training_corpora[0].entry)):
                kept_files.extend(corpus.files)
            else:
                filtered_files.extend(corpus.files)
        return HeldOutOverlap(self._search_files(kept_files), self._search_files(filtered_files))

    def search_stage_inputs(self, settings: Settings) -> frozenset[str]:
        """Return the test lines in the text that only stages read. The stages drop them."""
        stage_settings = {
            key: settings.get(key) for key in ("extra_corpora", "monolingual", "stages")
        }
        keys: set[str] = set()
        for key, name in find_input_paths(stage_settings):
            if key not in _STAGE_TEXT_KEYS:
                continue
            path = Path(name)
            for file_path in list_corpus_files(path, ("train.",)) if path.is_dir() else [path]:
                try:
                    keys.update(self._search_files([TextFile(file_path)]))
                except UserError:
                    continue  # the stage reads the file in its own encoding, or reports the error
        return frozenset(keys)
