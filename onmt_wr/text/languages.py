"""Parsing and comparison of language codes in any common notation."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from onmt_wr.errors import UserError

# Character ranges, for use inside a regular expression's character class.
HAN_CHARACTER_RANGES = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Scripts that have no spaces between words. Japanese is first because it also uses Han.
UNSPACED_SCRIPT_RANGES = {
    "ja": "\u3041-\u3096\u30a1-\u30fa",
    "zh": HAN_CHARACTER_RANGES,
    "th": "\u0e00-\u0e7f",
    "lo": "\u0e80-\u0eff",
    "km": "\u1780-\u17ff",
    "my": "\u1000-\u109f",
    "bo": "\u0f00-\u0fff",
}
_HAN_SCRIPTS = ("Hans", "Hant", "Hani")
_SCRIPT_ALIASES = {"Hang": "Kore"}  # NLLB's kor_Hang is ordinary Korean
_DOTTED_I_LANGUAGES = {"tr", "az"}
# ISO 639-3 assigns these codes to real languages, but users mean "source" and "target".
_SIDE_CODES = {"src", "tgt", "trg"}
# Corpora and models distinguish these languages from their macrolanguages.
_DISTINCT_FROM_MACROLANGUAGE = {"tw", "fat", "mnk"}
_ADDITIONAL_LANGUAGE_NAMES = {"印尼语": "id", "印尼文": "id", "汉语": "zh"}
_UNSPECIFIED_REGION = "XX"  # As in mBART's en_XX.


class _LanguageTag(NamedTuple):
    """The normalized subtags of a language code. An unspecified subtag is empty."""

    language: str
    script: str = ""
    region: str = ""
    variant: str = ""

    @property
    def is_language_only(self) -> bool:
        return not (self.script or self.region or self.variant)


@cache
def _load_language_names() -> Any:
    """Load the trie from language names to codes.

    The library's lookup function is not used, because it also matches a name that is followed by
    other words, such as "English breakfast".
    """
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename("trie/und/name_to_language.marisa"))


def find_code_for_name(name: str) -> str:
    """Return 'de' for 'German', 'Deutsch' or 'Jerman', or '' if `name` is not a language name."""
    from language_data.names import get_trie_value, normalize_name

    language_names = _load_language_names()
    normalized_name = normalize_name(name)
    resembles_code = len(normalized_name) <= 2 and normalized_name.isascii()
    if normalized_name in language_names and not resembles_code:
        return get_trie_value(language_names, normalized_name)
    return _ADDITIONAL_LANGUAGE_NAMES.get(name, "")


@lru_cache(4096)
def _parse_tag(code: str) -> _LanguageTag:
    """Parse a language code or name. Subtags that cannot be parsed become the variant."""
    from langcodes import Language

    language, *subtags = re.split("[-_@]", code.lower().replace("@latin", "-latn"))
    if not re.fullmatch("[a-z]{2,3}", language):
        code_from_name = find_code_for_name(code)
        if not code_from_name:
            return _LanguageTag(language, variant="-".join(subtags))
        language, *subtags = code_from_name.split("-")
    if language in _SIDE_CODES:
        return _LanguageTag(language, variant="-".join(subtags))

    try:
        parsed = Language.get("-".join([language, *subtags]))
    except ValueError:
        return _LanguageTag(_parse_tag(language).language, variant="-".join(subtags))
    if parsed.language not in _DISTINCT_FROM_MACROLANGUAGE:
        parsed = parsed.prefer_macrolanguage()

    variant_subtags = [*(parsed.extlangs or []), *(parsed.variants or [])]
    if parsed.private:
        variant_subtags.append(parsed.private)
    region = parsed.territory or ""
    if region == _UNSPECIFIED_REGION:
        region = ""
    return _LanguageTag(
        language=parsed.language or language,
        script=_SCRIPT_ALIASES.get(parsed.script or "", parsed.script or ""),
        region=region,
        variant="-".join(variant_subtags),
    )


def get_base_language(code: str | None) -> str:
    """Return 'zh' for 'zh_TW', 'zho_Hans' or 'cmn', a private code unchanged, and '' for None."""
    return _parse_tag(code).language if code else ""


def get_region(code: str) -> str:
    """Return 'TW' for 'zh_TW', or '' if `code` has no region."""
    return _parse_tag(code).region


@lru_cache(4096)
def get_script(code: str) -> str:
    """Return the script that `code` states or implies ('Hant' for 'zh_TW'), or '' if unknown."""
    from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

    tag = _parse_tag(code)
    if tag.script:
        return tag.script
    if tag.language == "und":
        return ""
    for key in (f"{tag.language}-{tag.region}", tag.language):
        if key in LIKELY_SUBTAGS:
            return LIKELY_SUBTAGS[key].split("-")[1]
    if MACROLANGUAGES.get(tag.language) == "zh":
        return "Hani"
    return ""


def get_stated_script(code: str) -> str:
    """Return the script that a subtag of `code` selects, or '' if it is only the usual one.

    The result is 'Latn' for 'sr_Latn', 'Hant' for 'zh_TW', and '' for 'sr' and 'sr_RS'.
    """
    script = get_script(code)
    is_usual = script == get_script(get_base_language(code))
    return script if _parse_tag(code).script or not is_usual else ""


def is_chinese(code: str | None) -> bool:
    """Return whether the language is written in Han characters, as zh, yue and lzh are."""
    if not code:
        return False
    return get_script(code) in _HAN_SCRIPTS


def is_same_language(first: str | None, second: str | None) -> bool:
    """Return whether two codes can denote the same language.

    zh_CN matches zho_Hans, but not zh_TW. An unspecified subtag matches any value, so zh matches
    both zh_CN and zh_TW.
    """
    if not first or not second:
        return False
    first_tag = _parse_tag(first)
    second_tag = _parse_tag(second)
    if first_tag.language != second_tag.language:
        return False
    if first_tag.is_language_only or second_tag.is_language_only:
        return True
    return (
        _are_subtags_compatible(get_script(first), get_script(second))
        and _are_subtags_compatible(first_tag.region, second_tag.region)
        and _are_subtags_compatible(first_tag.variant, second_tag.variant)
    )


def _are_subtags_compatible(first: str, second: str) -> bool:
    return not first or not second or first == second


def find_closest_codes(language: str, codes: Iterable[str]) -> list[str]:
    """Return the best matches for `language` among `codes`.

    Equal tags are preferred. A code with subtags (zh_CN) matches a code without subtags (zh)
    only if there is no other match.
    """
    tag = _parse_tag(language)
    matches = [code for code in dict.fromkeys(codes) if is_same_language(language, code)]
    exact_matches = [code for code in matches if _parse_tag(code) == tag]
    if exact_matches:
        return exact_matches
    equally_specific_matches = [
        code for code in matches if _parse_tag(code).is_language_only == tag.is_language_only
    ]
    return equally_specific_matches or matches


def _is_subtag(text: str, require_standard_case: bool) -> bool:
    """Return whether `text` is a script, region or variant subtag.

    With `require_standard_case`, a two-letter region must be in upper case.
    """
    from langcodes import tag_is_valid

    if not re.fullmatch(r"[A-Za-z]{2}|\d{3}|[A-Za-z\d]{4,8}", text):
        return False
    if require_standard_case and len(text) == 2 and not text.isupper():
        return False
    return tag_is_valid(f"und-{text}")


def _find_pair_boundaries(parts: list[str]) -> list[int]:
    """Return each index in `parts` at which the second code of a pair could start."""
    boundaries = list(range(1, len(parts)))
    for require_standard_case in (False, True):
        if len(boundaries) <= 1:
            break
        valid_boundaries = []
        for boundary in boundaries:
            subtags = parts[1:boundary] + parts[boundary + 1 :]
            if all(_is_subtag(subtag, require_standard_case) for subtag in subtags):
                valid_boundaries.append(boundary)
        boundaries = valid_boundaries
    return boundaries


def _is_single_code(parts: list[str]) -> bool:
    """Return whether `parts` is one language and one subtag, such as ['zh', 'CN']."""
    if len(parts) != 2:
        return False
    language, subtag = parts
    if not language.islower() or subtag.islower():
        return False
    return _is_subtag(subtag, require_standard_case=True)


def parse_pair(text: str) -> tuple[str, str]:
    """Split 'en-pt-BR' into ('en', 'pt-BR'). The codes are not normalized."""
    parts = text.split("-")
    if re.fullmatch(r"\w+(-\w+){1,7}", text) and not _is_single_code(parts):
        boundaries = _find_pair_boundaries(parts)
        if len(boundaries) == 1:
            source_code = "-".join(parts[: boundaries[0]])
            target_code = "-".join(parts[boundaries[0] :])
            if source_code.lower() != target_code.lower():
                return source_code, target_code
    raise UserError(f"'{text}' is not a language pair, such as id-zh, en-zh_CN or en-pt_BR")


def to_lower_case(text: str, language: str) -> str:
    """Convert to lower case, with the Turkish and Azerbaijani rule for dotless i."""
    if get_base_language(language) in _DOTTED_I_LANGUAGES:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()  # str.lower would add a combining dot to this i.


def to_upper_case(text: str, language: str) -> str:
    """Convert to upper case, with the Turkish and Azerbaijani rule for dotted İ."""
    if get_base_language(language) in _DOTTED_I_LANGUAGES:
        text = text.replace("i", "İ")
    return text.upper()
