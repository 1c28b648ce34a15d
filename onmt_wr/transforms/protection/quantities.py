"""Quantities: numerals with their comparison, sign, scale word and unit."""

import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex

from onmt_wr.text.number_words import CLDR_UNITS_BY_SYMBOL, get_scale_words
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX

CURRENCY_REGEX = (
    rf"(?:(?<!{SPACED_LETTER_REGEX})(?:[A-Z]{{1,2}}\$|Rp|USD|EUR|GBP|IDR|CNY|JPY|CHF)|\p{{Sc}})"
)
_COMPARISON_REGEX = r"(?<![-=<>])(?:[<>!]=|[<>≤≥≠≈±~])"
# After a word, a number or a closing bracket, the character is a hyphen or an operator.
_SIGN_REGEX = rf"(?<!{SPACED_LETTER_REGEX}|[-\d%°)\]])[-−–+]"
_NUMERAL_REGEX = (
    r"\d{1,3}(?:[ '’]\d{3}(?!\d))+(?:[.,]\d+)?"  # 91 784 643
    r"|\d+(?:[.,]\d+)*"
    r"|(?<![^ (=+−-])\.\d+"  # .5
)
_DATA_UNIT_REGEX = "[kKMGT]i?[Bb]/s|[KMGT]iB|[kKMG]bps"
# Feet and inches, or minutes and seconds. A straight mark must not close a quotation.
_PRIME_REGEX = r"""(?<=\d)(?:[′″]|(?<!(?<!\w)'[^']{0,200})''?|(?<!(?<!\w)"[^"]{0,200})")"""
# These are words too, as in "10 in total". Before another word, they need a unit's context.
_WORD_LIKE_UNIT_REGEX = (
    r"(?:in|mi|min) (?!(?:wide|long|high|tall|deep|thick|by|x)\b)[\w\ufffc\p{Pi}\"']"
)
_DIGIT_PATTERN = regex.compile(r"\d")
_MAX_NUMERAL_LENGTH = 28  # the precision of Decimal arithmetic
# Each pattern is one interpretation of the separators. "1.250" matches two of them.
_NUMERAL_FORMATS = (
    regex.compile(r"(?P<integer>\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.(?P<fraction>\d+))?"),
    regex.compile(r"(?P<integer>\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,(?P<fraction>\d+))?"),
)
# Words of ranges and lists. Other words between numbers, as in "5 of 10", permit reordering.
_ORDERING_WORDS = frozenset(
    ["to", "through", "until", "and", "or"]
    + ["sampai", "hingga", "sampai dengan", "ke", "s/d", "dan", "atau"]
    + ["bis", "und", "oder", "tot", "en", "ila", "ile", "ve", "veya"]
    + ["a", "à", "al", "hasta", "até", "y", "e", "et", "o", "ou"]
    + ["до", "по", "и", "или", "到", "至", "和", "或", "から"]
)
_ORDERING_MARKS = frozenset(["", "-", "–", "—", "~", "x", "×"])
_LIST_SEPARATORS = " ,;，；、"


class Quantity(NamedTuple):
    """One number in a line. The text fields are empty if the part is absent."""

    start: int
    end: int
    numeral_start: int
    numeral: str
    comparison: str
    sign: str  # "-" or "+"
    scale: int  # the factor of a word such as "million", or 1
    scale_end: int  # the end of the scale word, or else of the numeral
    unit: str  # the symbol of a unit or a currency

    @property
    def numeral_end(self) -> int:
        return self.numeral_start + len(self.numeral)

    def compute_values(self) -> set[Decimal]:
        """Return the absolute value under each interpretation of the separators."""
        return {value * self.scale for value in parse_numeral(self.numeral)}


def _join_alternatives(texts: Sequence[str]) -> str:
    return "|".join(regex.escape(text) for text in sorted(texts, key=len, reverse=True))


@cache
def _compile_quantity_pattern(language: str | None) -> regex.Pattern[str]:
    scale_words = _join_alternatives(list(get_scale_words(language))) or "(?!)"
    units = _join_alternatives(list(CLDR_UNITS_BY_SYMBOL))
    word_end = rf"(?!(?<={SPACED_LETTER_REGEX}){SPACED_LETTER_REGEX})"
    return regex.compile(
        rf"(?:(?P<comparison>{_COMPARISON_REGEX}) ?)?"
        rf"(?P<sign>{_SIGN_REGEX})?"
        rf"(?:(?P<unit>{CURRENCY_REGEX}|%(?=\d)|[§№])(?:(?<=Rp)\.)? ?(?P<sign>[-−])?)?"
        rf"(?P<numeral>{_NUMERAL_REGEX})"
        # 千米 and 千克 are units, not a scale word and a unit.
        rf"(?: ?(?P<scale>(?i:{scale_words})){word_end}(?!(?<=千)[米克瓦]))?"
        rf"(?: ?(?!(?<=\d)[sh])"  # "1990s" and "10h30" have no unit
        rf"(?!(?<= ){_WORD_LIKE_UNIT_REGEX})"
        rf"(?P<unit>{_DATA_UNIT_REGEX}|{units}|{CURRENCY_REGEX}(?! ?\d)|{_PRIME_REGEX}(?!\p{{Ll}}))"
        rf"{word_end}(?!(?<= %)\d))?",
        regex.V1,
    )


def find_quantities(text: str, language: str | None) -> list[Quantity]:
    """Return the quantities in `text`, whose code and markup must have been masked."""
    if not _DIGIT_PATTERN.search(text):
        return []
    quantities = []
    for match in _compile_quantity_pattern(language).finditer(text):
        scale_word = (match["scale"] or "").casefold()
        quantity = Quantity(
            start=match.start(),
            end=match.end(),
            numeral_start=match.start("numeral"),
            numeral=match["numeral"],
            comparison=match["comparison"] or "",
            sign=regex.sub("[−–]", "-", match["sign"] or ""),
            scale=get_scale_words(language).get(scale_word, 1),
            scale_end=max(match.end("numeral"), match.end("scale")),
            unit=match["unit"] or "",
        )
        quantities.append(quantity)
    return quantities


def parse_numeral(numeral: str) -> set[Decimal]:
    """Return the possible values of `numeral`. There are none for a version such as 1.2.3."""
    if len(numeral) > _MAX_NUMERAL_LENGTH:
        return set()
    characters = [
        str(unicodedata.decimal(character, character))
        for character in numeral
        if character not in " '’"
    ]
    values = set()
    for numeral_format in _NUMERAL_FORMATS:
        match = numeral_format.fullmatch("".join(characters))
        if match:
            integer = regex.sub("[.,]", "", match["integer"])
            values.add(Decimal(f"0{integer}.{match['fraction'] or 0}"))
    return values


def find_ordered_pairs(quantities: Sequence[Quantity], text: str) -> list[tuple[int, int]]:
    """Return the indices of adjacent quantities that belong to one range or list."""
    gaps = [text[first.end : second.start] for first, second in pairwise(quantities)]
    pairs = []
    for index, gap in enumerate(gaps):
        connector = gap.strip(_LIST_SEPARATORS).casefold()
        neighboring_gaps = gaps[max(0, index - 1) : index] + gaps[index + 1 : index + 2]
        if gap == "-" and gap in neighboring_gaps:
            continue  # the fields of a date may be reordered
        if not connector and not _has_list_neighbor(neighboring_gaps):
            continue  # "May 3, 2020" is not a list
        if connector in _ORDERING_MARKS or connector in _ORDERING_WORDS:
            pairs.append((index, index + 1))
    return pairs


def _has_list_neighbor(gaps: Sequence[str]) -> bool:
    connectors = [gap.strip(_LIST_SEPARATORS).casefold() for gap in gaps]
    return any(not connector or connector in _ORDERING_WORDS for connector in connectors)
