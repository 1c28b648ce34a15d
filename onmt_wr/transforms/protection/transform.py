"""The `protect` transform: the model translates a placeholder in place of each protected span."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, override

from onmt.transforms import register_transform

from onmt_wr.files import StrPath
from onmt_wr.transforms.atoms import ATOM
from onmt_wr.transforms.base import LanguageTransform, LineReader, get_direction
from onmt_wr.transforms.protection.accelerators import (
    remove_accelerators,
    remove_target_accelerator,
)
from onmt_wr.transforms.protection.access_keys import learn_access_keys
from onmt_wr.transforms.protection.analysis import SourceAnalysis, SourceAnalyzer
from onmt_wr.transforms.protection.augmentation import (
    SpanPair,
    extract_phrase_pair,
    find_copied_spans,
    generate_synthetic_spans,
)
from onmt_wr.transforms.protection.detection import detect_spans
from onmt_wr.transforms.protection.estimation import learn_protection_model
from onmt_wr.transforms.protection.glossary import Glossary
from onmt_wr.transforms.protection.model import (
    ProtectionModel,
    read_protection_models,
    write_protection_models,
)
from onmt_wr.transforms.protection.placeholders import (
    PLACEHOLDER_TOKENS,
    Placeholder,
    ProtectedSpans,
    assign_placeholders,
    insert_placeholders,
)
from onmt_wr.transforms.protection.spans import Span, SpanKind, is_ambiguous_tag

# The first characters of tags, escaped control tokens, entities and percent signs.
_MARKUP_PREFIXES = ("<", "‹", "&", "%")


def _learn_models(texts_by_direction: Mapping[str, LineReader]) -> dict[str, ProtectionModel]:
    models = {}
    for direction, read_lines in texts_by_direction.items():
        sentence_pairs = zip(read_lines("src"), read_lines("tgt"), strict=True)
        models[direction] = learn_protection_model(sentence_pairs)
    return models


def _encode_training_pair(
    source: str, target: str, span_pairs: Sequence[SpanPair]
) -> dict[str, list[str]]:
    """Return the "src" and "tgt" tokens, with the same placeholder for both spans of each pair."""
    source_spans = [pair.source for pair in span_pairs]
    target_spans = [pair.target for pair in span_pairs]
    names = assign_placeholders(source, source_spans)
    return {
        "src": insert_placeholders(source, source_spans, names),
        "tgt": insert_placeholders(target, target_spans, names),
    }


def _encode_reference(
    reference: str, source_spans: Sequence[Span], names: Sequence[str]
) -> list[str]:
    """Return the tokens of a reference, with the source's placeholders for the spans it copies."""
    names_by_span = dict(zip(source_spans, names, strict=True))
    span_pairs = find_copied_spans(source_spans, reference)
    target_spans = [pair.target for pair in span_pairs]
    target_names = [names_by_span[pair.source] for pair in span_pairs]
    return insert_placeholders(reference, target_spans, target_names)


def _is_fixed_at_edge(span: Span, line: str, is_at_start: bool) -> bool:
    """Return whether `span` is an emoji, a symbol, or a tag that opens or closes the whole line."""
    if span.kind != SpanKind.SYMBOL:
        return False
    if not span.text.startswith(_MARKUP_PREFIXES):
        return True
    # A self-closing tag may stand for a word.
    if span.text[0] != "<" or span.text.endswith("/>") or is_ambiguous_tag(span.text, line):
        return False
    return span.text.startswith("</") != is_at_start


def _find_content_range(line: str, spans: Sequence[Span]) -> tuple[int, int]:
    """Return the start and end of `line` without the leading and trailing spans that stay there."""
    start = 0
    for span in spans:
        if span.start == start and _is_fixed_at_edge(span, line, is_at_start=True):
            start = span.end
            if line.startswith(" ", start):
                start += 1
    end = len(line)
    for span in reversed(spans):
        is_last = span.end == end and span.start >= start
        if is_last and _is_fixed_at_edge(span, line, is_at_start=False):
            end = span.start
            if line.endswith(" ", 0, end):
                end -= 1
    if start >= end:  # the line has only symbols
        return 0, len(line)
    return start, end


def _has_letters_outside_atoms(tokens: Sequence[str]) -> bool:
    return any(character.isalpha() for character in ATOM.sub("", "".join(tokens)))


def _encode_for_inference(
    analysis: SourceAnalysis, reference_tokens: list[str] | None, tgt_lang: str
) -> dict[str, Any]:
    """Return the "src", "tgt" and "protected" entries of an example to translate or to score."""
    source = analysis.line
    spans = analysis.spans
    if reference_tokens is None:
        start, end = _find_content_range(source, spans)
    else:
        start = 0
        end = len(source)
    content = source[start:end]
    content_spans = [
        span._replace(start=span.start - start, end=span.end - start)
        for span in spans
        if start <= span.start < end
    ]
    names = assign_placeholders(content, content_spans)
    source_tokens = insert_placeholders(content, content_spans, names)

    fixed_translation = None
    if spans and not _has_letters_outside_atoms(source_tokens):
        fixed_translation = analysis.substitute_spans()
        if reference_tokens is None:
            # The output of the search will be discarded, so give it the shortest input.
            protected = ProtectedSpans(fixed_translation=fixed_translation)
            return {"src": source_tokens[:1], "tgt": None, "protected": protected}

    placeholders = [
        Placeholder(name, span.text) for name, span in zip(names, content_spans, strict=True)
    ]
    uppercase_language = tgt_lang if analysis.is_uppercase else None
    protected = ProtectedSpans(
        placeholders, source[:start], source[end:], fixed_translation, uppercase_language
    )
    if reference_tokens:
        reference = " ".join(reference_tokens)
        if analysis.accelerator is not None:
            reference = remove_target_accelerator(reference, analysis.accelerator.marker)
        reference_tokens = _encode_reference(reference, content_spans, names)
    return {"src": source_tokens, "tgt": reference_tokens, "protected": protected}


@register_transform(name="protect")
class ProtectTransform(LanguageTransform):
    """Replaces protected spans with placeholders.

    In training, it also generates additional pairs. Otherwise, it stores the data that restores
    the spans under the key "protected" of each example, and a `SourceAnalysis` under "analysis".
    The key "is_strict" of an example is passed to `SourceAnalyzer.analyze_line`, and
    "defers_glossary" disables the glossary for it.
    """

    glossary: Glossary | None = None

    @classmethod
    @override
    def add_options(cls, parser: Any) -> None:
        super().add_options(parser)
        group = parser.add_argument_group("Transform/Protect")
        group.add(
            "-protect_model",
            "--protect_model",
            help="Path of the file with the known words and characters and the number formats of "
            "the language pair. If the file does not exist, it is learned from the training text.",
        )

    @classmethod
    @override
    def get_specials(cls, opts: Namespace) -> tuple[list[str], list[str]]:
        return list(PLACEHOLDER_TOKENS), list(PLACEHOLDER_TOKENS)

    @staticmethod
    def learn_model(texts_by_direction: Mapping[str, LineReader], path: StrPath) -> None:
        """Learn a model for each translation direction, and write them to `path`."""
        write_protection_models(path, _learn_models(texts_by_direction))

    @staticmethod
    def extend_model(texts_by_direction: Mapping[str, LineReader], path: StrPath) -> None:
        """Update the models in the file at `path` with fine-tuning text."""
        models = {}
        for direction, model in read_protection_models(path).items():
            if not direction:  # an older file; assume that it has the first of the new directions
                direction = next(iter(texts_by_direction))
            models[direction] = model
        for direction, new_model in _learn_models(texts_by_direction).items():
            read_lines = texts_by_direction[direction]
            sentence_pairs = zip(read_lines("src"), read_lines("tgt"), strict=True)
            new_model = replace(new_model, access_keys=learn_access_keys(sentence_pairs))
            if direction in models:
                models[direction] = models[direction].merge_with(new_model)
            else:
                models[direction] = new_model
        write_protection_models(path, models)

    @override
    def warm_up(self, vocabs: dict[str, Any] | None = None) -> None:
        models = read_protection_models(self.opts.protect_model)
        default_model = next(iter(models.values()))  # for a direction that the file does not have
        self._model = models.get(get_direction(self.opts), default_model)
        self.analyzer = SourceAnalyzer(
            self._model, self.opts.src_lang or "", self.opts.tgt_lang or ""
        )

    @override
    def batch_apply(self, batch: list[Any], is_train: bool = False, **kwargs: object) -> list[Any]:
        transformed_batch = []
        for example, _, corpus_name in batch:
            if is_train:
                for training_example in self._generate_training_examples(example):
                    transformed_batch.append((training_example, self, corpus_name))
            else:
                transformed_batch.append((self.apply(example), self, corpus_name))
        return transformed_batch

    @override
    def apply(self, example: dict[str, Any], *args: object, **kwargs: object) -> dict[str, Any]:
        source = " ".join(example["src"])
        glossary = None if example.get("defers_glossary") else self.glossary
        if example["tgt"]:
            analysis = self.analyzer.analyze_line_with_reference(source, glossary)
        else:
            is_strict = example.get("is_strict", False)
            analysis = self.analyzer.analyze_line(source, glossary, is_strict)
        encoded = _encode_for_inference(analysis, example["tgt"], self.analyzer.tgt_lang)
        return example | encoded | {"analysis": analysis}

    @override
    def apply_reverse(self, translated: str) -> str:
        """Return the text unchanged. The pipeline restores the spans, as it has the example."""
        return translated

    def _generate_training_examples(self, example: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the example with placeholders, then any additional examples derived from it.

        A span that the target does not copy remains text.
        """
        source, target, _ = remove_accelerators(" ".join(example["src"]), " ".join(example["tgt"]))
        copied_spans = find_copied_spans(detect_spans(source, self._model), target)
        yield example | _encode_training_pair(source, target, copied_spans)

        synthetic_spans = generate_synthetic_spans(source, target, copied_spans, self._model)
        if synthetic_spans:
            all_spans = sorted(copied_spans + synthetic_spans)
            yield example | _encode_training_pair(source, target, all_spans)

        phrase_pair = extract_phrase_pair(source, target, self._model)
        if phrase_pair is not None:
            source_phrase, target_phrase = phrase_pair
            yield example | {"src": source_phrase.split(), "tgt": target_phrase.split()}
