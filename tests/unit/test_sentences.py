"""Sentence splitting and joining, and the default of `max_sentences`."""

import random
import sys
from argparse import Namespace

import pytest

from onmt_wr.decoding.sentences import get_period_rules, infer_max_sentences
from onmt_wr.text.abbreviations import learn_period_rules
from onmt_wr.text.sentences import SentenceSplitter, join_sentences

BOUNDARY = "|"


def split_at_boundary_marks(annotated_text):
    return [sentence.strip() for sentence in annotated_text.split(BOUNDARY)]


@pytest.mark.parametrize(
    ("language", "annotated_text"),
    [
        ("en", "Dr. Smith paid 3.50 at 5 p.m. today. |Bring a tool, e.g. pliers."),
        ("id", "Dr. Budi tinggal di Jl. Merdeka No. 5. |Total: 1.250.000 dll. yang ada."),
        ("zh_TW", "他问：“几点了？”|火车１２：３０出发。|涨了3.5倍。"),
        ("id", "Buka https://example.com/a?B=1 sekarang. |Kirim ke nama@example.org."),
        ("id", "Hapus %(a.B)s dan {user.Name}? |Nilai %.2f salah. |%s gagal."),
        ("en", '<b>Done.</b> |<a title="Hi. There">Open Foo.Bar now!</a>'),
        ("en", "1. Open the file. |2. Save it."),
        ("tar", "Ne we ganiri ju. |Mujé ko? |Ayena."),
        (None, "saya makan. |kamu minum."),
        ("hi", "यह घर है। |वह आया।"),
        ("id", "Klik OK. |Dokumen akan disimpan."),
        ("de", "Klicken Sie auf OK. |Am 3. Mai ist z. B. Ruhetag."),
        ("id", '"Buka berkas. |Pilih tabel. |Tutup jendela." |"Selesai."'),
        ("id", "Lihat hlm. 12 untuk informasi tentang tabel."),
        ("en", '"Why?" he asked. |(Open it. |Save it.) |It is old (ca. 1900) and big.'),
        ("de", "„Komm her. |Setz dich.“ |Er kam."),
        ("fr", "« Viens ici. |Assieds-toi. » |Il vient."),
        ("zh", '他说：“你好。|再见。”|"好。"|他走了。|“等等。”'),
        ("el", "Τι κάνεις; |Είμαι καλά"),
        (None, "Τι κάνεις\u037e |Είμαι καλά"),
        ("hy", "Ինչպե՞ս ես: |Լավ եմ:"),
        ("en", "Set α; Then set β: Done"),
    ],
)
def test_split_finds_sentence_boundaries(language, annotated_text):
    splitter = SentenceSplitter(language, max_sentences=1)
    sentences = splitter.split(annotated_text.replace(BOUNDARY, ""))
    assert sentences == split_at_boundary_marks(annotated_text)


@pytest.mark.parametrize(("fragment_count", "sample_count"), [(5, 70), (30, 70), (1500, 10)])
def test_splitting_preserves_all_characters(fragment_count, sample_count):
    fragments = ["Aa", "bb", "好", "🎉", "<b>", "</b>", "%s"]
    fragments += [". ", ".", "。", "? ", "”", '"', "(", " "]
    rng = random.Random(1)
    for _ in range(sample_count):
        raw_text = "".join(rng.choices(fragments, k=fragment_count))
        text = " ".join(raw_text.split())
        splitter = SentenceSplitter("en", max_sentences=rng.randint(1, 3))
        for segments in (
            splitter.split(text),
            splitter.split_overlong_text(text, is_tokenized=False),
            splitter.split_overlong_text(text, is_tokenized=True),
        ):
            assert "".join(segments).replace(" ", "") == text.replace(" ", "")


def test_single_sentence_does_not_import_sentencex(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    splitter = SentenceSplitter("id", max_sentences=1)
    assert splitter.split("Harga 3.50 naik.") == ["Harga 3.50 naik."]
    with pytest.raises(ImportError):
        splitter.split("Satu. Dua.")


@pytest.mark.parametrize(
    "annotated_text",
    ["好。|再见。", "好吗?|再见", "开灯 |放歌", "Good. |Bye.", "좋아. |안녕.", "In 北京. |Go on."],
)
def test_join_sentences_uses_spacing_of_script(annotated_text):
    joined_text = join_sentences(split_at_boundary_marks(annotated_text))
    assert joined_text == annotated_text.replace(BOUNDARY, "")


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [({}, 1), ({"sentence_counts": [0, 90, 9, 1]}, 1), ({"sentence_counts": [0, 50, 0, 50]}, 3)],
)
def test_max_sentences_follows_sentence_count_histogram(metadata, expected):
    assert infer_max_sentences(Namespace(onmt_wr=metadata)) == expected


def test_period_rules_are_learned_from_line_ends():
    lines = ["Lihat hal. 3 dahulu.", "Dia di PT. Maju.", "Itu Ok.", *["Buka berkas."] * 20] * 2
    assert learn_period_rules(lines, "id") == {"PT": False, "hal": False, "Ok": True}


def test_last_word_of_inner_sentence_is_not_learned_as_abbreviation():
    assert learn_period_rules(["Dia makan. Kami minum. Kamu tidur."] * 3, "id") == {}


@pytest.mark.parametrize(
    "annotated_text",
    ["Lihat hal. 3 di PT. Maju. |Selesai.", "Itu Ok. |Selesai.", "Jawab No. |Lihat No. 5 saja."],
)
def test_period_rules_override_rules_of_language(annotated_text):
    period_rules = {"PT": False, "hal": False, "Ok": True, "No": True}
    splitter = SentenceSplitter("id", max_sentences=1, period_rules=period_rules)
    sentences = splitter.split(annotated_text.replace(BOUNDARY, ""))
    assert sentences == split_at_boundary_marks(annotated_text)


def test_period_rules_are_selected_by_source_language():
    model_opt = Namespace(onmt_wr={"period_rules": {"id": {"hal": False}}})
    assert get_period_rules(model_opt, "id_ID") == {"hal": False}
    assert get_period_rules(model_opt, "en") == {}
    assert get_period_rules(Namespace(onmt_wr={}), "id") == {}


@pytest.mark.parametrize("label", ["hlm. %d", "hlm. IV", "hlm. <b>12</b>", "hlm. lain", "hal. 12"])
def test_label_does_not_end_sentence_without_learned_rule(label):
    sentences = [f"lihat {label} itu.", "Buka tabel."]
    assert SentenceSplitter("id", max_sentences=1).split(" ".join(sentences)) == sentences
