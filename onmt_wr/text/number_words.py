"""The words of a language for numbers, powers of ten and units, from the Unicode CLDR.

All results are casefolded. They are empty for a language that the CLDR does not cover.
"""

from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from babel import Locale, UnknownLocaleError
from babel.numbers import (
    format_compact_decimal,
    get_currency_name,
    get_decimal_symbol,
    get_group_symbol,
)
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from onmt_wr.text.languages import get_base_language, get_region

CLDR_UNITS_BY_SYMBOL = {
    "%": "concentr-percent",
    "‰": "concentr-permille",
    "°": "angle-degree",
    "°C": "temperature-celsius",
    "°F": "temperature-fahrenheit",
    "nm": "length-nanometer",
    "µm": "length-micrometer",
    "μm": "length-micrometer",
    "mm": "length-millimeter",
    "cm": "length-centimeter",
    "m": "length-meter",
    "km": "length-kilometer",
    "in": "length-inch",
    "ft": "length-foot",
    "yd": "length-yard",
    "mi": "length-mile",
    "pt": "length-point",
    "px": "graphics-pixel",
    "dpi": "graphics-dot-per-inch",
    "ppi": "graphics-pixel-per-inch",
    "cm²": "area-square-centimeter",
    "cm³": "volume-cubic-centimeter",
    "m²": "area-square-meter",
    "km²": "area-square-kilometer",
    "m³": "volume-cubic-meter",
    "mL": "volume-milliliter",
    "ml": "volume-milliliter",
    "L": "volume-liter",
    "l": "volume-liter",
    "mg": "mass-milligram",
    "g": "mass-gram",
    "kg": "mass-kilogram",
    "lb": "mass-pound",
    "oz": "mass-ounce",
    "ms": "duration-millisecond",
    "s": "duration-second",
    "min": "duration-minute",
    "h": "duration-hour",
    "km/h": "speed-kilometer-per-hour",
    "m/s": "speed-meter-per-second",
    "mph": "speed-mile-per-hour",
    "kB": "digital-kilobyte",
    "KB": "digital-kilobyte",
    "MB": "digital-megabyte",
    "GB": "digital-gigabyte",
    "TB": "digital-terabyte",
    "Hz": "frequency-hertz",
    "kHz": "frequency-kilohertz",
    "MHz": "frequency-megahertz",
    "GHz": "frequency-gigahertz",
    "V": "electric-volt",
    "mA": "electric-milliampere",
    "hPa": "pressure-hectopascal",
    "kPa": "pressure-kilopascal",
    "kcal": "energy-kilocalorie",
    "MW": "power-megawatt",
    "W": "power-watt",
    "kW": "power-kilowatt",
    "kWh": "energy-kilowatt-hour",
}
_CURRENCY_CODES_BY_SYMBOL = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "Rp": "IDR"}
_CHINESE_PERCENT_PREFIX = "百分之"  # the CLDR has only the sign
_PLURAL_FORM_SAMPLES = (1, 2, 5)
_SCALE_EXPONENTS = range(3, 13)
_MAX_SPELLED_NUMBER = 10**12
_MIN_NAME_WORD_LENGTH = 4  # excludes the "US" of "US dollar"
_COMPACT_NUMBER_PATTERN = regex.compile(r"(?P<digits>\d+)\s*(?P<word>[\p{L}\p{M}]+)")


class NumberSeparators(NamedTuple):
    decimal: str
    group: str  # a space for any kind of space


@cache
def _load_locale(language: str | None) -> Locale | None:
    """Return the locale of the region of `language`, or else of the base language."""
    base_language = get_base_language(language)
    for name in (f"{base_language}_{get_region(language or 'und')}", base_language):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(name, resolve_likely_subtags=False)
    return None


@cache
def get_number_separators(language: str | None) -> NumberSeparators | None:
    """Return the separators that `language` uses with the digits 0 to 9."""
    locale = _load_locale(language)
    if locale is None:
        return None
    return NumberSeparators(get_decimal_symbol(locale), get_group_symbol(locale).strip() or " ")


@cache
def _load_spelling_engine(language: str | None) -> RbnfEngine | None:
    base_language = get_base_language(language)
    if base_language not in RbnfEngine.get_supported_languages():
        return None
    return RbnfEngine.for_language(base_language)


@lru_cache(maxsize=4096)
def spell_number(value: Decimal, language: str | None) -> frozenset[str]:
    """Return the cardinal, ordinal and year spellings of a non-negative integer."""
    engine = _load_spelling_engine(language)
    if engine is None or value > _MAX_SPELLED_NUMBER or value != int(value):
        return frozenset()
    spellings: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
        with suppress(ValueError, RbnfError):  # the language has no rule for this purpose
            spellings.update(engine.format_number(int(value), purpose).text_by_ruleset.values())
    return frozenset(spelling.casefold() for spelling in spellings if spelling)


@cache
def get_scale_words(language: str | None) -> dict[str, int]:
    """Map each word that multiplies a preceding numeral, such as "million", to its factor."""
    locale = _load_locale(language)
    if locale is None:
        return {}
    factors = {}
    for exponent in _SCALE_EXPONENTS:
        for count in _PLURAL_FORM_SAMPLES:
            value = count * 10**exponent
            text = format_compact_decimal(value, format_type="long", locale=locale)
            match = _COMPACT_NUMBER_PATTERN.fullmatch(text)
            if match:
                factors[match["word"].casefold()] = value // int(match["digits"])
    if "万" in factors:  # compact formats omit these, which ordinary text also uses
        factors |= {"千": 10**3, "百万": 10**6, "千万": 10**7}
    return factors


def format_large_number(value: Decimal, language: str | None) -> str:
    """Return the exact `value` with the scale word of `language`, or else in plain digits."""
    locale = _load_locale(language)
    digits = f"{value.normalize():f}"
    if locale is None:
        return digits
    return format_compact_decimal(
        value, format_type="long", locale=locale, fraction_digits=len(digits)
    )


@lru_cache(maxsize=1024)
def get_unit_names(symbol: str, language: str | None) -> frozenset[str]:
    """Return the names of a unit or a currency, and the single words of those names."""
    locale = _load_locale(language)
    if locale is None:
        return frozenset()
    names = set()
    if symbol in CLDR_UNITS_BY_SYMBOL:
        for count in _PLURAL_FORM_SAMPLES:
            text = format_unit(count, CLDR_UNITS_BY_SYMBOL[symbol], "long", locale=locale)
            names.add(regex.sub(r"\d", "", text).strip())
    elif symbol in _CURRENCY_CODES_BY_SYMBOL or symbol in locale.currencies:
        names.add(get_currency_name(_CURRENCY_CODES_BY_SYMBOL.get(symbol, symbol), locale=locale))
    if symbol == "%" and locale.language == "zh":
        names.add(_CHINESE_PERCENT_PREFIX)
    for name in list(names):
        names.update(
            word for word in regex.split("[ -]", name) if len(word) >= _MIN_NAME_WORD_LENGTH
        )
    return frozenset(name.casefold() for name in names if name)
