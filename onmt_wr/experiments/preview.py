"""Inspection of word regularization in a checkpoint: perturbed sentences and nearest neighbours."""

from collections.abc import Sequence
from typing import Any

import torch
from onmt.model_builder import load_test_model
from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr import checkpoints
from onmt_wr.config.options import get_command_options
from onmt_wr.config.translation import build_decoding_config
from onmt_wr.decoding.loading import load_pipeline
from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.regularize.sampling import Perturbation, PerturbedTokens, perturb_tokens
from onmt_wr.regularize.words import SentenceLayout
from onmt_wr.text.lines import normalize_text
from onmt_wr.training.word_regularization import build_words_by_side
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.options import get_transform_options
from onmt_wr.transforms.wr import is_strategy_transform


class RegularizationPreview:
    def __init__(self, model_path: str, seed: int, user_modules: Sequence[str] = ()) -> None:
        config = build_decoding_config(models=[model_path], user_modules=list(user_modules))
        self.vocabs: dict[str, Any]
        self.vocabs, model, self.model_opt = load_test_model(config.to_namespace())
        self.pipeline = load_pipeline(self.model_opt, config, self.vocabs)
        metadata = checkpoints.get_extension_metadata(self.model_opt)
        self.words = build_words_by_side(
            model, self.vocabs, metadata.get("spared", ()), metadata.get("counts", {})
        )
        self.generator = torch.Generator().manual_seed(seed)

    def tokenize(self, text: str, side: str) -> list[str]:
        words = escape_control_tokens(normalize_text(text)).split()
        return self.pipeline.transform_examples([{"src": words, "tgt": list(words)}])[0][side]

    @torch.no_grad()
    def perturb_sentence(
        self, text: str, side: str, strategy_name: str, probability: float | None
    ) -> list[str]:
        """Return the tokens, with each selected one as [token→replacement] or [token+noise]."""
        if not is_strategy_transform(strategy_name):
            known_names = filter(is_strategy_transform, AVAILABLE_TRANSFORMS)
            raise UserError(format_unknown_name_error("strategy", strategy_name, known_names))
        options = get_transform_options([strategy_name], self.model_opt)
        strategy = AVAILABLE_TRANSFORMS[strategy_name].build_strategy(options)
        if probability is None:
            key = f"wr_{side}_prob"
            probability = getattr(self.model_opt, key, get_command_options("train").defaults[key])
        words = self.words[side]
        # Only step 1 builds the table of neighbours, which later sentences reuse.
        strategy.prepare(words, step=1 if words.neighbours is None else 2)

        tokens = self.tokenize(text, side)
        start_tokens = [self.vocabs["decoder_start_token"]] if side == "tgt" else []
        token_ids = torch.tensor(self.vocabs[side](start_tokens + tokens), dtype=torch.long)
        words.sentences = SentenceLayout(side, torch.arange(len(token_ids)))
        perturbations = [Perturbation(strategy, words, probability)]
        result = perturb_tokens(
            token_ids, torch.zeros_like(token_ids), perturbations, self.generator
        )
        result = PerturbedTokens(*(tensor[len(start_tokens) :] for tensor in result))
        has_noise = (result.embeddings != words.embedding(result.token_ids)).any(1)

        annotated_tokens = []
        for index, token in enumerate(tokens):
            if not result.is_selected[index]:
                annotated_tokens.append(token)
            elif has_noise[index]:
                annotated_tokens.append(f"[{token}+noise]")
            else:
                replacement = self.vocabs[side].lookup_index(int(result.token_ids[index]))
                annotated_tokens.append(f"[{token}→{replacement}]")
        return annotated_tokens

    def find_neighbours(
        self, word: str, side: str, count: int
    ) -> dict[str, list[tuple[str, float]]]:
        """Return the nearest tokens and their cosine similarities, for each token of `word`."""
        vocab = self.vocabs[side]
        words = self.words[side]
        tokens = [word] if word in vocab else self.tokenize(word, side)
        neighbours = {}
        for token in tokens:
            if token not in vocab:
                raise UserError(f"'{token}' is not in the {side} vocabulary")
            if words.is_perturbable[vocab[token]]:
                cosines, token_ids = words.nearest(torch.tensor([vocab[token]]), count)
                nearest_tokens = [
                    vocab.lookup_index(token_id) for token_id in token_ids[0].tolist()
                ]
                neighbours[token] = list(zip(nearest_tokens, cosines[0].tolist(), strict=True))
        return neighbours
