"""The decision whether a run is new, resumes from its checkpoint, or fine-tunes another model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from onmt_wr.config.frozen import thaw
from onmt_wr.config.options import find_transforms_with_option, get_command_options
from onmt_wr.config.rules import AUTO
from onmt_wr.errors import UserError
from onmt_wr.runs.checkpoint_metadata import (
    CheckpointMetadata,
    read_checkpoint_metadata,
    read_latest_checkpoint,
)
from onmt_wr.runs.fingerprint import Difference, compute_fingerprint
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.runs.run_spec import RunSpec

logger = logging.getLogger("onmt")
_CONFLICT_ADVICE = "Choose another save_model, or delete that run's files"
_VALIDATION_SCORE_KEYS = ("valid_metrics", "valid_beam_size", "early_stopping_criteria")


@dataclass(frozen=True)
class RunStart:
    mode: Literal["new", "resume", "fine-tune"]
    checkpoint: CheckpointMetadata | None = None
    # `train_from` is the last checkpoint of save_model itself, and other settings have changed.
    in_place: bool = False
    keeps_validations: bool = False  # so that a worse model does not become the best
    damaged_paths: tuple[Path, ...] = ()  # later checkpoints that cannot be read

    @property
    def continues_run(self) -> bool:
        """Whether the run appends to the logs and metrics of its directory."""
        return self.mode == "resume" or self.in_place


def _find_option_conflict(
    difference: Difference, checkpoint: CheckpointMetadata
) -> Difference | None:
    """Return the difference in effective values, or None if the run can resume despite it."""
    key = difference.name
    options = get_command_options("train")
    # A linear schedule depends on the last step from the start.
    changes_schedule = key == "train_steps" and checkpoint.settings["decay_method"] == "linear"
    if options.rules[key].may_change_on_resume and not changes_schedule:
        return None
    transform_names = find_transforms_with_option(key)
    used_names = {name for names in checkpoint.transforms_by_corpus.values() for name in names}
    if transform_names and used_names.isdisjoint(transform_names):
        return None
    resolved_value = thaw(checkpoint.settings[key])
    new_value = options.defaults[key] if difference.new_value is None else difference.new_value
    if new_value in (AUTO, [AUTO], resolved_value):
        return None
    if difference.old_value is not None and new_value == difference.old_value:
        return None
    return replace(difference, old_value=resolved_value, new_value=new_value)


def _find_resume_conflicts(spec: RunSpec, checkpoint: CheckpointMetadata) -> list[Difference]:
    """Return the differences between the request and the checkpoint that prevent resuming.

    A request may also name the values that the run resolved, as its `config.yaml` does.
    """
    fingerprint = compute_fingerprint(spec.settings, spec.corpora, spec.file_digests)
    conflicts = []
    for difference in fingerprint.find_differences(checkpoint.fingerprint):
        if difference.kind == "option":
            conflict = _find_option_conflict(difference, checkpoint)
            if conflict:
                conflicts.append(conflict)
        elif difference.kind == "transforms":
            if difference.new_value != list(checkpoint.transforms_by_corpus[difference.name]):
                conflicts.append(difference)
        else:
            conflicts.append(difference)
    return conflicts


def _changes_validation_scores(conflicts: Sequence[Difference], spec: RunSpec) -> bool:
    dev_set_names = {corpus.name for corpus in spec.corpora if corpus.is_dev}
    for conflict in conflicts:
        if conflict.kind in ("option", "file"):
            if conflict.name in _VALIDATION_SCORE_KEYS:
                return True
        elif conflict.kind == "corpora" or conflict.name in dev_set_names:
            return True
    return False


def _start_without_checkpoint(spec: RunSpec, directory: RunDirectory) -> RunStart:
    for path in (directory.best_model_path, directory.average_model_path):
        if path.exists():
            raise UserError(f"{path} is another run's model. {_CONFLICT_ADVICE}")
    if spec.settings.get("train_from"):
        return RunStart("fine-tune", read_checkpoint_metadata(Path(spec.settings["train_from"])))
    return RunStart("new")


def resolve_start_mode(spec: RunSpec, directory: RunDirectory) -> RunStart:
    """Decide how the run starts. Raises UserError if it would overwrite another run."""
    step_paths = directory.list_step_checkpoints()
    latest, read_errors = read_latest_checkpoint(step_paths)
    if latest is None:
        if read_errors:
            first_error = next(iter(read_errors.values()))
            raise UserError(f"{first_error}. The run has no earlier checkpoint. {_CONFLICT_ADVICE}")
        return _start_without_checkpoint(spec, directory)
    for error in read_errors.values():
        logger.warning("%s. Going back to %s", error, latest.path)
    damaged_paths = tuple(read_errors)

    parent_path = Path(spec.settings.get("train_from") or ".").resolve()
    is_in_place = parent_path == latest.path.resolve()
    has_request = latest.requested is not None
    conflicts = _find_resume_conflicts(spec, latest) if has_request else []
    if parent_path in [path.resolve() for path in step_paths]:
        # The run itself may rewrite that checkpoint, for instance with a larger vocabulary.
        is_same_parent = latest.settings["train_from"] == spec.settings["train_from"]
        if is_in_place or is_same_parent:
            conflicts = [conflict for conflict in conflicts if conflict.name != "train_from"]

    if latest.optimizer_step is not None:
        if has_request and not conflicts:
            return RunStart("resume", latest, keeps_validations=True, damaged_paths=damaged_paths)
        if is_in_place and spec.settings.get("reset_optim") != "all":
            return RunStart(
                "fine-tune",
                latest,
                in_place=True,
                keeps_validations=has_request and not _changes_validation_scores(conflicts, spec),
                damaged_paths=damaged_paths,
            )
    reasons = "; ".join(map(str, conflicts)) or "it was not written by this command"
    raise UserError(f"{latest.path} belongs to another run: {reasons}. {_CONFLICT_ADVICE}")
