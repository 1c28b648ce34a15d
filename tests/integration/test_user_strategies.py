"""Word regularization strategies that are defined in a file listed in `user_modules`."""

import json
from collections import Counter
from pathlib import Path

import pytest
import toy
import yaml
from onmt.transforms import AVAILABLE_TRANSFORMS

from onmt_wr import checkpoints
from onmt_wr.errors import UserError

MODULE_SOURCE = '''
from __future__ import annotations
from dataclasses import dataclass, field
from pathlib import Path
import torch
from onmt_wr.regularize.strategies import Strategy
from onmt_wr.transforms.wr import register

Path("import_marker").touch()


@dataclass
class ReplaceLastToken(Strategy):
    """In every `period`-th call, replaces each sentence's last token with the most frequent one."""

    period: int = 1
    strength: float = 1
    enabled: bool = True
    sides: list[str] = field(default_factory=lambda: ["src"])
    call_count: int = field(default=0, init=False)

    def choose(self, ids, words, probability, generator):
        self.call_count += 1
        is_last = words.sentences.position == words.sentences.length - 1
        is_scheduled = self.call_count % self.period == 0
        return is_last & (self.enabled and words.sentences.side in self.sides and is_scheduled)

    def substitutes(self, ids, words, generator):
        return torch.full_like(ids, (words.counts * words.candidates).argmax())


register("wr_last", ReplaceLastToken)
'''
SETTINGS = {"user_modules": ["user_strategy.py"], "train_transforms": ["wr_last"]}


@pytest.fixture(autouse=True)
def module_path(tmp_path):
    # The comment makes the source unique, so that each test imports the module again.
    yield toy.write_lines("user_strategy.py", [MODULE_SOURCE, f"# {tmp_path}"])
    AVAILABLE_TRANSFORMS.pop("wr_last", None)


def test_strategy_receives_options_positions_and_counts(tmp_path):
    trainer = toy.create_trainer(tmp_path, **SETTINGS, wr_last_strength=0.5, wr_last_enabled=True)
    assert trainer.regularizer.strategies[0].strength == 0.5
    batch = trainer.train_step.pack_batch(next(trainer.stream))

    source, _ = trainer.regularizer.perturb_side(batch, "src")
    last_token_indices = batch.src.lengths.cumsum() - 1
    assert source.is_selected.nonzero().flatten().tolist() == last_token_indices.tolist()
    word_counts = Counter(Path("corpus/train.id").read_text().split())
    [substitute_id] = source.token_ids[source.is_selected].unique().tolist()
    substitute = trainer.vocabs["src"].lookup_index(substitute_id)
    assert word_counts[substitute] == max(word_counts.values())

    target, _ = trainer.regularizer.perturb_side(batch, "tgt")
    assert not target.is_selected.any()


def test_strategy_state_is_restored_on_resume(tmp_path):
    settings = SETTINGS | {"wr_last_period": 3, "wr_last_sides": ["src", "tgt"], "valid_steps": 2}
    continuous_run = toy.run_train(tmp_path / "continuous", **settings, train_steps=4)
    toy.run_train(tmp_path / "resumed", **settings, train_steps=2)
    resumed_run = toy.run_train(tmp_path / "resumed", **settings, train_steps=4)

    checkpoint_path = resumed_run / "model_step_4.pt"
    assert toy.have_equal_weights(continuous_run / "model_step_4.pt", checkpoint_path)
    regularizer_state = checkpoints.load_checkpoint(checkpoint_path)["training"]["regularizer"]
    assert regularizer_state["strategies"] == [{"call_count": 8}]


def test_unserializable_state_is_rejected_early(tmp_path, module_path):
    source = MODULE_SOURCE.replace("self.call_count += 1", "self.call_count = Path()")
    module_path.write_text(source.replace("self.call_count %", "0 %"))
    with pytest.raises(UserError, match="ReplaceLastToken.call_count cannot be saved"):
        toy.run_train(tmp_path, **SETTINGS, train_steps=10_000)


@pytest.mark.usefixtures("forked_workers", "without_figures")
@pytest.mark.slow
def test_strategy_runs_in_experiment_and_checkpoint_does_not_import_it(module_path):
    toy.write_corpus(Path("corpus"), target_separator=" ", train_pair_count=100)
    toy.write_config(Path(), transforms=[], train_steps=2)
    experiment = {"recipe": "config.yaml", "settings": SETTINGS}
    toy.write_lines("experiment.yaml", [yaml.safe_dump(experiment)])
    toy.run_cli("run", "experiment.yaml")
    [cell_directory] = Path("runs/experiment/cells").glob("*/*")
    first_metrics = json.loads(toy.read_lines(cell_directory / "model.metrics.jsonl")[0])
    assert first_metrics["wr_src_rate"] > 0.2

    checkpoint_path = cell_directory / "model_best.pt"
    strategy_flags = ["--user-modules", module_path, "--strategy", "wr_last"]
    preview = toy.run_cli("preview", "saya suka", "--model", checkpoint_path, *strategy_flags)
    assert "saya [suka→" in preview

    module_path.write_text(f"{MODULE_SOURCE}\n# changed")
    assert toy.run_cli("run", "experiment.yaml", "--dry-run").endswith("to do\n")

    Path("import_marker").unlink()
    del AVAILABLE_TRANSFORMS["wr_last"]
    assert len(toy.run_translate(checkpoint_path, ["saya"], Path())) == 1
    toy.run_train(Path(), transforms=[], train_steps=1, train_from=str(checkpoint_path))
    assert not Path("import_marker").exists()
