"""Fitting of the guidance weights to a dev set, by the likelihood of its references."""

from collections.abc import Sequence

import torch
from torch import Tensor

from onmt_wr.decoding.engine import Example
from onmt_wr.decoding.guidance import (
    DEFAULT_WEIGHTS,
    GuidanceWeights,
    Neighbors,
    find_neighbors,
    mix_log_probs,
)
from onmt_wr.decoding.search import BeamSearchEngine
from onmt_wr.decoding.translator import TextTranslator

_MAX_ITERATIONS = 30
# The standard deviations of a Gaussian prior around the defaults, which a small dev set keeps.
_PRIOR_DEVIATIONS = GuidanceWeights(2.0, 1.0, 1.0, 0.5, 0.5, 0.2)


def fit_guidance_weights(
    translator: TextTranslator, sources: Sequence[str], references: Sequence[str]
) -> dict[str, float]:
    """Return the fields of `GuidanceWeights` for the translator's memory, or {} if it has no use.

    The references are force-decoded once, and nothing is translated.
    """
    engine = translator.engine
    if translator.memory is None or not isinstance(engine, BeamSearchEngine):
        return {}
    token_pairs = translator.match_finder.tokenize_pairs(
        list(zip(sources, references, strict=True))
    )
    examples: list[Example] = [
        {"text": source, "src": tokens[0], "tokens": tokens}
        for source, tokens in zip(sources, token_pairs, strict=True)
        if tokens and translator.find_exact_match(source) is None
    ]
    translator.match_finder.add_matches(examples, translator.memory, can_guide=True)
    examples = [example for example in examples if example["matches"]]

    rows = []
    with torch.no_grad():
        # This fills the cache in large batches, which is faster than one example at a time.
        all_matches = [match for example in examples for match in example["matches"]]
        engine.pair_decoder.decode_pairs([match.tokens for match in all_matches])
        decoded_pairs = engine.pair_decoder.decode_pairs(
            [example["tokens"] for example in examples]
        )
        for example, pair in zip(examples, decoded_pairs, strict=True):
            token_ids = torch.tensor(pair.token_ids.tolist(), device=engine.device)[:, None]
            candidates = engine.selector.select_candidates(pair.states, 1)
            log_probs = engine.selector.compute_log_probs(token_ids, pair.states, *candidates)
            datastore = engine.pair_decoder.build_datastore([example["matches"]])
            neighbors = find_neighbors(datastore, pair.states)
            rows.append((token_ids, log_probs, candidates[0].amax(1, keepdim=True), *neighbors))
    if not rows:
        return {}
    token_ids, log_probs, max_log_probs, *neighbor_fields = map(torch.cat, zip(*rows, strict=True))
    return _maximize_posterior(token_ids, log_probs, max_log_probs, Neighbors(*neighbor_fields))


@torch.enable_grad()
def _maximize_posterior(
    token_ids: Tensor, log_probs: Tensor, max_log_probs: Tensor, neighbors: Neighbors
) -> dict[str, float]:
    """The arguments are those of `mix_log_probs`, with one row for each reference token."""
    means = log_probs.new_tensor(DEFAULT_WEIGHTS)
    deviations = log_probs.new_tensor(_PRIOR_DEVIATIONS)
    z_scores = torch.zeros_like(means, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [z_scores], max_iter=_MAX_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        weights = GuidanceWeights(*(means + deviations * z_scores))
        mixed_log_probs = mix_log_probs(token_ids, log_probs, max_log_probs, neighbors, weights)
        loss = z_scores.square().sum() / 2 - mixed_log_probs.sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    values = (means + deviations * z_scores).tolist()
    return {
        name: round(value, 3) for name, value in zip(GuidanceWeights._fields, values, strict=True)
    }
