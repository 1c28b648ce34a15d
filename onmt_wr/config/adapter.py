"""Conversion of settings and corpora to the `Namespace` that OpenNMT-py's code takes."""

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from onmt_wr.config.corpora import CorpusConfig
from onmt_wr.config.frozen import Settings, thaw


def _build_data_entry(corpus: CorpusConfig) -> dict[str, Any]:
    """Return the entry of `data`. Some upstream transforms read their options only from there."""
    entry = {"path_align": None, "weight": 1}
    entry.update({key: corpus.options[key] for key in corpus.explicit_keys})
    entry.update(corpus.spec.entry)
    return thaw(entry) | {"transforms": corpus.all_transforms}


def build_transform_namespace(corpus: CorpusConfig) -> Namespace:
    """Return the options that the transforms of one corpus are constructed with."""
    data = {corpus.name: _build_data_entry(corpus)}
    return Namespace(**thaw(corpus.options), data=data, seed=-1)


def build_data_namespace(settings: Settings, corpora: Sequence[CorpusConfig]) -> Namespace:
    """Return the options that OpenNMT-py's vocabulary and dataset code reads."""
    values = thaw(settings)
    transform_names: set[str] = set()
    for corpus in corpora:
        transform_names.update(corpus.all_transforms)
        for key, value in corpus.options.items():  # these include the paths of learned files
            if key not in corpus.spec.entry:
                values[key] = thaw(value)
    vocabulary_keys = ["src_vocab"] if values["share_vocab"] else ["src_vocab", "tgt_vocab"]
    for key in vocabulary_keys:
        if not values[key]:
            values[key] = f"{values['save_model']}.{key}"
    values["data"] = {corpus.name: _build_data_entry(corpus) for corpus in corpora}
    return Namespace(
        **values,
        data_task="seq2seq" if corpora[0].spec.files else "lm",
        _all_transform=transform_names,
        config=None,
        save_config=None,
    )


def serialize_mapping_options(opt: Namespace) -> Namespace:
    """Return `opt` with its mappings as strings, as argparse gives them to OpenNMT-py."""
    values = dict(vars(opt))
    for key in ("src_onmttok_kwargs", "tgt_onmttok_kwargs"):
        values[key] = repr(values[key])
    if "data" in values:
        values["data"] = json.dumps(values["data"], ensure_ascii=False)
    return Namespace(**values)
