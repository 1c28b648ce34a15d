"""Word regularization in training."""

import pytest
import torch
import toy
from onmt.transforms import AVAILABLE_TRANSFORMS
from torch.nn.utils import parameters_to_vector

from onmt_wr.errors import UserError
from onmt_wr.training import objective
from onmt_wr.training.statistics import compute_training_metrics

STRATEGY_NAMES = ["wr_snp", "wr_ssr", "wr_sum"]
SHARED_EMBEDDINGS = {"share_vocab": True, "share_embeddings": True}
PERTURB_ALL_TOKENS = {"wr_src_prob": 1, "wr_tgt_prob": 1}
TRAINING_FILES = {"path_src": "corpus/train.id", "path_tgt": "corpus/train.zh"}


def prepare_first_batch(trainer):
    trainer.regularizer.prepare_strategies(step=1)
    trainer.regularizer.generator.manual_seed(1)
    return trainer.train_step.pack_batch(next(trainer.stream))


def run_steps(trainer, step_count):
    """Return the metrics of each step."""
    return [compute_training_metrics(trainer.train_step(step + 1)) for step in range(step_count)]


def have_equal_parameters(first_trainer, second_trainer):
    return torch.equal(
        parameters_to_vector(first_trainer.model.parameters()),
        parameters_to_vector(second_trainer.model.parameters()),
    )


@pytest.mark.parametrize(
    ("strategy", "expected_lambda"), [("wr_snp", 1), ("wr_ssr", 1), ("wr_sum", 0.01)]
)
def test_loss_follows_paper_on_fast_path_and_opennmt_modules(tmp_path, strategy, expected_lambda):
    settings = {"train_transforms": [strategy], "dropout": [0.0]}
    trainer = toy.create_trainer(tmp_path, **settings)
    opt = trainer.model_opt
    assert (opt.wr_src_prob, opt.wr_tgt_prob, opt.wr_snp_sigma, opt.wr_ssr_k) == (0.1, 0.3, 1, 20)

    batch = prepare_first_batch(trainer)
    loss, statistics = trainer.objective(batch)
    discriminator_loss = statistics["src_discriminator_loss"] + statistics["tgt_discriminator_loss"]
    expected_loss = statistics["loss"] + expected_lambda * discriminator_loss
    assert loss.item() == pytest.approx(float(expected_loss), rel=1e-6)
    assert statistics["src_discriminator_tokens"] == batch.sizes["src_tokens"]
    assert statistics["tgt_discriminator_tokens"] == batch.sizes["tgt_tokens"]

    opennmt_trainer = toy.create_trainer(tmp_path, **settings, no_fast_path=True)
    opennmt_loss, _ = opennmt_trainer.objective(prepare_first_batch(opennmt_trainer))
    assert opennmt_loss.item() == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
def test_labels_are_not_perturbed(tmp_path, monkeypatch, strategy):
    trainer = toy.create_trainer(tmp_path, train_transforms=[strategy], **PERTURB_ALL_TOKENS)
    recorded_labels = []
    original_output_loss = objective.compute_output_loss

    def record_labels(outputs, weight, bias, labels, is_real_token, *arguments):
        recorded_labels.extend(labels[is_real_token].tolist())
        return original_output_loss(outputs, weight, bias, labels, is_real_token, *arguments)

    monkeypatch.setattr(objective, "compute_output_loss", record_labels)
    stream_state = trainer.stream.state_dict()
    statistics = trainer.train_step(1)

    trainer.stream.load_state_dict(stream_state)
    targets = sorted((example.tgt for example in next(trainer.stream)), key=len, reverse=True)
    assert recorded_labels == [token_id for target in targets for token_id in target[1:]]
    # Every decoder input except the start tokens was perturbed.
    assert statistics["tgt_chosen"] == statistics["tgt_tokens"] - len(targets)


def test_prefix_subwords_are_never_selected(tmp_path):
    data = {"main": TRAINING_FILES | {"src_prefix": "<2zh>", "tgt_prefix": "ZH"}}
    settings = toy.SUBWORDS | {"transforms": ["prefix", "jieba", "onmt_tokenize", "wr_ssr"]}
    trainer = toy.create_trainer(tmp_path, **settings, **PERTURB_ALL_TOKENS, corpus=None, data=data)
    batch = prepare_first_batch(trainer)
    for side, expected_prefix in (("src", "<2zh>"), ("tgt", "<s>ZH")):
        result, _ = trainer.regularizer.perturb_side(batch, side)
        first_length = getattr(batch, side).lengths[0]
        unselected_ids = result.token_ids[:first_length][
            ~result.is_selected[:first_length]
        ].tolist()
        unselected_text = "".join(map(trainer.vocabs[side].lookup_index, unselected_ids))
        assert unselected_text.replace("￭", "") == expected_prefix
        words = trainer.regularizer.perturbations[side][0].words
        assert words.is_perturbable[result.token_ids[result.is_selected]].all()


@pytest.mark.parametrize("architecture", [toy.TRANSFORMER, toy.LSTM], ids=["transformer", "lstm"])
def test_zero_probability_without_discriminator_equals_baseline(tmp_path, architecture):
    disabled = {"wr_src_prob": 0, "wr_tgt_prob": 0, "wr_discriminator": "none"}
    baseline = toy.create_trainer(tmp_path, architecture)
    run_steps(baseline, 2)
    for strategy in STRATEGY_NAMES:
        trainer = toy.create_trainer(
            tmp_path, architecture, train_transforms=[strategy], **disabled
        )
        run_steps(trainer, 2)
        assert have_equal_parameters(trainer, baseline), strategy


@pytest.mark.parametrize(
    "architecture",
    [toy.TRANSFORMER, toy.LSTM, toy.LSTM | {"rnn_type": "GRU"}],
    ids=["transformer", "lstm", "gru"],
)
@pytest.mark.parametrize("sharing", [{}, SHARED_EMBEDDINGS], ids=["separate", "shared"])
def test_every_architecture_trains_with_every_strategy(tmp_path, architecture, sharing):
    settings = sharing | {"wr_discriminator": "none", "batch_size": 200}
    baseline = toy.create_trainer(tmp_path, architecture, **settings)
    run_steps(baseline, 3)
    for strategy in STRATEGY_NAMES:
        trainer = toy.create_trainer(
            tmp_path, architecture, train_transforms=[strategy], **settings
        )
        metrics_by_step = run_steps(trainer, 3)
        assert not have_equal_parameters(trainer, baseline), strategy
        for side, expected_rate in (("src", 0.1), ("tgt", 0.3)):
            rates = [metrics[f"wr_{side}_rate"] for metrics in metrics_by_step]
            assert sum(rates) / len(rates) == pytest.approx(expected_rate, abs=0.025), strategy
            assert len(set(rates)) > 1, strategy


def test_discriminator_loss_decreases(tmp_path):
    run_directory = toy.run_train(
        tmp_path, train_transforms=["wr_sum"], wr_lambda=1, train_steps=60
    )
    records = toy.read_metrics(run_directory, "train")
    assert records[-1]["wr_discriminator_loss"] < 0.5 * records[0]["wr_discriminator_loss"]


def test_validation_is_not_perturbed(tmp_path):
    baseline = toy.create_trainer(tmp_path, valid_metrics=["BLEU"])
    trainer = toy.create_trainer(
        tmp_path, valid_metrics=["BLEU"], transforms=["jieba", "wr_sum"], **PERTURB_ALL_TOKENS
    )
    assert trainer.validator.compute_scores(0) == baseline.validator.compute_scores(0)


def test_translation_is_not_perturbed(tmp_path, model):
    sources = [source for source, _ in toy.generate_pairs(20, seed=9)]
    expected = toy.run_translate(model, sources, tmp_path)
    flags = ["-transforms", "jieba", "onmt_tokenize", "wr_sum"]
    assert toy.run_translate(model, sources, tmp_path, *flags) == expected


def test_only_corpus_with_strategy_is_perturbed(tmp_path):
    data = {
        "unperturbed": TRAINING_FILES | {"weight": 3},
        "perturbed": TRAINING_FILES | {"transforms": ["jieba", "wr_sum"]},
    }
    trainer = toy.create_trainer(tmp_path, corpus=None, data=data, wr_src_prob=1, batch_size=800)
    statistics = trainer.train_step(1)
    assert statistics["src_chosen"] == statistics["src_discriminator_tokens"]
    assert statistics["src_chosen"] / statistics["src_tokens"] == pytest.approx(0.25, abs=0.02)


def test_strategy_raises_error_in_opennmt_loop(tmp_path):
    with pytest.raises(UserError, match="wr_sum .*training loop.*copy_attn"):
        toy.run_train(tmp_path, toy.LSTM, train_transforms=["wr_sum"], copy_attn=True)
    with pytest.raises(UserError, match="wr_ssr .*onmt_train"):
        AVAILABLE_TRANSFORMS["wr_ssr"](None).apply({"src": ["a"], "tgt": ["b"]}, is_train=True)
