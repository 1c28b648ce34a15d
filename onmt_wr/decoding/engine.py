"""The interface that all decoders implement, and the batching that they share."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.findings import Finding

# The dictionary that OpenNMT-py's transforms process. "src" holds the source tokens.
type Example = dict[str, Any]


class Origin(StrEnum):
    """What produced a translation. The members are in ascending order of the model's part in it."""

    EXACT = "exact"  # the approved translation of a memory
    FUZZY = "fuzzy"  # the model, guided by similar pairs of a memory
    MACHINE = "machine"  # the model alone


class SearchStatistics(NamedTuple):
    """What the search shows about a hypothesis, before any rescoring."""

    log_prob: float  # the sum over its tokens
    token_count: int
    consensus: float  # from 0 to 1: its expected similarity to the hypotheses of the search


class Hypothesis(NamedTuple):
    """One translation. The journal of `onmt_translate` stores the fields in this order."""

    text: str
    score: float
    is_truncated: bool = False  # reached the maximum length without an end-of-sentence token
    alignment: str | None = None
    warnings: Sequence[str] = ()  # each is logged after a prefix such as "Line 7: "
    findings: Sequence[Finding] = ()  # of the output check; each also has a warning
    origin: Origin = Origin.MACHINE
    confidence: float | None = None  # from 0 to 1; None if there is no estimate
    similarity: float | None = None  # from 0 to 1, of the closest source in a memory
    statistics: SearchStatistics | None = None  # an input of the confidence


class Engine(Protocol):
    """A decoder that maps source tokens to target tokens."""

    def translate(self, examples: list[Example], max_lengths: list[int]) -> list[list[Hypothesis]]:
        """Return the n-best list of each example, with texts of space-separated tokens.

        For an example with "is_repairable", further hypotheses of the beam may follow.
        """
        ...


def get_source_text(example: Example) -> str:
    """Return the source of an example, as normalized for the model."""
    return example["analysis"].line if "analysis" in example else example["text"]


def sort_by_score(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    """Return the hypotheses in descending order of score. Ties keep their order."""
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


def create_batches(
    examples: Sequence[Example], config: DecodingConfig, max_lengths: Sequence[int] | None = None
) -> list[list[int]]:
    """Group the indices of `examples` into batches, in descending order of source length.

    If `max_lengths` is given, all examples of a batch have the same maximum output length.
    """
    source_lengths = [len(example["src"]) for example in examples]

    def can_append(batch: list[int], index: int) -> bool:
        longest_index = batch[0]
        if max_lengths is not None and max_lengths[longest_index] != max_lengths[index]:
            return False
        size_per_example = source_lengths[longest_index] if config.batch_type == "tokens" else 1
        return (len(batch) + 1) * size_per_example <= config.batch_size

    batches: list[list[int]] = []
    for index in sorted(range(len(examples)), key=lambda index: -source_lengths[index]):
        if batches and can_append(batches[-1], index):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
