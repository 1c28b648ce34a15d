"""Conversion of a `RunConfig` to the `Namespace` of OpenNMT-py's trainer and checkpoints."""

import os
from argparse import Namespace

from onmt.utils.parse import ArgumentParser

from onmt_wr import checkpoints
from onmt_wr.config.adapter import build_data_namespace
from onmt_wr.config.corpora import get_transform_names
from onmt_wr.config.frozen import thaw
from onmt_wr.runs.run_config import RunConfig


def build_training_namespace(config: RunConfig) -> Namespace:
    opt = build_data_namespace(config.settings, config.corpora + config.dev_sets)
    if opt.optim == "muon":
        opt.optim = "adam"  # for the parameters that Muon does not update
    if opt.model_dtype != "fp16":
        opt.model_dtype = "fp32"
    if len(opt.attention_dropout) == 1:
        opt.attention_dropout *= len(opt.dropout_steps)
    if not opt.tensorboard_log_dir:
        opt.tensorboard_log_dir = config.tensorboard_directory
    opt.tensorboard_log_dir_dated = config.tensorboard_directory
    opt.override_opts = True  # the settings already include all that the checkpoint determines
    if config.start.checkpoint:
        opt.train_from = str(config.start.checkpoint.path)
    if config.start.mode == "resume":
        opt.reset_optim = "none"
        opt.update_vocab = False
    ArgumentParser.update_model_opts(opt)
    return opt


def build_checkpoint_namespace(config: RunConfig, **metadata: object) -> Namespace:
    """Return the options to store in a checkpoint. `checkpoint_metadata.py` reads their record."""
    corpus_records = [
        {
            "name": corpus.name,
            "entry": corpus.entry,
            "digest": corpus.digest,
            "size": corpus.pair_count,
            "transforms": get_transform_names(corpus, config.settings),
            "requested_transforms": get_transform_names(corpus, config.spec.settings),
        }
        for corpus in config.corpus_specs
    ]
    file_digests = dict(config.spec.file_digests)
    if config.start.checkpoint and config.start.mode == "resume":
        file_digests.update(config.start.checkpoint.file_digests)  # of files that may be gone
    record = {
        "settings": config.settings,
        "requested": config.spec.settings,
        "corpora": corpus_records,
        "file_digests": file_digests,
        "format": checkpoints.CHECKPOINT_FORMAT,
        "working_folder": os.getcwd(),
    }
    opt = build_training_namespace(config)
    opt.onmt_wr = thaw(record) | metadata
    opt.override_opts = False
    opt.update_vocab = False
    return opt
