"""Dispatch from a format name to its document class."""

from onmt_wr.documents.base import Document


def parse_document(
    format_name: str, data: bytes, name: str, encoding: str, retranslate_fuzzy: bool = False
) -> Document:
    """Parse `data`. Only the libraries of `format_name` are imported, to shorten start-up."""
    match format_name:
        case "po":
            from onmt_wr.documents.po import PoDocument

            return PoDocument(data, name, encoding, retranslate_fuzzy)
        case "xliff":
            from onmt_wr.documents.xliff import XliffDocument

            return XliffDocument(data, name, retranslate_fuzzy)  # XML declares its own encoding
        case "srt":
            from onmt_wr.documents.subtitles import SrtDocument

            return SrtDocument(data, name, encoding)
        case "vtt":
            from onmt_wr.documents.subtitles import WebVttDocument

            return WebVttDocument(data, name, encoding)
        case "html":
            from onmt_wr.documents.html import HtmlDocument

            return HtmlDocument(data, name, encoding)
        case "markdown":
            from onmt_wr.documents.markdown import MarkdownDocument

            return MarkdownDocument(data, name, encoding)
        case "docx":
            from onmt_wr.documents.docx import DocxDocument

            return DocxDocument(data, name)
    raise ValueError(f"unknown document format {format_name!r}")
