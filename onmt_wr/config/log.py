"""Configuration of OpenNMT-py's logger, which onmt_wr also uses."""

from pathlib import Path

from onmt.utils.logging import init_logger

from onmt_wr.config.frozen import Settings


def configure_logging(settings: Settings) -> None:
    """Log to standard error, and to `log_file` if it is set."""
    log_path = settings.get("log_file")
    level = settings.get("log_file_level", "0")
    if log_path:
        Path(log_path).parent.mkdir(parents=True, exist_ok=True)
    init_logger(log_path, int(level) if level.isdigit() else level)
