"""Selection of translations that pass the output check, with fallbacks if there are none."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import regex
from onmt.constants import DefaultTokens

from onmt_wr.decoding.checks import OutputChecker
from onmt_wr.decoding.engine import Example, Hypothesis
from onmt_wr.decoding.findings import Finding, FindingKind
from onmt_wr.decoding.loops import find_repetitions
from onmt_wr.decoding.unprotected import replace_unknown_tokens, restore_numeral_placeholders
from onmt_wr.text.brackets import find_unpaired_marks
from onmt_wr.transforms.escaping import unescape_control_tokens
from onmt_wr.transforms.protection.accelerators import insert_accelerator
from onmt_wr.transforms.protection.analysis import SourceAnalysis
from onmt_wr.transforms.protection.literals import find_literals
from onmt_wr.transforms.protection.spans import Replacement, apply_replacements

# From the first letter of a text to its last.
_WORDS_PATTERN = regex.compile(r"\p{L}(?:.*[\p{L}\p{M}])?")
_CLAUSE_SEPARATOR_PATTERN = regex.compile(r'[,;:，；：、،()（）"“”«»]')
_DIGIT_PATTERN = regex.compile(r"\d")
_DELETION_REPAIRS = (
    (FindingKind.REPETITION, find_repetitions, FindingKind.REMOVED_REPETITION),
    (FindingKind.UNBALANCED_PUNCTUATION, find_unpaired_marks, FindingKind.REMOVED_PUNCTUATION),
)


def _get_expected_source(example: Example) -> str:
    """Return the source, with the separators and glossary terms that its translation must have."""
    if "analysis" not in example:
        return example["text"]
    if "protected" not in example:
        return unescape_control_tokens(example["analysis"].line)
    return unescape_control_tokens(example["analysis"].substitute_spans())


def _find_part_ranges(analysis: SourceAnalysis) -> list[tuple[int, int]]:
    """Return the ranges of the words between the spans, or without spans, of the clauses."""
    boundaries = [(span.start, span.end) for span in analysis.spans] or [
        match.span() for match in _CLAUSE_SEPARATOR_PATTERN.finditer(analysis.line)
    ]
    starts = [0, *(end for _, end in boundaries)]
    ends = [*(start for start, _ in boundaries), len(analysis.line)]
    matches = [
        _WORDS_PATTERN.search(analysis.line, start, end)
        for start, end in zip(starts, ends, strict=True)
    ]
    return [match.span() for match in matches if match]


@dataclass(frozen=True)
class CheckedSearch:
    """Searches for translations, and checks them against their sources.

    Attributes:
        search: Returns the hypotheses of each example, best first, with tokenized texts.
        search_again: The same, with a higher length cap.
        restore_text: Detokenizes a hypothesis of an example.
        tokenize_strictly: Returns examples in which every literal is a placeholder.
        source_vocabulary: The source tokens that the model knows.
        allows_truncation: Whether the user has set the length cap, which then applies.
    """

    search: Callable[[list[Example]], list[list[Hypothesis]]]
    search_again: Callable[[list[Example]], list[list[Hypothesis]]]
    restore_text: Callable[[str, Example], str]
    tokenize_strictly: Callable[[Sequence[str]], list[Example]]
    checker: OutputChecker
    n_best: int
    source_vocabulary: Container[str]
    allows_truncation: bool

    def translate_examples(self, examples: list[Example]) -> list[list[Hypothesis]]:
        """Return the detokenized n-best list of each example, with findings.

        An example with "is_repairable" gets only hypotheses that preserve its literals.
        """
        results: list[list[Hypothesis]] = []
        failed_indices = []
        for example, hypotheses in zip(examples, self.search(examples), strict=True):
            source = _get_expected_source(example)
            if example["is_repairable"]:
                selected = self._select_hypotheses(source, example, hypotheses)
            else:
                selected = [
                    self._check_hypothesis(source, example, hypothesis)
                    for hypothesis in hypotheses[: self.n_best]
                ]
            if not selected:
                failed_indices.append(len(results))
            results.append(selected)

        if failed_indices:
            retried = self._retry_examples([examples[index] for index in failed_indices])
            for index, hypotheses in zip(failed_indices, retried, strict=True):
                results[index] = hypotheses
        for hypotheses in results:
            while len(hypotheses) < self.n_best:
                hypotheses.append(hypotheses[-1])
        return [
            [self._restore_accelerator(hypothesis, example) for hypothesis in hypotheses]
            for example, hypotheses in zip(examples, results, strict=True)
        ]

    def _restore_accelerator(self, hypothesis: Hypothesis, example: Example) -> Hypothesis:
        if "analysis" not in example or example["analysis"].accelerator is None:
            return hypothesis
        accelerator = example["analysis"].accelerator
        text = insert_accelerator(hypothesis.text, accelerator, self.checker.tgt_lang or "")
        return hypothesis._replace(text=text)

    def _check_hypothesis(
        self, source: str, example: Example, hypothesis: Hypothesis
    ) -> Hypothesis:
        text = hypothesis.text
        findings = []
        if example["is_repairable"] and DefaultTokens.UNK in text.split():
            text = replace_unknown_tokens(text, example["src"], self.source_vocabulary)
            findings.append(Finding(FindingKind.REPLACED_UNKNOWN_WORD))
        text = self.restore_text(text, example)
        if "texts_by_numeral" in example:
            text = restore_numeral_placeholders(text, example["texts_by_numeral"])
        if example["is_raw_text"]:
            findings += self.checker.check_translation(source, text)
        if hypothesis.is_truncated:
            findings.append(Finding(FindingKind.LENGTH_CAP))
        return hypothesis._replace(text=text, findings=tuple(findings))

    def _select_hypotheses(
        self, source: str, example: Example, hypotheses: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        """Return the best hypotheses that pass, or else one that deletions repair, or else none."""
        is_first_search = not example["is_strict"]
        accepted_kinds = {FindingKind.REPLACED_UNKNOWN_WORD}
        if self.allows_truncation:
            accepted_kinds.add(FindingKind.LENGTH_CAP)
        passed = []
        failed = []
        # An empty hypothesis has no fault to find, but is worse than any other.
        for hypothesis in [item for item in hypotheses if item.text] or hypotheses:
            checked = self._check_hypothesis(source, example, hypothesis)
            fault_kinds = {finding.kind for finding in checked.findings} - accepted_kinds
            if not fault_kinds:
                passed.append(checked)
            elif fault_kinds == {FindingKind.LENGTH_CAP} and is_first_search and not passed:
                return []  # a higher cap gives more of the content than a shorter hypothesis has
            else:
                failed.append(checked)
            if len(passed) == self.n_best:
                break
        if passed:
            return passed
        for hypothesis in failed:
            repaired = self._delete_faults(source, hypothesis)
            if repaired is not None:
                return [repaired]
        return []

    def _delete_faults(self, source: str, hypothesis: Hypothesis) -> Hypothesis | None:
        """Delete loops and unpaired punctuation. Return None if the result does not pass."""
        text = hypothesis.text
        kinds = {finding.kind for finding in hypothesis.findings}
        findings = [
            finding
            for finding in hypothesis.findings
            if finding.kind == FindingKind.REPLACED_UNKNOWN_WORD
        ]
        if hypothesis.is_truncated:
            text_to_loop_end = self._cut_after_final_loop(text)
            if text_to_loop_end is not None:
                text = text_to_loop_end
            elif self.allows_truncation:
                findings.append(Finding(FindingKind.LENGTH_CAP))
            else:
                return None
        for fault_kind, find_ranges, repair_kind in _DELETION_REPAIRS:
            if fault_kind not in kinds:
                continue
            # Deleting a loop can expose a longer one around it.
            while ranges := find_ranges(find_literals(text, self.checker.tgt_lang).masked_line):
                findings += [Finding(repair_kind, text[start:end]) for start, end in ranges]
                text = apply_replacements(text, [Replacement(*span, "") for span in ranges])
        if text == hypothesis.text or self.checker.check_translation(source, text):
            return None
        return hypothesis._replace(text=" ".join(text.split()), findings=tuple(findings))

    def _cut_after_final_loop(self, text: str) -> str | None:
        """Remove the incomplete last repetition. Return None if `text` does not end in a loop."""
        ranges = find_repetitions(find_literals(text, self.checker.tgt_lang).masked_line)
        if not ranges:
            return None
        start, end = ranges[-1]
        return text[:end] if text[start:end].startswith(text[end:]) else None

    def _retry_examples(self, examples: list[Example]) -> list[list[Hypothesis]]:
        """Search again with a placeholder for each literal, and then translate in parts."""
        strict_examples = self.tokenize_strictly([example["text"] for example in examples])
        results: list[list[Hypothesis]] = []
        failures = []
        for example, strict_example, hypotheses in zip(
            examples, strict_examples, self.search_again(strict_examples), strict=True
        ):
            source = _get_expected_source(example)
            selected = self._select_hypotheses(source, strict_example, hypotheses)
            if not selected:
                failures.append((len(results), source, strict_example["analysis"], hypotheses[0]))
            results.append(selected)

        parts = []
        for _, _, analysis, _ in failures:
            parts += [analysis.line[start:end] for start, end in _find_part_ranges(analysis)]
        part_translations = self._translate_parts(list(dict.fromkeys(parts)))
        for index, source, analysis, hypothesis in failures:
            text, findings = self._assemble_parts(source, analysis, part_translations)
            results[index] = [
                hypothesis._replace(text=text, is_truncated=False, warnings=(), findings=findings)
            ]
        return results

    def _translate_parts(self, parts: Sequence[str]) -> dict[str, str]:
        """Map each part to its translation without outer punctuation, if it has a usable one."""
        examples = self.tokenize_strictly(parts)
        translations = {}
        for example, hypotheses in zip(examples, self.search_again(examples), strict=True):
            part = parts[example["segment_index"]]
            for hypothesis in self._select_hypotheses(part, example, hypotheses):
                words = _WORDS_PATTERN.search(hypothesis.text)
                if words and not _DIGIT_PATTERN.search(words[0]):
                    translations[part] = words[0]
                    break
        return translations

    def _assemble_parts(
        self, source: str, analysis: SourceAnalysis, part_translations: dict[str, str]
    ) -> tuple[str, tuple[Finding, ...]]:
        findings = [Finding(FindingKind.TRANSLATED_IN_PARTS)]
        replacements = [Replacement(span.start, span.end, span.text) for span in analysis.spans]
        for start, end in _find_part_ranges(analysis):
            part = analysis.line[start:end]
            if part in part_translations:
                replacements.append(Replacement(start, end, part_translations[part]))
            else:
                findings.append(Finding(FindingKind.COPIED_SOURCE, part))
        text = unescape_control_tokens(apply_replacements(analysis.line, replacements))

        faults = self.checker.check_translation(source, text)
        if not faults:
            return text, tuple(findings)
        repaired = self._delete_faults(source, Hypothesis(text, 0.0, findings=faults))
        if repaired is not None:
            return repaired.text, (*findings, *repaired.findings)
        return source, (Finding(FindingKind.COPIED_SOURCE),)
