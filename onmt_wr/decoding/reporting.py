"""Logging of translation warnings with their line numbers."""

import logging
from collections import defaultdict
from collections.abc import Iterable

logger = logging.getLogger("onmt")
_MAX_LISTED_NUMBERS = 10


def _format_locations(unit: str, numbers: list[int]) -> str:
    label = unit if len(numbers) == 1 else f"{unit}s"
    listed_numbers = ", ".join(map(str, numbers[:_MAX_LISTED_NUMBERS]))
    omitted_count = len(numbers) - _MAX_LISTED_NUMBERS
    if omitted_count > 0:
        return f"{label} {listed_numbers} and {omitted_count:,} more"
    return f"{label} {listed_numbers}"


def log_line_warnings(
    numbered_warnings: Iterable[tuple[int, Iterable[str]]], unit: str = "Line"
) -> None:
    """Log each distinct warning once, with the numbers of the lines to which it applies.

    Args:
        numbered_warnings: Pairs of a line number and the warnings of that line.
        unit: The singular noun for what the numbers count.
    """
    numbers_by_warning: dict[str, list[int]] = defaultdict(list)
    for number, warnings in numbered_warnings:
        for warning in warnings:
            numbers_by_warning[warning].append(number)
    for warning, numbers in numbers_by_warning.items():
        distinct_numbers = list(dict.fromkeys(numbers))
        logger.warning("%s: %s", _format_locations(unit, distinct_numbers), warning)
