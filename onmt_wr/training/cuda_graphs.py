"""Capturing the forward and backward pass as one CUDA graph for each batch shape.

Without graphs, at usual batch sizes, a large GPU is idle while Python launches each kernel.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_wr.datasets.packing import Batch, BatchShape, Example, PaddingIds, round_up_to_multiple
from onmt_wr.kernels.dropout import DeviceDropoutRate
from onmt_wr.models.opennmt import OpenNMTModules
from onmt_wr.regularize import strategies
from onmt_wr.training.objective import Objective
from onmt_wr.training.statistics import Statistics

# From 2.14, torch registers a generator at its first use in a capture, and the explicit call is
# deprecated. Earlier versions register only the default generator automatically.
_REQUIRES_GENERATOR_REGISTRATION = torch.__version__ < "2.14"


def round_up_dimension(size: int) -> int:
    """Round `size` up to a multiple of 8, with at most four results between powers of two."""
    return round_up_to_multiple(size, max(8, 2 ** (size.bit_length() - 3)))


def compute_static_shape(examples: list[Example]) -> BatchShape:
    """Return the static shape for `examples`, with room for at least one filler sentence."""
    return BatchShape(
        sentence_count=round_up_dimension(len(examples) + 1),
        src_length=round_up_dimension(max(len(example.src) for example in examples)),
        tgt_length=round_up_dimension(max(len(example.tgt) - 1 for example in examples)),
    )


def find_unmet_capture_requirement(objective: Objective, process_count: int) -> str | None:
    """Return the first requirement of graph capture that the run does not meet, or None."""
    if process_count != 1:
        return "one GPU"
    if isinstance(objective.network, OpenNMTModules):
        return "a model that the fast path supports"
    if objective.regularizer is not None:
        for strategy in objective.regularizer.strategies:
            # A user-defined strategy can have Python state, which a replay would not update.
            if type(strategy).__module__ != strategies.__name__:
                return "the built-in strategies"
    return None


class _CapturedGraph(NamedTuple):
    input_batch: Batch  # the graph reads this batch's device memory
    replay: Callable[[], Statistics]


class CapturedObjective:
    """Computes the gradients of an objective by replaying CUDA graphs."""

    def __init__(self, objective: Objective, padding_ids: PaddingIds) -> None:
        self.objective = objective
        self.padding_ids = padding_ids
        self.parameters = [
            parameter for parameter in objective.parameters() if parameter.requires_grad
        ]
        # A graph uses fixed addresses, so every value that varies is stored in these tensors.
        self.gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.loss_scale = self.gradients[0].new_zeros(())
        self.keep_probabilities = {
            "dropout": self.loss_scale.new_ones(()),
            "attention_dropout": self.loss_scale.new_ones(()),
        }
        self.graphs: dict[BatchShape, _CapturedGraph] = {}
        self.capture_stream = torch.cuda.Stream()
        self.memory_pool: Any = None

    def store_dropout_rate(self, option: str, rate: float) -> DeviceDropoutRate:
        """Write the rate of "dropout" or "attention_dropout" to the tensor that the graphs read."""
        device_rate = DeviceDropoutRate(rate)
        device_rate.keep_probability = self.keep_probabilities[option].fill_(1 - rate)
        return device_rate

    def backward(self, examples: list[Example], loss_scale: Tensor) -> Statistics:
        """Add the gradient of `loss_scale` times the loss to each parameter's `grad`."""
        self.loss_scale.copy_(loss_scale)
        shape = compute_static_shape(examples)
        batch = Batch.from_examples(examples, self.padding_ids, self.loss_scale.device, shape)
        if shape in self.graphs:
            input_batch = self.graphs[shape].input_batch
            input_batch.src.copy_tables_from(batch.src)
            input_batch.tgt.copy_tables_from(batch.tgt)
        else:
            self.graphs[shape] = _CapturedGraph(batch, self.capture_graph(batch))
        if self.parameters[0].grad is None:  # the optimizer cleared the previous step's gradients
            torch._foreach_zero_(self.gradients)
            for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
                parameter.grad = gradient

        # The next replay overwrites the output tensors. The other outputs are the sizes of the
        # batch that was captured, so those of the current batch replace them.
        outputs = self.graphs[shape].replay()
        statistics: Statistics = {
            name: value.clone() for name, value in outputs.items() if isinstance(value, Tensor)
        }
        statistics.update(batch.sizes)
        return statistics

    def capture_graph(self, batch: Batch) -> Callable[[], Statistics]:
        """Capture a graph for `batch`, and return a function that replays it."""
        graph = torch.cuda.CUDAGraph()
        generators = [torch.cuda.default_generators[self.loss_scale.device.index]]
        regularizer = self.objective.regularizer
        if regularizer is not None:
            generators.append(regularizer.generator)
            if _REQUIRES_GENERATOR_REGISTRATION:
                graph.register_generator_state(regularizer.generator)

        # The warm-up pass uploads the batch's tables and initializes the CUDA libraries.
        self.capture_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.capture_stream):
            self._compute_gradients(batch)
        torch.cuda.current_stream().wait_stream(self.capture_stream)

        with torch.cuda.graph(graph, self.memory_pool, self.capture_stream):
            gradients, statistics = self._compute_gradients(batch)
            torch._foreach_add_(self.gradients, [gradient.contiguous() for gradient in gradients])
        # Only one graph runs at a time, so all share one pool. It exists while any graph does.
        self.memory_pool = graph.pool()
        # Undo the warm-up's random draws. A resumed run captures at different steps, and must
        # still draw the same numbers.
        for generator in generators:
            generator.manual_seed(generator.initial_seed())

        def replay_graph() -> Statistics:
            graph.replay()
            return statistics

        return replay_graph

    def _compute_gradients(self, batch: Batch) -> tuple[tuple[Tensor, ...], Statistics]:
        loss, statistics = self.objective(replace(batch, loss_scale=self.loss_scale))
        return torch.autograd.grad(loss * self.loss_scale, self.parameters), statistics
