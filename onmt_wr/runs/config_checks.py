"""Detection of contradictory and unused settings in a `RunConfig`, before any work starts."""

from argparse import Namespace
from collections.abc import Iterator

import torch
from onmt.utils.parse import ArgumentParser

from onmt_wr.config import checks, schema, support
from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.frozen import thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.rules import AUTO
from onmt_wr.runs.namespaces import build_training_namespace
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.transforms.options import get_option_defaults
from onmt_wr.transforms.tags import LANGUAGE_TAG
from onmt_wr.transforms.wr import WR_ALIGNED

# Only these upstream transforms read their options from the entry of a corpus.
_PER_CORPUS_UPSTREAM_TRANSFORMS = ("prefix", "suffix", "normalize", "clean")


def _find_device_errors(config: RunConfig) -> Iterator[str]:
    devices = config.devices
    supports_cpus = devices.gpu_backend == "gloo" or torch.distributed.is_torchelastic_launched()
    if devices.world_size > 1 and not devices.gpu_ranks and not supports_cpus:
        yield (
            f"world_size {devices.world_size} needs gpu_ranks, "
            "or gpu_backend: gloo for CPU processes"
        )


def _find_validation_errors(config: RunConfig) -> Iterator[str]:
    validation = config.validation
    for key in ("early_stopping", "plateau_patience"):
        if config.settings[key] and not config.dev_sets:
            yield f"{key} needs a dev set: dev files in `corpus`, or `valid` in `data`"
    if config.dev_sets and validation.fit_length and not validation.valid_metrics:
        yield "fit_length needs one of valid_metrics, such as BLEU"
    if validation.scoring_debug and not validation.dump_preds:
        yield "scoring_debug needs dump_preds, the directory for its translations"
    if validation.plateau_stop and not validation.plateau_patience:
        yield "plateau_stop needs plateau_patience"


def _lacks_subword_type(corpus: CorpusConfig, config: RunConfig) -> bool:
    """Return whether onmt_tokenize would ignore the subword size, or not split lines at all."""
    if "onmt_tokenize" not in corpus.transforms:
        return False
    for side in schema.SIDES:
        if f"{side}_subword_type" in corpus.explicit_keys:
            return False
    modes = {corpus.options[f"{side}_onmttok_kwargs"]["mode"] for side in schema.SIDES}
    is_new_model = config.start.checkpoint is None
    return is_new_model and (modes == {"none"} or "learn_subwords_size" in config.spec.settings)


def _find_transform_errors(config: RunConfig) -> Iterator[str]:
    for corpus in config.corpora:
        names = corpus.transforms
        if "protect" not in names:
            continue
        index = names.index("protect")
        precedes_lossless = names[index + 1 : index + 2] == ("lossless",)
        follows_affix = "prefix" in names[:index] or "suffix" in names[:index]
        if follows_affix or not precedes_lossless:
            yield "the transform protect must come directly before lossless, and before prefix"
    for corpus in config.corpora + config.dev_sets:
        if _lacks_subword_type(corpus, config):
            yield (
                "the transform onmt_tokenize needs src_subword_type and tgt_subword_type: set "
                "them, or add parts/onmt-tokenize.yaml to `extends` for BPE"
            )
        if LANGUAGE_TAG in corpus.transforms and not corpus.options["tgt_lang"]:
            yield f"the transform language_tag needs the tgt_lang of corpus {corpus.name}"


def _find_optimizer_errors(config: RunConfig, opt: Namespace) -> Iterator[str]:
    optimizer = config.optimizer
    if optimizer.optim == "sparseadam" and optimizer.max_grad_norm > 0:
        yield "torch cannot clip the sparse gradients of sparseadam: set max_grad_norm: 0"
    if optimizer.time_budget and optimizer.decay_method != "linear":
        yield "time_budget needs decay_method linear"
    if optimizer.decay_method == "linear" and not optimizer.train_steps:
        yield "decay_method linear needs train_steps"
    if optimizer.decay_method.startswith("noam") and opt.hidden_size < 1:
        yield f"decay_method {optimizer.decay_method} needs hidden_size"

    parent = config.start.checkpoint
    if parent and config.start.mode == "fine-tune" and opt.reset_optim != "all":
        parent_step = parent.optimizer_step or 0
        if 0 < opt.train_steps <= parent_step:
            yield (
                f"train_from is at step {parent_step}, and train_steps is {opt.train_steps}: "
                "raise train_steps, or set reset_optim: all to count from zero"
            )


def _find_model_errors(opt: Namespace) -> Iterator[str]:
    if opt.share_embeddings and not opt.share_vocab:
        yield "share_embeddings needs share_vocab"
    if opt.decoder_type == "rnn" and opt.encoder_type in ("rnn", "brnn"):
        if opt.enc_layers != opt.dec_layers:
            yield (
                f"enc_layers ({opt.enc_layers}) must equal dec_layers ({opt.dec_layers}), "
                "because an RNN decoder starts from the encoder's states"
            )
        if opt.encoder_type == "brnn" and opt.enc_hid_size % 2:
            yield "encoder_type brnn needs an even hidden_size, half for each direction"
    if opt.decoder_type == "transformer":
        if opt.dec_hid_size % opt.heads:
            yield f"hidden_size {opt.dec_hid_size} must be a multiple of heads {opt.heads}"
        if opt.tgt_word_vec_size != opt.dec_hid_size:
            yield (
                f"a Transformer needs word_vec_size ({opt.tgt_word_vec_size}) equal to "
                f"hidden_size ({opt.dec_hid_size})"
            )


def _find_native_loop_features(config: RunConfig) -> Iterator[str]:
    """Yield the requested features that OpenNMT-py's training loop does not implement."""
    options = get_command_options("train")
    defaults = options.defaults
    for key, value in config.spec.settings.items():
        if options.rules[key].requires_native_loop and thaw(value) != defaults[key]:
            yield key
    for corpus in config.corpora:
        yield from corpus.regularizers
    yield from support.find_unsupported_options(config.settings, support.OPENNMT_LOOP)
    for criterion in config.validation.early_stopping_criteria:
        if criterion in schema.METRICS:
            yield f"stopping on {criterion}"
    if "chrF" in config.validation.valid_metrics:
        yield "the metric chrF"
    for dev_set in config.dev_sets:
        if dev_set.name != "valid":
            yield f"the dev set {dev_set.name}"
    supported_keys = {
        key for name in _PER_CORPUS_UPSTREAM_TRANSFORMS for key in get_option_defaults(name)
    }
    for corpus in config.corpora:
        for key in corpus.spec.entry:
            if key in corpus.explicit_keys and key not in supported_keys:
                yield f"{key} for corpus {corpus.name} alone"


def find_config_errors(config: RunConfig) -> Iterator[str]:
    opt = build_training_namespace(config)
    yield from _find_device_errors(config)
    yield from _find_validation_errors(config)
    yield from _find_transform_errors(config)
    yield from _find_optimizer_errors(config, opt)
    yield from _find_model_errors(opt)
    reasons = "; ".join(config.opennmt_loop_reasons)
    if reasons and not opt.n_sample:
        for feature in _find_native_loop_features(config):
            yield f"{feature} needs onmt_wr's training loop, which does not cover {reasons}"
    yield from checks.find_transform_errors(opt)
    yield from checks.run_opennmt_validators(
        opt,
        ArgumentParser._get_all_transform,
        ArgumentParser.validate_train_opts,
        ArgumentParser.validate_model_opts,
    )


def warn_about_unused_settings(config: RunConfig) -> None:
    settings = dict(config.spec.settings)
    checkpoint = config.start.checkpoint
    if checkpoint:  # a setting that the checkpoint shares has already had its effect
        settings = {
            key: value
            for key, value in settings.items()
            if value not in (AUTO, checkpoint.settings[key])
        }
    corpora = config.corpora + config.dev_sets
    used_transforms = {name for corpus in corpora for name in corpus.all_transforms}
    checks.warn_about_unused_options(
        checks.find_unused_options("train", settings, config, used_transforms)
    )
    for corpus in corpora:
        if corpus.spec.is_replayed:
            continue
        entry = corpus.spec.entry
        unused = checks.find_unused_options("train", entry, config, set(corpus.all_transforms))
        if not corpus.strategy:
            for key in entry:
                if key.startswith("wr_") and not key.startswith(WR_ALIGNED):
                    unused[key] = schema.HAS_WR_STRATEGY.description
        checks.warn_about_unused_options(unused, f" of corpus {corpus.name}")
