"""Normalization of PO syntax that gettext or other tools accept and Translate Toolkit does not."""

import re

from onmt_wr.formats.errors import ReadError

_STRING = r'"(?:[^"\\]|\\.)*"'
_KEYWORD = re.compile(r"msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?")
_UNCLOSED_STRING = re.compile(r'(?:msg\S+\s+)?"(?:[^"\\]|\\.)*\\?')
_ADJACENT_STRINGS = re.compile(rf"(msg[\w\[\]]+\s*)?((?:{_STRING}\s*){{2,}})")
_OBSOLETE_PREFIX = re.compile(r"^#~\s+")


def normalize_po_syntax(text: str, name: str) -> str:
    """Return `text` with LF line ends and in the usual layout. Entries keep their line numbers.

    - Indentation is removed.
    - A keyword that is alone on its line is joined with its first string.
    - Several strings on one line are concatenated.
    - A comment between the fields of an entry is moved above them.
    - `msgstr` has an index if the entry has a plural, and none otherwise.

    Raises:
        ReadError: A string has no closing quote.
    """
    lines: list[str] = []
    keyword_index = 0  # in `lines`, of the latest keyword
    entry_index = 0  # in `lines`, of the first keyword of the latest entry
    previous_keyword = "msgstr"
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.lstrip().rstrip("\r")
        if not line or line.startswith("#"):
            lines.append(_OBSOLETE_PREFIX.sub("#~ ", line))
            continue
        if _UNCLOSED_STRING.fullmatch(line):
            raise ReadError(
                f"{name} is not a valid PO file: the string on line {line_number} is never closed"
            )
        line = _concatenate_strings(line)

        keyword = _KEYWORD.match(line)
        if keyword is None:
            if lines and _KEYWORD.fullmatch(lines[keyword_index].rstrip()):
                lines[keyword_index] = f"{lines[keyword_index].rstrip()} {line}"
                line = ""
            lines.append(line)
            continue
        if previous_keyword.startswith("msgstr") and not keyword[0].startswith("msgstr"):
            entry_index = len(lines)
        else:
            # The sort is stable, so comments and fields each keep their order.
            lines[entry_index:] = sorted(lines[entry_index:], key=_is_field_line)
        keyword_index = len(lines)
        lines.append(_correct_keyword(keyword[0], previous_keyword) + line[keyword.end() :])
        previous_keyword = keyword[0]
    return "\n".join(lines)


def _is_field_line(line: str) -> bool:
    return not line.startswith("#")


def _concatenate_strings(line: str) -> str:
    if line.count('"') < 4:
        return line
    match = _ADJACENT_STRINGS.fullmatch(line)
    if match is None:
        return line
    content = "".join(string[1:-1] for string in re.findall(_STRING, match[2]))
    return f'{match[1] or ""}"{content}"'


def _correct_keyword(keyword: str, previous_keyword: str) -> str:
    if keyword == "msgstr" and previous_keyword == "msgid_plural":
        return "msgstr[0]"
    if keyword == "msgstr[0]" and previous_keyword == "msgid":
        return "msgstr"
    return keyword
