"""End-to-end tests of OpenNMT-py's commands, from raw text to raw text."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import ctranslate2
import pytest
import sacrebleu
import torch
import toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onmt_wr import checkpoints
from onmt_wr.commands import average_models, build_vocab, release_model
from onmt_wr.config import parsing
from onmt_wr.decoding import ct2
from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.search import BeamSearchEngine

TEST_PAIRS = toy.generate_pairs(30, seed=7)
SOURCES = [source for source, _ in TEST_PAIRS]
TARGETS = [target for _, target in TEST_PAIRS]


def compute_chinese_bleu(hypotheses, references=TARGETS):
    return sacrebleu.corpus_bleu(hypotheses, [references], tokenize="zh").score


def convert_to_ctranslate2(translator, checkpoint_path):
    """Return a copy of `translator` that decodes with CTranslate2, without quantization."""
    ct2.export_checkpoint(checkpoints.load_checkpoint(checkpoint_path), Path("export"))
    engine = ct2.CT2Engine(ctranslate2.Translator("export"), translator.config)
    return replace(translator, engine=engine)


def run_build_vocab(config_path):
    build_vocab.run_build_vocab_command(
        parsing.parse_arguments("build_vocab", ["-config", config_path])
    )


def run_unpatched_opennmt(command_name, *arguments):
    toy.run_command(
        "python", "-c", toy.UNPATCHED_OPENNMT_SCRIPT, command_name, *arguments, fresh=False
    )


def write_plain_opennmt_config(directory, **overrides):
    """Write a config without onmt_wr's options, which uses the vocabularies in `directory`/run."""
    removed_settings = dict.fromkeys(
        ["corpus", "src_lang", "tgt_lang", "transforms", "model_dtype"]
    )
    return toy.write_config(
        directory,
        data={"train": {"path_src": "corpus/train.id", "path_tgt": "corpus/train.zh"}},
        src_vocab=str(directory / "run/model.src_vocab"),
        tgt_vocab=str(directory / "run/model.tgt_vocab"),
        num_workers=0,
        bucket_size=400,
        save_model="plain",
        **removed_settings,
        **overrides,
    )


def test_training_log_has_only_info_lines_and_reports_wr(trained):
    log = (trained / "log").read_text()
    assert all(re.match(r"\[\S+ \S+ INFO\] ", line) for line in log.splitlines())
    assert "Fast path: Transformer in float32 on cpu" in log
    assert re.search(
        r"Step 50/  500; acc: .* bsz: +\d+/ *\d+/.* tok/s;.* wr_src_rate: 0.02 "
        r"wr_tgt_rate: 0.\d+ wr_discriminator_loss: 0.\d+",
        log,
    )


def test_metrics_file_and_tensorboard_record_every_step(trained):
    records = toy.read_metrics(trained / "run", "train")
    assert [record["step"] for record in records] == list(range(1, 501))

    events = EventAccumulator(str(trained / "run/model.tensorboard")).Reload()
    logged_losses = [event.value for event in events.Scalars("progress/xent")]
    assert logged_losses == pytest.approx([record["xent"] for record in records], rel=1e-4)
    assert [event.step for event in events.Scalars("valid/BLEU")] == [100, 200, 300, 400, 500]

    # These are the tags that plain OpenNMT-py writes.
    for group in ("progress", "train", "valid"):
        for metric in ("xent", "ppl", "accuracy", "tgtper", "lr"):
            assert f"{group}/{metric}" in events.Tags()["scalars"]


def test_validation_bleu_splits_chinese_into_characters(trained, tmp_path):
    sources = toy.read_lines(trained / "corpus/dev.id")
    references = toy.read_lines(trained / "corpus/dev.zh")
    last_checkpoint = trained / "run/model_step_500.pt"
    hypotheses = toy.run_translate(last_checkpoint, sources, tmp_path, "-beam_size", 1)
    logged_bleu = toy.read_metrics(trained / "run", "valid")[-1]["BLEU"]
    assert logged_bleu == pytest.approx(compute_chinese_bleu(hypotheses, references), abs=0.01)


def test_copied_checkpoint_translates_line_for_line(model):
    shutil.copy(model, "模型 copy.pt")
    toy.write_lines("input.txt", ["", *SOURCES[:15], "  ", "\x07", *SOURCES[15:], ""])
    result = toy.run_command(
        "onmt_translate", "-model", "模型 copy.pt", "-src", "input.txt", "-output", "output.txt"
    )
    lines = toy.read_lines("output.txt")
    assert [index for index, line in enumerate(lines) if not line] == [0, 16, 17, 33]
    assert compute_chinese_bleu([line for line in lines if line]) > 85
    assert not re.search("[ ￭]", "".join(lines))
    assert all(" INFO] " in line for line in result.stderr.splitlines())


def test_output_may_exceed_opennmt_length_ratio(tmp_path):
    long_target = " ".join(map(str, range(30)))
    for split in ("train", "dev"):
        toy.write_lines(tmp_path / f"corpus/{split}.id", ["a", "b"] * 4)
        toy.write_lines(tmp_path / f"corpus/{split}.zh", [long_target, "x"] * 4)
    run_directory = toy.run_train(tmp_path, train_steps=80, dropout=[0.0], valid_metrics=["BLEU"])
    assert toy.run_translate(run_directory / "model_best.pt", ["a"], tmp_path) == [long_target]
    assert toy.read_metrics(run_directory, "valid")[-1]["BLEU"] == 100


@pytest.mark.parametrize("flags", [(), ("-block_ngram_repeat", 9)])
def test_reaching_length_cap_logs_warning(model, tmp_path, capsys, flags):
    sources = ["saya suka", "", "guru suka makan ikan besar"]
    toy.run_translate(model, sources, tmp_path, "-max_length", 4, *flags)
    assert "WARNING] Line 3: the translation reached the length cap" in capsys.readouterr().err


@pytest.mark.parametrize("length_penalty", ["avg", "wu", "none"])
def test_ctranslate2_scores_match_native_search(model, length_penalty):
    translator = load_translator(model, length_penalty=length_penalty)
    expected_beams = translator.translate_n_best(SOURCES[:8])
    actual_beams = convert_to_ctranslate2(translator, model).translate_n_best(SOURCES[:8])
    for expected, actual in zip(expected_beams, actual_beams, strict=True):
        assert actual[0].text == expected[0].text
        assert actual[0].score == pytest.approx(expected[0].score, abs=1e-3)


@pytest.mark.parametrize("settings", [{}, {"precision": "fp32"}])
def test_native_search_is_default_engine(model, settings):
    assert isinstance(load_translator(model, **settings).engine, BeamSearchEngine)


def test_int8_preserves_translation_quality(model, tmp_path):
    hypotheses = toy.run_translate(model, SOURCES, tmp_path, "-precision", "int8")
    assert compute_chinese_bleu(hypotheses) > 85


def test_translation_is_independent_of_batching(model):
    translator = load_translator(model)
    expected = [translator.translate([source])[0] for source in SOURCES]
    assert translator.translate(SOURCES) == expected


@pytest.mark.parametrize(
    "overrides",
    [
        {"add_qkvbias": True, "add_ffnbias": True, "pos_ffn_activation_fn": "gelu", "layers": 2},
        {"position_encoding": False, "max_relative_positions": 3},
        {"position_encoding_type": "SinusoidalConcat", "share_decoder_embeddings": True},
    ],
)
def test_greedy_ctranslate2_matches_pytorch(tmp_path, overrides):
    checkpoint_path = toy.run_train(tmp_path, train_steps=30, **overrides) / "model_best.pt"
    translator = load_translator(checkpoint_path, beam_size=1)
    converted = convert_to_ctranslate2(translator, checkpoint_path)
    assert converted.translate(SOURCES) == translator.translate(SOURCES)


def test_opennmt_decoding_options(model, tmp_path):
    def translate(sources, *flags):
        return toy.run_translate(model, sources, tmp_path, *flags)

    expected = translate(SOURCES[:2])

    n_best_lines = translate([SOURCES[0], "", SOURCES[1]], "-n_best", 2, "-with_score")
    texts, scores = zip(*(line.split("\t") for line in n_best_lines), strict=True)
    assert texts[0] == expected[0]
    assert texts[2:4] == ("", "")
    assert texts[4] == expected[1]
    assert 0 > float(scores[0]) > float(scores[1])

    assert translate(SOURCES[:2], "-model", model, model) == expected
    assert translate(SOURCES[:1], "-replace_unk", "-verbose") == expected[:1]
    assert " " in translate(SOURCES[:1], "-no_transforms")[0]


def test_target_prefix_is_forced_and_removed(tmp_path):
    corpus = {
        "path_src": f"{tmp_path}/corpus/train.id",
        "path_tgt": f"{tmp_path}/corpus/train.zh",
        "src_prefix": "<2zh>",
        "tgt_prefix": "<zh>",
    }
    run_directory = toy.run_train(
        tmp_path,
        corpus=None,
        data={"train": corpus, "valid": dict(corpus)},
        transforms=["jieba", "prefix"],
        train_steps=60,
        valid_metrics=["BLEU"],
    )
    assert toy.read_metrics(run_directory, "valid")[0]["BLEU"] > 20
    hypotheses = toy.run_translate(run_directory / "model_best.pt", SOURCES, tmp_path)
    assert compute_chinese_bleu(hypotheses) > 20
    assert "<" not in "".join(hypotheses)


def test_plain_opennmt_translates_and_resumes_our_checkpoint(tmp_path):
    toy.write_corpus(tmp_path / "corpus", target_separator=" ")
    run_directory = toy.run_train(tmp_path, transforms=["wr_ssr"], train_steps=50)
    checkpoint_path = run_directory / "model_step_50.pt"

    toy.write_lines("source.txt", SOURCES)
    flags = ["-src", "source.txt", "-output", "plain.txt", "-beam_size", 1]
    run_unpatched_opennmt("translate", "-model", checkpoint_path, *flags)
    expected = toy.run_translate(checkpoint_path, SOURCES, tmp_path, "-beam_size", 1)
    assert toy.read_lines("plain.txt") == expected

    config_path = write_plain_opennmt_config(
        tmp_path, train_steps=52, train_from=str(checkpoint_path)
    )
    run_unpatched_opennmt("train", "-config", config_path)
    assert checkpoints.load_checkpoint("plain_step_52.pt")["optim"]["training_step"] == 53


@pytest.mark.slow
def test_plain_opennmt_checkpoint_translates_and_resumes(tmp_path):
    toy.write_corpus(tmp_path / "corpus", target_separator=" ")
    run_build_vocab(toy.write_config(tmp_path, transforms=None))
    run_unpatched_opennmt("train", "-config", write_plain_opennmt_config(tmp_path, train_steps=100))
    assert compute_chinese_bleu(toy.run_translate("plain_step_100.pt", SOURCES, tmp_path)) > 40

    # This also checks that `python -m` runs the patched command.
    config_path = write_plain_opennmt_config(
        tmp_path, train_steps=103, train_from="plain_step_100.pt"
    )
    result = toy.run_command("python", "-m", "onmt.bin.train", "-config", config_path, fresh=True)
    assert "Fast path" in result.stderr
    assert "Saving checkpoint plain_step_103.pt" in result.stderr


@pytest.mark.parametrize("subword_type", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("share_vocab", [False, True])
def test_build_vocab_and_train_write_same_vocabularies(tmp_path, subword_type, share_vocab):
    overrides = toy.SUBWORDS | {
        "src_subword_type": subword_type,
        "tgt_subword_type": subword_type,
        "share_vocab": share_vocab,
    }
    run_directory = toy.run_train(tmp_path / "train", **overrides)
    run_build_vocab(toy.write_config(tmp_path / "build", **overrides))

    built_paths = [path for path in tmp_path.glob("build/run/model.*") if path.suffix != ".origin"]
    assert len(built_paths) == (2 if share_vocab else 4)
    for path in built_paths:
        if path.name.endswith("vocab"):
            assert path.read_bytes() == (run_directory / path.name).read_bytes()
    hypotheses = toy.run_translate(run_directory / "model_best.pt", SOURCES[:2], tmp_path)
    assert len(hypotheses) == 2


def test_vocabulary_counts_every_line(tmp_path):
    for language in ("id", "zh"):
        toy.write_lines(tmp_path / f"corpus/train.{language}", ["a"] * 6000 + ["last"])
        toy.write_lines(tmp_path / f"corpus/dev.{language}", ["a"])
    config_path = toy.write_config(tmp_path, src_vocab="vocab.id", tgt_vocab="vocab.zh")
    toy.run_command("onmt_build_vocab", "-config", config_path)
    assert toy.read_lines("vocab.id") == ["a\t6000", "last\t1"]


def test_unsupported_model_falls_back_to_opennmt_modules(tmp_path, capsys):
    toy.run_train(tmp_path, toy.LSTM, global_attention="mlp", train_steps=2)
    assert re.search("OpenNMT-py's own modules.* global_attention: mlp", capsys.readouterr().err)


@pytest.mark.slow
def test_unsupported_loss_falls_back_to_opennmt_loop(tmp_path):
    config_path = toy.write_config(
        tmp_path,
        toy.LSTM,
        **toy.SUBWORDS,
        copy_attn=True,
        num_workers=1,
        valid_steps=6,
        valid_metrics=["BLEU"],
    )
    log = toy.run_command("onmt_train", "-config", config_path).stderr
    assert re.search("OpenNMT-py's own loop.* copy_attn: True", log)
    assert float(re.search(r"validation BLEU: ([\d.]+)", log)[1]) >= 0
    hypotheses = toy.run_translate(tmp_path / "run/model_step_6.pt", ["saya suka", ""], tmp_path)
    assert len(hypotheses) == 2
    assert "￭" not in hypotheses[0]


def test_average_and_release_keep_tokenization(trained, tmp_path):
    first_path, second_path = sorted(trained.glob("run/model_step_*.pt"))[:2]
    toy.run_command("onmt_average_models", "-m", first_path, second_path, "-o", "average.pt")
    toy.run_command("onmt_release_model", "-m", "average.pt", "-o", "released.pt")

    first_weights = toy.load_weights(first_path)
    second_weights = toy.load_weights(second_path)
    expected = {name: (first_weights[name] + second_weights[name]) / 2 for name in first_weights}
    torch.testing.assert_close(toy.load_weights("released.pt"), expected)
    assert compute_chinese_bleu(toy.run_translate("released.pt", SOURCES, tmp_path)) > 70


@pytest.mark.parametrize("command", [average_models, release_model])
@pytest.mark.parametrize("output_path", ["m.pt", "./m.pt", "link.pt"])
def test_average_and_release_never_overwrite_input(model, monkeypatch, command, output_path):
    shutil.copy(model, "m.pt")
    Path("link.pt").symlink_to("m.pt")
    monkeypatch.setattr("sys.argv", ["command", "-m", "m.pt", "-o", output_path])
    with pytest.raises(SystemExit, match="would overwrite m.pt"):
        command.main()
    assert Path("m.pt").read_bytes() == model.read_bytes()


def test_ctranslate2_converter_and_release_export_checkpoint(model):
    toy.run_command("ct2-opennmt-py-converter", "--model_path", model, "--output_dir", "converted")
    toy.run_command("onmt_release_model", "-m", model, "-o", "released", "--format", "ctranslate2")
    source_tokens = [
        example["src"] for example in load_translator(model).tokenize_segments(SOURCES)
    ]
    for export_directory in ("converted", "released"):
        results = ctranslate2.Translator(export_directory).translate_batch(source_tokens)
        hypotheses = ["".join(result.hypotheses[0]).replace("￭", "") for result in results]
        assert compute_chinese_bleu(hypotheses) > 85
