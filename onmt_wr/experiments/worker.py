"""The process that trains and translates one cell. The scheduler sends it as a line of JSON."""

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from onmt_wr.config.log import configure_logging
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError, exit_on_user_error
from onmt_wr.experiments.cells import FINISH_STAGE, Cell
from onmt_wr.experiments.machine import get_timestamp
from onmt_wr.experiments.sizes import measure_sizes
from onmt_wr.files import write_lines
from onmt_wr.kernels.hardware import configure_memory_allocator
from onmt_wr.stages.graph import TrainStage
from onmt_wr.stages.run import run_shared_stages
from onmt_wr.text.lines import TextFile

logger = logging.getLogger("onmt")


def _terminate_when_stdin_closes() -> None:
    """The pipe closes when the scheduler exits for any reason, including SIGKILL."""
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _configure_cell_logging(cell: Cell) -> None:
    """Log everything to the cell's file, and warnings also to the scheduler's terminal."""
    configure_logging({"log_file": str(cell.log_path)})
    terminal_handler = logger.handlers[0]
    terminal_handler.setLevel(logging.WARNING)
    terminal_handler.setFormatter(
        logging.Formatter(f"{cell.label.replace('%', '%%')}: %(message)s")
    )


def _write_config(cell: Cell, name: str, config: Mapping[str, Any]) -> None:
    """Write NAME.yaml, with which the user can repeat a step of the cell."""
    write_lines(cell.directory / f"{name}.yaml", [yaml.safe_dump(dict(config), allow_unicode=True)])


def _train_cell(cell: Cell) -> None:
    graph = cell.build_stage_graph()
    for stage in graph.stages:
        assert isinstance(stage, TrainStage)
        config = dict(stage.overrides)
        if stage.name == FINISH_STAGE:
            config["train_from"] = str(cell.training_run.best_model_path)
        _write_config(cell, stage.name, config)
    run_shared_stages(graph)


def _translate_test_set(cell: Cell, test_name: str, model_path: Path, gpu: int) -> None:
    start_time = time.monotonic()
    settings = cell.translation_settings | {"gpu": gpu}
    source_path = cell.get_test_directory(test_name) / "source.txt"
    output_path = cell.get_output_path(test_name)
    paths = {"model": str(model_path), "src": str(source_path), "output": str(output_path)}
    _write_config(cell, "translate", settings | paths)
    translator = load_translator(model_path, **settings)
    write_lines(output_path, translator.translate(list(TextFile(source_path))))
    seconds_by_test = cell.read_metadata().get("translation_seconds", {})
    seconds_by_test[test_name] = round(time.monotonic() - start_time, 1)
    cell.update_metadata(translation_seconds=seconds_by_test)


def run_cell(cell: Cell, uses_gpu: bool) -> None:
    """Train the cell's model unless it exists, and translate the test sets that remain."""
    is_trained = cell.read_metadata().get("trained") and cell.final_run.find_final_model()
    if not is_trained:
        _train_cell(cell)
    model_path = cell.final_run.find_final_model()
    if model_path is None:
        raise UserError("the cell saved no model: keep_checkpoint must not be 0")
    if not is_trained:
        cell.update_metadata(
            trained=get_timestamp(), **measure_sizes(cell.training_run, model_path)
        )
    configure_memory_allocator()
    for test_name in cell.test_keys:
        if not cell.get_output_path(test_name).exists():
            _translate_test_set(cell, test_name, model_path, gpu=0 if uses_gpu else -1)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    cell = Cell.from_json(job["cell"], Path(job["root"]))
    threading.Thread(target=_terminate_when_stdin_closes, daemon=True).start()
    _configure_cell_logging(cell)
    try:
        run_cell(cell, job["uses_gpu"])
    except Exception as error:
        is_expected = isinstance(error, UserError | OSError)
        logger.info("error: %s", error, exc_info=not is_expected)
        cell.update_metadata(
            error=str(error) if is_expected else f"{type(error).__name__}: {error}"
        )
        sys.exit(1)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
