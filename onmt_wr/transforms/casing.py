"""The `truecase` and `lowercase` transforms. Both learn from training text how to restore case."""

import re
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, override

from onmt.transforms import register_transform

from onmt_wr.files import StrPath, read_json, write_json
from onmt_wr.text.languages import to_lower_case, to_upper_case
from onmt_wr.transforms.base import SIDES, LanguageTransform, LineReader, get_language

_MODEL_FORMAT = 2
# Checkpoints with a model of this format were trained on text whose markup was recased too.
_RECASED_MARKUP_FORMAT = 1

# Only quotes, a bracket or a dash may precede the letter, so that %s and <a> start no sentence.
_SENTENCE_START_PATTERN = re.compile(
    r"""(?P<prefix>(?:^|[.?!] [”’») ]{0,9})["'“‘„«(¿¡—–\- ]*)(?P<letter>[^\W\d_])"""
)
# Format specifiers and tags, with or without the spaces that `moses` inserts into them.
_MARKUP_PATTERN = re.compile(
    r"(?P<markup>% ?(?:\([\w ]{1,80}\) ?)?[-\d.$ ]{0,9}[a-zA-Z]\b"  # %s, %(name)s and %1$d
    r"|\{[^{}]{1,80}\}"
    r"|< ?/? ?[a-zA-Z][^<>]{0,400}>)"
)
_MARKUP_OR_SENTENCE_START_PATTERN = re.compile(
    f"{_MARKUP_PATTERN.pattern}|{_SENTENCE_START_PATTERN.pattern}"
)


def _learn_side_model(lines: Iterable[str], language: str) -> dict[str, object]:
    """Return the entry of one side in the model file."""
    from sacremoses import MosesTruecaser  # slow to import

    truecaser = MosesTruecaser()
    form_counts: dict[str, Counter[str]] = defaultdict(Counter)
    capitalized_start_count = 0
    lowercase_start_count = 0
    for line in lines:
        sentence_start = _SENTENCE_START_PATTERN.match(line)
        if sentence_start:
            if sentence_start["letter"].isupper():
                capitalized_start_count += 1
            else:
                lowercase_start_count += 1
        # Moses weights the occurrences. Its keys are not used, as it lowercases Turkish wrongly.
        for _, form, weight in truecaser.learn_truecase_weights(line.split(), True):
            form_counts[to_lower_case(form, language)][form] += weight
    return {
        "capitalize": capitalized_start_count > lowercase_start_count,
        "forms": {word: counts.most_common(1)[0][0] for word, counts in form_counts.items()},
    }


class CasingTransform(LanguageTransform):
    """A transform that uses the most frequent form of each word in the training text."""

    name: ClassVar[str]

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        super().add_options(parser)
        group = parser.add_argument_group(f"Transform/{cls.name}")
        group.add(
            f"-{cls.name}_langs",
            f"--{cls.name}_langs",
            nargs="+",
            help=f"Languages that {cls.name} applies to. The default is all except Chinese.",
        )
        group.add(
            f"-{cls.name}_model",
            f"--{cls.name}_model",
            help="Path of the file with the most frequent case of each word. "
            "If the file does not exist, it is learned from the training text.",
        )

    @classmethod
    @override
    def get_sides(cls, opt: Namespace) -> list[str]:
        selected_languages = getattr(opt, f"{cls.name}_langs")
        if selected_languages:
            return [side for side in SIDES if get_language(opt, side) in selected_languages]
        return [side for side in SIDES if get_language(opt, side) != "zh"]

    @classmethod
    def learn_model(cls, opt: Namespace, read_lines: LineReader, path: StrPath) -> None:
        """Learn a model for each side that this transform changes, and write them to `path`."""
        model: dict[str, object] = {"format": _MODEL_FORMAT}
        for side in cls.get_sides(opt):
            model[side] = _learn_side_model(read_lines(side), get_language(opt, side))
        write_json(path, model)

    @override
    def warm_up(self, vocabs: object = None) -> None:
        self._model = read_json(getattr(self.opts, f"{self.name}_model"))

    def _recase_tokens(self, tokens: list[str], recase: Callable[[str], str]) -> list[str]:
        """Apply `recase` to each token, except to format specifiers and tags."""
        if self._model["format"] == _RECASED_MARKUP_FORMAT:
            return [recase(token) for token in tokens]
        parts = _MARKUP_PATTERN.split(" ".join(tokens))  # markup is at the odd indices
        for index in range(0, len(parts), 2):
            parts[index] = " ".join(recase(word) for word in parts[index].split(" "))
        return "".join(parts).split()

    def _truecase_tokens(self, tokens: list[str], side: str) -> list[str]:
        forms = self._model[side]["forms"]
        language = self.languages[side]
        return self._recase_tokens(
            tokens, lambda token: forms.get(to_lower_case(token, language), token)
        )

    def _capitalize_sentence_start(self, match: re.Match[str]) -> str:
        if match["markup"]:
            return match["markup"]
        return match["prefix"] + to_upper_case(match["letter"], self.languages["tgt"])

    @override
    def restore_text(self, text: str) -> str:
        if not self._model["tgt"]["capitalize"]:
            return text
        return _MARKUP_OR_SENTENCE_START_PATTERN.sub(self._capitalize_sentence_start, text)


@register_transform(name="truecase")
class TruecaseTransform(CasingTransform):
    """Replaces each word with its most frequent form."""

    name = "truecase"

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        return self._truecase_tokens(tokens, side)


@register_transform(name="lowercase")
class LowercaseTransform(CasingTransform):
    """Lowercases the input, and truecases the translation."""

    name = "lowercase"

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        language = self.languages[side]
        return self._recase_tokens(tokens, lambda token: to_lower_case(token, language))

    @override
    def restore_text(self, text: str) -> str:
        truecased_tokens = self._truecase_tokens(text.split(), "tgt")
        return super().restore_text(" ".join(truecased_tokens))
