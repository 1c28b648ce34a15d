"""Training with OpenNMT-py's loop, for the features that `Trainer` does not implement."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from importlib import import_module

from onmt_wr.config import adapter
from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.files import write_lines
from onmt_wr.runs import namespaces
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.text.lines import TextFile, read_aligned_lines
from onmt_wr.training.builder import build_model_options
from onmt_wr.training.vocabularies import prepare_learned_files
from onmt_wr.transforms.wr import is_strategy_transform

logger = logging.getLogger("onmt")

_SEED_IN_PLACE_OF_ZERO = 2**31 - 1  # OpenNMT-py treats seed 0 as unseeded


def train_with_opennmt(config: RunConfig) -> None:
    reasons = "; ".join(config.opennmt_loop_reasons)
    logger.warning("Training on OpenNMT-py's own loop, which is slower, due to %s", reasons)
    if _has_reached_train_steps(config):
        logger.info("Training has already reached train_steps=%d", config.optimizer.train_steps)
        return
    corpora = load_training_corpora(config)
    if corpora:
        prepare_learned_files(config, corpora)
    opt = namespaces.build_training_namespace(config)
    opt.onmt_wr = build_model_options(config).onmt_wr
    # Word regularization reaches this loop only with n_sample, which writes text without training.
    for options in [vars(opt), *opt.data.values()]:
        options["transforms"] = [
            name for name in options["transforms"] if not is_strategy_transform(name)
        ]
    if corpora:
        dev_corpora = [Corpus(dev_config, config.cache_dir) for dev_config in config.dev_sets]
        write_normalized_copies(opt, corpora + dev_corpora)
        opt.bucket_size = min(opt.bucket_size, sum(corpus.size for corpus in corpora))
    if not opt.seed:
        opt.seed = _SEED_IN_PLACE_OF_ZERO
    import_module("onmt.bin.train").original_train(adapter.serialize_mapping_options(opt))


def write_normalized_copies(opt: Namespace, corpora: Sequence[Corpus]) -> None:
    """Write a normalized, filtered copy of each corpus file, and set its path in `opt.data`."""
    for corpus in corpora:
        entry = opt.data[corpus.name]
        files: dict[str, TextFile] = dict(zip(SIDES, corpus.files, strict=True))
        if entry["path_align"]:
            files["align"] = TextFile(entry["path_align"])
        for column_index, column_name in enumerate(files):
            copy_path = corpus.cache.directory / f"{corpus.digest}.{corpus.name}.{column_name}"
            rows = _read_kept_rows(corpus, list(files.values()))
            write_lines(copy_path, (row[column_index] for row in rows))
            entry[f"path_{column_name}"] = str(copy_path)


def _read_kept_rows(corpus: Corpus, files: list[TextFile]) -> Iterator[Sequence[str]]:
    """Yield the aligned lines of `files`. A blank row is kept only as a separator for `docify`."""
    has_documents = "docify" in corpus.transforms
    for row in read_aligned_lines(files):
        is_document_separator = has_documents and not any(row)
        if is_document_separator or corpus.should_keep_pair(row[:2]):
            yield row


def _has_reached_train_steps(config: RunConfig) -> bool:
    checkpoint = config.start.checkpoint
    if checkpoint is None or config.start.mode != "resume":
        return False
    return 0 < config.optimizer.train_steps <= (checkpoint.optimizer_step or 0)
