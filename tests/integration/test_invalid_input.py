"""Invalid settings and stale files are rejected before training, and nothing is lost."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import toy
from filelock import FileLock

from onmt_wr.errors import UserError


def test_all_errors_are_in_one_message(tmp_path):
    config = toy.write_config(
        tmp_path, drop_out=0.3, wr_tgt_prob=30, gpu_ranks=list(range(9)), world_size=9
    )
    toy.write_lines("corpus/train.id", ["a"] * 1500)
    toy.write_lines("corpus/train.zh", ["a"] * 1499)
    os.remove("corpus/dev.zh")
    result = toy.run_command("onmt_train", "-config", config, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: 5 ")
    for text in ("did you mean 'dropout'", "between 0 and 1", "1,500", "1,499", "dev.zh", "GPU"):
        assert text in result.stderr
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"transforms": ["wr_summ"]}, "did you mean 'wr_sum'"),
        ({"data": {"more": {"path_scr": "x"}}}, "did you mean 'path_src'"),
        ({"data": {"more": {"transforms": ["jeiba"]}}}, "did you mean 'jieba'"),
        ({"train_transforms": ["wr_sum", "wr_ssr"]}, "takes only one"),
        ({"rnn_size": 512}, "write 'hidden_size'"),
        ({"dropout": [1.5]}, "dropout is 1.5"),
        ({"batch_size": "many"}, "batch_size is 'many', and must be an integer"),
        ({"batch_size": "auto"}, "batch_size: auto needs batch_type: tokens"),
        ({"dropout": ["auto", 0.1], "dropout_steps": [0, 5]}, "dropout: auto is a whole schedule"),
        ({"heads": 5}, "multiple of heads"),
        ({"share_embeddings": True}, "needs share_vocab"),
        ({"early_stopping_criteria": ["BLUE"]}, "did you mean 'BLEU'"),
        ({"fit_length": True}, "needs one of valid_metrics"),
        ({"time_budget": 5}, "needs decay_method linear"),
        ({"corpus": None}, "no training text"),
        ({"corpus": "data/massive.id-zh"}, "onmt_wr data get massive --pair id-zh"),
        ({"train_from": "none.pt"}, "cannot load the checkpoint none.pt"),
        ({"dropout_steps": [0, 9]}, "Number of dropout values"),
        ({"src_onmttok_kwargs": "open('executed', 'w')"}, "must be a dictionary"),
        ({"transforms": ["onmt_tokenize"]}, "add parts/onmt-tokenize.yaml to `extends`"),
        ({"extends": "config.yaml"}, "extends itself"),
        ({"extends": "none.yaml"}, "cannot read .*none.yaml"),
    ],
)
def test_invalid_setting_is_rejected(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        toy.run_train(tmp_path, **overrides)
    assert not Path("executed").exists()


def test_empty_corpus_is_rejected(tmp_path):
    toy.write_corpus(tmp_path / "corpus")
    toy.write_lines("corpus/train.id", [])
    toy.write_lines("corpus/train.zh", [""])
    with pytest.raises(UserError, match="corpus train is empty"):
        toy.run_train(tmp_path)


def test_keys_of_other_commands_are_accepted_and_obsolete_keys_warn(tmp_path, caplog):
    run = toy.run_train(tmp_path, beam_size=4, learn_subwords=True, queue_size=10)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == ["'queue_size' is from an older OpenNMT-py, and has no effect"]
    translations = toy.run_translate(
        run / "model_best.pt", ["saya"], tmp_path, "-config", "config.yaml"
    )
    assert len(translations) == 1


def test_stale_vocabulary_is_rejected(tmp_path):
    toy.create_trainer(tmp_path, src_vocab="vocab")
    toy.write_lines("corpus/train.id", ["new words"] * 400)
    with pytest.raises(UserError, match="src_vocab vocab no longer matches its data: the text"):
        toy.create_trainer(tmp_path, src_vocab="vocab")
    os.remove("vocab.origin")  # like a vocabulary from another tool
    with pytest.raises(UserError, match="does not match corpus train: it lacks 100%"):
        toy.create_trainer(tmp_path, src_vocab="vocab")


def test_changed_corpus_invalidates_cache_and_default_files(tmp_path):
    toy.create_trainer(tmp_path, **toy.SUBWORDS)
    toy.write_lines("corpus/train.id", ["baru"] * 400)
    trainer = toy.create_trainer(tmp_path, **toy.SUBWORDS)
    assert trainer.vocabs["src"].lookup_index(next(trainer.stream)[0].src[0]) == "baru"


def test_missing_subword_model_is_not_relearned_for_external_vocabulary(tmp_path):
    toy.write_lines("vocab", toy.WORDS)
    with pytest.raises(UserError, match="src_subword_model typo does not exist, though its vocab"):
        toy.run_train(tmp_path, **toy.SUBWORDS, src_vocab="vocab", src_subword_model="typo")


def test_run_never_overwrites_another_run(tmp_path):
    original_bytes = (toy.run_train(tmp_path) / "model_best.pt").read_bytes()
    with pytest.raises(UserError, match="another run: .*learning_rate was 0.01, now 0.02"):
        toy.run_train(tmp_path, learning_rate=0.02)
    with FileLock("run/model.lock"), pytest.raises(UserError, match="is writing"):
        toy.run_train(tmp_path)
    toy.write_lines("corpus/train.id", ["saya"] * 400)
    with pytest.raises(UserError, match="another run: the hash of corpus train's text"):
        toy.run_train(tmp_path)
    os.remove("run/model_step_6.pt")
    with pytest.raises(UserError, match="model_best.pt is another run's model"):
        toy.run_train(tmp_path)
    assert Path("run/model_best.pt").read_bytes() == original_bytes


def test_replaced_parent_checkpoint_prevents_resuming(tmp_path):
    first, second = (
        toy.run_train(tmp_path / f"seed{seed}", toy.LSTM, seed=seed, train_steps=1)
        / "model_best.pt"
        for seed in (1, 2)
    )
    shutil.copy(first, "parent.pt")
    toy.run_train(tmp_path, toy.LSTM, train_from="parent.pt", train_steps=2)
    assert toy.resolve_config(tmp_path, toy.LSTM, train_from=str(first)).start.mode == "resume"
    shutil.copy(second, "parent.pt")
    with pytest.raises(UserError, match="another run: the content of train_from has changed"):
        toy.run_train(tmp_path, toy.LSTM, train_from="parent.pt", train_steps=2)


def test_edited_user_module_prevents_resuming(tmp_path):
    toy.write_lines("module.py", ["VALUE = 1"])
    toy.run_train(tmp_path, toy.LSTM, user_modules=["module.py"], train_steps=1)
    toy.write_lines("module.py", ["VALUE = 2"])
    with pytest.raises(UserError, match="another run: the content of user_modules has changed"):
        toy.run_train(tmp_path, toy.LSTM, user_modules=["module.py"], train_steps=1)


def test_nan_stops_training_and_keeps_last_valid_checkpoint(tmp_path):
    trainer = toy.create_trainer(tmp_path, save_checkpoint_steps=2, keep_checkpoint=1)
    original_step = trainer.optimizer.step

    def step_with_nan_gradient():
        if trainer.optimizer.completed_steps == 3:
            trainer.model.generator.bias.grad.fill_(torch.nan)
        original_step()

    trainer.optimizer.step = step_with_nan_gradient
    with pytest.raises(UserError, match="NaN or infinite at step 4.*model_step_2.pt"):
        trainer.run()
    assert [path.name for path in Path("run").glob("*.pt")] == ["model_step_2.pt"]
