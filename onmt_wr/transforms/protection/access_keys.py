"""The access keys that translators chose, which no rule can predict."""

from collections.abc import Iterable, Mapping, Sequence

from onmt_wr.files import compute_digest
from onmt_wr.transforms.protection.accelerators import (
    Accelerator,
    find_target_accelerator,
    remove_accelerators,
)

# The hash of a source label, with its marker -> `Accelerator.key` and `Accelerator.occurrence`.
type AccessKeys = Mapping[str, Sequence[str | int]]


def learn_access_keys(sentence_pairs: Iterable[Sequence[str]]) -> AccessKeys:
    """Return the access key of each label's translation. The first pair of a label decides."""
    access_keys: dict[str, Sequence[str | int]] = {}
    for source, target in sentence_pairs:
        _, _, accelerator = remove_accelerators(source, target)
        if accelerator is None:
            continue
        chosen = find_target_accelerator(target, accelerator.marker)
        if chosen is not None and chosen.occurrence is not None:
            access_keys.setdefault(compute_digest(source), [chosen.key, chosen.occurrence])
    return access_keys


def apply_access_key(accelerator: Accelerator, source: str, access_keys: AccessKeys) -> Accelerator:
    """Return `accelerator` with the key that was learned for the label `source`, if any."""
    entry = access_keys.get(compute_digest(source))
    if entry is None:
        return accelerator
    key, occurrence = entry
    return Accelerator(accelerator.marker, str(key), int(occurrence))
