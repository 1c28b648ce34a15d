"""The directives of format strings, in the languages that gettext's format flags name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from onmt_wr.formats.messages import Branch, Code, CodeKind, Message, Part, Selection


class _Syntax(NamedTuple):
    """The syntax of one language.

    Attributes:
        regex: Matches a directive. The group `key` has the number or the name of its argument,
            without which it takes the next argument. The group `type` has what must not change
            about that argument. The group `literal` matches an escape that takes no argument.
        escapes: The replacement for each character that is invalid outside a directive.
        allows_omission: Whether a plural form for a single quantity can omit an argument.
    """

    regex: str
    escapes: Mapping[str, str]
    allows_omission: bool = True


_PERCENT = {"%": "%%"}
_BRACES = {"{": "{{", "}": "}}"}
_POSITION = r"(?:(?P<key>\d+)\$)?"
_WIDTH = r"(?:\d++|\*(?:\d+\$)?)?(?:\.(?:\d*|\*(?:\d+\$)?))?"
_NAME = r"[A-Za-z_][A-Za-z\d_]*"
_C_TYPE = r"(?P<type><PRI\w+>|(?:hh|ll|[hlLqjzZt])?[A-Za-z@])"
_PRINTF = _Syntax(rf"(?P<literal>%%)|%{_POSITION}[-+ #0'I]*+{_WIDTH}{_C_TYPE}", _PERCENT)
_BRACE_FIELD = _Syntax(
    r"(?P<literal>\{\{|\}\})"
    r"|\{(?P<key>[^{}\s:!,]+)?(?:\s*,\s*-?\d+)?(?:[:!](?:[^{}]|\{[^{}]*\})*)?\}",
    _BRACES,
)
_NUMBERED = _Syntax(r"%(?P<key>[1-9]\d?)", {})
_TILDE = _Syntax(
    r"(?P<literal>~[~%&\n])|~(?P<type>(?:[-+\d,vV#]|'.)*[:@]*\S)",
    {"~": "~~"},
    allows_omission=False,
)
_JAVA = _Syntax(
    r"(?P<literal>'[^']*(?:'|\Z))"
    r"|\{(?P<key>\d+)(?:,\s*(?P<type>\w+)\s*(?:,(?P<style>(?:[^{}]|\{[^{}]*\})*))?)?\}",
    {"'": "''", "{": "(", "}": ")"},
)
# Other flags, such as awk-format, javascript-format and lua-format, use the syntax of C.
_SYNTAX_BY_LANGUAGE = {
    "boost": _Syntax(
        r"(?P<literal>%%)"
        rf"|%(?:\|(?=[^|\s]*\|))?(?:(?P<key>\d+)(?:\$|(?=%)))?[-+ #0'_=]*+{_WIDTH}"
        r"(?:(?<=\d)%|[hlL]*(?P<type>[A-Za-z])?\||[hlL]*[A-Za-z])",
        _PERCENT,
    ),
    "c++": _BRACE_FIELD,
    "csharp": _BRACE_FIELD,
    "gcc-internal": _Syntax(
        rf"(?P<literal>%[%<>'m])|%{_POSITION}[q+#]*+{_WIDTH}(?P<type>(?:ll?|w)?[A-Za-z])", _PERCENT
    ),
    "go": _Syntax(
        rf"(?P<literal>%%)|%[-+ #0]*+{_WIDTH}(?:\[(?P<key>\d+)\])?(?P<type>[A-Za-z])", _PERCENT
    ),
    "java": _JAVA,
    "java-printf": _Syntax(
        rf"(?P<literal>%[%n])|%{_POSITION}[-+ #0,(<]*+{_WIDTH}(?P<type>[tT]?[A-Za-z])", _PERCENT
    ),
    "kde": _NUMBERED,
    "kde-kuit": _NUMBERED,
    "lisp": _TILDE,
    "object-pascal": _Syntax(
        rf"(?P<literal>%%)|%(?:(?P<key>\d+):)?-?{_WIDTH}(?P<type>[A-Za-z])", _PERCENT
    ),
    "perl-brace": _Syntax(rf"\{{(?P<key>{_NAME})\}}", {}),
    "php": _Syntax(
        rf"(?P<literal>%%)|%{_POSITION}(?:[-+ 0]|'.)*+{_WIDTH}l?(?P<type>[A-Za-z])", _PERCENT
    ),
    "phrase": _Syntax(r"\{\w{1,3}[>}]|<\w{1,3}\}", {}),  # the inline tags of MXLIFF: {1>text<1}
    "python": _Syntax(
        r"(?P<literal>%%)"
        rf"|%(?:\((?P<key>(?:[^()]|\([^()]*\))*)\))?[-+ #0]*+{_WIDTH}[hlL]?(?P<type>[A-Za-z])",
        _PERCENT,
    ),
    "python-brace": _BRACE_FIELD,
    "qt": _Syntax(r"%L?(?P<key>\d\d?)", {}, allows_omission=False),
    "qt-plural": _Syntax(r"%L?(?P<key>n)", {}),
    "ruby": _Syntax(
        r"(?P<literal>%%)"
        rf"|%[-+ #0]*+{_WIDTH}(?:[<{{]?(?P<key>(?<=[<{{])\w+|\d+(?=\$))[>$]?)?"
        rf"(?:\}}|[-+ #0]*+{_WIDTH}(?P<type>[A-Za-z]))",
        _PERCENT,
        allows_omission=False,
    ),
    "rust": _BRACE_FIELD,
    "scheme": _TILDE,
    # The rest of a path, as in $HOME/bin, is kept with its variable.
    "sh": _Syntax(rf"\$(?P<brace>\{{)?(?P<key>{_NAME})(?(brace)\}})(?a:/[\w.-]*\w)*", {"$": ""}),
    "smalltalk": _Syntax(r"(?P<literal>%%)|%(?P<key>[1-9])", _PERCENT),
    "ycp": _Syntax(r"(?P<literal>%%)|%(?P<key>[1-9])", _PERCENT),
}
_NUMERIC_TYPE = re.compile(r"<PRI\w+>|[hlLqjzZt]*[diouxXeEfFgG]|number|choice")
_EQUIVALENT_TYPES = str.maketrans("ioxXeEFgG", "duuufffff")
_JAVA_CHOICE_LIMIT = re.compile(r"((?:^|\|)[^#<≤|]*[#<≤])")

type _Arguments = set[tuple[str, str]]  # the key and the type of each


@dataclass(frozen=True)
class FormatString:
    """A source string, in the syntaxes of its format flags."""

    source: str
    syntaxes: tuple[_Syntax, ...]

    @classmethod
    def from_flags(cls, source: str, flags: Iterable[str]) -> "FormatString":
        """Use each flag such as "c-format", unless `source` is invalid in it, as `msgfmt` does."""
        syntaxes = []
        for flag in sorted(flags):
            if flag.endswith("-format") and not flag.startswith(("no-", "impossible-")):
                language = flag.removeprefix("possible-").removesuffix("-format")
                syntax = _SYNTAX_BY_LANGUAGE.get(language, _PRINTF)
                if _find_arguments(source, syntax) is not None:
                    syntaxes.append(syntax)
        return cls(source, tuple(syntaxes))

    def accepts_translation(self, translation: str, allows_omission: bool = False) -> bool:
        """Return whether `translation` is valid and uses the arguments of the source.

        `allows_omission` lets a plural form omit one argument, as "one file" omits the count.
        """
        for syntax in self.syntaxes:
            expected = _find_arguments(self.source, syntax) or set()
            arguments = _find_arguments(translation, syntax)
            if arguments is None or not arguments <= expected:
                return False
            max_omitted_count = int(allows_omission and _can_omit(self.source, syntax))
            if len(expected - arguments) > max_omitted_count:
                return False
        return True

    def build_message(self, parts: Sequence[Part]) -> Message:
        """Find the directives in `parts`, which make up the source."""
        escapes: dict[str, str] = {}
        for syntax in self.syntaxes:
            escapes |= syntax.escapes
            parts = [new_part for part in parts for new_part in _split_part(part, syntax)]

        def is_equivalent(source: str, translation: str) -> bool:
            return FormatString(source, self.syntaxes).accepts_translation(translation)

        return Message(tuple(parts), partial(_escape_text, escapes), is_equivalent)


def _can_omit(source: str, syntax: _Syntax) -> bool:
    if syntax is _SYNTAX_BY_LANGUAGE["python"]:  # the % operator must consume its whole tuple
        return "%(" in source
    return syntax.allows_omission


def _escape_text(escapes: Mapping[str, str], text: str, _following_syntax: str) -> str:
    return text.translate(str.maketrans(dict(escapes)))


def _find_arguments(text: str, syntax: _Syntax) -> _Arguments | None:
    """Return the arguments that `text` uses, or None if it is not a valid format string."""
    plain_text = re.sub(syntax.regex, "", text)
    if any(character in plain_text for character in syntax.escapes):
        return None
    arguments = set()
    sequential_count = 0
    for match in re.finditer(syntax.regex, text):
        groups = match.groupdict()
        if groups.get("literal"):
            continue
        key = groups.get("key")
        if key is None:
            sequential_count += 1
            key = str(sequential_count)
        argument_type = groups.get("type") or ""
        if len(argument_type) <= 3:
            argument_type = argument_type.translate(_EQUIVALENT_TYPES)
        arguments.add((key, argument_type + "*" * match[0].count("*")))
    return arguments


def _split_part(part: Part, syntax: _Syntax) -> Iterator[Part]:
    if isinstance(part, Code):  # such as <code>%s</code>
        directives = map(_convert_directive, re.finditer(syntax.regex, part.text))
        if any(directive.is_sequential for directive in directives):
            part = part._replace(is_sequential=True)
    if not isinstance(part, str):
        yield part
        return
    position = 0
    for match in re.finditer(syntax.regex, part):
        yield part[position : match.start()]
        yield _convert_java_directive(match) if syntax is _JAVA else _convert_directive(match)
        position = match.end()
    yield part[position:]


def _convert_directive(match: re.Match[str]) -> Code:
    groups = match.groupdict()
    if not groups:
        return Code(match[0], CodeKind.TAG, is_sequential=True)
    if groups.get("literal"):
        return Code(match[0], CodeKind.TAG)
    is_numeric = _NUMERIC_TYPE.fullmatch(groups.get("type") or "") or match[0].startswith("%L")
    kind = CodeKind.NUMBER if is_numeric else CodeKind.TEXT
    return Code(match[0], kind, is_sequential=groups.get("key") is None)


def _convert_java_directive(match: re.Match[str]) -> Part:
    if match["literal"] and not re.search("[{}]", match[0]):
        return "'" if match[0] == "''" else match[0]
    if match["type"] != "choice" or not match["style"]:
        return _convert_directive(match)
    leading_text, *pieces = _JAVA_CHOICE_LIMIT.split(match["style"])
    # A branch is unquoted a second time if it has a directive, so it gets no ASCII apostrophes.
    escape_text = partial(_escape_text, {**_JAVA.escapes, "'": "’", "|": "/"})
    branches = tuple(
        Branch(limit, Message(tuple(_split_part(text, _JAVA)), escape_text), "")
        for limit, text in zip(pieces[::2], pieces[1::2], strict=True)
    )
    return Selection(
        match.string[match.start() : match.start("style")] + leading_text, branches, "}"
    )
