"""The lexicon, negation markers, coverage rescoring and the confidence, with a mock search."""

import math
import random
from argparse import Namespace
from types import SimpleNamespace

import pytest
import toy

from onmt_wr.decoding.confidence import (
    DEFAULT_WEIGHTS,
    add_search_statistics,
    estimate_confidence,
    fit_confidence_weights,
)
from onmt_wr.decoding.coverage import CoverageSearch
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Hypothesis, SearchStatistics
from onmt_wr.decoding.fitted import FittedParameters, add_fitted_parameters, read_fitted_parameters
from onmt_wr.lexicon.negation import NegationMarkers, learn_negation_markers
from onmt_wr.lexicon.table import Lexicon, learn_lexicon
from onmt_wr.lexicon.terms import split_into_terms
from onmt_wr.transforms.protection.spans import Span, SpanKind

LEXICON = Lexicon(
    source_given_target={"delet": {"lösch": 0.99}, "layer": {"ebene": 0.49}},
    target_given_source={"lösch": {"delet": 0.99}, "ebene": {"layer": 0.99}},
    target_bigrams=frozenset(),
)
NEGATION = NegationMarkers((" not ",), (" nicht ",))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Delete 3 La_yers!", ["delet", "layer"]),
        ("Pinselgröße", ["pinse", "größe"]),
        ("删除GIMP图层", ["删", "除", "gimp", "图", "层"]),
        ("ไม่มี", ["ไม่", "ม่ม", "่มี"]),
        ("1 + 2", []),
    ],
)
def test_text_is_split_into_terms(text, expected):
    assert split_into_terms(text) == expected


def test_coverage_is_the_mean_log_probability_of_the_best_counterparts():
    source = ["delet", "layer", "gimp", "all"]
    coverage = LEXICON.compute_source_coverage(source, ["gimp", "ebene", "lösch"])
    assert coverage == pytest.approx((0 + math.log(0.5) + 0 + math.log(0.01)) / 4)
    assert LEXICON.compute_target_coverage(source, ["ebene", "neu"]) == math.log(0.01) / 2


def test_learned_lexicon_explains_each_word_by_its_translation():
    lexicon = learn_lexicon(toy.generate_pairs(100))
    for word, translation in toy.WORDS.items():
        coverages = {
            other: lexicon.compute_source_coverage(split_into_terms(word), list(other))
            for other in toy.WORDS.values()
        }
        assert max(coverages, key=coverages.get) == translation
    assert learn_lexicon([("1", "2")]) is None


def test_merged_lexicon_has_the_higher_probability_of_each_pair():
    other = Lexicon({"layer": {"ebene": 0.1, "schic": 0.8}}, {}, frozenset([7]))
    merged = LEXICON.merge_with(other)
    assert merged.source_given_target["layer"] == {"schic": 0.8, "ebene": 0.49}
    assert merged.source_given_target["delet"] == {"lösch": 0.99}


def test_negative_affix_is_learned_from_the_other_language():
    verbs = {"read": "oku", "walk": "yürü", "play": "oyna", "sleep": "uyu", "wait": "bekle"}
    pairs = [(f"do {verb}", f"{stem}yor") for verb, stem in verbs.items()] * 2
    pairs += [(f"do not {verb}", f"{stem}muyor") for verb, stem in verbs.items()]
    forward = learn_negation_markers(pairs, "en-GB", "qaa")
    assert forward.is_negation_lost("Don’t talk", "Konuşuyor")
    assert not forward.is_negation_lost("Do _not talk", "Konuşmuyor")
    assert not forward.is_negation_lost("Do note", "Konuşuyor")
    backward = learn_negation_markers([pair[::-1] for pair in pairs], "qaa", "en")
    assert backward.is_negation_lost("Konuşmuyor", "Do talk")
    assert learn_negation_markers(pairs, "qaa", "qab") == NegationMarkers()


def test_negator_that_the_references_drop_is_not_a_marker():
    pairs = [("no doubt", "sicher")] * 3 + [("not here", "nicht hier")]
    markers = learn_negation_markers(pairs, "en", "de")
    assert not markers.is_source_negated("no doubt")
    assert markers.is_source_negated("not there")


def search_with_coverage(source, weight, scores_by_text, negated_scores_by_text=None):
    def search(examples):
        is_constrained = "required_token_ids" in examples[0]
        if is_constrained:
            assert list(examples[0]["required_token_ids"]) == [1]
        scores = negated_scores_by_text if is_constrained else scores_by_text
        return [[Hypothesis(text, score) for text, score in scores.items()]]

    coverage_search = CoverageSearch(
        lambda text, _: text, ["Ebene", "nicht"], 5, 1, LEXICON, NEGATION, weight
    )
    (hypotheses,) = coverage_search.search_examples([{"text": source, "src": [source]}], search)
    return hypotheses[0]


@pytest.mark.parametrize(
    ("weight", "expected_text", "expected_score"),
    [(0, "löschen", -0.2), (0.3, "Ebene löschen", -0.5 + 0.3 * math.log(0.5) / 2)],
)
def test_coverage_prefers_the_complete_translation(weight, expected_text, expected_score):
    best = search_with_coverage("Delete layer", weight, {"löschen": -0.2, "Ebene löschen": -0.5})
    assert (best.text, best.score) == (expected_text, pytest.approx(expected_score))


@pytest.mark.parametrize(
    ("negated_score", "expected"), [(-0.9, "nicht löschen"), (-5.0, "löschen")]
)
def test_lost_negation_is_restored_unless_the_result_is_improbable(negated_score, expected):
    negated = {"nicht löschen": negated_score}
    assert search_with_coverage("Do not delete", 0, {"löschen": -0.2}, negated).text == expected


def test_statistics_undo_the_length_penalty_and_weight_the_consensus():
    hypotheses = [Hypothesis("a b", -0.5), Hypothesis("c", (-2 - 2 * math.log(3)) / 3)]
    first, _ = add_search_statistics(hypotheses, float)
    assert first.statistics == pytest.approx((-2.0, 4, 0.75))


def test_confidence_is_bounded_and_a_warning_keeps_it_below_the_high_band():
    hypothesis = Hypothesis("Ebene", 0.0, statistics=SearchStatistics(2 * math.log(0.5), 2, 1.0))

    def estimate(hypothesis, **weights):
        return estimate_confidence({"text": "Layer"}, hypothesis, LEXICON, weights)

    assert estimate(hypothesis, token_probability=0.4, typicality=0.5) == 0.695
    assert estimate(hypothesis, intercept=2) == 1
    assert estimate(hypothesis, intercept=-1) == 0
    assert estimate(hypothesis._replace(warnings=["a"]), intercept=2) == 0.69
    unsupported_example = {"text": "Слой", "warnings": ["unknown script"]}
    assert estimate_confidence(unsupported_example, hypothesis, None, {"intercept": 2}) == 0.39


@pytest.mark.parametrize(
    ("text", "kind", "expected"), [("Tamu", SpanKind.WORD, 0.3), ("12", SpanKind.NUMBER, 0.85)]
)
def test_copied_word_has_a_lower_confidence_than_a_copied_number(text, kind, expected):
    example = {
        "protected": SimpleNamespace(fixed_translation=text),
        "analysis": SimpleNamespace(line=text, spans=[Span(0, 2, kind, text)], accelerator=None),
    }
    assert estimate_confidence(example, Hypothesis(text, -0.1), None, {}) == expected


def test_calibration_recovers_the_weights_and_keeps_the_prior_of_an_unseen_feature():
    generator = random.Random(0)
    rows = [
        {"intercept": 1.0, "fluency": generator.random(), "has_finding": 0.0} for _ in range(400)
    ]
    weights = fit_confidence_weights(rows, [0.2 + 0.6 * row["fluency"] for row in rows])
    expected = {"intercept": 0.2, "fluency": 0.6, "has_finding": DEFAULT_WEIGHTS["has_finding"]}
    assert weights == pytest.approx(expected, abs=0.01)


def test_each_direction_reads_its_own_parameters():
    corpora = [{"entry": {"tgt_lang": language}} for language in ("de", "fr")]
    model_opt = Namespace(src_lang="en", tgt_lang="de", onmt_wr={"corpora": corpora})
    fitted = FittedParameters(LEXICON, NEGATION, 0.3, {"intercept": 0.1})
    fitted_opt = add_fitted_parameters(model_opt, Direction("en", "fr"), fitted)
    assert read_fitted_parameters(fitted_opt, Direction("en", "fr")) == fitted
    assert read_fitted_parameters(fitted_opt, Direction("en", "de")) == FittedParameters()
    assert read_fitted_parameters(model_opt, Direction("en", "fr")) == FittedParameters()
