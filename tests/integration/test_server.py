"""The server's protocol and config, and `onmt_server` as a process that listens on 127.0.0.1."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import toy
from servers import Client, serve_registry

from onmt_wr import checkpoints
from onmt_wr.commands.server import load_registry
from onmt_wr.decoding import ct2
from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.server.batching import MAX_BATCH_SIZE

SENTENCES = [source for source, _ in toy.generate_pairs(24, seed=5)]
PARAGRAPH = "saya suka. guru makan ikan."
MAX_REQUEST_BYTES = 40_000
OVERSIZED_BODY = [{"src": "air " * 11_000}]
HOOKS_SOURCE = """
def split_segments(item, model):
    return item | {"seg": item["seg"][0].split("|"), "n_seg": 2}

def join_segments(item, model):
    return model.custom_opt["separator"].join(item["seg"])
"""

DEFAULT_MODEL_ID = 0
HOOKS_MODEL_ID = 2
TOKENIZER_MODEL_ID = 3
CT2_MODEL_ID = 4
PREFIX_MODEL_ID = 5
ALIGNMENT_MODEL_ID = 6
N_BEST_MODEL_ID = 100


def read_server_url(process):
    log = ""
    for line in process.stderr:
        log += line
        match = re.search(r"Listening at (http://127\.0\.0\.1:\d+)/translator/translate$", line)
        if match:
            return match[1]
    pytest.fail(f"onmt_server exited before listening:\n{log}")


@contextmanager
def start_server_process(*arguments):
    """Run `onmt_server` on a free local port, and yield a client for it."""
    options = {"stderr": subprocess.PIPE, "text": True}
    with toy.start_command("onmt_server", *arguments, "--port", 0, **options) as process:
        try:
            server_url = read_server_url(process)
            # The server would block if its log filled the pipe.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Client(server_url)
        finally:
            process.terminate()


def write_server_config(directory, run_directory):
    """Write a config with one model for each kind of entry, and the files that it refers to."""
    model_name = "model_best.pt"
    export_directory = directory / "export"
    alignment_path = directory / "alignment.pt"
    unextended_path = directory / "unextended.pt"

    (directory / "server_hooks.py").write_text(HOOKS_SOURCE)
    checkpoint = checkpoints.load_checkpoint(run_directory / model_name)
    ct2.export_checkpoint(checkpoint, export_directory)
    checkpoint["opt"].alignment_layer = -1
    checkpoints.save_checkpoint(checkpoint, alignment_path)
    del checkpoint["opt"].onmt_wr
    checkpoints.save_checkpoint(checkpoint, unextended_path)

    tokenizer = {
        "type": "pyonmttok",
        "mode": "aggressive",
        "params": {"joiner_annotate": True, "bpe_model_path": "model.src_subword_model"},
    }
    entries = [
        {"model": model_name, "load": True, "opt": {"gpu": -1, "replace_unk": False}},
        {
            "id": N_BEST_MODEL_ID,
            "models": [model_name],
            "timeout": 600,
            "opt": {"n_best": 2},
            "tokenizer": tokenizer,
        },
        {
            "id": HOOKS_MODEL_ID,
            "model": model_name,
            "custom_opt": {"separator": "+"},
            "preprocess": ["server_hooks.split_segments"],
            "postprocess": ["server_hooks.join_segments"],
        },
        {"id": TOKENIZER_MODEL_ID, "model": str(unextended_path), "tokenizer": tokenizer},
        {"id": CT2_MODEL_ID, "model": model_name, "ct2_model": str(export_directory)},
        {"id": PREFIX_MODEL_ID, "model": model_name, "opt": {"tgt_file_prefix": True}},
        {"id": ALIGNMENT_MODEL_ID, "model": str(alignment_path), "opt": {"report_align": True}},
    ]
    config_path = directory / "conf.json"
    config = {"models_root": str(run_directory), "models": entries}
    config_path.write_text(json.dumps(config), encoding="utf-8-sig")
    return config_path


@pytest.fixture(scope="module")
def client(trained, tmp_path_factory):
    """A client of a server that runs in this process."""
    directory = tmp_path_factory.mktemp("server")
    config_path = write_server_config(directory, trained / "run")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        registry = load_registry(str(config_path), [])
    with serve_registry(registry, max_request_bytes=MAX_REQUEST_BYTES) as client:
        yield client


@pytest.fixture(scope="module")
def translator(trained):
    return load_translator(trained / "run/model_best.pt")


def test_validation_command_api_and_server_produce_equal_translations(tmp_path):
    toy.write_corpus(tmp_path / "corpus")
    sources = [*SENTENCES, PARAGRAPH, "air, " * 600]
    toy.write_lines("corpus/dev.id", sources)
    toy.write_lines("corpus/dev.zh", ["我们"] * len(sources))
    run_directory = toy.run_train(
        tmp_path,
        train_steps=60,
        valid_beam_size=2,
        valid_metrics=["BLEU"],
        scoring_debug=True,
        dump_preds="preds",
    )
    checkpoint_path = run_directory / "model_step_60.pt"
    expected = toy.read_lines("preds/preds.valid_step_60.txt")
    assert len(set(expected)) > 10

    assert toy.run_translate(checkpoint_path, sources, tmp_path, "-beam_size", 2) == expected
    assert load_translator(checkpoint_path, beam_size=2).translate(sources) == expected
    flags = ["-beam_size", 2, "-max_length", 900, "--max_request_bytes", MAX_REQUEST_BYTES]
    with start_server_process(checkpoint_path, *flags) as client:
        status, response = client.send_request("translate", OVERSIZED_BODY)
        assert (status, response["status"]) == (413, "error")
        assert client.translate_texts([source.strip() for source in sources]) == expected


def test_health_route_returns_ok(client):
    assert client.send_request("health") == (200, {"status": "ok"})


def test_translate_response_is_grouped_by_rank(client, model):
    source = " saya suka ikan\n"
    [expected_hypotheses] = load_translator(model, n_best=2).translate_n_best([source.strip()])

    items = [{"id": N_BEST_MODEL_ID, "src": source}, {"src": ""}]
    status, response = client.send_request("translate", items)

    assert status == 200
    for results, hypothesis in zip(response, expected_hypotheses, strict=True):
        assert results[0] == {
            "src": source,
            "tgt": f" {hypothesis.text}\n",
            "n_best": 2,
            "pred_score": pytest.approx(hypothesis.score),
            "origin": "machine",
            "confidence": pytest.approx(hypothesis.confidence),
            "similarity": None,
            "findings": [],
        }
        assert (results[1]["tgt"], results[1]["pred_score"]) == ("", 0)


def test_routes_load_and_unload_model(client):
    transitions = [("to_gpu", True), ("to_cpu", True), ("unload_model", False), ("to_gpu", True)]
    for route, expected_loaded in transitions:
        status, response = client.send_request(f"{route}/{N_BEST_MODEL_ID}")
        assert (status, response) == (200, {"model_id": N_BEST_MODEL_ID, "status": "ok"})
        _, descriptions = client.send_request("models")
        [description] = [entry for entry in descriptions if entry["model_id"] == N_BEST_MODEL_ID]
        assert description["loaded"] == expected_loaded
        assert description["opt"] == {"n_best": 2}
        assert description["timeout"] == 600


def test_clone_applies_option_overrides(client):
    _, clone = client.send_request(f"clone_model/{DEFAULT_MODEL_ID}", {"opt": {"n_best": 3}})
    _, response = client.send_request("translate", [{"id": clone["model_id"], "src": "air"}])
    assert len(response) == 3


@pytest.mark.parametrize("model_id", [DEFAULT_MODEL_ID, TOKENIZER_MODEL_ID, HOOKS_MODEL_ID])
def test_line_breaks_and_indentation_are_preserved(client, model_id):
    template = " {0}\r\n\r\n    {1} \n\t{0}\t{1}\r"
    translations = client.translate_texts(SENTENCES[:2], model_id)
    source = template.format(*SENTENCES[:2])
    assert client.translate_texts([source], model_id) == [template.format(*translations)]


def test_hooks_split_and_join_segments(client, translator):
    source = "|".join(SENTENCES[:2])
    expected = "+".join(translator.translate(SENTENCES[:2]))
    assert client.translate_texts([source], HOOKS_MODEL_ID) == [expected]


def test_unextended_checkpoint_uses_config_tokenizer(client, translator):
    translations = client.translate_texts(SENTENCES[:2], TOKENIZER_MODEL_ID)
    assert [text.replace(" ", "") for text in translations] == translator.translate(SENTENCES[:2])


def test_ct2_export_matches_checkpoint(client, translator):
    expected = translator.translate(SENTENCES[:2])
    assert client.translate_texts(SENTENCES[:2], CT2_MODEL_ID) == expected


def test_ref_is_target_prefix(client, translator):
    items = [{"id": PREFIX_MODEL_ID, "src": "air", "ref": "老师"}, {"src": SENTENCES[0]}]
    with_prefix, without_prefix = client.translate_items(items)
    assert with_prefix["tgt"].startswith("老师")
    assert without_prefix["tgt"] == translator.translate(SENTENCES[0])


def test_report_align_adds_alignment(client):
    [result] = client.translate_items([{"id": ALIGNMENT_MODEL_ID, "src": "air"}])
    assert re.match(r"\d+-\d+", result["align"][0])


def test_response_includes_warnings(client):
    [result] = client.translate_items([{"src": "мир"}])
    assert "Cyrillic" in result["warnings"][0]


def test_concurrent_and_large_requests_keep_item_order(client, translator):
    sources = [*SENTENCES, PARAGRAPH, ""]
    expected = translator.translate(sources)
    with ThreadPoolExecutor(12) as executor:
        responses = executor.map(client.translate_texts, [[source] for source in sources])
        assert [translation for [translation] in responses] == expected

    assert client.translate_texts(sources * 20) == expected * 20


def test_long_text_is_translated_in_several_batches(client, translator, monkeypatch):
    paragraph = " ".join(f"{source.rstrip('.')}." for source, _ in toy.generate_pairs(400, seed=6))
    expected = translator.translate(paragraph)
    batch_sizes = []
    prepare_lines = TextTranslator.prepare_lines

    def record_batch_size(self, lines, *arguments):
        batch_sizes.append(sum(map(len, lines)))
        return prepare_lines(self, lines, *arguments)

    monkeypatch.setattr(TextTranslator, "prepare_lines", record_batch_size)
    assert client.translate_texts([f"\t{paragraph}\r\n"]) == [f"\t{expected}\r\n"]
    assert max(batch_sizes) <= MAX_BATCH_SIZE < len(paragraph)


@pytest.mark.parametrize(
    ("route", "body", "expected_status", "expected_message"),
    [
        ("translate", b"", 400, "body is empty"),
        ("translate", b'[{"src": "a",}]', 400, "not valid JSON: .* line 1 column 13"),
        ("translate", b'[{"src": "caf\xe9"}]', 400, "not UTF-8: .* at byte 13"),
        ("translate", b"[" * 30_000, 400, "nested too deeply|not valid JSON"),
        ("translate", {"src": "air"}, 400, "must be a list, .* but is an object"),
        ("translate", ["air"], 400, "item 0 must be an object, .* but is a string"),
        ("translate", [{"src": "a"}, {"text": "a"}], 400, 'item 1: "src" is required'),
        ("translate", [{"src": 1}], 400, '"src" must be a string, but is a number'),
        ("translate", [{"src": "\ud800"}], 400, "unpaired surrogate"),
        ("translate", [{"src": "a", "id": True}], 400, '"id" must be an integer'),
        ("translate", [{"src": "a"}, {"id": 2, "src": "a"}], 400, "item 1 has id=2"),
        ("translate", [{"src": "a", "tgt_lang": []}], 400, '"tgt_lang" must be a string'),
        ("translate", [{"src": "a", "tgt_lang": "en"}], 400, "valid directions: id to zh"),
        ("translate", [{"src": "a", "tgt_lang": "zh_TW"}], 400, "valid directions: id to zh"),
        ("translate", [{"id": 77, "src": "air"}], 404, "No such model '77'"),
        ("translate", OVERSIZED_BODY, 413, "max_request_bytes=40000"),
        ("clone_model/0", {"opt": {"user_modules": "a.py"}}, 400, "cannot be set in a clone"),
        ("clone_model/0", {"opt": {"beam_size": 0}}, 400, "beam_size"),
        ("missing", None, 404, "Not Found"),
        ("translate", None, 405, "Method Not Allowed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_returns_its_cause(client, route, body, expected_status, expected_message):
    status, response = client.send_request(route, body)
    assert (status, response["status"]) == (expected_status, "error")
    assert re.search(expected_message, response["error"])
    assert client.translate_texts(["saya suka"]) != [""]
