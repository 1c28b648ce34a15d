"""Translation of a request's items: hooks, the splitting of long texts, and queueing."""

import asyncio
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import batched, islice
from typing import Any

from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.server.model import RequestItem, ServedModel
from onmt_wr.server.texts import (
    MAX_UNSPLIT_CHARACTERS,
    Layout,
    NBestList,
    Source,
    SplitText,
    Translation,
    can_split_texts,
    find_exact_result,
)

# A request item in the format of OpenNMT-py's `preprocess` and `postprocess` hooks.
# "seg" holds its segments, and "ref" their target prefixes.
type HookInput = dict[str, Any]

_ITEMS_PER_WORKER_CALL = 64


async def translate_items(
    model: ServedModel, items: list[RequestItem], directions: list[Direction]
) -> list[list[Translation]]:
    """Return the `n_best` translations of each item, in the corresponding direction."""
    has_hooks = bool(model.preprocess_opt or model.postprocess_opt)
    if model.uses_opennmt_translator and (has_hooks or not can_split_texts(model.config)):
        return await model.opennmt_batcher.process_items(items)
    if has_hooks:
        return await _translate_with_hooks(model, items, directions)

    sources = [
        Source(item["src"], direction, item.get("ref") or "", item.get("context"))
        for item, direction in zip(items, directions, strict=True)
    ]
    return [
        [Translation(hypothesis, _get_alignment_fields([hypothesis])) for hypothesis in n_best_list]
        for n_best_list in await _translate_sources(model, sources)
    ]


async def translate_texts(
    model: ServedModel, texts: list[str], direction: Direction
) -> list[NBestList]:
    """Return the n-best list of each text."""
    items = [{"src": text} for text in texts]
    results = await translate_items(model, items, [direction] * len(items))
    return [[result.hypothesis for result in item_results] for item_results in results]


def _get_alignment_fields(hypotheses: list[Hypothesis]) -> dict[str, Any]:
    alignments = [hypothesis.alignment for hypothesis in hypotheses]
    return {"align": alignments} if any(value is not None for value in alignments) else {}


async def _map_in_worker[Argument, Result](
    model: ServedModel, function: Callable[[Argument], Result], arguments: Sequence[Argument]
) -> list[Result]:
    """Apply `function` in the model's worker thread, and let batches run in between."""
    results = []
    for chunk in batched(arguments, _ITEMS_PER_WORKER_CALL):
        results += await model.run_loaded(list, map(function, chunk))
    return results


async def _translate_sources(model: ServedModel, sources: list[Source]) -> list[NBestList]:
    """Return the n-best list of each source. A long one is queued as its segments."""
    long_sources = []
    if can_split_texts(model.config) and not model.uses_opennmt_translator:
        long_sources = [source for source in sources if len(source.text) > MAX_UNSPLIT_CHARACTERS]
    if not long_sources:
        results_by_source = await _queue_distinct_sources(model, sources)
        return [results_by_source[source] for source in sources]

    def look_up_source(source: Source) -> tuple[TextTranslator, NBestList | None]:
        translator = model.get_translator(source.direction)
        return translator, find_exact_result(source, translator)

    lookups = await _map_in_worker(model, look_up_source, long_sources)
    split_texts = {}
    for source, (translator, exact_result) in zip(long_sources, lookups, strict=True):
        if exact_result is None:
            split_texts[source] = await asyncio.to_thread(SplitText, source, translator)

    queued_sources = [source for source in sources if source not in split_texts]
    for split_text in split_texts.values():
        queued_sources += split_text.segments
    results_by_source = await _queue_distinct_sources(model, queued_sources)
    for source, split_text in split_texts.items():
        merged_result = await asyncio.to_thread(split_text.merge_results, results_by_source)
        results_by_source[source] = merged_result
    return [results_by_source[source] for source in sources]


async def _queue_distinct_sources(
    model: ServedModel, sources: list[Source]
) -> dict[Source, NBestList]:
    # Sources of similar length need the fewest decoding steps for each batch.
    sorted_sources = sorted(dict.fromkeys(sources), key=lambda source: -len(source.text))
    results = await model.source_batcher.process_items(sorted_sources)
    return dict(zip(sorted_sources, results, strict=True))


async def _translate_with_hooks(
    model: ServedModel, items: list[RequestItem], directions: list[Direction]
) -> list[list[Translation]]:
    hook_inputs = await _map_in_worker(model, partial(_preprocess_item, model), items)
    sources = []
    for item, hook_input, direction in zip(items, hook_inputs, directions, strict=True):
        prefixes = iter(hook_input["ref"])  # a hook may have added segments without a "ref"
        for segment in hook_input["seg"]:
            sources.append(
                Source(segment, direction, next(prefixes, "") or "", item.get("context"))
            )

    segment_results = iter(await _translate_sources(model, sources))
    results_by_item = [
        list(islice(segment_results, len(hook_input["seg"]))) for hook_input in hook_inputs
    ]

    def postprocess_item(index: int) -> list[Translation]:
        translations = []
        for rank in range(model.config.n_best):
            hypotheses = [n_best_list[rank] for n_best_list in results_by_item[index]]
            translations.append(_join_segments(model, items[index], hook_inputs[index], hypotheses))
        return translations

    return await _map_in_worker(model, postprocess_item, range(len(items)))


def _preprocess_item(model: ServedModel, item: RequestItem) -> HookInput:
    hook_input = {key: deepcopy(value) for key, value in item.items() if key != "src"}
    hook_input["seg"] = [item["src"].strip()]
    hook_input["ref"] = [item.get("ref")]
    hook_input["src_feats"] = [None]
    hook_input["n_seg"] = 1
    return model.preprocess(hook_input) if model.preprocess_opt else hook_input


def _join_segments(
    model: ServedModel, item: RequestItem, hook_input: HookInput, hypotheses: list[Hypothesis]
) -> Translation:
    """Combine one hypothesis for each of the item's segments, and restore the outer whitespace."""
    texts = [hypothesis.text for hypothesis in hypotheses]
    if model.postprocess_opt:
        text = model.postprocess(deepcopy(hook_input) | {"seg": texts})
    else:
        text = " ".join(texts)
    layout = Layout(item["src"], can_split=False)
    text = layout.join_lines([text]) if layout.lines else item["src"] + text
    score = sum(hypothesis.score for hypothesis in hypotheses) / max(1, len(hypotheses))
    return Translation(merge_hypotheses(hypotheses, text, score), _get_alignment_fields(hypotheses))
