"""The size of a cell's model and of its training data."""

from pathlib import Path

from onmt_wr import checkpoints
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.runs.checkpoint_metadata import read_checkpoint_metadata
from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.stages.results import RunSummary


def _count_parameters(model_path: Path) -> int:
    """Tied weights count once, and the sinusoidal position table does not count."""
    checkpoint = checkpoints.load_checkpoint(model_path)
    sizes_by_address = {}
    for name, tensor in (checkpoint["model"] | checkpoint["generator"]).items():
        if not name.endswith(".pe"):
            sizes_by_address[tensor.data_ptr()] = tensor.numel()
    return sum(sizes_by_address.values())


def _list_training_corpora(run: RunDirectory) -> list[CorpusSpec]:
    """Return the corpora that any stage trained on, each once whatever its direction."""
    summary = RunSummary.load(run)
    if summary:
        model_paths = [
            result.model_path for result in summary.results.values() if result.is_training
        ]
    else:
        final_model = run.find_final_model()
        model_paths = [final_model] if final_model else []
    corpora_by_paths = {}
    for model_path in model_paths:
        for corpus in read_checkpoint_metadata(model_path).corpora:
            if corpus.is_used_for_training:
                paths = frozenset([corpus.entry.get("path_src"), corpus.entry.get("path_tgt")])
                corpora_by_paths[paths] = corpus
    return list(corpora_by_paths.values())


def measure_sizes(training_run: RunDirectory, model_path: Path) -> dict[str, int]:
    """Return the parameters of the model, and the human and synthetic pairs of the run."""
    human_pair_count = 0
    synthetic_pair_count = 0
    for corpus in _list_training_corpora(training_run):
        # A human corpus in the stages' directory is a bridge, which repeats other corpora's lines.
        is_generated = (
            training_run.stages_directory in Path(corpus.entry.get("path_src", "")).parents
        )
        if "synthetic" in corpus.entry:
            synthetic_pair_count += corpus.pair_count
        elif not is_generated:
            human_pair_count += corpus.pair_count
    return {
        "parameters": _count_parameters(model_path),
        "human_pairs": human_pair_count,
        "synthetic_pairs": synthetic_pair_count,
    }
