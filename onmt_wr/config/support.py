"""The option values that each code path supports."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

# The supported values of each option. An absent option counts as supported.
SupportedValues = dict[str, tuple[object, ...]]


def find_unsupported_options(
    settings: Mapping[str, Any] | Namespace, supported_values: SupportedValues
) -> list[str]:
    """Return `key: value` for each setting whose value is not among its supported values."""
    values = settings if isinstance(settings, Mapping) else vars(settings)
    unsupported = []
    for key, choices in supported_values.items():
        if key not in values:
            continue
        value = list(values[key]) if isinstance(values[key], tuple) else values[key]
        if value not in choices:
            unsupported.append(f"{key}: {value}")
    return unsupported


# Other values are broken in OpenNMT-py 3.5.1, and are rejected.
OPENNMT_WORKING: SupportedValues = {"truncated_decoder": (0,), "generator_function": ("softmax",)}

_STANDARD_SEQ2SEQ: SupportedValues = {
    "model_task": ("seq2seq",),
    "n_src_feats": (0,),
    "copy_attn": (False,),
    "generator_function": ("softmax",),
    "lora_layers": ([],),
    "quant_layers": ([],),
    "decoder_type": ("rnn", "transformer"),
}
_STANDARD_LAYERS: SupportedValues = {
    "encoder_type": ("transformer",),
    "relative_positions_buckets": (0,),
    "layer_norm": ("standard",),
    "parallel_residual": (False,),
    "num_kv": (0,),
    "num_experts": (0,),
    "sliding_window": (0,),
}

NATIVE_LOOP: SupportedValues = _STANDARD_SEQ2SEQ | {
    "encoder_type": ("rnn", "brnn", "transformer", "mean"),
    "lambda_align": (0,),
    "lambda_coverage": (0,),
    "lm_prior_model": (None,),
    "zero_out_prompt_loss": (False,),
    "single_pass": (False,),
    "parallel_mode": ("data_parallel",),
    "optim": ("sgd", "adagrad", "adadelta", "adam", "adafactor", "sparseadam", "muon"),
    "save_format": ("pytorch",),
    "lora_embedding": (False,),
    "n_sample": (0,),
    "dump_transforms": (False,),
}
OPENNMT_LOOP: SupportedValues = {
    "optim": (
        "sgd",
        "adagrad",
        "adadelta",
        "adam",
        "adafactor",
        "sparseadam",
        "fusedadam",
        "adamw8bit",
        "pagedadamw8bit",
        "pagedadamw32bit",
    ),
    "decay_method": ("none", "noam", "noamwd", "rsqrt"),
    "model_dtype": ("auto", "fp32", "fp16"),
}
FAST_TRANSFORMER: SupportedValues = _STANDARD_LAYERS | {
    "self_attn_type": ("scaled-dot",),
    "max_relative_positions": (0,),
    "use_ckpting": ([],),
}
FAST_LSTM: SupportedValues = {
    "encoder_type": ("rnn", "brnn"),
    "rnn_type": ("LSTM",),
    "input_feed": (1,),
    "bridge": (False,),
    "context_gate": (None,),
    "coverage_attn": (False,),
    "global_attention": ("general", "dot"),
    "global_attention_function": ("softmax",),
}

BEAM_SEARCH_MODELS = _STANDARD_SEQ2SEQ  # the model must also have a fast path
CTRANSLATE2_MODELS: SupportedValues = {
    **_STANDARD_SEQ2SEQ,
    **_STANDARD_LAYERS,
    "decoder_type": ("transformer",),
    "self_attn_type": ("scaled-dot", "scaled-dot-flash"),
    "pos_ffn_activation_fn": ("relu", "gelu"),
    "save_format": ("pytorch",),
}
# Only OpenNMT-py's decoder implements other searches.
_STANDARD_SEARCH: SupportedValues = {
    "coverage_penalty": ("none",),
    "random_sampling_topk": (0,),
    "random_sampling_topp": (0,),
    "ratio": (0,),
    "block_ngram_repeat": (0,),
    "tgt": (None,),
    "quant_layers": ([],),
    "tgt_file_prefix": (False,),
    "replace_unk": (False,),
    "report_align": (False,),
    "verbose": (False,),
    "attn_debug": (False,),
    "align_debug": (False,),
}
BEAM_SEARCH: SupportedValues = _STANDARD_SEARCH | {
    "precision": ("", "fp32", "bf16"),
    "avg_raw_probs": (False,),
}
CTRANSLATE2_SEARCH: SupportedValues = _STANDARD_SEARCH | {
    "gpu": (-1,),  # its GPU build needs CUDA 12's libraries, which torch may not include
}
OPENNMT_SEARCH: SupportedValues = {"precision": ("", "fp32", "fp16")}
