"""Fine-tuning with `train_from`."""

import shutil
from pathlib import Path

import pytest
import torch
import toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onmt_wr import checkpoints
from onmt_wr.commands.train import run_train_command
from onmt_wr.config.parsing import request
from onmt_wr.config.recipes import read_recipe
from onmt_wr.decoding.loading import load_translator
from onmt_wr.files import get_bundled_path

BEST_RECIPE = read_recipe(get_bundled_path("recipes/best.yaml"))
NEW_WORDS = [("mata", "眼睛"), ("susu", "牛奶"), ("satu", "一个"), ("bisa", "可以")]


def write_new_domain_corpus():
    """Write sentences that end in a word that the toy pair does not have."""
    for seed, (split, pair_count) in enumerate({"train": 60, "dev": 20}.items(), 20):
        sources = []
        targets = []
        for index, (source, target) in enumerate(toy.generate_pairs(pair_count, seed)):
            word, translation = NEW_WORDS[index % len(NEW_WORDS)]
            sources.append(f"{source} {word}")
            targets.append(target + translation)
        toy.write_lines(f"new/{split}.id", sources)
        toy.write_lines(f"new/{split}.zh", targets)


def build_update_request(parent, recipe=BEST_RECIPE, **overrides):
    write_new_domain_corpus()
    settings = {"train_from": str(parent), "corpus": "new", "save_model": "tuned/model"}
    return request("train", settings | overrides, recipe)


def run_update(parent, **overrides):
    return run_train_command(build_update_request(parent, recipe={}, **overrides))


@pytest.mark.parametrize("recipe", [BEST_RECIPE, {}], ids=["best", "no config"])
@pytest.mark.parametrize("checkpoint_name", ["model_best.pt", "model_step_500.pt"])
def test_update_inherits_architecture_and_is_short(trained, recipe, checkpoint_name):
    config = toy.resolve_request(build_update_request(trained / "run" / checkpoint_name, recipe))
    assert (config.settings["hidden_size"], config.settings["encoder_type"]) == (32, "transformer")
    assert config.optimizer.train_steps <= 400
    assert config.initialization.reset_optim == "all"
    assert config.optimizer.learning_rate < 0.5 * 2.3 / 32
    assert config.corpora[0].transforms[:2] == ("jieba", "onmt_tokenize")
    assert [corpus.name for corpus in config.corpora] == ["train", "old_train"]
    assert [corpus.name for corpus in config.dev_sets] == ["valid", "old_valid"]
    assert not any(corpus.strategy for corpus in config.corpora)


def count_new_word_translations(model_path):
    translations = load_translator(model_path).translate(toy.read_lines("new/dev.id"))
    references = toy.read_lines("new/dev.zh")
    return sum(
        reference[-2:] in translation
        for translation, reference in zip(translations, references, strict=True)
    )


@pytest.mark.slow
def test_update_learns_new_text_and_retains_old_text(trained, model):
    parent_event_files = list((trained / "run/model.tensorboard").iterdir())
    tuned_path = run_update(model, batch_size=200, tensorboard=True, learning_rate=0.01, seed=1)
    first, *_, last = toy.read_metrics(Path("tuned"), "valid")
    assert first["step"] == 0
    assert last["valid/BLEU"] > first["valid/BLEU"] + 10
    assert last["old_valid/BLEU"] > first["old_valid/BLEU"] - 5
    # Any single sentence depends on the processor's rounding, so count over the dev set.
    assert count_new_word_translations(model) == 0
    assert count_new_word_translations(tuned_path) >= 10

    parent = checkpoints.load_checkpoint(model)
    tuned = checkpoints.load_checkpoint(tuned_path)
    for side in ("src", "tgt"):
        assert tuned["vocab"][side][: len(parent["vocab"][side])] == parent["vocab"][side]
    assert (parent["opt"].wr_src_prob, tuned["opt"].wr_src_prob) == (0.02, 0.1)
    assert list((trained / "run/model.tensorboard").iterdir()) == parent_event_files
    assert EventAccumulator("tuned/model.tensorboard").Reload().Scalars("valid/BLEU")[0].step == 0


def test_starting_model_is_kept_if_training_degrades_it(model, caplog):
    tuned_weights = toy.load_weights(
        run_update(model, train_steps=4, learning_rate=3, warmup_steps=1)
    )
    for name, tensor in toy.load_weights(model).items():
        assert torch.equal(tuned_weights[name][: len(tensor)], tensor)
    assert "is the starting model" in caplog.text
    assert "The best model" not in caplog.text


def test_replay_finds_moved_text_and_warns_about_missing_text(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(toy.write_corpus(tmp_path / "first/corpus").parent)
    toy.run_train(Path(), train_steps=1)
    monkeypatch.chdir(tmp_path)
    shutil.move("first", "moved")
    parent = "moved/run/model_best.pt"
    assert len(toy.resolve_request(build_update_request(parent)).corpora) == 2

    shutil.move("moved/corpus", "elsewhere")
    config = toy.resolve_request(build_update_request(parent))
    assert (len(config.corpora), config.optimizer.train_steps) == (1, 60)
    assert "is gone or has changed (corpus/train.id)" in caplog.text

    config = toy.resolve_request(build_update_request(parent, replay_corpus="elsewhere", replay=2))
    assert [corpus.spec.weight for corpus in config.corpora] == [1, 2]


def test_correction_removes_old_translation_from_replay(tmp_path, model):
    source, _ = toy.generate_pairs(1)[0]
    toy.write_lines("corrections/train.id", [source])
    toy.write_lines("corrections/train.zh", ["城市"])
    trainer = toy.create_trainer(
        tmp_path, **toy.SUBWORDS, corpus="corrections", train_from=str(model)
    )
    new_examples, old_examples = (corpus.base_examples for corpus in trainer.stream.corpora)
    old_sources = {tuple(old_examples[index].src) for index in range(len(old_examples))}
    assert tuple(new_examples[0].src) not in old_sources
    assert len(old_examples) > 390


def test_update_resumes_exactly_without_its_parent(model):
    shutil.copy(model, "parent.pt")
    settings = {"decay_method": "none", "valid_steps": 2, "batch_size": 100, "seed": 1}
    run_update("parent.pt", **settings, train_steps=4, save_model="uninterrupted/model")
    run_update("parent.pt", **settings, train_steps=2)
    Path("parent.pt").unlink()
    run_update("parent.pt", **settings, train_steps=4, src_lang="id")
    assert toy.have_equal_weights("uninterrupted/model_step_4.pt", "tuned/model_step_4.pt")


def test_model_transfers_to_another_language_pair(tmp_path):
    parent_settings = toy.SUBWORDS | {"transforms": ["truecase", "jieba", "onmt_tokenize"]}
    parent_path = toy.run_train(tmp_path, toy.LSTM, **parent_settings) / "model_best.pt"
    for split in ("train", "dev"):
        toy.write_lines(f"en/{split}.id", ["saya suka ikan", "kucing makan"] * 8)
        toy.write_lines(f"en/{split}.en", ["I like fish", "The cat eats"] * 8)
    settings = {
        "corpus": "en",
        "tgt_lang": "en",
        "train_steps": 60,
        "learning_rate": 0.03,
        "warmup_steps": 5,
    }
    config = toy.resolve_request(build_update_request(parent_path, recipe={}, **settings))
    assert [corpus.name for corpus in config.corpora] == ["train"]
    tuned_path = run_update(parent_path, **settings)
    assert load_translator(tuned_path).translate(["saya suka ikan"]) == ["I like fish"]
    parent = checkpoints.load_checkpoint(parent_path)
    tuned = checkpoints.load_checkpoint(tuned_path)
    assert tuned["opt"].tgt_lang == "en"
    assert set(parent["vocab"]["tgt"]) < set(tuned["vocab"]["tgt"])


def test_ignored_architecture_setting_is_reported(model, caplog):
    config = toy.resolve_request(build_update_request(model, hidden_size=64))
    assert config.settings["hidden_size"] == 32
    assert "hidden_size=64 ignored: the checkpoint has hidden_size=32" in caplog.text
