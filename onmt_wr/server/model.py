"""One served model. OpenNMT-py's base class provides the hooks, tokenizers and unload timer."""

import asyncio
import logging
import os
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any

import torch
from onmt.translate.translation_server import ServerModel

from onmt_wr import checkpoints
from onmt_wr.config.translation import DecodingConfig, build_decoding_config
from onmt_wr.decoding.ct2 import CT2Engine
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.lengths import DEFAULT_LENGTH_RATIO, OPENNMT_MAX_LENGTH
from onmt_wr.decoding.loading import build_translator
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.errors import raise_if_errors
from onmt_wr.server.batching import RequestBatcher
from onmt_wr.server.directions import read_served_directions
from onmt_wr.server.texts import (
    NBestList,
    Source,
    Translation,
    translate_by_line,
    translate_sources,
)

logger = logging.getLogger("onmt")
_FEATURE_OPTIONS = ("n_src_feats", "src_feats_defaults")
# These apply only to the model's default direction.
_DIRECTION_OPTIONS = ("glossary", "reverse_model", "reverse_weight")

# One element of a request: "src", and optionally "id", "ref" and fields for the hooks.
type RequestItem = dict[str, Any]


class ServedModel(ServerModel):
    """Translates with a `TextTranslator` if possible, and otherwise with the base class.

    After construction, one worker thread does all loading, unloading and decoding, in FIFO order.
    Coroutines reach it through `run_in_worker` and the batchers.
    """

    translator: Any  # exists only while the model is loaded

    def __init__(self, opt: dict[str, Any], model_id: int, **model_options: Any) -> None:
        """`opt` holds options of `onmt_translate`, and `model_options` those of `ServerModel`."""
        self.model_options = model_options
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._translators_by_direction: dict[Direction, TextTranslator] = {}
        self.source_batcher = RequestBatcher[Source, NBestList](
            partial(self.run_loaded, self._translate_sources), lambda source: len(source.text)
        )
        self.opennmt_batcher = RequestBatcher[RequestItem, list[Translation]](
            partial(self.run_loaded, self._run_opennmt_translator), lambda item: len(item["src"])
        )
        # The base class calls `parse_opt` before it sets this attribute.
        self.features_opt = model_options.get("features_opt")
        super().__init__(opt, model_id, **model_options)
        if not self.loaded:
            self._read_checkpoint_metadata()

    def parse_opt(self, opt: dict[str, Any]) -> Namespace:
        """Set `self.config` from `opt`, and return the equivalent options for OpenNMT-py."""
        self.relative_model_paths = opt["models"]
        # In place, because the base class reports `opt` with the resolved paths in /models.
        opt["models"] = [os.path.join(self.model_root, path) for path in opt["models"]]
        raise_if_errors(
            f"model {path} does not exist" for path in opt["models"] if not os.path.exists(path)
        )

        settings = {}
        if self.features_opt:
            settings = {key: self.features_opt[key] for key in _FEATURE_OPTIONS}
        settings.update(opt)
        if opt.get("reverse_model"):
            settings["reverse_model"] = os.path.join(self.model_root, opt["reverse_model"])
        self.config = build_decoding_config(**settings)

        opennmt_opt = self.config.to_namespace()
        opennmt_opt.cuda = opennmt_opt.gpu >= 0
        if not opennmt_opt.max_length:
            opennmt_opt.max_length = OPENNMT_MAX_LENGTH
        if opennmt_opt.max_length_ratio is None:
            opennmt_opt.max_length_ratio = DEFAULT_LENGTH_RATIO
        return opennmt_opt

    def load(self, preload: bool = False) -> None:
        start_time = time.monotonic()
        self._read_checkpoint_metadata()  # the file may have been replaced since the last load
        try:
            if self.uses_opennmt_translator:
                super().load(preload)
            else:
                self._checkpoint_time = self._get_checkpoint_time()
                direction = self.directions.directions[0]
                engine = self._load_ct2_engine() if self.ct2_model else None
                self.translator = build_translator(self._build_config(direction), engine)
                self._translators_by_direction = {direction: self.translator}
        finally:
            self.loading_lock.set()
        self.load_time = time.monotonic() - start_time

    def ensure_loaded(self) -> None:
        if not self.loaded:
            self.load()

    def unload(self) -> None:
        """Free the model's memory. The next request loads it again."""
        self.stop_unload_timer()
        if self.loaded:
            del self.translator
        self._translators_by_direction = {}
        if self.opt.cuda:
            torch.cuda.empty_cache()

    def to_cpu(self) -> None:
        """Unload the model if it is on a GPU."""
        if self.opt.cuda:
            self.unload()

    def to_gpu(self) -> None:
        """Do nothing, because a loaded model is always on its device."""

    def do_timeout(self) -> None:
        self._worker.submit(super().do_timeout)

    def close(self) -> None:
        """Wait for the running batch, and stop the threads that would keep the process alive."""
        self._worker.shutdown(cancel_futures=True)
        self.stop_unload_timer()

    async def run_in_worker[Result](self, function: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._worker.submit(function))

    async def run_loaded[Argument, Result](
        self, function: Callable[[Argument], Result], argument: Argument
    ) -> Result:
        """Call `function` in the worker thread with the model loaded, and restart its timer."""

        def call_function() -> Result:
            self.stop_unload_timer()
            try:
                self.ensure_loaded()
                return function(argument)
            finally:
                self.reset_unload_timer()

        return await self.run_in_worker(call_function)

    def get_translator(self, direction: Direction) -> TextTranslator:
        """Return the translator of `direction`. All directions share the loaded parameters."""
        is_built = direction in self._translators_by_direction
        if not is_built and self._get_checkpoint_time() != self._checkpoint_time:
            self.load()  # the new file's tokenization may not match the loaded parameters
        if direction not in self._translators_by_direction:
            translator = build_translator(self._build_config(direction), self.translator.engine)
            self._translators_by_direction[direction] = translator
        return self._translators_by_direction[direction]

    def _get_checkpoint_time(self) -> float:
        return os.path.getmtime(self.config.models[0])

    def _build_config(self, direction: Direction) -> DecodingConfig:
        if direction == self.directions.default:
            return self.config
        settings = self.config.request.command_settings
        for key in _DIRECTION_OPTIONS:
            settings.pop(key, None)
        return build_decoding_config(**settings | direction.to_settings())

    def _read_checkpoint_metadata(self) -> None:
        """Set `directions` and `uses_opennmt_translator`, without loading the parameters."""
        try:
            model_opt = checkpoints.load_checkpoint(self.config.models[0], memory_map=True)["opt"]
        except checkpoints.UnreadableCheckpointError:
            if not self.ct2_model:
                raise
            model_opt = Namespace()  # OpenNMT-py never reads the checkpoint of an export
        self.directions = read_served_directions(model_opt, self.config.request.command_settings)
        self.uses_opennmt_translator = self._requires_opennmt_translator(model_opt)

    def _requires_opennmt_translator(self, model_opt: Namespace) -> bool:
        """Return whether the model must run in the base class.

        This applies to a language model, and to an entry with a tokenizer, source features or an
        export whose checkpoint provides no tokenization.
        """
        if getattr(model_opt, "model_task", "seq2seq") != "seq2seq":
            return True
        tokenization = checkpoints.get_extension_metadata(model_opt).get("tokenization") or {}
        if self.config.no_transforms or not tokenization.get("transforms"):
            return bool(self.tokenizers_opt or self.features_opt or self.ct2_model)
        if self.tokenizers_opt:
            logger.warning(
                '"tokenizer" of model %s is ignored: the checkpoint stores its tokenization. '
                'To use "tokenizer" instead, add "no_transforms": true to "opt".',
                self.model_id,
            )
        return False

    def _load_ct2_engine(self) -> CT2Engine:
        import ctranslate2

        device_options = {}
        if self.opt.cuda:
            device_options = {"device": "cuda", "device_index": self.config.gpu}
        translator_options = device_options | self.ct2_translator_args
        translator = ctranslate2.Translator(self.ct2_model, **translator_options)
        return CT2Engine(translator, self.config, **self.ct2_translate_batch_args)

    def _translate_sources(self, sources: list[Source]) -> list[NBestList]:
        if self.uses_opennmt_translator:
            return translate_by_line(sources, self._translate_lines_with_opennmt, self.config)
        results_by_source: dict[Source, NBestList] = {}
        distinct_sources = dict.fromkeys(sources)
        for direction in dict.fromkeys(source.direction for source in sources):
            group = [source for source in distinct_sources if source.direction == direction]
            results = translate_sources(group, self.get_translator(direction), self.config)
            results_by_source.update(zip(group, results, strict=True))
        return [results_by_source[source] for source in sources]

    def _translate_lines_with_opennmt(
        self, lines: list[str], _prefixes: list[str] | None
    ) -> list[NBestList]:
        results = self._run_opennmt_translator([{"src": line} for line in lines])
        return [[result.hypothesis for result in line_results] for line_results in results]

    def _run_opennmt_translator(self, items: list[RequestItem]) -> list[list[Translation]]:
        texts, scores, n_best, _, alignments, alignment_scores = self.run(items)
        results = []
        for index, text in enumerate(texts):
            alignment_fields = {}
            if alignments[index] and alignments[index][0] is not None:
                alignment_fields["align"] = alignments[index]
                alignment_fields["align_score"] = alignment_scores[index]
            results.append(Translation(Hypothesis(text, scores[index]), alignment_fields))
        return [list(item_results) for item_results in batched(results, n_best)]
