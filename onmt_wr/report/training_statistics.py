"""The training curves, time and throughput of a cell."""

from statistics import mean
from typing import Any

from onmt_wr.config.schema import WARMUP_SCHEDULES
from onmt_wr.experiments.cells import Cell
from onmt_wr.formats.yaml_file import read_yaml
from onmt_wr.runs.run_directory import MetricsRecord, RunDirectory
from onmt_wr.stages.results import RunSummary

_LOSS_CURVE_POINTS = 100
_OPENNMT_WARMUP_STEPS = 4000


def read_lineage_metrics(run: RunDirectory) -> list[MetricsRecord]:
    """Return the run's metrics. With stages, concatenate those that trained the selected model."""
    summary = RunSummary.load(run)
    if summary is None:
        return run.read_metrics()
    records: list[MetricsRecord] = []
    step_offset = 0
    seconds_offset = 0.0
    for name in summary.lineage:
        stage_run = summary.results[name].run
        for record in stage_run.read_metrics():
            record["step"] += step_offset
            if record["kind"] == "train":  # in a validation record, `seconds` is a duration
                record["seconds"] += seconds_offset
            records.append(record)
        step_offset = records[-1]["step"]
        seconds_offset += stage_run.read_training_seconds()
    return records


def _build_curves(
    steps: list[MetricsRecord], validations: list[MetricsRecord]
) -> dict[str, list[tuple[int, float]]]:
    window_size = max(1, len(steps) // _LOSS_CURVE_POINTS)
    loss_curve = []
    for start in range(0, len(steps), window_size):
        window = steps[start : start + window_size]
        loss_curve.append((window[-1]["step"], round(mean(record["nll"] for record in window), 4)))
    curves = {"loss": loss_curve}
    for key in ("ppl", "BLEU"):
        curves[key] = [(record["step"], record[key]) for record in validations if key in record]
    return curves


def summarize_training(cell: Cell) -> dict[str, Any]:
    """Return `steps`, `seconds`, `tokens_per_second` and `curves`, as results.json has them."""
    records = read_lineage_metrics(cell.training_run)
    steps = [record for record in records if record["kind"] == "train"]
    validations = [record for record in records if record["kind"] == "valid"]
    validation_seconds = [record["seconds"] for record in validations]

    # The time of the last step includes every validation but the final one.
    loop_seconds = steps[-1]["seconds"] if steps else 0
    tokens_per_second = 0.0
    if steps:
        token_count = sum(record["tokens"] for record in steps)
        tokens_per_second = token_count / (loop_seconds - sum(validation_seconds[:-1]))

    summary = RunSummary.load(cell.training_run)
    if summary:
        total_seconds = sum(result.seconds for result in summary.results.values())
    else:
        total_seconds = loop_seconds + sum(validation_seconds[-1:])
    if cell.has_finish_stage:
        total_seconds += cell.final_run.read_training_seconds()
    return {
        "steps": len(steps),
        "seconds": total_seconds,
        "tokens_per_second": tokens_per_second,
        "curves": _build_curves(steps, validations),
    }


def has_ended_in_warmup(cell: Cell) -> bool:
    settings = dict(cell.variant.settings)
    config_path = cell.training_run.config_path
    if config_path.exists():  # it has the values of `auto`
        settings.update(read_yaml(config_path))
    if settings.get("decay_method") not in WARMUP_SCHEDULES:
        return False
    warmup_steps = settings.get("warmup_steps", _OPENNMT_WARMUP_STEPS)
    steps = [record["step"] for record in read_lineage_metrics(cell.training_run)]
    return isinstance(warmup_steps, int) and bool(steps) and max(steps) <= warmup_steps
