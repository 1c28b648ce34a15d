"""The checks of added text: held-out sentences, scripts and long lines."""

import pytest
import toy

from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.corpora.monolingual import check_script
from onmt_wr.corpora.overlap import HeldOutMatcher, compute_held_out_keys, find_overlap
from onmt_wr.errors import UserError
from onmt_wr.stages.graph import TranslateStage, TranslationInput
from onmt_wr.stages.synthesis import sample_input_rows
from onmt_wr.text.lines import TextFile

HELD_OUT_LINES = [
    "Hapus lapisan",
    "putar musik jazz",
    "Berkas tidak ditemukan. Coba lagi nanti. Ya.",
    "Dr. Sari membuka jendela yang besar itu pada pagi hari",
    "文件不存在。",
]
SIMPLIFIED = "我们在这个学校里学习汉语，请打开 GIMP 的窗口。"
TRADITIONAL = "我們在這個學校裡學習漢語，請打開 GIMP 的窗口。"
JAPANESE = "私たちはこの学校で中国語を勉強しています。"
LATIN = "Datoteka nije pronađena."
CYRILLIC = "Датотека није пронађена: GIMP."


@pytest.mark.parametrize(
    ("line", "is_leak"),
    [
        ("Pilih warna. HAPUS lapisan! Lalu simpan.", True),
        ("hapus lapisan putar musik jazz", True),  # no punctuation
        ("Coba lagi nanti.", True),  # one sentence of a held-out line
        ("Katanya Dr. Sari membuka jendela yang besar itu pada pagi hari dan pergi", True),
        ("请重试。“文件不存在”。", True),
        ("Hapus lapisan ini", False),  # a short line recurs as a phrase
        ("配置文件不存在时使用默认值。", False),
        ("Ya.", False),
    ],
)
def test_held_out_sentences_are_found_inside_lines(line, is_leak):
    matcher = HeldOutMatcher(compute_held_out_keys(HELD_OUT_LINES))
    overlap = find_overlap([("lain", line)], matcher)
    assert overlap.pair_count == int(is_leak)
    assert overlap.line_keys == ({compute_overlap_key(line)} if is_leak else set())


def sample_monolingual_lines(lines, language):
    path = str(toy.write_lines(f"text.{language}", lines))
    stage = TranslateStage(
        name="back",
        inputs=(TranslationInput(path, path),),
        source_language=language,
        target_language="en",
        kept_language=language,
        models=("helper",),
    )
    return sorted(source for source, _ in sample_input_rows(stage, HELD_OUT_LINES, {}))


def test_monolingual_line_with_two_held_out_sentences_is_excluded():
    lines = ["Hapus lapisan. Putar musik jazz.", "Pilih warna. Lalu simpan."]
    assert sample_monolingual_lines(lines, "id") == lines[1:]


def test_long_monolingual_line_loses_only_its_held_out_sentence():
    sentences = [f"这是第{index}个句子。" for index in range(100, 300)]
    line = "".join([*sentences[:50], "文件不存在。", *sentences[50:]])
    assert sample_monolingual_lines([line], "zh") == sentences


def test_long_monolingual_sentence_is_split_between_words():
    words = [f"kata{index}" for index in range(100, 600)]
    segments = sample_monolingual_lines([" ".join(words)], "id")
    assert " ".join(segments).split() == words
    assert max(map(len, segments)) <= 200


def check_lines_script(line, corpus_lines):
    file = TextFile(toy.write_lines("text.xx", [line]))
    check_script(file, "xx", TextFile(toy.write_lines("train.xx", corpus_lines)))


@pytest.mark.parametrize(
    ("line", "corpus_line", "script"),
    [
        (LATIN, SIMPLIFIED, "Latin"),
        (SIMPLIFIED, LATIN, "simplified Chinese"),
        (TRADITIONAL, SIMPLIFIED, "traditional Chinese"),
        (JAPANESE, SIMPLIFIED, "Japanese"),
        (LATIN, CYRILLIC, "Latin"),
    ],
)
def test_monolingual_text_must_have_a_script_of_the_corpus(line, corpus_line, script):
    with pytest.raises(UserError, match=f"text.xx is in the {script} script"):
        check_lines_script(line, [corpus_line])
    check_lines_script(corpus_line, [corpus_line])


def test_corpus_may_have_two_scripts():
    for line in (LATIN, CYRILLIC):
        check_lines_script(line, [LATIN, LATIN, CYRILLIC])
