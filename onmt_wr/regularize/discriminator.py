"""A binary classifier that predicts from a final hidden state whether its token was perturbed."""

from typing import Any

import torch
from torch import Tensor, nn


class _GradientReversal(torch.autograd.Function):
    """The identity in the forward pass. The backward pass negates the gradient."""

    @staticmethod
    def forward(ctx: Any, states: Tensor) -> Tensor:
        return states.view_as(states)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return -gradient


class Discriminator(nn.Module):
    """A linear classifier over hidden states.

    By default, the translation model also minimizes the classifier's loss, as in equation 12 of
    the paper. With `reverse_gradient`, the translation model maximizes it.
    """

    def __init__(self, hidden_size: int, reverse_gradient: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(hidden_size, 1)
        self.reverse_gradient = reverse_gradient

    def forward(self, states: Tensor, is_perturbed: Tensor) -> Tensor:
        """Compute the binary cross-entropy of each token.

        Args:
            states: [tokens, hidden_size]
            is_perturbed: [tokens], the labels.

        Returns:
            [tokens]
        """
        if self.reverse_gradient:
            states = _GradientReversal.apply(states)
        logits = self.linear(states.float()).squeeze(1)
        return nn.functional.binary_cross_entropy_with_logits(
            logits, is_perturbed.float(), reduction="none"
        )
