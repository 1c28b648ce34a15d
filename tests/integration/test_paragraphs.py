"""Translation of lines with several sentences and of overlong lines, and their warnings."""

import itertools
from dataclasses import replace

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.decoding import chunks
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.lengths import MAX_SOURCE_TOKENS
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError

SENTENCES = ["saya suka ikan.", "guru makan.", "kota besar."]
PARAGRAPH = " ".join(SENTENCES)


class IdentityEngine:
    """Returns each source as its translation."""

    def translate(self, examples, max_lengths):
        assert all(len(example["src"]) <= MAX_SOURCE_TOKENS for example in examples)
        return [[Hypothesis(" ".join(example["src"]), -1.0)] for example in examples]


@pytest.fixture(scope="module")
def translator(trained):
    return load_translator(trained / "run/model_best.pt")


def count_sentences_per_segment(checkpoint_path, **settings):
    """Split a line of five sentences with the splitter that the checkpoint and settings select."""
    splitter = load_translator(checkpoint_path, **settings).splitter
    return [segment.count(".") for segment in splitter.split(" ".join(["Satu dua."] * 5))]


def sum_scores(hypotheses):
    return sum(hypothesis.score for hypothesis in hypotheses)


def test_sentence_model_splits_unless_disabled(model):
    metadata = checkpoints.get_extension_metadata(checkpoints.load_checkpoint(model)["opt"])
    assert metadata["sentence_counts"] == [0, 400]
    assert count_sentences_per_segment(model) == [1, 1, 1, 1, 1]
    assert count_sentences_per_segment(model, max_sentences=0) == [5]
    assert count_sentences_per_segment(model, no_transforms=True) == [5]


def test_paragraph_model_receives_several_sentences(tmp_path):
    lines = ["Saya suka. Guru makan. Kota besar.", "Air."] * 10
    for split, language in itertools.product(("train", "dev"), ("id", "zh")):
        toy.write_lines(f"corpus/{split}.{language}", lines)
    checkpoint_path = toy.run_train(tmp_path, train_steps=1) / "model_best.pt"
    assert count_sentences_per_segment(checkpoint_path) == [2, 3]
    assert count_sentences_per_segment(checkpoint_path, max_sentences=1) == [1, 1, 1, 1, 1]


@pytest.mark.parametrize(("length_penalty", "score_divisor"), [("avg", 3), ("none", 1)])
def test_paragraph_n_best_list_contains_best_combinations(model, length_penalty, score_divisor):
    translator = load_translator(model, n_best=3, length_penalty=length_penalty)
    combinations = itertools.product(*translator.translate_n_best(SENTENCES))
    expected_combinations = sorted(combinations, key=sum_scores, reverse=True)[:3]

    _, paragraph_results, blank_results = translator.translate_n_best(["air", PARAGRAPH, ""])

    for actual, combination in zip(paragraph_results, expected_combinations, strict=True):
        assert actual.text == " ".join(hypothesis.text for hypothesis in combination)
        assert actual.score == pytest.approx(sum_scores(combination) / score_divisor, abs=1e-4)
    assert [hypothesis.text for hypothesis in blank_results] == ["", "", ""]


def test_string_input_preserves_line_breaks(translator):
    first, second = translator.translate(["saya suka", "guru makan"])
    assert translator.translate("saya suka") == first
    assert translator.translate("saya suka\n\nguru makan\n") == f"{first}\n\n{second}\n"
    assert translator.translate("") == ""
    assert translator.translate([]) == []


@pytest.mark.parametrize(
    "overlong_line",
    ["saya suka, " * 501, "a" * 20001, "saya " * 5000],
    ids=["token-limit", "character-limit", "both-limits"],
)
def test_overlong_line_is_split_with_warning(translator, caplog, overlong_line):
    translator = replace(translator, engine=IdentityEngine())
    first, overlong_translation, last = translator.translate(["air", overlong_line, "kota"])
    assert [first, last] == ["air", "kota"]
    assert overlong_translation.replace(" ", "") == overlong_line.replace(" ", "")
    assert "Line 2: the text has over 1,000 tokens" in caplog.text
    with pytest.raises(UserError, match="line 2 has over"):
        translator.translate_n_best(["air", overlong_line], ["河水", "河水"])


def test_line_with_target_or_alignment_is_not_split(translator):
    assert translator.prepare_lines([PARAGRAPH], ["我们"]).segment_indices_by_line == [[0]]
    aligning_translator = replace(translator, config=replace(translator.config, report_align=True))
    assert aligning_translator.prepare_lines([PARAGRAPH]).segment_indices_by_line == [[0]]


def test_report_align_requires_valid_alignment_layer(model):
    with pytest.raises(UserError, match="decoder_type=transformer, dec_layers=1"):
        load_translator(model, report_align=True)


def test_warnings_report_input_line_numbers_across_chunks(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_LINES", 2)
    lines = [PARAGRAPH, "", "air", "saya suka. Привет, мир.", "我们喜欢"]
    assert len(toy.run_translate(model, lines, tmp_path)) == 5
    log = capsys.readouterr().err
    assert "Line 4: the text is in the Cyrillic script" in log
    assert "Line 5: the text is in the Chinese script" in log
    assert log.count(" script") == 2


def test_splitter_uses_abbreviations_of_training_text(tmp_path):
    lines = ["Lihat hal. 3 dahulu.", *["Guru makan."] * 19] * 3
    for split, language in itertools.product(("train", "dev"), ("id", "zh")):
        toy.write_lines(f"corpus/{split}.{language}", lines)
    checkpoint_path = toy.run_train(tmp_path, train_steps=1) / "model_best.pt"
    splitter = load_translator(checkpoint_path, max_sentences=1).splitter
    assert splitter.split("Baca hal. 7 ini. Lalu tidur.") == ["Baca hal. 7 ini.", "Lalu tidur."]


def test_min_length_keeps_cap_of_zero_length_ratio(model):
    assert load_translator(model, max_length_ratio=0, min_length=1).length_limit(60) == 250


def test_server_split_keeps_a_tag_pair_in_one_segment(translator):
    element = "<b>guru makan. Kota besar.</b>"
    assert translator.split_line(f"Saya suka ikan. {element}").segments[-1] == element
