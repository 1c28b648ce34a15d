"""Sentence pairs from gettext catalogues, joined on the English message."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from onmt_wr.corpora.labels import parse_file_label
from onmt_wr.corpora.memories import format_unapproved_notes
from onmt_wr.corpora.sides import (
    Candidate,
    MemoryEntry,
    ReadResult,
    are_same_language,
    build_selection_error,
)
from onmt_wr.formats.po import Message, MessageCatalogue, parse_mo, parse_po
from onmt_wr.text.languages import find_closest_codes, get_base_language, is_same_language
from onmt_wr.text.lines import Row, normalize_text

_DEFAULT_TEXT = re.compile(r'Default: "(.*)"', re.DOTALL)  # Plone's comment with a key's English
_SYMBOLIC_KEY = re.compile(r"[a-z\d]+([_.-][a-z\d]+)+")
# An id without "_" can be a word, such as "read-only". It is a key only among many other keys.
_MIN_KEY_COUNT = 20
_MIN_KEY_FRACTION = 0.9


class _Translation(NamedTuple):
    message: Message
    english: tuple[str, ...]  # the singular and any plural; none for a key with no default text

    @property
    def key(self) -> tuple[str, str]:
        return self.message.context, self.message.sources[0]


class _Pair(NamedTuple):
    """The forms of one message in two languages."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]
    message: Message


class GettextFile:
    """A PO or MO file, which is parsed on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _contents(self) -> MessageCatalogue:
        parse = parse_mo if self.path.suffix.lower() == ".mo" else parse_po
        return parse(self.path.read_bytes(), str(self.path))

    def detect_language(self, languages: Sequence[str]) -> str:
        """Return the code in the header, or else in the path: de.po or de/LC_MESSAGES/app.po."""
        if self.path.parent.name == "LC_MESSAGES":
            path_code = self.path.parent.parent.name
        else:
            path_code = parse_file_label(self.path.with_suffix(".txt"), tuple(languages)).language
        header_code = self._contents.header.get("Language", "").split(".")[0].strip()
        if not header_code:
            return path_code
        # The path can be more specific: a header often has zh where the path has zh_TW.
        if header_code == get_base_language(header_code) and is_same_language(
            header_code, path_code
        ):
            return path_code
        return header_code

    def count_fuzzy_messages(self) -> int:
        messages = self._contents.messages
        return sum(1 for message in messages if message.is_fuzzy and any(message.translations))

    def iterate_translations(self) -> Iterator[_Translation]:
        """Yield the messages that are completely translated and not fuzzy."""
        messages = self._contents.messages
        key_count = sum(1 for message in messages if _SYMBOLIC_KEY.fullmatch(message.sources[0]))
        has_only_keys = key_count >= max(_MIN_KEY_COUNT, _MIN_KEY_FRACTION * len(messages))
        for message in messages:
            if not message.is_fuzzy and not message.is_credits and all(message.translations):
                yield _Translation(message, _get_english_forms(message, has_only_keys))


def read_gettext(paths: Sequence[Path], languages: Sequence[str]) -> ReadResult:
    """Select the catalogues of `languages` among `paths`, and join them."""
    codes = {
        catalogue: catalogue.detect_language(languages) for catalogue in map(GettextFile, paths)
    }
    catalogues_by_side = [_select_catalogues(codes, language, languages) for language in languages]
    origins = [_describe_catalogues(catalogues) for catalogues in catalogues_by_side]
    pairs = _join_messages(catalogues_by_side)
    used_catalogues = [catalogue for side in catalogues_by_side for catalogue in side]
    fuzzy_count = sum(catalogue.count_fuzzy_messages() for catalogue in used_catalogues)
    result = ReadResult(
        "gettext catalogues",
        origins,
        rows=list(map(_build_row, pairs)),
        notes=format_unapproved_notes(+Counter(fuzzy=fuzzy_count)),
        entries=[entry for pair in pairs for entry in _build_entries(pair)],
    )
    skipped_count = len(paths) - len(used_catalogues)
    if skipped_count > 0:
        result.notes.append(f"skipped: {skipped_count:,} catalogue(s) of other languages")
    return result


def join_gettext_files(catalogues_by_side: Sequence[Sequence[GettextFile]]) -> list[Row]:
    """Return the pairs of the source and target catalogues. A side with none is English."""
    return list(map(_build_row, _join_messages(catalogues_by_side)))


def _join_messages(catalogues_by_side: Sequence[Sequence[GettextFile]]) -> list[_Pair]:
    source_catalogues, target_catalogues = catalogues_by_side
    sources = _collect_translations(source_catalogues)
    targets = _collect_translations(target_catalogues)
    if not source_catalogues:
        return [_Pair(english, message.translations, message) for message, english in targets]
    if not target_catalogues:
        return [_Pair(message.translations, english, message) for message, english in sources]
    source_messages = {source.key: source.message for source in sources}
    target_messages = {target.key: target.message for target in targets}
    return [
        _Pair(message.translations, target_messages[key].translations, message)
        for key, message in source_messages.items()
        if key in target_messages
    ]


def _build_row(pair: _Pair) -> Row:
    # The last form is the plural in languages with two forms, and the only one in others.
    sides = (pair.sources, pair.targets)
    return tuple(normalize_text(forms[-1]) if forms else "" for forms in sides)


def _build_entries(pair: _Pair) -> list[MemoryEntry]:
    sources, targets, message = pair
    if not sources or not targets:
        return []
    if not message.has_plural:
        return [MemoryEntry(sources[0], targets[0], message.context)]
    return [
        MemoryEntry(sources[0], targets[0], message.context, plural_forms=targets),
        MemoryEntry(sources[-1], targets[-1], message.context, plural_forms=targets),
    ]


def _get_english_forms(message: Message, has_only_keys: bool) -> tuple[str, ...]:
    if message.has_plural:
        return message.sources
    default_text = _DEFAULT_TEXT.search(message.extracted_comment)
    if default_text:
        return (default_text[1],)
    message_id = message.sources[0]
    is_key = _SYMBOLIC_KEY.fullmatch(message_id) and (has_only_keys or "_" in message_id)
    return () if is_key else message.sources


def _collect_translations(catalogues: Sequence[GettextFile]) -> list[_Translation]:
    """Concatenate the catalogues. An MO file is skipped if its PO file, with comments, is given."""
    paths = {catalogue.path for catalogue in catalogues}
    translations: list[_Translation] = []
    for catalogue in sorted(catalogues, key=lambda item: (item.path.suffix, item.path)):
        if catalogue.path.suffix != ".mo" or catalogue.path.with_suffix(".po") not in paths:
            translations += catalogue.iterate_translations()
    return translations


def _select_catalogues(
    codes: dict[GettextFile, str], language: str, languages: Sequence[str]
) -> list[GettextFile]:
    """Return the catalogues of `language`, or none if its text is in the message ids."""
    english_count = [get_base_language(code) for code in languages].count("en")
    is_english = get_base_language(language) == "en"
    matching_codes = find_closest_codes(language, codes.values())
    catalogues = [catalogue for catalogue, code in codes.items() if code in matching_codes]

    if is_english and english_count == 1 and not _uses_symbolic_keys(catalogues):
        return []
    if not is_english and english_count == 1 and list(codes.values()) == [""]:
        return list(codes)  # a single catalogue with no language can only be the other side

    if not are_same_language(matching_codes):
        reason = f"the catalogues have several varieties of '{language}'"
    elif not catalogues and not is_english:
        reason = f"the catalogues have no '{language}'"
    else:
        return catalogues
    candidates = [
        Candidate(str(catalogue.path), code or "no language") for catalogue, code in codes.items()
    ]
    advice = "Name one of these languages in --pair, or correct the `Language:` header."
    raise build_selection_error(reason, candidates, advice)


def _uses_symbolic_keys(catalogues: Sequence[GettextFile]) -> bool:
    """Return whether most message ids are keys, so that English needs its own catalogue."""
    translations = _collect_translations(catalogues)
    key_count = 0
    for message, english in translations:
        # An English catalogue replaces the key "app-title", and repeats the word "read-only".
        is_replaced = english == message.sources and english != message.translations
        if not english or (is_replaced and _SYMBOLIC_KEY.fullmatch(english[0])):
            key_count += 1
    return key_count > len(translations) / 2


def _describe_catalogues(catalogues: Sequence[GettextFile]) -> str:
    if not catalogues:
        return "the message ids"
    if len(catalogues) == 1:
        return str(catalogues[0].path)
    return f"{catalogues[0].path} and {len(catalogues) - 1:,} more"
