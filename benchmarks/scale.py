"""Preparation time and peak memory of `onmt_train` on raw text, by corpus size."""

import argparse
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

from environments import ONMT_WR_BIN_DIRECTORY
from timing import Measurement, measure_command
from workloads import LARGE_VOCABULARY_SIDE, CorpusShape, write_config, write_corpus

_TRAINING_CONFIG = {
    "extends": "cpu-transformer.yaml",
    "corpus": None,
    "data": {"train": {"path_src": "text/train.src", "path_tgt": "text/train.tgt"}},
    "transforms": ["onmt_tokenize", "filtertoolong"],
    "train_steps": 20,
}


def measure_preparation(pair_count: int) -> Measurement:
    shape = CorpusShape(pair_count, LARGE_VOCABULARY_SIDE, LARGE_VOCABULARY_SIDE)
    with TemporaryDirectory() as directory:
        # Another process writes the corpus, because a child inherits its parent's peak memory.
        writer = Process(target=write_corpus, args=(Path(directory, "text"), shape))
        writer.start()
        writer.join()
        config_path = Path(directory, "config.yaml")
        write_config(config_path, _TRAINING_CONFIG)
        command = [ONMT_WR_BIN_DIRECTORY / "onmt_train", "-config", config_path]
        return measure_command(command, Path(directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pair_counts", type=int, nargs="*", default=[200_000, 2_000_000])
    for pair_count in parser.parse_args().pair_counts:
        run = measure_preparation(pair_count)
        print(
            f"{pair_count:,} pairs: {run.wall_seconds:.0f} s, peak {run.peak_memory_mib:,.0f} MiB"
        )


if __name__ == "__main__":
    main()
