"""`average_decay`: an exponential moving average of a model's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class MovingAverage:
    """The average is disabled if `decay` is 0. Otherwise it is updated every `interval` steps."""

    def __init__(self, model: nn.Module, decay: float, interval: int) -> None:
        self.model = model
        self.decay = decay
        self.interval = interval
        # The weights that are not in the model: the average, except in `use_averaged_weights`.
        self.shadow_weights: list[Tensor] | None = None

    def update_average(self, step: int) -> None:
        """Include the weights after `step`, which counts from 1."""
        if not self.decay or (step - 1) % self.interval != 0:
            return
        weights = [parameter.detach() for parameter in self.model.parameters()]
        if self.shadow_weights is None:
            self.shadow_weights = [weight.clone() for weight in weights]
        else:
            update_weight = max(self.decay, 9 / (step + 10))  # the same warm-up as in OpenNMT-py
            torch._foreach_lerp_(self.shadow_weights, weights, update_weight)

    @contextmanager
    def use_averaged_weights(self) -> Iterator[None]:
        """Put the average, if there is one, in the model for the duration of the context."""
        self._swap_weights()
        try:
            yield
        finally:
            self._swap_weights()

    def restore_training_weights(self, training_weights: list[Tensor]) -> None:
        """Resume from a checkpoint, whose averaged weights are already in the model."""
        device = next(self.model.parameters()).device
        self.shadow_weights = [weight.to(device) for weight in training_weights]
        self._swap_weights()

    def _swap_weights(self) -> None:
        if self.shadow_weights is None:
            return
        for index, parameter in enumerate(self.model.parameters()):
            model_weight = parameter.data
            parameter.data = self.shadow_weights[index]
            self.shadow_weights[index] = model_weight
