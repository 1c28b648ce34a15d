"""A file is translated in its own format, or refused; it is never read as lines by accident."""

import pytest

from onmt_wr.documents.detection import detect_document_format
from onmt_wr.errors import UserError


def detect_format(directory, name, content):
    (directory / name).write_text(content, encoding="utf-8")
    return detect_document_format(str(directory / name))


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("a.docx.SDLXLIFF", "", "xliff"),
        ("a.mqxliff", "", "xliff"),
        ("a.xml", '\ufeff<?xml version="1.0"?>\n<!-- a -->\n<xliff version="1.2">', "xliff"),
        ("a.htm", "", "html"),
        ("README.md", "", "markdown"),
        ("test.mkd", "Здраво\n", "text"),
        ("test.ts", "Avuxeni\n", "text"),
        ("a.txt", "{count} berkas\n", "text"),
        ("a.txt", "[Musik]\n<html> adalah tag\n", "text"),
    ],
)
def test_supported_format_is_detected(tmp_path, name, content, expected):
    assert detect_format(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.json", "", "in JSON format"),
        ("a.xml", "<resources/>", "in XML format"),
        ("a.YML", "", "in YAML format"),
        ("a.csv", "", "in CSV format"),
        ("a.ass", "", "in SubStation Alpha"),
        ("a.ts", '<?xml version="1.0"?>\n<TS/>', "in XML format"),
        ("a", '{"a": "b"}', "in JSON format"),
        ("a.txt", "1\r\n00:00:01,000 --> 00:00:02,000\r\n", "pass -src_format srt"),
        ("a.bak", "<!DOCTYPE html>", "pass -src_format html"),
    ],
)
def test_other_structured_format_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{message}.*-src_format text"):
        detect_format(tmp_path, name, content)
