"""Concurrent access to the translation cache of the pivot."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import toy
from filelock import FileLock

from onmt_wr.corpora.cached_translation import TranslationEngine, translate_with_cache

CACHE_PATH = Path("cache.jsonl")
# Translates texts START to STOP, and logs each text that reaches the engine. It stops inside each
# batch until its standard input is closed. A batch is larger than a file's write buffer.
WORKER_SCRIPT = """
import sys
from pathlib import Path
from onmt_wr.corpora.cached_translation import TranslationEngine, translate_with_cache

start, stop = map(int, sys.argv[1:])

def translate(texts):
    print("Translating", file=sys.stderr, flush=True)
    sys.stdin.read()
    with open(f"requests-{start}.txt", "a") as log:
        log.writelines(text + "\\n" for text in texts)
    return [text.upper() * 200 for text in texts]

texts = [f"line{index}" for index in range(start, stop)]
engine = TranslationEngine("mock", translate, 10)
translations = translate_with_cache(texts, engine, Path("cache.jsonl"))
assert all(translations[text] == text.upper() * 200 for text in texts)
"""


def start_worker(start, stop):
    command = [sys.executable, "-c", WORKER_SCRIPT, str(start), str(stop)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def fail_if_called(texts):
    pytest.fail(f"the engine was called with {texts}")


def test_concurrent_processes_translate_each_text_once():
    with ExitStack() as stack:
        workers = []
        for start, expected_status in [(0, "Translating"), (30, "Waiting"), (40, "Waiting")]:
            worker = stack.enter_context(start_worker(start, start + 60))
            stack.callback(worker.kill)
            workers.append(worker)
            assert worker.stderr.readline().startswith(expected_status)
        for worker in workers:
            worker.stdin.close()
        for worker in workers:
            assert worker.wait(timeout=60) == 0, worker.stderr.read()

    expected_texts = sorted(f"line{index}" for index in range(100))
    requested_texts = []
    for path in Path().glob("requests-*.txt"):
        requested_texts.extend(toy.read_lines(path))
    assert sorted(requested_texts) == expected_texts
    cached_texts = []
    for line in CACHE_PATH.read_text().strip().splitlines():
        cached_texts.extend(json.loads(line))
    assert sorted(cached_texts) == expected_texts


def test_killed_process_releases_lock():
    with start_worker(0, 10) as worker:
        status_line = worker.stderr.readline()
        worker.kill()
    assert status_line.startswith("Translating")
    assert translate_with_cache(["a"], TranslationEngine("copy", list, 10), CACHE_PATH, 60) == {
        "a": "a"
    }


def test_existing_cache_file_is_read():
    CACHE_PATH.write_text('\n{"a": "\\u4e00"}\n{"truncated\n{"b": "B", "c": ""}')
    translations = translate_with_cache(
        ["a", "b", "c"], TranslationEngine("mock", fail_if_called, 10), CACHE_PATH
    )
    assert translations == {"a": "一", "b": "B", "c": ""}


@pytest.mark.parametrize(
    ("texts", "time_limit_seconds"),
    [pytest.param(["a"], 0, id="all cached"), pytest.param(["a", "b"], 0.01, id="time limit")],
)
def test_cached_translations_are_returned_while_lock_is_held(texts, time_limit_seconds):
    CACHE_PATH.write_text('\n{"a": "A"}')
    engine = TranslationEngine("mock", fail_if_called, 10)
    with FileLock(f"{CACHE_PATH}.lock"):
        assert translate_with_cache(texts, engine, CACHE_PATH, time_limit_seconds) == {"a": "A"}
