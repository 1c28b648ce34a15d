"""Sentence pairs from MASSIVE, which has one JSON Lines file for each language."""

from collections.abc import Sequence
from pathlib import Path

from onmt_wr.formats.json_records import read_json_records
from onmt_wr.text.lines import Row, TextFile, normalize_text


def read_massive(paths: Sequence[Path], split: str) -> list[Row]:
    """Join the utterances of `split` in the source file and the target file on their ids."""
    sources = _read_utterances(paths[0], split)
    targets = _read_utterances(paths[1], split)
    return [
        (source, targets[utterance_id])
        for utterance_id, source in sources.items()
        if utterance_id in targets
    ]


def _read_utterances(path: Path, split: str) -> dict[str, str]:
    return {
        record.value["id"]: normalize_text(record.value["utt"])
        for record in read_json_records(TextFile(path))
        if record.value["partition"] == split
    }
