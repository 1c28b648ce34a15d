"""The dev and test sets of a checkpoint, which fine-tuning must not train on.

A checkpoint stores a hash of each held-out sentence, so the check works without the files.
"""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

from onmt_wr.corpora.corpus_directory import find_held_out_files
from onmt_wr.corpora.overlap import find_sibling_test_files
from onmt_wr.corpora.spec import select_active_corpora
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.runs.replay import locate_corpus
from onmt_wr.text.lines import TextFile

logger = logging.getLogger("onmt")

_DIGEST_BYTES = 8


def compute_key_digest(overlap_key: str) -> str:
    """Return the hash of a sentence's overlap key. This is a stored format."""
    return hashlib.blake2b(overlap_key.encode(), digest_size=_DIGEST_BYTES).hexdigest()


def join_digests(digests: Iterable[str]) -> str:
    return "".join(sorted(digests))


def split_digests(joined_digests: str) -> set[str]:
    length = 2 * _DIGEST_BYTES
    return {
        joined_digests[start : start + length] for start in range(0, len(joined_digests), length)
    }


def locate_held_out_files(
    parent: CheckpointMetadata, replay_directory: str | None
) -> list[TextFile]:
    """Return the dev sets, the test files beside them and the `test_files` that still exist."""
    test_paths = [Path(parent.working_directory, path) for path in parent.settings["test_files"]]
    if replay_directory:
        for language in filter(None, (parent.settings["src_lang"], parent.settings["tgt_lang"])):
            test_paths.extend(find_held_out_files(Path(replay_directory), language))
    files = [TextFile(path) for path in test_paths if path.is_file()]

    dev_sets = [corpus for corpus in select_active_corpora(parent.corpora) if corpus.is_dev]
    for stored in dev_sets or parent.corpora[:1]:
        encodings = {key: parent.settings[key] for key in ("src_encoding", "tgt_encoding")}
        corpus = locate_corpus(parent, stored.name, {**encodings, **stored.entry}, stored.digest)
        if corpus is None:
            continue
        for file in corpus.files:
            if corpus.is_dev:
                files.append(file)
            files.extend(find_sibling_test_files(file))

    if dev_sets and not files and parent.held_out_digests is None:
        logger.warning(
            "The dev and test sets of %s are gone or have changed, so the new text is not checked "
            "against them. Give their directory as replay_corpus",
            parent.path,
        )
    return files
