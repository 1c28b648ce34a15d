"""Detection of the Unicode script in which a text is written."""

import unicodedata
from collections import Counter
from functools import cache

from onmt_wr.text.markup import mask_markup

# ISO 15924 codes that are not values of the Unicode Script property.
_COMPOSITE_SCRIPT_PATTERNS = {
    "Hans": r"\p{Han}",
    "Hant": r"\p{Han}",
    "Hani": r"\p{Han}",
    "Kore": r"\p{Hangul}",
    "Jpan": r"\p{Han}\p{Hiragana}\p{Katakana}",
}


def get_script_pattern(script_code: str) -> str:
    """Return the contents of a `regex` character class for an ISO 15924 script code."""
    return _COMPOSITE_SCRIPT_PATTERNS.get(script_code, rf"\p{{Script={script_code}}}")


@cache
def get_character_script(character: str) -> str:
    """Return the first word of a letter's Unicode name, such as LATIN or CJK.

    The result is empty for modifier letters and for characters that are not letters.
    """
    base_character = unicodedata.normalize("NFKD", character)[0]
    if not base_character.isalpha() or unicodedata.category(base_character) == "Lm":
        return ""
    return unicodedata.name(base_character, "").partition(" ")[0]


def find_unsupported_script(text: str, supported_scripts: frozenset[str]) -> str | None:
    """Return the display name of the most frequent unsupported script in `text`.

    The result is None if fewer than half of the letters are in unsupported scripts, or if
    `supported_scripts` is empty. Letters in markup and URLs are not counted.
    """
    if not supported_scripts:
        return None
    if text.isascii() and "LATIN" in supported_scripts:
        return None

    letter_counts = Counter(map(get_character_script, mask_markup(text)))
    del letter_counts[""]
    unsupported_counts = Counter(
        {
            script: count
            for script, count in letter_counts.items()
            if script not in supported_scripts
        }
    )
    if not unsupported_counts or 2 * unsupported_counts.total() < letter_counts.total():
        return None

    script, _ = unsupported_counts.most_common(1)[0]
    return "Chinese" if script == "CJK" else script.title()
