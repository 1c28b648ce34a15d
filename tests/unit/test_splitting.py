"""Sampled dev and test sets do not overlap training, even after the corpus grows."""

import random

import pytest

from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.splitting import split_rows
from onmt_wr.errors import UserError

HELD_OUT_NAMES = ["dev", "test"]


def generate_many_to_many_rows(row_count, seed):
    """Return rows in which sentences recur on both sides, with varied case and punctuation."""
    generator = random.Random(seed)

    def generate_sentence(word):
        sentence = f"{word} {generator.randrange(2 * row_count)}"
        return generator.choice([sentence, sentence.upper(), f"{sentence}!"])

    return [(generate_sentence("kata"), generate_sentence("word")) for _ in range(row_count)]


def generate_unique_rows(row_count):
    return [(f"a {index}", f"b {index}") for index in range(row_count)]


def collect_keys(rows, side):
    return {compute_overlap_key(row[side]) for row in rows}


@pytest.mark.parametrize("held_out_size", [None, 10])
@pytest.mark.parametrize("seed", range(3))
def test_splits_share_no_sentence(seed, held_out_size):
    rows = generate_many_to_many_rows(1000, seed)
    splits = split_rows(rows, HELD_OUT_NAMES, held_out_size, seed)
    assert sorted(splits["train"] + splits["dev"] + splits["test"]) == sorted(rows)
    assert min(len(splits["dev"]), len(splits["test"])) >= 10
    for side in (0, 1):
        key_counts = [len(collect_keys(split, side)) for split in splits.values()]
        assert sum(key_counts) == len(collect_keys(rows, side))


@pytest.mark.parametrize("held_out_size", [None, 10])
def test_split_depends_on_seed_but_not_on_order_or_direction(held_out_size):
    rows = generate_many_to_many_rows(1000, seed=0)
    splits = split_rows(rows, HELD_OUT_NAMES, held_out_size, seed=1)
    reversed_rows = [row[::-1] for row in reversed(rows)]
    reversed_splits = split_rows(reversed_rows, HELD_OUT_NAMES, held_out_size, seed=1)
    assert {row[::-1] for row in reversed_splits["test"]} == set(splits["test"])
    assert splits != split_rows(rows, HELD_OUT_NAMES, held_out_size, seed=2)


@pytest.mark.parametrize("seed", range(5))
def test_training_sentences_are_not_held_out_after_corpus_grows(seed):
    rows = generate_many_to_many_rows(1000, seed)
    old_splits = split_rows(rows[:750], HELD_OUT_NAMES)
    new_splits = split_rows(rows, HELD_OUT_NAMES)
    new_held_out_rows = new_splits["dev"] + new_splits["test"]
    for side in (0, 1):
        old_training_keys = collect_keys(old_splits["train"], side)
        assert old_training_keys.isdisjoint(collect_keys(new_held_out_rows, side))
    assert set(old_splits["test"]) & set(new_splits["test"])


@pytest.mark.parametrize(
    ("row_count", "held_out_size", "expected_size"),
    [(25_000, None, 1000), (100, 40, 40), (3, None, 1)],
)
def test_held_out_sizes(row_count, held_out_size, expected_size):
    splits = split_rows(generate_unique_rows(row_count), HELD_OUT_NAMES, held_out_size)
    assert len(splits["dev"]) == expected_size
    assert len(splits["test"]) == expected_size


def test_rows_with_one_shared_target_cannot_be_split():
    rows = [(f"a {index}", "same") for index in range(50)]
    with pytest.raises(UserError, match="1 independent sentence pairs are too few"):
        split_rows(rows, HELD_OUT_NAMES)


def test_sampled_dev_set_excludes_predefined_test_sentences():
    rows = generate_unique_rows(30)
    test_rows = [("other", target) for _, target in rows[:24]]
    splits = split_rows(rows, ["dev"], held_out_size=5, predefined_rows=test_rows)
    assert set(splits["dev"]) < set(rows[24:])


@pytest.mark.parametrize(
    ("first", "second"), [("की", "का"), ("ไม้", "ไม่"), ("ọ̀kọ̀", "ọkọ"), ("❤️", "☀️"), ("?", "!")]
)
def test_overlap_key_distinguishes_marks_and_symbol_only_lines(first, second):
    assert compute_overlap_key(first) != compute_overlap_key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [("İYİ IŞIK", "iyi ışık."), ("३ किताबें।", "३किताबें"), ("第３章", "第 3 章")],
)
def test_overlap_key_ignores_case_spacing_and_punctuation(first, second):
    assert compute_overlap_key(first) == compute_overlap_key(second)
