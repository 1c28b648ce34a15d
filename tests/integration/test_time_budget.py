"""`time_budget` on a fake clock, and stop signals outside the training steps."""

import io
import signal
import sys
import time
from types import SimpleNamespace

import pytest
import toy
import yaml

from onmt_wr import checkpoints, progress
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.signals import handle_stop_signals
from onmt_wr.stages.results import RunSummary
from onmt_wr.stages.scoring import DevScorer
from onmt_wr.time_budget import TimeBudget, count_affordable_items
from onmt_wr.training import best_model, builder
from onmt_wr.training.schedule import TrainingBudget, TrainingSchedule
from onmt_wr.training.step import TrainingStep
from onmt_wr.training.validation import Validator

TWO_MINUTES = {
    "transforms": [],
    "decay_method": "linear",
    "warmup_steps": 2,
    "train_steps": 1000,
    "valid_steps": "auto",
    "valid_metrics": ["chrF"],
    "fit_length": True,
    "time_budget": 2,
}


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """A clock that only preparation, steps and decoding advance, by the durations that it holds."""
    clock = SimpleNamespace(now=1.0, preparation=20, step=3, line=0.001, steps=[], line_counts=[])
    toy.write_corpus(tmp_path / "corpus", target_separator=" ", train_pair_count=60)
    original_load = builder.load_training_corpora
    original_step = TrainingStep.__call__

    def load_corpora(config):
        clock.now += clock.preparation
        return original_load(config)

    def run_step(train_step, step):
        clock.now += clock.step
        clock.steps.append(step)
        return original_step(train_step, step)

    def translate_dev_set(_validator, dev_set, beam_size):
        """Return more of the references each time, so that `fit_length` never converges."""
        clock.now += clock.line * len(dev_set.sources) * (1 if beam_size == 1 else 2.5)
        clock.line_counts.append(len(dev_set.sources))
        correct_count = len(clock.line_counts)
        return (dev_set.references[:correct_count] + ["?"] * 1000)[: len(dev_set.sources)]

    def fit_checkpoint(checkpoint, dev_sampler, *_arguments):
        line_count = len(dev_sampler.validator.dev_sets[0].sources)
        for _ in range(int(best_model.SEARCH_FITTING_PASS_COUNT)):
            if dev_sampler.has_time_for_passes(1):
                clock.now += clock.line * line_count * 2.5
        return checkpoint

    def score_model(_scorer, _line_count=None):
        clock.now += 2
        return {"chrF": clock.now}

    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(builder, "load_training_corpora", load_corpora)
    monkeypatch.setattr(best_model, "fit_checkpoint", fit_checkpoint)
    monkeypatch.setattr(TrainingStep, "__call__", run_step)
    monkeypatch.setattr(Validator, "_translate_dev_set", translate_dev_set)
    monkeypatch.setattr(DevScorer, "score_model", score_model)
    return clock


def write_large_dev_set(directory):
    sources, targets = zip(*toy.generate_pairs(200, 1, " "), strict=True)
    toy.write_lines(directory / "corpus/dev.id", sources)
    toy.write_lines(directory / "corpus/dev.zh", targets)


def measure_run(clock, directory, **settings):
    start_time = clock.now
    toy.run_train(directory, toy.LSTM, **TWO_MINUTES | settings)
    return clock.now - start_time


def test_learning_rate_reaches_zero_at_deadline_and_finished_run_does_not_continue(clock, tmp_path):
    for path in tmp_path.glob("corpus/dev.*"):
        path.unlink()
    clock.step = 25
    assert measure_run(clock, tmp_path) == 120
    rates = [record["lr"] for record in toy.read_metrics(tmp_path / "run", "train")]
    assert rates == pytest.approx([0.005, 0.0075, 0.005, 0.0025])

    clock.preparation = 0
    assert measure_run(clock, tmp_path) == 0
    assert measure_run(clock, tmp_path, time_budget=170 / 60) == 50


def test_slow_dev_set_is_sampled_so_that_fitting_ends_in_time(clock, tmp_path):
    write_large_dev_set(tmp_path)
    clock.line = 0.015  # so 160 lines take 2% of the budget
    assert measure_run(clock, tmp_path) == pytest.approx(120, rel=0.05)
    assert len(toy.read_metrics(tmp_path / "run", "valid")) == 2  # too few lines for more
    assert max(clock.line_counts) in (159, 160)


def test_automatic_train_steps_are_extended_to_deadline(clock, tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_wr.config.auto._choose_train_steps", lambda *_: 8)
    assert measure_run(clock, tmp_path, train_steps="auto") == pytest.approx(120, rel=0.05)
    rates = [record["lr"] for record in toy.read_metrics(tmp_path / "run", "train")]
    assert rates[2:] == sorted(rates[2:], reverse=True)
    assert 0 < rates[-1] < 0.001
    assert len(toy.read_metrics(tmp_path / "run", "valid")) == 4


def test_saved_config_records_measured_throughput_and_batch_size(clock, tmp_path):
    clock.step = 25
    measure_run(clock, tmp_path, batch_size="auto", batch_type="tokens")
    saved = yaml.safe_load(RunDirectory(str(tmp_path / "run/model")).config_path.read_text())
    assert 1 <= saved["gflops"] < 100_000
    assert isinstance(saved["batch_size"], int)


def test_stages_share_budget_with_their_overheads(clock, tmp_path):
    clock.preparation = 12
    stages = {
        "first": {"seed": 2, "time_share": 1},
        "second": {"seed": 3, "time_share": 8},
        "last": {"train_from": "second", "replay": 0, "time_share": 0.3},
    }
    assert measure_run(clock, tmp_path, stages=stages) == pytest.approx(120, rel=0.05)
    assert clock.steps.count(1) == 3


def test_stages_are_compared_on_lines_that_slowest_model_allows(clock, tmp_path, monkeypatch):
    def score_model(scorer, line_count=None):
        is_slow = scorer.model_path.parent.name.startswith("slow")
        clock.now += (line_count or 200) * (0.03 if is_slow else 0.001)
        return {"chrF": line_count or 200}

    write_large_dev_set(tmp_path)
    monkeypatch.setattr(DevScorer, "score_model", score_model)
    measure_run(clock, tmp_path, train_steps=1, stages={"fast": {"seed": 2}, "slow": {"seed": 3}})
    results = RunSummary.load(RunDirectory.from_directory(tmp_path / "run")).results
    assert results["fast"].scores == results["slow"].scores == {"chrF": pytest.approx(80, abs=1)}


@pytest.mark.parametrize(("budget_seconds", "expected"), [(590, True), (610, False)])
def test_training_is_extended_unless_distillation_fits(monkeypatch, budget_seconds, expected):
    monkeypatch.setattr(time, "monotonic", lambda: 30)
    budget = TrainingBudget(budget_seconds, 0, budget_seconds, budget_seconds, min_spare_ratio=5)
    schedule = TrainingSchedule(budget, train_steps=100)
    # 10 s of preparation, 80 s of steps and 10 s of fitting leave five times 100 s of 600 s.
    schedule.compute_remaining_fraction(step=25, training_seconds=20, reserved_seconds=10)
    assert schedule.is_extended == expected


@pytest.mark.parametrize(("seconds", "expected"), [(0.5, 64), (30, 960), (400, 10_000)])
def test_affordable_count_follows_measured_speed(monkeypatch, seconds, expected):
    durations = [0]
    monkeypatch.setattr(time, "monotonic", lambda: sum(durations))
    count = count_affordable_items(lambda count: durations.append(count / 32), 10_000, seconds)
    assert count == expected


def test_signal_abandons_validation_and_resumed_run_repeats_it(clock, tmp_path, monkeypatch):
    settings = {"time_budget": None, "train_steps": 4, "valid_steps": 2}
    translate_dev_set = Validator._translate_dev_set

    def raise_signal(*_arguments):
        monkeypatch.setattr(Validator, "_translate_dev_set", translate_dev_set)
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("validation continued after the signal")

    monkeypatch.setattr(Validator, "_translate_dev_set", raise_signal)
    with pytest.raises(SystemExit, match="143"):
        measure_run(clock, tmp_path, **settings)
    assert checkpoints.list_saved_steps(str(tmp_path / "run/model")) == [2]

    measure_run(clock, tmp_path, **settings)
    assert clock.steps == [1, 2, 3, 4]
    assert [record["step"] for record in toy.read_metrics(tmp_path / "run", "valid")] == [2, 4]


def test_signal_during_fitting_is_not_deferred(clock, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Validator, "evaluate_translations", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    # A shell starts a background job with SIGINT ignored.
    with handle_stop_signals(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        measure_run(clock, tmp_path, train_steps=2)
    assert (tmp_path / "run/model_best.pt").exists()


def test_tasks_of_all_stages_appear_in_one_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(time, "monotonic", lambda: 30)
    bar = SimpleNamespace(refresh=lambda: None)
    with progress.show_run_progress(TimeBudget(float("inf"), start_time=0)):
        progress.set_stage("first", 0.2)
        progress.set_stage("second", 0.5)
        with progress.track_task("Translating", "line", total=4000) as task:
            task.count = 1000
            progress._current_run.update_bar(bar)
    assert (bar.desc, bar.n) == ("Translating, second", pytest.approx(0.3))
    assert bar.unit == "00:30<00:00, line 1,000"
    assert terminal.getvalue().count("\n") == 1
