"""Writing to file descriptors, and reading input in bounded chunks."""

import itertools
import os

import toy

from onmt_wr.decoding import chunks
from onmt_wr.files import write_lines


def test_writing_to_a_descriptor_does_not_truncate_its_file():
    toy.write_lines("log", ["earlier"])
    with open("log", "ab") as file:
        original_stdout = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            write_lines("/dev/stdout", ["a"])
        finally:
            os.dup2(original_stdout, 1)
            os.close(original_stdout)
        write_lines(f"/dev/fd/{file.fileno()}", ["b"])
    assert toy.read_lines("log") == ["earlier", "a", "b"]


def test_input_is_read_one_chunk_at_a_time():
    counter = itertools.count()
    rows = (("a",) for _ in counter)
    assert len(next(chunks.split_into_chunks(rows))) == chunks.MAX_CHUNK_LINES
    assert next(counter) == chunks.MAX_CHUNK_LINES


def test_long_lines_end_a_chunk_early():
    rows = [("a" * 300_000,)] * 3
    assert [len(chunk) for chunk in chunks.split_into_chunks(rows)] == [2, 1]
