"""Translated PO files pass gettext's own checks, and `onmt_translate` writes them."""

import shutil
import subprocess
from pathlib import Path

import pytest
import toy
from document_samples import (
    FORMAT_STRINGS,
    LATIN_1_PO,
    PLURAL_ENTRY,
    PO,
    PO_HEADER,
    TEMPLATE_HEADER,
    append_percent_sign,
    build_po_entry,
    create_noisy_model,
    parse_messages,
    translate_document,
    uppercase_text,
)

from onmt_wr.errors import UserError

requires_msgfmt = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")


def check_with_msgfmt(po_text):
    """Check the file as it is, and as it will be once a reviewer accepts every fuzzy entry."""
    for flags in ([], ["--use-fuzzy"]):
        command = ["msgfmt", "--check", *flags, "-o", "out.mo", "-"]
        subprocess.run(command, input=po_text.encode(), check=True)


@requires_msgfmt
@pytest.mark.parametrize("language", ["zh", "de", "ru", "ar", "tar"])
def test_plural_forms_pass_msgfmt(language):
    check_with_msgfmt(translate_document("po", PO + PLURAL_ENTRY, language=language))


@requires_msgfmt
@pytest.mark.parametrize("content", [TEMPLATE_HEADER + PLURAL_ENTRY, PLURAL_ENTRY, LATIN_1_PO])
def test_completed_header_passes_msgfmt(content):
    check_with_msgfmt(translate_document("po", content))


@requires_msgfmt
def test_corrupt_model_output_passes_msgfmt():
    check_with_msgfmt(translate_document("po", PO + PLURAL_ENTRY, append_percent_sign))
    model = create_noisy_model(seed=1)
    for _ in range(25):
        check_with_msgfmt(translate_document("po", PO + PLURAL_ENTRY, model))


@requires_msgfmt
@pytest.mark.parametrize("language", ["de", "fr"])
def test_every_format_passes_msgfmt(language):
    entries = []
    for index, (format_name, source, _) in enumerate(FORMAT_STRINGS * 4):
        entry = build_po_entry(source, f"{format_name}-format")
        if index // len(FORMAT_STRINGS) % 2:
            entry = entry.replace("msgid", 'msgid "satu"\nmsgid_plural').replace(
                "msgstr", "msgstr[0]"
            )
        entries.append(entry.replace("msgid ", f'msgctxt "{index}"\nmsgid '))
    for model in (uppercase_text, create_noisy_model(seed=2)):
        check_with_msgfmt(translate_document("po", PO_HEADER + "".join(entries), model, language))


def test_command_translates_a_po_file(model, tmp_path):
    (expected,) = toy.run_translate(model, ["saya suka ikan"], tmp_path)
    entries = (
        '\nmsgid "saya suka ikan"\nmsgstr ""\n\n#, c-format\nmsgid "guru %d buku"\nmsgstr ""\n'
    )
    Path("app.po").write_text(PO_HEADER + entries)
    output = "\n".join(toy.run_translate(model, [], tmp_path, "-src", "app.po"))
    if shutil.which("msgfmt"):
        check_with_msgfmt(output)
    messages = parse_messages(output)
    assert messages["saya suka ikan"].translations == (expected,)
    assert "%d" in messages["guru %d buku"].translations[0]

    with pytest.raises(UserError, match="-n_best requires plain text"):
        toy.run_translate(model, [], tmp_path, "-src", "app.po", "-n_best", 2)
    lines = toy.run_translate(model, [], tmp_path, "-src", "app.po", "-src_format", "text")
    assert len(lines) == 10
