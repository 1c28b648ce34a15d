"""Noisy-channel reranking of n-best lists with a model of the reverse direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from onmt_wr.datasets.batching import BatchSize
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.packing import MAX_POSITIONS, Batch, get_padding_ids
from onmt_wr.decoding.engine import Example, Hypothesis
from onmt_wr.decoding.repetition import rank_with_repetition_penalty
from onmt_wr.kernels.matmul import apply_linear_layers
from onmt_wr.models.base import Network
from onmt_wr.regularize.sampling import NO_STRATEGY
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.pipeline import Pipeline

_BATCH_SIZE = BatchSize(2048, by_tokens=True)
# The score of a pair with an empty or overlong side.
_INVALID_PAIR_SCORE = -100.0


def _has_valid_length(tokens: Sequence[str]) -> bool:
    return 0 < len(tokens) < MAX_POSITIONS - 1


@dataclass
class Rescorer:
    """Adds `weight` × log P(source | translation) to the score of each hypothesis.

    `network`, `vocabs` and `pipeline` belong to the reverse model.
    """

    network: Network
    vocabs: dict[str, Any]
    pipeline: Pipeline
    weight: float
    normalize_by_length: bool  # true if a length penalty normalizes the forward scores

    def rerank_hypotheses(
        self,
        examples: Sequence[Example],
        n_best_lists: list[list[Hypothesis]],
        forward_pipeline: Pipeline,
    ) -> list[list[Hypothesis]]:
        """Return each example's rescored hypotheses, best first.

        `forward_pipeline` detokenizes the hypotheses for the reverse model.
        """
        text_pairs = []
        for example, hypotheses in zip(examples, n_best_lists, strict=True):
            for hypothesis in hypotheses:
                translation = forward_pipeline.restore_text(hypothesis.text, example)
                text_pairs.append(
                    (escape_control_tokens(translation), escape_control_tokens(example["text"]))
                )
        reverse_scores = iter(self._score_pairs(text_pairs))

        results = []
        for example, hypotheses in zip(examples, n_best_lists, strict=True):
            rescored = []
            for hypothesis in hypotheses:
                score = hypothesis.score + self.weight * float(next(reverse_scores))
                rescored.append(hypothesis._replace(score=score))
            results.append(rank_with_repetition_penalty(rescored, example["src"]))
        return results

    def _score_pairs(self, text_pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return log P(source | translation) for pairs of a translation and its source."""
        token_pairs = list(self.pipeline.transform_pairs(text_pairs))
        valid_indices = [
            index for index, pair in enumerate(token_pairs) if all(map(_has_valid_length, pair))
        ]
        scores = np.full(len(token_pairs), _INVALID_PAIR_SCORE)
        if valid_indices:
            valid_pairs = (token_pairs[index] for index in valid_indices)
            examples = Examples.from_token_pairs(valid_pairs, self.vocabs, NO_STRATEGY)
            scores[valid_indices] = self._compute_log_probs(examples)
        return scores

    @torch.no_grad()
    def _compute_log_probs(self, examples: Examples) -> np.ndarray:
        """Return the reverse model's log-probability of each example's target, [examples]."""
        output_layer = self.network.model.generator
        lengths = examples.lengths
        target_lengths = lengths[:, 1]
        log_probs = np.zeros(len(examples))
        for indices in _BATCH_SIZE.split_into_batches(lengths):
            # A batch stores its sentences in descending order of target length.
            indices = indices[np.argsort(-target_lengths[indices], kind="stable")]
            batch_examples = [examples[index] for index in indices]
            batch = Batch.from_examples(
                batch_examples, get_padding_ids(self.vocabs), output_layer.weight.device
            )
            decoder_states = self.network.forward_unperturbed(batch)[1]
            logits = apply_linear_layers(decoder_states, [output_layer.weight], output_layer.bias)
            losses = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none")
            log_probs[indices] = -np.bincount(
                batch.tgt.sentence_indices, losses[: batch.tgt.token_count].cpu()
            )
        if self.normalize_by_length:
            return log_probs / (target_lengths - 1)  # the start token is not predicted
        return log_probs
