"""The cost of each translation feature, through `onmt_translate` and through the Python call.

OpenNMT-py translates the same lines with the same weights. It reads and writes tokenised text, so
it has less work to do.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from environments import ONMT_WR_BIN_DIRECTORY, install_peer
from timing import Command, measure_interleaved

from onmt_wr.decoding.loading import load_translator
from onmt_wr.files import write_lines
from onmt_wr.text.lines import TextFile

_BEAM_SIZE = 5
_WARMUP_LINE_COUNT = 20
_SINGLE_CALL_COUNT = 30
# OpenNMT-py's default ratio of 1.25 would truncate translations.
_PEER_SETTINGS = {"batch_type": "tokens", "batch_size": 1024, "max_length_ratio": 2}


def build_command(bin_directory: Path, settings: dict[str, Any], source_path: Path) -> Command:
    command: list[object] = [bin_directory / "onmt_translate", "-src", source_path]
    for key, value in settings.items():
        command += [f"-{key}", value]
    return [*command, "-output", "output.txt", "-beam_size", _BEAM_SIZE]


def measure_python_call(model: Path, settings: dict[str, Any], lines: list[str]) -> list[str]:
    """Return the lines per second of one large call, and the median ms of a one-line call."""
    translator = load_translator(model, beam_size=_BEAM_SIZE, **settings)

    def measure_seconds(texts: list[str]) -> float:
        start_time = time.perf_counter()
        translator.translate_n_best(texts, log_warnings=False)
        return time.perf_counter() - start_time

    measure_seconds(lines[-_WARMUP_LINE_COUNT:])
    lines_per_second = len(lines) / measure_seconds(lines)
    single_seconds = median(measure_seconds([line]) for line in lines[:_SINGLE_CALL_COUNT])
    return [f"{lines_per_second:.0f}", f"{1000 * single_seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="source sentences, such as a test set")
    parser.add_argument("--memory", type=Path, help="adds a row with this translation memory")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command")
    arguments = parser.parse_args()
    model = arguments.model.resolve()
    lines = [line for line in TextFile(arguments.text) if line]
    variants: dict[str, dict[str, Any]] = {
        "No repair and no coverage": {"no_repair": True, "coverage_weight": 0},
        "No coverage": {"coverage_weight": 0},
        "Default": {},
    }
    if arguments.memory:
        variants["With a memory"] = {"memory": arguments.memory.resolve()}

    # These calls also fill the caches of the kernels and of the memory.
    rows = [[label, *measure_python_call(model, item, lines)] for label, item in variants.items()]
    rows.append(["OpenNMT-py 3.5.1", "", ""])

    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        examples = load_translator(model).tokenize_segments(lines)
        write_lines(directory / "text", lines)
        write_lines(directory / "tokens", [" ".join(example["src"]) for example in examples])
        commands = [
            build_command(ONMT_WR_BIN_DIRECTORY, {"model": model, **settings}, directory / "text")
            for settings in variants.values()
        ]
        peer_settings = {"model": model, **_PEER_SETTINGS}
        commands.append(build_command(install_peer("opennmt"), peer_settings, directory / "tokens"))
        runs = measure_interleaved(commands, directory, arguments.rounds)

    print("| | Python, lines per second | Python, ms for one line | Command, seconds |")
    print("|---|---|---|---|")
    for row, run in zip(rows, runs, strict=True):
        print(f"| {' | '.join(row)} | {run.wall_seconds:.1f} |")


if __name__ == "__main__":
    main()
