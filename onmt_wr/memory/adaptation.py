"""Adaptation of a retrieved pair to the text to translate, so that it guides more precisely."""

from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

from onmt_wr.memory.reading import Languages
from onmt_wr.memory.templates import compute_template
from onmt_wr.memory.terms import fold_template, remove_markers
from onmt_wr.text.sentences import SentenceSplitter
from onmt_wr.transforms.protection.accelerators import (
    remove_accelerators,
    remove_target_accelerator,
)

# A text in which this does not match has one sentence.
_INNER_SENTENCE_END_PATTERN = regex.compile(r"\p{Sentence_Terminal}.")
# A question mark is excluded, because it changes the words of a translation.
_FINAL_PUNCTUATION_PATTERN = regex.compile(r"(?r) ?(?:\.\.\.|…+|[.:。：])$|$")
_INITIAL_CAPITAL_PATTERN = regex.compile(r"\b\p{Lu}(?!\p{Lu})")


class FuzzyMatch(NamedTuple):
    source: str
    target: str
    similarity: float  # from 0 to 1
    has_same_words: bool = False  # whether `target` translates the whole text, with its literals
    marked_target: str | None = None  # `target` before its accelerator was removed


def select_nearest_sentence(match: FuzzyMatch, query: str, languages: Languages) -> FuzzyMatch:
    """Return one pair of sentences of `match`, if it is more similar to the folded `query`."""
    if not _INNER_SENTENCE_END_PATTERN.search(match.source):
        return match
    sources = SentenceSplitter(languages[0], max_sentences=1).split(match.source)
    if len(sources) == 1:
        return match
    targets = SentenceSplitter(languages[1], max_sentences=1).split(match.target)
    if len(sources) != len(targets):
        return match
    for source, target in zip(sources, targets, strict=True):
        template = fold_template(compute_template(source, languages[0]))
        similarity = Indel.normalized_similarity(query, template)
        if similarity > match.similarity:
            match = FuzzyMatch(source, target, similarity)
    return match


def adapt_to_same_words(match: FuzzyMatch, text: str) -> FuzzyMatch | None:
    """Return a pair whose source is `text`, or None if `match` has other words or literals.

    Initial capitals and the accelerator can differ, and `text` can lack the final punctuation.
    """
    if _normalize_words(match.source) != _normalize_words(text):
        return None
    source, target, _ = remove_accelerators(match.source, match.target)
    punctuation = _split_final_punctuation(text)[1]
    if punctuation != _split_final_punctuation(source)[1]:
        if punctuation:  # the model knows how the target language writes it
            return None
        target = _split_final_punctuation(target)[0]
    return FuzzyMatch(
        text, target, match.similarity, has_same_words=True, marked_target=match.target
    )


def copy_access_key(translation: str, approved_target: str, marker: str) -> str:
    """Move the accelerator of `translation` to the word that has it in `approved_target`."""
    plain_translation = remove_target_accelerator(translation, marker)
    if plain_translation == translation or approved_target.count(marker) != 1:
        return translation
    if remove_target_accelerator(approved_target, marker) != approved_target.replace(marker, ""):
        return translation  # the marker belongs to code, or the key is in parentheses
    prefix, suffix = approved_target.split(marker)
    prefix = regex.search(r"(?r)\w*$", prefix)[0]
    suffix = regex.match(r"\w*", suffix)[0]
    # Spaces must surround the word, so that it is not a part of a literal.
    word = regex.search(
        rf"(?<!\S){prefix}(){suffix}(?=[-,.:…?!]*(?: |$)|-\p{{Lu}})", plain_translation
    )
    if word is None:
        return translation
    return plain_translation[: word.start(1)] + marker + plain_translation[word.start(1) :]


def _split_final_punctuation(text: str) -> tuple[str, str]:
    start = _FINAL_PUNCTUATION_PATTERN.search(text).start()
    return text[:start], text[start:]


def _normalize_words(text: str) -> str:
    words = remove_markers(_split_final_punctuation(text)[0])
    return _INITIAL_CAPITAL_PATTERN.sub(lambda match: match[0].lower(), words)
