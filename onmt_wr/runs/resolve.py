"""Resolution of a `RunSpec` into a `RunConfig`.

The steps are: start mode, inherited settings, devices, `auto` values, derived defaults, checks.
"""

import logging
import os
import secrets
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import torch

from onmt_wr.config import adapter, auto, checks, schema
from onmt_wr.config.corpora import CorpusConfig, build_corpus_config, get_transform_names
from onmt_wr.config.frozen import Settings, build_section, freeze, thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.rules import AUTO
from onmt_wr.corpora.spec import CorpusSpec, select_active_corpora
from onmt_wr.errors import raise_if_errors
from onmt_wr.kernels.gpus import diagnose_requested_gpus
from onmt_wr.kernels.hardware import select_compute_dtype
from onmt_wr.kernels.throughput import measure_training_gflops
from onmt_wr.runs import fine_tuning, replay
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.runs.config_checks import find_config_errors, warn_about_unused_settings
from onmt_wr.runs.corrections import find_corrections
from onmt_wr.runs.placement import choose_run_directory
from onmt_wr.runs.run_config import DataPlan, RunConfig, find_opennmt_loop_reasons
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec
from onmt_wr.runs.start_mode import RunStart, resolve_start_mode
from onmt_wr.text.lines import Row
from onmt_wr.transforms.learning import get_model_files
from onmt_wr.transforms.tags import LANGUAGE_TAG

logger = logging.getLogger("onmt")
_OPENNMT_START_DECAY_STEPS = 50_000


def _resolve_transforms(
    settings: Settings, corpora: Sequence[CorpusSpec], checkpoint: CheckpointMetadata | None
) -> list[str]:
    """Return the run's transforms, with a language tag if the model has several targets."""
    names = list(settings["transforms"])
    if LANGUAGE_TAG in names:
        return names
    if (
        checkpoint
        and checkpoint.tokenization
        and LANGUAGE_TAG in checkpoint.tokenization["transforms"]
    ):
        return [*names, LANGUAGE_TAG]
    target_languages = {
        corpus.entry.get("tgt_lang", settings["tgt_lang"])
        for corpus in corpora
        if corpus.is_used_for_training
    }
    uses_prefix = any("prefix" in get_transform_names(corpus, settings) for corpus in corpora)
    if settings["corpus"] and len(target_languages) > 1 and not uses_prefix:
        names.append(LANGUAGE_TAG)
    return names


def _list_model_files(name: str, options: Settings, subword_size: int) -> list[Any]:
    sizes = dict.fromkeys(schema.SUBWORD_SIZES, subword_size)
    return list(get_model_files(name, Namespace(**thaw(options), **sizes)))


def _assign_model_paths(corpus: CorpusConfig, directory: RunDirectory) -> CorpusConfig:
    """Give a default path to each model file that the corpus's transforms learn."""
    options = dict(corpus.options)
    for name in corpus.transforms:
        for model_file in _list_model_files(name, options, subword_size=1):
            main_key = model_file.path_options[0]
            path = options[main_key] or f"{directory.save_model}.{main_key}"
            for key in model_file.path_options:
                options[key] = options[key] or path
    return replace(corpus, options=freeze(options))


def _learns_subwords(corpus: CorpusConfig) -> bool:
    """Return whether the subword size changes the settings of any model file of the corpus."""
    for name in corpus.transforms:
        small = [file.settings for file in _list_model_files(name, corpus.options, subword_size=1)]
        large = [file.settings for file in _list_model_files(name, corpus.options, subword_size=2)]
        if small != large:
            return True
    return False


def _log_corpus(corpus: CorpusConfig) -> None:
    codes = [corpus.options[key] for key in schema.LANGUAGE_OPTIONS if corpus.options[key]]
    logger.info(
        "%s %s (%s): %s",
        "Dev set" if corpus.spec.is_dev else "Corpus",
        corpus.name,
        "-".join(codes) or "no languages given",
        " and ".join(map(str, corpus.spec.files)) or corpus.spec.entry.get("path_src"),
    )


def _build_data_plan(spec: RunSpec, settings: Settings, corpora: Sequence[CorpusSpec]) -> DataPlan:
    defaults = get_command_options("train").defaults
    explicit_keys = {
        key
        for key, value in settings.items()
        if key in spec.settings or thaw(value) != defaults.get(key)
    }
    directory = RunDirectory(settings["save_model"])
    configs = []
    for corpus in select_active_corpora(corpora):
        if corpus.is_dev or corpus.is_used_for_training:
            config = build_corpus_config(corpus, settings, explicit_keys)
            configs.append(_assign_model_paths(config, directory))
            _log_corpus(config)
    return DataPlan(
        spec=spec,
        settings=freeze(settings),
        corpus_specs=tuple(corpora),
        corpora=tuple(config for config in configs if not config.spec.is_dev),
        dev_sets=tuple(config for config in configs if config.spec.is_dev),
        cache_dir=settings["cache_dir"] or str(directory.path / "cache"),
        vocabulary=build_section(schema.VocabularyConfig, settings),
        learns_subwords=any(_learns_subwords(config) for config in configs),
    )


def _measure_training_text(corpora: Sequence[CorpusSpec]) -> auto.CorpusSize:
    token_count = 0
    pair_count = 0
    for corpus in corpora:
        if corpus.is_used_for_training:
            token_count += auto.estimate_token_count(corpus.byte_count, corpus.pair_count)
            pair_count += corpus.pair_count
    return auto.CorpusSize(token_count, pair_count)


def resolve_data_plan(spec: RunSpec) -> DataPlan:
    """Resolve the settings of `onmt_build_vocab`."""
    settings = get_command_options("build_vocab").defaults | dict(spec.settings)
    settings["save_model"] = choose_run_directory(spec).save_model
    if settings["save_model"] == "model" and settings["save_data"]:
        settings["save_model"] = settings["save_data"]
    settings["transforms"] = _resolve_transforms(settings, spec.corpora, None)
    settings.update(auto.resolve_auto_values(settings, _measure_training_text(spec.corpora)))
    plan = _build_data_plan(spec, settings, spec.corpora)
    opt = adapter.build_data_namespace(plan.settings, plan.corpora)
    raise_if_errors(checks.find_transform_errors(opt))
    return plan


def _resolve_devices(settings: Settings) -> dict[str, Any]:
    """Return `world_size` and `gpu_ranks`, as torchrun and `auto_gpu` determine them."""
    is_torchrun = torch.distributed.is_torchelastic_launched()
    world_size = int(os.environ["WORLD_SIZE"]) if is_torchrun else settings["world_size"]
    gpu_ranks = settings["gpu_ranks"]
    if settings["auto_gpu"] and not gpu_ranks and torch.cuda.device_count():
        gpu_count = 1 if is_torchrun else world_size
        gpu_errors = diagnose_requested_gpus(gpu_count)
        if gpu_errors:
            logger.warning("Training on the CPU, because %s", gpu_errors[0])
        else:
            gpu_ranks = list(range(gpu_count))
    return {"world_size": world_size, "gpu_ranks": gpu_ranks}


def _measure_gflops(settings: Settings) -> int | None:
    """Return None if `auto` does not need the CPU's throughput, or processes could disagree."""
    if not settings["time_budget"] or settings["gpu_ranks"] or settings["world_size"] > 1:
        return None
    dtype = select_compute_dtype(settings["model_dtype"], torch.device("cpu"))
    return measure_training_gflops(dtype, torch.get_num_threads())


def _derive_defaults(settings: Settings) -> dict[str, Any]:
    """Return the options whose defaults depend on other options."""
    derived: dict[str, Any] = {}
    if settings["seed"] < 0:
        derived["seed"] = secrets.randbelow(2**31)
    criteria = dict.fromkeys([*settings["valid_metrics"], *settings["early_stopping_criteria"]])
    derived["valid_metrics"] = [name for name in criteria if name in schema.METRICS]
    decays_by_step = settings["decay_method"] == "noamwd" or not settings["plateau_patience"]
    if settings["start_decay_steps"] is None and decays_by_step:
        derived["start_decay_steps"] = _OPENNMT_START_DECAY_STEPS
    # The flash variant computes the same function, but applies dropout during validation.
    derived["self_attn_type"] = settings["self_attn_type"].removesuffix("-flash")
    return derived


def _choose_tensorboard_directory(start: RunStart, settings: Settings) -> str:
    log_directory = settings["tensorboard_log_dir"]
    if not log_directory:
        return str(RunDirectory(settings["save_model"]).tensorboard_directory)
    if start.checkpoint and start.continues_run:
        previous_directory = start.checkpoint.tensorboard_directory
        if previous_directory and Path(previous_directory).parent == Path(log_directory):
            return previous_directory
    return f"{log_directory}/{datetime.now():%b-%d_%H-%M-%S}"


def _merge_resumed_settings(checkpoint: CheckpointMetadata, requested: Settings) -> dict[str, Any]:
    """Return the checkpoint's settings, updated with those that may change on resuming."""
    options = get_command_options("train")
    settings = dict(checkpoint.settings)
    for key, value in (options.defaults | dict(requested)).items():
        if options.rules[key].may_change_on_resume and value != AUTO:
            settings[key] = value
    if checkpoint.settings["decay_method"] == "linear":
        settings["train_steps"] = checkpoint.settings["train_steps"]
    return settings | fine_tuning.get_resumed_inheritance(checkpoint, requested)


class _TrainingPlan(NamedTuple):
    corpora: list[CorpusSpec]
    mode: auto.TrainingMode
    corpus_size: auto.CorpusSize  # of the text that determines `auto`, without replayed text


def _measure_pairs(pairs: Collection[Row]) -> auto.CorpusSize:
    byte_count = sum(len("".join(pair).encode()) for pair in pairs)
    return auto.CorpusSize(auto.estimate_token_count(byte_count, len(pairs)), len(pairs))


def _plan_update(
    parent: CheckpointMetadata,
    requested_corpora: Sequence[CorpusSpec],
    settings: Settings,
    allows_corrections: bool,
) -> _TrainingPlan:
    """Plan fine-tuning on the same language pair."""
    corpora = list(requested_corpora)
    corpus_size = _measure_training_text(corpora)
    mode: auto.TrainingMode = "update"
    if settings["replay"] and not find_opennmt_loop_reasons(settings, corpora):
        old_corpora, is_incomplete = replay.find_replay_corpora(parent, corpora, settings)
        corrections = None
        if allows_corrections:
            corrections = find_corrections(parent, corpora, old_corpora, settings)
        replay_weight = settings["replay"]
        if corrections:
            mode = "correct"
            replay_weight /= auto.CORRECTION_WEIGHT
            old_corpora = [replay.keep_substitution(parent, corpus) for corpus in old_corpora]
            corpus_size = _measure_pairs(corrections.pairs)
            corpora.extend(corrections.corpora)
        elif not any(corpus.is_dev for corpus in corpora):
            # Alone, the old dev set would always select the starting model.
            old_corpora = [corpus for corpus in old_corpora if not corpus.is_dev]
        new_corpora = select_active_corpora(corpora)
        corpora.extend(replay.assign_replay_weights(old_corpora, new_corpora, replay_weight))
        if is_incomplete:
            mode = "update_without_replay"
    if mode == "update" and fine_tuning.is_subset_of_parent_corpora(parent, corpora):
        mode = "finish"
    return _TrainingPlan(corpora, mode, corpus_size)


def resolve_run_config(spec: RunSpec, is_stage: bool = False) -> RunConfig:
    """Resolve and validate the settings of one training. Raises UserError, and writes nothing.

    `is_stage` marks one of several stages, whose text is never treated as corrections.
    """
    directory = choose_run_directory(spec)
    start = resolve_start_mode(spec, directory)
    checkpoint = start.checkpoint
    settings = get_command_options("train").defaults
    corpora = list(spec.corpora)
    is_transfer = False
    if checkpoint is None:
        settings.update(spec.settings)
    elif start.mode == "resume":
        settings = _merge_resumed_settings(checkpoint, spec.settings)
        corpora.extend(replay.restore_added_corpora(checkpoint))
    else:
        is_transfer = fine_tuning.is_language_transfer(checkpoint, spec)
        settings.update(
            fine_tuning.inherit_settings(checkpoint, spec.settings, start.in_place, is_transfer)
        )
    settings["save_model"] = directory.save_model
    settings.update(_resolve_devices(settings))

    corpus_size = _measure_training_text(corpora)
    mode: auto.TrainingMode = "train"
    if checkpoint and start.mode == "fine-tune" and not is_transfer:
        allows_corrections = not (is_stage or start.in_place)
        corpora, mode, corpus_size = _plan_update(checkpoint, corpora, settings, allows_corrections)
    settings["transforms"] = _resolve_transforms(settings, corpora, checkpoint)
    settings["gflops"] = settings["gflops"] or _measure_gflops(settings)
    settings.update(auto.resolve_auto_values(settings, corpus_size, mode))
    settings.update(_derive_defaults(settings))

    config = RunConfig(
        **vars(_build_data_plan(spec, settings, corpora)),
        start=start,
        is_transfer=is_transfer,
        tensorboard_directory=_choose_tensorboard_directory(start, settings),
        initialization=build_section(schema.StartConfig, settings),
        batches=build_section(schema.BatchConfig, settings),
        regularization=build_section(schema.RegularizationConfig, settings),
        optimizer=build_section(schema.OptimizerConfig, settings),
        validation=build_section(schema.ValidationConfig, settings),
        checkpoints=build_section(schema.CheckpointConfig, settings),
        log=build_section(schema.LogConfig, settings),
        report=build_section(schema.ReportConfig, settings),
        devices=build_section(schema.DeviceConfig, settings),
    )
    raise_if_errors(find_config_errors(config))
    warn_about_unused_settings(config)
    return config
