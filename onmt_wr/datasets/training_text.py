"""Loading the training corpora of a run: without leaks, and in the spelling of the dev sets."""

import logging
from collections import defaultdict
from dataclasses import asdict
from itertools import islice

from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.corrections import reconcile_with_replay
from onmt_wr.datasets.leaks import load_corpora_without_leaks
from onmt_wr.datasets.respelling import Respelling, SpellingRule
from onmt_wr.runs.run_config import DataPlan

logger = logging.getLogger("onmt")

_MAX_SAMPLE_LINES = 20_000  # for each corpus
_MAX_SAMPLE_STRIDE = 10  # so that only the start of a very large corpus is read


def load_training_corpora(plan: DataPlan) -> list[Corpus]:
    """Return the parallel corpora of `plan`, after leak removal and respelling."""
    corpora = reconcile_with_replay(load_corpora_without_leaks(plan))
    if not plan.settings["respell_orthography"]:
        return corpora
    dev_lines_by_language = _read_dev_lines_by_language(plan)
    if dev_lines_by_language:
        for corpus in corpora:
            if corpus.config.spec.is_reviewed:
                continue
            _learn_respellings(corpus, dev_lines_by_language)
    return corpora


def _get_language(config: CorpusConfig, side: str) -> str:
    """Return the language code of `side`, or the side's name if the config has no language."""
    return config.options[f"{side}_lang"] or side


def _read_dev_lines_by_language(plan: DataPlan) -> dict[str, list[str]]:
    lines_by_language: dict[str, list[str]] = defaultdict(list)
    for config in plan.dev_sets:
        if config.spec.is_replayed:
            continue
        for side, file in zip(SIDES, config.spec.files, strict=False):
            lines_by_language[_get_language(config, side)].extend(islice(file, _MAX_SAMPLE_LINES))
    return lines_by_language


def _learn_respellings(corpus: Corpus, dev_lines_by_language: dict[str, list[str]]) -> None:
    """Set the respellings of `corpus`, and log them."""
    dev_lines_by_side = [
        dev_lines_by_language[_get_language(corpus.config, side)] for side in SIDES
    ]
    records = corpus.cache.get_json(
        ["respellings", corpus.digest, dev_lines_by_side],
        lambda: list(map(asdict, _compare_spelling(corpus, dev_lines_by_side))),
    )
    respellings = [
        Respelling(record["punctuation"], [SpellingRule(*rule) for rule in record["rules"]])
        for record in records
    ]
    for file, respelling in zip(corpus.files, respellings, strict=True):
        if respelling:
            logger.warning(
                "The spelling of %s differs from that of the dev set, so training writes %s. "
                "Set `respell_orthography: false` to keep the spelling of the corpus",
                file,
                respelling,
            )
    corpus.set_respellings(respellings)


def _compare_spelling(corpus: Corpus, dev_lines_by_side: list[list[str]]) -> list[Respelling]:
    """Compare a sample of each side with the dev lines, and return the respelling of each side."""
    stride = min(corpus.size // _MAX_SAMPLE_LINES + 1, _MAX_SAMPLE_STRIDE)
    sampled_pairs = list(corpus.get_pair_file().sample_pairs(_MAX_SAMPLE_LINES, stride))
    respellings = []
    for side_index, dev_lines in enumerate(dev_lines_by_side):
        training_lines = [pair[side_index] for pair in sampled_pairs]
        # A dev set may be typed without accents, but the model must still write them.
        is_target = SIDES[side_index] == "tgt"
        respellings.append(Respelling.learn_orthography(training_lines, dev_lines, is_target))
    return respellings
