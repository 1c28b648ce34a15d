"""The bundled recipes and the make targets."""

import subprocess
from pathlib import Path

import pytest
import toy

from onmt_wr.config.parsing import request
from onmt_wr.config.recipes import read_recipe
from onmt_wr.files import get_bundled_path
from onmt_wr.models.selection import choose_network
from onmt_wr.runs.namespaces import build_training_namespace
from onmt_wr.training.builder import build_trainer
from onmt_wr.training.distributed import ProcessGroup

RECIPE_PATHS = sorted(get_bundled_path("recipes").glob("*.yaml"))
# The recipes' own sizes take seconds each to allocate, so training is tested at this size.
REDUCED_SIZE = {"hidden_size": 32, "word_vec_size": 32, "layers": 1, "accum_count": [1]}


def resolve_recipe(recipe, **overrides):
    languages = {"src_lang": recipe.get("src_lang", "id"), "tgt_lang": recipe.get("tgt_lang", "zh")}
    for language in languages.values():
        lines = [target if language == "zh" else source for source, target in toy.generate_pairs(6)]
        for split in ("train", "dev"):
            toy.write_lines(f"corpus/{split}.{language}", lines)
    return toy.resolve_request(
        request("train", {"corpus": "corpus", **languages, **overrides}, recipe)
    )


@pytest.mark.parametrize("path", RECIPE_PATHS, ids=lambda path: path.stem)
def test_recipe_is_valid_and_trains(path, caplog):
    recipe = read_recipe(path)
    opt = build_training_namespace(resolve_recipe(recipe))
    assert "no effect" not in caplog.text
    assert opt.dec_layers == recipe["layers"]
    _, slow_path_reasons = choose_network(opt, True)
    assert not slow_path_reasons

    trainer = build_trainer(resolve_recipe(recipe, **REDUCED_SIZE), ProcessGroup())
    assert bool(trainer.regularizer) == path.stem.endswith(("snp", "ssr", "sum", "multi30k"))
    initial_weight = trainer.model.generator.weight.clone()
    for step in (1, 2):
        assert 0 < float(trainer.train_step(step)["loss"]) < 1e4
    assert not initial_weight.equal(trainer.model.generator.weight)


def test_onmt_tokenize_part_configures_bpe():
    toy.write_lines("mine.yaml", ["extends: [best.yaml, parts/onmt-tokenize.yaml]"])
    config = resolve_recipe(
        read_recipe("mine.yaml"), transforms=["truecase", "hanzi", "onmt_tokenize"]
    )
    assert config.learns_subwords
    assert config.corpora[0].options["src_onmttok_kwargs"]["mode"] == "aggressive"


def get_make_arguments(target, *variables):
    """Run a make target with a stub for `onmt_wr`, and return the stub's arguments."""
    stub_path = toy.write_lines("bin/onmt_wr", ["#!/bin/sh", 'printf "%s\\n" "$@"'])
    stub_path.chmod(0o755)
    command = [
        "make",
        "-s",
        "-C",
        get_bundled_path(""),
        target,
        f"BIN={stub_path.parent.resolve()}",
        "READY=",
    ]
    return subprocess.check_output([*command, *variables], text=True).splitlines()


@pytest.mark.parametrize("pair", ["id-zh", "en-zh", "en-tr", "tr-en", "zh-en"])
def test_make_target_runs_the_recipe_on_its_corpus(pair):
    paper_arguments = get_make_arguments(pair, "MODEL=transformer")
    assert paper_arguments[:4] == ["run", f"recipes/{pair}-transformer.yaml", "--pairs", pair]
    paper_corpus = read_recipe(get_bundled_path(paper_arguments[1]))["corpus"]
    arguments = get_make_arguments(pair, "MINUTES=20")
    assert arguments[1] == "recipes/best.yaml"
    assert arguments[-4:-1] == ["--set", "time_budget=20", "--corpus"]
    assert paper_corpus == f"data/{arguments[-1]}.{pair}"


def test_make_passes_variables_as_text():
    arguments = get_make_arguments(
        "id-zh", "SIZE=cpu", "MODEL=lstm", "STRATEGY=sum", "SEED=2", "CORPUS=my 'own' 数据"
    )
    assert arguments[1] == "recipes/cpu-lstm.yaml"
    assert dict(zip(arguments[2::2], arguments[3::2], strict=True)) == {
        "--pairs": "id-zh",
        "--seeds": "2",
        "--out": "runs/id-zh-cpu-lstm-sum-my 'own' 数据",
        "--set": "train_transforms=[wr_sum]",
        "--corpus": "my 'own' 数据",
    }
    assert get_make_arguments("id-zh", "EXTRA=iwslt2017.en-zh")[-2:] == [
        "--extra",
        "iwslt2017.en-zh",
    ]


def test_copying_recipes_keeps_edited_files():
    toy.write_lines("recipes/cpu-lstm.yaml", ["mine: 1"])
    toy.run_cli("recipes")
    assert read_recipe("recipes/cpu-lstm.yaml") == {"mine": 1}
    assert read_recipe(Path("recipes/id-zh-lstm.yaml"))["plateau_stop"] == 8
