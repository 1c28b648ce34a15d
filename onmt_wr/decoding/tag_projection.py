"""Translation of segments with elements, so that each pair of tags encloses the same content.

A segment is translated without its tags, and the content of each element is translated on its own.
The tags are projected onto the part of the first translation that matches the second. If there is
no such part, the segment is translated again with a placeholder in place of the whole element.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

import regex

from onmt_wr.decoding.checks import OutputChecker
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.decoding.phrase_matching import find_whole_phrases, locate_phrase
from onmt_wr.text.markup import has_words
from onmt_wr.transforms.protection.elements import Element
from onmt_wr.transforms.protection.literals import find_elements
from onmt_wr.transforms.protection.spans import (
    SPACED_LETTER_REGEX,
    Replacement,
    apply_replacements,
)

type TranslateLines = Callable[[list[str]], list[list[Hypothesis]]]

_MAX_NESTING_DEPTH = 16
_FINAL_PUNCTUATION = ".。:：,，!！?？…"
_PLACEHOLDER_PATTERN = regex.compile(r"\[X\d+X\]")  # a literal, which a translation must have
_WORD_START_PATTERN = regex.compile(rf"(?r){SPACED_LETTER_REGEX}+", regex.V1)  # matches backwards
_WORD_END_PATTERN = regex.compile(rf"(?=\p{{Ll}}){SPACED_LETTER_REGEX}+", regex.V1)


@dataclass(frozen=True)
class _Node:
    """An element, or without delimiters a whole segment."""

    opening: str
    parts: Sequence["str | _Node"]
    closing: str

    @property
    def children(self) -> list["_Node"]:
        return [part for part in self.parts if isinstance(part, _Node)]

    @property
    def content(self) -> str:
        return "".join(
            part if isinstance(part, str) else part.opening + part.content + part.closing
            for part in self.parts
        )

    @property
    def plain_content(self) -> str:
        """The content without delimiters."""
        return "".join(part if isinstance(part, str) else part.plain_content for part in self.parts)

    def iterate_descendants(self) -> Iterator["_Node"]:
        for child in self.children:
            yield child
            yield from child.iterate_descendants()

    def enclose_text(self, text: str) -> str:
        return self.opening + text + self.closing


def has_projectable_elements(segment: str) -> bool:
    """Return whether `segment` has elements, and few enough levels of them for recursion."""
    elements = find_elements(segment)
    ancestor_ends: list[int] = []
    for element in elements:
        ancestor_ends = [end for end in ancestor_ends if end > element.start] + [element.end]
        if len(ancestor_ends) > _MAX_NESTING_DEPTH:
            return False
    return bool(elements)


def _parse_segment(text: str, opening: str = "", closing: str = "") -> _Node:
    """Return the tree of the elements in `text`.

    An element that starts or ends inside a word gets the whole word, and none starts or ends with
    a space.
    """
    elements: list[Element] = []
    for element in find_elements(text):
        if not elements or elements[-1].end <= element.start:
            elements.append(element)

    parts: list[str | _Node] = []
    position = 0
    for index, element in enumerate(elements):
        next_start = elements[index + 1].start if index + 1 < len(elements) else len(text)
        before = text[position : element.start]
        content = text[element.content_start : element.content_end]
        position = element.end
        if _WORD_END_PATTERN.match(content) and (word := _WORD_START_PATTERN.match(before)):
            before = before[: word.start()]
            content = word[0] + content
        word = _WORD_END_PATTERN.match(text, position, next_start)
        if word and _WORD_START_PATTERN.match(content):
            content += word[0]
            position = word.end()

        delimiters = [text[start:end] for start, end in element.delimiter_ranges]
        if content.strip():
            leading_space = content[: -len(content.lstrip())]
            trailing_space = content[len(content.rstrip()) :]
            child = _parse_segment(content.strip(), *delimiters)
            parts += [before + leading_space, child, trailing_space]
        else:
            parts += [before, _Node(delimiters[0], [content], delimiters[1])]
    parts.append(text[position:])
    return _Node(opening, [part for part in parts if part], closing)


def _is_sentence_with_elements(root: _Node) -> bool:
    """Return whether the elements are phrases, rather than the whole text or adjacent cells."""
    if has_words("".join(part for part in root.parts if isinstance(part, str))):
        return True
    has_adjacent_elements = any(
        isinstance(first, _Node) and isinstance(second, _Node)
        for first, second in pairwise(root.parts)
    )
    return len(root.children) > 1 and not has_adjacent_elements


def _remove_added_punctuation(translation: str, content: str) -> str:
    if content.endswith(tuple(_FINAL_PUNCTUATION)):
        return translation
    return translation.rstrip(_FINAL_PUNCTUATION + " ")


def _project_elements(
    parent: _Node, text: str, translations_by_content: Mapping[str, Sequence[str]]
) -> tuple[str, list[int]]:
    """Insert the delimiters of the descendants of `parent` into its translation `text`.

    Also returns the indices in `parent.parts` of the elements that were not found.
    """
    replacements: list[Replacement] = []
    missing_indices = []
    source = parent.plain_content
    source_start = 0
    for index, part in enumerate(parent.parts):
        if isinstance(part, str):
            source_start += len(part)
            continue
        content = part.plain_content
        source_range = (source_start, source_start + len(content))
        source_start += len(content)
        ranges = locate_phrase(translations_by_content.get(content, ()), text)
        if len(ranges) > 1:  # repeated phrases are assumed to keep their order
            source_ranges = find_whole_phrases(content, source)
            is_paired = len(source_ranges) == len(ranges) and source_range in source_ranges
            ranges = [ranges[source_ranges.index(source_range)]] if is_paired else []
        if ranges:
            [(start, end)] = ranges
            inner_text, inner_missing_indices = _project_elements(
                part, text[start:end], translations_by_content
            )
            overlaps = any(start < other.end and other.start < end for other in replacements)
            if not inner_missing_indices and not overlaps:
                replacements.append(Replacement(start, end, part.enclose_text(inner_text)))
                continue
        missing_indices.append(index)
    return apply_replacements(text, replacements), missing_indices


def _replace_elements(root: _Node, indices: Sequence[int]) -> tuple[str, dict[str, _Node]]:
    """Return the segment with a placeholder for each of `indices`, and the placeholders' nodes."""
    used_placeholders = set(_PLACEHOLDER_PATTERN.findall(root.content))
    placeholders = (f"[X{number}X]" for number in count(1))
    parts = list(root.parts)
    nodes_by_placeholder = {}
    for index in indices:
        placeholder = next(text for text in placeholders if text not in used_placeholders)
        node = parts[index]
        assert isinstance(node, _Node)
        nodes_by_placeholder[placeholder] = node
        parts[index] = placeholder
    return _Node("", parts, "").content, nodes_by_placeholder


@dataclass(frozen=True)
class TagProjector:
    """Translates segments that have elements.

    Attributes:
        translate_lines: Returns the n-best list of each line. It calls this class recursively.
        translate_phrases: The same, with as many hypotheses as the beam has.
    """

    translate_lines: TranslateLines
    translate_phrases: TranslateLines
    checker: OutputChecker

    def translate_segments(self, segments: Sequence[str]) -> list[list[Hypothesis]]:
        """Return the hypotheses of each segment that pass the output check. There may be none."""
        roots = [_parse_segment(segment) for segment in segments]
        sentences = {
            index: root for index, root in enumerate(roots) if _is_sentence_with_elements(root)
        }
        plain_results = self.translate_lines([root.plain_content for root in sentences.values()])
        translations_by_content = self._translate_contents(list(sentences.values()))

        results: list[list[Hypothesis]] = [[] for _ in segments]
        missing_indices_by_segment: dict[int, list[int]] = {}
        for (index, root), hypotheses in zip(sentences.items(), plain_results, strict=True):
            for hypothesis in hypotheses:
                text, missing_indices = _project_elements(
                    root, hypothesis.text, translations_by_content
                )
                if missing_indices:
                    missing_indices_by_segment.setdefault(index, missing_indices)
                elif self._passes_check(root, text):
                    # The memory has approved the text, but not the positions of the tags.
                    origin = (
                        Origin.FUZZY if hypothesis.origin == Origin.EXACT else hypothesis.origin
                    )
                    results[index].append(hypothesis._replace(text=text, origin=origin))

        templates = {}
        for index, root in enumerate(roots):
            if not results[index]:
                all_indices = [i for i, part in enumerate(root.parts) if isinstance(part, _Node)]
                indices = missing_indices_by_segment.get(index, all_indices)
                templates[index] = _replace_elements(root, indices)
        template_results = self._translate_templates(list(templates.values()))
        for index, hypotheses in zip(templates, template_results, strict=True):
            results[index] = [
                hypothesis
                for hypothesis in hypotheses
                if self._passes_check(roots[index], hypothesis.text)
            ]
        return results

    def _passes_check(self, root: _Node, translation: str) -> bool:
        return not self.checker.check_translation(root.content, translation)

    def _translate_contents(self, roots: Sequence[_Node]) -> dict[str, list[str]]:
        """Map the plain content of each element to its possible translations, best first."""
        contents = [node.plain_content for root in roots for node in root.iterate_descendants()]
        contents = [content for content in dict.fromkeys(contents) if content.strip()]
        translations_by_content = {}
        for content, hypotheses in zip(contents, self.translate_phrases(contents), strict=True):
            texts = [_remove_added_punctuation(item.text, content) for item in hypotheses]
            translations_by_content[content] = texts
        return translations_by_content

    def _translate_templates(
        self, templates: Sequence[tuple[str, Mapping[str, _Node]]]
    ) -> Iterator[list[Hypothesis]]:
        """Translate each text, and replace its placeholders with the translated elements."""
        lines = []
        for text, nodes_by_placeholder in templates:
            lines += [text, *(node.content for node in nodes_by_placeholder.values())]
        lines = list(dict.fromkeys(lines))
        results_by_line = dict(zip(lines, self.translate_lines(lines), strict=True))

        for text, nodes_by_placeholder in templates:
            yield [
                _fill_template(text, hypothesis, rank, nodes_by_placeholder, results_by_line)
                for rank, hypothesis in enumerate(results_by_line[text])
            ]


def _fill_template(
    template: str,
    hypothesis: Hypothesis,
    rank: int,
    nodes_by_placeholder: Mapping[str, _Node],
    results_by_line: Mapping[str, Sequence[Hypothesis]],
) -> Hypothesis:
    """Insert the translated elements into `hypothesis`, the translation of `template` at `rank`."""
    is_sentence = has_words(_PLACEHOLDER_PATTERN.sub("", template))
    parts = [hypothesis] if is_sentence else []
    texts_by_placeholder = {}
    for placeholder, node in nodes_by_placeholder.items():
        part = results_by_line[node.content][0 if is_sentence else rank]
        parts.append(part)
        text = _remove_added_punctuation(part.text, node.plain_content) or node.content
        texts_by_placeholder[placeholder] = node.enclose_text(text)
    text = _PLACEHOLDER_PATTERN.sub(
        lambda match: texts_by_placeholder.get(match[0], match[0]), hypothesis.text
    )
    return merge_hypotheses(parts, text, parts[0].score)
