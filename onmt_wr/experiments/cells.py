"""A cell: one system, pair and seed, with its stage graph and its files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from onmt_wr.config.schema import LANGUAGE_OPTIONS, STAGE_OPTIONS
from onmt_wr.experiments.variants import DECODING_OPTIONS, Variant
from onmt_wr.files import compute_digest, read_json, write_json
from onmt_wr.runs.legacy_keys import compute_legacy_cell_key, compute_legacy_finish_key
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.stages.graph import StageGraph, TrainStage

TRAIN_STAGE = "train"
FINISH_STAGE = "finish"
_METADATA_FORMAT = 1

CellStatus = Literal["to do", "started", "failed", "done"]


def slugify(text: str) -> str:
    """Return `text` as a safe file name."""
    return re.sub(r"[^\w.=+-]+", "_", text).strip("._")[:80] or "_"


@dataclass(frozen=True)
class Cell:
    variant: Variant
    seed: int
    root: Path  # the experiment's directory
    test_keys: dict[str, str]  # by test name: its directory under tests/
    data_digests: dict[str, Any]  # of the corpora and other input files
    training_key: str = ""  # names the directory in which the model is trained
    key: str = ""  # names the cell's directory; differs from training_key only with `finish`

    @property
    def pair(self) -> str:
        return self.variant.pair

    @property
    def system(self) -> str:
        return self.variant.system

    @property
    def label(self) -> str:
        return f"{self.pair} {self.system}, seed {self.seed}"

    @property
    def is_joint(self) -> bool:
        """Whether this system's cells of all pairs share one trained model."""
        return self.variant.joint_settings is not None

    @property
    def has_finish_stage(self) -> bool:
        """Whether the joint model is then fine-tuned on this cell's pair."""
        return self.variant.finish_settings is not None

    @property
    def directory(self) -> Path:
        return (
            self.root / "cells" / slugify(f"{self.pair}.{self.system}.seed{self.seed}") / self.key
        )

    @property
    def training_parent_directory(self) -> Path:
        """The directory that has one subdirectory for each `training_key` of this cell."""
        prefix = "joint" if self.is_joint else self.pair
        return self.root / "cells" / slugify(f"{prefix}.{self.system}.seed{self.seed}")

    @property
    def training_run(self) -> RunDirectory:
        return RunDirectory.from_directory(self.training_parent_directory / self.training_key)

    @property
    def final_run(self) -> RunDirectory:
        """The run whose model translates the test sets."""
        if self.has_finish_stage:
            return RunDirectory.from_directory(self.directory)
        return self.training_run

    @property
    def log_path(self) -> Path:
        return self.directory / "log.txt"

    @property
    def training_settings(self) -> dict[str, Any]:
        return self.variant.training_settings | {"seed": self.seed}

    @property
    def decoding_settings(self) -> dict[str, Any]:
        settings = self.variant.settings
        return {key: settings[key] for key in DECODING_OPTIONS if key in settings}

    @property
    def translation_settings(self) -> dict[str, Any]:
        """The options of `onmt_translate`, without the files and the device."""
        keys = ["user_modules", *LANGUAGE_OPTIONS] if self.is_joint else ["user_modules"]
        settings = {key: value for key, value in self.variant.settings.items() if key in keys}
        return self.decoding_settings | settings | {"seed": self.seed}

    def get_test_directory(self, test_name: str) -> Path:
        return self.root / "tests" / self.test_keys[test_name]

    def get_output_path(self, test_name: str) -> Path:
        """Return the file for a test set's translation, named by its text and search options."""
        settings = self.decoding_settings
        # The names of stored translations hash this former option.
        default = settings.get("precision") != "int8"
        settings["no_ctranslate2"] = self.variant.settings.get("no_ctranslate2", default)
        key = compute_digest([self.test_keys[test_name], settings])[:10]
        return self.directory / f"{slugify(test_name)}.{key}.txt"

    def read_metadata(self) -> dict[str, Any]:
        path = self.directory / "cell.json"
        return read_json(path) if path.exists() else {}

    def update_metadata(self, **fields: Any) -> None:
        metadata = {"format": _METADATA_FORMAT, **self.read_metadata(), **fields}
        write_json(self.directory / "cell.json", metadata)

    def read_status(self) -> CellStatus:
        if all(self.get_output_path(test_name).exists() for test_name in self.test_keys):
            return "done"
        metadata = self.read_metadata()
        if metadata.get("error"):
            return "failed"
        return "started" if metadata else "to do"

    def build_stage_graph(self) -> StageGraph:
        """Return the training, which joint cells share, followed by any fine-tuning on the pair."""
        config = {
            "auto_gpu": True,
            **self.training_settings,
            "save_model": self.training_run.save_model,
            "cache_dir": str(self.root / "cache"),
        }
        if not self.is_joint:  # a joint run finds each pair's test sets beside its corpus
            config["test_files"] = list(config.get("test_files") or ())
            for test_name in self.test_keys:
                test_paths = sorted(self.get_test_directory(test_name).glob("*.txt"))
                config["test_files"].extend(map(str, test_paths))
        stages = [TrainStage(TRAIN_STAGE, config)]
        if self.has_finish_stage:
            stages.append(TrainStage(FINISH_STAGE, self._build_finish_config(config)))
        return StageGraph(stages)

    def _build_finish_config(self, joint_config: Mapping[str, Any]) -> dict[str, Any]:
        excluded_keys = (*STAGE_OPTIONS, "time_budget")
        config = {key: value for key, value in joint_config.items() if key not in excluded_keys}
        for key in ("corpus", *LANGUAGE_OPTIONS):
            config[key] = self.variant.settings[key]
        config.update(train_from=TRAIN_STAGE, replay=0, reset_optim="all")
        config.update(self.variant.finish_settings or {})
        config["save_model"] = self.final_run.save_model
        return config

    def to_json(self) -> dict[str, Any]:
        settings = dict(self.variant.settings)
        if self.is_joint:
            settings["joint"] = self.variant.joint_settings
        if self.has_finish_stage:
            settings["finish"] = self.variant.finish_settings
        return {
            "pair": self.pair,
            "system": self.system,
            "family": self.variant.family,
            "axes": self.variant.axes,
            "seed": self.seed,
            "settings": settings,
            "data": self.data_digests,
            "tests": self.test_keys,
            "training_key": self.training_key,
            "key": self.key,
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any], root: Path) -> Self:
        settings = dict(record["settings"])
        joint_settings = settings.pop("joint", None)
        finish_settings = settings.pop("finish", None)
        variant = Variant(
            pair=record["pair"],
            system=record["system"],
            family=record["family"],
            axes=record["axes"],
            settings=settings,
            joint_settings=joint_settings,
            finish_settings=finish_settings,
        )
        cell = cls(variant, record["seed"], root, record["tests"], record["data"])
        if "key" in record:
            return replace(cell, training_key=record["training_key"], key=record["key"])
        # Format 1 of experiment.json stored only the inputs of the keys.
        training_key = compute_legacy_cell_key(cell.training_settings, cell.data_digests)
        key = training_key
        if finish_settings is not None:
            key = compute_legacy_finish_key(training_key, finish_settings)
        return replace(cell, training_key=training_key, key=key)
