"""Which changes of a run's description change its fingerprint."""

import shutil
from pathlib import Path

import pytest
import toy

from onmt_wr.config.parsing import request
from onmt_wr.corpora.spec import reverse_entry
from onmt_wr.runs.fingerprint import compute_fingerprint
from onmt_wr.runs.run_spec import parse_run_spec

SETTINGS = {"corpus": "corpus", "src_lang": "id", "tgt_lang": "zh", "learning_rate": 0.001}


@pytest.fixture(autouse=True)
def corpus():
    toy.write_corpus(Path("corpus"), train_pair_count=20)


def compute_run_digest(**overrides):
    spec = parse_run_spec(request("train", SETTINGS | overrides))
    return compute_fingerprint(spec.settings, spec.corpora, spec.file_digests).digest


@pytest.mark.parametrize(
    "overrides",
    [
        {"keep_checkpoint": 3},
        {"save_checkpoint_steps": 7},
        {"auto_gpu": True},
        {"cuda_graphs": False},
        {"report_every": 5},
        {"tensorboard": True, "log_file": "log", "cache_dir": "cache", "save_model": "other"},
        {"learning_rate": "1e-3"},
        {"data": {"train": {"weight": 1.0}}},
    ],
    ids=str,
)
def test_change_without_effect_keeps_fingerprint(overrides):
    assert compute_run_digest(**overrides) == compute_run_digest()


@pytest.mark.parametrize(
    "overrides",
    [
        {"learning_rate": 0.002},
        {"seed": 2},
        {"train_steps": 9},
        {"time_budget": 9},
        {"fit_length": True},
        {"train_transforms": ["wr_sum"]},
        {"data": {"train": {"wr_src_prob": 0.5}}},
        {"src_lang": "zh", "tgt_lang": "id"},
    ],
    ids=str,
)
def test_change_with_effect_changes_fingerprint(overrides):
    assert compute_run_digest(**overrides) != compute_run_digest()


def test_corpus_counts_by_text_and_not_by_path():
    original_digest = compute_run_digest()
    shutil.copytree("corpus", "copy")
    assert compute_run_digest(corpus="copy") == original_digest
    toy.write_lines("copy/train.id", ["saya"] * 20)
    assert compute_run_digest(corpus="copy") != original_digest


@pytest.mark.parametrize(
    "overrides",
    [
        {"user_modules": ["input.txt"]},
        {"src_vocab": "input.txt"},
        {"src_embeddings": "input.txt"},
        {"monolingual": ["input.txt"]},
        {"data": {"train": {"src_subword_model": "input.txt"}}},
        {"stages": {"back": {"translate": "input.txt"}}},
    ],
    ids=str,
)
def test_edited_input_file_changes_fingerprint(overrides):
    toy.write_lines("input.txt", ["1"])
    original_digest = compute_run_digest(**overrides)
    assert compute_run_digest(**overrides) == original_digest
    toy.write_lines("input.txt", ["2"])
    assert compute_run_digest(**overrides) != original_digest


def test_vocabulary_that_the_run_creates_keeps_fingerprint():
    original_digest = compute_run_digest(src_vocab="vocab")
    toy.write_lines("vocab", ["saya"])
    toy.write_lines("vocab.origin", ["{}"])
    assert compute_run_digest(src_vocab="vocab") == original_digest


def test_stage_overrides_are_normalized():
    first = compute_run_digest(stages={"a": {"learning_rate": "1e-3", "keep_checkpoint": 2}})
    assert first == compute_run_digest(stages={"a": {"learning_rate": 0.001}})
    assert first != compute_run_digest(stages={"a": {"learning_rate": 0.002}})


def test_save_interval_counts_when_it_selects_the_averaged_steps():
    for path in Path("corpus").glob("dev.*"):
        path.unlink()
    first = compute_run_digest(average_checkpoints=3, save_checkpoint_steps=5)
    assert first != compute_run_digest(average_checkpoints=3, save_checkpoint_steps=9)


def test_reversed_corpus_swaps_only_the_settings_of_its_text():
    role_settings = {
        "wr_src_prob": 0.1,
        "wr_tgt_prob": 0.3,
        "src_prefix": "<news>",
        "src_eq_tgt": True,
    }
    entry = {"path_src": "a", "path_tgt": "b", "src_lang": "id", "tgt_subword_model": "zh.model"}
    expected = {"path_tgt": "a", "path_src": "b", "tgt_lang": "id", "src_subword_model": "zh.model"}
    assert reverse_entry(entry | role_settings) == expected | role_settings
