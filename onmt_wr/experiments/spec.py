"""The typed contents of an experiment file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from onmt_wr.config.recipes import read_recipe
from onmt_wr.errors import UserError, format_unknown_name_error, raise_if_errors
from onmt_wr.evaluation.scoring import METRIC_NAMES

_TYPES_BY_KEY: dict[str, type | tuple[type, ...]] = {
    "title": str,
    "recipe": str,
    "baseline": str,
    "pairs": list,
    "seeds": list,
    "metrics": list,
    "examples": list,
    "systems": dict,
    "axes": dict,
    "settings": dict,
    "published": dict,
    "cpu": dict,
    "corpus": (str, dict),
    "tests": (list, dict),
    "lowercase": bool,
}


@dataclass(frozen=True)
class ExperimentOverrides:
    """The options of `onmt_wr run` that override the experiment file."""

    size: str = "paper"
    corpus: str | None = None
    local_source_paths: Sequence[Path] = ()  # archives to use instead of downloading `corpus`
    pairs: Sequence[str] = ()
    seeds: Sequence[int] = ()
    systems: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ExperimentSpec:
    """The fields are the keys of the file, which docs/experiments.md describes."""

    title: str
    systems: dict[str, dict[str, Any]]
    seeds: list[int]
    recipe: str | None = None
    baseline: str | None = None
    corpus: str | dict[str, str] | None = None
    pairs: list[str] = field(default_factory=list)
    tests: list[str] | dict[str, list[str]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    axes: dict[str, list[Any]] = field(default_factory=dict)
    metrics: list[str] = field(default_factory=list)
    lowercase: bool = False
    published: dict[str, Any] = field(default_factory=dict)
    examples: list[Any] = field(default_factory=list)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        names = {spec_field.name for spec_field in fields(cls)}
        return cls(**{key: value for key, value in values.items() if key in names})


def _find_type_errors(path: Path, values: Mapping[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        if key not in _TYPES_BY_KEY:
            yield format_unknown_name_error("experiment key", key, _TYPES_BY_KEY)
        elif not isinstance(value, _TYPES_BY_KEY[key]):
            type_name = type(value).__name__
            yield f"{path}: `{key}` has the wrong type, {type_name}; see docs/experiments.md"


def _find_value_errors(path: Path, values: Mapping[str, Any]) -> Iterator[str]:
    for name in values.get("metrics", []):
        if name not in METRIC_NAMES:
            yield format_unknown_name_error("metric", name, METRIC_NAMES)
    for seed in values["seeds"]:
        if not isinstance(seed, int) or seed < 0:
            yield f"seed {seed!r} must be an integer, 0 or more"
    for name, settings in values["systems"].items():
        if not isinstance(settings, dict):
            yield f"system {name} must be a mapping of settings"
    for key, axis_values in values.get("axes", {}).items():
        if not axis_values or not isinstance(axis_values, list):
            yield f"axis {key} needs a list of values"
    if not values["systems"] or not values["seeds"]:
        yield f"{path} has no systems or no seeds"


def read_experiment_spec(path: Path, overrides: ExperimentOverrides) -> ExperimentSpec:
    """Read an experiment file, or a recipe as an experiment with one system."""
    values = read_recipe(path)
    if values.keys().isdisjoint(["recipe", "systems", "axes"]):
        values = {"systems": {path.stem: {"recipe": path.name}}}
    if overrides.size == "cpu":
        if not isinstance(values.get("cpu"), dict):
            raise UserError(f"{path} has no `cpu` section for --size cpu")
        values.update(values["cpu"])
    raise_if_errors(_find_type_errors(path, values))

    if overrides.size == "cpu" or overrides.settings:
        values.pop("published", None)  # the systems differ from the published ones
    if overrides.corpus:
        values["corpus"] = overrides.corpus
    if overrides.pairs:
        values["pairs"] = list(overrides.pairs)
    values.setdefault("title", path.stem)
    values["seeds"] = list(dict.fromkeys(overrides.seeds or values.get("seeds", [1])))
    systems = values.get("systems", {"system": {}})
    values["systems"] = {str(name): settings or {} for name, settings in systems.items()}

    errors = [
        format_unknown_name_error("system", name, values["systems"])
        for name in overrides.systems
        if name not in values["systems"]
    ]
    raise_if_errors([*errors, *_find_value_errors(path, values)])
    if overrides.systems:
        values["systems"] = {name: values["systems"][name] for name in overrides.systems}
    return ExperimentSpec.from_mapping(values)
