"""Scoring of the stages' models on the primary dev sets, with the default translator."""

from functools import cache, partial
from pathlib import Path
from statistics import mean

from onmt_wr import checkpoints
from onmt_wr.config.frozen import Settings
from onmt_wr.config.schema import METRICS
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.decoding.directions import list_trained_directions
from onmt_wr.decoding.loading import load_translator
from onmt_wr.evaluation.degeneration import OutputProfile, compute_output_profile
from onmt_wr.evaluation.metrics import build_metric
from onmt_wr.stages.corpora import PrimaryCorpora
from onmt_wr.time_budget import count_affordable_items, select_sample
from onmt_wr.training.early_stopping import Scores, mark_degenerate_scores

_MAX_EXCESS_FACTOR = 1.5


def choose_criterion(settings: Settings) -> str:
    """Return the metric that ranks stages. Perplexity depends on the vocabulary."""
    for name in (*settings.get("early_stopping_criteria", ()), *settings.get("valid_metrics", ())):
        if name in METRICS:
            return name
    return "BLEU"


class DevScorer:
    """Scores one model. A `line_count` of None stands for all lines of each dev set."""

    def __init__(
        self, model_path: Path, primary: PrimaryCorpora, criterion: str, settings: Settings
    ) -> None:
        """`settings` are options of `onmt_translate`."""
        self.model_path = model_path
        self.primary = primary
        self.criterion = criterion
        self.load_translator = cache(partial(load_translator, model_path, **settings))

    def covers_primary_directions(self) -> bool:
        opt = checkpoints.load_checkpoint(self.model_path, memory_map=True)["opt"]
        return set(self.primary.directions) <= set(list_trained_directions(opt))

    def choose_line_count(self, seconds: float, current_count: int | None) -> int | None:
        """Return `current_count`, or fewer lines if it would take far more than `seconds`."""
        pair_counts = [dev_set.pair_count for dev_set in self.primary.dev_sets]
        max_count = current_count or max(pair_counts, default=0)
        line_count = count_affordable_items(self.score_model, max_count, seconds)
        # A small excess costs less than scoring the earlier stages again.
        return line_count if _MAX_EXCESS_FACTOR * line_count < max_count else current_count

    def score_model(self, line_count: int | None = None) -> Scores:
        """Return the criterion and chrF, averaged over the dev sets. Empty without a dev set."""
        if not self.primary.dev_sets:
            return {}
        results = [self._score_dev_set(dev_set, line_count) for dev_set in self.primary.dev_sets]
        all_scores, profiles = zip(*results, strict=True)
        means = {name: mean(scores[name] for scores in all_scores) for name in all_scores[0]}
        return mark_degenerate_scores(means, profiles)

    def _score_dev_set(
        self, dev_set: CorpusSpec, line_count: int | None
    ) -> tuple[Scores, OutputProfile]:
        pairs = select_sample(list(dev_set.read_pairs()), line_count)
        sources, references = zip(*pairs, strict=True)
        src_lang, tgt_lang = dev_set.direction
        translator = self.load_translator(src_lang=src_lang, tgt_lang=tgt_lang)
        translations = [
            n_best[0].text for n_best in translator.translate_n_best(sources, log_warnings=False)
        ]
        scores = {}
        for name in dict.fromkeys([self.criterion, "chrF"]):
            metric = build_metric(name, [references], tgt_lang)
            scores[name] = metric.corpus_score(translations, None).score
        return scores, compute_output_profile([translations], [references])
