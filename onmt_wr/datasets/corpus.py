"""A parallel corpus, and the cache of its tokenized text."""

import logging
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import batched, takewhile
from pathlib import Path
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.config import adapter
from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.schema import SIDES
from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.overlap import HeldOutMatcher, Overlap, find_overlap
from onmt_wr.datasets.cache import PreparationCache
from onmt_wr.datasets.pair_file import PairFile, format_pairs, write_blocks
from onmt_wr.datasets.respelling import Respelling
from onmt_wr.datasets.token_table import TokenTable, index_pair_file
from onmt_wr.files import compute_digest
from onmt_wr.parallel import BATCH_SIZE
from onmt_wr.text.lines import read_aligned_lines
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.options import (
    disable_subword_sampling,
    find_path_options,
    get_transform_options,
)
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.selection import SUBWORD_TRANSFORMS, is_deterministic

logger = logging.getLogger("onmt")


class Corpus:
    """The sentence pairs of one corpus. Each list of transforms is applied once, and cached."""

    def __init__(self, config: CorpusConfig, cache_directory: str) -> None:
        self.config = config
        self.cache = PreparationCache(Path(cache_directory))
        self.name = config.name
        self.files = config.spec.files
        self.transforms = list(config.transforms)
        self.opt = adapter.build_transform_namespace(config)
        # These two describe the pairs after exclusion and respelling.
        self.digest = config.spec.digest
        self.size = config.spec.pair_count
        self.excluded_keys: frozenset[str] = frozenset()
        self.respellings: Sequence[Respelling] = ()

    @property
    def deterministic_prefix(self) -> list[str]:
        """The transforms that precede the first stochastic transform."""
        return list(takewhile(lambda name: is_deterministic(name, self.opt), self.transforms))

    @property
    def vocabulary_transforms(self) -> list[str]:
        """The transforms whose output the vocabulary counts: those that need no vocabulary."""
        return [name for name in self.transforms if not AVAILABLE_TRANSFORMS[name].require_vocab()]

    @property
    def base_transforms(self) -> list[str]:
        """The transforms that give the tokens of the corpus without any sampling."""
        return self.select_cacheable_transforms(self.vocabulary_transforms)

    def select_cacheable_transforms(self, transforms: Sequence[str]) -> list[str]:
        """Return the `transforms` that are deterministic when subword sampling is disabled."""
        return [
            name
            for name in transforms
            if name in SUBWORD_TRANSFORMS or is_deterministic(name, self.opt)
        ]

    def exclude_lines(self, keys: frozenset[str]) -> None:
        """Drop each pair that has a line whose `compute_overlap_key` is in `keys`."""
        if not keys:
            return
        self.excluded_keys |= keys
        self.digest = compute_digest([self.config.spec.digest, sorted(self.excluded_keys)])
        self.size = self.get_pair_file().count_pairs()

    def set_respellings(self, respellings: Sequence[Respelling]) -> None:
        """Set the source and target respelling. Call this after all calls of `exclude_lines`."""
        if any(respellings):
            self.respellings = respellings
            self.digest = compute_digest([self.digest, *map(str, respellings)])

    def should_keep_pair(self, pair: Sequence[str]) -> bool:
        """Return whether no side of `pair` is blank or excluded."""
        if not all(pair):
            return False
        return not self.excluded_keys or self.excluded_keys.isdisjoint(
            map(compute_overlap_key, pair)
        )

    def read_pairs(self) -> Iterator[tuple[str, str]]:
        return iter(self.get_pair_file())

    def get_pair_file(self) -> PairFile:
        """Return the untokenized (source, target) pairs, after exclusion and respelling."""
        spec_digest = self.config.spec.digest

        def write_normalized(path: Path) -> None:
            batches = batched(read_aligned_lines(self.files), BATCH_SIZE)
            write_blocks(path, map(format_pairs, batches))

        def write_modified(path: Path) -> None:
            write_blocks(path, normalized.map_batches(self._select_and_respell))

        normalized = PairFile(self.cache.get_file(spec_digest, "txt", write_normalized))
        if self.digest == spec_digest:
            return normalized
        return PairFile(self.cache.get_file(self.digest, "txt", write_modified))

    def find_overlap(self, held_out_keys: Set[str]) -> Overlap:
        """Search both sides for the sentences whose `compute_overlap_key` is in `held_out_keys`."""

        def search_corpus() -> tuple[list[str], int, list[str]]:
            search_batch = partial(find_overlap, matcher=HeldOutMatcher(held_out_keys))
            overlaps = list(self.get_pair_file().map_batches(search_batch))
            keys = {key for overlap in overlaps for key in overlap.keys}
            line_keys = {key for overlap in overlaps for key in overlap.line_keys}
            return sorted(keys), sum(overlap.pair_count for overlap in overlaps), sorted(line_keys)

        if not held_out_keys:
            return Overlap(frozenset(), 0, frozenset())
        cache_key = ["sentence overlap", self.digest, sorted(held_out_keys)]
        keys, pair_count, line_keys = self.cache.get_json(cache_key, search_corpus)
        return Overlap(frozenset(keys), pair_count, frozenset(line_keys))

    def count_pairs_before_filters(self) -> int:
        """Return the size of the corpus, including the pairs that `protect` adds."""
        transforms = self.deterministic_prefix
        if "protect" not in transforms:
            return self.size
        return self.read_tokenized_pairs(
            transforms[: transforms.index("protect") + 1]
        ).count_pairs()

    def describe_transforms(self, transforms: Sequence[str]) -> dict[str, Any]:
        """Return everything except the text that determines the output of `transforms`.

        The result is hashed into cache keys and `.origin` files, so it is a stored format.
        """
        options = get_transform_options(transforms, disable_subword_sampling(self.opt))
        for _, container, key in find_path_options(options):
            path = Path(container[key])
            container[key] = compute_digest(path.read_bytes()) if path.is_file() else False
        explicit_options = []
        if "clean" in transforms:
            # The defaults inside `clean` differ from the defaults of its options, so its output
            # depends on which options were set explicitly.
            explicit_options = sorted(self.config.explicit_keys & options.keys())
        return {
            "transforms": list(transforms),
            "shared": self.opt.share_vocab,
            "set": explicit_options,
            **options,
        }

    def get_cache_key(self, transforms: Sequence[str]) -> list[object]:
        """Return a value that identifies the text of the corpus after `transforms`."""
        return [self.digest, self.describe_transforms(transforms)]

    def read_tokenized_pairs(self, transforms: Sequence[str]) -> PairFile:
        """Return the pairs after `transforms`, with spaces between tokens."""
        write_file = partial(self._write_tokenized_pairs, transforms)
        return PairFile(self.cache.get_file(self.get_cache_key(transforms), "tsv", write_file))

    def read_token_tables(self) -> dict[str, TokenTable]:
        """Return each side after `base_transforms`."""
        arrays = self.cache.get_arrays(
            self.get_cache_key(self.base_transforms),
            lambda: index_pair_file(self.read_tokenized_pairs(self.base_transforms)),
        )
        return {side: TokenTable.from_arrays(arrays, side) for side in SIDES}

    def _select_and_respell(self, pairs: Iterable[tuple[str, str]]) -> bytes:
        pairs = filter(self.should_keep_pair, pairs)
        if self.respellings:
            respell_src, respell_tgt = self.respellings
            pairs = ((respell_src(src, tgt), respell_tgt(tgt, src)) for src, tgt in pairs)
        return format_pairs(pairs)

    def _is_cached(self, transforms: Sequence[str]) -> bool:
        return self.cache.get_path(self.get_cache_key(transforms), "tsv").exists()

    def _write_tokenized_pairs(self, transforms: Sequence[str], path: Path) -> None:
        """Continue from the longest prefix of `transforms` that is already cached."""
        if not transforms:
            with self.get_pair_file().path.open(encoding="utf-8", newline="\n") as file:
                blocks = map("".join, batched(file, BATCH_SIZE))
                write_blocks(path, (escape_control_tokens(block).encode() for block in blocks))
            return
        cached_count = len(transforms) - 1
        while cached_count > 0 and not self._is_cached(transforms[:cached_count]):
            cached_count -= 1
        input_file = self.read_tokenized_pairs(transforms[:cached_count])
        remaining = transforms[cached_count:]
        logger.info("Applying %s to corpus %s", ", ".join(remaining), self.name)
        pipeline = Pipeline(remaining, disable_subword_sampling(self.opt), self.name, training=True)

        def transform_batch(pairs: Iterable[Sequence[str]]) -> bytes:
            token_pairs = pipeline.transform_pairs(pairs)
            return format_pairs((" ".join(src), " ".join(tgt)) for src, tgt in token_pairs)

        write_blocks(path, input_file.map_batches(transform_batch))
