"""The protocol of OpenNMT-py's server."""

import asyncio
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from onmt_wr.decoding.directions import Direction
from onmt_wr.errors import UserError
from onmt_wr.server.items import translate_items
from onmt_wr.server.model import RequestItem, ServedModel
from onmt_wr.server.parsing import (
    ApiRequest,
    format_type_error,
    get_direction,
    get_optional_string,
    get_string,
    parse_json,
)
from onmt_wr.server.protocols.fields import build_review_fields
from onmt_wr.server.registry import ModelNotFoundError

_DEFAULT_MODEL_ID = 0
_NO_TIMEOUT = -1


def _build_success_response(**fields: Any) -> dict[str, Any]:
    return {"status": "ok", **fields}


def build_error_response(message: object, **fields: Any) -> dict[str, Any]:
    return {"status": "error", "error": str(message), **fields}


def _parse_items(body: bytes) -> list[RequestItem]:
    items = parse_json(body)
    if not isinstance(items, list):
        expected = 'a list, such as [{"src": "Hello."}]'
        raise UserError(format_type_error("the request body", expected, items))
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            expected = 'an object, such as {"src": "Hello."}'
            raise UserError(format_type_error(f"item {index}", expected, item))
    return items


def _get_model_id(items: list[RequestItem]) -> int | str:
    """Return the model id of the first item. Later items may omit theirs."""
    model_id = items[0].get("id", _DEFAULT_MODEL_ID)
    if type(model_id) not in (int, str):
        raise UserError(format_type_error('item 0: "id"', "an integer", model_id))
    for index, item in enumerate(items):
        if item.get("id", model_id) != model_id:
            raise UserError(
                f"item {index} has id={item['id']!r}, but item 0 has id={model_id!r}; "
                "send a separate request for each model"
            )
    return model_id


def _validate_item(
    item: RequestItem, index: int, select_direction: Callable[[Direction], Direction]
) -> Direction:
    """Check the fields of `item`, and return its direction."""
    try:
        get_string(item, "src")
        get_optional_string(item, "ref")
        get_optional_string(item, "context")
        return select_direction(get_direction(item, "src_lang", "tgt_lang"))
    except UserError as error:
        raise UserError(f"item {index}: {error}") from None


def _get_path_model(request: ApiRequest) -> ServedModel:
    return request.registry.get_model(request.parameters["model_id"])


async def get_health(_request: ApiRequest) -> Any:
    return _build_success_response()


async def list_models(request: ApiRequest) -> Any:
    descriptions = []
    for model in request.registry.list_models():
        directions = [direction._asdict() for direction in model.directions.directions]
        descriptions.append(model.to_dict() | {"directions": directions})
    return descriptions


async def translate_request(request: ApiRequest) -> Any:
    items = _parse_items(request.body)
    if not items:
        return [[]]
    model = request.registry.get_model(_get_model_id(items))
    select_direction = cache(model.directions.select_direction)
    directions = [_validate_item(item, index, select_direction) for index, item in enumerate(items)]
    results = await translate_items(model, items, directions)

    # The results are grouped by item, and the protocol groups them by rank.
    n_best = model.config.n_best
    response: list[list[dict[str, Any]]] = [[] for _ in range(n_best)]
    for item, translations in zip(items, results, strict=True):
        for rank in range(n_best):
            hypothesis, alignment_fields = translations[rank]
            fields = {
                "src": item["src"],
                "tgt": hypothesis.text,
                "n_best": n_best,
                "pred_score": hypothesis.score,
            }
            response[rank].append(fields | alignment_fields | build_review_fields(hypothesis))
    return response


async def clone_model(request: ApiRequest) -> Any:
    body = parse_json(request.body)
    if not isinstance(body, dict):
        expected = 'an object, such as {"opt": {"beam_size": 1}}'
        raise UserError(format_type_error("the request body", expected, body))
    overrides = body.get("opt") or {}
    timeout = body.get("timeout", _NO_TIMEOUT)
    if not isinstance(overrides, dict):
        raise UserError(format_type_error('"opt"', "an object", overrides))
    if not isinstance(timeout, int | float):
        raise UserError(format_type_error('"timeout"', "a number of seconds", timeout))
    if not abs(timeout) <= threading.TIMEOUT_MAX:  # negated, so that NaN is rejected too
        raise UserError(f"timeout={timeout} is out of range; use {_NO_TIMEOUT} for no timeout")
    model_id = request.parameters["model_id"]
    try:
        clone = await asyncio.to_thread(request.registry.clone_model, model_id, overrides, timeout)
    except ModelNotFoundError as error:
        return build_error_response(error)  # with status 200, as in OpenNMT-py
    return _build_success_response(model_id=clone.model_id, load_time=clone.load_time)


async def unload_model(request: ApiRequest) -> Any:
    try:
        model = _get_path_model(request)
    except ModelNotFoundError as error:  # also with status 200
        return build_error_response(error, model_id=request.parameters["model_id"])
    await model.run_in_worker(model.unload)
    return _build_success_response(model_id=model.model_id)


async def release_gpu(request: ApiRequest) -> Any:
    model = _get_path_model(request)
    await model.run_in_worker(model.to_cpu)
    return _build_success_response(model_id=model.model_id)


async def load_model(request: ApiRequest) -> Any:
    model = _get_path_model(request)
    await model.run_in_worker(model.ensure_loaded)
    return _build_success_response(model_id=model.model_id)
