"""Saving a run's step checkpoints, and deleting those that are no longer needed."""

import logging
from collections.abc import Sequence

from onmt_wr import checkpoints
from onmt_wr.checkpoints import Checkpoint
from onmt_wr.config.schema import CheckpointConfig
from onmt_wr.runs.run_directory import RunDirectory

logger = logging.getLogger("onmt")


class CheckpointManager:
    def __init__(self, directory: RunDirectory, config: CheckpointConfig) -> None:
        self.directory = directory
        self.config = config
        self.saved_steps: list[int] = []  # only these were written by this run and may be deleted

    def save_checkpoint(self, step: int, checkpoint: Checkpoint) -> None:
        path = self.directory.get_checkpoint_path(step)
        logger.info("Saving checkpoint %s", path)
        checkpoints.save_checkpoint(checkpoint, path)

    def prune_checkpoints(self, ranked_steps: Sequence[int], finished: bool) -> None:
        """Delete all but the latest, the best, those to average and the periodic checkpoints.

        Until the run has finished, the second latest also stays, in case the latest is damaged.
        """
        latest_count = 1 if finished else 2
        kept_steps = set(self.saved_steps[-latest_count:])
        kept_steps.update(ranked_steps[:1])
        kept_steps.update(self.select_steps_to_average(ranked_steps))
        interval = self.config.save_checkpoint_steps
        if interval:
            periodic_steps = [step for step in self.saved_steps if step % interval == 0]
            if self.config.keep_checkpoint > 0:
                periodic_steps = periodic_steps[-self.config.keep_checkpoint :]
            kept_steps.update(periodic_steps)
        for step in set(self.saved_steps) - kept_steps:
            self.directory.get_checkpoint_path(step).unlink(missing_ok=True)

    def select_steps_to_average(self, ranked_steps: Sequence[int]) -> list[int]:
        """Return the best saved steps or, without validation, the latest, in ascending order."""
        candidates = ranked_steps or self.saved_steps[::-1]
        steps = candidates[: self.config.average_checkpoints]
        return sorted(step for step in steps if self.directory.get_checkpoint_path(step).exists())
