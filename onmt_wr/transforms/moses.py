"""The `moses` transform: Moses punctuation normalization and tokenization."""

from argparse import Namespace
from typing import Any, NamedTuple, override

import regex
from onmt.transforms import register_transform

from onmt_wr.transforms.base import SIDES, LanguageTransform, get_language

_DEFAULT_LANGUAGE = "en"

# Moses guesses which word an apostrophe belongs to, and so joins or breaks words. Version 2 decides
# before Moses runs. The Moses normalizer removes these three characters from the text, so they are
# free to encode the decision.
_OPENING_MARK = "‘"  # belongs to the following word
_CLOSING_MARK = "’"  # belongs to the preceding word
_INNER_MARK = "‚"  # is inside a word; this is U+201A, not a comma

_INNER_APOSTROPHE_PATTERN = regex.compile(r"(?<=[\p{L}\p{M}\p{N}])'(?=[\p{L}\p{N}])")
_OPENING_APOSTROPHE_PATTERN = regex.compile(r"""(?<=^|[\s(\[{"])'|'(?=[\p{L}\p{N}])""")
_EDGE_MARK_PATTERN = regex.compile(f"{_OPENING_MARK} ?| ?{_CLOSING_MARK}")
# Replaces the character class of Moses, which lacks combining marks, joiners and newer scripts.
_NON_WORD_CHARACTER_PATTERN = regex.compile(
    rf"([^\p{{L}}\p{{M}}\p{{Nd}}\p{{Nl}}\u200c\u200d{_INNER_MARK}\s.`,\-])"
)


class _CliticRule(NamedTuple):
    """How a language splits a word at an inner apostrophe."""

    pattern: regex.Pattern[str]
    replacement: str


_ELISION_RULE = _CliticRule(
    regex.compile(rf"(?<=\p{{L}}){_INNER_MARK}(?=\p{{L}})"), f"{_INNER_MARK} "
)
_CLITIC_RULES = {
    "en": _CliticRule(regex.compile(rf"{_INNER_MARK}(?=\p{{L}})"), f" {_INNER_MARK}"),  # it 's
    "fr": _ELISION_RULE,  # l' eau
    "it": _ELISION_RULE,
    "tr": _CliticRule(regex.compile(_INNER_MARK), f" {_INNER_MARK} "),  # Ankara ' da
}


def _encode_apostrophes(text: str, language: str) -> str:
    """Replace each apostrophe with the mark for its position, and split off clitics."""
    text = _INNER_APOSTROPHE_PATTERN.sub(_INNER_MARK, text)
    text = _OPENING_APOSTROPHE_PATTERN.sub(f" {_OPENING_MARK} ", text)
    text = text.replace("'", f" {_CLOSING_MARK} ")
    if language in _CLITIC_RULES:
        rule = _CLITIC_RULES[language]
        text = rule.pattern.sub(rule.replacement, text)
    return text


@register_transform(name="moses")
class MosesTransform(LanguageTransform):
    """Normalizes and tokenizes each side that is not Chinese."""

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        super().add_options(parser)
        group = parser.add_argument_group("Transform/Moses")
        group.add(
            "-moses_version",
            "--moses_version",
            type=int,
            choices=[1, 2],
            default=2,
            help="Version 2 keeps apostrophes and combining marks in their words. "
            "Version 1 splits them off; use it only for models that were trained with it.",
        )

    @classmethod
    @override
    def get_sides(cls, opt: Namespace) -> list[str]:
        return [side for side in SIDES if get_language(opt, side) != "zh"]

    @override
    def warm_up(self, vocabs: object = None) -> None:
        # sacremoses is slow to import.
        from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer

        self._keeps_words_whole = self.opts.moses_version > 1
        self._normalizers = {}
        self._tokenizers = {}
        for side, language in self.languages.items():
            tokenizer = MosesTokenizer(language or _DEFAULT_LANGUAGE)
            if self._keeps_words_whole:
                tokenizer.PAD_NOT_ISALNUM = (_NON_WORD_CHARACTER_PATTERN, r" \1 ")
            self._tokenizers[side] = tokenizer
            self._normalizers[side] = MosesPunctNormalizer(language or _DEFAULT_LANGUAGE)
        self._detokenizer = MosesDetokenizer(self.languages.get("tgt") or _DEFAULT_LANGUAGE)

    @override
    def transform_tokens(self, tokens: list[str], side: str) -> list[str]:
        tokenizer = self._tokenizers[side]
        text = self._normalizers[side].normalize(" ".join(tokens))
        if self._keeps_words_whole and "'" in text:
            text = _encode_apostrophes(text, tokenizer.lang)
        text = tokenizer.tokenize(text, escape=False, return_str=True)
        return text.replace(_INNER_MARK, "'").split()

    @override
    def restore_text(self, text: str) -> str:
        if self.languages["tgt"] == "tr":
            # Moses would treat the apostrophe in "Ankara ' da" as a quotation mark.
            text = text.replace(" ' ", "'")
        text = self._detokenizer.detokenize(text.split(), unescape=False)
        return _EDGE_MARK_PATTERN.sub("'", text)
