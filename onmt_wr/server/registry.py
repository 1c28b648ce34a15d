"""The models of a server, indexed by id."""

import threading
from dataclasses import fields
from typing import Any

from onmt_wr.config.schema import SearchConfig
from onmt_wr.decoding.directions import Direction
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.server.config import ModelEntry
from onmt_wr.server.directions import find_matching_directions, format_directions
from onmt_wr.server.model import ServedModel

MAX_CLONES = 16
# The options that a client may override in a clone. None of them may be a file path.
_CLONE_OPTIONS = {field.name for field in fields(SearchConfig)} - {"phrase_table"}
_CLONE_OPTIONS |= {
    "batch_size",
    "batch_type",
    "gpu",
    "n_best",
    "report_align",
    "seed",
    "src_lang",
    "tgt_lang",
}


class ModelNotFoundError(UserError):
    """A request specifies a model id that the server does not have."""


class ModelRegistry:
    """Creates and looks up the served models."""

    def __init__(self) -> None:
        self._models: dict[int, ServedModel] = {}
        self._clone_count = 0
        self._clone_lock = threading.Lock()

    def list_models(self) -> list[ServedModel]:
        return list(self._models.values())

    def get_model(self, model_id: Any) -> ServedModel:
        """Return the model with `model_id`, which can be any JSON value from a request."""
        if not isinstance(model_id, int | str) or model_id not in self._models:
            raise ModelNotFoundError(f"No such model '{model_id}'")  # OpenNMT-py's wording
        return self._models[model_id]

    def list_language_pairs(self) -> list[tuple[str, str]]:
        """Return the distinct directions of all models in which both languages are known."""
        pairs = []
        for model in self.list_models():
            for src_lang, tgt_lang in model.directions.directions:
                if src_lang and tgt_lang:
                    pairs.append((src_lang, tgt_lang))
        return list(dict.fromkeys(pairs))

    def select_model(self, requested: Direction) -> tuple[ServedModel, Direction]:
        """Return the model and its direction for a request that has languages and no model id.

        A model whose default direction matches is preferred, and then the first in the config.
        """
        models = self.list_models()
        if models and not any(requested):
            return models[0], models[0].directions.select_direction(requested)

        directions = [Direction(*pair) for pair in self.list_language_pairs()]
        if not directions:
            raise UserError(
                "no model records its languages; set src_lang and tgt_lang on the server"
            )
        matches = find_matching_directions(directions, requested)
        if not matches:
            raise UserError(
                f"no model translates {format_directions([requested])}; "
                f"valid directions: {format_directions(directions)}"
            )
        if len(matches) > 1:
            raise UserError(
                f"translation {format_directions([requested])} is ambiguous; "
                f"specify one of these directions: {format_directions(matches)}"
            )
        [direction] = matches
        candidates = [model for model in models if direction in model.directions.directions]
        return min(candidates, key=lambda model: model.directions.default != direction), direction

    def add_model(self, entry: ModelEntry) -> ServedModel:
        model_id = entry.model_id
        if model_id is None:
            model_id = self._find_unused_id()
        if model_id in self._models:
            raise UserError(f'duplicate model id {model_id}; give each entry a different "id"')
        model = ServedModel(dict(entry.opt), model_id, **entry.model_options)
        self._models[model_id] = model
        return model

    def clone_model(self, model_id: int, overrides: dict[str, Any], timeout: float) -> ServedModel:
        """Load a copy of a model under a new id, with `overrides` applied to its options."""
        original = self.get_model(model_id)
        raise_if_errors(
            f"option '{key}' cannot be set in a clone; set it in the server's config"
            for key in sorted(overrides.keys() - _CLONE_OPTIONS)
        )
        entry = ModelEntry(
            model_id=None,
            opt=original.user_opt | overrides | {"models": original.relative_model_paths},
            model_options=original.model_options | {"timeout": timeout, "load": True},
        )
        with self._clone_lock:
            if self._clone_count >= MAX_CLONES:
                raise UserError(f"the server already has the maximum of {MAX_CLONES} clones")
            clone = self.add_model(entry)
            self._clone_count += 1
        return clone

    def _find_unused_id(self) -> int:
        model_id = 0
        while model_id in self._models:
            model_id += 1
        return model_id
