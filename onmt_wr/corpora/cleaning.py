"""Filtering of sentence pairs, and the key under which two sentences count as equal."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

from onmt_wr.text.languages import get_base_language, get_script, is_chinese
from onmt_wr.text.lines import Row
from onmt_wr.text.simplification import create_simplifier

# Added to both lengths of a pair. Without it, most short pairs would have extreme length ratios.
_LENGTH_SMOOTHING_CHARACTERS = 5
_IGNORED_ASCII_BYTES = bytes(code for code in range(128) if not chr(code).isalnum())


@cache
def _compile_ignored_characters_pattern() -> Any:
    """Return a pattern for everything except letters, digits and combining marks.

    Combining marks are kept because they are vowels and tones in Thai and Devanagari. In Hebrew
    and Arabic they are optional, so the pattern matches those.
    """
    import regex

    optional_marks = r"\u0591-\u05c7\u064b-\u0652\p{Variation_Selector}"
    return regex.compile(rf"(?V1)[[^\p{{L}}\p{{M}}\p{{N}}]{optional_marks}]+")


def compute_overlap_key(text: str) -> str:
    """Return a key shared by all sentences that differ only in case, spacing and punctuation."""
    if text.isascii():  # the same key, ten times as fast
        return text.encode().translate(None, _IGNORED_ASCII_BYTES).decode().lower() or text
    # This equals NFKC, but skips the slow composition if the text does not need it.
    folded_text = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text)).casefold()
    folded_text = folded_text.replace("ı", "i").replace("i\u0307", "i")
    key = _compile_ignored_characters_pattern().sub("", folded_text)
    return key or text


def _compute_length_ratio(row: Row) -> float:
    source_length = len(row[0]) + _LENGTH_SMOOTHING_CHARACTERS
    target_length = len(row[1]) + _LENGTH_SMOOTHING_CHARACTERS
    return source_length / target_length


@dataclass
class CleaningOptions:
    """The options for preparing a corpus. Each field corresponds to a flag of `onmt_wr data`."""

    max_characters: int = 1000
    max_ratio: float = 3.0  # The largest factor between a pair's length ratio and the median.
    simplify: bool = False
    drop_copies: bool = False
    held_out: int | None = None  # The size of dev, and of test. None derives it from the corpus.
    seed: int = 1

    def to_dict(self) -> dict[str, Any]:
        """Serialize for corpus.json. The keys are a stored format, and must not change."""
        return {
            "max_characters": self.max_characters,
            "max_ratio": self.max_ratio,
            "simplify": self.simplify,
            "drop_copies": self.drop_copies,
            "held_out": self.held_out,
            "seed": self.seed,
        }

    def simplify_rows(self, rows: list[Row], languages: Sequence[str]) -> list[Row]:
        """Convert the Chinese sides of `rows` to simplified Chinese, if `simplify` is set."""
        if not self.simplify:
            return rows
        convert_source, convert_target = (
            create_simplifier(language) if is_chinese(language) else str for language in languages
        )
        return [
            (convert_source(source), *map(convert_target, targets)) for source, *targets in rows
        ]

    def get_output_languages(self, languages: Sequence[str]) -> list[str]:
        """Return the language codes after simplification, which changes zh_TW to zh.

        The codes are unchanged if both sides would otherwise have the same code.
        """
        output_languages = []
        for language in languages:
            if self.simplify and get_script(language) == "Hant":
                output_languages.append(get_base_language(language))
            else:
                output_languages.append(language)
        if output_languages[0] == output_languages[1]:
            return list(languages)
        return output_languages

    def filter_rows(self, rows: Sequence[Row]) -> tuple[list[Row], Counter[str]]:
        """Return the rows that pass all filters, and the number of dropped rows by reason."""
        length_ratios = [_compute_length_ratio(row) for row in rows if row[0] and row[1]]
        median_ratio = median(length_ratios) if length_ratios else 1.0
        kept_rows: dict[Row, None] = {}  # An ordered set.
        drop_counts: Counter[str] = Counter()
        for row in rows:
            reason = "duplicate" if row in kept_rows else self._find_drop_reason(row, median_ratio)
            if reason is None:
                kept_rows[row] = None
            else:
                drop_counts[reason] += 1
        return list(kept_rows), drop_counts

    def _find_drop_reason(self, row: Row, median_ratio: float) -> str | None:
        source, target = row[:2]
        if not source or not target:
            return "empty"
        if max(len(source), len(target)) > self.max_characters:
            return f"over {self.max_characters} characters"
        relative_ratio = _compute_length_ratio(row) / median_ratio
        if not 1 / self.max_ratio <= relative_ratio <= self.max_ratio:
            return f"length ratio differs from the median by a factor over {self.max_ratio:g}"
        if self.drop_copies and source == target:
            return "untranslated"
        return None


def format_drop_counts(drop_counts: Counter[str]) -> list[str]:
    """Return one report line for each reason that dropped a row, the most frequent first."""
    return [
        f"  dropped {count:,}: {reason}" for reason, count in drop_counts.most_common() if count
    ]
