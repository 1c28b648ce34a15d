"""The effect of `consistency` and `weight_decay` on a training step."""

import pytest
import torch
import toy


def create_word_level_trainer(directory, **settings):
    toy.write_corpus(directory / "corpus", target_separator=" ", train_pair_count=100)
    return toy.create_trainer(directory, transforms=[], **settings)


def test_consistency_averages_clean_and_perturbed_pass(tmp_path):
    def run_first_step(**settings):
        return create_word_level_trainer(tmp_path, dropout=[0.0], **settings).train_step(1)

    mask_all_tokens = {"train_transforms": ["wr_sum"], "wr_src_prob": 1, "wr_tgt_prob": 1}
    clean_statistics = run_first_step()
    perturbed_statistics = run_first_step(**mask_all_tokens)
    two_pass_statistics = run_first_step(**mask_all_tokens, consistency=1)

    expected_nll = (clean_statistics["nll"] + perturbed_statistics["nll"]) / 2
    torch.testing.assert_close(two_pass_statistics["nll"], expected_nll)
    assert two_pass_statistics["divergence"] > 1


@pytest.mark.parametrize("optim", ["adam", "muon"])
def test_weight_decay_applies_only_to_matrices(tmp_path, optim):
    learning_rate = 0.01
    weight_decay = 3
    settings = {"optim": optim, "learning_rate": learning_rate}
    baseline_trainer = create_word_level_trainer(tmp_path, **settings, weight_decay=0)
    decay_trainer = create_word_level_trainer(tmp_path, **settings, weight_decay=weight_decay)
    initial_weights = [weight.detach().clone() for weight in baseline_trainer.model.parameters()]

    baseline_trainer.train_step(1)
    decay_trainer.train_step(1)

    for initial_weight, baseline_weight, decayed_weight in zip(
        initial_weights,
        baseline_trainer.model.parameters(),
        decay_trainer.model.parameters(),
        strict=True,
    ):
        decay_rate = learning_rate * weight_decay if initial_weight.dim() > 1 else 0
        torch.testing.assert_close(baseline_weight - decayed_weight, decay_rate * initial_weight)
