"""Reranking with a reverse model, on stored checkpoints of both directions."""

from pathlib import Path

import pytest
import torch
import toy

from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError

STORED_RUN = Path(__file__).parents[1] / "stored/format-2-stages/runs/stages"
FORWARD_MODEL = STORED_RUN / "model_best.pt"
REVERSE_MODEL = STORED_RUN / "model.stages/reverse-4d2ea818f6/model_best.pt"


@torch.no_grad()
def compute_mean_log_prob(translator, source, target):
    """Return log P(target | source) per token, from OpenNMT-py's forward pass."""
    model = translator.engine.decoder.model
    vocabs = translator.engine.vocabs
    [(source_tokens, target_tokens)] = translator.pipeline.transform_pairs([(source, target)])
    source_ids = torch.tensor(vocabs["src"](source_tokens))[None, :, None]
    target_ids = torch.tensor(vocabs["tgt"](["<s>", *target_tokens, "</s>"]))[None, :, None]
    states, _ = model(source_ids, target_ids, torch.tensor([len(source_tokens)]))
    return model.generator(states).log_softmax(2).gather(2, target_ids[:, 1:]).mean().item()


def test_rescoring_ranks_by_weighted_sum_of_scores():
    reverse_weight = 3
    words = list(toy.WORDS)
    # More than eight tokens, so that the repetition penalty does not apply.
    sources = [" ".join(words), " ".join(words[1:])]
    beams = load_translator(FORWARD_MODEL, n_best=5).translate_n_best(sources)
    reverse_translator = load_translator(REVERSE_MODEL)

    translator = load_translator(
        FORWARD_MODEL, n_best=2, reverse_model=REVERSE_MODEL, reverse_weight=reverse_weight
    )
    results = translator.translate_n_best(sources)

    for source, beam, actual in zip(sources, beams, results, strict=True):
        rescored = []
        for hypothesis in beam:
            reverse_score = compute_mean_log_prob(reverse_translator, hypothesis.text, source)
            score = hypothesis.score + reverse_weight * reverse_score
            rescored.append(hypothesis._replace(score=score))
        expected = sorted(rescored, key=lambda hypothesis: -hypothesis.score)[:2]
        for actual_hypothesis, expected_hypothesis in zip(actual, expected, strict=True):
            assert actual_hypothesis.text == expected_hypothesis.text
            assert actual_hypothesis.score == pytest.approx(expected_hypothesis.score, abs=1e-3)


def test_rescored_ensemble_writes_one_translation_per_line(tmp_path):
    flags = ["-model", FORWARD_MODEL, FORWARD_MODEL, "-reverse_model", REVERSE_MODEL]
    sources = ["saya suka 42 ikan", "", "17"]
    translations = toy.run_translate(FORWARD_MODEL, sources, tmp_path, *flags)
    assert "42" in translations[0]
    assert translations[1:] == ["", "17"]


def test_reverse_model_with_forward_direction_is_rejected():
    with pytest.raises(UserError, match="must translate in the reverse direction: src_lang=zh"):
        load_translator(FORWARD_MODEL, reverse_model=FORWARD_MODEL)
