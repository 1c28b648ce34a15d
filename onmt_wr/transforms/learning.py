"""Which model files a transform requires, and how each is learned."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.transforms.base import LineReader, get_side_groups
from onmt_wr.transforms.casing import CasingTransform
from onmt_wr.transforms.lossless import LosslessTransform
from onmt_wr.transforms.options import get_transform_options
from onmt_wr.transforms.protection.transform import ProtectTransform
from onmt_wr.transforms.selection import SUBWORD_TRANSFORMS
from onmt_wr.transforms.subwords import learn_subword_model


@dataclass
class ModelFile:
    """A file that a transform learns from the training text.

    Attributes:
        keys: The names of the options that hold the path of the file.
        settings: Everything besides the text that determines the contents. Its hash is recorded
            next to the file, so its structure is a stored format.
        learn: Learns the model from the training text, and writes it to the given path.
        extend: Updates a checkpoint's model at the given path with new training text.
        by_direction: Whether `learn` and `extend` take a mapping from each translation direction
            to its text, instead of one text for all directions.
    """

    path_options: list[str]
    settings: object
    learn: Callable[[Any, Path], None]
    extend: Callable[[Any, Path], None] | None = None
    is_per_direction: bool = False


def get_model_files(transform_name: str, opt: Namespace) -> list[ModelFile]:
    """Return the model files that a transform requires with the options `opt`."""
    transform_class = AVAILABLE_TRANSFORMS[transform_name]
    if issubclass(transform_class, CasingTransform):
        return [_describe_casing_model(transform_class, opt)]
    if issubclass(transform_class, LosslessTransform):
        return [_describe_lossless_model(transform_class, opt)]
    if issubclass(transform_class, ProtectTransform):
        return [_describe_protection_model(transform_class)]
    if transform_name in SUBWORD_TRANSFORMS:
        return _describe_subword_models(transform_name, opt)
    return []


def _describe_casing_model(transform_class: type[CasingTransform], opt: Namespace) -> ModelFile:
    path_option = f"{transform_class.name}_model"
    settings = get_transform_options([transform_class.name], opt)
    settings[path_option] = None  # the path does not affect the contents
    return ModelFile([path_option], settings, partial(transform_class.learn_model, opt))


def _describe_lossless_model(transform_class: type[LosslessTransform], opt: Namespace) -> ModelFile:
    merge_counts = {
        sides: _get_subword_size(opt, sides) for sides in get_side_groups(opt.share_vocab)
    }
    settings = [opt.src_lang, opt.tgt_lang, opt.lossless_chinese, *merge_counts.items()]
    learn = partial(transform_class.learn_model, opt, merge_counts)
    return ModelFile(["lossless_model"], settings, learn)


def _describe_protection_model(transform_class: type[ProtectTransform]) -> ModelFile:
    return ModelFile(
        ["protect_model"],
        settings=None,
        learn=transform_class.learn_model,
        extend=transform_class.extend_model,
        is_per_direction=True,
    )


def _describe_subword_models(transform_name: str, opt: Namespace) -> list[ModelFile]:
    has_same_path = bool(opt.src_subword_model) and opt.src_subword_model == opt.tgt_subword_model
    files = []
    for sides in get_side_groups(opt.share_vocab or has_same_path):
        if transform_name == "onmt_tokenize":
            subword_type = getattr(opt, f"{sides[0]}_subword_type")
            tokenizer_options = getattr(opt, f"{sides[0]}_onmttok_kwargs")
        else:
            subword_type = transform_name
            tokenizer_options = {"mode": "space"}
        if subword_type == "none":
            continue
        size = _get_subword_size(opt, sides)
        path_options = [f"{side}_subword_model" for side in sides]
        settings = [subword_type, size, tokenizer_options, list(sides)]
        learn = partial(_learn_subwords_for_sides, subword_type, size, tokenizer_options, sides)
        files.append(ModelFile(path_options, settings, learn))
    return files


def _get_subword_size(opt: Namespace, sides: Sequence[str]) -> int:
    """Return the size of the subword model that `sides` share."""
    return getattr(opt, f"{sides[0]}_subword_size") or opt.learn_subwords_size


def _learn_subwords_for_sides(
    subword_type: str,
    size: int,
    tokenizer_options: Mapping[str, object],
    sides: Iterable[str],
    read_lines: LineReader,
    path: Path,
) -> None:
    lines = chain.from_iterable(read_lines(side) for side in sides)
    learn_subword_model(subword_type, size, tokenizer_options, lines, path)
