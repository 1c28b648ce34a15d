"""The protocol of Apertium's server, APy."""

from http import HTTPStatus
from typing import Any

from onmt_wr.errors import UserError
from onmt_wr.server.formats import translate_formatted_texts
from onmt_wr.server.parsing import ApiRequest, get_direction, get_string
from onmt_wr.server.protocols.fields import build_review_fields, format_language_tag


def build_envelope(
    data: Any, status: int = HTTPStatus.OK, details: str | None = None
) -> dict[str, Any]:
    return {"responseData": data, "responseDetails": details, "responseStatus": status}


async def list_pairs(request: ApiRequest) -> Any:
    pairs = dict.fromkeys(
        tuple(format_language_tag(code).replace("-", "_") for code in pair)
        for pair in request.registry.list_language_pairs()
    )
    return build_envelope(
        [{"sourceLanguage": source, "targetLanguage": target} for source, target in pairs]
    )


async def translate_request(request: ApiRequest) -> Any:
    text = get_string(request.parameters, "q")
    source, _, target = get_string(request.parameters, "langpair").partition("|")
    requested = get_direction({"source": source, "target": target}, "source", "target")
    if not all(requested):
        raise UserError('"langpair" must be two language codes, such as id|zh')
    model, direction = request.registry.select_model(requested)
    [hypotheses] = await translate_formatted_texts(model, [text], direction, request.parameters)
    best = hypotheses[0]
    return build_envelope({"translatedText": best.text, "review": build_review_fields(best)})
