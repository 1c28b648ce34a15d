"""One training, as a function from a `RunConfig` to a `TrainingResult`."""

import logging
import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
import yaml

from onmt_wr import progress
from onmt_wr.checkpoints import load_checkpoint
from onmt_wr.config.frozen import thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.schema import DeviceConfig
from onmt_wr.config.user_modules import import_user_modules
from onmt_wr.errors import UserError
from onmt_wr.files import write_lines
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.training.builder import build_trainer
from onmt_wr.training.distributed import ProcessGroup
from onmt_wr.training.launch import launch_processes
from onmt_wr.training.opennmt_loop import train_with_opennmt
from onmt_wr.training.schedule import TrainingBudget, get_elapsed_seconds

logger = logging.getLogger("onmt")


@dataclass(frozen=True)
class TrainingResult:
    directory: RunDirectory
    model_path: Path | None  # the checkpoint to translate with; None if the run saves none
    seconds: float  # wall time, including that of the commands that this one has resumed


def train_model(config: RunConfig, budget: TrainingBudget | None = None) -> TrainingResult:
    """Train within `budget`. By default, that is the config's `time_budget` from now on."""
    budget = budget or TrainingBudget.start_now(config.optimizer)
    resumed_seconds = _read_resumed_seconds(config)
    budget = budget.add_elapsed(resumed_seconds)
    progress.add_earlier_seconds(resumed_seconds)
    directory = config.directory
    with directory.lock() if _launches_main_process(config.devices) else nullcontext():
        if config.opennmt_loop_reasons:
            _prepare_directory(config)
            progress.set_phase("Training")
            train_with_opennmt(config)
        else:
            job = partial(_train_in_process, config, budget)
            launch_processes(job, config.devices, config.log)
    return TrainingResult(directory, directory.find_final_model(), budget.elapsed_seconds)


def _read_resumed_seconds(config: RunConfig) -> float:
    """Return the time that earlier commands spent on the checkpoint that the run resumes."""
    start = config.start
    if start.checkpoint is None or start.mode != "resume":
        return 0
    state = load_checkpoint(start.checkpoint.path, memory_map=True).get("training")
    return get_elapsed_seconds(state) if state else 0


def _launches_main_process(devices: DeviceConfig) -> bool:
    """Return whether rank 0, the only rank that writes, is this process or one of its children."""
    if devices.world_size == 1:
        return True
    if torch.distributed.is_torchelastic_launched():
        return int(os.environ["RANK"]) == 0
    return not devices.gpu_ranks or 0 in devices.gpu_ranks


def _train_in_process(config: RunConfig, budget: TrainingBudget, processes: ProcessGroup) -> None:
    import_user_modules(config.settings["user_modules"])
    # Under torchrun, each process has resolved the config itself, and drawn a different seed.
    main_config = processes.broadcast(config)
    if main_config.start.mode != config.start.mode:
        raise UserError(
            "the machines see different checkpoints: put save_model in a shared directory"
        )
    config = replace(config, initialization=main_config.initialization)
    if processes.is_main:
        _prepare_directory(config)
    build_trainer(config, processes).run(budget)


def _prepare_directory(config: RunConfig) -> None:
    """Clean up after an interruption, log how the run starts, and save its resolved settings."""
    start = config.start
    config.directory.clean_up_interrupted_writes(start.damaged_paths)
    if start.checkpoint and start.mode == "resume":
        logger.info("Resuming from %s", start.checkpoint.path)
    elif start.checkpoint and config.is_transfer:
        logger.info("Fine-tuning from %s, on another language pair", start.checkpoint.path)
    elif start.checkpoint:
        logger.info("Fine-tuning from %s", start.checkpoint.path)
    logger.info("Seed: %d", config.initialization.seed)

    defaults = get_command_options("train").defaults
    settings = {
        key: value for key, value in thaw(config.settings).items() if value != defaults[key]
    }
    header = "# The run's resolved settings. Every other option has its default."
    document = yaml.safe_dump(settings, allow_unicode=True, default_flow_style=None)
    write_lines(config.directory.config_path, [header, document.rstrip()])
