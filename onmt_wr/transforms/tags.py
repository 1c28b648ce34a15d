"""Transforms that prepend a tag to the source: the target language, or the origin of the text."""

import re
from argparse import Namespace
from typing import override

from onmt.transforms import register_transform

from onmt_wr.transforms.atoms import atom_token
from onmt_wr.transforms.base import LanguageTransform

LANGUAGE_TAG = "language_tag"
SYNTHETIC_TAG = "synthetic_tag"


class TagTransform(LanguageTransform):
    """Prepends one special token to each source that is not empty."""

    @classmethod
    def get_tag_token(cls, opt: Namespace) -> str:
        raise NotImplementedError

    @classmethod
    @override
    def get_sides(cls, opt: Namespace) -> list[str]:
        return ["src"]

    @classmethod
    @override
    def get_specials(cls, opts: Namespace) -> tuple[list[str], list[str]]:
        return [cls.get_tag_token(opts)], []

    @override
    def warm_up(self, vocabs: object = None) -> None:
        self._tag_token = self.get_tag_token(self.opts)

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        if not tokens:
            return tokens
        return [self._tag_token, *tokens]


@register_transform(name=LANGUAGE_TAG)
class LanguageTagTransform(TagTransform):
    """Tags the source with the target language (Johnson et al. 2017)."""

    @classmethod
    @override
    def get_tag_token(cls, opt: Namespace) -> str:
        language = re.sub("[^a-z0-9]", "_", (opt.tgt_lang or "").lower())
        return atom_token(f"to_{language}")


@register_transform(name=SYNTHETIC_TAG)
class SyntheticTagTransform(TagTransform):
    """Tags a source that is machine-translated (Caswell et al. 2019)."""

    @classmethod
    @override
    def get_tag_token(cls, opt: Namespace) -> str:
        return atom_token("synthetic")
