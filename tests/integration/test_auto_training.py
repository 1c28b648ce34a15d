"""Settings given as `auto`, in real runs."""

from pathlib import Path

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.files import get_bundled_path

BEST_RECIPE = get_bundled_path("recipes/best.yaml")


def test_file_encoding_does_not_change_derived_values(tmp_path):
    corpus = toy.write_corpus(tmp_path / "corpus", train_pair_count=3000)
    settings = {"batch_type": "tokens", "train_steps": "auto"}
    expected_steps = toy.resolve_config(tmp_path, **settings).optimizer.train_steps
    assert expected_steps > 500
    for path in corpus.iterdir():
        path.write_text(path.read_text().replace("\n", "  \r\n\r\n"), "utf-16", newline="")
    config = toy.resolve_config(tmp_path, **settings, src_encoding="utf-16", tgt_encoding="utf-16")
    assert config.optimizer.train_steps == expected_steps


def get_dropout_rates(model):
    modules = [model.encoder.embeddings, model.decoder.embeddings, model.decoder]
    return {module.dropout.p for module in modules}


def test_dropout_schedule_applies_to_every_module(tmp_path):
    trainer = toy.create_trainer(tmp_path, toy.LSTM, dropout="auto")
    expected_rates = {1: 0, trainer.model_opt.dropout_steps[3]: 0.1, 10**6: 0.4}
    for step, rate in expected_rates.items():
        trainer.train_step(step)
        assert get_dropout_rates(trainer.model) == {rate}


def test_fine_tuning_replaces_dropout_schedule(tmp_path):
    parent = toy.run_train(tmp_path / "parent", toy.LSTM, dropout=["auto"]) / "model_best.pt"
    trainer = toy.create_trainer(
        tmp_path, toy.LSTM, dropout=[0.2], train_from=str(parent), train_steps=9
    )
    assert get_dropout_rates(trainer.model) == {0.2}


def test_build_vocab_resolves_auto_subword_size():
    toy.write_corpus(Path("corpus"), train_pair_count=60)
    result = toy.run_command(
        "onmt_build_vocab", "-config", BEST_RECIPE, "-corpus", "corpus", "-src_lang", "id"
    )
    assert "learn_subwords_size 500" in result.stderr


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.slow
def test_best_recipe_runs_as_an_experiment():
    toy.write_corpus(Path("corpus"), train_pair_count=60)
    flags = ["--corpus", "corpus", "--pairs", "id-zh", "--out", "out", "--cell", 0]
    toy.run_cli("run", BEST_RECIPE, *flags, "--set", "time_budget=0.005", "fit_length=false")
    (model_path,) = Path("out").glob("cells/*/*/model_best.pt")
    opt = checkpoints.load_checkpoint(model_path)["opt"]
    assert (opt.hidden_size, opt.train_steps) == (128, 500)
