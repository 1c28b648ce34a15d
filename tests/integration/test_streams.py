"""`onmt_translate` in pipes, and resuming after an interruption."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import toy

from onmt_wr.decoding import chunks
from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.documents import file_translation, job
from onmt_wr.documents.journal import open_journal
from onmt_wr.errors import UserError

SOURCES = [source for source, _ in toy.generate_pairs(10, seed=3)]
BROKEN_PIPE_STATUS = 128 + signal.SIGPIPE
TIMEOUT_SECONDS = 60
OUTPUT_PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def test_pipe_is_translated_line_by_line_until_it_is_closed(model):
    expected_lines = [*load_translator(model).translate(SOURCES[:2]), ""]
    arguments = ["-model", model, "-src", "-", "-output", "-"]
    # A new interpreter, because its shutdown with a blocked reader thread is under test.
    with toy.start_command(
        "onmt_translate", *arguments, fresh=True, bufsize=0, stdin=subprocess.PIPE, **OUTPUT_PIPES
    ) as process:
        for source, expected in zip([*SOURCES[:2], ""], expected_lines, strict=True):
            process.stdin.write(f"{source}\r\n".encode())
            assert process.stdout.readline().decode() == f"{expected}\n"
        process.stdout.close()
        process.stdin.write(b"air\n")
        assert process.wait(TIMEOUT_SECONDS) == BROKEN_PIPE_STATUS
        assert all(b" INFO] " in line for line in process.stderr)


def test_data_list_exits_silently_on_a_broken_pipe():
    with toy.start_command("onmt_wr", "data", "list", fresh=True, **OUTPUT_PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait(TIMEOUT_SECONDS) == BROKEN_PIPE_STATUS


@pytest.fixture
def translated_chunk_starts(model, tmp_path, monkeypatch):
    """Interrupt a run after two chunks of three lines.

    Returns a list that records the first line number of each chunk that is translated afterwards.
    """
    translate_rows = TextTranslator.translate_rows
    chunk_starts = []

    def interrupt_third_chunk(translator, rows, first_line_number):
        if first_line_number == 7:
            raise KeyboardInterrupt
        return translate_rows(translator, rows, first_line_number)

    def record_chunk_start(translator, rows, first_line_number):
        chunk_starts.append(first_line_number)
        return translate_rows(translator, rows, first_line_number)

    monkeypatch.setattr(chunks, "MAX_CHUNK_LINES", 3)
    monkeypatch.setattr(TextTranslator, "translate_rows", interrupt_third_chunk)
    toy.write_lines("output.txt", ["earlier output"])
    shutil.copy(model, "model.pt")
    with pytest.raises(KeyboardInterrupt):
        toy.run_translate("model.pt", SOURCES, tmp_path)
    assert toy.read_lines("output.txt") == ["earlier output"]
    monkeypatch.setattr(TextTranslator, "translate_rows", record_chunk_start)
    return chunk_starts


def test_same_command_resumes_from_journal(translated_chunk_starts, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(job, "_REPORT_INTERVAL_SECONDS", 0)
    with open(".output.txt.unfinished/journal", "ab") as file:
        file.write(b"a truncated reco")
    lines = toy.run_translate("model.pt", SOURCES, tmp_path)
    assert translated_chunk_starts == [7, 10]
    log = capsys.readouterr().err
    assert "Resuming after 6 lines" in log
    assert "Translated 9 of 10 lines" in log
    assert lines == load_translator("model.pt").translate(SOURCES)
    assert sorted(os.listdir()) == ["input.txt", "model.pt", "output.txt"]


@pytest.mark.parametrize(
    "sources, beam_size, expected_chunk_starts",
    [
        pytest.param(SOURCES, 1, [1, 4, 7, 10], id="settings"),
        pytest.param([*SOURCES[:4], "air", *SOURCES[5:]], 5, [4, 7, 10], id="input"),
        pytest.param(SOURCES[:3], 5, [], id="shorter input"),
    ],
)
def test_changed_input_invalidates_journal(
    translated_chunk_starts, tmp_path, sources, beam_size, expected_chunk_starts
):
    lines = toy.run_translate("model.pt", sources, tmp_path, "-beam_size", beam_size)
    assert translated_chunk_starts == expected_chunk_starts
    assert lines == load_translator("model.pt", beam_size=beam_size).translate(sources)


def test_changed_model_invalidates_journal(translated_chunk_starts, trained, tmp_path):
    shutil.copy(max(trained.glob("run/model_step_*.pt")), "model.pt")
    lines = toy.run_translate("model.pt", SOURCES, tmp_path)
    assert translated_chunk_starts == [1, 4, 7, 10]
    assert lines == load_translator("model.pt").translate(SOURCES)


def test_file_errors_are_raised_before_the_model_is_loaded(model, tmp_path, monkeypatch):
    monkeypatch.setattr(file_translation, "build_translator", None)
    with pytest.raises(UserError, match="cannot write input.txt/out"):
        toy.run_translate(model, SOURCES, tmp_path, "-output", "input.txt/out")
    with pytest.raises(UserError, match="is a directory"):
        toy.run_translate(model, SOURCES, tmp_path, "-output", "new/")
    with open_journal("output.txt", ""), pytest.raises(UserError, match="another onmt_translate"):
        toy.run_translate(model, SOURCES, tmp_path)
    Path("invalid.txt").write_bytes(b"air\n" * 5000 + b"\xff\n")
    with pytest.raises(UserError, match="line 5001"):
        toy.run_translate(model, SOURCES, tmp_path, "-src", "invalid.txt")
    assert sorted(os.listdir()) == ["input.txt", "invalid.txt"]
