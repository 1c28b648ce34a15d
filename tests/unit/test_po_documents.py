"""Translated PO files keep their directives, and mark each translation for its reviewer."""

import logging
from pathlib import Path

import pytest
from document_samples import (
    FORMAT_STRINGS,
    LATIN_1_PO,
    PLURAL_ENTRY,
    PO,
    PO_HEADER,
    TEMPLATE_HEADER,
    append_percent_sign,
    build_po_entry,
    drop_markup,
    parse_messages,
    render_document,
    translate_document,
    uppercase_text,
)

from onmt_wr.corpora.gettext import read_gettext
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.documents.po import PoDocument
from onmt_wr.errors import UserError
from onmt_wr.formats.po import parse_po
from onmt_wr.memory.index import MemoryIndex
from onmt_wr.memory.lookup import TranslationMemory

RUSSIAN_FORMS = ("%d файл", "%d файла", "%d файлов")


def translate_entry(source, flags, model=uppercase_text, memory=None):
    output = translate_document(
        "po", PO_HEADER + build_po_entry(source, flags), model, "de", memory
    )
    return parse_messages(output)[source]


def build_memory(entries):
    Path("ru.po").write_text(PO_HEADER + entries)
    index = MemoryIndex.from_entries(read_gettext([Path("ru.po")], ["en", "ru"]).entries, "en")
    return TranslationMemory([index], ("en", "ru"))


def test_only_empty_entries_change():
    output = translate_document("po", PO)
    messages = parse_messages(output)
    message = messages["Pengguna %(name)s dihapus."]
    assert message.translations == ("PENGGUNA %(name)s DIHAPUS.",)
    assert message.context == "menu"
    assert message.flags == {"fuzzy", "python-format"}
    multiline_message = messages['\n  Baris "satu".\n\n\tBaris dua: ']
    assert multiline_message.translations == ('\n  BARIS "SATU".\n\n\tBARIS DUA: ',)
    for entry_index in (0, 2, 3, 5):
        assert output.split("\n\n")[entry_index] == PO.split("\n\n")[entry_index]
    assert translate_document("po", output) == output


@pytest.mark.parametrize("model", [uppercase_text, drop_markup])
@pytest.mark.parametrize("language, source, expected", FORMAT_STRINGS)
def test_format_flag_selects_the_directives(language, source, expected, model):
    assert translate_entry(source, f"{language}-format", model).translations == (expected,)


@pytest.mark.parametrize("flags", ["", "no-c-format", "qt-format"])
def test_text_is_not_a_directive_without_its_flag(flags):
    assert translate_entry("Naik 5% dari $awal", flags).translations == ("NAIK 5% DARI $AWAL",)


@pytest.mark.parametrize(
    "flags, model_output, expected",
    [
        ("c-format", "50% {a", "50%% {a"),
        ("python-brace-format", "50% {a", "50% {{a"),
        ("java-format", "l'an", "l''an"),
        ("sh-format", "5 $US", "5 US"),
        ("", "50% l'an", "50% l'an"),
    ],
)
def test_model_output_is_escaped(flags, model_output, expected):
    assert translate_entry("teks", flags, lambda _: model_output).translations == (expected,)


def test_extra_percent_sign_does_not_leave_an_entry_empty():
    messages = parse_messages(translate_document("po", PO + PLURAL_ENTRY, append_percent_sign))
    assert all(all(message.translations) for message in messages.values())


def test_text_cannot_extend_a_directive():
    def join_words(text):
        return uppercase_text(text).replace(" ", "")

    assert translate_entry("$dir kosong", "sh-format", join_words).translations == ("$dir KOSONG",)


def test_metavariable_is_protected_as_a_word():
    message = translate_entry(
        "Salin <table> saja", "", lambda text: text.replace("{arg1}", "«{arg1}»")
    )
    assert message.translations == ("Salin «<table>» saja",)


def test_html_code_keeps_the_order_of_its_directive():
    message = translate_entry("<p>Ketik <code>ls %s</code> di %s</p><p>Selesai</p>", "c-format")
    assert message.translations == ("<p>KETIK <code>ls %s</code> DI %s</p><p>SELESAI</p>",)


@pytest.mark.parametrize(
    "language, forms",
    [("zh", "n"), ("de", "1n"), ("ru", "nnn"), ("ar", "n1nnnn"), ("tar", "1n")],
)
def test_plural_forms_follow_the_target_language(language, forms):
    output = translate_document("po", PO_HEADER + PLURAL_ENTRY, language=language)
    expected = tuple("SATU BERKAS" if form == "1" else "%d BERKAS" for form in forms)
    assert parse_messages(output)["satu berkas"].translations == expected


def test_only_empty_plural_forms_are_filled():
    entry = PLURAL_ENTRY.replace('msgstr[0] ""', 'msgstr[0] "eine Datei"')
    message = parse_messages(translate_document("po", entry, language="de"))["satu berkas"]
    assert message.translations == ("eine Datei", "%d BERKAS")
    assert message.is_fuzzy


def test_translator_credits_are_skipped():
    text = PO_HEADER + build_po_entry("translator-credits", "")
    assert translate_document("po", text) == text


def test_template_header_is_completed():
    output = translate_document("po", TEMPLATE_HEADER + PLURAL_ENTRY)
    assert "CHARSET" not in output
    assert parse_po(output.encode(), "file").header == {
        "Content-Type": "text/plain; charset=UTF-8",
        "Language": "zh",
        "Plural-Forms": "nplurals=1; plural=0;",
    }


def test_declared_charset_is_decoded():
    assert parse_messages(translate_document("po", LATIN_1_PO))["é"].translations == ("É",)


@pytest.mark.parametrize("text", [PO + "\nnot an entry\n", "just text\n"])
def test_invalid_file_is_rejected(text):
    with pytest.raises(UserError, match="not a valid PO file"):
        translate_document("po", text)


def test_exact_matches_are_selected_by_context_and_are_not_fuzzy():
    memory = build_memory(
        'msgctxt "verb"\nmsgid "Open"\nmsgstr "Открыть"\n'
        'msgctxt "state"\nmsgid "Open"\nmsgstr "Открыто"\n'
    )
    text = PO_HEADER + '\n#, fuzzy\nmsgctxt "verb"\nmsgid "Open"\nmsgstr ""\n'
    assert translate_document("po", text, memory=memory) == PO_HEADER + (
        '\n#. onmt_wr: origin=exact\nmsgctxt "verb"\nmsgid "Open"\nmsgstr "Открыть"\n'
    )


def test_exact_match_has_every_plural_form():
    sources = '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\n'
    forms = "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(RUSSIAN_FORMS))
    memory = build_memory(sources + forms)
    output = translate_document("po", sources + 'msgstr[0] ""\n', language="ru", memory=memory)
    assert parse_messages(output)["%d file"].translations == RUSSIAN_FORMS
    assert "fuzzy" not in output


@pytest.mark.parametrize(
    "approved, is_used",
    [("%2$d из %1$s", True), ("%s из %i", True), ("%d из %s", False), ("%s: 5%", False)],
)
def test_exact_match_must_be_a_valid_format_string(approved, is_used):
    memory = build_memory(f'msgid "%s of %d"\nmsgstr "{approved}"\n')
    message = translate_entry("%s of %d", "c-format", memory=memory)
    assert message.translations == (approved if is_used else "%s OF %d",)


def test_fuzzy_entries_are_counted_and_can_be_retranslated(caplog):
    def translate_with_finding(text):
        findings = (Finding(FindingKind.CHANGED_NUMBER, "3"),)
        return Hypothesis(
            "新", 0.0, False, None, ("check it.",), findings, Origin.FUZZY, 0.314, 0.9
        )

    caplog.set_level(logging.INFO, "onmt")
    first_output = translate_document("po", PO)
    assert "file has 1 fuzzy entries, which are kept" in caplog.text
    document = PoDocument(first_output.encode(), "file", "utf-8", retranslate_fuzzy=True)
    output = render_document(document, translate_with_finding)
    assert "file has 3 fuzzy entries, which are translated again" in caplog.text
    assert output.split("\n\n")[3] == (
        "#. onmt_wr: origin=fuzzy confidence=0.31 similarity=0.90 findings=changed_number\n"
        '#. onmt_wr: check it.\n#, fuzzy\nmsgid "Tutup"\nmsgstr "新"'
    )
    assert output.count("origin=") == 3
    assert "# A note\n" in output


def test_output_lines_are_those_of_msgstr():
    document = PoDocument((PLURAL_ENTRY + "\n" + PO).encode(), "file", "utf-8")
    output = render_document(document, language="de")
    lines = output.split("\n")
    assert [lines[number - 1] for number in document.find_output_lines(output.encode())] == [
        'msgstr[0] "SATU BERKAS"',
        'msgstr[1] "%d BERKAS"',
        'msgstr "PENGGUNA %(name)s DIHAPUS."',
        'msgstr ""',  # the first line of a string that has several
    ]
