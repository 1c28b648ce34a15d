"""Assignment of columns and files to languages, and rejection of ambiguous input."""

import contextlib
import io
from pathlib import Path

import pytest
import toy
from test_import import build_zip, read_imported_pairs, run_import

from onmt_wr import cli
from onmt_wr.transforms.protection.glossary import read_glossary

CASES = Path(__file__).parents[1] / "cases/import"
EN = "Close the lid."
DE = "Schließen Sie den Deckel."
ID = "Tutup penutupnya."
ZH = "请关上盖子。"


@pytest.mark.parametrize(
    "case, pair, pair_count, expected_pairs",
    [
        ("language-names.csv", "id-en", 6, [(ID, EN)]),
        ("other-codes.tsv", "de-en", 6, [(DE, EN)]),
        ("named-files", "de-en", 6, [(DE, EN)]),
        ("id-source-target.csv", "id-zh", 6, [(ID, ZH)]),
        ("id-and-text-columns.csv", "id-en", 6, [(ID, EN)]),
        ("id-and-text-columns.csv", "en-id", 6, [(EN, ID)]),
        ("key-first.tsv", "en-de", 6, [(EN, DE)]),
        ("glossary.tsv", "en-tr", 6, [("lid", "kapak"), ("English", "Türkçe")]),
        (
            "mixed-quotes.tsv",
            "en-de",
            3,
            [("She said stop.", 'Sie sagte "Halt".'), ('"Wait here.', "Warte hier.")],
        ),
        ("variants", "en-zh_CN", 2, [("Open folder", "打开文件夹")]),
        ("variants", "en-zho_Hant", 2, [("Open folder", "開啟資料夾")]),
        ("plural-next-line.po", "en-de", 1, [("%d valves", "%d Ventile")]),
        (
            "memory.tmx",
            "en-de",
            5,
            [("Stop the pump before cleaning.", "Pumpe stoppen vor dem Reinigen."), (EN, DE)],
        ),
        ("code-tar", "es-tar", 2, [("Cierra la tapa.", "uno dos tres.")]),
        ("pairs.jsonl", "id-zh", 6, [(ID, ZH)]),
        ("job.xlf", "zh-id", 6, [(ZH, ID)]),
    ],
)
def test_case_files_import_and_report_their_sides(case, pair, pair_count, expected_pairs):
    stdout = toy.run_cli(
        "data", "import", CASES / case, "--pair", pair, "--held-out", 0, "--out", "out"
    )
    pairs = read_imported_pairs(pair)
    assert len(pairs) == pair_count
    assert set(expected_pairs) <= set(pairs)
    report_lines = stdout.splitlines()
    for code, text in zip(pair.split("-"), pairs[0], strict=True):
        prefix = f"  {code} from "
        assert any(line.startswith(prefix) and line.endswith(text) for line in report_lines)


def test_utf_16_error_suggests_the_encoding_option():
    files = {"a.txt": (CASES / "excel-unicode.txt").read_bytes()}
    with pytest.raises(SystemExit, match="--encoding utf-16"):
        run_import(files, pair="id-zh")
    assert run_import(files, "--encoding", "utf-16", pair="id-zh").pairs[0] == (ID, ZH)


@pytest.mark.parametrize(
    "header",
    [
        "english,german",
        "Englisch,Deutsch",
        "eng_Latn,deu_Latn",
        "text_en,text_de",
        "sentence_eng_Latn,sentence_deu_Latn",
        "English (US),German (Germany)",
        "Source (en-GB),Target (de-DE)",
        "Bahasa Inggris,Bahasa Jerman",
        "targetText,sourceText",
        "English,Local words",
        "en,translation",
    ],
)
def test_headings_determine_the_sides(header):
    assert run_import({"a.csv": f"{header}\n{EN},{DE}\n"}, pair="de-en").pairs == [(DE, EN)]


@pytest.mark.parametrize(
    "files",
    [
        {"train_en.txt": EN, "train_de.txt": DE},
        {"en.train": EN, "de.train": DE},
        {"eng_Latn.devtest": EN, "deu_Latn.devtest": DE},
        {"en/train.txt": EN, "de/train.txt": DE},
        {"news.en-de.tgt": EN, "news.en-de.src": DE},
        {"english.txt": EN, "other.txt": DE},
        {"en-de.a": DE, "en-de.b": EN},
        {"a.csv": f"src_lang,tgt_lang,source,target\nen,de,{EN},{DE}"},
        {"a.csv": f"id,de,en,source\nsave,{DE},{EN},a web site"},
        {"a.csv": f"Nr,Satz,Antwort\n1,{DE},{EN}\n2,,\n3,Ja,"},
        {"a.tsv": f"en\tde\n{EN}\t{DE}\nen\tde\n"},
    ],
)
def test_file_names_and_table_layouts_determine_the_sides(files):
    assert run_import(files, pair="de-en").pairs == [(DE, EN)]


@pytest.mark.parametrize(
    "table",
    [
        f"id,source,target\nsave,{ID},{EN}",
        f"id,Indonesian,English\nsave it,{ID},{EN}",
        f"en,id,notes\n{EN},{ID},checked twice",
    ],
)
def test_id_heading_is_resolved_as_identifier_or_indonesian(table):
    assert run_import({"a.csv": table}, pair="id-en").pairs == [(ID, EN)]


@pytest.mark.parametrize(
    "files, pair",
    [
        ({"a.tsv": f"{ID}\t{EN}\t{DE}"}, "en-de"),
        ({"a.tsv": f"en\tComments\n{EN}\tToo short"}, "en-de"),
        ({"a.tsv": f"en\tfr\n{EN}\t{DE}"}, "en-de"),
        ({"a.tsv": f"en\tde-DE\tde-CH\n{EN}\t{DE}\t{DE}"}, "en-de"),
        ({"a.tsv": f"en\tzh_TW\n{EN}\t{ZH}"}, "en-zh_CN"),
        ({"a.tsv": f"deu\teng\t{DE}\t{EN}\ndeu\teng\tJa\tYes"}, "en-de"),
        ({"a.tsv": f"{EN}\tЗакройте крышку."}, "ru-en"),
        ({"news.en-de.tsv": f"{EN}\t{DE}"}, "de-en"),
        ({"a.zip": build_zip({"a.txt": EN, "b.txt": DE})}, "de-en"),
        ({"a.zip": build_zip({"train.en": EN, "train.de": DE, "dev.de": DE})}, "en-de"),
        ({"a.en": EN, "a.fr": DE}, "en-de"),
        ({"a.en": EN, "a.zh_TW": ZH}, "en-zh_CN"),
    ],
)
def test_ambiguous_sides_are_rejected_with_samples(files, pair):
    with pytest.raises(SystemExit, match=f"\n  [^\n]*: {EN}\n"):
        run_import(files, pair=pair)


def test_columns_option_resolves_ambiguity():
    table = {"a.tsv": f"Saved on\tMonday\nde\ten\n{DE}\t{EN}"}
    with pytest.raises(SystemExit, match=r"whether line 2 \(de, en\) is the header"):
        run_import(table, pair="en-de")
    assert run_import(table, "--columns", "en", "de", pair="en-de").pairs == [(EN, DE)]
    files = {"a.en": EN, "a.ch": ZH}
    assert run_import(files, "--columns", 1, 2, "--overwrite").pairs == [(EN, ZH)]


@pytest.mark.parametrize(
    ("pair", "first_row"),
    [
        ("id-zh", ("ID", "标识符")),
        ("id-de", ("ID", "Kennung")),
        ("zh-id", ("标识符", "ID")),
        ("en-zh", ("Chinese", "汉语")),
        ("en-zh", ("English", "英文字母")),
        ("en-de", ("English", "Englisch")),
        ("en-id", ("Source", "Sumber")),
        ("en-de", ("Text", "Text")),
    ],
)
def test_first_term_is_not_a_header(pair, first_row):
    words = {"en": "file", "id": "berkas", "de": "Datei", "zh": "档案"}
    rows = [first_row, tuple(words[language] for language in pair.split("-"))]
    assert run_import({"a.tsv": "\n".join(map("\t".join, rows))}, pair=pair).pairs == rows
    assert read_glossary("a.tsv", pair.split("-")).translations == dict(rows)


@pytest.mark.parametrize(
    "header", ["ID\tZH", "Indonesia\t中文", "text1\ttext2", "Term\tTranslation"]
)
def test_glossary_header_is_not_a_term(header):
    toy.write_lines("a.tsv", [header, "berkas\t档案"])
    assert read_glossary("a.tsv", ["id", "zh"]).translations == {"berkas": "档案"}


def test_pair_can_be_two_varieties_of_one_language():
    files = {"a.tsv": "pt-PT\tpt-BR\nautocarro\tônibus"}
    assert run_import(files, pair="pt-BR-pt-PT").pairs == [("ônibus", "autocarro")]


def test_samples_are_escaped_on_an_ascii_terminal():
    toy.write_lines("a.tsv", [f"{EN}\t{ZH}"])
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    with contextlib.redirect_stdout(terminal):
        cli.main(["data", "import", "a.tsv", "--pair", "en-zh", "--held-out", "0", "--out", "o"])
    terminal.seek(0)
    assert "zh from column 2: \\u8bf7" in terminal.read()
