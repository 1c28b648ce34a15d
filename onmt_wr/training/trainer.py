"""The training loop: when to validate, when to save a checkpoint and when to stop."""

import logging
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from typing import Any

from onmt.inputters.inputter import vocabs_to_dict

from onmt_wr import checkpoints, progress
from onmt_wr.checkpoints import Checkpoint
from onmt_wr.config.auto import AUTO_VALIDATION_COUNT
from onmt_wr.config.rules import AUTO
from onmt_wr.errors import UserError
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.signals import call_until_signal, defer_stop_signals
from onmt_wr.training.best_model import BestModelSelector, estimate_pass_count
from onmt_wr.training.checkpoint_manager import CheckpointManager
from onmt_wr.training.corrections import UpdateJudge
from onmt_wr.training.dev_sampling import DevSampler
from onmt_wr.training.early_stopping import EarlyStopping, Scores
from onmt_wr.training.reporting import Reporter
from onmt_wr.training.schedule import TrainingBudget, TrainingSchedule
from onmt_wr.training.step import TrainingStep
from onmt_wr.training.validation import Validator

logger = logging.getLogger("onmt")

AUTOSAVE_INTERVAL_SECONDS = 600


class Trainer:
    def __init__(
        self,
        config: RunConfig,
        train_step: TrainingStep,
        model_opt: Namespace,
        validator: Validator | None,
        update_judge: UpdateJudge | None = None,
    ) -> None:
        self.config = config
        self.train_step = train_step
        self.model_opt = model_opt
        self.validator = validator
        self.update_judge = update_judge
        self.model = train_step.model
        self.vocabs = train_step.vocabs
        self.objective = train_step.objective
        self.regularizer = train_step.regularizer
        self.optimizer = train_step.optimizer
        self.stream = train_step.stream
        self.processes = train_step.processes
        self.device = train_step.device
        self.checkpoint_manager = CheckpointManager(config.directory, config.checkpoints)
        self.early_stopping = EarlyStopping(config.validation, ranks_by_step=config.has_corrections)
        self.saves_checkpoints = self.processes.is_main and config.checkpoints.keep_checkpoint != 0
        self.previous_seconds = 0.0  # the training time before the run was resumed
        self.resumed_state: dict[str, Any] = {}
        self.received_signals: list[int] = []

    def restore_state(self, checkpoint: Checkpoint) -> None:
        """Load the training state that resuming or fine-tuning takes from `checkpoint`."""
        start = self.config.start
        is_resuming = start.mode == "resume"
        reset_optim = "none" if is_resuming else self.config.initialization.reset_optim
        if reset_optim != "all":
            load_moments = reset_optim != "states"
            self.optimizer.load_opennmt_state(checkpoint["optim"], load_moments)
        state = checkpoint.get("training")
        if not state:
            return
        if start.keeps_validations:
            self.early_stopping.history = state["validations"]
            self.early_stopping.starting_step = state.get("starting_step")
            self._update_plateau_factor()
        if is_resuming:
            self._resume_from_state(state)
        elif self.regularizer is not None and state["regularizer"]:
            discriminator_state = state["regularizer"]["discriminator"]
            self.regularizer.load_state_dict({"discriminator": discriminator_state})

    def _resume_from_state(self, state: dict[str, Any]) -> None:
        self.stream.load_state_dict(state["stream"])
        self.optimizer.load_state_dict(state["updater"])
        if self.regularizer is not None:
            self.regularizer.load_state_dict(state["regularizer"])
        self.checkpoint_manager.saved_steps = state["written"]
        self.previous_seconds = state["seconds"]
        self.resumed_state = {key: state[key] for key in ("schedule", "dev_sample") if key in state}
        if self.saves_checkpoints:
            # The previous process may have been killed directly after it saved the checkpoint.
            step = self.optimizer.completed_steps
            checkpoint = checkpoints.load_checkpoint(
                self.config.directory.get_checkpoint_path(step)
            )
            self._update_best_and_prune(step, checkpoint)

    def run(self, budget: TrainingBudget | None = None) -> None:
        """Train until a stop condition holds, and then select the best model.

        After a stop signal, this raises SystemExit. It first saves any steps that are unsaved.
        """
        self._set_up_budget(budget or TrainingBudget.start_now(self.config.optimizer))
        initial_step = self.optimizer.completed_steps
        self.reporter = Reporter(
            self.config, initial_step, self.previous_seconds, self.processes.is_main
        )
        self.model.train()
        with self.reporter.open_outputs():
            self._update_schedule(self.previous_seconds)
            self._validate_initial_model(initial_step)
            self._run_steps()
            self._finish_training()

    def _set_up_budget(self, budget: TrainingBudget) -> None:
        self.schedule = TrainingSchedule(budget, self.config.optimizer.train_steps)
        if "schedule" in self.resumed_state:
            self.schedule.load_state_dict(self.resumed_state["schedule"])
        self.dev_sampler = None
        if self.validator is not None:
            self.dev_sampler = DevSampler(self.validator, budget)
            if self.resumed_state.get("dev_sample"):
                self.dev_sampler.load_state_dict(self.resumed_state["dev_sample"])

    def _validate_initial_model(self, step: int) -> None:
        """Validate the start of fine-tuning, or a step whose validation a signal has prevented."""
        if self.validator is None:
            return
        start = self.config.start
        if start.mode == "fine-tune" and not start.in_place:
            self.early_stopping.starting_step = step
        elif start.mode != "resume" or not self._is_validation_due(step):
            return
        self._validate_outside_loop(step)

    def _validate_outside_loop(self, step: int) -> None:
        with defer_stop_signals() as self.received_signals:
            self._validate_model(step)
            if step in self.early_stopping.history:
                self._save_checkpoint(step)
            self._exit_after_signal(step)

    def _run_steps(self) -> None:
        self.last_save_time = time.monotonic()
        with ExitStack() as stack:
            first_step = self.optimizer.completed_steps + 1
            while self._get_stop_reason() is None:
                step = self.optimizer.completed_steps + 1
                learning_rate = self.optimizer.learning_rate
                statistics = self.train_step(step)
                if step == first_step:
                    # Not earlier: the first step may compile for long, and has nothing to lose.
                    self.received_signals = stack.enter_context(defer_stop_signals())
                self.reporter.queue_step(step, learning_rate, statistics)
                self._finish_step(step)

    def _get_stop_reason(self) -> str | None:
        step_limit = self.optimizer.step_limit
        if step_limit and self.optimizer.completed_steps >= step_limit:
            return f"train_steps is {step_limit}"
        if self.optimizer.remaining_budget_fraction <= 0:
            return f"time_budget is {self.config.optimizer.time_budget:g} minutes"
        return self.early_stopping.get_stop_reason()

    def _update_schedule(self, training_seconds: float) -> None:
        if not self.schedule.budget.is_limited:
            return
        reserved_seconds = 0.0
        if self.dev_sampler is not None:
            pass_count = estimate_pass_count(self.early_stopping)
            reserved_seconds = self.dev_sampler.estimate_final_seconds(pass_count)
        fraction = self.schedule.compute_remaining_fraction(
            self.optimizer.completed_steps, training_seconds, reserved_seconds
        )
        # All processes use the main process's clock, so that their learning rates are equal.
        fraction, is_extended = self.processes.broadcast((fraction, self.schedule.is_extended))
        self.optimizer.remaining_budget_fraction = fraction
        self.reporter.remaining_budget_fraction = fraction
        if is_extended:
            self.optimizer.step_limit = 0
            self.reporter.step_limit = 0
        if self.optimizer.remaining_fraction <= 0:
            self.schedule.mark_finished()

    def _finish_step(self, step: int) -> None:
        """Report, validate and save if due. Exit if any process has received a stop signal."""
        self._update_schedule(self.reporter.elapsed_seconds)
        is_last_step = self._get_stop_reason() is not None
        should_validate = self.validator is not None and (
            is_last_step or self._is_validation_due(step)
        )
        save_interval = self.config.checkpoints.save_checkpoint_steps
        is_save_due = bool(save_interval) and step % save_interval == 0
        stream_state = self.stream.state_dict()
        if self.stream.is_bucket_exhausted and not is_last_step:
            call_until_signal(self.stream.load_next_bucket, self.received_signals)

        # Reporting synchronizes with the device, so a GPU reports only when it is necessary.
        is_report_due = self.device.type == "cpu" or step % self.config.report.report_every == 0
        if should_validate or is_report_due:
            self._report_and_check_divergence(step, check_weights=should_validate)
        if should_validate:
            self._validate_model(step)

        seconds_since_save = time.monotonic() - self.last_save_time
        signal_number, is_autosave_due = self.processes.all_reduce_max(
            [self._get_signal_number(), int(seconds_since_save > AUTOSAVE_INTERVAL_SECONDS)]
        )
        if any([should_validate, is_last_step, is_save_due, is_autosave_due, signal_number]):
            self._report_and_check_divergence(step, check_weights=not should_validate)
            self._save_checkpoint(step, stream_state)
            self.last_save_time = time.monotonic()
            self._exit_after_signal(step)

    def _exit_after_signal(self, step: int) -> None:
        [signal_number] = self.processes.all_reduce_max([self._get_signal_number()])
        if signal_number:
            logger.info("Stopped at step %d. Run the same command to resume.", step)
            sys.exit(128 + signal_number)

    def _get_signal_number(self) -> int:
        return self.received_signals[0] if self.received_signals else 0

    def _finish_training(self) -> None:
        last_step = self.optimizer.completed_steps
        logger.info("Training ended at step %d: %s", last_step, self._get_stop_reason())
        if self.validator is not None and last_step not in self.early_stopping.history:
            # A signal prevented the last validation, or the run was resumed with a lower limit.
            self._validate_outside_loop(last_step)
        if self.saves_checkpoints:
            progress.set_phase("Fitting")
            ranked_steps = self.early_stopping.rank_steps(trained_only=True)
            self.checkpoint_manager.prune_checkpoints(ranked_steps, finished=True)
            selector = BestModelSelector(
                self.checkpoint_manager, self.early_stopping, self.dev_sampler, self.reporter
            )
            selector.save_best_model(last_step)
            if self.update_judge is not None:
                self.update_judge.judge_best_model()

    def _is_validation_due(self, step: int) -> bool:
        history = self.early_stopping.history
        if step in history:
            return False
        is_auto = self.config.spec.settings.get("valid_steps") == AUTO
        is_extended = self.optimizer.step_limit != self.config.optimizer.train_steps
        if step % self.config.validation.valid_steps == 0 and not (is_auto and is_extended):
            return True
        elapsed_fraction = 1 - self.optimizer.remaining_budget_fraction
        if not is_auto:
            # The duration of a validation determines the time that is reserved for fitting.
            return not history and elapsed_fraction >= 0.5
        if self.dev_sampler is not None and self.dev_sampler.is_sample_too_small:
            return False
        # `auto` validates after each quarter of the run, whose length time_budget can change.
        validation_count = sum(validated_step > 0 for validated_step in history)
        return validation_count < int(AUTO_VALIDATION_COUNT * elapsed_fraction)

    def _report_and_check_divergence(self, step: int, check_weights: bool) -> None:
        """Flush the queued steps. Raise an error if a loss or a checked weight is not finite."""
        diverged_step = self.reporter.flush_steps()
        if diverged_step is None and check_weights and not self._has_finite_weights():
            diverged_step = step
        if diverged_step is None:
            return
        message = f"the loss became NaN or infinite at step {diverged_step}. "
        step_paths = self.config.directory.list_step_checkpoints()
        if step_paths:
            message += f"The last valid checkpoint is {step_paths[-1]}. "
        message += (
            f"Decrease learning_rate (now {self.config.optimizer.learning_rate:g}), "
            "increase warmup_steps, or set max_grad_norm"
        )
        raise UserError(message)

    def _has_finite_weights(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self.model.parameters())

    def _validate_model(self, step: int) -> None:
        """Add the scores of `step` to the history, unless a stop signal arrives first."""
        assert self.dev_sampler is not None
        start_time = time.monotonic()
        scores: Scores | None = None
        if self.processes.is_main:
            progress.set_phase("Validating")
            compute_scores = partial(self.dev_sampler.compute_scores, step)
            with self.optimizer.moving_average.use_averaged_weights():
                scores = call_until_signal(compute_scores, self.received_signals)
            progress.set_phase("Training")
        scores = self.processes.broadcast(scores)
        if scores is None:
            return
        self.early_stopping.history[step] = scores
        self.reporter.report_validation(step, scores, time.monotonic() - start_time)

        previous_factor = self.optimizer.plateau_factor
        self._update_plateau_factor()
        if self.optimizer.plateau_factor != previous_factor:
            logger.info(
                "Plateau %d: the learning rate is now %.3g",
                self.early_stopping.count_plateaus(),
                self.optimizer.learning_rate,
            )

    def _update_plateau_factor(self) -> None:
        decay = self.config.optimizer.learning_rate_decay
        self.optimizer.plateau_factor = decay ** self.early_stopping.count_plateaus()

    def _save_checkpoint(self, step: int, stream_state: dict[str, int] | None = None) -> None:
        """`stream_state` replaces that of the stream, which a signal may have left inconsistent."""
        with self.processes.run_main_process_first():
            if self.saves_checkpoints:
                # The starting model of fine-tuning is not listed, so it is never pruned.
                written_steps = self.checkpoint_manager.saved_steps
                if step not in written_steps and step != self.early_stopping.starting_step:
                    written_steps.append(step)
                checkpoint = self._build_checkpoint(step, stream_state or self.stream.state_dict())
                self.checkpoint_manager.save_checkpoint(step, checkpoint)
                self._update_best_and_prune(step, checkpoint)

    def _update_best_and_prune(self, step: int, checkpoint: Checkpoint) -> None:
        """Save `checkpoint` as `_best.pt` if `step` ranks first, and delete obsolete files."""
        ranked_steps = self.early_stopping.rank_steps()
        if ranked_steps and ranked_steps[0] == step:
            best_path = self.config.directory.best_model_path
            checkpoints.save_checkpoint(checkpoints.strip_training_state(checkpoint), best_path)
        trained_steps = self.early_stopping.rank_steps(trained_only=True)
        self.checkpoint_manager.prune_checkpoints(trained_steps, finished=False)

    def _build_checkpoint(self, step: int, stream_state: dict[str, int]) -> Checkpoint:
        """Return OpenNMT-py's checkpoint entries, and under "training" the state for resuming."""
        self.model_opt.onmt_wr["step"] = step
        regularizer_state = None if self.regularizer is None else self.regularizer.state_dict()
        with self.optimizer.moving_average.use_averaged_weights():
            model_weights = {
                name: weight
                for name, weight in self.model.state_dict().items()
                if "generator" not in name
            }
            return {
                "model": model_weights,
                "generator": self.model.generator.state_dict(),
                "vocab": vocabs_to_dict(self.vocabs),
                "opt": self.model_opt,
                "optim": self.optimizer.get_opennmt_state(),
                "training": {
                    "stream": stream_state,
                    "updater": self.optimizer.state_dict(),
                    "regularizer": regularizer_state,
                    "validations": self.early_stopping.history,
                    "starting_step": self.early_stopping.starting_step,
                    "written": self.checkpoint_manager.saved_steps,
                    "seconds": self.reporter.elapsed_seconds,
                    "schedule": self.schedule.state_dict(),
                    "dev_sample": self.dev_sampler and self.dev_sampler.state_dict(),
                },
            }
