"""Checks which GPUs the installed torch can use."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import torch

_TURING_CAPABILITY = (7, 5)


class GpuStatus(NamedTuple):
    name: str  # empty if the GPU is unusable
    error: str | None


def diagnose_gpu(index: int) -> str | None:
    """Run an operation on GPU `index`. If it fails, return a message with the cause and the fix."""
    if not torch.cuda.is_available():
        return (
            f"the NVIDIA driver is too old for this torch, which needs CUDA {torch.version.cuda}. "
            "Update the driver, or install a torch for an older CUDA from pytorch.org"
        )
    try:
        torch.ones(1, device=torch.device("cuda", index)).add_(1).item()
    except RuntimeError as error:
        description = f"GPU {index} ({torch.cuda.get_device_name(index)})"
        if "no kernel image" not in str(error):
            return f"{description} failed to initialise: {str(error).splitlines()[0]}"
        # Builds for CUDA 12.6 support Maxwell to Hopper, and those for CUDA 13 Turing and later.
        predates_turing = torch.cuda.get_device_capability(index) < _TURING_CAPABILITY
        cuda_version = "12.6" if predates_turing else "12.8 or later"
        return (
            f"torch {torch.__version__} has no kernels for {description}. "
            f"Install a torch for CUDA {cuda_version} from pytorch.org"
        )
    return None


def probe_gpus() -> list[GpuStatus]:
    """Return each GPU's status. A subprocess runs the checks, so this one gets no CUDA context."""
    if torch.cuda.device_count() == 0:
        return []
    output = subprocess.check_output([sys.executable, "-m", __name__])
    return [GpuStatus(*fields) for fields in json.loads(output.splitlines()[-1])]


def diagnose_requested_gpus(process_count: int) -> list[str]:
    """Return the distinct errors of the GPUs that `process_count` processes would use."""
    if torch.distributed.is_torchelastic_launched():
        index = min(int(os.environ["LOCAL_RANK"]), torch.cuda.device_count() - 1)
        errors = [diagnose_gpu(index)]
    elif process_count == 1:
        errors = [diagnose_gpu(0)]
    else:
        errors = [status.error for status in probe_gpus()[:process_count]]
    return list(dict.fromkeys(error for error in errors if error is not None))


def _print_statuses() -> None:
    statuses = []
    for index in range(torch.cuda.device_count()):
        error = diagnose_gpu(index)
        name = torch.cuda.get_device_name(index) if error is None else ""
        statuses.append(GpuStatus(name, error))
    print(json.dumps(statuses))


if __name__ == "__main__":
    _print_statuses()
