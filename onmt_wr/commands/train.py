"""`onmt_train`. Its functions replace those of `onmt.bin.train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from onmt_wr.config.log import configure_logging
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import Request, parse_arguments, parse_namespace
from onmt_wr.errors import exit_on_user_error
from onmt_wr.signals import exit_on_stop_signals
from onmt_wr.stages.run import run_training
from onmt_wr.time_budget import COMMAND_START_TIME


def get_parser() -> ArgumentParser:
    return get_command_options("train").parser


def run_train_command(request: Request, start_time: float | None = None) -> Path | None:
    configure_logging(request.settings)
    return run_training(request, start_time).model_path


def train(opt: Namespace) -> Path | None:
    """The entry point of OpenNMT-py's Python API."""
    return run_train_command(parse_namespace("train", opt))


def main() -> None:
    configure_logging({})
    with exit_on_user_error(), exit_on_stop_signals():
        run_train_command(parse_arguments("train"), COMMAND_START_TIME)
