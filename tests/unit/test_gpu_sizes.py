"""The batch shapes and automatic sizes that are chosen for a GPU."""

import numpy as np

from onmt_wr.config import auto
from onmt_wr.config.options import get_command_options
from onmt_wr.datasets.packing import Example
from onmt_wr.training import cuda_graphs


def test_graph_sizes_are_few_and_add_little_padding():
    rounded_sizes = {size: cuda_graphs.round_up_dimension(size) for size in range(1, 513)}
    assert len(set(rounded_sizes.values())) == 20
    for size, rounded_size in rounded_sizes.items():
        assert size <= rounded_size <= max(size + 7, 1.25 * size)


def test_graph_shape_has_room_for_a_padding_sentence():
    examples = [Example(np.arange(5), np.arange(6), -1)] * 32
    sentence_count, _, _ = cuda_graphs.compute_static_shape(examples)
    assert sentence_count > len(examples)


def test_auto_sizes_grow_on_a_gpu_only_for_a_large_corpus():
    settings = get_command_options("train").defaults | {
        "batch_type": "tokens",
        "time_budget": 5,
        "hidden_size": "auto",
        "batch_size": "auto",
        "train_steps": "auto",
    }
    gpu_settings = settings | {"gpu_ranks": [0]}
    cpu_sizes = auto.resolve_auto_values(
        settings | {"time_budget": 0}, auto.CorpusSize(100_000, 5_000)
    )
    assert auto.resolve_auto_values(gpu_settings, auto.CorpusSize(100_000, 5_000)) == cpu_sizes

    large_sizes = auto.resolve_auto_values(gpu_settings, auto.CorpusSize(10_000_000, 500_000))
    assert large_sizes["hidden_size"] == 512
    assert large_sizes["batch_size"] == 16_384
    assert large_sizes["train_steps"] > 10_000
