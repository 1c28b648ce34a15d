"""Conversion of WordprocessingML paragraphs to inline items."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from lxml import etree

from onmt_wr.formats.inline import Inline, InlineKind
from onmt_wr.formats.xml_file import Element, get_local_name

_CONTAINER_NAMES = {"bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "smartTag"}
_CONTAINER_PROPERTY_NAMES = {"pPr", "customXmlPr", "smartTagPr"}
_DELETION_NAMES = {"del", "moveFrom"}
_BREAK_NAMES = {"br", "cr", "ptab", "tab"}
_PLACEHOLDER_NAMES = {"fldSimple", "oMath", "oMathPara", "object", "pgNum", "sdt", "sym"}
_HINT_NAMES = {"lastRenderedPageBreak", "proofErr", "softHyphen"}  # they refer to the old text
_CHARACTERS_BY_NAME = {"noBreakHyphen": "-"}
# Word computes the content of these content controls, or limits it to a list of values.
_COMPUTED_CONTROL_NAMES = {
    "checkbox",
    "citation",
    "comboBox",
    "dataBinding",
    "date",
    "dropDownList",
}
_INVISIBLE_PROPERTY_NAMES = {"lang", "noProof", "webHidden"}
# The styles that Word, LibreOffice and pandoc give to code, and their usual custom names.
_CODE_STYLE = re.compile(
    r"(?i)(?:source|inline|html)?code(?:block|char)?|html(?:keyboard|preformatted|sample|typewriter)"
    r"|macrotext|preformattedtext|sourcetext|verbatimchar"
)
_FALSE_VALUES = ("0", "false", "off")
_TEXT_FIELD_TYPES = ("HYPERLINK", "TOC")  # the results of other fields are not translated


class Node(NamedTuple):
    """A child of a run, or, if `run` is None, a child of a paragraph or of a container."""

    element: Element
    run: Element | None = None


class Container(NamedTuple):
    """An element around runs, such as a hyperlink. The runs are the children of `content`."""

    element: Element
    content: Element


class Formatting(NamedTuple):
    """The source of a pair around text that is formatted differently from its paragraph."""

    run: Element


class Paragraph(NamedTuple):
    """The source of each item is a `Container`, a `Formatting` or a tuple of `Node`."""

    element: Element
    items: list[Inline]
    base_run: Element | None  # a run with the formatting of the text outside all pairs


@dataclass
class _Field:
    """A complex field, which can extend over several paragraphs."""

    items: list[Inline]  # of the paragraph in which it begins
    start_index: int
    instruction: str = ""
    has_text_result: bool = False


def iterate_paragraphs(root: Element) -> Iterator[Paragraph]:
    """Yield the paragraphs of a part in document order, with those of tables and text boxes."""
    namespace = etree.QName(root).namespace
    readers: dict[Element, _StoryReader] = {}
    for element in root.iter(f"{{{namespace}}}p"):
        ancestors = list(element.iterancestors())
        if any(_is_untranslated(ancestor) for ancestor in ancestors):
            yield Paragraph(element, [], None)
            continue
        text_boxes = [parent for parent in ancestors if get_local_name(parent) == "txbxContent"]
        story = text_boxes[0] if text_boxes else root
        yield readers.setdefault(story, _StoryReader(namespace)).read_paragraph(element)


def _is_untranslated(element: Element) -> bool:
    name = get_local_name(element)
    if name != "sdt":
        return name in _DELETION_NAMES
    properties = element.iterfind("{*}sdtPr/*")
    return any(get_local_name(child) in _COMPUTED_CONTROL_NAMES for child in properties)


class _StoryReader:
    """Reads consecutive paragraphs, and tracks the fields that are open between them."""

    def __init__(self, namespace: str) -> None:
        self._prefix = f"{{{namespace}}}"
        self._fields: list[_Field] = []
        self._items: list[Inline] = []
        self._is_code = False  # whether the whole current paragraph is code

    def read_paragraph(self, element: Element) -> Paragraph:
        self._items = []
        self._is_code = self._has_code_style(element.find("{*}pPr/{*}pStyle"))
        self._read_children(element)
        return Paragraph(element, *_mark_formatting(self._items))

    def _has_code_style(self, style: Element | None) -> bool:
        return style is not None and bool(
            _CODE_STYLE.fullmatch(style.get(f"{self._prefix}val", ""))
        )

    def _read_children(self, parent: Element) -> None:
        for child in parent:
            name = get_local_name(child)
            content = self._find_content(child)
            if name in _CONTAINER_PROPERTY_NAMES or name in _HINT_NAMES:
                continue
            if child.tag == f"{self._prefix}r":
                self._read_run(child)
            elif content is not None:
                container = Container(child, content)
                pair_name = "a" if name == "hyperlink" else name
                self._items.append(Inline(InlineKind.START, container, name=pair_name))
                self._read_children(content)
                self._items.append(Inline(InlineKind.END, container, name=pair_name))
            else:
                self._add_node(Node(child), _classify_element(name))

    def _find_content(self, element: Element) -> Element | None:
        """Return the parent of the translatable runs in `element`, if it is a container."""
        name = get_local_name(element)
        if name == "sdt" and not _is_untranslated(element):
            return element.find("{*}sdtContent")
        is_link_field = name == "fldSimple" and "HYPERLINK" in element.get(
            f"{self._prefix}instr", ""
        )
        return element if name in _CONTAINER_NAMES or is_link_field else None

    def _read_run(self, run: Element) -> None:
        vanish = run.find("{*}rPr/{*}vanish")
        is_hidden = vanish is not None and vanish.get(f"{self._prefix}val") not in _FALSE_VALUES
        is_code = self._is_code or self._has_code_style(run.find("{*}rPr/{*}rStyle"))
        for child in run:
            name = get_local_name(child)
            node = Node(child, run)
            if name == "rPr" or name in _HINT_NAMES:
                continue
            if name == "fldChar":
                self._read_field_character(node)
                continue
            if name == "instrText" and self._fields:
                self._fields[-1].instruction += child.text or ""
            text = _get_text(child)
            if is_hidden:
                self._add_node(node, InlineKind.ANCHOR)
            elif text and is_code:
                self._add_node(node, InlineKind.PLACEHOLDER)
            elif text:
                self._add_node(node, InlineKind.TEXT, text)
            elif name != "t":
                self._add_node(node, _classify_element(name))

    def _add_node(self, node: Node, kind: InlineKind, text: str = "") -> None:
        if self._fields and not self._fields[-1].has_text_result:
            self._items.append(Inline(InlineKind.PLACEHOLDER, (node,)))
        else:
            self._items.append(Inline(kind, (node,), text))

    def _read_field_character(self, node: Node) -> None:
        """Read the begin, the separator or the end of a field.

        A hyperlink field becomes a pair, and any other field within a paragraph a placeholder.
        """
        character_type = node.element.get(f"{self._prefix}fldCharType")
        if character_type == "begin":
            self._fields.append(_Field(self._items, len(self._items)))
        if not self._fields:
            self._add_node(node, InlineKind.BREAK)
            return
        field = self._fields[-1]
        if character_type == "end":
            self._fields.pop()
            if field.has_text_result:
                self._items.append(Inline(InlineKind.END, (node,), name="field"))
            else:
                is_whole = field.items is self._items
                kind = InlineKind.PLACEHOLDER if is_whole else InlineKind.BREAK
                self._items.append(Inline(kind, (node,)))
                self._merge_field(field, InlineKind.PLACEHOLDER)
            return
        self._add_node(node, InlineKind.PLACEHOLDER)
        is_in_text = len(self._fields) == 1 or self._fields[-2].has_text_result
        has_text_type = field.instruction.strip().upper().startswith(_TEXT_FIELD_TYPES)
        if character_type == "separate" and is_in_text and has_text_type:
            field.has_text_result = True
            self._merge_field(field, InlineKind.START)

    def _merge_field(self, field: _Field, kind: InlineKind) -> None:
        """Replace the items since the begin of `field` with one, or else fix their positions."""
        start_index = field.start_index if field.items is self._items else 0
        items = self._items[start_index:]
        if field.items is self._items and not any(
            isinstance(item.source, Container) for item in items
        ):
            nodes = tuple(node for item in items for node in item.source)
            self._items[start_index:] = [Inline(kind, nodes, name="field")]
        else:
            self._items[start_index:] = _convert_to_breaks(items)


def _convert_to_breaks(items: list[Inline]) -> list[Inline]:
    return [
        item if isinstance(item.source, Container) else Inline(InlineKind.BREAK, item.source)
        for item in items
    ]


def _classify_element(name: str) -> InlineKind:
    if name in _BREAK_NAMES:
        return InlineKind.BREAK
    return InlineKind.PLACEHOLDER if name in _PLACEHOLDER_NAMES else InlineKind.ANCHOR


def _get_text(element: Element) -> str:
    name = get_local_name(element)
    if name == "ruby":  # its pronunciation guide does not apply to a translation
        return "".join(text.text or "" for text in element.iterfind("{*}rubyBase//{*}t"))
    return (element.text or "") if name == "t" else _CHARACTERS_BY_NAME.get(name, "")


def _compute_format_key(run: Element) -> tuple[Any, ...]:
    """Return a value that is equal for runs that look the same."""
    key = []
    for element in run.iterfind("{*}rPr//*"):
        name = get_local_name(element)
        attributes = [item for item in sorted(element.items()) if not item[0].endswith("}hint")]
        if name not in _INVISIBLE_PROPERTY_NAMES and (attributes or name != "rFonts"):
            key.append((name, *attributes))
    return tuple(key)


def _name_format(key: tuple[Any, ...]) -> str:
    """Name a subscript or a superscript as in HTML, because it can stand inside a word."""
    return "sup" if any(name == "vertAlign" for name, *_ in key) else "format"


def _mark_formatting(items: list[Inline]) -> tuple[list[Inline], Element | None]:
    """Put pairs around the text that differs from the plainest formatting of the paragraph.

    Returns the items, and a run that has that formatting.
    """
    keys = {
        index: _compute_format_key(item.source[0].run)
        for index, item in enumerate(items)
        if item.text.strip()
    }
    if not keys:
        return items, None
    character_counts: Counter[tuple[Any, ...]] = Counter()
    for index, key in keys.items():
        character_counts[key] += len(items[index].text)
    base_key = min(character_counts, key=lambda key: (len(key), -character_counts[key]))
    base_run = next(items[index].source[0].run for index in keys if keys[index] == base_key)

    marked: list[Inline] = []
    open_key = base_key
    end_index = 0  # in `marked`, after the last text of the open pair
    for index, item in enumerate([*items, Inline(InlineKind.BREAK, None)]):
        is_neutral = index not in keys and item.kind in (InlineKind.TEXT, InlineKind.ANCHOR)
        key = open_key if is_neutral else keys.get(index, base_key)
        if key != open_key and open_key != base_key:
            end = Inline(InlineKind.END, Formatting(None), name=_name_format(open_key))
            marked.insert(end_index, end)
        if key != open_key and key != base_key:
            formatting = Formatting(item.source[0].run)
            marked.append(Inline(InlineKind.START, formatting, name=_name_format(key)))
        open_key = key
        marked.append(item)
        if index in keys:
            end_index = len(marked)
    return marked[:-1], base_run
