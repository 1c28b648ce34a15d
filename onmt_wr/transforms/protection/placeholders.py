"""Replacing spans with placeholders, and restoring the spans in a translation."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from onmt_wr.text.languages import to_upper_case
from onmt_wr.text.markup import MARKUP_PATTERN, URL_REGEX
from onmt_wr.transforms.atoms import ATOM, atom, atom_token
from onmt_wr.transforms.protection.numbers import is_single_segment
from onmt_wr.transforms.protection.spans import (
    SPACED_LETTER_PATTERN,
    Replacement,
    Span,
    SpanKind,
    apply_replacements,
    is_ambiguous_tag,
    is_positional_specifier,
)

# The number of distinct placeholders of each kind. Spans that share one keep their order.
_PLACEHOLDER_COUNTS = {SpanKind.SYMBOL: 1, SpanKind.NUMBER: 4, SpanKind.WORD: 4}
_URL_PATTERN = re.compile(URL_REGEX)
_URL_PUNCTUATION = "/%#&=_-"
# A sign, code that starts with a symbol, or several numbers. A hyphen may precede one number.
_HYPHEN_SENSITIVE_START_PATTERN = re.compile(r"[-−+±>≤≥~/.=$_\[]|<[ =\d]|\d+[-– ]\d")
_HYPHEN_SENSITIVE_END_PATTERN = re.compile(r"-+[A-Za-z]|[^<]*[/\\]")  # an option or a path


def _format_placeholder_name(kind: SpanKind, index: int) -> str:
    return f"{kind}_{index}"


def _list_placeholder_tokens() -> tuple[str, ...]:
    tokens = []
    for kind, count in _PLACEHOLDER_COUNTS.items():
        tokens += [atom_token(_format_placeholder_name(kind, index)) for index in range(count)]
    return tuple(tokens)


PLACEHOLDER_TOKENS = _list_placeholder_tokens()


def assign_placeholders(line: str, spans: Sequence[Span]) -> list[str]:
    """Return the name of each span's placeholder.

    The placeholders of each kind are assigned round-robin. The first index is a hash of the line,
    so that training uses all of them equally often.
    """
    first_index = crc32(line.encode(errors="replace"))
    next_indices = dict.fromkeys(_PLACEHOLDER_COUNTS, first_index)
    names = []
    for span in spans:
        index = next_indices[span.kind] % _PLACEHOLDER_COUNTS[span.kind]
        names.append(_format_placeholder_name(span.kind, index))
        next_indices[span.kind] += 1
    return names


def insert_placeholders(line: str, spans: Sequence[Span], names: Sequence[str]) -> list[str]:
    """Replace each span with the atom of its placeholder, and split the line at spaces."""
    replacements = []
    for span, name in zip(spans, names, strict=True):
        text = atom(name)
        # An empty span is synthetic. Like a real number, it is separated from a following word.
        is_inserted_number = span.kind == SpanKind.NUMBER and span.start == span.end
        if is_inserted_number and SPACED_LETTER_PATTERN.match(line, span.start):
            text += " "
        replacements.append(Replacement(span.start, span.end, text))
    return apply_replacements(line, replacements).split()


def _remove_generated_markup(text: str) -> str:
    """Remove markup from generated text. It is spurious: the source's is all in placeholders."""
    return MARKUP_PATTERN.sub(
        lambda match: match[0] if is_ambiguous_tag(match[0], text) else "", text
    )


def _would_form_number_or_link(left: str, right: str) -> bool:
    """Return whether two non-empty strings would merge into one number or link without a space."""
    if left[-1].isdecimal() and right[0].isdecimal():
        return True
    if _URL_PATTERN.fullmatch(left):
        return right[0].isalnum() or right[0] in _URL_PUNCTUATION
    right_is_link = "@" in right or _URL_PATTERN.fullmatch(right) is not None
    return right_is_link and left[-1].isalnum() and right[0].isalnum()


def _would_extend_literal(span_text: str, edge: str, neighbor: str) -> bool:
    """Return whether the character `neighbor` would attach to code or a sign at its `edge`."""
    if not (neighbor.isascii() and neighbor.isalnum()):
        return False
    if span_text.isalpha() or is_single_segment(span_text) or MARKUP_PATTERN.search(span_text):
        return False  # these may have an affix
    return edge.isalnum() or edge in "-−+/.$"


def _detach_hyphens(pieces: Sequence[str], span_texts: Container[str]) -> list[str]:
    """Replace a hyphen with a space where it would change a span, as in "Ebenen--v-Option"."""
    pieces = list(pieces)
    for index, (left, right) in enumerate(pairwise(pieces)):
        is_span_pair = (left in span_texts, right in span_texts)
        if is_span_pair == (False, True) and _HYPHEN_SENSITIVE_START_PATTERN.match(right):
            pieces[index] = re.sub(r"(?<=[^\W\d])-$", " ", pieces[index])
        elif is_span_pair == (True, False) and _HYPHEN_SENSITIVE_END_PATTERN.match(left):
            pieces[index + 1] = re.sub(r"^-(?=[^\W\d])", " ", right)
    return pieces


class Placeholder(NamedTuple):
    """One occurrence of a placeholder in the source, and the text that it stands for."""

    name: str
    text: str


@dataclass(frozen=True)
class ProtectedSpans:
    """The text that `protect` has removed from a source line.

    Attributes:
        placeholders: The placeholders, in source order.
        prefix: The symbols that were removed from the start of the line.
        suffix: The symbols that were removed from the end of the line.
        fixed_translation: The complete translation, if the line has nothing else to translate.
        uppercase_language: The target language, if the generated text must be put in capitals.
    """

    placeholders: Sequence[Placeholder] = ()
    prefix: str = ""
    suffix: str = ""
    fixed_translation: str | None = None
    uppercase_language: str | None = None

    def get_order_constraints(self) -> list[tuple[str, str]]:
        """Return pairs of placeholder tokens in which the first must precede the second."""
        name_counts = Counter(placeholder.name for placeholder in self.placeholders)
        ordered_tokens = [
            atom_token(placeholder.name)
            for placeholder in self.placeholders
            if is_positional_specifier(placeholder.text) and name_counts[placeholder.name] == 1
        ]
        return list(pairwise(ordered_tokens))

    def restore_spans(self, translation: str) -> str:
        """Replace the placeholders in `translation`, so that each span occurs exactly once.

        A surplus placeholder is dropped, and the span of a missing one is appended.
        """
        if self.fixed_translation is not None:
            return self.fixed_translation

        pending_indices: dict[str, deque[int]] = defaultdict(deque)
        for index, placeholder in enumerate(self.placeholders):
            pending_indices[placeholder.name].append(index)
        span_texts = [placeholder.text for placeholder in self.placeholders]
        pending_specifiers = deque(filter(is_positional_specifier, span_texts))

        def take_span_text(index: int) -> str:
            # Positional specifiers keep their source order, even if the model has exchanged them.
            if is_positional_specifier(span_texts[index]):
                return pending_specifiers.popleft()
            return span_texts[index]

        pieces = []
        for part_index, part in enumerate(ATOM.split(translation)):
            is_placeholder_name = part_index % 2 == 1
            if not is_placeholder_name:
                text = _remove_generated_markup(part)
                if self.uppercase_language is not None:
                    text = to_upper_case(text, self.uppercase_language)
                pieces.append(text)
            elif pending_indices[part]:
                pieces.append(take_span_text(pending_indices[part].popleft()))

        missing_indices: list[int] = []
        for indices in pending_indices.values():
            missing_indices += indices
        for index in sorted(missing_indices):
            pieces.append(" ")
            pieces.append(take_span_text(index))
        return self.prefix + self._join_pieces(pieces).strip() + self.suffix

    def _join_pieces(self, pieces: Sequence[str]) -> str:
        """Concatenate `pieces`, with a space wherever a span would merge with its neighbor."""
        span_texts = {placeholder.text for placeholder in self.placeholders}
        non_empty_pieces = _detach_hyphens([piece for piece in pieces if piece], span_texts)
        output = non_empty_pieces[:1]
        for left, right in pairwise(non_empty_pieces):
            would_form_word = (
                left in span_texts
                and right in span_texts
                and SPACED_LETTER_PATTERN.match(left[-1])
                and SPACED_LETTER_PATTERN.match(right[0])
            )
            would_extend_literal = (
                right in span_texts and _would_extend_literal(right, right[0], left[-1])
            ) or (left in span_texts and _would_extend_literal(left, left[-1], right[0]))
            if would_form_word or would_extend_literal or _would_form_number_or_link(left, right):
                output.append(" ")
            output.append(right)
        return "".join(output)
