"""Translation of passages that preserves their layout and markup for any model output."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from onmt_wr.decoding.bands import MIN_MEDIUM_CONFIDENCE
from onmt_wr.decoding.engine import Hypothesis, Origin
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.decoding.merging import merge_hypotheses
from onmt_wr.documents.base import Passage
from onmt_wr.documents.layout import Fragment, restore_layout, split_passage
from onmt_wr.documents.messages import translate_messages
from onmt_wr.text.markup import MARKUP_PATTERN, has_words, is_markup_preserved

type TranslateFunction = Callable[[list[str]], list[Hypothesis]]
# Takes the text, the context and the plural form of a passage.
type ExactMatchFunction = Callable[[str, str | None, int | None], Hypothesis | None]

_BROKEN_MARKUP_WARNING = (
    "the model lost or broke a tag or a placeholder, so the text between them was translated "
    "in parts. Check the word order."
)
_SOURCE_KEPT_WARNING = "the model's output was not usable, so the source text was kept."
# The confidence of a part ignores the word order between parts, so the result is in the low band.
_MAX_CONFIDENCE_IN_PARTS = MIN_MEDIUM_CONFIDENCE / 2


def translate_passages(
    passages: Sequence[Passage],
    translate_texts: TranslateFunction,
    find_exact_match: ExactMatchFunction | None = None,
    language: str | None = None,
) -> list[Hypothesis]:
    """Return a translation into `language` of each passage. Exact matches are not decoded."""
    matches = [_find_approved_translation(passage, find_exact_match) for passage in passages]
    unmatched = [passage for passage, match in zip(passages, matches, strict=True) if match is None]
    translate_plain_passages = partial(_translate_by_fragment, translate_texts=translate_texts)
    results = translate_messages(unmatched, translate_plain_passages, language)
    translations = (
        result if _is_accepted(passage, result) else _copy_source(passage.text)
        for passage, result in zip(unmatched, results, strict=True)
    )
    return [next(translations) if match is None else match for match in matches]


def _find_approved_translation(
    passage: Passage, find_exact_match: ExactMatchFunction | None
) -> Hypothesis | None:
    if find_exact_match is None:
        return None
    match = find_exact_match(passage.text, passage.context, passage.plural_form)
    if match is None:
        return None
    if passage.is_wrapped:
        fragment = Fragment.from_lines(passage.text.split("\n"))
        match = match._replace(text=restore_layout(" ".join(match.text.split()), fragment))
    return match if _is_accepted(passage, match) else None


def _translate_by_fragment(
    passages: Sequence[Passage], translate_texts: TranslateFunction
) -> list[Hypothesis]:
    """Translate the fragments of each passage, and assemble the results.

    If a fragment's translation is not usable, the parts between its markup are translated.
    """
    fragments_by_passage = [list(split_passage(passage)) for passage in passages]
    sources_by_passage = [
        [fragment.text for fragment in fragments if fragment.is_translatable]
        for fragments in fragments_by_passage
    ]
    translations = _translate_distinct(
        (source for sources in sources_by_passage for source in sources), translate_texts
    )
    broken_sources = {
        source
        for source, translation in translations.items()
        if not translation.text or not is_markup_preserved(source, translation.text)
    }

    results = []
    retried_sources_by_index = {}
    for index, (passage, sources) in enumerate(zip(passages, sources_by_passage, strict=True)):
        results.append(_assemble_passage(fragments_by_passage[index], translations))
        if not broken_sources.isdisjoint(sources):
            retried_sources = [source for source in sources if source in broken_sources]
            retried_sources_by_index[index] = retried_sources
        elif not _is_accepted(passage, results[index]):
            retried_sources_by_index[index] = sources

    parts = []
    for sources in retried_sources_by_index.values():
        parts += [part for source in sources for part in _split_at_markup(source)]
    part_translations = _translate_distinct(parts, translate_texts)
    for index, sources in retried_sources_by_index.items():
        repaired = {source: translations[source] for source in sources_by_passage[index]}
        for source in sources:
            repaired[source] = _assemble_parts(source, part_translations)
        results[index] = _assemble_passage(fragments_by_passage[index], repaired)
        if not _is_accepted(passages[index], results[index]):
            results[index] = _copy_source(passages[index].text)
    return results


def _is_accepted(passage: Passage, translation: Hypothesis) -> bool:
    return passage.accepts_translation is None or passage.accepts_translation(translation.text)


def _translate_distinct(
    sources: Iterable[str], translate_texts: TranslateFunction
) -> dict[str, Hypothesis]:
    distinct_sources = list(dict.fromkeys(sources))
    return dict(zip(distinct_sources, translate_texts(distinct_sources), strict=True))


def _copy_source(source: str) -> Hypothesis:
    findings = (Finding(FindingKind.COPIED_SOURCE),)
    return Hypothesis(
        source, 0.0, warnings=(_SOURCE_KEPT_WARNING,), findings=findings, confidence=0.0
    )


def _split_at_markup(source: str) -> list[str]:
    """Return the parts of `source` between its tags and placeholders that contain words."""
    return [part.strip() for part in MARKUP_PATTERN.split(source)[::2] if has_words(part)]


def _assemble_parts(source: str, part_translations: Mapping[str, Hypothesis]) -> Hypothesis:
    """Replace each part of `source` with its translation, and keep the markup in its position."""
    parts = MARKUP_PATTERN.split(source)  # text at even indices, markup at odd indices
    hypotheses = []
    for index in range(0, len(parts), 2):
        part = parts[index].strip()
        if not has_words(part):
            continue
        translated_part = MARKUP_PATTERN.sub("", part_translations[part].text).strip()
        if translated_part:
            parts[index] = parts[index].replace(part, translated_part)
            hypotheses.append(part_translations[part])
        else:
            hypotheses.append(_copy_source(part))
    text = "".join(parts)
    if text == source or not is_markup_preserved(source, text):
        return _copy_source(source)
    repair = Hypothesis(
        text,
        0.0,
        warnings=(_BROKEN_MARKUP_WARNING,),
        findings=(Finding(FindingKind.TRANSLATED_IN_PARTS),),
        origin=Origin.MACHINE,
        confidence=_MAX_CONFIDENCE_IN_PARTS,
    )
    return merge_hypotheses([repair, *hypotheses], text, 0.0)


def _assemble_passage(
    fragments: Sequence[Fragment], translations: Mapping[str, Hypothesis]
) -> Hypothesis:
    texts = []
    hypotheses = []
    for fragment in fragments:
        if fragment.is_translatable:
            hypotheses.append(translations[fragment.text])
            texts.append(restore_layout(hypotheses[-1].text, fragment))
        else:
            texts.append(fragment.text)
    return merge_hypotheses(hypotheses, "".join(texts), 0.0)
