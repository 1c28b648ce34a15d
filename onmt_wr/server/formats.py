"""The "format" parameter of LibreTranslate and Apertium APy."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.documents.html import HtmlDocument
from onmt_wr.documents.passages import TranslateFunction, translate_passages
from onmt_wr.errors import UserError
from onmt_wr.server.items import translate_texts
from onmt_wr.server.model import ServedModel
from onmt_wr.server.parsing import Parameters, get_optional_string
from onmt_wr.server.texts import NBestList

# The first name of each is LibreTranslate's, and the second is APy's.
_TEXT_FORMATS = ("text", "txt")
_HTML_FORMATS = ("html", "html-noent")


async def translate_formatted_texts(
    model: ServedModel, texts: list[str], direction: Direction, parameters: Parameters
) -> list[NBestList]:
    """Return the n-best list of each text, in the format that `parameters` specifies."""
    format_name = get_optional_string(parameters, "format") or "text"
    if format_name in _TEXT_FORMATS:
        return await translate_texts(model, texts, direction)
    if format_name in _HTML_FORMATS:
        return await _run_with_translate_function(
            lambda translate: _translate_html(texts, direction, translate), model, direction
        )
    raise UserError(f"format={format_name!r} is not supported; valid values: text, html")


def _translate_html(
    texts: list[str], direction: Direction, translate: TranslateFunction
) -> list[NBestList]:
    """Return one hypothesis for each page or fragment."""
    documents = [HtmlDocument(text.encode(), '"q"') for text in texts]
    for document in documents:
        document.prepare_passages(direction.src_lang, direction.tgt_lang)
    passages = [passage for document in documents for passage in document.passages]
    passage_results = iter(translate_passages(passages, translate, language=direction.tgt_lang))

    results = []
    for document in documents:
        translations = list(islice(passage_results, len(document.passages)))
        html = document.render_translations(translations, direction.tgt_lang).decode()
        results.append([merge_hypotheses(translations, html, 0.0)])
    return results


async def _run_with_translate_function[Result](
    function: Callable[[TranslateFunction], Result], model: ServedModel, direction: Direction
) -> Result:
    """Run `function` in a new thread, with a blocking function that queues texts for `model`.

    In a shared thread pool, the blocked threads of long requests could starve short requests.
    """
    loop = asyncio.get_running_loop()
    request_ended = Future[None]()

    def translate(texts: list[str]) -> list[Hypothesis]:
        future = asyncio.run_coroutine_threadsafe(translate_texts(model, texts, direction), loop)
        request_ended.add_done_callback(lambda _: future.cancel())
        return [hypotheses[0] for hypotheses in future.result()]

    executor = ThreadPoolExecutor(max_workers=1)
    try:
        return await loop.run_in_executor(executor, function, translate)
    finally:
        request_ended.set_result(None)
        executor.shutdown(wait=False)
