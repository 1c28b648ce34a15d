"""Expansion of an experiment's pairs, systems and axes into variants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from onmt_wr.config.corpus_directories import infer_direction
from onmt_wr.config.frozen import Settings, as_list
from onmt_wr.config.options import parse_language_code
from onmt_wr.config.parsing import request
from onmt_wr.config.recipes import find_recipe, read_recipe
from onmt_wr.config.schema import (
    LANGUAGE_OPTIONS,
    SearchConfig,
    TranslationFilesConfig,
    TranslatorConfig,
)
from onmt_wr.corpora.spec import Direction
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.experiments.corpora import resolve_corpus_directory, resolve_extra_corpus_directory
from onmt_wr.experiments.spec import ExperimentOverrides, ExperimentSpec
from onmt_wr.text.languages import parse_pair

# Options of onmt_translate that a recipe may have. Changing one needs no new training.
DECODING_OPTIONS = (*(field.name for field in fields(SearchConfig)), "memory")
RUNNER_MANAGED_OPTIONS = (
    "save_model",
    "run_folder",
    "save_data",
    "log_file",
    "cache_dir",
    "tensorboard_log_dir",
    "gpu_ranks",
    "world_size",
)
# These have the same name in onmt_translate, but in an experiment they configure training.
_SHARED_TRAINING_OPTIONS = (
    "batch_size",
    "batch_type",
    "self_attn_type",
    "n_src_feats",
    "src_feats_defaults",
)


@dataclass(frozen=True)
class Variant:
    """A system on one language pair. With a seed, it becomes a cell."""

    pair: str
    system: str
    family: str  # the name of the system without its axes
    axes: dict[str, Any]
    settings: dict[str, Any]  # the recipe with the experiment's overrides, not yet typed
    joint_settings: dict[str, Any] | None = None  # the corpora and languages of a joint model
    finish_settings: dict[str, Any] | None = None  # for fine-tuning that model on this pair

    @property
    def pair_settings(self) -> dict[str, Any]:
        """The options of `onmt_train` for this pair alone."""
        excluded_keys = (*DECODING_OPTIONS, *RUNNER_MANAGED_OPTIONS)
        return {key: value for key, value in self.settings.items() if key not in excluded_keys}

    @property
    def training_settings(self) -> dict[str, Any]:
        """The options of `onmt_train` for the model, which is the joint one if there is one."""
        return self.pair_settings | (self.joint_settings or {})


def _find_managed_option_errors(overrides: Settings, settings: Settings) -> Iterator[str]:
    """Reject overrides that a cell would ignore. A recipe may have them, for use on its own."""
    if settings.get("world_size", 1) != 1:
        yield "a cell trains in one process: remove world_size, and multiply accum_count by it"
    translation_keys = {
        field.name for field in fields(TranslatorConfig) + fields(TranslationFilesConfig)
    }
    managed_keys = translation_keys - {*DECODING_OPTIONS, *_SHARED_TRAINING_OPTIONS}
    managed_keys.update(RUNNER_MANAGED_OPTIONS, ["model"])
    for key, value in overrides.items():
        if value is None or key == "world_size":
            continue
        if key == "seed":
            yield "an experiment takes its seeds from `seeds` or --seeds, not from `seed`"
        elif key in managed_keys:
            yield f"{key} cannot be set in an experiment, which sets it for each cell"


def _resolve_direction(pair: str | None, overrides: Settings, settings: Settings) -> Direction:
    """A system's languages take precedence over the pair's, and those over the recipe's."""
    default_codes = parse_pair(pair) if pair else [settings.get(key) for key in LANGUAGE_OPTIONS]
    codes = []
    for key, default_code in zip(LANGUAGE_OPTIONS, default_codes, strict=True):
        code = overrides.get(key, default_code)
        codes.append(None if code is None else parse_language_code(code))
    src_lang, tgt_lang = codes
    corpus = settings.get("corpus")
    if isinstance(corpus, str) and Path(corpus).is_dir():
        return infer_direction(Path(corpus), src_lang, tgt_lang)
    if not (src_lang and tgt_lang):
        raise UserError("the languages to train on are unknown: give --pairs or `pairs`")
    return Direction(src_lang, tgt_lang)


def _resolve_corpora(settings: dict[str, Any], recipe_corpus: Any, pair: str, family: str) -> None:
    """Replace the corpus names in `settings` by directories."""
    if isinstance(settings.get("corpus"), dict):
        settings["corpus"] = settings["corpus"].get(pair, recipe_corpus)
    corpus = settings.get("corpus")
    if corpus and not isinstance(corpus, str):
        raise UserError("for one model of several corpora, list `pairs` and set `joint: true`")
    if corpus:
        settings["corpus"] = str(resolve_corpus_directory(corpus.replace("{pair}", pair), pair))
    elif not settings.get("data"):
        raise UserError(f"system {family} has no training text: give --corpus or `corpus`")
    if settings.get("extra_corpora"):
        settings["extra_corpora"] = [
            str(resolve_extra_corpus_directory(str(name)))
            for name in as_list(settings["extra_corpora"])
        ]


def _build_variant(
    path: Path,
    spec: ExperimentSpec,
    command_overrides: ExperimentOverrides,
    requested_pair: str | None,
    family: str,
    axis_values: dict[str, Any],
) -> Variant:
    overrides = spec.settings | spec.systems[family] | command_overrides.settings | axis_values
    recipe_name = overrides.pop("recipe", spec.recipe)
    if not recipe_name:
        raise UserError(f"system {family} has no recipe")
    recipe_path = find_recipe(recipe_name.replace("{pair}", requested_pair or ""), path)
    settings = read_recipe(recipe_path) | overrides
    raise_if_errors(_find_managed_option_errors(overrides, settings))

    recipe_corpus = settings.get("corpus")
    if spec.corpus and ("corpus" not in overrides or command_overrides.corpus):
        settings["corpus"] = spec.corpus
    direction = _resolve_direction(requested_pair, overrides, settings)
    settings.update(src_lang=direction.src, tgt_lang=direction.tgt)
    pair = str(direction)
    parse_pair(pair)  # validates the codes
    _resolve_corpora(settings, recipe_corpus, pair, family)

    name_parts = [f"{key}={value}" for key, value in axis_values.items()]
    if len(spec.systems) > 1 or not axis_values:
        name_parts.insert(0, family)
    return Variant(pair, " ".join(name_parts), family, axis_values, settings)


def _check_finish_settings(system: str, is_joint: bool, finish_settings: Any) -> None:
    """Validate them now, because they are first used after the joint model has trained."""
    if not (is_joint and isinstance(finish_settings, dict)):
        raise UserError(
            f"system {system}: `finish` needs `joint: true`, and takes settings, "
            "such as {train_steps: 200}, or {} for the defaults"
        )
    errors = [
        *_find_managed_option_errors(finish_settings, finish_settings),
        *request("train", finish_settings).errors,
    ]
    raise_if_errors(f"system {system}, in `finish`: {error}" for error in errors)


def _build_joint_settings(system: str, variants: Sequence[Variant]) -> dict[str, Any]:
    directories = [variant.settings.get("corpus") for variant in variants]
    if not all(directories) or len(set(directories)) < len(directories):
        raise UserError(f"the joint system {system} needs a separate directory for each pair")
    joint_settings: dict[str, Any] = {"corpus": directories}
    for key in LANGUAGE_OPTIONS:
        codes = {variant.settings[key] for variant in variants}
        joint_settings[key] = codes.pop() if len(codes) == 1 else None
    return joint_settings


def _apply_joint_options(variant: Variant, all_variants: Sequence[Variant]) -> Variant:
    """Interpret `joint` and `finish`, which have no effect on a system with only one pair."""
    settings = dict(variant.settings)
    is_joint = settings.pop("joint", False)
    finish_settings = settings.pop("finish", None)
    if finish_settings is not None:
        _check_finish_settings(variant.system, is_joint, finish_settings)
    system_variants = [other for other in all_variants if other.system == variant.system]
    if not is_joint or len(system_variants) == 1:
        return replace(variant, settings=settings)
    joint_settings = _build_joint_settings(variant.system, system_variants)
    return replace(
        variant, settings=settings, joint_settings=joint_settings, finish_settings=finish_settings
    )


def expand_variants(
    path: Path, spec: ExperimentSpec, overrides: ExperimentOverrides
) -> list[Variant]:
    """Return one variant for each pair, system and combination of axis values."""
    pairs: Sequence[str | None] = spec.pairs or [None]
    variants_by_name: dict[tuple[str, str], Variant] = {}
    for pair, family, values in product(pairs, spec.systems, product(*spec.axes.values())):
        axis_values = dict(zip(spec.axes, values, strict=True))
        variant = _build_variant(path, spec, overrides, pair, family, axis_values)
        variants_by_name.setdefault((variant.pair, variant.system), variant)
    variants = list(variants_by_name.values())
    return [_apply_joint_options(variant, variants) for variant in variants]
