"""Planning of the stages that make use of extra corpora, monolingual text and external models."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from onmt_wr.config.frozen import Settings, freeze
from onmt_wr.corpora.spec import CorpusSpec, Direction
from onmt_wr.errors import UserError
from onmt_wr.stages.corpora import (
    UTF8_ENCODINGS,
    MonolingualCorpus,
    PrimaryCorpora,
    add_reverse_directions,
)
from onmt_wr.stages.graph import Stage, StageGraph, TrainStage, TranslateStage, TranslationInput
from onmt_wr.transforms.tags import LANGUAGE_TAG

BASELINE = "baseline"
HELPER = "helper"
JOINT = "joint"
FINISH = "finish"
_TIME_SHARES = {BASELINE: 0.8, HELPER: 1.5, JOINT: 8, FINISH: 0.3}
_TOTAL_TRANSLATION_SHARE = 0.5
_SYNTHETIC_WEIGHT_FACTOR = 0.5  # relative to the same number of human pairs
_MAX_ADDED_WEIGHT = 7  # of all added corpora, relative to the primary corpora
_MAX_LINES_PER_PRIMARY_PAIR = 50

LineCounts = dict[TranslationInput, int]


def make_unique_name(name: str, existing_names: Collection[str]) -> str:
    unique_name = name
    number = 2
    while unique_name in existing_names:
        unique_name = f"{name}_{number}"
        number += 1
    return unique_name


def build_train_stage(
    name: str,
    corpora: Sequence[CorpusSpec],
    run_settings: Settings,
    time_share: float,
    **overrides: Any,
) -> TrainStage:
    """Return a stage that trains a new model on `corpora` instead of the run's corpora."""
    settings = {
        "corpus": None,
        "both_directions": None,
        "data": {corpus.name: corpus.entry for corpus in corpora},
    }
    transforms = list(run_settings.get("transforms", ()))
    target_languages = {corpus.direction.tgt for corpus in corpora}
    if len(target_languages) > 1 and LANGUAGE_TAG not in transforms:
        overrides["transforms"] = [*transforms, LANGUAGE_TAG]
    return TrainStage(name, freeze(settings | overrides), time_share)


def _mix_corpora(primary: PrimaryCorpora, added_corpora: Sequence[CorpusSpec]) -> list[CorpusSpec]:
    """Weight each added corpus by the square root of its size, so that none dominates."""
    weights = []
    for corpus in added_corpora:
        weight = (corpus.pair_count / primary.pair_count) ** 0.5
        if "stage" in corpus.entry:
            weight *= _SYNTHETIC_WEIGHT_FACTOR
        weights.append(weight)
    scale = sum(corpus.weight for corpus in primary.training_corpora)
    if sum(weights) > _MAX_ADDED_WEIGHT:
        scale *= _MAX_ADDED_WEIGHT / sum(weights)

    corpora = list(primary.corpora)
    for corpus, weight in zip(added_corpora, weights, strict=True):
        name = make_unique_name(corpus.name, [existing.name for existing in corpora])
        rounded_weight = float(f"{weight * scale:.3g}")
        corpora.append(replace(corpus, name=name).with_settings(weight=rounded_weight))
    return corpora


def _as_input(path: str) -> TranslationInput:
    """Return the input whose translations are paired with its own lines."""
    return TranslationInput(path, path)


class StagePlanner:
    """Derives the stages from the languages of the available text."""

    def __init__(
        self,
        settings: Settings,
        primary: PrimaryCorpora,
        extra_corpora: Sequence[CorpusSpec],
        bridged_corpora: Sequence[CorpusSpec],
        monolingual_corpora: Sequence[MonolingualCorpus],
    ) -> None:
        self.settings = settings
        self.primary = primary
        self.extra_corpora = add_reverse_directions(extra_corpora)
        # Their lines also occur in the other corpora, so only the helper trains on them.
        self.bridged_corpora = add_reverse_directions(bridged_corpora)
        self.monolingual_corpora = monolingual_corpora
        helper_corpora = [
            *add_reverse_directions(primary.training_corpora),
            *self.extra_corpora,
            *self.bridged_corpora,
        ]
        self.helper_directions = {corpus.direction for corpus in helper_corpora}
        self.translate_stages: list[TranslateStage] = []
        self.synthetic_corpora: list[CorpusSpec] = []

    def plan(self) -> StageGraph:
        for direction in self.primary.directions:
            self._add_back_translation(direction)
            self._add_pivots(direction)
            self._add_forward_translation(direction)
        has_pivot = any(
            stage.kept_language != stage.source_language for stage in self.translate_stages
        )
        if self.settings.get("pivot_model") and not has_pivot:
            raise UserError("pivot_model needs one of extra_corpora with a third language")

        stages: list[Stage] = [TrainStage(BASELINE, {}, _TIME_SHARES[BASELINE])]
        if any(HELPER in stage.models for stage in self.translate_stages):
            stages.append(self._build_helper_stage())
        for stage in self.translate_stages:
            time_share = round(_TOTAL_TRANSLATION_SHARE / len(self.translate_stages), 3)
            stages.append(replace(stage, time_share=time_share))
        corpora = _mix_corpora(self.primary, self._select_joint_corpora() + self.synthetic_corpora)
        stages.append(build_train_stage(JOINT, corpora, self.settings, _TIME_SHARES[JOINT]))
        stages.append(TrainStage(FINISH, {"train_from": JOINT, "replay": 0}, _TIME_SHARES[FINISH]))
        return StageGraph(stages)

    def _add_translation(
        self,
        name: str,
        corpus_direction: Direction,
        line_counts: LineCounts,
        translation_direction: Direction,
        model: str,
        kept_language: str | None = None,
    ) -> None:
        """Add a stage that translates the inputs, and its output as a corpus of the joint stage."""
        if not line_counts:
            return
        if len(self.primary.directions) > 1:
            name += f"_{corpus_direction}"
        stage = TranslateStage(
            name=make_unique_name(name, [stage.name for stage in self.translate_stages]),
            inputs=tuple(line_counts),
            source_language=translation_direction.src,
            target_language=translation_direction.tgt,
            kept_language=kept_language or translation_direction.src,
            models=(model,),
            max_lines=_MAX_LINES_PER_PRIMARY_PAIR * self.primary.pair_count,
        )
        self.translate_stages.append(stage)
        entry = {
            "stage": stage.name,
            "src_lang": corpus_direction.src,
            "tgt_lang": corpus_direction.tgt,
            "synthetic": model == HELPER or stage.target_language == corpus_direction.src,
            **UTF8_ENCODINGS,
        }
        pair_count = min(stage.max_lines, sum(line_counts.values()))
        self.synthetic_corpora.append(CorpusSpec(stage.name, entry, pair_count=pair_count))

    def _find_monolingual_text(self, language: str) -> LineCounts:
        return {
            _as_input(corpus.path): corpus.line_count
            for corpus in self.monolingual_corpora
            if corpus.language == language
        }

    def _find_unpaired_text(self, direction: Direction) -> LineCounts:
        """Return the added text in `direction.src` that has no translation into `direction.tgt`."""
        line_counts = {
            _as_input(corpus.entry["path_src"]): corpus.pair_count
            for corpus in self.extra_corpora
            if corpus.direction.src == direction.src and corpus.direction.tgt != direction.tgt
        }
        return line_counts | self._find_monolingual_text(direction.src)

    def _add_back_translation(self, direction: Direction) -> None:
        backward = direction.reverse()
        line_counts = self._find_unpaired_text(backward)
        self._add_translation("back_translation", direction, line_counts, backward, HELPER)

    def _add_pivots(self, direction: Direction) -> None:
        """Translate the third language of each extra corpus into the language that it lacks."""
        pivot_model = self.settings.get("pivot_model")
        for corpus in self.extra_corpora:
            third_language, kept_language = corpus.direction
            if third_language in direction or kept_language not in direction:
                continue
            missing_language = direction.tgt if kept_language == direction.src else direction.src
            pivot_direction = Direction(third_language, missing_language)
            if pivot_model or pivot_direction in self.helper_directions:
                files = TranslationInput(corpus.entry["path_src"], corpus.entry["path_tgt"])
                self._add_translation(
                    f"pivot_{pivot_direction}",
                    direction,
                    {files: corpus.pair_count},
                    pivot_direction,
                    pivot_model or HELPER,
                    kept_language,
                )

    def _add_forward_translation(self, direction: Direction) -> None:
        teacher_model = self.settings.get("teacher_model")
        if not teacher_model:
            line_counts = self._find_monolingual_text(direction.src)
            self._add_translation("self_training", direction, line_counts, direction, HELPER)
            return
        line_counts = {
            _as_input(corpus.entry["path_src"]): corpus.pair_count
            for corpus in self.primary.training_corpora
            if corpus.direction == direction
        }
        line_counts.update(self._find_unpaired_text(direction))
        self._add_translation("teacher", direction, line_counts, direction, teacher_model)

    def _build_helper_stage(self) -> TrainStage:
        """Return the stage that trains one model on every direction of every corpus."""
        training_corpora = list(self.primary.training_corpora)
        existing_directions = {corpus.direction for corpus in training_corpora}
        for corpus in self.primary.reverse().training_corpora:
            if corpus.direction not in existing_directions:
                training_corpora.append(corpus)
        bidirectional = PrimaryCorpora(tuple(training_corpora), self.primary.dev_sets)
        corpora = _mix_corpora(bidirectional, self.extra_corpora + self.bridged_corpora)
        return build_train_stage(HELPER, corpora, self.settings, _TIME_SHARES[HELPER])

    def _select_joint_corpora(self) -> list[CorpusSpec]:
        """Return the extra corpora into a target language, or out of a source-only language."""
        target_languages = {direction.tgt for direction in self.primary.directions}
        source_languages = {direction.src for direction in self.primary.directions}
        return [
            corpus
            for corpus in self.extra_corpora
            if corpus.direction.tgt in target_languages
            or corpus.direction.src in source_languages - target_languages
        ]
