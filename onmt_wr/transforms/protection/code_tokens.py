"""Recognizing code, such as paths, options and formulas, by features that prose does not have."""

from collections.abc import Iterator

import regex

from onmt_wr.transforms.protection.quantities import CURRENCY_REGEX
from onmt_wr.transforms.protection.spans import SPACED_LETTER_REGEX

_LETTER = SPACED_LETTER_REGEX
_WORD_CHARACTER = rf"[{_LETTER}\d_]"
_INNER_ARGUMENTS = r"\((?:[^()]|\([^()]{0,100}+\)){0,100}+\)"
_ARGUMENTS = rf"\((?:[^()]|{_INNER_ARGUMENTS}){{0,200}}+\)"  # nested up to three levels
# Two words with a slash are otherwise alternatives, as in "read/write".
_DIRECTORY_NAMES = (
    "app|application|assets|bin|build|config|data|dev|dist|docs?|etc|home|include|lib|logs?|opt"
    "|origin|public|scripts|share|src|static|tests?|tmp|usr|var|vendor"
)
_MODIFIER_KEY = r"(?i:ctrl|strg|alt|shift|cmd|command|option|meta|super|win)"
SHORTCUT_PATTERN = regex.compile(
    rf"(?<!{_WORD_CHARACTER})(?:{_MODIFIER_KEY}(?: ?\+ ?|-(?=[A-Z])))+"
    rf"(?:{_WORD_CHARACTER}+|[^\w\s])",
    regex.V1,
)

# Code that may contain tags: `cp <file>`, <code>ls</code> and H<sub>2</sub>O.
VERBATIM_PATTERN = regex.compile(
    r"(?<!`)(?P<backticks>`{1,3})[^`\s][^`]{0,200}(?P=backticks)"
    r"|<(?P<name>code|kbd|samp|tt|var)(?: [^<>]{0,200})?>.{0,500}?</(?P=name)>"
    r"|(?:(?<![A-Za-z\d])(?:\d{1,9}|[A-Za-z]{1,2}))?"
    r"(?:<(?P<name>su[bp])>[^<> ]{1,20}</(?P=name)>[A-Z]*)+"
)
# Code that has delimiters, and so may contain spaces.
DELIMITED_CODE_PATTERN = regex.compile(
    r"!?\[[^\[\]]{0,200}\]\((?:[^()\s]|\([^()\s]{0,200}\)){1,500}\)"  # a Markdown link
    r"|(?<![A-Za-z])[A-Z]:\\(?:[!-\[\]-~]++\\)*+[A-Za-z]++(?: [A-Z(][\w()]*+){1,3}"  # Program Files
    r"(?:\\[!-\[\]-~]*)+(?<![.,;:!?)\"'])"
    r"|\[(?=[A-Z_]{0,40}\d)(?=[\d_]{0,40}[A-Z])[A-Z\d_]{2,40}\]"  # [X12X]
    r"|(?<!\S)[A-Za-z] [<>!=]?= -?[A-Za-z\d]+(?:[.,]\d+)*(?![\w%(])"  # x = 5
    r"|[⌘⌥⇧⌃]{1,4}[A-Z\d]"
    rf"|{SHORTCUT_PATTERN.pattern}",
    regex.V1,
)
# A run of characters without spaces, except in the arguments of a call. Unspaced scripts end it.
_TOKEN_PATTERN = regex.compile(
    rf"(?:(?<={_WORD_CHARACTER})(?=\([^()]{{0,200}}[,;=\"])"
    rf"{_ARGUMENTS}|[!-~{_LETTER}])+",
    regex.V1,
)
_CODE_FEATURE_PATTERN = regex.compile(
    r"^--+[A-Za-z]|[A-Z]-{3,}$|^-(?!nya)(?:[A-Za-z]{1,3}|[a-z][-a-z_]+)$"  # options
    rf"|^(?:~|\.\.?)?/\.?{_LETTER}|^[A-Za-z]:[\\/]|\\{_WORD_CHARACTER}"  # paths
    rf"|^[a-z][\w.-]*/(?:[\w.-]+/|$)|^(?:{_DIRECTORY_NAMES})/[a-z*]"  # relative paths
    rf"|{_WORD_CHARACTER}\.[a-z][a-z\d]|[a-z]{{3}}\.[a-z]$|[A-Z]{{2}}\.[A-Z]{{2}}"  # files, domains
    r"|^\*?\.[A-Za-z]{2}"  # extensions
    r"|\$[A-Za-z_({]|%[A-Z_]{2}|^[@#]\w|^__\w|^:[a-z]{2}"  # variables
    r"|\w[@<>\[]\w|^[a-z]+:[a-z\d]|[A-Z]#|\d\.\.\d"  # punctuation inside a word
    r"|^v\d[\d.]*-\w"  # versions
    rf"|^={_WORD_CHARACTER}|[\w)](?:[+*^|]|[<>!=]?=|::|->)[-\w(\"'$]|[A-Za-z]\+\+"  # expressions
    r"|\w\(\)|^[A-Z][A-Z.]+\(|\w\([^()]*[\d,;_=\"]"  # calls, but not "file(s)"
    r"|\d[eE]-?\d|[A-Z]{2}-\d"  # 1e-5 and UTF-8
    r"|^\w+(?:[-.]\w+)+_|_\w+[-.]\w",  # snake case with other separators
    regex.V1,
)
# Matches only the "mp3" of "mp3-Dateien".
_IDENTIFIER_PATTERN = regex.compile(r"(?<!\w)(?=\w*[A-Za-z]\d)\w+(?:[-.:](?=\w*\d)\w+)*")
# These have code features, but they are quantities.
_QUANTITY_TOKEN_PATTERN = regex.compile(
    rf"(?!.*\.\.)[-+<>=~]*(?:{CURRENCY_REGEX}\.?)?[\d.,]+(?:-(?:{CURRENCY_REGEX})?[\d.,]*)?",
    regex.V1,
)
# The second part of a German compound, as in "Farbtöne und -werte", is not an option.
_ELLIPSIS_PATTERN = regex.compile(r"(?<= (?:und|oder|bzw\.) )-\p{Ll}{4}")
_PLAIN_WORD_PATTERN = regex.compile(r"\p{L}+[,.]?")
_QUOTES = "\"'"
_SENTENCE_PUNCTUATION = ".,;:!?"
_BRACKET_PAIRS = ("()", "[]")
_MAX_PUNCTUATION_LENGTH = 8  # around one token


def _strip_punctuation(token: str) -> tuple[int, int]:
    """Return the range of `token` without the punctuation of the surrounding sentence."""
    start = 0
    end = len(token)
    for _ in range(_MAX_PUNCTUATION_LENGTH):
        text = token[start:end]
        if not text:
            break
        if text[0] in _QUOTES or text[0] in "([":
            start += 1
        elif text[-1] in _SENTENCE_PUNCTUATION or _ends_with_unpaired_mark(text):
            end -= 1
        else:
            break
    return start, end


def _ends_with_unpaired_mark(text: str) -> bool:
    for opening, closing in map(tuple, _BRACKET_PAIRS):
        if text[-1] == closing:
            return text.count(closing) > text.count(opening)
    return text[-1] in _QUOTES and text.count(text[-1]) % 2 == 1


def find_code_tokens(text: str) -> Iterator[tuple[int, int]]:
    """Yield the range of each token with a code feature. Tags and links must have been masked."""
    for match in _TOKEN_PATTERN.finditer(text):
        if _PLAIN_WORD_PATTERN.fullmatch(match[0]):
            continue
        start, end = _strip_punctuation(match[0])
        token = match[0][start:end]
        offset = match.start() + start
        if _QUANTITY_TOKEN_PATTERN.fullmatch(token) or _ELLIPSIS_PATTERN.match(text, offset):
            continue
        if _CODE_FEATURE_PATTERN.search(token):
            yield offset, offset + len(token)
        else:
            for identifier in _IDENTIFIER_PATTERN.finditer(token):
                yield offset + identifier.start(), offset + identifier.end()
