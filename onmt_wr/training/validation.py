"""Scoring the model on every line of the dev sets, without dropout, sampling or filtering."""

import logging
import math
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import torch

from onmt_wr.checkpoints import Checkpoint
from onmt_wr.config.translation import build_decoding_config
from onmt_wr.datasets.batching import BatchSize
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.packing import MAX_POSITIONS, Batch, get_padding_ids
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.loading import adds_target_prefix, build_length_limit, build_sentence_splitter
from onmt_wr.decoding.selection import build_pytorch_engine
from onmt_wr.decoding.translator import TextTranslator, TokenizedLines
from onmt_wr.evaluation.degeneration import OutputProfile, compute_output_profile
from onmt_wr.evaluation.metrics import build_metric
from onmt_wr.files import write_lines
from onmt_wr.models.base import Network
from onmt_wr.regularize.sampling import NO_STRATEGY
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.time_budget import select_sample
from onmt_wr.training.early_stopping import Scores, mark_degenerate_scores
from onmt_wr.training.length_fitting import DevEvaluation
from onmt_wr.training.objective import Objective
from onmt_wr.training.statistics import Statistics, add_statistics
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.selection import select_translation_transforms

logger = logging.getLogger("onmt")

DEFAULT_BEAM_SIZE = 5  # the default of onmt_translate
_DECODING_BATCH_TOKENS = 4096  # source tokens × beam size
_MAX_NLL = 100  # keeps the perplexity finite


class DevSet:
    """A dev corpus as batches for the loss, and as sources and references for the metrics."""

    def __init__(
        self,
        corpus: Corpus,
        vocabs: dict[str, Any],
        metric_names: Sequence[str],
        batch_size: BatchSize,
        device: torch.device,
    ) -> None:
        self.name = corpus.name
        self.direction = Direction(corpus.opt.src_lang, corpus.opt.tgt_lang)
        pairs = list(corpus.read_pairs())
        self.sources = [src for src, _ in pairs]
        self.references = [tgt for _, tgt in pairs]
        self.pipeline = Pipeline(
            select_translation_transforms(corpus.transforms), corpus.opt, vocabs=vocabs
        )
        token_pairs = self.pipeline.transform_pairs(
            (escape_control_tokens(src), escape_control_tokens(tgt)) for src, tgt in pairs
        )
        self._examples = Examples.from_token_pairs(token_pairs, vocabs, NO_STRATEGY)
        self._batch_size = batch_size
        self._padding_ids = get_padding_ids(vocabs)
        self._device = device
        self.batches = self._build_batches(range(len(self._examples)))
        self.metrics = self._build_metrics(metric_names)

    def select_sample(self, line_count: int) -> "DevSet":
        """Return a dev set of the lines that `time_budget.select_sample` selects."""
        sample = copy(self)
        sample.sources = select_sample(self.sources, line_count)
        sample.references = select_sample(self.references, line_count)
        sample.batches = self._build_batches(select_sample(range(len(self._examples)), line_count))
        sample.metrics = sample._build_metrics(self.metrics)
        return sample

    def _build_batches(self, example_indices: Sequence[int]) -> list[Batch]:
        lengths = self._examples.lengths[list(example_indices)]
        batches = []
        for positions in self._batch_size.split_into_batches(lengths):
            examples = [self._examples[example_indices[position]] for position in positions]
            batches.append(Batch.from_examples(examples, self._padding_ids, self._device))
        return batches

    def _build_metrics(self, names: Iterable[str]) -> dict[str, Any]:
        return {
            name: build_metric(name, [self.references], self.direction.tgt_lang) for name in names
        }

    def score_hypotheses(self, hypotheses: Sequence[str]) -> Scores:
        return {
            name: metric.corpus_score(hypotheses, None).score
            for name, metric in self.metrics.items()
        }

    def compute_profile(self, hypotheses: Sequence[str]) -> OutputProfile:
        return compute_output_profile([hypotheses], [self.references])


def _sample_prepared_lines(prepared: TokenizedLines, line_count: int) -> TokenizedLines:
    indices_by_line = select_sample(prepared.segment_indices_by_line, line_count)
    segment_indices = set(chain.from_iterable(indices_by_line))
    examples = [
        example for example in prepared.examples if example["segment_index"] in segment_indices
    ]
    return replace(prepared, examples=examples, segment_indices_by_line=indices_by_line)


def _combine_scores(scores_by_dev_set: dict[str, Scores]) -> Scores:
    """Return the means over the dev sets and, if there are several, each `<dev set>/<metric>`."""
    all_scores = list(scores_by_dev_set.values())
    if len(all_scores) == 1:
        return all_scores[0]
    combined: Scores = {}
    for metric in all_scores[0]:
        values = [scores[metric] for scores in all_scores]
        combined[metric] = geometric_mean(values) if metric == "ppl" else mean(values)
    for dev_set_name, scores in scores_by_dev_set.items():
        for metric, value in scores.items():
            combined[f"{dev_set_name}/{metric}"] = value
    return combined


class Validator:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        network: Network,
        vocabs: dict[str, Any],
        config: RunConfig,
        model_opt: Namespace,
        training_corpora: Sequence[Corpus],
    ) -> None:
        self.training_corpora = training_corpora  # for the parameters that are fitted at the end
        self.config = config.validation
        self.model = network.model
        self.objective = Objective(network)
        self.vocabs = vocabs
        self.model_opt = model_opt
        device = next(self.model.parameters()).device
        self.decoding_config = build_decoding_config(
            gpu=-1 if device.type == "cpu" else device.index
        )

        metric_names = list(dict.fromkeys(self.config.valid_metrics))
        if "BLEU" in metric_names and "chrF" not in metric_names:
            metric_names.append("chrF")  # it ranks the checkpoints while BLEU is too low
        # No activations are kept for a backward pass, so the training batch size fits in memory.
        batch_size = BatchSize.from_config(config.batches)
        self.dev_sets = [
            DevSet(corpus, vocabs, metric_names, batch_size, device) for corpus in corpora
        ]

        self.preprocessed_sources = {}  # by the name of the dev set
        if metric_names:
            for dev_set in self.dev_sets:
                translator = self.build_translator(dev_set, beam_size=1)
                self.preprocessed_sources[dev_set.name] = translator.prepare_lines(dev_set.sources)
                for name in self.config.valid_metrics:
                    signature = dev_set.metrics[name].get_signature()
                    logger.info("Metric on %s: %s %s", dev_set.name, name, signature)
        self.last_evaluation_seconds = 0.0
        self._full_dev_sets = self.dev_sets
        self._full_sources = dict(self.preprocessed_sources)

    def use_sample(self, line_count: int | None) -> None:
        """Limit each of `dev_sets` to `line_count` lines. None restores all lines."""
        self.dev_sets = []
        for dev_set in self._full_dev_sets:
            prepared = self._full_sources.get(dev_set.name)
            if line_count is not None and line_count < len(dev_set.sources):
                dev_set = dev_set.select_sample(line_count)
                prepared = prepared and _sample_prepared_lines(prepared, line_count)
            self.dev_sets.append(dev_set)
            if prepared:
                self.preprocessed_sources[dev_set.name] = prepared

    def load_weights(self, checkpoint: Checkpoint) -> None:
        """Replace the weights of the model with those of `checkpoint`, which is not modified."""
        self.model.load_state_dict(deepcopy(checkpoint), device=self.model.generator.weight.device)

    @torch.no_grad()
    def compute_scores(self, label: int | str) -> Scores:
        """Return perplexity, accuracy and `valid_metrics`.

        `label` is the step or "average". It is part of the file names under `dump_preds`.
        """
        beam_size = self.config.valid_beam_size
        scores_by_dev_set = {}
        profiles = []
        with self.use_eval_mode():
            for dev_set in self.dev_sets:
                scores = self._compute_loss_scores(dev_set)
                if dev_set.metrics:
                    hypotheses = self._translate_dev_set(dev_set, beam_size)
                    self._dump_hypotheses(dev_set, hypotheses, label)
                    scores.update(dev_set.score_hypotheses(hypotheses))
                    profiles.append(dev_set.compute_profile(hypotheses))
                scores_by_dev_set[dev_set.name] = scores
        return mark_degenerate_scores(_combine_scores(scores_by_dev_set), profiles)

    def evaluate_translations(self, beam_size: int) -> DevEvaluation:
        """Return `valid_metrics` and the output profiles, for translations with `beam_size`."""
        start_time = time.monotonic()
        scores_by_dev_set = {}
        profiles = {}
        translations = {}
        with self.use_eval_mode():
            for dev_set in self.dev_sets:
                hypotheses = self._translate_dev_set(dev_set, beam_size)
                scores_by_dev_set[dev_set.name] = dev_set.score_hypotheses(hypotheses)
                translations[dev_set.name] = hypotheses
                profiles[dev_set.name] = dev_set.compute_profile(hypotheses)
        scores = mark_degenerate_scores(_combine_scores(scores_by_dev_set), profiles.values())
        self.last_evaluation_seconds = time.monotonic() - start_time
        return DevEvaluation(scores, profiles, translations)

    @contextmanager
    def use_eval_mode(self) -> Iterator[None]:
        self.model.eval()
        try:
            yield
        finally:
            self.model.train()

    def _compute_loss_scores(self, dev_set: DevSet) -> Scores:
        total: Statistics = {}
        for batch in dev_set.batches:
            _, statistics = self.objective(batch)
            total = add_statistics(total, statistics)
        nll = float(total["nll"] / total["tgt_tokens"])
        accuracy = float(total["correct"] / total["tgt_tokens"])
        return {"ppl": math.exp(min(nll, _MAX_NLL)), "accuracy": 100 * accuracy}

    def _translate_dev_set(self, dev_set: DevSet, beam_size: int) -> list[str]:
        translator = self.build_translator(dev_set, beam_size)
        n_best_lists = translator.decode_lines(self.preprocessed_sources[dev_set.name])
        return [n_best[0].text for n_best in n_best_lists]

    def _dump_hypotheses(self, dev_set: DevSet, hypotheses: list[str], label: int | str) -> None:
        if self.config.scoring_debug and self.config.dump_preds:
            path = Path(self.config.dump_preds, f"preds.{dev_set.name}_step_{label}.txt")
            write_lines(path, hypotheses)

    def build_translator(self, dev_set: DevSet, beam_size: int) -> TextTranslator:
        config = replace(
            self.decoding_config,
            beam_size=beam_size,
            batch_size=_DECODING_BATCH_TOKENS // beam_size,
            tgt_file_prefix=adds_target_prefix(dev_set.pipeline),
            # Retries would be slow for an early checkpoint, and would hide its faults.
            max_length=MAX_POSITIONS,
            no_repair="protect" not in dev_set.pipeline.transform_names,
        )
        engine = build_pytorch_engine([self.model], self.vocabs, [self.model_opt], config)
        length_limit = build_length_limit(self.model_opt, config)
        sentence_splitter = build_sentence_splitter(
            self.model_opt, config, dev_set.pipeline, dev_set.direction.src_lang
        )
        return TextTranslator(engine, dev_set.pipeline, length_limit, config, sentence_splitter)
