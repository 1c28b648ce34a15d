"""Maintenance of a staged run's `model_best.pt` and `summary.json`."""

import logging

from onmt_wr.errors import UserError
from onmt_wr.files import compute_file_digest, copy_atomically
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.stages.distillation import is_distillation_stage
from onmt_wr.stages.graph import StageGraph, is_plain_stage
from onmt_wr.stages.results import RunSummary, StageResult
from onmt_wr.training.early_stopping import DEGENERATE_KEY, compute_rank_key

logger = logging.getLogger("onmt")


def _is_plain_result(result: StageResult) -> bool:
    """A plain stage trains in the run's own files, so its directory has only copies of some."""
    return result.is_training and not result.run.config_path.exists()


class ModelPublisher:
    """Copies the best stage's model to `model_best.pt`, and protects a better one already there."""

    def __init__(self, run: RunDirectory, criterion: str) -> None:
        self.run = run
        self.criterion = criterion
        self.published = RunSummary.load(run)
        if self.published and not (
            run.best_model_path.exists() and self.published.selected_result.model_path.exists()
        ):
            self.published = None  # the user has deleted that run's models

    def check_checkpoint_overwrite(self) -> None:
        """Raise UserError if `model_best.pt` is not a copy of some stage's model."""
        path = self.run.best_model_path
        if not path.exists():
            return
        digest = compute_file_digest(path)
        stage_models = self.run.stages_directory.glob("*/model_best.pt")
        if not any(compute_file_digest(model_path) == digest for model_path in stage_models):
            raise UserError(f"{path} is another run's model. Choose another save_model")

    def check_single_training(self) -> None:
        """Raise UserError if a run without stages would replace a model that used more text."""
        if self.published is None or _is_plain_result(self.published.selected_result):
            return
        plain_models = []
        has_only_distillation = True
        for name, result in self.published.results.items():
            if _is_plain_result(result):
                plain_models.append(result.model_path)
            elif not is_distillation_stage(name):
                has_only_distillation = False
        if has_only_distillation:
            return
        message = (
            f"{self.run.best_model_path} is from stage {self.published.selected_name} of a run "
            "with extra text or `stages`, which this command lacks. Repeat that command, or choose "
            "another save_model"
        )
        if plain_models:
            message += f". The model without stages is {plain_models[0]}"
        raise UserError(message)

    def restore_published_model(self) -> None:
        """Undo a plain stage's writes to `model_best.pt`, if it was another stage's model."""
        if self.published and not _is_plain_result(self.published.selected_result):
            copy_atomically(self.published.selected_result.model_path, self.run.best_model_path)

    def publish_intermediate(self, summary: RunSummary) -> None:
        """Publish after a stage, so that an interrupted run leaves its best model so far."""
        if not self._is_published_model_better(summary):
            self._publish(summary)

    def publish_final(self, summary: RunSummary, graph: StageGraph) -> RunSummary:
        """Publish the run's result, and return the summary that is then in effect.

        A better model of an earlier command stays only if that command ran the same stages and had
        the time to distil as well.
        """
        published = self.published
        if published and self._is_published_model_better(summary):
            published_directories = {result.directory for result in published.results.values()}
            repeats_published_run = all(
                result.directory in published_directories or is_plain_stage(graph[name])
                for name, result in summary.results.items()
            )
            has_more_stages = not published.results.keys() <= summary.results.keys()
            is_comparable = graph.is_single_training or is_distillation_stage(
                published.selected_name
            )
            if repeats_published_run and has_more_stages and is_comparable:
                summary = published
        self._publish(summary)
        return summary

    def _is_published_model_better(self, summary: RunSummary) -> bool:
        """A tie, and a run without a dev set, count in favour of a model of an earlier command."""
        if self.published is None or self.published.results.keys() < summary.results.keys():
            return False
        published_scores = self.published.selected_result.scores
        scores = summary.selected_result.scores
        if published_scores.keys() - {DEGENERATE_KEY} != scores.keys() - {DEGENERATE_KEY}:
            return False
        if not scores:
            return True
        return compute_rank_key(published_scores, self.criterion) >= compute_rank_key(
            scores, self.criterion
        )

    def _publish(self, summary: RunSummary) -> None:
        self.check_checkpoint_overwrite()
        copy_atomically(summary.selected_result.model_path, self.run.best_model_path)
        summary.save(self.run)
        self.published = summary
