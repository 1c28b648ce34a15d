"""Sentence splitting, and the joining of translated sentences."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import regex

from onmt_wr.text.languages import get_base_language
from onmt_wr.text.markup import mask_markup

# The run time of sentencex is quadratic in the length of a Chinese text, so it gets windows.
_WINDOW_CHARACTERS = 2_000
# The target length of the segments of an overlong text.
_SEGMENT_CHARACTERS = 200

# The scripts that are written without spaces, as the contents of a character class.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}"
_TERMINATORS = r"\p{Sentence_Terminal}།"

# A word before a period, except the last part of an abbreviation such as "e.g."
_WORD_BEFORE_PERIOD = regex.compile(r"(?<![\w.])(?P<word>[\p{L}\p{M}]++)\.(?=(?P<number> \d)?)")

_LETTER = regex.compile(r"\p{L}")
_LAST_TERMINATOR = regex.compile(f"(?r)[{_TERMINATORS}]")
_LAST_LETTER = regex.compile(r"(?r)\p{L}")
_UNSPACED_LETTER = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_SPACED_WORD = regex.compile(rf"[^\P{{L}}{UNSPACED_SCRIPTS}]+")
_TERMINATOR_BEFORE_LETTER = regex.compile(
    rf"[{_TERMINATORS}](?<!\.(?=[0-9a-z]))[^\p{{L}}{_TERMINATORS}]*+\p{{L}}"
)
# The Greek question mark, and the usual keyboard form of the Armenian full stop.
_SCRIPT_SPECIFIC_TERMINATOR = regex.compile(r"(?<=\p{Greek}{2}»?)[;\u037e]|(?<=\p{Armenian}{2}»?):")
_STRAIGHT_QUOTATION = regex.compile(r'"(?P<content>[^"]*+)"')
# The lookahead excludes an apostrophe inside a word.
_QUOTATION_MARK = regex.compile(r"(?!(?<=\S)['’]\p{Ll})\p{Quotation_Mark}")
_SENTENCES_IN_BRACKETS = regex.compile(
    rf"\p{{Ps}}(?P<content>[^\p{{Ps}}\p{{Pe}}]*+)(?<=\w[{_TERMINATORS}])\p{{Pe}}"
)
_CLOSING_PUNCTUATION = regex.compile(
    r"(?:</\w[^<>]{0,80}>|[\p{Pe}\p{Pf}\p{Sentence_Terminal}]"
    r"|\p{Quotation_Mark}++(?![^\s<\p{Pe}])"  # an opening mark would be followed by a word
    r"| [\p{Pe}\p{Pf}](?!\w))* ?"  # as in French
)
_INSIDE_WORD = regex.compile(rf"(?<=[!-~])[^\s{UNSPACED_SCRIPTS}]")  # as in Foo.Bar
# For languages whose abbreviations sentencex lacks: a title or a street, such as Bpk. or Jl., and
# a label, such as hlm. in "hlm. xii", have no vowel. Any short word may be the label of a number.
_AFTER_ABBREVIATION = regex.compile(
    r"(?<=\b[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,3}\. )"
    r"|(?<=\b[b-df-hj-np-tv-xz]{2,4}\. )(?:[\d\p{Ll}]|[IVXLC\d]{2,}\b)"  # X also masks markup
    r"|(?<=\b\p{L}{2,3}\. )\d"
)
# An acronym such as OK, which sentencex mistakes for an abbreviation because it ignores case.
_ACRONYM = regex.compile(r"(?=.*[AEIOU])[A-Z]{2,3}")
_LOWER_CASE_AFTER_PERIOD = regex.compile(r"(?<=\. )\p{Ll}")
_LOWER_CASE_AFTER_ENCLOSURE = regex.compile(r"(?<=[\p{Quotation_Mark}\p{Pe}] )\p{Ll}")
_LAST_CLAUSE_SEPARATOR = regex.compile(r"(?r)[,;:] |[，；：、،]")
_LAST_SPACE = regex.compile("(?r) ")
_MARKUP_MASK = "\0"

# Maps a word to whether a period after it ends a sentence. It overrides the rules of the language.
type PeriodRules = Mapping[str, bool]


def _normalize_punctuation(text: str) -> str:
    """Replace marks whose function depends on their context. Offsets are preserved."""
    text = _SCRIPT_SPECIFIC_TERMINATOR.sub("?", text)
    return _STRAIGHT_QUOTATION.sub(r"“\g<content>”", text)


def _mask_enclosures(text: str) -> str:
    """Replace quotation marks, and brackets around whole sentences, with spaces.

    sentencex finds no boundary between such delimiters. Offsets are preserved.
    """
    text = _QUOTATION_MARK.sub(" ", text)
    return _SENTENCES_IN_BRACKETS.sub(r" \g<content> ", text)


def _apply_period_rules(text: str, period_rules: PeriodRules) -> str:
    """Mask words and periods so that sentencex follows `period_rules`. Offsets are preserved."""

    def mask_word(match: regex.Match[str]) -> str:
        word = match["word"]
        ends_sentence = period_rules.get(word)
        if ends_sentence is False:
            return f"{word},"
        if match["number"]:  # "No" can end a sentence, but does not in "No. 5"
            return match[0]
        if ends_sentence or _ACRONYM.fullmatch(word):
            return "o" * len(word) + "."  # a word that is not an abbreviation
        return match[0]

    return _WORD_BEFORE_PERIOD.sub(mask_word, text)


def _iterate_candidate_starts(text: str, language: str) -> Iterator[int]:
    """Yield the offsets at which sentencex starts a sentence, except the first."""
    import sentencex  # imported on first use, because most lines have only one sentence

    window_start = 0
    while window_start < len(text):
        window = text[window_start : window_start + _WINDOW_CHARACTERS]
        boundaries = sentencex.get_sentence_boundaries(language, window)
        offsets = [boundary["start_index"] for boundary in boundaries[1:]]
        for offset in offsets:
            yield window_start + offset
        if offsets and len(window) == _WINDOW_CHARACTERS:
            window_start += offsets[-1]  # the last sentence may continue after the window
        else:
            window_start += _WINDOW_CHARACTERS


def _is_ambiguous_boundary(text: str, offset: int, is_capitalized: bool) -> bool:
    """Return whether the sentence may continue at `offset`, after a terminator."""
    if _INSIDE_WORD.match(text, offset) or _LOWER_CASE_AFTER_ENCLOSURE.match(text, offset):
        return True
    return is_capitalized and bool(_LOWER_CASE_AFTER_PERIOD.match(text, offset))


def find_sentence_starts(
    text: str, language: str | None, period_rules: PeriodRules | None = None
) -> list[int]:
    """Return the offset at which each sentence starts. The first is always 0.

    Ambiguous boundaries are omitted, because a false boundary harms a translation more than a
    missed one.
    """
    starts = [0]
    text = _normalize_punctuation(text)
    if not _TERMINATOR_BEFORE_LETTER.search(text):
        return starts
    masked_text = mask_markup(text)
    if not _TERMINATOR_BEFORE_LETTER.search(masked_text):
        return starts

    first_letter = _LETTER.search(masked_text)  # of the current sentence
    last_letter_offset = _LAST_LETTER.search(masked_text).start()
    is_capitalized = first_letter[0].isupper()
    sentencex_input = _apply_period_rules(mask_markup(text, "X"), period_rules or {})
    sentencex_input = _mask_enclosures(sentencex_input)
    offset = 0
    for candidate in _iterate_candidate_starts(sentencex_input, get_base_language(language)):
        if candidate <= offset:
            continue
        # The candidate may be before a closing mark, or after a masked opening mark.
        terminator = _LAST_TERMINATOR.search(sentencex_input, offset, candidate)
        if terminator is None or _LETTER.search(masked_text, terminator.end(), candidate):
            offset = candidate
            continue
        offset = _CLOSING_PUNCTUATION.match(text, terminator.end()).end()
        if not first_letter.start() < offset <= last_letter_offset:
            continue
        if _AFTER_ABBREVIATION.match(sentencex_input, offset):
            continue
        if not _is_ambiguous_boundary(text, offset, is_capitalized):
            starts.append(offset)
            first_letter = _LETTER.search(masked_text, offset)
    return starts


def _split_at_offsets(text: str, starts: Sequence[int]) -> list[str]:
    return [text[start:end].strip() for start, end in pairwise([*starts, len(text)])]


def _find_segment_end(masked_text: str, start: int, is_tokenized: bool) -> int:
    """Return the end offset of a segment of about `_SEGMENT_CHARACTERS` that begins at `start`."""
    min_end = start + _SEGMENT_CHARACTERS // 4
    target_end = start + _SEGMENT_CHARACTERS
    separators = [_LAST_SPACE] if is_tokenized else [_LAST_CLAUSE_SEPARATOR, _LAST_SPACE]
    for separator in separators:
        match = separator.search(masked_text, min_end, target_end)
        if match:
            return match.end()

    if is_tokenized:  # a longer segment is better than a split token
        next_space = masked_text.find(" ", target_end, target_end + 4 * _SEGMENT_CHARACTERS)
        if next_space > 0:
            return next_space

    # There is no separator. Split at the target length, or after the markup that is there.
    remainder = masked_text[target_end : target_end + _SEGMENT_CHARACTERS]
    markup_length = len(remainder) - len(remainder.lstrip(_MARKUP_MASK))
    return target_end + markup_length


def _split_by_length(text: str, is_tokenized: bool) -> list[str]:
    masked_text = mask_markup(text, _MARKUP_MASK)
    starts = [0]
    while starts[-1] + _SEGMENT_CHARACTERS < len(text):
        starts.append(_find_segment_end(masked_text, starts[-1], is_tokenized))
    return [segment for segment in _split_at_offsets(text, starts) if segment]


@dataclass(frozen=True)
class SentenceSplitter:
    """Splits a line into segments that are translated separately."""

    language: str | None = None
    max_sentences: int = 0  # in one segment; 0 means no limit
    period_rules: PeriodRules = field(default_factory=dict)

    def split(self, text: str, unbreakable_ranges: Iterable[tuple[int, int]] = ()) -> list[str]:
        """Return the fewest segments of whole sentences, with about equal sentence counts.

        No segment starts inside one of `unbreakable_ranges`.
        """
        if not self.max_sentences:
            return [text]
        sentence_starts = find_sentence_starts(text, self.language, self.period_rules)
        for start, end in unbreakable_ranges:
            first_index = bisect_right(sentence_starts, start)
            del sentence_starts[first_index : bisect_left(sentence_starts, end)]
        sentence_count = len(sentence_starts)
        if sentence_count <= self.max_sentences:
            return [text]

        segment_count = math.ceil(sentence_count / self.max_sentences)
        segment_starts = [
            sentence_starts[index * sentence_count // segment_count]
            for index in range(segment_count)
        ]
        return _split_at_offsets(text, segment_starts)

    def split_overlong_text(self, text: str, is_tokenized: bool) -> list[str]:
        """Return short segments that end at a sentence, clause or word boundary if possible.

        Tokenized text is split only at spaces.
        """
        if is_tokenized:
            return _split_by_length(text, is_tokenized=True)
        segments = []
        sentence_starts = find_sentence_starts(text, self.language, self.period_rules)
        for sentence in _split_at_offsets(text, sentence_starts):
            segments.extend(_split_by_length(sentence, is_tokenized=False))
        return segments


def join_sentences(sentences: Sequence[str]) -> str:
    """Join sentences with spaces, except after Chinese or Japanese punctuation."""
    sentences = [sentence for sentence in sentences if sentence]
    spaced_text = " ".join(sentences)
    masked_text = mask_markup(spaced_text)
    if len(_UNSPACED_LETTER.findall(masked_text)) <= len(_SPACED_WORD.findall(masked_text)):
        return spaced_text

    parts = [sentences[0]]
    for previous, current in pairwise(sentences):
        is_ascii_boundary = previous[-1].isascii() and current[0].isascii()
        if previous[-1].isalnum() or is_ascii_boundary:
            parts.append(" ")
        parts.append(current)
    return "".join(parts)
