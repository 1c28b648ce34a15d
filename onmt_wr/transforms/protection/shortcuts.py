"""The names of the keys in shortcuts, such as "Ctrl" and "Strg"."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import regex

from onmt_wr.transforms.protection.code_tokens import SHORTCUT_PATTERN
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX

_KEY_REGEX = rf"[{SPACED_LETTER_REGEX}\d]++"
_KEY_PATTERN = regex.compile(_KEY_REGEX, regex.V1)
_TARGET_SHORTCUT_PATTERN = regex.compile(rf"(?:{_KEY_REGEX} ?\+ ?){{1,4}}{_KEY_REGEX}", regex.V1)
_MIN_NAME_LENGTH = 3  # a letter or a function key has no translation
_MIN_TRANSLATION_COUNT = 2


def _list_keys(pattern: regex.Pattern[str], line: str) -> list[str]:
    return [key for match in pattern.finditer(line) for key in _KEY_PATTERN.findall(match[0])]


def learn_key_names(sentence_pairs: Iterable[Sequence[str]]) -> dict[str, str]:
    """Map each lowercased key name to its translation, if most shortcuts translate it."""
    counts_by_name: dict[str, Counter[str]] = defaultdict(Counter)
    for source, target in sentence_pairs:
        if "+" not in source:
            continue
        source_keys = _list_keys(SHORTCUT_PATTERN, source)
        target_keys = _list_keys(_TARGET_SHORTCUT_PATTERN, target) if source_keys else []
        if len(source_keys) == len(target_keys):
            for source_key, target_key in zip(source_keys, target_keys, strict=True):
                counts_by_name[source_key.lower()][target_key] += 1

    key_names = {}
    for name, counts in counts_by_name.items():
        translation, count = counts.most_common(1)[0]
        is_majority = count >= _MIN_TRANSLATION_COUNT and 2 * count > counts.total()
        if is_majority and len(name) >= _MIN_NAME_LENGTH and translation.lower() != name:
            key_names[name] = translation
    return key_names


def select_key_names(lexicon: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of a general lexicon that translate one modifier key to another.

    Any other entry may have the word's everyday meaning, as "tab" and "shift" do.
    """
    return {
        word: translation.title()
        for word, translation in lexicon.items()
        if word != translation
        and all(SHORTCUT_PATTERN.fullmatch(f"{name}+A") for name in (word, translation))
    }


def translate_shortcut(code: str, key_names: Mapping[str, str]) -> str:
    """Translate the key names in `code` if it is a shortcut."""
    if not SHORTCUT_PATTERN.fullmatch(code):
        return code
    return _KEY_PATTERN.sub(lambda match: key_names.get(match[0].lower(), match[0]), code)
