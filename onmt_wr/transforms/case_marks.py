"""Reversible truecasing for the `lossless` transform.

Each word is written in its most frequent form, and a capital is implied at the start of a sentence.
A case mark precedes each word whose case differs from that. Checkpoints depend on every rule here.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import regex

from onmt_wr.text.languages import to_lower_case, to_upper_case
from onmt_wr.transforms.atoms import ATOM
from onmt_wr.transforms.lossless_tokens import (
    CAPITALIZE_MARK,
    CASE_MARK_REGEX,
    KEEP_MARK,
    LETTER_REGEX,
    LOWERCASE_MARK,
    UPPERCASE_MARK,
)

# Precedes the first word of a sentence. Like the case marks, it is white space to Python.
_SENTENCE_START_MARK = "\v"
# The end of a sentence or the start of direct speech, and then the marks that open a sentence.
_BOUNDARY_REGEX = r"""[.?!]["'”’»)]* |[,:] ["“„«]"""
_OPENING_REGEX = rf"""["'“‘„«(¿¡—–\- ]*(?={CASE_MARK_REGEX}?{LETTER_REGEX})"""
_LINE_PREFIX_PATTERN = regex.compile(_OPENING_REGEX, regex.V1)
_SENTENCE_PREFIX_PATTERN = regex.compile(f"(?:{_BOUNDARY_REGEX}){_OPENING_REGEX}", regex.V1)
_BOUNDARY_PATTERN = re.compile(_BOUNDARY_REGEX)  # `re` searches several times faster than `regex`
# Matches an atom, a word with its marks, or a case mark that no word follows.
_MARKED_WORD_PATTERN = regex.compile(
    f"{ATOM.pattern}"
    f"|(?P<start>{_SENTENCE_START_MARK})?(?P<mark>{CASE_MARK_REGEX})?(?P<word>{LETTER_REGEX}+)"
    f"|{CASE_MARK_REGEX}",
    regex.V1,
)
_WORD_PATTERN = regex.compile(f"{LETTER_REGEX}+", regex.V1)
_CASE_MARKS_BY_PREFERENCE = ("", KEEP_MARK, CAPITALIZE_MARK, UPPERCASE_MARK, LOWERCASE_MARK)
# A form with capitals that occurs less often shares the subwords of the lowercase form.
_MIN_CASED_FORM_COUNT = 3


def mark_sentence_starts(text: str) -> str:
    """Insert a mark before the first word of each sentence."""
    if _BOUNDARY_PATTERN.search(text):
        text = _SENTENCE_PREFIX_PATTERN.sub(lambda match: match[0] + _SENTENCE_START_MARK, text)
    line_prefix = _LINE_PREFIX_PATTERN.match(text)
    if line_prefix is None:
        return text
    return line_prefix[0] + _SENTENCE_START_MARK + text[line_prefix.end() :]


def _is_normalized_word(text: str) -> bool:
    return _WORD_PATTERN.fullmatch(text) is not None and unicodedata.is_normalized("NFC", text)


@dataclass(frozen=True)
class CaseModel:
    """The capitalization conventions of one side of a corpus."""

    language: str
    capitalizes_sentences: bool  # whether most sentences start with a capital
    cased_forms: dict[str, str]  # lowercase word -> most frequent form, if that has capitals

    @classmethod
    def learn(cls, chunk_counts: Mapping[str, int], line_count: int, language: str) -> Self:
        """Learn a model from the space-separated chunks of `line_count` lines.

        The lines must have been processed by `mark_sentence_starts`.
        """
        form_counts: dict[str, Counter[str]] = defaultdict(Counter)
        capitalized_start_count = 0
        lowercase_start_count = 0
        for chunk, count in chunk_counts.items():
            for match in _MARKED_WORD_PATTERN.finditer(chunk):
                word = match["word"]
                if not word:
                    continue
                if match["start"]:
                    if word[0].isupper():
                        capitalized_start_count += count
                    else:
                        lowercase_start_count += count
                    if word.istitle():
                        continue  # the position explains the capital
                form_counts[to_lower_case(word, language)][word] += count

        cased_forms = {}
        for lowercase_word, counts in form_counts.items():
            form, count = counts.most_common(1)[0]
            if form != lowercase_word and count >= _MIN_CASED_FORM_COUNT:
                cased_forms[lowercase_word] = form
        capitalizes_sentences = capitalized_start_count > max(lowercase_start_count, line_count / 2)
        return cls(language, capitalizes_sentences, cased_forms)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            language=data["language"],
            capitalizes_sentences=data["capitalize"],
            cased_forms=data["forms"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys and their order are part of the model file format."""
        return {
            "language": self.language,
            "capitalize": self.capitalizes_sentences,
            "forms": self.cased_forms,
        }

    def encode_case(self, text: str) -> str:
        """Replace each word with its most frequent form, and a case mark where one is required.

        `text` must have been processed by `mark_sentence_starts`.
        """
        return _MARKED_WORD_PATTERN.sub(self._encode_word, text)

    def restore_case(self, text: str) -> str:
        """Apply the case marks in `text` and remove them. This reverses `encode_case`."""
        return _MARKED_WORD_PATTERN.sub(self._restore_word, mark_sentence_starts(text))

    def _encode_word(self, match: regex.Match[str]) -> str:
        word = match["word"]
        if not word:
            return match[0]
        starts_sentence = match["start"] is not None
        lowercase_word = to_lower_case(word, self.language)
        # An encoding is used only if it decodes to the word, so irregular case mappings are safe.
        for form in (self.cased_forms.get(lowercase_word, lowercase_word), lowercase_word):
            if form != word and not _is_normalized_word(form):
                continue
            for mark in _CASE_MARKS_BY_PREFERENCE:
                if self._apply_mark(form, mark, starts_sentence) == word:
                    return mark + form
        if self._apply_mark(word, "", starts_sentence) == word:
            return word
        return KEEP_MARK + word

    def _restore_word(self, match: regex.Match[str]) -> str:
        if not match["word"]:
            return match[0].strip()  # keeps an atom, and removes a case mark without a word
        return self._apply_mark(match["word"], match["mark"], match["start"] is not None)

    def _apply_mark(self, form: str, mark: str | None, starts_sentence: bool) -> str:
        has_implied_capital = starts_sentence and self.capitalizes_sentences and not mark
        if mark == CAPITALIZE_MARK or has_implied_capital:
            return to_upper_case(form[0], self.language) + form[1:]
        if mark == UPPERCASE_MARK:
            return to_upper_case(form, self.language)
        if mark == LOWERCASE_MARK:
            return to_lower_case(form, self.language)
        return form
