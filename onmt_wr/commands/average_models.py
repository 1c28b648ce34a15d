"""The `onmt_average_models` command. OpenNMT-py's version executes code stored in a checkpoint."""

import argparse
from collections.abc import Sequence

from onmt_wr import checkpoints
from onmt_wr.errors import exit_on_user_error, raise_if_errors
from onmt_wr.files import find_overwritten_inputs


def average_models(model_files: Sequence[str], fp32: bool = False) -> checkpoints.Checkpoint:
    """Return a checkpoint with the mean weights of `model_files`, in fp32 if `fp32` is set."""
    checkpoint = checkpoints.average_checkpoints(model_files)
    if fp32:
        for key in ("model", "generator"):
            checkpoint[key] = {name: weight.float() for name, weight in checkpoint[key].items()}
    return checkpoint


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Average the weights of checkpoints of one model.")
    parser.add_argument(
        "-models", "-m", nargs="+", required=True, help="The checkpoints to average."
    )
    parser.add_argument("-output", "-o", required=True, help="The checkpoint to write.")
    parser.add_argument("-fp32", "-f", action="store_true", help="Store the weights in fp32.")
    return parser


def main() -> None:
    arguments = _build_parser().parse_args()
    with exit_on_user_error():
        raise_if_errors(find_overwritten_inputs(arguments.output, arguments.models))
        checkpoint = average_models(arguments.models, arguments.fp32)
        checkpoints.save_checkpoint(checkpoint, arguments.output)
