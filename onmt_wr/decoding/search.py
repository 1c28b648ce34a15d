"""Beam search over an incremental decoder, with OpenNMT-py's stopping and ranking rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from onmt.constants import DefaultTokens
from onmt.translate import GNMTGlobalScorer
from torch import Tensor

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.datasets.packing import PackedTokens
from onmt_wr.decoding.candidates import CandidateSelector, TopKSelector
from onmt_wr.decoding.constraints import (
    MASKED_LOG_PROB,
    PlaceholderConstraints,
    has_placeholder_tokens,
)
from onmt_wr.decoding.datastore import PairDecoder
from onmt_wr.decoding.engine import Example, Hypothesis, create_batches, sort_by_score
from onmt_wr.decoding.guidance import GuidedSelector
from onmt_wr.decoding.repetition import rank_with_repetition_penalty
from onmt_wr.decoding.required_tokens import REQUIRED_TOKEN_CANDIDATE_COUNT, favor_required_tokens
from onmt_wr.models.incremental import IncrementalDecoder

# A beam that scores this far below the finished hypotheses hardly ever wins their rescoring.
_MAX_SCORE_DEFICIT = 0.2


@dataclass
class _BeamState:
    """The beams of the sentences that are still being decoded, best first in each row.

    Before the first step, each sentence has one beam.
    """

    example_indices: np.ndarray  # [sentences], the index of each row in the batch
    sequences: np.ndarray  # [sentences, beams, length], the generated token ids
    scores: Tensor  # [sentences, beams], cumulative log-probabilities
    last_token_ids: Tensor  # [sentences, beams]
    parents: Tensor  # [sentences, beams], the beam of the previous step that each beam extends

    def remove_sentences(self, is_done: np.ndarray) -> Tensor:
        """Remove the rows where `is_done` [sentences] is true, and return the kept rows."""
        kept_rows = torch.from_numpy(np.flatnonzero(~is_done)).to(self.scores.device)
        self.example_indices = self.example_indices[~is_done]
        self.sequences = self.sequences[~is_done]
        self.scores = self.scores[kept_rows]
        self.last_token_ids = self.last_token_ids[kept_rows]
        self.parents = self.parents[kept_rows]
        return kept_rows


class BeamSearchEngine:
    """An `Engine` that runs the built-in beam search.

    If examples have "matches" and "guidance_weights", those fuzzy matches guide the search.
    "hypothesis_count" makes the search of an example finish and return up to that many
    hypotheses. "required_token_ids", which must be equal in all examples, favors the hypotheses
    that have one of those tokens.
    """

    def __init__(
        self,
        decoder: IncrementalDecoder,
        selector: TopKSelector,
        vocabs: dict[str, Any],
        config: DecodingConfig,
    ) -> None:
        self.decoder = decoder
        self.selector = selector
        self.vocabs = vocabs
        self.config = config
        self.device = selector.device
        self.pair_decoder = PairDecoder(decoder, vocabs, self.device)
        self.length_penalty = GNMTGlobalScorer.from_opt(config).length_penalty
        self.bos_id = vocabs["tgt"][vocabs["decoder_start_token"]]
        self.eos_id = vocabs["tgt"][DefaultTokens.EOS]
        self.unk_id = vocabs["tgt"][DefaultTokens.UNK]

    @torch.no_grad()
    def translate(self, examples: list[Example], max_lengths: list[int]) -> list[list[Hypothesis]]:
        results: dict[int, list[Hypothesis]] = {}
        # This search applies each sentence's maximum length, so a batch need not share one.
        for indices in create_batches(examples, self.config):
            batch_examples = [examples[index] for index in indices]
            batch_max_lengths = np.array([max_lengths[index] for index in indices])
            batch_results = self._search_batch(batch_examples, batch_max_lengths)
            results.update(zip(indices, batch_results, strict=True))
        return [results[index] for index in range(len(examples))]

    def _search_batch(
        self, examples: list[Example], max_lengths: np.ndarray
    ) -> list[list[Hypothesis]]:
        """Return the n-best list of each example. `max_lengths` is [examples]."""
        guided_selector = self._build_guided_selector(examples)
        selector = guided_selector or self.selector
        self._encode_sources(examples)
        state = self._create_initial_state(len(examples))
        constraints = None
        if has_placeholder_tokens(self.vocabs):
            constraints = PlaceholderConstraints(examples, self.vocabs, selector, self.eos_id)
            state.scores = constraints.compute_initial_scores()

        counts = [max(self.config.n_best, item.get("hypothesis_count", 0)) for item in examples]
        required_ids = examples[0].get("required_token_ids")
        finished: list[list[Hypothesis]] = [[] for _ in examples]
        for length in range(1, max_lengths.max() + 1):
            self._extend_beams(state, length, constraints or selector, required_ids)
            is_at_max_length = max_lengths[state.example_indices] == length
            is_finished = (state.sequences[:, :, -1] == self.eos_id) | is_at_max_length[:, None]

            kept_rows = None
            if is_finished.any():
                self._finish_beams(state, is_finished, constraints, finished)
                has_n_best = [
                    len(finished[index]) >= counts[index] for index in state.example_indices
                ]
                is_top_beam_finished = is_finished[:, 0]
                is_done = is_top_beam_finished & (is_at_max_length | has_n_best)
                if max(counts) > self.config.n_best:
                    is_done |= self._find_outscored_sentences(state, finished, counts)
                if is_done.all():
                    break
                if is_done.any():
                    kept_rows = state.remove_sentences(is_done)
                    if guided_selector is not None:
                        guided_selector.keep_sentences(kept_rows)

            self.decoder.reorder_state(state.parents, kept_rows)
            if constraints is not None:
                constraints.update_state(state.last_token_ids, state.parents, kept_rows)

        results = []
        for hypotheses, example, count in zip(finished, examples, counts, strict=True):
            if example.get("is_repairable"):
                count = max(count, self.config.beam_size)
            if constraints is None:  # models without placeholders keep OpenNMT-py's ranking
                results.append(sort_by_score(hypotheses)[:count])
            else:
                results.append(rank_with_repetition_penalty(hypotheses, example["src"])[:count])
        return results

    def _find_outscored_sentences(
        self, state: _BeamState, finished: list[list[Hypothesis]], counts: list[int]
    ) -> np.ndarray:
        """Return [sentences]: whether only further hypotheses are missing, and none can win."""
        n_best = self.config.n_best
        min_scores = np.full(len(state.example_indices), -np.inf)
        for row, index in enumerate(state.example_indices):
            if counts[index] > n_best and len(finished[index]) >= n_best:
                scores = sorted(hypothesis.score for hypothesis in finished[index])
                min_scores[row] = scores[-n_best] - _MAX_SCORE_DEFICIT
        next_length = state.sequences.shape[2] + 2  # with the start token and one more token
        penalty = self.length_penalty(next_length, self.config.alpha)
        return state.scores.amax(1).cpu().numpy() / penalty < min_scores

    def _build_guided_selector(self, examples: list[Example]) -> GuidedSelector | None:
        match_lists = [example.get("matches", ()) for example in examples]
        if not any(match_lists):
            return None
        datastore = self.pair_decoder.build_datastore(match_lists)
        return GuidedSelector(self.selector, datastore, examples[0]["guidance_weights"])

    def _encode_sources(self, examples: list[Example]) -> None:
        source_vocab = self.vocabs["src"]
        source_ids = [np.array(source_vocab(example["src"])) for example in examples]
        self.decoder.initialize_state(
            PackedTokens(source_ids, source_vocab[DefaultTokens.PAD], self.device)
        )

    def _create_initial_state(self, sentence_count: int) -> _BeamState:
        shape = (sentence_count, 1)
        return _BeamState(
            example_indices=np.arange(sentence_count),
            sequences=np.empty((*shape, 0), np.int64),
            scores=torch.zeros(shape, device=self.device),
            last_token_ids=torch.full(shape, self.bos_id, device=self.device),
            parents=torch.zeros(shape, dtype=torch.int64, device=self.device),
        )

    def _extend_beams(
        self,
        state: _BeamState,
        length: int,
        selector: CandidateSelector | PlaceholderConstraints,
        required_ids: np.ndarray | None,
    ) -> None:
        """Replace the beams in `state` with their best extensions, which have `length` tokens."""
        config = self.config
        banned_token_ids = []
        if length <= config.min_length:
            banned_token_ids.append(self.eos_id)
        if config.ban_unk_token:
            banned_token_ids.append(self.unk_id)

        decoder_states = self.decoder.decode_step(state.last_token_ids, length - 1)
        candidate_count = config.beam_size + len(banned_token_ids)
        if required_ids is not None:
            candidate_count += REQUIRED_TOKEN_CANDIDATE_COUNT
        # Both are [sentences × beams, candidates].
        log_probs, token_ids = selector.select_candidates(decoder_states, candidate_count)
        if required_ids is not None:
            favor_required_tokens(log_probs, token_ids, state.sequences, required_ids)
        for banned_token_id in banned_token_ids:
            log_probs.masked_fill_(token_ids == banned_token_id, MASKED_LOG_PROB)

        sentence_count = len(state.example_indices)
        candidate_scores = log_probs.add_(state.scores.view(-1, 1)).view(sentence_count, -1)
        state.scores, candidate_indices = candidate_scores.topk(config.beam_size)
        state.last_token_ids = token_ids.view(sentence_count, -1).gather(1, candidate_indices)
        state.parents = candidate_indices // token_ids.shape[1]

        prefixes = state.sequences[np.arange(sentence_count)[:, None], state.parents.cpu().numpy()]
        new_tokens = state.last_token_ids.cpu().numpy()[:, :, None]
        state.sequences = np.concatenate([prefixes, new_tokens], 2)

    def _finish_beams(
        self,
        state: _BeamState,
        is_finished: np.ndarray,
        constraints: PlaceholderConstraints | None,
        finished: list[list[Hypothesis]],
    ) -> None:
        """Append the beams in `is_finished` [sentences, beams] to `finished`, and mask them."""
        length = 1 + state.sequences.shape[2]  # OpenNMT-py counts the start token
        final_scores = state.scores.cpu().numpy() / self.length_penalty(length, self.config.alpha)
        for row, beam in zip(*is_finished.nonzero(), strict=True):
            hypothesis = self._build_hypothesis(state.sequences[row, beam], final_scores[row, beam])
            if constraints is not None:
                warnings = constraints.get_warnings(row, state.parents[row, beam])
                hypothesis = hypothesis._replace(warnings=warnings)
            finished[state.example_indices[row]].append(hypothesis)
        mask = torch.from_numpy(is_finished).to(self.device)
        state.scores = state.scores.masked_fill(mask, MASKED_LOG_PROB)

    def _build_hypothesis(self, token_ids: np.ndarray, score: float) -> Hypothesis:
        is_truncated = bool(token_ids[-1] != self.eos_id)
        if not is_truncated:
            token_ids = token_ids[:-1]
        tokens = map(self.vocabs["tgt"].lookup_index, token_ids.tolist())
        return Hypothesis(" ".join(tokens), float(score), is_truncated)
