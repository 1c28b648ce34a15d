"""OpenNMT-py's features and library API still work when onmt_wr is installed."""

import re
from pathlib import Path

import pytest
import toy
from onmt.bin import train
from onmt.utils.loss import LossCompute

from onmt_wr import checkpoints
from onmt_wr.commands import build_vocab
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.errors import UserError

# Settings for a short run of OpenNMT-py's training loop, without data loader processes.
OPENNMT_LOOP_SETTINGS = {"num_workers": 0, "train_steps": 2, "valid_steps": 2, "bucket_size": 64}


def test_docify_trains_and_translates(tmp_path):
    overrides = toy.SUBWORDS | {"transforms": ["docify", "jieba", "onmt_tokenize"]}
    run_directory = toy.run_train(tmp_path, **overrides, **OPENNMT_LOOP_SETTINGS)
    checkpoint_path = run_directory / "model_step_2.pt"
    assert "｟newline｠" in checkpoints.load_checkpoint(checkpoint_path)["vocab"]["src"]
    assert len(toy.run_translate(checkpoint_path, ["saya", "suka"], tmp_path)) == 2


@pytest.mark.slow
def test_language_model_trains_and_generates(tmp_path):
    config_path = toy.write_config(
        tmp_path,
        model_task="lm",
        encoder_type="transformer_lm",
        decoder_type="transformer_lm",
        share_vocab=True,
        corpus=None,
        data={"text": {"path_src": "corpus/train.id"}},
        transforms=None,
        **OPENNMT_LOOP_SETTINGS,
    )
    build_vocab.run_build_vocab_command(parse_arguments("build_vocab", ["-config", config_path]))
    train.train(train._get_parser().parse_args(["-config", config_path]))  # OpenNMT-py's API
    for flags in ([], ["-batch_size", 1]):
        continuations = toy.run_translate(
            "run/model_step_2.pt", ["saya", "suka"], tmp_path, "-max_length", 3, *flags
        )
        assert len(continuations) == 2


def test_train_function_accepts_opennmt_namespace():
    toy.write_corpus(Path("corpus"), target_separator=" ")
    flags = "-corpus corpus -src_lang id -hidden_size 8 -word_vec_size 8 -train_steps 2"
    train.train(train._get_parser().parse_args(flags.split()))
    assert checkpoints.load_checkpoint("model_step_2.pt")["opt"].dec_hid_size == 8


def test_validation_loss_has_no_label_smoothing(tmp_path):
    trainer = toy.create_trainer(tmp_path, label_smoothing=0.2)
    arguments = (trainer.model_opt, trainer.model, trainer.vocabs["tgt"])
    assert LossCompute.from_opts(*arguments, train=True).criterion.label_smoothing == 0.2
    assert LossCompute.from_opts(*arguments, train=False).criterion.label_smoothing == 0


@pytest.mark.parametrize("output_paths", [{}, {"src_subword_model": "bpe", "src_vocab": "vocab"}])
def test_training_reuses_subword_model_from_build_vocab(tmp_path, output_paths):
    merge_count = 5
    overrides = toy.SUBWORDS | output_paths | {"learn_subwords_size": None, "share_vocab": True}
    config_path = toy.write_config(tmp_path, **overrides)
    flags = ["-config", config_path, "-learn_subwords", "-learn_subwords_size", str(merge_count)]
    build_vocab.run_build_vocab_command(parse_arguments("build_vocab", flags))

    run_directory = toy.run_train(tmp_path, **overrides, train_steps=1)
    metadata = checkpoints.load_checkpoint(run_directory / "model_best.pt")["opt"].onmt_wr
    _header, *merges = metadata["tokenization"]["files"]["src_subword_model"].splitlines()
    assert len(merges) == merge_count


@pytest.mark.parametrize("architecture", [toy.LSTM, toy.TRANSFORMER], ids=["lstm", "transformer"])
def test_replace_unk_and_attn_debug(tmp_path, capsys, architecture):
    rare_words = [f"name{index}" for index in range(40)]
    sources = [f"kota {word}" for word in rare_words] + ["kota saya"] * 60
    targets = [f"A {word}" for word in rare_words] + ["A B"] * 60
    for split in ("train", "dev"):
        toy.write_lines(f"corpus/{split}.id", sources)
        toy.write_lines(f"corpus/{split}.zh", targets)
    run_directory = toy.run_train(
        tmp_path, architecture, src_words_min_frequency=2, tgt_words_min_frequency=2, train_steps=90
    )

    def translate(*flags):
        checkpoint_path = run_directory / "model_best.pt"
        return toy.run_translate(checkpoint_path, ["kota Bandung", "kota saya"], tmp_path, *flags)

    assert translate("-no_repair") == ["A <unk>", "A B"]
    assert translate() == ["A Bandung", "A B"]
    for search_flags in ([], ["-beam_size", 1], ["-coverage_penalty", "wu", "-beta", 0.1]):
        hypotheses = translate("-replace_unk", "-attn_debug", *search_flags)
        assert hypotheses[0] in ("A Bandung", "A kota")
        assert hypotheses[1] == "A B"
    assert re.search(r"A +\*?0\.\d+ +\*?0\.\d+", capsys.readouterr().err)


def test_report_time_and_seeded_sampling(model, tmp_path, capsys):
    def sample_translations(seed):
        flags = "-report_time -random_sampling_topk -1 -random_sampling_temp 5 -beam_size 1"
        sources = ["saya suka ikan"] * 4
        return toy.run_translate(model, sources, tmp_path, *flags.split(), "-seed", seed)

    samples = sample_translations(seed=1)
    assert sample_translations(seed=1) == samples
    assert sample_translations(seed=2) != samples
    assert re.search(r"Tokens per second: [1-9]", capsys.readouterr().err)


@pytest.mark.parametrize("setting", [{"truncated_decoder": 3}, {"generator_function": "sparsemax"}])
def test_option_broken_in_opennmt_is_rejected(tmp_path, setting):
    with pytest.raises(UserError, match="does not work in OpenNMT-py 3.5.1"):
        toy.run_train(tmp_path, toy.LSTM, **setting)


def test_average_attention_model_translates(tmp_path):
    run_directory = toy.run_train(tmp_path, self_attn_type="average", train_steps=2)
    hypotheses = toy.run_translate(run_directory / "model_best.pt", ["saya suka", "kota"], tmp_path)
    assert len(hypotheses) == 2
