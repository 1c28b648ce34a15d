"""Translation of raw lines, with exactly one result for each line, in input order."""

from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, overload

from onmt.constants import DefaultTokens
from onmt.inputters.text_utils import parse_features
from onmt.translate import GNMTGlobalScorer

from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.bands import Band, get_band
from onmt_wr.decoding.checks import OutputChecker
from onmt_wr.decoding.chunks import split_into_chunks
from onmt_wr.decoding.confidence import add_search_statistics, estimate_confidence
from onmt_wr.decoding.coverage import CoverageSearch
from onmt_wr.decoding.engine import Engine, Example, Hypothesis, Origin, get_source_text
from onmt_wr.decoding.findings import WARNINGS_BY_KIND, Finding, FindingKind
from onmt_wr.decoding.fitted import FittedParameters
from onmt_wr.decoding.guidance import DEFAULT_WEIGHTS, GuidanceWeights
from onmt_wr.decoding.lengths import MAX_SOURCE_CHARACTERS, MAX_SOURCE_TOKENS, OutputLengthLimit
from onmt_wr.decoding.matches import MatchFinder, add_match_fields, prefer_approved_hypothesis
from onmt_wr.decoding.merging import merge_n_best_lists
from onmt_wr.decoding.message_lines import translate_message_lines
from onmt_wr.decoding.repair import CheckedSearch
from onmt_wr.decoding.reporting import log_line_warnings
from onmt_wr.decoding.rescoring import Rescorer
from onmt_wr.decoding.search import BeamSearchEngine
from onmt_wr.decoding.tag_projection import TagProjector, has_projectable_elements
from onmt_wr.decoding.unprotected import analyze_unprotected_line, insert_numeral_placeholders
from onmt_wr.errors import UserError
from onmt_wr.formats.icu import is_icu_message, parse_icu_message, split_lines
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.text.lines import Row, normalize_text
from onmt_wr.text.scripts import find_unsupported_script
from onmt_wr.text.sentences import SentenceSplitter, join_sentences
from onmt_wr.transforms.escaping import escape_control_tokens
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.protection.literals import find_elements
from onmt_wr.transforms.protection.transform import ProtectTransform

_SOURCE_LIMITS = f"{MAX_SOURCE_TOKENS:,} tokens or {MAX_SOURCE_CHARACTERS:,} characters"
_OVERLONG_SOURCE_WARNING = (
    f"the text has over {_SOURCE_LIMITS} in one segment, so it was split into shorter segments."
)
_SCRIPT_WARNING = "the text is in the {script} script, on which the model was not trained."
_RETRY_LENGTH_FACTOR = 2

type Contexts = Sequence[str | None]


class Translation(NamedTuple):
    """The public result for one line. The fields are described in docs/confidence.md."""

    text: str
    origin: Origin
    confidence: float | None
    band: Band
    similarity: float | None
    findings: Sequence[Finding]
    warnings: Sequence[str]


class SplitLine(NamedTuple):
    """The segments of a line, for a caller that translates them separately."""

    segments: list[str]
    warnings: Sequence[str] = ()


def _has_copied_source(hypothesis: Hypothesis) -> bool:
    return any(finding.kind == FindingKind.COPIED_SOURCE for finding in hypothesis.findings)


@dataclass
class TokenizedLines:
    """Lines that have been split into segments and tokenized."""

    examples: list[Example]  # one for each segment that has tokens
    segment_indices_by_line: list[list[int]]
    segment_count: int
    # The n-best list of each segment that has an exact match, and therefore no example.
    exact_results: dict[int, list[Hypothesis]] = field(default_factory=dict)


@dataclass
class TextTranslator:
    """Splits lines into segments, translates the segments, and merges the results.

    A warning on an example or a hypothesis of a segment is propagated to the result of its line,
    and is logged with the line number.
    """

    engine: Engine
    pipeline: Pipeline
    length_limit: OutputLengthLimit
    config: DecodingConfig
    splitter: SentenceSplitter = SentenceSplitter()
    source_scripts: frozenset[str] = frozenset()  # empty disables the script warning
    target_language: str | None = None
    rescorer: Rescorer | None = None
    memory: TranslationMemory | None = None
    guidance_weights: GuidanceWeights[float] = DEFAULT_WEIGHTS
    fitted: FittedParameters = field(default_factory=FittedParameters)
    coverage_search: CoverageSearch | None = None
    source_vocabulary: Container[str] = frozenset()
    output_token_count: int = 0  # the total length of the best hypotheses of all first searches

    @overload
    def translate(self, lines: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, lines: Iterable[str], contexts: Contexts | None = None) -> list[str]: ...
    def translate(
        self, lines: str | Iterable[str], contexts: Contexts | None = None
    ) -> str | list[str]:
        """Translate a list of lines to a list, or a string to a string with equal line breaks."""
        if isinstance(lines, str):
            if "\n" in lines and (match := self.find_exact_match(lines)):
                return match.text
            return "\n".join(self.translate(split_lines(lines), contexts))
        n_best_lists = self.translate_n_best(lines, contexts=contexts)
        return [hypotheses[0].text for hypotheses in n_best_lists]

    def translate_with_details(
        self, lines: str | Iterable[str], contexts: Contexts | None = None
    ) -> list[Translation]:
        """Return a result for each line. Its warnings are part of it, and are not logged."""
        if isinstance(lines, str):
            lines = split_lines(lines)
        return [
            Translation(
                text=best.text,
                origin=best.origin,
                confidence=best.confidence,
                band=get_band(best),
                similarity=best.similarity,
                findings=best.findings,
                warnings=best.warnings,
            )
            for best, *_ in self.translate_n_best(lines, log_warnings=False, contexts=contexts)
        ]

    def translate_dropping_truncated(self, lines: Sequence[str]) -> list[str]:
        """Like `translate`, but log no warnings, and return "" for truncated or copied text."""
        best_hypotheses = [
            hypotheses[0] for hypotheses in self.translate_n_best(lines, log_warnings=False)
        ]
        return [
            "" if best.is_truncated or _has_copied_source(best) else best.text
            for best in best_hypotheses
        ]

    def translate_n_best(
        self,
        lines: Iterable[str],
        targets: Iterable[str] | None = None,
        log_warnings: bool = True,
        contexts: Contexts | None = None,
    ) -> list[list[Hypothesis]]:
        """Return the n-best list of each line.

        Args:
            lines: The source lines.
            targets: A reference or a target prefix for each line.
            log_warnings: Whether to log the warnings of the best hypotheses.
            contexts: A context for each line, such as its msgctxt, which selects among the
                memory's translations of that line.
        """
        lines = list(lines)
        if contexts is not None and (isinstance(contexts, str) or len(contexts) != len(lines)):
            raise UserError(f"contexts must be a list with one item for each of {len(lines)} lines")
        rows = zip(lines) if targets is None else zip(lines, targets, strict=True)
        results: list[list[Hypothesis]] = []
        for chunk in split_into_chunks(rows):
            results.extend(self.translate_rows(chunk, len(results) + 1))
        if contexts is not None and targets is None:
            for index, (line, context) in enumerate(zip(lines, contexts, strict=True)):
                if match := self._look_up_text(normalize_text(line), context):
                    results[index] = [match] * self.config.n_best
        if log_warnings:
            log_line_warnings(
                enumerate((hypotheses[0].warnings for hypotheses in results), start=1)
            )
        return results

    def find_exact_match(
        self, text: str, context: str | None = None, plural_form: int | None = None
    ) -> Hypothesis | None:
        """Return the memory's approved translation. See `TranslationMemory.find_translation`."""
        if self.memory is not None:
            self.memory.reload_changed_files()
        return self._look_up_text(text, context, plural_form)

    def translate_rows(self, rows: Sequence[Row], first_line: int = 1) -> list[list[Hypothesis]]:
        """Return the n-best list of each row, which holds a source and optionally a target.

        `first_line` is the line number of the first row, for error messages.
        """
        sources = [row[0] for row in rows]
        targets = None
        if rows and len(rows[0]) > 1:
            targets = [row[1] for row in rows]

        def translate_lines(lines: list[str]) -> list[list[Hypothesis]]:
            return self.decode_lines(self.prepare_lines(lines, targets, first_line))

        # A target or an alignment refers to the whole line.
        if targets is not None or self.config.report_align or self._is_input_tokenized:
            return translate_lines(sources)
        messages = {
            index: parse_icu_message(source, self.target_language)
            for index, source in enumerate(sources)
            if is_icu_message(source) and self.find_exact_match(source) is None
        }
        return translate_message_lines(sources, messages, translate_lines, self.config.n_best)

    def prepare_lines(
        self, lines: Sequence[str], targets: Sequence[str] | None = None, first_line: int = 1
    ) -> TokenizedLines:
        """Split lines into segments and tokenize them. The result can be decoded repeatedly."""
        if self.memory is not None:
            self.memory.reload_changed_files()
        # A target or an alignment refers to the whole line.
        can_split = targets is None and not self.config.report_align
        segments: list[str] = []
        line_indices: list[int] = []
        exact_results = {}
        for line_index, line in enumerate(map(normalize_text, lines)):
            for segment, matches in self._split_and_match(line) if can_split else [(line, [])]:
                if matches:
                    exact_results[len(segments)] = matches
                segments.append("" if matches else segment)
                line_indices.append(line_index)

        examples, overlong_indices = self._tokenize_within_limits(segments, targets)
        if overlong_indices and not can_split:
            raise UserError(
                f"line {first_line + min(overlong_indices)} has over {_SOURCE_LIMITS}, and cannot "
                "be split automatically when a target or report_align is given; "
                "split it into sentences"
            )

        prepared = TokenizedLines(examples, [[] for _ in lines], len(segments), exact_results)
        for segment_index, line_index in enumerate(line_indices):
            if segment_index in overlong_indices:
                self._add_overlong_segment(prepared, segments[segment_index], line_index)
            else:
                prepared.segment_indices_by_line[line_index].append(segment_index)
        return prepared

    def decode_lines(self, prepared: TokenizedLines) -> list[list[Hypothesis]]:
        """Decode prepared lines, and return the n-best list of each. Warnings are not logged."""
        segment_results = self._decode_segments(prepared.examples, prepared.segment_count)
        for segment_index, hypotheses in prepared.exact_results.items():
            segment_results[segment_index] = hypotheses
        results = []
        for segment_indices in prepared.segment_indices_by_line:
            n_best_lists = [segment_results[index] for index in segment_indices]
            results.append(self.merge_segment_results(n_best_lists))
        return results

    def split_line(self, line: str) -> SplitLine:
        """Split `line` as `prepare_lines` does, but without tokenizing it. This is thread-safe."""
        segments = []
        warnings = []
        for segment in self._split_sentences(normalize_text(line)):
            if len(segment) > MAX_SOURCE_CHARACTERS:
                segments += self.splitter.split_overlong_text(segment, self._is_input_tokenized)
                warnings = [_OVERLONG_SOURCE_WARNING]
            else:
                segments.append(segment)
        return SplitLine(segments, warnings)

    def merge_segment_results(
        self, n_best_lists: list[list[Hypothesis]], warnings: Sequence[str] = ()
    ) -> list[Hypothesis]:
        """Return the n-best list of a line, given that of each segment, and add `warnings`."""
        join_texts = " ".join if self._is_input_tokenized else join_sentences
        return [
            hypothesis._replace(warnings=(*warnings, *hypothesis.warnings))
            for hypothesis in merge_n_best_lists(n_best_lists, join_texts, self.config)
        ]

    def tokenize_segments(
        self,
        segments: Sequence[str],
        targets: Sequence[str] | None = None,
        defers_glossary: bool = False,
        is_strict: bool = False,
    ) -> list[Example]:
        """Return an example for each segment that has tokens, with its "segment_index".

        With `is_strict`, each literal and each whole quantity becomes a placeholder.
        With `defers_glossary`, the glossary is ignored in examples that can be searched again.
        """
        examples = []
        for index, segment in enumerate(segments):
            target = None if targets is None else targets[index]
            example = self._build_example(index, normalize_text(segment), target)
            if example is not None:
                example["is_strict"] = is_strict
                example["defers_glossary"] = defers_glossary and example["is_repairable"]
                if example["is_repairable"] and self._get_protect_transform() is None:
                    self._analyze_unprotected_example(example)
                examples.append(example)

        examples = [
            example for example in self.pipeline.transform_examples(examples) if example["src"]
        ]
        if self.config.tgt_file_prefix:
            for example in examples:
                if not example["tgt"]:  # OpenNMT-py would force <unk> for an empty prefix
                    example["tgt"] = [DefaultTokens.PAD]
        return examples

    def use_fitted_parameters(self, fitted: FittedParameters) -> None:
        """Set `fitted`, and the search settings that follow from it and `config`."""
        self.fitted = fitted
        self.guidance_weights = DEFAULT_WEIGHTS._replace(**fitted.memory_guidance)
        self.coverage_search = None
        weight = self.config.coverage_weight
        if weight is None:
            weight = fitted.coverage_weight
        if (
            weight is not None
            and fitted.lexicon is not None
            and isinstance(self.engine, BeamSearchEngine)
            and self.config.beam_size > 1
            and self.rescorer is None  # a reverse model has the same purpose
        ):
            self.coverage_search = CoverageSearch(
                restore_text=self.pipeline.restore_text,
                target_vocabulary=self.engine.vocabs["tgt"].ids_to_tokens,
                beam_size=self.config.beam_size,
                n_best=self.config.n_best,
                lexicon=fitted.lexicon,
                negation=fitted.negation,
                weight=weight,
            )

    @property
    def supports_guidance(self) -> bool:
        """Whether fuzzy matches can guide the search."""
        return isinstance(self.engine, BeamSearchEngine)

    @cached_property
    def match_finder(self) -> MatchFinder:
        return MatchFinder(self.pipeline)

    @property
    def _is_input_tokenized(self) -> bool:
        """Whether the caller supplies and receives tokens instead of raw text."""
        return not self.pipeline.transform_names or bool(self.config.n_src_feats)

    def _look_up_text(
        self, text: str, context: str | None = None, plural_form: int | None = None
    ) -> Hypothesis | None:
        if self.memory is None:
            return None
        transform = self._get_protect_transform()
        separators = transform.analyzer.model.separator_translations if transform else {}
        translation = self.memory.find_translation(text, context, plural_form, separators)
        if translation is None:
            return None
        return Hypothesis(translation, 0.0, origin=Origin.EXACT, confidence=1.0, similarity=1.0)

    def _split_sentences(self, line: str) -> list[str]:
        """Split `line`, but not inside a pair of tags, which repair projects as a whole."""
        if self.config.no_repair:
            return self.splitter.split(line)
        element_ranges = [(element.start, element.end) for element in find_elements(line)]
        return self.splitter.split(line, element_ranges)

    def _split_and_match(self, line: str) -> list[tuple[str, list[Hypothesis]]]:
        """Return the segments of `line`, each with the n-best list of its exact match, if any."""
        if match := self._look_up_text(line):
            return [(line, [match] * self.config.n_best)]
        segments = []
        for segment in self._split_sentences(line):
            match = self._look_up_text(segment) if segment != line else None
            segments.append((segment, [match] if match else []))
        return segments

    def _build_example(self, index: int, segment: str, target: str | None) -> Example | None:
        """Return the input of the transforms for one segment, or None if it is empty."""
        example: Example = {"segment_index": index, "text": segment, "tgt": None, "warnings": []}
        source = escape_control_tokens(segment)
        if source and self.config.n_src_feats:
            source, features = parse_features(
                source, self.config.n_src_feats, self.config.src_feats_defaults
            )
            example["src_feats"] = [feature.split() for feature in features]
        if not source:
            return None

        example["is_raw_text"] = not self._is_input_tokenized
        # A target or an alignment refers to the tokens of the first search.
        example["is_repairable"] = (
            example["is_raw_text"]
            and not self.config.no_repair
            and not target
            and not self.config.report_align
        )
        example["src"] = source.split()
        example["src_original"] = source.split()
        if target is not None:
            example["tgt"] = escape_control_tokens(target).split()
        script = find_unsupported_script(source, self.source_scripts)
        if script:
            example["warnings"].append(_SCRIPT_WARNING.format(script=script))
        return example

    def _analyze_unprotected_example(self, example: Example) -> None:
        """Do for a model without `protect` what that transform does to the input."""
        example["analysis"] = analysis = analyze_unprotected_line(
            " ".join(example["src"]), self.splitter.language or "", self.target_language or ""
        )
        source = analysis.line
        if example["is_strict"]:
            source, example["texts_by_numeral"] = insert_numeral_placeholders(analysis)
        example["src"] = source.split()
        example["src_original"] = source.split()

    def _tokenize_within_limits(
        self, segments: Sequence[str], targets: Sequence[str] | None
    ) -> tuple[list[Example], set[int]]:
        """Return the examples within the length limits, and the indices of the other segments."""
        overlong_indices = set()
        bounded_segments = list(segments)
        for index, segment in enumerate(segments):
            if len(segment) > MAX_SOURCE_CHARACTERS:  # too slow to tokenize
                overlong_indices.add(index)
                bounded_segments[index] = ""

        examples = []
        for example in self.tokenize_segments(bounded_segments, targets, defers_glossary=True):
            if len(example["src"]) > MAX_SOURCE_TOKENS:
                overlong_indices.add(example["segment_index"])
            else:
                examples.append(example)
        return examples, overlong_indices

    def _add_overlong_segment(
        self, prepared: TokenizedLines, segment: str, line_index: int
    ) -> None:
        """Split `segment` into shorter segments, and append them to `prepared`."""
        short_segments = self.splitter.split_overlong_text(segment, self._is_input_tokenized)
        first_index = prepared.segment_count
        for example in self.tokenize_segments(short_segments, defers_glossary=True):
            example["segment_index"] += first_index
            example["warnings"].append(_OVERLONG_SOURCE_WARNING)
            prepared.examples.append(example)
        prepared.segment_count += len(short_segments)
        new_indices = range(first_index, prepared.segment_count)
        prepared.segment_indices_by_line[line_index].extend(new_indices)

    def _decode_segments(
        self, examples: list[Example], segment_count: int
    ) -> list[list[Hypothesis]]:
        """Return the n-best list of each segment. Those without an example get empty texts."""
        n_best = self.config.n_best
        results = [[Hypothesis("", 0.0)] * n_best for _ in range(segment_count)]
        if not examples:
            return results

        projected_results = self._translate_with_elements(examples)
        for segment_index, hypotheses in projected_results.items():
            results[segment_index] = hypotheses + hypotheses[-1:] * (n_best - len(hypotheses))
        examples = [item for item in examples if item["segment_index"] not in projected_results]

        n_best_lists = self._build_search(defers_glossary=True).translate_examples(examples)
        self._enforce_glossary(examples, n_best_lists)
        for example, hypotheses in zip(examples, n_best_lists, strict=True):
            results[example["segment_index"]] = [
                self._assess_hypothesis(hypothesis, example) for hypothesis in hypotheses
            ]
        return results

    def _translate_with_elements(self, examples: list[Example]) -> dict[int, list[Hypothesis]]:
        """Return, by segment index, the results of the examples whose tags could be projected."""
        examples = [
            example
            for example in examples
            if example["is_repairable"] and has_projectable_elements(example["text"])
        ]
        if not examples:
            return {}
        projector = TagProjector(
            translate_lines=partial(self._translate_nested_lines, n_best=self.config.n_best),
            translate_phrases=partial(self._translate_nested_lines, n_best=self.config.beam_size),
            checker=self._build_checker(),
        )
        n_best_lists = projector.translate_segments([example["text"] for example in examples])
        return {
            example["segment_index"]: [self._add_warnings(item, example) for item in hypotheses]
            for example, hypotheses in zip(examples, n_best_lists, strict=True)
            if hypotheses
        }

    def _translate_nested_lines(self, lines: list[str], n_best: int) -> list[list[Hypothesis]]:
        """Return `n_best` hypotheses for each of `lines`, which are parts of other segments."""
        if n_best == self.config.n_best:
            return self.decode_lines(self.prepare_lines(lines))
        translator = copy(self)  # it shares the cached properties
        translator.config = replace(self.config, n_best=n_best)
        return translator.decode_lines(translator.prepare_lines(lines))

    def _enforce_glossary(
        self, examples: list[Example], n_best_lists: list[list[Hypothesis]]
    ) -> None:
        """Replace each n-best list that lacks a term with one in which the terms are protected."""
        transform = self._get_protect_transform()
        if transform is None or transform.glossary is None:
            return
        indices = []
        for index, (example, hypotheses) in enumerate(zip(examples, n_best_lists, strict=True)):
            if not example["defers_glossary"]:
                continue
            # Normalization can create a match, such as by removing an accelerator, or destroy one.
            sources = (example["text"], example["analysis"].line)
            pairs = product(sources, [hypothesis.text for hypothesis in hypotheses])
            if not all(transform.glossary.is_satisfied(source, text) for source, text in pairs):
                indices.append(index)
        term_examples = self.tokenize_segments([examples[index]["text"] for index in indices])
        results = self._build_search(defers_glossary=False).translate_examples(term_examples)
        for index, hypotheses in zip(indices, results, strict=True):
            n_best_lists[index] = hypotheses

    def _get_protect_transform(self) -> ProtectTransform | None:
        for transform in self.pipeline.transforms:
            if isinstance(transform, ProtectTransform):
                return transform
        return None

    def _build_checker(self) -> OutputChecker:
        transform = self._get_protect_transform()
        if transform is None:
            return OutputChecker(self.splitter.language, self.target_language)
        return OutputChecker(transform.analyzer.src_lang, transform.analyzer.tgt_lang)

    @property
    def _has_explicit_length_cap(self) -> bool:
        return self.config.max_length is not None or self.config.max_length_ratio is not None

    def _build_search(self, defers_glossary: bool) -> CheckedSearch:
        return CheckedSearch(
            search=partial(self._search_examples, counts_tokens=defers_glossary),
            search_again=partial(self._search_examples, is_retry=True),
            restore_text=self.pipeline.restore_text,
            tokenize_strictly=partial(
                self.tokenize_segments, defers_glossary=defers_glossary, is_strict=True
            ),
            checker=self._build_checker(),
            n_best=self.config.n_best,
            source_vocabulary=self.source_vocabulary,
            allows_truncation=self._has_explicit_length_cap,
        )

    def _search_examples(
        self, examples: list[Example], counts_tokens: bool = False, is_retry: bool = False
    ) -> list[list[Hypothesis]]:
        """Return the tokenized hypotheses of each example, best first."""
        if not examples:
            return []
        if self.memory is not None:
            self.match_finder.add_matches(examples, self.memory, self.supports_guidance)
            for example in examples:
                example["guidance_weights"] = self.guidance_weights
        factor = _RETRY_LENGTH_FACTOR if is_retry and not self._has_explicit_length_cap else 1
        search = partial(self._run_engine, length_factor=factor)
        if self.coverage_search is None:
            n_best_lists = search(examples)
        else:
            n_best_lists = self.coverage_search.search_examples(examples, search)
        if self.rescorer is not None:
            n_best_lists = self.rescorer.rerank_hypotheses(examples, n_best_lists, self.pipeline)
        n_best_lists = list(map(prefer_approved_hypothesis, n_best_lists, examples))
        if counts_tokens:
            self.output_token_count += sum(len(best.text.split()) for best, *_ in n_best_lists)
        return n_best_lists

    def _run_engine(self, examples: list[Example], length_factor: int) -> list[list[Hypothesis]]:
        max_lengths = [
            self.length_limit(length_factor * len(example["src"])) for example in examples
        ]
        length_penalty = GNMTGlobalScorer.from_opt(self.config).length_penalty
        return [
            add_search_statistics(hypotheses, partial(length_penalty, alpha=self.config.alpha))
            for hypotheses in self.engine.translate(examples, max_lengths)
        ]

    def _assess_hypothesis(self, hypothesis: Hypothesis, example: Example) -> Hypothesis:
        """Add what a reviewer needs to a final hypothesis: its origin, warnings and confidence."""
        fitted = self.fitted
        if fitted.negation.is_negation_lost(get_source_text(example), hypothesis.text):
            findings = (*hypothesis.findings, Finding(FindingKind.LOST_NEGATION))
            hypothesis = hypothesis._replace(findings=findings)
        hypothesis = self._add_warnings(add_match_fields(hypothesis, example), example)
        weights = fitted.confidence_weights
        if self.memory is not None and fitted.memory_confidence_weights:
            weights = fitted.memory_confidence_weights
        confidence = estimate_confidence(example, hypothesis, fitted.lexicon, weights)
        return hypothesis._replace(confidence=confidence)

    def _add_warnings(self, hypothesis: Hypothesis, example: Example) -> Hypothesis:
        """Add the warnings of `example`, and one for each kind of finding."""
        warnings = [*example["warnings"], *hypothesis.warnings]
        for kind in dict.fromkeys(finding.kind for finding in hypothesis.findings):
            warnings.append(WARNINGS_BY_KIND[kind].format(ratio=self.length_limit.ratio))
        return hypothesis._replace(warnings=tuple(dict.fromkeys(warnings)))
