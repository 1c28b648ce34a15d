"""Files that earlier releases stored still open. Never regenerate a directory under stored/."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import toy

from onmt_wr import checkpoints
from onmt_wr.commands.train import run_train_command
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.decoding.loading import load_translator
from onmt_wr.runs.checkpoint_metadata import read_checkpoint_metadata
from onmt_wr.training.step import TrainingStep

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
STAGED_FIXTURES = ["format-2-stages", "format-2-fingerprints"]


def copy_fixture(name):
    shutil.copytree(STORED_DIRECTORY / name, ".", dirs_exist_ok=True)


def run_train(*flags):
    return run_train_command(parse_arguments("train", [str(flag) for flag in flags]))


def list_statuses(experiment_name, *flags):
    listing = toy.run_cli("run", f"{experiment_name}.yaml", "--dry-run", *flags)
    return {line.rpartition(": ")[2] for line in listing.splitlines()}


@pytest.fixture(params=["format-1", "format-2"])
def cell_directory(request):
    copy_fixture(request.param)
    return next(Path("runs/toy/cells").glob("*/*"))


def test_stored_translate_config_reproduces_translation(cell_directory):
    (output_path,) = cell_directory.glob("test.*.txt")
    expected = toy.read_lines(output_path)
    sources = toy.read_lines("corpus/test.id")
    flags = ["-config", cell_directory / "translate.yaml"]
    assert toy.run_translate(cell_directory / "model_best.pt", sources, Path(), *flags) == expected


def test_stored_run_resumes(cell_directory):
    run_train("-config", cell_directory / "train.yaml", "-train_steps", 152)
    steps = [record["step"] for record in toy.read_metrics(cell_directory, "train")]
    assert steps[-3:] == [150, 151, 152]


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(
    ("fixture_name", "experiment_name"),
    [
        ("format-1", "toy"),
        ("format-2", "toy"),
        ("format-2-stages", "joint"),
        ("format-2-stages", "planned"),
        ("format-2-fingerprints", "joint"),
    ],
)
def test_stored_cells_are_found_and_reported(fixture_name, experiment_name):
    copy_fixture(fixture_name)
    root = Path("runs", experiment_name)
    expected = json.loads((root / "results.json").read_text())
    assert list_statuses(experiment_name) == {"done"}
    if fixture_name != "format-1":  # whose checkpoints do not record these options
        assert list_statuses(experiment_name, "--set", "report_every=7", "keep_checkpoint=9") == {
            "done"
        }
    assert list_statuses(experiment_name, "--set", "label_smoothing=0.2") == {"to do"}
    assert expected["verdict"] in toy.run_cli("report", root)
    cells = json.loads((root / "results.json").read_text())["cells"]
    for key in ("folder", "steps", "seconds", "curves"):
        assert [cell[key] for cell in cells] == [cell[key] for cell in expected["cells"]]


@pytest.mark.parametrize(
    ("fixture_name", "config_pattern", "flags"),
    [
        ("format-2-stages", "stages.yaml", []),
        ("format-2-stages", "stages.yaml", ["-keep_checkpoint", 5, "-cuda_graphs", "false"]),
        ("format-2-stages", "runs/planned/cells/*/*/train.yaml", []),
        ("format-2-fingerprints", "stages.yaml", []),
    ],
)
def test_stored_stages_are_reused(monkeypatch, fixture_name, config_pattern, flags):
    copy_fixture(fixture_name)
    original_summaries = {
        path: json.loads(path.read_text()) for path in Path().rglob("summary.json")
    }
    monkeypatch.setattr(TrainingStep, "__call__", lambda *_: pytest.fail("a stage trained again"))
    (config_path,) = Path().glob(config_pattern)
    run_train("-config", config_path, *flags)
    for path, summary in original_summaries.items():
        assert json.loads(path.read_text()) == summary


@pytest.mark.parametrize("fixture_name", STAGED_FIXTURES)
def test_stored_staged_model_reproduces_translation(fixture_name):
    copy_fixture(fixture_name)
    translations = toy.run_translate(
        "runs/stages/model_best.pt", toy.read_lines("corpus/id-zh/test.id"), Path()
    )
    assert translations == toy.read_lines("runs/stages/test.zh")


@pytest.mark.parametrize("respell", [False, True])
def test_stored_respell_setting_includes_orthography(tmp_path, respell):
    stored_path = STORED_DIRECTORY / "format-2-stages/runs/stages/model_best.pt"
    checkpoint = checkpoints.load_checkpoint(stored_path)
    checkpoint["opt"].onmt_wr["settings"]["respell"] = respell
    torch.save(checkpoint, tmp_path / "model.pt")
    metadata = read_checkpoint_metadata(tmp_path / "model.pt")
    assert metadata.settings["respell_orthography"] == respell


def test_stored_fitted_parameters_reproduce_translation_and_confidence():
    directory = STORED_DIRECTORY / "format-2-fitted"
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    translator = load_translator(directory / "model_best.pt")
    assert translator.coverage_search.weight == expected["coverage_weight"]
    results = translator.translate_with_details(expected["sources"])
    assert [result.text for result in results] == expected["translations"]
    confidences = [result.confidence for result in results]
    assert confidences == pytest.approx(expected["confidences"], abs=0.01)
