"""The content of an XLIFF or TMX element as a string, with a numbered tag for each inline element.

`<g id="1">` and `</g>` enclose translatable text. `<bx id="2"/>` and `<ex id="3"/>` start and end
a span, so their order is significant. `<x id="4"/>` stands for any other content.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import count
from types import MappingProxyType
from typing import NamedTuple

from lxml import etree

from onmt_wr.formats.xml_file import (
    XML_SPACE,
    Element,
    find_attribute,
    get_inherited_attribute,
    get_local_name,
    remove_invalid_characters,
)

type _Node = Element | str

_CONTAINER_ELEMENTS = {"g", "pc", "mrk", "hi"}
_SPAN_START_ELEMENTS = {"bpt", "bx", "sc", "sm", "it"}
_SPAN_END_ELEMENTS = {"ept", "ex", "ec", "em"}
_PROTECTED_MARKER_TYPES = {"protected", "x-sdl-deleted"}
_NUMBERED_TAG = re.compile(r'(<(?:g|[be]?x) id="\d+"/?>|</g>)')
_INNER_WHITESPACE = re.compile(r"(?<=[^ \t\r\n])[ \t\r\n]++(?!\Z)")
_LINE_TERMINATORS = ".!?:…。！？："


class TranslateScope:
    """The value of `translate` at a position in a unit, while its content is read in order."""

    def __init__(self, default: bool = True) -> None:
        # The open annotations, innermost last. An <sm> is stored by its id, as <em> refers to it.
        self._values: dict[object, bool] = {None: default}

    @property
    def is_translatable(self) -> bool:
        return next(reversed(self._values.values()))

    def enter_element(self, element: Element) -> None:
        """Apply the start tag of `element`."""
        name = get_local_name(element)
        if not name:  # a comment or a processing instruction
            return
        if name == "em":
            self._values.pop(element.get("startRef", ""), None)
            return
        key = element.get("id", "") if name == "sm" else element
        if element.get("mtype") in _PROTECTED_MARKER_TYPES:
            self._values[key] = False
        elif value := find_attribute(element, "translate"):
            self._values[key] = is_translate_enabled(value)

    def leave_element(self, element: Element) -> None:
        """Apply the end tag of `element`."""
        self._values.pop(element, None)

    def copy(self, *entered_elements: Element) -> "TranslateScope":
        """Return an independent scope, to which the start tags of `entered_elements` apply."""
        scope = TranslateScope()
        scope._values = dict(self._values)
        for element in entered_elements:
            scope.enter_element(element)
        return scope


def is_translate_enabled(attribute_value: str) -> bool:
    """Interpret the value of a `translate` attribute, which is "" if it is absent."""
    return attribute_value.lower() not in ("no", "false")


class TaggedText(NamedTuple):
    """A string with numbered tags, and what identifies each tag's element in any language."""

    text: str
    identity_by_tag: Mapping[str, str] = MappingProxyType({})

    def renumber_tags(self, source: "TaggedText") -> str | None:
        """Return the text with the tag numbers of `source`, or None if their elements differ."""
        if sorted(self.identity_by_tag.values()) != sorted(source.identity_by_tag.values()):
            return None
        source_tags: dict[str, deque[str]] = defaultdict(deque)
        for tag, identity in source.identity_by_tag.items():
            source_tags[identity].append(tag)
        new_tags = {
            tag: source_tags[identity].popleft() for tag, identity in self.identity_by_tag.items()
        }
        return _NUMBERED_TAG.sub(lambda match: new_tags.get(match[0], match[0]), self.text)


class InlineText:
    """The content of `element` as `text`, which can be replaced with its translation.

    Attributes:
        text: The translatable text, with numbered tags.
        subflows: The contents of elements that are a single tag in `text` and can hold text of
            their own, such as a footnote in `<sub>`.
    """

    def __init__(self, element: Element, scope: TranslateScope, preserves_space: bool) -> None:
        self.element = element
        self.subflows: list[InlineText] = []
        self._scope = scope
        self._preserves_space = preserves_space
        self._nodes_by_tag: dict[str, list[_Node]] = {}
        # The text itself can contain escaped tags, whose ids must not be reused.
        used_ids = set(re.findall(r'id="(\d+)"', "".join(element.itertext())))
        self._unused_ids = (tag_id for tag_id in count(1) if str(tag_id) not in used_ids)
        self._has_text = False
        text = "".join(self._flatten_content(element))
        self.text = text if preserves_space else _collapse_whitespace(text)

    def iterate_flows(self) -> Iterator["InlineText"]:
        """Yield this text and all its subflows, except those with nothing to translate."""
        if self._has_text:
            yield self
        for subflow in self.subflows:
            yield from subflow.iterate_flows()

    def detach_text(self) -> TaggedText:
        """Return `text` in a form that does not refer to the element tree."""
        identities = {
            tag: " ".join(map(_identify_node, nodes)) for tag, nodes in self._nodes_by_tag.items()
        }
        return TaggedText(self.text, identities)

    def has_same_tags(self, translation: str) -> bool:
        """Return whether `translation` has exactly the numbered tags of `text`."""
        return sorted(_NUMBERED_TAG.findall(translation)) == sorted(
            _NUMBERED_TAG.findall(self.text)
        )

    def replace_text(self, translation: str) -> None:
        """Rebuild the element from `translation`, which has each tag once, correctly nested."""
        translation = remove_invalid_characters(translation)
        if len(self.element) == 0:
            self.element.text = etree.CDATA(translation) if _is_cdata(self.element) else translation
            return
        clear_content(self.element)
        open_elements = [self.element]
        for part in _NUMBERED_TAG.split(translation):
            if part == "</g>" and len(open_elements) > 1:
                open_elements.pop()
                continue
            for node in self._nodes_by_tag.get(part, [part]):
                _append_node(open_elements[-1], node)
                if part.startswith("<g") and not isinstance(node, str):
                    clear_content(node)
                    open_elements.append(node)

    def _flatten_content(self, parent: Element) -> Iterator[str]:
        protected_nodes: list[_Node] = []  # consecutive ones share a tag
        for node in _iterate_nodes(parent):
            parts = self._flatten_node(node)
            if parts is None:
                protected_nodes.append(node)
                continue
            if protected_nodes:
                yield self._add_placeholder(protected_nodes)
                protected_nodes = []
            yield from parts
        if protected_nodes:
            yield self._add_placeholder(protected_nodes)

    def _flatten_node(self, node: _Node) -> list[str] | None:
        """Return the strings that represent `node`, or None if `translate` excludes it."""
        was_translatable = self._scope.is_translatable
        if isinstance(node, str):
            if not was_translatable:
                return None
            self._has_text = self._has_text or not node.isspace()
            return [node]

        self._scope.enter_element(node)
        is_protected = not (was_translatable and self._scope.is_translatable)
        is_container = get_local_name(node) in _CONTAINER_ELEMENTS and (node.text or len(node) > 0)
        parts = None
        if is_container and not is_protected:
            tag = f'<g id="{next(self._unused_ids)}">'
            self._nodes_by_tag[tag] = [node]
            parts = [tag, *self._flatten_content(node), "</g>"]
        else:  # except for <sub>, the content of a code is markup of the original document
            for element in [node] if is_container else node.iterchildren("{*}sub"):
                self.subflows.append(InlineText(element, self._scope, self._preserves_space))
            if not is_protected:
                parts = [self._add_placeholder([node])]
        self._scope.leave_element(node)
        return parts

    def _add_placeholder(self, nodes: list[_Node]) -> str:
        names = [get_local_name(node) for node in nodes if not isinstance(node, str)]
        start_count = sum(name in _SPAN_START_ELEMENTS for name in names)
        end_count = sum(name in _SPAN_END_ELEMENTS for name in names)
        tag_name = "x"
        if start_count != end_count:
            tag_name = "bx" if start_count > end_count else "ex"
        tag = f'<{tag_name} id="{next(self._unused_ids)}"/>'
        self._nodes_by_tag[tag] = nodes
        return tag


def is_space_preserved(element: Element) -> bool:
    return get_inherited_attribute(element, XML_SPACE) == "preserve"


def clear_content(element: Element) -> None:
    """Remove the text and the children, and keep the attributes and the tail."""
    element.text = None
    del element[:]


def copy_content(source: Element, destination: Element) -> None:
    """Replace the content of `destination` with a copy of that of `source`."""
    clear_content(destination)
    destination.text = etree.CDATA(source.text) if _is_cdata(source) else source.text
    destination.extend(deepcopy(child) for child in source)


def _is_cdata(element: Element) -> bool:
    return len(element) == 0 and b"<![CDATA[" in etree.tostring(element, with_tail=False)


def _iterate_nodes(parent: Element) -> Iterator[_Node]:
    if parent.text:
        yield parent.text
    for child in parent:
        yield child
        if child.tail:
            yield child.tail


def _collapse_whitespace(text: str) -> str:
    """Apply `xml:space="default"`, under which wrapped and indented lines are one line.

    Many files omit "preserve", so blank lines, line breaks after a sentence, and the whitespace
    at both ends are kept.
    """

    def replace_whitespace(match: re.Match[str]) -> str:
        line_break_count = match[0].count("\n")
        follows_sentence = text[match.start() - 1] in _LINE_TERMINATORS
        return match[0] if line_break_count > (0 if follows_sentence else 1) else " "

    return _INNER_WHITESPACE.sub(replace_whitespace, text)


def _append_node(parent: Element, node: _Node) -> None:
    if not isinstance(node, str):
        parent.append(node)
        node.tail = None
        return
    last_child = next(reversed(parent), None)
    if last_child is None:
        parent.text = (parent.text or "") + node
    else:
        last_child.tail = (last_child.tail or "") + node


def _identify_node(node: _Node) -> str:
    """XLIFF matches the elements of a source and a target by `id`, and TMX by `x` or content."""
    if isinstance(node, str):
        return node
    key = node.get("id") or node.get("startRef") or node.get("x") or node.get("mid")
    name = get_local_name(node)
    if not key and name not in _CONTAINER_ELEMENTS:
        key = node.text
    return f"{name}:{key}"
