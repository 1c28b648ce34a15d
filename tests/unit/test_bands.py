"""The band of a result, and the origin and confidence of a result that has several parts."""

import pytest

from onmt_wr.decoding.bands import Band, get_band
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.merging import merge_hypotheses


@pytest.mark.parametrize(
    ("origin", "confidence", "expected"),
    [
        (Origin.EXACT, None, Band.EXACT),
        (Origin.FUZZY, 0.7, Band.HIGH),
        (Origin.MACHINE, 0.4, Band.MEDIUM),
        (Origin.MACHINE, 0.0, Band.LOW),
        (Origin.MACHINE, None, Band.UNRATED),
    ],
)
def test_band_follows_origin_and_confidence(origin, confidence, expected):
    assert get_band(Hypothesis("a", 0.0, origin=origin, confidence=confidence)) is expected


def test_merged_result_has_the_weakest_values_of_its_nonblank_parts():
    parts = [
        Hypothesis("a", 0.0, origin=Origin.EXACT, confidence=1.0, similarity=1.0),
        Hypothesis("", 0.0),
        Hypothesis("b", -1.0, origin=Origin.FUZZY, confidence=0.6, similarity=0.8),
    ]
    merged = merge_hypotheses(parts, "a b", -1.0)
    assert (merged.origin, merged.confidence, merged.similarity) == (Origin.FUZZY, 0.6, 0.8)
