"""Translation of passages that have a syntax: ICU messages, format strings and embedded HTML."""

from collections.abc import Callable, Sequence
from itertools import islice

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.messages import MessageTemplate
from onmt_wr.documents.base import Passage
from onmt_wr.formats.embedded_html import split_html
from onmt_wr.formats.format_strings import FormatString
from onmt_wr.formats.icu import has_icu_selection, is_icu_message, parse_icu_message
from onmt_wr.formats.messages import Message

type TranslatePassages = Callable[[list[Passage]], list[Hypothesis]]


def translate_messages(
    passages: Sequence[Passage], translate_plain_passages: TranslatePassages, language: str | None
) -> list[Hypothesis]:
    """Return a translation into `language` of each passage, with the passage's syntax intact."""
    templates: list[MessageTemplate | None] = []
    plain_passages = []
    for passage in passages:
        message = _parse_message(passage, language)
        if message is None:
            templates.append(None)
            plain_passages.append(passage)
            continue
        templates.append(template := MessageTemplate(message))
        plain_passages += [
            passage._replace(text=text.text, accepts_translation=text.accepts_translation)
            for text in template.texts
        ]

    translations = iter(translate_plain_passages(plain_passages))
    return [
        next(translations)
        if template is None
        else template.assemble(list(islice(translations, len(template.texts))))
        for template in templates
    ]


def _parse_message(passage: Passage, language: str | None) -> Message | None:
    """Return None if the passage is plain text."""
    format_string = FormatString.from_flags(passage.text, passage.format_flags or ())
    # Java has the same typed arguments as ICU, with other rules for apostrophes.
    is_icu = has_icu_selection if format_string.syntaxes else is_icu_message
    if is_icu(passage.text):
        return parse_icu_message(passage.text, language)
    if passage.format_flags is None:
        return None
    parts = split_html(passage.text)
    if not format_string.syntaxes and parts == [passage.text]:
        return None
    return format_string.build_message(parts)
