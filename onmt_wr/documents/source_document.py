"""Documents that are edited as text, so that everything outside the translations is unchanged."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, override

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.documents.base import ENCODING_OPTION, Passage, TextDocument
from onmt_wr.documents.segmentation import find_segments
from onmt_wr.documents.tagged_text import TaggedText
from onmt_wr.errors import UserError
from onmt_wr.formats.inline import Inline, Span

type Pieces = Sequence[str | Span]  # new text, and ranges that are copied from the source
type Spellings = Mapping[int, str]  # a table for `str.translate`
# Returns the pieces for a translation's items, or None if the format cannot express them.
type Serializer = Callable[[list[Inline], Spellings], Pieces | None]

_LINE_END = re.compile(r"\r\n?|\n")


class DecodingError(UserError):
    """The bytes of a file are not text in the given encoding."""


class Edit(NamedTuple):
    """A replacement. Other edits can lie inside the ranges that it copies."""

    span: Span
    pieces: Pieces
    passage_index: int | None = None


class Segment(NamedTuple):
    span: Span
    tagged_text: TaggedText
    serializer: Serializer
    spellings: Spellings

    def render_translation(self, translation: str) -> Pieces | None:
        if translation == self.tagged_text.text:
            return [self.span]
        if not self.tagged_text.accepts_translation(translation):
            return None
        return self.serializer(self.tagged_text.decode_translation(translation), self.spellings)

    def accepts_translation(self, translation: str) -> bool:
        return self.render_translation(translation) is not None


def decode_document(data: bytes, name: str, encoding: str) -> str:
    """Decode `data`, with its line ends as they are. A UTF-16 byte-order mark wins."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        source = data.decode(encoding)
    except LookupError:
        raise UserError(f"{ENCODING_OPTION}: unknown encoding '{encoding}'") from None
    except UnicodeDecodeError as error:
        invalid_offset = error.start
    else:
        if "\0" not in source:
            return source.removeprefix("\ufeff")
        invalid_offset = data.find(b"\0")
    line_number = data.count(b"\n", 0, invalid_offset) + 1
    raise DecodingError(
        f"{name}, line {line_number}: not {encoding} text; save it as UTF-8, or specify its "
        f"encoding with {ENCODING_OPTION}"
    )


def serialize_items(items: list[Inline], spellings: Spellings) -> Pieces:
    """Copy the items that have a source, and apply `spellings` to the new text."""
    return [item.source or item.text.translate(spellings) for item in items]


class SourceDocument(TextDocument):
    """A text file whose parser gives the offsets of its content."""

    def __init__(self, data: bytes, name: str, source: str) -> None:
        super().__init__(data, name)
        self._source = source
        self._segments: list[Segment] = []
        self._line_ends = [match.end() for match in _LINE_END.finditer(source)]
        self._output_lines: dict[int, int] = {}
        self._has_crlf = False  # `source` keeps its line ends, which can be mixed

    @override
    def find_output_lines(self, output: bytes) -> list[int]:
        return [self._output_lines[index] for index in range(len(self.passages))]

    def _add_segments(
        self, items: list[Inline], serializer: Serializer, is_wrapped: bool = False
    ) -> None:
        """Add the passages of a paragraph, whose `items` cover a contiguous range."""
        for indices in find_segments(items):
            self._add_segment(items[indices], serializer, is_wrapped)

    def _add_segment(
        self, items: list[Inline], serializer: Serializer, is_wrapped: bool = False
    ) -> None:
        span = Span(items[0].source.start, items[-1].source.end)
        tagged_text = TaggedText(items, is_wrapped)
        segment = Segment(span, tagged_text, serializer, self._find_spellings(items))
        self._segments.append(segment)
        line_number = bisect_right(self._line_ends, span.start) + 1
        self.passages.append(
            Passage(
                tagged_text.text,
                line_number,
                is_wrapped,
                accepts_translation=segment.accepts_translation,
            )
        )

    def _sort_passages(self) -> None:
        """Put `passages` in document order, after those of attributes have been added."""
        order = sorted(range(len(self._segments)), key=lambda index: self._segments[index].span)
        self._segments = [self._segments[index] for index in order]
        self.passages = [self.passages[index] for index in order]

    def _find_spellings(self, items: list[Inline]) -> Spellings:
        """Map each character that `items` write in a special way, such as `&nbsp;`, to that."""
        return {
            ord(item.text): self._source[slice(*item.source)]
            for item in items
            if item.name == "reference" and len(item.text) == 1 and item.text not in " \t"
        }

    def _list_additional_edits(self, changed_spans: list[Span], language: str | None) -> list[Edit]:
        """Return the edits outside the passages. `changed_spans` are in document order."""
        return []

    @override
    def _render_text(self, translations: list[Hypothesis], language: str | None) -> str:
        edits = []
        changed_spans = []
        for index, (segment, translation) in enumerate(
            zip(self._segments, translations, strict=True)
        ):
            pieces = segment.render_translation(translation.text)
            if pieces is None:
                raise ValueError(f"passage {index} does not accept {translation.text!r}")
            edits.append(Edit(segment.span, pieces, index))
            if pieces != [segment.span]:
                changed_spans.append(segment.span)
        edits += self._list_additional_edits(changed_spans, language)
        edits.sort(key=lambda edit: (edit.span.start, -edit.span.end))

        parts = []
        line_number = 1
        for part in self._apply_edits(Span(0, len(self._source)), edits, 0):
            if isinstance(part, int):
                self._output_lines[part] = line_number
            else:
                parts.append(part)
                line_number += len(_LINE_END.findall(part))
        return "".join(parts)

    def _apply_edits(self, span: Span, edits: list[Edit], first_index: int) -> Iterator[str | int]:
        """Yield the edited text of `span`, and the index of each passage before its text."""
        offset = span.start
        while True:
            index = bisect_left(edits, offset, first_index, key=lambda edit: edit.span.start)
            if index == len(edits) or edits[index].span.start >= span.end:
                break
            edit = edits[index]
            yield self._source[offset : edit.span.start]
            if edit.passage_index is not None:
                yield edit.passage_index
            for piece in edit.pieces:
                if isinstance(piece, str):
                    yield piece
                else:
                    yield from self._apply_edits(piece, edits, index + 1)
            offset = edit.span.end
        yield self._source[offset : span.end]
