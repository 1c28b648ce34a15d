"""Allocation of cores and GPUs to workers, and the record of a cell's environment."""

import os
import platform
import re
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from onmt_wr.cores import count_usable_cores
from onmt_wr.kernels.gpus import probe_gpus

_BYTES_PER_CELL = 6 * 2**30  # enough for a Transformer of the papers' size
_RECORDED_PACKAGES = ("onmt_wr", "OpenNMT-py", "torch", "ctranslate2", "pyonmttok", "sacrebleu")


class Gpu(NamedTuple):
    id: str  # as in CUDA_VISIBLE_DEVICES
    name: str


@dataclass(frozen=True)
class Slot:
    """The resources of one worker."""

    thread_count: int
    gpu_id: str | None = None
    gpu_name: str | None = None

    def build_environment(self) -> dict[str, str]:
        return {
            **os.environ,
            "OMP_NUM_THREADS": str(self.thread_count),
            "CUDA_VISIBLE_DEVICES": self.gpu_id or "",
        }

    def describe_hardware(self) -> dict[str, object]:
        return {"cpu": _read_cpu_name(), "threads": self.thread_count, "gpu": self.gpu_name}


def _read_cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return match[1] if match else platform.processor()


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def get_versions() -> dict[str, str]:
    versions = {name: version(name) for name in _RECORDED_PACKAGES}
    return {"python": platform.python_version(), **versions}


def _find_usable_gpus() -> list[Gpu]:
    devices = probe_gpus()
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible_ids.split(",") if visible_ids else [str(index) for index in range(len(devices))]
    gpus = []
    errors = []
    for gpu_id, (name, error) in zip(ids, devices, strict=False):
        if error:
            errors.append(error)
        else:
            gpus.append(Gpu(gpu_id, name))
    for error in dict.fromkeys(errors):
        print(f"A GPU is not used, because {error}", file=sys.stderr)
    return gpus


def allocate_slots(max_slot_count: int, job_count: int | None) -> list[Slot]:
    """Return one slot per GPU, or else per core: small models gain little from more threads."""
    core_count = count_usable_cores()
    gpus = _find_usable_gpus()
    thread_setting = os.environ.get("OMP_NUM_THREADS", "")
    requested_threads = int(thread_setting) if thread_setting.isdigit() else 0
    if not job_count and gpus:
        job_count = len(gpus)
    elif not job_count:
        jobs_by_cores = core_count // max(1, requested_threads)
        jobs_by_memory = psutil.virtual_memory().total // _BYTES_PER_CELL
        job_count = max(1, min(jobs_by_cores, jobs_by_memory))
    slot_count = min(max_slot_count, job_count)
    thread_count = requested_threads or max(1, core_count // slot_count)
    if not gpus:
        return [Slot(thread_count) for _ in range(slot_count)]
    return [Slot(thread_count, *gpus[index % len(gpus)]) for index in range(slot_count)]
