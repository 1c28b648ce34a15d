"""Fitting of the `FittedParameters` of one direction to its training and dev text."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onmt_wr.decoding.confidence import compute_features, fit_confidence_weights
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Engine, Example, Hypothesis
from onmt_wr.decoding.fitted import FittedParameters
from onmt_wr.decoding.guidance_fitting import fit_guidance_weights
from onmt_wr.decoding.translator import TextTranslator, TokenizedLines
from onmt_wr.evaluation.degeneration import compute_output_profile
from onmt_wr.evaluation.metrics import build_metric
from onmt_wr.lexicon.negation import learn_negation_markers
from onmt_wr.lexicon.table import learn_lexicon
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.training.length_fitting import DevEvaluation, find_exceeded_limits

logger = logging.getLogger("onmt")

_COVERAGE_WEIGHTS = (0.1, 0.2, 0.3, 0.5)
_MEMORY_PASS_COUNT = 3  # the approximate cost of the memory's parameters, in dev translations

type Pairs = Sequence[Sequence[str]]


@dataclass
class _CachingEngine:
    """An `Engine` that searches each input once, so that other weights only rerank."""

    engine: Engine
    _results: dict[tuple[object, ...], list[Hypothesis]] = field(default_factory=dict)

    def translate(self, examples: list[Example], max_lengths: list[int]) -> list[list[Hypothesis]]:
        keys = [
            (
                example["text"],
                *example["src"],
                max_length,
                example.get("hypothesis_count"),
                "required_token_ids" in example,
            )
            for example, max_length in zip(examples, max_lengths, strict=True)
        ]
        indices = [index for index, key in enumerate(keys) if key not in self._results]
        n_best_lists = self.engine.translate(
            [examples[index] for index in indices], [max_lengths[index] for index in indices]
        )
        self._results.update(zip((keys[index] for index in indices), n_best_lists, strict=True))
        return [self._results[key] for key in keys]


@dataclass
class DirectionFitter:
    """Fits the parameters of one direction. Each step starts from those of the previous one.

    Attributes:
        translator: It has the default beam size, and is modified.
        training_pairs: A sample in random order.
        has_time_for_passes: Whether there is time to translate the dev set so many times.
    """

    translator: TextTranslator
    direction: Direction
    training_pairs: Pairs
    sources: Sequence[str]
    references: Sequence[str]
    has_time_for_passes: Callable[[float], bool] = lambda _: True

    def fit_parameters(
        self, inherited: FittedParameters, plain_translations: Mapping[str, str] | None
    ) -> FittedParameters:
        """Return new parameters.

        Args:
            inherited: Those of the model that fine-tuning started from.
            plain_translations: The translation of each source without coverage, which the search
                parameters must improve on. If None, only the confidence is fitted.
        """
        self.translator.use_fitted_parameters(self._learn_from_training_text(inherited))
        prepared = self.translator.prepare_lines(self.sources)
        if plain_translations is None:
            n_best_lists = self.translator.decode_lines(prepared)
        else:
            translations = [plain_translations[source] for source in self.sources]
            n_best_lists = self._fit_coverage_weight(prepared, translations)
        weights = self._calibrate_confidence(prepared, n_best_lists)
        fitted = replace(self.translator.fitted, confidence_weights=weights)
        if plain_translations is not None and self.has_time_for_passes(_MEMORY_PASS_COUNT):
            return self._fit_memory_parameters(fitted)
        return fitted

    def _learn_from_training_text(self, inherited: FittedParameters) -> FittedParameters:
        lexicon = learn_lexicon(self.training_pairs)
        negation = learn_negation_markers(self.training_pairs, *self.direction)
        # The text of a fine-tuning can be much smaller than that of its starting model.
        if inherited.lexicon is not None:
            lexicon = inherited.lexicon.merge_with(lexicon) if lexicon else inherited.lexicon
        if inherited.negation.source_markers:
            negation = inherited.negation
        return FittedParameters(
            lexicon,
            negation,
            coverage_weight=inherited.coverage_weight,
            memory_guidance=inherited.memory_guidance,
        )

    def _fit_coverage_weight(
        self, prepared: TokenizedLines, plain_translations: list[str]
    ) -> list[list[Hypothesis]]:
        """Give the translator the best weight, and return its n-best lists with that weight."""
        translator = self.translator
        caching_engine = _CachingEngine(translator.engine)

        def decode_with_weight(weight: float) -> list[list[Hypothesis]]:
            translator.use_fitted_parameters(replace(translator.fitted, coverage_weight=weight))
            return replace(translator, engine=caching_engine).decode_lines(prepared)

        plain = self._evaluate_translations(plain_translations)
        best = plain
        best_weight = 0.0
        for weight in _COVERAGE_WEIGHTS:
            texts = [hypotheses[0].text for hypotheses in decode_with_weight(weight)]
            candidate = self._evaluate_translations(texts)
            # On a small dev set, the sum of both metrics is less noisy than either.
            is_better = sum(candidate.scores.values()) > sum(best.scores.values())
            if is_better and not any(find_exceeded_limits(candidate)):
                best = candidate
                best_weight = weight
        logger.info(
            "coverage_weight is %g; dev BLEU goes from %.2f to %.2f, and chrF from %.2f to %.2f",
            best_weight,
            plain.scores["BLEU"],
            best.scores["BLEU"],
            plain.scores["chrF"],
            best.scores["chrF"],
        )
        return decode_with_weight(best_weight)

    def _evaluate_translations(self, translations: Sequence[str]) -> DevEvaluation:
        scores = {}
        for name in ("BLEU", "chrF"):
            metric = build_metric(name, [self.references], self.direction.tgt_lang)
            scores[name] = metric.corpus_score(translations, None).score
        profile = compute_output_profile([translations], [self.references])
        return DevEvaluation(scores, {"": profile})

    def _calibrate_confidence(
        self, prepared: TokenizedLines, n_best_lists: list[list[Hypothesis]]
    ) -> dict[str, float]:
        """Fit the lines that are the result of one search, since only they have a reference."""
        metric = build_metric("chrF", None, self.direction.tgt_lang)
        examples = {example["segment_index"]: example for example in prepared.examples}
        feature_rows = []
        scores = []
        for segment_indices, (best, *_), reference in zip(
            prepared.segment_indices_by_line, n_best_lists, self.references, strict=True
        ):
            if best.statistics is not None and segment_indices[0] in examples:
                example = examples[segment_indices[0]]
                feature_rows.append(compute_features(example, best, self.translator.fitted.lexicon))
                scores.append(metric.sentence_score(best.text, [reference]).score / 100)
        return fit_confidence_weights(feature_rows, scores) if scores else {}

    def _fit_memory_parameters(self, fitted: FittedParameters) -> FittedParameters:
        """Add the parameters for a memory, with the training text in that role."""
        languages = (self.direction.src_lang or "src", self.direction.tgt_lang or "tgt")
        memory = TranslationMemory.from_pairs(self.training_pairs, languages)
        translator = replace(self.translator, memory=memory)
        guidance = fit_guidance_weights(translator, self.sources, self.references)
        fitted = replace(fitted, memory_guidance=guidance)
        translator.use_fitted_parameters(fitted)
        prepared = translator.prepare_lines(self.sources)
        weights = self._calibrate_confidence(prepared, translator.decode_lines(prepared))
        return replace(fitted, memory_confidence_weights=weights)
