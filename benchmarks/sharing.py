"""Speed of training, translation and the server on a machine that other processes use too.

Each is run with the defaults and with three manual settings. The processes start once, and are
paused and continued in turn, so that a drift in the machine's speed affects all settings equally.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from server import measure_load, run_server, write_server_config

from onmt_wr.cores import count_usable_cores
from onmt_wr.files import get_bundled_path
from onmt_wr.text.lines import TextFile

type RateFunction = Callable[[float], float]  # measures for the given seconds

_NO_ADAPTATION_CODE = "import onmt_wr.kernels.contention as c; c._libc = None"
_SETTING_CODE = {
    "Default": "pass",
    "Spinning": _NO_ADAPTATION_CODE,
    "OMP_WAIT_POLICY=passive": (
        f"import os; os.environ['OMP_WAIT_POLICY'] = 'passive'; {_NO_ADAPTATION_CODE}"
    ),
    "One thread fewer": f"import os; os.environ['OMP_NUM_THREADS'] = '{count_usable_cores() - 1}'",
}
_TRAINING_CODE = "import onmt.bin.train as command; command.main()"
_SERVER_CODE = "import onmt.bin.server as command; command.main()"
_TRANSLATION_CODE = """
import sys
from onmt_wr.decoding.loading import load_translator
translator = load_translator(sys.argv[1])
while True:
    translator.translate_n_best(sys.argv[2:], log_warnings=False)
    print("Translated", len(sys.argv[2:]), flush=True)
"""
_WORK_PATTERN = re.compile(r"(?:Translated |Step .*bsz: *\d+/ *)(?P<amount>\d+)")
_TRANSLATED_LINE_COUNT = 64
_IDLE_ROUND_COUNT = 3


class Workload:
    """A process that logs each unit of its work, and is paused except while it is measured."""

    def __init__(self, stack: ExitStack, code: str, *arguments: object) -> None:
        command = [sys.executable, "-c", code, *map(str, arguments)]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        stack.callback(self.process.kill)
        self.output_lines: list[str] = []
        self.events: list[tuple[float, int]] = []  # the time and the amount of each unit
        threading.Thread(target=self._read_output, daemon=True).start()
        while len(self.events) < 2:
            if self.process.poll() is not None:
                sys.exit("".join(self.output_lines[-20:]))
            time.sleep(0.05)
        self.process.send_signal(signal.SIGSTOP)

    def _read_output(self) -> None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            self.output_lines.append(line)
            if match := _WORK_PATTERN.search(line):
                self.events.append((time.perf_counter(), int(match["amount"])))


def measure_workloads(workloads: Sequence[Workload], seconds: float) -> float:
    """Run the workloads together, and return the sum of their rates over whole units."""
    for workload in workloads:
        workload.events.clear()
        workload.process.send_signal(signal.SIGCONT)
    time.sleep(seconds)
    while any(len(workload.events) < 2 for workload in workloads):
        time.sleep(0.05)
    rate = 0.0
    for workload in workloads:
        workload.process.send_signal(signal.SIGSTOP)
        (start_time, _), *events = workload.events
        rate += sum(amount for _, amount in events) / (events[-1][0] - start_time)
    return rate


@contextmanager
def occupy_one_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def print_row(label: str, functions: Sequence[RateFunction], seconds: float, rounds: int) -> None:
    """Print each setting's rate, and the ratio of the first to the best of the others."""
    rates_by_round = [[measure(seconds / rounds) for measure in functions] for _ in range(rounds)]
    rates = [mean(setting_rates) for setting_rates in zip(*rates_by_round, strict=True)]
    cells = [f"{rate:,.0f}" for rate in rates]
    print(f"| {label} | {' | '.join(cells)} | {rates[0] / max(rates[1:]):.0%} |", flush=True)


def print_idle_and_busy(label: str, functions: Sequence[RateFunction], seconds: float) -> None:
    print_row(f"{label}, idle", functions, seconds, _IDLE_ROUND_COUNT)
    with occupy_one_core():
        print_row(f"{label}, one core busy", functions, seconds, rounds=1)


def benchmark_training(arguments: argparse.Namespace, directory: Path) -> None:
    flags = ["-config", get_bundled_path("recipes") / "best.yaml", "-corpus", arguments.corpus]
    flags += ["-seed", 1, "-report_every", 1]
    flags += ["-src_lang", arguments.src_lang, "-tgt_lang", arguments.tgt_lang]
    flags += ["-auto_gpu", "false", "-cache_dir", directory / "cache"]
    flags += ["-transforms", "protect", "lossless", "filtertoolong"]  # no pause for alignment
    with ExitStack() as stack:
        pairs = []
        for index, code in enumerate(_SETTING_CODE.values()):
            start = partial(Workload, stack, f"{code}\n{_TRAINING_CODE}", *flags, "-save_model")
            pairs.append([start(directory / f"{index}-{copy}/model") for copy in (1, 2)])
        label = "Training, tokens per second"
        singles = [partial(measure_workloads, pair[:1]) for pair in pairs]
        print_idle_and_busy(label, singles, arguments.seconds)
        doubles = [partial(measure_workloads, pair) for pair in pairs]
        print_row(f"{label}, two at once", doubles, arguments.seconds, rounds=1)


def benchmark_translation(arguments: argparse.Namespace, lines: list[str]) -> None:
    with ExitStack() as stack:
        functions = []
        for code in _SETTING_CODE.values():
            workload = Workload(stack, f"{code}\n{_TRANSLATION_CODE}", arguments.model, *lines)
            functions.append(partial(measure_workloads, [workload]))
        print_idle_and_busy("Translation, lines per second", functions, arguments.seconds)


def benchmark_server(arguments: argparse.Namespace, lines: list[str], directory: Path) -> None:
    def measure_server(server: object, seconds: float) -> float:
        requests_per_second, *_ = measure_load(server, lines, client_count=32, seconds=seconds)
        return float(requests_per_second.replace(",", ""))

    config_path = write_server_config(directory, arguments.model)
    with ExitStack() as stack:
        functions = []
        for code in _SETTING_CODE.values():
            server = stack.enter_context(run_server(f"{code}\n{_SERVER_CODE}", config_path))
            measure_server(server, seconds=0.5)
            functions.append(partial(measure_server, server))
        print_idle_and_busy("Server, 32 clients, requests per second", functions, arguments.seconds)


def main() -> None:
    parts = ["training", "translation", "server"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a corpus directory with a dev set")
    parser.add_argument("src_lang")
    parser.add_argument("tgt_lang")
    parser.add_argument("model", type=Path, help="a model from the same source language")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=6, help="duration of each measurement")
    arguments = parser.parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)
    dev_file = TextFile(arguments.corpus / f"dev.{arguments.src_lang}")
    lines = list(islice(dev_file, _TRANSLATED_LINE_COUNT))

    print(f"| | {' | '.join(_SETTING_CODE)} | Default / best other |")
    print("|---" * (len(_SETTING_CODE) + 2) + "|")
    with TemporaryDirectory() as directory:
        if "training" in arguments.only:
            benchmark_training(arguments, Path(directory))
        if "translation" in arguments.only:
            benchmark_translation(arguments, lines)
        if "server" in arguments.only:
            benchmark_server(arguments, lines, Path(directory))


if __name__ == "__main__":
    main()
