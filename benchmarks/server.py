"""Throughput and latency of `onmt_server` and of OpenNMT-py's server, on one model.

Each request is one line of TEXT. Both servers listen on 127.0.0.1 and use a beam size of 5.
OpenNMT-py's receives and returns tokenised text, so it has less work to do.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil
from environments import DISABLE_PLUGIN_CODE

from onmt_wr.checkpoints import load_checkpoint, save_checkpoint
from onmt_wr.decoding.loading import load_translator
from onmt_wr.text.lines import TextFile

_HOST = "127.0.0.1"
_SERVER_CODE = "from onmt.bin.server import main; main()"
_OPENNMT_SERVER_CODE = f"{DISABLE_PLUGIN_CODE}; {_SERVER_CODE}"
_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.1
_WARMUP_SECONDS = 0.5
_MAX_LINE_COUNT = 1000


class Server(NamedTuple):
    port: int
    process: psutil.Process

    def get_cpu_seconds(self) -> float:
        cpu_times = self.process.cpu_times()
        return cpu_times.user + cpu_times.system


def find_free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_until_listening(process: subprocess.Popen[bytes], port: int) -> bool:
    """Return False if `process` exits, or the timeout expires, before `port` is open."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection((_HOST, port)).close()
        except OSError:
            time.sleep(_POLL_INTERVAL_SECONDS)
        else:
            return True
    return False


@contextmanager
def run_server(python_code: str, config_path: Path) -> Iterator[Server]:
    """Run a server in a subprocess."""
    port = find_free_port()
    flags = ["-m", str(config_path), "--ip", _HOST, "--port", str(port)]
    command = [sys.executable, "-c", python_code, *flags]
    log_path = config_path.with_suffix(".log")
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            if not wait_until_listening(process, port):
                log_tail = log_path.read_text()[-2000:]
                sys.exit(f"The server did not open port {port}. Its log ends:\n{log_tail}")
            yield Server(port, psutil.Process(process.pid))
        finally:
            process.terminate()


def run_client(port: int, lines: list[str], deadline: float) -> list[float]:
    """Send one request at a time until `deadline`, and return their latencies in seconds."""
    latencies = []
    with closing(HTTPConnection(_HOST, port, timeout=_TIMEOUT_SECONDS)) as connection:
        for line in cycle(lines):
            start_time = time.perf_counter()
            if start_time > deadline:
                break
            connection.request("POST", "/translator/translate", json.dumps([{"src": line}]))
            response = json.load(connection.getresponse())
            if not isinstance(response, list):
                sys.exit(f"The request for {line!r} failed: {response}")
            latencies.append(time.perf_counter() - start_time)
    return latencies


def measure_load(server: Server, lines: list[str], client_count: int, seconds: float) -> list[str]:
    """Return the cells of one table row, for the columns that follow "Clients"."""
    start_cpu_seconds = server.get_cpu_seconds()
    start_time = time.perf_counter()
    deadline = start_time + seconds
    with ThreadPoolExecutor(client_count) as executor:
        futures = []
        for client_index in range(client_count):
            client_lines = lines[client_index::client_count] or lines
            futures.append(executor.submit(run_client, server.port, client_lines, deadline))
        latencies_ms = 1000 * np.concatenate([future.result() for future in futures])
    requests_per_second = len(latencies_ms) / (time.perf_counter() - start_time)
    median_ms, percentile_95_ms = np.percentile(latencies_ms, [50, 95])
    cpu_ms = 1000 * (server.get_cpu_seconds() - start_cpu_seconds) / len(latencies_ms)
    cells = [f"{value:,.0f}" for value in (requests_per_second, median_ms, percentile_95_ms)]
    return [*cells, f"{cpu_ms:.1f}"]


def write_server_config(directory: Path, model_path: Path) -> Path:
    """Copy the model into `directory`, and write a config that both servers accept."""
    save_checkpoint(load_checkpoint(model_path), directory / "model.pt")
    model_entry = {"id": 0, "model": "model.pt", "load": True, "opt": {"beam_size": 5}}
    config_path = directory / "conf.json"
    config_path.write_text(json.dumps({"models_root": str(directory), "models": [model_entry]}))
    return config_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="source sentences, such as a dev set")
    parser.add_argument(
        "--clients", type=int, nargs="+", default=[1, 32, 200], help="numbers of concurrent clients"
    )
    parser.add_argument("--seconds", type=float, default=6, help="duration of each measurement")
    arguments = parser.parse_args()

    nonempty_lines = (line for line in TextFile(arguments.text) if line)
    raw_lines = list(islice(nonempty_lines, _MAX_LINE_COUNT))
    examples = load_translator(arguments.model).tokenize_segments(raw_lines)
    tokenized_lines = [" ".join(example["src"]) for example in examples]
    servers = [
        ("OpenNMT-py 3.5.1", _OPENNMT_SERVER_CODE, tokenized_lines),
        ("Ours", _SERVER_CODE, raw_lines),
    ]
    print(
        "| Server | Clients | Requests per second | Median ms | 95th percentile ms "
        "| Server CPU ms per request |"
    )
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as directory:
        config_path = write_server_config(Path(directory), arguments.model)
        for server_name, python_code, lines in servers:
            with run_server(python_code, config_path) as server:
                measure_load(server, lines, client_count=1, seconds=_WARMUP_SECONDS)
                for client_count in arguments.clients:
                    cells = measure_load(server, lines, client_count, arguments.seconds)
                    print(f"| {server_name} | {client_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
