"""Inputs and command lines for timing the commands other than training and translation."""

from pathlib import Path
from typing import NamedTuple

from environments import ONMT_WR_BIN_DIRECTORY, install_peer
from timing import Command
from workloads import LARGE_VOCABULARY_SIDE, Config, CorpusShape, write_config, write_corpus

_SOURCE_PATH = "text/train.src"
_TARGET_PATH = "text/train.tgt"
_HYPOTHESIS_PATH = "text/hypotheses"
_REFERENCE_PATH = "text/references"
_MAX_SCORED_LINES = 20_000


class CommandCase(NamedTuple):
    label: str
    command: Command
    peer_command: Command | None = None


def _build_vocabulary_config() -> Config:
    config = {
        "data": {"train": {"path_src": _SOURCE_PATH, "path_tgt": _TARGET_PATH}},
        "save_data": "out",
        "src_vocab": "out.vocab",
        "share_vocab": True,
        "n_sample": -1,
        "num_threads": 2,
        "transforms": ["onmt_tokenize"],
        "learn_subwords": True,
        "learn_subwords_size": 4000,
    }
    for side in ("src", "tgt"):
        config[f"{side}_subword_type"] = "bpe"
        config[f"{side}_subword_model"] = "out.bpe"
        config[f"{side}_onmttok_kwargs"] = "{'mode': 'aggressive', 'joiner_annotate': True}"
    return config


def _copy_first_lines(source: Path, destination: Path, line_count: int) -> None:
    lines = source.read_text().splitlines(keepends=True)
    destination.write_text("".join(lines[:line_count]))


def prepare_command_cases(directory: Path, pair_count: int) -> list[CommandCase]:
    """Write input files into `directory`, and return the commands that read them."""
    shape = CorpusShape(pair_count, LARGE_VOCABULARY_SIDE, LARGE_VOCABULARY_SIDE)
    write_corpus(directory / "text", shape)
    config_path = directory / "vocab.yaml"
    write_config(config_path, _build_vocabulary_config())
    scored_line_count = min(pair_count, _MAX_SCORED_LINES)
    _copy_first_lines(directory / _SOURCE_PATH, directory / _HYPOTHESIS_PATH, scored_line_count)
    _copy_first_lines(directory / _TARGET_PATH, directory / _REFERENCE_PATH, scored_line_count)

    onmt_wr = ONMT_WR_BIN_DIRECTORY / "onmt_wr"
    sacrebleu = ONMT_WR_BIN_DIRECTORY / "sacrebleu"
    import_flags = ["--pair", "id-en", "--out", "out"]
    return [
        CommandCase(
            f"onmt_build_vocab with BPE, {pair_count:,} pairs",
            [ONMT_WR_BIN_DIRECTORY / "onmt_build_vocab", "-config", config_path],
            [install_peer("opennmt") / "onmt_build_vocab", "-config", config_path],
        ),
        CommandCase(
            f"onmt_wr data import, {pair_count:,} pairs",
            [onmt_wr, "data", "import", _SOURCE_PATH, _TARGET_PATH, *import_flags],
        ),
        CommandCase(
            f"onmt_wr score, BLEU and chrF, {scored_line_count:,} lines",
            [onmt_wr, "score", _HYPOTHESIS_PATH, "--ref", _REFERENCE_PATH],
            [sacrebleu, _REFERENCE_PATH, "-i", _HYPOTHESIS_PATH, "-m", "bleu", "chrf"],
        ),
    ]
