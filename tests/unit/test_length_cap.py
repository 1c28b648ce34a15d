"""The limit on a translation's length."""

import numpy as np

from onmt_wr.decoding.lengths import OutputLengthLimit, fit_length_ratio


def test_ratio_is_fitted_to_source_and_target_lengths():
    assert fit_length_ratio(np.array([10, 10, 5]), np.array([10, 10, 60])) == 10
    assert fit_length_ratio(np.array([2, 2]), np.array([4, 4])) == 3


def test_cap_grows_with_source_length_up_to_max_length():
    length_cap = OutputLengthLimit(2.5)
    assert [length_cap(source_length) for source_length in (1, 4, 5)] == [20, 20, 30]
    assert OutputLengthLimit(2.5, 12)(9) == 12


def test_min_length_raises_only_caps_below_it():
    length_cap = OutputLengthLimit(2, min_length=30)
    assert [length_cap(source_length) for source_length in (4, 40)] == [40, 90]
    assert OutputLengthLimit(0, max_length=250, min_length=1)(60) == 250
