"""The entry point of training: from a request to a stage graph, and from that to a model."""

import logging
import time
from contextlib import nullcontext
from pathlib import Path

import torch

from onmt_wr.config.corpus_scanning import CorpusScanner
from onmt_wr.config.frozen import Settings
from onmt_wr.config.parsing import Request, request
from onmt_wr.config.schema import STAGE_OPTIONS
from onmt_wr.errors import UserError
from onmt_wr.progress import show_run_progress
from onmt_wr.runs.checkpoint_metadata import read_checkpoint_metadata
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import parse_run_spec
from onmt_wr.stages import corpora, distillation
from onmt_wr.stages.graph import StageGraph, TrainStage
from onmt_wr.stages.parsing import parse_stage_graph
from onmt_wr.stages.planning import BASELINE, StagePlanner
from onmt_wr.stages.runner import StageRunner
from onmt_wr.training.run import TrainingResult

logger = logging.getLogger("onmt")
_ADDED_TEXT_OPTIONS = ("extra_corpora", "monolingual", "pivot_model", "teacher_model")


def build_stage_graph(settings: Settings, runner: StageRunner) -> StageGraph:
    """Return the graph of `stages`, the one planned for added text, or that of one training."""
    added_text_keys = [key for key in _ADDED_TEXT_OPTIONS if settings.get(key)]
    if settings.get("stages"):
        if added_text_keys:
            raise UserError(
                f"{added_text_keys[0]} plans the stages, so it cannot be combined with `stages`"
            )
        return parse_stage_graph(settings["stages"])
    if not added_text_keys:
        return StageGraph([TrainStage(BASELINE, {})])
    if settings.get("train_from"):
        raise UserError(
            f"{added_text_keys[0]} trains new models; with train_from, write `stages` by hand"
        )

    primary = runner.primary
    extra_corpora = corpora.read_extra_corpora(
        settings.get("extra_corpora", ()), primary, runner.scanner
    )
    bridged_corpora = corpora.create_bridged_corpora(
        primary, extra_corpora, runner.directory.stages_directory, runner.scanner
    )
    monolingual_corpora = [
        corpora.read_monolingual_corpus(path, primary) for path in settings.get("monolingual", ())
    ]
    return StagePlanner(
        settings, primary, extra_corpora, bridged_corpora, monolingual_corpora
    ).plan()


def _can_distill(settings: Settings, runner: StageRunner) -> bool:
    if not settings.get("distill") or not settings.get("time_budget"):
        return False
    if settings.get("stages") or settings.get("train_from"):
        return False
    has_dev_set = any(corpus.is_dev for corpus in runner.spec.corpora)
    has_languages = all(corpora.has_languages(corpus, settings) for corpus in runner.spec.corpora)
    return has_dev_set and has_languages


def _distill_in_remaining_time(runner: StageRunner) -> None:
    budget = runner.allocator.budget
    if runner.graph.is_single_training:
        assert runner.plain_result is not None
        seconds = runner.directory.read_training_seconds()
        has_time = budget.remaining_seconds >= distillation.MIN_SPARE_RATIO * seconds
        if not (has_time and runner.plain_result.model_path):
            return
        runner.record_single_training()

    lineage = runner.graph.get_lineage(runner.best_stage_name or BASELINE)
    lineage_seconds = sum(runner.results[stage.name].seconds for stage in lineage)
    if budget.remaining_seconds < distillation.MIN_SPARE_RATIO * lineage_seconds:
        return
    model_count = max(
        1, distillation.count_affordable_models(budget.remaining_seconds, lineage_seconds)
    )
    logger.info(
        "%.1f minutes of time_budget remain, so an ensemble of %d models will be distilled",
        budget.remaining_seconds / 60,
        model_count + 1,
    )
    resolved_settings = read_checkpoint_metadata(
        runner.results[lineage[0].name].model_path
    ).settings
    added_stages = distillation.plan_distillation(
        runner.primary, runner.spec.settings, lineage, resolved_settings, model_count
    )
    runner.run(StageGraph([*runner.graph.stages, *added_stages]))


def run_training(training_request: Request, start_time: float | None = None) -> TrainingResult:
    """Do all that `onmt_train` does for a request.

    `time_budget` counts from `start_time`, a value of `time.monotonic`, or else from now.
    """
    start_time = start_time or time.monotonic()
    scanner = CorpusScanner()
    spec = parse_run_spec(training_request, scanner)
    runner = StageRunner(spec.without_settings(STAGE_OPTIONS), scanner, start_time)
    graph = build_stage_graph(spec.settings, runner)
    is_torchrun = torch.distributed.is_torchelastic_launched()
    if is_torchrun and (not graph.is_single_training or runner.publisher.published):
        raise UserError("stages do not run under torchrun; set world_size and gpu_ranks instead")
    # With several processes, the main one shows a bar for each training.
    is_distributed = is_torchrun or spec.settings.get("world_size", 1) > 1
    with nullcontext() if is_distributed else show_run_progress(runner.allocator.budget):
        if not is_torchrun and _can_distill(spec.settings, runner):
            runner.run(graph, distillation.PLANNED_SPARE_RATIO)
            _distill_in_remaining_time(runner)
        else:
            runner.run(graph)
        return runner.finish()


def train_in_stages(request: Request) -> Path | None:
    """Train, and return the model to translate with, or None if the run saves no checkpoint."""
    return run_training(request).model_path


def run_shared_stages(graph: StageGraph) -> None:
    """Run a graph in which each stage is a whole run, with all its settings and its `save_model`.

    Several processes may run graphs that share a stage. The first one trains it, and the others
    wait for it and reuse its model.
    """
    model_paths: dict[str, Path | None] = {}
    for stage in graph.stages:
        assert isinstance(stage, TrainStage)
        config = dict(stage.overrides)
        if stage.parent in model_paths:
            config["train_from"] = str(model_paths[stage.parent])
        directory = RunDirectory(config["save_model"])
        with directory.lock(blocking=True):
            if not (directory.completion_marker_path.exists() and directory.find_final_model()):
                run_training(request("train", {}, config))
                directory.completion_marker_path.touch()
        model_paths[stage.name] = directory.find_final_model()
