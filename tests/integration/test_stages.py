"""Runs with extra text, distillation and explicit stages."""

import os
import shutil
import signal
from pathlib import Path

import languages
import pytest
import toy
from languages import SMALL_MODEL_SETTINGS, translate_sentence, write_corpus_directory

from onmt_wr.commands.train import run_train_command
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.corpora import engines
from onmt_wr.corpora.cached_translation import TranslationEngine
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.stages import allocation, distillation, runner
from onmt_wr.stages.results import RunSummary
from onmt_wr.training.step import TrainingStep

QUICK = SMALL_MODEL_SETTINGS | {"train_steps": 20, "valid_metrics": ["chrF"]}
EXPLICIT_STAGES = {
    "reverse": {"src_lang": "zh", "tgt_lang": "id"},
    "back": {"translate": "news.zh", "from": "zh", "to": "id", "model": "reverse"},
    "mixed": {"data": {"more": {"stage": "back", "weight": 2}}},
    "untrained": {"train_steps": 1},
}


def read_summary(run):
    return RunSummary.load(RunDirectory.from_directory(run))


def get_stage_directory(run, stage_name):
    return read_summary(run).results[stage_name].directory


def forbid_training(monkeypatch):
    monkeypatch.setattr(TrainingStep, "__call__", lambda *_: pytest.fail("a stage trained again"))


@pytest.fixture(autouse=True)
def small_corpus():
    toy.write_corpus(Path("corpus"), train_pair_count=100)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """A finished run with two extra corpora and monolingual text, and its settings."""
    root = tmp_path_factory.mktemp("staged")
    write_corpus_directory(root / "corpus", ["id", "zh"], 12, 0)
    settings = QUICK | {
        "extra_corpora": [
            write_corpus_directory(root / "en-zh", ["en", "zh"], 300, 30, ["train"]),
            write_corpus_directory(root / "en-id", ["en", "id"], 300, 40, ["train"]),
        ],
        "monolingual": [
            str(toy.write_lines(root / "news.zh", languages.generate_sentences("zh", 100, 50)))
        ],
        "train_steps": 200,
        "log_file": str(root / "log"),
    }
    return toy.run_train(root, toy.LSTM, **settings), settings


@pytest.mark.slow
def test_extra_text_improves_the_model(staged):
    run, _ = staged
    summary = read_summary(run)
    scores = {
        name: result.scores["chrF"] for name, result in summary.results.items() if result.scores
    }
    assert list(scores) == ["baseline", "helper", "joint", "finish"]
    assert scores[summary.selected_name] == max(scores.values())
    assert scores[summary.selected_name] > scores["baseline"] + 20
    assert toy.have_equal_weights(run / "model_best.pt", summary.selected_result.model_path)
    log = (run.parent / "log").read_text()
    assert "pivot_en-id: translate" in log
    assert "against baseline, the best before it" in log


@pytest.mark.slow
def test_synthetic_corpora_keep_human_side_and_exclude_held_out_lines(staged):
    run, _ = staged
    human_lines = {
        *toy.read_lines(run.parent / "en-zh/train.zh"),
        *toy.read_lines(run.parent / "news.zh"),
    }
    held_out_lines = {
        *toy.read_lines(run.parent / "corpus/dev.zh"),
        *toy.read_lines(run.parent / "corpus/test.zh"),
    }
    assert human_lines & held_out_lines
    for stage_name in ("back_translation", "pivot_en-id"):
        kept_lines = set(toy.read_lines(get_stage_directory(run, stage_name) / "train.zh"))
        assert len(kept_lines) > 200
        assert kept_lines <= human_lines - held_out_lines
    tokenized_texts = [path.read_text("utf-8") for path in (run / "cache").glob("*.tsv")]
    assert sum(text.startswith("｟synthetic｠ ") for text in tokenized_texts) == 3


@pytest.mark.slow
def test_finished_stages_are_reused(staged, monkeypatch):
    run, settings = staged
    original_summary = read_summary(run)
    forbid_training(monkeypatch)
    run_train_command(parse_arguments("train", ["-config", str(run / "model.stages.yaml")]))
    ineffective = {
        "keep_checkpoint": 3,
        "save_checkpoint_steps": 7,
        "auto_gpu": True,
        "cuda_graphs": False,
    }
    toy.run_train(run.parent, toy.LSTM, **settings, **ineffective)
    assert read_summary(run) == original_summary


@pytest.mark.slow
def test_run_without_extra_text_does_not_replace_the_staged_model(staged):
    run, settings = staged
    original_summary = read_summary(run)
    original_bytes = (run / "model_best.pt").read_bytes()
    with pytest.raises(
        UserError, match="of a run with extra text .* model without stages is .*baseline-"
    ):
        toy.run_train(
            run.parent, toy.LSTM, **settings | {"extra_corpora": None, "monolingual": None}
        )
    assert (run / "model_best.pt").read_bytes() == original_bytes
    assert read_summary(run) == original_summary


@pytest.mark.slow
def test_interrupted_repeat_keeps_the_staged_model(staged, monkeypatch):
    run, settings = staged
    original_bytes = (run / "model_best.pt").read_bytes()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(runner.StageRunner, "_run_train_stage", interrupt)
    with pytest.raises(KeyboardInterrupt):
        toy.run_train(run.parent, toy.LSTM, **settings)
    assert (run / "model_best.pt").read_bytes() == original_bytes
    assert "finish" in read_summary(run).results


@pytest.mark.slow
def test_finishing_uses_lower_learning_rate_than_update(staged, tmp_path):
    run, _ = staged
    settings = SMALL_MODEL_SETTINGS | dict.fromkeys(
        ("learning_rate", "train_steps", "warmup_steps"), "auto"
    )
    settings.update(train_from=str(get_stage_directory(run, "joint") / "model_best.pt"), replay=0)
    finish = toy.resolve_config(
        tmp_path, toy.LSTM, **settings, corpus=str(run.parent / "corpus")
    ).optimizer
    update = toy.resolve_config(tmp_path, toy.LSTM, **settings).optimizer
    assert 3 * finish.learning_rate == pytest.approx(update.learning_rate, 1e-3)
    assert (finish.train_steps, update.train_steps) == (10, 100)


def test_explicit_stages_resume_and_rerun_only_after_changed_input(tmp_path, monkeypatch):
    toy.write_lines("news.zh", languages.generate_sentences("zh", 50, 7))
    settings = QUICK | {"stages": EXPLICIT_STAGES, "corpus": "corpus"}
    uninterrupted = toy.run_train(tmp_path / "uninterrupted", toy.LSTM, **settings)
    assert read_summary(uninterrupted).selected_name == "mixed"

    executed_steps = []
    original_step = TrainingStep.__call__

    def record_step(self, step):
        executed_steps.append(step)
        if len(executed_steps) == 30:
            os.kill(os.getpid(), signal.SIGTERM)
        return original_step(self, step)

    monkeypatch.setattr(TrainingStep, "__call__", record_step)
    with pytest.raises(SystemExit):
        toy.run_train(tmp_path, toy.LSTM, **settings)
    resumed = toy.run_train(tmp_path, toy.LSTM, **settings)
    assert len(executed_steps) == 41
    assert toy.have_equal_weights(uninterrupted / "model_best.pt", resumed / "model_best.pt")

    toy.write_lines("news.zh", languages.generate_sentences("zh", 50, 8))
    toy.run_train(tmp_path, toy.LSTM, **settings)
    assert len(executed_steps) == 61  # only `mixed` depends on that file


def test_edited_user_module_retrains_a_stage(tmp_path):
    settings = QUICK | {
        "train_steps": 1,
        "stages": {"only": {"seed": 2}},
        "user_modules": ["module.py"],
    }
    directories = []
    for value in (1, 1, 2):
        toy.write_lines("module.py", [f"VALUE = {value}"])
        directories.append(
            get_stage_directory(toy.run_train(tmp_path, toy.LSTM, **settings), "only")
        )
    assert directories[0] == directories[1] != directories[2]


def test_stages_do_not_overwrite_another_runs_model(tmp_path):
    model_path = toy.run_train(tmp_path, toy.LSTM, train_steps=1) / "model_best.pt"
    original_bytes = model_path.read_bytes()
    with pytest.raises(UserError, match="another run's model"):
        toy.run_train(tmp_path, toy.LSTM, stages={"other": {"seed": 2}})
    assert model_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("option", "engine_name", "stage_name", "direction"),
    [
        ("pivot_model", "google", "pivot_en-id", ("en", "id")),
        ("teacher_model", "some/model", "teacher", ("id", "zh")),
    ],
)
def test_external_engine_translates_each_line_once(
    tmp_path, monkeypatch, option, engine_name, stage_name, direction
):
    src_lang, tgt_lang = direction
    indonesian_words = {word: key for key, word in languages.VOCABULARIES[src_lang].items()}
    requested_texts = []

    def translate(texts):
        requested_texts.extend(texts)
        return [
            translate_sentence(" ".join(map(indonesian_words.get, text.split())), tgt_lang)
            for text in texts
        ]

    def create_engine(*arguments, **_):
        return TranslationEngine(str(arguments), translate, 50)

    monkeypatch.setattr(engines, "create_google_engine", create_engine)
    monkeypatch.setattr(engines, "load_hugging_face_engine", create_engine)
    settings = QUICK | {option: engine_name, "train_steps": 1}
    if option == "pivot_model":
        settings["extra_corpora"] = write_corpus_directory(
            tmp_path / "extra", ["en", "zh"], 60, 30, ["train"]
        )
    run = toy.run_train(tmp_path, toy.LSTM, **settings)
    directory = get_stage_directory(run, stage_name)
    sources = toy.read_lines(directory / "train.id")
    assert len(sources) > 40
    assert toy.read_lines(directory / "train.zh") == [
        translate_sentence(line, "zh") for line in sources
    ]
    shutil.rmtree(directory)  # the stage runs again, from the cache
    toy.run_train(tmp_path, toy.LSTM, **settings)
    assert len(requested_texts) == len(set(requested_texts))


def test_stage_stopped_by_its_budget_repeats_with_a_much_larger_one(tmp_path, monkeypatch):
    monkeypatch.setattr(allocation, "_MIN_STAGE_SECONDS", 1e-6)
    directories = []
    for minutes in (0.001, 0.0015, 60, 600):
        run = toy.run_train(
            tmp_path, toy.LSTM, **QUICK, stages={"only": {"seed": 2}}, time_budget=minutes
        )
        directories.append(get_stage_directory(run, "only"))
    assert directories[0] == directories[1] != directories[2] == directories[3]


def test_remaining_budget_is_used_for_distillation(tmp_path, monkeypatch):
    toy.write_lines("mine.vocab", [*toy.WORDS, *"".join(toy.WORDS.values())])
    settings = QUICK | {"distill": True, "src_vocab": "mine.vocab"}
    run = toy.run_train(tmp_path, toy.LSTM, **settings)
    assert not (run / "model.stages").exists()

    monkeypatch.setattr(distillation, "_MAX_ENSEMBLE_SIZE", 2)
    toy.run_train(tmp_path, toy.LSTM, **settings, time_budget=60)
    summary = read_summary(run)
    results = summary.results
    assert list(results) == ["baseline", "baseline_2", "reverse", "distilled", "student"]
    teacher_paths = [results["baseline"].model_path, results["baseline_2"].model_path]
    assert not toy.have_equal_weights(*teacher_paths)
    teacher = load_translator(teacher_paths, reverse_model=results["reverse"].model_path)
    sources = toy.read_lines(results["distilled"].directory / "train.id")
    targets = toy.read_lines(results["distilled"].directory / "train.zh")
    assert teacher.translate(sources[:20]) == targets[:20]
    assert set(sources).isdisjoint(toy.read_lines("corpus/train.id"))

    # Without the budget, the same text gives no reason to discard the distilled model.
    forbid_training(monkeypatch)
    toy.run_train(tmp_path, toy.LSTM, **settings)
    assert read_summary(run) == summary
    assert toy.have_equal_weights(run / "model_best.pt", summary.selected_result.model_path)
