"""LibreTranslate's protocol."""

import json
from http import HTTPStatus
from typing import Any

from langcodes import Language
from starlette.exceptions import HTTPException

from onmt_wr.decoding.directions import Direction
from onmt_wr.errors import UserError
from onmt_wr.server.formats import translate_formatted_texts
from onmt_wr.server.parsing import ApiRequest, Parameters, check_string, get_direction, get_string
from onmt_wr.server.protocols.fields import build_review_fields, format_language_tag
from onmt_wr.text.languages import get_script

_AUTOMATIC_SOURCE = "auto"


def _format_code(code: str) -> str:
    """Return the code that LibreTranslate's clients expect, which for Chinese has a script."""
    tag = format_language_tag(code)
    return f"zh-{get_script(code)}" if tag == "zh" else tag


def _get_language_name(code: str) -> str:
    try:
        language = Language.get(code)
    except ValueError:
        return code
    return language.display_name() if language.is_valid() else code


def _get_requested_direction(parameters: Parameters) -> Direction:
    """Return the requested direction. Its source is None for "auto"."""
    requested = get_direction(parameters, "source", "target")
    if not requested.tgt_lang:
        raise UserError('"target" is required')
    if requested.src_lang == _AUTOMATIC_SOURCE:
        return requested._replace(src_lang=None)
    return requested


def _get_alternative_count(parameters: Parameters) -> int:
    value = str(parameters.get("alternatives") or 0)
    if not (value.isascii() and value.isdecimal() and len(value) < 10):
        raise UserError(f'"alternatives" must be an integer of 0 or more, but is {value!r}')
    return int(value)


async def list_languages(request: ApiRequest) -> Any:
    targets_by_code: dict[str, dict[str, None]] = {}
    for pair in request.registry.list_language_pairs():
        source, target = map(_format_code, pair)
        targets_by_code.setdefault(source, {})[target] = None
        targets_by_code.setdefault(target, {})
    return [
        {"code": code, "name": _get_language_name(code), "targets": list(targets)}
        for code, targets in targets_by_code.items()
    ]


async def translate_request(request: ApiRequest) -> Any:
    parameters = request.parameters
    is_batch = isinstance(parameters.get("q"), list)
    if is_batch:
        texts = [
            check_string(f'item {index} of "q"', text) for index, text in enumerate(parameters["q"])
        ]
    else:
        texts = [get_string(parameters, "q")]
    alternative_count = _get_alternative_count(parameters)
    requested = _get_requested_direction(parameters)
    model, direction = request.registry.select_model(requested)
    results = await translate_formatted_texts(model, texts, direction, parameters)

    # Each field has one value for each text.
    fields: dict[str, list[Any]] = {
        "translatedText": [hypotheses[0].text for hypotheses in results],
        "review": [build_review_fields(hypotheses[0]) for hypotheses in results],
    }
    if alternative_count:
        fields["alternatives"] = []
        for hypotheses in results:
            _, *alternatives = dict.fromkeys(hypothesis.text for hypothesis in hypotheses)
            fields["alternatives"].append(alternatives[:alternative_count])
    if requested.src_lang is None:
        # The language is that of the only matching model. The text is not examined.
        detection = {"language": _format_code(direction.src_lang or ""), "confidence": 0}
        fields["detectedLanguage"] = [detection] * len(texts)
    return fields if is_batch else {name: value for name, [value] in fields.items()}


async def store_suggestion(request: ApiRequest) -> Any:
    """Append a corrected translation to the JSON Lines file of its direction."""
    if request.suggestions_directory is None:
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "suggestions are disabled; start the server with --suggestions"
        )
    texts = [get_string(request.parameters, key) for key in ("q", "s")]
    if not all(text.strip() for text in texts):
        raise UserError('"q" and "s" must not be empty')
    _, direction = request.registry.select_model(_get_requested_direction(request.parameters))
    record = dict(zip(direction, texts, strict=True))
    path = request.suggestions_directory / f"{direction.src_lang}-{direction.tgt_lang}.jsonl"
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record, ensure_ascii=False) + "\n")
    return {"success": True}
