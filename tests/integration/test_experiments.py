"""`onmt_wr run`, `report` and `preview`."""

import contextlib
import json
import re
import shutil
import signal
import time
from pathlib import Path

import languages
import psutil
import pytest
import toy
import yaml

pytestmark = pytest.mark.usefixtures("forked_workers")

MARKUP_NAME = "<script>alert(1)</script> $\\x$"
SPEC = {
    "recipe": "config.yaml",
    "systems": {
        "base": {},
        MARKUP_NAME: {"train_transforms": ["wr_sum"]},
        "broken": {"drop_out": 1},
    },
}


def write_experiment(directory, spec=SPEC, **overrides):
    settings = {"train_steps": 40, "valid_steps": 20, "valid_metrics": ["BLEU"]}
    toy.write_config(directory, **settings | overrides)
    path = directory / "x.yaml"
    path.write_text(yaml.safe_dump(spec, sort_keys=False))
    return path


def list_statuses(path, *flags):
    listing = toy.run_cli("run", path, "--out", path.parent / "runs/x", "--dry-run", *flags)
    return [line.rpartition(": ")[2] for line in listing.splitlines()]


def read_results(root=Path("runs/x")):
    return json.loads((root / "results.json").read_text())


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_checkpoint(process):
    wait_until(
        lambda: process.poll() is not None or any(Path().glob("runs/x/cells/*/*/model_best.pt"))
    )
    assert process.poll() is None


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The directory of a finished experiment with one failed cell, and its exit message."""
    directory = tmp_path_factory.mktemp("experiment")
    path = write_experiment(directory)
    for name, line in {"test.id": "=cmd <img src=x> " * 3, "test.zh": "<b>我们</b>"}.items():
        test_path = directory / "corpus" / name
        toy.write_lines(test_path, [line, *toy.read_lines(test_path)[:5]])
    with (
        contextlib.chdir(directory),
        toy.fork_experiment_workers(),
        pytest.raises(SystemExit) as exit_info,
    ):
        toy.run_cli("run", path)
    return directory, exit_info.value.code


@pytest.fixture
def copied_experiment(finished, tmp_path):
    shutil.copytree(finished[0], tmp_path / "copy")
    return write_experiment(tmp_path / "copy")


def test_failed_cell_is_reported_and_does_not_stop_others(finished):
    directory, exit_message = finished
    assert "broken, seed 1 failed; see" in exit_message
    assert list_statuses(directory / "x.yaml") == ["done", "done", "failed"]
    assert "1 of 3 runs failed" in read_results(directory / "runs/x")["verdict"]
    assert "did you mean &#39;dropout&#39;" in (directory / "runs/x/report.html").read_text()


def test_scores_equal_the_score_command(finished):
    directory, _ = finished
    results = read_results(directory / "runs/x")
    (output_path,) = (directory / "runs/x" / results["cells"][0]["folder"]).glob("test.*.txt")
    printed = toy.run_cli(
        "score", output_path, "--ref", directory / "corpus/test.zh", "--format", "json"
    )
    for metric, systems in json.loads(printed)["scores"].items():
        assert results["tests"][0]["scores"][metric]["base"] == systems[str(output_path)]


def test_cell_records_its_provenance(finished):
    root = finished[0] / "runs/x"
    cell = read_results(root)["cells"][0]
    assert cell["versions"]["OpenNMT-py"] == "3.5.1"
    assert cell["hardware"]["threads"] >= 1
    assert set(cell["data"]) == {"train", "valid"}
    assert cell["steps"] == 40
    assert [step for step, _ in cell["curves"]["BLEU"]] == [20, 40]
    assert cell["human_pairs"] == 400
    assert f"{cell['parameters']:,} parameters" in (root / cell["folder"] / "log.txt").read_text()
    assert yaml.safe_load((root / cell["folder"] / "train.yaml").read_text())["hidden_size"] == 32
    assert "| Pairs | Parameters |" in (root / "tables/scores.id-zh.test.md").read_text()


def test_report_is_self_contained_and_escapes_text(finished):
    root = finished[0] / "runs/x"
    shutil.copytree(root, "moved")
    Path("moved/report.html").unlink()
    toy.run_cli("report", "moved")
    page = Path("moved/report.html").read_text()
    assert page == (root / "report.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert {path.suffix for path in Path("moved/tables").iterdir()} == {".md", ".tex", ".csv"}
    assert {path.suffix for path in Path("moved/figures").iterdir()} == {".pdf", ".png"}


def test_cell_is_reused_only_for_the_same_settings_and_data(copied_experiment):
    path = copied_experiment
    assert list_statuses(path, "--set", "report_every=3", "learning_rate=1e-2")[0] == "done"
    assert list_statuses(path, "--set", "dropout=[0.2]")[0] == "to do"
    assert list_statuses(path, "--seeds", 2)[0] == "to do"
    assert list_statuses(path, "--set", "beam_size=2")[0] == "started"  # the model is reused
    for name, expected_status in {"test.id": "started", "dev.id": "to do"}.items():
        corpus_path = path.parent / "corpus" / name
        toy.write_lines(corpus_path, ["saya", *toy.read_lines(corpus_path)[1:]])
        assert list_statuses(path)[0] == expected_status


@pytest.mark.usefixtures("without_figures")
def test_finished_cells_are_skipped(copied_experiment):
    root = copied_experiment.parent / "runs/x"
    modification_times = {path: path.stat().st_mtime_ns for path in root.glob("cells/*base*/*/*")}
    assert modification_times
    assert "base scores" in toy.run_cli(
        "run", copied_experiment, "--out", root, "--systems", "base"
    )
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}


@pytest.mark.slow
def test_sweep_resumes_after_sigterm(tmp_path):
    path = write_experiment(tmp_path, {"recipe": "config.yaml", "axes": {"train_steps": [200, 2]}})
    process = toy.start_command("onmt_wr", "run", path, "--cell", 0)
    wait_for_checkpoint(process)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 143
    assert list_statuses(path) == ["started", "to do"]
    assert "train_steps=2 loses to train_steps=200" in toy.run_cli("run", path)
    assert "Resuming from" in next(tmp_path.glob("runs/x/cells/*200*/*/log.txt")).read_text()
    assert Path("runs/x/figures/sweep.train_steps.id-zh.test.png").exists()


@pytest.mark.slow
def test_worker_stops_when_the_scheduler_is_killed(tmp_path):
    path = write_experiment(tmp_path, {"recipe": "config.yaml"}, train_steps=10**6)
    process = toy.start_command("onmt_wr", "run", path)
    wait_for_checkpoint(process)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    (log_path,) = tmp_path.glob("runs/x/cells/*/*/log.txt")
    try:
        wait_until(lambda: "Stopped at step" in log_path.read_text(), timeout_seconds=60)
    finally:
        for child in children:
            if child.is_running():
                child.kill()


@pytest.mark.usefixtures("without_figures")
def test_run_that_ends_in_warmup_gets_no_verdict(tmp_path):
    systems = {"whole": {"warmup_steps": 2}, "short": {"warmup_steps": 50}}
    spec = {"recipe": "config.yaml", "systems": systems, "examples": ["guru suka air"]}
    printed = toy.run_cli(
        "run", write_experiment(tmp_path, spec, train_steps=5, decay_method="linear")
    )
    assert "there is no verdict, since short ended inside the warm-up" in printed
    assert re.search(r"Source  guru suka air\nwhole   .*\nshort   .*\n$", printed)
    assert read_results()["tests"][0]["scores"]["BLEU"]["short"]["p"] is None


@pytest.mark.usefixtures("without_figures")
@pytest.mark.slow
def test_each_seed_trains_its_own_stages(tmp_path):
    toy.write_lines("news.zh", languages.generate_sentences("zh", 50, 7))
    stages = {
        "reverse": {"src_lang": "zh", "tgt_lang": "id"},
        "back": {"translate": "news.zh", "from": "zh", "to": "id", "model": "reverse"},
        "mixed": {"data": {"more": {"stage": "back"}}},
    }
    spec = {"recipe": "config.yaml", "seeds": [1, 2], "systems": {"staged": {"stages": stages}}}
    path = write_experiment(tmp_path, spec, **languages.SMALL_MODEL_SETTINGS, train_steps=20)
    toy.run_cli("run", path)
    assert not toy.have_equal_weights(
        *Path().glob("runs/x/cells/*/*/model.stages/reverse-*/*best.pt")
    )
    cell = read_results()["cells"][0]
    assert (cell["steps"], cell["human_pairs"]) == (20, 400)
    assert 0 < cell["synthetic_pairs"] <= 50
    toy.write_lines("news.zh", languages.generate_sentences("zh", 50, 8))
    assert list_statuses(path) == ["to do", "to do"]


def test_unknown_corpus_suggests_catalogue_name(tmp_path):
    with pytest.raises(SystemExit, match="did you mean 'massive'"):
        toy.run_cli("run", write_experiment(tmp_path, SPEC | {"corpus": "masive"}))


def test_preview_shows_perturbations_and_neighbours(model):
    printed = toy.run_cli(
        "preview", "saya suka", "--model", model, "--rate", 1, "--neighbours", "guru", "-k", 3
    )
    rows = dict(line.split(maxsplit=1) for line in printed.splitlines() if line)
    assert rows["tokens"] == "saya suka"
    assert rows["wr_snp"] == "[saya+noise] [suka+noise]"
    assert re.fullmatch(r"\[saya→(?!saya)\w+\] \[suka→(?!suka)\w+\]", rows["wr_ssr"])
    assert rows["wr_sum"] == "[saya→<unk>] [suka→<unk>]"
    neighbours = {item.split()[0] for item in rows["guru:"].split(", ")}
    assert len(neighbours) == 3
    assert neighbours < set(toy.WORDS) - {"guru"}
