"""Muon (Jordan et al. 2024): momentum, with an approximately orthogonal update for each matrix."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

# The coefficients of x, x³ and x⁵ in each Newton-Schulz iteration, by the number of iterations.
# With 3, each polynomial is the best approximation of 1 on the image of [0.01, 1] under the
# previous ones, as in Polar Express (Amsel et al. 2025). With 5, the range extends down to 0.002.
_NEWTON_SCHULZ_COEFFICIENTS = {
    3: [(7.9424, -22.2874, 15.824), (3.6168, -2.6555, 0.5127), (2.6681, -1.9508, 0.4363)],
    5: [(3.4445, -4.7750, 2.0315)] * 5,
}
# Updates are scaled to the RMS of Adam's, so one learning rate suits both (Liu et al. 2025).
_ADAM_UPDATE_RMS = 0.2


def select_hidden_matrices(model: nn.Module) -> list[nn.Parameter]:
    """Return the parameters for Muon. Adam updates embeddings, the output layer and all vectors."""
    matrices = []
    for name, parameter in model.named_parameters():
        is_hidden = "embeddings" not in name and "generator" not in name
        if is_hidden and parameter.dim() == 2 and parameter.requires_grad:
            matrices.append(parameter)
    return matrices


def orthogonalize_matrices(matrices: Tensor, iterations: int) -> Tensor:
    """Move the singular values of `matrices` [count, rows, columns] from (0, 1] to about 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]  # selects the smaller Gram matrix
    for linear, cubic, quintic in _NEWTON_SCHULZ_COEFFICIENTS[iterations]:
        gram = matrices.mT @ matrices if is_tall else matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        if is_tall:
            matrices = torch.baddbmm(matrices, matrices, polynomial, beta=linear)
        else:
            matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class Muon(torch.optim.Optimizer):
    """Updates all matrices of one shape as a batch, and orthogonalizes them in `dtype`.

    `torch.optim.Muon` always computes in bf16, and updates the matrices one at a time.
    """

    def __init__(
        self, matrices: Iterable[nn.Parameter], dtype: torch.dtype, momentum: float, iterations: int
    ) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self.dtype = dtype
        self.momentum = momentum
        self.iterations = iterations

    @torch.no_grad()
    def step(self, closure: Any = None, skip_update: Tensor | None = None) -> Any:
        """Update the matrices and clear their gradients, so that Adam, which has them, skips them.

        If the boolean scalar `skip_update` is true, weights and momenta do not change. It is a
        tensor so that the host does not synchronize with the device.
        """
        (group,) = self.param_groups
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                matrices_by_shape[matrix.shape].append(matrix)
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        for shape, matrices in matrices_by_shape.items():
            updates = self._compute_updates(matrices, skip_update)
            step_size = group["lr"] * _ADAM_UPDATE_RMS * max(shape) ** 0.5
            torch._foreach_add_(matrices, updates.unbind(), alpha=-step_size)
            for matrix in matrices:
                matrix.grad = None

    def _compute_updates(self, matrices: list[Any], skip_update: Tensor | None) -> Tensor:
        """Update the momenta, and return [count, rows, columns] orthogonalized Nesterov updates."""
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        # All operations reuse this buffer, which starts as the gradients.
        updates = torch.stack([matrix.grad for matrix in matrices])
        if skip_update is not None:
            updates = torch.where(skip_update, torch.stack(momenta), updates)
        torch._foreach_lerp_(momenta, updates.unbind(), 1 - self.momentum)
        torch._foreach_lerp_(updates.unbind(), momenta, self.momentum)
        norms = torch.linalg.vector_norm(updates, dim=(1, 2), keepdim=True).clamp_min_(1e-12)
        updates.div_(norms)
        updates.copy_(orthogonalize_matrices(updates.to(self.dtype), self.iterations))
        if skip_update is not None:
            updates.masked_fill_(skip_update, 0)
        return updates
