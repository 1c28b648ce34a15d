"""The record that a checkpoint keeps of the run that wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onmt_wr import checkpoints
from onmt_wr.config.frozen import Settings, freeze
from onmt_wr.config.options import get_command_options
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.runs.fingerprint import Fingerprint, compute_fingerprint
from onmt_wr.runs.legacy_checkpoints import rebuild_run_record
from onmt_wr.transforms.serialization import add_legacy_options


@dataclass(frozen=True)
class CheckpointMetadata:
    path: Path
    settings: Settings  # resolved, so every option has a value
    requested: Settings | None  # None if plain OpenNMT-py wrote the checkpoint
    corpora: tuple[CorpusSpec, ...]
    transforms_by_corpus: Mapping[str, tuple[str, ...]]
    requested_transforms_by_corpus: Mapping[str, tuple[str, ...]]
    file_digests: Mapping[str, tuple[str, ...]]
    working_directory: str  # relative paths of the corpora start here
    tokenization: Settings | None
    tensorboard_directory: str | None
    optimizer_step: int | None  # None if the checkpoint has no optimizer state
    last_step: int
    held_out_digests: str | None  # see runs/held_out.py; None in an older checkpoint

    @property
    def requested_corpora(self) -> list[CorpusSpec]:
        """The corpora that the user gave, without those that fine-tuning added."""
        return [corpus for corpus in self.corpora if corpus.is_requested]

    @property
    def fingerprint(self) -> Fingerprint:
        return compute_fingerprint(
            self.requested or {},
            self.requested_corpora,
            self.file_digests,
            transforms_by_corpus=self.requested_transforms_by_corpus,
        )


def read_checkpoint_metadata(path: Path, verify_checksums: bool = False) -> CheckpointMetadata:
    """Read the metadata of a checkpoint of any format."""
    checkpoint = checkpoints.load_checkpoint(path, verify_checksums, memory_map=True)
    opt = checkpoint["opt"]
    record = checkpoints.get_extension_metadata(opt)
    if "settings" not in record:
        record = record | rebuild_run_record(opt, checkpoint.get("model") or {})

    defaults = get_command_options("train").defaults
    # In a checkpoint that is older than `respell_orthography`, `respell` included it.
    defaults["respell_orthography"] = record["settings"].get("respell", False)
    tokenization = record.get("tokenization")
    if tokenization:
        # An option that is newer than the checkpoint gets the value that preserves its tokens.
        stored_options = tokenization["options"]
        tokenization = add_legacy_options(tokenization)
        for key, value in tokenization["options"].items():
            if key not in stored_options:
                defaults[key] = value

    corpora = []
    transforms = {}
    requested_transforms = {}
    for corpus in record.get("corpora", ()):
        name = corpus["name"]
        corpora.append(
            CorpusSpec(
                name,
                freeze(corpus["entry"]),
                digest=corpus["digest"],
                pair_count=corpus.get("size", 0),
            )
        )
        transforms[name] = corpus["transforms"]
        requested_transforms[name] = corpus.get("requested_transforms", corpus["transforms"])

    optimizer_state = checkpoint.get("optim")
    return CheckpointMetadata(
        path=path,
        settings=freeze(
            {key: record["settings"].get(key, value) for key, value in defaults.items()}
        ),
        requested=freeze(record.get("requested")),
        corpora=tuple(corpora),
        transforms_by_corpus=freeze(transforms),
        requested_transforms_by_corpus=freeze(requested_transforms),
        file_digests=freeze(record.get("file_digests", {})),
        working_directory=record.get("working_folder", ""),
        tokenization=freeze(tokenization),
        tensorboard_directory=getattr(opt, "tensorboard_log_dir_dated", None),
        optimizer_step=optimizer_state["training_step"] - 1 if optimizer_state else None,
        last_step=record.get("step", record["settings"].get("train_steps", 0)),
        held_out_digests=record.get("held_out_digests"),
    )


def read_latest_checkpoint(
    paths: list[Path],
) -> tuple[CheckpointMetadata | None, dict[Path, checkpoints.UnreadableCheckpointError]]:
    """Return the last readable checkpoint of `paths`, and the error of each one after it."""
    errors: dict[Path, checkpoints.UnreadableCheckpointError] = {}
    for path in reversed(paths):
        try:
            return read_checkpoint_metadata(path, verify_checksums=True), errors
        except checkpoints.UnreadableCheckpointError as error:
            errors[path] = error
    return None, errors
