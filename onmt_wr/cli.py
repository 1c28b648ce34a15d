"""The `onmt_wr` command, whose subcommands have no counterpart in OpenNMT-py."""

import argparse
from collections.abc import Sequence

from onmt_wr.commands import data, preview, recipes, run, score
from onmt_wr.errors import exit_on_user_error


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "onmt_wr", description="Prepare corpora, run experiments and score translations."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command_module in (data, run, score, preview, recipes):
        command_module.add_subcommands(subparsers)
    arguments = parser.parse_args(argv)
    with exit_on_user_error():
        arguments.run(arguments)
