"""The settings that a run inherits from the checkpoint in `train_from`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.rules import AUTO
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.corpora.spec import CorpusSpec
from onmt_wr.runs.checkpoint_metadata import CheckpointMetadata
from onmt_wr.runs.option_groups import OPTIMIZER_KEYS, get_architecture_keys
from onmt_wr.runs.run_spec import RunSpec
from onmt_wr.text.languages import is_same_language
from onmt_wr.transforms.options import get_option_defaults
from onmt_wr.transforms.selection import is_tokenization_transform

logger = logging.getLogger("onmt")
_SUBWORD_SAMPLING_SUFFIXES = ("_subword_alpha", "_subword_nbest")
# Without a config, fine-tuning uses the checkpoint's values for these options...
_KEYS_INHERITED_WITHOUT_CONFIG = (
    "adam_beta1",
    "adam_beta2",
    "auto_gpu",
    "early_stopping_criteria",
    "fit_length",
    "label_smoothing",
    "max_grad_norm",
    "muon_adam_factor",
    "muon_iterations",
    "muon_momentum",
    "valid_metrics",
    "weight_decay",
)
# ...and a schedule that is derived from the size of the new text.
_SCHEDULE_WITHOUT_CONFIG = {
    "batch_size": AUTO,
    "batch_type": "tokens",
    "decay_method": "linear",
    "normalization": "tokens",
    "valid_steps": AUTO,
    "warmup_steps": AUTO,
}


def _get_language_pair(corpus: CorpusSpec, settings: Settings) -> tuple[str | None, ...]:
    return tuple(corpus.entry.get(key, settings.get(key)) for key in LANGUAGE_OPTIONS)


def is_language_transfer(parent: CheckpointMetadata, spec: RunSpec) -> bool:
    """Return whether all the new text is in language pairs that the parent was not trained on."""
    parent_pairs = {_get_language_pair(corpus, parent.settings) for corpus in parent.corpora}
    new_pairs = {
        _get_language_pair(corpus, spec.settings)
        for corpus in spec.corpora
        if corpus.is_used_for_training
    }
    has_unknown_language = any(not all(pair) for pair in parent_pairs | new_pairs)
    if not parent_pairs or has_unknown_language:
        return False
    for parent_pair in parent_pairs:
        for new_pair in new_pairs:
            if all(map(is_same_language, parent_pair, new_pair)):
                return False
    return True


def is_subset_of_parent_corpora(parent: CheckpointMetadata, corpora: Sequence[CorpusSpec]) -> bool:
    """Return whether the run trains on a proper subset of the parent's training corpora."""
    digests = {corpus.digest for corpus in corpora if corpus.is_used_for_training}
    parent_digests = {corpus.digest for corpus in parent.corpora if not corpus.is_dev}
    return digests < parent_digests


def _inherit_tokenization(tokenization: Settings, requested: Settings) -> dict[str, Any]:
    """Return the settings that reproduce the parent's tokens, the only ones that it knows."""
    parent_tokenizers = [
        name for name in tokenization["transforms"] if is_tokenization_transform(name)
    ]
    names = list(requested.get("transforms") or tokenization["transforms"])
    tokenizers = [name for name in names if is_tokenization_transform(name)]
    if parent_tokenizers and tokenizers != parent_tokenizers:
        index = names.index(tokenizers[0]) if tokenizers else 0
        later_names = [name for name in names[index:] if not is_tokenization_transform(name)]
        names = [*names[:index], *parent_tokenizers, *later_names]

    inherited: dict[str, Any] = {}
    for name in parent_tokenizers:
        for key in get_option_defaults(name):
            is_fixed = key not in LANGUAGE_OPTIONS and not key.endswith(_SUBWORD_SAMPLING_SUFFIXES)
            if is_fixed and key in tokenization["options"]:
                inherited[key] = tokenization["options"][key]
    for key, content in tokenization["files"].items():
        if key in inherited and key.endswith("_model"):
            # With None, the file is extracted from the checkpoint.
            path = Path(requested.get(key) or "")
            inherited[key] = str(path) if path.is_file() and path.read_bytes() == content else None
    inherited["transforms"] = names
    return inherited


def _get_final_dropout(parent: CheckpointMetadata) -> list[float]:
    """Return the dropout rate at the parent's last step, as a constant schedule."""
    schedule = zip(parent.settings["dropout"], parent.settings["dropout_steps"], strict=False)
    rates = [rate for rate, start_step in schedule if start_step < max(1, parent.last_step)]
    return rates[-1:]


def _choose_reset_optim(parent: CheckpointMetadata, requested: Settings, in_place: bool) -> str:
    if parent.optimizer_step is None:
        return "all"
    if "reset_optim" in requested:
        return requested["reset_optim"]
    if "train_steps" in requested:
        has_auto_steps = requested["train_steps"] == AUTO
    else:
        has_auto_steps = parent.requested is not None and "optim" not in requested
    return "all" if has_auto_steps and not in_place else "none"


def _get_inherited_defaults(
    parent: CheckpointMetadata, requested: Settings, reset_optim: str
) -> dict[str, Any]:
    """Return the values that apply unless the request sets them."""
    defaults: dict[str, Any] = {}
    if parent.tokenization is not None:
        for key, value in parent.tokenization["options"].items():
            if key in parent.settings and key not in parent.tokenization["files"]:
                defaults[key] = thaw(value)
        defaults["transforms"] = parent.tokenization["transforms"]
        defaults["learn_subwords_size"] = parent.settings["learn_subwords_size"]
    defaults.update({key: parent.settings[key] for key in LANGUAGE_OPTIONS})
    defaults["dropout"] = _get_final_dropout(parent)

    if reset_optim in ("all", "keep_states") and parent.requested is not None:
        defaults.update(learning_rate=AUTO, train_steps=AUTO)
        if "optim" not in requested:
            defaults.update({key: parent.settings[key] for key in _KEYS_INHERITED_WITHOUT_CONFIG})
            defaults.update(_SCHEDULE_WITHOUT_CONFIG)
            defaults["optim"] = "muon" if parent.settings["optim"] == "muon" else "adam"
            defaults["attention_dropout"] = parent.settings["attention_dropout"][-1:]
    return defaults


def _get_inherited_overrides(
    parent: CheckpointMetadata, requested: Settings, reset_optim: str, updates_vocabulary: bool
) -> dict[str, Any]:
    """Return the values that apply even if the request sets others."""
    overrides = {
        key: parent.settings[key]
        for key in get_architecture_keys()
        if not requested.get("override_opts") or requested.get(key) == AUTO
    }
    if reset_optim in ("none", "states"):
        overrides.update({key: parent.settings[key] for key in OPTIMIZER_KEYS})
    if parent.tokenization is not None and not updates_vocabulary:
        overrides.update(_inherit_tokenization(parent.tokenization, requested))
    return overrides


def _warn_about_ignored_settings(requested: Settings, overrides: Settings) -> None:
    for key, value in overrides.items():
        requested_value = thaw(requested.get(key, AUTO))
        if requested_value in (AUTO, thaw(value)):
            continue
        if key in OPTIMIZER_KEYS:
            remedy = "reset_optim: all"
        elif key in get_architecture_keys():
            remedy = "override_opts: true"
        else:
            remedy = "update_vocab: true"
        stored = "its own file" if value is None else f"{key}={thaw(value)}"
        logger.warning(
            "%s=%s ignored: the checkpoint has %s. Set `%s` to use the config's value",
            key,
            requested_value,
            stored,
            remedy,
        )


def inherit_settings(
    parent: CheckpointMetadata, requested: Settings, in_place: bool, is_transfer: bool
) -> dict[str, Any]:
    """Return the requested settings, merged with those that the parent supplies or enforces."""
    reset_optim = _choose_reset_optim(parent, requested, in_place)
    # New subwords add rows to the embeddings, which the optimizer's states would not match.
    resets_states = reset_optim in ("all", "states")
    updates_vocabulary = bool(requested.get("update_vocab")) or (is_transfer and resets_states)
    overrides = _get_inherited_overrides(parent, requested, reset_optim, updates_vocabulary)
    _warn_about_ignored_settings(requested, overrides)
    settings = {
        **_get_inherited_defaults(parent, requested, reset_optim),
        **requested,
        **overrides,
        "reset_optim": reset_optim,
        "update_vocab": updates_vocabulary,
    }

    if in_place:
        for key, value in requested.items():
            if value == AUTO:
                settings[key] = parent.settings[key]
    if list(settings["dropout"]) == [AUTO] and not is_transfer:
        if in_place:
            settings["dropout"] = parent.settings["dropout"]
            settings["dropout_steps"] = parent.settings["dropout_steps"]
        else:
            settings["dropout"] = _get_final_dropout(parent)
    if settings.get("learn_subwords_size") == AUTO and not updates_vocabulary:
        settings["learn_subwords_size"] = parent.settings["learn_subwords_size"]
    return settings


def get_resumed_inheritance(checkpoint: CheckpointMetadata, requested: Settings) -> dict[str, Any]:
    """Return the options that may change on resuming, but whose values came from the parent."""
    if not checkpoint.settings["train_from"]:
        return {}
    inherited = {"transforms": checkpoint.settings["transforms"]}
    for key in ("auto_gpu", "fit_length", "train_steps"):
        if key not in requested and key not in (checkpoint.requested or {}):
            inherited[key] = checkpoint.settings[key]
    return inherited
