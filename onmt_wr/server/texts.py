"""Translation of texts with several lines, and the splitting of long texts for scheduling."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_n_best_lists
from onmt_wr.decoding.translator import SplitLine, TextTranslator
from onmt_wr.formats.icu import is_icu_message, split_lines

MAX_UNSPLIT_CHARACTERS = 3_000
_LINE_PATTERN = re.compile(r"\S(?:[^\t-\r\x85\u2028\u2029]*\S)?")  # up to a tab or a line break
_TEXT_PATTERN = re.compile(r"(?s)\S(?:.*\S)?")

type NBestList = list[Hypothesis]
# Returns the n-best list of each line, given the lines and their optional target prefixes.
type TranslateLines = Callable[[list[str], list[str] | None], list[NBestList]]


class Source(NamedTuple):
    """A text to translate."""

    text: str
    direction: Direction
    prefix: str = ""  # of the translation
    context: str | None = None  # selects among the memory's exact matches


class Translation(NamedTuple):
    """One result for a request item."""

    hypothesis: Hypothesis
    alignment_fields: dict[str, Any]  # "align" and "align_score" of OpenNMT-py's protocol


def can_split_texts(config: DecodingConfig) -> bool:
    """Return False if a prefix or an alignment refers to each whole text."""
    return not config.tgt_file_prefix and not config.report_align


def _iterate_spans(
    pattern: re.Pattern[str], text: str, offset: int = 0
) -> Iterator[tuple[int, int]]:
    for match in pattern.finditer(text):
        yield offset + match.start(), offset + match.end()


def _iterate_line_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the range of each line without its outer whitespace. An ICU message is one line."""
    offset = 0
    for line in split_lines(text):
        pattern = _TEXT_PATTERN if is_icu_message(line) else _LINE_PATTERN
        yield from _iterate_spans(pattern, line, offset)
        offset += len(line) + 1


class Layout:
    """The lines of a text, and the whitespace around them, which is copied to the translation."""

    def __init__(self, text: str, can_split: bool = True) -> None:
        spans = _iterate_line_spans(text) if can_split else _iterate_spans(_TEXT_PATTERN, text)
        offsets = [0, *chain.from_iterable(spans), len(text)]
        # Whitespace is at even indices, and lines are at odd indices.
        self._parts = [text[start:end] for start, end in pairwise(offsets)]
        self.lines = self._parts[1::2]

    def join_lines(self, lines: list[str]) -> str:
        """Return the text with `lines` in the positions of its own lines."""
        parts = self._parts.copy()
        parts[1::2] = lines
        return "".join(parts)

    def merge_results(self, line_results: list[NBestList], config: DecodingConfig) -> NBestList:
        """Return the n-best list of the text, given that of each line."""
        if len(line_results) == 1:
            return [
                hypothesis._replace(text=self.join_lines([hypothesis.text]))
                for hypothesis in line_results[0]
            ]
        return merge_n_best_lists(line_results, self.join_lines, config)


def translate_by_line(
    sources: Sequence[Source], translate_lines: TranslateLines, config: DecodingConfig
) -> list[NBestList]:
    """Return the n-best list of each source, with the source's layout."""
    layouts = [Layout(source.text, can_split_texts(config)) for source in sources]
    lines = []
    prefixes = []
    for source, layout in zip(sources, layouts, strict=True):
        lines += layout.lines
        prefixes += [source.prefix] * len(layout.lines)
    line_results = iter(translate_lines(lines, prefixes if config.tgt_file_prefix else None))
    return [
        layout.merge_results(list(islice(line_results, len(layout.lines))), config)
        for layout in layouts
    ]


def find_exact_result(source: Source, translator: TextTranslator) -> NBestList | None:
    """Return the memory's approved translation of the whole text, for every rank."""
    match = translator.find_exact_match(source.text, source.context)
    return None if match is None else [match] * translator.config.n_best


def translate_sources(
    sources: Sequence[Source], translator: TextTranslator, config: DecodingConfig
) -> list[NBestList]:
    """Return the n-best list of each source, from the memory or else line by line."""
    exact_results = [
        find_exact_result(source, translator) if can_split_texts(config) else None
        for source in sources
    ]
    unmatched_sources = [
        source for source, result in zip(sources, exact_results, strict=True) if result is None
    ]
    translate_lines = partial(translator.translate_n_best, log_warnings=False)
    decoded_results = iter(translate_by_line(unmatched_sources, translate_lines, config))
    return [result or next(decoded_results) for result in exact_results]


class SplitText:
    """A long source as short segments, which can be translated in different batches."""

    def __init__(self, source: Source, translator: TextTranslator) -> None:
        self._direction = source.direction
        self._translator = translator
        self._layout = Layout(source.text)
        self._split_lines = []
        for line in self._layout.lines:
            if len(line) > MAX_UNSPLIT_CHARACTERS and not is_icu_message(line):
                self._split_lines.append(translator.split_line(line))
            else:
                self._split_lines.append(SplitLine([line]))
        self.segments = [
            Source(text, self._direction) for line in self._split_lines for text in line.segments
        ]

    def merge_results(self, results_by_segment: Mapping[Source, NBestList]) -> NBestList:
        """Return the n-best list of the source, given that of each of `segments`."""
        line_results = []
        for line in self._split_lines:
            results = [results_by_segment[Source(text, self._direction)] for text in line.segments]
            line_results.append(self._translator.merge_segment_results(results, line.warnings))
        return self._layout.merge_results(line_results, self._translator.config)
