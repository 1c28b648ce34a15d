"""The vocabularies of a run: built for a new model, or a checkpoint's with new tokens appended."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from onmt.constants import DefaultTokens
from onmt.inputters import build_vocab
from onmt.inputters.inputter import dict_to_vocabs
from onmt.transforms import get_transforms_cls
from torch import Tensor

from onmt_wr.checkpoints import Checkpoint
from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.packing import round_up_to_multiple
from onmt_wr.datasets.preparation import FilePreparer
from onmt_wr.datasets.vocabulary import count_tokens
from onmt_wr.errors import UserError
from onmt_wr.runs.run_config import RunConfig

logger = logging.getLogger("onmt")

_EMBEDDING_WEIGHT_NAMES = {
    "src": "encoder.embeddings.make_embedding.emb_luts.0.weight",
    "tgt": "decoder.embeddings.make_embedding.emb_luts.0.weight",
}
_MAX_UNKNOWN_RATIO = 0.5


def collect_special_tokens(corpora: Sequence[Corpus]) -> dict[str, list[str]]:
    """Return the tokens that the transforms add to each side, in a deterministic order."""
    tokens_by_side: dict[str, list[str]] = {side: [] for side in SIDES}
    for corpus in corpora:
        for transform in get_transforms_cls(sorted(corpus.config.all_transforms)).values():
            for side, tokens in zip(SIDES, transform.get_specials(corpus.opt), strict=True):
                tokens_by_side[side].extend(token for token in sorted(tokens) if token)
    return {side: list(dict.fromkeys(tokens)) for side, tokens in tokens_by_side.items()}


def prepare_learned_files(config: RunConfig, corpora: Sequence[Corpus]) -> None:
    """Learn the missing transform models and vocabularies, or take the checkpoint's models."""
    checkpoint = config.start.checkpoint
    updates_vocab = config.start.mode == "fine-tune" and config.initialization.update_vocab
    learns_vocabularies = checkpoint is None or updates_vocab
    checkpoint_files = {}
    if checkpoint is not None and checkpoint.tokenization and not updates_vocab:
        checkpoint_files = checkpoint.tokenization["files"]
    preparation = FilePreparer(
        config.vocabulary,
        corpora,
        checkpoint_files,
        allow_stale_user_files=checkpoint is not None,
        is_resuming=config.start.mode == "resume",
    )
    preparation.prepare_transform_models()
    if learns_vocabularies:
        preparation.prepare_vocabularies()


def build_vocabularies(
    config: RunConfig,
    model_opt: Namespace,
    corpora: Sequence[Corpus],
    checkpoint: Checkpoint | None,
) -> dict[str, Any]:
    """Return OpenNMT-py's `vocabs`. New tokens and their rows are added to `checkpoint`."""
    if checkpoint is None:
        return build_vocab(model_opt, collect_special_tokens(corpora))
    # The saved moments have the shapes of the old embeddings, so these can grow only without them.
    resets_moments = config.initialization.reset_optim in ("all", "states")
    if config.start.mode == "fine-tune" and resets_moments:
        if config.initialization.update_vocab:
            new_vocabs = build_vocab(model_opt, collect_special_tokens(corpora))
            tokens_by_side = {side: new_vocabs[side].ids_to_tokens for side in SIDES}
        else:
            tokens_by_side = _select_new_tokens(corpora, checkpoint["vocab"], model_opt)
        size_multiple = max(1, model_opt.vocab_size_multiple)
        for side in SIDES:
            _extend_vocabulary(checkpoint, side, tokens_by_side[side], size_multiple)
    return dict_to_vocabs(checkpoint["vocab"])


def _select_new_tokens(
    corpora: Sequence[Corpus], checkpoint_tokens: dict[str, list[str]], model_opt: Namespace
) -> dict[str, list[str]]:
    """Return the special tokens, and the most frequent tokens that the checkpoint does not have."""
    counts = count_tokens([corpus for corpus in corpora if not corpus.config.spec.is_replayed])
    tokens_by_side = collect_special_tokens(corpora)
    for side in SIDES:
        known_tokens = set(checkpoint_tokens[side])
        unknown_counts = Counter(
            {token: count for token, count in counts[side].items() if token not in known_tokens}
        )
        unknown_ratio = unknown_counts.total() / max(1, counts[side].total())
        # If the checkpoint stores its transforms, the run cannot use the wrong ones.
        has_stored_transforms = model_opt.onmt_wr["tokenization"]["transforms"]
        if unknown_ratio > _MAX_UNKNOWN_RATIO and not has_stored_transforms:
            raise UserError(
                f"the vocabulary of train_from lacks {unknown_ratio:.0%} of the {side} tokens. "
                "Check the languages and the transforms, or set `update_vocab: true` to learn "
                "new subwords"
            )
        min_frequency = getattr(model_opt, f"{side}_words_min_frequency")
        max_vocab_size = getattr(model_opt, f"{side}_vocab_size")
        max_new_tokens = max(0, max_vocab_size - len(checkpoint_tokens[side]))
        for token, count in unknown_counts.most_common(max_new_tokens):
            if count >= min_frequency:
                tokens_by_side[side].append(token)
    if model_opt.share_vocab:
        return dict.fromkeys(SIDES, tokens_by_side["src"] + tokens_by_side["tgt"])
    return tokens_by_side


def _extend_vocabulary(
    checkpoint: Checkpoint, side: str, tokens: list[str], size_multiple: int
) -> None:
    """Append the `tokens` that are new to the vocabulary of `side`, and add their weights."""
    old_tokens = checkpoint["vocab"][side]
    real_tokens = [token for token in tokens if not token.startswith(DefaultTokens.VOCAB_PAD)]
    all_tokens = list(dict.fromkeys([*old_tokens, *real_tokens]))
    if len(all_tokens) == len(old_tokens):
        return
    logger.info("The %s vocabulary grows by %d tokens", side, len(all_tokens) - len(old_tokens))
    vocab_size = round_up_to_multiple(len(all_tokens), size_multiple)
    for token_id in range(len(all_tokens), vocab_size):
        all_tokens.append(f"{DefaultTokens.VOCAB_PAD}{token_id}")
    checkpoint["vocab"][side] = all_tokens

    embedding_name = _EMBEDDING_WEIGHT_NAMES[side]
    model_weights = checkpoint["model"]
    model_weights[embedding_name] = _append_rows(model_weights[embedding_name], vocab_size)
    if side == "tgt":
        generator_weights = checkpoint["generator"]
        for name in ("weight", "bias"):
            generator_weights[name] = _append_rows(generator_weights[name], vocab_size)


def _append_rows(weight: Tensor, row_count: int) -> Tensor:
    """Extend a matrix or a bias vector to `row_count` rows.

    The new rows are close to the mean row, where they change the model's predictions least.
    """
    new_shape = (row_count - len(weight), *weight.shape[1:])
    noise = torch.randn(new_shape, generator=torch.Generator().manual_seed(0))
    noise_std = weight.std() / 2 if weight.dim() > 1 else 0
    new_rows = weight.mean(0) + noise_std * noise
    return torch.cat([weight, new_rows.to(weight.dtype)])
