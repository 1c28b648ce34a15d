"""An experiment's plan, stored as experiment.json so that its directory suffices for a report."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from onmt_wr.errors import UserError
from onmt_wr.experiments.cells import Cell
from onmt_wr.experiments.spec import ExperimentSpec
from onmt_wr.files import read_json, write_json

EXPERIMENT_FORMAT = 2
_FILE_NAME = "experiment.json"


@dataclass(frozen=True)
class Experiment:
    root: Path
    spec: ExperimentSpec
    cells: list[Cell]
    corpora: dict[str, dict[str, Any]]  # by pair: the corpus's name, and each test set's overlap

    @property
    def baseline(self) -> str:
        return self.spec.baseline or self.cells[0].system

    def save(self) -> None:
        record = {
            "format": EXPERIMENT_FORMAT,
            "spec": asdict(self.spec),  # its fields are the documented keys of an experiment file
            "cells": [cell.to_json() for cell in self.cells],
            "corpora": self.corpora,
        }
        write_json(self.root / _FILE_NAME, record)

    @classmethod
    def load(cls, root: Path) -> Self:
        if not (root / _FILE_NAME).is_file():
            raise UserError(f"{root} is not a directory of `onmt_wr run`: it has no {_FILE_NAME}")
        record = read_json(root / _FILE_NAME)
        if record["format"] > EXPERIMENT_FORMAT:
            raise UserError(
                f"{root} has experiment format {record['format']}; the highest supported is "
                f"{EXPERIMENT_FORMAT}. Upgrade onmt_wr."
            )
        cells = [Cell.from_json(cell_record, root) for cell_record in record["cells"]]
        return cls(root, ExperimentSpec.from_mapping(record["spec"]), cells, record["corpora"])
