"""Equivalence of the built-in beam search and OpenNMT-py's, for single models and ensembles."""

import pytest
import toy
from onmt.decoders.ensemble import EnsembleModel

from onmt_wr.config.translation import build_decoding_config
from onmt_wr.decoding.datastore import TokenizedMatch
from onmt_wr.decoding.guidance import GuidanceWeights
from onmt_wr.decoding.opennmt import OpenNMTEngine
from onmt_wr.decoding.search import BeamSearchEngine
from onmt_wr.decoding.selection import build_pytorch_engine

TIED_WEIGHTS = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
MODEL_SETTINGS = {
    "transformer": toy.TRANSFORMER | {"layers": 2, "add_ffnbias": True},
    "transformer-tied": toy.TRANSFORMER | TIED_WEIGHTS | {"add_qkvbias": True},
    "transformer-gelu-wide": toy.TRANSFORMER
    | {"pos_ffn_activation_fn": "gelu", "transformer_ff": 2048},
    "transformer-gated-frozen": toy.TRANSFORMER
    | {"pos_ffn_activation_fn": "silu", "freeze_encoder": True},
    "lstm-frozen": toy.LSTM | {"freeze_decoder": True},
    "lstm-deep-tied": toy.LSTM | TIED_WEIGHTS | {"layers": 3},
    "lstm-unidirectional": {"layers": 2, "global_attention": "dot"},
}
SEARCH_SETTINGS = [
    {"beam_size": 1},
    {"beam_size": 5, "n_best": 3},
    {"beam_size": 4, "min_length": 7, "ban_unk_token": True, "batch_size": 20},
]
LONG_SEARCH_SETTINGS = {
    "beam_size": 3,
    "n_best": 3,
    "length_penalty": "wu",
    "alpha": 0.6,
    "min_length": 18,
}
EXAMPLES = [{"src": source.split(), "tgt": None} for source, _ in toy.generate_pairs(8, seed=5)]
# The low limits truncate translations, and the high ones exceed the initial key-value cache.
MAX_LENGTHS = [4, 22, 9, 22, 22, 4, 22, 22]
TRAIN_STEPS = 20


def train_model(directory, model_settings, **overrides):
    """Return a trainer whose model has been trained briefly and is in evaluation mode."""
    toy.write_corpus(directory / "corpus", target_separator=" ", train_pair_count=100)
    trainer = toy.create_trainer(directory, model_settings, transforms=[], **overrides)
    for step in range(1, TRAIN_STEPS + 1):
        trainer.train_step(step)
    trainer.model.eval()
    return trainer


def decode_examples(engine):
    """Return the hypotheses of all examples as one list."""
    hypotheses = []
    for n_best_list in engine.translate(EXAMPLES, MAX_LENGTHS):
        hypotheses.extend(n_best_list)
    return hypotheses


def assert_search_matches_opennmt(trainers, config, ignore_token_order=False):
    models = [trainer.model for trainer in trainers]
    model_opts = [trainer.model_opt for trainer in trainers]
    vocabs = trainers[0].vocabs
    engine = build_pytorch_engine(models, vocabs, model_opts, config)
    assert isinstance(engine, BeamSearchEngine)
    reference_model = EnsembleModel(models) if len(models) > 1 else models[0]
    reference_engine = OpenNMTEngine(reference_model, vocabs, model_opts[0], config)

    pairs = zip(decode_examples(engine), decode_examples(reference_engine), strict=True)
    for actual, expected in pairs:
        if ignore_token_order:
            assert sorted(actual.text.split()) == sorted(expected.text.split())
        else:
            assert actual.text == expected.text
        assert actual.is_truncated == expected.is_truncated
        assert actual.score == pytest.approx(expected.score, abs=1e-4)


def assert_search_follows_matches(trainers, config):
    """With the largest share, the search generates the target of a match with the same source."""
    models = [trainer.model for trainer in trainers]
    model_opts = [trainer.model_opt for trainer in trainers]
    engine = build_pytorch_engine(models, trainers[0].vocabs, model_opts, config)
    # The targets are short, since the later states of a barely trained LSTM are nearly parallel.
    words = list(toy.WORDS.values())
    targets = [" ".join(words[index : index + 1 + index % 3]) for index in range(len(EXAMPLES))]
    weights = GuidanceWeights(1e5, 0.0, 0.0, 30.0, 0.0, 0.0)
    examples = [example | {"guidance_weights": weights} for example in EXAMPLES]
    for example, target in zip(examples[1:], targets[1:], strict=True):
        example["matches"] = [TokenizedMatch((tuple(example["src"]), tuple(target.split())), 1.0)]

    [[unguided]] = engine.translate(EXAMPLES[:1], [22])
    results = engine.translate(examples, [22] * len(examples))
    assert [best.text for [best] in results] == [unguided.text, *targets[1:]]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("model_name", MODEL_SETTINGS)
def test_hypotheses_and_scores_match_opennmt(tmp_path, model_name, device):
    gpu = 0 if device == "cuda" else -1
    gpu_ranks = [0] if device == "cuda" else None
    trainer = train_model(tmp_path, MODEL_SETTINGS[model_name], gpu_ranks=gpu_ranks)
    for search_settings in SEARCH_SETTINGS:
        assert_search_matches_opennmt([trainer], build_decoding_config(gpu=gpu, **search_settings))
    # A high min_length makes the output repetitive, so permutations of the same tokens tie.
    long_search_config = build_decoding_config(gpu=gpu, **LONG_SEARCH_SETTINGS)
    assert_search_matches_opennmt([trainer], long_search_config, ignore_token_order=True)
    assert_search_follows_matches([trainer], build_decoding_config(gpu=gpu))


@pytest.mark.parametrize(
    "member_settings",
    [[toy.LSTM, toy.LSTM | {"hidden_size": 16}], [toy.TRANSFORMER] * 3],
    ids=["lstm", "transformer"],
)
def test_ensemble_matches_opennmt(tmp_path, member_settings):
    trainers = [
        train_model(tmp_path / str(index), settings, seed=index)
        for index, settings in enumerate(member_settings)
    ]
    assert_search_matches_opennmt(trainers, build_decoding_config(n_best=3))
    assert_search_follows_matches(trainers, build_decoding_config())


@pytest.mark.parametrize(
    ("model_settings", "search_settings"),
    [(toy.LSTM, {"block_ngram_repeat": 2}), ({"rnn_type": "GRU"}, {})],
    ids=["search-option", "model-option"],
)
def test_unsupported_option_selects_opennmt_engine(tmp_path, model_settings, search_settings):
    trainer = toy.create_trainer(tmp_path, model_settings, transforms=[])
    config = build_decoding_config(**search_settings)
    engine = build_pytorch_engine([trainer.model], trainer.vocabs, [trainer.model_opt], config)
    assert isinstance(engine, OpenNMTEngine)


def test_search_for_further_hypotheses_ends_when_no_beam_can_win(tmp_path, monkeypatch):
    trainer = train_model(tmp_path, toy.LSTM)
    config = build_decoding_config(beam_size=5)
    engine = build_pytorch_engine([trainer.model], trainer.vocabs, [trainer.model_opt], config)
    examples = [example | {"hypothesis_count": 30} for example in EXAMPLES]
    results = engine.translate(examples, [22] * len(examples))
    monkeypatch.setattr("onmt_wr.decoding.search._MAX_SCORE_DEFICIT", float("inf"))
    complete_results = engine.translate(examples, [22] * len(examples))

    assert sum(map(len, results)) < sum(map(len, complete_results))
    for hypotheses, complete_hypotheses in zip(results, complete_results, strict=True):
        assert hypotheses[0].text == complete_hypotheses[0].text
