"""Reranking that demotes repetitive translations of short sources, such as words and titles."""

import re
from collections.abc import Iterable, Sequence

from onmt_wr.decoding.engine import Hypothesis, sort_by_score

_MAX_SOURCE_TOKENS = 8
# Affects only the rank of a hypothesis, not the score that is reported.
_REPETITION_PENALTY = 1.5
# A single character must occur three times, because a doubled one can be a word, such as 谢谢.
_REPETITION = re.compile(r" (\S\S+|\S+(?: \S+){1,7}) \1 | (\S) \2 \2 ")


def _has_repetition(tokenized_text: str) -> bool:
    return bool(_REPETITION.search(f" {tokenized_text} "))


def _compute_penalized_score(hypothesis: Hypothesis) -> float:
    if _has_repetition(hypothesis.text):
        return hypothesis.score - _REPETITION_PENALTY
    return hypothesis.score


def rank_with_repetition_penalty(
    hypotheses: Iterable[Hypothesis], source_tokens: Sequence[str]
) -> list[Hypothesis]:
    """Sort hypotheses best first. The penalty applies if the source is short and has no repeat."""
    if len(source_tokens) > _MAX_SOURCE_TOKENS or _has_repetition(" ".join(source_tokens)):
        return sort_by_score(hypotheses)
    return sorted(hypotheses, key=_compute_penalized_score, reverse=True)
