"""The `.origin` file of a learned model or vocabulary, which records the inputs it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from onmt_wr.datasets.corpus import Corpus
from onmt_wr.files import compute_digest, read_json, write_json

_PROVENANCE_FORMAT = 2


@dataclass(frozen=True)
class Provenance:
    text_digests: dict[str, str]  # by the absolute paths of each corpus's files
    settings_digest: str
    size_digest: str | None  # None if no subword vocabulary size was set explicitly
    format_version: int = _PROVENANCE_FORMAT

    @classmethod
    def from_inputs(
        cls, corpora: Sequence[Corpus], settings: object, size_digest: str | None = None
    ) -> Self:
        text_digests = {}
        modified_text_digests = []  # of the corpora with excluded or respelled lines
        for corpus in corpora:
            paths = " and ".join(str(Path(file.path).resolve()) for file in corpus.files)
            text_digests[paths] = corpus.config.spec.digest
            if corpus.digest != corpus.config.spec.digest:
                modified_text_digests.append(corpus.digest)
        return cls(text_digests, compute_digest([settings, modified_text_digests]), size_digest)

    @classmethod
    def read_file(cls, path: Path) -> Self | None:
        """Return None if `path` does not exist."""
        if not path.exists():
            return None
        record = read_json(path)
        return cls(
            text_digests=record["texts"],
            settings_digest=record["settings"],
            size_digest=record.get("size"),
            format_version=record["format"],
        )

    def write_file(self, path: Path) -> None:
        record = {
            "format": self.format_version,
            "texts": self.text_digests,
            "settings": self.settings_digest,
            "size": self.size_digest,
        }
        write_json(path, record)

    def is_comparable_to(self, other: "Provenance") -> bool:
        """Return whether both records have the same corpora and the same format."""
        return (
            self.text_digests == other.text_digests and self.format_version == other.format_version
        )

    def describe_change(self, current: "Provenance") -> str | None:
        """Return why a file with this provenance is stale for the `current` inputs, or None.

        Using the file with different corpora does not make it stale.
        """
        for paths, digest in self.text_digests.items():
            if current.text_digests.get(paths, digest) != digest:
                return f"the text of {paths} has changed"
        if not self.is_comparable_to(current):
            return None
        if self.settings_digest != current.settings_digest:
            return "the settings that it depends on have changed"
        # If the current run sets no size, it accepts a file of any size.
        if current.size_digest is not None and current.size_digest != self.size_digest:
            return "it was learned with a different subword vocabulary size"
        return None
