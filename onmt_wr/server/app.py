"""The routes of the server, and the steps that all requests share."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from onmt.translate import ServerModelError
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from onmt_wr.errors import UserError
from onmt_wr.server.access import API_KEY_PARAMETERS, AccessPolicy
from onmt_wr.server.parsing import (
    ApiRequest,
    Parameters,
    get_first_character,
    parse_body_parameters,
    parse_query,
)
from onmt_wr.server.protocols import apertium, libretranslate, mtuoc, opennmt
from onmt_wr.server.registry import ModelNotFoundError, ModelRegistry

logger = logging.getLogger("onmt")
request_logger = logging.getLogger("onmt_wr.requests")
DEFAULT_URL_ROOT = "/translator"
DEFAULT_MAX_REQUEST_BYTES = 1_000_000
_GET = ("GET",)
_POST = ("POST",)


@dataclass(frozen=True)
class ServerOptions:
    url_root: str = DEFAULT_URL_ROOT
    max_request_bytes: int = DEFAULT_MAX_REQUEST_BYTES
    access: AccessPolicy = AccessPolicy()
    suggestions_directory: Path | None = None


class _Endpoint(NamedTuple):
    path: str
    methods: tuple[str, ...]
    handler: Callable[[ApiRequest], Awaitable[Any]]  # returns the content of a JSON response
    requires_api_key: bool = True
    changes_state: bool = False


async def _translate_in_any_protocol(request: ApiRequest) -> Any:
    """Handle /translate at the root path, where the parameters identify the protocol."""
    if "langpair" in request.parameters:
        return await apertium.translate_request(request)
    if "src" in request.parameters:
        return await mtuoc.translate_request(request)
    if get_first_character(request.body) == b"[":
        return await opennmt.translate_request(request)
    return await libretranslate.translate_request(request)


# Clients request the lists of languages without their key.
_ROOT_ENDPOINTS = (
    _Endpoint("/translate", _GET + _POST, _translate_in_any_protocol),
    _Endpoint("/languages", _GET + _POST, libretranslate.list_languages, requires_api_key=False),
    _Endpoint("/suggest", _POST, libretranslate.store_suggestion),
    _Endpoint("/listPairs", _GET, apertium.list_pairs, requires_api_key=False),
)
_OPENNMT_ENDPOINTS = (
    _Endpoint("/health", _GET, opennmt.get_health, requires_api_key=False),
    _Endpoint("/models", _GET, opennmt.list_models),
    _Endpoint("/translate", _POST, opennmt.translate_request),
    _Endpoint("/clone_model/{model_id:int}", _POST, opennmt.clone_model),
    _Endpoint(
        "/unload_model/{model_id:int}", _GET + _POST, opennmt.unload_model, changes_state=True
    ),
    _Endpoint("/to_cpu/{model_id:int}", _GET + _POST, opennmt.release_gpu, changes_state=True),
    _Endpoint("/to_gpu/{model_id:int}", _GET + _POST, opennmt.load_model, changes_state=True),
)


def _build_json_response(content: Any, status: int = HTTPStatus.OK) -> Response:
    # An error message can quote an unpaired surrogate, which becomes a JSON escape sequence.
    body = json.dumps(content, ensure_ascii=False).encode(errors="backslashreplace")
    return Response(body + b"\n", status, media_type="application/json")


def _describe_error(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message for the client. An internal error is logged."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ModelNotFoundError):
        return HTTPStatus.NOT_FOUND, str(error)
    if isinstance(error, UserError):
        return HTTPStatus.BAD_REQUEST, str(error)
    logger.error("Request failed", exc_info=error)
    if isinstance(error, ServerModelError):
        return HTTPStatus.INTERNAL_SERVER_ERROR, str(error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, "internal server error; see the server log for details"


def _build_error_response(error: Exception, parameters: Parameters) -> Response:
    status, message = _describe_error(error)
    content = opennmt.build_error_response(message)  # LibreTranslate's clients read "error" too
    if "langpair" in parameters:
        content |= apertium.build_envelope(None, status, message)
    response = _build_json_response(content, status)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


async def _handle_routing_error(_request: Request, error: Exception) -> Response:
    return _build_error_response(error, {})


async def _read_body(request: Request, max_bytes: int) -> bytes:
    too_large_error = HTTPException(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"the request exceeds max_request_bytes={max_bytes}; split it into smaller requests",
    )
    declared_size = int(request.headers.get("content-length", 0))
    if max(declared_size, len(request.scope["query_string"])) > max_bytes:
        raise too_large_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise too_large_error
    return bytes(body)


async def _cancel_on_disconnect(request: Request, awaitable: Awaitable[Any]) -> Any:
    """Return the result of `awaitable`, or cancel it if the client closes the connection first."""
    handler_task = asyncio.ensure_future(awaitable)
    # The body has been read, so the next message is the disconnection.
    disconnect_task = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([handler_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not handler_task.done():
            raise ClientDisconnect
        return handler_task.result()
    finally:
        handler_task.cancel()
        disconnect_task.cancel()


def _build_api_key_error(is_root_endpoint: bool) -> HTTPException:
    message = 'the API key is missing or wrong; send "Authorization: Bearer KEY", or api_key=KEY'
    if is_root_endpoint:
        return HTTPException(HTTPStatus.FORBIDDEN, message)  # as LibreTranslate does
    return HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})


async def _handle_request(
    endpoint: _Endpoint, registry: ModelRegistry, options: ServerOptions, request: Request
) -> Response:
    is_root_endpoint = endpoint in _ROOT_ENDPOINTS
    parameters: dict[str, Any] = {}
    try:
        if endpoint.changes_state and request.method != "POST":
            options.access.check_state_changing_get(request.headers)
        body = await _read_body(request, options.max_request_bytes)
        parameters = parse_query(request.scope["query_string"]) | request.path_params
        if is_root_endpoint:
            parameters |= parse_body_parameters(body, request.headers.get("content-type", ""))
        if endpoint.requires_api_key and not options.access.is_authorized(
            request.headers, parameters
        ):
            raise _build_api_key_error(is_root_endpoint)

        for name in API_KEY_PARAMETERS:
            parameters.pop(name, None)  # keeps the key out of the log
        logged_input = parameters if is_root_endpoint and parameters else body
        request_logger.info("%s %s %s", request.method, request.scope["path"], logged_input)
        api_request = ApiRequest(registry, parameters, body, options.suggestions_directory)
        content = await _cancel_on_disconnect(request, endpoint.handler(api_request))
        request_logger.info("%s", content)
        return _build_json_response(content)
    except ClientDisconnect:
        return Response(status_code=HTTPStatus.BAD_REQUEST)  # is not sent
    except Exception as error:
        return _build_error_response(error, parameters)


class _AccessMiddleware:
    """Checks the host and the origin of every request, including CORS preflight requests."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            self._policy.check_host(headers)
            self._policy.check_origin(headers)
        except HTTPException as error:
            await _build_error_response(error, {})(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def normalize_url_root(url_root: str) -> str:
    """Return `url_root` with a leading slash and no trailing one. The top level is ""."""
    path = url_root.strip("./")
    return f"/{path}" if path else ""


def build_app(registry: ModelRegistry, options: ServerOptions) -> Starlette:
    """Build the ASGI application. Every error is returned as a JSON object."""
    routes = []
    prefix = normalize_url_root(options.url_root)
    for path_prefix, endpoints in [("", _ROOT_ENDPOINTS), (prefix, _OPENNMT_ENDPOINTS)]:
        for endpoint in endpoints:
            handle_request = partial(_handle_request, endpoint, registry, options)
            routes.append(
                Route(path_prefix + endpoint.path, handle_request, methods=endpoint.methods)
            )

    middleware = [
        Middleware(_AccessMiddleware, policy=options.access),
        Middleware(
            CORSMiddleware,
            allow_origins=options.access.origins,
            allow_methods=_GET + _POST,
            allow_headers=["*"],
            allow_private_network=True,
        ),
    ]
    app = Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={HTTPException: _handle_routing_error},
    )
    app.router.redirect_slashes = False  # behind a proxy, the redirect would have the wrong URL
    return app
