"""argparse helpers that several subcommands share."""

import argparse
from collections.abc import Callable
from typing import Any

from onmt_wr.errors import UserError
from onmt_wr.text.languages import parse_pair


def parse_pair_argument(text: str) -> tuple[str, str]:
    """Parse an argument such as "id-zh" into a source and a target language code."""
    try:
        return parse_pair(text)
    except UserError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def make_bounded_number_type(
    minimum: float, number_type: Callable[[str], Any] = int
) -> Callable[[str], Any]:
    """Return an argparse type that parses a `number_type` and rejects values below `minimum`."""

    def parse_number(text: str) -> Any:
        try:
            value = number_type(text)
        except ValueError:
            raise argparse.ArgumentTypeError(
                f"invalid {number_type.__name__} value: {text!r}"
            ) from None
        if not value >= minimum:  # negated, so that NaN is rejected too
            raise argparse.ArgumentTypeError(f"must be {minimum} or more, but is {text}")
        return value

    return parse_number


def add_subcommand(
    subparsers: Any, name: str, handler: Callable[[argparse.Namespace], None]
) -> Any:
    """Add a subcommand and return its parser. The docstring of `handler` is the help text."""
    parser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
    parser.set_defaults(run=handler)
    return parser
