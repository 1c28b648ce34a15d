"""The vocabulary and batch information that strategies receive as `words`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from onmt_wr.kernels.matmul import build_prepacked_linear
from onmt_wr.kernels.topk import compute_blockwise_topk, pad_linear_to_block_size

# The number of rows of the similarity matrix that are computed at once.
_QUERY_CHUNK_SIZE = 256


@dataclass
class SentenceLayout:
    """The sentence structure of one side of a batch. Decoder inputs begin with `<s>`."""

    side: str  # "src" or "tgt"
    position: Tensor  # [tokens], the zero-based position of each token in its sentence

    @property
    def index(self) -> Tensor:
        """The index of each token's sentence, [tokens]."""
        return (self.position == 0).cumsum(0) - 1

    @property
    def length(self) -> Tensor:
        """The length of each token's sentence, [tokens]."""
        sentence_indices = self.index
        sentence_lengths = torch.zeros_like(sentence_indices)
        sentence_lengths.index_add_(0, sentence_indices, torch.ones_like(sentence_indices))
        return sentence_lengths[sentence_indices]


@dataclass
class VocabularyView:
    """The vocabulary and the embeddings of one side."""

    embedding: nn.Embedding  # the module that is being trained, not a copy
    is_perturbable: Tensor  # [vocabulary_size], false for padding, start, end and language tokens
    unknown: int  # the id of <unk>
    counts: Tensor  # [vocabulary_size], occurrences in the training text
    tokens: Sequence[str]  # [vocabulary_size]
    neighbours: Tensor | None = None  # [vocabulary_size, k], cached between searches
    sentences: SentenceLayout | None = None  # set before each batch

    @property
    def table(self) -> Tensor:
        """The current embeddings without gradient, [vocabulary_size, embedding_size]."""
        return self.embedding.weight.detach()

    @property
    def candidates(self) -> Tensor:
        """A mask [vocabulary_size] of the tokens that are valid substitutes."""
        is_candidate = self.is_perturbable.clone()
        is_candidate[self.unknown] = False
        return is_candidate

    def nearest(self, ids: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Find the `k` nearest candidates of each token, excluding the token itself.

        Args:
            ids: [queries]
            k: Reduced if there are too few candidates.

        Returns:
            The cosine similarities and the token ids, each [queries, k], nearest first.
        """
        unit_vectors = nn.functional.normalize(self.table.float(), dim=1)
        is_candidate = self.candidates
        k = min(k, int(is_candidate.sum()) - 1)
        exclusion_bias = torch.where(is_candidate, 0.0, -torch.inf)
        compute_similarities = build_prepacked_linear(
            *pad_linear_to_block_size(unit_vectors, exclusion_bias)
        )

        similarity_chunks = []
        id_chunks = []
        for query_ids in ids.split(_QUERY_CHUNK_SIZE):
            similarities = compute_similarities(unit_vectors[query_ids])
            similarities.scatter_(1, query_ids[:, None], -torch.inf)
            top_similarities, top_ids = compute_blockwise_topk(similarities, k)
            similarity_chunks.append(top_similarities)
            id_chunks.append(top_ids)
        return torch.cat(similarity_chunks), torch.cat(id_chunks)
