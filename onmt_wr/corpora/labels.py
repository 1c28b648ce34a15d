"""The language or side that a column heading or a file name indicates."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from onmt_wr.text.languages import find_code_for_name, get_base_language, get_script

# The sides, as indices into a language pair or a row.
SOURCE = 0
TARGET = 1

_SOURCE_WORDS = ("src", "source", "input", "original", "sumber", "kaynak", "原文")
_TARGET_WORDS = (
    "tgt",
    "trg",
    "target",
    "output",
    "translation",
    "translated",
    "ref",
    "reference",
    "terjemahan",
    "hedef",
    "çeviri",
    "译文",
)
_SIDE_BY_WORD = dict.fromkeys(_SOURCE_WORDS, SOURCE) | dict.fromkeys(_TARGET_WORDS, TARGET)
_LANGUAGE_FIELD_WORDS = {"lang", "language", "locale", "bahasa"}
_GENERIC_WORDS = _LANGUAGE_FIELD_WORDS | {
    "text",
    "txt",
    "sentence",
    "sent",
    "string",
    "segment",
    "term",
    "teks",
    "kalimat",
    "translations",
    "version",
    "column",
    "col",
}
_METADATA_WORDS = {
    "note",
    "comment",
    "context",
    "description",
    "author",
    "url",
    "domain",
    "status",
    "key",
}
_FILE_EXTENSIONS = {"txt", "xml", "sgm", "sgml", "tsv", "csv", "json", "jsonl", "xlsx", "ids"}
_MAX_HEADING_CHARACTERS = 60
_MAX_WORDS_PER_LANGUAGE = 3
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD_SEPARATOR = re.compile(r"[\s_\-./:(),\[\]]+")
_NUMERIC_SUFFIX = re.compile(r"(?<=\D)\d+$")


class Label(NamedTuple):
    """The meaning of a heading or a file name.

    Attributes:
        language: A language code, or "".
        side: `SOURCE` or `TARGET` if a word such as "source" names the role.
        is_generic: Whether it has only typical heading words, as "source text" has.
        is_language_field: Whether the cells are the language codes of `side`, as in "src_lang".
    """

    language: str = ""
    side: int | None = None
    is_generic: bool = False
    is_language_field: bool = False


@lru_cache(4096)
def parse_heading_label(heading: str, languages: tuple[str, ...]) -> Label:
    """Return the label of a heading such as "text_en", "German" or "Source (en-GB)"."""
    for code in languages:
        if code.lower() == heading.lower():
            return Label(code)
    if len(heading) > _MAX_HEADING_CHARACTERS:
        return Label()

    words = _split_words(heading)
    if heading.startswith("translation."):  # in JSON's "translation.en", both sides have it
        words = words[1:]
    side = next((_SIDE_BY_WORD[word] for word in words if word in _SIDE_BY_WORD), None)
    other_words = [
        word for word in words if word not in _SIDE_BY_WORD and word not in _GENERIC_WORDS
    ]
    if other_words and other_words[-1].isdigit() and len(other_words[-1]) < 3:
        other_words.pop()  # a column number; three digits can be a region code
    if other_words:
        language = _parse_language(other_words, languages)
        return Label(language, side) if language else Label()
    return Label(
        side=side,
        is_generic=any(map(str.isalpha, words)),
        is_language_field=side is not None and not _LANGUAGE_FIELD_WORDS.isdisjoint(words),
    )


def parse_file_label(path: Path, languages: tuple[str, ...]) -> Label:
    """Return the label of a path such as news.en-tr.tr, train_en.txt, en/train.txt or train.src."""
    parts = [part for part in path.name.split(".") if part]
    if len(parts) > 1 and parts[-1].lower() in _FILE_EXTENSIONS and parts[-1] not in languages:
        parts.pop()

    suffix = parts[-1]
    suffix_label = parse_heading_label(suffix, languages)
    suffix_mentions = _find_language_mentions(suffix, languages)
    if _is_in_pair(suffix_label.language, languages) and len(suffix_mentions) < 2:
        return suffix_label
    # The suffix names a third language. ".in" is an obsolete code, but usually means input.
    if suffix_label.language and not suffix_mentions and suffix != "in":
        return suffix_label

    for part in reversed(parts):
        mentions = _find_language_mentions(part, languages)
        if len(mentions) == 1:
            return Label(mentions[0])

    directory_name = path.parent.name
    directory_language = parse_heading_label(directory_name, languages).language
    if (
        _is_in_pair(directory_language, languages)
        and len(_find_language_mentions(directory_name, languages)) == 1
    ):
        return Label(directory_language)

    for word in reversed(_split_words(".".join(parts))):
        if word in _SIDE_BY_WORD:
            return Label(side=_SIDE_BY_WORD[word])
    return Label()


def is_metadata_heading(heading: str) -> bool:
    """Return whether `heading` contains a word such as "comment" or "notes"."""
    return any(
        word in _METADATA_WORDS or word.removesuffix("s") in _METADATA_WORDS
        for word in _split_words(heading)
    )


def has_reversed_pair_name(path: Path, languages: Sequence[str]) -> bool:
    """Return whether the file name reverses `languages`, as de-en.tsv does for en-de."""
    mentioned = [get_base_language(code) for code in _find_language_mentions(path.name, languages)]
    reversed_pair = [get_base_language(code) for code in reversed(languages)]
    return len(set(mentioned)) == 2 and mentioned == reversed_pair


def _split_words(text: str) -> list[str]:
    """Return the lowercase words of an identifier or a heading, without numeric suffixes."""
    lowercase_text = _CAMEL_CASE_BOUNDARY.sub(" ", text).lower()
    words = [_NUMERIC_SUFFIX.sub("", word) for word in _WORD_SEPARATOR.split(lowercase_text)]
    return [word for word in words if word]


def _is_in_pair(code: str, languages: Sequence[str]) -> bool:
    return get_base_language(code) in map(get_base_language, languages)


def _parse_language(words: Sequence[str], languages: Sequence[str]) -> str:
    """Return the code that all of `words` together spell or name, or "".

    Most short words are the code or name of some rare language. So a language counts only if it
    is in `languages`, or is widely written: it has a two-letter code and a known script.
    """
    code = find_code_for_name(" ".join(words))
    is_name_in_pair = bool(code) and _is_in_pair(code, languages)
    if re.fullmatch("[a-z]{2,3}", words[0]) and not is_name_in_pair:
        code = _parse_language_tag(words, default=code)
    elif not code and len(words) > 1:
        code = _parse_name_with_region(words)
    if not code:
        return ""
    is_widely_written = len(get_base_language(code)) == 2 and bool(get_script(code))
    return code if is_widely_written or _is_in_pair(code, languages) else ""


def _parse_language_tag(words: Sequence[str], default: str) -> str:
    """Return "eng-latn" for ["eng", "latn"], or `default` if the subtags are not valid."""
    from langcodes import tag_is_valid

    subtags = words[1:]
    if any(subtag.isalpha() and len(subtag) not in (2, 4) for subtag in subtags):
        return ""  # a word that is neither a region nor a script
    if subtags and not tag_is_valid("-".join(["und", *subtags])):
        return default
    return "-".join(words)


def _parse_name_with_region(words: Sequence[str]) -> str:
    """Return the code for the words of "English (US)" or "German de-DE", or ""."""
    from langcodes import tag_is_valid

    code = find_code_for_name(words[0])
    if not code:
        return ""
    subtags = words[1:]
    if get_base_language(subtags[0]) == get_base_language(code):
        subtags = subtags[1:]
    if not subtags:
        return code
    is_region = len(subtags) == 1 and len(subtags[0]) == 2 and tag_is_valid(f"und-{subtags[0]}")
    return f"{code}-{subtags[0]}" if is_region else ""


def _find_language_mentions(text: str, languages: Sequence[str]) -> list[str]:
    """Return the codes of `languages` that occur in `text`, in its order and spelling."""
    words = _split_words(text)
    mentions = []
    start = 0
    while start < len(words):
        # Try the longest span first. If none matches, `end` is left at the next word.
        for end in range(min(start + _MAX_WORDS_PER_LANGUAGE, len(words)), start, -1):
            code = _parse_language(words[start:end], languages)
            # In en-de and en-tr, the second word is the other language and not a region.
            spans_both_languages = any(
                _is_in_pair(word, languages) and get_base_language(word) != get_base_language(code)
                for word in words[start + 1 : end]
            )
            if _is_in_pair(code, languages) and not spans_both_languages:
                mentions.append(code)
                break
        start = end
    return mentions
