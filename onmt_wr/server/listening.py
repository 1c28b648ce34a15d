"""The listening socket, and the HTTP server that runs the application."""

import socket

import uvicorn

from onmt_wr.errors import UserError
from onmt_wr.server.app import ServerOptions, build_app
from onmt_wr.server.registry import ModelRegistry

_KEEP_ALIVE_TIMEOUT_SECONDS = 120
_SHUTDOWN_TIMEOUT_SECONDS = 5
_MAX_HEADER_BYTES = 65_536


def open_listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, ValueError) as error:
        raise UserError(f"cannot listen on ip={host}, port={port}: {error}") from None
    # Connections inherit this. Without it, the body of a response waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_http_server(registry: ModelRegistry, options: ServerOptions) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(registry, options),
        http="h11",
        # Apertium's clients send their text in the query string, which is part of the head.
        h11_max_incomplete_event_size=options.max_request_bytes + _MAX_HEADER_BYTES,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        log_config=None,
        log_level="warning",
        access_log=False,
    )
    return uvicorn.Server(config)
