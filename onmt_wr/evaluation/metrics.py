"""Construction of sacreBLEU's metrics with the tokenizer that suits the language."""

import re
from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric

from onmt_wr.text.languages import UNSPACED_SCRIPT_RANGES, get_base_language, get_script, is_chinese

# The character ranges of the languages that cannot use the default tokenizer. All except Chinese
# are scored by character: sacreBLEU's Japanese and Korean tokenizers require MeCab, and it has
# none for the other languages.
_SPECIAL_SCRIPT_RANGES = UNSPACED_SCRIPT_RANGES | {"ko": "\uac00-\ud7a3"}
_DEFAULT_TOKENIZER = "13a"
_MAX_SAMPLED_LINES = 2000
_MIN_KANA_RATIO = 0.2  # Relative to the most frequent script. Text with more kana is Japanese.


def _detect_language_from_script(lines: Sequence[str], has_known_code: bool) -> str:
    """Return the key of `_SPECIAL_SCRIPT_RANGES` that `lines` are written in, or '' if none."""
    stride = len(lines) // _MAX_SAMPLED_LINES + 1
    sample = "".join(lines[::stride])
    character_counts = {
        language: len(re.findall(f"[{character_range}]", sample))
        for language, character_range in _SPECIAL_SCRIPT_RANGES.items()
    }
    # Names and placeholders in Latin letters can outnumber the Han characters of a Chinese text,
    # so the threshold is low unless it would override a known language code.
    min_fraction = 0.5 if has_known_code else 0.2
    letter_count = sum(map(str.isalpha, sample))
    if sum(character_counts.values()) <= letter_count * min_fraction:
        return ""
    if character_counts["ja"] > max(character_counts.values()) * _MIN_KANA_RATIO:
        return "ja"
    return max(character_counts, key=lambda language: character_counts[language])


def resolve_scoring_language(code: str | None, reference_lines: Sequence[str]) -> str:
    """Return the language that selects the tokenizer. It is 'zh' for all text in Han characters.

    `code` is used if its language requires a special tokenizer. Otherwise the script of
    `reference_lines` takes priority, so that a missing, private or incorrect code cannot cause a
    whole sentence to be scored as one word.
    """
    if is_chinese(code):
        return "zh"
    language = get_base_language(code)
    script = get_script(code or "")
    if language in _SPECIAL_SCRIPT_RANGES and script != "Latn":
        return language
    detected_language = _detect_language_from_script(reference_lines, has_known_code=bool(script))
    if detected_language:
        return detected_language
    if language in _SPECIAL_SCRIPT_RANGES or is_chinese(language):
        return ""  # Romanized text, such as ja_Latn or yue_Latn, uses the default tokenizer.
    return language


def _select_bleu_tokenizer(language: str) -> str:
    """Return the name of sacreBLEU's tokenizer for a scoring language."""
    if is_chinese(language):
        return "zh"
    if language in _SPECIAL_SCRIPT_RANGES:
        return "char"
    return _DEFAULT_TOKENIZER


def build_metric(
    name: str,
    references: Sequence[Sequence[str]] | None,
    language: str | None,
    lowercase: bool = False,
) -> Metric:
    """Create "BLEU", "chrF", "chrF++" or "TER". `references` has a list of lines per reference."""
    if name == "chrF":
        return CHRF(lowercase=lowercase, references=references)
    if name == "chrF++":
        return CHRF(word_order=2, lowercase=lowercase, references=references)
    first_reference = references[0] if references else []
    tokenizer = _select_bleu_tokenizer(resolve_scoring_language(language, first_reference))
    if name == "BLEU":
        return BLEU(lowercase=lowercase, tokenize=tokenizer, references=references, force=True)
    if name != "TER":
        raise ValueError(f"name is {name!r}, and must be BLEU, chrF, chrF++ or TER")
    has_special_script = tokenizer != _DEFAULT_TOKENIZER
    return TER(
        asian_support=has_special_script, normalized=has_special_script, references=references
    )
