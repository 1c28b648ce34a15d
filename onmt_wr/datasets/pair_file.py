"""A cached file of `source<TAB>target` lines, in which no side is empty."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from onmt_wr.config.schema import SIDES
from onmt_wr.parallel import map_batches


def format_pairs(pairs: Iterable[Sequence[str]]) -> bytes:
    """Return the lines of a `PairFile`. A pair with an empty side is omitted."""
    return "".join(f"{src}\t{tgt}\n" for src, tgt in pairs if src and tgt).encode()


def write_blocks(path: Path, blocks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(blocks)


def _parse_pair(line: bytes) -> tuple[str, str]:
    src, tgt = line[:-1].split(b"\t")
    return src.decode(), tgt.decode()


@dataclass(frozen=True)
class PairFile:
    """Decoding takes most of the time of reading, so each method decodes only what it returns."""

    path: Path

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return map(_parse_pair, self._read_encoded_lines())

    def count_pairs(self) -> int:
        return sum(1 for _ in self._read_encoded_lines())

    def read_side(self, side: str) -> Iterator[str]:
        side_index = SIDES.index(side)
        for line in self._read_encoded_lines():
            yield line[:-1].split(b"\t")[side_index].decode()

    def sample_pairs(self, max_count: int, stride: int) -> Iterator[tuple[str, str]]:
        """Read every `stride`-th pair, from the start of the file."""
        return map(_parse_pair, islice(self._read_encoded_lines(), 0, max_count * stride, stride))

    def map_batches[Result](
        self, function: Callable[[list[tuple[str, str]]], Result]
    ) -> Iterator[Result]:
        """Yield `function(pairs)` for consecutive batches, which are processed on all cores."""
        return map_batches(
            lambda lines: function(list(map(_parse_pair, lines))), self._read_encoded_lines()
        )

    def _read_encoded_lines(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from file
