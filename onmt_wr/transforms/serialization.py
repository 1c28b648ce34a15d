"""Serialization of a tokenization, including its model files, for storage in a checkpoint."""

from argparse import Namespace
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr.errors import UserError
from onmt_wr.transforms.options import find_path_options, get_transform_options
from onmt_wr.transforms.selection import select_translation_transforms

# For each transform, the values that apply to checkpoints that were saved before an option existed,
# where these differ from the option's default.
_LEGACY_OPTION_VALUES = {"moses": {"moses_version": 1}}


def serialize_tokenization(transform_names: Iterable[str], opt: Namespace) -> dict[str, Any]:
    """Return everything required to tokenize new text like a corpus with these transforms.

    The result has the transform names under "transforms", their options under "options", and the
    contents of their model files under "files". These keys are part of the checkpoint format.
    """
    translation_transforms = select_translation_transforms(transform_names)
    options = get_transform_options(translation_transforms, opt)
    options["share_vocab"] = opt.share_vocab
    files = {}
    for option in find_path_options(options):
        path = Path(option.container[option.key])
        if path.is_file():
            files[option.label] = path.read_bytes()
    return {"transforms": translation_transforms, "options": options, "files": files}


def add_legacy_options(tokenization: dict[str, Any]) -> dict[str, Any]:
    """Return a stored tokenization with values for the options that were added since."""
    options: dict[str, Any] = {}
    for transform_name in tokenization["transforms"]:
        options.update(_LEGACY_OPTION_VALUES.get(transform_name, {}))
    options.update(tokenization["options"])
    return tokenization | {"options": options}


def deserialize_tokenization(tokenization: dict[str, Any], output_directory: Path) -> Namespace:
    """Write a stored tokenization's files to `output_directory`, and return its options."""
    for transform_name in tokenization["transforms"]:
        if transform_name not in AVAILABLE_TRANSFORMS:
            raise UserError(
                f"the checkpoint needs the transform {transform_name}, which is not registered. "
                "Set user_modules to the file that defines it."
            )
    stored_options = deepcopy(add_legacy_options(tokenization)["options"])
    for index, option in enumerate(find_path_options(stored_options)):
        path = output_directory / str(index)
        option.container[option.key] = str(path)
        if option.label in tokenization["files"]:
            path.write_bytes(tokenization["files"][option.label])
    options = get_transform_options(tokenization["transforms"], Namespace(**stored_options))
    return Namespace(**options, share_vocab=stored_options["share_vocab"], seed=-1)
