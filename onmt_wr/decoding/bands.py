"""The bands into which summaries and reports group translations."""

from enum import StrEnum

from onmt_wr.decoding.engine import Hypothesis, Origin

MIN_HIGH_CONFIDENCE = 0.7
MIN_MEDIUM_CONFIDENCE = 0.4


class Band(StrEnum):
    """The members are in the order in which a summary lists them."""

    EXACT = "exact"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"
    UNRATED = "unrated"


def get_band(hypothesis: Hypothesis) -> Band:
    """Return `Band.EXACT` for an approved translation, or else the band of the confidence."""
    if hypothesis.origin is Origin.EXACT:
        return Band.EXACT
    if hypothesis.confidence is None:
        return Band.UNRATED
    if hypothesis.confidence >= MIN_HIGH_CONFIDENCE:
        return Band.HIGH
    if hypothesis.confidence >= MIN_MEDIUM_CONFIDENCE:
        return Band.MEDIUM
    return Band.LOW
