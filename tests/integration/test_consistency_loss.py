"""The consistency loss between two forward passes."""

import pytest
import torch
from torch.nn import functional

from onmt_wr.kernels import cross_entropy
from onmt_wr.kernels.divergence import compute_symmetric_kl_divergence


def test_divergence_equals_precomputed_value():
    probabilities = torch.tensor([[[0.5, 0.5]], [[0.8, 0.2]]])
    # A constant offset in the logits must not affect the result.
    logit_differences = probabilities[0].log() - probabilities[1].log() + 7
    mean_divergence, _ = compute_symmetric_kl_divergence(probabilities, logit_differences)
    assert mean_divergence.item() == pytest.approx((0.22314 + 0.19274) / 2, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_two_pass_loss_and_gradients_equal_reference(monkeypatch, seed):
    monkeypatch.setattr(cross_entropy, "CHUNK_ROWS", 64)
    label_smoothing = 0.1
    consistency_weight = 2.5
    torch.manual_seed(seed)
    output_layer = torch.nn.Linear(16, 50)
    states = (3 * torch.randn(2, 96, 16)).requires_grad_()
    labels = torch.randint(50, (96,))
    token_mask = torch.rand(96) < 0.8

    first_pass, second_pass = output_layer(states[:, token_mask]).log_softmax(-1)
    expected_loss = 0
    for log_probs, other_log_probs in [(first_pass, second_pass), (second_pass, first_pass)]:
        translation_loss = functional.cross_entropy(
            log_probs, labels[token_mask], reduction="sum", label_smoothing=label_smoothing
        )
        kl_loss = functional.kl_div(log_probs, other_log_probs, reduction="sum", log_target=True)
        expected_loss += (translation_loss + consistency_weight * kl_loss) / 2

    actual_loss = cross_entropy.compute_output_loss(
        states,
        output_layer.weight,
        output_layer.bias,
        labels,
        token_mask,
        label_smoothing,
        consistency_weight,
    ).total

    torch.testing.assert_close(actual_loss, expected_loss)
    inputs = [states, *output_layer.parameters()]
    actual_gradients = torch.autograd.grad(actual_loss, inputs)
    expected_gradients = torch.autograd.grad(expected_loss, inputs)
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=1e-4, rtol=1e-4)
