"""The statistics of a checkpoint that configure sentence splitting."""

from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from onmt_wr import checkpoints
from onmt_wr.text.languages import get_base_language
from onmt_wr.text.sentences import PeriodRules, find_sentence_starts

# A model translates paragraphs if at least this fraction of its training lines are paragraphs.
_MIN_PARAGRAPH_FRACTION = 0.2
_SENTENCE_COUNT_QUANTILE = 0.99


def compute_sentence_count_histogram(lines: Iterable[str], language: str | None) -> list[int]:
    """Return a histogram in which element `n` is the number of lines with `n` sentences."""
    sentence_counts = [len(find_sentence_starts(line, language)) for line in lines]
    return np.bincount(sentence_counts, minlength=2).tolist()


def infer_max_sentences(model_opt: Namespace) -> int:
    """Return the number of sentences that the model was trained to translate as one input."""
    histogram = checkpoints.get_extension_metadata(model_opt).get("sentence_counts")
    if not histogram:
        # Splitting lowers the quality of a paragraph model only slightly, whereas a sentence
        # model fails without it.
        return 1
    line_count = sum(histogram)
    paragraph_count = sum(histogram[2:])
    if paragraph_count < _MIN_PARAGRAPH_FRACTION * line_count:
        return 1
    return int(np.searchsorted(np.cumsum(histogram), _SENTENCE_COUNT_QUANTILE * line_count))


def get_period_rules(model_opt: Namespace, language: str | None) -> PeriodRules:
    """Return the rules that training learned for source text in `language`, if any."""
    rules_by_language = checkpoints.get_extension_metadata(model_opt).get("period_rules", {})
    return dict(rules_by_language.get(get_base_language(language), {}))
