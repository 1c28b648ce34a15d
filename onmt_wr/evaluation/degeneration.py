"""Detection of degenerate output, from its length and repetition relative to the references.

chrF favours recall, so output that loops can outscore a better translation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

# Repetition is measured on UTF-8 bytes, so it needs no tokenizer, and it covers loops of any
# period, inside a word and in scripts without spaces. This is 12 Latin or 4 Han characters.
_NGRAM_BYTES = 12

_MIN_LENGTH_RATIO = 0.5
_MAX_LENGTH_RATIO = 1.5
_MAX_EXCESS_REPETITION = 10.0  # in percentage points above the references
_MIN_DISTINCT_LINE_RATIO = 0.5


@dataclass(frozen=True)
class OutputProfile:
    """Properties of a system's output on one test set that a score does not show."""

    length_ratio: float  # in characters other than white space, relative to the references
    ngram_repetition: float  # the result of `compute_ngram_repetition`
    reference_ngram_repetition: float
    distinct_line_ratio: float  # the number of distinct lines, relative to the references

    @property
    def is_degenerate(self) -> bool:
        return bool(self.list_defects())

    def list_defects(self) -> list[str]:
        """Describe each property that makes the output degenerate."""
        defects = []
        if self.ngram_repetition > self.reference_ngram_repetition + _MAX_EXCESS_REPETITION:
            defects.append(self.describe_repetition())
        if not _MIN_LENGTH_RATIO <= self.length_ratio <= _MAX_LENGTH_RATIO:
            defects.append(self.describe_length())
        if self.distinct_line_ratio < _MIN_DISTINCT_LINE_RATIO:
            defects.append(
                f"{self.distinct_line_ratio:.2f} times as many distinct lines as the references"
            )
        return defects

    def describe_repetition(self) -> str:
        return (
            f"n-gram repetition {self.ngram_repetition:.1f}% against "
            f"{self.reference_ngram_repetition:.1f}% in the references"
        )

    def describe_length(self) -> str:
        return f"length ratio {self.length_ratio:.2f}"

    def to_dict(self) -> dict[str, Any]:
        """Serialize for results.json. The keys are a stored format, and must not change."""
        return {
            "length_ratio": self.length_ratio,
            "ngram_repetition": self.ngram_repetition,
            "reference_ngram_repetition": self.reference_ngram_repetition,
            "distinct_line_ratio": self.distinct_line_ratio,
            "defects": self.list_defects(),
        }


def compute_ngram_repetition(lines: Sequence[str]) -> float:
    """Return the percentage of bytes that start an n-gram which occurs earlier in their line."""
    repeated_count = 0
    byte_count = 0
    for line in lines:
        data = " ".join(line.lower().split()).encode()
        ngrams = [
            data[start : start + _NGRAM_BYTES] for start in range(len(data) - _NGRAM_BYTES + 1)
        ]
        repeated_count += len(ngrams) - len(set(ngrams))
        byte_count += len(data)
    return 100 * repeated_count / max(1, byte_count)


def _count_characters(line: str) -> int:
    return len("".join(line.split()))


def compute_output_profile(
    seed_outputs: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> OutputProfile:
    """Compare the output of all seeds with the references. Both have one list of lines each.

    Blank references are ignored, and so are the lines that have no other reference.
    """
    line_indices = []
    reference_lines = []
    first_reference_lines = set()
    reference_length = 0.0
    for index, alternatives in enumerate(zip(*references, strict=True)):
        nonblank_lines = [line for line in alternatives if line.strip()]
        if nonblank_lines:
            line_indices.append(index)
            reference_lines.extend(nonblank_lines)
            first_reference_lines.add(nonblank_lines[0])
            reference_length += mean(map(_count_characters, nonblank_lines))

    output_lines = []
    distinct_line_counts = []
    for lines in seed_outputs:
        selected_lines = [lines[index] for index in line_indices]
        output_lines.extend(selected_lines)
        distinct_line_counts.append(len(set(selected_lines)))
    output_length = sum(map(_count_characters, output_lines)) / len(seed_outputs)
    return OutputProfile(
        length_ratio=output_length / max(1, reference_length),
        ngram_repetition=compute_ngram_repetition(output_lines),
        reference_ngram_repetition=compute_ngram_repetition(reference_lines),
        distinct_line_ratio=mean(distinct_line_counts) / max(1, len(first_reference_lines)),
    )
