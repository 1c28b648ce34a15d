"""The initial weights of a model with `init_from_text`."""

import math

import pytest
import torch
import toy

TIED_EMBEDDINGS = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}


def assert_equal_parameters(first_model, second_model):
    torch.testing.assert_close(first_model.state_dict(), second_model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("tying", [{}, TIED_EMBEDDINGS], ids=["untied", "tied"])
@pytest.mark.parametrize(
    ("architecture", "expected_norm"),
    [(toy.LSTM, 4.5), (toy.TRANSFORMER, 1.0)],
    ids=["lstm", "transformer"],
)
def test_embeddings_and_output_bias_come_from_corpus(tmp_path, architecture, expected_norm, tying):
    trainer = toy.create_trainer(tmp_path, architecture, init_from_text=True, **tying)
    model = trainer.model
    for embedding in (model.encoder.embeddings.word_lut, model.decoder.embeddings.word_lut):
        expected_norms = torch.full((embedding.num_embeddings,), expected_norm)
        expected_norms[embedding.padding_idx] = 0
        torch.testing.assert_close(embedding.weight.norm(dim=1), expected_norms)

    targets = toy.read_lines(tmp_path / "corpus/train.zh")
    word_count = sum(target.count("小猫") for target in targets)
    token_ids = trainer.vocabs["tgt"](["小猫", "</s>", "<s>"])
    word_bias, eos_bias, bos_bias = model.generator.bias[token_ids].tolist()
    assert word_bias - eos_bias == pytest.approx(math.log(word_count / len(targets)), abs=0.01)
    assert bos_bias == model.generator.bias.min()

    repeated = toy.create_trainer(tmp_path, architecture, init_from_text=True, **tying)
    assert_equal_parameters(repeated.model, model)


def test_corpus_without_source_bigrams_trains(tmp_path):
    for split in ("train", "dev"):
        toy.write_lines(tmp_path / f"corpus/{split}.id", toy.WORDS)
        toy.write_lines(tmp_path / f"corpus/{split}.zh", toy.WORDS.values())
    run_directory = toy.run_train(tmp_path, toy.LSTM, init_from_text=True)
    records = toy.read_metrics(run_directory, "train")
    assert records[-1]["nll"] < records[0]["nll"]


def test_checkpoint_weights_are_kept(tmp_path):
    checkpoint_path = toy.run_train(tmp_path / "parent", train_steps=1) / "model_best.pt"
    trainer = toy.create_trainer(tmp_path, train_from=str(checkpoint_path), init_from_text=True)
    expected = toy.create_trainer(tmp_path, train_from=str(checkpoint_path))
    assert_equal_parameters(trainer.model, expected.model)


def test_pretrained_word_vectors_are_kept(tmp_path):
    vectors_path = toy.write_lines("vectors.txt", ["kucing" + " 0.5" * 32, "ikan" + " 0.25" * 32])
    trainer = toy.create_trainer(
        tmp_path,
        init_from_text=True,
        src_embeddings=str(vectors_path),
        embeddings_type="GloVe",
        save_data="saved",
    )
    embedding = trainer.model.encoder.embeddings.word_lut
    assert embedding.weight[trainer.vocabs["src"]["kucing"]].tolist() == [0.5] * 32
