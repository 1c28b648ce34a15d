"""The note that tells a reviewer where a translation came from, and what to check in it."""

from onmt_wr.decoding.engine import Hypothesis, Origin


def format_review_note(translation: Hypothesis) -> list[str]:
    """Return a line of `name=value` fields, followed by one line for each warning."""
    fields = [f"origin={translation.origin}"]
    if translation.confidence is not None:
        fields.append(f"confidence={translation.confidence:.2f}")
    if translation.similarity is not None:
        fields.append(f"similarity={translation.similarity:.2f}")
    if translation.findings:
        kinds = dict.fromkeys(finding.kind for finding in translation.findings)
        fields.append(f"findings={','.join(kinds)}")
    return [" ".join(fields), *dict.fromkeys(translation.warnings)]


def is_approved_match(translation: Hypothesis) -> bool:
    """Return whether `translation` needs no review, so that the file marks it as translated."""
    return translation.origin is Origin.EXACT and not translation.findings
