"""The interface of structured documents, in which only some of the text is translated."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, override

from onmt_wr.decoding.engine import Hypothesis

ENCODING_OPTION = "-src_encoding"


class Passage(NamedTuple):
    """A text to translate, such as a PO message or a subtitle."""

    text: str
    number: int  # the line of the input, or what `Document.number_label` names; for warnings
    is_wrapped: bool = False  # whether its line breaks only limit the width on screen
    context: str | None = None  # selects among exact matches: a msgctxt, or a unit's name
    plural_form: int | None = None  # selects among exact matches: the index of a msgstr
    format_flags: frozenset[str] | None = None  # of a software message, such as "c-format"
    # Returns whether the document can hold a translation, from a memory or from the model.
    accepts_translation: Callable[[str], bool] | None = None


class Document(ABC):
    """A parsed file with the passages that need translation.

    Attributes:
        name: The file's name, for messages.
        passages: The texts to translate, in document order. `prepare_passages` completes them.
        target_language: The language that the file declares for its translations, if any.
        number_label: What `Passage.number` counts, for warnings.
    """

    number_label = "Line"

    def __init__(self, name: str) -> None:
        self.name = name
        self.passages: list[Passage] = []
        self.target_language: str | None = None

    def prepare_passages(  # noqa: B027
        self, source_language: str | None, target_language: str | None
    ) -> None:
        """Update `passages` for the model's languages. It is called once, before translation."""

    @abstractmethod
    def render_translations(self, translations: list[Hypothesis], language: str | None) -> bytes:
        """Return the translated file.

        Args:
            translations: One result for each of `passages`.
            language: The language of the translations, if it is known.
        """

    @abstractmethod
    def find_output_lines(self, output: bytes) -> list[int]:
        """Return the line of `output` on which the translation of each passage starts.

        `output` is the result of the last call of `render_translations`.
        """


class TextDocument(Document):
    """A text file, which is written in UTF-8, with the input's line ends and byte-order mark."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(name)
        self._has_byte_order_mark = data.startswith(codecs.BOM_UTF8)
        first_line = data.partition(b"\n")[0].rstrip(b"\0")  # UTF-16 has a NUL after the CR
        self._has_crlf = first_line.endswith(b"\r")

    @override
    def render_translations(self, translations: list[Hypothesis], language: str | None) -> bytes:
        text = self._render_text(translations, language)
        if self._has_crlf:
            text = text.replace("\n", "\r\n")
        return text.encode("utf-8-sig" if self._has_byte_order_mark else "utf-8")

    @abstractmethod
    def _render_text(self, translations: list[Hypothesis], language: str | None) -> str:
        """Insert the translations, and return the document with LF line ends."""
