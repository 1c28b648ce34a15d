"""The analysis of a source line, the output check, and the repair of a failed translation."""

import random
import re
from argparse import Namespace
from dataclasses import replace

import pytest

from onmt_wr.config.translation import build_decoding_config
from onmt_wr.decoding.checks import OutputChecker
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.decoding.lengths import OutputLengthLimit
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.documents.journal import open_journal
from onmt_wr.transforms.atoms import ATOM
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.protection.estimation import learn_protection_model
from onmt_wr.transforms.protection.glossary import Glossary
from onmt_wr.transforms.protection.literals import LiteralKind, find_literals
from onmt_wr.transforms.protection.model import write_protection_models
from onmt_wr.transforms.protection.separators import SeparatorConverter

TRAINING_PAIRS = [
    ("Buka berkas dan pilih tabel, sampai 5 cm juta itu", "x"),
    ("abcdefghijklmnopqrstuvwxyz 0123456789.,?:%()-<>/$+=_&~", "x"),
]
CODE_SAMPLES = [
    "data.odt",
    "arsip.tar.gz",
    "*.txt",
    "example.org",
    "/home/data/baru",
    "~/.config",
    "C:\\Data\\baru",
    "--force",
    "--level=3",
    "-v",
    "$file",
    "$(ARG1)",
    "%PRODUCTNAME",
    "Ctrl+Shift+S",
    "Ctrl + S",
    "=SUM(1,2)",
    "=IF(A1>5; 1; MAX(2; 3))",
    "print()",
    "A1:C9",
    "UTF-8",
    "1.5e-3",
    "`ls -l`",
    "[teks](https://example.org/14)",
    "[X12X]",
    "-verbose",
    "localhost:8080",
    "data[0]",
    "${HOME}/data",
    "v2.1-beta",
    "#12",
    "5..10",
    "C#",
    "⌘S",
    "data/new",
    "C:\\Program Files\\baru",
    "&brandShortName;",
    "%L1",
    "{0, number, integer}",
    "`cp <file>`",
    "<code>buka tabel</code>",
    "H<sub>2</sub>O",
]
QUANTITY_SAMPLES = ["-48", "−57", "> 51", "$98", "55 cm", "96–169", "91 784 643", "5'"]
QUANTITY_SAMPLES += ["175, 242, 366", "-$5", "12%", "5 s", "5 GiB/s", "5 < 7", "§ 5"]


class MockEngine:
    """Returns the texts that `generate_outputs` computes from each source, best first."""

    def __init__(self, generate_outputs):
        self.generate_outputs = generate_outputs

    def translate(self, examples, max_lengths):
        return [
            [Hypothesis(text, -1.0) for text in self.generate_outputs(" ".join(example["src"]))]
            for example in examples
        ]


def build_translator(generate_outputs, tgt_lang="zh", pairs=TRAINING_PAIRS, **model_fields):
    model = replace(learn_protection_model(pairs), **model_fields)
    write_protection_models("protect.json", {f"id-{tgt_lang}": model})
    opt = Namespace(protect_model="protect.json", src_lang="id", tgt_lang=tgt_lang, seed=-1)
    return TextTranslator(
        MockEngine(generate_outputs),
        Pipeline(["protect"], opt),
        OutputLengthLimit(4),
        build_decoding_config(),
    )


def build_replacing_translator(replacements, **arguments):
    def generate_outputs(source):
        for old_text, new_text in replacements.items():
            source = source.replace(old_text, new_text)
        return [source]

    return build_translator(generate_outputs, **arguments)


def translate_line(translator, line):
    [[hypothesis]] = translator.translate_n_best([line], log_warnings=False)
    return hypothesis.text, [finding.kind for finding in hypothesis.findings]


def find_code(line):
    literals = find_literals(line, "id").literals
    return [literal.text for literal in literals if literal.kind == LiteralKind.CODE]


@pytest.mark.parametrize("code", CODE_SAMPLES)
def test_code_is_found_without_sentence_punctuation(code):
    for template in ("Buka {} itu", "Buka {}.", 'Buka ("{}"), itu', "打开{}文件"):
        assert find_code(template.format(code)) == [code], template


def test_link_may_have_brackets_and_unspaced_script():
    links = ["https://example.org/?q[]=1", "https://example.org/北京", "mailto:budi@example.org"]
    assert find_code(f"Buka {', '.join(links)}.") == links


def test_prose_is_not_code():
    line = "e.g. z.B. U.S. dan/atau file(s) e-mail berkas-nya Rp15.000 US$5 ke-3 10th %1$s dll..."
    assert find_code(line) == []


@pytest.mark.parametrize(
    ("direction", "text", "expected"),
    [
        ("id zh", "89.108,80 dan 3,141 dan 1.250", "89,108.80 dan 3.141 dan 1,250"),
        ("en de", "add 0.5 to -1,250.75 or 2.5 cm", "add 0,5 to -1.250,75 or 2,5 cm"),
        ("fr en", "1 250,5", "1,250.5"),
        ("en fr", "1,250.5", "1 250,5"),
        ("es_MX de", "1,250.5", "1.250,5"),
        ("id zh", "3.14 dan 1,250.5 dan 0.125", None),  # not in the source's notation
        ("id zh", "baris 1,2 dan 3", None),
        ("de en", "192.168.100.200", None),
        ("fr en", "91 784 643", None),
        ("en de", "Python 3.11 or version 0.9", None),
        ("en de", "2.1 Overview", None),
        ("id rej", "1.250,5", None),  # the CLDR has no such locale
    ],
)
def test_separators_are_converted_by_locale_unless_ambiguous(direction, text, expected):
    converter = SeparatorConverter(*direction.split(), learned_translations={})
    assert converter.convert_numerals(text) == (expected or text)


def test_separator_that_corpus_copies_is_ambiguous():
    converter = SeparatorConverter("id", "zh", {",###": ","})
    assert converter.convert_numerals("1,024 dan 1.024,5") == "1,024 dan 1,024.5"


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("250 mg, 8 jam", "每8小时250毫克", None),
        ("250 mg, 8 jam", "250毫克", "changed_number"),
        ("1.250.000", "125万", None),
        ("25 juta", "2500万", None),
        ("25 juta", "25万", "changed_number"),
        ("89.108,80", "89.108.80", "changed_number"),
        ("1.250,5 pada 14/03/2027", "2027年3月14日，1,250.5", None),
        ("14 Maret 2027", "2027年3月14日", None),
        ("nilai 14", "值14和14", "changed_number"),
        ("tiga", "3", None),
        ("jam 5", "五点", None),
        ("jam 5", "十五点", "changed_number"),
        ("Offset: -20", "偏移：20", "changed_sign"),
        ("Offset: 20", "偏移-20", "changed_sign"),
        ("nilai > 51", "值51", "changed_sign"),
        ("harga $98", "价格98美元", None),
        ("harga $98", "价格98", "changed_unit"),
        ("lebar 55 cm", "宽55毫米", "changed_unit"),
        ("5 km", "5 km", None),
        ("88 sampai 155", "155到88", "changed_order"),
        ("5 dari 10", "10个中的5个", None),
        ("buka data.odt", "打开数据.odt", "changed_code"),
        ("buka data.odt", "打开data.odt和data.odt", "changed_code"),
        ("buka -v", "Ebenen--v", "changed_code"),
        ("Töne und -werte", "tones and values", None),
        ("buka %s", "打开", "changed_markup"),
        ("buka", "打开<unk>", None),
        ("Jum&apos;at", "星期五", None),
        ("pilih <b>tabel</b>", "选择表格<b></b>", "moved_tag"),
        ("pilih <b>tabel</b>", "<b>选择表格</b>", "moved_tag"),
        ("pilih <b>tabel 25</b>", "选择<b>表格</b>25", "moved_tag"),
        ("pilih **tabel**", "选择表格****", "moved_tag"),
        ("<b>5</b> dari <b>9</b>", "<b>9</b>中的<b>5</b>", None),
        ('%s <a href="%s">itu</a>', '<a href="%s">那个</a>%s', "changed_markup"),
        ("lebar 10 in.", "宽10英寸。", None),
        ("lebar 10 in.", "宽10。", "changed_unit"),
        ("lebar 10 in.", "10 in breit.", None),
        ("ada 10 in total", "共10个", None),
        ("tinggi 5' itu", "高5", "changed_unit"),
        ("pilih 'tabel 5' itu", "选择表格5", None),
        ("pilih <b>tabel</b>", "选择<b>表格</b>", None),
        ("buka (itu)", "打开（那个", "unbalanced_punctuation"),
        ("a) buka", "a）打开", None),
        ("buka", "打开打开打开打开", "repetition"),
        ("buka", "a small lab", None),
        ("ya, ya, ya, ya", "是的，是的，是的，是的", None),
    ],
)
def test_output_check_reports_expected_fault(source, translation, expected):
    checker = OutputChecker("id", "zh")
    kinds = {finding.kind for finding in checker.check_translation(source, translation)}
    assert kinds == ({expected} if expected else set())


def test_literals_are_preserved_for_any_model_output():
    random_generator = random.Random(0)

    def generate_outputs(source):
        tokens = [match[0] for match in ATOM.finditer(source)] + ["文件", "-", "万", "(", "77", "x"]
        return ["".join(random_generator.choices(tokens, k=random_generator.randint(1, 8)))]

    samples = [random_generator.sample(CODE_SAMPLES + QUANTITY_SAMPLES, 2) for _ in range(80)]
    lines = [f"Buka {first} itu tabel {second}." for first, second in samples]
    translations = build_translator(generate_outputs).translate(lines)
    checker = OutputChecker("id", "zh")
    for literals, line, translation in zip(samples, lines, translations, strict=True):
        assert all(literal in translation for literal in literals), (line, translation)
        assert not checker.check_translation(line, translation), (line, translation)


@pytest.mark.parametrize(
    ("line", "replacements", "expected"),
    [
        ("pilih 55 cm", {"cm": "厘米"}, "pilih 55 厘米"),
        ("pilih 55 cm", {"cm": ""}, "pilih 55 cm"),
        ("pilih 1,5 juta", {"juta": "万"}, "pilih 150万"),
        ("pilih 89.108,80", {}, "pilih 89,108.80"),
        ("[X0X]pilih[X8X][X9X]", {"pilih": "选择"}, "[X0X]选择[X8X][X9X]"),
        ("pilih _kuas", {"_": ""}, "pilih _kuas"),
        ("pilih ta\u200cbel", {"tabel": "表格"}, "pilih 表格"),
        ('"pilih tabel', {'"': "", "tabel": "表格"}, '"pilih 表格'),
        ("pilih -v tabel", {"pilih ": "Ebenen-", " tabel": "-Option"}, "Ebenen -v Option"),
        ("pilih 3 tabel", {"pilih ": "ke-", " tabel": "-mal"}, "ke-3-mal"),
        ("pilih kuas/tabel", {"tabel": "表格"}, "pilih kuas/tabel"),
        ("pilih berkas/tabel", {"tabel": "表格"}, "pilih berkas/表格"),
        ("<b>pilih tabel</b>", {"pilih tabel": "选择表格"}, "<b>选择表格</b>"),
        ("pilih ta\xadbel dan ta<wbr>bel", {"tabel": "表格"}, "pilih 表格 dan 表格"),
        ("PILIH TABEL NASA", {"Pilih tabel": "Select table"}, "SELECT TABLE NASA"),
        ("pilih می\u200cخواهم", {"\u200c": ""}, "pilih می\u200cخواهم"),
    ],
)
def test_translation_passes_without_findings(line, replacements, expected):
    assert translate_line(build_replacing_translator(replacements), line) == (expected, [])


def test_capitals_are_kept_for_model_trained_on_capitals():
    pairs = [("PILIH TABEL", "x")]
    translator = build_replacing_translator({"PILIH TABEL": "选择表格"}, pairs=pairs)
    assert translator.translate("PILIH TABEL") == "选择表格"


def test_key_names_follow_lexicon():
    translator = build_replacing_translator({}, tgt_lang="de", lexicon={"ctrl": "strg"})
    assert translate_line(translator, "pilih Ctrl+Shift+S") == ("pilih Strg+Shift+S", [])


def test_key_names_are_learned_from_shortcuts_only():
    pairs = [(f"tekan Ctrl+Shift+{key}", f"Strg+Umschalt+{key} drücken") for key in "AB"]
    translator = build_replacing_translator(
        {}, tgt_lang="de", pairs=TRAINING_PAIRS + pairs, lexicon={"tab": "reiter"}
    )
    assert translator.translate("pilih Ctrl+Shift+Tab") == "pilih Strg+Umschalt+Tab"


def test_best_passing_hypothesis_is_returned():
    translator = build_translator(lambda _: ["打开（文件", "打开文件", "文件"])
    assert translate_line(translator, "buka berkas") == ("打开文件", [])


def test_loop_is_removed_if_every_hypothesis_has_one():
    translator = build_translator(lambda _: ["打开文件文件文件文件"])
    assert translate_line(translator, "buka berkas") == ("打开文件", ["removed_repetition"])


def test_reordered_range_is_translated_in_parts():
    translator = build_translator(lambda source: [" ".join(reversed(source.split()))])
    expected = ("tabel pilih 88 sampai 155.", ["translated_in_parts"])
    assert translate_line(translator, "pilih tabel 88 sampai 155.") == expected


@pytest.mark.parametrize(
    ("line", "tgt_lang", "output", "expected"),
    [
        ("_Buka berkas", "zh", "打开文件", "打开文件(_B)"),
        ("Bu&ka berkas", "zh", "打开文件(&O)...", "打开文件(&K)..."),
        ("Buka ber~kas", "de", "Dokument öffnen", "Do~kument öffnen"),
        ("_Buka berkas", "de", "Datei ö_ffnen", "_Datei öffnen"),
        ("Buka berkas(_U)", "de", "Öffnen", "Ö_ffnen"),
    ],
)
def test_accelerator_follows_target_convention(line, tgt_lang, output, expected):
    translator = build_replacing_translator({"Buka berkas": output}, tgt_lang=tgt_lang)
    assert translate_line(translator, line) == (expected, [])


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (("Sa_ve a Copy...", "_Kopie speichern …"), ("Save a Copy...", "Kopie speichern …")),
        (("Use _dithering", "使用抖动(_D)："), ("Use dithering", "使用抖动：")),
        (("&Drag & Drop", "Ziehen & A&blegen"), ("Drag & Drop", "Ziehen & Ablegen")),
        (("_Add-ons", "Add-_ons"), ("Add-ons", "Add-ons")),
        (("~OK", "~OK"), ("OK", "OK")),
        (("Set user_id", "user_id setzen"), None),
        (("Q&A about _two words_", "F&A zu _zwei Wörtern_"), None),
        (("About ~5 in ~/data", "Etwa ~5 in ~/data"), None),
    ],
)
def test_accelerators_are_removed_from_training_pairs(pair, expected):
    opt = build_translator(None, pairs=[pair]).pipeline.transforms[0].opts
    pipeline = Pipeline(["protect"], opt, training=True)
    source_tokens, target_tokens = next(pipeline.transform_pairs([pair]))
    for tokens, text in zip((source_tokens, target_tokens), expected or pair, strict=True):
        assert re.fullmatch(ATOM.sub(".+", " ".join(tokens)).replace("...", "[.]{3}"), text)


def test_unknown_lowercase_word_has_accelerator_only_with_learned_marker():
    replacements = {"pilih kuas": "选择画笔"}
    pairs = TRAINING_PAIRS + [("_Buka", "打开(_B)")] * 3
    assert build_replacing_translator(replacements).translate("pilih _kuas") == "pilih _kuas"
    translator = build_replacing_translator(replacements, pairs=pairs)
    assert translator.translate("pilih _kuas") == "选择画笔(_K)"


def test_identifier_is_not_taken_for_accelerator():
    translator = build_replacing_translator({}, pairs=[("buka user name username_ username", "x")])
    assert translator.translate("buka user_name") == "buka user_name"


@pytest.mark.parametrize(
    ("term", "expected"),
    [("Pinsel", "Pinselgröße"), ("Größe", "Pinselgröße"), ("Stift", "pilih Stift")],
)
def test_glossary_term_is_forced_only_if_translation_lacks_it(term, expected):
    translator = build_replacing_translator({"pilih tabel": "Pinselgröße"}, tgt_lang="de")
    translator.pipeline.set_glossary(Glossary([("tabel", term)]))
    assert translate_line(translator, "pilih tabel") == (expected, [])


def test_glossary_term_may_replace_literal_and_ignores_apostrophe_variant():
    translator = build_replacing_translator({})
    translator.pipeline.set_glossary(Glossary([("Jum'at", "星期五"), ("mp3", "音频")]))
    assert translate_line(translator, "pilih Jum’at dan mp3") == ("pilih 星期五 dan 音频", [])


def test_journal_keeps_findings():
    findings = (Finding(FindingKind.CHANGED_UNIT, "55 cm"),)
    with open_journal("output.txt", "key") as journal:
        journal.append_chunk([("55 cm",)], [[Hypothesis("55", 0.0, findings=findings)]])
        [[[hypothesis]]] = journal.read_all_chunks()
    assert hypothesis.findings == findings
    assert hypothesis.findings[0].kind is FindingKind.CHANGED_UNIT
