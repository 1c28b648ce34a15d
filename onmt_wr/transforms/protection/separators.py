"""Converting the separators of a number from the source's locale to the target's."""

from collections.abc import Mapping
from dataclasses import dataclass

import regex

from onmt_wr.text.number_words import NumberSeparators, get_number_separators
from onmt_wr.transforms.protection.numbers import find_separator_roles
from onmt_wr.transforms.protection.quantities import Quantity, find_quantities
from onmt_wr.transforms.protection.spans import Replacement, apply_replacements

# What follows "1,2" in a list such as "1,2 and 3".
_LIST_CONTINUATION_PATTERN = regex.compile(r"(?:,| \p{L}{1,4}) \d++(?![.,]\d)")
# These match backwards from a version or a section number: "version 0.9" and "Python 3.11".
_LABEL_PATTERN = regex.compile(
    r"(?ri)(?:\b(?:v|ver|versions?|release|sections?|chapter|clause|figure|table|step|rule)\.?"
    r"|版本|第) ?"
)
_NAME_PATTERN = regex.compile(r"(?r)\p{Lu}[\w+#]{0,30} ")
_HEADING_PATTERN = regex.compile(r"[#\s]*+\d+\.\d+\.? \p{Lu}")


def _conforms_to_locale(numeral: str, separators: NumberSeparators) -> bool:
    group = regex.escape(separators.group)
    decimal = regex.escape(separators.decimal)
    integer = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    return regex.fullmatch(rf"(?:{integer})(?:{decimal}\d+)?", numeral) is not None


def _may_be_other_notation(line: str, quantity: Quantity) -> bool:
    """Return whether a numeral with one separator may be a list, a version or a section number."""
    if quantity.sign or quantity.comparison or quantity.scale != 1:
        return False
    if quantity.unit:
        return quantity.unit == "§"
    if "," in quantity.numeral:
        return _LIST_CONTINUATION_PATTERN.match(line, quantity.end) is not None
    if regex.fullmatch(r"[1-9]\d*\.\d{3}", quantity.numeral):
        return False
    if _LABEL_PATTERN.match(line, 0, quantity.start):
        return True
    heading = _HEADING_PATTERN.match(line)
    if heading and quantity.start < heading.end():
        return True
    return quantity.numeral[0] != "0" and bool(_NAME_PATTERN.match(line, 0, quantity.start))


@dataclass(frozen=True)
class SeparatorConverter:
    """Converts all separators of a number, or none.

    Attributes:
        learned_translations: What the training text writes for each role of a separator.
    """

    src_lang: str | None
    tgt_lang: str | None
    learned_translations: Mapping[str, str]

    def convert_numerals(self, text: str) -> str:
        """Convert each numeral in `text`, which has no code."""
        replacements = [
            Replacement(item.numeral_start, item.numeral_end, self.convert_numeral(text, item))
            for item in find_quantities(text, self.src_lang)
        ]
        return apply_replacements(text, replacements)

    def convert_numeral(self, line: str, quantity: Quantity) -> str:
        """Return the numeral of `quantity` in the target's notation, unless it is ambiguous."""
        numeral = quantity.numeral
        source = get_number_separators(self.src_lang)
        target = get_number_separators(self.tgt_lang)
        if source is None or target is None or not _conforms_to_locale(numeral, source):
            return numeral
        # There are no roles in an IP address, or in digit groups that may be a telephone number.
        roles = list(find_separator_roles(numeral.replace(" ", "")).values())
        if not roles:
            return numeral
        if len(roles) == 1:
            # A corpus that copies such numbers does not follow the locale on one of its sides.
            is_copied = self.learned_translations.get(roles[0]) == roles[0][0]
            if is_copied or _may_be_other_notation(line, quantity):
                return numeral
        return numeral.translate(
            str.maketrans({source.decimal: target.decimal, source.group: target.group})
        )
