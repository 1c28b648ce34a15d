"""The protocols of LibreTranslate, Apertium APy and MTUOC, and the server's memory."""

import json
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote

import pytest
import toy
from libretranslatepy import LibreTranslateAPI
from servers import serve_registry

from onmt_wr.commands.server import load_registry
from onmt_wr.decoding.loading import load_translator
from onmt_wr.server.access import AccessPolicy
from onmt_wr.server.protocols.fields import format_language_tag

SENTENCES = [source for source, _ in toy.generate_pairs(2, seed=5)]
API_KEY = "secret"
MULTIPART_FORM = (
    '--b\r\nContent-Disposition: form-data; name="q"\r\n\r\n{}\r\n'
    '--b\r\nContent-Disposition: form-data; name="target"\r\n\r\nzh\r\n--b--\r\n'
)
XLIFF_MEMORY = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="menu" source-language="id" target-language="zh" datatype="plaintext"><body>
<trans-unit id="1" xml:space="preserve">
<source>Buka\nberkas</source><target>打开文件</target></trans-unit>
<trans-unit id="2" resname="noun"><source>Salin</source><target>副本</target></trans-unit>
<trans-unit id="3" resname="verb"><source>Salin</source><target>复制</target></trans-unit>
</body></file></xliff>"""


@pytest.fixture(scope="module")
def client(trained):
    registry = load_registry(str(trained / "run/model_best.pt"), ["--n_best", "2"])
    with serve_registry(registry) as client:
        yield client


@pytest.fixture(scope="module")
def translator(trained):
    return load_translator(trained / "run/model_best.pt", n_best=2)


def test_libretranslatepy_translates_with_api_key(model, translator):
    with serve_registry(
        load_registry(str(model), []), access=AccessPolicy(api_key=API_KEY)
    ) as client:
        api = LibreTranslateAPI(client.url, API_KEY)
        assert api.translate(SENTENCES[0], "id", "zh") == translator.translate(SENTENCES[0])
        assert api.languages() == [
            {"code": "id", "name": "Indonesian", "targets": ["zh-Hans"]},
            {"code": "zh-Hans", "name": "Chinese (Simplified)", "targets": []},
        ]
        with pytest.raises(HTTPError, match="403"):
            LibreTranslateAPI(client.url).translate(SENTENCES[0], "id", "zh")


def test_libretranslate_list_has_one_value_for_each_text(client, translator):
    body = {"q": SENTENCES, "source": "auto", "target": "zh-Hans", "alternatives": 3}
    _, response = client.send_request("/translate", body)
    expected = translator.translate_n_best(SENTENCES)
    assert response["translatedText"] == [best.text for best, _ in expected]
    assert response["alternatives"] == [[second.text] for _, second in expected]
    assert [detection["language"] for detection in response["detectedLanguage"]] == ["id", "id"]
    assert [review["origin"] for review in response["review"]] == ["machine", "machine"]


def test_libretranslate_accepts_query_and_multipart_form(client, translator):
    expected = translator.translate(SENTENCES[0])
    _, response = client.send_request(f"/translate?q={quote(SENTENCES[0])}&target=zh", b"")
    assert response["translatedText"] == expected
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    body = MULTIPART_FORM.format(SENTENCES[0]).encode()
    assert client.send_request("/translate", body, headers)[1]["translatedText"] == expected


def test_html_keeps_markup_and_code(client, translator):
    template = '<p class="a">{}</p>\r\n<pre><code>ikan &lt; 2</code></pre><img alt="{}">'
    html = template.format(*SENTENCES)
    expected = template.format(*translator.translate(SENTENCES))
    _, response = client.send_request(
        "/translate", {"q": [html, "", "<br>"], "target": "zh", "format": "html"}
    )
    assert response["translatedText"] == [expected, "", "<br>"]
    _, response = client.send_request(f"/translate?q={quote(html)}&langpair=id|zh&format=html")
    assert response["responseData"]["translatedText"] == expected


def test_apertium_lists_pairs_and_accepts_omegat_request(client, translator):
    _, pairs = client.send_request("/listPairs")
    assert pairs["responseData"] == [{"sourceLanguage": "id", "targetLanguage": "zh"}]

    query = f"q={quote(SENTENCES[0])}&markUnknown=no&langpair=ind|zh_CN&key="
    _, response = client.send_request(f"/translate?{query}")
    assert (response["responseStatus"], response["responseDetails"]) == (200, None)
    assert response["responseData"]["translatedText"] == translator.translate(SENTENCES[0])

    status, response = client.send_request("/translate?q=air&langpair=zh|id")
    assert (status, response["responseStatus"]) == (400, 400)
    assert "valid directions: id to zh" in response["responseDetails"]


@pytest.mark.parametrize("languages", [("id-ID", "zh-CN"), (None, None)])
def test_mtuoc_response_has_the_request_id(client, translator, languages):
    body = {"id": "7f-a0", "src": SENTENCES[0], "srcLang": languages[0], "tgtLang": languages[1]}
    _, response = client.send_request("/translate", body)
    [[best, second]] = translator.translate_n_best(SENTENCES[:1])
    assert (response["id"], response["src"], response["tgt"]) == ("7f-a0", SENTENCES[0], best.text)
    assert [entry["tgt"] for entry in response["alternate_translations"]] == [second.text]


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b'{"q": ', "not valid JSON"),
        (b"q=caf%E9&target=zh", '"q" is not UTF-8'),
        ({"target": "zh"}, '"q" is required'),
        ({"q": "air"}, '"target" is required'),
        ({"q": ["air", None], "target": "zh"}, 'item 1 of "q" must be a string, but is null'),
        ({"q": "air", "target": "zh", "alternatives": -1}, '"alternatives" must be'),
        ({"q": "air", "target": "zh", "format": "pdf"}, "format='pdf' is not supported"),
        ({"q": "test", "source": "en", "target": "de"}, "no model translates en to de"),
        ({"q": "air", "target": "zh-Hant"}, "valid directions: id to zh"),
        ({"q": "air", "langpair": "id"}, '"langpair" must be two language codes'),
        ({"src": "air", "id": {}}, '"id" must be a string or an integer'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_returns_its_cause(client, body, expected_message):
    status, response = client.send_request("/translate", body)
    assert status == 400
    assert expected_message in response["error"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [("ind_Latn", "id"), ("zh_TW", "zh-Hant"), ("pt_BR", "pt-BR"), ("sr@latin", "sr-Latn")],
)
def test_language_codes_are_listed_as_standard_tags(code, expected):
    assert format_language_tag(code) == expected


def test_suggestions_are_disabled_by_default(client):
    body = {"q": "air", "s": "水", "source": "id", "target": "zh"}
    assert client.send_request("/suggest", body)[0] == 403


@pytest.mark.usefixtures("memory_cache")
def test_suggestion_in_memory_takes_effect_without_restart(model):
    Path("old.xlf").write_text(XLIFF_MEMORY)
    Path("id-zh.jsonl").write_text(json.dumps({"id": "Tutup", "zh": "关闭"}) + "\n")
    registry = load_registry(str(model), ["--memory", "old.xlf", "id-zh.jsonl"])
    with serve_registry(registry, suggestions_directory=Path.cwd()) as client:
        items = [{"src": "Buka\nberkas"}, {"src": "Tutup"}]
        items += [{"src": "Salin", "context": context} for context in ("noun", "verb")]
        results = client.translate_items(items)
        assert [result["tgt"] for result in results] == ["打开文件", "关闭", "副本", "复制"]
        assert {(result["origin"], result["confidence"]) for result in results} == {("exact", 1)}

        suggestion = {"q": "Tutup", "s": "关上", "source": "id", "target": "zh-Hans"}
        assert client.send_request("/suggest", suggestion) == (200, {"success": True})
        assert client.translate_texts(["Tutup"]) == ["关上"]
