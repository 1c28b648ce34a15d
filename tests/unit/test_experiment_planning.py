"""Expansion of experiment files into cells, without training."""

from pathlib import Path

import pytest
import toy
import yaml
from languages import write_corpus_directory

from onmt_wr.config.options import get_all_option_names
from onmt_wr.errors import UserError
from onmt_wr.experiments import machine
from onmt_wr.experiments.builder import build_experiment
from onmt_wr.experiments.spec import ExperimentOverrides, read_experiment_spec
from onmt_wr.experiments.variants import expand_variants
from onmt_wr.files import get_bundled_path
from onmt_wr.report.results import get_published_scores

BUNDLED_EXPERIMENTS = sorted(get_bundled_path("recipes/experiments").glob("*.yaml"))
JOINT_SPEC = {"pairs": ["id-zh", "id-en"], "corpus": "{pair}"}


def plan_experiment(spec, **overrides):
    toy.write_config(Path())
    path = toy.write_lines("x.yaml", [yaml.safe_dump({"recipe": "config.yaml"} | spec)])
    return build_experiment(path, ExperimentOverrides(**overrides), Path("out"), dry_run=True)


def get_cell_directory(**settings):
    return plan_experiment({"settings": settings}).cells[0].directory


@pytest.fixture
def two_corpora():
    write_corpus_directory(Path("id-zh"), ["id", "zh"], 20, 10)
    write_corpus_directory(Path("id-en"), ["id", "en"], 20, 20)


def test_languages_in_settings_override_the_pair():
    (cell,) = plan_experiment(
        {"pairs": ["id-zh"]}, settings={"src_lang": "zh", "tgt_lang": "id"}
    ).cells
    assert (cell.pair, cell.training_settings["src_lang"]) == ("zh-id", "zh")


@pytest.mark.parametrize("key", ["world_size", "seed", "save_model", "n_best", "gpu_ranks"])
def test_runner_managed_option_is_rejected(key):
    with pytest.raises(UserError, match=key):
        plan_experiment({"settings": {key: 2}})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"seed": [1]}, "did you mean 'seeds'"),
        ({"seeds": 3}, "`seeds` has the wrong type"),
        ({"baseline": "sistem"}, "did you mean 'system'"),
        ({"tests": ["none"]}, "cannot read .*none.id"),
    ],
)
def test_invalid_experiment_is_rejected(spec, message):
    with pytest.raises(UserError, match=message):
        plan_experiment(spec)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"finish": {}}, "`finish` needs `joint: true`"),
        ({"joint": True, "finish": {"train_step": 3}}, "in `finish`: .*train_steps"),
        ({"joint": True, "finish": {"save_model": "m"}}, "in `finish`: save_model cannot be set"),
    ],
)
def test_invalid_finish_is_rejected(two_corpora, system, message):
    with pytest.raises(UserError, match=message):
        plan_experiment(JOINT_SPEC | {"systems": {"joint": system}})


def test_joint_cells_share_one_stage_and_have_separate_children(two_corpora):
    experiment = plan_experiment(JOINT_SPEC | {"systems": {"joint": {"joint": True, "finish": {}}}})
    first, second = (cell.build_stage_graph() for cell in experiment.cells)
    assert first["train"] == second["train"]
    assert first["finish"].parent == second["finish"].parent == "train"
    assert first["finish"].overrides["tgt_lang"] == "zh"
    assert second["finish"].overrides["tgt_lang"] == "en"


def test_cell_directory_ignores_settings_without_effect():
    directory = get_cell_directory(learning_rate=0.001)
    assert directory == get_cell_directory(learning_rate="1e-3", report_every=7, keep_checkpoint=2)
    assert directory == get_cell_directory(learning_rate=0.001, auto_gpu=False, beam_size=2)
    assert directory != get_cell_directory(learning_rate=0.002)
    assert directory != get_cell_directory(learning_rate=0.001, unknown_key=1)


def test_cell_with_unparsed_settings_still_depends_on_its_corpus():
    directory = get_cell_directory(option_of_another_module=1)
    toy.write_lines("corpus/train.id", ["saya"] * 400)
    assert get_cell_directory(option_of_another_module=1) != directory


def test_new_test_line_in_monolingual_text_changes_the_cell():
    toy.write_lines("news.zh", ["一句新话"])
    directory = get_cell_directory(monolingual="news.zh")
    test_lines = toy.read_lines("corpus/test.zh")
    toy.write_lines("corpus/test.zh", ["别的句子", *test_lines[1:]])
    assert get_cell_directory(monolingual="news.zh") == directory
    toy.write_lines("corpus/test.zh", ["一句新话", *test_lines[1:]])
    assert get_cell_directory(monolingual="news.zh") != directory


def test_published_scores_require_the_same_corpus_and_settings():
    spec = {
        "published": {"id-zh": {"corpus": "ted2020", "test": "test", "scores": {"system": 1.5}}}
    }
    assert get_published_scores(plan_experiment(spec), "id-zh", "test") == {}
    Path("corpus/corpus.json").write_text('{"name": "ted2020"}')
    assert get_published_scores(plan_experiment(spec), "id-zh", "test") == {"system": 1.5}
    assert (
        get_published_scores(plan_experiment(spec, settings={"layers": 3}), "id-zh", "test") == {}
    )


def test_workers_respect_omp_num_threads(monkeypatch):
    monkeypatch.setattr(machine, "_find_usable_gpus", list)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    (slot,) = machine.allocate_slots(4, job_count=1)
    assert slot.build_environment()["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize("size", ["paper", "cpu"])
@pytest.mark.parametrize("path", BUNDLED_EXPERIMENTS, ids=lambda path: path.stem)
def test_bundled_experiment_expands_into_distinct_valid_variants(path, size):
    # A separate directory for each pair, which a joint system needs.
    overrides = ExperimentOverrides("paper" if path.stem == "demo" else size, corpus="mine/{pair}")
    spec = read_experiment_spec(path, overrides)
    variants = expand_variants(path, spec, overrides)
    assert variants
    assert len(
        {
            repr((variant.settings, variant.joint_settings, variant.finish_settings))
            for variant in variants
        }
    ) == len(variants)
    option_names = get_all_option_names()
    for variant in variants:
        assert variant.settings.keys() <= option_names
        assert variant.settings["corpus"] == f"mine/{variant.pair}"
        if size == "cpu":
            assert variant.settings["hidden_size"] in ("auto", 128, 192, 256)
        if "onmt_tokenize" in variant.settings["transforms"]:
            assert variant.settings["src_subword_type"] == "bpe"
    for published in spec.published.values():
        assert published["scores"].keys() <= spec.systems.keys()


def test_only_requesting_system_gets_memory_without_held_out_lines():
    toy.write_config(Path())
    dev_source = toy.read_lines("corpus/dev.id")[0]
    test_target = toy.read_lines("corpus/test.zh")[0]
    rows = ["id\tzh", f"{dev_source.upper()}!\t一", f"lain\t{test_target}", "merah\t红色"]
    toy.write_lines("id-zh.tsv", rows)
    systems = {"plain": {}, "guided": {"memory": "{pair}.tsv"}}
    path = toy.write_lines(
        "x.yaml", [yaml.safe_dump({"recipe": "config.yaml", "systems": systems})]
    )

    guided, plain = build_experiment(path, ExperimentOverrides(), Path("out")).cells
    assert "memory" not in plain.translation_settings
    assert guided.training_key == plain.training_key
    assert toy.read_lines(Path(guided.translation_settings["memory"], "train.id")) == ["merah"]

    toy.write_lines("id-zh.tsv", [*rows, "biru\t蓝色"])
    changed, _ = build_experiment(path, ExperimentOverrides(), Path("out")).cells
    assert changed.get_output_path("test") != guided.get_output_path("test")
