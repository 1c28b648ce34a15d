"""Runs every Python example of README.md and docs/ on toy data."""

import shutil
from pathlib import Path

import pytest
import toy
import yaml
from markdown_examples import REPOSITORY_DIRECTORY, read_code_blocks


def read_python_examples():
    examples = []
    for pattern in ("README.md", "docs/*.md"):
        for page_path in sorted(REPOSITORY_DIRECTORY.glob(pattern)):
            examples.extend(read_code_blocks(page_path, "python"))
    return examples


PYTHON_EXAMPLES = read_python_examples()
STRATEGY_EXAMPLES = [example for example in PYTHON_EXAMPLES if "(Strategy)" in example.source]


@pytest.fixture
def example_inputs(model):
    """Create the files that the examples refer to in the working directory."""
    shutil.copy(model, "model_best.pt")

    toy.write_lines("pairs.tsv", ["\t".join(pair) for pair in toy.generate_pairs(200)])
    toy.run_cli("data", "import", "pairs.tsv", "--pair", "id-zh", "--out", "my-corpus")

    shortened_recipe = {
        "extends": str(REPOSITORY_DIRECTORY / "recipes/best.yaml"),
        "train_steps": 4,
        "hidden_size": 32,
        "word_vec_size": 32,
        "distill": False,
    }
    toy.write_lines("recipes/best.yaml", [yaml.safe_dump(shortened_recipe)])


def test_examples_are_found():
    assert STRATEGY_EXAMPLES
    assert len(PYTHON_EXAMPLES) > len(STRATEGY_EXAMPLES)


@pytest.mark.parametrize("example", PYTHON_EXAMPLES, ids=str)
def test_python_example_runs(example, example_inputs):
    Path("example.py").write_text(example.source, encoding="utf-8")
    toy.run_command("python", "example.py", fresh=False)


@pytest.mark.parametrize("example", STRATEGY_EXAMPLES, ids=str)
def test_strategy_example_perturbs_training_batches(example, tmp_path):
    yaml_blocks = read_code_blocks(example.page_path, "yaml")
    (config_block,) = [block for block in yaml_blocks if "user_modules" in block.source]
    settings = yaml.safe_load(config_block.source)
    (module_path,) = settings["user_modules"]
    Path(module_path).write_text(example.source, encoding="utf-8")

    # The example selects only rare words.
    lines = [f"common rare{index}" for index in range(64)]
    for name in ("train.id", "train.zh", "dev.id", "dev.zh"):
        toy.write_lines(f"corpus/{name}", lines)
    config_path = toy.write_config(tmp_path, transforms=None, wr_tgt_prob=1, **settings)
    toy.run_command("onmt_train", "-config", config_path)

    records = toy.read_metrics(tmp_path / "run", "train")
    assert records
    assert all(0 < record["wr_tgt_rate"] <= 0.5 for record in records)
