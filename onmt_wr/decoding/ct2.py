"""Export of Transformers to CTranslate2, and decoding with CTranslate2."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from onmt.translate import GNMTGlobalScorer

from onmt_wr.checkpoints import Checkpoint
from onmt_wr.config.support import CTRANSLATE2_MODELS, find_unsupported_options
from onmt_wr.config.translation import DecodingConfig
from onmt_wr.decoding.engine import Example, Hypothesis, create_batches, sort_by_score

_EXPORT_SUFFIXES = (".bin", ".json", ".txt")


def find_unsupported_model_options(model_opt: Namespace) -> list[str]:
    """Return a description of each model option that prevents an export."""
    has_relative_positions = getattr(model_opt, "max_relative_positions", 0) > 0
    supported_values = CTRANSLATE2_MODELS | {"position_encoding": (not has_relative_positions,)}
    return find_unsupported_options(model_opt, supported_values)


def list_export_files(directory: Path) -> list[Path]:
    """Return the existing files in `directory` that can be part of an exported model."""
    if not directory.is_dir():
        return []
    return [path for path in directory.iterdir() if path.suffix in _EXPORT_SUFFIXES]


def export_checkpoint(
    checkpoint: Checkpoint, output_directory: Path, quantization: str | None = None
) -> None:
    """Write the checkpoint as a CTranslate2 model."""
    from ctranslate2.converters import opennmt_py

    model_opt = checkpoint["opt"]
    vocab = checkpoint["vocab"]
    weights = {name: weight.cpu() for name, weight in checkpoint["model"].items()}
    for name, weight in checkpoint["generator"].items():
        weights[f"generator.{name}"] = weight.cpu()

    # The public converter accepts only a file, which it reads with an unrestricted torch.load.
    spec = opennmt_py._get_model_spec_seq2seq(model_opt, weights, [vocab["src"]], [vocab["tgt"]], 1)
    spec.config.layer_norm_epsilon = getattr(model_opt, "norm_eps", 1e-6)
    spec.validate()
    spec.optimize(quantization)
    output_directory.mkdir(parents=True, exist_ok=True)
    spec.save(str(output_directory))


def build_int8_translator(checkpoint: Checkpoint) -> Any:
    """Return a `ctranslate2.Translator` for the checkpoint, quantized to int8."""
    import ctranslate2

    thread_count = torch.get_num_threads()
    with TemporaryDirectory() as directory:
        export_checkpoint(checkpoint, Path(directory), "int8")
        # Parallel batches use the cores better than parallel matrix multiplications.
        return ctranslate2.Translator(directory, inter_threads=thread_count, intra_threads=1)


class CT2Engine:
    """An `Engine` that decodes with a `ctranslate2.Translator`."""

    def __init__(self, translator: Any, config: DecodingConfig, **option_overrides: Any) -> None:
        """`option_overrides` are keyword arguments of CTranslate2's `translate_batch`."""
        self.translator = translator
        self.config = config
        self.option_overrides = option_overrides
        self.length_penalty = GNMTGlobalScorer.from_opt(config).length_penalty

    def translate(self, examples: list[Example], max_lengths: list[int]) -> list[list[Hypothesis]]:
        async_results: dict[int, Any] = {}
        for indices in create_batches(examples, self.config, max_lengths):
            sources = [examples[index]["src"] for index in indices]
            options = self._build_options(max_lengths[indices[0]])
            batch_results = self.translator.translate_batch(sources, **options)
            async_results.update(zip(indices, batch_results, strict=True))
        return [
            self._rank_hypotheses(async_results[index].result(), max_length)
            for index, max_length in enumerate(max_lengths)
        ]

    def _build_options(self, max_length: int) -> dict[str, Any]:
        options = {
            "asynchronous": True,
            "beam_size": self.config.beam_size,
            # With a length penalty, CTranslate2 stops when enough hypotheses have finished, and
            # can miss a longer one with a higher score. Without one, it waits for the top beam.
            "length_penalty": 0,
            "num_hypotheses": self.config.beam_size,
            "return_scores": True,
            "max_input_length": 0,
            "max_decoding_length": max_length,
            "min_decoding_length": self.config.min_length,
            "disable_unk": self.config.ban_unk_token,
        }
        return options | self.option_overrides

    def _rank_hypotheses(self, result: Any, max_length: int) -> list[Hypothesis]:
        """Return the `n_best` hypotheses under OpenNMT-py's length penalty."""
        hypotheses = []
        for tokens, log_prob in zip(result.hypotheses, result.scores, strict=True):
            # OpenNMT-py counts the start token and, if it was generated, the end token.
            length = 1 + min(len(tokens) + 1, max_length)
            score = log_prob / self.length_penalty(length, self.config.alpha)
            hypotheses.append(Hypothesis(" ".join(tokens), score, len(tokens) >= max_length))
        return sort_by_score(hypotheses)[: self.config.n_best]
