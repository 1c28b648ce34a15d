"""Translation of gettext catalogues."""

import gettext
import logging
import re
from functools import partial
from itertools import groupby
from typing import override

from translate.lang.data import languages as known_languages

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.documents.base import ENCODING_OPTION, Passage, TextDocument
from onmt_wr.documents.notes import format_review_note, is_approved_match
from onmt_wr.errors import UserError
from onmt_wr.formats.format_strings import FormatString
from onmt_wr.formats.icu import SAMPLE_QUANTITIES
from onmt_wr.formats.po import Message, parse_po
from onmt_wr.text.languages import find_closest_codes
from onmt_wr.text.markup import is_markup_preserved

logger = logging.getLogger("onmt")

_PLURAL_FORMS = re.compile(r"nplurals *= *(?P<count>[1-9]) *; *plural *=(?P<expression>[^;]+)")
_DEFAULT_PLURAL_FORMS = "nplurals=2; plural=(n != 1);"
# `msgfmt` lets a plural form omit an argument only if so few quantities select the form.
_MAX_QUANTITIES_WITH_OMISSION = 5


class PoDocument(TextDocument):
    """A PO or POT file. Empty entries are translated, and fuzzy ones if `retranslate_fuzzy`."""

    def __init__(
        self, data: bytes, name: str, encoding: str, retranslate_fuzzy: bool = False
    ) -> None:
        super().__init__(data, name)
        self._file = parse_po(data, name, encoding, ENCODING_OPTION)
        self.target_language = self._file.header.get("Language")
        self._slots: list[tuple[Message, int]] = []  # the message and msgstr index of each passage
        self._form_count = 1

        messages = [message for message in self._file.messages if not message.is_credits]
        fuzzy_messages = {
            message for message in messages if message.is_fuzzy and any(message.translations)
        }
        self._retranslated_messages = fuzzy_messages if retranslate_fuzzy else set()
        self._messages = [
            message
            for message in messages
            if message in self._retranslated_messages or not all(message.translations)
        ]
        if fuzzy_messages:
            action = "kept; pass -retranslate_fuzzy to translate them again"
            if retranslate_fuzzy:
                action = "translated again"
            logger.info(f"{name} has {len(fuzzy_messages):,} fuzzy entries, which are {action}")

    @override
    def prepare_passages(self, source_language: str | None, target_language: str | None) -> None:
        has_plurals = any(message.has_plural for message in self._messages)
        if self._messages:
            self._complete_header(target_language, has_plurals)
        quantities_by_form = self._group_quantities_by_form() if has_plurals else []
        self._form_count = len(quantities_by_form)
        for message in self._messages:
            for form, translation in enumerate(self._get_kept_translations(message)):
                if not translation:
                    self._slots.append((message, form))
                    self.passages.append(_build_passage(message, form, quantities_by_form))

    @override
    def find_output_lines(self, output: bytes) -> list[int]:
        lines_by_unit = self._file.find_translation_lines()
        return [lines_by_unit[message.unit_index][form] for message, form in self._slots]

    @override
    def _render_text(self, translations: list[Hypothesis], language: str | None) -> str:
        results = zip(self._slots, translations, strict=True)
        for message, message_results in groupby(results, key=lambda result: result[0][0]):
            hypothesis_by_form = {form: hypothesis for (_, form), hypothesis in message_results}
            texts = self._get_kept_translations(message)
            has_fuzzy_form = message.is_fuzzy and any(texts)
            for form, hypothesis in hypothesis_by_form.items():
                texts[form] = hypothesis.text
            merged = merge_hypotheses(list(hypothesis_by_form.values()), "", 0.0)
            is_fuzzy = has_fuzzy_form or not is_approved_match(merged)
            self._file.set_translation(message, texts, is_fuzzy, format_review_note(merged))
        return self._file.serialize()

    def _get_kept_translations(self, message: Message) -> list[str]:
        """Return a string for each form of the language. An empty one has to be translated."""
        form_count = self._form_count if message.has_plural else 1
        translations = [] if message in self._retranslated_messages else list(message.translations)
        return (translations + [""] * form_count)[:form_count]

    def _complete_header(self, language: str | None, has_plurals: bool) -> None:
        """Set the fields that are missing, or that a template has only placeholders for."""
        header = self._file.header
        if "charset=" not in header.get("Content-Type", ""):
            self._file.set_header_field("Content-Type", "text/plain; charset=UTF-8")
        if language and header.get("Language") == "":
            self._file.set_header_field("Language", language.replace("-", "_"))
        is_template = "INTEGER" in header.get("Plural-Forms", "")
        if is_template or (has_plurals and not header.get("Plural-Forms")):
            plural_forms = _get_plural_forms(self.target_language or language or "")
            self._file.set_header_field("Plural-Forms", plural_forms)

    def _group_quantities_by_form(self) -> list[list[int]]:
        """Return the sample quantities that select each plural form of the header."""
        plural_forms = self._file.header.get("Plural-Forms", "")
        invalid_header_error = UserError(
            f"{self.name}: Plural-Forms in the header is not valid: {plural_forms!r}"
        )
        match = _PLURAL_FORMS.search(plural_forms)
        if match is None:
            raise invalid_header_error
        try:
            select_form = gettext.c2py(match["expression"].strip())
            forms = {quantity: select_form(quantity) for quantity in SAMPLE_QUANTITIES}
        except (TypeError, ValueError, ZeroDivisionError):
            raise invalid_header_error from None
        quantities_by_form = []
        for form in range(int(match["count"])):
            quantities_by_form.append([quantity for quantity in forms if forms[quantity] == form])
        return quantities_by_form


def _get_plural_forms(language: str) -> str:
    """Return the value of the Plural-Forms header field for `language`."""
    codes = find_closest_codes(language, known_languages)
    if not codes:
        return _DEFAULT_PLURAL_FORMS
    _, form_count, expression = known_languages[codes[0]]
    return f"nplurals={form_count}; plural={expression};"


def _build_passage(message: Message, form: int, quantities_by_form: list[list[int]]) -> Passage:
    """Return the source of one `msgstr`."""
    source = message.sources[-1]
    quantities = quantities_by_form[form] if message.has_plural else list(SAMPLE_QUANTITIES)
    allows_omission = len(quantities) <= _MAX_QUANTITIES_WITH_OMISSION
    format_string = FormatString.from_flags(source, message.flags)
    accepts_translation = partial(_is_valid_translation, format_string, allows_omission)

    if message.has_plural and len(quantities_by_form) > 1 and 1 in quantities:
        # A form for 1 can also cover other quantities, such as 21 in Russian. The singular fits
        # it only if it has the plural's placeholders: "%d file" does, and "One file" does not.
        singular = message.sources[0]
        has_same_markup = is_markup_preserved(singular, source)
        shows_quantity = has_same_markup and format_string.accepts_translation(singular)
        if (quantities == [1] or shows_quantity) and accepts_translation(singular):
            source = singular
    return Passage(
        source,
        message.line_number,
        context=message.context,
        plural_form=form if message.has_plural else None,
        format_flags=message.flags,
        accepts_translation=accepts_translation,
    )


def _is_valid_translation(format_string: FormatString, allows_omission: bool, text: str) -> bool:
    """Apply the checks of `msgfmt --check`."""
    source = format_string.source
    return (
        source.startswith("\n") == text.startswith("\n")
        and source.endswith("\n") == text.endswith("\n")
        and format_string.accepts_translation(text, allows_omission)
    )
