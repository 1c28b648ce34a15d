"""Training with `wr_aligned`."""

import numpy as np
import pytest
import toy

from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.transforms.wr import SUBSTITUTION_TAG_TOKEN

SETTINGS = {"transforms": ["lossless", "wr_aligned"], "learn_subwords_size": 12}
CORPUS_SIZE = 100


@pytest.fixture(autouse=True)
def corpus_directory(tmp_path):
    return toy.write_corpus(tmp_path / "corpus", train_pair_count=CORPUS_SIZE)


def test_substitution_rate_rises_from_zero_during_warmup(tmp_path):
    trainer = toy.create_trainer(
        tmp_path, toy.LSTM, **SETTINGS, batch_size=CORPUS_SIZE, wr_aligned_warmup=2
    )
    tag_id = trainer.vocabs["src"][SUBSTITUTION_TAG_TOKEN]
    tagged_fractions = []
    for _ in range(3):
        epoch_examples = next(trainer.stream)
        tagged_fractions.append(np.mean([example.src[0] == tag_id for example in epoch_examples]))
    assert 0 == tagged_fractions[0] < tagged_fractions[1] < tagged_fractions[2]


def test_resume_is_exact_and_translation_omits_transform(tmp_path, corpus_directory):
    settings = SETTINGS | {
        "corpus": str(corpus_directory),
        "train_transforms": ["wr_sum"],
        "wr_aligned_warmup": 0,
        "batch_size": 45,  # the interruption falls inside the second epoch
    }
    continuous_run = toy.run_train(tmp_path / "continuous", toy.LSTM, **settings, train_steps=6)
    toy.run_train(tmp_path / "resumed", toy.LSTM, **settings, train_steps=4)
    resumed_run = toy.run_train(tmp_path / "resumed", toy.LSTM, **settings, train_steps=6)
    assert toy.have_equal_weights(
        continuous_run / "model_step_6.pt", resumed_run / "model_step_6.pt"
    )
    assert load_translator(continuous_run / "model_best.pt").pipeline.transform_names == (
        "lossless",
    )


def test_corpus_without_replaceable_words_trains(tmp_path, corpus_directory):
    for language in ("id", "zh"):
        toy.write_lines(corpus_directory / f"train.{language}", ["1 2", "3"])
    run = toy.run_train(tmp_path, toy.LSTM, **SETTINGS, wr_aligned_warmup=0, train_steps=2)
    assert len(toy.read_metrics(run, "train")) == 2


def test_subword_sampling_disables_substitution_with_warning(tmp_path, caplog):
    settings = toy.SUBWORDS | {"transforms": [*toy.SUBWORDS["transforms"], "wr_aligned"]}
    toy.create_trainer(tmp_path, **settings, src_subword_alpha=0.1)
    assert "wr_aligned is not used, since onmt_tokenize" in caplog.text


def test_opennmt_training_loop_is_rejected(tmp_path):
    with pytest.raises(UserError, match="wr_aligned needs onmt_wr's training loop"):
        toy.resolve_config(tmp_path, toy.LSTM, **SETTINGS, copy_attn=True)
