"""Scoring of an experiment's translations into the contents of results.json."""

from collections import defaultdict
from collections.abc import Sequence, Set
from statistics import mean
from typing import Any

import numpy as np

from onmt_wr.errors import UserError
from onmt_wr.evaluation import analysis
from onmt_wr.evaluation.degeneration import compute_output_profile
from onmt_wr.evaluation.metrics import resolve_scoring_language
from onmt_wr.evaluation.scoring import Scorer, build_scorers, split_words
from onmt_wr.evaluation.significance import METHOD_DESCRIPTION, compare_with_baseline
from onmt_wr.experiments.cells import Cell
from onmt_wr.experiments.experiment import Experiment
from onmt_wr.experiments.held_out import read_stored_test_set
from onmt_wr.report.settings import find_setting_differences
from onmt_wr.report.training_statistics import has_ended_in_warmup, summarize_training
from onmt_wr.report.verdicts import WARMUP_VERDICT, format_verdict
from onmt_wr.text.languages import parse_pair
from onmt_wr.text.lines import TextFile

Results = dict[str, Any]
_RESULTS_FORMAT = 1
_CASE_COUNT = 8
_MAX_CASE_WEIGHT = 20  # in reference words, so that the longest sentences do not dominate


def _describe_cell(cell: Cell) -> dict[str, Any]:
    return {
        **cell.read_metadata(),
        "pair": cell.pair,
        "system": cell.system,
        "family": cell.variant.family,
        "axes": cell.variant.axes,
        "seed": cell.seed,
        "status": cell.read_status(),
        "folder": str(cell.directory.relative_to(cell.root)),
        **summarize_training(cell),
    }


def get_published_scores(experiment: Experiment, pair: str, test_name: str) -> dict[str, float]:
    """Return the paper's scores, if they are for exactly this corpus and test set."""
    published = experiment.spec.published.get(pair, {})
    corpus = experiment.corpora[pair]
    is_same_corpus = corpus["catalogued"] and published.get("corpus") == corpus["name"]
    if is_same_corpus and published.get("test") == test_name:
        return published["scores"]
    return {}


def _read_output(cell: Cell, test_name: str, expected_line_count: int) -> list[str]:
    path = cell.get_output_path(test_name)
    lines = list(TextFile(path))
    if len(lines) != expected_line_count:
        raise UserError(
            f"{path} has {len(lines)} lines, not {expected_line_count}; delete it and run again"
        )
    return lines


def _compare_systems(
    scorer: Any,
    statistics: dict[str, list[Any]],
    baseline: str,
    warmup_systems: Set[str],
    degenerate_systems: Set[str],
) -> dict[str, Any]:
    """Return each system's result. A run that ended in its warm-up supports no verdict."""
    results = {
        name: result.to_dict()
        for name, result in compare_with_baseline(
            scorer, statistics, baseline, degenerate_systems
        ).items()
    }
    for name, result in results.items():
        if name in warmup_systems:
            result.update(p=None, verdict=WARMUP_VERDICT)
        elif baseline in warmup_systems:
            result.update(p=None, verdict="no verdict: the baseline ended in its warm-up")
    return results


def _score_source_copy(
    scorers: dict[str, Scorer], sources: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """Score the sources as if they were translations. This takes no part in significance tests."""
    scores = {}
    for metric, scorer in scorers.items():
        scores[metric] = scorer.compute_score(scorer.compute_statistics(sources).sum(axis=0))
    length_ratio = compute_output_profile([sources], references).length_ratio
    return {"scores": scores, "length_ratio": length_ratio}


def _select_case_indices(
    scorer: Any, statistics: dict[str, list[Any]], references: Sequence[str], language: str
) -> Sequence[int]:
    """Return the lines on which the systems' first seeds differ most, or else the first lines."""
    first_seed_statistics = {name: runs[0] for name, runs in statistics.items()}
    weights = np.array(
        [min(_MAX_CASE_WEIGHT, len(split_words(line, language))) for line in references]
    )
    indices = analysis.select_most_different_sentences(
        scorer, first_seed_statistics, weights, _CASE_COUNT
    )
    return indices or range(min(_CASE_COUNT, len(references)))


def _score_test_set(
    experiment: Experiment, cells: Sequence[Cell], test_name: str, warmup_systems: Set[str]
) -> dict[str, Any]:
    """Score the finished `cells`, which are all of one pair."""
    pair = cells[0].pair
    sources, references = read_stored_test_set(cells[0].get_test_directory(test_name))
    outputs: dict[str, list[list[str]]] = defaultdict(list)  # by system, one for each seed
    seeds: dict[str, list[int]] = defaultdict(list)
    for cell in cells:
        outputs[cell.system].append(_read_output(cell, test_name, len(sources)))
        seeds[cell.system].append(cell.seed)
    profiles = {name: compute_output_profile(runs, references) for name, runs in outputs.items()}
    degenerate_systems = {name for name, profile in profiles.items() if profile.is_degenerate}

    src_code, tgt_code = parse_pair(pair)
    src_lang = resolve_scoring_language(src_code, sources)
    tgt_lang = resolve_scoring_language(tgt_code, references[0])
    scorers = build_scorers(
        references, tgt_lang, experiment.spec.metrics, experiment.spec.lowercase
    )
    statistics = {}  # by metric and system, one for each seed
    scores = {}
    for metric, scorer in scorers.items():
        statistics[metric] = {
            name: [scorer.compute_statistics(lines) for lines in runs]
            for name, runs in outputs.items()
        }
        scores[metric] = _compare_systems(
            scorer, statistics[metric], experiment.baseline, warmup_systems, degenerate_systems
        )

    main_metric = next(iter(scorers))
    # BLEU is zero for most single sentences.
    sentence_metric = "chrF" if "chrF" in scorers else main_metric
    case_indices = _select_case_indices(
        scorers[sentence_metric], statistics[sentence_metric], references[0], tgt_lang
    )
    cases = [
        {
            "line": index + 1,
            "source": sources[index],
            "reference": references[0][index],
            "outputs": {
                name: analysis.mark_repetitions(runs[0][index], tgt_lang)
                for name, runs in outputs.items()
            },
        }
        for index in case_indices
    ]
    return {
        **experiment.corpora[pair]["tests"][test_name],
        "pair": pair,
        "test": test_name,
        "corpus": experiment.corpora[pair]["name"],
        "seeds": seeds,
        "signatures": {metric: scorer.signature for metric, scorer in scorers.items()},
        "scores": scores,
        "source_copy": _score_source_copy(scorers, sources, references),
        "profiles": {name: profile.to_dict() for name, profile in profiles.items()},
        "published": get_published_scores(experiment, pair, test_name),
        "by_length": analysis.score_by_source_length(
            sources, src_lang, scorers[main_metric], statistics[main_metric]
        ),
        "repetition": {
            name: mean(analysis.compute_repetition_rate(lines, tgt_lang) for lines in runs)
            for name, runs in outputs.items()
        },
        "reference_repetition": analysis.compute_repetition_rate(references[0], tgt_lang),
        "cases": cases,
    }


def collect_results(experiment: Experiment) -> Results:
    finished_cells = [cell for cell in experiment.cells if cell.read_status() == "done"]
    tests: list[dict[str, Any]] = []
    for pair, corpus in experiment.corpora.items():
        pair_cells = [cell for cell in finished_cells if cell.pair == pair]
        if not pair_cells:
            continue
        warmup_systems = {cell.system for cell in pair_cells if has_ended_in_warmup(cell)}
        for name in corpus["tests"]:
            tests.append(_score_test_set(experiment, pair_cells, name, warmup_systems))
    setting_differences = {}
    for pair in experiment.corpora:
        variants = [cell.variant for cell in experiment.cells if cell.pair == pair]
        setting_differences[pair] = find_setting_differences(variants)
    cells = [_describe_cell(cell) for cell in experiment.cells]
    return {
        "format": _RESULTS_FORMAT,
        "title": experiment.spec.title,
        "verdict": format_verdict(tests, experiment.baseline, [cell["status"] for cell in cells]),
        "baseline": experiment.baseline,
        "method": METHOD_DESCRIPTION,
        "tests": tests,
        "published_means": {
            pair: get_published_scores(experiment, pair, "mean") for pair in experiment.corpora
        },
        "setting_differences": setting_differences,
        "cells": cells,
    }
