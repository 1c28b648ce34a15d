"""Translation of Markdown. Each translation is parsed again, to check that it adds no markup."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import accumulate, product
from typing import NamedTuple, override

from onmt_wr.documents.html import DocumentWithHtml
from onmt_wr.documents.segmentation import find_segments
from onmt_wr.documents.source_document import (
    Edit,
    Pieces,
    Serializer,
    Spellings,
    decode_document,
    serialize_items,
)
from onmt_wr.errors import UserError
from onmt_wr.formats.inline import Inline, InlineKind, Span
from onmt_wr.formats.markdown import MarkdownFile, Paragraph, parse_markdown
from onmt_wr.formats.markdown_syntax import ASCII_PUNCTUATION_REGEX, CONTAINER_PREFIX

_INLINE_SYNTAX_REGEX = (
    r"[*`\[\]~$|]|<(?!\s)|&(?=#?\w+;|\Z)|(?<![^\W_])_|_(?![^\W_])"
    rf"|\\(?={ASCII_PUNCTUATION_REGEX}|\Z)|\A="
)
_INLINE_SYNTAX = re.compile(_INLINE_SYNTAX_REGEX)
# This adds block markers, the end of a heading, and what extends links or starts an extension.
_ALL_SYNTAX = re.compile(
    rf"{_INLINE_SYNTAX_REGEX}|\A{ASCII_PUNCTUATION_REGEX}|(?<=\d)[.)](?=\s|\Z)|[!#]\Z"
    r"|:(?=[a-z])|\{(?=[{%#.:])"
)
_URL_TERMINATOR = re.compile(r"[.,:;!?)]*(?:\s|\Z)")
_SIGNATURE_CHARACTERS = {InlineKind.START: "\1", InlineKind.END: "\2"}
_OTHER_MARKUP = "\3"


class _Surroundings(NamedTuple):
    """What decides how the translation of a segment is parsed."""

    starts_line: bool  # whether block syntax is recognized at its start
    opening: list[Inline]  # the pairs that directly enclose it
    closing: list[Inline]
    precedes_bracket: bool  # whether `[` follows, which a final `!` would turn into an image
    literal_text: str  # the characters that its source has without escapes


class MarkdownDocument(DocumentWithHtml):
    def __init__(self, data: bytes, name: str, encoding: str) -> None:
        super().__init__(data, name, decode_document(data, name, encoding))
        self._file = MarkdownFile()
        self._source_language: str | None = None
        self._explicit_closings: dict[Span, str] = {}

    @override
    def prepare_passages(self, source_language: str | None, target_language: str | None) -> None:
        self._source_language = source_language
        try:
            self._file = parse_markdown(self._source, source_language)
        except RecursionError:
            raise UserError(f"{self.name} has images that are nested too deeply") from None
        self._explicit_closings = {
            label.closing: label.explicit_closing for label in self._file.implicit_labels
        }
        for paragraph in self._file.paragraphs:
            for indices in find_segments(paragraph.items):
                serializer = self._create_serializer(paragraph, indices)
                self._add_segment(paragraph.items[indices], serializer)
        for title in self._file.titles:
            self._add_segments(title.items, partial(_serialize_title, title.delimiter))
        for page in self._file.html_pages:
            self._add_html(page)
        self._sort_passages()

    @override
    def _list_additional_edits(self, changed_spans: list[Span], language: str | None) -> list[Edit]:
        """Give its label to each reference link that a translation overlaps."""
        # Spans can be nested, so this has the furthest end of the spans up to each index.
        furthest_ends = list(accumulate((span.end for span in changed_spans), max))
        edits = []
        for label in self._file.implicit_labels:
            index = bisect_right(furthest_ends, label.link.start)
            if index < len(changed_spans) and changed_spans[index].start < label.link.end:
                edits.append(Edit(label.closing, [label.explicit_closing]))
        return edits

    def _create_serializer(self, paragraph: Paragraph, indices: slice) -> Serializer:
        items = paragraph.items
        start, stop = indices.start, indices.stop
        while (
            start > 0
            and stop < len(items)
            and (items[start - 1].kind, items[stop].kind) == (InlineKind.START, InlineKind.END)
            and items[start - 1].name == items[stop].name
        ):
            start -= 1
            stop += 1
        starts_line = paragraph.starts_line
        if start > 0:
            starts_line = not set("\r\n").isdisjoint(self._get_markdown(items[start - 1].source))
        surroundings = _Surroundings(
            starts_line,
            opening=items[start : indices.start],
            closing=items[indices.stop : stop],
            precedes_bracket=self._source.startswith("[", items[indices.stop - 1].source.end),
            literal_text="".join(item.text for item in items[indices] if not item.name),
        )
        return partial(self._serialize_items, surroundings)

    def _serialize_items(
        self, surroundings: _Surroundings, items: list[Inline], spellings: Spellings
    ) -> Pieces | None:
        """Return the least escaped form of `items` that is parsed back to them, if there is one."""
        literal_counts = Counter(surroundings.literal_text)
        new_counts = Counter("".join(item.text for item in items if item.source is None))
        unescaped = set(literal_counts) - set(new_counts - literal_counts) - set("\\=")
        escapings = [(_INLINE_SYNTAX, unescaped), (_ALL_SYNTAX, set())]
        if surroundings.precedes_bracket and items[-1].text.endswith("!"):
            del escapings[0]
        opening = [item.source for item in surroundings.opening]
        closing = [item.source for item in surroundings.closing]
        expected = _compute_signature([*surroundings.opening, *items, *surroundings.closing])
        for (syntax, exceptions), pads_emphasis in product(escapings, (False, True)):
            pieces = [
                item.source or _escape_text(item.text, syntax, exceptions, spellings)
                for item in self._add_spaces(items, pads_emphasis)
            ]
            parsed_items = self._parse_pieces(
                [*opening, *pieces, *closing], surroundings.starts_line
            )
            if _compute_signature(parsed_items) == expected:
                return pieces
        return None

    def _get_markdown(self, piece: str | Span) -> str:
        if isinstance(piece, str):
            return piece
        return self._explicit_closings.get(piece) or self._source[piece.start : piece.end]

    def _parse_pieces(self, pieces: Pieces, starts_line: bool) -> list[Inline]:
        text = CONTAINER_PREFIX.sub(" ", "".join(map(self._get_markdown, pieces)))
        container = "- " if starts_line else "# "
        parsed = parse_markdown(container + text, self._source_language, self._file.labels)
        # The paragraphs before the last are the descriptions of images.
        return parsed.paragraphs[-1].items if parsed.paragraphs else []

    def _add_spaces(self, items: list[Inline], pads_emphasis: bool) -> list[Inline]:
        """Separate bare URLs from their neighbors, and emphasis that CommonMark would not accept.

        In `**注意：**请`, the second delimiter does not close the emphasis unless a space follows.
        """
        texts = [" ", *(self._get_markdown(item.source or item.text) for item in items), " "]
        padded = []
        for index, item in enumerate(items):
            before, text, after = texts[index : index + 3]
            space_before = space_after = False
            if item.name == "url":
                space_before = not before[-1].isspace() and before[-1] not in "(*_~["
                next_item = items[index + 1] if index + 1 < len(items) else item
                space_after = bool(next_item.text) and not _URL_TERMINATOR.match(after)
            elif item.name == "emphasis" and pads_emphasis and item.kind is InlineKind.START:
                follows_emphasis = index > 0 and items[index - 1].kind is InlineKind.END
                space_before = follows_emphasis or _needs_space(before[-1], text, after[0])
            elif item.name == "emphasis" and pads_emphasis:
                space_after = _needs_space(after[0], text, before[-1])
            space = Inline(InlineKind.TEXT, None, " ")
            padded += [space, item] if space_before else [item]
            if space_after:
                padded.append(space)
        return padded


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


def _needs_space(outer_character: str, delimiter: str, inner_character: str) -> bool:
    """Return whether CommonMark's flanking rules reject a delimiter between these characters."""
    if outer_character.isspace() or _is_punctuation(outer_character):
        return False
    return delimiter.startswith("_") or _is_punctuation(inner_character)


def _escape_text(
    text: str, syntax: re.Pattern[str], exceptions: set[str], spellings: Spellings
) -> str:
    """Escape the matches of `syntax`, except the characters in `exceptions` or in `spellings`."""

    def escape_character(match: re.Match[str]) -> str:
        character = match[0]
        if character == "\\" and match.end() == len(text):
            return "&#92;"  # in a table, even an escaped backslash escapes the `|` after it
        return (
            character
            if character in exceptions or ord(character) in spellings
            else f"\\{character}"
        )

    return syntax.sub(escape_character, text).translate(spellings)


def _compute_signature(items: Iterable[Inline]) -> str:
    """Return the text of `items` without white space, with a control character for markup."""
    parts = [item.text or _SIGNATURE_CHARACTERS.get(item.kind, _OTHER_MARKUP) for item in items]
    return re.sub(f"{_OTHER_MARKUP}+", _OTHER_MARKUP, "".join("".join(parts).split()))


def _serialize_title(delimiter: str, items: list[Inline], spellings: Spellings) -> Pieces:
    special_characters = "\\&|" + ("()" if delimiter == "(" else delimiter)
    escapes = {ord(character): f"\\{character}" for character in special_characters}
    return serialize_items(items, {**escapes, **spellings})
