"""Selection of the built-in beam search or OpenNMT-py's decoder for a PyTorch model."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import torch
from onmt.decoders.ensemble import EnsembleModel

from onmt_wr.config.support import BEAM_SEARCH, BEAM_SEARCH_MODELS, find_unsupported_options
from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.candidates import TopKSelector
from onmt_wr.decoding.engine import Engine
from onmt_wr.decoding.ensemble import EnsembleDecoder, merge_output_layers
from onmt_wr.decoding.opennmt import OpenNMTEngine
from onmt_wr.decoding.search import BeamSearchEngine
from onmt_wr.kernels.hardware import select_compute_dtype
from onmt_wr.models.selection import INCREMENTAL_DECODERS, choose_network

# A smaller output layer costs less in fp32 than in reduced precision with recomputed top logits.
_MIN_WEIGHTS_FOR_REDUCED_PRECISION = 2**18


def find_unsupported_search_options(
    model_opts: Sequence[Namespace], config: DecodingConfig
) -> list[str]:
    """Return a description of each option that requires OpenNMT-py's decoder."""
    model_reasons = []
    for model_opt in model_opts:
        _, network_reasons = choose_network(model_opt, True)
        model_reasons.extend(find_unsupported_options(model_opt, BEAM_SEARCH_MODELS))
        model_reasons.extend(network_reasons)
    return list(dict.fromkeys(model_reasons)) + find_unsupported_options(
        config.settings, BEAM_SEARCH
    )


@torch.no_grad()
def _build_selector(
    models: Sequence[Any], config: DecodingConfig, dtype: torch.dtype
) -> TopKSelector:
    if len(models) > 1:
        output_layer = merge_output_layers([model.generator for model in models])
    else:
        output_layer = models[0].generator
    device = output_layer.weight.device
    is_large = output_layer.weight.numel() >= _MIN_WEIGHTS_FOR_REDUCED_PRECISION
    if is_large and device.type == "cpu" and not config.precision:
        dtype = select_compute_dtype("auto", device)
    return TopKSelector(output_layer, dtype)


def build_pytorch_engine(
    models: Sequence[Any],
    vocabs: dict[str, Any],
    model_opts: Sequence[Namespace],
    config: DecodingConfig,
) -> Engine:
    """Build an engine for one model, or for an ensemble of several.

    The engine may cache the weights, so build a new one after they change.
    """
    is_ensemble = len(models) > 1
    # The built-in search needs `beam_size` candidates in addition to two banned tokens.
    is_vocabulary_too_small = len(vocabs["tgt"]) < config.beam_size + 2
    if find_unsupported_search_options(model_opts, config) or is_vocabulary_too_small:
        model = EnsembleModel(models, config.avg_raw_probs) if is_ensemble else models[0]
        return OpenNMTEngine(model, vocabs, model_opts[0], config)

    dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32
    selector = _build_selector(models, config, dtype)
    decoders = []
    for model, model_opt in zip(models, model_opts, strict=True):
        network_class, _ = choose_network(model_opt, True)
        decoders.append(INCREMENTAL_DECODERS[network_class](model, dtype))
    decoder = EnsembleDecoder(decoders) if is_ensemble else decoders[0]
    return BeamSearchEngine(decoder, selector, vocabs, config)
