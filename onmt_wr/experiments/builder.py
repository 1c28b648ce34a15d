"""Construction of an `Experiment` from its file, with cell directories named by fingerprint."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.parsing import request
from onmt_wr.corpora import corpus_directory
from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.experiments.cells import Cell
from onmt_wr.experiments.corpora import fetch_missing_corpora
from onmt_wr.experiments.experiment import Experiment
from onmt_wr.experiments.held_out import HeldOutOverlap, HeldOutSet, OverlapFinder, read_test_sets
from onmt_wr.experiments.memories import prepare_memory
from onmt_wr.experiments.spec import ExperimentOverrides, ExperimentSpec, read_experiment_spec
from onmt_wr.experiments.variants import Variant, expand_variants
from onmt_wr.files import compute_digest
from onmt_wr.runs import legacy_keys
from onmt_wr.runs.fingerprint import compute_fingerprint, normalize_overrides
from onmt_wr.runs.run_spec import RunSpec, compute_file_digests, parse_run_spec

_KEY_LENGTH = 10


def _is_corpus_present(variant: Variant) -> bool:
    return Path(variant.settings.get("corpus") or ".").is_dir()


class _CellBuilder:
    """Reads the corpora and test sets of an experiment, each once, and builds its cells."""

    def __init__(self, root: Path, spec: ExperimentSpec, variants: Sequence[Variant]) -> None:
        self.root = root
        self.variants = variants
        self.scanner = CorpusScanner()
        self.test_sets: dict[str, dict[str, HeldOutSet]] = {}  # by pair, from its first system
        for variant in variants:
            if variant.pair not in self.test_sets:
                self.test_sets[variant.pair] = read_test_sets(spec, variant)
        self._overlap_finders: dict[tuple[str, ...], OverlapFinder] = {}
        self._legacy_data_hashes: dict[tuple[str, str], dict[str, str]] = {}  # by pair and system

    def _parse_spec(self, settings: Settings) -> RunSpec | None:
        """Return None for invalid settings. The cell then fails alone, and logs the error."""
        try:
            training_request = request("train", {"skip_empty_level": "silent"}, settings)
            return parse_run_spec(training_request, self.scanner)
        except Exception:  # a user module may raise anything
            return None

    def _get_overlap_finder(self, pairs: tuple[str, ...]) -> OverlapFinder:
        if pairs not in self._overlap_finders:
            test_keys: set[str] = set()
            for pair in pairs:
                for test_set in self.test_sets[pair].values():
                    test_keys.update(test_set.overlap_keys)
            self._overlap_finders[pairs] = OverlapFinder(test_keys)
        return self._overlap_finders[pairs]

    def _find_pair_overlap(self, variant: Variant) -> HeldOutOverlap:
        run_spec = self._parse_spec(variant.pair_settings)
        if run_spec is None:
            return HeldOutOverlap()
        return self._get_overlap_finder((variant.pair,)).search_corpora(run_spec.corpora)

    def describe_pair(self, pair: str) -> dict[str, Any]:
        """Return the pair's entry of `Experiment.corpora`."""
        variants = [variant for variant in self.variants if variant.pair == pair]
        overlaps = {variant.system: self._find_pair_overlap(variant) for variant in variants}
        tests = {}
        for name, test_set in self.test_sets[pair].items():
            seen_counts = {}
            dropped_counts = {}
            for system, overlap in overlaps.items():
                seen_counts[system] = test_set.count_rows_in(overlap.kept)
                dropped_counts[system] = test_set.count_rows_in(overlap.dropped)
            tests[name] = {
                "key": test_set.key,
                "size": len(test_set.rows),
                "seen": max(seen_counts.values()),
                "seen_by": seen_counts,
                "dropped_by": dropped_counts,
            }
        directory = Path(variants[0].settings.get("corpus") or "")
        catalogue_name = corpus_directory.read_metadata(directory).get("name")
        return {
            "name": catalogue_name or directory.name,
            "catalogued": bool(catalogue_name),
            "tests": tests,
        }

    def _find_excluded_lines(self, variant: Variant, run_spec: RunSpec) -> frozenset[str]:
        """Return the test lines that training removes. Only these tie a model to its test sets."""
        pairs: tuple[str, ...] = (variant.pair,)
        if variant.joint_settings is not None:
            pairs = tuple(other.pair for other in self.variants if other.system == variant.system)
        finder = self._get_overlap_finder(pairs)
        dropped = finder.search_corpora(run_spec.corpora).dropped
        return dropped | finder.search_stage_inputs(run_spec.settings)

    def _find_legacy_training_key(self, cell: Cell) -> str | None:
        directories = list(cell.training_parent_directory.glob("*"))
        if not directories:
            return None
        variant_key = (cell.pair, cell.system)
        if variant_key not in self._legacy_data_hashes:  # they are the same for every seed
            dropped = (
                frozenset() if cell.is_joint else self._find_pair_overlap(cell.variant).dropped
            )
            self._legacy_data_hashes[variant_key] = legacy_keys.compute_legacy_data_hashes(
                cell.training_settings, dropped
            )
        data_hashes = self._legacy_data_hashes[variant_key]
        return legacy_keys.find_legacy_cell_key(directories, cell.training_settings, data_hashes)

    def resolve_memory(self, variant: Variant, dry_run: bool) -> Variant:
        """Replace the variant's `memory`, if any, by a copy that has no dev or test lines."""
        if not variant.settings.get("memory"):
            return variant
        run_spec = self._parse_spec(variant.pair_settings)
        corpora = run_spec.corpora if run_spec else ()
        test_sets = self.test_sets[variant.pair].values()
        directory = prepare_memory(variant, corpora, test_sets, self.root, dry_run)
        return replace(variant, settings=variant.settings | {"memory": str(directory)})

    def build_cells(self, variant: Variant, seeds: Sequence[int]) -> list[Cell]:
        test_keys = {name: test_set.key for name, test_set in self.test_sets[variant.pair].items()}
        run_spec = self._parse_spec(variant.training_settings)
        if run_spec is None:
            return [_build_unparsed_cell(variant, seed, self.root, test_keys) for seed in seeds]
        data_digests = {corpus.name: corpus.digest for corpus in run_spec.corpora}
        data_digests.update(thaw(run_spec.file_digests))
        excluded_lines = self._find_excluded_lines(variant, run_spec)
        cells = []
        for seed in seeds:
            settings = run_spec.with_settings(seed=seed).settings
            fingerprint = compute_fingerprint(
                settings, run_spec.corpora, run_spec.file_digests, excluded_lines
            )
            training_key = fingerprint.digest[:_KEY_LENGTH]
            cell = Cell(variant, seed, self.root, test_keys, data_digests, training_key)
            if not cell.training_run.path.exists():
                cell = replace(
                    cell, training_key=self._find_legacy_training_key(cell) or training_key
                )
            cells.append(replace(cell, key=_choose_cell_key(cell)))
        return cells


def _choose_cell_key(cell: Cell) -> str:
    """Return the training key, combined with the settings of any finish stage."""
    finish_settings = cell.variant.finish_settings
    if finish_settings is None:
        return cell.training_key
    legacy_key = legacy_keys.compute_legacy_finish_key(cell.training_key, finish_settings)
    if replace(cell, key=legacy_key).directory.exists():
        return legacy_key
    file_digests = thaw(compute_file_digests(finish_settings))
    digest = compute_digest([cell.training_key, normalize_overrides(finish_settings), file_digests])
    return digest[:_KEY_LENGTH]


def _build_unparsed_cell(
    variant: Variant, seed: int, root: Path, test_keys: dict[str, str]
) -> Cell:
    """Return a cell whose settings are invalid here, or whose corpus has not been fetched.

    Its worker may still succeed, if two systems' modules register the same name. So the key covers
    the untyped settings and the input files.
    """
    cell = Cell(variant, seed, root, test_keys, data_digests={})
    try:
        data_hashes = legacy_keys.compute_legacy_data_hashes(cell.training_settings, frozenset())
    except UserError:
        data_hashes = {}
    training_key = legacy_keys.compute_legacy_cell_key(cell.training_settings, data_hashes)
    cell = replace(cell, data_digests=data_hashes, training_key=training_key)
    return replace(cell, key=_choose_cell_key(cell))


def build_experiment(
    path: Path, overrides: ExperimentOverrides, root: Path, dry_run: bool = False
) -> Experiment:
    """Expand an experiment file into cells under `root`. A dry run fetches and writes nothing."""
    spec = read_experiment_spec(path, overrides)
    variants = expand_variants(path, spec, overrides)
    system_names = [variant.system for variant in variants]
    if spec.baseline is not None and spec.baseline not in system_names:
        if not overrides.systems:
            raise UserError(format_unknown_name_error("baseline", spec.baseline, system_names))
        spec = replace(spec, baseline=None)
    if not dry_run:
        for variant in variants:
            fetch_missing_corpora(variant.settings, variant.pair, overrides.local_source_paths)

    builder = _CellBuilder(
        root, spec, [variant for variant in variants if _is_corpus_present(variant)]
    )
    corpora = {pair: builder.describe_pair(pair) for pair in builder.test_sets}
    if not dry_run:
        for test_sets in builder.test_sets.values():
            for test_set in test_sets.values():
                test_set.save(root)

    cells = []
    for variant in variants:
        if _is_corpus_present(variant):
            cells.extend(builder.build_cells(builder.resolve_memory(variant, dry_run), spec.seeds))
        else:
            test_keys = {"test": "not fetched"}
            cells.extend(
                _build_unparsed_cell(variant, seed, root, test_keys) for seed in spec.seeds
            )
    # Every system runs with its first seed before any runs with the second.
    cells.sort(key=lambda cell: spec.seeds.index(cell.seed))
    return Experiment(root, spec, cells, corpora)
