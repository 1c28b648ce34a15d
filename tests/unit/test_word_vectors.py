"""The bigram counts and the word vectors of `init_from_text`."""

import numpy as np
import pytest
import torch
from scipy import sparse

from onmt_wr.datasets.ppmi import compute_ppmi
from onmt_wr.training import embedding_init
from onmt_wr.training.embedding_init import compute_word_vectors, count_bigrams, factorize_contexts


def test_bigrams_are_counted_within_sentences_and_up_to_token_limit(monkeypatch):
    token_ids = np.array([0, 1, 2, 0, 1, 1], np.uint16)
    sentence_ends = np.array([0, 3, 6])
    counts = count_bigrams(token_ids, sentence_ends, vocab_size=3)
    assert counts.toarray().tolist() == [[0, 2, 0], [0, 1, 1], [0, 0, 0]]

    monkeypatch.setattr(embedding_init, "_MAX_COUNTED_TOKENS", 4)
    assert count_bigrams(token_ids, sentence_ends, vocab_size=3).sum() == 2


def test_associations_equal_manually_computed_values():
    counts = sparse.csr_matrix([[8.0, 1, 0], [8, 0, 81], [0, 0, 0]])
    # The context counts 16, 1 and 81, to the power 3/4, are 8, 1 and 27. Their sum is 36.
    first_row = np.log([8 / 9 * 36 / 8, 1 / 9 * 36, 1])
    expected = [first_row / np.linalg.norm(first_row), [0, 0, 1], [0, 0, 0]]
    np.testing.assert_allclose(compute_ppmi(counts).toarray(), expected)


@pytest.mark.parametrize("seed", range(3))
def test_words_with_same_contexts_get_most_similar_vectors(seed):
    torch.manual_seed(seed)
    # Each of the four positions in a sentence has its own class of five words. Word 20 is unseen.
    sentences = np.random.default_rng(seed).integers(5, size=(500, 4)) + [0, 5, 10, 15]
    counts = count_bigrams(sentences.ravel(), np.arange(0, 2001, 4), vocab_size=21)

    vectors = compute_word_vectors(factorize_contexts(counts, rank=21), embedding_size=64)

    torch.testing.assert_close(vectors.norm(dim=1), torch.ones(21))
    cosines = vectors @ vectors.T
    word_classes = torch.arange(21) // 5
    is_same_class = word_classes[:, None] == word_classes
    assert cosines[is_same_class].min() > cosines[~is_same_class].max()
    assert cosines.triu(1).max() < 0.95
