"""Ranking checkpoints and stopping early, from given validation scores."""

from types import SimpleNamespace

import pytest

from onmt_wr.training.early_stopping import EarlyStopping


def create_early_stopping(criteria, history):
    config = SimpleNamespace(early_stopping=2, early_stopping_criteria=criteria, plateau_stop=0)
    return EarlyStopping(config, history)


def test_improvement_in_any_criterion_prevents_early_stopping():
    history = {1: {"ppl": 5, "BLEU": 11}, 2: {"ppl": 6, "BLEU": 12}, 3: {"ppl": 7, "BLEU": 12}}
    reason = create_early_stopping(["ppl"], history).get_stop_reason()
    assert reason == "no improvement in ppl for 2 validations"
    assert create_early_stopping(["ppl", "BLEU"], history).get_stop_reason() is None


@pytest.mark.parametrize(
    ("bleu_scores", "chrf_scores", "expected_best_step"),
    [
        ([0, 0, 0], [9, 14, 12], 2),
        ([0.1, 0.04, 0.08], [9, 12, 14], 3),
        ([20, 20, 19], [40, 41, 45], 2),
        ([4.9, 6, 3], [30, 25, 28], 2),
        ([0, 0, 0], [0, 0, 0], 3),  # the lowest perplexity
    ],
)
def test_chrf_ranks_steps_when_bleu_is_low_or_tied(bleu_scores, chrf_scores, expected_best_step):
    history = {}
    for step, (bleu, chrf) in enumerate(zip(bleu_scores, chrf_scores, strict=True), start=1):
        history[step] = {"ppl": 10 - step, "BLEU": bleu, "chrF": chrf}
    assert create_early_stopping(["BLEU"], history).rank_steps()[0] == expected_best_step
