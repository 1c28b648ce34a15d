"""The limit on the uncompressed size of archives and zip-based formats."""

from pathlib import Path

MAX_COMPRESSION_RATIO = 200  # the ratio is 3 to 10 for text, and up to 40 for XML
_BASE_LIMIT_BYTES = 32 * 2**20


def get_max_uncompressed_bytes(archive_path: Path) -> int:
    """Return the number of bytes that the archive may expand to."""
    return compute_max_uncompressed_bytes(archive_path.stat().st_size)


def compute_max_uncompressed_bytes(compressed_bytes: int) -> int:
    return _BASE_LIMIT_BYTES + MAX_COMPRESSION_RATIO * compressed_bytes
