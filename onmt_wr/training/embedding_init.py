"""`init_from_text`: initializing the embeddings and the output bias from corpus statistics."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import normalize

from onmt_wr.datasets.cache import Arrays
from onmt_wr.datasets.ppmi import compute_ppmi
from onmt_wr.datasets.training_corpus import TrainingCorpus
from onmt_wr.datasets.words import EncodedSide

_MAX_COUNTED_TOKENS = 2_000_000  # for each side of each corpus; more tokens only cost time
_POWER_ITERATION_COUNT = 2
_NOISE_NORM = 0.5  # separates the vectors of tokens that have identical contexts
_RECURRENT_EMBEDDING_NORM = 4.5
_TRANSFORMER_EMBEDDING_NORM = 1  # a Transformer scales up its embeddings in the forward pass
_UNIGRAM_SMOOTHING = 0.1


def count_bigrams(
    token_ids: np.ndarray, sentence_ends: np.ndarray, vocab_size: int
) -> sparse.csr_matrix:
    """Return [vocab, vocab]: how often the column's token follows the row's in a sentence."""
    token_ids = token_ids[:_MAX_COUNTED_TOKENS].astype(np.int64)
    starts_sentence = np.zeros(len(token_ids), bool)
    starts_sentence[sentence_ends[sentence_ends < len(token_ids)]] = True
    positions = np.flatnonzero(~starts_sentence[1:])
    coordinates = (token_ids[positions], token_ids[positions + 1])
    return sparse.csr_matrix((np.ones(len(positions)), coordinates), (vocab_size, vocab_size))


def factorize_contexts(bigram_counts: sparse.csr_matrix, rank: int) -> np.ndarray:
    """Return [vocab, rank]: U √S of the truncated SVD of the tokens' PPMI with their neighbors.

    This is the randomized SVD of Halko et al. (2011), with a fixed seed. `torch.svd_lowrank` takes
    five times as long on a sparse matrix.
    """
    blocks = [compute_ppmi(bigram_counts), compute_ppmi(bigram_counts.T)]
    contexts = sparse.hstack(blocks, "csr", dtype=np.float32)  # [vocab, 2 × vocab]
    transposed_contexts = contexts.T.tocsr()

    def orthonormalize(columns: np.ndarray) -> np.ndarray:
        return torch.linalg.qr(torch.from_numpy(columns)).Q.contiguous().numpy()

    vocab_size = contexts.shape[0]
    basis = np.random.default_rng(0).standard_normal((vocab_size, rank), np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        basis = orthonormalize(contexts @ (transposed_contexts @ basis))
    projection = torch.from_numpy(contexts @ orthonormalize(transposed_contexts @ basis))
    left_vectors, singular_values, _ = torch.linalg.svd(projection, full_matrices=False)
    return (left_vectors * singular_values.sqrt()).numpy()


def compute_word_vectors(factors: np.ndarray, embedding_size: int) -> Tensor:
    """Return [vocab, embedding size] random unit vectors that are similar for similar `factors`."""
    # A random rotation spreads the information over all dimensions, which suits dropout.
    rotation = nn.init.orthogonal_(torch.empty(factors.shape[1], embedding_size))
    vectors = torch.from_numpy(factors) @ rotation
    noise = _NOISE_NORM * normalize(torch.randn_like(vectors))
    return normalize(normalize(vectors, eps=1e-4) + noise)


@torch.no_grad()
def initialize_from_text(
    model: Any,
    corpora: Sequence[TrainingCorpus],
    model_opt: Namespace,
    pretrained_token_counts: Mapping[str, int],
) -> None:
    """Initialize the embeddings and the output bias of `model` in place.

    The first `pretrained_token_counts[side]` tokens come from a checkpoint and keep their vectors.
    An embedding table that is loaded from a file of word vectors is not changed.
    """
    src_embedding = model.encoder.embeddings.word_lut
    tgt_embedding = model.decoder.embeddings.word_lut
    norm = _TRANSFORMER_EMBEDDING_NORM if model_opt.position_encoding else _RECURRENT_EMBEDDING_NORM
    src_count = pretrained_token_counts["src"]
    tgt_count = pretrained_token_counts["tgt"]
    if src_embedding.weight is tgt_embedding.weight:
        if not (model_opt.pre_word_vecs_enc or model_opt.pre_word_vecs_dec):
            _initialize_embedding(tgt_embedding, corpora, ["src", "tgt"], norm, tgt_count)
    else:
        if not model_opt.pre_word_vecs_enc:
            _initialize_embedding(src_embedding, corpora, ["src"], norm, src_count)
        if not model_opt.pre_word_vecs_dec:
            _initialize_embedding(tgt_embedding, corpora, ["tgt"], norm, tgt_count)
    targets = [corpus.base_examples.get_side("tgt") for corpus in corpora]
    model.generator.bias.copy_(_compute_unigram_bias(targets, tgt_embedding.num_embeddings))


def _initialize_embedding(
    embedding: nn.Embedding,
    corpora: Sequence[TrainingCorpus],
    sides: Sequence[str],
    norm: float,
    first_new_id: int,
) -> None:
    rank = min(embedding.embedding_dim, embedding.num_embeddings)

    def compute_factors() -> Arrays:
        bigram_counts = sum(
            count_bigrams(*corpus.base_examples.get_side(side), embedding.num_embeddings)
            for side in sides
            for corpus in corpora
        )
        return {"factors": factorize_contexts(bigram_counts, rank)}

    cache_key = ["factors", [corpus.examples_key for corpus in corpora], sides, rank]
    factors = corpora[0].cache.get_arrays(cache_key, compute_factors)["factors"]
    vectors = compute_word_vectors(factors, embedding.embedding_dim)
    embedding.weight[first_new_id:].copy_(norm * vectors[first_new_id:])
    embedding.weight[embedding.padding_idx] = 0


def _compute_unigram_bias(targets: Sequence[EncodedSide], vocab_size: int) -> Tensor:
    """Return [vocab]: the logarithm of each label's smoothed count, centered on zero."""
    labels = []
    for token_ids, sentence_ends in targets:
        start_token_positions = sentence_ends[:-1]
        labels.append(np.delete(token_ids, start_token_positions)[:_MAX_COUNTED_TOKENS])
    counts = np.bincount(np.concatenate(labels), minlength=vocab_size)
    log_counts = np.log(counts + _UNIGRAM_SMOOTHING)
    return torch.from_numpy(log_counts - log_counts.mean())
