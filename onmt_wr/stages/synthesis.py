"""The work of a `TranslateStage`: sampling its input, and writing a synthetic corpus."""

import logging
import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from onmt_wr.corpora.cached_translation import TranslationEngine, translate_with_cache
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.corpora.monolingual import is_long_line, split_long_line, split_long_sentence
from onmt_wr.corpora.overlap import HeldOutMatcher, compute_held_out_keys
from onmt_wr.files import compute_digest, write_lines
from onmt_wr.stages.graph import TranslateStage
from onmt_wr.stages.recombination import recombine_lines
from onmt_wr.text.lines import Row, TextFile, read_aligned_lines

logger = logging.getLogger("onmt")


def _read_input_rows(stage: TranslateStage, encodings: Mapping[str, str]) -> Iterator[Row]:
    """Yield (line to translate, line to keep). A long monolingual line gives its sentences."""
    for paths in stage.inputs:
        files = [TextFile(path, encodings.get(path, "utf-8")) for path in paths]
        split_count = 0
        dropped_count = 0
        for row in filter(all, read_aligned_lines(files)):
            if files[0] == files[1]:
                if is_long_line(row[0]):
                    split_count += 1
                for sentence in split_long_line(row[0], stage.source_language):
                    yield sentence, sentence
            elif len(row[0]) <= CleaningOptions.max_characters:
                yield row
            else:
                dropped_count += 1
        if split_count:
            logger.info("%s long lines of %s are split", f"{split_count:,}", files[0])
        if dropped_count:
            logger.warning(
                "%s lines of %s have over %d characters, and are not translated",
                f"{dropped_count:,}",
                files[0],
                CleaningOptions.max_characters,
            )


def _split_long_sentences(rows: Iterable[Row], language: str) -> Iterator[Row]:
    for source, kept_line in rows:
        if source == kept_line:
            yield from ((segment, segment) for segment in split_long_sentence(source, language))
        else:
            yield source, kept_line


def _sample_reservoir(rows: Iterable[Row], size: int, generator: random.Random) -> list[Row]:
    sample: list[Row] = []
    for row_index, row in enumerate(rows):
        if row_index < size:
            sample.append(row)
            continue
        sample_index = generator.randrange(row_index + 1)
        if sample_index < size:
            sample[sample_index] = row
    return sample


def _remove_held_out(rows: list[Row], matcher: HeldOutMatcher) -> list[Row]:
    return [row for row in rows if not matcher.matches_any(set(row))]


def sample_input_rows(
    stage: TranslateStage, held_out_lines: Iterable[str], encodings: Mapping[str, str]
) -> list[Row]:
    """Return up to `max_lines` distinct rows, shuffled so that any prefix is a uniform sample.

    Rows with a sentence of `held_out_lines` are excluded, since they would leak it.
    `encodings` gives the encoding of each path that is not UTF-8.
    """
    generator = random.Random(0)
    sample = _sample_reservoir(_read_input_rows(stage, encodings), stage.max_lines, generator)
    distinct_rows = list(dict.fromkeys(sample))
    matcher = HeldOutMatcher(compute_held_out_keys(held_out_lines))
    rows = _remove_held_out(distinct_rows, matcher)
    if len(rows) < len(distinct_rows):
        excluded_count = len(distinct_rows) - len(rows)
        logger.info("%s lines are in a dev or test set, and are excluded", f"{excluded_count:,}")
    # This follows the check, because a part of a held-out sentence would not be recognized.
    rows = list(islice(_split_long_sentences(rows, stage.source_language), stage.max_lines))
    if stage.recombination_factor:
        max_count = min(stage.max_lines, stage.recombination_factor * len(rows))
        lines = recombine_lines([source for source, _ in rows], max_count)
        rows = _remove_held_out([(line, line) for line in lines], matcher)
    generator.shuffle(rows)
    return rows


def write_synthetic_corpus(
    stage: TranslateStage,
    rows: list[Row],
    engine: TranslationEngine,
    output_directory: Path,
    cache_directory: Path,
    budget_seconds: float,
) -> int:
    """Translate `rows`, write a corpus directory, and return its number of pairs.

    A `budget_seconds` of 0 means no limit.
    """
    cache_key = compute_digest([engine.name, stage.source_language, stage.target_language])
    cache_path = cache_directory / f"{cache_key}.jsonl"
    translations = translate_with_cache(
        [source for source, _ in rows], engine, cache_path, budget_seconds
    )
    pairs: list[Row] = [
        (translations[source], kept_line) for source, kept_line in rows if source in translations
    ]
    if len(pairs) < len(rows):
        logger.info("time_budget allowed %s of the %s lines", f"{len(pairs):,}", f"{len(rows):,}")
    pairs, _ = CleaningOptions().filter_rows(pairs)
    if not pairs:
        paths = " and ".join(item.source_path for item in stage.inputs)
        logger.warning("No translation of %s is usable, so the run continues without it", paths)
        return 0
    write_lines(output_directory / f"train.{stage.target_language}", (pair[0] for pair in pairs))
    write_lines(output_directory / f"train.{stage.kept_language}", (pair[1] for pair in pairs))
    return len(pairs)
