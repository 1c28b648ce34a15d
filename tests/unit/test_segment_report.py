"""`-segment_report` and the closing summary, through the command with a mock engine."""

import csv
import logging
from pathlib import Path

import pytest
from test_literals import build_replacing_translator

from onmt_wr.commands.translate import run_translate_command
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.documents import file_translation
from onmt_wr.documents.segment_report import SegmentResult, count_words, open_segment_report
from onmt_wr.errors import UserError
from onmt_wr.memory.lookup import TranslationMemory


@pytest.fixture(autouse=True)
def mock_model(tmp_path, monkeypatch):
    def build_translator(config):
        translator = build_replacing_translator({"tabel": "table"}, tgt_lang="en")
        translator.memory = TranslationMemory.from_paths(["memory/m.tsv"], ("id", "en"))
        return translator

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(file_translation, "build_translator", build_translator)
    monkeypatch.setattr("onmt_wr.commands.translate.configure_logging", lambda settings: None)
    Path("model.pt").touch()
    Path("memory").mkdir()
    Path("memory/m.tsv").write_text("id\ten\nBuka berkas.\tOpen the file.\n", encoding="utf-8")


def run_command(name, content, *arguments):
    Path(name).write_text(content, encoding="utf-8")
    command = ["-model", "model.pt", "-src", name, "-output", "out", *arguments]
    run_translate_command(parse_arguments("translate", command))


def read_rows(path, dialect="excel-tab"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, dialect=dialect))


@pytest.mark.parametrize(
    "name, content, expected_lines",
    [
        ("a.txt", "pilih tabel\n\nBuka berkas.\n", [1, 3]),
        ("a.md", "\npilih\ntabel\n\nBuka berkas.\n", [2, 4]),
        ("a.html", "<p>pilih\r\ntabel\r\n<p><img\r\nalt='Buka berkas.'>", [1, 3]),
        ("a.srt", "00:01,000 --> 00:02,000\n- pilih\ntabel\n- Buka berkas.", [2, 3]),
    ],
)
def test_rows_give_the_line_in_the_output(name, content, expected_lines):
    run_command(name, content, "-segment_report", "report.tsv")
    rows = read_rows("report.tsv")
    assert [int(row["line"]) for row in rows] == expected_lines
    assert [row["translation"] for row in rows] == ["pilih table", "Open the file."]
    assert [row["origin"] == "exact" for row in rows] == [False, True]
    output_lines = Path("out").read_text(encoding="utf-8").split("\n")
    for row in rows:
        assert row["translation"] in output_lines[int(row["line"]) - 1]


@pytest.mark.parametrize("report_path", ["a.txt", "./out", "model.pt", "memory/m.tsv", "memory"])
def test_report_never_overwrites_another_file_of_the_command(report_path):
    with pytest.raises(UserError, match="segment_report"):
        run_command("a.txt", "tabel\n", "-memory", "memory", "-segment_report", report_path)
    assert Path("a.txt").read_text() == "tabel\n"


def test_structured_file_is_read_as_lines_only_on_request():
    with pytest.raises(UserError, match="JSON"):
        run_command("a.json", "tabel\n", "-segment_report", "report.tsv")
    assert not Path("out").exists() and not Path("report.tsv").exists()
    run_command("a.json", "tabel\n", "-src_format", "text")
    assert Path("out").read_text() == "table\n"


def test_cells_stay_text_and_the_summary_counts_each_band(caplog):
    findings = (Finding(FindingKind.CHANGED_NUMBER, "5"), Finding(FindingKind.REPETITION))
    translation = Hypothesis(
        ' @a\n"b",;', 0.0, findings=findings, origin=Origin.FUZZY, confidence=0.1234, similarity=0.9
    )
    with open_segment_report("report.csv") as report:
        report.add_segment(SegmentResult(7, "=SUM(A1) dua", translation, "-menu"))
        report.add_segment(SegmentResult(8, "a b c d e f", Hypothesis("", 0.0, confidence=0.9)))
    assert read_rows("report.csv", "excel")[0] == {
        "line": "7",
        "origin": "fuzzy",
        "confidence": "0.123",
        "band": "low",
        "similarity": "0.9",
        "words": "2",
        "findings": "changed_number: 5; repetition",
        "context": "'-menu",
        "source": "'=SUM(A1) dua",
        "translation": '\'@a "b",;',
        "warnings": "",
    }
    with caplog.at_level(logging.INFO, "onmt"):
        report.log_summary()
    assert [" ".join(message.split()) for message in caplog.messages[1:]] == [
        "exact 0 0 0%",
        "high 1 6 75%",
        "medium 0 0 0%",
        "low 1 2 25%",
        "total 2 8",
    ]


@pytest.mark.parametrize("text, expected", [('- <g id="1">B</g>uka %s, 5', 2), ("打开 PDF。", 3)])
def test_words_exclude_markup_and_punctuation(text, expected):
    assert count_words(text) == expected
