"""Dropping training pairs that overlap with dev and test sets, or that a filter rejects."""

from pathlib import Path

import pytest
import toy
import yaml

from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.errors import UserError
from onmt_wr.experiments.builder import build_experiment
from onmt_wr.experiments.spec import ExperimentOverrides
from onmt_wr.report.tables import describe_overlap

EXTRA_CORPUS = {"path_src": "extra.id", "path_tgt": "extra.zh"}
EXTRA_CORPUS_WITH_OVERLAP = EXTRA_CORPUS | {"keep_overlap": True}


@pytest.fixture(autouse=True)
def write_corpora():
    """The extra corpus has a test reference, a dev source in upper case, and two new pairs."""
    for split, letters in {"train": "abcd", "dev": "ae", "test": "fgh"}.items():
        toy.write_lines(f"corpus/{split}.id", [f"kata {letter}" for letter in letters])
        toy.write_lines(f"corpus/{split}.zh", [f"词 {letter}" for letter in letters])
    toy.write_lines("extra.id", ["kata x", "KATA E!", "kata y", "kata z"])
    toy.write_lines("extra.zh", ["词f", "词 w", "词 y", "词 z"])


def get_corpus_sizes(trainer):
    return [corpus.size for corpus in trainer.stream.corpora]


def test_overlap_is_dropped_from_extra_corpus_and_kept_in_main_corpus(tmp_path, caplog):
    trainer = toy.create_trainer(tmp_path, data={"extra": EXTRA_CORPUS})
    assert get_corpus_sizes(trainer) == [4, 2]
    assert "x" not in trainer.vocabs["src"]
    main_message, extra_message = [line for line in caplog.messages if " contains " in line]
    assert "1 of 2 lines of" in main_message
    assert main_message.endswith("No pairs are dropped")
    assert "corpus/test.zh" in extra_message
    assert extra_message.endswith("2 of its pairs are dropped")


def test_keep_overlap_keeps_all_pairs(tmp_path):
    trainer = toy.create_trainer(tmp_path, data={"extra": EXTRA_CORPUS_WITH_OVERLAP})
    assert get_corpus_sizes(trainer) == [4, 4]


def test_data_entries_are_checked_against_dev_set_and_test_files(tmp_path):
    data = {  # the config file sorts these names, and the first is the main corpus
        "base": {"path_src": "corpus/train.id", "path_tgt": "corpus/train.zh"},
        "extra": EXTRA_CORPUS,
        "valid": {"path_src": "corpus/dev.id", "path_tgt": "corpus/dev.zh"},
    }
    assert get_corpus_sizes(toy.create_trainer(tmp_path, corpus=None, data=data)) == [4, 2]

    toy.write_lines("held_out.txt", ["kata y"])
    trainer = toy.create_trainer(tmp_path, corpus=None, data=data, test_files=["held_out.txt"])
    assert get_corpus_sizes(trainer) == [4, 1]


def test_report_states_overlap_of_each_system():
    toy.write_config(Path())
    systems = {
        "base": {},
        "dropped": {"data": {"extra": EXTRA_CORPUS}},
        "kept": {"data": {"extra": EXTRA_CORPUS_WITH_OVERLAP}},
    }
    definition = yaml.safe_dump({"recipe": "config.yaml", "systems": systems})
    path = toy.write_lines("experiment.yaml", [definition])

    experiment = build_experiment(path, ExperimentOverrides(), Path("out"))
    assert describe_overlap(experiment.corpora["id-zh"]["tests"]["test"]) == (
        "Of these sentences, the training text holds 0 for base, 0 for dropped, 1 for kept."
        " 1 were in a corpus added to dropped, and were dropped from it."
    )
    assert len(experiment.cells[1].build_stage_graph()["train"].overrides["test_files"]) == 2

    # With this test set, the system "dropped" loses a different pair, so its cell changes.
    toy.write_lines("corpus/test.zh", ["词 y", "词 g", "词 h"])
    new_directories = [
        cell.directory for cell in build_experiment(path, ExperimentOverrides(), Path("out")).cells
    ]
    assert [cell.directory in new_directories for cell in experiment.cells] == [True, False, True]


def test_pairs_dropped_by_filter_are_logged(tmp_path, caplog):
    toy.write_lines("corpus/train.id", ["a", "a b c", "a b c d", "b"])
    for _ in range(2):  # the second iteration reads the cache
        caplog.clear()
        toy.create_trainer(tmp_path, transforms=["filtertoolong"], src_seq_length=2)
        assert "filtertoolong dropped 2 of 4 pairs" in caplog.text


@pytest.mark.parametrize("is_moved", [False, True])
def test_fine_tuning_drops_the_held_out_sentences_of_its_parent(tmp_path, is_moved):
    parent_path = toy.run_train(tmp_path, toy.LSTM, train_steps=1) / "model_best.pt"
    assert b"katae" not in parent_path.read_bytes()
    if is_moved:
        Path("corpus").rename("elsewhere")
    # The parent was trained on "kata a", although its dev set has it.
    toy.write_lines("new/train.id", ["kata x", "KATA E!", "kata a", "kata z"])
    toy.write_lines("new/train.zh", ["词f", "词 w", "词 y", "词 z"])
    settings = {"corpus": "new", "train_from": str(parent_path), "replay": 0}
    config = toy.resolve_config(tmp_path, toy.LSTM, save_model="tuned/model", **settings)
    [corpus] = load_training_corpora(config)
    assert [source for source, _ in corpus.read_pairs()] == ["kata a", "kata z"]

    toy.write_lines("new/train.id", ["kata g"] * 4)
    config = toy.resolve_config(tmp_path, toy.LSTM, save_model="tuned/model", **settings)
    with pytest.raises(UserError, match="every new pair has a sentence of the dev or test sets"):
        load_training_corpora(config)
