"""The batch stream, optimizers and schedules, validation, and checkpoint selection."""

import math
import re
from collections import Counter
from itertools import cycle

import pytest
import sacrebleu
import torch
import toy
from test_models import compute_opennmt_loss

from onmt_wr import checkpoints
from onmt_wr.datasets import corpus
from onmt_wr.datasets.packing import Example
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.regularize.sampling import NO_STRATEGY
from onmt_wr.training import best_model
from onmt_wr.training.length_fitting import DevEvaluation
from onmt_wr.training.validation import Validator

TIED_EMBEDDINGS = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}


def stub_validation_scores(monkeypatch, perplexities, bleu_scores=None):
    """Give step n the nth score. The checkpoint average gets the last score."""

    def get_scores(_validator, label):
        index = -1 if label == "average" else label - 1
        bleu = bleu_scores[index] if bleu_scores else 0
        return {"ppl": perplexities[index], "accuracy": 0, "BLEU": bleu}

    monkeypatch.setattr(Validator, "compute_scores", get_scores)


def read_learning_rates(run_directory):
    return [record["lr"] for record in toy.read_metrics(run_directory, "train")]


def read_sources(stream, batch_count):
    """Return the source token ids of each example in the next `batch_count` batches."""
    sources = []
    for _ in range(batch_count):
        sources.extend(tuple(example.src) for example in next(stream))
    return sources


def test_each_epoch_contains_every_pair_once_in_new_order(tmp_path):
    stream = toy.create_trainer(tmp_path, batch_size=40).stream
    examples = stream.corpora[0].base_examples
    expected_counts = Counter(tuple(examples[index].src) for index in range(400))
    first_epoch = read_sources(stream, batch_count=10)
    second_epoch = read_sources(stream, batch_count=10)
    assert Counter(first_epoch) == expected_counts
    assert Counter(second_epoch) == expected_counts
    assert first_epoch != second_epoch


def test_second_run_reads_tokenized_text_from_cache(tmp_path, monkeypatch):
    toy.create_trainer(tmp_path, **toy.SUBWORDS)
    monkeypatch.setattr(corpus, "Pipeline", None)
    run_directory = toy.run_train(tmp_path, **toy.SUBWORDS, batch_size=200, train_steps=3)
    assert len(toy.read_metrics(run_directory, "train")) == 3


@pytest.mark.parametrize(
    "settings",
    [
        toy.SUBWORDS | {"src_subword_alpha": 0.3},
        {"transforms": ["jieba", "tokendrop"], "tokendrop_temperature": 0.1},
    ],
    ids=["subword_sampling", "tokendrop"],
)
def test_stochastic_transforms_vary_by_epoch_and_depend_on_seed(tmp_path, settings):
    def read_two_epochs():
        stream = toy.create_trainer(tmp_path, batch_size=50, **settings).stream
        return [Counter(read_sources(stream, batch_count=1)) for _ in range(2)]

    toy.write_corpus(tmp_path / "corpus", train_pair_count=50)
    first_epoch, second_epoch = read_two_epochs()
    assert first_epoch != second_epoch
    assert read_two_epochs() == [first_epoch, second_epoch]


@pytest.mark.parametrize("normalization", ["sents", "tokens"])
def test_training_step_equals_opennmt_step(tmp_path, normalization):
    settings = {
        "dropout": [0.0],
        "optim": "sgd",
        "max_grad_norm": 0.5,
        "accum_count": [2],
        "normalization": normalization,
    }
    trainer = toy.create_trainer(tmp_path, **settings)
    trainer.train_step(1)

    reference = toy.create_trainer(tmp_path, **settings)
    examples = next(reference.stream) + next(reference.stream)
    loss, statistics = compute_opennmt_loss(reference, examples)
    tokens_without_eos = statistics.n_words - len(examples)
    divisor = tokens_without_eos if normalization == "tokens" else len(examples)
    (loss / divisor).backward()
    reference.optimizer.opennmt_optimizer.step()

    torch.testing.assert_close(trainer.model.state_dict(), reference.model.state_dict())


@pytest.mark.parametrize(
    ("decay_method", "expected_factors"),
    [
        ("linear", [0.5, 1, 3 / 4, 2 / 4, 1 / 4]),
        ("inverse_sqrt", [0.5, 1, (2 / 3) ** 0.5, 0.5**0.5, 0.4**0.5]),
        ("noam", [32**-0.5 * factor for factor in (2**-1.5, 2**-0.5, 3**-0.5, 0.5, 5**-0.5)]),
    ],
)
def test_learning_rate_follows_schedule(tmp_path, decay_method, expected_factors):
    run_directory = toy.run_train(
        tmp_path, decay_method=decay_method, learning_rate=0.01, warmup_steps=2, train_steps=5
    )
    expected_rates = [0.01 * factor for factor in expected_factors]
    assert read_learning_rates(run_directory) == pytest.approx(expected_rates, rel=1e-4)


def test_plateaus_halve_learning_rate_until_plateau_stop(tmp_path, monkeypatch):
    stub_validation_scores(monkeypatch, [9, 9, 9, 8, 8.5, 8.5, 8.5, 8.5, 1])
    run_directory = toy.run_train(
        tmp_path, valid_steps=1, train_steps=9, plateau_patience=2, plateau_stop=3
    )
    assert read_learning_rates(run_directory) == [0.01] * 3 + [0.005] * 3 + [0.0025] * 2


@pytest.mark.parametrize(("criterion", "best_step", "last_step"), [("ppl", 2, 4), ("BLEU", 4, 6)])
def test_early_stopping_keeps_best_and_last_checkpoint(
    tmp_path, monkeypatch, criterion, best_step, last_step
):
    stub_validation_scores(monkeypatch, [5, 4, 6, 7, 8, 9, 9], [11, 12, 13, 19, 14, 15, 16])
    run_directory = toy.run_train(
        tmp_path,
        valid_steps=1,
        train_steps=7,
        early_stopping=2,
        early_stopping_criteria=[criterion],
        save_checkpoint_steps=1,
        keep_checkpoint=1,
    )
    assert checkpoints.list_saved_steps(str(run_directory / "model")) == [best_step, last_step]
    expected_path = run_directory / f"model_step_{best_step}.pt"
    assert toy.have_equal_weights(run_directory / "model_best.pt", expected_path)


@pytest.mark.parametrize(
    ("average_perplexity", "expected_best_name"), [(4, "model_step_2.pt"), (1, "model_avg.pt")]
)
def test_best_checkpoints_are_averaged_and_compared_with_best_step(
    tmp_path, monkeypatch, average_perplexity, expected_best_name
):
    stub_validation_scores(monkeypatch, [5, 2, 6, 3, 7, average_perplexity])
    run_directory = toy.run_train(
        tmp_path, valid_steps=1, train_steps=5, average_checkpoints=2, **TIED_EMBEDDINGS
    )
    step_2_weights = toy.load_weights(run_directory / "model_step_2.pt")
    step_4_weights = toy.load_weights(run_directory / "model_step_4.pt")
    expected = {name: (step_2_weights[name] + step_4_weights[name]) / 2 for name in step_2_weights}
    torch.testing.assert_close(toy.load_weights(run_directory / "model_avg.pt"), expected)
    best_path = run_directory / "model_best.pt"
    assert toy.have_equal_weights(best_path, run_directory / expected_best_name)


@pytest.mark.parametrize(
    ("bleu_scores", "expected_penalty"), [([5, 5], 0), ([5, 6, 7, 6], 1.5), (range(11, 20), 6)]
)
def test_fit_length_increases_eos_penalty_while_bleu_improves(
    tmp_path, monkeypatch, bleu_scores, expected_penalty
):
    stub_validation_scores(monkeypatch, [2, 3])
    scored_biases = []
    repeated_bleu_scores = cycle(bleu_scores)

    def record_bias(validator, _beam_size):
        scored_biases.append(validator.model.generator.bias.detach().clone())
        return DevEvaluation({"BLEU": next(repeated_bleu_scores)}, profiles={})

    monkeypatch.setattr(Validator, "evaluate_translations", record_bias)
    monkeypatch.setattr(best_model, "fit_checkpoint", lambda checkpoint, *_: checkpoint)
    for _ in range(2):  # the second run has no steps left, and must not apply the penalty twice
        run_directory = toy.run_train(
            tmp_path, train_steps=2, valid_steps=1, valid_metrics=["BLEU"], fit_length=True
        )

    best_path = run_directory / "model_best.pt"
    eos_id = checkpoints.load_checkpoint(best_path)["vocab"]["tgt"].index("</s>")
    weights = toy.load_weights(run_directory / "model_step_1.pt")
    scored_penalties = [float(weights["bias"][eos_id] - bias[eos_id]) for bias in scored_biases]
    penalties_per_run = [0.75 * index for index in range(len(bleu_scores))]
    assert scored_penalties == pytest.approx(penalties_per_run * 2, abs=1e-5)
    weights["bias"][eos_id] -= expected_penalty
    torch.testing.assert_close(toy.load_weights(best_path), weights)


def test_fit_length_logs_bleu_that_translation_reproduces(tmp_path, caplog):
    run_directory = toy.run_train(
        tmp_path, toy.LSTM, train_steps=140, valid_metrics=["BLEU"], fit_length=True
    )
    length_scores, coverage_scores = re.findall(r"BLEU goes from (\S+) to ([\d.]+)", caplog.text)
    assert float(length_scores[1]) >= float(length_scores[0])
    assert float(coverage_scores[1]) >= float(coverage_scores[0]) > 0

    sources = toy.read_lines("corpus/dev.id")
    references = toy.read_lines("corpus/dev.zh")
    for settings, scores in [({"coverage_weight": 0}, length_scores), ({}, coverage_scores)]:
        translator = load_translator(run_directory / "model_best.pt", **settings)
        results = translator.translate_with_details(sources)
        texts = [result.text for result in results]
        bleu = sacrebleu.corpus_bleu(texts, [references], tokenize="zh").score
        assert round(bleu, 2) == float(scores[1])

    chrf_sum = sum(
        sacrebleu.sentence_chrf(text, [reference]).score / 100
        for text, reference in zip(texts, references, strict=True)
    )
    assert sum(result.confidence for result in results) == pytest.approx(chrf_sum, rel=0.1)


def test_checkpoint_contains_moving_average(tmp_path):
    baseline_directory = toy.run_train(
        tmp_path / "baseline", train_steps=2, save_checkpoint_steps=1
    )
    run_directory = toy.run_train(tmp_path / "averaged", train_steps=2, average_decay=0.0001)
    step_1_weights = toy.load_weights(baseline_directory / "model_step_1.pt")
    step_2_weights = toy.load_weights(baseline_directory / "model_step_2.pt")
    expected = {
        name: 0.25 * step_1_weights[name] + 0.75 * step_2_weights[name] for name in step_1_weights
    }
    torch.testing.assert_close(toy.load_weights(run_directory / "model_step_2.pt"), expected)


def test_validation_is_deterministic_and_unfiltered(tmp_path):
    settings = toy.SUBWORDS | {
        "transforms": ["jieba", "onmt_tokenize", "filtertoolong"],
        "src_seq_length": 4,
        "src_subword_alpha": 0.5,
        "dropout": [0.5],
        "attention_dropout": [0.5],
        "valid_metrics": ["BLEU"],
    }
    trainer = toy.create_trainer(tmp_path, **settings)
    assert trainer.validator.compute_scores(0) == trainer.validator.compute_scores(0)
    assert trainer.model.training
    batches = trainer.validator.dev_sets[0].batches
    assert sum(batch.sizes["sentences"] for batch in batches) == 30


def test_validation_perplexity_has_no_label_smoothing(tmp_path):
    toy.write_corpus(tmp_path / "corpus", target_separator=" ")
    trainer = toy.create_trainer(tmp_path, transforms=None, label_smoothing=0.4)
    for step in range(1, 6):
        trainer.train_step(step)
    perplexity = trainer.validator.compute_scores(0)["ppl"]

    dev_examples = []
    for source in toy.read_lines(tmp_path / "corpus/dev.id"):
        target_tokens = ["<s>", *(toy.WORDS[word] for word in source.split()), "</s>"]
        src_ids = trainer.vocabs["src"](source.split())
        dev_examples.append(Example(src_ids, trainer.vocabs["tgt"](target_tokens), NO_STRATEGY))
    trainer.model_opt.label_smoothing = 0
    trainer.model.eval()
    _, statistics = compute_opennmt_loss(trainer, dev_examples)
    assert math.log(perplexity) == pytest.approx(statistics.xent(), rel=1e-5)


def test_out_of_memory_splits_batch_and_gives_same_update(tmp_path):
    reference = toy.create_trainer(tmp_path, dropout=[0.0], optim="sgd")
    trainer = toy.create_trainer(tmp_path, dropout=[0.0], optim="sgd")

    def compute_loss_with_memory_limit(batch):
        if batch.sizes["sentences"] > 10:
            raise torch.cuda.OutOfMemoryError
        return trainer.objective(batch)

    trainer.train_step.objective = compute_loss_with_memory_limit
    statistics = trainer.train_step(1)
    assert statistics["batches"] == 4
    assert statistics["tgt_tokens"] == reference.train_step(1)["tgt_tokens"]
    torch.testing.assert_close(trainer.model.state_dict(), reference.model.state_dict())


def test_fine_tuning_keeps_tokenization_and_vocabulary_of_checkpoint(tmp_path, model):
    toy.write_corpus(tmp_path / "corpus", train_pair_count=20)
    settings = toy.SUBWORDS | {"learn_subwords_size": 5, "learning_rate": 1e-5, "train_steps": 2}
    run_directory = toy.run_train(
        tmp_path, **settings, train_from=str(model), train_transforms=["wr_snp"]
    )
    parent = checkpoints.load_checkpoint(model)
    fine_tuned = checkpoints.load_checkpoint(run_directory / "model_step_2.pt")
    assert fine_tuned["vocab"] == parent["vocab"]
    expected_files = parent["opt"].onmt_wr["tokenization"]["files"]
    assert fine_tuned["opt"].onmt_wr["tokenization"]["files"] == expected_files
    assert toy.read_metrics(run_directory, "valid")[-1]["ppl"] < 1.5


def compute_first_updates(directory, **settings):
    """Return the change of each parameter in the first training step."""
    trainer = toy.create_trainer(directory, **settings)
    parameters = dict(trainer.model.named_parameters())
    initial_values = {name: parameter.detach().clone() for name, parameter in parameters.items()}
    trainer.train_step(1)
    return {name: parameters[name].detach() - initial_values[name] for name in parameters}


def test_muon_updates_hidden_matrices_and_adam_factor_scales_other_updates(tmp_path):
    adam_updates = compute_first_updates(tmp_path, optim="adam", muon_adam_factor=1)
    muon_updates = compute_first_updates(tmp_path, optim="muon", muon_adam_factor=1)
    scaled_muon_updates = compute_first_updates(tmp_path, optim="muon", muon_adam_factor=3)
    for name, update in muon_updates.items():
        is_hidden_matrix = update.dim() == 2 and ("linear" in name or "w_" in name)
        assert torch.equal(update, adam_updates[name]) != is_hidden_matrix, name
        expected_factor = 1 if is_hidden_matrix else 3
        torch.testing.assert_close(scaled_muon_updates[name], expected_factor * update)

    # Without Muon, the factor has no effect.
    scaled_adam_updates = compute_first_updates(tmp_path, optim="adam", muon_adam_factor=3)
    torch.testing.assert_close(scaled_adam_updates, adam_updates)


def test_train_from_continues_with_step_and_learning_rate_of_checkpoint(tmp_path, caplog):
    checkpoint_path = str(toy.run_train(tmp_path / "parent", train_steps=2) / "model_step_2.pt")
    with pytest.raises(UserError, match="train_from .*step 2.*train_steps.*2"):
        toy.run_train(tmp_path, train_from=checkpoint_path, train_steps=2)

    caplog.clear()
    run_directory = toy.run_train(
        tmp_path, train_from=checkpoint_path, train_steps=3, learning_rate=0.5
    )
    assert re.search(r"learning_rate.*checkpoint.*0\.01", caplog.text)
    (record,) = toy.read_metrics(run_directory, "train")
    assert record["step"] == 3
    assert record["lr"] == 0.01


def test_continuing_with_changed_settings_keeps_best_model(tmp_path, monkeypatch):
    stub_validation_scores(monkeypatch, [3, 4, 5])
    run_directory = toy.run_train(tmp_path, valid_steps=1, train_steps=2)
    last_path = str(run_directory / "model_step_2.pt")
    toy.run_train(tmp_path, valid_steps=1, train_steps=3, batch_size=5, train_from=last_path)
    expected_path = run_directory / "model_step_1.pt"
    assert toy.have_equal_weights(run_directory / "model_best.pt", expected_path)
