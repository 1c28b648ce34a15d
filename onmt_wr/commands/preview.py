"""`onmt_wr preview`."""

from argparse import Namespace
from typing import Any

from onmt_wr.commands.arguments import add_subcommand, make_bounded_number_type
from onmt_wr.errors import UserError

_DEFAULT_STRATEGIES = ("wr_snp", "wr_ssr", "wr_sum")


def print_preview(arguments: Namespace) -> None:
    """Show what word regularization does to sentences, and a word's nearest neighbours."""
    if not arguments.sentences and not arguments.neighbours:
        raise UserError("give sentences, or --neighbours WORD")
    if arguments.rate is not None and arguments.rate > 1:
        raise UserError(f"--rate is {arguments.rate}, and must be between 0 and 1")
    from onmt_wr.experiments.preview import RegularizationPreview

    preview = RegularizationPreview(arguments.model, arguments.seed, arguments.user_modules)
    side = arguments.side
    for sentence in arguments.sentences:
        print(f"{'tokens':8}", *preview.tokenize(sentence, side))
        for name in arguments.strategy or _DEFAULT_STRATEGIES:
            print(f"{name:8}", *preview.perturb_sentence(sentence, side, name, arguments.rate))
        print()
    for word in arguments.neighbours:
        for token, neighbours in preview.find_neighbours(word, side, arguments.k).items():
            listing = ", ".join(f"{neighbour} {cosine:.2f}" for neighbour, cosine in neighbours)
            print(f"{token}: {listing}")


def add_subcommands(commands: Any) -> None:
    parser = add_subcommand(commands, "preview", print_preview)
    parser.add_argument("sentences", nargs="*", help="raw text")
    parser.add_argument("--model", required=True, help="a checkpoint")
    parser.add_argument(
        "--side",
        choices=["src", "tgt"],
        default="src",
        help="the side whose language the text is in",
    )
    parser.add_argument("--strategy", action="append", help="by default, the paper's three")
    parser.add_argument(
        "--rate",
        type=make_bounded_number_type(0, float),
        help="selection probability; by default the checkpoint's",
    )
    parser.add_argument("--neighbours", nargs="+", default=[], metavar="WORD")
    parser.add_argument(
        "-k", type=make_bounded_number_type(1), default=20, help="the number of neighbours"
    )
    parser.add_argument(
        "--user-modules", nargs="+", default=[], help="Python files with custom strategies"
    )
    parser.add_argument("--seed", type=make_bounded_number_type(0), default=1)
