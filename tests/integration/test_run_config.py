"""Resolution of a run's settings, and the choice of its directory."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import toy
import yaml

from onmt_wr import checkpoints
from onmt_wr.commands.train import run_train_command
from onmt_wr.config.parsing import parse_arguments, request
from onmt_wr.config.recipes import read_recipe
from onmt_wr.errors import UserError
from onmt_wr.files import get_bundled_path

BEST_RECIPE = str(get_bundled_path("recipes/best.yaml"))
QUICK_FLAGS = ["-train_steps", 2, "-hidden_size", 16, "-tensorboard", "false", "-fit_length", "no"]
TRAIN_FILES = {"path_src": "corpus/train.id", "path_tgt": "corpus/train.zh"}


def parse_flags(*flags):
    return parse_arguments("train", [str(flag) for flag in flags])


def train_best_recipe(*flags):
    return run_train_command(parse_flags("-config", BEST_RECIPE, *QUICK_FLAGS, *flags))


def get_source_tokens(trainer, corpus_index):
    examples = trainer.stream.corpora[corpus_index].base_examples
    vocabulary = trainer.vocabs["src"]
    return [
        [vocabulary.lookup_index(token_id) for token_id in examples[index].src]
        for index in range(len(examples))
    ]


def test_config_is_immutable(tmp_path):
    config = toy.resolve_config(tmp_path, **toy.SUBWORDS)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.optimizer.learning_rate = 1
    for mapping in (config.settings, config.corpora[0].options["src_onmttok_kwargs"]):
        with pytest.raises(TypeError):
            mapping["mode"] = "space"


def test_saved_config_repeats_and_resumes_the_run():
    toy.write_corpus(Path("my.id-zh"), train_pair_count=60)
    model_path = train_best_recipe("-corpus", "my.id-zh", "-seed", -1, "-log_file", "logs/log.txt")
    saved = yaml.safe_load(Path("runs/best/model.config.yaml").read_text())
    assert (saved["word_vec_size"], saved["src_lang"]) == (16, "id")
    assert saved["seed"] >= 0
    assert "auto" not in saved.values()
    assert "my.id-zh/train.id" in Path("logs/log.txt").read_text()
    flags = ["-config", "runs/best/model.config.yaml"]
    assert toy.resolve_request(parse_flags(*flags)).start.mode == "resume"
    repeated_path = run_train_command(parse_flags(*flags, "-save_model", "again/model"))
    assert toy.have_equal_weights(model_path, repeated_path)


def test_best_recipe_has_no_default_corpus_or_languages():
    toy.write_corpus(Path("corpus"))
    with pytest.raises(UserError, match="no training text"):
        train_best_recipe()
    with pytest.raises(UserError, match="src_lang and tgt_lang: corpus has .* in id, zh"):
        train_best_recipe("-corpus", "corpus")
    config = toy.resolve_request(
        request("train", {"data": {"mine": TRAIN_FILES}}, read_recipe(BEST_RECIPE))
    )
    assert [corpus.name for corpus in config.corpora] == ["mine"]


def test_languages_are_inferred_from_the_directory():
    toy.write_corpus(Path("corpus"))
    config = toy.resolve_request(request("train", {"corpus": "corpus", "src_lang": "zh"}))
    assert config.settings["tgt_lang"] == "id"
    Path("corpus/corpus.json").write_text(json.dumps({"languages": ["zh", "id"]}))
    assert toy.resolve_request(request("train", {"corpus": "corpus"})).settings["src_lang"] == "zh"


def test_each_corpus_gets_a_separate_run_directory():
    run_names = {"a.id-zh": "best", "b.id-zh": "best-b.id-zh", "more/b.id-zh": "best-b.id-zh-2"}
    for size, corpus in enumerate(run_names, 40):
        toy.write_corpus(Path(corpus), train_pair_count=size)
    for _ in range(2):  # the second round finds each run again
        for corpus, run_name in run_names.items():
            assert train_best_recipe("-corpus", corpus) == Path("runs", run_name, "model_best.pt")
    with pytest.raises(UserError, match="belongs to another run"):
        train_best_recipe("-corpus", "b.id-zh", "-save_model", "runs/best/model")


def test_best_recipe_trains_without_dev_set(capsys):
    for path in toy.write_corpus(Path("my.id-zh"), train_pair_count=60).glob("dev.*"):
        path.unlink()
    model_path = train_best_recipe("-corpus", "my.id-zh", "-fit_length")
    assert model_path.name == "model_best.pt"
    assert toy.have_equal_weights(model_path, "runs/best/model_step_2.pt")
    assert "fit_length have no effect: they need a dev set" in capsys.readouterr().err


def test_larger_time_budget_resumes_with_the_same_model_size():
    toy.write_corpus(Path("my.id-zh"), train_pair_count=3000)
    flags = [
        "-config",
        BEST_RECIPE,
        "-corpus",
        "my.id-zh",
        "-tensorboard",
        "no",
        "-fit_length",
        "no",
    ]
    run_train_command(parse_flags(*flags, "-time_budget", 1e-7))
    config = toy.resolve_request(parse_flags(*flags, "-time_budget", 60))
    assert (config.start.mode, config.optimizer.time_budget) == ("resume", 60)
    assert config.settings["hidden_size"] == 128


def test_options_of_unused_transforms_do_not_prevent_resuming(tmp_path):
    toy.run_train(tmp_path, toy.LSTM, train_steps=1, src_subword_type="bpe")
    assert toy.resolve_config(tmp_path, toy.LSTM, lossless_chinese="words").start.mode == "resume"


def test_each_corpus_has_separate_languages_and_settings(tmp_path):
    reversed_files = {"path_src": "corpus/train.zh", "path_tgt": "corpus/train.id"}
    data = {
        "back": reversed_files | {"src_lang": "zh", "tgt_lang": "id", "src_prefix": "<id>"},
        "short": TRAIN_FILES | {"src_seq_length": 3},
    }
    settings = {
        "data": data,
        "transforms": ["jieba", "prefix", "filtertoolong"],
        "src_prefix": "<zh>",
    }
    trainer = toy.create_trainer(tmp_path, **settings)
    assert {tokens[0] for tokens in get_source_tokens(trainer, 0)} == {"<zh>"}
    assert set().union(*get_source_tokens(trainer, 1)) >= {"<id>", "我们", "老师"}
    assert max(map(len, get_source_tokens(trainer, 0))) == 7
    assert max(map(len, get_source_tokens(trainer, 2))) == 3
    data["short"]["src_seq_length"] = 4  # must invalidate the cached tokens
    trainer = toy.create_trainer(tmp_path, **settings)
    assert max(map(len, get_source_tokens(trainer, 2))) == 4


def test_each_corpus_has_separate_word_regularization(tmp_path):
    data = {"train": {"wr_ssr_k": 2, "wr_src_prob": 1}, "more": TRAIN_FILES | {"wr_ssr_k": 5}}
    trainer = toy.create_trainer(tmp_path, data=data, train_transforms=["wr_ssr"])
    trainer.train_step(1)
    perturbations = trainer.regularizer.perturbations["src"]
    assert [perturbation.words.neighbours.shape[1] for perturbation in perturbations] == [2, 5]
    assert [perturbation.probability for perturbation in perturbations] == [1, 0.1]


def test_several_dev_sets_are_reported_and_averaged(tmp_path):
    data = {"news": {"path_src": "corpus/test.id", "path_tgt": "corpus/test.zh", "dev": True}}
    settings = {"train_steps": 30, "valid_metrics": ["BLEU"]}
    run = toy.run_train(tmp_path, data=data, **settings)
    (both,) = toy.read_metrics(run, "valid")
    shutil.rmtree(run)
    (single,) = toy.read_metrics(toy.run_train(tmp_path, **settings), "valid")
    assert both["valid/BLEU"] == single["BLEU"] != both["news/BLEU"]
    assert both["BLEU"] == pytest.approx((both["valid/BLEU"] + both["news/BLEU"]) / 2, rel=1e-4)


def test_training_recipe_does_not_override_checkpoint_in_translation(model, tmp_path):
    sources = [source for source, _ in toy.generate_pairs(8, seed=3)]
    recipe = toy.write_lines("mine.yaml", ["extends: best.yaml", "src_lang: zh", "tgt_lang: en"])
    expected = toy.run_translate(model, sources, tmp_path)
    assert toy.run_translate(model, sources, tmp_path, "-config", recipe) == expected


def test_checkpoint_records_settings_and_corpora(tmp_path):
    model_path = toy.run_train(tmp_path, optim="muon", train_steps=1) / "model_best.pt"
    record = checkpoints.load_checkpoint(model_path)["opt"].onmt_wr
    assert record["settings"]["optim"] == "muon"
    assert [corpus["name"] for corpus in record["corpora"]] == ["train", "valid"]
