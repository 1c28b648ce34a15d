"""The `jieba` and `hanzi` transforms, which segment Chinese into words or characters."""

import re
from argparse import Namespace
from typing import override

from onmt.transforms import register_transform

from onmt_wr.text.chinese_segmentation import segment_han_text
from onmt_wr.text.languages import HAN_CHARACTER_RANGES
from onmt_wr.transforms.base import SIDES, LanguageTransform, get_language

# CJK and full-width punctuation, except ｟ and ｠, which delimit OpenNMT-py's placeholders.
_PUNCTUATION_RANGES = "\u3001-\u301f\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff5e"
_CHINESE_RUN_PATTERN = re.compile(f"([{HAN_CHARACTER_RANGES}]+|[{_PUNCTUATION_RANGES}])")
_INSERTED_SPACE_PATTERN = re.compile(
    f"(?<=[{HAN_CHARACTER_RANGES}{_PUNCTUATION_RANGES}]) "
    f"| (?=[{HAN_CHARACTER_RANGES}{_PUNCTUATION_RANGES}])"
)


class ChineseSegmentationTransform(LanguageTransform):
    """Segments Chinese text, and leaves the Latin words and the numbers in it unchanged."""

    @classmethod
    @override
    def get_sides(cls, opt: Namespace) -> list[str]:
        """Return the sides whose language is Chinese or unset."""
        return [side for side in SIDES if get_language(opt, side) in ("zh", "")]

    def segment_run(self, run: str) -> list[str]:
        """Split a run of Chinese characters into tokens."""
        raise NotImplementedError

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        segmented_tokens: list[str] = []
        for index, run in enumerate(_CHINESE_RUN_PATTERN.split(" ".join(tokens))):
            is_chinese = index % 2 == 1
            segmented_tokens += self.segment_run(run) if is_chinese else run.split()
        return segmented_tokens

    @override
    def restore_text(self, text: str) -> str:
        return _INSERTED_SPACE_PATTERN.sub("", text)


@register_transform(name="jieba")
class JiebaTransform(ChineseSegmentationTransform):
    """Segments Chinese into words."""

    @override
    def segment_run(self, run: str) -> list[str]:
        return segment_han_text(run)


@register_transform(name="hanzi")
class CharacterTransform(ChineseSegmentationTransform):
    """Segments Chinese into characters."""

    @override
    def segment_run(self, run: str) -> list[str]:
        return list(run)
