"""The analysis of a line to translate: its normalized text, and the spans to protect in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from onmt_wr.text.brackets import find_unpaired_marks
from onmt_wr.text.languages import get_base_language, to_lower_case
from onmt_wr.text.markup import remove_word_breaks
from onmt_wr.transforms.protection.accelerators import Accelerator, extract_accelerator
from onmt_wr.transforms.protection.access_keys import apply_access_key
from onmt_wr.transforms.protection.detection import detect_spans
from onmt_wr.transforms.protection.glossary import Glossary
from onmt_wr.transforms.protection.literal_spans import LiteralSpanBuilder
from onmt_wr.transforms.protection.literals import LineLiterals, LiteralKind, find_literals
from onmt_wr.transforms.protection.merging import merge_names_and_quantities
from onmt_wr.transforms.protection.model import ProtectionModel
from onmt_wr.transforms.protection.normalizer import SourceNormalizer
from onmt_wr.transforms.protection.separators import SeparatorConverter
from onmt_wr.transforms.protection.shortcuts import select_key_names
from onmt_wr.transforms.protection.spans import (
    Replacement,
    Span,
    SpanKind,
    apply_replacements,
    replace_words,
)

_WORD_SHAPED_CODE_PATTERN = regex.compile(r"(?<![\w/-])(?:[a-z]{3,}/|_)[a-z]{3,}(?![\w/-])")
_MIN_UPPERCASE_WORD_COUNT = 2  # a single word in capitals may be an acronym


@dataclass(frozen=True)
class SourceAnalysis:
    """A normalized source line, with its spans in order.

    Attributes:
        line: The normalized line, to which the ranges of `spans` refer.
        spans: The spans to protect.
        is_uppercase: Whether the line was in capitals before normalization.
        accelerator: The accelerator that normalization removed.
    """

    line: str
    spans: Sequence[Span]
    is_uppercase: bool = False
    accelerator: Accelerator | None = None

    def substitute_spans(self) -> str:
        """Return the line with the text that each span must have in the translation."""
        replacements = [Replacement(span.start, span.end, span.text) for span in self.spans]
        return apply_replacements(self.line, replacements)


def _combine_spans(line: str, literal_spans: Sequence[Span], spans: Sequence[Span]) -> list[Span]:
    """Replace overlapping spans with one that covers them. A literal wins over an equal range."""
    candidates = sorted([*literal_spans, *spans], key=lambda span: (span.start, -span.end))
    combined: list[Span] = []
    for span in candidates:
        if not combined or combined[-1].end <= span.start:
            combined.append(span)
        elif combined[-1].end < span.end:
            previous = combined.pop()
            text = line[previous.start : span.end]
            combined.append(previous._replace(end=span.end, text=text))
    return combined


class SourceAnalyzer:
    """Combines the literals of a line with what a `ProtectionModel` and a glossary protect."""

    def __init__(self, model: ProtectionModel, src_lang: str, tgt_lang: str) -> None:
        """The regions of `src_lang` and `tgt_lang` determine only the separators of numbers."""
        self.model = model
        self.src_lang = get_base_language(src_lang)
        self.tgt_lang = get_base_language(tgt_lang)
        converter = SeparatorConverter(src_lang, tgt_lang, model.separator_translations)
        key_names = select_key_names(model.lexicon) | model.key_names
        self._span_builder = LiteralSpanBuilder(converter, key_names)
        self._normalizer = SourceNormalizer(model)

    def analyze_line(self, line: str, glossary: Glossary | None, is_strict: bool) -> SourceAnalysis:
        """Analyze a line that has no reference.

        By default, the model translates units, scale words and the numbers that its training text
        rewrites. With `is_strict`, all of these are protected.
        """
        line, accelerator = self._remove_hints(line)
        line_literals = find_literals(line, self.src_lang)
        is_uppercase = False
        # Normalization could change a glossary term so that it no longer matches.
        if glossary is None or not glossary.find_terms(line):
            is_uppercase = self._is_uppercase_text(line_literals.masked_line)
            normalized_line = self._normalize_outside_literals(line, line_literals, is_uppercase)
            if normalized_line != line:
                line = normalized_line
                line_literals = find_literals(line, self.src_lang)

        literal_spans = list(self._span_builder.build_spans(line, line_literals, is_strict))
        literal_spans += self._find_word_shaped_code(line_literals.masked_line)
        # The counterpart of such a mark is usually in another sentence of the line.
        for start, end in find_unpaired_marks(line_literals.masked_line):
            literal_spans.append(Span(start, end, SpanKind.SYMBOL, line[start:end]))
        spans = _combine_spans(line, literal_spans, detect_spans(line, self.model))
        if glossary is not None:
            spans = glossary.add_term_spans(spans, line)
        spans = merge_names_and_quantities(spans, line)
        return SourceAnalysis(line, spans, is_uppercase, accelerator)

    def analyze_line_with_reference(self, line: str, glossary: Glossary | None) -> SourceAnalysis:
        """Analyze a line as in training, since only single segments can be found in a reference."""
        line, accelerator = self._remove_hints(line)
        if glossary is None or not glossary.find_terms(line):
            line = self._normalizer.normalize_line(line)
        spans = detect_spans(line, self.model)
        if glossary is not None:
            spans = glossary.add_term_spans(spans, line)
        return SourceAnalysis(line, spans, accelerator=accelerator)

    def _remove_hints(self, line: str) -> tuple[str, Accelerator | None]:
        """Remove the word breaks and the accelerator, which would split a word."""
        plain_line, accelerator = extract_accelerator(
            remove_word_breaks(line),
            self.model.known_words,
            self.model.accelerator_markers,
            self.src_lang,
        )
        if accelerator is not None:
            accelerator = apply_access_key(accelerator, line, self.model.access_keys)
        return plain_line, accelerator

    def _find_word_shaped_code(self, masked_line: str) -> Iterator[Span]:
        """Yield code such as "mydir/new" and "_private". Known words, as in "on/off", are text."""
        for match in _WORD_SHAPED_CODE_PATTERN.finditer(masked_line):
            if not self.model.known_words.issuperset(match[0].split("/")):
                yield Span(match.start(), match.end(), SpanKind.WORD, match[0])

    def _is_uppercase_text(self, text: str) -> bool:
        """Return whether `text` is mostly known words in capitals, unlike the training text."""
        style = self.model.source_style
        if not text.isupper() or self.model.is_unspaced or (style and style.is_uppercase):
            return False
        words = regex.findall(r"[\p{L}\p{M}]{2,}", to_lower_case(text, self.src_lang))
        known_count = sum(word in self.model.known_words for word in words)
        return len(words) >= _MIN_UPPERCASE_WORD_COUNT and 2 * known_count >= len(words)

    def _normalize_outside_literals(
        self, line: str, line_literals: LineLiterals, is_uppercase: bool
    ) -> str:
        # The normalizer itself skips markup and numerals.
        ranges = [
            (literal.start, literal.end)
            for literal in line_literals.literals
            if literal.kind == LiteralKind.CODE
        ]
        ranges += [(item.start, item.end) for item in line_literals.quantities if item.unit]
        pieces = []
        position = 0
        for start, end in [*sorted(ranges), (len(line), len(line))]:
            text = line[position:start]
            if is_uppercase:
                text = replace_words(text, self._lowercase_known_word)
                if position == 0:
                    text = line[: len(text[:1])] + text[1:]
            pieces.append(self._normalizer.normalize_line(text))
            pieces.append(line[start:end])
            position = end
        return "".join(pieces)

    def _lowercase_known_word(self, word: str) -> str:
        lowercase_word = to_lower_case(word, self.src_lang)
        return lowercase_word if lowercase_word in self.model.known_words else word
