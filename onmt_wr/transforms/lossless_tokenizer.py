"""Reversible conversion of text to subword tokens. `lossless_tokens` describes the encoding."""

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain

import regex

from onmt_wr.text.chinese_segmentation import segment_han_text
from onmt_wr.transforms.atoms import ATOM, ATOM_DELIMITER, ATOM_TOKEN, atom_token
from onmt_wr.transforms.case_marks import CaseModel, mark_sentence_starts
from onmt_wr.transforms.lossless_tokens import (
    BYTE_TOKENS,
    CASE_MARK_REGEX,
    CASE_MARK_TO_TOKEN,
    DIGIT_REGEX,
    HAN_RANGES,
    JOINER,
    LETTER_REGEX,
    SPACE_TOKEN,
    SPECIAL_TOKENS,
    WIDE_CHARACTER_PATTERN,
    WIDE_RANGES,
    WIDE_RUN_PATTERN,
)

# The time that BPE takes is quadratic in the length of its input.
_MAX_UNIT_LENGTH = 64
# Longer strings, such as whole Chinese lines, rarely recur and would only use up memory.
_MAX_CACHED_LENGTH = 16
_MAX_CACHED_COUNT = 200_000
# A unit is a run of characters of one type. The name of the matching group is that type.
_UNIT_PATTERN = regex.compile(
    f"(?P<wide>[{HAN_RANGES}]{{1,{_MAX_UNIT_LENGTH}}}|[{WIDE_RANGES}])"
    f"|(?P<case>{CASE_MARK_REGEX})"
    f"|(?P<word>{LETTER_REGEX}{{1,{_MAX_UNIT_LENGTH}}})"
    f"|(?P<number>{DIGIT_REGEX}{{1,{_MAX_UNIT_LENGTH}}})"
    f"|(?P<atom>{ATOM.pattern})"
    rf"|(?P<reserved>[{JOINER}￨{ATOM_DELIMITER}\p{{Cc}}])"  # not allowed in a vocabulary
    "|(?P<symbol>.)",
    regex.V1,
)

type _SplitFunction = Callable[[str], list[str]]


def find_bpe_words(chunk: str, uses_jieba: bool) -> Iterator[str]:
    """Yield the parts of `chunk` that BPE applies to: letter runs, digit runs and jieba's words."""
    for unit in _UNIT_PATTERN.finditer(chunk):
        if unit.lastgroup in ("word", "number"):
            yield unit[0]
        elif unit.lastgroup == "wide" and uses_jieba:
            yield from segment_han_text(unit[0])


def _encode_as_byte_tokens(character: str) -> list[str]:
    return [BYTE_TOKENS[byte] for byte in character.encode(errors="replace")]


class _SplitCache(dict[str, list[str]]):
    """The results of `split`, computed on demand. Unlike a wrapper, a hit runs no Python code."""

    def __init__(self, split: _SplitFunction) -> None:
        self._split = split

    def __missing__(self, text: str) -> list[str]:
        tokens = self._split(text)
        if len(text) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_COUNT:
                self.clear()
            self[text] = tokens
        return tokens


def _decompose_token(token: str, vocabulary: Container[str]) -> list[str]:
    """Split an out-of-vocabulary token into in-vocabulary tokens, falling back to UTF-8 bytes."""
    if token in vocabulary or token in SPECIAL_TOKENS or ATOM_TOKEN.fullmatch(token):
        return [token]
    if token.startswith(JOINER):
        return [JOINER, *_decompose_token(token[1:], vocabulary)]

    text = token.removesuffix(JOINER)
    if len(text) == 1:
        tokens = [text] if text in vocabulary else _encode_as_byte_tokens(text)
        if token.endswith(JOINER):
            tokens.append(JOINER)
        return tokens

    # Split off the longest prefix that is in the vocabulary, or else the first character.
    joiner = "" if WIDE_CHARACTER_PATTERN.match(text) else JOINER
    prefix_length = len(text) - 1
    while prefix_length > 1 and text[:prefix_length] + joiner not in vocabulary:
        prefix_length -= 1
    prefix_tokens = _decompose_token(text[:prefix_length] + joiner, vocabulary)
    return prefix_tokens + _decompose_token(token[prefix_length:], vocabulary)


class LosslessTokenizer:
    """Tokenizes the lines of one side.

    Args:
        case_model: The model that replaces capitalization with case marks.
        split_subwords: A function that splits a word into BPE subwords.
        uses_jieba: Whether Chinese is segmented into words instead of characters.
        vocabulary: If given, out-of-vocabulary tokens are decomposed into tokens that it contains.
    """

    def __init__(
        self,
        case_model: CaseModel,
        split_subwords: _SplitFunction,
        uses_jieba: bool,
        vocabulary: Container[str] | None,
    ) -> None:
        self._case_model = case_model
        self._uses_jieba = uses_jieba
        self._vocabulary = vocabulary
        # Both functions return cached lists, which callers must not modify.
        self._split_subwords = _SplitCache(split_subwords).__getitem__
        self._tokenize_chunk_cached = _SplitCache(self._tokenize_chunk).__getitem__

    def tokenize_line(self, line: str) -> list[str]:
        """Return the tokens of a line whose only white space is single spaces."""
        tokens: list[str] = []
        # Runs of wide characters have the odd indices. No joiner is ever next to one.
        line = mark_sentence_starts(line).strip(" ")
        parts = [line] if line.isascii() else WIDE_RUN_PATTERN.split(line)
        for index, part in enumerate(parts):
            if index % 2:
                tokens += self._tokenize_wide_run(part)
                continue
            if part.startswith(" "):
                tokens.append(SPACE_TOKEN)
            text = part.strip(" ")
            if text:
                tokens += chain.from_iterable(map(self._tokenize_chunk_cached, text.split(" ")))
                if part.endswith(" "):
                    tokens.append(SPACE_TOKEN)
        return tokens

    def _tokenize_wide_run(self, text: str) -> Iterable[str]:
        if self._uses_jieba or self._vocabulary is not None:
            return self._tokenize_chunk_cached(text)
        return text  # one token for each character

    def _tokenize_chunk(self, chunk: str) -> list[str]:
        """Return the tokens of text that contains no spaces."""
        tokens: list[str] = []
        previous_type = None
        case_token = None
        for unit in _UNIT_PATTERN.finditer(self._case_model.encode_case(chunk)):
            unit_type = unit.lastgroup
            if unit_type == "case":
                case_token = CASE_MARK_TO_TOKEN[unit[0]]
                continue
            unit_tokens = self._tokenize_unit(unit_type, unit[0])
            if previous_type is not None and "wide" not in (previous_type, unit_type):
                # Punctuation carries the joiner, so that a word is the same token in any context.
                if unit_type == "symbol" or (previous_type == "word" and unit_type == "number"):
                    unit_tokens[0] = JOINER + unit_tokens[0]
                elif previous_type in ("atom", "reserved"):
                    tokens.append(JOINER)
                else:
                    tokens[-1] += JOINER
            if case_token is not None:
                tokens.append(case_token)
                case_token = None
            tokens += unit_tokens
            previous_type = unit_type

        if self._vocabulary is None:
            return tokens
        in_vocabulary_tokens: list[str] = []
        for token in tokens:
            in_vocabulary_tokens += _decompose_token(token, self._vocabulary)
        return in_vocabulary_tokens

    def _tokenize_unit(self, unit_type: str | None, text: str) -> list[str]:
        """Return the tokens of one unit, in a new list."""
        if unit_type in ("word", "number"):
            subwords = self._split_subwords(text)
            tokens = [subword + JOINER for subword in subwords[:-1]]
            tokens.append(subwords[-1])
            return tokens
        if unit_type == "wide" and self._uses_jieba:
            tokens = []
            for word in segment_han_text(text):
                tokens += self._split_subwords(word)
            return tokens
        if unit_type == "atom":
            return [atom_token(text.strip(ATOM_DELIMITER))]
        if unit_type == "reserved":
            return _encode_as_byte_tokens(text)
        return list(text)
