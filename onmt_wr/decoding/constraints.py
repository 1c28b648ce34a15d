"""Constrained decoding that generates each placeholder token of the source exactly once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onmt_wr.decoding.candidates import CandidateSelector
from onmt_wr.decoding.engine import Example
from onmt_wr.transforms.protection.placeholders import PLACEHOLDER_TOKENS

# The log-probability of a banned token, and the score of a finished beam.
MASKED_LOG_PROB = -65504.0
# Subtracted from a beam's score for each placeholder until the beam has generated it.
_UNMET_CONSTRAINT_PENALTY = 2.0
# Additional candidates, which make up for the placeholder tokens that are masked among them.
_EXTRA_CANDIDATE_COUNT = 2
_NO_PREDECESSOR = -1
_FORCED_PLACEHOLDER_WARNING = (
    "the model would have left out a number, a name or a placeholder. "
    "The search inserted it; check its position in the translation."
)


def has_placeholder_tokens(vocabs: dict[str, Any]) -> bool:
    """Return whether both vocabularies contain all placeholder tokens."""
    return all(token in vocabs["src"] and token in vocabs["tgt"] for token in PLACEHOLDER_TOKENS)


class PlaceholderConstraints:
    """Tracks the placeholder tokens that each beam must still generate.

    A beam cannot finish while a constraint is unmet. If the model prefers the end-of-sentence
    token, a placeholder is forced instead: it gets the log-probability of that token, and its
    penalty is not refunded.

    Attributes:
        placeholder_ids: [placeholders], the target token ids.
        is_placeholder: [vocabulary_size]
        remaining_counts: [sentences, beams, placeholders], the occurrences still to generate.
        predecessors: [sentences, 1, placeholders], the index of the placeholder that must be
            generated first, or `_NO_PREDECESSOR`.
        was_forced: [sentences, beams], whether the beam contains a forced placeholder.
        would_be_forced: [sentences, beams, placeholders], for the current step.
    """

    would_be_forced: Tensor

    def __init__(
        self,
        examples: Sequence[Example],
        vocabs: dict[str, Any],
        selector: CandidateSelector,
        eos_id: int,
    ) -> None:
        self.selector = selector
        self.eos_id = eos_id
        device = selector.device

        counts = np.zeros((len(examples), len(PLACEHOLDER_TOKENS)), dtype=np.int64)
        predecessors = np.full(counts.shape, _NO_PREDECESSOR)
        for row, example in enumerate(examples):
            counts[row] = [example["src"].count(token) for token in PLACEHOLDER_TOKENS]
            if "protected" in example:
                for first, second in example["protected"].get_order_constraints():
                    predecessors[row, PLACEHOLDER_TOKENS.index(second)] = PLACEHOLDER_TOKENS.index(
                        first
                    )

        self.has_constraints = bool(counts.any())
        self.placeholder_ids = torch.tensor(vocabs["tgt"](list(PLACEHOLDER_TOKENS)), device=device)
        self.is_placeholder = torch.zeros(selector.vocabulary_size, dtype=torch.bool, device=device)
        self.is_placeholder[self.placeholder_ids] = True
        self.remaining_counts = torch.from_numpy(counts).to(device)[:, None]
        self.predecessors = torch.from_numpy(predecessors).to(device)[:, None]
        self.was_forced = torch.zeros((len(examples), 1), dtype=torch.bool, device=device)

    def compute_initial_scores(self) -> Tensor:
        """Return each sentence's total penalty as its initial score, [sentences, 1]."""
        return -_UNMET_CONSTRAINT_PENALTY * self.remaining_counts.sum(2).float()

    def select_candidates(self, states: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Like `TopKSelector.select_candidates`, with one more column for each placeholder.

        The tokens that would violate a constraint get `MASKED_LOG_PROB`.
        """
        log_probs, token_ids = self._select_with_spare_candidates(states, k)
        is_placeholder = self.is_placeholder[token_ids]
        if not self.has_constraints:
            return log_probs.masked_fill_(is_placeholder, MASKED_LOG_PROB), token_ids

        is_allowed = self._compute_allowed_mask()
        is_premature_eos = (token_ids == self.eos_id) & is_allowed.any(1, keepdim=True)
        eos_scores = log_probs.masked_fill(~is_premature_eos, MASKED_LOG_PROB).amax(1, keepdim=True)

        placeholder_log_probs = self.selector.compute_log_probs(
            self.placeholder_ids, states, log_probs, token_ids
        )
        placeholder_scores = placeholder_log_probs + _UNMET_CONSTRAINT_PENALTY
        self.would_be_forced = (eos_scores > placeholder_scores).view(self.remaining_counts.shape)
        placeholder_scores = torch.maximum(placeholder_scores, eos_scores)
        placeholder_scores.masked_fill_(~is_allowed, MASKED_LOG_PROB)

        log_probs = log_probs.masked_fill(is_placeholder | is_premature_eos, MASKED_LOG_PROB)
        return (
            torch.cat([log_probs, placeholder_scores], 1),
            torch.cat([token_ids, self.placeholder_ids.expand_as(placeholder_scores)], 1),
        )

    def _select_with_spare_candidates(self, states: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Select enough candidates that `k` remain in each row after masking the placeholders."""
        # In a batch with placeholders, some row nearly always ranks many of them first.
        if not self.has_constraints:
            log_probs, token_ids = self.selector.select_candidates(
                states, k + _EXTRA_CANDIDATE_COUNT
            )
            if self.is_placeholder[token_ids].sum(1).max() <= _EXTRA_CANDIDATE_COUNT:
                return log_probs, token_ids
        return self.selector.select_candidates(states, k + len(PLACEHOLDER_TOKENS))

    def _compute_allowed_mask(self) -> Tensor:
        """Return which placeholders each beam may generate, [sentences × beams, placeholders]."""
        predecessor_indices = self.predecessors.clamp(min=0).expand_as(self.remaining_counts)
        is_predecessor_generated = self.remaining_counts.gather(2, predecessor_indices) <= 0
        is_in_order = (self.predecessors == _NO_PREDECESSOR) | is_predecessor_generated
        return ((self.remaining_counts > 0) & is_in_order).flatten(0, 1)

    def get_warnings(self, row: int, beam_index: Tensor) -> tuple[str, ...]:
        """Return the warnings of one beam, indexed as before the current step."""
        if self.has_constraints and self.was_forced[row, beam_index]:
            return (_FORCED_PLACEHOLDER_WARNING,)
        return ()

    def update_state(self, token_ids: Tensor, parents: Tensor, kept_rows: Tensor | None) -> None:
        """Reorder the beams, and count the placeholders that the current step generated.

        Args:
            token_ids: [kept sentences, beams], the last token of each beam.
            parents: [kept sentences, beams], the index of the beam that each beam extends.
            kept_rows: [kept sentences], or None if all sentences continue.
        """
        if not self.has_constraints:
            return
        if kept_rows is None:
            kept_rows = torch.arange(len(token_ids), device=token_ids.device)
        parent_index = (kept_rows[:, None], parents)
        is_generated = token_ids[:, :, None] == self.placeholder_ids
        is_forced = (self.would_be_forced[parent_index] & is_generated).any(2)
        self.was_forced = self.was_forced[parent_index] | is_forced
        self.remaining_counts = self.remaining_counts[parent_index] - is_generated.long()
        self.predecessors = self.predecessors[kept_rows]
