"""Response fields that several protocols share."""

from typing import Any

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.text.languages import get_base_language, get_region, get_script


def build_review_fields(hypothesis: Hypothesis) -> dict[str, Any]:
    """Return the fields that tell a reviewer how far to trust a translation."""
    fields: dict[str, Any] = {
        "origin": hypothesis.origin,
        "confidence": hypothesis.confidence,
        "similarity": hypothesis.similarity,
        "findings": [finding._asdict() for finding in hypothesis.findings],
    }
    if hypothesis.warnings:
        fields["warnings"] = list(hypothesis.warnings)
    return fields


def format_language_tag(code: str) -> str:
    """Return the tag by which CAT tools know a language: id for ind_Latn, zh-Hant for zh_TW."""
    language = get_base_language(code)
    script = get_script(code)
    if language == "zh" and code != language:
        return f"{language}-{script}"
    subtags = [language]
    if script != get_script(language):
        subtags.append(script)
    if get_region(code):
        subtags.append(get_region(code))
    return "-".join(subtags)
