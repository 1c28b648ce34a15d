"""The symmetric Kullback-Leibler divergence between the predictions of two passes."""

import torch
from torch import Tensor


def compute_symmetric_kl_divergence(
    probabilities: Tensor, logit_difference: Tensor
) -> tuple[Tensor, Tensor]:
    """Return (KL(p, q) + KL(q, p)) / 2 and its gradient with respect to both passes' logits.

    Because p and q each sum to one, the two divergences add up to Σ (p − q) × logit_difference,
    which needs no logarithm.

    Args:
        probabilities: p and q, [2, tokens, vocabulary].
        logit_difference: p's logits minus q's, [tokens, vocabulary].

    Returns:
        The divergence [tokens] and the gradient [2, tokens, vocabulary].
    """
    probability_difference = probabilities[0] - probabilities[1]
    gradient = torch.empty_like(probabilities)
    for distribution, pass_gradient in zip(probabilities, gradient, strict=True):
        torch._softmax_backward_data(
            logit_difference, distribution, -1, logit_difference.dtype, grad_input=pass_gradient
        )
    gradient += probability_difference
    gradient *= 0.5
    gradient[1].neg_()
    return probability_difference.mul_(logit_difference).sum(-1).float() / 2, gradient
