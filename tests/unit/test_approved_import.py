"""Import takes only approved text, and counts the rest."""

from pathlib import Path

import pytest
from document_samples import PO_HEADER
from test_import import run_import
from test_xliff_documents import build_xliff_1, build_xliff_2, read_pairs

from onmt_wr.corpora.gettext import read_gettext
from onmt_wr.corpora.memories import read_tmx

CASES = Path(__file__).parents[1] / "cases/import"
PAIR = ("Buka", "打开")
TRADOS = '<sdl:seg-defs><sdl:seg id="1" {}/></sdl:seg-defs>'


def check_result(result, state):
    """`state` is that of the only pair, or None if the pair is approved."""
    assert result.rows == ([] if state else [PAIR])
    assert len(result.entries) == len(result.rows)
    notes = [f"skipped: 1 translation(s) that are not approved ({state}: 1)"] if state else []
    assert result.notes == notes


@pytest.mark.parametrize(
    "unit_attributes, target_attributes, extension, state",
    [
        ("", "", "", None),
        ("", 'state="translated"', "", None),
        ("", 'state="x-approved"', "", None),
        ("", 'state="signed-off" state-qualifier="mt-suggestion"', "", None),
        ("", 'state="needs-review-l10n"', "", "needs-review-l10n"),
        ("", 'state="x-pending"', "", "x-pending"),
        ("", 'state-qualifier="fuzzy-match"', "", "fuzzy-match"),
        ("", 'state="translated" state-qualifier="leveraged-mt"', "", "leveraged-mt"),
        ("", 'state="translated" state-qualifier="rejected-length"', "", "rejected-length"),
        ('approved="no"', 'state="translated"', "", 'approved="no"'),
        ('mq:status="ManuallyConfirmed"', "", "", None),
        ('mq:status="PreTranslated"', "", "", "PreTranslated"),
        ('m:confirmed="2"', "", "", None),
        ('m:confirmed="0"', "", "", "unconfirmed"),
        ("", 'state="new"', TRADOS.format('conf="Translated" origin="mt"'), None),
        ("", "", TRADOS.format('conf="RejectedSignOff"'), "RejectedSignOff"),
        ("", "", TRADOS.format('origin="mt"'), "Unspecified"),
        (
            "",
            "",
            '<v:segment-metadata><v:status translation_status="pending"/></v:segment-metadata>',
            "pending",
        ),
    ],
)
def test_xliff_1_states(unit_attributes, target_attributes, extension, state):
    unit = (
        f"<trans-unit {unit_attributes}><source>Buka</source>"
        f"<target {target_attributes}>打开</target>{extension}</trans-unit>"
    )
    check_result(read_pairs(build_xliff_1(unit)), state)


@pytest.mark.parametrize("state", ["initial", "translated", "reviewed", "final"])
def test_xliff_2_states(state):
    content = "<source>Buka</source><target>打开</target>"
    unit = f'<unit><segment state="{state}">{content}</segment></unit>'
    check_result(read_pairs(build_xliff_2(unit)), state if state == "initial" else None)


def test_trados_state_applies_to_one_sentence():
    markers = '<mrk mtype="seg" mid="1_x0020_a">{}</mrk><mrk mtype="seg" mid="2">{}</mrk>'
    unit = (
        f"<trans-unit><source/><seg-source>{markers.format('Buka', 'Tutup')}</seg-source>"
        f"<target>{markers.format('打开', '错')}</target><sdl:seg-defs>"
        '<sdl:seg id="1 a" conf="Translated"/><sdl:seg id="2" conf="Draft"/></sdl:seg-defs>'
        "</trans-unit>"
    )
    assert read_pairs(build_xliff_1(unit)).rows == [PAIR]


@pytest.mark.parametrize(
    "attributes, properties, state",
    [
        ("", '<prop type="x-ConfirmationLevel">Translated</prop>', None),
        ("", '<prop type="x-ConfirmationLevel">Draft</prop>', "Draft"),
        ("", '<prop type="x-status">needs-review</prop>', "needs-review"),
        ("", '<prop type="x-Origin">MT</prop>', "machine translation"),
        ('creationid="MT!"', "", "machine translation"),
        ('creationid="MT!" changeid="ann"', "", None),
    ],
)
@pytest.mark.parametrize("element", ["<tu>", '<tuv xml:lang="zh">'])
def test_tmx_states(attributes, properties, state, element):
    text = (
        '<tmx><body><tu><tuv xml:lang="id"><seg>Buka</seg></tuv>'
        '<tuv xml:lang="zh"><seg>打开</seg></tuv></tu></body></tmx>'
    )
    Path("in.tmx").write_text(text.replace(element, f"{element[:-1]} {attributes}>{properties}"))
    check_result(read_tmx(Path("in.tmx"), ["id", "zh"]), state)


def test_fuzzy_entries_are_counted_and_credits_are_skipped():
    entries = '#, fuzzy\nmsgid "Buka"\nmsgstr "打开"\nmsgid "translator-credits"\nmsgstr "Ann"\n'
    Path("zh.po").write_text(PO_HEADER + entries)
    check_result(read_gettext([Path("zh.po")], ["en", "zh"]), "fuzzy")


@pytest.mark.parametrize(
    "name, pair, pair_count",
    [
        ("unreviewed.xlf", "id-zh", 1),
        ("comment.po", "en-zh", 1),
        ("hyphens.po", "en-zh", 3),
        ("gb2312.tmx", "id-zh", 2),
    ],
)
def test_case_files(name, pair, pair_count):
    assert len(run_import({name: (CASES / name).read_bytes()}, pair=pair).pairs) == pair_count


def test_error_gives_the_counts_if_nothing_is_approved():
    text = (CASES / "unreviewed.xlf").read_text().replace('"translated"', '"needs-l10n"')
    counts = r"4 translation\(s\) that are not approved \(needs-l10n: 2, needs-adaptation: 1, Draft"
    with pytest.raises(SystemExit, match=f"(?s)no pairs.*{counts}"):
        run_import({"a.xlf": text}, pair="id-zh")


def test_hyphenated_ids_are_keys_if_an_english_catalogue_replaces_them():
    files = {
        "en.po": PO_HEADER + 'msgid "open-file"\nmsgstr "Open it"\n',
        "zh.po": PO_HEADER + 'msgid "open-file"\nmsgstr "打开"\n',
    }
    assert run_import(files).pairs == [("Open it", "打开")]


def test_segment_files_are_read_in_their_declared_encoding():
    template = '<?xml version="1.0" encoding="{}"?>\n<seg id="1">{}</seg>'
    files = {
        "a.en.xml": template.format("UTF-16", "Open").encode("utf-16"),
        "a.zh.xml": template.format("GB2312", "打开镕").encode("gbk"),
    }
    assert run_import(files).pairs == [("Open", "打开镕")]
