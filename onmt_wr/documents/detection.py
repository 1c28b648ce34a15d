"""Detection of an input's format, and refusal of the formats that translation would destroy."""

import re
from pathlib import Path

from onmt_wr.errors import UserError
from onmt_wr.files import is_stream

TEXT_FORMAT = "text"
_HEAD_BYTES = 4096

_SUFFIXES_BY_FORMAT = {
    "po": "po pot",
    "xliff": "xlf xlif xliff xlf2 sdlxliff mqxliff mxliff mxlf txlf matecatxliff wfxliff",
    "srt": "srt",
    "vtt": "vtt webvtt",
    "html": "html htm xhtml xht shtml",
    "markdown": "md markdown mdown mkdn mdwn",
    "docx": "docx docm dotx dotm",
}
# Corpus files end in a language code, so suffixes such as .ts, .arb and .mkd are not listed.
_UNSUPPORTED_SUFFIXES_BY_NAME = {
    "JSON": "json jsonl ndjson json5 jsonc ipynb xcstrings resjson",
    "XML": "xml xsl xslt svg dita ditamap dbk docbook plist stringsdict xaml xib storyboard rss",
    "YAML": "yaml yml",
    "TOML": "toml",
    "CSV": "csv",
    "TSV": "tsv",
    "INI": "ini cfg conf desktop",
    "Java properties": "properties",
    ".NET resource (resx)": "resx resw",
    "Apple strings": "strings",
    "Fluent": "ftl",
    "compiled gettext (MO)": "gmo",
    "TMX": "tmx",
    "TBX": "tbx",
    "SGML": "sgm sgml",
    "SubStation Alpha (ASS, SSA)": "ass ssa",
    "TTML": "ttml dfxp itt",
    "subtitle": "sbv sub sami scc stl lrc",
    "Excel": "xlsx xlsm xlsb xltx xls",
    "PowerPoint": "pptx pptm ppsx potx ppt",
    "Word 97-2003": "doc dot",
    "OpenDocument": "odt ods odp odg ott fodt fods fodp",
    "RTF": "rtf",
    "PDF": "pdf",
    "EPUB": "epub",
    "InDesign": "idml icml indd",
    "LaTeX": "tex latex",
    "reStructuredText": "rst",
    "AsciiDoc": "adoc asciidoc",
    "MDX": "mdx",
    "R Markdown or Quarto": "rmd qmd",
    "MIME": "eml mht mhtml",
    "source code": "php js mjs jsx tsx vue svelte py java css jsp aspx erb twig",
    "compressed": "zip gz tgz bz2 xz zst 7z tar sdlppx sdlrpx mqxlz xlz",
}
# The first match applies. A key of `_SUFFIXES_BY_FORMAT` names a format that can be translated.
_SIGNATURES_BY_NAME = {
    name: re.compile(pattern)
    for name, pattern in {
        "xliff": r"(?s)(?:<[?!](?:(?!<\w).)*)?<(?:\w+:)?xliff[\s>]",
        "html": r"(?i)(?:<\?xml[^>]*>\s*)?(?:<!doctype html|<html(?:\s[^>]*)?>\s*(?:<head|\n))",
        "XML": r"<\?xml\s",
        "vtt": r"WEBVTT(?:[ \t].*)?\r?\n",
        "srt": r"(?:\d+\s*\n)?\d+:\d\d:\d\d[,.]\d+ *--> *\d+:\d\d",
        "po": r'(?:#.*\n\s*)*msg(?:id|ctxt) ".*"\s*\n',
        "SubStation Alpha (ASS, SSA)": r"\[Script Info\]",
        "JSON": r'\{\s*\n|\[\s*\n\s*["{\[]|(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\["[^"\n]*",\s*"',
        "subtitle": "(?i)<sami>",
        "RTF": r"\{\\rtf",
        "PDF": r"%PDF-\d",
        "zip-based": "PK\x03\x04",
    }.items()
}


def detect_document_format(path: str) -> str:
    """Return the value of `-src_format` for `path`, or raise UserError if there is none.

    The suffix decides. The content of a file decides only that an XML file is XLIFF, and that a
    file with an unknown suffix is not plain text.
    """
    suffix = Path(path).suffix.lower().removeprefix(".")
    for format_name, suffixes in _SUFFIXES_BY_FORMAT.items():
        if suffix in suffixes.split():
            return format_name
    head = ""
    if not is_stream(path):
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES).decode(errors="replace")
    if suffix == "xml" and _match_signature(head) == "xliff":
        return "xliff"
    for name, suffixes in _UNSUPPORTED_SUFFIXES_BY_NAME.items():
        if suffix in suffixes.split():
            raise _create_format_error(path, name)
    check_plain_text(head, path)
    return TEXT_FORMAT


def check_plain_text(head: str, input_name: str) -> None:
    """Raise UserError if `head`, the start of an input, has a structured format's signature."""
    if format_name := _match_signature(head):
        raise _create_format_error(input_name, format_name)


def _match_signature(head: str) -> str | None:
    head = head.removeprefix("\ufeff").lstrip()
    return next(
        (name for name, pattern in _SIGNATURES_BY_NAME.items() if pattern.match(head)), None
    )


def _create_format_error(input_name: str, format_name: str) -> UserError:
    if format_name in _SUFFIXES_BY_FORMAT:
        return UserError(
            f"{input_name} starts like {format_name.upper()}; pass -src_format {format_name} to "
            "keep its structure, or -src_format text to translate every line as it is"
        )
    return UserError(
        f"{input_name} is in {format_name} format, which onmt_translate cannot translate without "
        f"destroying it. Convert it to one of: {', '.join(_SUFFIXES_BY_FORMAT)}; "
        "or pass -src_format text to translate every line as it is"
    )
