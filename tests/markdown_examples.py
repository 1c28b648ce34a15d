"""Extracts the fenced code blocks of the documentation, so that tests can run them."""

from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

REPOSITORY_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class CodeBlock:
    page_path: Path
    line_number: int
    source: str

    def __str__(self):
        return f"{self.page_path.name}:{self.line_number}"


def read_code_blocks(page_path, language):
    """Return the page's fenced code blocks that are marked with `language`."""
    tokens = MarkdownIt().parse(page_path.read_text(encoding="utf-8"))
    return [
        CodeBlock(page_path, line_number=token.map[0] + 1, source=token.content)
        for token in tokens
        if token.type == "fence" and token.info.strip() == language
    ]
