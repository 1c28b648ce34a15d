"""`onmt_wr data get`, against a local server whose archives have the published layouts."""

import copy
import hashlib
import http.server
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
import toy
import yaml

from onmt_wr.corpora import catalogue

CATALOGUE = catalogue.read_catalogue()


def to_bytes(content):
    return content.encode() if isinstance(content, str) else content


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tgz(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(to_bytes(content))
            archive.addfile(member, io.BytesIO(to_bytes(content)))
    return buffer.getvalue()


def generate_text(label, code, line_count=3):
    """Return lines such as "dev en 0". Chinese lines have a Han character, for the script check."""
    han_character = "字" if code.startswith("zh") else ""
    return "".join(f"{label} {code}{han_character} {index}\n" for index in range(line_count))


def generate_sgml(label, code, system_id="ref"):
    lines = generate_text(label, code).splitlines()
    segments = "".join(f'<seg id="{number}">{line}</seg>\n' for number, line in enumerate(lines, 1))
    return f'<doc sysid="{system_id}" docid="d">\n<title>ignored</title>\n{segments}</doc>\n'


def build_iwslt_archive(year, pair):
    source, target = pair.split("-")
    talk = "<doc docid='1'>\n<url>u</url>\n<keywords>k</keywords>\n<talkid>1</talkid>\n{}</doc>\n"
    members = {
        f"{pair}/train.{target}": "monolingual",
        # The test reference is only in the archive of the reverse pair.
        f"{pair}/IWSLT{year}.TED.tst2015.{pair}.{source}.xml": generate_sgml("tst2015", source),
    }
    for code in (source, target):
        members[f"{pair}/train.tags.{pair}.{code}"] = talk.format(generate_text("train", code))
        dev_name = f"{pair}/IWSLT{year}.TED.dev2010.{pair}.{code}.xml"
        members[dev_name] = generate_sgml("dev2010", code)
    return build_tgz(members)


def build_wmt_archive(year):
    members = {}
    for source, target in (("en", "tr"), ("tr", "en"), ("en", "de")):
        prefix = f"test/newstest{year}-{source}{target}"
        members[f"{prefix}-src.{source}.sgm"] = generate_sgml(f"{year}{source}", source)
        members[f"{prefix}-ref.{target}.sgm"] = generate_sgml(f"{year}{source}", target)
    return build_tgz(members)


def build_opus_archive(name, source, target):
    prefix = f"{name}.{source}-{target}"
    members = {"README": "", "LICENSE": "", f"{prefix}.xml": ""}
    for code in (source, target):
        members[f"{prefix}.{code}"] = generate_text("train", code, 60)
    return build_zip(members)


def build_massive_archive():
    members = {}
    for locale in ("id-ID", "zh-CN", "zh-TW"):
        records = []
        for split in ("train", "dev", "test"):
            for index, line in enumerate(generate_text(split, locale).splitlines()):
                records.append({"id": f"{split}{index}", "partition": split, "utt": line})
        if locale == "zh-CN":
            records.reverse()  # Records are joined by ID, not by position.
        members[f"1.1/data/{locale}.jsonl"] = "\n".join(map(json.dumps, records))
    return build_tgz(members)


# For each corpus, the content of each item of its `downloads`.
DOWNLOADS = {
    "iwslt2017": [build_iwslt_archive(17, "en-zh"), build_iwslt_archive(17, "zh-en")],
    "setimes": [
        build_opus_archive("SETIMES", "en", "tr"),
        build_wmt_archive(2016),
        build_wmt_archive(2017),
    ],
    "ted2020": [build_opus_archive("TED2020", "id", "zh_cn")],
    "neulab-ted": [build_opus_archive("NeuLab-TedTalks", "id", "zh_cn")],
    "massive": [build_massive_archive()],
}


def get_file_name(download):
    return download["url"].rpartition("/")[2]


def write_catalogue(name, entry):
    Path("catalogue.yaml").write_text(yaml.safe_dump({name: entry}))


def serve_downloads(server_url, name):
    """Serve `DOWNLOADS[name]`, and write a catalogue with the local URLs and checksums."""
    entry = copy.deepcopy(CATALOGUE[name])
    for index, content in enumerate(DOWNLOADS[name]):
        download = entry["downloads"][index]
        path = Path("served", str(index), get_file_name(download))
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        download["url"] = f"{server_url}/{path}"
        if "checksum" in download:
            download["checksum"] = f"md5:{hashlib.md5(content).hexdigest()}"
    write_catalogue(name, entry)


def serve_named_files(server_url, name, files):
    """Serve `files` by name, and write a catalogue whose URLs keep only their file names."""
    for file_name, content in files.items():
        Path(file_name).write_bytes(to_bytes(content))
    entry = copy.deepcopy(CATALOGUE[name])
    for download in entry["downloads"]:
        download["url"] = f"{server_url}/{get_file_name(download)}"
    write_catalogue(name, entry)


def run_get(name, pair, *flags):
    return toy.run_cli("data", "get", name, "--pair", pair, "--catalogue", "catalogue.yaml", *flags)


def read_first_line(path):
    return toy.read_lines(path)[0]


@pytest.fixture(scope="module")
def server_url():
    """The URL of a local server for the current working directory."""
    with toy.serve_http(http.server.SimpleHTTPRequestHandler) as url:
        yield url


@pytest.mark.parametrize(
    ("name", "pair", "expected_lines"),
    [
        ("iwslt2017", "en-zh", ["train en 0", "train zh字 0", "dev2010 en 0", "tst2015 zh字 0"]),
        ("iwslt2017", "zh-en", ["train zh字 0", "train en 0", "dev2010 zh字 0", "tst2015 en 0"]),
        ("setimes", "en-tr", ["train en 0", "train tr 0", "2016en en 0", "2017en tr 0"]),
        ("setimes", "tr-en", ["train tr 0", "train en 0", "2016tr tr 0", "2017tr en 0"]),
        ("massive", "id-zh", ["train id-ID 0", "train zh-CN字 0", "dev id-ID 0", "test zh-CN字 0"]),
    ],
)
def test_predefined_splits_are_used(server_url, name, pair, expected_lines):
    serve_downloads(server_url, name)
    output = run_get(name, pair)
    source, target = pair.split("-")
    file_names = [f"train.{source}", f"train.{target}", f"dev.{source}", f"test.{target}"]
    first_lines = [read_first_line(f"data/{name}.{pair}/{file_name}") for file_name in file_names]
    assert first_lines == expected_lines
    assert "test: 0 of 3 pairs overlap training" in output
    assert "Licence" in output


@pytest.mark.parametrize("name", ["ted2020", "neulab-ted"])
def test_opus_corpus_is_split_locally_and_downloaded_once(server_url, name):
    serve_downloads(server_url, name)
    assert "train 52, dev 4, test 4" in run_get(name, "id-zh", "--held-out", 4)
    Path("served").rename("removed")
    assert "is ready" in run_get(name, "id-zh", "--held-out", 4)

    run_get(name, "zh-Hans-ind_Latn", "--held-out", 4)
    reverse_test_lines = toy.read_lines(f"data/{name}.zh_Hans-ind_Latn/test.ind_Latn")
    assert reverse_test_lines == toy.read_lines(f"data/{name}.id-zh/test.id")
    with pytest.raises(SystemExit, match="has the languages id, zh, not zh_TW"):
        run_get(name, "id-zh_TW")


@pytest.mark.parametrize("failure", ["missing file", "wrong checksum"])
def test_download_error_names_url_and_destination(server_url, failure):
    serve_downloads(server_url, "iwslt2017")
    served_path = Path("served/1/zh-en.tgz")
    if failure == "missing file":
        served_path.unlink()
    else:
        served_path.write_bytes(b"other")
    destination = "data/downloads/iwslt2017/zh-en.tgz"
    expected_message = f"(?s)could not download http.*zh-en.tgz.*save it as {destination}"
    with pytest.raises(SystemExit, match=expected_message):
        run_get("iwslt2017", "en-zh")
    Path(destination).write_bytes(DOWNLOADS["iwslt2017"][1])
    assert "train 3" in run_get("iwslt2017", "en-zh")


def test_iwslt2015_is_read_from_local_nested_archive():
    write_catalogue("iwslt2015", CATALOGUE["iwslt2015"])
    with pytest.raises(SystemExit, match="Pass --from with the archives of"):
        run_get("iwslt2015", "en-zh")
    members = {
        "2015-01/texts/en/zh/en-zh.tgz": build_iwslt_archive(15, "en-zh"),
        "2015-01/texts/zh/en/zh-en.tgz": build_iwslt_archive(15, "zh-en"),
        "2015-01/texts/en/fr/en-fr.tgz": "an invalid archive that must not be opened",
    }
    Path("2015-01.tgz").write_bytes(build_tgz(members))
    assert "train 3, dev 3, test 3" in run_get("iwslt2015", "en-zh", "--from", "2015-01.tgz")


def write_plain_splits(splits, languages):
    for split in splits:
        for language in languages:
            lines = [f"{split} {language} {index}" for index in range(3)]
            toy.write_lines(f"plain/{split}.{language}", lines)


def test_iwslt2015_is_read_from_plain_text_with_any_of_its_test_sets():
    write_catalogue("iwslt2015", CATALOGUE["iwslt2015"])
    write_plain_splits(["train", "dev2010"], ["en", "zh"])
    with pytest.raises(SystemExit, match="found no en file for test"):
        run_get("iwslt2015", "en-zh", "--from", "plain")
    write_plain_splits(["tst2011", "tst2013"], ["en", "zh"])
    run_get("iwslt2015", "en-zh", "--from", "plain")
    assert read_first_line("data/iwslt2015.en-zh/test2013.en") == "tst2013 en 0"
    assert not Path("data/iwslt2015.en-zh/test.en").exists()


def test_iwslt2014_is_read_from_its_published_file_names():
    write_catalogue("iwslt2014", CATALOGUE["iwslt2014"])
    write_plain_splits(["train.de-en", "valid.de-en", "test.de-en"], ["de", "en"])
    run_get("iwslt2014", "de-en", "--from", "plain")
    assert read_first_line("data/iwslt2014.de-en/dev.en") == "valid.de-en en 0"


def test_ldc_requires_four_references():
    write_catalogue("ldc", CATALOGUE["ldc"])
    files = {f"train.{code}": generate_text("train", code) for code in ("zh", "en")}
    for name in ("nist02", "nist03", "nist04", "nist05", "nist06"):
        files[f"{name}.zh"] = generate_text(name, "zh")
        for index in range(4):
            files[f"{name}.en{index}"] = generate_text(f"ref{index}", "en")
    files["nist08.zh.sgm"] = generate_sgml("nist08", "zh")
    files["nist08.en.sgm"] = "".join(
        generate_sgml(f"ref{index}", "en", system_id=f"r{index}") for index in range(4)
    )
    Path("local").mkdir()
    for name, content in files.items():
        Path("local", name).write_text(content)

    run_get("ldc", "zh-en", "--from", "local")
    for split in ("dev", "test_nist02", "test_nist08"):
        for index, suffix in enumerate(["en", "en.2", "en.3", "en.4"]):
            assert read_first_line(f"data/ldc.zh-en/{split}.{suffix}") == f"ref{index} en 0"

    Path("local/nist03.en3").unlink()
    with pytest.raises(SystemExit, match="test_nist03 needs 4 reference"):
        run_get("ldc", "zh-en", "--from", "local", "--overwrite")


def test_software_strings_are_read_from_wheel():
    members = {}
    for code, word in {"id": "Buka", "zh_Hans": "打开", "zh_Hant": "打開"}.items():
        entries = [f'msgid "Open {index}"\nmsgstr "{word} {index}"\n' for index in range(9)]
        entries.append('msgid "URL"\nmsgstr "URL"\n')
        members[f"app/locale/{code}/LC_MESSAGES/app.po"] = "\n".join(entries)
    Path("app.whl").write_bytes(build_zip(members))
    write_catalogue("software", CATALOGUE["software"])
    output = run_get("software", "id-zh", "--from", "app.whl", "--held-out", 0)
    assert "dropped 1: untranslated" in output
    assert toy.read_lines("data/software.id-zh/train.id")[8] == "Buka 8"
    assert toy.read_lines("data/software.id-zh/train.zh")[8] == "打开 8"


def test_list_shows_every_entry_with_its_licence():
    output = toy.run_cli("data", "list")
    for name, entry in CATALOGUE.items():
        assert f"{name} (" in output
        assert entry["licence"] in output
        assert entry["credit"]


def test_nusawrites_downloads_only_the_requested_language(server_url):
    files = {
        f"nusa_kalimat-mt-jav-{split}.csv": f'id,ind_text,tgt_text\n7,"{split}, saya",{split} aku\n'
        for split in ("train", "valid", "test")
    }
    serve_named_files(server_url, "nusawrites", files)
    for pair in ("id-jav", "jav-id"):
        run_get("nusawrites", pair)
        assert toy.read_lines(f"data/nusawrites.{pair}/dev.id") == ["valid, saya"]
        assert toy.read_lines(f"data/nusawrites.{pair}/test.jav") == ["test aku"]
    with pytest.raises(SystemExit, match="no pair sun-jav: every pair must include id"):
        run_get("nusawrites", "sun-jav")


def test_americasnlp_selects_spanish_by_pair_and_halves_dev(server_url):
    members = {"r/data/aymara-spanish/test.es": generate_text("test", "es")}
    for language, name in (("aym", "aymara"), ("oto", "hñähñu")):
        members[f"r/test_data/test.{language}"] = generate_text("test", language)
        for split in ("train", "dev"):
            for code in ("es", language):
                text = generate_text(f"{split} {language}", code)
                members[f"r/data/{name}-spanish/{split}.{code}"] = text
    archive_name = get_file_name(CATALOGUE["americasnlp"]["downloads"][0])
    serve_named_files(server_url, "americasnlp", {archive_name: build_zip(members)})
    run_get("americasnlp", "es-oto")

    directory = Path("data/americasnlp.es-oto")
    dev_lines = ["dev oto es 0", "dev oto es 1", "dev oto es 2"]
    assert toy.read_lines(directory / "dev_whole.es") == dev_lines
    assert toy.read_lines(directory / "dev.es") == dev_lines[::2]
    assert toy.read_lines(directory / "test_half.es") == dev_lines[1::2]
    assert read_first_line(directory / "train.es") == "train oto es 0"
    assert read_first_line(directory / "test.es") == "test es 0"


def test_multi30k_uses_test2016(server_url):
    files = {}
    for name in ("train", "val", "test_2016_flickr"):
        for code in ("en", "de"):
            files[f"{name}.lc.norm.tok.{code}"] = generate_text(name, code)
    serve_named_files(server_url, "multi30k", files)
    run_get("multi30k", "en-de")
    assert read_first_line("data/multi30k.en-de/test.de") == "test_2016_flickr de 0"
