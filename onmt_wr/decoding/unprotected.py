"""Substitutes for the `protect` transform, for a model that was trained without it."""

from collections.abc import Container, Mapping, Sequence
from itertools import count

import regex
from onmt.constants import DefaultTokens

from onmt_wr.text.markup import remove_word_breaks
from onmt_wr.transforms.protection.accelerators import extract_accelerator
from onmt_wr.transforms.protection.analysis import SourceAnalysis
from onmt_wr.transforms.protection.literal_spans import LiteralSpanBuilder
from onmt_wr.transforms.protection.literals import LiteralKind, find_literals
from onmt_wr.transforms.protection.separators import SeparatorConverter
from onmt_wr.transforms.protection.spans import Replacement, Span, SpanKind, apply_replacements

_FIRST_NUMERAL = 3  # a translation often has words for smaller numbers
_NUMERAL_PATTERN = regex.compile(r"\d+")


def analyze_unprotected_line(line: str, src_lang: str, tgt_lang: str) -> SourceAnalysis:
    """Analyze `line` without statistics of the training text. Each literal gets a span."""
    line, accelerator = extract_accelerator(remove_word_breaks(line), (), "", src_lang)
    line_literals = find_literals(line, src_lang)
    span_builder = LiteralSpanBuilder(SeparatorConverter(src_lang, tgt_lang, {}), key_names={})
    spans = list(span_builder.build_spans(line, line_literals, is_strict=True))
    for literal in line_literals.literals:
        if literal.kind == LiteralKind.MARKUP:
            spans.append(Span(literal.start, literal.end, SpanKind.SYMBOL, literal.text))
    return SourceAnalysis(line, sorted(spans), accelerator=accelerator)


def insert_numeral_placeholders(analysis: SourceAnalysis) -> tuple[str, dict[str, str]]:
    """Replace each span with a small number, which most models copy.

    Returns the line, and the text that each number stands for.
    """
    replacements: list[Replacement] = []
    texts_by_numeral = {}
    for span, numeral in zip(analysis.spans, map(str, count(_FIRST_NUMERAL)), strict=False):
        follows_span = bool(replacements) and replacements[-1].end == span.start
        text = f" {numeral}" if follows_span else numeral
        replacements.append(Replacement(span.start, span.end, text))
        texts_by_numeral[numeral] = span.text
    return apply_replacements(analysis.line, replacements), texts_by_numeral


def restore_numeral_placeholders(translation: str, texts_by_numeral: Mapping[str, str]) -> str:
    return _NUMERAL_PATTERN.sub(lambda match: texts_by_numeral.get(match[0], match[0]), translation)


def replace_unknown_tokens(
    tokenized_text: str, source_tokens: Sequence[str], source_vocabulary: Container[str]
) -> str:
    """Replace each `<unk>` with the next unknown source token, or delete it if there is none."""
    unknown_tokens = (token for token in source_tokens if token not in source_vocabulary)
    tokens = [
        next(unknown_tokens, "") if token == DefaultTokens.UNK else token
        for token in tokenized_text.split()
    ]
    return " ".join(filter(None, tokens))
