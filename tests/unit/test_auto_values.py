"""The rules that derive the settings given as `auto`."""

import random
from argparse import Namespace

import pytest

from onmt_wr.config.auto import CorpusSize, resolve_auto_values

NUMERIC_KEYS = [
    "learn_subwords_size",
    "hidden_size",
    "word_vec_size",
    "batch_size",
    "learning_rate",
    "train_steps",
    "valid_steps",
]


def resolve_settings(token_count, **overrides):
    settings = dict.fromkeys([*NUMERIC_KEYS, "warmup_steps", "sampled_softmax"], "auto")
    settings.update(
        dropout=["auto"], time_budget=0, accum_count=[1], world_size=1, batch_type="tokens"
    )
    settings.update(overrides)
    settings.update(resolve_auto_values(settings, CorpusSize(token_count, token_count // 12)))
    return Namespace(**settings)


def get_numeric_values(settings):
    return [getattr(settings, key) for key in NUMERIC_KEYS]


def test_sizes_match_hand_computed_values():
    assert get_numeric_values(resolve_settings(122_880)) == [2000, 192, 192, 2048, 0.012, 2400, 600]


def test_explicit_values_determine_the_derived_ones():
    settings = resolve_settings(122_880, hidden_size=384, accum_count=[2], valid_steps=7)
    assert get_numeric_values(settings) == [2000, 384, 384, 4096, 0.006, 600, 7]


@pytest.mark.parametrize("seed", range(5))
def test_model_size_is_monotonic_in_text_and_time(seed):
    generator = random.Random(seed)
    amounts = sorted(int(10 ** generator.uniform(1, 9)) for _ in range(20))
    by_text = [resolve_settings(amount) for amount in amounts]
    by_time = [resolve_settings(10**6, time_budget=amount / 1000) for amount in amounts]
    unlimited = resolve_settings(10**6)
    for series in (by_text, [*by_time, unlimited]):
        for key in ("hidden_size", "learn_subwords_size"):
            values = [getattr(settings, key) for settings in series]
            assert values == sorted(values)
            assert values[0] >= 128
    assert resolve_settings(10**6, time_budget=1).hidden_size < unlimited.hidden_size


@pytest.mark.parametrize(
    ("overrides", "expected_sizes"),
    [
        ({"time_budget": 0}, (384, 8000)),
        ({"time_budget": 55}, (192, 4000)),
        ({"time_budget": 2}, (128, 4000)),
        ({"time_budget": 55, "hidden_size": 192}, (192, 8000)),
        ({"time_budget": 55, "learn_subwords_size": 8000}, (128, 8000)),
    ],
)
def test_time_budget_shrinks_vocabulary_with_model(overrides, expected_sizes):
    settings = resolve_settings(2_000_000, **overrides)
    assert (settings.hidden_size, settings.learn_subwords_size) == expected_sizes


@pytest.mark.parametrize(
    ("gflops", "expected"),
    [
        # 600,064 weights take 3.6 MFLOP for each token, and a batch has 1,024 real tokens.
        (30, (25, 256)),  # 488 steps
        (180, (100, 256)),  # 2,930 steps, and 3,600 are needed
        (240, (100, 0)),  # 3,907 steps
    ],
)
def test_schedule_follows_the_throughput(gflops, expected):
    settings = resolve_settings(122_880, time_budget=1, gflops=gflops, hidden_size=128)
    assert (settings.warmup_steps, settings.sampled_softmax) == expected


def test_model_size_depends_on_the_product_of_time_and_throughput():
    slow = resolve_settings(2_000_000, time_budget=220, gflops=30)
    fast = resolve_settings(2_000_000, time_budget=11, gflops=600)
    assert slow.hidden_size == fast.hidden_size == 192


def test_train_steps_for_sentence_batches():
    settings = resolve_settings(122_880, batch_type="sents", batch_size=64)
    assert settings.train_steps == 30 * 10_240 // 64


def test_dropout_schedule_matches_hand_computed_values():
    # 245,760 weights are 4 per token, and an epoch is 49 steps: 0.035 √(step / 24.5).
    settings = resolve_settings(
        61_440, hidden_size=64, learn_subwords_size=2496, batch_size=81_920 / 49
    )
    assert settings.dropout == [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]
    assert settings.dropout_steps == [0, 13, 113, 313, 613, 1013, 1513, 2113, 2813]
