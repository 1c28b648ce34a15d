"""The output layer of the sampled softmax."""

import pytest
import torch

from onmt_wr.training.sampled_softmax import SoftmaxSampler


@pytest.mark.parametrize("seed", range(3))
def test_labels_keep_their_logits_and_denominator_is_unbiased(seed):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(8, 400).requires_grad_(False)
    states = torch.randn(30, 8)
    labels = torch.randint(400, (30,))
    exact_logits = layer(states)
    label_counts = [1000 // rank for rank in range(1, 401)]
    sampler = SoftmaxSampler(label_counts, sample_size=50)

    denominators = []
    for _ in range(300):
        weight, bias, label_indices = sampler.sample_output_layer(layer, labels)
        assert len(weight.unique(dim=0)) == len(weight) == 128
        logits = states @ weight.T + bias
        torch.testing.assert_close(
            logits[range(30), label_indices], exact_logits[range(30), labels]
        )
        denominators.append(logits.exp().sum(1))
    expected = exact_logits.exp().sum(1)
    torch.testing.assert_close(torch.stack(denominators).mean(0), expected, rtol=0.03, atol=0)


def test_frequent_token_is_always_drawn_and_keeps_its_bias():
    torch.manual_seed(0)
    layer = torch.nn.Linear(8, 400).requires_grad_(False)
    sampler = SoftmaxSampler([10**12] + [0] * 399, sample_size=20)
    for _ in range(10):
        _, bias, _ = sampler.sample_output_layer(layer, torch.tensor([7]))
        assert bias[:2].tolist() == layer.bias[[7, 0]].tolist()


def test_small_vocabulary_is_not_sampled():
    layer = torch.nn.Linear(8, 150)
    labels = torch.tensor([3, 149])
    output_layer = SoftmaxSampler([1] * 150, sample_size=100).sample_output_layer(layer, labels)
    assert output_layer.weight is layer.weight
    assert output_layer.labels is labels
