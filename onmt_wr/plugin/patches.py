"""Every patch that onmt_wr applies to OpenNMT-py.

`install` runs in the middle of `import onmt`, so each patch is a post-import hook that receives
the module to patch.
"""

import atexit
import gc
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any

import torch
from wrapt import register_post_import_hook

from onmt_wr import checkpoints
from onmt_wr.kernels.hardware import limit_threads_to_quota

SUPPORTED_VERSION = "3.5.1"
# Importing these modules of `onmt_wr.transforms` registers their transforms with OpenNMT-py.
_TRANSFORM_MODULES = (
    "casing",
    "chinese",
    "lossless",
    "moses",
    "protection.transform",
    "tags",
    "wr",
)
# For each command module of OpenNMT-py, the functions that are replaced. Each replacement is in
# the module of the same name in `onmt_wr.commands`, without any leading underscore.
_REPLACED_FUNCTIONS = {
    "onmt.bin.train": ("main", "train", "_get_parser"),
    "onmt.bin.translate": ("main", "translate", "_get_parser"),
    "onmt.bin.build_vocab": ("main", "build_vocab_main", "_get_parser"),
    "onmt.bin.average_models": ("main", "average_models"),
    "onmt.bin.release_model": ("main",),
    "onmt.bin.server": ("main", "start", "_get_parser"),
}


def _replace_command_functions(module: Any) -> None:
    """Replace a command's functions, and keep each original as `original_<name>`.

    The console script itself cannot be replaced: installers overwrite ours with OpenNMT-py's.
    """
    command_name = module.__name__.removeprefix("onmt.bin.")
    replacement_module = import_module(f"onmt_wr.commands.{command_name}")
    for function_name in _REPLACED_FUNCTIONS[module.__name__]:
        replacement = getattr(replacement_module, function_name.removeprefix("_"))
        setattr(module, f"original_{function_name}", getattr(module, function_name))
        setattr(module, function_name, replacement)
    module.main = _wrap_with_gc_freeze(module.main)


def _wrap_with_gc_freeze(main: Callable[[], None]) -> Callable[[], None]:
    """Wrap `main` so that the garbage collector skips the objects that the imports created."""

    def run_command() -> None:
        gc.freeze()
        atexit.register(_configure_gc_for_exit)
        main()

    return run_command


def _configure_gc_for_exit() -> None:
    """Skip the final garbage collection, unless Triton is loaded.

    torch's optimisers import Triton, which prints every object that is not collected at exit.
    """
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def _redirect_module_execution(_package: Any) -> None:
    """Make `python -m onmt.bin.train` run the patched module, and not a new, unpatched copy."""
    # sys.argv[0] is "-m" only while Python imports the packages that contain the module.
    if sys.argv[:1] != ["-m"]:
        return
    module_name = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    if module_name in _REPLACED_FUNCTIONS:
        sys.argv[0] = module_name
        sys.exit(import_module(module_name).main())


class _SafeCheckpointTorchProxy:
    """A proxy for the `torch` module whose `load` and `save` use `onmt_wr.checkpoints`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def load(self, path: str, map_location: object = None) -> checkpoints.Checkpoint:
        checkpoint = checkpoints.load_checkpoint(path)
        if getattr(checkpoint["opt"], "copy_attn", False) and checkpoint.get("generator"):
            # OpenNMT-py looks for a copy generator's weights only in the model's state dict.
            for name in list(checkpoint["generator"]):
                checkpoint["model"][f"generator.{name}"] = checkpoint["generator"].pop(name)
        return checkpoint

    def save(self, checkpoint: checkpoints.Checkpoint, path: str) -> None:
        checkpoints.save_checkpoint(checkpoint, path)


def _patch_checkpoint_io(module: Any) -> None:
    """Load and save safely: `torch.load` rejects these files, and `torch.save` is not atomic."""
    module.torch = _SafeCheckpointTorchProxy()


def _patch_vocabulary_reader(module: Any) -> None:
    """Use our vocabulary reader.

    OpenNMT-py's drops an unterminated last line, keeps carriage returns, and fails on spaces and
    on SentencePiece's scores.
    """

    def read_vocab_file(path: str, min_count: int) -> list[str]:
        from onmt_wr.datasets.vocabulary import read_vocabulary

        return read_vocabulary(path, min_count)

    module._read_vocab_file = read_vocab_file


def _patch_bleu_tokenization(module: Any) -> None:
    """Tokenise validation BLEU for the target language; spaces do not separate Chinese words."""

    def compute_score(scorer: Any, predictions: list[str], references: list[str]) -> float:
        from onmt_wr.evaluation.metrics import build_metric

        target_language = getattr(scorer.opts, "tgt_lang", None)
        metric = build_metric("BLEU", [references], target_language)
        return metric.corpus_score(predictions, None).score

    module.BleuScorer.compute_score = compute_score


def _patch_validation_loss(module: Any) -> None:
    """Exclude label smoothing from the validation perplexity."""
    original_from_opts = module.LossCompute.from_opts

    def from_opts(opt: Namespace, model: Any, vocab: Any, train: bool = True) -> Any:
        if not train:
            opt = Namespace(**vars(opt))
            opt.label_smoothing = 0
        return original_from_opts(opt, model, vocab, train)

    module.LossCompute.from_opts = staticmethod(from_opts)


def _patch_max_length_ratio(module: Any) -> None:
    """Raise the default of 1.25, which truncates translations in validation and in the server."""
    original_translate_opts = module.translate_opts

    def translate_opts(parser: Any) -> None:
        original_translate_opts(parser)
        parser.set_defaults(max_length_ratio=4)

    module.translate_opts = translate_opts


def _patch_transform_reversal(module: Any) -> None:
    """Undo transforms last to first. OpenNMT-py goes first to last, which corrupts the text."""

    def apply_reverse(pipe: Any, translated: Any) -> Any:
        is_sentence_list = False  # docify splits a document into a list of sentences
        for transform in reversed(pipe.transforms):
            if is_sentence_list:
                translated = [transform.apply_reverse(sentence) for sentence in translated]
            else:
                translated = transform.apply_reverse(translated)
            is_sentence_list = isinstance(translated, list)
        return translated

    module.TransformPipe.apply_reverse = apply_reverse


def _patch_attention_layout(module: Any) -> None:
    """Transpose an RNN decoder's attention from [1, batch, source] to [batch, 1, source].

    OpenNMT-py's searches expect the batch dimension first. Without this patch, `replace_unk`,
    `attn_debug` and the coverage penalties crash.
    """
    original_decode = module.Inference._decode_and_generate

    def decode_and_generate(translator: Any, decoder_input: Any, *args: Any, **kwargs: Any) -> Any:
        log_probs, attention = original_decode(translator, decoder_input, *args, **kwargs)
        batch_size = len(decoder_input)
        if attention is not None and attention.shape[:-1] == (1, batch_size):
            attention = attention.transpose(0, 1)
        return log_probs, attention

    module.Inference._decode_and_generate = decode_and_generate


def _patch_skip_init(module: Any) -> None:
    """Avoid the meta device in `skip_init`, as its first use imports modules for over a second."""

    def skip_init(layer_class: Any, *args: Any, **kwargs: Any) -> Any:
        layer = layer_class.__new__(layer_class)
        layer.reset_parameters = lambda: None
        layer.__init__(*args, **kwargs)
        del layer.reset_parameters
        return layer

    module.skip_init = skip_init


def _patch_clean_transform(module: Any) -> None:
    """Report a missing fastText before the transform downloads its language identifier."""
    original_warm_up = module.CleanTransform.warm_up

    def warm_up(transform: Any, vocabs: Any = None) -> None:
        _ = module.fasttext.load_model  # triggers the import; see optional_imports.py
        original_warm_up(transform, vocabs)

    module.CleanTransform.warm_up = warm_up


_PATCH_BY_MODULE = {
    "onmt.bin": _redirect_module_execution,
    "onmt.inputters.inputter": _patch_vocabulary_reader,
    "onmt.model_builder": _patch_skip_init,
    "onmt.models.model_saver": _patch_checkpoint_io,
    "onmt.modules.embeddings": _patch_skip_init,
    "onmt.modules.multi_headed_attn": _patch_skip_init,
    "onmt.modules.position_ffn": _patch_skip_init,
    "onmt.opts": _patch_max_length_ratio,
    "onmt.scorers.bleu": _patch_bleu_tokenization,
    "onmt.transforms.clean": _patch_clean_transform,
    "onmt.transforms.transform": _patch_transform_reversal,
    "onmt.translate.translator": _patch_attention_layout,
    "onmt.utils.loss": _patch_validation_loss,
}


def _ignore_upstream_warnings() -> None:
    """Ignore torch's warnings about OpenNMT-py's code, which a user cannot act on."""
    warnings.filterwarnings("ignore", r"`torch\.cuda\.amp\.", FutureWarning)
    warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly", UserWarning)
    warnings.filterwarnings("ignore", "dropout option adds dropout after all but last", UserWarning)


def install() -> None:
    """Register our transforms, and schedule each patch for when its module has been imported."""
    installed_version = version("OpenNMT-py")
    if installed_version != SUPPORTED_VERSION:
        sys.exit(
            f"error: onmt_wr works with OpenNMT-py {SUPPORTED_VERSION}, and {installed_version} is "
            f"installed. Run `{sys.executable} -m pip install --no-deps "
            f"OpenNMT-py=={SUPPORTED_VERSION}`, or uninstall onmt_wr"
        )
    _ignore_upstream_warnings()
    limit_threads_to_quota()
    for module_name in _TRANSFORM_MODULES:
        import_module(f"onmt_wr.transforms.{module_name}")
    for module_name in _REPLACED_FUNCTIONS:
        register_post_import_hook(_replace_command_functions, module_name)
    for module_name, apply_patch in _PATCH_BY_MODULE.items():
        register_post_import_hook(apply_patch, module_name)
