"""Sample PO, XLIFF and SRT documents, and stub models to translate them with."""

import random

from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.documents.formats import parse_document
from onmt_wr.documents.passages import translate_passages
from onmt_wr.formats.po import parse_po
from onmt_wr.text.markup import MARKUP_PATTERN

PO_HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
PO = (
    PO_HEADER
    + r"""
# A note
#: views.py:10
#, python-format
msgctxt "menu"
msgid "Pengguna %(name)s dihapus."
msgstr ""

msgid ""
"Sim"
"pan"
msgstr "保存"

#, fuzzy
#| msgid "Tutp"
msgid "Tutup"
msgstr "关"

msgid "\n  Baris \"satu\".\n\n\tBaris dua: "
msgstr ""

#~ msgid "Lama"
#~ msgstr ""
"""
)
PLURAL_ENTRY = """
#, c-format
msgid "satu berkas"
msgid_plural "%d berkas"
msgstr[0] ""
msgstr[1] ""
"""

# The language of the format flag, a msgid, and its translation by `uppercase_text`.
FORMAT_STRINGS = [
    ("c", "Ukuran %<PRIu64> bita di %s, 5%% dari % d", "UKURAN %<PRIu64> BITA DI %s, 5%% DARI % d"),
    ("c", "Baris %'*.*f dan %zu", "BARIS %'*.*f DAN %zu"),
    ("python", "Ada %(jumlah baris)d di %(a)r", "ADA %(jumlah baris)d DI %(a)r"),
    ("python-brace", "Nilai {a.b:>{c}} atau {{ {nama}", "NILAI {a.b:>{c}} ATAU {{ {nama}"),
    ("perl-brace", "Buka {berkas} saja", "BUKA {berkas} SAJA"),
    ("csharp", "Harga {0,-8:n2} per {1}", "HARGA {0,-8:n2} PER {1}"),
    ("qt", "Salin %L1 berkas ke %2.", "SALIN %L1 BERKAS KE %2."),
    ("qt-plural", "Ada %Ln berkas", "ADA %Ln BERKAS"),
    ("kde", "Salin %1 ke %2", "SALIN %1 KE %2"),
    ("sh", "Berkas $file tidak di ${dir}.", "BERKAS $file TIDAK DI ${dir}."),
    ("sh", "Simpan di $DIR/data/a.txt.", "SIMPAN DI $DIR/data/a.txt."),
    ("java", "Ada {0, number} di '{x}' Jum''at", "ADA {0, number} DI '{x}' JUM''AT"),
    ("java", "Ada {0,choice,0#nol|1<{0} baris}.", "ADA {0,choice,0#NOL|1<{0} BARIS}."),
    ("java-printf", "Pukul %tH ada %,d%n", "PUKUL %tH ADA %,d%n"),
    ("boost", "Buka %1% dan %|2$+5d| lalu %3$s", "BUKA %1% DAN %|2$+5d| LALU %3$s"),
    ("boost", "Buka %|-5| dan %d", "BUKA %|-5| DAN %d"),
    ("ruby", "Ada %<count>05d di %{dir}s", "ADA %<count>05d DI %{dir}S"),
    ("ruby", "Ada %2$d di %1$-5s", "ADA %2$d DI %1$-5s"),
    ("php", "Nomor %'x10d saja", "NOMOR %'x10d SAJA"),
    ("scheme", "Buka ~a dan ~s~%", "BUKA ~a DAN ~s~%"),
    ("gcc-internal", "Tipe %qs dan %<int%>", "TIPE %qs DAN %<INT%>"),
]

XLIFF_1 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
 <file original="a" source-language="id" target-language="zh" datatype="html"><body>
  <!-- a note -->
  <trans-unit id="1">
   <source>Klik <g id="b">simpan <x id="i"/></g> &amp; <ph id="p">&lt;br&gt;</ph>tutup</source>
   <note>catatan</note>
  </trans-unit>
  <trans-unit id="2"><source>Simpan</source><target>保存</target></trans-unit>
  <group translate="no"><trans-unit id="3"><source>Nama</source></trans-unit></group>
  <trans-unit id="4"><source>Buka</source><target state="new">Buka</target></trans-unit>
  <trans-unit id="5"><source>Ya. Oke.</source><seg-source>SEGMENTS</seg-source></trans-unit>
 </body></file>
</xliff>
"""
SEGMENTS = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
XLIFF_1 = XLIFF_1.replace("SEGMENTS", SEGMENTS.format("Ya.", "Oke."))
XLIFF_2 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="id"><file id="f">
 <unit id="1"><segment><source>Klik <pc id="1">simpan</pc> di <ph id="2"/></source></segment>
  <ignorable><source> </source></ignorable>
  <segment state="final"><source>Ya</source><target>是</target></segment></unit>
 <unit id="2" translate="no"><segment><source>Nama</source></segment></unit>
</file></xliff>
"""

SRT = """7
00:00:01,000 --> 00:00:03,500
Berkas yang sedang Anda cari itu tidak
ditemukan di mana pun juga.

8
00:00:04,000 --> 00:00:06,000 X1:1 X2:2 Y1:3 Y2:4
{\\an8}<i>Simpan perubahan</i>

9
00:00:07,000 --> 00:00:08,000
- Siapa itu
-<i>Saya.</i>

10
00:00:09,000 --> 00:00:10,000
♪ ♪

"""

TEMPLATE_HEADER = (
    PO_HEADER.replace("UTF-8", "CHARSET")
    + '"Language: \\n"\n"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"\n'
)
LATIN_1_PO = (PO_HEADER.replace("UTF-8", "ISO-8859-1") + '\nmsgid "é"\nmsgstr ""\n').encode(
    "latin-1"
)
NOISE_TOKENS = [
    "<",
    "&",
    '"',
    "\\",
    "%",
    "%s",
    "</g>",
    '<x id="1"/>',
    "-->",
    "好",
    " ",
    "\x07",
    "{",
]


def uppercase_text(text):
    """A stub model that preserves all markup."""
    parts = MARKUP_PATTERN.split(text)
    parts[::2] = [part.upper() for part in parts[::2]]
    return "".join(parts)


def drop_markup(text):
    """A stub model that loses all markup."""
    return MARKUP_PATTERN.sub("", text).upper()


def append_percent_sign(text):
    return uppercase_text(text) + " 5%"


def create_noisy_model(seed):
    """Return a stub model that drops and shuffles markup, and adds special characters."""
    generator = random.Random(seed)

    def generate_noise(text):
        tokens = MARKUP_PATTERN.findall(text)[generator.randint(0, 1) :]
        tokens += generator.choices(NOISE_TOKENS, k=generator.randint(0, 4))
        generator.shuffle(tokens)
        return "".join(tokens).strip()

    return generate_noise


def translate_with(model, passages, language=None, memory=None):
    """`memory` is a `TranslationMemory`, whose exact matches are used."""

    def find_exact_match(text, context, plural_form):
        match = memory and memory.find_translation(text, context, plural_form)
        return Hypothesis(match, 0.0, origin=Origin.EXACT) if match else None

    def translate_texts(texts):
        results = map(model, texts)
        return [Hypothesis(item, 0.0) if isinstance(item, str) else item for item in results]

    return translate_passages(passages, translate_texts, find_exact_match, language)


def render_document(document, model=uppercase_text, language="zh", memory=None):
    document.prepare_passages("id", language)
    translations = translate_with(model, document.passages, language, memory)
    return document.render_translations(translations, language).decode()


def translate_document(format_name, content, model=uppercase_text, language="zh", memory=None):
    data = content if isinstance(content, bytes) else content.encode()
    document = parse_document(format_name, data, "file", "utf-8")
    return render_document(document, model, language, memory)


def list_passages(format_name, content):
    """Return the texts that a document has for translation."""
    data = content if isinstance(content, bytes) else content.encode()
    document = parse_document(format_name, data, "file", "utf-8")
    document.prepare_passages("id", "zh")
    return [passage.text for passage in document.passages]


def parse_messages(po_text):
    """Return the messages of a PO file by their msgid."""
    messages = parse_po(po_text.encode(), "file").messages
    return {message.sources[0]: message for message in messages}


def build_po_entry(source, flags):
    flag_line = f"#, {flags}\n" if flags else ""
    return f'\n{flag_line}msgid "{source}"\nmsgstr ""\n'
