"""Reconstruction of the run record for checkpoints of format 1 and of plain OpenNMT-py."""

from argparse import Namespace
from typing import Any

from onmt.utils.parse import ArgumentParser

from onmt_wr import checkpoints
from onmt_wr.config.frozen import Settings
from onmt_wr.runs.option_groups import OPTIMIZER_KEYS, get_architecture_keys

# Format 1 stored these after deriving them, so it is unknown whether the user gave them.
_DERIVED_KEYS = {
    "attention_dropout",
    "copy_attn_type",
    "dec_hid_size",
    "dec_layers",
    "dropout_steps",
    "enc_hid_size",
    "enc_layers",
    "learn_subwords_size",
    "self_attn_type",
    "src_word_vec_size",
    "start_decay_steps",
    "tgt_word_vec_size",
    "valid_metrics",
    "world_size",
}


def _upgrade_options(values: dict[str, Any]) -> None:
    """Replace the options of format 1 by their present form, in place."""
    if values.pop("muon", False):
        values["optim"] = "muon"
    if "compute_dtype" in values:
        values["model_dtype"] = values.pop("compute_dtype")
    if len(set(values.get("attention_dropout") or ())) == 1:
        values["attention_dropout"] = values["attention_dropout"][:1]


def _rebuild_corpus_record(name: str, identity: Settings, opt: Namespace) -> dict[str, Any]:
    stored_entry = dict(identity[f"corpus {name}"])
    transforms = sorted(stored_entry.pop("transforms"), key=lambda name: name.startswith("wr_"))
    entry = {key: value for key, value in opt.data.get(name, {}).items() if value}
    if transforms[: len(opt.transforms)] == opt.transforms:  # they came from the top level
        entry.pop("transforms", None)
    entry.update({key: value for key, value in stored_entry.items() if value is not None})
    digest = identity[f"the hash of corpus {name}'s text"]
    return {"name": name, "entry": entry, "transforms": transforms, "digest": digest}


def rebuild_run_record(opt: Namespace, weights: Settings) -> dict[str, Any]:
    """Return `settings` as format 2 stores them, and for format 1 `requested` and `corpora`."""
    identity = dict(checkpoints.get_extension_metadata(opt).get("identity", {}))
    settings = vars(ArgumentParser.ckpt_model_opts(opt))
    settings["add_ffnbias"] |= any("w_1.bias" in name for name in weights)  # as OpenNMT-py does
    _upgrade_options(settings)
    if not identity:
        return {"settings": settings}

    # After `train_from`, `opt` held the parent's options, and `identity` those of the run itself.
    _upgrade_options(identity)
    inherited_keys = get_architecture_keys()
    if identity["reset_optim"] != "all":
        inherited_keys.update(OPTIMIZER_KEYS)
    inherited = {key: settings[key] for key in inherited_keys if key in settings}
    return {
        "settings": {**settings, **identity, **inherited, "seed": opt.seed},
        "requested": {key: value for key, value in identity.items() if key not in _DERIVED_KEYS},
        "corpora": [
            _rebuild_corpus_record(name, identity, opt) for name in identity["the corpora"]
        ],
    }
