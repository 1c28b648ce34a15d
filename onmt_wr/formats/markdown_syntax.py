"""The Markdown syntax of site generators, which a CommonMark parser reads as plain text."""

import re
from itertools import groupby

import regex

from onmt_wr.formats.inline import (
    TEMPLATE_STATEMENT_REGEX,
    TEMPLATE_VALUE_REGEX,
    Inline,
    InlineKind,
)
from onmt_wr.text.markup import URL_REGEX

ASCII_PUNCTUATION_REGEX = r"[!-/:-@\[-`{-~]"
FRONT_MATTER = re.compile(
    r"(?ms)\A(?:---[ \t]*\r?\n.*?^(?:---|\.\.\.)|\+\+\+[ \t]*\r?\n.*?^\+\+\+)[ \t]*\r?$"
)
CONTAINER_PREFIX = re.compile(r"\r?\n[ \t]*(?:>[ \t]*(?=\S))*")
LINK_TITLE = regex.compile(
    r"""(?r)\s(?|(?P<delimiter>")(?P<title>(?:[^"\n]|\\")*)"|(?P<delimiter>')(?P<title>"""
    r"""(?:[^'\n]|\\')*)'|(?P<delimiter>\()(?P<title>(?:[^()\n]|\\[()])*)\))\s*\Z"""
)
_PLACEHOLDER_REGEXES = (
    TEMPLATE_VALUE_REGEX,
    r"\[\[[^\[\]]{1,200}\]\]",  # a wiki link
    r"\[[^\[\]]{0,200}\]\[[^\[\]]{0,200}\]",  # a reference that another file defines
    r"\[-?@[^\[\]]{1,200}\]",  # a citation
    r"(?<!\w):[a-z][a-z0-9_+-]{0,60}:(?!\w)",  # an emoji
)
_ANCHOR_REGEXES = (
    r"\[\^[^\[\]\s]{1,200}\]",  # a footnote that another file defines
    r"\{(?::| ?[#.][A-Za-z])[^{}]{0,200}\}(?!\}| *[\w=]+ *\{)",  # attributes, but no ICU branch
)
TEXT_SYNTAX = re.compile(
    rf"(?P<space>[ \t]+)|(?P<escape>\\{ASCII_PUNCTUATION_REGEX})"
    r"|(?P<reference>&#?[0-9A-Za-z]{1,32};)"
    rf"|(?P<url>{URL_REGEX})|(?P<placeholder>{'|'.join(_PLACEHOLDER_REGEXES)})"
    rf"|(?P<anchor>{'|'.join(_ANCHOR_REGEXES)})|(?P<break>{TEMPLATE_STATEMENT_REGEX})"
)
_DIRECTIVE_LINE = re.compile(
    r":::|(?:!!!|\?\?\?\+?) +[\w-]|=== +\""  # containers, admonitions and tabs
    r"|\[![\w-]+\]|\[(?:TOC|\[_?(?:TOC|toc)_?\])\]\s*$"  # alerts, and tables of contents
    r"|\*\[[^\[\]]+\]:|--8<--"  # abbreviations and snippets
    r"|\{\{.*\}\}\s*$|import .* from [\"']"
)
_DEFINITION_MARKER = ":"
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"]*\s*$")


def separate_lines(source: str, items: list[Inline], starts_line: bool) -> list[Inline]:
    """Turn into breaks the directives of a paragraph, and the line ends between its sentences."""
    separated: list[Inline] = []
    previous_text = ""
    for is_line_end, group in groupby(items, _is_line_end):
        line = list(group)
        text = "".join(item.text for item in line)
        if is_line_end:
            separated += line
            continue
        can_be_directive = starts_line or bool(separated)
        if can_be_directive and _DIRECTIVE_LINE.match(
            source, line[0].source.start, line[-1].source.end
        ):
            line = [_convert_to_break(item) for item in line]
        elif separated and line[0].text == _DEFINITION_MARKER and text[1:2] == " ":
            line[0] = _convert_to_break(line[0])
        elif separated and _SENTENCE_END.search(previous_text) and not text[:1].islower():
            separated[-1] = _convert_to_break(separated[-1])
        separated += line
        previous_text = text
    return separated


def _is_line_end(item: Inline) -> bool:
    return item.name in ("line_end", "HardBreak")


def _convert_to_break(item: Inline) -> Inline:
    return Inline(InlineKind.BREAK, item.source)
