"""`onmt_wr data pivot` with mock engines, and the language codes that engines receive."""

import http.server
import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import toy

from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.corpora.cleaning import CleaningOptions
from onmt_wr.corpora.engine_languages import (
    check_output_script,
    resolve_google_code,
    resolve_model_code,
)
from onmt_wr.corpora.pivot_job import PivotJob
from onmt_wr.errors import UserError

FAKE_API_KEY = "key-made-up-for-this-test"
NLLB_CODES = ["eng_Latn", "zho_Hans", "zho_Hant", "arb_Arab", "arb_Latn", "twi_Latn", "aka_Latn"]


def write_numbered_corpus(line_count):
    """Write an en-zh corpus whose lines have varied lengths and their index as the second word."""
    indices = range(line_count)
    toy.write_lines("en-zh/train.en", [f"line {index} " + "x" * (index % 90) for index in indices])
    toy.write_lines("en-zh/train.zh", [f"句 {index} " + "字" * (index % 90) for index in indices])


def assert_output_is_aligned(expected_line_count):
    sources = toy.read_lines("out/train.id")
    targets = toy.read_lines("out/train.zh")
    assert len(sources) == expected_line_count
    for source, target in zip(sources, targets, strict=True):
        assert source.split()[:2] == ["LINE", target.split()[1]]


def run_pivot(translate, *, simplify=False, **job_options):
    job = PivotJob(Path("en-zh"), "en", "id", "zh", **job_options)
    return job.run(
        TranslationEngine("mock", translate, 10), CleaningOptions(simplify=simplify), Path("out")
    )


def convert_to_upper_case(lines):
    return [line.upper() for line in lines]


def test_interrupted_pivot_resumes_and_stays_aligned():
    write_numbered_corpus(95)
    translated_lines = []

    def translate(lines):
        """Return one empty translation, and line breaks inside all the others."""
        translated_lines.extend(lines)
        return [
            "" if line.startswith("line 7 ") else line.upper().replace(" ", "\n") for line in lines
        ]

    def translate_until_interrupted(lines):
        if len(translated_lines) == 40:
            raise KeyboardInterrupt
        return translate(lines)

    with pytest.raises(KeyboardInterrupt):
        run_pivot(translate_until_interrupted)
    (cache_path,) = Path().glob("out.*.jsonl")
    with cache_path.open("a") as cache_file:
        cache_file.write('\n{"truncated li')
    assert "  dropped 1: empty" in run_pivot(translate)
    assert len(translated_lines) == 95
    assert_output_is_aligned(94)


def test_missing_translation_is_an_error():
    write_numbered_corpus(5)
    with pytest.raises(UserError, match="returned 4 translations for 5 lines"):
        run_pivot(lambda lines: lines[1:])


def test_held_out_overlap_is_dropped_and_human_splits_are_copied():
    write_numbered_corpus(10)
    toy.write_lines("en-zh/test.en", ["Line 1, x!"])
    toy.write_lines("en-zh/test.zh", ["别的"])
    toy.write_lines("human/test.id", ["line 2 xx", "lain"])
    toy.write_lines("human/test.zh", ["另一个", "句3字字字"])
    report_lines = run_pivot(convert_to_upper_case, human_directory=Path("human"))
    assert "  dropped 3: overlaps a dev or test set" in report_lines
    assert_output_is_aligned(7)
    assert toy.read_lines("out/test.id") == ["line 2 xx", "lain"]
    assert json.loads(Path("out/corpus.json").read_text())["synthetic"] == ["train.id"]


def test_overlap_is_detected_after_simplification_and_in_further_references():
    toy.write_lines("en-zh/train.en", ["book", "car", "sea"])
    toy.write_lines("en-zh/train.zh", ["書籍", "汽车", "海"])
    toy.write_lines("other/test.en", ["volumes"])
    toy.write_lines("other/test.zh_CN", ["书籍"])
    toy.write_lines("other/test.zh_CN.2", ["汽车"])
    run_pivot(list, simplify=True, avoided_directories=[Path("other")])
    assert toy.read_lines("out/train.zh") == ["海"]


class RecordedRequest(NamedTuple):
    path: str
    api_key: str
    body: dict


def create_google_handler(requests, scripted_responses):
    """Return a mock API handler that records to `requests`.

    It first sends `scripted_responses`, which are (status, error message), and then succeeds.
    """

    class MockGoogleHandler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(RecordedRequest(self.path, self.headers["x-goog-api-key"], body))
            status, message = scripted_responses.pop(0) if scripted_responses else (200, "")
            if status == 200:
                translations = [{"translatedText": text.upper()} for text in body["q"]]
                response = {"data": {"translations": translations}}
            else:
                response = {"error": {"message": message}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

    return MockGoogleHandler


def test_google_engine_retries_respects_limits_and_hides_api_key(monkeypatch, capsys):
    monkeypatch.setenv("GOOGLE_API_KEY", FAKE_API_KEY)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    write_numbered_corpus(600)
    requests = []
    scripted_responses = [
        (200, ""),
        (403, "User Rate Limit Exceeded"),
        (502, "gateway"),
        (504, "timeout"),
        (400, f"bad key {FAKE_API_KEY}"),
    ]
    with toy.serve_http(create_google_handler(requests, scripted_responses)) as url:
        command = "data pivot en-zh --from eng_Latn --to id --keep zh --out out"
        command += f" --engine google --endpoint {url}"
        with pytest.raises(SystemExit, match="Google Translate failed.*bad key") as error:
            toy.run_cli(*command.split())
        stdout = toy.run_cli(*command.split())

    assert_output_is_aligned(600)
    for request in requests:
        assert request.path.startswith("/language/translate/v2")
        assert request.api_key == FAKE_API_KEY
        assert request.body["source"] == "en"
        assert request.body["target"] == "id"
        assert request.body["format"] == "text"
        assert len(request.body["q"]) <= 128
        assert sum(map(len, request.body["q"])) <= 5000
    assert requests.count(requests[0]) == 1  # The batch that succeeded is not sent again.
    file_contents = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    for text in [*file_contents, stdout, str(error.value), capsys.readouterr().err]:
        assert FAKE_API_KEY not in text


def test_resolve_google_code():
    expected_codes = {
        "zh": "zh-CN",
        "zho_Hant": "zh-TW",
        "zh_TW": "zh-TW",
        "pt-BR": "pt",
        "pt_PT": "pt-PT",
        "jpn": "ja",
        "nob_Latn": "no",
        "yue": "yue",
        "zh_HK": "zh-TW",
        "fr_CA": "fr-CA",
        "kok": "gom",
        "gom_Deva": "gom",
        "mni": "mni-Mtei",
        "mni_IN": "mni-Mtei",
        "pa_PK": "pa-Arab",
        "kor_Hang": "ko",
        "sr_RS": "sr",
        "srp_Cyrl": "sr",
    }
    codes = {code: resolve_google_code(code, is_target=True) for code in expected_codes}
    assert codes == expected_codes


@pytest.mark.parametrize("language", ["sr-Latn", "sr@latin", "mni_Beng", "uz_Cyrl", "zh_Latn"])
def test_script_that_google_lacks_is_reported(language, caplog):
    with pytest.raises(UserError, match=f"cannot write '{language}' in the script"):
        resolve_google_code(language, is_target=True)
    resolve_google_code(language, is_target=False)
    assert f"has no code for '{language}'" in caplog.text


def test_script_of_bilingual_model_output_is_checked():
    translations = ["Датотека није пронађена."] * 20
    check_output_script(translations, "sr", "opus-mt-en-sr")
    check_output_script(translations, "sr_Cyrl", "opus-mt-en-sr")
    with pytest.raises(UserError, match="does not write 'sr-Latn' in the script Latn"):
        check_output_script(translations, "sr-Latn", "opus-mt-en-sr")


@pytest.mark.parametrize(
    ("language", "model_codes", "expected"),
    [
        ("zh", NLLB_CODES, "zho_Hans"),
        ("zh_TW", NLLB_CODES, "zho_Hant"),
        ("ar", NLLB_CODES, "arb_Arab"),
        ("twi", NLLB_CODES, "twi_Latn"),
        ("en-GB", ["en_XX", "de_DE"], "en_XX"),
        ("de_AT", ["en_XX", "de_DE"], "de_DE"),
        ("ind_Latn", ["id", "zh"], "id"),
        ("zh", ["cmn", "cmn_Hans", "cmn_Hant", "yue"], "cmn_Hans"),
    ],
)
def test_resolve_model_code(language, model_codes, expected):
    assert resolve_model_code(language, model_codes, "model", is_target=True) == expected


def test_unsupported_target_language_or_script_is_rejected():
    model_codes = ["id", "zh"]
    assert resolve_model_code("zh_TW", model_codes, "model", is_target=False) == "zh"
    with pytest.raises(UserError, match="no unique match for language 'zh_TW'"):
        resolve_model_code("zh_TW", model_codes, "model", is_target=True)
    with pytest.raises(UserError, match="unknown language 'tar'"):
        resolve_model_code("tar", model_codes, "model", is_target=True)


def test_missing_package_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SystemExit, match="make setup-hf"):
        toy.run_cli("data", "pivot", "text", "--from", "en", "--to", "de", "--out", "out")
