"""The time that each WR strategy and its discriminator add to a step, as a table row in JSON.

    python benchmarks/wr_cost.py CONFIG

The variance between whole runs is larger than this overhead, so one process alternates between
four trainers on the same batches: a baseline, and one for each strategy.
"""

import argparse
import json
import time
from collections.abc import Callable
from statistics import median
from tempfile import TemporaryDirectory

from onmt_wr.config.parsing import parse_arguments
from onmt_wr.runs.resolve import resolve_run_config
from onmt_wr.runs.run_spec import parse_run_spec
from onmt_wr.training.builder import build_trainer
from onmt_wr.training.distributed import ProcessGroup
from onmt_wr.training.trainer import Trainer

_BASELINE = "baseline"
_STRATEGIES = ["wr_snp", "wr_ssr", "wr_sum"]
_MIN_ROUND_COUNT = 4
_MIN_TOTAL_SECONDS = 45


def create_trainer(config_path: str, output_directory: str, strategies: list[str]) -> Trainer:
    flags = ["-config", config_path, "-save_model", f"{output_directory}/model"]
    flags += ["-train_transforms", *strategies]
    spec = parse_run_spec(parse_arguments("train", flags))
    return build_trainer(resolve_run_config(spec), ProcessGroup())


def time_call(function: Callable[[int], object], step: int) -> float:
    start_time = time.perf_counter()
    function(step)
    return time.perf_counter() - start_time


def measure_neighbour_search(ssr_trainer: Trainer) -> tuple[float, int]:
    """Return the seconds of one nearest-neighbour search, and the steps between searches."""
    regularizer = ssr_trainer.regularizer
    assert regularizer is not None
    search_seconds = time_call(regularizer.prepare_strategies, step=1)
    intervals = [
        perturbation.strategy.interval(perturbation.words)
        for (perturbation,) in regularizer.perturbations.values()
    ]
    return search_seconds, min(intervals)


def warm_up_next_batch(trainer: Trainer) -> None:
    """Set up the kernels for the next batch's shape, so that no timed step includes that work."""
    batch_index = trainer.stream.batch_index
    batch = trainer.train_step.pack_batch(next(trainer.stream))
    loss, _ = trainer.objective(batch)
    loss.backward()
    trainer.stream.batch_index = batch_index
    trainer.optimizer.zero_grad()


def time_round(trainers: dict[str, Trainer], round_index: int) -> dict[str, float]:
    """Return the seconds of one step of each trainer. Their order rotates with `round_index`."""
    warm_up_next_batch(trainers[_BASELINE])
    names = list(trainers)
    rotation = round_index % len(names)
    step = round_index + 2  # step 1 would repeat the neighbour search
    return {
        name: time_call(trainers[name].train_step, step)
        for name in names[rotation:] + names[:rotation]
    }


def time_rounds(trainers: dict[str, Trainer]) -> list[dict[str, float]]:
    time_round(trainers, round_index=0)  # warm-up
    rounds: list[dict[str, float]] = []
    total_seconds = 0.0
    while len(rounds) < _MIN_ROUND_COUNT or total_seconds < _MIN_TOTAL_SECONDS:
        step_seconds = time_round(trainers, round_index=len(rounds) + 1)
        rounds.append(step_seconds)
        total_seconds += sum(step_seconds.values())
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a training config without WR")
    config_path = parser.parse_args().config
    with TemporaryDirectory() as directory:
        trainers = {_BASELINE: create_trainer(config_path, directory, [])}
        for strategy in _STRATEGIES:
            trainers[strategy] = create_trainer(config_path, directory, [strategy])

    search_seconds, search_interval = measure_neighbour_search(trainers["wr_ssr"])
    rounds = time_rounds(trainers)
    baseline_seconds = median(seconds[_BASELINE] for seconds in rounds)
    row = []
    for strategy in _STRATEGIES:
        overhead = median(seconds[strategy] / seconds[_BASELINE] for seconds in rounds) - 1
        if strategy == "wr_ssr":
            overhead += search_seconds / search_interval / baseline_seconds
        row.append(f"{overhead:+.1%}")
    row.append(f"{search_seconds:.1f} s every {search_interval} steps")
    print(json.dumps(row))


if __name__ == "__main__":
    main()
