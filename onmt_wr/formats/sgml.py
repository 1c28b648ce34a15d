"""Parsers for IWSLT's XML and train.tags files, and for WMT's SGML.

These files are rarely well-formed XML: `<` and `&` appear unescaped in the text. So the few
structural tags are matched with regular expressions, and entities are never defined.
"""

import html
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.xml_file import detect_xml_encoding
from onmt_wr.text.lines import TextFile, normalize_text

_METADATA_TAG = re.compile(
    r"</?(url|keywords|speaker|talkid|title|description|reviewer|translator|doc)\b[^>]*>"
)
_STRUCTURAL_TAG = re.compile(
    r"<(?P<slash>/?)(?P<name>seg|doc|refset)\b(?P<attributes>[^<>]*)>", re.IGNORECASE
)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*["']?([^"'\s>]*)""")
_CHARACTER_REFERENCE = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")


class SegmentKey(NamedTuple):
    document_id: str
    segment_id: str


type SegmentSet = dict[SegmentKey, str]


def read_tagged_lines(file: TextFile) -> list[str]:
    """Return the lines of an IWSLT train.tags file, without the talks' metadata."""
    return [line for line in file if not _METADATA_TAG.match(line)]


def read_segment_sets(file: TextFile) -> list[SegmentSet]:
    """Return the segments of each translation in `file`: one set for each `refid` and `sysid`."""
    if file.encoding == "utf-8":
        with open(file.path, "rb") as stream:
            file = replace(file, encoding=detect_xml_encoding(stream.readline(), file))
    text = "".join(file.read_raw_lines())
    if "<!ENTITY" in text:
        raise ReadError(f"{file} defines XML entities, which are not supported")

    segment_sets: dict[tuple[str, str], SegmentSet] = defaultdict(dict)
    reference_id = ""
    system_id = ""
    document_id = ""
    tags = _STRUCTURAL_TAG.finditer(text)
    for tag in tags:
        name = tag["name"].lower()
        attributes = dict(_ATTRIBUTE.findall(tag["attributes"]))
        if name == "refset":
            reference_id = attributes.get("refid", "")
        elif name == "doc":
            system_id = attributes.get("sysid", "")
            document_id = attributes.get("docid", "")
        elif not tag["slash"]:
            segments = segment_sets[reference_id, system_id]
            key = SegmentKey(document_id, attributes.get("id", ""))
            if key in segments:  # ids may be missing or repeated
                key = SegmentKey(document_id, f"{key.segment_id}#{len(segments)}")
            is_self_closing = tag["attributes"].endswith("/")
            segments[key] = "" if is_self_closing else _extract_segment(file, tag, next(tags, None))
    if not segment_sets:
        raise ReadError(f"{file} has no <seg> elements")
    return list(segment_sets.values())


def _extract_segment(
    file: TextFile, start_tag: re.Match[str], next_tag: re.Match[str] | None
) -> str:
    """Return the text between `start_tag` and `next_tag`, which must be `</seg>`."""
    text = start_tag.string
    if next_tag is None or not next_tag["slash"] or next_tag["name"].lower() != "seg":
        line_number = text.count("\n", 0, start_tag.end()) + 1
        raise ReadError(f"{file}, line {line_number}: a <seg> is never closed")
    content = text[start_tag.end() : next_tag.start()]
    return normalize_text(_CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), content))
