"""Applying the word regularization strategies and the discriminator to an OpenNMT-py model."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import torch
from onmt.constants import DefaultTokens
from onmt.transforms import AVAILABLE_TRANSFORMS
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from onmt_wr.config.corpora import StrategyConfig
from onmt_wr.config.frozen import thaw
from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.packing import Batch
from onmt_wr.errors import UserError
from onmt_wr.regularize.discriminator import Discriminator
from onmt_wr.regularize.sampling import NO_STRATEGY, Perturbation, PerturbedTokens, perturb_tokens
from onmt_wr.regularize.strategies import Strategy
from onmt_wr.regularize.words import SentenceLayout, VocabularyView

logger = logging.getLogger("onmt")

_SERIALIZABLE_LEAF_TYPES = (Tensor, int, float, bool, str, type(None))
_SERIALIZABLE_CONTAINER_TYPES = (dict, list, tuple)


class PerturbedInput(NamedTuple):
    """One side of a batch after word regularization."""

    perturbed: PerturbedTokens
    strategy_indices: Tensor  # [rows] the index of each token's strategy, or NO_STRATEGY


def build_words_by_side(
    model: Any,
    vocabs: dict[str, Any],
    excluded_tokens: Iterable[str],
    token_counts: Mapping[str, Sequence[int]],
) -> dict[str, VocabularyView]:
    """Return the `VocabularyView` of each side. With shared embeddings, it is one object.

    No strategy selects `excluded_tokens`, padding, or the start and end tokens.
    """
    unselectable_tokens = {
        DefaultTokens.PAD,
        DefaultTokens.BOS,
        DefaultTokens.EOS,
        vocabs["decoder_start_token"],
        *excluded_tokens,
    }

    def build_words(embedding: nn.Embedding, sides: Sequence[str]) -> VocabularyView:
        vocab = vocabs[sides[0]]
        device = embedding.weight.device
        is_selectable = [
            token not in unselectable_tokens and not token.startswith(DefaultTokens.VOCAB_PAD)
            for token in vocab.ids_to_tokens
        ]
        counts_by_side = [token_counts.get(side, [0] * len(vocab)) for side in sides]
        return VocabularyView(
            embedding,
            torch.tensor(is_selectable, device=device),
            vocab[DefaultTokens.UNK],
            torch.tensor(counts_by_side, device=device).sum(0),
            vocab.ids_to_tokens,
        )

    src_embedding = model.encoder.embeddings.word_lut
    tgt_embedding = model.decoder.embeddings.word_lut
    if src_embedding.weight is tgt_embedding.weight:
        return dict.fromkeys(SIDES, build_words(src_embedding, SIDES))
    return {"src": build_words(src_embedding, ["src"]), "tgt": build_words(tgt_embedding, ["tgt"])}


def _is_serializable(value: object) -> bool:
    """Return whether the restricted checkpoint loader can read `value`."""
    if type(value) in _SERIALIZABLE_CONTAINER_TYPES:
        return all(type(leaf) in _SERIALIZABLE_LEAF_TYPES for leaf in tree_leaves(value))
    return type(value) in _SERIALIZABLE_LEAF_TYPES


def _get_strategy_state(strategy: Strategy) -> dict[str, Any]:
    """Return the fields with `init=False` that have a value."""
    state = {}
    for field in fields(strategy):
        if field.init or not hasattr(strategy, field.name):
            continue
        value = getattr(strategy, field.name)
        if not _is_serializable(value):
            raise UserError(
                f"{type(strategy).__name__}.{field.name} cannot be saved in a checkpoint: the "
                "state of a strategy can contain only tensors, numbers and strings, in lists and "
                "dictionaries"
            )
        state[field.name] = value
    return state


def _log_strategy(config: StrategyConfig, discriminator_kind: str, loss_weight: float) -> None:
    description = config.name
    if config.options:
        description += f" {thaw(config.options)}"
    description += f", probabilities {thaw(config.probabilities)}"
    description += f", discriminator {discriminator_kind}"
    if discriminator_kind != "none":
        description += f" with lambda {loss_weight:g}"
    logger.info("Word regularization: %s", description)


class WordRegularizer:
    """Perturbs each token with the strategy of its corpus, and computes the discriminator loss."""

    def __init__(
        self,
        configs: Sequence[StrategyConfig],
        discriminator_kind: str,
        words_by_side: dict[str, VocabularyView],
        hidden_size: int,
    ) -> None:
        self.strategies: list[Strategy] = []
        self.perturbations: dict[str, list[Perturbation]] = {side: [] for side in SIDES}
        loss_weights = []
        for config in configs:
            strategy = AVAILABLE_TRANSFORMS[config.name].build_strategy(thaw(config.options))
            self.strategies.append(strategy)
            # Each strategy stores its nearest neighbours in its own copy of each view.
            copies_by_id = {id(words): replace(words) for words in words_by_side.values()}
            for side, probability in config.probabilities.items():
                words = copies_by_id[id(words_by_side[side])]
                self.perturbations[side].append(Perturbation(strategy, words, probability))
            loss_weight = config.discriminator_weight
            if loss_weight is None:
                loss_weight = strategy.discriminator_weight
            loss_weights.append(loss_weight)
            _log_strategy(config, discriminator_kind, loss_weight)

        self.device = words_by_side["src"].table.device
        # With a separate generator, word regularization does not change the dropout masks.
        self.generator = torch.Generator(self.device)
        # λ by strategy index. NO_STRATEGY is -1, so it selects the final zero.
        self.loss_weights = torch.tensor([*loss_weights, 0.0], device=self.device)
        self.discriminator = None
        if discriminator_kind != "none":
            reverse_gradient = discriminator_kind == "reversed"
            self.discriminator = Discriminator(hidden_size, reverse_gradient).to(self.device)

    def prepare_strategies(self, step: int) -> None:
        """Call `prepare` of each active strategy, once for each embedding table that it uses."""
        prepared_ids = set()
        for side in SIDES:
            for strategy, words, probability in self.perturbations[side]:
                if probability and id(words) not in prepared_ids:
                    prepared_ids.add(id(words))
                    strategy.prepare(words, step)
        if step == 2:
            # Raise the error for unserializable state now. At the first save it would lose work.
            self.state_dict()

    def perturb_side(self, batch: Batch, side: str) -> PerturbedInput:
        """Select and perturb tokens of `side`, and look up the embeddings of all its tokens."""
        tokens = batch.src if side == "src" else batch.tgt
        strategy_indices = tokens.get_column("strategy", NO_STRATEGY)
        sentences = SentenceLayout(side, tokens.get_column("position", 0))
        for perturbation in self.perturbations[side]:
            perturbation.words.sentences = sentences
        perturbed = perturb_tokens(
            tokens.ids, strategy_indices, self.perturbations[side], self.generator
        )
        return PerturbedInput(perturbed, strategy_indices)

    def compute_discriminator_loss(
        self, side: str, hidden_states: Tensor, side_input: PerturbedInput
    ) -> tuple[Tensor | float, dict[str, Tensor]]:
        """Return the sum of λ times each token's discriminator loss, and the side's statistics.

        `hidden_states` [rows, hidden size] is the output of the encoder or of the decoder.
        """
        perturbed, strategy_indices = side_input
        statistics = {
            f"{side}_chosen": perturbed.is_selected.sum(),
            f"{side}_eligible": perturbed.is_eligible.sum(),
        }
        if self.discriminator is None:
            return 0.0, statistics
        has_strategy = strategy_indices != NO_STRATEGY
        token_losses = self.discriminator(hidden_states, perturbed.is_selected) * has_strategy
        statistics[f"{side}_discriminator_tokens"] = has_strategy.sum()
        statistics[f"{side}_discriminator_loss"] = token_losses.detach().sum()
        return token_losses.dot(self.loss_weights[strategy_indices]), statistics

    def state_dict(self) -> dict[str, Any]:
        discriminator_state = None
        if self.discriminator is not None:
            discriminator_state = self.discriminator.state_dict()
        neighbours_by_side = {}
        for side, perturbations in self.perturbations.items():
            neighbours_by_side[side] = [
                perturbation.words.neighbours for perturbation in perturbations
            ]
        return {
            "discriminator": discriminator_state,
            "neighbours": neighbours_by_side,
            "strategies": [_get_strategy_state(strategy) for strategy in self.strategies],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Load `state`, in which only the key "discriminator" is required."""
        state = tree_map_only(Tensor, lambda tensor: tensor.to(self.device), state)
        if self.discriminator is not None and state["discriminator"]:
            self.discriminator.load_state_dict(state["discriminator"])
        for side, saved_neighbours in state.get("neighbours", {}).items():
            for index, perturbation in enumerate(self.perturbations[side]):
                if isinstance(saved_neighbours, list):
                    perturbation.words.neighbours = saved_neighbours[index]
                else:  # checkpoint format 1 has one tensor for all strategies
                    perturbation.words.neighbours = saved_neighbours
        saved_states = state.get("strategies", ())
        for strategy, saved_state in zip(self.strategies, saved_states, strict=False):
            vars(strategy).update(saved_state)
