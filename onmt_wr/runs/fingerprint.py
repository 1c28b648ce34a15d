"""The one definition of when two runs are the same, for resuming, stages and experiments.

The `effect` flag of each option in `config/schema.py` decides whether the option is included.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from onmt_wr.config.corpora import get_transform_names
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.rules import Effect
from onmt_wr.corpora.spec import PATH_KEYS, CorpusSpec
from onmt_wr.files import compute_digest

# The text digest and the list of transforms already cover these keys of a corpus's entry.
_COVERED_ENTRY_KEYS = (*PATH_KEYS, "transforms", "src_encoding", "tgt_encoding")
# These have no effect, but they are a part of stored digests.
_OBSOLETE_OPTIONS = ("respell",)


@dataclass(frozen=True)
class CorpusFingerprint:
    text: str
    settings: dict[str, Any]
    transforms: list[str]


@dataclass(frozen=True)
class Difference:
    """A component in which two fingerprints differ. An unset option has the value None."""

    kind: Literal["option", "file", "corpora", "text", "settings", "transforms"]
    name: str  # the key of the option, or the name of the corpus
    old_value: Any
    new_value: Any

    def __str__(self) -> str:
        if self.kind == "file":
            return f"the content of {self.name} has changed"
        subjects = {
            "option": self.name,
            "corpora": "the list of corpora",
            "text": f"the hash of corpus {self.name}'s text",
            "settings": f"corpus {self.name}",
            "transforms": f"the list of transforms of corpus {self.name}",
        }
        return f"{subjects[self.kind]} was {self.old_value!r}, now {self.new_value!r}"


@dataclass(frozen=True)
class Fingerprint:
    """All that determines the weights with which a run ends."""

    options: dict[str, Any]
    corpora: dict[str, CorpusFingerprint]  # the order matters, since it seeds the sampling
    file_digests: dict[str, list[str]]
    excluded_lines_digest: str

    @property
    def digest(self) -> str:
        """A hash that names a directory. Stored runs depend on it, so it must never change."""
        options = dict(self.options)
        if "train_from" in self.file_digests:
            del options["train_from"]  # the weights identify the parent, wherever it is
        corpora = [
            [name, corpus.text, corpus.settings, corpus.transforms]
            for name, corpus in self.corpora.items()
        ]
        return compute_digest([options, corpora, self.file_digests, self.excluded_lines_digest])

    def find_differences(self, old: "Fingerprint") -> Iterator[Difference]:
        """Compare with the fingerprint of a checkpoint.

        A file is compared only if both have its digest: older checkpoints record none, and a run
        resumes without its parent.
        """
        if list(old.corpora) != list(self.corpora):
            yield Difference("corpora", "", list(old.corpora), list(self.corpora))
        for name, corpus in self.corpora.items():
            if name in old.corpora:
                yield from _compare_corpora(name, old.corpora[name], corpus)
        compared_keys = [key for key in self.file_digests if key in old.file_digests]
        for key in compared_keys:
            if old.file_digests[key] != self.file_digests[key]:
                yield Difference("file", key, old.file_digests[key], self.file_digests[key])
        for key in old.options | self.options:
            if key in _OBSOLETE_OPTIONS or (key == "train_from" and key in compared_keys):
                continue
            if old.options.get(key) != self.options.get(key):
                yield Difference("option", key, old.options.get(key), self.options.get(key))


def _compare_corpora(
    name: str, old: CorpusFingerprint, new: CorpusFingerprint
) -> Iterator[Difference]:
    if old.text != new.text:
        yield Difference("text", name, old.text, new.text)
    if old.settings != new.settings:
        yield Difference("settings", name, old.settings, new.settings)
    if old.transforms != new.transforms:
        yield Difference("transforms", name, old.transforms, new.transforms)


def _select_options(settings: Settings, has_dev_set: bool) -> dict[str, Any]:
    rules = get_command_options("train").rules
    options = {
        key: thaw(value)
        for key, value in settings.items()
        if key in rules and rules[key].effect in (Effect.TRAINING, Effect.RESULT)
    }
    if "stages" in options:
        options["stages"] = [
            [name, normalize_overrides(stage)] for name, stage in options["stages"].items()
        ]
    # Without validation, the saved steps are the ones that are averaged.
    if options.get("average_checkpoints", 0) > 1 and not has_dev_set:
        options["save_checkpoint_steps"] = settings.get("save_checkpoint_steps")
    return options


def normalize_overrides(overrides: Settings) -> dict[str, Any]:
    """Return untyped settings of a stage in their types, without those that have no effect."""
    options = get_command_options("train")
    normalized = {}
    for key, value in overrides.items():
        if key in options.rules and options.rules[key].effect is Effect.NONE:
            continue
        try:
            normalized[key] = options.parse_value(key, value) if value is not None else None
        except (KeyError, ValueError):  # a key of a stage only, or an error that is reported later
            normalized[key] = thaw(value)
    return normalized


def _fingerprint_corpus(corpus: CorpusSpec, transforms: Sequence[str]) -> CorpusFingerprint:
    settings = {
        key: thaw(value) for key, value in corpus.entry.items() if key not in _COVERED_ENTRY_KEYS
    }
    weight = float(settings.pop("weight", 1))
    return CorpusFingerprint(corpus.digest, {"weight": weight, **settings}, list(transforms))


def compute_fingerprint(
    settings: Settings,
    corpora: Sequence[CorpusSpec],
    file_digests: Mapping[str, Sequence[str]],
    excluded_lines: Set[str] = frozenset(),
    transforms_by_corpus: Mapping[str, Sequence[str]] | None = None,
) -> Fingerprint:
    """Compute the fingerprint of a run.

    Args:
        settings: the requested options, in their types.
        corpora: the scanned corpora.
        file_digests: hashes of the other input files, by option.
        excluded_lines: keys of the held-out lines that are removed from added training text.
        transforms_by_corpus: as a checkpoint recorded them. By default `settings` determines them.
    """
    corpus_fingerprints = {}
    for corpus in corpora:
        if transforms_by_corpus is None:
            transforms: Sequence[str] = get_transform_names(corpus, settings)
        else:
            transforms = transforms_by_corpus[corpus.name]
        corpus_fingerprints[corpus.name] = _fingerprint_corpus(corpus, transforms)
    return Fingerprint(
        options=_select_options(settings, any(corpus.is_dev for corpus in corpora)),
        corpora=corpus_fingerprints,
        file_digests=thaw(file_digests),
        excluded_lines_digest=compute_digest(sorted(excluded_lines)),
    )
