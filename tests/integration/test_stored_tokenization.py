"""The tokenization in a checkpoint, in translation, resuming and fine-tuning."""

import shutil
from pathlib import Path

import pytest
import torch
import toy

from onmt_wr import checkpoints
from onmt_wr.decoding.loading import load_translator

TEXT_DIRECTORY = Path(__file__).parents[1] / "text"
CORPUS_SIZE = 40


def tokenize_source(model_path, line):
    [example] = load_translator(model_path).tokenize_segments([line])
    return example["src"]


def train_until_memorized(directory, sources, targets, tgt_lang, **overrides):
    """Return a checkpoint that has memorized the pairs, with its run directory deleted."""
    for split in ("train", "dev"):
        toy.write_lines(directory / f"corpus/{split}.id", sources)
        toy.write_lines(directory / f"corpus/{split}.{tgt_lang}", targets)
    run = toy.run_train(
        directory, tgt_lang=tgt_lang, batch_size=len(sources), dropout=[0.0], **overrides
    )
    model_path = (run / "model_best.pt").rename(directory / "model.pt")
    shutil.rmtree(run)
    return model_path


def test_lossless_checkpoint_reproduces_targets_exactly(tmp_path):
    sources = list(toy.WORDS)
    sample_lines = []
    for name in ("en", "zh", "other"):
        sample_lines += toy.read_lines(TEXT_DIRECTORY / f"{name}.txt")
    targets = [line for line in sample_lines if len(line) < 30][: len(sources)]
    model_path = train_until_memorized(
        tmp_path, sources, targets, "zh", transforms=["lossless"], train_steps=80
    )
    # The targets have format specifiers that the sources lack, so they fail the output check.
    assert toy.run_translate(model_path, sources, tmp_path, "-no_repair") == targets


@pytest.mark.parametrize("casing_transform", ["truecase", "lowercase"])
@pytest.mark.slow
def test_checkpoint_reverses_chain_of_transforms(tmp_path, casing_transform):
    sources = ["Saya suka Paris.", "Kucing makan!"]
    targets = ["I like Paris, don't you?", "The cat eats the fish."]
    settings = toy.SUBWORDS | {
        "transforms": ["moses", casing_transform, "onmt_tokenize"],
        "src_onmttok_kwargs": {"mode": "space", "joiner_annotate": True},
        "tgt_onmttok_kwargs": {"mode": "space", "joiner_annotate": True},
        "learn_subwords_size": 5,
        "train_steps": 60,
    }
    # Each pair occurs twice, since BPE merges only what occurs more than once.
    model_path = train_until_memorized(tmp_path, sources * 2, targets * 2, "en", **settings)
    assert toy.run_translate(model_path, sources, tmp_path) == targets


def test_fine_tuning_adds_token_for_new_character(tmp_path):
    toy.write_corpus(tmp_path / "corpus", train_pair_count=CORPUS_SIZE)
    model_path = toy.run_train(tmp_path, transforms=["lossless"], train_steps=1) / "model_best.pt"
    byte_tokens = ["<0xE9>", "<0xBE>", "<0x99>"]
    assert tokenize_source(model_path, "saya 龙") == ["saya", "<space>", *byte_tokens]

    source_path = (
        toy.write_corpus(tmp_path / "tuned/corpus", train_pair_count=CORPUS_SIZE) / "train.id"
    )
    toy.write_lines(source_path, [f"{line} 龙" for line in toy.read_lines(source_path)])
    tuned_run = toy.run_train(
        tmp_path / "tuned",
        transforms=None,
        train_from=str(model_path),
        reset_optim="all",
        train_steps=1,
    )
    assert tokenize_source(tuned_run / "model_step_1.pt", "saya 龙") == ["saya", "<space>", "龙"]


def test_checkpoint_without_moses_version_keeps_version_1(tmp_path):
    for directory in (tmp_path, tmp_path / "tuned"):
        toy.write_corpus(directory / "corpus", train_pair_count=CORPUS_SIZE)
    run = toy.run_train(tmp_path, transforms=["moses"], moses_version=1, train_steps=1)
    for path in run.glob("*.pt"):
        checkpoint = checkpoints.load_checkpoint(path)
        metadata = checkpoints.get_extension_metadata(checkpoint["opt"])
        del metadata["settings"]["moses_version"]
        del metadata["requested"]["moses_version"]
        del metadata["tokenization"]["options"]["moses_version"]
        torch.save(checkpoint, path)

    tuned_run = toy.run_train(
        tmp_path / "tuned",
        transforms=["moses"],
        train_from=str(run / "model_best.pt"),
        reset_optim="all",
        train_steps=1,
    )
    resumed_run = toy.run_train(tmp_path, transforms=["moses"], train_steps=2)
    for model_path in (tuned_run / "model_best.pt", resumed_run / "model_step_2.pt"):
        assert tokenize_source(model_path, "Jum'at") == ["Jum", "'", "at"]


def test_checkpoint_normalizes_source_text(tmp_path):
    source_path = toy.write_corpus(tmp_path / "corpus", train_pair_count=CORPUS_SIZE) / "train.id"
    toy.write_lines(source_path, [f"{line}." for line in toy.read_lines(source_path)])
    run = toy.run_train(tmp_path, toy.LSTM, transforms=["protect", "lossless"], train_steps=1)
    translator = load_translator(run / "model_best.pt")
    unusual, usual = translator.tokenize_segments(["Guru suka air .", "guru suka air."])
    assert unusual["src"] == usual["src"]
