"""Counting tokens, and reading and writing vocabulary files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path

from onmt_wr.datasets.corpus import Corpus
from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, write_lines
from onmt_wr.text.lines import TextFile
from onmt_wr.transforms.base import SIDES
from onmt_wr.transforms.pipeline import Pipeline

_TOKEN_AND_NUMBER_PATTERN = re.compile(r"(?P<token>.*?)[ \t]+(?P<number>-?\d[\d.e+-]*)")
_PAIRS_PER_CHUNK = 50_000


def read_vocabulary(path: StrPath, min_count: int = 0) -> list[str]:
    """Return the distinct tokens of a vocabulary file, in order.

    Each line has one token: alone, or followed by a count or a SentencePiece score. `min_count`
    applies only to a file with counts.
    """
    lines = [
        unicodedata.normalize("NFC", line).strip(" \t\r\n")
        for line in TextFile(path).read_raw_lines()
    ]
    lines = [line for line in lines if line]
    if not lines:
        raise UserError(f"the vocabulary {path} is empty")
    matches = [match for match in map(_TOKEN_AND_NUMBER_PATTERN.fullmatch, lines) if match]
    has_numbers = len(matches) > len(lines) / 2
    if not has_numbers:
        tokens = lines
    elif all(match["number"].isdigit() for match in matches):
        tokens = [match["token"] for match in matches if int(match["number"]) >= min_count]
    else:
        tokens = [match["token"] for match in matches]
    return list(dict.fromkeys(tokens))


def write_vocabulary(path: Path, counts: Counter[str]) -> None:
    """Write `token<TAB>count` lines, the most frequent token first."""
    write_lines(path, (f"{token}\t{count}" for token, count in counts.most_common()))


def count_tokens(
    corpora: Sequence[Corpus], max_pairs: int | None = None
) -> dict[str, Counter[str]]:
    """Return the token counts of each side, over the first `max_pairs` pairs of each corpus."""
    counts: dict[str, Counter[str]] = {side: Counter() for side in SIDES}
    for corpus in corpora:
        tables = corpus.read_token_tables()
        for side in SIDES:
            counts[side].update(tables[side].count_tokens(max_pairs))
        # Stochastic transforms produce additional token types.
        pair_count = len(tables["src"].lengths)
        max_sampled_pairs = None if max_pairs is None else max(0, max_pairs - pair_count)
        for src_tokens, tgt_tokens in islice(_sample_token_pairs(corpus), max_sampled_pairs):
            counts["src"].update(src_tokens)
            counts["tgt"].update(tgt_tokens)
    return counts


def _sample_token_pairs(corpus: Corpus) -> Iterator[Sequence[list[str]]]:
    """Yield the corpus after its stochastic transforms, or nothing if it has none."""
    prefix = corpus.deterministic_prefix
    stochastic_transforms = corpus.vocabulary_transforms[len(prefix) :]
    if stochastic_transforms:
        pipeline = Pipeline(stochastic_transforms, corpus.opt, corpus.name, training=True)
        for chunk in batched(corpus.read_tokenized_pairs(prefix), _PAIRS_PER_CHUNK):
            yield from pipeline.transform_pairs_with_seed(chunk, seed=1)
