"""The options that transforms read."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.transforms.base import SIDES


def disable_subword_sampling(opt: Namespace) -> Namespace:
    """Return a copy of `opt` with subword sampling off.

    `onmt_tokenize` would otherwise sample subwords outside training too.
    """
    options = dict(vars(opt))
    for side in SIDES:
        options[f"{side}_subword_alpha"] = 0
        options[f"{side}_subword_nbest"] = 1
    return Namespace(**options)


def get_option_defaults(transform_name: str) -> dict[str, Any]:
    """Return the options that a transform reads, with their default values."""
    return _parse_option_defaults(AVAILABLE_TRANSFORMS[transform_name])


@cache  # keyed by class, because a user's strategy can be registered again under the same name
def _parse_option_defaults(transform_class: Any) -> dict[str, Any]:
    # This module is imported while OpenNMT-py is only partly initialized.
    from onmt.utils.parse import ArgumentParser

    return vars(ArgumentParser.defaults(transform_class.add_options))


def get_transform_options(transform_names: Iterable[str], opt: Namespace) -> dict[str, Any]:
    """Return a copy of the options that the transforms read. Those not in `opt` get defaults."""
    options = {}
    for transform_name in transform_names:
        for key, default in get_option_defaults(transform_name).items():
            options[key] = deepcopy(getattr(opt, key, default))
    return options


class PathOption(NamedTuple):
    """An option whose value, `container[key]`, is the path of a model file."""

    label: str  # the name under which a checkpoint stores the file
    container: dict[str, Any]
    key: str


def find_path_options(options: dict[str, Any]) -> Iterator[PathOption]:
    """Yield each option that holds the path of a model file, including nested ones."""
    for key, value in options.items():
        if key.endswith(("_model", "_subword_vocab")) and value:
            yield PathOption(key, options, key)
        elif key.endswith("_onmttok_kwargs") and isinstance(value, dict):
            for nested_key in value:
                if nested_key.endswith("_path"):
                    yield PathOption(f"{key}.{nested_key}", value, nested_key)
