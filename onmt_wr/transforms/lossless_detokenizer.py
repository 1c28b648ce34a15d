"""Conversion of subword tokens back to text. `lossless_tokens` describes the encoding."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import regex

from onmt_wr.transforms.atoms import ATOM_DELIMITER, ATOM_TOKEN, atom
from onmt_wr.transforms.lossless_tokens import (
    BYTE_TOKENS,
    CACHE_SIZE,
    CASE_MARK_TO_TOKEN,
    DIGIT_REGEX,
    HAN_RANGES,
    JOINER,
    LETTER_REGEX,
    MARKER_TOKENS,
    SPACE_TOKEN,
    WIDE_CHARACTER_PATTERN,
)

_TOKEN_TO_CASE_MARK = {token: mark for mark, token in CASE_MARK_TO_TOKEN.items()}
_TOKEN_TO_BYTE = {token: byte for byte, token in enumerate(BYTE_TOKENS)}
_TEXT_TOKEN_PATTERN = regex.compile(f"{LETTER_REGEX}+|{DIGIT_REGEX}+|[{HAN_RANGES}]+|.", regex.V1)


class _TokenPart(NamedTuple):
    """Either literal text, or one of `MARKER_TOKENS`."""

    value: str
    is_marker: bool


@lru_cache(CACHE_SIZE)
def _parse_token(token: str) -> tuple[_TokenPart, ...]:
    """Split a token into its joiners and its text.

    A token that the tokenizer never produces, such as `<unk>`, has no parts.
    """
    if token in MARKER_TOKENS:
        return (_TokenPart(token, is_marker=True),)
    atom_match = ATOM_TOKEN.fullmatch(token)
    if atom_match:
        return (_TokenPart(atom(atom_match[1]), is_marker=False),)
    text = token.strip(JOINER)
    if not _TEXT_TOKEN_PATTERN.fullmatch(text) or text == ATOM_DELIMITER:
        return ()

    parts = []
    if token.startswith(JOINER):
        parts.append(_TokenPart(JOINER, is_marker=True))
    parts.append(_TokenPart(text, is_marker=False))
    if token.endswith(JOINER):
        parts.append(_TokenPart(JOINER, is_marker=True))
    return tuple(parts)


def _decode_byte_tokens(tokens: Iterable[str]) -> Iterator[_TokenPart]:
    """Yield the encoded characters, except invalid sequences and those that no text contains."""
    encoded = bytes(_TOKEN_TO_BYTE[token] for token in tokens)
    for character in encoded.decode(errors="ignore"):
        if not character.isspace() and character not in (ATOM_DELIMITER, "\0"):
            yield _TokenPart(character, is_marker=False)


def _parse_tokens(tokens: Iterable[str]) -> Iterator[_TokenPart]:
    for are_byte_tokens, group in groupby(tokens, _TOKEN_TO_BYTE.__contains__):
        if are_byte_tokens:
            yield from _decode_byte_tokens(group)
        else:
            for token in group:
                yield from _parse_token(token)


def join_tokens(tokens: Iterable[str]) -> str:
    """Convert any sequence of tokens to text that still contains case marks."""
    output: list[str] = []
    separator: str | None = ""  # None selects the default for the adjacent characters
    case_mark = ""
    previous_is_wide = False
    for value, is_marker in _parse_tokens(tokens):
        if not is_marker:
            is_wide = WIDE_CHARACTER_PATTERN.match(value) is not None
            if separator is None:
                separator = "" if is_wide or previous_is_wide else " "
            output.append(separator + case_mark + value)
            separator = None
            case_mark = ""
            previous_is_wide = is_wide
        elif value == JOINER:
            separator = ""
        elif value == SPACE_TOKEN:
            separator = " "
        else:
            case_mark = _TOKEN_TO_CASE_MARK[value]
    return "".join(output).lstrip(" ")
