"""Communication between the processes that train one model. With one process it is a no-op."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from onmt_wr.datasets.packing import Batch
from onmt_wr.models.opennmt import OpenNMTModules
from onmt_wr.training.objective import Objective
from onmt_wr.training.statistics import Statistics


@dataclass
class ProcessGroup:
    """The rank and the device of this process, and the collective operations of its group."""

    rank: int = 0
    world_size: int = 1
    gpu_index: int | None = None  # the CUDA device index; None for the CPU

    @property
    def is_main(self) -> bool:
        """Only the main process validates, logs and writes files."""
        return self.rank == 0

    @property
    def device(self) -> torch.device:
        return (
            torch.device("cpu") if self.gpu_index is None else torch.device("cuda", self.gpu_index)
        )

    def all_reduce_max(self, values: list[int]) -> list[int]:
        """Return each value's maximum over the processes. It runs on the CPU, so no GPU waits."""
        if self.world_size == 1:
            return values
        tensor = torch.tensor(values)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def all_reduce_statistics(self, statistics: Statistics) -> Statistics:
        """Return each statistic's sum over the processes."""
        if self.world_size == 1:
            return statistics
        values = [
            torch.as_tensor(value).to(self.device, torch.float32, non_blocking=True)
            for value in statistics.values()
        ]
        sums = torch.stack(values)
        distributed.all_reduce(sums)
        return dict(zip(statistics, sums, strict=True))

    def broadcast[T](self, value: T) -> T:
        """Return the main process's `value`. The other processes block until it is sent."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects, device=torch.device("cpu"))
        return objects[0]

    @contextmanager
    def run_main_process_first(self) -> Iterator[None]:
        """Block the other processes until the main process has left the context."""
        if not self.is_main:
            self.broadcast(None)
        yield
        if self.is_main:
            self.broadcast(None)


class _ObjectiveModule(nn.Module):
    """An objective as a module, so that DistributedDataParallel finds all its parameters."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self.model = objective.network.model
        self.discriminator = objective.discriminator

    def forward(self, batch: Batch) -> tuple[Tensor, Statistics]:
        return self.objective(batch)


def _wrap_in_data_parallel(objective: Objective) -> DistributedDataParallel:
    # The buffers are constant, so they need no broadcast before each forward pass.
    buffer_options: dict[str, Any]
    if torch.__version__ >= "2.13":
        buffer_options = {"forward_sync_buffers": False}
    else:
        buffer_options = {"broadcast_buffers": False}
    # OpenNMT-py's modules can skip parameters, such as an expert that receives no token.
    can_skip_parameters = isinstance(objective.network, OpenNMTModules)
    return DistributedDataParallel(
        _ObjectiveModule(objective), find_unused_parameters=can_skip_parameters, **buffer_options
    )


class DistributedObjective:
    """An objective whose gradients are averaged over the processes."""

    def __init__(self, objective: Objective, processes: ProcessGroup) -> None:
        self.objective = objective
        self.data_parallel = None
        if processes.world_size > 1:
            self.data_parallel = _wrap_in_data_parallel(objective)

    def __call__(self, batch: Batch) -> tuple[Tensor, Statistics]:
        if self.data_parallel is None:
            return self.objective(batch)
        return self.data_parallel(batch)

    def set_gradient_sync(self, enabled: bool) -> AbstractContextManager[None]:
        """Return a context in which a backward pass averages gradients only if `enabled`."""
        if self.data_parallel is None or enabled:
            return nullcontext()
        return self.data_parallel.no_sync()
