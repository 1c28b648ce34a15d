"""The `wr_*` transforms for word regularization.

They do not change text. They only declare options and mark the corpora that the trainer
regularizes, with new random draws in each epoch.
"""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields
from types import NoneType
from typing import Any, ClassVar, get_args, get_origin, get_type_hints, override

import yaml
from onmt.transforms import AVAILABLE_TRANSFORMS, Transform, register_transform

from onmt_wr.errors import UserError
from onmt_wr.regularize.strategies import GaussianNoise, SimilarWord, Strategy, UnknownWord
from onmt_wr.transforms.atoms import atom_token

WR_ALIGNED = "wr_aligned"
# The first source token of a pair that wr_aligned has changed.
SUBSTITUTION_TAG_TOKEN = atom_token("substituted")

_BUILT_IN_STRATEGIES: dict[str, type[Strategy]] = {
    "wr_snp": GaussianNoise,
    "wr_ssr": SimilarWord,
    "wr_sum": UnknownWord,
}


def _is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _get_default(field: Field[Any]) -> Any:
    """Return the default value of a dataclass field, or None if it has none."""
    if field.default_factory is not MISSING:
        return field.default_factory()
    return None if field.default is MISSING else field.default


def _build_parser_arguments(field: Field[Any], annotation: Any) -> dict[str, Any]:
    """Return the argparse arguments of the option for one field of a strategy."""
    # The value type of `X | None`, `list[X]` and `tuple[X, ...]` is X.
    member_types = [member for member in get_args(annotation) if member not in (NoneType, ...)]
    value_type = member_types[0] if len(member_types) == 1 else annotation
    is_sequence = annotation in (list, tuple) or get_origin(annotation) in (list, tuple)
    return {
        "type": value_type if value_type in (bool, int, float, str) else yaml.safe_load,
        "nargs": "*" if is_sequence else None,
        "default": _get_default(field),
        "help": field.metadata.get("help", f"The {field.name} parameter of the strategy."),
    }


class _MarkerTransform(Transform):
    """A transform that only marks a corpus for the trainer."""

    name: ClassVar[str]

    @classmethod
    @override
    def require_vocab(cls) -> bool:
        return True  # makes OpenNMT-py skip the transform while it builds a vocabulary

    @override
    def apply(
        self, example: dict[str, Any], is_train: bool = False, **kwargs: object
    ) -> dict[str, Any]:
        # Our trainer never calls this method. Another loop would silently train unregularized.
        if is_train:
            raise UserError(f"{self.name} needs onmt_wr's trainer. Start training with onmt_train.")
        return example


@register_transform(name=WR_ALIGNED)
class AlignedSubstitutionTransform(_MarkerTransform):
    """Marks a corpus for the substitution of aligned word pairs."""

    name = WR_ALIGNED

    @classmethod
    @override
    def get_specials(cls, opts: object) -> tuple[list[str], list[str]]:
        return [SUBSTITUTION_TAG_TOKEN], []

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group("Transform/Aligned substitution")
        group.add(
            "-wr_aligned_prob",
            "--wr_aligned_prob",
            type=float,
            default=0.3,
            help="Probability that a word and its translation are replaced.",
        )
        group.add(
            "-wr_aligned_k",
            "--wr_aligned_k",
            type=int,
            default=20,
            help="Number of most similar word pairs from which a replacement is sampled.",
        )
        group.add(
            "-wr_aligned_warmup",
            "--wr_aligned_warmup",
            type=int,
            default=10,
            help="Number of epochs over which the probability rises from zero to wr_aligned_prob.",
        )


class WordRegularizationTransform(_MarkerTransform):
    """Marks a corpus for a `Strategy`. `register` creates one subclass for each strategy."""

    strategy_class: ClassVar[type[Strategy]]

    @classmethod
    def _get_option_fields(cls) -> dict[str, Field[Any]]:
        """Map each option name to the field of the strategy that it sets."""
        init_fields = [field for field in fields(cls.strategy_class) if field.init]
        return {f"{cls.name}_{field.name}": field for field in init_fields}

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group("Transform/Word regularization")
        annotations = get_type_hints(cls.strategy_class)
        for option_name, field in cls._get_option_fields().items():
            arguments = _build_parser_arguments(field, annotations[field.name])
            group.add(f"-{option_name}", f"--{option_name}", **arguments)

    @classmethod
    def build_strategy(cls, options: Mapping[str, Any]) -> Strategy:
        """Create the strategy from the values of this transform's options."""
        arguments = {}
        for option_name, field in cls._get_option_fields().items():
            if options[option_name] is None and _is_required(field):
                raise UserError(f"{cls.name} needs a value for {option_name}, which has no default")
            arguments[field.name] = options[option_name]
        try:
            return cls.strategy_class(**arguments)
        except ValueError as error:
            raise UserError(f"{cls.name}: {error}") from None


def register(name: str, strategy: type[Strategy]) -> None:
    """Register a strategy as a transform, with an option `NAME_FIELD` for each of its fields.

    It replaces a user's earlier strategy of the same name, but no other transform.
    """
    if name in AVAILABLE_TRANSFORMS and not _is_user_strategy(name):
        raise UserError(f"a transform named {name} is already registered. Choose another name.")
    attributes = {"name": name, "strategy_class": strategy, "__module__": __name__}
    transform_class = type(name, (WordRegularizationTransform,), attributes)
    AVAILABLE_TRANSFORMS[name] = transform_class
    globals()[name] = transform_class  # pickle looks up a class by its module and name


def is_strategy_transform(transform_name: str) -> bool:
    """Return whether `transform_name` is a registered word regularization strategy."""
    transform_class = AVAILABLE_TRANSFORMS.get(transform_name)
    return transform_class is not None and issubclass(transform_class, WordRegularizationTransform)


def _is_user_strategy(transform_name: str) -> bool:
    if not is_strategy_transform(transform_name):
        return False
    return AVAILABLE_TRANSFORMS[transform_name].strategy_class not in _BUILT_IN_STRATEGIES.values()


def _register_built_in_strategies() -> None:
    for name, strategy in _BUILT_IN_STRATEGIES.items():
        register(name, strategy)


_register_built_in_strategies()
