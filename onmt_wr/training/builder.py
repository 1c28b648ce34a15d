"""Building a `Trainer` from a run's configuration."""

import logging
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from onmt.model_builder import build_model
from onmt.models.model_saver import load_checkpoint
from onmt.modules.embeddings import prepare_pretrained_embeddings

from onmt_wr.checkpoints import Checkpoint, get_extension_metadata
from onmt_wr.config import adapter
from onmt_wr.config.corpora import StrategyConfig
from onmt_wr.config.schema import SIDES
from onmt_wr.datasets.batching import BatchStream
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.datasets.corrections import ReviewedCorpus
from onmt_wr.datasets.examples import Examples
from onmt_wr.datasets.leaks import compute_held_out_digests
from onmt_wr.datasets.training_corpus import TrainingCorpus
from onmt_wr.datasets.training_text import load_training_corpora
from onmt_wr.decoding.fitted import inherit_fitted_parameters
from onmt_wr.decoding.lengths import fit_length_ratio
from onmt_wr.decoding.sentences import compute_sentence_count_histogram
from onmt_wr.errors import UserError
from onmt_wr.kernels.hardware import configure_memory_allocator, select_compute_dtype
from onmt_wr.models.base import Network
from onmt_wr.models.selection import choose_network
from onmt_wr.regularize.sampling import NO_STRATEGY
from onmt_wr.runs import namespaces
from onmt_wr.runs.run_config import RunConfig
from onmt_wr.text.abbreviations import learn_period_rules
from onmt_wr.text.languages import get_base_language
from onmt_wr.training.corrections import UpdateJudge, weight_corrections
from onmt_wr.training.distributed import ProcessGroup
from onmt_wr.training.embedding_init import initialize_from_text
from onmt_wr.training.objective import Objective
from onmt_wr.training.optimizer import Optimizer
from onmt_wr.training.sampled_softmax import SoftmaxSampler
from onmt_wr.training.starting_model import save_starting_model
from onmt_wr.training.step import TrainingStep
from onmt_wr.training.trainer import Trainer
from onmt_wr.training.validation import Validator
from onmt_wr.training.vocabularies import (
    build_vocabularies,
    collect_special_tokens,
    prepare_learned_files,
)
from onmt_wr.training.word_regularization import WordRegularizer, build_words_by_side
from onmt_wr.transforms import serialization
from onmt_wr.transforms.pipeline import Pipeline
from onmt_wr.transforms.selection import select_translation_transforms

logger = logging.getLogger("onmt")

_SOURCE_SAMPLE_SIZE = 2_000
_PERIOD_RULE_SAMPLE_SIZE = 10_000  # lines of each corpus
_MAX_SAMPLE_STRIDE = 50  # so that only the start of a very large corpus is read


def build_trainer(config: RunConfig, processes: ProcessGroup) -> Trainer:
    """Prepare the data, the model and the optimizer, and restore the start checkpoint if any."""
    configure_memory_allocator()
    corpora = load_training_corpora(config)
    if processes.is_main:
        save_starting_model(config)
    weight_corrections(corpora, config, processes.device)
    strategies = list(dict.fromkeys(item.strategy for item in config.corpora if item.strategy))
    checkpoint = None
    pretrained_token_counts = dict.fromkeys(SIDES, 0)
    if config.start.checkpoint:
        checkpoint = load_checkpoint(str(config.start.checkpoint.path))
        # Counted here because `build_vocabularies` appends new tokens to the checkpoint.
        pretrained_token_counts = {side: len(checkpoint["vocab"][side]) for side in SIDES}

    with processes.run_main_process_first():  # the others read the files that it writes
        prepare_learned_files(config, corpora)
        model_opt = build_model_options(config)
        vocabs = build_vocabularies(config, model_opt, corpora, checkpoint)
        if checkpoint is None:
            prepare_pretrained_embeddings(model_opt, vocabs)
        tokenized_corpora = [
            TrainingCorpus(corpus, vocabs, _get_strategy_index(corpus, strategies))
            for corpus in corpora
        ]
    examples_by_corpus = [corpus.base_examples for corpus in tokenized_corpora]
    _store_corpus_statistics(config, model_opt, corpora, examples_by_corpus, vocabs)
    if config.has_corrections and checkpoint is not None:
        # The corrections were split into segments as the starting model splits its input.
        inherited_counts = get_extension_metadata(checkpoint["opt"]).get("sentence_counts")
        model_opt.onmt_wr["sentence_counts"] = inherited_counts
    model_opt.onmt_wr["held_out_digests"] = compute_held_out_digests(config, corpora)
    model_opt.onmt_wr["period_rules"] = _learn_period_rules_by_language(corpora, checkpoint)

    if checkpoint is not None and not config.is_transfer:
        inherit_fitted_parameters(model_opt, checkpoint["opt"])

    network = _build_network(config, model_opt, vocabs, checkpoint, processes.device)
    has_untrained_embeddings = config.start.mode == "new" or config.is_transfer
    if config.initialization.init_from_text and has_untrained_embeddings:
        initialize_from_text(network.model, tokenized_corpora, model_opt, pretrained_token_counts)
    objective = _build_objective(config, model_opt, network, vocabs, strategies)
    optimizer = Optimizer(objective, config.optimizer, model_opt.hidden_size)
    stream = BatchStream(tokenized_corpora, config.batches, config.initialization.seed)
    train_step = TrainingStep(config, vocabs, objective, optimizer, stream, processes)

    validator = None
    if config.dev_sets:
        dev_corpora = [Corpus(dev_config, config.cache_dir) for dev_config in config.dev_sets]
        validator = Validator(dev_corpora, network, vocabs, config, model_opt, corpora)
    update_judge = None
    if config.has_corrections:
        reviewed_corpora = [corpus for corpus in corpora if isinstance(corpus, ReviewedCorpus)]
        update_judge = UpdateJudge(config, reviewed_corpora, validator, processes.device)
    trainer = Trainer(config, train_step, model_opt, validator, update_judge)
    if checkpoint is not None:
        trainer.restore_state(checkpoint)
    return trainer


def build_model_options(config: RunConfig) -> Namespace:
    """Return the options that checkpoints store, including the tokenization for translation.

    Text to translate is assumed to be like the first dev set, so it gets the same transforms.
    """
    if config.dev_sets and config.dev_sets[0].transforms:
        reference_corpus = config.dev_sets[0]
    else:
        reference_corpus = config.corpora[0]
    transform_options = adapter.build_transform_namespace(reference_corpus)
    tokenization = serialization.serialize_tokenization(
        reference_corpus.transforms, transform_options
    )
    return namespaces.build_checkpoint_namespace(config, tokenization=tokenization)


def _get_strategy_index(corpus: Corpus, strategies: list[StrategyConfig]) -> int:
    strategy = corpus.config.strategy
    return strategies.index(strategy) if strategy else NO_STRATEGY


def _store_corpus_statistics(
    config: RunConfig,
    model_opt: Namespace,
    corpora: Sequence[Corpus],
    examples_by_corpus: Sequence[Examples],
    vocabs: dict[str, Any],
) -> None:
    """Add to the checkpoint's metadata what decoding and word regularization need of the data."""
    lengths = np.concatenate([examples.lengths for examples in examples_by_corpus])
    src_lengths = lengths[:, 0]
    label_lengths = lengths[:, 1] - 1  # without the start token
    metadata = model_opt.onmt_wr
    metadata["length_ratio"] = fit_length_ratio(src_lengths, label_lengths)
    metadata["spared"] = _collect_unperturbed_tokens(config, corpora)
    metadata["counts"] = _count_token_ids(examples_by_corpus, vocabs)
    metadata["sentence_counts"] = _count_source_sentences(corpora, len(lengths), model_opt.src_lang)


def _collect_unperturbed_tokens(config: RunConfig, corpora: Sequence[Corpus]) -> list[str]:
    """Return the tokens that word regularization must not select.

    These are `wr_spare`, the transforms' special tokens, and the tokens of prefixes and suffixes.
    """
    tokens = set(config.regularization.wr_spare)
    for special_tokens in collect_special_tokens(corpora).values():
        tokens.update(special_tokens)
    for corpus in corpora:
        if "prefix" in corpus.transforms or "suffix" in corpus.transforms:
            # For an empty pair, the pipeline returns only the tokenized prefixes and suffixes.
            pipeline = Pipeline(select_translation_transforms(corpus.transforms), corpus.opt)
            for src_tokens, tgt_tokens in pipeline.transform_pairs([("", "")]):
                tokens.update(src_tokens, tgt_tokens)
    return sorted(tokens)


def _count_token_ids(
    examples_by_corpus: Sequence[Examples], vocabs: dict[str, Any]
) -> dict[str, list[int]]:
    """Return, for each side, the number of occurrences of each token id."""
    counts_by_side = {}
    for side in SIDES:
        counts = np.zeros(len(vocabs[side]), np.int64)
        for examples in examples_by_corpus:
            token_ids, _ = examples.get_side(side)
            counts += np.bincount(token_ids, minlength=len(counts))
        counts_by_side[side] = counts.tolist()
    return counts_by_side


def _count_source_sentences(
    corpora: Sequence[Corpus], pair_count: int, language: str | None
) -> list[int]:
    """Return the sentence count histogram of evenly spaced lines of the `pair_count` sources."""
    stride = min(pair_count // _SOURCE_SAMPLE_SIZE + 1, _MAX_SAMPLE_STRIDE)
    sources = _sample_source_lines(corpora, _SOURCE_SAMPLE_SIZE, stride)
    return corpora[0].cache.get_json(
        ["sentence_counts", [corpus.digest for corpus in corpora], stride, language],
        lambda: compute_sentence_count_histogram(sources, language),
    )


def _sample_source_lines(corpora: Sequence[Corpus], max_count: int, stride: int) -> Iterator[str]:
    for corpus in corpora:
        for src, _ in corpus.get_pair_file().sample_pairs(max_count, stride):
            yield src


def _learn_period_rules(corpora: Sequence[Corpus], language: str) -> dict[str, bool]:
    sources = _sample_source_lines(corpora, _PERIOD_RULE_SAMPLE_SIZE, stride=1)
    return corpora[0].cache.get_json(
        ["period_rules", [corpus.digest for corpus in corpora], language],
        lambda: learn_period_rules(sources, language),
    )


def _learn_period_rules_by_language(
    corpora: Sequence[Corpus], checkpoint: Checkpoint | None
) -> dict[str, dict[str, bool]]:
    """Return the period rules of `checkpoint`, updated with those of each source language."""
    corpora_by_language: dict[str, list[Corpus]] = defaultdict(list)
    for corpus in corpora:
        corpora_by_language[get_base_language(corpus.config.options["src_lang"])].append(corpus)

    rules_by_language = {}
    if checkpoint is not None:
        metadata = get_extension_metadata(checkpoint["opt"])
        rules_by_language.update(metadata.get("period_rules", {}))
    for language, language_corpora in corpora_by_language.items():
        inherited_rules = rules_by_language.get(language, {})
        rules_by_language[language] = inherited_rules | _learn_period_rules(
            language_corpora, language
        )
    return rules_by_language


def _build_network(
    config: RunConfig,
    model_opt: Namespace,
    vocabs: dict[str, Any],
    checkpoint: Checkpoint | None,
    device: torch.device,
) -> Network:
    """Build OpenNMT-py's model, and wrap it in the fastest forward pass that supports it."""
    torch.manual_seed(config.initialization.seed)
    logger.disabled = not config.log.verbose  # `build_model` logs every module
    try:
        model = build_model(model_opt, model_opt, vocabs, checkpoint, device.index or 0)
    except (AssertionError, ValueError) as error:
        raise UserError(f"cannot build the model: {str(error)[:200]}") from None
    finally:
        logger.disabled = False

    dtype = select_compute_dtype(config.devices.model_dtype, device)
    dtype_name = str(dtype).removeprefix("torch.")
    network_class, fallback_reasons = choose_network(model_opt, not config.devices.no_fast_path)
    if fallback_reasons:
        logger.info(
            "The encoder and decoder run on OpenNMT-py's own modules, in %s on %s, due to %s",
            dtype_name,
            device,
            "; ".join(fallback_reasons),
        )
    else:
        logger.info("Fast path: %s in %s on %s", network_class.__name__, dtype_name, device)
    parameter_count = sum(model.count_parameters(log=None))
    logger.info(
        f"{parameter_count:,} parameters; "
        f"vocabularies of {len(vocabs['src']):,} and {len(vocabs['tgt']):,}"
    )
    return network_class(model, dtype)


def _build_objective(
    config: RunConfig,
    model_opt: Namespace,
    network: Network,
    vocabs: dict[str, Any],
    strategies: Sequence[StrategyConfig],
) -> Objective:
    regularization = config.regularization
    regularizer = None
    if strategies:
        metadata = model_opt.onmt_wr
        words_by_side = build_words_by_side(
            network.model, vocabs, metadata["spared"], metadata["counts"]
        )
        regularizer = WordRegularizer(
            strategies, regularization.wr_discriminator, words_by_side, model_opt.dec_hid_size
        )
    softmax_sampler = None
    if regularization.sampled_softmax and not config.devices.gpu_ranks:
        label_counts = model_opt.onmt_wr["counts"]["tgt"]
        softmax_sampler = SoftmaxSampler(label_counts, regularization.sampled_softmax)
    return Objective(
        network,
        regularization.label_smoothing,
        regularizer,
        regularization.consistency,
        softmax_sampler,
    )
