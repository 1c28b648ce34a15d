"""`onmt_build_vocab`. Its functions replace those of `onmt.bin.build_vocab`."""

import logging
from argparse import ArgumentParser, Namespace
from importlib import import_module

from onmt_wr.config import adapter
from onmt_wr.config.log import configure_logging
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import Request, parse_arguments, parse_namespace
from onmt_wr.config.schema import DEFAULT_SUBWORDS_SIZE
from onmt_wr.datasets.preparation import FilePreparer
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.errors import exit_on_user_error
from onmt_wr.runs.resolve import resolve_data_plan
from onmt_wr.runs.run_spec import parse_run_spec
from onmt_wr.training.opennmt_loop import write_normalized_copies

logger = logging.getLogger("onmt")


def get_parser() -> ArgumentParser:
    return get_command_options("build_vocab").parser


def run_build_vocab_command(request: Request) -> None:
    plan = resolve_data_plan(parse_run_spec(request, allow_one_side=True))
    opt = adapter.build_data_namespace(plan.settings, plan.corpora)
    corpora = load_training_corpora(plan)
    preparation = FilePreparer(plan.vocabulary, corpora)
    # A subword model may be pretrained, so only both flags together replace it.
    preparation.prepare_transform_models(overwrite=opt.overwrite and opt.learn_subwords)
    if opt.n_src_feats or opt.dump_samples or not corpora:
        logger.info("Running OpenNMT-py's command, for features, samples or a language model")
        write_normalized_copies(opt, corpora)
        opt.learn_subwords = opt.learn_subwords and not corpora
        opt.learn_subwords_size = opt.learn_subwords_size or DEFAULT_SUBWORDS_SIZE
        opt.save_data = opt.save_data or opt.save_model
        upstream_command = import_module("onmt.bin.build_vocab")
        upstream_command.original_build_vocab_main(adapter.serialize_mapping_options(opt))
        return
    max_line_count = opt.n_sample if opt.n_sample > 0 else None
    paths = preparation.prepare_vocabularies(opt.overwrite, max_line_count)
    listing = ", ".join(map(str, paths))
    logger.info("Ready: %s. Existing files are kept, unless -overwrite is set.", listing)


def build_vocab_main(opt: Namespace) -> None:
    """The entry point of OpenNMT-py's Python API."""
    configure_logging({})
    run_build_vocab_command(parse_namespace("build_vocab", opt))


def main() -> None:
    configure_logging({})
    with exit_on_user_error():
        run_build_vocab_command(parse_arguments("build_vocab"))
