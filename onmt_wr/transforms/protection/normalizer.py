"""Normalizing source text to the conventions of the training text, to reduce unknown tokens."""

from onmt_wr.text.languages import to_lower_case
from onmt_wr.transforms.protection.model import ProtectionModel
from onmt_wr.transforms.protection.spans import replace_words
from onmt_wr.transforms.typography import apply_punctuation_style


class SourceNormalizer:
    """Adapts the punctuation and case of a line to the source side of the corpus.

    Accents are never changed, because they distinguish words, such as "schön" and "schon".
    """

    def __init__(self, model: ProtectionModel) -> None:
        self._known_words = model.known_words
        self._style = model.source_style
        # The model stores no language. An alphabet with a dotless i has the case rules of Turkish.
        self._case_language = "tr" if "ı" in model.known_characters else "und"

    def normalize_line(self, line: str) -> str:
        """Return the normalized line. A model without a source style changes nothing."""
        if self._style is None:
            return line
        line = apply_punctuation_style(line, self._style.punctuation)
        if self._style.is_lowercase:
            line = replace_words(line, self._lowercase_known_word)
        return line

    def _lowercase_known_word(self, word: str) -> str:
        """Lowercase `word`, unless it is unknown and may therefore be a name."""
        lowercase_word = to_lower_case(word, self._case_language)
        return lowercase_word if lowercase_word in self._known_words else word
