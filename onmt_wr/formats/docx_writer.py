"""Rebuilding of a WordprocessingML paragraph from inline items."""

from copy import deepcopy

from lxml import etree

from onmt_wr.formats.docx_paragraphs import Container, Formatting, Node, Paragraph
from onmt_wr.formats.inline import Inline, InlineKind
from onmt_wr.formats.xml_file import Element, get_local_name
from onmt_wr.text.languages import get_script

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_PROPERTY_NAMES = {"pPr", "customXmlPr", "smartTagPr"}
# The schema orders the properties of a run. These are the ones that follow `w:lang`.
_NAMES_AFTER_LANGUAGE = {"eastAsianLayout", "specVanish", "oMath", "rPrChange"}
_LANGUAGE_ATTRIBUTES_BY_SCRIPT = {
    **dict.fromkeys(("Hani", "Hans", "Hant", "Jpan", "Kore"), "eastAsia"),
    **dict.fromkeys(("Arab", "Deva", "Hebr", "Thai"), "bidi"),
}


def replace_content(paragraph: Paragraph, items: list[Inline], language: str | None) -> None:
    """Rebuild `paragraph` from `items`, and declare `language` for the new text."""
    writer = _ParagraphWriter(paragraph, language)
    for item in items:
        writer.write_item(item)


class _ParagraphWriter:
    def __init__(self, paragraph: Paragraph, language: str | None) -> None:
        self._namespace = etree.QName(paragraph.element).namespace
        self._language = language
        self._parents = [paragraph.element]
        self._format_runs = [paragraph.base_run]
        self._last_run: Element = None
        self._last_template: Element | None = None
        self._used_templates: set[Element] = set()
        _remove_content(paragraph.element)

    def write_item(self, item: Inline) -> None:
        is_start = item.kind is InlineKind.START
        match item.source:
            case None:
                self._write_text(item.text)
            case Formatting(run) if is_start:
                self._format_runs.append(run)
            case Formatting():
                self._format_runs.pop()
            case Container(element, content) if is_start:
                _remove_content(content)
                self._parents[-1].append(element)
                self._parents.append(content)
            case Container():
                self._parents.pop()
            case nodes:
                for node in nodes:
                    self._write_node(node)

    def _qualify_name(self, name: str) -> str:
        return f"{{{self._namespace}}}{name}"

    def _write_node(self, node: Node) -> None:
        if node.run is None:
            self._parents[-1].append(node.element)
            return
        last_child: Element = next(reversed(self._parents[-1]), None)
        if self._last_template is not node.run or last_child is not self._last_run:
            last_child = self._append_run(node.run)
            self._last_run = last_child
            self._last_template = node.run
        last_child.append(node.element)

    def _write_text(self, text: str) -> None:
        run = self._append_run(self._format_runs[-1])
        if self._language:
            self._set_language(run, self._language)
        etree.SubElement(run, self._qualify_name("t"), {_XML_SPACE: "preserve"}).text = text

    def _append_run(self, template: Element) -> Element:
        """Append an empty run that has the formatting of the run `template`."""
        run = etree.SubElement(self._parents[-1], template.tag, template.attrib)
        run.extend(map(deepcopy, template.iterchildren("{*}rPr")))
        if template in self._used_templates:  # a tracked change has a unique id
            etree.strip_elements(run, "{*}rPrChange")
        self._used_templates.add(template)
        return run

    def _set_language(self, run: Element, language: str) -> None:
        if len(run) == 0:
            etree.SubElement(run, self._qualify_name("rPr"))
        properties = run[0]
        etree.strip_elements(properties, "{*}lang")
        attribute = _LANGUAGE_ATTRIBUTES_BY_SCRIPT.get(get_script(language), "val")
        element = etree.SubElement(properties, self._qualify_name("lang"))
        element.set(self._qualify_name(attribute), language.replace("_", "-"))
        for child in properties:
            is_extension = not str(child.tag).startswith(self._qualify_name(""))
            if is_extension or get_local_name(child) in _NAMES_AFTER_LANGUAGE:
                child.addprevious(element)
                break


def _remove_content(parent: Element) -> None:
    for child in list(parent):
        if get_local_name(child) not in _PROPERTY_NAMES:
            parent.remove(child)
