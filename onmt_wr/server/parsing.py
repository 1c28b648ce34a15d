"""Parsing and validation of request bodies and parameters. Each error names its cause."""

import codecs
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from python_multipart.multipart import Field, parse_form

from onmt_wr.decoding.directions import Direction
from onmt_wr.errors import UserError
from onmt_wr.server.registry import ModelRegistry

_MAX_LANGUAGE_CODE_LENGTH = 64
_JSON_TYPE_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "a number",
    float: "a floating-point number",
    bool: "a boolean",
    type(None): "null",
}

type Parameters = Mapping[str, Any]


@dataclass(frozen=True)
class ApiRequest:
    """The input of a request handler."""

    registry: ModelRegistry
    parameters: Parameters
    body: bytes
    suggestions_directory: Path | None


def format_type_error(name: str, expected: str, value: Any) -> str:
    return f"{name} must be {expected}, but is {_JSON_TYPE_NAMES[type(value)]}"


def parse_json(body: bytes) -> Any:
    if not body.strip():
        raise UserError("the request body is empty; send JSON")
    try:
        return json.loads(body)
    except UnicodeDecodeError as error:
        raise UserError(
            f"the request body is not UTF-8: {error.reason} at byte {error.start}"
        ) from None
    except RecursionError:
        raise UserError("the JSON in the request body is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"the request body is not valid JSON: {error}") from None


def get_first_character(body: bytes) -> bytes:
    """Return the first byte after any byte-order mark and whitespace."""
    return body.removeprefix(codecs.BOM_UTF8).lstrip()[:1]


def _collect_fields(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, Any]:
    """Decode the fields of a form. The values of a repeated name become a list."""
    values_by_name: dict[str, list[str]] = {}
    for encoded_name, value in fields:
        name = encoded_name.decode(errors="replace")
        try:
            values_by_name.setdefault(name, []).append(value.decode())
        except UnicodeDecodeError as error:
            raise UserError(f'"{name}" is not UTF-8: {error.reason}') from None
    return {
        name: values[0] if len(values) == 1 else values for name, values in values_by_name.items()
    }


def parse_query(query: bytes) -> dict[str, Any]:
    """Parse a query string or a URL-encoded form."""
    return _collect_fields(parse_qsl(query, keep_blank_values=True))


def _parse_multipart_form(body: bytes, content_type: str) -> dict[str, Any]:
    fields: list[Field] = []
    try:
        parse_form({"Content-Type": content_type.encode()}, BytesIO(body), fields.append, None)
    except ValueError as error:
        raise UserError(f"the request body is not a valid multipart form: {error}") from None
    return _collect_fields((field.field_name or b"", field.value or b"") for field in fields)


def parse_body_parameters(body: bytes, content_type: str) -> dict[str, Any]:
    """Parse a JSON object or a form. An empty body and a JSON list have no parameters.

    JSON is recognized by its content, because curl labels every body as a form by default.
    """
    first_character = get_first_character(body)
    if first_character in (b"", b"["):
        return {}
    if content_type.lower().startswith("multipart/form-data"):
        return _parse_multipart_form(body, content_type)
    if first_character != b"{" and "json" not in content_type.lower():
        return parse_query(body)
    parameters = parse_json(body)
    if not isinstance(parameters, dict):
        raise UserError(format_type_error("the request body", "a JSON object", parameters))
    return parameters


def check_string(name: str, value: Any) -> str:
    """Return `value` if it is valid text. `name` identifies it in the error message."""
    if not isinstance(value, str):
        raise UserError(format_type_error(name, "a string", value))
    try:
        value.encode()
    except UnicodeError:
        raise UserError(f"{name} contains an unpaired surrogate; send valid Unicode") from None
    return value


def get_optional_string(parameters: Parameters, key: str) -> str | None:
    value = parameters.get(key)
    return None if value is None else check_string(f'"{key}"', value)


def get_string(parameters: Parameters, key: str) -> str:
    if key not in parameters:
        raise UserError(f'"{key}" is required')
    return check_string(f'"{key}"', parameters[key])


def get_direction(parameters: Parameters, source_key: str, target_key: str) -> Direction:
    """Return the requested languages. One that is missing or empty is None."""
    codes = []
    for key in (source_key, target_key):
        code = (get_optional_string(parameters, key) or "").strip()
        if len(code) > _MAX_LANGUAGE_CODE_LENGTH:
            raise UserError(f'"{key}" is not a language code: it has {len(code):,} characters')
        codes.append(code or None)
    return Direction(*codes)
