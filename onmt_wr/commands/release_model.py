"""The `onmt_release_model` command. OpenNMT-py's version executes code stored in a checkpoint."""

import argparse
from pathlib import Path

from onmt_wr import checkpoints
from onmt_wr.decoding import ct2
from onmt_wr.errors import UserError, exit_on_user_error, raise_if_errors
from onmt_wr.files import find_overwritten_inputs


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Remove the training state from a checkpoint.")
    parser.add_argument("--model", "-m", required=True, help="The checkpoint to read.")
    parser.add_argument(
        "--output",
        "-o",
        required=True,
        help="The checkpoint to write, or the output directory for --format ctranslate2.",
    )
    parser.add_argument(
        "--format", choices=["pytorch", "ctranslate2"], default="pytorch", help="The output format."
    )
    parser.add_argument(
        "--quantization",
        "-q",
        choices=["int8", "int16", "float16", "int8_float16"],
        help="The weight type for --format ctranslate2.",
    )
    return parser


def main() -> None:
    arguments = _build_parser().parse_args()
    output_path = Path(arguments.output)
    with exit_on_user_error():
        for path in [output_path, *ct2.list_export_files(output_path)]:
            raise_if_errors(find_overwritten_inputs(path, [arguments.model]))
        checkpoint = checkpoints.strip_training_state(checkpoints.load_checkpoint(arguments.model))
        if arguments.format == "pytorch":
            checkpoints.save_checkpoint(checkpoint, arguments.output)
            return

        unsupported_options = ct2.find_unsupported_model_options(checkpoint["opt"])
        if unsupported_options:
            raise UserError(
                f"CTranslate2 cannot run this model: {'; '.join(unsupported_options)}. "
                "Use --format pytorch."
            )
        ct2.export_checkpoint(checkpoint, output_path, arguments.quantization)
