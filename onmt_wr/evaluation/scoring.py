"""Sentence-level metric statistics, from which any subset of a test set can be scored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU

from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.evaluation.metrics import build_metric, resolve_scoring_language
from onmt_wr.text.chinese_segmentation import segment_with_jieba

METRIC_NAMES = ("BLEU", "chrF", "chrF++", "BLEU-jieba", "multi-bleu", "multi-bleu-moses")


def split_words(text: str, language: str) -> list[str]:
    """Split `text` into words: with jieba if `language` is "zh", otherwise at white space."""
    return segment_with_jieba(text) if language == "zh" else text.split()


class Scorer:
    """A sacreBLEU metric that is bound to the references of one test set.

    `pretokenize` is applied to references and hypotheses before the metric's own tokenizer, and
    `signature_suffix` records it in the signature.
    """

    def __init__(
        self,
        metric: Any,
        references: Sequence[Sequence[str]],
        pretokenize: Callable[[str], str] = str,
        signature_suffix: str = "",
    ) -> None:
        self._metric = metric
        self._pretokenize = pretokenize
        tokenized_references = [list(map(pretokenize, lines)) for lines in references]
        metric._ref_cache = metric._cache_references(tokenized_references)
        self.signature = f"{metric.get_signature()}{signature_suffix}"

    def compute_statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """Return the metric's sufficient statistics, with shape [sentences, statistics]."""
        tokenized_hypotheses = list(map(self._pretokenize, hypotheses))
        statistics = self._metric._extract_corpus_statistics(tokenized_hypotheses, None)
        return np.array(statistics, np.float64)

    def compute_score(self, summed_statistics: np.ndarray) -> float:
        """Score a set of sentences from the sum of their statistics, with shape [statistics]."""
        return self._metric._compute_score_from_stats(summed_statistics.tolist()).score

    def compute_row_scores(self, statistics: np.ndarray) -> list[float]:
        """Score each row of an array with shape [rows, statistics]."""
        return [self.compute_score(row) for row in statistics]


def _pretokenize_with_jieba(text: str) -> str:
    return " ".join(segment_with_jieba(text))


def _create_moses_pretokenizer(language: str) -> Callable[[str], str]:
    from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(language or "en")
    return lambda text: tokenizer.tokenize(text, return_str=True, escape=False)


def _build_scorer(
    name: str, references: Sequence[Sequence[str]], language: str, lowercase: bool
) -> Scorer:
    if name not in METRIC_NAMES:
        raise UserError(format_unknown_name_error("metric", name, METRIC_NAMES))
    if name in ("BLEU", "chrF", "chrF++"):
        return Scorer(build_metric(name, None, language, lowercase), references)

    # The multi-bleu metrics reproduce multi-bleu.perl, which has no smoothing.
    smoothing = "exp" if name == "BLEU-jieba" else "none"
    metric = BLEU(lowercase=lowercase, force=True, tokenize="none", smooth_method=smoothing)
    if name == "BLEU-jieba":
        return Scorer(metric, references, _pretokenize_with_jieba, "|words:jieba")
    if name == "multi-bleu-moses":
        return Scorer(metric, references, _create_moses_pretokenizer(language), "|words:moses")
    return Scorer(metric, references)


def build_scorers(
    references: Sequence[Sequence[str]],
    language: str | None,
    metric_names: Sequence[str] = (),
    lowercase: bool = False,
) -> dict[str, Scorer]:
    """Return a scorer for each metric. `references` has one list of lines per reference.

    The default metrics are BLEU, chrF and chrF++, and for Chinese also BLEU-jieba.
    """
    if not any(any(lines) for lines in references):
        raise UserError("the references are empty")
    language = resolve_scoring_language(language, references[0])
    if not metric_names:
        metric_names = ["BLEU", "chrF"]
        if language == "zh":
            metric_names.append("BLEU-jieba")
        metric_names.append("chrF++")
    return {name: _build_scorer(name, references, language, lowercase) for name in metric_names}
