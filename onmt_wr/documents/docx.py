"""Translation of Word files."""

from typing import NamedTuple, override

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.documents.base import Document, Passage
from onmt_wr.documents.segmentation import find_segments
from onmt_wr.documents.tagged_text import TaggedText
from onmt_wr.errors import UserError
from onmt_wr.formats.docx import read_text_parts, replace_parts
from onmt_wr.formats.docx_paragraphs import Paragraph, iterate_paragraphs
from onmt_wr.formats.docx_writer import replace_content
from onmt_wr.formats.inline import Inline, InlineKind
from onmt_wr.formats.xml_file import Element
from onmt_wr.text.markup import has_words

_IMAGE_TEXT_ATTRIBUTES = ("descr", "title")


class _ParagraphSegments(NamedTuple):
    part_name: str
    paragraph: Paragraph
    segments: list[tuple[slice, TaggedText, int]]  # each with the index of its passage


class _ImageText(NamedTuple):
    part_name: str
    element: Element
    attribute: str
    tagged_text: TaggedText
    passage_index: int


class DocxDocument(Document):
    """A Word file. Paragraphs are numbered through the body, and then through the other parts."""

    number_label = "Paragraph"

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(name)
        self._data = data
        self._parts = read_text_parts(data, name)
        self._paragraphs: list[_ParagraphSegments] = []
        self._image_texts: list[_ImageText] = []
        try:
            for part_name, root in self._parts.items():
                for paragraph in iterate_paragraphs(root):
                    self._add_paragraph(part_name, paragraph)
        except RecursionError:
            raise UserError(f"{name} has elements that are nested too deeply") from None

    def _add_paragraph(self, part_name: str, paragraph: Paragraph) -> None:
        segments: list[tuple[slice, TaggedText, int]] = []
        self._paragraphs.append(_ParagraphSegments(part_name, paragraph, segments))
        for indices in find_segments(paragraph.items):
            tagged_text = TaggedText(paragraph.items[indices])
            segments.append((indices, tagged_text, self._add_passage(tagged_text)))
        if not paragraph.items:
            return
        for element in paragraph.element.iterfind("{*}r/{*}drawing/*/{*}docPr"):
            for attribute in _IMAGE_TEXT_ATTRIBUTES:
                items = [Inline(InlineKind.TEXT, None, element.get(attribute, ""))]
                if has_words(items[0].text):
                    tagged_text = TaggedText(items)
                    passage_index = self._add_passage(tagged_text)
                    self._image_texts.append(
                        _ImageText(part_name, element, attribute, tagged_text, passage_index)
                    )

    def _add_passage(self, tagged_text: TaggedText) -> int:
        """Add a passage of the last paragraph, and return its index."""
        self.passages.append(
            Passage(
                tagged_text.text,
                len(self._paragraphs),
                accepts_translation=tagged_text.accepts_translation,
            )
        )
        return len(self.passages) - 1

    @override
    def find_output_lines(self, output: bytes) -> list[int]:
        """A Word file has no lines, so these are paragraph numbers."""
        return [passage.number for passage in self.passages]

    @override
    def render_translations(self, translations: list[Hypothesis], language: str | None) -> bytes:
        changed_texts = {
            index: translation.text
            for index, translation in enumerate(translations)
            if translation.text != self.passages[index].text
        }
        changed_parts = {}
        for part_name, element, attribute, tagged_text, index in self._image_texts:
            if index in changed_texts:
                items = tagged_text.decode_translation(changed_texts[index])
                element.set(attribute, "".join(item.text for item in items))
                changed_parts[part_name] = self._parts[part_name]
        for part_name, paragraph, segments in self._paragraphs:
            items = []
            copied_count = 0
            for indices, tagged_text, index in segments:
                if index in changed_texts:
                    items += paragraph.items[copied_count : indices.start]
                    items += tagged_text.decode_translation(changed_texts[index])
                    copied_count = indices.stop
            if items:
                replace_content(paragraph, items + paragraph.items[copied_count:], language)
                changed_parts[part_name] = self._parts[part_name]
        return replace_parts(self._data, changed_parts) if changed_parts else self._data
