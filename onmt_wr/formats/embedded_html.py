"""HTML inside a message, which is often a fragment and must be written back byte for byte."""

import html
import re
from collections import defaultdict

from onmt_wr.formats.html_elements import (
    BLOCK_ELEMENTS,
    FORMATTING_ELEMENTS,
    RAW_TEXT_ELEMENTS,
    UNTRANSLATED_ELEMENTS,
    VOID_ELEMENTS,
)
from onmt_wr.formats.messages import Boundary, Branch, Code, CodeKind, Message, Part, Selection

_TOKEN = re.compile(
    r"(?s)<!--.*?(?:-->|\Z)|<[!?][^<>]*>"
    r"|(?!(?<=%)<\w+>)"  # excludes the directives %<PRIu64> and %<name>s
    r"""<(?P<slash>/?)(?P<name>[A-Za-z][\w:-]*+)(?P<attributes>(?:"[^"<]*"|'[^'<]*'|[^<>])*+)>"""
)
_SEPARATING_ELEMENTS = BLOCK_ELEMENTS | RAW_TEXT_ELEMENTS | {"qt"}  # the root of Qt's rich text
# The other names count only if they have an end tag, as "drop <table>" has none.
_BLOCK_ELEMENTS_WITHOUT_END_TAG = frozenset(["br", "hr", "li", "p"])
_INLINE_TAG_NAMES = VOID_ELEMENTS | FORMATTING_ELEMENTS
_NO_TRANSLATION = re.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|\bnotranslate\b""")
# A value with a directive or an entity is not translated.
_TEXT_ATTRIBUTE = re.compile(
    r"""(?i)\s(?:alt|aria-label|placeholder|title)=(["'])(?P<value>[^"'%{}$&]+)\1"""
)
_DIRECTIVE_CHARACTER = re.compile("[%{}$]")


def split_html(text: str) -> list[Part]:
    """Separate comments, code and block tags from `text`. Other tags stay in the strings."""
    tokens = list(_TOKEN.finditer(text))
    element_ends = _find_element_ends(tokens)
    closed_names = {token["name"].lower() for token in tokens if token["slash"]}
    block_names = _BLOCK_ELEMENTS_WITHOUT_END_TAG | (_SEPARATING_ELEMENTS & closed_names)

    parts: list[Part] = []
    position = 0
    for token in tokens:
        if token.start() < position:  # inside a code
            continue
        name = (token["name"] or "").lower()
        end = token.end()
        is_code = name in UNTRANSLATED_ELEMENTS or _NO_TRANSLATION.search(token["attributes"] or "")
        is_closed_code = is_code and token.start() in element_ends
        if is_closed_code:
            end = element_ends[token.start()]
        markup = text[token.start() : end]
        if name in block_names:
            new_parts: list[Part] = [Boundary(markup)]
        elif is_closed_code or _is_metavariable(token, closed_names):
            new_parts = [Code(markup)]
        elif not name:
            new_parts = [Code(markup, CodeKind.TAG)]
        elif not is_code and _TEXT_ATTRIBUTE.search(markup):
            new_parts = _split_attributes(markup)
        else:
            continue
        parts += [text[position : token.start()], *new_parts]
        position = end
    return [*parts, text[position:]]


def _is_metavariable(token: re.Match[str], closed_names: set[str]) -> bool:
    """Return whether `token` is not a tag but a word of the sentence, as in "copy <file>"."""
    if not token["name"] or token["attributes"]:
        return False
    name = token["name"].lower()
    return name not in closed_names and name not in _INLINE_TAG_NAMES


def _find_element_ends(tokens: list[re.Match[str]]) -> dict[int, int]:
    """Map the offset of each start tag that is closed to the offset after its end tag."""
    ends = {}
    starts_by_name: dict[str, list[int]] = defaultdict(list)
    for token in tokens:
        if not token["name"] or token[0].endswith("/>"):
            continue
        starts = starts_by_name[token["name"].lower()]
        if not token["slash"]:
            starts.append(token.start())
        elif starts:
            ends[starts.pop()] = token.end()
    return ends


def _split_attributes(tag: str) -> list[Part]:
    """Return `tag` with a selection of one branch for each value that is shown to readers."""
    parts: list[Part] = []
    position = 0
    for match in _TEXT_ATTRIBUTE.finditer(tag):
        branch = Branch("", Message((match["value"],), _escape_attribute), "")
        parts += [tag[position : match.start("value")], Selection("", (branch,), "")]
        position = match.end("value")
    return [*parts, tag[position:]]


def _escape_attribute(text: str, _following_syntax: str) -> str:
    return html.escape(_DIRECTIVE_CHARACTER.sub("", text))
