"""Selection of one of the language pairs on which a model was trained."""

from argparse import Namespace
from typing import NamedTuple

from onmt_wr import checkpoints
from onmt_wr.config.frozen import Settings
from onmt_wr.errors import UserError
from onmt_wr.text.languages import find_closest_codes
from onmt_wr.transforms.tags import LANGUAGE_TAG

_LANGUAGE_KEYS = ("src_lang", "tgt_lang")
_LANGUAGE_DEPENDENT_TRANSFORMS = {LANGUAGE_TAG, "protect"}


class AmbiguousDirectionError(UserError):
    """The settings match several directions of a multilingual checkpoint."""


class Direction(NamedTuple):
    """A language pair. None stands for an unspecified language."""

    src_lang: str | None
    tgt_lang: str | None

    def reverse_languages(self) -> "Direction":
        return Direction(src_lang=self.tgt_lang, tgt_lang=self.src_lang)

    def to_settings(self) -> dict[str, str]:
        """Return the specified languages under their option names."""
        return {key: language for key, language in self._asdict().items() if language}


def _get_default_direction(model_opt: Namespace) -> Direction:
    return Direction(getattr(model_opt, "src_lang", None), getattr(model_opt, "tgt_lang", None))


def list_trained_directions(model_opt: Namespace) -> list[Direction]:
    """Return the distinct directions of the corpora on which the model was trained."""
    default = _get_default_direction(model_opt)
    directions = []
    for corpus in checkpoints.get_extension_metadata(model_opt).get("corpora", ()):
        entry = corpus["entry"]
        direction = Direction(
            src_lang=entry.get("src_lang", default.src_lang),
            tgt_lang=entry.get("tgt_lang", default.tgt_lang),
        )
        if entry.get("weight") != 0 and direction not in directions:
            directions.append(direction)
    return directions or [default]


def _list_languages(directions: list[Direction], key: str) -> list[str]:
    """Return the distinct values of `src_lang` or `tgt_lang`, in order of first occurrence."""
    languages = dict.fromkeys(getattr(direction, key) for direction in directions)
    return [language for language in languages if language]


def filter_by_language(directions: list[Direction], key: str, language: str) -> list[Direction]:
    """Return the directions whose language under `key` is the closest match of `language`."""
    matches = find_closest_codes(language, _list_languages(directions, key))
    return [direction for direction in directions if getattr(direction, key) in matches]


def _check_language(directions: list[Direction], key: str, language: str) -> None:
    valid_languages = sorted(_list_languages(directions, key))
    if valid_languages and not filter_by_language(directions, key, language):
        raise UserError(
            f"{key}={language} is not a language of this checkpoint; "
            f"valid values: {', '.join(valid_languages)}"
        )


def _requires_trained_direction(model_opt: Namespace, directions: list[Direction]) -> bool:
    """Return whether the transforms depend on the direction, and all languages are recorded."""
    tokenization = checkpoints.get_extension_metadata(model_opt).get("tokenization") or {}
    if _LANGUAGE_DEPENDENT_TRANSFORMS.isdisjoint(tokenization.get("transforms", ())):
        return False
    return all(direction.src_lang and direction.tgt_lang for direction in directions)


def list_selectable_directions(model_opt: Namespace) -> list[Direction]:
    """Return the trained directions, or none if `tgt_lang` alone cannot select their targets."""
    directions = list_trained_directions(model_opt)
    if not all(direction.src_lang and direction.tgt_lang for direction in directions):
        return []
    tokenization = checkpoints.get_extension_metadata(model_opt).get("tokenization") or {}
    has_language_tag = LANGUAGE_TAG in tokenization.get("transforms", ())
    if not has_language_tag and len(_list_languages(directions, "tgt_lang")) > 1:
        return []
    return directions


def resolve_direction(model_opt: Namespace, settings: Settings) -> Direction:
    """Return the direction that `src_lang` and `tgt_lang` in `settings` select.

    A language that is not set defaults to that of the training run, or to the only one that is
    consistent with the other language.
    """
    requested = {key: settings[key] for key in _LANGUAGE_KEYS if key in settings}
    default = _get_default_direction(model_opt)
    directions = list_trained_directions(model_opt)

    matches = directions
    for key, language in requested.items():
        _check_language(directions, key, language)
        matches = filter_by_language(matches, key, language)

    if not _requires_trained_direction(model_opt, directions):
        # A prefix that the user supplies may select the direction of such a model.
        return Direction(
            src_lang=requested.get("src_lang") or default.src_lang,
            tgt_lang=requested.get("tgt_lang") or default.tgt_lang,
        )
    if not matches:
        requested_pair = "-".join(requested.values())
        valid_pairs = ", ".join(f"{src_lang}-{tgt_lang}" for src_lang, tgt_lang in directions)
        raise UserError(
            f"the checkpoint was not trained on {requested_pair}; valid pairs: {valid_pairs}"
        )

    for key in _LANGUAGE_KEYS:
        if key not in requested:
            default_matches = filter_by_language(matches, key, getattr(default, key) or "")
            if default_matches:
                matches = default_matches
    for key in reversed(_LANGUAGE_KEYS):
        languages = sorted(_list_languages(matches, key))
        if len(languages) > 1:
            raise AmbiguousDirectionError(
                f"{key} is required for this multilingual checkpoint; "
                f"valid values: {', '.join(languages)}"
            )
    return matches[0]
