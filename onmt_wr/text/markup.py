"""Patterns for format specifiers, tags and links, and a check that a translation keeps them."""

import re

_PRINTF_REGEX = r"[-+#0']{0,4}(?:\d{1,4}|\*)?(?:\.(?:\d{1,4}|\*))?(?:hh?|ll?|[Ljzt])?[A-Za-z@]"
TAG_REGEX = r"</?[A-Za-z][^<>]{0,2000}>"
SUBTITLE_OVERRIDE_REGEX = r"\{\\[^{}]{0,200}\}"  # a style override in subtitles, such as {\an8}
_FORMAT_SPECIFIER_REGEX = (
    r"(?!(?<=\d)%-?[a-z]{2})"  # excludes a percentage with a suffix, such as 5%nya
    rf"(?:%%|%(?:\([^()\s]{{1,80}}\)|\d{{1,2}}\$)?{_PRINTF_REGEX}|%\d{{1,2}})"  # %s, %(n)d, %1
    r"|\{\{[^{}]{0,80}\}\}"  # {{ name }}
    r"|[$%]?\{[^{}\s]{0,80}\}"  # {name}, ${name} and %{name}
)
_ENTITY_REGEX = r"&#?\w{1,10};"
MARKUP_PATTERN = re.compile(
    f"({TAG_REGEX}|{SUBTITLE_OVERRIDE_REGEX}|{_FORMAT_SPECIFIER_REGEX}|{_ENTITY_REGEX})"
)

_URL_CHARACTER_REGEX = r"[!#-'*-;=?-Z^-z|~\xc0-\u24ff]"
_URL_BRACKETS_REGEX = rf"\({_URL_CHARACTER_REGEX}*\)|\{{{_URL_CHARACTER_REGEX}*\}}"
URL_REGEX = (
    r"(?:(?:https?|ftp|file)://|www\.)"
    rf"(?:{_URL_CHARACTER_REGEX}|{_URL_BRACKETS_REGEX})+"
    r"(?<![.,;:!?'’”…])"  # trailing punctuation belongs to the sentence
)
EMAIL_REGEX = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})+"

_MARKUP_OR_URL_PATTERN = re.compile(f"{MARKUP_PATTERN.pattern}|{URL_REGEX}")
_TAG_NAME_PATTERN = re.compile(r"<(?P<slash>/?)(?P<name>[\w:.-]+)")
_ORDER_DEPENDENT_PATTERN = re.compile(rf"%{_PRINTF_REGEX}|\{{(?:[:!].*)?\}}|<[be]x .*")
_TAG_WITH_SPECIFIER_PATTERN = re.compile(r"<.*(?:%[sd]|\{\}).*>")
_MARKUP_START_CHARACTERS = frozenset("%{<")
# A zero-width space separates the words of scripts such as Thai and Khmer, and is kept there.
# Joiners and non-joiners are removed only from Latin, Greek and Cyrillic, where they spell nothing.
_WORD_BREAK_PATTERN = re.compile(
    r"(?<=[^\W\d_])(?:[\xad\u2060\ufeff]|&shy;|<wbr ?/?>|(?<![\u0e00-\u17ff])\u200b"
    r"|(?<=[A-\u052f])[\u200c\u200d])+(?=[^\W\d_])"
)


def remove_word_breaks(text: str) -> str:
    """Remove the invisible line-breaking hints, such as soft hyphens, from inside words."""
    return _WORD_BREAK_PATTERN.sub("", text)


def is_order_dependent(markup: str) -> bool:
    """Return whether the meaning of `markup` depends on its order in the line.

    This holds for positional format specifiers, such as `%s` and `{}`, for a tag that contains one,
    and for the XLIFF tags that mark the start and the end of a span.
    """
    return any(
        pattern.fullmatch(markup)
        for pattern in (_ORDER_DEPENDENT_PATTERN, _TAG_WITH_SPECIFIER_PATTERN)
    )


def mask_markup(text: str, mask_character: str = "_") -> str:
    """Replace each character of the markup and URLs in `text` with `mask_character`."""
    return _MARKUP_OR_URL_PATTERN.sub(lambda match: mask_character * len(match[0]), text)


def has_words(text: str) -> bool:
    """Return whether `text` has a letter outside its markup and URLs."""
    return any(character.isalpha() for character in mask_markup(text))


def _select_paired_tags(markup_items: list[str]) -> list[str]:
    """Return the tags that are not self-closing."""
    return [item for item in markup_items if item.startswith("<") and not item.endswith("/>")]


def _is_well_nested(tags: list[str]) -> bool:
    open_names = []
    for tag in tags:
        match = _TAG_NAME_PATTERN.search(tag)
        if match is None:
            continue
        if not match["slash"]:
            open_names.append(match["name"])
        elif not open_names or open_names.pop() != match["name"]:
            return False
    return not open_names


def is_markup_preserved(source: str, translation: str) -> bool:
    """Return whether `translation` has the markup of `source`, in an equivalent order."""
    source = remove_word_breaks(source)
    translation = remove_word_breaks(translation)
    source_markup = MARKUP_PATTERN.findall(source)
    translation_markup = MARKUP_PATTERN.findall(translation)
    if sorted(source_markup) != sorted(translation_markup):
        return False

    # An additional start character would begin new markup.
    start_characters = {item[0] for item in source_markup} & _MARKUP_START_CHARACTERS
    for character in start_characters:
        if source.count(character) != translation.count(character):
            return False

    source_order = [item for item in source_markup if is_order_dependent(item)]
    translation_order = [item for item in translation_markup if is_order_dependent(item)]
    if source_order != translation_order:
        return False

    source_tags = _select_paired_tags(source_markup)
    translation_tags = _select_paired_tags(translation_markup)
    if source_tags == translation_tags:
        return True
    return _is_well_nested(source_tags) and _is_well_nested(translation_tags)
