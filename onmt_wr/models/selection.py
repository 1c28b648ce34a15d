"""Selects the forward pass for a model."""

from argparse import Namespace
from typing import NamedTuple

from onmt_wr.config.support import FAST_LSTM, FAST_TRANSFORMER, find_unsupported_options
from onmt_wr.models.base import Network
from onmt_wr.models.incremental import IncrementalDecoder
from onmt_wr.models.lstm import AttentionalLSTM, IncrementalLSTM
from onmt_wr.models.opennmt import OpenNMTModules
from onmt_wr.models.transformer import IncrementalTransformer, Transformer

INCREMENTAL_DECODERS: dict[type[Network], type[IncrementalDecoder]] = {
    AttentionalLSTM: IncrementalLSTM,
    Transformer: IncrementalTransformer,
}


class NetworkChoice(NamedTuple):
    network_class: type[Network]
    unsupported_options: list[str]  # the options that prevent the fast path


def choose_network(model_opt: Namespace, allow_fast_path: bool) -> NetworkChoice:
    """Return the fast path if it supports `model_opt`, and otherwise OpenNMT-py's modules."""
    if not allow_fast_path:
        return NetworkChoice(OpenNMTModules, ["no_fast_path: true"])
    is_transformer = model_opt.decoder_type == "transformer"
    unsupported_options = find_unsupported_options(
        model_opt, FAST_TRANSFORMER if is_transformer else FAST_LSTM
    )
    if unsupported_options:
        return NetworkChoice(OpenNMTModules, unsupported_options)
    return NetworkChoice(Transformer if is_transformer else AttentionalLSTM, [])
