"""Numbers in translation: their contexts and their separators.

The role of a separator is its character and its function: ".###" is a period before a group of
three digits, and "." is a period before decimals. Roles and contexts are stored in model files.
"""

import re
from collections.abc import Iterator

from onmt_wr.transforms.protection.spans import NUMERAL_REGEX, UNSPACED_LETTERS

_NUMERAL_PATTERN = re.compile(NUMERAL_REGEX)
_DIGIT_PATTERN = re.compile(r"\d")
_NEXT_WORD_PATTERN = re.compile(rf" ?(?P<word>[{UNSPACED_LETTERS}]|[^\W\d]+)")
_QUANTITY_PATTERN = re.compile(r"(?:\d{1,3}(?:[.,]\d{3})+|\d+)(?:[.,]\d+)?")
_IP_ADDRESS_PATTERN = re.compile(r"(?:(?:2[0-5]\d|1?\d?\d)(?:\.|$)){4}")
_SEPARATOR_PATTERN = re.compile(r"[.,](?=(?P<digits>\d+))")


def is_single_segment(text: str) -> bool:
    """Return whether `find_segments` yields `text` as one number."""
    return _NUMERAL_PATTERN.fullmatch(text) is not None


def extract_digits(number: str) -> str:
    return "".join(_DIGIT_PATTERN.findall(number))


def get_number_contexts(line: str, start: int, end: int) -> list[str]:
    """Return the features of the number `line[start:end]` that can cause it to be rewritten.

    They are the number itself, its shape (such as "#.###") and the next word (such as "# juta").
    """
    number = line[start:end]
    contexts = [number, _DIGIT_PATTERN.sub("#", number)]
    next_word = _NEXT_WORD_PATTERN.match(line, end)
    if next_word:
        contexts.append(f"# {next_word['word'].casefold()}")
    return contexts


def find_separator_roles(number: str) -> dict[int, str]:
    """Map the index of each separator to its role. Only a quantity has separators."""
    if not _QUANTITY_PATTERN.fullmatch(number) or _IP_ADDRESS_PATTERN.fullmatch(number):
        return {}
    roles = {}
    for separator in _SEPARATOR_PATTERN.finditer(number):
        separates_thousands = len(separator["digits"]) == 3
        roles[separator.start()] = f"{separator[0]}###" if separates_thousands else separator[0]
    return roles


def align_separators(source_number: str, target_number: str) -> Iterator[tuple[str, str]]:
    """Yield the role of each source separator, and the target's text at the same position.

    Both numbers must have the same digits. The text is empty where the target has no separator.
    """
    target_separators = _DIGIT_PATTERN.split(target_number)  # indexed by preceding digit count
    for index, role in find_separator_roles(source_number).items():
        preceding_digit_count = len(extract_digits(source_number[:index]))
        yield role, target_separators[preceding_digit_count]
