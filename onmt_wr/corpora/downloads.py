"""Cached downloads of the catalogue's archives."""

import hashlib
import subprocess
import sys
from pathlib import Path

from onmt_wr.errors import UserError

_DOWNLOAD_TIMEOUT_SECONDS = 60


def _matches_checksum(path: Path, checksum: str) -> bool:
    """Compare a file with a `checksum` of the form "sha256:HEX"."""
    algorithm, expected_digest = checksum.split(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected_digest


def _run_pip_download(requirement: str, wheel_directory: Path) -> None:
    print(f"Downloading {requirement}", file=sys.stderr)
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    command += ["--only-binary=:all:", "--python-version=3.12"]
    command += ["--dest", str(wheel_directory), requirement]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        last_error_line = process.stderr.strip().rpartition("\n")[2]
        raise UserError(
            f"pip could not download {requirement}: {last_error_line}\n"
            f"Download its wheel from pypi.org, and save it in {wheel_directory}"
        )


def _download_wheel(requirement: str, checksum: str, cache_directory: Path) -> Path:
    """Download a wheel with pip, which uses the user's package index. It is not installed."""
    wheel_directory = cache_directory / requirement.replace("==", "-")
    if not any(wheel_directory.glob("*.whl")):
        _run_pip_download(requirement, wheel_directory)
    wheel_path = next(wheel_directory.glob("*.whl"))
    if not _matches_checksum(wheel_path, checksum):
        raise UserError(f"{wheel_path} does not match its checksum; delete it and run again")
    return wheel_path


def _download_url(url: str, checksum: str | None, path: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    if not path.exists():
        print(f"Downloading {url}", file=sys.stderr)
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), timeout=_DOWNLOAD_TIMEOUT_SECONDS
    )
    try:
        return Path(pooch.retrieve(url, checksum, path.name, path.parent, downloader=downloader))
    except (OSError, ValueError) as error:  # A checksum mismatch is a ValueError.
        raise UserError(
            f"could not download {url}: {error}\nDownload it manually, and save it as {path}"
        ) from None


def download_file(download: dict[str, str], cache_directory: Path) -> Path:
    """Return the local path of one item of an entry's `downloads`, downloading it if necessary."""
    if "wheel" in download:
        return _download_wheel(download["wheel"], download["checksum"], cache_directory)
    url = download["url"]
    file_name = download.get("name", url.rpartition("/")[2])
    return _download_url(url, download.get("checksum"), cache_directory / file_name)
