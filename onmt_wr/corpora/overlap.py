"""Detection of sentences that occur both in a training corpus and in a dev or test set."""

import glob
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import regex
from ahocorasick import Automaton

from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.text.lines import Row, TextFile

_TERMINATORS = regex.compile(r"[\p{Sentence_Terminal}…།]+")
# Short text recurs by chance. These are lengths of overlap keys in UTF-8, which vary less between
# scripts than lengths in characters.
_MIN_CONTAINED_BYTES = 6  # of a held-out line that is searched inside longer lines
_MIN_SENTENCE_BYTES = 12  # of one of the sentences of a held-out line
_MIN_UNDELIMITED_BYTES = 40  # of a sentence that is a leak even as a part of a longer one


class SentenceIndex:
    """The overlap keys of the sources and of the targets of some rows."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.source_keys: set[str] = set()
        self.target_keys: set[str] = set()
        for source, *targets in rows:
            self.source_keys.add(compute_overlap_key(source))
            self.target_keys.update(map(compute_overlap_key, targets))

    def contains_source(self, row: Row) -> bool:
        return compute_overlap_key(row[0]) in self.source_keys

    def contains_any_target(self, row: Row) -> bool:
        return any(compute_overlap_key(target) in self.target_keys for target in row[1:])


def _compute_piece_keys(line: str) -> list[str]:
    """Return the overlap key of the text between each two sentence terminators."""
    pieces = _TERMINATORS.split(line)
    return [compute_overlap_key(piece) for piece in pieces if any(map(str.isalnum, piece))]


def compute_sentence_keys(line: str) -> list[str]:
    """Return the overlap key of `line`, and then those of its sentences that are not short."""
    line_key = compute_overlap_key(line)
    sentence_keys = [
        key
        for key in _compute_piece_keys(line)
        if key != line_key and len(key.encode()) >= _MIN_SENTENCE_BYTES
    ]
    return [line_key, *sentence_keys]


def compute_held_out_keys(lines: Iterable[str]) -> set[str]:
    return {key for line in lines if line for key in compute_sentence_keys(line)}


class HeldOutMatcher:
    """Finds held-out sentences in a line, which may have other sentences too.

    A sentence is found if a boundary is on both sides of it: an end of the line, a sentence
    terminator, or another held-out sentence. A long sentence is found anywhere.
    """

    def __init__(self, held_out_keys: Set[str]) -> None:
        self._keys = held_out_keys
        self._automaton = Automaton()
        for key in held_out_keys:
            if len(key.encode()) >= _MIN_CONTAINED_BYTES:
                self._automaton.add_word(key, key)
        self._automaton.make_automaton()

    def find_keys(self, line: str) -> set[str]:
        """Return the keys of the held-out sentences in `line`."""
        line_key = compute_overlap_key(line)
        found_keys = {line_key} if line_key in self._keys else set()
        if len(self._automaton) == 0:  # an empty automaton cannot be searched
            return found_keys
        matches = [
            (last_index + 1 - len(key), last_index + 1, key)
            for last_index, key in self._automaton.iter(line_key)
        ]
        if not matches:
            return found_keys

        boundaries = {0, len(line_key), *accumulate(map(len, _compute_piece_keys(line)))}
        valid_starts = boundaries | {end for _, end, _ in matches}
        valid_ends = boundaries | {start for start, _, _ in matches}
        for start, end, key in matches:
            is_delimited = start in valid_starts and end in valid_ends
            if is_delimited or len(key.encode()) >= _MIN_UNDELIMITED_BYTES:
                found_keys.add(key)
        return found_keys

    def matches_any(self, lines: Iterable[str]) -> bool:
        return any(self.find_keys(line) for line in lines if line)


class Overlap(NamedTuple):
    keys: frozenset[str]  # The keys of the held-out sentences that occur in the corpus.
    pair_count: int  # The number of training pairs that contain a held-out sentence.
    line_keys: frozenset[str]  # The keys of the lines that contain one.


def find_overlap(pairs: Iterable[Sequence[str]], matcher: HeldOutMatcher) -> Overlap:
    """Search both sides of `pairs` for held-out sentences."""
    matched_keys: set[str] = set()
    line_keys: set[str] = set()
    pair_count = 0
    for pair in pairs:
        has_match = False
        for line in pair:
            found_keys = matcher.find_keys(line)
            if found_keys:
                has_match = True
                matched_keys.update(found_keys)
                line_keys.add(compute_overlap_key(line))
        if has_match:
            pair_count += 1
    return Overlap(frozenset(matched_keys), pair_count, frozenset(line_keys))


def find_sibling_test_files(file: TextFile) -> list[TextFile]:
    """Return the test files in the directory of `file` that have the same language suffix.

    For dev.zh, these can be test.zh, test.zh.2 and test_unseen.zh.
    """
    path = Path(file.path)
    if not path.suffix:
        return []
    pattern = f"test*{glob.escape(path.suffix)}"
    matches = [*path.parent.glob(pattern), *path.parent.glob(f"{pattern}.[0-9]")]
    return [replace(file, path=match) for match in sorted(matches) if match != path]


def _get_corpus_paths(entry: Mapping[str, object]) -> set[str]:
    return {str(entry.get("path_src")), str(entry.get("path_tgt"))}


def should_keep_overlap(entry: Mapping[str, object], main_entry: Mapping[str, object]) -> bool:
    """Return whether the corpus `entry` keeps its pairs that overlap a dev or test set.

    By default only the first training corpus, `main_entry`, keeps them, in either direction. The
    dev and test sets belong to that corpus, and a published split must not be changed.
    """
    if "keep_overlap" in entry:
        return bool(entry["keep_overlap"])
    if entry.get("own_split"):
        return False
    return _get_corpus_paths(entry) == _get_corpus_paths(main_entry)


def is_split_of_corpus(entry: Mapping[str, object], held_out_path: Path) -> bool:
    """Return whether a dev or test file belongs to `entry`, one of several corpus directories.

    Overlap between a corpus and its own dev or test file is kept.
    """
    if not entry.get("own_split"):
        return False
    corpus_directory = Path(str(entry.get("path_src"))).resolve().parent
    return held_out_path.resolve().parent == corpus_directory
