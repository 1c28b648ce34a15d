"""Parser for XLIFF 1.x and 2.x. Segments refer to the element tree, which can be edited."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.inline_text import (
    InlineText,
    TranslateScope,
    is_space_preserved,
    is_translate_enabled,
)
from onmt_wr.formats.xml_file import (
    XML_LANG,
    Element,
    discard_element,
    get_inherited_attribute,
    get_local_name,
    iterate_elements,
    parse_xml,
)

_NAMESPACE_PREFIX = "{urn:oasis:names:tc:xliff:document:"
_PARSED_TAGS = ("{*}trans-unit", "{*}unit", "{*}xliff")
_CONTEXT_TYPES = ("x-gettext-msgctxt", "x-msgctxt", "meaning")  # of Qt, gettext tools and Angular
_DECLARATION = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(<\?xml[^>]*\?>\s*)")
_NON_UTF8_ENCODING = re.compile(rb"""(?i)encoding\s*=\s*["'](?!utf-8["'])""")
_DEFAULT_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


@dataclass(frozen=True)
class XliffSegment:
    """A `<segment>` of XLIFF 2, or a `<trans-unit>` of XLIFF 1 or one sentence of it, as parsed.

    Attributes:
        unit: The `<unit>` or `<trans-unit>`.
        parent: The parent of `<source>` and `<target>`: a `<segment>` or the `<trans-unit>`.
        source: The `<source>`, or a `<mrk mtype="seg">` of `<seg-source>`.
        target: The `<target>` or its corresponding `<mrk>`, if there is one.
        scope: The value of `translate` at the start of `source`.
        context: The name that distinguishes the unit from others with the same source, if any.
        label: What distinguishes it from the other segments of the unit, or "" if there are none.
    """

    unit: Element
    parent: Element
    source: Element
    target: Element | None
    scope: TranslateScope
    context: str | None
    label: str = ""

    @property
    def is_marker(self) -> bool:
        return get_local_name(self.source) == "mrk"

    @property
    def is_version_2(self) -> bool:
        return self.parent is not self.unit

    @property
    def source_language(self) -> str:
        """The declared code, or ""."""
        return get_inherited_attribute(self.unit, "source-language", "srcLang")

    @property
    def target_language(self) -> str:
        """The declared code, or ""."""
        language = get_inherited_attribute(self.unit, "target-language", "trgLang")
        if language or self.target is None:
            return language
        return find_child(self.parent, "target").get(XML_LANG, "")

    def read_content(self, element: Element) -> InlineText:
        """Return the content of `element`, which is this segment's source or a target for it."""
        return InlineText(element, self.scope.copy(), is_space_preserved(self.source))


@dataclass(frozen=True)
class XliffFile:
    root: Element  # the <xliff> element
    segments: list[XliffSegment]
    declaration: str  # the XML declaration of the output, with the whitespace after it

    @property
    def is_version_2(self) -> bool:
        return self.root.get("version", "1").startswith("2")

    @property
    def target_language(self) -> str | None:
        """The target language of the document, or of its first `<file>`."""
        first_file = self.root.find("{*}file")
        file_language = None if first_file is None else first_file.get("target-language")
        return self.root.get("trgLang") or file_language

    def set_default_target_language(self, language_tag: str) -> None:
        """Declare `language_tag` wherever no target language is declared."""
        if self.is_version_2:
            elements = [self.root]
            attribute = "trgLang"
        else:
            elements = self.root.findall("{*}file")
            attribute = "target-language"
        for element in elements:
            if not element.get(attribute):
                element.set(attribute, language_tag)

    def serialize(self) -> str:
        """Return the document, with any changes to its tree, for encoding as UTF-8."""
        body = etree.tostring(self.root.getroottree(), encoding="unicode")
        return f"{self.declaration}{body}\n"


def parse_xliff(data: bytes, name: str) -> XliffFile:
    """Parse a whole XLIFF document. `name` is used in error messages."""
    *units, root = _iterate_units_and_root(data, name)
    segments = [segment for unit in units for segment in _parse_unit(unit)]
    return XliffFile(root, segments, _get_utf8_declaration(data))


def stream_xliff(data: bytes, name: str) -> Iterator[XliffSegment]:
    """Yield the segments. The elements of each are valid only until the next is requested."""
    for element in _iterate_units_and_root(data, name):
        yield from _parse_unit(element)
        discard_element(element)


def find_child(parent: Element, local_name: str) -> Element:
    """Return the first child called `local_name` in the namespace of `parent`, or None."""
    return next(parent.iterchildren(qualify_name(parent, local_name)), None)


def qualify_name(element: Element, local_name: str) -> str:
    """Return the tag of `local_name` in the namespace of `element`."""
    namespace, brace, _ = element.tag.rpartition("}")
    return namespace + brace + local_name


def index_segment_markers(parent: Element | None) -> dict[str, Element]:
    """Return the `<mrk mtype="seg">` elements, which each enclose one sentence, by their `mid`."""
    if parent is None or len(parent) == 0:
        return {}
    markers = [marker for marker in parent.iter("{*}mrk") if marker.get("mtype") == "seg"]
    return {marker.get("mid", str(number)): marker for number, marker in enumerate(markers, 1)}


def has_text(element: Element | None) -> bool:
    """Return whether `element` has any content but whitespace and empty elements."""
    return element is not None and any(text.strip() for text in element.itertext())


def _iterate_units_and_root(data: bytes, name: str) -> Iterator[Element]:
    """Yield each unit as it is parsed, and finally the `<xliff>` element."""
    root = None
    for element in iterate_elements(data, name, "XML", _PARSED_TAGS):
        if get_local_name(element) == "xliff":
            root = element
        elif _is_xliff_element(element):
            yield element
    if root is None:
        root_name = get_local_name(parse_xml(data, name, "XML"))
        raise ReadError(f"{name} is not XLIFF: its root element is <{root_name}>")
    yield root


def _is_xliff_element(element: Element) -> bool:
    """Vendor extensions may use the names of XLIFF's elements in their own namespaces."""
    if element.tag.startswith(_NAMESPACE_PREFIX) or not element.tag.startswith("{"):
        return True
    return any(True for _ in element.iterancestors(qualify_name(element, "xliff")))


def _parse_unit(unit: Element) -> Iterator[XliffSegment]:
    scope = TranslateScope(is_translate_enabled(get_inherited_attribute(unit, "translate")))
    if get_local_name(unit) == "trans-unit":
        return _parse_version_1_unit(unit, scope)
    return _parse_version_2_unit(unit, scope)


def _parse_version_1_unit(unit: Element, scope: TranslateScope) -> Iterator[XliffSegment]:
    """Yield a segment for each sentence, unless the source or an existing target is unsegmented."""
    source = find_child(unit, "source")
    target = find_child(unit, "target")
    context = _find_version_1_context(unit)
    source_markers = index_segment_markers(find_child(unit, "seg-source"))
    target_markers = index_segment_markers(target)
    if source_markers and (target_markers or not has_text(target)):
        for marker_id, marker in source_markers.items():
            label = marker_id if len(source_markers) > 1 else ""
            target_marker = target_markers.get(marker_id)
            yield XliffSegment(
                unit, unit, marker, target_marker, scope.copy(marker), context, label
            )
    elif source is not None:
        yield XliffSegment(unit, unit, source, target, scope, context)


def _find_version_1_context(unit: Element) -> str | None:
    for element in unit.iter("{*}context"):
        if element.get("context-type") in _CONTEXT_TYPES:
            return element.text
    return unit.get("resname")


def _parse_version_2_unit(unit: Element, scope: TranslateScope) -> Iterator[XliffSegment]:
    segments = list(unit.iterchildren(qualify_name(unit, "segment")))
    segment_count = 0
    for parent in unit.iterchildren(qualify_name(unit, "segment"), qualify_name(unit, "ignorable")):
        source = find_child(parent, "source")
        if source is None:
            continue
        if get_local_name(parent) == "segment":
            segment_count += 1
            label = parent.get("id", str(segment_count)) if len(segments) > 1 else ""
            target = find_child(parent, "target")
            yield XliffSegment(
                unit, parent, source, target, scope.copy(parent), unit.get("name"), label
            )
        for marker in source.iter("{*}sm", "{*}em"):  # an annotation can span several segments
            scope.enter_element(marker)


def _get_utf8_declaration(data: bytes) -> str:
    """Return the document's XML declaration if it is valid for UTF-8, or else the default."""
    declaration = _DECLARATION.match(data)
    if declaration is None or _NON_UTF8_ENCODING.search(declaration[1]):
        return _DEFAULT_DECLARATION
    return declaration[1].decode().replace("\r", "")
