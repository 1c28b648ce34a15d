"""Fine-tuning on corrections: finding what a model gets wrong, and judging the update.

Every figure comes from a saved checkpoint, with the translator that `onmt_translate` uses.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import torch

from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.corrections import ReviewedCorpus
from onmt_wr.decoding.loading import load_translator
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.evaluation.metrics import build_metric
from onmt_wr.files import copy_atomically
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.text.lines import Row
from onmt_wr.time_budget import convert_budget_to_seconds, count_affordable_items
from onmt_wr.training.starting_model import find_starting_model
from onmt_wr.training.validation import Validator

logger = logging.getLogger("onmt")

_BLEU_LOSS_FOR_WARNING = 0.5
# This is higher, because two dev sets of a few hundred lines can differ by 1 on the same update.
_MAX_BLEU_LOSS = 2.0
_MAX_OLD_PAIR_BUDGET_FRACTION = 0.05


def _load_corpus_translator(
    path: Path, corpus: CorpusConfig, device: torch.device
) -> TextTranslator:
    options = corpus.options
    languages = {key: options[key] for key in LANGUAGE_OPTIONS if options[key]}
    return load_translator(path, gpu=-1 if device.type == "cpu" else device.index, **languages)


def _translate_quietly(translator: TextTranslator, sources: Sequence[str]) -> list[str]:
    return [n_best[0].text for n_best in translator.translate_n_best(sources, log_warnings=False)]


def find_wrong_pairs(translator: TextTranslator, pairs: Sequence[Row]) -> set[Row]:
    """Return the pairs that are not reproduced. Any of the targets of a source is correct."""
    targets_by_source = defaultdict(set)
    for source, target in pairs:
        targets_by_source[source].add(target)
    sources = list(targets_by_source)
    wrong_sources = {
        source
        for source, translation in zip(
            sources, _translate_quietly(translator, sources), strict=True
        )
        if translation not in targets_by_source[source]
    }
    return {pair for pair in pairs if pair[0] in wrong_sources}


def _select_affordable_pairs(
    translator: TextTranslator, pairs: list[Row], config: RunConfig
) -> list[Row]:
    """Return as many of `pairs` as `time_budget` allows to translate."""
    seconds = _MAX_OLD_PAIR_BUDGET_FRACTION * convert_budget_to_seconds(
        config.optimizer.time_budget
    )
    pair_count = count_affordable_items(
        lambda count: find_wrong_pairs(translator, pairs[:count]), len(pairs), seconds
    )
    return pairs[:pair_count]


def weight_corrections(corpora: Sequence[Corpus], config: RunConfig, device: torch.device) -> None:
    """Translate the reviewed pairs with the starting model, and weight those it gets wrong."""
    for corpus in corpora:
        if isinstance(corpus, ReviewedCorpus):
            translator = _load_corpus_translator(find_starting_model(config), corpus.config, device)
            old_pairs = _select_affordable_pairs(translator, corpus.old_pairs, config)
            wrong_pairs = find_wrong_pairs(translator, corpus.new_pairs + old_pairs)
            corpus.weight_wrong_pairs(wrong_pairs, translator.splitter)
            message = (
                f"Corpus {corpus.name}: the starting model gets "
                f"{len(wrong_pairs.intersection(corpus.new_pairs)):,} of "
                f"{len(corpus.new_pairs):,} new pairs wrong"
            )
            if old_pairs:
                message += (
                    f", and {len(wrong_pairs.intersection(old_pairs)):,} of "
                    f"{len(old_pairs):,} pairs that it was trained on"
                )
            logger.info(message)


@dataclass
class UpdateJudge:
    """Decides between the updated and the starting model, by corrections and old dev BLEU."""

    config: RunConfig
    corpora: Sequence[ReviewedCorpus]
    validator: Validator | None  # it has the lines of the old dev sets that time_budget allows
    device: torch.device

    def judge_best_model(self) -> None:
        """Log both figures, and replace `_best.pt` with the starting model if that is better."""
        best_path = self.config.directory.best_model_path
        starting_path = self.config.directory.starting_model_path
        pair_count = sum(len(corpus.corrections) for corpus in self.corpora)
        count_before = pair_count - sum(
            len(corpus.wrong_pairs.intersection(corpus.corrections)) for corpus in self.corpora
        )
        count_after = pair_count - self._count_wrong_corrections(best_path)
        logger.info(
            f"Corrections reproduced: {count_before:,} of {pair_count:,} before the update, and "
            f"{count_after:,} ({count_after / pair_count:.1%}) after it"
        )

        bleu_loss = 0.0
        if self.validator is not None:
            bleu_before = self._compute_dev_bleu(starting_path, self.validator)
            bleu_after = self._compute_dev_bleu(best_path, self.validator)
            bleu_loss = bleu_before - bleu_after
            logger.log(
                logging.WARNING if bleu_loss > _BLEU_LOSS_FOR_WARNING else logging.INFO,
                f"BLEU on the old dev set: {bleu_before:.2f} before the update, and "
                f"{bleu_after:.2f} ({-bleu_loss:+.2f}) after it",
            )
        else:
            logger.info("There is no old dev set, so the update is judged by the corrections only")

        reason = find_rejection_reason(count_after - count_before, bleu_loss)
        if reason is None:
            logger.info("The update is accepted, and is %s", best_path)
            return
        rejected_path = self.config.directory.get_checkpoint_path("rejected")
        copy_atomically(best_path, rejected_path)
        copy_atomically(starting_path, best_path)
        logger.warning(
            "The update %s, so %s is the starting model. The updated model is %s. "
            "To apply the corrections without training, pass them to onmt_translate as -memory",
            reason,
            best_path,
            rejected_path,
        )

    def _count_wrong_corrections(self, model_path: Path) -> int:
        wrong_count = 0
        for corpus in self.corpora:
            translator = _load_corpus_translator(model_path, corpus.config, self.device)
            wrong_count += len(find_wrong_pairs(translator, corpus.corrections))
        return wrong_count

    def _compute_dev_bleu(self, model_path: Path, validator: Validator) -> float:
        scores = []
        for config, dev_set in zip(self.config.dev_sets, validator.dev_sets, strict=True):
            translator = _load_corpus_translator(model_path, config, self.device)
            translations = _translate_quietly(translator, dev_set.sources)
            metric = build_metric("BLEU", [dev_set.references], config.options["tgt_lang"])
            scores.append(metric.corpus_score(translations, None).score)
        return mean(scores)


def find_rejection_reason(reproduced_gain: int, bleu_loss: float) -> str | None:
    """Return why the starting model is better than an update, or None."""
    if bleu_loss > _MAX_BLEU_LOSS:
        return f"loses more than {_MAX_BLEU_LOSS:g} BLEU on the old dev set"
    if reproduced_gain <= 0:
        return "reproduces no more corrections than the starting model"
    return None
