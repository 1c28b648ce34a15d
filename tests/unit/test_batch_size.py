"""Splitting examples into batches."""

import numpy as np
import pytest

from onmt_wr.datasets.batching import BatchSize


@pytest.mark.parametrize("seed", range(10))
def test_batches_contain_each_example_once_and_respect_token_limit(seed):
    generator = np.random.default_rng(seed)
    example_count = generator.integers(1, 500)
    lengths = generator.integers(1, 60, (example_count, 2))
    token_limit = int(generator.integers(30, 900))

    batches = BatchSize(token_limit, by_tokens=True).split_into_batches(lengths)

    assert sorted(np.concatenate(batches)) == list(range(example_count))
    for indices in batches:
        assert len(indices) == 1 or len(indices) * lengths[indices].max() <= token_limit
