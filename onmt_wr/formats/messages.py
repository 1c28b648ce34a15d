"""Software messages, as text that is translated and syntax that must be kept."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class CodeKind(Enum):
    """What a code stands for in the sentence."""

    TEXT = auto()
    NUMBER = auto()
    TAG = auto()


class Code(NamedTuple):
    """Syntax inside a sentence, such as a format directive."""

    text: str
    kind: CodeKind = CodeKind.TEXT
    is_sequential: bool = False  # whether it must keep its order among other such codes


class Boundary(NamedTuple):
    """Syntax between two texts that are translated separately, such as `</p>`."""

    text: str


class Branch(NamedTuple):
    """One alternative of a selection. In ` one {# file}`, `message` is `# file`."""

    prefix: str
    message: "Message"
    suffix: str


class Selection(NamedTuple):
    """A code that contains translatable branches, such as an ICU plural argument."""

    prefix: str
    branches: tuple[Branch, ...]
    suffix: str


type Part = str | Code | Boundary | Selection


@dataclass(frozen=True)
class Message:
    """A parsed message.

    Attributes:
        parts: The content, in order. A string is unescaped text.
        escape_text: Converts translated text, so that it cannot be read as syntax. Its second
            argument is the syntax that follows the text, or "" at the end of the message.
        is_equivalent: Takes a part of the message and its translation, both escaped. It detects
            a translated text that has merged with a code, or has changed the order of codes.
        warnings: What a reviewer should know about any translation of the message.
    """

    parts: tuple[Part, ...]
    escape_text: Callable[[str, str], str] = lambda text, _: text
    is_equivalent: Callable[[str, str], bool] = lambda _source, _translation: True
    warnings: tuple[str, ...] = ()
