"""The `onmt_wr recipes` subcommand."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from onmt_wr.commands.arguments import add_subcommand
from onmt_wr.files import get_bundled_path, write_atomically


def copy_recipes(arguments: Namespace) -> None:
    """Copy the bundled recipes and experiments into a directory. Existing files are kept."""
    bundled_directory = get_bundled_path("recipes")
    for source_path in sorted(bundled_directory.rglob("*.yaml")):
        output_path = arguments.directory / source_path.relative_to(bundled_directory)
        if output_path.exists():
            print(f"{output_path} (kept)")
            continue
        print(output_path)
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_bytes(source_path.read_bytes())


def add_subcommands(subparsers: Any) -> None:
    parser = add_subcommand(subparsers, "recipes", copy_recipes)
    parser.add_argument(
        "directory",
        type=Path,
        nargs="?",
        default=Path("recipes"),
        help="The output directory (default: %(default)s).",
    )
