"""Reading and writing of the zip package of a Word file. Parts that do not change are copied."""

import io
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from itertools import chain

from lxml import etree

from onmt_wr.formats.compression import MAX_COMPRESSION_RATIO, compute_max_uncompressed_bytes
from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.xml_file import Element, get_local_name, parse_xml

MAX_XML_BYTES = 128 * 2**20  # of all the text parts; a tree needs about ten times as much memory
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CONTENT_TYPES_NAME = "[content_types].xml"
_RELATIONSHIPS_NAME = "_rels/.rels"
_OTHER_CONTENT_TYPES = tuple(
    f"wordprocessingml.{story}+xml"
    for story in ("header", "footer", "footnotes", "endnotes", "comments")
)


def read_text_parts(data: bytes, name: str) -> dict[str, Element]:
    """Return the root of each part that has paragraphs, by its name. The body is the first."""
    if data.startswith(_COMPOUND_FILE_SIGNATURE):
        raise ReadError(
            f"{name} has a password, or is in the old .doc format; save it as .docx, "
            "with no password"
        )
    with _open_package(data, name) as package:
        members = package.infolist()
        if sum(member.file_size for member in members) > compute_max_uncompressed_bytes(len(data)):
            raise ReadError(f"{name} expands to over {MAX_COMPRESSION_RATIO} times its size")
        # Part names are case-insensitive.
        members_by_name = {member.filename.lower(): member for member in members}
        if len(members_by_name) < len(members):
            raise ReadError(f"{name} is not a valid Word file: two of its parts have the same name")

        def parse_parts(part_names: list[str]) -> dict[str, Element]:
            selected = [members_by_name[key] for key in part_names if key in members_by_name]
            if sum(member.file_size for member in selected) > MAX_XML_BYTES:
                raise ReadError(
                    f"{name} has over {MAX_XML_BYTES // 2**20} MB of XML; split the document"
                )
            return {
                member.filename: parse_xml(
                    package.read(member), f"{name}, {member.filename}", "XML"
                )
                for member in selected
            }

        index_roots = parse_parts([_RELATIONSHIPS_NAME, _CONTENT_TYPES_NAME]).values()
        parts = parse_parts(_list_text_part_names(index_roots))
        if not any(get_local_name(root) == "document" for root in parts.values()):
            raise ReadError(f"{name} is not a Word file: its zip archive has no document part")
        if (corrupt_name := package.testzip()) is not None:
            raise ReadError(f"{name} is not a valid Word file: {corrupt_name} is corrupt")
        return parts


def replace_parts(data: bytes, roots_by_name: Mapping[str, Element]) -> bytes:
    """Return the package `data` with new contents for some of its parts."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as package, zipfile.ZipFile(output, "w") as new_package:
        for member in package.infolist():
            if member.filename in roots_by_name:
                tree = roots_by_name[member.filename].getroottree()
                xml = etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)
                new_package.writestr(copy(member), xml)
            else:
                with package.open(member) as source, new_package.open(copy(member), "w") as target:
                    shutil.copyfileobj(source, target)
    return output.getvalue()


@contextmanager
def _open_package(data: bytes, name: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            yield package
    # zipfile raises RuntimeError for an encrypted member or an unknown compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ReadError(f"{name} is not a valid Word file: {error}") from None


def _list_text_part_names(index_roots: Iterable[Element]) -> list[str]:
    """Return lower-case names, from the package's relationships and then its content types."""
    names = []
    for element in chain.from_iterable(root.iter("{*}*") for root in index_roots):
        if element.get("Type", "").endswith("/officeDocument"):
            names.append(element.get("Target", ""))
        elif element.get("ContentType", "").endswith(_OTHER_CONTENT_TYPES):
            names.append(element.get("PartName", ""))
    return list(dict.fromkeys(name.lstrip("./").lower() for name in names))
