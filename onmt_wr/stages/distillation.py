"""Planning of the stages that use the remaining time budget: an ensemble, and its student."""

import re
from collections.abc import Sequence
from typing import Any

from onmt_wr.config.frozen import Settings, freeze
from onmt_wr.config.paths import is_learned_file_key
from onmt_wr.config.rules import AUTO
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.stages.corpora import PrimaryCorpora
from onmt_wr.stages.graph import Stage, TrainStage, TranslateStage, TranslationInput
from onmt_wr.stages.planning import build_train_stage, make_unique_name

_REVERSE = "reverse"
_DISTILLED = "distilled"
_STUDENT = "student"
_MAX_ENSEMBLE_SIZE = 5
# Durations, in units of the time that one model of the ensemble takes.
_REVERSE_SHARE = 0.6
_STUDENT_SHARE = 1.5
_TRANSLATION_SHARE = 0.8
# Training leaves time for distillation if it expects that to be this many times its own duration.
PLANNED_SPARE_RATIO = 5.0
# Distillation starts with this ratio, so that an error of that estimate leaves no time unused.
MIN_SPARE_RATIO = 2.5
_OVERHEAD_FACTOR = 1.1  # for tokenization and validation
_RECOMBINATION_FACTOR = 4  # generated lines for each primary line
_DISTILLED_WEIGHT = 3  # relative to the primary corpus
_SEED_STRIDE = 1_000_003  # keeps the seeds apart from those of a run with the next seed


def is_distillation_stage(name: str) -> bool:
    """Return whether `plan_distillation` gives this name to a stage."""
    pattern = rf"{_REVERSE}|{_DISTILLED}|{_STUDENT}|(baseline|helper|joint|finish|{_DISTILLED})_\d+"
    return re.fullmatch(pattern, name) is not None


def count_affordable_models(remaining_seconds: float, seconds_per_model: float) -> int:
    """Return how many more models fit, in addition to the reverse model and the student."""
    total_shares = remaining_seconds / (_OVERHEAD_FACTOR * max(seconds_per_model, 1))
    model_count = int(total_shares - _REVERSE_SHARE - _STUDENT_SHARE - _TRANSLATION_SHARE)
    return max(0, min(_MAX_ENSEMBLE_SIZE - 1, model_count))


def _get_architecture_overrides(
    first_stage: TrainStage, run_settings: Settings, resolved_settings: Settings
) -> dict[str, Any]:
    """Return the settings that fix the sizes and the vocabulary, which an ensemble must share.

    With `auto`, they would change with each stage's time budget.
    """
    overrides = {key: resolved_settings[key] for key in ("hidden_size", "word_vec_size")}
    if first_stage.is_plain:
        for key, value in run_settings.items():
            if is_learned_file_key(key) and isinstance(value, str):
                overrides[key] = value
    elif run_settings.get("learn_subwords_size") == AUTO:
        overrides["learn_subwords_size"] = resolved_settings["learn_subwords_size"]
    return overrides


def _replicate_lineage(
    lineage: Sequence[TrainStage], number: int, base_seed: int, architecture: Settings
) -> list[TrainStage]:
    """Return copies of the stages with another seed, named with the suffix `number`."""
    total_share = sum(stage.time_share for stage in lineage)
    replicas = []
    for stage in lineage:
        overrides = dict(stage.overrides)
        if stage.parent:
            overrides["train_from"] = f"{stage.parent}_{number}"
        else:
            overrides.update(architecture)
        overrides["seed"] = (base_seed + _SEED_STRIDE * number) % 2**31
        time_share = round(stage.time_share / total_share, 3)
        replicas.append(TrainStage(f"{stage.name}_{number}", freeze(overrides), time_share))
    return replicas


def plan_distillation(
    primary: PrimaryCorpora,
    run_settings: Settings,
    lineage: Sequence[TrainStage],
    resolved_settings: Settings,
    added_model_count: int,
) -> list[Stage]:
    """Return the stages that train an ensemble and distil it into one model.

    Args:
        lineage: the stages that trained the best model so far, in order.
        resolved_settings: the resolved settings of the first of those stages.
        added_model_count: the number of models to train in addition to the best one.
    """
    architecture = _get_architecture_overrides(lineage[0], run_settings, resolved_settings)
    stages: list[Stage] = []
    teacher_names = [lineage[-1].name]
    for number in range(2, added_model_count + 2):
        stages.extend(_replicate_lineage(lineage, number, resolved_settings["seed"], architecture))
        teacher_names.append(stages[-1].name)
    stages.append(
        build_train_stage(
            _REVERSE,
            primary.reverse().corpora,
            run_settings,
            _REVERSE_SHARE,
            src_lang=run_settings.get("tgt_lang"),
            tgt_lang=run_settings.get("src_lang"),
        )
    )

    student_corpora = lineage[0].corpora or list(primary.corpora)
    for corpus in primary.training_corpora:
        name = make_unique_name(_DISTILLED, [existing.name for existing in student_corpora])
        source_path = corpus.entry["path_src"]
        stages.append(
            TranslateStage(
                name=name,
                inputs=(TranslationInput(source_path, source_path),),
                source_language=corpus.direction.src,
                target_language=corpus.direction.tgt,
                kept_language=corpus.direction.src,
                models=tuple(teacher_names),
                reverse_model=_REVERSE,
                recombination_factor=_RECOMBINATION_FACTOR,
                time_share=round(_TRANSLATION_SHARE / len(primary.training_corpora), 3),
            )
        )
        entry = {
            "stage": name,
            "src_lang": corpus.direction.src,
            "tgt_lang": corpus.direction.tgt,
            "weight": _DISTILLED_WEIGHT * corpus.weight,
        }
        student_corpora.append(CorpusSpec(name, entry))
    stages.append(
        build_train_stage(
            _STUDENT,
            student_corpora,
            run_settings,
            _STUDENT_SHARE,
            train_steps=int(_STUDENT_SHARE * resolved_settings["train_steps"]),
            **architecture,
        )
    )
    return stages
