"""Seconds from the start of `onmt_train` with best.yaml to the end of its first step."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from environments import ONMT_WR_BIN_DIRECTORY
from timing import measure_command

from onmt_wr.files import get_bundled_path

_RECIPE_PATH = get_bundled_path("recipes") / "best.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a corpus directory")
    parser.add_argument("src_lang")
    parser.add_argument("tgt_lang")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        command: list[object] = [ONMT_WR_BIN_DIRECTORY / "onmt_train", "-config", _RECIPE_PATH]
        command += ["-corpus", arguments.corpus.resolve(), "-cache_dir", directory / "cache"]
        command += ["-src_lang", arguments.src_lang, "-tgt_lang", arguments.tgt_lang]
        # The step is kept short. Without the linear decay, a larger train_steps resumes the run.
        command += ["-batch_size", 256, "-report_every", 1, "-decay_method", "inverse_sqrt"]
        command += ["-fit_length", "false"]
        for label, seed, steps in [("First run", 1, 1), ("Another seed", 2, 1), ("Resumed", 1, 2)]:
            flags = ["-seed", seed, "-train_steps", steps, "-save_model", directory / f"{seed}/m"]
            run = measure_command([*command, *flags], directory)
            print(f"{label}: {run.first_progress_seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
