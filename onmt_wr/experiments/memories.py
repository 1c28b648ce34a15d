"""The memory of an experiment's system, from which all dev and test lines are removed."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from onmt_wr.config.frozen import as_list
from onmt_wr.corpora import corpus_directory
from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.errors import UserError
from onmt_wr.experiments.held_out import HeldOutSet
from onmt_wr.experiments.variants import Variant
from onmt_wr.memory.reading import group_memory_paths, read_entries
from onmt_wr.text.languages import parse_pair
from onmt_wr.text.lines import Row, compute_text_digest, normalize_text

logger = logging.getLogger("onmt")


def prepare_memory(
    variant: Variant,
    corpora: Sequence[CorpusSpec],
    test_sets: Iterable[HeldOutSet],
    root: Path,
    dry_run: bool,
) -> Path:
    """Copy the variant's memories without held-out lines, and return the new corpus directory.

    The directory is named by its text, so a changed memory gives new translation files.
    """
    dev_sets = [HeldOutSet(list(corpus.read_pairs())) for corpus in corpora if corpus.is_dev]
    held_out_keys: set[str] = set()
    for held_out_set in (*dev_sets, *test_sets):
        held_out_keys.update(held_out_set.overlap_keys)

    all_rows = _read_memory_rows(variant)
    rows = [row for row in all_rows if held_out_keys.isdisjoint(map(compute_overlap_key, row))]
    label = f"system {variant.system}, {variant.pair}"
    if not rows:
        raise UserError(f"{label}: memory has no pairs other than dev and test lines")
    if len(rows) < len(all_rows):
        logger.warning(
            f"{label}: removed {len(all_rows) - len(rows):,} of {len(all_rows):,} pairs from "
            "memory, because they have a dev or test line"
        )

    directory = root / "memories" / f"{variant.pair}.{compute_text_digest(rows)}"
    if not dry_run and not directory.exists():
        corpus_directory.write_corpus(directory, {"train": rows}, parse_pair(variant.pair), {})
    return directory


def _read_memory_rows(variant: Variant) -> list[Row]:
    languages = parse_pair(variant.pair)
    paths = [
        str(path).replace("{pair}", variant.pair) for path in as_list(variant.settings["memory"])
    ]
    rows: list[Row] = []
    for group in group_memory_paths(paths, languages):
        for entry in read_entries(group, languages):
            rows.append((normalize_text(entry.source), normalize_text(entry.target)))
    return rows
