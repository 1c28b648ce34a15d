"""Degenerate output: its detection, the limits of `fit_length`, and its verdicts in a report."""

import random
import string
from types import SimpleNamespace

import pytest
import sacrebleu

from onmt_wr.evaluation.degeneration import OutputProfile, compute_output_profile
from onmt_wr.evaluation.scoring import build_scorers
from onmt_wr.experiments.variants import Variant
from onmt_wr.report import results as report_results
from onmt_wr.report import tables
from onmt_wr.report.settings import find_setting_differences
from onmt_wr.report.verdicts import format_verdict
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.training.best_model import BestModelSelector
from onmt_wr.training.early_stopping import EarlyStopping, mark_degenerate_scores
from onmt_wr.training.length_fitting import DevEvaluation, fit_eos_penalty


def generate_lines(seed):
    generator = random.Random(seed)
    lines = []
    for _ in range(12):
        words = ["".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(10)]
        lines.append(" ".join(words))
    return lines


REFERENCES = generate_lines(1)
UNRELATED = generate_lines(2)
LOOPING = [f"{line} {line}" for line in REFERENCES]
HALF_CORRECT = [line[:30] + other[30:] for line, other in zip(REFERENCES, UNRELATED, strict=True)]


@pytest.mark.parametrize(
    "line",
    ["ari " * 12, "kantake" * 6, "我们喜欢" * 6, "ฉันชอบ" * 5, "one two three four five six " * 2],
)
def test_loop_is_detected_in_any_script_and_with_any_period(line):
    (defect,) = compute_output_profile([[line]], [REFERENCES[:1]]).list_defects()[:1]
    assert defect.startswith("n-gram repetition")


def test_repetition_of_the_references_is_not_a_defect():
    assert not compute_output_profile([LOOPING], [LOOPING]).is_degenerate


@pytest.mark.parametrize(
    ("lines", "expected_defect"),
    [
        ([line[:11] for line in REFERENCES], "length ratio 0.20"),
        (list(map(" ".join, zip(REFERENCES, UNRELATED, strict=True))), "length ratio 2.00"),
        (REFERENCES[:1] * 12, "0.08 times as many distinct lines as the references"),
    ],
)
def test_length_and_constant_output_are_defects(lines, expected_defect):
    assert compute_output_profile([lines], [REFERENCES]).list_defects() == [expected_defect]


def test_length_ratio_averages_seeds_and_nonblank_references():
    references = [["ab", "abcd", ""], ["a b c d", "", " "]]
    seed_outputs = [["abc", "abcd", "ignored"], ["abcdef", "abcdefgh", "ignored"]]
    assert compute_output_profile(seed_outputs, references).length_ratio == 1.5


def build_evaluation(chrf, length_ratio, repetition):
    """Return an evaluation on two dev sets, of which the first is always within the limits."""
    profiles = {
        "first": OutputProfile(0.5, 0, 1, 1),
        "second": OutputProfile(length_ratio, repetition, 1, 1),
    }
    return DevEvaluation(mark_degenerate_scores({"chrF": chrf}, profiles.values()), profiles)


@pytest.mark.parametrize(
    ("length_ratios", "repetitions", "expected_penalty"),
    [
        ([0.7, 0.8, 0.9, 1.0], [0, 2, 6, 7], 1.5),
        ([0.9, 1.04, 1.1], [1, 1, 1], 0.75),
        ([1.2, 1.3], [1, 1], 0),
        ([0.5, 0.6], [14, 14], 0),
        ([0.9] * 9, [1] * 9, 6),
    ],
)
def test_length_fitting_stops_at_a_limit_although_chrf_improves(
    length_ratios, repetitions, expected_penalty
):
    def evaluate_penalty(penalty):
        index = round(penalty / 0.75)
        return build_evaluation(20 + penalty, length_ratios[index], repetitions[index])

    assert fit_eos_penalty(evaluate_penalty, "chrF").penalty == expected_penalty


@pytest.mark.parametrize(
    ("starting_repetition", "trained_repetition", "expected_model"),
    [(40, 2, None), (2, 2, "starting model"), (40, 40, "starting model")],
)
def test_degenerate_starting_model_does_not_replace_fine_tuned_model(
    monkeypatch, starting_repetition, trained_repetition, expected_model
):
    monkeypatch.setattr(BestModelSelector, "_load_weights", lambda *_: "starting model")
    early_stopping = SimpleNamespace(
        starting_step=0, ranking_criterion="chrF", ranks_by_step=False, history={0: {}}
    )
    validator = SimpleNamespace(
        load_weights=lambda _: None,
        evaluate_translations=lambda _: build_evaluation(25, 1, starting_repetition),
    )
    checkpoint_manager = SimpleNamespace(directory=RunDirectory("run/model"))
    selector = BestModelSelector(checkpoint_manager, early_stopping, validator, None)
    trained_evaluation = build_evaluation(22, 1, trained_repetition)
    model = selector._load_starting_model_if_best(validator, {}, trained_evaluation)
    assert model == expected_model


@pytest.mark.parametrize(
    ("criterion", "looping_scores", "normal_scores", "expected_best_step"),
    [
        ("chrF", {"chrF": 25}, {"chrF": 20}, 2),
        ("BLEU", {"BLEU": 1, "chrF": 25}, {"BLEU": 0.5, "chrF": 20}, 2),
        ("BLEU", {"BLEU": 21, "chrF": 50}, {"BLEU": 18, "chrF": 40}, 2),
        ("TER", {"TER": 60}, {"TER": 70}, 2),
        ("BLEU", {"BLEU": 21, "chrF": 50}, {"BLEU": 1, "chrF": 9}, 1),  # almost untrained
        ("ppl", {"ppl": 5, "chrF": 25}, {"ppl": 6, "chrF": 20}, 1),
    ],
)
def test_degenerate_checkpoint_ranks_by_half_its_score(
    criterion, looping_scores, normal_scores, expected_best_step
):
    history = {
        step: mark_degenerate_scores(scores, [compute_output_profile([lines], [REFERENCES])])
        for step, scores, lines in [(1, looping_scores, LOOPING), (2, normal_scores, UNRELATED)]
    }
    early_stopping = EarlyStopping(SimpleNamespace(early_stopping_criteria=[criterion]), history)
    assert early_stopping.rank_steps()[0] == expected_best_step


def test_chrf_plus_plus_is_a_default_metric_and_matches_sacrebleu():
    scorer = build_scorers([REFERENCES], "en")["chrF++"]
    score = scorer.compute_score(scorer.compute_statistics(HALF_CORRECT).sum(axis=0))
    expected = sacrebleu.corpus_chrf(HALF_CORRECT, [REFERENCES], word_order=2).score
    assert score == pytest.approx(expected)


@pytest.fixture
def build_results(monkeypatch):
    """Return a function that scores mock cells. The first system is the baseline."""

    def score_outputs(outputs, sources=UNRELATED):
        monkeypatch.setattr(
            report_results, "read_stored_test_set", lambda _: (sources, [REFERENCES])
        )
        monkeypatch.setattr(report_results, "_read_output", lambda cell, *_: outputs[cell.system])
        cells = [
            SimpleNamespace(pair="es-en", system=system, seed=1, get_test_directory=str)
            for system in outputs
        ]
        corpus = {"name": "toy", "catalogued": False, "tests": {"test": {"size": 12, "seen": 0}}}
        experiment = SimpleNamespace(
            baseline=cells[0].system,
            corpora={"es-en": corpus},
            spec=SimpleNamespace(metrics=["chrF"], lowercase=False, published={}),
        )
        test = report_results._score_test_set(experiment, cells, "test", warmup_systems=set())
        return {
            "verdict": format_verdict([test], experiment.baseline, ["done"]),
            "tests": [test],
            "published_means": {"es-en": {}},
            "cells": [{"system": system} for system in outputs],
        }

    return score_outputs


@pytest.mark.parametrize(
    ("outputs", "expected_verdict", "expected_summary"),
    [
        ({"a": HALF_CORRECT, "b": LOOPING}, "no verdict: degenerate output", "no verdict between"),
        (
            {"a": LOOPING, "b": HALF_CORRECT},
            "no verdict: the baseline's output is degenerate",
            "no verdict between",
        ),
        ({"a": REFERENCES, "b": LOOPING}, "worse (one seed)", "b loses to a"),
        ({"a": LOOPING, "b": REFERENCES}, "better (one seed)", "b beats a"),
        (
            {"a": UNRELATED, "b": HALF_CORRECT, "c": LOOPING},
            "better (one seed)",
            "b, the best of the others, beats a",
        ),
    ],
)
def test_degenerate_output_can_lose_but_cannot_win(
    build_results, outputs, expected_verdict, expected_summary
):
    results = build_results(outputs)
    assert results["tests"][0]["scores"]["chrF"]["b"]["verdict"] == expected_verdict
    assert expected_summary in results["verdict"]
    assert "Degenerate output: " in results["verdict"]


def test_tables_have_source_copy_and_length_ratio_and_no_degenerate_best_score(build_results):
    results = build_results({"a": HALF_CORRECT, "b": LOOPING}, sources=REFERENCES)
    assert results["verdict"].endswith("a copy of the source on es-en (100.0 chrF).")

    table = tables.build_test_set_table(results, results["tests"][0])
    length_column = table.header.index("Length ratio")
    assert [row[length_column] for row in table.rows] == ["1.00", "2.00", "1.00"]
    assert table.rows[2][:3] == ["Copy of the source", "", "100.00"]
    assert (table.best_cells, table.verdicts) == ({(0, 2)}, {})
    assert table.note.startswith("The output of b is degenerate: n-gram repetition")

    overview = tables.build_overview_table(results)
    assert overview.best_cells == {(0, 1)}
    assert overview.rows[1][1].endswith("(degenerate)")
    assert overview.rows[2] == ["Copy of the source", "100.00"]


def test_setting_table_has_only_differences_and_is_shared_by_pairs():
    differences = {}
    for pair in ("es-en", "es-de"):
        common_settings = {"corpus": pair, "optim": "muon"}
        joint_options = {"joint_settings": {"corpus": []}, "finish_settings": {"train_steps": 200}}
        variants = [
            Variant(pair, "a", "a", {}, common_settings | {"dropout": [0.1], "run_folder": "a"}),
            Variant(pair, "b", "b", {}, common_settings | {"dropout": [0.3]}, **joint_options),
        ]
        differences[pair] = find_setting_differences(variants)
    (table,) = tables.build_setting_tables({"setting_differences": differences})
    assert table.header == ["Setting", "a", "b"]
    assert table.rows == [
        ["dropout", "[0.1]", "[0.3]"],
        ["finish.train_steps", "not set", "200"],
        ["joint", "not set", "true"],
    ]
