"""Selecting the model that is saved as `_best.pt` after the last training step."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from onmt.constants import DefaultTokens

from onmt_wr import checkpoints
from onmt_wr.checkpoints import Checkpoint
from onmt_wr.training.checkpoint_fitting import (
    CALIBRATION_PASS_COUNT,
    SEARCH_FITTING_PASS_COUNT,
    fit_checkpoint,
)
from onmt_wr.training.checkpoint_manager import CheckpointManager
from onmt_wr.training.dev_sampling import DevSampler
from onmt_wr.training.early_stopping import (
    MIN_RELIABLE_BLEU,
    EarlyStopping,
    Scores,
    compute_rank_key,
)
from onmt_wr.training.length_fitting import DevEvaluation, LengthFit, fit_eos_penalty
from onmt_wr.training.reporting import Reporter
from onmt_wr.training.validation import DEFAULT_BEAM_SIZE, Validator

logger = logging.getLogger("onmt")

_EXPECTED_LENGTH_PASSES = 4
_EXPECTED_JUDGING_PASSES = 2  # of `UpdateJudge`, beyond the pass of the starting model


class _Candidate(NamedTuple):
    description: str
    checkpoint: Checkpoint
    scores: Scores


def _apply_eos_penalty(checkpoint: Checkpoint, penalty: float) -> Checkpoint:
    """Return a copy of `checkpoint` in which the output bias of EOS is lower by `penalty`."""
    eos_id = checkpoint["vocab"]["tgt"].index(DefaultTokens.EOS)
    bias = checkpoint["generator"]["bias"].clone()
    bias[eos_id] -= penalty
    return checkpoint | {"generator": checkpoint["generator"] | {"bias": bias}}


def _get_effective_criterion(criterion: str, scores: Scores) -> str:
    """Return the metric that determines the rank of `scores`: chrF if BLEU is too low."""
    if criterion == "BLEU" and scores["BLEU"] < MIN_RELIABLE_BLEU and "chrF" in scores:
        return "chrF"
    return criterion


def _fits_search(early_stopping: EarlyStopping) -> bool:
    """An update with corrections keeps the search parameters of its starting model."""
    return early_stopping.config.fit_length and not early_stopping.ranks_by_step


def estimate_pass_count(early_stopping: EarlyStopping) -> float:
    """Return the expected number of `DevSampler`'s passes after the last validation."""
    pass_count: float = CALIBRATION_PASS_COUNT
    if _fits_search(early_stopping):
        pass_count = _EXPECTED_LENGTH_PASSES + SEARCH_FITTING_PASS_COUNT
        if early_stopping.starting_step is not None:
            pass_count += 1
    if early_stopping.ranks_by_step:
        pass_count += _EXPECTED_JUDGING_PASSES
    return pass_count


@dataclass
class BestModelSelector:
    """Compares the best checkpoint, the checkpoint average and the starting model on dev."""

    checkpoint_manager: CheckpointManager
    early_stopping: EarlyStopping
    dev_sampler: DevSampler | None
    reporter: Reporter

    @property
    def validator(self) -> Validator | None:
        return self.dev_sampler.validator if self.dev_sampler else None

    def save_best_model(self, last_step: int) -> None:
        best_path = self.checkpoint_manager.directory.best_model_path
        ranked_steps = self.early_stopping.rank_steps(trained_only=True)
        average = self._average_checkpoints(ranked_steps)
        if self.validator is None or not ranked_steps:
            if average is None:
                checkpoints.save_checkpoint(self._load_weights(last_step), best_path)
                logger.info("There is no dev set, so %s is the last checkpoint", best_path)
            else:
                checkpoints.save_checkpoint(average, best_path)
                logger.info("There is no dev set, so %s is the average", best_path)
            return

        criterion = self.early_stopping.ranking_criterion
        best_step = ranked_steps[0]
        best_step_scores = self.early_stopping.history[best_step]
        best = _Candidate(f"step {best_step}", self._load_weights(best_step), best_step_scores)
        if average is not None:
            average_scores = self._validate_average(self.validator, average, last_step)
            if compute_rank_key(average_scores, criterion) > compute_rank_key(
                best.scores, criterion
            ):
                best = _Candidate("the average", average, average_scores)

        checkpoint = best.checkpoint
        beam_evaluation = None
        if _fits_search(self.early_stopping):
            fit = self._fit_length(self.validator, checkpoint)
            checkpoint = _apply_eos_penalty(checkpoint, fit.penalty)
            beam_evaluation = fit.fitted

        starting_model = self._load_starting_model_if_best(
            self.validator, best.scores, beam_evaluation
        )
        if starting_model is None:
            assert self.dev_sampler is not None
            checkpoint = fit_checkpoint(checkpoint, self.dev_sampler, beam_evaluation)
            checkpoints.save_checkpoint(checkpoint, best_path)
            if not self.early_stopping.ranks_by_step:
                metric = _get_effective_criterion(criterion, best.scores)
                logger.info("The best model by %s, %s, is %s", metric, best.description, best_path)
        else:
            checkpoints.save_checkpoint(starting_model, best_path)
            logger.warning(
                "Fine-tuning did not improve dev %s, so %s is the starting model",
                criterion,
                best_path,
            )

    def _load_weights(self, step: int) -> Checkpoint:
        """Load the weights of `step`: from `_best.pt` if its own file was damaged and renamed."""
        path = self.checkpoint_manager.directory.get_checkpoint_path(step)
        if not path.exists():
            path = self.checkpoint_manager.directory.best_model_path
        return checkpoints.strip_training_state(checkpoints.load_checkpoint(path))

    def _average_checkpoints(self, ranked_steps: list[int]) -> Checkpoint | None:
        """Save and return the average, or return None if fewer than two checkpoints qualify."""
        steps = self.checkpoint_manager.select_steps_to_average(ranked_steps)
        if len(steps) < 2:
            return None
        average = checkpoints.average_checkpoints(
            map(self.checkpoint_manager.directory.get_checkpoint_path, steps)
        )
        average_path = self.checkpoint_manager.directory.average_model_path
        checkpoints.save_checkpoint(average, average_path)
        logger.info("Averaged steps %s into %s", steps, average_path)
        return average

    def _validate_average(self, validator: Validator, average: Checkpoint, step: int) -> Scores:
        start_time = time.monotonic()
        validator.load_weights(average)
        scores = validator.compute_scores("average")
        self.reporter.report_validation(step, scores, time.monotonic() - start_time, "average")
        return scores

    def _fit_length(self, validator: Validator, checkpoint: Checkpoint) -> LengthFit:
        """Fit the EOS penalty of `checkpoint` to the first validation metric.

        Beam search ends the sentences of a small model too early. The penalty is stored in the
        output bias, so it applies with every decoder.
        """

        def evaluate_penalty(penalty: float) -> DevEvaluation:
            validator.load_weights(_apply_eos_penalty(checkpoint, penalty))
            return validator.evaluate_translations(DEFAULT_BEAM_SIZE)

        assert self.dev_sampler is not None
        validator.load_weights(checkpoint)
        pass_count = estimate_pass_count(self.early_stopping)
        self.dev_sampler.select_fitting_sample("fit_length", pass_count)
        metric = self.early_stopping.config.valid_metrics[0]
        later_pass_count = pass_count - _EXPECTED_LENGTH_PASSES
        has_time = partial(self.dev_sampler.has_time_for_passes, 1 + later_pass_count)
        fit = fit_eos_penalty(evaluate_penalty, metric, has_time)
        metric = _get_effective_criterion(metric, fit.fitted.scores)
        logger.info(
            "fit_length lowers the end token's bias by %g; dev %s goes from %.2f to %.2f",
            fit.penalty,
            metric,
            fit.unfitted.scores[metric],
            fit.fitted.scores[metric],
        )
        for name, profile in fit.fitted.profiles.items():
            logger.info(
                "Output on dev set %s: %s, %s",
                name,
                profile.describe_length(),
                profile.describe_repetition(),
            )
        return fit

    def _load_starting_model_if_best(
        self, validator: Validator, trained_scores: Scores, trained_evaluation: DevEvaluation | None
    ) -> Checkpoint | None:
        """Return the model that fine-tuning started from, unless the trained model is better."""
        starting_step = self.early_stopping.starting_step
        if starting_step is None or self.early_stopping.ranks_by_step:  # `UpdateJudge` decides
            return None
        criterion = self.early_stopping.ranking_criterion
        starting_model = self._load_weights(starting_step)
        starting_scores = self.early_stopping.history[starting_step]
        if trained_evaluation is not None and criterion in trained_evaluation.scores:
            # The starting model already has an EOS penalty, so compare both with beam search.
            validator.load_weights(starting_model)
            starting_evaluation = validator.evaluate_translations(DEFAULT_BEAM_SIZE)
            starting_scores = starting_evaluation.scores
            trained_scores = trained_evaluation.scores
            logger.info(
                "With beam search, dev %s is %.2f before fine-tuning and %.2f after it",
                criterion,
                starting_scores[criterion],
                trained_scores[criterion],
            )
        if compute_rank_key(starting_scores, criterion) >= compute_rank_key(
            trained_scores, criterion
        ):
            exact_path = self.checkpoint_manager.directory.starting_model_path
            return (
                checkpoints.load_checkpoint(exact_path) if exact_path.exists() else starting_model
            )
        return None
