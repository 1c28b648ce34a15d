"""The SQLite database that holds the entries of one memory and their search indexes."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from onmt_wr.corpora.sides import MemoryEntry
from onmt_wr.memory.templates import compute_template
from onmt_wr.memory.terms import Candidates, TermIndex, fold_template
from onmt_wr.text.lines import normalize_text

# Many entries can share a source or a template. A lookup reads only the last ones.
_MAX_ENTRIES_PER_LOOKUP = 200
_SCHEMA = """
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    source TEXT, target TEXT, context TEXT, plural_forms TEXT,
    source_hash INTEGER, template_hash INTEGER, folded_template TEXT
);
CREATE TABLE properties (name TEXT PRIMARY KEY, value BLOB);
"""
_ENTRY_COLUMNS = "source, target, context, plural_forms"


class IndexedPair(NamedTuple):
    source: str
    target: str
    folded_template: str


def _hash_text(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


def _parse_entry(source: str, target: str, context: str | None, forms: str | None) -> MemoryEntry:
    return MemoryEntry(source, target, context, tuple(json.loads(forms)) if forms else ())


class MemoryIndex:
    """Finds entries by their source, by its template, or by its terms.

    Attributes:
        version: Identifies the input from which the index was built.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        properties = dict(connection.execute("SELECT name, value FROM properties"))
        self.version: str = properties["version"]
        self._terms = TermIndex(
            *(np.frombuffer(properties[name], np.uint32) for name in TermIndex._fields)
        )

    def __len__(self) -> int:
        return len(self._terms.term_counts)

    def __del__(self) -> None:
        self._connection.close()

    @classmethod
    def from_entries(
        cls, entries: Sequence[MemoryEntry], src_lang: str, version: str = ""
    ) -> "MemoryIndex":
        """Build an index in RAM."""
        rows = []
        for index, entry in enumerate(entries):
            source = normalize_text(entry.source)
            template = compute_template(source, src_lang)
            forms = json.dumps(entry.plural_forms) if entry.plural_forms else None
            keys = (_hash_text(source), _hash_text(template), fold_template(template))
            rows.append((index, entry.source, entry.target, entry.context, forms, *keys))
        terms = TermIndex.from_texts(row[-1] for row in rows)
        properties = [(name, values.tobytes()) for name, values in terms._asdict().items()]

        connection = sqlite3.connect(":memory:", check_same_thread=False)
        with connection:
            connection.executescript(_SCHEMA)
            connection.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            connection.execute("CREATE INDEX by_source ON entries (source_hash)")
            connection.execute("CREATE INDEX by_context ON entries (source_hash, context)")
            connection.execute("CREATE INDEX by_template ON entries (template_hash)")
            connection.executemany(
                "INSERT INTO properties VALUES (?, ?)", [*properties, ("version", version)]
            )
        return cls(connection)

    @classmethod
    def from_file(cls, path: Path) -> "MemoryIndex":
        """Open a file that `save_to_file` wrote. Raises sqlite3.Error if it is not valid."""
        uri = f"{path.absolute().as_uri()}?immutable=1"
        return cls(sqlite3.connect(uri, uri=True, check_same_thread=False))

    def save_to_file(self, path: Path) -> None:
        self._connection.execute("VACUUM INTO ?", [str(path)])

    def find_by_source(self, source: str, context: str) -> list[MemoryEntry]:
        """Return entries whose normalized source is `source`: those of `context`, then the last."""
        source_hash = _hash_text(source)
        entries = self._select_last_entries("source_hash = ?", source_hash)
        if len(entries) == _MAX_ENTRIES_PER_LOOKUP:
            condition = "source_hash = ? AND context = ?"
            entries = self._select_last_entries(condition, source_hash, context) + entries
        return [entry for entry in entries if normalize_text(entry.source) == source]

    def find_by_template(self, template: str) -> list[MemoryEntry]:
        """Return the entries whose template has the hash of `template`, last first."""
        return self._select_last_entries("template_hash = ?", _hash_text(template))

    def find_by_terms(
        self, folded_template: str, nearest_count: int, covering_count: int
    ) -> Candidates[IndexedPair]:
        """Return the candidates for fuzzy matches."""
        ids = self._terms.find_candidates(folded_template, nearest_count, covering_count)
        rows = self._connection.execute(
            "SELECT id, source, target, folded_template FROM entries "
            "WHERE id IN (SELECT value FROM json_each(?))",
            [json.dumps(ids.nearest + ids.covering)],
        )
        pairs = {row[0]: IndexedPair(*row[1:]) for row in rows}
        return Candidates(*([pairs[entry_id] for entry_id in entry_ids] for entry_ids in ids))

    def _select_last_entries(self, condition: str, *parameters: object) -> list[MemoryEntry]:
        rows = self._connection.execute(
            f"SELECT {_ENTRY_COLUMNS} FROM entries WHERE {condition} ORDER BY id DESC LIMIT ?",
            [*parameters, _MAX_ENTRIES_PER_LOOKUP],
        )
        return [_parse_entry(*row) for row in rows]
