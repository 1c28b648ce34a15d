"""`onmt_wr score` and its significance tests, compared with sacreBLEU and SciPy."""

import json
import math
import random
from pathlib import Path

import pytest
import toy
from sacrebleu import BLEU, CHRF
from sacrebleu.significance import PairedTest
from scipy.stats import ttest_ind

from onmt_wr.evaluation import analysis
from onmt_wr.evaluation.scoring import build_scorers
from onmt_wr.evaluation.significance import compare_with_baseline

REFERENCE = [f"{target} {target}" for _, target in toy.generate_pairs(150, 0, " ")]


def corrupt_reference(error_rate, seed):
    """Return the reference with each word replaced at random with probability `error_rate`."""
    generator = random.Random(seed)
    vocabulary = list(toy.WORDS.values())

    def corrupt_word(word):
        return generator.choice(vocabulary) if generator.random() < error_rate else word

    return [" ".join(map(corrupt_word, line.split())) for line in REFERENCE]


def run_score(*arguments):
    return json.loads(toy.run_cli("score", *arguments, "--format", "json"))


def compute_file_scores(reference, hypothesis, *flags):
    """Score one sentence through the command, and return the score under each metric."""
    toy.write_lines("ref", [reference])
    toy.write_lines("out", [hypothesis])
    scores = run_score("out", "--ref", "ref", *flags)["scores"]
    return {metric: results["out"]["mean"] for metric, results in scores.items()}


@pytest.fixture(scope="module")
def bleu_scorer():
    return build_scorers([REFERENCE], "zh", ["BLEU"])["BLEU"]


def compare_systems(scorer, error_rates_by_system):
    """Compare simulated systems, with one error rate per seed. The first is the baseline."""
    statistics = {}
    for system, error_rates in error_rates_by_system.items():
        statistics[system] = [
            scorer.compute_statistics(corrupt_reference(error_rate, f"{system}{seed}"))
            for seed, error_rate in enumerate(error_rates)
        ]
    return compare_with_baseline(scorer, statistics, next(iter(statistics)))


def test_scores_signatures_and_bootstrap_match_sacrebleu():
    spaced_files = {
        "ref": REFERENCE,
        "ref2": corrupt_reference(0.1, 9),
        "a": corrupt_reference(0.3, 1),
        "b": corrupt_reference(0.28, 2),
    }
    for name, lines in spaced_files.items():
        toy.write_lines(name, [line.replace(" ", "") for line in lines])
    actual = run_score("a", "b", "--ref", "ref", "ref2", "--metrics", "BLEU", "chrF")

    command = "sacrebleu ref ref2 -l id-zh -m bleu chrf -w 6 -i a"
    expected_results = json.loads(toy.run_command(*command.split()).stdout)
    for metric, expected in zip(["BLEU", "chrF"], expected_results, strict=True):
        assert actual["signatures"][metric] == expected["signature"]
        assert actual["scores"][metric]["a"]["mean"] == pytest.approx(expected["score"], abs=1e-5)

    references = [toy.read_lines("ref"), toy.read_lines("ref2")]
    metrics = {
        "BLEU": BLEU(tokenize="zh", references=references),
        "chrF": CHRF(references=references),
    }
    systems = [("a", toy.read_lines("a")), ("b", toy.read_lines("b"))]
    _, paired_results = PairedTest(systems, metrics, None, "bs")()
    for metric, sacrebleu_name in {"BLEU": "BLEU", "chrF": "chrF2"}.items():
        expected = paired_results[sacrebleu_name][1]
        actual_result = actual["scores"][metric]["b"]
        assert actual_result["interval"] == pytest.approx(expected.ci, abs=1e-3)
        assert actual_result["p_sacrebleu"] == pytest.approx(expected.p_value, abs=2e-3)


def test_chinese_words_are_counted_with_jieba():
    scores = compute_file_scores("我来到北京清华大学读书", "我来到北京清华大学")
    brevity_penalty = math.exp(1 - 5 / 4)
    assert scores["BLEU-jieba"] == pytest.approx(100 * brevity_penalty)
    assert analysis.compute_repetition_rate(["我们我们喜欢", "城市"], "zh") == 25


def test_multi_bleu_has_no_smoothing():
    flags = ["--metrics", "multi-bleu", "multi-bleu-moses"]
    scores = compute_file_scores("a b c d e .", "A b c d e.", *flags)
    assert scores["multi-bleu"] == 0  # No 4-gram matches.
    assert scores["multi-bleu-moses"] == pytest.approx(100 * (2 / 6) ** 0.25)


def test_lowercase_flag_ignores_case():
    scores = compute_file_scores("a b c d e .", "A b c d e.", "--lowercase")
    assert scores["BLEU"] == pytest.approx(100)


def test_byte_order_mark_and_line_endings_do_not_change_scores():
    reference = REFERENCE[:20]
    toy.write_lines("ref", reference)
    toy.write_lines("out", corrupt_reference(0.3, 1)[:20])
    Path("我的 ref").write_bytes(("\ufeff" + " \r\n".join(reference) + "\r\n\r\n").encode())
    assert run_score("out", "--ref", "我的 ref") == run_score("out", "--ref", "ref")


def test_unequal_line_counts_are_rejected():
    toy.write_lines("ref", REFERENCE)
    toy.write_lines("short", REFERENCE[1:])
    with pytest.raises(SystemExit, match="ref has 150 lines, short has 149 lines"):
        run_score("short", "--ref", "ref")


def test_gain_must_be_significant_over_sentences_and_seeds(bleu_scorer):
    error_rates = {
        "baseline": [0.3, 0.3, 0.3],
        "good": [0.1, 0.1, 0.1],
        "bad": [0.5, 0.5, 0.5],
        "high variance": [0.05, 0.3, 0.32],
        "single seed": [0.1],
    }
    results = compare_systems(bleu_scorer, error_rates)
    assert {system: result.verdict for system, result in results.items()} == {
        "baseline": "baseline",
        "good": "better",
        "bad": "worse",
        "high variance": "within noise",
        "single seed": "better (one seed)",
    }
    result = results["high variance"]
    assert result.p_sentences < 0.01
    welch_test = ttest_ind(result.scores, results["baseline"].scores, equal_var=False)
    assert result.p_seeds == pytest.approx(welch_test.pvalue)
    variance = sum((score - result.mean) ** 2 for score in result.scores) / 2
    assert result.deviation == pytest.approx(math.sqrt(variance))


def test_false_positive_rate_is_low_for_equivalent_systems(bleu_scorer):
    false_positive_count = 0
    for trial in range(20):
        results = compare_systems(bleu_scorer, {f"a{trial}": [0.3], f"b{trial}": [0.3]})
        if results[f"b{trial}"].p < 0.05:
            false_positive_count += 1
    assert false_positive_count <= 3


def test_identical_outputs_have_p_value_one():
    toy.write_lines("ref", REFERENCE)
    toy.write_lines("out", corrupt_reference(0.3, 1))
    command = "--ref ref --system a out --system b out --metrics BLEU"
    result = run_score(*command.split())["scores"]["BLEU"]["b"]
    assert result["p"] == 1
    assert result["verdict"] == "within noise"
