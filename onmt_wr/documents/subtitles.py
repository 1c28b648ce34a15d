"""Translation of SRT and WebVTT subtitles, one speaker or sentence at a time."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import regex

from onmt_wr.documents.source_document import (
    Pieces,
    Serializer,
    SourceDocument,
    Spellings,
    decode_document,
    serialize_items,
)
from onmt_wr.formats.inline import Inline, InlineKind, Span, create_literal_text
from onmt_wr.formats.subtitles import (
    TIME_SEPARATOR,
    Cue,
    parse_srt,
    parse_srt_line,
    parse_webvtt,
    parse_webvtt_line,
)
from onmt_wr.text.markup import has_words

# What marks a speaker at the start of a line, and is copied: a dash, a note, or a name in capitals.
_SPEAKER_MARK = regex.compile(
    r"\s*+(?:[-‐–—](?!\d)|[♪♫#]++|>>++)?\s*+"
    r"(?:\p{Lu}[\p{Lu}\d.'-]*+(?:(?: [\p{Lu}\d.'#-]++){1,2}(?=.*\p{Ll}))?:(?=\s)|\p{Lu}：)?"
)
_SPEAKER_NAME = regex.compile(r"\s*+[\p{Lu}\p{Lo}][\w.'-]*+(?: \p{Lu}[\w.'-]*+){0,2}(?::\s|：)")
_SOUND_DESCRIPTION = regex.compile(r"\s*[\[(（]")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}\])）♪♫][\p{Pf}\"\s]*$")
_CLOSING_NOTES = regex.compile(r"(?r)[♪♫]*\s*$")
_WEBVTT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class _SubtitleDocument(SourceDocument):
    def _add_cue(
        self, cue: Cue, parse_line: Callable[[str, Span], list[Inline]], serializer: Serializer
    ) -> None:
        lines = [parse_line(self._source, line) for line in cue]
        for group in _group_wrapped_lines(lines):
            items = self._separate_marks(self._join_lines(group))
            self._add_segments(items, serializer, is_wrapped=True)

    def _join_lines(self, lines: list[list[Inline]]) -> list[Inline]:
        """Connect the lines. Tags that enclose every line separately belong to the line breaks."""
        contents = [_strip_markup(line) for line in lines]
        enclosures = {
            (
                self._source[line[0].source.start : content[0].source.start].strip(),
                self._source[content[-1].source.end : line[-1].source.end].strip(),
            )
            for line, content in zip(lines, contents, strict=True)
            if content
        }
        has_inner_markup = any(
            item.kind is not InlineKind.TEXT for content in contents for item in content
        )
        if len(enclosures) == 1 and not has_inner_markup:
            lines = contents
        items = list(lines[0])
        for previous_line, line in pairwise(lines):
            line_break = Span(previous_line[-1].source.end, line[0].source.start)
            items += [Inline(InlineKind.TEXT, line_break, "\n", "reference"), *line]
        return items

    def _separate_marks(self, items: list[Inline]) -> list[Inline]:
        """Turn the speaker's mark and the closing musical notes into breaks."""
        text = _get_text(items)
        content_start = _SPEAKER_MARK.match(text).end()
        content_end = _CLOSING_NOTES.search(text).start()
        separated = []
        offset = 0
        for item in items:
            start = max(0, content_start - offset)
            end = min(len(item.text), content_end - offset)
            offset += len(item.text)
            if item.kind is not InlineKind.TEXT or (start, end) == (0, len(item.text)):
                separated.append(item)
            elif start >= end:
                separated.append(Inline(InlineKind.BREAK, item.source))
            else:
                span = Span(item.source.start + start, item.source.end - len(item.text) + end)
                separated += [
                    Inline(InlineKind.BREAK, Span(item.source.start, span.start)),
                    create_literal_text(self._source, span),
                    Inline(InlineKind.BREAK, Span(span.end, item.source.end)),
                ]
        return separated


class SrtDocument(_SubtitleDocument):
    def __init__(self, data: bytes, name: str, encoding: str) -> None:
        super().__init__(data, name, decode_document(data, name, encoding))
        for cue in parse_srt(self._source, name):
            self._add_cue(cue, parse_srt_line, _serialize_srt)


class WebVttDocument(_SubtitleDocument):
    def __init__(self, data: bytes, name: str, encoding: str) -> None:
        super().__init__(data, name, decode_document(data, name, encoding))
        for cue in parse_webvtt(self._source, name):
            self._add_cue(cue, parse_webvtt_line, _serialize_webvtt)


def _serialize_srt(items: list[Inline], spellings: Spellings) -> Pieces:
    """SRT has no escapes, so the separator of a time line is replaced with an arrow."""
    return [
        piece.replace(TIME_SEPARATOR, "→") if isinstance(piece, str) else piece
        for piece in serialize_items(items, spellings)
    ]


def _serialize_webvtt(items: list[Inline], spellings: Spellings) -> Pieces:
    return serialize_items(items, {**_WEBVTT_ESCAPES, **spellings})


def _get_text(items: list[Inline]) -> str:
    return "".join(item.text for item in items)


def _strip_markup(line: list[Inline]) -> list[Inline]:
    """Return `line` from its first visible text to its last."""
    indices = [index for index, item in enumerate(line) if item.text.strip()]
    return line[indices[0] : indices[-1] + 1] if indices else []


def _group_wrapped_lines(lines: list[list[Inline]]) -> Iterator[list[list[Inline]]]:
    """Yield the runs of lines that continue one sentence of one speaker."""
    group = [lines[0]]
    for previous_line, line in pairwise(lines):
        if not _is_continuation(_get_text(previous_line), _get_text(line)):
            yield group
            group = []
        group.append(line)
    yield group


def _is_continuation(previous_text: str, text: str) -> bool:
    if not has_words(previous_text) or not has_words(text) or _SENTENCE_END.search(previous_text):
        return False
    has_speaker = _SPEAKER_MARK.match(text)[0].strip() or _SPEAKER_NAME.match(text)
    return not has_speaker and not _SOUND_DESCRIPTION.match(text)
