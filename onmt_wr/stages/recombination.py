"""Generation of new sentences for distillation. A teacher adds little on its own training text."""

import random
from collections import defaultdict
from collections.abc import Sequence

import regex

from onmt_wr.transforms.protection.spans import UNSPACED_LETTERS

_WORD_PATTERN = regex.compile(f"[{UNSPACED_LETTERS}]|[^ {UNSPACED_LETTERS}]+")
_ATTEMPTS_PER_LINE = 3  # some attempts give a line that already exists


def recombine_lines(lines: Sequence[str], max_count: int, seed: int = 0) -> list[str]:
    """Return up to `max_count` new lines, each a prefix and a suffix that join at a shared word."""
    occurrences = []
    occurrences_by_word = defaultdict(list)
    for line in lines:
        for match in _WORD_PATTERN.finditer(line):
            occurrences.append((line, match.start(), match[0]))
            occurrences_by_word[match[0]].append((line, match.start()))
    if not occurrences:
        return []

    generator = random.Random(seed)
    seen_lines = set(lines)
    new_lines: list[str] = []
    for _ in range(_ATTEMPTS_PER_LINE * max_count):
        prefix_line, prefix_end, word = generator.choice(occurrences)
        suffix_line, suffix_start = generator.choice(occurrences_by_word[word])
        new_line = prefix_line[:prefix_end] + suffix_line[suffix_start:]
        if new_line not in seen_lines:
            seen_lines.add(new_line)
            new_lines.append(new_line)
        if len(new_lines) == max_count:
            break
    return new_lines
