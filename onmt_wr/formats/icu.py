"""Parser for ICU messages with plural and select arguments, built on pyicumessageformat."""

import re
from collections import deque
from dataclasses import dataclass
from functools import cache, partial

from babel import Locale, UnknownLocaleError
from pyicumessageformat import Parser

from onmt_wr.formats.messages import Branch, Code, CodeKind, Message, Part, Selection
from onmt_wr.text.languages import get_base_language

SAMPLE_QUANTITIES = range(200)  # enough to reach every plural form of ordinary counts

_SELECTION_START = re.compile(r"\{\s*[^\s{},]+\s*,\s*(?:plural|selectordinal|select)\s*,")
# Double braces are the syntax of other libraries.
_TYPED_ARGUMENT = re.compile(
    r"(?<!\{)\{\s*\w+\s*,\s*(?:number|date|time|spellout|ordinal|duration)\s*[,}]"
)
_QUOTING_REGEX = r"''|'[{}#](?:[^']|'')*'?"
_ELEMENT_WITH_ID = re.compile(r"<[^<>]*\sid=")
_NUMERIC_TYPES = {"number", "spellout", "ordinal"}
_INVALID_SYNTAX_WARNING = "the text is not a complete ICU message, so it was not translated."
_ADDED_BRANCH_WARNING = (
    "the target language needs more plural branches than the source has, so they were copied "
    "from 'other'. Check their word forms."
)


def has_icu_selection(text: str) -> bool:
    """Return whether `text` has the start of a plural, selectordinal or select argument."""
    return _SELECTION_START.search(text) is not None


def is_icu_message(text: str) -> bool:
    """Return whether `text` has an argument with a type, such as plural or number."""
    return "{" in text and (has_icu_selection(text) or _TYPED_ARGUMENT.search(text) is not None)


def split_lines(text: str) -> list[str]:
    """Split `text` at each line break, except those inside the braces of an ICU message."""
    if not has_icu_selection(text):
        return text.split("\n")
    results = []
    pending_lines = []
    depth = 0
    for line in text.split("\n"):
        pending_lines.append(line)
        unquoted_line = re.sub(_QUOTING_REGEX, "", line)
        depth = max(0, depth + unquoted_line.count("{") - unquoted_line.count("}"))
        if depth == 0:
            joined_lines = "\n".join(pending_lines)
            results += [joined_lines] if has_icu_selection(joined_lines) else pending_lines
            pending_lines = []
    return results + pending_lines


def parse_icu_message(text: str, target_language: str | None) -> Message:
    """Parse `text`, and add the plural branches that `target_language` needs.

    An invalid message is one code, as a translation could not keep its syntax.
    """
    tokens: list[dict[str, str]] = []
    try:
        Parser({"require_other": False}).parse(text, tokens)  # Angular does not require it
    except SyntaxError:
        return Message((Code(text),), warnings=(_INVALID_SYNTAX_WARNING,))
    reader = _TokenReader(
        deque((token["type"], token["text"]) for token in tokens), target_language
    )
    message = reader.read_message(is_plural=False)
    warnings = (_ADDED_BRANCH_WARNING,) if reader.added_branch_count else ()
    return Message(message.parts, message.escape_text, warnings=warnings)


@dataclass
class _TokenReader:
    """Builds a message from the tokens of a valid one. Unlike the AST, they keep all whitespace."""

    tokens: deque[tuple[str, str]]  # the type and the text of each
    target_language: str | None
    added_branch_count: int = 0

    def read_message(self, is_plural: bool) -> Message:
        """Read up to the closing brace of a branch, or to the end."""
        parts: list[Part] = []
        while self.tokens and self.tokens[0] != ("syntax", "}"):
            token_type, text = self.tokens.popleft()
            if token_type == "text":
                parts += _unescape_text(text, is_plural)
            elif token_type == "hash":
                parts.append(Code(text, CodeKind.NUMBER))
            else:
                parts.append(self._read_argument(is_plural))
        return Message(tuple(parts), partial(_escape_text, is_plural=is_plural))

    def _read_argument(self, is_inside_plural: bool) -> Code | Selection:
        """Read from after the opening brace."""
        header = "{"
        argument_type = ""
        while self.tokens[0][0] != "selector":
            token_type, text = self.tokens.popleft()
            header += text
            if token_type == "type":
                argument_type = text
            if (token_type, text) == ("syntax", "}"):
                is_numeric = argument_type in _NUMERIC_TYPES
                return Code(header, CodeKind.NUMBER if is_numeric else CodeKind.TEXT)

        branches = []
        initial_count = self.added_branch_count
        prefix = header[len(header.rstrip()) :]
        while (token := self.tokens.popleft()) != ("syntax", "}"):
            prefix += token[1]
            if token == ("syntax", "{"):
                message = self.read_message(is_inside_plural or argument_type != "select")
                branches.append(Branch(prefix, message, self.tokens.popleft()[1]))
                prefix = ""
        # To copy branches that contain copies would make the size exponential in the depth.
        if argument_type != "select" and self.added_branch_count == initial_count:
            quantities = _group_quantities(self.target_language, argument_type == "selectordinal")
            completed_branches = _complete_plural(branches, quantities, "offset:" in header)
            self.added_branch_count += len(completed_branches) - len(branches)
            branches = completed_branches
        return Selection(header.rstrip(), tuple(branches), prefix + "}")


def _complete_plural(
    branches: list[Branch], quantities_by_category: dict[str, list[int]], has_offset: bool
) -> list[Branch]:
    """Add a copy of `other` for each category of the target language that has no branch."""
    branches = list(branches)
    selectors = [branch.prefix.strip().removesuffix("{").strip() for branch in branches]
    if "other" not in selectors:
        return branches
    other_index = selectors.index("other")
    other = branches[other_index]
    if _has_element_with_id(other.message):  # a copy would repeat the id
        return branches

    def has_implicit_quantities(category: str) -> bool:
        quantities = quantities_by_category.get(category, [])
        return any(f"={quantity}" not in selectors for quantity in quantities)

    # "One file" does not fit a category that also has other quantities, such as 21 in Russian.
    if "one" in selectors and "=1" not in selectors and not has_offset:
        index = selectors.index("one")
        one = branches[index]
        selectors[index] = "=1"
        omits_quantity = _count_codes(one.message) < _count_codes(other.message)
        if omits_quantity and has_implicit_quantities("one"):
            branches[index] = one._replace(prefix=one.prefix.replace("one", "=1"))
        else:
            selectors[index] = "one"

    added_branches = [
        other._replace(prefix=other.prefix.replace("other", category))
        for category in quantities_by_category
        if category not in selectors and has_implicit_quantities(category)
    ]
    return branches[:other_index] + added_branches + branches[other_index:]


def _count_codes(message: Message) -> int:
    return sum(isinstance(part, Code) for part in message.parts)


@cache
def _group_quantities(language: str | None, is_ordinal: bool) -> dict[str, list[int]]:
    """Return the sample quantities of each plural category that CLDR gives for `language`."""
    try:
        locale = Locale.parse(get_base_language(language))
    except (UnknownLocaleError, ValueError):
        return {}
    select_category = locale.ordinal_form if is_ordinal else locale.plural_form
    groups: dict[str, list[int]] = {name: [] for name in ("zero", "one", "two", "few", "many")}
    for quantity in SAMPLE_QUANTITIES:
        groups.setdefault(select_category(quantity), []).append(quantity)
    return groups


def _has_element_with_id(message: Message) -> bool:
    for part in message.parts:
        if isinstance(part, str) and _ELEMENT_WITH_ID.search(part):
            return True
        branches = part.branches if isinstance(part, Selection) else ()
        if any(_has_element_with_id(branch.message) for branch in branches):
            return True
    return False


def _unescape_text(text: str, is_plural: bool) -> list[Part]:
    """Return `text` with single apostrophes, and with a code for each quoted literal."""
    regex = _QUOTING_REGEX if is_plural else _QUOTING_REGEX.replace("#", "")
    parts: list[Part] = []
    for index, piece in enumerate(re.split(f"({regex})", text)):
        if piece == "''":
            parts.append("'")
        else:
            parts.append(Code(piece) if index % 2 else piece)
    return parts


def _escape_text(text: str, following_syntax: str, is_plural: bool) -> str:
    """Quote syntax characters, and double each apostrophe that would start a quotation."""
    special_characters = "{}#" if is_plural else "{}"

    def escape_run(match: re.Match[str]) -> str:
        next_character = (text[match.end() : match.end() + 1] or following_syntax)[:1]
        if match[0] == "'" and next_character not in ("{", "}", "#", "|", "<", "'"):
            return "'"
        doubled = match[0].replace("'", "''")
        quotable = doubled.lstrip("'")
        apostrophes = doubled.removesuffix(quotable)
        return f"{apostrophes}'{quotable}'" if quotable else apostrophes

    return re.sub(f"['{special_characters}]+", escape_run, text)
