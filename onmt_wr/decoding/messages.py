"""Translation of a software message as plain texts, in which placeholders replace its syntax."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from onmt_wr.decoding.engine import Hypothesis
from onmt_wr.decoding.findings import WARNINGS_BY_KIND, Finding, FindingKind
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.formats.messages import Boundary, Code, CodeKind, Message, Selection
from onmt_wr.text.markup import MARKUP_PATTERN, has_words, is_order_dependent

# The `protect` transform infers from a specifier's name or type whether it stands for a number.
_SEQUENTIAL_PLACEHOLDERS = {CodeKind.TEXT: "%s", CodeKind.NUMBER: "%d"}
_NUMBERED_PLACEHOLDERS = {
    CodeKind.TEXT: "{{arg{}}}",
    CodeKind.NUMBER: "{{n{}}}",
    CodeKind.TAG: '<x id="{}"/>',
}
_SEQUENTIAL_TAG_PLACEHOLDER = '<bx id="{}"/>'


class MaskedText:
    """A part of a message that is translated as a whole.

    Attributes:
        text: The input of the translator. It has only markup that the translator preserves.
    """

    def __init__(
        self, parts: Sequence[str | Code | Selection], message: Message, following_syntax: str
    ) -> None:
        self._message = message
        self._following_syntax = following_syntax
        self._codes_by_placeholder: dict[str, list[Code | _MaskedSelection]] = defaultdict(list)
        texts = [part.text if isinstance(part, Code) else part for part in parts]
        source_text = "".join(text for text in texts if isinstance(text, str))
        self._source_markup = set(MARKUP_PATTERN.findall(source_text))
        self._numbers = count(1)
        self._selections: list[_MaskedSelection] = []
        self.text = ""
        for part in parts:
            self.text += part if isinstance(part, str) else self._add_placeholder(part)

        placeholders = sorted(self._codes_by_placeholder, key=len, reverse=True)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, placeholders)) or '(?!)'})")

    def iterate_texts(self) -> Iterator["MaskedText"]:
        """Yield this text and those in its selections, except those without words."""
        if has_words(self.text):
            yield self
        for selection in self._selections:
            for template in selection.templates:
                yield from template.texts

    def accepts_translation(self, translation: str) -> bool:
        """Return whether the syntax can be restored in `translation`."""
        placeholder_counts = Counter(self._pattern.findall(translation))
        if placeholder_counts != Counter(self._pattern.findall(self.text)):
            return False
        return self._message.is_equivalent(self.restore({}), self.restore({self: translation}))

    def restore(self, translations: Mapping["MaskedText", str]) -> str:
        """Return this text's translation, or its source if it has none, in the message's syntax."""
        pieces = self._pattern.split(translations.get(self, self.text))  # placeholders are odd
        codes = {key: deque(value) for key, value in self._codes_by_placeholder.items()}
        for index in range(1, len(pieces), 2):
            if codes[pieces[index]]:  # the source's own text can look like a placeholder
                code = codes[pieces[index]].popleft()
                pieces[index] = code.text if isinstance(code, Code) else code.restore(translations)
        pieces.append(self._following_syntax)
        for index in range(0, len(pieces), 2):
            pieces[index] = self._message.escape_text(pieces[index], pieces[index + 1])
        return "".join(pieces[:-1])

    def _add_placeholder(self, part: Code | Selection) -> str:
        code: Code | _MaskedSelection
        if isinstance(part, Selection):
            code = _MaskedSelection(part)
            self._selections.append(code)
            placeholder = self._create_placeholder(_NUMBERED_PLACEHOLDERS[CodeKind.TEXT])
        else:
            code = part
            placeholder = self._choose_placeholder(part)
        self._codes_by_placeholder[placeholder].append(code)
        return placeholder

    def _choose_placeholder(self, code: Code) -> str:
        """Keep a code that the translator knows, so that the text still matches a memory."""
        preceding_text = self.text[-1:]
        is_markup = MARKUP_PATTERN.fullmatch(preceding_text + code.text, len(preceding_text))
        has_other_kind = code.text.startswith("<") and code.kind is not CodeKind.TAG
        if is_markup and not has_other_kind and is_order_dependent(code.text) == code.is_sequential:
            return code.text
        if not code.is_sequential:
            return self._create_placeholder(_NUMBERED_PLACEHOLDERS[code.kind])
        if code.kind is CodeKind.TAG:
            return self._create_placeholder(_SEQUENTIAL_TAG_PLACEHOLDER)
        return _SEQUENTIAL_PLACEHOLDERS[code.kind]

    def _create_placeholder(self, template: str) -> str:
        placeholders = map(template.format, self._numbers)
        return next(text for text in placeholders if text not in self._source_markup)


class MessageTemplate:
    """A message as the `texts` to translate, and the skeleton into which they are inserted."""

    def __init__(self, message: Message, following_syntax: str = "") -> None:
        self._warnings = message.warnings
        self._items: list[MaskedText | Boundary] = []
        parts: list[str | Code | Selection] = []
        for part in message.parts:
            if isinstance(part, Boundary):
                self._items += [MaskedText(parts, message, part.text), part]
                parts = []
            else:
                parts.append(part)
        self._items.append(MaskedText(parts, message, following_syntax))
        masked_texts = [item for item in self._items if isinstance(item, MaskedText)]
        self.texts = [text for item in masked_texts for text in item.iterate_texts()]

    def assemble(self, translations: Sequence[Hypothesis]) -> Hypothesis:
        """Return the translated message, given a translation of each of `texts`."""
        hypotheses = []
        translation_by_text = {}
        for text, translation in zip(self.texts, translations, strict=True):
            if translation.text and text.accepts_translation(translation.text):
                translation_by_text[text] = translation.text
                hypotheses.append(translation)
            else:
                hypotheses.append(_copy_source(text.text))
        mean_score = sum(hypothesis.score for hypothesis in hypotheses) / max(1, len(hypotheses))
        result = merge_hypotheses(hypotheses, self.restore(translation_by_text), mean_score)
        return result._replace(warnings=(*result.warnings, *self._warnings))

    def restore(self, translations: Mapping[MaskedText, str]) -> str:
        return "".join(
            item.text if isinstance(item, Boundary) else item.restore(translations)
            for item in self._items
        )


class _MaskedSelection:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.templates = [
            MessageTemplate(branch.message, branch.suffix) for branch in selection.branches
        ]

    def restore(self, translations: Mapping[MaskedText, str]) -> str:
        branches = [
            branch.prefix + template.restore(translations) + branch.suffix
            for branch, template in zip(self._selection.branches, self.templates, strict=True)
        ]
        return self._selection.prefix + "".join(branches) + self._selection.suffix


def _copy_source(source: str) -> Hypothesis:
    kind = FindingKind.COPIED_SOURCE
    return Hypothesis(
        source, 0.0, warnings=(WARNINGS_BY_KIND[kind],), findings=(Finding(kind),), confidence=0.0
    )
