"""Length limits of sources and translations."""

import math
from dataclasses import dataclass

import numpy as np

from onmt_wr.datasets.packing import MAX_POSITIONS

MAX_SOURCE_TOKENS = 1_000
# Checked before MAX_SOURCE_TOKENS, because tokenizing a very long line is slow.
MAX_SOURCE_CHARACTERS = 20_000
# For checkpoints that do not store a length ratio.
DEFAULT_LENGTH_RATIO = 4.0
# The default of `max_length` in OpenNMT-py.
OPENNMT_MAX_LENGTH = 250
# Source lengths are rounded up to a multiple of this before the ratio is applied.
LENGTH_BUCKET_WIDTH = 4
_LENGTH_MARGIN_TOKENS = 10


def fit_length_ratio(src_lengths: np.ndarray, tgt_lengths: np.ndarray) -> float:
    """Return a length ratio whose limit covers 99.9% of the training targets."""
    required_ratios = (tgt_lengths - _LENGTH_MARGIN_TOKENS) / src_lengths
    quantile_ratio = np.quantile(required_ratios, 0.999, method="higher")
    # Short targets fit in the margin under any ratio, so the quantile can be too low for longer
    # sources than the corpus has.
    min_ratio = 1.5 * tgt_lengths.sum() / src_lengths.sum()
    return round(float(max(quantile_ratio, min_ratio)), 3)


@dataclass
class OutputLengthLimit:
    """Maps the length of a source to the maximum length of its translation, both in tokens."""

    ratio: float  # 0 means that only `max_length` applies
    max_length: int = MAX_POSITIONS - 1
    min_length: int = 0  # of a translation; the limit of a short source must exceed it

    def __call__(self, src_length: int) -> int:
        if not self.ratio:
            return self.max_length
        # Rounding lets similar sources share a batch with one limit. A limit taken from the batch
        # would make a translation depend on the other lines.
        rounded_length = math.ceil(src_length / LENGTH_BUCKET_WIDTH) * LENGTH_BUCKET_WIDTH
        ratio_length = math.ceil(self.ratio * rounded_length)
        limit = max(ratio_length, self.min_length) + _LENGTH_MARGIN_TOKENS
        return min(limit, self.max_length)
