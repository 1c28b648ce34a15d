"""`onmt_wr data import`: formats, cleaning, and invalid or unsafe files."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest
import toy
from translate.storage import mo

from onmt_wr.corpora.readers import CorpusReader
from onmt_wr.formats import compression
from onmt_wr.formats.errors import ReadError
from onmt_wr.text.languages import parse_pair

PAIRS = [('Say "hi", Tom & Ann', "说“你好”，汤姆"), ("1 < 2; really", "真的小于")]
EN = "".join(f"{en}\n" for en, _ in PAIRS)
ZH = "".join(f"{zh}\n" for _, zh in PAIRS)
TSV = "".join(f"{en}\t{zh}\n" for en, zh in PAIRS)
CSV = '"Say ""hi"", Tom & Ann",说“你好”，汤姆\r\n1 < 2; really,真的小于\r\n'
TMX = """<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx version="1.4"><body>
<tu><tuv xml:lang="ZH-CN"><seg>说“你好”，汤姆</seg></tuv><tuv xml:lang="en-US">
<seg>Say <bpt i="1">&lt;b&gt;</bpt>"hi"<ept i="1">&lt;/b&gt;</ept>,
<hi>Tom</hi> &amp; Ann</seg></tuv></tu>
<tu><tuv xml:lang="en-US"><seg>alone</seg></tuv></tu>
<tu><tuv lang="en-US"><seg>1 &lt; 2; really</seg></tuv>
<tuv lang="zh-CN"><seg>真的小于</seg></tuv></tu>
</body></tmx>"""
PO = """msgid ""\nmsgstr "Language: zh_CN\\nContent-Type: text/plain; charset=UTF-8\\n"\n
msgid "Say \\"hi\\", "\n"Tom & Ann"\nmsgstr "说“你好”，汤姆"\n
#, fuzzy\nmsgid "unsure"\nmsgstr "也许"\n\nmsgid "untranslated"\nmsgstr ""\n
#. Default: "1 < 2; really"\nmsgid "label_less"\nmsgstr "真的小于"\n"""

XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en-US" target-language="zh-Hans"><body>
<trans-unit><source>whole</source><seg-source><mrk mtype="seg" mid="1">Say <g>"hi"</g>,
Tom &amp; Ann</mrk> <mrk mtype="seg" mid="2">1 &lt; 2;<x/>really</mrk></seg-source>
<target><mrk mtype="seg" mid="2">真的<x/>小于</mrk>
<mrk mtype="seg" mid="1">说“你好”，汤姆</mrk></target>
<alt-trans><source>near</source><target>近</target></alt-trans></trans-unit>
<trans-unit><source>new</source><target state="needs-translation">新</target></trans-unit>
<group translate="no"><trans-unit><source>no</source><target>不</target></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="zh"
trgLang="en"><file><unit><segment><source>说“你好”，汤姆</source>
<target>Say <pc>"hi"</pc>, Tom &amp; Ann</target></segment><ignorable><source> </source></ignorable>
<segment><source>真的小于</source><target>1 &lt; 2; really</target></segment>
<segment><source>未译</source></segment></unit></file></xliff>"""
RECORDS = [
    {"n": index, "translation": {"zho": zh, "eng": en}} for index, (en, zh) in enumerate(PAIRS)
]


def encode_content(content):
    return content.encode() if isinstance(content, str) else content


def build_sgml(text, system="ref"):
    """Return an SGML document with one <seg> for each line of `text`."""
    lines = [f'<doc sysid="{system}" docid="d">', "<title>no</title>"]
    for segment_id, line in enumerate(text.splitlines(), 1):
        lines.append(f'<seg id="{segment_id}"> {line} </seg>')
    return "\n".join(lines) + "\n</doc>\n"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            data = encode_content(content)
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def build_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_mo(language, translations):
    header = f"Language: {language}\nContent-Type: text/plain; charset=UTF-8\n"
    catalogue = mo.mofile()
    for source, target in {"": header, **translations}.items():
        catalogue.addsourceunit(source).target = target
    return bytes(catalogue)


def read_imported_pairs(pair):
    sides = [toy.read_lines(f"out/train.{code}") for code in parse_pair(pair)]
    return list(zip(*sides, strict=True))


class ImportResult(NamedTuple):
    pairs: list[tuple[str, str]]
    stdout: str


def run_import(files, *flags, pair="en-zh"):
    """Write `files`, a mapping from name to content, and import them into out/."""
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(encode_content(content))
    stdout = toy.run_cli(
        "data", "import", *files, "--pair", pair, "--out", "out", "--held-out", 0, *flags
    )
    return ImportResult(read_imported_pairs(pair), stdout)


FILES_BY_CASE = {
    "lines": {"a.txt": EN, "b.txt": ZH},
    "lines named by language": {"a.zh": ZH, "a.en": EN},
    "compressed": {"a.en.gz": gzip.compress(EN.encode()), "a.zh.xz": lzma.compress(ZH.encode())},
    "OPUS zip": {
        "c.zip": build_zip(
            {
                "README": "x",
                "c.en-zh.zh": ZH,
                "c.en-zh.en": EN,
                "c.en-zh.xml": "x",
                "__MACOSX/._c.en": "x",
            }
        )
    },
    "tsv with credit": {"a.tsv": TSV.replace("\n", "\tCC-BY\n")},
    "tsv in bz2": {"a.txt.bz2": bz2.compress(TSV.encode())},
    "tsv from a spreadsheet": {"a.tsv": CSV.replace('",说', '"\t说').replace("y,真", "y\t真")},
    "tsv with a line break": {"a.tsv": '"Say ""hi"",\nTom & Ann"\t' + TSV.split("\t", 1)[1]},
    "csv": {"a.csv": CSV},
    "csv with a title and header": {"a.csv": "\ufeffMy corpus,\n\nEnglish,Chinese\n" + CSV + ",\n"},
    "csv, semicolons": {
        "a.csv": 'no;zh;en\n1;说“你好”，汤姆;"Say ""hi"",\nTom & Ann"\n2;真的小于;"1 < 2; really"'
    },
    "tmx": {"a.tmx": TMX},
    "tmx in UTF-16": {"a.tmx": TMX.encode("utf-16")},
    "xliff 1": {"a.sdlxliff": XLIFF_1},
    "xliff 2": {"a.xlf": XLIFF_2},
    "json lines": {"a.json": "\n".join(map(json.dumps, RECORDS))},
    "json list": {"a.json": json.dumps({"version": 1, "data": RECORDS}, indent=1)},
    "xlsx": {
        "a.xlsx": build_workbook(
            first=[["My corpus"], [], [None, "No.", "中文", "English"], [None, 1, *PAIRS[0][::-1]]],
            about=[["Saved on Monday"]],
            second=[["en", "zh"], PAIRS[1], ["failed", "#N/A"]],
        )
    },
    "tsv with a line break, and quotes of both kinds": {
        "a.tsv": 'Say "hi", Tom & Ann\t说“你好”，汤姆\n"1 < 2;\nreally"\t真的小于\n'
    },
    "po": {"a.po": PO},
    "po from Windows": {"a.po": "\ufeff" + PO.replace("\n", "\r\n")},
    "sgml": {"src.en.sgm": build_sgml(EN), "ref.zh.sgm": build_sgml(ZH)},
    "xml": {
        "a.en.xml": build_sgml(EN.replace("&", "&amp;").replace("<", "&lt;")),
        "a.zh.xml": build_sgml(ZH),
    },
    "train.tags": {
        "train.tags.en": "<url>u</url>\n" + EN,
        "train.tags.zh": "<url>u</url>\n<title>t</title>\n" + ZH,
    },
}


@pytest.mark.parametrize("case", FILES_BY_CASE)
def test_each_format_imports_the_same_pairs(case):
    assert run_import(FILES_BY_CASE[case]).pairs == PAIRS


def test_gettext_catalogues_are_joined_on_the_message_id():
    files = {
        "zh_Hans.mo": build_mo("zh_Hans", {"bye": "", "hello": "你好"}),
        "id.mo": build_mo("id", {"bye": "dah", "hello": "halo"}),
    }
    assert run_import(files, pair="id-zh").pairs == [("halo", "你好")]


def test_columns_and_encoding_options_are_applied():
    files = {"a.csv": "n,a,b\n1,你好,hello\n".encode("gbk")}
    result = run_import(files, "--columns", "b", "a", "--encoding", "gbk")
    assert result.pairs == [("hello", "你好")]


@pytest.mark.parametrize(
    "files, message",
    [
        ({"a.en": EN, "a.zh": ZH + "多\n"}, "a.en has 2 lines, a.zh has 3 lines"),
        ({"a.txt": ZH, "b.txt": EN}, "is not Chinese"),
        ({"a.en": EN, "a.zh": ZH.encode("gbk")}, "a.zh, line 1: not utf-8 text.*--encoding"),
        ({"a.csv": "1,我\n2,你\n"}, "cannot tell which columns"),
        ({"a.csv": "a,我\nb,你\nc,d,他\n"}, "line 3: 3 columns"),
        ({"a.csv": 'a,我\n"b,你\n'}, "a.csv: line 2"),
        ({"a.tsv": "CC-BY\t我\tI\n" * 6}, "cannot tell which columns"),
        ({"a.jsonl": '{"en": "a", "zh": "我"}\n{"en": '}, "line 2: not valid JSON"),
        ({"a.jsonl": '{"en": "\\ud83d", "zh": "我"}'}, "unpaired surrogate"),
        ({"a.xlsx": b"old"}, "save it as .xlsx"),
        ({"a.xlsx": build_workbook(text=PAIRS, notes=[["by", "我"]])}, "choose one with --sheet"),
        ({"a.xlf": XLIFF_1.replace("zh-Hans", "ja")}, "has no 'zh'"),
        ({"a.po": PO.replace('小于"', "小于")}, "line 17 is never closed"),
        ({"a.tsv": ""}, "empty"),
        ({"a.tmx": TMX.replace("ZH-CN", "zh-TW")}, "several varieties of 'zh'"),
        ({"a.tmx": TMX[:200]}, "not valid TMX"),
        ({"a.tmx": '<!DOCTYPE t [<!ENTITY a "aa">]><tmx>&a;</tmx>'}, "entities"),
        ({"a.en.xml": '<!ENTITY a SYSTEM "a.zh.xml">', "a.zh.xml": build_sgml(ZH)}, "entities"),
        ({"a.en.sgm": build_sgml(EN), "a.zh.sgm": build_sgml(ZH + "多")}, "unequal segment counts"),
        (
            {"a.en.sgm": build_sgml(EN).replace("</seg>", "", 1), "a.zh.sgm": build_sgml(ZH)},
            "line 3: a <seg> is never",
        ),
        ({"a.zip": build_zip({"../escaped.tsv": TSV})}, "outside its directory"),
        ({"a.tgz": build_tar({"/escaped.tsv": TSV})}, "outside its directory"),
        (
            {
                "a.zip": build_zip(
                    {"b.zip": build_zip({"c.zip": build_zip({"d.zip": build_zip({"a.tsv": TSV})})})}
                )
            },
            "more than 3 deep",
        ),
        ({"a.tsv.gz": gzip.compress(TSV.encode())[:30]}, "cannot extract"),
        ({"a.tsv.bz2": b"not bzip"}, "cannot extract"),
    ],
)
def test_invalid_input_is_rejected(files, message):
    with pytest.raises(SystemExit, match=message):
        run_import(files)
    assert not Path("out").exists()


def test_excessive_compression_ratio_is_rejected(monkeypatch):
    monkeypatch.setattr(compression, "_BASE_LIMIT_BYTES", 0)
    with pytest.raises(SystemExit, match="over 200 times its size"):
        run_import({"a.tsv.gz": gzip.compress(bytes(10**6))})
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "content, reason, advice",
    [
        (b"hello\n", "has one column", "--format"),
        (b"1\t2\n", "cannot tell which columns", "--columns"),
        (b"caf\xe9\tx\n", "not utf-8 text", ""),
    ],
)
def test_read_error_names_options_only_in_its_advice(content, reason, advice):
    Path("a.tsv").write_bytes(content)
    with pytest.raises(ReadError) as error:
        CorpusReader(["en", "zh"], encoding_option=None).read_files(
            [Path("a.tsv")], explicit_paths=True
        )
    assert reason in error.value.reason
    assert "--" not in error.value.reason
    assert advice in error.value.advice


def test_symbolic_links_in_an_archive_are_skipped():
    toy.write_lines("secret.tsv", ["secret\t秘密"])
    with tarfile.open("a.tar", "w") as archive:
        link = tarfile.TarInfo("a.tsv")
        link.type = tarfile.SYMTYPE
        link.linkname = str(Path("secret.tsv").resolve())
        archive.addfile(link)
    with pytest.raises(SystemExit, match="contains no files"):
        run_import({"a.tar": Path("a.tar").read_bytes()})


def test_cleaning_reports_dropped_pairs_by_reason():
    rows = [
        "hello\t你好",
        "hello\t你好",
        "alone\t",
        f"{'long ' * 300}\t长",
        f"no\t{'不' * 60}",
        "book\t書籍",
    ]
    pairs, stdout = run_import({"a.tsv": "\n".join(rows)}, "--simplify")
    assert pairs == [("hello", "你好"), ("book", "书籍")]
    for reason in ("duplicate", "empty", "over 1000 characters", "length ratio"):
        assert f"dropped 1: {reason}" in stdout


def test_provided_test_set_is_kept_and_its_overlap_reported():
    toy.write_lines(
        "test.tsv", ["1 < 2 REALLY\t真的", "fresh\t新", "fresh\t新", "less\t真的小于。"]
    )
    stdout = run_import({"a.tsv": TSV}, "--test", "test.tsv").stdout
    assert "test: 2 of 4 pairs overlap training (1 by their source, 1 by their target)" in stdout
    assert len(toy.read_lines("out/test.en")) == 4
    assert toy.read_lines("out/test_unseen.en") == ["fresh", "fresh"]


@pytest.mark.parametrize(
    "code, text, expected",
    [
        ("zh", "他看著裡面，妳呢", "他看着里面，你呢"),
        ("zh", "法律程序與文件", "法律程序与文件"),
        ("zh", "什么显著的文件", "什么显著的文件"),
        ("zh_TW", "開啟資料夾和網路設定", "打开文件夹和网络设置"),
        ("zh_TW", "这份文件", "这份文件"),
        ("zh_HK", "衞生", "卫生"),
    ],
)
def test_simplify_converts_traditional_chinese(code, text, expected):
    toy.write_lines("a.tsv", [f"some text\t{text}"])
    toy.run_cli(*f"data import a.tsv --pair en-{code} --simplify --held-out 0 --out out".split())
    assert toy.read_lines("out/train.zh") == [expected]


def test_existing_output_directory_requires_overwrite():
    run_import({"a.tsv": TSV})
    toy.write_lines("out/notes.txt", ["mine"])
    with pytest.raises(SystemExit, match="--overwrite"):
        run_import({"a.tsv": "a\t我"})
    assert run_import({"a.tsv": "a\t我"}, "--overwrite").pairs == [("a", "我")]
    assert toy.read_lines("out/notes.txt") == ["mine"]
    Path("out/corpus.json").unlink()
    with pytest.raises(SystemExit, match="did not prepare"):
        run_import({"a.tsv": TSV}, "--overwrite")
