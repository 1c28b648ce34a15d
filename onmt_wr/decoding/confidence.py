"""The confidence of a translation: a linear estimate of its sentence chrF, from 0 to 1."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from rapidfuzz import fuzz, process

from onmt_wr.decoding.bands import MIN_HIGH_CONFIDENCE, MIN_MEDIUM_CONFIDENCE
from onmt_wr.decoding.engine import Example, Hypothesis, SearchStatistics, get_source_text
from onmt_wr.lexicon.table import Lexicon
from onmt_wr.lexicon.terms import split_into_terms
from onmt_wr.transforms.protection.spans import SpanKind

type Features = dict[str, float]  # by name; each is of the order of 1

# For a model without calibration, and the prior of a calibration.
DEFAULT_WEIGHTS = {
    "intercept": 0.0,
    "token_probability": 0.5,
    "character_probability": 0.2,
    "consensus": 0.15,
    "has_finding": -0.1,
    "is_copied_word": 0.3,
}
_NO_EVIDENCE = SearchStatistics(log_prob=-math.inf, token_count=1, consensus=0.0)
_CERTAINTY = SearchStatistics(log_prob=0.0, token_count=1, consensus=1.0)
_PRIOR_STRENGTH = 0.3  # the coefficient of ridge regression
_MAX_WARNED_CONFIDENCE = MIN_HIGH_CONFIDENCE - 0.01
_MAX_UNSUPPORTED_CONFIDENCE = MIN_MEDIUM_CONFIDENCE - 0.01
_CONSENSUS_TEMPERATURE = 2.0
_CHARACTERS_PER_TOKEN = 4
_ACCELERATOR_SPAN = 12  # the characters within reach of the n-grams of chrF around it
_COVERAGE_SCALE = 4.0  # about the range of a coverage


def add_search_statistics(
    hypotheses: list[Hypothesis], get_length_penalty: Callable[[int], float]
) -> list[Hypothesis]:
    """Describe the tokenized hypotheses of one example, while they have the model's scores."""
    # OpenNMT-py's length includes the start and end tokens.
    lengths = [hypothesis.text.count(" ") + 3 for hypothesis in hypotheses]
    log_probs = [
        hypothesis.score * get_length_penalty(length)
        for hypothesis, length in zip(hypotheses, lengths, strict=True)
    ]
    max_log_prob = max(log_probs)
    weights = [math.exp((value - max_log_prob) / _CONSENSUS_TEMPERATURE) for value in log_probs]
    texts = [hypothesis.text for hypothesis in hypotheses]
    consensuses = process.cdist(texts, texts, scorer=fuzz.ratio) @ weights / (100 * sum(weights))
    results = []
    for hypothesis, length, log_prob, consensus in zip(
        hypotheses, lengths, log_probs, consensuses.tolist(), strict=True
    ):
        statistics = SearchStatistics(min(0.0, log_prob), length, consensus)
        results.append(hypothesis._replace(statistics=statistics))
    return results


def compute_features(example: Example, hypothesis: Hypothesis, lexicon: Lexicon | None) -> Features:
    """Return the features of a checked, detokenized hypothesis. Their names are a stored format."""
    source = get_source_text(example)
    text = hypothesis.text
    # A translation that was assembled from parts has no statistics.
    statistics = hypothesis.statistics or _NO_EVIDENCE
    is_copied_word = False
    if "protected" in example and example["protected"].fixed_translation is not None:
        # The search was not used. A copied word may be a name, or only unknown to the model.
        is_copied_word = any(span.kind == SpanKind.WORD for span in example["analysis"].spans)
        statistics = _NO_EVIDENCE if is_copied_word else _CERTAINTY
    token_probability = math.exp(statistics.log_prob / statistics.token_count)
    has_accelerator = "analysis" in example and example["analysis"].accelerator is not None
    features = {
        "intercept": 1.0,
        "token_probability": token_probability,
        "character_probability": math.exp(
            statistics.log_prob / (1 + len(text) / _CHARACTERS_PER_TOKEN)
        ),
        "consensus": statistics.consensus,
        "has_finding": float(bool(hypothesis.findings)),
        "is_copied_word": float(is_copied_word),
        "source_similarity": fuzz.ratio(source, text) / 100,
        # The choice of an accelerator is arbitrary, and it matters more in a short text.
        "accelerator_share": has_accelerator / (1 + len(text) / _ACCELERATOR_SPAN),
        "match_similarity": hypothesis.similarity or 0.0,
    }
    if lexicon is None:
        return features
    source_terms = split_into_terms(source)
    terms = split_into_terms(text)
    fluency = lexicon.compute_fluency(terms)
    return features | {
        "source_coverage": lexicon.compute_source_coverage(source_terms, terms) / _COVERAGE_SCALE,
        "target_coverage": lexicon.compute_target_coverage(source_terms, terms) / _COVERAGE_SCALE,
        "typicality": lexicon.compute_typicality(source_terms, terms),
        "unknown_fraction": lexicon.compute_unknown_fraction(source_terms),
        "fluency": fluency,
        "fluent_probability": fluency * token_probability,
    }


def estimate_confidence(
    example: Example, hypothesis: Hypothesis, lexicon: Lexicon | None, weights: Mapping[str, float]
) -> float:
    """Return the confidence. A hypothesis with a warning is never in the high band."""
    features = compute_features(example, hypothesis, lexicon)
    weights = weights or DEFAULT_WEIGHTS
    estimate = sum(weights.get(name, 0.0) * value for name, value in features.items())
    max_confidence = _MAX_WARNED_CONFIDENCE if hypothesis.warnings else 1.0
    if example.get("warnings"):  # the source has an unknown script, or was cut at a length limit
        max_confidence = _MAX_UNSUPPORTED_CONFIDENCE
    return round(min(max_confidence, max(0.0, estimate)), 3)


def fit_confidence_weights(
    feature_rows: Sequence[Features], scores: Sequence[float]
) -> dict[str, float]:
    """Fit the weights to `scores` from 0 to 1. With few rows, they stay near the defaults."""
    names = list(feature_rows[0])
    matrix = np.array([[features[name] for name in names] for features in feature_rows])
    prior = np.array([DEFAULT_WEIGHTS.get(name, 0.0) for name in names])
    gram_matrix = matrix.T @ matrix + _PRIOR_STRENGTH * np.eye(len(names))
    weights = prior + np.linalg.solve(gram_matrix, matrix.T @ (scores - matrix @ prior))
    return dict(zip(names, weights.round(4).tolist(), strict=True))
