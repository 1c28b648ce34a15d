"""Parser for JSON Lines, and for JSON files that contain a list of records."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from onmt_wr.formats.errors import ReadError
from onmt_wr.formats.table import Table, TableRow
from onmt_wr.text.lines import TextFile

_NON_WHITESPACE = re.compile(r"\S")
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")  # \u escapes can encode these
_MAX_FIELD_COUNT = 1000


class JsonRecord(NamedTuple):
    number: int  # the line number, or the position from 1 in a list of records
    value: Any


def read_json_records(file: TextFile) -> list[JsonRecord]:
    """Return the top-level values, or the records of a single `[...]` or `{"data": [...]}`."""
    records = list(_decode_values(file))
    if len(records) != 1:
        return records
    root = records[0].value
    candidates = root.values() if isinstance(root, dict) else [root]
    record_lists = [candidate for candidate in candidates if _is_record_list(candidate)]
    if len(record_lists) != 1:
        return records
    return [JsonRecord(number, value) for number, value in enumerate(record_lists[0], 1)]


def read_json_table(file: TextFile) -> Table:
    """Return the records as a table with one column for each field, nested fields included."""
    try:
        records = read_json_records(file)
        flat_records = [dict(_flatten_fields(record.value)) for record in records]
    except (RecursionError, ValueError) as error:
        raise ReadError(f"cannot read {file} as JSON: {error}") from None
    if not records:
        return Table(str(file), [], has_header=True)

    field_names = list(dict.fromkeys(name for fields in flat_records for name in fields))
    if len(field_names) > _MAX_FIELD_COUNT:
        raise ReadError(
            f"{file} has over {_MAX_FIELD_COUNT:,} fields; write one record for each pair"
        )
    rows = [TableRow(0, field_names)]
    for record, fields in zip(records, flat_records, strict=True):
        cells = [fields.get(name, "") for name in field_names]
        if _INVALID_CHARACTER.search("".join(cells)):
            raise ReadError(
                f"{file}, record {record.number}: a \\u escape is NUL or an unpaired surrogate"
            )
        rows.append(TableRow(record.number, cells))
    return Table(str(file), rows, has_header=True)


def _decode_values(file: TextFile) -> Iterator[JsonRecord]:
    """Yield each top-level value with its first line number. A value may span lines."""
    text = "".join(file.read_raw_lines())
    decoder = json.JSONDecoder()
    line_number = 1
    start = 0
    end = 0
    while match := _NON_WHITESPACE.search(text, end):
        line_number += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ReadError(f"{file}, line {error.lineno}: not valid JSON: {error.msg}") from None
        yield JsonRecord(line_number, value)


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict | list)


def _flatten_fields(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield (dotted path, text): ("translation.en", "Hi") for {"translation": {"en": "Hi"}}."""
    if not isinstance(value, dict | list):
        yield path, "" if value is None else str(value)
        return
    children = value.items() if isinstance(value, dict) else enumerate(value, 1)
    for key, child in children:
        yield from _flatten_fields(child, f"{path}.{key}" if path else str(key))
