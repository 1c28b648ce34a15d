"""Parsers for SubRip (SRT) and WebVTT subtitles, which locate the text and convert no times."""

import re
from collections.abc import Iterator

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.inline import (
    CHARACTER_REFERENCE_REGEX,
    Inline,
    InlineKind,
    Span,
    scan_text,
)
from onmt_wr.text.markup import SUBTITLE_OVERRIDE_REGEX

type Cue = list[Span]  # consecutive lines of text, without their line ends

TIME_SEPARATOR = "-->"
_MAX_EXCERPT_CHARACTERS = 40
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_TIMESTAMP_REGEX = r"\d+(?::\d+){1,2}(?:[,.:，]\d+)?"
_TIME_LINE = re.compile(rf"\s*-?{_TIMESTAMP_REGEX}\s*-[- ]?>\s*-?{_TIMESTAMP_REGEX}")
_INVALID_TIME_LINE = re.compile(rf"^\s*{_TIMESTAMP_REGEX}\s*-->|-->\s*{_TIMESTAMP_REGEX}")
_WEBVTT_SIGNATURE = re.compile(r"\s*WEBVTT(?![^ \t\r\n])")

_SRT_TAG = re.compile(
    rf"(?i)<(?P<slash>/?)(?P<name>[bius]|font|span|em|strong)(?:\s[^<>]*)?>"
    rf"|(?P<anchor>{SUBTITLE_OVERRIDE_REGEX}|\{{/?[biu]\}}|\{{[yc]:[^{{}}]*\}})"
    r"|(?P<break><br ?/?>|(?-i:\\N))"
)
_WEBVTT_TAG = re.compile(
    r"(?P<anchor><\d[\d:.]*>|<rt\b[^<>]*>[^<]*(?:</rt>)?)"  # a karaoke time, or a ruby text
    r"|(?P<break></?v(?:[. \t][^<>]*)?>)"  # the start or the end of a voice
    r"|<(?P<slash>/?)(?P<name>[A-Za-z]+)[^<>]*>"
)
_SRT_TEXT_SYNTAX = re.compile(r"(?P<space>[ \t]+)")
_WEBVTT_TEXT_SYNTAX = re.compile(rf"(?P<space>[ \t]+)|(?P<reference>{CHARACTER_REFERENCE_REGEX})")


def parse_srt(source: str, name: str) -> list[Cue]:
    """Return the cues. A blank line inside a cue divides it, and indices are not included."""
    lines = list(_iterate_lines(source))
    time_line_flags = [bool(_TIME_LINE.match(text)) for _, text in lines]
    cues: list[Cue] = []
    for index, (span, text) in enumerate(lines):
        if time_line_flags[index]:
            cues.append([])
        elif _INVALID_TIME_LINE.search(text):
            raise _create_time_line_error(name, index + 1, text)
        elif cues and not text.strip():
            cues.append([])
        elif cues:
            precedes_time_line = index + 1 < len(lines) and time_line_flags[index + 1]
            follows_blank_line = not lines[index - 1][1].strip()
            if not (precedes_time_line and follows_blank_line):
                cues[-1].append(span)
    if not cues and source.strip():
        excerpt = source.strip()[:_MAX_EXCERPT_CHARACTERS]
        raise ReadError(f"{name} is not an SRT file: it has no time line, and starts {excerpt!r}")
    return [cue for cue in cues if cue]


def parse_webvtt(source: str, name: str) -> list[Cue]:
    """Return the cues. The header, identifiers, notes, styles and regions are not included."""
    if not _WEBVTT_SIGNATURE.match(source):
        raise ReadError(f"{name} is not a WebVTT file: its first line is not WEBVTT")
    cues: list[Cue] = []
    is_in_cue = False
    for line_number, (span, text) in enumerate(_iterate_lines(source), 1):
        if _TIME_LINE.match(text):
            cues.append([])
            is_in_cue = True
        elif _INVALID_TIME_LINE.search(text):
            raise _create_time_line_error(name, line_number, text)
        elif not text:
            is_in_cue = False
        elif is_in_cue:
            cues[-1].append(span)
    return [cue for cue in cues if cue]


def parse_srt_line(source: str, line: Span) -> list[Inline]:
    return list(_scan_line(source, line, _SRT_TAG, _SRT_TEXT_SYNTAX))


def parse_webvtt_line(source: str, line: Span) -> list[Inline]:
    return list(_scan_line(source, line, _WEBVTT_TAG, _WEBVTT_TEXT_SYNTAX))


def _iterate_lines(source: str) -> Iterator[tuple[Span, str]]:
    for match in _LINE.finditer(source):
        yield Span(*match.span(1)), match[1]


def _create_time_line_error(name: str, line_number: int, text: str) -> ReadError:
    return ReadError(
        f"{name}, line {line_number}: the time line {text[:_MAX_EXCERPT_CHARACTERS]!r} is not valid"
    )


def _scan_line(
    source: str, line: Span, tag_pattern: re.Pattern[str], text_syntax: re.Pattern[str]
) -> Iterator[Inline]:
    offset = line.start
    for tag in tag_pattern.finditer(source, *line):
        yield from scan_text(source, Span(offset, tag.start()), text_syntax)
        offset = tag.end()
        if tag["name"]:
            kind = InlineKind.END if tag["slash"] else InlineKind.START
            yield Inline(kind, Span(*tag.span()), name=tag["name"].lower())
        else:
            kind = InlineKind.ANCHOR if tag["anchor"] else InlineKind.BREAK
            yield Inline(kind, Span(*tag.span()))
    yield from scan_text(source, Span(offset, line.end), text_syntax)
