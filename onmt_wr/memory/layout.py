"""Transfer of a source's white space to the approved translation of the same words."""

import regex

from onmt_wr.text.lines import normalize_text

_SPACE_AFTER_PUNCTUATION_PATTERN = regex.compile(r"(?<=[.!?:])\s+|(?<=[。！？：])\s*+(?=.)")


def transfer_layout(source: str, memory_source: str, memory_target: str) -> str | None:
    """Return `memory_target` with the outer spaces, line breaks and tabs that `source` needs.

    Returns None if the position of a line break or a tab in the translation is unknown.
    """
    if _split_layout(source) == _split_layout(memory_source):
        return memory_target
    prefix, breaks, suffix = _split_layout(source)
    if breaks == _split_layout(memory_source)[1]:
        return prefix + memory_target.strip() + suffix

    target = normalize_text(memory_target)
    if breaks:
        # Each break must follow a punctuation mark, and the translation must have as many marks.
        spaces = _SPACE_AFTER_PUNCTUATION_PATTERN.findall(source.strip())
        parts = _SPACE_AFTER_PUNCTUATION_PATTERN.split(target)
        if list(filter(_is_break, spaces)) != breaks or len(parts) != len(spaces) + 1:
            return None
        remaining_spaces = iter(spaces)

        def replace_space(match: regex.Match[str]) -> str:
            space = next(remaining_spaces)
            return space if _is_break(space) else match[0]

        target = _SPACE_AFTER_PUNCTUATION_PATTERN.sub(replace_space, target)
    return prefix + target + suffix


def _is_break(space: str) -> bool:
    return "\n" in space or "\t" in space


def _split_layout(text: str) -> tuple[str, list[str], str]:
    """Return the leading white space, the inner line breaks and tabs, and the trailing space."""
    prefix = text[: len(text) - len(text.lstrip())]
    suffix = text[len(text.rstrip()) :]
    breaks = list(filter(_is_break, regex.findall(r"\s+", text.strip())))
    return prefix, breaks, suffix
