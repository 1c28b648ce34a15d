"""The typed description of one corpus of a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from immutabledict import immutabledict

from onmt_wr.text.lines import Row, TextFile, read_aligned_lines

PATH_KEYS = ("path_src", "path_tgt", "path_txt", "path_align")

# Settings that describe a side's text or its tokenization, and so follow that text when a corpus
# is reversed. Others, such as src_prefix and wr_src_prob, apply to the encoder or the decoder.
_TEXT_SETTING_PATTERN = re.compile(
    r"path_(src|tgt)"
    r"|(src|tgt)_(lang|encoding|seq_length|subword_\w+|onmttok_kwargs|vocab_threshold)"
)
_OPPOSITE_SIDES = {"src": "tgt", "tgt": "src"}


class Direction(NamedTuple):
    src: str
    tgt: str

    def __str__(self) -> str:
        return f"{self.src}-{self.tgt}"

    def reverse(self) -> "Direction":
        return Direction(self.tgt, self.src)


def reverse_entry(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry of `data` for the same text with source and target exchanged."""
    reversed_entry = {}
    for key, value in entry.items():
        if _TEXT_SETTING_PATTERN.fullmatch(key):
            key = "_".join(_OPPOSITE_SIDES.get(part, part) for part in key.split("_"))
        reversed_entry[key] = value
    return reversed_entry


@dataclass(frozen=True)
class CorpusSpec:
    """An entry of `data`, with the results of scanning its files.

    `files` is empty if the text has not been scanned: for a language model, for a corpus that a
    later stage writes, and for a corpus that is known only from a checkpoint.
    """

    name: str
    entry: Mapping[str, Any]  # paths and per-corpus settings, as `data` and checkpoints store them
    files: tuple[TextFile, ...] = ()
    digest: str = ""  # of the pairs, independent of paths and encodings
    pair_count: int = 0
    byte_count: int = 0  # of both sides in UTF-8

    @property
    def is_dev(self) -> bool:
        return self.entry.get("dev", self.name == "valid")

    @property
    def weight(self) -> float:
        return self.entry.get("weight", 1)

    @property
    def is_used_for_training(self) -> bool:
        return self.weight > 0 and not self.is_dev

    @property
    def is_replayed(self) -> bool:
        """Whether this is original training text of the model that the run fine-tunes."""
        return self.replay_age > 0

    @property
    def replay_age(self) -> int:
        """The number of fine-tuning runs since this text was new. Older checkpoints store True."""
        return int(self.entry.get("replayed", 0))

    @property
    def is_reviewed(self) -> bool:
        """Whether this is a part of the corrections, which replaces a requested corpus."""
        return self.has_corrections and not self.is_replayed

    @property
    def has_corrections(self) -> bool:
        """Whether this is a part of the corrections of this run, or of an earlier one."""
        return self.entry.get("reviewed", False)

    @property
    def is_requested(self) -> bool:
        """Whether the user named this corpus, and fine-tuning did not add it."""
        return not (self.is_replayed or self.is_reviewed)

    @property
    def direction(self) -> Direction:
        """The languages in the entry, which must have both."""
        return Direction(self.entry["src_lang"], self.entry["tgt_lang"])

    def with_settings(self, **settings: Any) -> Self:
        """Return a copy whose entry has `settings` added or replaced."""
        return replace(self, entry=immutabledict({**self.entry, **settings}))

    def reverse(self) -> Self:
        """Return the corpus in the opposite direction. Its digest is unset until a scan."""
        entry = immutabledict(reverse_entry(self.entry))
        return replace(self, entry=entry, files=self.files[::-1], digest="")

    def read_pairs(self) -> Iterator[Row]:
        """Yield the pairs in which neither side is blank."""
        return (pair for pair in read_aligned_lines(self.files) if all(pair))


def select_active_corpora(corpora: Sequence[CorpusSpec]) -> list[CorpusSpec]:
    """Omit the requested corpora that a reviewed corpus with the same text replaces."""
    reviewed_digests = {corpus.digest for corpus in corpora if corpus.is_reviewed}
    return [
        corpus
        for corpus in corpora
        if not (corpus.is_requested and corpus.digest in reviewed_digests)
    ]
