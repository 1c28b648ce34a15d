"""An adapter for OpenNMT-py's decoder, which implements every decoding option."""

import io
import logging
from argparse import Namespace
from typing import Any

import torch
from onmt.constants import DefaultTokens
from onmt.inputters.text_utils import _addcopykeys, clean_example, numericalize, tensorify
from onmt.translate import GNMTGlobalScorer, TranslationBuilder, Translator

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.engine import Example, Hypothesis, create_batches


class _BatchLimitTranslator(Translator):
    """Reads the maximum length from each batch, and records attention for `replace_unk`."""

    # The most attended source position, by example index, hypothesis rank and target position.
    attended_positions: dict[int, list[list[int]]]

    def translate_batch(self, batch: dict[str, Any], attn_debug: bool) -> dict[str, Any]:
        self.max_length = batch["max_length"]
        self.max_length_ratio = 0
        results = super().translate_batch(batch, attn_debug)
        if self.replace_unk:
            for index, attentions in zip(batch["ind_in_bucket"], results["attention"], strict=True):
                self.attended_positions[index] = [
                    attention.argmax(-1).tolist() for attention in attentions
                ]
        return results


class OpenNMTEngine:
    """An `Engine` that decodes with OpenNMT-py's `Translator`."""

    def __init__(
        self, model: Any, vocabs: dict[str, Any], model_opt: Namespace, config: DecodingConfig
    ) -> None:
        self.vocabs = vocabs
        self.config = config
        opt = config.to_namespace()
        opt.report_time = False  # onmt_translate reports the time for every engine
        self.translator = _BatchLimitTranslator.from_opt(
            model,
            vocabs,
            opt,
            model_opt,
            global_scorer=GNMTGlobalScorer.from_opt(opt),
            report_align=config.report_align,
            report_score=bool(config.tgt),
            logger=logging.getLogger("onmt"),
        )
        builder = TranslationBuilder(vocabs, phrase_table=opt.phrase_table)
        self.phrase_table = builder.phrase_table_dict
        if config.seed >= 0:
            torch.manual_seed(config.seed)

    def translate(self, examples: list[Example], max_lengths: list[int]) -> list[list[Hypothesis]]:
        # OpenNMT-py iterates over pairs of a batch and the index of its bucket.
        batches = [(batch, 0) for batch in self._build_batches(examples, max_lengths)]
        self.translator.out_file = io.StringIO()
        self.translator.with_score = False
        self.translator.attended_positions = {}
        scores, texts = self.translator._translate(
            batches, None, self.config.attn_debug, self.config.align_debug
        )

        for index, positions_by_rank in self.translator.attended_positions.items():
            texts[index] = [
                self._replace_unknown_tokens(text, positions, examples[index]["src"])
                for text, positions in zip(texts[index], positions_by_rank, strict=True)
            ]
        results = []
        for n_best_texts, n_best_scores, max_length in zip(texts, scores, max_lengths, strict=True):
            hypotheses = [
                self._build_hypothesis(text, score, max_length)
                for text, score in zip(n_best_texts, n_best_scores, strict=True)
            ]
            results.append(hypotheses)
        return results

    def _build_batches(
        self, examples: list[Example], max_lengths: list[int]
    ) -> list[dict[str, Any]]:
        batches = []
        for indices in create_batches(examples, self.config, max_lengths):
            indexed_examples = [(self._encode_example(examples[index]), index) for index in indices]
            batch = tensorify(self.vocabs, indexed_examples, self.translator._dev)
            batch["max_length"] = max_lengths[indices[0]]
            batches.append(batch)
        return batches

    def _encode_example(self, example: Example) -> Example:
        """Return the example with token ids, in the layout that `tensorify` expects."""
        example = clean_example(example | {"cid": "infer", "cid_line_number": 0})
        if self.translator.copy_attn:
            example = _addcopykeys(self.vocabs, example)
        return numericalize(self.vocabs, example)

    def _replace_unknown_tokens(
        self, text: str, attended_positions: list[int], source_tokens: list[str]
    ) -> str:
        """Replace each <unk> with the most attended source token, or its phrase table entry.

        OpenNMT-py copies source tokens by id, which loses those outside the vocabulary.
        """
        tokens = text.split(" ")
        for index, source_position in enumerate(attended_positions[: len(tokens)]):
            if tokens[index] == DefaultTokens.UNK and source_position < len(source_tokens):
                source_token = source_tokens[source_position]
                tokens[index] = self.phrase_table.get(source_token, source_token)
        return " ".join(tokens)

    def _build_hypothesis(self, text: str, score: float, max_length: int) -> Hypothesis:
        alignment = None
        if self.config.report_align:
            text, _, alignment = text.rpartition(DefaultTokens.ALIGNMENT_SEPARATOR)
        is_truncated = len(text.split()) >= max_length
        return Hypothesis(text, float(score), is_truncated, alignment)
