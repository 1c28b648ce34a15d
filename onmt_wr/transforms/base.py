"""The base class of language-dependent transforms, and the definitions that they share."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, override

from onmt.transforms import Transform

from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, read_json
from onmt_wr.text.languages import get_base_language

SIDES = ("src", "tgt")

# Maps a side to its training lines, as the preceding transforms have left them.
type LineReader = Callable[[str], Iterable[str]]


def get_side_groups(is_shared: bool) -> list[tuple[str, ...]]:
    """Return one group of sides for each subword model or vocabulary."""
    if is_shared:
        return [SIDES]
    return [("src",), ("tgt",)]


def read_model_file(option_name: str, path: StrPath, expected_format: int) -> dict[str, Any]:
    """Read the JSON model file of a transform, and check its format version."""
    contents = read_json(path)
    file_format = contents.get("format") if isinstance(contents, dict) else None
    if file_format is None:
        raise UserError(
            f"{option_name}={path} is not a model file: it has no format version. "
            f"Correct the path, or delete the file to have the model learned again."
        )
    if file_format != expected_format:
        raise UserError(
            f"{option_name}={path} has format {file_format!r}; the supported format is "
            f"{expected_format}. If a later version wrote it, upgrade onmt_wr."
        )
    return contents


def get_language(opt: Namespace, side: str) -> str:
    """Return the language code of a side without its region or script, or "" if it is unset."""
    return get_base_language(getattr(opt, f"{side}_lang", None))


def get_direction(opt: Namespace) -> str:
    """Return the translation direction, such as "id-zh"."""
    return "-".join(get_language(opt, side) for side in SIDES)


class LanguageTransform(Transform):
    """A deterministic transform that processes each side according to its language."""

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group("Transform/Languages", conflict_handler="resolve")
        group.add("-src_lang", "--src_lang", help="Source language code, such as id.")
        group.add("-tgt_lang", "--tgt_lang", help="Target language code, such as zh.")

    @classmethod
    def get_sides(cls, opt: Namespace) -> list[str]:
        """Return the sides that this transform changes."""
        return list(SIDES)

    @override
    def _parse_opts(self) -> None:
        self.languages = {side: get_language(self.opts, side) for side in self.get_sides(self.opts)}

    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        """Apply the transform to the tokens of one side of an example."""
        raise NotImplementedError

    def restore_text(self, text: str) -> str:
        """Reverse the transform on a translation."""
        raise NotImplementedError

    @override
    def apply(self, example: dict[str, Any], *args: object, **kwargs: object) -> dict[str, Any]:
        for side in self.languages:
            if example[side] is not None:
                example[side] = self.transform_tokens(example[side], side)
        return example

    @override
    def apply_reverse(self, translated: str) -> str:
        if "tgt" not in self.languages:
            return translated
        return self.restore_text(translated)
