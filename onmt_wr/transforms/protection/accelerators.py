"""Accelerators: the markers `_`, `&` and `~` before the access key of a user interface label."""

from collections.abc import Container
from os.path import commonprefix
from typing import NamedTuple

import regex

from onmt_wr.text.languages import to_lower_case
from onmt_wr.transforms.protection.literals import LiteralKind, find_literals, mask_ranges

# Excludes the conjunction in "Drag & Drop", and escaped markers such as "&&".
_MARKER_PATTERN = regex.compile(r"(?<![_&~])(?:[_&~](?=[^\W_])|(?<=\w)_(?!_))")
_MARKED_WORD_PATTERN = regex.compile(
    # Scripts without letters on the keyboard append the key, as in 打开(_O).
    r"(?<=\S) ?[(（](?P<marker>[_&~])(?P<key>[A-Z\d])[)）]"
    r"|(?<![\w&~$@#\\]|\w\.|--)(?P<prefix>[\p{L}\p{M}]*+)(?P<marker>[_&~])"
    r"(?=(?P<key>\p{L}|(?<!\p{L}.|~)\d))(?P<suffix>\d*+[\p{L}\p{M}]*+)(?![\w&~@=(]|\.\w)"
)
# These labels also have the shape of code: "_Add-ons" and "Open(_O)".
_LABEL_CODE_PATTERN = regex.compile(r"[\p{L}_]+(?:(?:-[\p{L}_]+)+|\([_&~][A-Z\d]\))")
_MIN_IDENTIFIER_PART_LENGTH = 3
_PARENTHESIZED_KEY_LANGUAGES = frozenset(["zh", "yue", "ja", "ko"])
_TRAILING_PUNCTUATION_PATTERN = regex.compile(r"(?r)[.…:： ]*$")


class Accelerator(NamedTuple):
    marker: str
    key: str
    occurrence: int | None = None  # how often `key` precedes the marker in a known translation


class _MarkedWord(NamedTuple):
    """A word that has the shape of a label with an accelerator, but may be an identifier."""

    accelerator: Accelerator
    prefix: str  # the letters before the marker
    suffix: str  # the letters after the marker; empty for a key in parentheses
    line_without_marker: str

    @property
    def is_label(self) -> bool:
        """Whether the shape excludes an identifier, as in "_Open", "Sa_ve" and "打开(_O)"."""
        word = self.prefix + self.suffix
        return not word or word.istitle() or (not self.prefix and not word[0].islower())

    @property
    def may_be_snake_case(self) -> bool:
        """Whether the word may be an identifier such as "user_id" or "MAX_ID", unlike "YU_V"."""
        if self.accelerator.marker != "_" or not self.prefix or self.is_label:
            return False
        is_acronym = (self.prefix + self.suffix).isupper()
        return not (is_acronym and min(len(self.prefix), len(self.suffix)) == 1)


def _find_marked_word(line: str) -> _MarkedWord | None:
    """Return the marked word of `line`, if exactly one marker is outside its code and markup."""
    has_marker_character = "_" in line or "&" in line or "~" in line  # faster than the pattern
    if not (has_marker_character and _MARKER_PATTERN.search(line)):
        return None
    literal_ranges = [
        (literal.start, literal.end)
        for literal in find_literals(line, None).literals
        if literal.kind != LiteralKind.CODE or not _LABEL_CODE_PATTERN.fullmatch(literal.text)
    ]
    masked_line = mask_ranges(line, literal_ranges)
    markers = _MARKER_PATTERN.findall(masked_line)
    matches = [
        match
        for match in _MARKED_WORD_PATTERN.finditer(masked_line)
        if markers.count(match["marker"]) == 1
        and not (match["prefix"] and match["marker"] == "&" and match["key"].isupper())  # Q&A
    ]
    if len(matches) != 1:
        return None
    [match] = matches
    start, end = match.span() if match["suffix"] is None else match.span("marker")
    accelerator = Accelerator(match["marker"], match["key"])
    return _MarkedWord(
        accelerator, match["prefix"] or "", match["suffix"] or "", line[:start] + line[end:]
    )


def extract_accelerator(
    line: str, known_words: Container[str], learned_markers: str, language: str
) -> tuple[str, Accelerator | None]:
    """Remove the accelerator from a source line that has no reference.

    `learned_markers` are the markers that the training text uses for accelerators.
    """
    word = _find_marked_word(line)
    if word is None:
        return line, None
    parts = [to_lower_case(part, language) for part in (word.prefix, word.suffix)]
    is_known = "".join(parts) in known_words
    has_known_parts = all(  # such as user_name
        len(part) >= _MIN_IDENTIFIER_PART_LENGTH and part in known_words for part in parts
    )
    if has_known_parts and word.accelerator.marker == "_":
        is_accelerator = is_known and word.is_label
    else:
        is_learned = word.accelerator.marker in learned_markers and not word.may_be_snake_case
        is_accelerator = is_known or is_learned or word.is_label
    if not is_accelerator:
        return line, None
    return word.line_without_marker, word.accelerator


def remove_target_accelerator(target: str, marker: str) -> str:
    """Remove the accelerator from the translation of a source that had one with `marker`."""
    word = _find_marked_word(target)
    if word is None or word.accelerator.marker != marker:
        return target
    return word.line_without_marker


def find_target_accelerator(target: str, marker: str) -> Accelerator | None:
    """Return the accelerator that a translation has, with its `occurrence`."""
    word = _find_marked_word(target)
    if word is None or word.accelerator.marker != marker:
        return None
    marker_index = len(commonprefix([target, word.line_without_marker]))
    return word.accelerator._replace(occurrence=target.count(word.accelerator.key, 0, marker_index))


def remove_accelerators(source: str, target: str) -> tuple[str, str, Accelerator | None]:
    """Remove the accelerators from a training pair, and return that of the source.

    The target shows whether a marked word is an identifier, since it copies those.
    """
    word = _find_marked_word(source)
    if word is None:
        return source, target, None
    marker = word.accelerator.marker
    plain_target = remove_target_accelerator(target, marker)
    is_identifier = word.may_be_snake_case and f"{word.prefix}_{word.suffix}" in target
    if is_identifier or (plain_target == target and not word.is_label):
        return source, target, None
    return word.line_without_marker, plain_target, word.accelerator


def insert_accelerator(translation: str, accelerator: Accelerator, language: str) -> str:
    """Mark an access key by the convention of `language`, replacing any that the model marked."""
    translation = remove_target_accelerator(translation, accelerator.marker)
    if language not in _PARENTHESIZED_KEY_LANGUAGES:
        masked_text = find_literals(translation, language).masked_line
        key = regex.escape(accelerator.key)
        indices = [match.start() for match in regex.finditer(key, translation)]
        if accelerator.occurrence is not None and accelerator.occurrence < len(indices):
            index = indices[accelerator.occurrence]
            if masked_text[index] == accelerator.key:
                return translation[:index] + accelerator.marker + translation[index:]
        # A key is at the start of a word if possible, and on every keyboard of the script.
        for pattern in (rf"(?i)\b{key}", rf"(?i){key}", r"[A-Za-z]", r"\p{L}"):
            if letter := regex.search(pattern, masked_text):
                index = letter.start()
                return translation[:index] + accelerator.marker + translation[index:]

    punctuation = _TRAILING_PUNCTUATION_PATTERN.search(translation)
    index = punctuation.start() if punctuation else len(translation)
    suffix = f"({accelerator.marker}{accelerator.key.upper()})"
    return translation[:index] + suffix + translation[index:]
