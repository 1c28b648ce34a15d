"""Classifying registered transforms, and selecting those that apply in translation."""

from argparse import Namespace
from collections.abc import Iterable

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.transforms.base import SIDES, LanguageTransform
from onmt_wr.transforms.tags import SYNTHETIC_TAG, TagTransform
from onmt_wr.transforms.wr import WR_ALIGNED, is_strategy_transform

SUBWORD_TRANSFORMS = ("onmt_tokenize", "sentencepiece", "bpe")
_DETERMINISTIC_OPENNMT_TRANSFORMS = frozenset(
    ["filtertoolong", "prefix", "suffix", "normalize", "clean", "fuzzymatch"]
)
# These drop or corrupt sentences, which would misalign or degrade translations.
_TRAINING_ONLY_TRANSFORMS = frozenset(
    [
        "filtertoolong",
        "clean",
        "switchout",
        "tokendrop",
        "tokenmask",
        "bart",
        SYNTHETIC_TAG,
        WR_ALIGNED,
    ]
)
# These are optional in translation, and read resources that a checkpoint cannot contain.
_OPTIONAL_TRANSFORMS = frozenset(["uppercase", "docify", "fuzzymatch", "terminology", "inlinetags"])


def _samples_subwords(transform_name: str, opt: Namespace, side: str) -> bool:
    if getattr(opt, f"{side}_subword_nbest") not in (0, 1):
        return True
    # For BPE, alpha is the dropout probability. SentencePiece ignores it unless nbest is set.
    return transform_name != "sentencepiece" and bool(getattr(opt, f"{side}_subword_alpha"))


def is_deterministic(transform_name: str, opt: Namespace) -> bool:
    """Return whether a transform always gives the same output for the same input."""
    if transform_name in SUBWORD_TRANSFORMS:
        return not any(_samples_subwords(transform_name, opt, side) for side in SIDES)
    if transform_name in _DETERMINISTIC_OPENNMT_TRANSFORMS:
        return True
    return issubclass(AVAILABLE_TRANSFORMS[transform_name], LanguageTransform)


def is_tokenization_transform(transform_name: str) -> bool:
    """Return whether a transform determines the tokens in a model's vocabulary."""
    if transform_name in SUBWORD_TRANSFORMS:
        return True
    transform_class = AVAILABLE_TRANSFORMS.get(transform_name)
    if transform_class is None or issubclass(transform_class, TagTransform):
        return False
    return issubclass(transform_class, LanguageTransform)


def select_translation_transforms(
    transform_names: Iterable[str], requested: bool = False
) -> list[str]:
    """Return the transforms that apply in translation.

    Optional transforms, such as `docify`, are included only if the user has `requested` the list
    for translation.
    """
    excluded_names = _TRAINING_ONLY_TRANSFORMS
    if not requested:
        excluded_names |= _OPTIONAL_TRANSFORMS
    return [
        name
        for name in transform_names
        if name not in excluded_names and not is_strategy_transform(name)
    ]
