"""Conversion of language codes to the notation of each external translation engine."""

import logging
from collections.abc import Iterable, Sequence

import regex

from onmt_wr.errors import UserError, format_unknown_name_error
from onmt_wr.text.languages import (
    find_closest_codes,
    get_base_language,
    get_region,
    get_script,
    get_stated_script,
)
from onmt_wr.text.markup import mask_markup
from onmt_wr.text.scripts import get_script_pattern

logger = logging.getLogger("onmt")

# The languages that Google does not name by their base code alone. The first code is the default.
_GOOGLE_CODES_BY_LANGUAGE = {
    "fr": ("fr", "fr-CA"),
    "kok": ("gom",),
    "mni": ("mni-Mtei",),
    "ms": ("ms", "ms-Arab"),
    "nb": ("no",),
    "pa": ("pa", "pa-Arab"),
    "pt": ("pt", "pt-PT"),
    "tw": ("ak",),
    "zh": ("zh-CN", "zh-TW"),
}
# In a short text, or in one that is mostly names, the expected script may be rare.
_MIN_CHECKED_LETTERS = 200
_MIN_SCRIPT_FRACTION = 0.1


def _warn_about_source_script(language: str, model_code: str, model_name: str) -> None:
    logger.warning(
        "%s has no code for '%s' in the script %s, so the text is sent as '%s' (%s). "
        "Check the translations",
        model_name,
        language,
        get_script(language),
        model_code,
        get_script(model_code),
    )


def resolve_model_code(
    language: str, model_codes: Iterable[str], model_name: str, *, is_target: bool
) -> str:
    """Return the one of `model_codes` that denotes `language`.

    A target code must have the script of `language`. A source code may have another script if
    the model has no better match.
    """
    model_codes = sorted(model_codes)
    has_varieties = any(code.startswith(f"{language}_") for code in model_codes)
    if language in model_codes and not (is_target and has_varieties):
        return language

    base_code = get_base_language(language)
    script = get_script(language)
    same_language_codes = [code for code in model_codes if get_base_language(code) == base_code]
    same_script_codes = [
        code for code in same_language_codes if not script or get_script(code) in (script, "")
    ]
    full_code = f"{base_code}_{script}_{get_region(language)}".strip("_")
    matches = find_closest_codes(full_code, same_script_codes)
    if not matches:
        matches = same_script_codes
    if not matches and not is_target:
        matches = same_language_codes
        if len(matches) == 1:
            _warn_about_source_script(language, matches[0], model_name)

    if len(matches) == 1:
        return matches[0]
    if same_language_codes:
        raise UserError(
            f"{model_name} has no unique match for language '{language}'; "
            f"valid values: {', '.join(same_language_codes)}"
        )
    raise UserError(f"{model_name}: {format_unknown_name_error('language', language, model_codes)}")


def resolve_google_code(language: str, *, is_target: bool) -> str:
    """Return Google Cloud Translation's code for `language`, in the script that it states."""
    base_code = get_base_language(language)
    codes = _GOOGLE_CODES_BY_LANGUAGE.get(base_code, (base_code,))
    script = get_stated_script(language)
    matches = [code for code in codes if not script or get_script(code) in (script, "")]
    if not matches:
        if is_target:
            raise UserError(
                f"Google Translate cannot write '{language}' in the script {script}; "
                f"valid values: {', '.join(f'{code} ({get_script(code)})' for code in codes)}"
            )
        _warn_about_source_script(language, codes[0], "Google Translate")
        return codes[0]
    region = get_region(language)
    return next((code for code in matches if region and get_region(code) == region), matches[0])


def check_output_script(translations: Sequence[str], language: str, model_name: str) -> None:
    """Raise UserError if `language` states a script, and `translations` do not have it.

    A bilingual model has no language codes, so only its output shows its script.
    """
    script = get_stated_script(language)
    text = mask_markup(" ".join(translations))
    letter_count = sum(map(str.isalpha, text))
    if not script or letter_count < _MIN_CHECKED_LETTERS:
        return
    script_letter_count = len(regex.findall(f"[{get_script_pattern(script)}]", text))
    if script_letter_count < _MIN_SCRIPT_FRACTION * letter_count:
        raise UserError(
            f"{model_name} does not write '{language}' in the script {script}: {text[:70]}\n"
            "Choose another model, or a language code without that script"
        )
