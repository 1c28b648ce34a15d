"""Training on files with unusual encodings, line endings, blank lines and control tokens."""

import unicodedata

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.errors import UserError

SPECIAL_TOKEN_COUNT = 4  # <unk>, <blank>, <s> and </s> have the lowest IDs.


def test_file_variants_give_identical_training(tmp_path):
    """tests/unit/test_file_variants.py checks each of these variants separately."""
    clean_directory = tmp_path / "clean"
    variant_directory = tmp_path / "我的 data"
    (variant_directory / "corpus").mkdir(parents=True)
    for path in toy.write_corpus(clean_directory / "corpus", "", 40).iterdir():
        text = path.read_text("utf-8").replace("guru", "öğretmen")
        path.write_text(text, "utf-8")
        variant_text = unicodedata.normalize("NFD", text).replace("\n", " \r\n\r\n").rstrip()
        (variant_directory / "corpus" / path.name).write_bytes(variant_text.encode("utf-8-sig"))

    clean_run = toy.run_train(clean_directory, valid_metrics=["BLEU"], **toy.SUBWORDS)
    variant_run = toy.run_train(variant_directory, valid_metrics=["BLEU"], **toy.SUBWORDS)
    assert toy.have_equal_weights(clean_run / "model_best.pt", variant_run / "model_best.pt")
    clean_metrics = toy.read_metrics(clean_run, "valid")[0]
    variant_metrics = toy.read_metrics(variant_run, "valid")[0]
    assert clean_metrics | {"seconds": 0} == variant_metrics | {"seconds": 0}


def test_vocabulary_with_counts_allows_spaces_and_applies_min_frequency(tmp_path):
    word_lines = [f"{word}\t5" for word in [*toy.WORDS, *toy.WORDS.values()]]
    toy.write_lines("vocab", ["a b\t9", *word_lines, "rare\t1"])
    toy.write_corpus(tmp_path / "corpus", " ", 40)
    trainer = toy.create_trainer(
        tmp_path, src_vocab="vocab", share_vocab=True, src_words_min_frequency=2
    )
    assert "a b" in trainer.vocabs["src"]
    assert "rare" not in trainer.vocabs["src"]


def test_other_encodings_are_rejected_unless_specified(tmp_path):
    corpus_directory = toy.write_corpus(tmp_path / "corpus", "", 40)
    target_texts = {}
    for path in (corpus_directory / "train.zh", corpus_directory / "dev.zh"):
        toy.write_lines(path, ["1", "2", *toy.read_lines(path)[2:]])
        target_texts[path] = path.read_text("utf-8")
    expected_tokens = toy.create_trainer(tmp_path).vocabs["tgt"].ids_to_tokens

    for encoding, first_invalid_line in [("gbk", 3), ("utf-16", 1), ("utf-16-le", 1)]:
        for path, text in target_texts.items():
            path.write_bytes(text.encode(encoding))
        expected_message = f"train.zh, line {first_invalid_line}: not utf-8 .* tgt_encoding"
        with pytest.raises(UserError, match=expected_message):
            toy.create_trainer(tmp_path)
        trainer = toy.create_trainer(tmp_path, tgt_encoding=encoding)
        assert trainer.vocabs["tgt"].ids_to_tokens == expected_tokens


@pytest.mark.parametrize("overrides", [{}, toy.SUBWORDS], ids=["words", "subwords"])
@pytest.mark.slow
def test_control_tokens_in_text_are_treated_as_text(tmp_path, overrides):
    lines = ["a </s> b <unk> c <blank> d <s> e￨f ｟newline｠ g", "h ￭ i"]
    for name in ("train.id", "train.zh", "dev.id", "dev.zh"):
        toy.write_lines(tmp_path / "corpus" / name, lines * 2)
    trainer = toy.create_trainer(tmp_path, **overrides, train_steps=80, batch_size=4, dropout=[0.0])
    for example in next(trainer.stream):
        assert min(example.src) >= SPECIAL_TOKEN_COUNT
        assert min(example.tgt[1:-1]) >= SPECIAL_TOKEN_COUNT
    trainer.run()
    translations = toy.run_translate(tmp_path / "run/model_best.pt", lines, tmp_path)
    # pyonmttok replaces its two reserved characters with similar ones.
    assert [text.replace("│", "￨").replace("■", "￭") for text in translations] == lines


def test_pairs_with_one_blank_side_are_skipped_without_misalignment(tmp_path, capsys):
    for split in ("train", "dev"):
        toy.write_lines(tmp_path / f"corpus/{split}.id", ["a", "", "c", "d", "", ""])
        toy.write_lines(tmp_path / f"corpus/{split}.zh", ["A", "B", "", "D"])
    run_directory = toy.run_train(tmp_path)
    vocab = checkpoints.load_checkpoint(run_directory / "model_best.pt")["vocab"]
    assert vocab["src"][SPECIAL_TOKEN_COUNT:][:2] == ["a", "d"]
    assert vocab["tgt"][SPECIAL_TOKEN_COUNT:][:2] == ["A", "D"]
    assert "one side is blank in 2 pairs, first at line 2" in capsys.readouterr().err
