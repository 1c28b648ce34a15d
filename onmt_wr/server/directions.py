"""The directions that a model serves, and the selection of one for a request."""

import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass

from onmt_wr.config.frozen import Settings
from onmt_wr.decoding.directions import (
    AmbiguousDirectionError,
    Direction,
    filter_by_language,
    list_selectable_directions,
    resolve_direction,
)
from onmt_wr.errors import UserError
from onmt_wr.text.languages import get_script


def format_directions(directions: Iterable[Direction]) -> str:
    """Return a text such as "id to zh, from id, into en"."""
    names = []
    for src_lang, tgt_lang in directions:
        if src_lang and tgt_lang:
            names.append(f"{src_lang} to {tgt_lang}")
        else:
            names.append(f"from {src_lang}" if src_lang else f"into {tgt_lang}")
    return ", ".join(dict.fromkeys(names))


def _requests_other_script(requested_code: str, code: str) -> bool:
    """Return True for zh-TW and zh, because a model for zh writes Simplified Chinese."""
    has_subtags = re.search("[-_@]", requested_code) is not None
    scripts = {get_script(requested_code), get_script(code)} - {""}
    return has_subtags and len(scripts) > 1


def find_matching_directions(directions: list[Direction], requested: Direction) -> list[Direction]:
    """Return the directions that match the specified languages of `requested`.

    A language that no direction records cannot be checked, and matches.
    """
    matches = directions
    if requested.tgt_lang:
        matches = [
            direction
            for direction in directions
            if not _requests_other_script(requested.tgt_lang, direction.tgt_lang or "")
        ]
    for key, language in requested.to_settings().items():
        if any(getattr(direction, key) for direction in directions):
            matches = filter_by_language(matches, key, language)
    return matches


@dataclass(frozen=True)
class ServedDirections:
    """The directions of one model."""

    directions: list[Direction]
    default: Direction | None  # None if each request must select a direction

    def select_direction(self, requested: Direction) -> Direction:
        """Return the match of `requested`. The default direction decides between several."""
        matches = find_matching_directions(self.directions, requested)
        if not matches:
            raise UserError(
                f"the model does not translate {format_directions([requested])}; "
                f"valid directions: {format_directions(self.directions)}"
            )
        if self.default is not None and self.default in matches:
            return self.default
        for key in reversed(Direction._fields):
            default_language = getattr(self.default, key, None)
            if default_language and not getattr(requested, key):
                matches = filter_by_language(matches, key, default_language) or matches
        if len(matches) > 1:
            key = "tgt_lang" if len({match.tgt_lang for match in matches}) > 1 else "src_lang"
            raise UserError(
                f"{key} is required for this multilingual model; "
                f"valid directions: {format_directions(matches)}"
            )
        return matches[0]


def read_served_directions(model_opt: Namespace, settings: Settings) -> ServedDirections:
    """Return the directions of a checkpoint. The languages in `settings` select the default."""
    directions = list_selectable_directions(model_opt)
    try:
        resolved = resolve_direction(model_opt, settings)
    except AmbiguousDirectionError:
        # These options belong to one direction.
        if settings.get("glossary") or settings.get("reverse_model"):
            raise
        return ServedDirections(directions, default=None)

    # The user's codes take precedence, because they can add a script to the checkpoint's codes.
    default = Direction(*(settings.get(key) or code for key, code in resolved._asdict().items()))
    other_directions = [direction for direction in directions if direction != resolved]
    return ServedDirections([default, *other_directions], default)
