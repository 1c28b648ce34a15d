"""A user's glossary: source terms with the translations that they must receive."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import regex

from onmt_wr.errors import UserError
from onmt_wr.files import StrPath
from onmt_wr.formats.errors import ReadError
from onmt_wr.text.languages import to_lower_case
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX, Span, SpanKind

_TWO_WORD_CHARACTERS_PATTERN = regex.compile(f"[{SPACED_LETTER_REGEX}\\d_]{{2}}", regex.V1)
_APOSTROPHE_VARIANTS = str.maketrans("’‘ʼ´", "''''")
# A shorter word occurs inside unrelated words too often.
_MIN_STEM_LENGTH = 4
_INFLECTED_VOWEL_PATTERN = regex.compile(r"(?<=\p{L}{5})[aeiouyаеиоыяь]$")


def _contains_word(translation: str, word: str) -> bool:
    """Return whether `translation` has `word`, which may be inflected or in a compound."""
    if word[1:] == word[1:].lower():  # only the case of a word such as iPhone is significant
        word = word.casefold()
        translation = translation.casefold()
    if len(word) >= _MIN_STEM_LENGTH:
        return _INFLECTED_VOWEL_PATTERN.sub("", word) in translation
    return any(
        not _is_inside_word(translation, match.start())
        and not _is_inside_word(translation, match.end())
        for match in regex.finditer(regex.escape(word), translation)
    )


def _is_inside_word(line: str, position: int) -> bool:
    """Return whether word characters both precede and follow `position`."""
    if position == 0:
        return False
    return _TWO_WORD_CHARACTERS_PATTERN.match(line, position - 1) is not None


class Glossary:
    """Finds terms in a line.

    A lowercase term matches in any case. A term with capitals matches only exactly.
    """

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        """Build the search automaton from (term, translation) pairs."""
        from ahocorasick import Automaton

        self.translations: dict[str, str] = {}
        self._automaton = Automaton()
        for term, translation in entries:
            term = term.translate(_APOSTROPHE_VARIANTS)
            first_translation = self.translations.setdefault(term, translation)
            if first_translation != translation:
                raise UserError(
                    f"the glossary translates {term} both as {first_translation} and as "
                    f"{translation}. Remove one of these entries."
                )
            self._automaton.add_word(to_lower_case(term, "und"), len(term))
        self._automaton.make_automaton()

    def find_terms(self, line: str) -> list[Span]:
        """Return a span with the translation for each whole-word match. The spans may overlap."""
        if not self.translations:
            return []  # an empty automaton cannot be searched
        line = line.translate(_APOSTROPHE_VARIANTS)
        lowercase_line = to_lower_case(line, "und")  # each character keeps its index
        term_spans = []
        for last_index, term_length in self._automaton.iter(lowercase_line):
            end = last_index + 1
            start = end - term_length
            if _is_inside_word(line, start) or _is_inside_word(line, end):
                continue
            translation = self.translations.get(line[start:end])
            if not translation:
                translation = self.translations.get(lowercase_line[start:end])
            if translation:
                term_spans.append(Span(start, end, SpanKind.WORD, translation))
        return term_spans

    def is_satisfied(self, source: str, translation: str) -> bool:
        """Return whether `translation` has each word of the translation of each source term."""
        term_spans = self.add_term_spans([], source)
        words = {word for span in term_spans for word in span.text.split()}
        return all(_contains_word(translation, word) for word in words)

    def add_term_spans(self, spans: Sequence[Span], line: str) -> list[Span]:
        """Return `spans` together with the spans of the terms in `line`, without overlaps.

        Among overlapping spans, the earliest has priority, then the longest, then a term.
        """
        candidates = [*self.find_terms(line), *spans]
        candidates.sort(key=lambda span: (span.start, -span.end))
        selected_spans: list[Span] = []
        for span in candidates:
            if not selected_spans or selected_spans[-1].end <= span.start:
                selected_spans.append(span)
            elif selected_spans[-1].end < span.end and span in spans:
                selected_spans[-1] = span  # a term must not end inside a protected span
        return selected_spans


def read_glossary(path: StrPath, languages: Sequence[str]) -> Glossary:
    """Read a glossary from a table in any format that corpus import accepts."""
    from onmt_wr.corpora.readers import CorpusReader  # slow to import

    if not Path(path).is_file():
        raise UserError(f"glossary={path} is not a file. Correct the path.")
    try:
        readings = CorpusReader(languages, encoding_option=None).read_files(
            [Path(path)], explicit_paths=True
        )
    except ReadError as error:
        # The error's advice is omitted, as it names options of `onmt_wr data import`.
        raise UserError(
            f"{error.reason}\nA glossary is a UTF-8 table with the source terms in the first "
            "column and their translations in the second."
        ) from None

    entries = []
    for reading in readings:
        for row in reading.rows:
            if all(row):
                entries.append(row)
            elif any(row):
                raise UserError(
                    f"glossary={path} has an empty column in the row of {''.join(row)}. "
                    "Complete the row, or remove it."
                )
    return Glossary(entries)
