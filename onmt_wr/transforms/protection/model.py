"""The model of the `protect` transform, and its file format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from onmt_wr.files import StrPath, write_json
from onmt_wr.transforms.base import read_model_file
from onmt_wr.transforms.protection.access_keys import AccessKeys

_MODEL_FORMAT = 1


def _sort_by_key[T](mapping: Mapping[str, T]) -> dict[str, T]:
    return dict(sorted(mapping.items()))


@dataclass(frozen=True)
class SourceStyle:
    """The writing conventions of the source side of a corpus."""

    punctuation: dict[str, str]  # punctuation mark -> its dominant variant
    is_lowercase: bool  # whether the text has almost no capitals
    is_uppercase: bool = False  # whether most lines are in capitals

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            punctuation=data["marks"],
            is_lowercase=data["is_lower_case"],
            is_uppercase=data.get("is_upper_case", False),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys and their order are part of the model file format."""
        data = {"is_lower_case": self.is_lowercase, "marks": self.punctuation}
        if self.is_uppercase:  # omitted otherwise, because cache keys hash the file
            data["is_upper_case"] = True
        return data


@dataclass(frozen=True)
class ProtectionModel:
    """The statistics of one translation direction that determine which spans are protected.

    Attributes:
        line_count: The number of sentence pairs in the training text.
        copied_span_counts: For each span kind, the number of spans that the target side copies.
        known_characters: The characters of the source side, in both cases.
        known_words: The lowercased source words that the translation model can learn.
        rewritten_contexts: The contexts in which a number or a tag is usually not copied.
        separator_translations: The target separator for each role of a separator in a number.
        capitalizes_nouns: Whether capitals are too frequent in the source to indicate names.
        is_unspaced: Whether the source script has no spaces between words.
        lexicon: Source words with their translations.
        source_style: The conventions of the source side. None for older model files.
        accelerator_markers: The characters with which the source side marks access keys.
        key_names: The translation of each lowercased key name in a shortcut.
        access_keys: The translated access key of each label. Only fine-tuning learns these.
    """

    line_count: int
    copied_span_counts: dict[str, int]
    known_characters: set[str]
    known_words: set[str]
    rewritten_contexts: set[str]
    separator_translations: dict[str, str]
    capitalizes_nouns: bool
    is_unspaced: bool
    lexicon: dict[str, str]
    source_style: SourceStyle | None
    accelerator_markers: str = ""
    key_names: dict[str, str] = field(default_factory=dict)
    access_keys: AccessKeys = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            line_count=data["lines"],
            copied_span_counts=data["examples"],
            known_characters=set(data["characters"]),
            known_words=set(data["words"]),
            rewritten_contexts=set(data["rewritten"]),
            separator_translations=data["separators"],
            capitalizes_nouns=data["capitalises_nouns"],
            is_unspaced=data["is_unspaced"],
            lexicon=data["lexicon"],
            source_style=SourceStyle.from_json(data["style"]) if data.get("style") else None,
            accelerator_markers=data.get("accelerators", ""),
            key_names=data.get("keys", {}),
            access_keys=data.get("access_keys", {}),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys and their order are part of the model file format."""
        data = {
            "lines": self.line_count,
            "examples": _sort_by_key(self.copied_span_counts),
            "characters": sorted(self.known_characters),
            "words": sorted(self.known_words),
            "rewritten": sorted(self.rewritten_contexts),
            "separators": _sort_by_key(self.separator_translations),
            "capitalises_nouns": self.capitalizes_nouns,
            "is_unspaced": self.is_unspaced,
            "lexicon": _sort_by_key(self.lexicon),
            "style": self.source_style.to_json() if self.source_style else {},
        }
        # These are omitted if they are empty, because cache keys hash the file.
        if self.accelerator_markers:
            data["accelerators"] = self.accelerator_markers
        if self.key_names:
            data["keys"] = _sort_by_key(self.key_names)
        if self.access_keys:
            data["access_keys"] = _sort_by_key(self.access_keys)
        return data

    def merge_with(self, new_model: "ProtectionModel") -> Self:
        """Return this model, extended with a model of fine-tuning text. This is idempotent."""
        source_style = self.source_style
        if source_style and new_model.source_style:
            source_style = SourceStyle(
                punctuation=source_style.punctuation | new_model.source_style.punctuation,
                is_lowercase=source_style.is_lowercase and new_model.source_style.is_lowercase,
                is_uppercase=source_style.is_uppercase or new_model.source_style.is_uppercase,
            )
        markers = sorted(set(self.accelerator_markers + new_model.accelerator_markers))
        return replace(
            self,
            known_characters=self.known_characters | new_model.known_characters,
            known_words=self.known_words | new_model.known_words,
            rewritten_contexts=self.rewritten_contexts | new_model.rewritten_contexts,
            separator_translations=self.separator_translations | new_model.separator_translations,
            lexicon=new_model.lexicon | self.lexicon,  # existing entries have priority
            source_style=source_style,
            accelerator_markers="".join(markers),
            key_names=self.key_names | new_model.key_names,
            access_keys={**self.access_keys, **new_model.access_keys},
        )


def read_protection_models(path: StrPath) -> dict[str, ProtectionModel]:
    """Return the model of each direction in a file. In older files, the only direction is ""."""
    contents = read_model_file("protect_model", path, _MODEL_FORMAT)
    models = {contents.get("direction", ""): ProtectionModel.from_json(contents)}
    for direction, data in contents.get("others", {}).items():
        models[direction] = ProtectionModel.from_json(data)
    return models


def write_protection_models(path: StrPath, models: Mapping[str, ProtectionModel]) -> None:
    """Write the first direction's model at the top level of a file, and the rest under "others"."""
    first_direction, *other_directions = models
    contents = {
        "format": _MODEL_FORMAT,
        **models[first_direction].to_json(),
        "direction": first_direction,
        "others": {direction: models[direction].to_json() for direction in other_directions},
    }
    write_json(path, contents)
