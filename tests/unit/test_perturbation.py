"""The word regularization strategies and the discriminator, without a model."""

import math

import pytest
import torch

from onmt_wr.regularize.discriminator import Discriminator
from onmt_wr.regularize.sampling import NO_STRATEGY, Perturbation, perturb_tokens
from onmt_wr.regularize.strategies import GaussianNoise, SimilarWord, UnknownWord
from onmt_wr.regularize.words import VocabularyView

UNKNOWN_ID = 0
SPECIAL_IDS = torch.tensor([1, 2, 3])
FIRST_WORD_ID = 4


def create_words(vocab_size=700, scale=1.0):
    """Return a vocabulary with random embeddings of different norms."""
    torch.manual_seed(0)
    embedding = torch.nn.Embedding(vocab_size, 16)
    embedding.weight.data *= scale * torch.rand(vocab_size, 1).add(0.5)
    is_selectable = ~torch.isin(torch.arange(vocab_size), SPECIAL_IDS)
    return VocabularyView(embedding, is_selectable, UNKNOWN_ID, torch.ones(vocab_size), [])


def apply_strategy(strategy, words, token_ids, probability):
    strategy.prepare(words, step=1)
    perturbations = [Perturbation(strategy, words, probability)]
    generator = torch.Generator().manual_seed(1)
    return perturb_tokens(token_ids, torch.zeros_like(token_ids), perturbations, generator)


@pytest.mark.parametrize("strategy", [GaussianNoise(), SimilarWord(), UnknownWord()])
@pytest.mark.parametrize("probability", [0.1, 0.3, 1.0])
def test_selection_rate_equals_probability_and_only_selected_tokens_change(strategy, probability):
    words = create_words(vocab_size=50)
    token_ids = torch.arange(1, 50).repeat(1000)

    result = apply_strategy(strategy, words, token_ids, probability)

    is_word = token_ids >= FIRST_WORD_ID
    assert not result.is_selected[~is_word].any()
    assert result.is_selected[is_word].float().mean() == pytest.approx(probability, abs=0.008)
    has_changed = (result.embeddings != words.embedding(token_ids)).any(1)
    assert torch.equal(has_changed, result.is_selected)
    assert not torch.isin(result.token_ids[result.is_selected], SPECIAL_IDS).any()


def test_sum_replaces_words_with_unknown_token():
    result = apply_strategy(UnknownWord(), create_words(), torch.tensor([2, 7, 9, 1]), 1)
    assert result.token_ids.tolist() == [2, UNKNOWN_ID, UNKNOWN_ID, 1]


@pytest.mark.parametrize("scale", [0.01, 3.0])
def test_noise_is_proportional_to_embedding_rms(scale):
    words = create_words(scale=scale)
    result = apply_strategy(GaussianNoise(sigma=0.5), words, torch.full((5000,), 9), 1)
    noise = result.embeddings.detach() - words.table[9]
    embedding_rms = words.table.square().mean().sqrt().item()
    assert noise.std() == pytest.approx(0.5 * embedding_rms, rel=0.02)
    assert abs(noise.mean()) < 0.02 * noise.std()


def compute_cosine(first, second):
    return math.sumprod(first, second) / math.hypot(*first) / math.hypot(*second)


def test_neighbours_equal_brute_force_search():
    words = create_words()
    SimilarWord(k=20).prepare(words, step=1)
    vectors = words.table.tolist()
    for word_id in (0, 4, 300, 511, 512, 699):
        cosines = {
            other_id: compute_cosine(vectors[word_id], vectors[other_id])
            for other_id in range(FIRST_WORD_ID, len(vectors))
            if other_id != word_id
        }
        expected_ids = sorted(cosines, key=cosines.get, reverse=True)[:20]
        assert words.neighbours[word_id].tolist() == expected_ids


def test_substitutes_are_uniform_over_neighbours():
    words = create_words()
    result = apply_strategy(SimilarWord(k=5), words, torch.full((20000,), 9), 1)
    substitute_ids, counts = result.token_ids.unique(return_counts=True)
    assert substitute_ids.tolist() == sorted(words.neighbours[9].tolist())
    assert counts.tolist() == pytest.approx([4000] * 5, rel=0.06)


def test_neighbours_are_recomputed_at_refresh_interval():
    words = create_words()
    strategy = SimilarWord(k=1, refresh=10)
    strategy.prepare(words, step=1)
    initial_neighbour = words.neighbours[9].item()
    assert initial_neighbour != 600

    words.embedding.weight.data[600] = 5 * words.table[9]
    strategy.prepare(words, step=10)
    assert words.neighbours[9].item() == initial_neighbour
    strategy.prepare(words, step=11)
    assert words.neighbours[9].item() == 600


def test_each_token_gets_the_strategy_at_its_index():
    words = create_words()
    perturbations = [
        Perturbation(GaussianNoise(), words, 1.0),
        Perturbation(UnknownWord(), words, 1.0),
    ]
    strategy_indices = torch.tensor([NO_STRATEGY, 0, 1])

    result = perturb_tokens(torch.full((3,), 9), strategy_indices, perturbations, torch.Generator())

    assert result.token_ids.tolist() == [9, 9, UNKNOWN_ID]
    assert result.is_selected.tolist() == [False, True, True]
    has_noise = (result.embeddings != words.embedding(result.token_ids)).any(1)
    assert has_noise.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("reverse_gradient", "expected_gradient"), [(False, [-0.25, 0.5]), (True, [0.25, -0.5])]
)
def test_discriminator_equals_manually_computed_values(reverse_gradient, expected_gradient):
    discriminator = Discriminator(2, reverse_gradient)
    discriminator.load_state_dict(
        {"linear.weight": torch.tensor([[1.0, 0.0]]), "linear.bias": torch.zeros(1)}
    )
    hidden_states = torch.tensor([[math.log(3), 5.0], [0.0, 1.0]], requires_grad=True)

    losses = discriminator(hidden_states, torch.tensor([True, False]))
    losses.sum().backward()

    assert losses.tolist() == pytest.approx([-math.log(0.75), math.log(2)])
    assert hidden_states.grad[:, 0].tolist() == pytest.approx(expected_gradient)
    # Gradient reversal does not affect the discriminator's own parameters.
    assert discriminator.linear.bias.grad.item() == pytest.approx(0.25)
