"""The `onmt_server` command."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Sequence
from logging.handlers import RotatingFileHandler
from pathlib import Path

from onmt_wr.commands.arguments import make_bounded_number_type
from onmt_wr.config.log import configure_logging
from onmt_wr.config.parsing import parse_arguments
from onmt_wr.errors import UserError, exit_on_user_error, raise_if_errors
from onmt_wr.files import find_overwritten_inputs
from onmt_wr.server.access import AccessPolicy, build_access_policy, is_loopback
from onmt_wr.server.app import (
    DEFAULT_MAX_REQUEST_BYTES,
    DEFAULT_URL_ROOT,
    ServerOptions,
    normalize_url_root,
    request_logger,
)
from onmt_wr.server.config import ModelEntry, parse_model_entry, read_model_entries
from onmt_wr.server.listening import build_http_server, open_listening_socket
from onmt_wr.server.log_files import check_log_files
from onmt_wr.server.registry import ModelRegistry

logger = logging.getLogger("onmt")
_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
_API_KEY_VARIABLE = "ONMT_SERVER_API_KEY"
_REQUEST_LOG_PATH = "debug_requests.log"
_SINGLE_DASH_OF_LONG_FLAG = re.compile(r"^-(?=[a-z]\w+(=|$))")


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Serve translations over HTTP.",
        epilog="With a checkpoint, the decoding options of onmt_translate are also accepted.",
    )
    parser.add_argument(
        "--model_config",
        "--model",
        "-m",
        default="./available_models/conf.json",
        metavar="PATH",
        help="A checkpoint (.pt), or a JSON config that lists models.",
    )
    parser.add_argument(
        "--ip",
        default=_DEFAULT_HOST,
        help="The address to listen on. 0.0.0.0 accepts connections from other machines.",
    )
    parser.add_argument(
        "--port",
        type=make_bounded_number_type(0),
        default=_DEFAULT_PORT,
        help="The port to listen on. 0 selects a free port.",
    )
    parser.add_argument(
        "--url_root", default=DEFAULT_URL_ROOT, help="The path prefix of OpenNMT-py's routes."
    )
    parser.add_argument(
        "--max_request_bytes",
        type=make_bounded_number_type(1),
        default=DEFAULT_MAX_REQUEST_BYTES,
        help="The maximum size of a request body. A larger request gets status 413.",
    )
    parser.add_argument(
        "--allowed_hosts",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="Other names by which clients reach the server, such as that of a reverse proxy.",
    )
    parser.add_argument(
        "--allowed_origins",
        nargs="+",
        action="extend",
        default=[],
        metavar="ORIGIN",
        help="The origins of web pages that may call the server, such as https://cat.example.org.",
    )
    parser.add_argument(
        "--api_key",
        metavar="KEY",
        help=f"Require this key from clients. The default is the variable {_API_KEY_VARIABLE}.",
    )
    parser.add_argument(
        "--suggestions",
        type=Path,
        metavar="DIRECTORY",
        help="Store the corrections that clients send to /suggest in this directory.",
    )
    parser.add_argument(
        "--debug",
        "-d",
        action="store_true",
        help=f"Log all requests and responses to {_REQUEST_LOG_PATH}.",
    )
    return parser


def _normalize_arguments(arguments: list[str]) -> list[str]:
    """Give long flags two dashes, and treat a leading positional argument as `--model`.

    argparse would otherwise parse -max_length as -m with the value ax_length.
    """
    normalized = [_SINGLE_DASH_OF_LONG_FLAG.sub("--", argument) for argument in arguments]
    if normalized and not normalized[0].startswith("-"):
        normalized.insert(0, "--model")
    return normalized


def _create_registry(entries: list[ModelEntry]) -> ModelRegistry:
    registry = ModelRegistry()
    for entry in entries:
        registry.add_model(entry)
    return registry


def _load_checkpoint_registry(
    path: str, decoding_flags: list[str], request_log_path: str | None
) -> ModelRegistry:
    # `parse_arguments` consumes these two flags, and does not receive the checkpoint's path.
    file_parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    file_parser.add_argument("--config")
    file_parser.add_argument("--save_config")
    file_flags, _ = file_parser.parse_known_args(decoding_flags)
    if file_flags.save_config:
        raise_if_errors(find_overwritten_inputs(file_flags.save_config, [path]))

    request = parse_arguments("translate", decoding_flags)
    raise_if_errors(request.errors)
    entry = parse_model_entry(
        {"model": path, "opt": request.command_settings, "load": True}, models_root=""
    )
    config_paths = [file_flags.config] if file_flags.config else []
    check_log_files([entry], config_paths, request_log_path)
    return _create_registry([entry])


def _load_config_registry(path: str, request_log_path: str | None) -> ModelRegistry:
    try:
        entries = read_model_entries(path)
        check_log_files(entries, [path], request_log_path)
        return _create_registry(entries)
    except (UserError, ValueError, TypeError, ImportError, AttributeError) as error:
        # OpenNMT-py reports invalid entries and missing hooks with built-in exception types.
        raise UserError(f"{path}: {error}") from None


def load_registry(path: str, decoding_flags: list[str], debug: bool = False) -> ModelRegistry:
    """Create the models for `path`, which is a checkpoint or a JSON config.

    With `debug`, the request log is also checked against the input files.
    """
    if not os.path.isfile(path):
        raise UserError(f"{path} is not a file; set -model to a checkpoint or a JSON config")
    request_log_path = _REQUEST_LOG_PATH if debug else None
    if path.endswith(".pt"):
        return _load_checkpoint_registry(path, decoding_flags, request_log_path)
    if decoding_flags:
        raise UserError(
            f'unknown option {decoding_flags[0]}; with a config, put decoding options under "opt"'
        )
    return _load_config_registry(path, request_log_path)


def _configure_request_logging(debug: bool) -> None:
    request_logger.propagate = False
    request_logger.setLevel(logging.INFO if debug else logging.WARNING)
    if debug:
        handler = RotatingFileHandler(
            _REQUEST_LOG_PATH, maxBytes=1_000_000, backupCount=10, encoding="utf-8"
        )
        handler.setFormatter(logging.Formatter("[%(asctime)s %(levelname)s] %(message)s"))
        request_logger.addHandler(handler)


def _build_access_policy(
    host: str, allowed_hosts: Sequence[str], allowed_origins: Sequence[str], api_key: str | None
) -> AccessPolicy:
    if api_key is None:
        api_key = os.environ.get(_API_KEY_VARIABLE)
    policy = build_access_policy(host, allowed_hosts, allowed_origins, api_key)
    if api_key is None and not is_loopback(host):
        logger.warning("Anyone who can reach ip=%s can use the server; set --api_key.", host)
    return policy


def _run_server(
    registry: ModelRegistry, options: ServerOptions, host: str, port: int, debug: bool
) -> None:
    _configure_request_logging(debug)
    if options.suggestions_directory is not None:
        options.suggestions_directory.mkdir(parents=True, exist_ok=True)
    try:
        with open_listening_socket(host, port) as listener:
            url_host = f"[{host}]" if ":" in host else host
            url = f"http://{url_host}:{listener.getsockname()[1]}"
            logger.info("CAT tools connect to %s", url)
            logger.info("Listening at %s%s/translate", url, normalize_url_root(options.url_root))
            build_http_server(registry, options).run([listener])
    finally:
        for model in registry.list_models():
            model.close()


def start(
    config_file: str,
    url_root: str = DEFAULT_URL_ROOT,
    host: str = _DEFAULT_HOST,
    port: int = _DEFAULT_PORT,
    debug: bool = False,
    *,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    api_key: str | None = None,
) -> None:
    """Run the server until it is interrupted. Replaces `onmt.bin.server.start`."""
    access = _build_access_policy(host, allowed_hosts, allowed_origins, api_key)
    registry = load_registry(str(config_file), [], debug)
    _run_server(registry, ServerOptions(url_root, access=access), host, int(port), debug)


def main() -> None:
    configure_logging({})
    arguments, decoding_flags = get_parser().parse_known_args(_normalize_arguments(sys.argv[1:]))
    with exit_on_user_error():
        access = _build_access_policy(
            arguments.ip, arguments.allowed_hosts, arguments.allowed_origins, arguments.api_key
        )
        options = ServerOptions(
            arguments.url_root, arguments.max_request_bytes, access, arguments.suggestions
        )
        registry = load_registry(arguments.model_config, decoding_flags, arguments.debug)
        _run_server(registry, options, arguments.ip, arguments.port, arguments.debug)
