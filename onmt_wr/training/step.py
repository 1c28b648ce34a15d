"""One training step: reading batches, accumulating their gradients and updating the weights."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from onmt_wr.datasets.batching import BatchStream, RandomStream, derive_seed
from onmt_wr.datasets.packing import Batch, Example, get_padding_ids
from onmt_wr.errors import UserError
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.training.cuda_graphs import CapturedObjective, find_unmet_capture_requirement
from onmt_wr.training.distributed import DistributedObjective, ProcessGroup
from onmt_wr.training.objective import Objective
from onmt_wr.training.optimizer import Optimizer
from onmt_wr.training.statistics import Statistics, add_statistics

logger = logging.getLogger("onmt")

_EXACT_SOFTMAX_FRACTION = 0.05  # these last steps reduce the bias of a sampled softmax


def _get_scheduled_value[T](values: Sequence[T], start_steps: Sequence[int], step: int) -> T:
    """Return the value for `step`, where `values[i]` applies after `start_steps[i]`."""
    started_count = sum(start_step < step for start_step in start_steps)
    index = min(started_count, len(values)) - 1
    return values[max(0, index)]


@dataclass
class TrainingStep:
    config: RunConfig
    vocabs: dict[str, Any]
    objective: Objective
    optimizer: Optimizer
    stream: BatchStream
    processes: ProcessGroup

    def __post_init__(self) -> None:
        self.model = self.objective.network.model
        self.regularizer = self.objective.regularizer
        self.device = self.processes.device
        self.previous_statistics_per_token: Statistics = {}  # used only with fp16
        if self.device.type == "cuda":
            self.dropout_generator = torch.cuda.default_generators[self.device.index]
        else:
            self.dropout_generator = torch.default_generator

    @cached_property
    def distributed_objective(self) -> DistributedObjective:
        return DistributedObjective(self.objective, self.processes)

    @cached_property
    def captured_objective(self) -> CapturedObjective | None:
        """The objective as CUDA graphs, or None if the run does not use them."""
        if not self.config.devices.cuda_graphs or self.device.type != "cuda":
            return None
        unmet_requirement = find_unmet_capture_requirement(
            self.objective, self.processes.world_size
        )
        if unmet_requirement is None:
            return CapturedObjective(self.objective, get_padding_ids(self.vocabs))
        if self.config.spec.settings.get("cuda_graphs"):
            raise UserError(f"cuda_graphs needs {unmet_requirement}; set `cuda_graphs: false`")
        return None

    def pack_batch(self, examples: list[Example]) -> Batch:
        """Return `examples` as a packed batch on the training device."""
        return Batch.from_examples(examples, get_padding_ids(self.vocabs), self.device)

    def __call__(self, step: int) -> Statistics:
        """Run training step `step`, and return its statistics, summed over all processes.

        Every process reads all the batches of the step, and computes gradients for its shard.
        """
        self._update_dropout(step)
        if self.optimizer.remaining_fraction <= _EXACT_SOFTMAX_FRACTION:
            self.objective.softmax_sampler = None
        if self.regularizer is not None:
            self.regularizer.prepare_strategies(step)
        batch_config = self.config.batches
        accum_count = _get_scheduled_value(batch_config.accum_count, batch_config.accum_steps, step)
        batches = [next(self.stream) for _ in range(accum_count * self.processes.world_size)]
        normalization = self._compute_normalization(batches)
        while True:
            try:
                statistics = self._accumulate_gradients(step, batches, normalization)
                break
            except torch.cuda.OutOfMemoryError:
                self.optimizer.zero_grad()
            batches = self._reduce_memory_use(step, batches)
        self.optimizer.step()
        statistics = self.processes.all_reduce_statistics(statistics)
        if self.optimizer.scaler is not None:
            self._replace_nonfinite_statistics(statistics)
        return statistics

    def _update_dropout(self, step: int) -> None:
        config = self.config.regularization
        if len(config.dropout_steps) <= 1:
            return
        dropout = _get_scheduled_value(config.dropout, config.dropout_steps, step)
        attention_dropout = _get_scheduled_value(
            config.attention_dropout, config.dropout_steps, step
        )
        if self.captured_objective is not None:
            dropout = self.captured_objective.store_dropout_rate("dropout", dropout)
            attention_dropout = self.captured_objective.store_dropout_rate(
                "attention_dropout", attention_dropout
            )
        self.model.update_dropout(dropout, attention_dropout)
        # OpenNMT-py's RNN encoder does not pass the new rate to its embeddings.
        self.model.encoder.embeddings.update_dropout(dropout)

    def _compute_normalization(self, batches: list[list[Example]]) -> float:
        """Return the divisor of the loss: the mean number of tokens or sentences per process."""
        total = 0
        for examples in batches:
            if self.config.batches.normalization == "tokens":
                # As in OpenNMT-py, the start and end tokens are not counted.
                total += sum(len(example.tgt) - 2 for example in examples)
            else:
                total += len(examples)
        return total / self.processes.world_size

    def _accumulate_gradients(
        self, step: int, batches: list[list[Example]], normalization: float
    ) -> Statistics:
        """Run the forward and backward pass for this process's shard of `batches`."""
        total: Statistics = {}
        objective = self.distributed_objective
        batch_indices = range(self.processes.rank, len(batches), self.processes.world_size)
        for batch_index in batch_indices:
            self._seed_generators(step, batch_index)
            loss_scale = torch.full((), 1 / normalization, device=self.device)
            loss_scale = self.optimizer.apply_loss_scale(loss_scale)
            examples = batches[batch_index]
            if self.captured_objective is not None:
                statistics = self.captured_objective.backward(examples, loss_scale)
            else:
                # The processes average their gradients once per step, in its last backward pass.
                with objective.set_gradient_sync(batch_index == batch_indices[-1]):
                    loss, statistics = objective(
                        replace(self.pack_batch(examples), loss_scale=loss_scale)
                    )
                    (loss * loss_scale).backward()
            total = add_statistics(total, statistics)
        return total

    def _seed_generators(self, step: int, batch_index: int) -> None:
        """Seed each batch, so that no random state must be saved and none depends on the rank."""
        run_seed = self.config.initialization.seed
        dropout_seed = derive_seed(run_seed, RandomStream.DROPOUT, step, batch_index)
        self.dropout_generator.manual_seed(dropout_seed)
        if self.regularizer is not None:
            wr_seed = derive_seed(run_seed, RandomStream.WORD_REGULARIZATION, step, batch_index)
            self.regularizer.generator.manual_seed(wr_seed)

    def _reduce_memory_use(self, step: int, batches: list[list[Example]]) -> list[list[Example]]:
        """Disable CUDA graphs or split the batches, and return the batches for the next attempt."""
        if self.captured_objective is not None:
            # Existing graphs keep their memory during the warm-up pass for a new shape.
            logger.warning("Out of GPU memory at step %d; continuing without cuda_graphs", step)
            self.captured_objective = None
            return batches
        if self.processes.world_size > 1 or all(len(examples) == 1 for examples in batches):
            raise UserError(
                f"out of GPU memory with batch_size={self.config.batches.batch_size}: "
                "decrease batch_size and increase accum_count"
            )
        logger.warning("Out of GPU memory at step %d; splitting its batches into halves", step)
        halves = []
        for examples in batches:
            halves.append(examples[::2])
            if len(examples) > 1:
                halves.append(examples[1::2])
        return halves

    def _replace_nonfinite_statistics(self, statistics: Statistics) -> None:
        """Replace NaN and infinite values in place, using the previous step's values per token.

        In fp16 a forward pass can overflow, and the scaler then skips the update. If repeated
        overflows have reduced the loss scale below 1, the values are kept, which stops the run.
        """
        has_diverged = self.optimizer.apply_loss_scale(torch.ones((), device=self.device)) < 1
        token_count = statistics["tgt_tokens"]
        for name, value in statistics.items():
            if isinstance(value, Tensor) and value.is_floating_point():
                replacement = self.previous_statistics_per_token.get(name, 0.0) * token_count
                statistics[name] = torch.where(value.isfinite() | has_diverged, value, replacement)
                self.previous_statistics_per_token[name] = statistics[name] / token_count
