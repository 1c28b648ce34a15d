"""Time onmt_wr, OpenNMT-py 3.5.1 and Eole 0.6.4, one after another on this machine.

    python benchmarks/bench.py [PART...] [--workloads DIRECTORY] [--only tiny]

uv installs each peer in a Python 3.12 environment of its own (6 GB in all). Keep the machine
otherwise idle.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from commands import prepare_command_cases
from environments import (
    DISABLE_PLUGIN_CODE,
    ONMT_WR_BIN_DIRECTORY,
    get_eole_precision,
    install_peer,
)
from timing import Command, Measurement, measure_command, measure_interleaved

from onmt_wr.config.auto import SOFTMAX_SAMPLE_SIZE
from onmt_wr.evaluation.tables import Table

DEFAULT_PARTS = ["train", "fp32", "wr", "start", "translate", "commands"]
DEFAULT_WORKLOADS = ["small-lstm", "tiny", "lstm", "base"]

# The first interval, which includes the capture of CUDA graphs, is not timed.
_GPU_TRAIN_STEPS = 2000
_GPU_REPORT_INTERVAL = 1000
# The peers' default. With none, they build batches while the GPU is idle.
_GPU_DATA_WORKER_COUNT = 2
_PAPER_TRAIN_STEPS = 200_000
_OUTPUT_TOKEN_COUNT = 25

# Runs OpenNMT-py in this environment, because the torch that it pins may not support the GPU.
# cuDNN's attention is disabled: that torch does not use it, and it makes the first steps slow.
_OPENNMT_GPU_TRAINING_CODE = (
    f"{DISABLE_PLUGIN_CODE}; "
    "from functools import partial; from torch.backends import cuda; "
    "cuda.sdp_kernel = partial(cuda.sdp_kernel, enable_cudnn=False); "
    "import onmt.bin.train; onmt.bin.train.main()"
)


def _build_table(header: list[str], rows: list[list[str]]) -> Table:
    return Table("", "", header, rows)


def _build_throughput_header(peer_name: str) -> list[str]:
    return ["Tokens per second", "Ours", peer_name, "Ratio", "Our peak MiB", "Peer's peak MiB"]


def _format_throughput_row(label: str, ours: Measurement, peer: Measurement) -> list[str]:
    return [
        label,
        f"{ours.tokens_per_second:,.0f}",
        f"{peer.tokens_per_second:,.0f}",
        f"{ours.tokens_per_second / peer.tokens_per_second:.2f}",
        f"{ours.peak_memory_mib:,.0f}",
        f"{peer.peak_memory_mib:,.0f}",
    ]


def _format_speedup(ours: Measurement, peer: Measurement) -> str:
    return f"{ours.wall_seconds:.1f} ({peer.wall_seconds / ours.wall_seconds:.1f}×)"


@dataclass
class Benchmark:
    """Each public method runs one part of the benchmark, and returns its table."""

    data_directory: Path
    workload_names: Sequence[str]
    round_count: int

    def _measure(self, *commands: Command) -> list[Measurement]:
        return measure_interleaved(commands, self.data_directory, self.round_count)

    def _get_config_path(self, workload_name: str) -> Path:
        return self.data_directory / f"{workload_name}.yaml"

    def _get_eole_config_path(self, workload_name: str) -> Path:
        return self.data_directory / "eole" / f"{workload_name}.yaml"

    def _build_train_command(
        self, workload_name: str, *flags: object, bin_directory: Path = ONMT_WR_BIN_DIRECTORY
    ) -> Command:
        config_path = self._get_config_path(workload_name)
        return [bin_directory / "onmt_train", "-config", config_path, *flags]

    def _write_eole_cpu_config(self, workload_name: str, config_path: Path) -> None:
        config = workloads.read_config(self._get_eole_config_path(workload_name))
        config["training"] |= get_eole_precision(config["training"]["use_amp"])
        config["training"]["log_attention_entropy"] = False  # a diagnostic that costs time
        workloads.write_config(config_path, config)

    def compare_training_with_eole(self) -> Table:
        """Both programs use bf16 if the processor has it, and otherwise fp32."""
        eole = install_peer("eole") / "eole"
        rows = []
        for name in self.workload_names:
            with TemporaryDirectory() as directory:
                eole_config_path = Path(directory, "eole.yaml")
                self._write_eole_cpu_config(name, eole_config_path)
                exact, sampled, peer = self._measure(
                    self._build_train_command(name),
                    self._build_train_command(name, "-sampled_softmax", SOFTMAX_SAMPLE_SIZE),
                    [eole, "train", "-config", eole_config_path],
                )
            rows.append(_format_throughput_row(name, exact, peer))
            rows.append(_format_throughput_row(f"{name}, sampled_softmax", sampled, peer))
        return _build_table(_build_throughput_header("Eole"), rows)

    def compare_fp32_training(self) -> Table:
        opennmt_directory = install_peer("opennmt")
        flags = ["-model_dtype", "fp32"]
        rows = []
        for name in self.workload_names:
            ours, peer = self._measure(
                self._build_train_command(name, *flags),
                self._build_train_command(name, *flags, bin_directory=opennmt_directory),
            )
            rows.append(_format_throughput_row(f"{name}, fp32", ours, peer))
        return _build_table(_build_throughput_header("OpenNMT-py"), rows)

    def measure_wr_overhead(self) -> Table:
        script_path = Path(__file__).resolve().with_name("wr_cost.py")
        rows = []
        for name in self.workload_names:
            output = subprocess.check_output(
                [sys.executable, script_path, self._get_config_path(name)], cwd=self.data_directory
            )
            rows.append([name, *json.loads(output)])
        header = ["Time added", "wr_snp", "wr_ssr", "wr_sum", "wr_ssr's search, included"]
        return _build_table(header, rows)

    def measure_startup(self) -> Table:
        """A cold start has no cached text or kernels. PATH is empty, so no compiler is found."""
        flags = ["-train_steps", 1, "-report_every", 1, "-keep_checkpoint", 0]
        rows = []
        for name in self.workload_names:
            with TemporaryDirectory() as cache_directory:
                train = self._build_train_command(name, *flags, "-cache_dir", cache_directory)
                command = ["env", "PATH=", f"XDG_CACHE_HOME={cache_directory}", *train]
                cold_seconds = measure_command(command, self.data_directory).first_progress_seconds
                warm_seconds = measure_command(command, self.data_directory).first_progress_seconds
            rows.append([name, f"{cold_seconds:.1f}", f"{warm_seconds:.1f}"])
        return _build_table(["Seconds until the first step has ended", "Cold", "Warm"], rows)

    def _write_eole_gpu_config(self, workload_name: str, config_path: Path) -> None:
        config = workloads.read_config(self._get_eole_config_path(workload_name))
        config["report_every"] = _GPU_REPORT_INTERVAL
        config["training"] |= {
            "gpu_ranks": [0],
            "train_steps": _GPU_TRAIN_STEPS,
            "num_workers": _GPU_DATA_WORKER_COUNT,
            # On a GPU, AMP is Eole's faster setting for a Transformer, but not for an LSTM.
            "use_amp": workloads.WORKLOADS[workload_name].is_transformer,
        }
        workloads.write_config(config_path, config)

    def compare_gpu_training(self) -> Table:
        eole = install_peer("eole") / "eole"
        flags = ["-gpu_ranks", 0, "-train_steps", _GPU_TRAIN_STEPS]
        flags += ["-report_every", _GPU_REPORT_INTERVAL]
        rows = []
        for name in self.workload_names:
            opennmt_command = [sys.executable, "-c", _OPENNMT_GPU_TRAINING_CODE]
            opennmt_command += ["-config", self._get_config_path(name), *flags]
            opennmt_command += ["-model_dtype", "fp16", "-num_workers", _GPU_DATA_WORKER_COUNT]
            with TemporaryDirectory() as directory:
                eole_config_path = Path(directory, "eole.yaml")
                self._write_eole_gpu_config(name, eole_config_path)
                measurements = self._measure(
                    self._build_train_command(name, *flags, "-cuda_graphs", "true"),
                    self._build_train_command(name, *flags, "-cuda_graphs", "false"),
                    [eole, "train", "-config", eole_config_path],
                    opennmt_command,
                )
            throughputs = [f"{run.tokens_per_second:,.0f}" for run in measurements]
            hours = _PAPER_TRAIN_STEPS / measurements[0].steps_per_second / 3600
            rows.append([name, *throughputs, f"{hours:.2f}"])
        header = [
            "Tokens per second",
            "Ours",
            "Ours, without cuda_graphs",
            "Eole",
            "OpenNMT-py, fp16",
            f"Our hours for {_PAPER_TRAIN_STEPS:,} steps",
        ]
        return _build_table(header, rows)

    def compare_other_commands(self) -> Table:
        (help_run,) = self._measure([ONMT_WR_BIN_DIRECTORY / "onmt_wr", "--help"])
        rows = [["onmt_wr --help", f"{help_run.wall_seconds:.2f}", ""]]
        for pair_count in (2_000, 200_000):
            with TemporaryDirectory() as directory:
                for case in prepare_command_cases(Path(directory), pair_count):
                    commands = [case.command]
                    if case.peer_command is not None:
                        commands.append(case.peer_command)
                    runs = measure_interleaved(commands, Path(directory), self.round_count)
                    row = [case.label, *(f"{run.wall_seconds:.1f}" for run in runs)]
                    if case.peer_command is None:
                        row.append("")
                    rows.append(row)
        return _build_table(["Seconds", "Ours", "OpenNMT-py or sacreBLEU"], rows)

    def _measure_translation_row(self, workload_name: str, model_path: Path) -> list[str]:
        source_path = workloads.get_test_source_path(self._get_config_path(workload_name))
        flags = ["-model", model_path, "-src", source_path, "-beam_size", 5]
        flags += ["-min_length", _OUTPUT_TOKEN_COUNT, "-max_length", _OUTPUT_TOKEN_COUNT]
        flags += ["-max_length_ratio", 0]
        peer_command = [install_peer("opennmt") / "onmt_translate", *flags]
        command = [ONMT_WR_BIN_DIRECTORY / "onmt_translate", *flags]
        commands = [command, [*command, "-precision", "bf16"]]
        # int8 runs on CTranslate2, which supports no LSTM.
        supports_int8 = workloads.WORKLOADS[workload_name].is_transformer
        if supports_int8:
            commands.append([*command, "-precision", "int8"])
        peer, *our_runs = self._measure(peer_command, *commands)
        row = [workload_name, f"{peer.wall_seconds:.1f}"]
        row += [_format_speedup(ours, peer) for ours in our_runs]
        if not supports_int8:
            row.append("")
        return row

    def compare_translation(self) -> Table:
        """Each model is trained for one step, and forced to a fixed output length."""
        rows = []
        for name in self.workload_names:
            with TemporaryDirectory() as directory:
                flags = ["-train_steps", 1, "-save_model", Path(directory, "model")]
                measure_command(self._build_train_command(name, *flags), self.data_directory)
                rows.append(self._measure_translation_row(name, Path(directory, "model_step_1.pt")))
        return _build_table(["Seconds to translate", "OpenNMT-py", "Ours", "bf16", "int8"], rows)


PARTS: dict[str, Callable[[Benchmark], Table]] = {
    "train": Benchmark.compare_training_with_eole,
    "fp32": Benchmark.compare_fp32_training,
    "wr": Benchmark.measure_wr_overhead,
    "start": Benchmark.measure_startup,
    "translate": Benchmark.compare_translation,
    "commands": Benchmark.compare_other_commands,
    "gpu": Benchmark.compare_gpu_training,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all except gpu")
    parser.add_argument(
        "--workloads",
        type=Path,
        metavar="DIRECTORY",
        help="corpora, NAME.yaml and eole/NAME.yaml; default: synthetic text",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        default=DEFAULT_WORKLOADS,
        choices=workloads.WORKLOADS,
        help=f"workloads to run; default: {' '.join(DEFAULT_WORKLOADS)}",
    )
    parser.add_argument(
        "--rounds", type=int, default=1, help="runs of each command, whose median is reported"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with TemporaryDirectory() as temporary_directory:
        data_directory = arguments.workloads
        if data_directory is None:
            data_directory = Path(temporary_directory)
            workloads.write_workloads(data_directory)
        benchmark = Benchmark(data_directory.resolve(), arguments.only, arguments.rounds)
        for part in arguments.parts or DEFAULT_PARTS:
            print(PARTS[part](benchmark).to_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
