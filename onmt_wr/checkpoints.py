"""Checkpoint files in OpenNMT-py's layout: atomic saving, safe loading and averaging."""

import glob
import os
import pickle
import re
import zipfile
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, override

import torch

from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, write_atomically

CHECKPOINT_FORMAT = 2
type Checkpoint = dict[str, Any]

_STATE_DICT_KEYS = ("model", "generator")
_ZIP_SIGNATURE = b"PK\3\4"
# The names that a checkpoint's pickle may refer to, by module. All of them only construct data.
_ALLOWED_GLOBALS = {
    "argparse": {"Namespace"},
    "collections": {"OrderedDict"},
    "builtins": {"set", "frozenset", "bytes"},
    "__builtin__": {"set", "frozenset", "bytes"},
    "_codecs": {"encode"},  # pickle protocol 2 stores bytes as a call to this function
    "torch": {"Size", "device", "float32", "float16", "bfloat16"},
    "torch._utils": {"_rebuild_tensor_v2", "_rebuild_parameter"},
}


class UnreadableCheckpointError(UserError):
    """The file is missing, corrupt, unsafe or not a checkpoint."""


class _RestrictedUnpickler(pickle.Unpickler):
    @override
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED_GLOBALS.get(module, ()):
            raise pickle.UnpicklingError(
                f"its pickle asks to run {module}.{name}, which is not an allowed data type"
            )
        return super().find_class(module, name)


def get_checkpoint_path(save_model: str, label: int | str) -> Path:
    """Return the checkpoint path for `label`, which is a step or a name such as "best"."""
    if isinstance(label, int):
        return Path(f"{save_model}_step_{label}.pt")
    return Path(f"{save_model}_{label}.pt")


def list_saved_steps(save_model: str) -> list[int]:
    """Return the steps that have a checkpoint with the prefix `save_model`, in ascending order."""
    steps = []
    for path in glob.glob(f"{glob.escape(save_model)}_step_*.pt"):
        match = re.fullmatch(r"_step_(\d+)\.pt", path[len(save_model) :])
        if match:
            steps.append(int(match[1]))
    return sorted(steps)


def get_extension_metadata(opt: Namespace) -> dict[str, Any]:
    """Return onmt_wr's metadata in a checkpoint's options. Plain OpenNMT-py's have none."""
    return getattr(opt, "onmt_wr", {})


def load_checkpoint(
    path: StrPath, verify_checksums: bool = False, memory_map: bool = False
) -> Checkpoint:
    """Load a checkpoint onto the CPU without executing any code that it contains.

    Args:
        path: The checkpoint file.
        verify_checksums: Also check the archive's checksums, which torch ignores.
        memory_map: Memory-map the tensors, so that each is read only when it is used.

    Raises:
        UnreadableCheckpointError: The file cannot be loaded.
        UserError: The checkpoint's format is newer than `CHECKPOINT_FORMAT`.
    """
    try:
        checkpoint = _read_checkpoint(
            path, verify_checksums=verify_checksums, memory_map=memory_map
        )
    except Exception as error:  # a corrupt pickle can raise almost any exception
        reason = getattr(error, "strerror", None) or error
        raise UnreadableCheckpointError(f"cannot load the checkpoint {path}: {reason}") from None

    format_version = get_extension_metadata(checkpoint["opt"]).get("format", CHECKPOINT_FORMAT)
    if format_version > CHECKPOINT_FORMAT:
        raise UserError(
            f"{path} has checkpoint format {format_version}, from a newer onmt_wr; "
            f"the highest supported is {CHECKPOINT_FORMAT}. Upgrade onmt_wr."
        )
    return checkpoint


def _read_checkpoint(path: StrPath, verify_checksums: bool, memory_map: bool) -> Checkpoint:
    with open(path, "rb") as file:
        _check_archive(file, verify_checksums)
        file.seek(0)
        checkpoint = torch.load(
            os.fspath(path) if memory_map else file,
            map_location="cpu",
            pickle_module=SimpleNamespace(__name__=__name__, Unpickler=_RestrictedUnpickler),
            weights_only=False,
            mmap=memory_map,
        )
    if not isinstance(checkpoint, dict) or not {"opt", "vocab"} <= checkpoint.keys():
        raise ValueError("it is not an OpenNMT-py model: the key 'opt' or 'vocab' is missing")
    checkpoint["opt"] = Namespace(**vars(checkpoint["opt"]))
    return checkpoint


def _check_archive(file: BinaryIO, verify_checksums: bool) -> None:
    """Reject torch's legacy format and TorchScript, whose loaders can execute code."""
    if file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
        raise ValueError("it is not a PyTorch archive")
    archive = zipfile.ZipFile(file)
    if any(name.endswith("constants.pkl") for name in archive.namelist()):
        raise ValueError("it is a TorchScript program")
    if verify_checksums:
        corrupt_member = archive.testzip()
        if corrupt_member:
            raise ValueError(f"it is damaged: {corrupt_member} has a wrong checksum")


def save_checkpoint(checkpoint: Checkpoint, path: StrPath) -> None:
    """Write `checkpoint` atomically: a failed write leaves any previous file at `path` intact."""
    # CTranslate2's converter uses torch's default loader, which rejects a Namespace but accepts an
    # OrderedDict with attributes. OpenNMT-py reads only the attributes.
    options: OrderedDict[str, Any] = OrderedDict()
    vars(options).update(vars(checkpoint["opt"]))
    try:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint | {"opt": options}, file)
    except (OSError, RuntimeError) as error:  # torch wraps a failed write in a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(f"cannot write {path}: {cause}. Earlier checkpoints are intact") from None


def strip_training_state(checkpoint: Checkpoint) -> Checkpoint:
    """Return a shallow copy of `checkpoint` without the state that only resuming needs."""
    stripped = {key: checkpoint[key] for key in (*_STATE_DICT_KEYS, "vocab", "opt")}
    stripped["optim"] = None
    return stripped


def average_checkpoints(paths: Iterable[StrPath]) -> Checkpoint:
    """Return a checkpoint with the mean of the weights, and the options of the first path."""
    first_path, *other_paths = paths
    average = strip_training_state(load_checkpoint(first_path))
    weight_sums = {}
    for key in _STATE_DICT_KEYS:
        for name, tensor in average[key].items():
            # Tied weights share memory. Without the clone, they would be added twice.
            weight_sums[key, name] = tensor.float().clone()

    for path in other_paths:
        checkpoint = load_checkpoint(path)
        same_vocabulary = checkpoint["vocab"] == average["vocab"]
        if not same_vocabulary or _get_weight_shapes(checkpoint) != _get_weight_shapes(average):
            raise UserError(
                f"cannot average {first_path} and {path}: their vocabulary or size differs"
            )
        for (key, name), weight_sum in weight_sums.items():
            weight_sum += checkpoint[key][name]

    checkpoint_count = 1 + len(other_paths)
    for (key, name), weight_sum in weight_sums.items():
        average[key][name].copy_(weight_sum / checkpoint_count)
    return average


def _get_weight_shapes(checkpoint: Checkpoint) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in checkpoint["model"].items()}
