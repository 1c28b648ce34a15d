"""Construction of a translator from checkpoint files and the options of `onmt_translate`."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import load_test_model
from onmt.models.model_saver import load_checkpoint
from onmt.utils.parse import ArgumentParser

from onmt_wr import checkpoints
from onmt_wr.config import checks, support
from onmt_wr.config.frozen import thaw
from onmt_wr.config.translation import DecodingConfig, build_decoding_config
from onmt_wr.datasets.packing import MAX_POSITIONS
from onmt_wr.decoding import ct2
from onmt_wr.decoding.directions import Direction, list_trained_directions, resolve_direction
from onmt_wr.decoding.engine import Engine
from onmt_wr.decoding.fitted import read_fitted_parameters
from onmt_wr.decoding.lengths import (
    DEFAULT_LENGTH_RATIO,
    OPENNMT_MAX_LENGTH,
    OutputLengthLimit,
)
from onmt_wr.decoding.rescoring import Rescorer
from onmt_wr.decoding.scripts import infer_source_scripts
from onmt_wr.decoding.selection import build_pytorch_engine, find_unsupported_search_options
from onmt_wr.decoding.sentences import get_period_rules, infer_max_sentences
from onmt_wr.decoding.translator import TextTranslator
from onmt_wr.errors import UserError, raise_if_errors
from onmt_wr.files import StrPath
from onmt_wr.memory.lookup import TranslationMemory
from onmt_wr.models.selection import choose_network
from onmt_wr.text.sentences import SentenceSplitter
from onmt_wr.transforms import serialization
from onmt_wr.transforms.options import get_transform_options
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.protection.glossary import read_glossary
from onmt_wr.transforms.selection import select_translation_transforms

logger = logging.getLogger("onmt")
_COMMAND_ONLY_OPTIONS = {
    "log_file",
    "log_file_level",
    "model",
    "models",
    "output",
    "profile",
    "report_time",
    "retranslate_fuzzy",
    "segment_report",
    "src",
    "src_encoding",
    "src_format",
    "tgt",
    "tgt_encoding",
    "with_score",
}


class NotATranslationModelError(UserError):
    """The checkpoint holds a language model."""


def load_translator(model: StrPath | Sequence[StrPath], **settings: Any) -> TextTranslator:
    """Load a translator.

    Args:
        model: The path of a checkpoint, or a list of paths for an ensemble.
        settings: Options of `onmt_translate`, such as `beam_size=10` or `gpu=0`.
    """
    raise_if_errors(
        f"{key} is only for the command onmt_translate; remove it from the load_translator call"
        for key in sorted(_COMMAND_ONLY_OPTIONS & settings.keys())
    )
    paths = model if isinstance(model, list | tuple) else [model]
    return build_translator(build_decoding_config(models=[str(path) for path in paths], **settings))


def build_translator(config: DecodingConfig, engine: Engine | None = None) -> TextTranslator:
    """Build a translator for `config.models`. A given `engine` replaces only the decoder."""
    model_opt, vocab = _read_model_metadata(config.models)
    user_settings = config.request.command_settings
    direction = resolve_direction(model_opt, user_settings)
    _check_alignment_support(model_opt, config)

    pipeline = load_pipeline(model_opt, config, dict_to_vocabs(vocab), direction)
    if config.glossary:
        languages = [direction.src_lang or "src", direction.tgt_lang or "tgt"]
        pipeline.set_glossary(read_glossary(config.glossary, languages))
    checks.warn_about_unused_options(
        checks.find_unused_options(
            "translate", user_settings, config, set(pipeline.transform_names)
        )
    )

    if not config.tgt_file_prefix and adds_target_prefix(pipeline):
        config = replace(config, tgt_file_prefix=True)
    if model_opt.self_attn_type == "average":  # the only type that has additional parameters
        config = replace(config, self_attn_type="average")

    translator = TextTranslator(
        engine=engine or _load_engine(model_opt, config),
        pipeline=pipeline,
        length_limit=build_length_limit(model_opt, config),
        config=config,
        splitter=build_sentence_splitter(model_opt, config, pipeline, direction.src_lang),
        source_scripts=infer_source_scripts(vocab["src"], model_opt),
        source_vocabulary=frozenset(vocab["src"]),
        target_language=direction.tgt_lang,
        rescorer=_load_rescorer(config, direction),
        memory=_load_memory(model_opt, config, direction),
    )
    if not config.no_transforms:  # the parameters were fitted on detokenized text
        translator.use_fitted_parameters(read_fitted_parameters(model_opt, direction))
    if config.coverage_weight and translator.coverage_search is None:
        raise UserError(
            f"coverage_weight={config.coverage_weight:g} cannot be applied. It requires a "
            "model_best.pt that was trained with a dev set and has a lexicon, the built-in beam "
            "search with beam_size above 1, and neither reverse_model nor no_transforms"
        )
    if config.memory and not translator.supports_guidance:
        logger.warning(
            "memory gives only exact matches with this decoder. Fuzzy matches require the "
            "built-in beam search, which excludes precision: int8 and the options named above"
        )
    return translator


def load_pipeline(
    model_opt: Namespace,
    config: DecodingConfig,
    vocabs: dict[str, Any],
    direction: Direction | None = None,
) -> Pipeline:
    """Build the transforms stored in the checkpoint, unless the user specifies others."""
    opt = Namespace(**thaw(config.settings), share_vocab=False)
    if config.no_transforms:
        return Pipeline([], opt)
    tokenization = checkpoints.get_extension_metadata(model_opt).get("tokenization")
    if not tokenization or not tokenization["transforms"]:
        return Pipeline(
            select_translation_transforms(opt.transforms, requested=True), opt, vocabs=vocabs
        )

    # These exclude the settings of a training config, which may describe a different run than the
    # one that wrote the checkpoint.
    overrides = config.request.command_settings
    if direction is not None:
        overrides = overrides | direction.to_settings()
    transform_names = select_translation_transforms(overrides.get("transforms", ()), requested=True)
    if not transform_names:
        transform_names = tokenization["transforms"]

    with TemporaryDirectory() as directory:
        stored_options = vars(serialization.deserialize_tokenization(tokenization, Path(directory)))
        default_options = get_transform_options(transform_names, opt)
        user_options = {key: value for key, value in overrides.items() if key in default_options}
        options = default_options | stored_options | user_options
        return Pipeline(transform_names, Namespace(**options), vocabs=vocabs)


def build_length_limit(model_opt: Namespace, config: DecodingConfig) -> OutputLengthLimit:
    """Build the output length limit from the user's options and the checkpoint's length ratio."""
    ratio = config.max_length_ratio
    if ratio is None:
        metadata = checkpoints.get_extension_metadata(model_opt)
        ratio = metadata.get("length_ratio", DEFAULT_LENGTH_RATIO)
    max_length = config.max_length
    if not max_length:
        max_length = MAX_POSITIONS if ratio else OPENNMT_MAX_LENGTH
    return OutputLengthLimit(ratio, min(max_length, MAX_POSITIONS - 1), config.min_length)


def adds_target_prefix(pipeline: Pipeline) -> bool:
    """Return whether the transforms add a target prefix, such as a language token."""
    probe_example = {"src": ["."], "tgt": None}
    return any(example["tgt"] for example in pipeline.transform_examples([probe_example]))


def build_sentence_splitter(
    model_opt: Namespace, config: DecodingConfig, pipeline: Pipeline, language: str | None
) -> SentenceSplitter:
    """Build the sentence splitter for source text in `language`."""
    if config.n_src_feats:  # a boundary could separate a word from its features
        max_sentences = 0
    elif config.max_sentences is not None:
        max_sentences = config.max_sentences
    elif pipeline.transform_names:
        max_sentences = infer_max_sentences(model_opt)
    else:  # the input is already tokenized, and is passed on unchanged
        max_sentences = 0
    return SentenceSplitter(language, max_sentences, get_period_rules(model_opt, language))


def _read_model_metadata(paths: Sequence[str]) -> tuple[Namespace, dict[str, Any]]:
    """Return the model options and vocabulary of the first checkpoint, and validate the others."""
    first_path, *other_paths = paths
    checkpoint = checkpoints.load_checkpoint(first_path, memory_map=True)
    model_opt = ArgumentParser.ckpt_model_opts(checkpoint["opt"])
    if model_opt.model_task != "seq2seq":
        raise NotATranslationModelError(
            f"{first_path} is a language model (model_task={model_opt.model_task}); "
            "use a checkpoint with model_task=seq2seq"
        )
    for path in other_paths:
        if checkpoints.load_checkpoint(path, memory_map=True)["vocab"] != checkpoint["vocab"]:
            raise UserError(
                f"an ensemble needs one vocabulary, but the vocabularies of {first_path} and "
                f"{path} differ"
            )
    return model_opt, checkpoint["vocab"]


def _check_alignment_support(model_opt: Namespace, config: DecodingConfig) -> None:
    if not config.report_align:
        return
    layer_count = model_opt.dec_layers
    layer_index = model_opt.alignment_layer
    if model_opt.decoder_type != "transformer" or not -layer_count <= layer_index < layer_count:
        raise UserError(
            "report_align requires a Transformer decoder in which alignment_layer is a valid "
            f"layer index; the checkpoint has decoder_type={model_opt.decoder_type}, "
            f"dec_layers={layer_count} and alignment_layer={layer_index}"
        )


def _format_precision_error(setting: str) -> str:
    return (
        f"{setting} is not supported for this model and these options: "
        "int8 is for plain Transformers on a CPU, and bf16 is for "
        "the models and options that the built-in beam search supports"
    )


def _load_engine(model_opt: Namespace, config: DecodingConfig) -> Engine:
    if config.reverse_model:  # rescoring ranks the whole beam
        config = replace(config, n_best=config.beam_size)
    if config.precision == "int8":
        return _load_int8_engine(model_opt, config)
    return _load_pytorch_engine(config)


def _load_int8_engine(model_opt: Namespace, config: DecodingConfig) -> Engine:
    if (
        len(config.models) > 1
        or support.find_unsupported_options(config.settings, support.CTRANSLATE2_SEARCH)
        or ct2.find_unsupported_model_options(model_opt)
    ):
        raise UserError(_format_precision_error("precision: int8"))
    logger.info("Decoding with CTranslate2")
    return ct2.CT2Engine(ct2.build_int8_translator(load_checkpoint(config.models[0])), config)


def _load_pytorch_engine(config: DecodingConfig) -> Engine:
    models = []
    model_opts = []
    for path in config.models:
        # All members of an ensemble have the same vocabularies.
        vocabs, model, model_opt = load_test_model(config.to_namespace(), config.gpu, path)
        models.append(model)
        model_opts.append(model_opt)

    unsupported_options = find_unsupported_search_options(model_opts, config)
    if unsupported_options:
        invalid_settings = support.find_unsupported_options(config.settings, support.OPENNMT_SEARCH)
        raise_if_errors(map(_format_precision_error, invalid_settings))
        logger.info("Decoding with OpenNMT-py's decoder, due to %s", "; ".join(unsupported_options))
    return build_pytorch_engine(models, vocabs, model_opts, config)


def _load_memory(
    model_opt: Namespace, config: DecodingConfig, direction: Direction
) -> TranslationMemory | None:
    if not config.memory:
        return None
    languages = (direction.src_lang or "src", direction.tgt_lang or "tgt")
    directions = list_trained_directions(model_opt)
    other_directions = [
        (src_lang, tgt_lang)
        for src_lang, tgt_lang in directions
        if len(directions) > 1 and src_lang and tgt_lang and (src_lang, tgt_lang) != languages
    ]
    return TranslationMemory.from_paths(config.memory, languages, other_directions)


def _load_rescorer(config: DecodingConfig, direction: Direction) -> Rescorer | None:
    path = config.reverse_model
    if not path:
        return None
    reverse_config = build_decoding_config(models=[path], gpu=config.gpu)
    vocabs, model, model_opt = load_test_model(reverse_config.to_namespace(), config.gpu)
    raise_if_errors(
        f"reverse_model {path} has {option}, which rescoring does not support"
        for option in support.find_unsupported_options(model_opt, support.BEAM_SEARCH_MODELS)
    )
    try:
        reverse_languages = direction.reverse_languages().to_settings()
        reverse_direction = resolve_direction(model_opt, reverse_languages)
        pipeline = load_pipeline(model_opt, reverse_config, vocabs, reverse_direction)
    except UserError as error:
        raise UserError(
            f"reverse_model {path} must translate in the reverse direction: {error}"
        ) from None

    network_class, _ = choose_network(model_opt, True)
    return Rescorer(
        network=network_class(model, torch.float32),
        vocabs=vocabs,
        pipeline=pipeline,
        weight=config.reverse_weight,
        normalize_by_length=config.length_penalty != "none",
    )
