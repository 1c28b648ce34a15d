"""Reading and indexing of translation memories, and the lookup of exact and fuzzy matches."""

import gzip
import os
import random
import stat
from dataclasses import replace
from pathlib import Path

import pytest
from test_literals import build_translator

from onmt_wr.config.translation import build_decoding_config
from onmt_wr.corpora.sides import MemoryEntry
from onmt_wr.decoding.engine import Origin
from onmt_wr.errors import UserError
from onmt_wr.memory.adaptation import copy_access_key
from onmt_wr.memory.index import MemoryIndex
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.memory.reading import compute_memory_digest

pytestmark = pytest.mark.usefixtures("memory_cache")
EN_DE = ("en", "de")


def build_memory(*entry_lists):
    indexes = [
        MemoryIndex.from_entries([MemoryEntry(*entry) for entry in entries], "en")
        for entries in entry_lists
    ]
    return TranslationMemory(indexes, EN_DE)


def write_file(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def test_context_selects_translation():
    memory = build_memory(
        [("Open", "Offen", "state"), ("Open", "Öffnen", ""), ("Open", "Auf", "x")]
    )
    assert memory.find_translation("Open", "state") == "Offen"
    assert memory.find_translation("Open", "") == "Öffnen"
    assert memory.find_translation("Open", "unknown") == "Öffnen"
    assert memory.find_translation("Open") == "Öffnen"
    assert memory.find_translation("open") is None


def test_later_memory_wins_unless_its_context_differs():
    first = [("Open", "Offen", "state")]
    assert (
        build_memory(first, [("Open", "Auf", "state")]).find_translation("Open", "state") == "Auf"
    )
    assert build_memory(first, [("Open", "Auf")]).find_translation("Open", "state") == "Auf"
    memory = build_memory(first, [("Open", "Öffnen", "verb")])
    assert memory.find_translation("Open", "state") == "Offen"
    assert memory.find_translation("Open") == "Öffnen"
    assert build_memory([("Open", "Offen"), ("Open", "Auf")]).find_translation("Open") == "Auf"


def test_context_is_found_among_many_equal_sources():
    memory = build_memory([("OK", f"OK {index}", f"unit{index}") for index in range(300)])
    assert memory.find_translation("OK", "unit3") == "OK 3"


def test_plural_message_returns_each_form():
    forms = ("%d файл", "%d файла", "%d файлов")
    memory = build_memory([("%d files", forms[2], "", forms), ("%d files", "Файлов: %d", "")])
    assert [memory.find_translation("%d files", "", index) for index in range(3)] == list(forms)
    assert memory.find_translation("%d files", "") == "Файлов: %d"


@pytest.mark.parametrize(
    ("source", "target", "text", "expected"),
    [
        ("Page 1 of 10", "Von 10 Seite 1", "Page 3 of 12", "Von 12 Seite 3"),
        ("Swap 1 and 2", "1 und 2 tauschen", "Swap 2 and 1", "2 und 1 tauschen"),
        ("Scale 1.5 cm", "Maß 1,5 cm", "Scale 12.75 cm", "Maß 12,75 cm"),
        ("Open a.txt", "a.txt öffnen", "Open /etc/b.conf", "/etc/b.conf öffnen"),
        ("Got %s of %s", "%s von %s", "Got %s of %d", "%s von %d"),
        ("Use <b>it</b> now", "<b>Es</b> nutzen", "Use <i>it</i> now", "<i>Es</i> nutzen"),
        ("Press Ctrl+S", "Strg+S drücken", "Press Ctrl+O", "Strg+O drücken"),
        ("Offset 20", "Versatz 20", "Offset -20", None),
        ("Scale 5 cm", "Maß 5 cm", "Scale 5 mm", None),
        ("Wait 2 days", "Zwei Tage warten", "Wait 3 days", None),
        ("Page 5 of 5", "Von 5 Seite 5", "Page 3 of 5", None),
        ("Copy %1$s to %2$s", "Nach %2$s: %1$s", "Copy %s to %s", None),
    ],
)
def test_match_gets_new_literals_or_is_rejected(source, target, text, expected):
    assert build_memory([(source, target)]).find_translation(text) == expected


def test_number_that_changes_only_target_plural_is_not_substituted():
    memory = TranslationMemory.from_pairs([("Hapus 3 berkas", "Delete 3 files")], ("id", "en"))
    assert memory.find_translation("Hapus 7 berkas") == "Delete 7 files"
    assert memory.find_translation("Hapus 1 berkas") is None


@pytest.mark.parametrize(
    ("source", "target", "text", "expected"),
    [
        ("Stop.\nGo on\n", "Halt.\nWeiter\xa0so\n", "Stop.\nGo on\n", "Halt.\nWeiter\xa0so\n"),
        ("Stop.\nGo on\n", "Halt.\nWeiter\n", "Stop. Go on", "Halt. Weiter"),
        ("Stop. Go on", "Halt. Weiter", " Stop.\n\nGo on\n", " Halt.\n\nWeiter\n"),
        ("Stop. Go on", "Halt. Weiter", "Stop. Go\non", None),
        ("Stop", "Halt\nsofort", "Stop", "Halt\nsofort"),
    ],
)
def test_match_follows_white_space_of_source(source, target, text, expected):
    assert build_memory([(source, target)]).find_translation(text) == expected


def test_fuzzy_matches_are_sorted_and_use_later_translation():
    first = [("Delete the layer", "alt"), ("Delete it", "Löschen"), ("Zoom", "Zoom")]
    memory = build_memory(first, [("Delete the layer", "neu")])
    matches = memory.find_fuzzy_matches("_Delete the layers")
    assert [match.target for match in matches] == ["neu", "Löschen"]
    assert matches[0].similarity == pytest.approx(32 / 33)


def test_fuzzy_matches_cover_word_that_nearest_pairs_lack():
    entries = [(f"Delete the selected {letter * 4}", "x") for letter in "abcdefghijklmnopqrstuvwxy"]
    memory = build_memory([*entries, ("Gradient", "Farbverlauf")])
    matches = memory.find_fuzzy_matches("Delete the selected gradient")
    assert matches[-1].target == "Farbverlauf"


def test_retrieval_finds_source_with_one_changed_word():
    generator = random.Random(1)
    words = ["".join(generator.choices("abcdefghij", k=5)) for _ in range(60)]
    sources = [" ".join(generator.choices(words, k=9)) for _ in range(2000)]
    memory = TranslationMemory.from_pairs([(source, "x") for source in sources], EN_DE)
    for source in generator.sample(sources, 30):
        assert memory.find_fuzzy_matches(f"other{source[5:]}")[0].source == source


def test_paths_can_be_tables_aligned_files_and_corpus_directories():
    write_file("corpus/train.en", "one\ntwo\nthree\n")
    write_file("corpus/train.de", "eins\nx\nx\n")
    write_file("corpus/test.en", "four\n")
    write_file("corpus/test.de", "vier\n")
    write_file("a.de", "zwei\nx\n")
    Path("a.en.gz").write_bytes(gzip.compress(b"two\nthree\n"))
    write_file("b.csv", "\ufeffde;en\r\ndrei;three\r\n")
    memory = TranslationMemory.from_paths(["corpus", "a.de", "a.en.gz", "b.csv"], EN_DE)
    translations = [memory.find_translation(text) for text in ("one", "two", "three", "four")]
    assert translations == ["eins", "zwei", "drei", None]


def test_multilingual_model_uses_only_requested_direction():
    paths = [write_file("a.tsv", "en\tde\nred\trot\n"), write_file("b.tsv", "en\tfr\nred\trouge\n")]
    memory = TranslationMemory.from_paths(paths, EN_DE, [("en", "fr")])
    assert memory.find_translation("red") == "rot"
    with pytest.raises(UserError, match="cannot read memory .*b.tsv as en-de"):
        TranslationMemory.from_paths(paths, EN_DE)


@pytest.mark.parametrize(
    "files",
    [
        {"a.tsv": "red\trot\n"},
        {"a.tsv": "source\ttarget\nred\trot\n"},
        {"a.src": "red\n", "a.tgt": "rot\n"},
        {"app.po": 'msgid "red"\nmsgstr "rot"\n'},
    ],
)
def test_memory_without_languages_is_rejected_only_by_multilingual_model(files):
    paths = [write_file(name, text) for name, text in files.items()]
    assert TranslationMemory.from_paths(paths, EN_DE).find_translation("red") == "rot"
    with pytest.raises(UserError, match="does not name its languages"):
        TranslationMemory.from_paths(paths, EN_DE, [("en", "fr")])


def test_adjacent_text_files_with_tabs_are_separate_memories():
    paths = [write_file("a.txt", "red\trot\n"), write_file("b.txt", "blue\tblau\n")]
    memory = TranslationMemory.from_paths(paths, EN_DE)
    assert [memory.find_translation(text) for text in ("red", "blue")] == ["rot", "blau"]


@pytest.mark.parametrize("text", ["", "en\tde\n"])
def test_file_of_corrections_can_start_empty(text):
    memory = TranslationMemory.from_paths([write_file("a.tsv", text)], EN_DE)
    assert memory.find_translation("red") is None
    assert memory.find_fuzzy_matches("red") == []
    write_file("a.tsv", f"{text}red\trot\n")
    memory.reload_changed_files()
    assert memory.find_translation("red") == "rot"


def test_cache_is_private_and_follows_file_contents(memory_cache, monkeypatch):
    path = write_file("m.tsv", "en\tde\nred\trot\n")
    digest = compute_memory_digest([path])
    TranslationMemory.from_paths([path], EN_DE)
    with monkeypatch.context() as patch:
        patch.delattr("onmt_wr.memory.cache.read_entries")
        assert TranslationMemory.from_paths([path], EN_DE).find_translation("red") == "rot"

    state = os.stat(path)
    write_file(path, "en\tde\nred\tRot\n")
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert TranslationMemory.from_paths([path], EN_DE).find_translation("red") == "Rot"
    assert compute_memory_digest([path]) != digest
    [index_path] = memory_cache.iterdir()
    assert stat.S_IMODE(index_path.stat().st_mode) == 0o600
    assert stat.S_IMODE(memory_cache.stat().st_mode) == 0o700

    index_path.write_bytes(b"corrupt")
    assert TranslationMemory.from_paths([path], EN_DE).find_translation("red") == "Rot"


def test_translator_matches_lines_and_sentences_and_reloads_corrections():
    path = write_file("m.tsv", "id\ten\nBuka berkas.\tOpen the file.\n")
    translator = build_translator(lambda source: ["Model."], tgt_lang="en")
    translator.memory = TranslationMemory.from_paths([path], ("id", "en"))
    translator.splitter = replace(translator.splitter, language="id", max_sentences=1)
    results = translator.translate_n_best(["Buka berkas.", "", "Pilih tabel. Buka berkas."])
    assert [best.text for [best] in results] == ["Open the file.", "", "Model. Open the file."]
    assert results[0][0].origin == Origin.EXACT
    assert results[2][0].origin != Origin.EXACT

    write_file(path, "id\ten\nBuka berkas.\tOpen a file.\n")
    assert translator.translate("Buka berkas.") == "Open a file."
    os.remove(path)
    assert translator.translate("Buka berkas.") == "Open a file."


def test_translator_takes_context_of_each_line():
    translator = build_translator(lambda source: ["Model", "Other"])
    translator.config = build_decoding_config(n_best=2)
    translator.memory = build_memory([("Open", "Offen", "state"), ("Open", "Öffnen", "verb")])
    assert translator.translate(["Open", "Open"], ["state", "verb"]) == ["Offen", "Öffnen"]
    assert len(translator.translate_n_best(["Open"])[0]) == 2
    with pytest.raises(UserError, match="one item for each of 2 lines"):
        translator.translate(["Open", "Open"], ["state"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Save _image as", ("Bild speichern als", True)),
        ("Save image as:", ("Bild speichern _als:", False)),
        ("Wait 3 days", ("Zwei Tage warten", False)),
        ("Then close the window.", ("Dann das Fenster schließen.", True)),
    ],
)
def test_fuzzy_match_is_adapted_to_text(text, expected):
    memory = build_memory(
        [
            ("Save Image _As…", "Bild speichern _als:"),
            ("Wait 2 days", "Zwei Tage warten"),
            ("Pick a tool. Then close the window.", "Werkzeug wählen. Dann das Fenster schließen."),
        ]
    )
    best = memory.find_fuzzy_matches(text)[0]
    assert (best.target, best.has_same_words) == expected


@pytest.mark.parametrize(
    ("translation", "approved_target", "expected"),
    [
        ("_Ebenen löschen", "Ebene lös_chen", "Ebenen lös_chen"),
        ("_Ebenen löschen:", "Alle _löschen", "Ebenen _löschen:"),
        ("_Ebenen löschen", "Ebenen _entfernen", "_Ebenen löschen"),
        ("_Datei a.txt", "Als _txt", "_Datei a.txt"),
        ("打开(_O)", "打开(_K)", "打开(_O)"),
    ],
)
def test_access_key_follows_approved_translation(translation, approved_target, expected):
    assert copy_access_key(translation, approved_target, "_") == expected
