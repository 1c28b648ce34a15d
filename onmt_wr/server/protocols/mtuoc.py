"""The protocol of MTUOC's server, which its Trados plugin uses."""

from typing import Any

from onmt_wr.errors import UserError
from onmt_wr.server.items import translate_texts
from onmt_wr.server.parsing import ApiRequest, format_type_error, get_direction, get_string
from onmt_wr.server.protocols.fields import build_review_fields

_SYSTEM_NAME = "onmt_wr"


def _build_target_fields(text: str) -> dict[str, str]:
    """The translation has its tags in position, so clients need no tokens and no alignment."""
    return {"tgt": text, "tgt_tokens": "", "tgt_subwords": "", "alignment": ""}


async def translate_request(request: ApiRequest) -> Any:
    request_id = request.parameters.get("id")  # is returned unchanged, and is not a model id
    if not isinstance(request_id, int | str | None):
        raise UserError(format_type_error('"id"', "a string or an integer", request_id))
    text = get_string(request.parameters, "src")
    requested = get_direction(request.parameters, "srcLang", "tgtLang")
    model, direction = request.registry.select_model(requested)
    [[best, *alternatives]] = await translate_texts(model, [text], direction)
    return {
        "id": request_id,
        "system_name": _SYSTEM_NAME,
        "src": text,
        "src_tokens": "",
        "src_subwords": "",
        **_build_target_fields(best.text),
        "alternate_translations": [
            _build_target_fields(hypothesis.text) for hypothesis in alternatives
        ],
        "review": build_review_fields(best),
    }
