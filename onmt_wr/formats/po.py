"""Parsers for gettext's PO and MO files, built on Translate Toolkit.

Translate Toolkit keeps the lines of each PO entry, so unchanged entries are written back as they
were read. It is slow to import, so it is imported on first use.
"""

import codecs
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.po_syntax import normalize_po_syntax
from onmt_wr.text.lines import decode_lines

_CHARSET_PATTERN = r"(?i)(Content-Type:[^\n]*charset=)([\w.:-]+)"
_CREDITS_IDS = ("translator-credits", "translator_credits")
_CREDITS_CONTEXTS = ("NAME OF TRANSLATORS", "EMAIL OF TRANSLATORS")
_COMMENT_PREFIX = "#. onmt_wr: "
_MO_REVISION_OFFSET = 4
_MO_REVISION_BYTES = 4


@dataclass(frozen=True)
class Message:
    """A catalogue entry that is neither the header nor obsolete.

    Attributes:
        unit_index: The position among all entries of the file.
        context: The `msgctxt`, or "".
        sources: The `msgid`, followed by the `msgid_plural` if there is one.
        translations: The `msgstr`, or one string for each plural form.
        flags: Such as "fuzzy" and "c-format".
        extracted_comment: The `#.` comment lines.
        line_number: The entry's first line, or 0 in an MO file.
    """

    unit_index: int
    context: str
    sources: tuple[str, ...]
    translations: tuple[str, ...]
    flags: frozenset[str] = frozenset()
    extracted_comment: str = ""
    line_number: int = 0

    @property
    def has_plural(self) -> bool:
        return len(self.sources) > 1

    @property
    def is_fuzzy(self) -> bool:
        return "fuzzy" in self.flags

    @property
    def is_credits(self) -> bool:
        """Whether its translation lists the translators, by GNOME's or KDE's convention."""
        return self.sources[0] in _CREDITS_IDS or self.context in _CREDITS_CONTEXTS


@dataclass
class MessageCatalogue:
    """The header fields and the messages of a PO or MO file."""

    header: dict[str, str]
    messages: list[Message]


class PoFile(MessageCatalogue):
    """A catalogue that can be edited and written back. `messages` keeps the values as parsed."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._units = list(store.units)  # a copy, as inserting a header would shift the indices
        messages = [
            _convert_po_unit(unit, index)
            for index, unit in enumerate(self._units)
            if unit.istranslatable()
        ]
        super().__init__(dict(store.parseheader()), messages)

    def set_translation(
        self, message: Message, translations: Sequence[str], is_fuzzy: bool, comments: Sequence[str]
    ) -> None:
        """Set the translation of each plural form, or the only one.

        `comments` replace those of an earlier call. They are extracted comments, because
        `msgmerge` would copy translator comments to the other entries that it fills from this one.
        """
        unit = self._units[message.unit_index]
        unit.target = list(translations)
        flags = [flag for flag in _list_flags(unit) if flag != "fuzzy"]
        if is_fuzzy:
            flags.insert(0, "fuzzy")  # gettext's order
        unit.typecomments = [f"#, {', '.join(flags)}\n"] if flags else []
        unit.automaticcomments = [
            *(line for line in unit.automaticcomments if not line.startswith(_COMMENT_PREFIX)),
            *(f"{_COMMENT_PREFIX}{comment}\n" for comment in comments),
        ]
        # These `#|` lines have the source of the translation that has been replaced.
        unit.prev_msgctxt = []
        unit.prev_msgid = []
        unit.prev_msgid_plural = []

    def set_header_field(self, key: str, value: str) -> None:
        """Set one field, and create the header if there is none."""
        header_unit = self._store.header()
        if header_unit is None:
            header_unit = self._store.UnitClass("")
            header_unit.target = "MIME-Version: 1.0\n"
            self._store.units.insert(0, header_unit)
        other_fields = re.sub(f"(?m)^{key}:.*\n?", "", header_unit.target)
        header_unit.target = f"{other_fields.rstrip()}\n{key}: {value}\n".lstrip()
        self.header[key] = value

    def find_translation_lines(self) -> dict[int, list[int]]:
        """Return the lines that start with `msgstr` in the result of `serialize`, by unit index."""
        lines_by_unit = {}
        first_line = 1
        for unit in self._store.units:
            lines = str(unit).split("\n")  # the last is the blank line between two entries
            lines_by_unit[id(unit)] = [
                number for number, line in enumerate(lines, first_line) if line.startswith("msgstr")
            ]
            first_line += len(lines)
        return {index: lines_by_unit[id(unit)] for index, unit in enumerate(self._units)}

    def serialize(self) -> str:
        """Return the PO text, for encoding as UTF-8."""
        return bytes(self._store).decode()


def parse_po(
    data: bytes, name: str, encoding: str = "utf-8", encoding_option: str | None = None
) -> PoFile:
    """Parse a PO or POT file.

    The header's charset applies unless `encoding` is set to something other than "utf-8".
    `name` and `encoding_option` are used in error messages.
    """
    from translate.storage import pypo

    if encoding == "utf-8":
        encoding = _detect_encoding(data)
    text = "".join(decode_lines(io.BytesIO(data), name, encoding, encoding_option))
    text = normalize_po_syntax(_declare_utf8(text), name)
    try:
        store = pypo.pofile.parsestring(text.encode())
    except ValueError as error:
        raise ReadError(f"{name} is not a valid PO file: {error}") from None
    for unit in store.units:
        _repair_unit(unit)
    _move_header_first(store.units)
    return PoFile(store)


def parse_mo(data: bytes, name: str) -> MessageCatalogue:
    """Parse a compiled catalogue. `name` is used in error messages."""
    from translate.storage import base, mo

    # Revision 1 only adds a table of system-dependent strings, but Translate Toolkit rejects it.
    revision_end = _MO_REVISION_OFFSET + _MO_REVISION_BYTES
    data = data[:_MO_REVISION_OFFSET] + bytes(_MO_REVISION_BYTES) + data[revision_end:]
    try:
        store = mo.mofile.parsestring(data)
    except (ValueError, base.ParseError) as error:
        raise ReadError(f"{name} is not a valid MO file: {error}") from None
    messages = [
        Message(index, unit.getcontext(), _get_strings(unit.source), _get_strings(unit.target))
        for index, unit in enumerate(store.units)
        if unit.istranslatable()
    ]
    return MessageCatalogue(dict(store.parseheader()), messages)


def _detect_encoding(data: bytes) -> str:
    """Return the header's charset, or "utf-8" if it is missing, unknown or a placeholder."""
    declaration = re.search(_CHARSET_PATTERN.encode(), data)
    if declaration is None:
        return "utf-8"
    charset = declaration[2].decode()
    try:
        codecs.lookup(charset)
    except LookupError:
        return "utf-8"
    return charset


def _declare_utf8(text: str) -> str:
    declaration = re.search(_CHARSET_PATTERN, text)
    if declaration is None or declaration[2].upper() == "UTF-8":
        return text
    return f"{text[: declaration.start(2)]}UTF-8{text[declaration.end(2) :]}"


def _repair_unit(unit: Any) -> None:
    """Correct the layouts that Translate Toolkit misreads."""
    # A KDE 3 context comment starts with "_:" and ends with a line break. Without one it is text.
    if unit.msgidcomments and "\\n" not in unit.msgidcomments[-1]:
        unit.msgid += unit.msgidcomments
        unit.msgidcomments = []
    # The header is not recognized if its empty `msgid` has several lines.
    if set(unit.msgid) == {'""'}:
        unit.msgid = ['""']
    # Plural forms are returned in file order, whatever their indices are.
    if isinstance(unit.msgstr, dict) and list(unit.msgstr) != sorted(unit.msgstr):
        text_by_index = dict(zip(unit.msgstr, _get_strings(unit.target), strict=True))
        unit.target = [text_by_index[index] for index in sorted(text_by_index)]


def _move_header_first(units: list[Any]) -> None:
    """gettext accepts the header at any position, and Translate Toolkit only at the first."""
    for index, unit in enumerate(units):
        if unit.isheader() and not unit.isobsolete():
            units.insert(0, units.pop(index))
            return


def _convert_po_unit(unit: Any, unit_index: int) -> Message:
    return Message(
        unit_index=unit_index,
        context=unit.getcontext(),
        sources=_get_strings(unit.source),
        translations=_get_strings(unit.target),
        flags=frozenset(_list_flags(unit)),
        extracted_comment=unit.getnotes("developer"),
        line_number=unit.line_number,
    )


def _list_flags(unit: Any) -> list[str]:
    """Flags are separated by commas or spaces, but "range: 1..9" is one flag."""
    return re.findall(r"(?:range:\s*)?[^\s,]+", " ".join(line[2:] for line in unit.typecomments))


def _get_strings(value: Any) -> tuple[str, ...]:
    """Return the forms of Translate Toolkit's `multistring`, or a plain string as one form."""
    return tuple(map(str, getattr(value, "strings", [value])))
