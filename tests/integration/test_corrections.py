"""Fine-tuning on corrections."""

import shutil
from pathlib import Path

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.commands.train import run_train_command
from onmt_wr.config.parsing import request
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.decoding.loading import load_translator
from onmt_wr.training.corrections import find_rejection_reason

# Each has a word that the toy pair does not have.
NEW_PAIRS = [(f"{word} mata", f"{translation}眼睛") for word, translation in toy.WORDS.items()]


def import_pairs(pairs, *flags, name="reviewed"):
    toy.write_lines(f"{name}.tsv", map("\t".join, pairs))
    toy.run_cli("data", "import", f"{name}.tsv", "--pair", "id-zh", "--out", name, *flags)


def build_request(parent, **overrides):
    settings = {"train_from": str(parent), "corpus": "reviewed", "save_model": "tuned/model"}
    return request("train", settings | {"seed": 1} | overrides)


def read_pairs(directory, split):
    sides = [toy.read_lines(directory / f"{split}.{code}") for code in ("id", "zh")]
    return list(zip(*sides, strict=True))


def test_update_reproduces_every_correction_of_an_imported_file(model, trained, caplog):
    old_pairs = list(dict.fromkeys(read_pairs(trained / "corpus", "train")))
    source, target = max(old_pairs, key=lambda pair: len(pair[0]))
    corrections = [*NEW_PAIRS, (source, f"{target}牛奶")]  # it contradicts an old pair
    import_pairs([*corrections, *old_pairs[:100]])
    assert Path("reviewed/test.id").exists()

    best_path = run_train_command(
        build_request(model, batch_size=200, learning_rate=0.01, train_steps=150, reset_optim="all")
    )
    sources, targets = zip(*corrections, strict=True)
    assert load_translator(best_path).translate(sources) == list(targets)
    assert "Corrections reproduced: 0 of 11 before the update, and 11 (100.0%)" in caplog.text
    assert "BLEU on the old dev set: " in caplog.text


def test_rejected_update_returns_the_exact_starting_model(model, caplog):
    import_pairs(NEW_PAIRS)
    shutil.copy(model, "parent.pt")
    settings = {"learning_rate": 1e-7, "decay_method": "none", "reset_optim": "all"}
    run_train_command(build_request("parent.pt", train_steps=1, **settings))
    Path("parent.pt").unlink()  # the run resumes without it
    best_path = run_train_command(build_request("parent.pt", train_steps=2, **settings))

    assert "reproduces no more corrections" in caplog.text
    assert toy.have_equal_weights(best_path, model)
    best, parent = map(checkpoints.load_checkpoint, (best_path, model))
    assert best["vocab"] == parent["vocab"]
    assert best["opt"].onmt_wr == parent["opt"].onmt_wr

    # A later update replays these corrections, except the one that it corrects again.
    import_pairs([(NEW_PAIRS[0][0], "城市")], name="later")
    later_request = build_request(
        "tuned/model_rejected.pt", corpus="later", save_model="next/model"
    )
    _, *replayed_corpora = load_training_corpora(toy.resolve_request(later_request))
    replayed_pairs = {pair for corpus in replayed_corpora for pair in corpus.read_pairs()}
    assert replayed_pairs.intersection(NEW_PAIRS) == set(NEW_PAIRS[1:])


def test_wrong_new_pairs_outweigh_the_other_reviewed_pairs(model, trained):
    old_pairs = list(dict.fromkeys(read_pairs(trained / "corpus", "train")))[:40]
    import_pairs([*NEW_PAIRS[:3], *old_pairs])
    corpus, _ = load_training_corpora(toy.resolve_request(build_request(model)))
    corpus.weight_wrong_pairs({*NEW_PAIRS[:2], *old_pairs[:4]}, load_translator(model).splitter)
    # Five other pairs remain, so each of two wrong pairs is repeated ⌈3 × 5 / 2⌉ times.
    expected_pairs = [*NEW_PAIRS[:2] * 8, NEW_PAIRS[2], *old_pairs[:4]]
    assert sorted(corpus.read_pairs()) == sorted(expected_pairs)


@pytest.mark.parametrize(
    ("flags", "settings"), [(["--held-out", 1], {}), ([], {"test_files": ["reviewed/test.id"]})]
)
def test_requested_held_out_sets_are_not_trained_on(model, flags, settings):
    import_pairs(NEW_PAIRS, *flags)
    config = toy.resolve_request(build_request(model, **settings))
    assert [corpus.name for corpus in config.corpora] == ["train", "old_train"]
    assert [corpus.name for corpus in config.dev_sets] == ["valid", "old_valid"]


def test_update_is_judged_by_both_figures():
    assert find_rejection_reason(reproduced_gain=250, bleu_loss=0.4) is None
    assert "loses more than" in find_rejection_reason(reproduced_gain=250, bleu_loss=3)
    assert "no more corrections" in find_rejection_reason(reproduced_gain=0, bleu_loss=-1)
