"""Locates the commands of onmt_wr and of its peers, OpenNMT-py and Eole."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ONMT_WR_BIN_DIRECTORY = Path(sys.executable).parent

# Python statements that keep OpenNMT-py from loading onmt_wr, by marking its hook as imported.
DISABLE_PLUGIN_CODE = "import sys; sys.modules['onmt.transforms.load_onmt_wr'] = sys"

# OpenNMT-py 3.5.1 pins torch 2.2, which has no build for a later Python.
_PEER_PYTHON_VERSION = "3.12"
_PEER_REQUIREMENTS = {
    "opennmt": ["OpenNMT-py==3.5.1", "numpy<2"],
    "eole": ["eole==0.6.4", "aiohttp"],
}


@cache
def get_eole_precision(uses_amp: bool) -> dict[str, object]:
    """Return Eole's settings for the dtype that onmt_wr selects on this processor."""
    # Importing torch here would add its memory to the peak of each child process.
    code = (
        "import torch; from onmt_wr.kernels.hardware import select_compute_dtype; "
        "print(select_compute_dtype('auto', torch.device('cpu')))"
    )
    if "bfloat16" in subprocess.check_output([sys.executable, "-c", code], text=True):
        return {"compute_dtype": "bf16", "use_amp": uses_amp}
    return {"compute_dtype": "fp32", "use_amp": False}


def _find_uv() -> str:
    """Return the uv that $UV names, or else the one on $PATH or the one that make installed."""
    make_uv_directory = Path(__file__).resolve().parents[1] / ".uv" / "bin"
    search_path = os.pathsep.join([*os.get_exec_path(), str(make_uv_directory)])
    uv_name = os.environ.get("UV", "uv")
    uv_path = shutil.which(uv_name, path=search_path)
    if uv_path is None:
        sys.exit(
            f"{uv_name} was not found, and is required to install the peers. "
            "Install uv (https://docs.astral.sh/uv/), or set UV to its path."
        )
    return uv_path


def install_peer(name: str) -> Path:
    """Install a peer in a cached virtual environment, once, and return its bin directory."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    environment = cache_directory / "onmt-wr-peers" / name
    completion_marker = environment / "ready"
    if not completion_marker.exists():
        # Without --no-config, uv would apply this project's overrides of OpenNMT-py's pins.
        uv = [_find_uv(), "--quiet", "--no-config"]
        subprocess.run(
            [*uv, "venv", "--clear", "--no-project", "--python", _PEER_PYTHON_VERSION, environment],
            check=True,
        )
        # With bytecode, a peer's first start is as fast as its later ones.
        options = ["--compile-bytecode", "--python", str(environment)]
        subprocess.run([*uv, "pip", "install", *options, *_PEER_REQUIREMENTS[name]], check=True)
        completion_marker.touch()
    return environment / "bin"
