"""Preparation gives the same result on any number of cores, and is done once for each corpus."""

import os
import random

import pytest
import toy

from onmt_wr import cores, parallel
from onmt_wr.corpora.cleaning import compute_overlap_key
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.token_table import TokenTable
from onmt_wr.transforms.protection.spans import find_segments, split_prose

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

RECOMMENDED = {
    "transforms": ["protect", "lossless", "filtertoolong", "wr_aligned"],
    "learn_subwords_size": 40,
    "respell": True,
    "init_from_text": True,
    "share_vocab": True,
}
LEARNED_FILES = ("protect_model", "lossless_model", "src_vocab")


def read_learned_files(directory):
    return [(directory / f"run/model.{name}").read_bytes() for name in LEARNED_FILES]


def read_modification_times(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.iterdir()}


@pytest.fixture
def two_workers(monkeypatch):
    monkeypatch.setattr(parallel, "count_usable_cores", lambda: 2)
    monkeypatch.setattr(parallel, "BATCH_SIZE", 150)


def test_batches_are_processed_in_workers_and_returned_in_order(two_workers):
    results = list(parallel.map_batches(lambda batch: (batch[0], os.getpid()), range(1400)))
    assert [first_item for first_item, _ in results] == list(range(0, 1400, 150))
    assert os.getpid() not in [process_id for _, process_id in results]


def test_error_in_worker_is_raised_in_parent(two_workers):
    with pytest.raises(ZeroDivisionError):
        list(parallel.map_batches(lambda batch: 1 / (batch[0] - 300), range(1400)))


def test_parallel_preparation_equals_serial_preparation(tmp_path, request):
    serial = toy.create_trainer(tmp_path / "serial", toy.LSTM, **RECOMMENDED)
    request.getfixturevalue("two_workers")
    forked = toy.create_trainer(tmp_path / "forked", toy.LSTM, **RECOMMENDED)

    assert read_learned_files(tmp_path / "forked") == read_learned_files(tmp_path / "serial")
    for side in ("src", "tgt"):
        serial_arrays = serial.stream.corpora[0].base_examples.get_side(side)
        forked_arrays = forked.stream.corpora[0].base_examples.get_side(side)
        assert list(map(list, forked_arrays)) == list(map(list, serial_arrays))


def test_other_seed_and_resumed_run_reuse_all_preparation(tmp_path, monkeypatch):
    cache_directory = tmp_path / "cache"
    settings = RECOMMENDED | {"cache_dir": str(cache_directory), "train_steps": 1}
    first = toy.create_trainer(tmp_path / "first", toy.LSTM, **settings)
    entry_count = first.stream.corpora[0].substitution.entry_count
    first.run()
    cache_entries = read_modification_times(cache_directory)

    monkeypatch.setattr("onmt_wr.transforms.protection.transform.learn_protection_model", None)
    monkeypatch.setattr("onmt_wr.transforms.lossless.learn_bpe_merges", None)
    monkeypatch.setattr("onmt_wr.datasets.substitution.align_words", None)
    for directory, seed in [(tmp_path / "second", 2), (tmp_path / "first", 1)]:
        trainer = toy.create_trainer(directory, toy.LSTM, **settings, seed=seed)
        assert trainer.stream.corpora[0].substitution.entry_count == entry_count > 0
    assert trainer.config.start.mode == "resume"
    assert read_modification_times(cache_directory) == cache_entries
    assert read_learned_files(tmp_path / "second") == read_learned_files(tmp_path / "first")


def test_token_tables_give_counts_and_examples():
    class Vocab(list):
        def __call__(self, tokens):
            return [self.index(token) if token in self else 0 for token in tokens]

    table = TokenTable.concatenate(
        [TokenTable.from_lines(["b a b", "a"]), TokenTable.from_lines(["c b"])]
    )
    assert list(table.count_tokens().items()) == [("b", 3), ("a", 2), ("c", 1)]
    assert table.count_tokens(max_sentences=1) == {"b": 2, "a": 1}

    vocab = Vocab(["<unk>", "<s>", "</s>", "a", "b"])
    vocabs = {"src": vocab, "tgt": vocab, "decoder_start_token": "<s>"}
    examples = Examples.from_token_tables({"src": table, "tgt": table}, vocabs, 0)
    assert [examples[index].src.tolist() for index in range(3)] == [[4, 3, 4], [3], [0, 4]]
    assert examples.tgt.tolist() == [1, 4, 3, 4, 2, 1, 3, 2, 1, 0, 4, 2]
    assert examples.tgt_ends.tolist() == [0, 5, 8, 12]


def test_prose_has_the_same_words_as_its_segments():
    fragments = [
        *" ,;?!'\"()’“…。：，.-:",
        " ",
        " ",
        "www",
        "http",
        "a",
        "Été",
        "txt",
        "中文",
        "--",
    ]
    generator = random.Random(0)
    prose_count = 0
    for _ in range(3000):
        line = "".join(generator.choices(fragments, k=generator.randint(1, 8)))
        words = split_prose(line)
        if words is not None:
            prose_count += 1
            segments = [(segment.lastgroup, segment[0]) for segment in find_segments(line)]
            assert segments == [("word", word) for word in words], line
    assert prose_count > 1000
    assert split_prose("Ada 3 kucing.") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Don't, No_1!", "dontno1"), ("?!", "?!"), ("Ｃａｆe\u0301，好。", "caf\xe9好")],
)
def test_overlap_key(text, expected):
    assert compute_overlap_key(text) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "400000 100000"}, 3),
        ("0::/", {"cpu.max": "2000000 100000"}, 8),
        (
            "2:cpu,cpuacct:/docker/1\n1:cpuset:/",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_core_count_respects_cgroup_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, contents in files.items():
        toy.write_lines(tmp_path / name, [contents])
    membership_path = toy.write_lines(tmp_path / "cgroup", [membership])
    monkeypatch.setattr(cores, "_CGROUP_MEMBERSHIP_PATH", membership_path)
    monkeypatch.setattr(cores, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cores, "list_allowed_cores", lambda: list(range(8)))
    assert cores.count_usable_cores() == expected
