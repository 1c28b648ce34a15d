"""The lookup of exact and fuzzy matches in several memories, of which a later one wins."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest

from rapidfuzz.distance import Indel

from onmt_wr.corpora.sides import MemoryEntry
from onmt_wr.files import StrPath
from onmt_wr.memory.adaptation import FuzzyMatch, adapt_to_same_words, select_nearest_sentence
from onmt_wr.memory.cache import CachedMemory
from onmt_wr.memory.index import IndexedPair, MemoryIndex
from onmt_wr.memory.layout import transfer_layout
from onmt_wr.memory.reading import Languages, group_memory_paths
from onmt_wr.memory.templates import compute_template, substitute_literals
from onmt_wr.memory.terms import fold_template
from onmt_wr.text.lines import normalize_text

# For each memory: the candidates whose similarity is computed, the most similar ones that are
# kept, and the pairs that are added for coverage.
_CANDIDATE_COUNT = 24
_NEAREST_COUNT = 1
_COVERING_COUNT = 3
_MAX_MATCH_COUNT = 6  # of all memories together


class TranslationMemory:
    """The approved translations of one direction."""

    def __init__(
        self, memories: Sequence[CachedMemory | MemoryIndex], languages: Languages
    ) -> None:
        self._memories = memories
        self.languages = languages

    @classmethod
    def from_paths(
        cls,
        paths: Sequence[StrPath],
        languages: Languages,
        other_directions: Sequence[Languages] = (),
    ) -> "TranslationMemory":
        """Open files and directories. See `read_entries` for `other_directions`."""
        groups = group_memory_paths(paths, languages)
        return cls(
            [CachedMemory(group, languages, other_directions) for group in groups], languages
        )

    @classmethod
    def from_pairs(
        cls, pairs: Iterable[Sequence[str]], languages: Languages
    ) -> "TranslationMemory":
        """Index (source, target) pairs in RAM, and write nothing to disk."""
        entries = [MemoryEntry(source, target) for source, target in pairs if source and target]
        return cls([MemoryIndex.from_entries(entries, languages[0])], languages)

    def reload_changed_files(self) -> None:
        for memory in self._memories:
            if isinstance(memory, CachedMemory):
                memory.reload_if_changed()

    def find_translation(
        self,
        text: str,
        context: str | None = None,
        plural_form: int | None = None,
        separator_translations: Mapping[str, str] | None = None,
    ) -> str | None:
        """Return the approved translation of `text`, or of a text that differs only in literals.

        Args:
            text: The source, with its original white space.
            context: Its msgctxt or unit name, or None if its format has no contexts.
            plural_form: The index of the required form, if `text` belongs to a plural message.
            separator_translations: The model's conversions of the separators in numbers.
        """
        source = normalize_text(text)
        indexes = self._list_indexes()
        entries = [index.find_by_source(source, context or "") for index in indexes]
        if exact_entries := _rank_entries(entries, text, context, plural_form):
            entry = exact_entries[0]
            return transfer_layout(text, entry.source, _select_form(entry, plural_form))

        src_lang = self.languages[0]
        template = compute_template(source, src_lang)
        if template == source:
            return None
        entries = [index.find_by_template(template) for index in indexes]
        for entry in _rank_entries(entries, text, context, plural_form):
            memory_source = normalize_text(entry.source)
            if compute_template(memory_source, src_lang) != template:  # a hash collision
                continue
            target = substitute_literals(
                source,
                memory_source,
                _select_form(entry, plural_form),
                self.languages,
                separator_translations or {},
            )
            if target is not None:
                return transfer_layout(text, entry.source, target)
        return None

    def find_fuzzy_matches(self, source: str) -> list[FuzzyMatch]:
        """Return the most similar pairs, and pairs that cover the other words of `source`.

        The result is in descending order of similarity. A pair with the same words as `source` is
        returned alone.
        """
        query = fold_template(compute_template(source, self.languages[0]))

        def compute_similarity(pair: IndexedPair) -> float:
            return Indel.normalized_similarity(query, pair.folded_template)

        indexes = self._list_indexes()
        similarities = {}
        for index in indexes:
            nearest, covering = index.find_by_terms(query, _CANDIDATE_COUNT, _COVERING_COUNT)
            for pair in [*nlargest(_NEAREST_COUNT, nearest, key=compute_similarity), *covering]:
                similarities[normalize_text(pair.source)] = compute_similarity(pair)

        matches = []
        for text in nlargest(_MAX_MATCH_COUNT, similarities, key=similarities.__getitem__):
            # A later entry can override the translation of the pair that was found.
            entries = [index.find_by_source(text, "") for index in indexes]
            target = _rank_entries(entries, text, None, None)[0].target
            match = FuzzyMatch(text, normalize_text(target), similarities[text])
            match = select_nearest_sentence(match, query, self.languages)
            if adapted_match := adapt_to_same_words(match, source):
                return [adapted_match]
            matches.append(match)
        return sorted(matches, key=lambda match: -match.similarity)

    def _list_indexes(self) -> list[MemoryIndex]:
        """Return the indexes, last first."""
        return [
            memory.index if isinstance(memory, CachedMemory) else memory
            for memory in reversed(self._memories)
        ]


def _rank_entries(
    entries_by_memory: Sequence[Sequence[MemoryEntry]],
    text: str,
    context: str | None,
    plural_form: int | None,
) -> list[MemoryEntry]:
    """Sort the entries by priority, and drop the plural messages that lack `plural_form`.

    Both levels of `entries_by_memory` are ordered last first.
    """

    def compute_sort_key(item: tuple[int, MemoryEntry]) -> tuple[int, ...]:
        memory_rank, entry = item
        has_other_context = None not in (context, entry.context) and entry.context != context
        return (
            has_other_context,
            memory_rank,
            (entry.context or "") != (context or ""),
            bool(entry.context),  # an unknown context gets the general translation
            bool(entry.plural_forms) != (plural_form is not None),
            entry.source != text,
        )

    items = [(rank, entry) for rank, entries in enumerate(entries_by_memory) for entry in entries]
    entries = [entry for _, entry in sorted(items, key=compute_sort_key)]
    return [entry for entry in entries if not 0 < len(entry.plural_forms) <= (plural_form or 0)]


def _select_form(entry: MemoryEntry, plural_form: int | None) -> str:
    if plural_form is not None and entry.plural_forms:
        return entry.plural_forms[plural_form]
    return entry.target
