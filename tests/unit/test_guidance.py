"""The mixture of a model's probabilities with those of fuzzy matches."""

import math

import pytest
import torch
from test_literals import build_translator

from onmt_wr.decoding.candidates import TopKSelector
from onmt_wr.decoding.datastore import NEIGHBOR_COUNT, Datastore
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.guidance import GuidanceWeights, GuidedSelector
from onmt_wr.decoding.matches import MatchFinder, _rename_placeholders, prefer_approved_hypothesis
from onmt_wr.memory.lookup import TranslationMemory


def test_mixture_has_hand_computed_probabilities(monkeypatch):
    monkeypatch.setattr("onmt_wr.kernels.topk.is_native", lambda _: False)
    layer = torch.nn.Linear(2, 4)
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor([0.5, 0.3, 0.1, 0.1]).log()
    entry_indices = torch.arange(NEIGHBOR_COUNT)[None]
    datastore = Datastore(
        keys=torch.tensor([1.0, 0.0]).expand(1, NEIGHBOR_COUNT, 2),
        token_ids=torch.where(entry_indices < 2, 3, 0),
        similarities=torch.where(entry_indices < 2, 1.0, 0.0),
        is_padding=entry_indices > 2,
    )
    # The neighbors have the weights 2, 2 and 1, and the memory has a share of 3 / 4.
    weights = GuidanceWeights(10.0, math.log(2), 0.0, math.log(3), 0.0, 0.0)
    selector = GuidedSelector(TopKSelector(layer, torch.float32), datastore, weights)

    states = torch.tensor([[2.0, 0.0]])
    log_probs, token_ids = selector.select_candidates(states, 2)
    probabilities = torch.zeros(4).index_add(0, token_ids[0], log_probs[0].exp())
    assert probabilities.tolist() == pytest.approx([0.275, 0.075, 0, 0.625], abs=1e-5)
    other_log_probs = selector.compute_log_probs(torch.tensor([2, 3]), states, log_probs, token_ids)
    assert other_log_probs[0].exp().tolist() == pytest.approx([0.025, 0.625], abs=1e-5)


def test_match_gets_placeholder_names_of_source():
    pair = (("｟num_3｠", "｟word_0｠", "｟num_0｠"), ("｟num_0｠", "a", "｟num_3｠", "｟word_0｠"))
    assert _rename_placeholders(pair, ["｟word_2｠", "｟num_0｠"]) == (
        ("｟num_0｠", "｟word_2｠", "｟num_1｠"),
        ("｟num_1｠", "a", "｟num_0｠", "｟word_2｠"),
    )


def test_engine_without_guidance_reports_similarity_and_machine_origin():
    translator = build_translator(lambda source: ["模型"])
    translator.memory = TranslationMemory.from_pairs([("pilih tabel", "选择表格")], ("id", "zh"))
    [[hypothesis]] = translator.translate_n_best(["pilih tabel itu"])
    assert (hypothesis.text, hypothesis.origin) == ("模型", Origin.MACHINE)
    assert hypothesis.similarity == pytest.approx(22 / 26)


def test_target_of_match_with_same_words_is_ranked_first():
    memory = TranslationMemory.from_pairs([("Pilih Tabel:", "选择表格：")], ("id", "zh"))
    examples = [{"text": text, "src": text.split()} for text in ("Pilih tabel", "Pilih tabel itu")]
    MatchFinder(build_translator(None).pipeline).add_matches(examples, memory, can_guide=True)
    hypotheses = [Hypothesis("模型", -0.1), Hypothesis("选择表格", -0.2)]
    best_texts = [prefer_approved_hypothesis(hypotheses, example)[0].text for example in examples]
    assert best_texts == ["选择表格", "模型"]
