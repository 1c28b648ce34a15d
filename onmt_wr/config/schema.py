"""Every option that onmt_wr adds, reads or restricts, grouped by the component that uses it.

An option with a help text is defined here. The others belong to OpenNMT-py, and keep its help text
and type.
"""

from dataclasses import dataclass, fields
from typing import Any

from onmt_wr.config.rules import (
    BELOW_ONE,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Condition,
    Effect,
    Rule,
    all_of,
    any_of,
    has_value,
    is_enabled,
    option,
)

SIDES = ("src", "tgt")
METRICS = ("BLEU", "chrF", "TER")
CRITERIA = ("ppl", "accuracy", *METRICS)
LANGUAGE_OPTIONS = ("src_lang", "tgt_lang")
SUBWORD_SIZES = ("learn_subwords_size", "src_subword_size", "tgt_subword_size")
DEFAULT_SUBWORDS_SIZE = 32_000
ADDED_SCHEDULES = ("inverse_sqrt", "linear")
WARMUP_SCHEDULES = ("noam", "noamwd", "rsqrt", *ADDED_SCHEDULES)

_HAS_DEV_SET = Condition("a dev set", lambda run: run.dev_sets)
HAS_WR_STRATEGY = Condition(
    "a strategy such as wr_sum", lambda run: any(corpus.strategy for corpus in run.corpora)
)
_LEARNS_SUBWORDS = Condition("a subword model to learn", lambda run: run.learns_subwords)
_IS_NEW_MODEL = Condition(
    "a new model, with no train_from", lambda run: not run.settings["train_from"]
)
_IS_UPDATE = Condition(
    "train_from, with a model of the same language pair",
    lambda run: run.settings["train_from"] and not (run.is_transfer or run.opennmt_loop_reasons),
)
_IS_DISTRIBUTED = Condition("world_size above 1", lambda run: run.settings["world_size"] > 1)
_USES_OPENNMT_LOOP = Condition(
    "OpenNMT-py's own training loop", lambda run: run.opennmt_loop_reasons
)
_REMOVED_FEATURE = Condition("a feature that OpenNMT-py 3.5.1 no longer has", lambda _: False)
_MUON = has_value("optim", "muon")
_ADAM = Condition("an Adam optimizer", lambda run: "adam" in run.settings["optim"])
_STEP_DECAY = has_value("decay_method", "none", "noamwd")
_TRANSFORMER = any_of(
    has_value("encoder_type", "transformer"),
    has_value("decoder_type", "transformer", "transformer_lm"),
)
_RNN_DECODER = has_value("decoder_type", "rnn")
_RNN_ENCODER = has_value("encoder_type", "rnn", "brnn", "ggnn")
_PRETRAINED_EMBEDDINGS = any_of(
    is_enabled("both_embeddings"), is_enabled("src_embeddings"), is_enabled("tgt_embeddings")
)
_SEPARATE_VOCABULARIES = has_value("share_vocab", False)


def _require_separate_vocabularies(name: str) -> Condition:
    """A shared vocabulary uses `src_NAME`, so a different `tgt_NAME` would be ignored."""
    return Condition(
        _SEPARATE_VOCABULARIES.description,
        lambda run: (
            _SEPARATE_VOCABULARIES.is_met(run)
            or run.settings[f"src_{name}"] == run.settings[f"tgt_{name}"]
        ),
    )


def _require_unset(key: str) -> Condition:
    return Condition(f"{key} to be unset", lambda run: run.settings[key] <= 0)


@dataclass(frozen=True)
class InputConfig:
    """Options of every command that reads text."""

    src_encoding: str = option(
        "Encoding of the source text.", "utf-8", effect=Effect.CONTENT, per_corpus=True
    )
    tgt_encoding: str = option(
        "Encoding of the target text.", "utf-8", effect=Effect.CONTENT, per_corpus=True
    )
    user_modules: tuple[str, ...] = option(
        "Python files that register custom strategies or transforms.", [], effect=Effect.CONTENT
    )


@dataclass(frozen=True)
class DataConfig:
    # Corpora are compared by their text and their per-corpus settings, so their paths may change.
    corpus: tuple[str, ...] = option(
        "A directory with train.LANG and dev.LANG files, instead of `data`. "
        "Several directories give one multilingual model.",
        [],
        effect=Effect.CONTENT,
    )
    both_directions: bool = option(
        "Also train on the reverse direction of each `corpus`.",
        False,
        requires=is_enabled("corpus"),
    )
    sampling_temperature: float = option(
        "Sampling temperature for several corpora: 1 is proportional to size, and higher values "
        "upsample the small corpora.",
        2.0,
        range=POSITIVE,
        requires=Condition(
            "several directories in `corpus`", lambda run: len(run.settings["corpus"]) > 1
        ),
    )
    data: object = option(default={}, effect=Effect.CONTENT)
    transforms: tuple[str, ...] = option(effect=Effect.CONTENT, per_corpus=True)
    train_transforms: tuple[str, ...] = option(
        "Transforms appended to every training corpus.", [], effect=Effect.CONTENT
    )
    test_files: tuple[str, ...] = option(
        "More test sets, as UTF-8 files, to check the training corpora against.",
        [],
        effect=Effect.CONTENT,
    )
    respell: bool = option(
        "No longer has an effect. It is accepted because stored runs have it.",
        False,
        requires=is_enabled("respell_orthography"),
        requires_native_loop=True,
    )
    respell_orthography: bool = option(
        "Convert the letters and the punctuation of the training text to those of the dev set, "
        "where the two clearly differ. The targets keep their accents.",
        False,
        requires=_HAS_DEV_SET,
        requires_native_loop=True,
    )
    skip_empty_level: str = option(effect=Effect.NONE)
    cache_dir: str = option(
        "Directory for tokenised text. The default is `cache` in the directory of save_model.",
        None,
        effect=Effect.NONE,
    )


@dataclass(frozen=True)
class StagesConfig:
    """Options that determine the stage graph. They are removed from each stage's settings."""

    extra_corpora: tuple[str, ...] = option(
        "Directories of additional parallel text, each with the source or the target language.",
        [],
        effect=Effect.RESULT,
    )
    monolingual: tuple[str, ...] = option(
        "Files of text in the source or the target language, named like news.zh.",
        [],
        effect=Effect.RESULT,
    )
    pivot_model: str | None = option(
        "The model that translates the third language of extra_corpora: a checkpoint, a Hugging "
        "Face model, or `google`. By default, the run trains one.",
        None,
        effect=Effect.RESULT,
    )
    teacher_model: str | None = option(
        "A checkpoint, a Hugging Face model, or `google`, whose translations of the source text "
        "are added to the training data.",
        None,
        effect=Effect.RESULT,
    )
    distill: bool = option(
        "Use the remaining time_budget to train an ensemble and distil it into one model.",
        False,
        effect=Effect.RESULT,
    )
    stages: object = option(
        "Named training and translation stages that produce one model.",
        {},
        effect=Effect.RESULT,
    )


STAGE_OPTIONS = tuple(field.name for field in fields(StagesConfig))


@dataclass(frozen=True)
class VocabularyConfig:
    src_vocab: str | None = option()
    tgt_vocab: str | None = option(requires=_SEPARATE_VOCABULARIES)
    share_vocab: bool = option()
    learn_subwords_size: int | None = option(
        "Size of a learned subword model. The default is 32,000.",
        None,
        range=POSITIVE,
        accepts_auto=True,
        requires=_LEARNS_SUBWORDS,
    )
    src_subword_size: int | None = option(
        "Overrides learn_subwords_size for the source.",
        None,
        range=POSITIVE,
        requires=_LEARNS_SUBWORDS,
    )
    tgt_subword_size: int | None = option(
        "Overrides learn_subwords_size for the target.",
        None,
        range=POSITIVE,
        requires=all_of(_LEARNS_SUBWORDS, _SEPARATE_VOCABULARIES),
    )
    overwrite: bool = option(effect=Effect.NONE)
    save_model: str = option(
        "Path prefix of every file that the run writes.", "model", effect=Effect.NONE
    )
    run_folder: str | None = option(
        "Directory of the run, if save_model is not set. If it contains a run on another corpus, "
        "a sibling directory is used.",
        None,
        effect=Effect.NONE,
    )


@dataclass(frozen=True)
class StartConfig:
    seed: int = option()
    train_from: str = option()
    reset_optim: str = option(requires=is_enabled("train_from"))
    override_opts: bool = option(requires=is_enabled("train_from"))
    update_vocab: bool = option()
    init_from_text: bool = option(
        "Initialise new embeddings from co-occurrence counts of the training text.",
        False,
        requires=Condition(
            "a new model or a new language pair",
            lambda run: not run.settings["train_from"] or run.is_transfer,
        ),
        requires_native_loop=True,
    )
    replay: float = option(
        "When fine-tuning, the sampling weight of the original training text relative to the new.",
        3.0,
        range=NON_NEGATIVE,
        requires=_IS_UPDATE,
    )
    replay_corpus: str | None = option(
        "Directory of the original training text, if it is not at the path in the checkpoint.",
        None,
        requires=all_of(_IS_UPDATE, is_enabled("replay")),
        requires_native_loop=True,
    )


@dataclass(frozen=True)
class BatchConfig:
    batch_size: int = option(range=POSITIVE, accepts_auto=True)
    batch_type: str = option()
    batch_size_multiple: int = option(range=POSITIVE)
    bucket_size: int = option(range=POSITIVE)
    accum_count: tuple[int, ...] = option(range=POSITIVE)
    accum_steps: tuple[int, ...] = option()
    normalization: str = option()


@dataclass(frozen=True)
class RegularizationConfig:
    dropout: tuple[float, ...] = option(range=BELOW_ONE, accepts_auto=True)
    attention_dropout: tuple[float, ...] = option(range=BELOW_ONE, requires=_TRANSFORMER)
    dropout_steps: tuple[int, ...] = option()
    label_smoothing: float = option(range=PROBABILITY)
    consistency: float = option(
        "Weight of the divergence between the regularized forward pass and a second, clean one.",
        0.0,
        range=NON_NEGATIVE,
        requires_native_loop=True,
    )
    sampled_softmax: int = option(
        "On a CPU, train the softmax on each batch's labels and this many sampled tokens. "
        "Validation and the last steps are exact. 0 turns sampling off.",
        0,
        range=NON_NEGATIVE,
        accepts_auto=True,
        requires_native_loop=True,
    )
    wr_src_prob: float = option(
        "Probability that word regularization selects a source token.",
        0.1,
        range=PROBABILITY,
        per_corpus=True,
        requires=HAS_WR_STRATEGY,
    )
    wr_tgt_prob: float = option(
        "Probability that word regularization selects a token of the decoder's input.",
        0.3,
        range=PROBABILITY,
        per_corpus=True,
        requires=HAS_WR_STRATEGY,
    )
    wr_discriminator: str = option(
        "`joint` minimizes the discriminator's loss with the model; `reversed` uses gradient "
        "reversal.",
        "joint",
        choices=("joint", "reversed", "none"),
        requires=HAS_WR_STRATEGY,
    )
    wr_lambda: float | None = option(
        "Weight of the discriminator's loss. The default depends on the strategy.",
        None,
        range=NON_NEGATIVE,
        per_corpus=True,
        requires=all_of(HAS_WR_STRATEGY, has_value("wr_discriminator", "joint", "reversed")),
    )
    wr_spare: tuple[str, ...] = option(
        "Additional tokens that word regularization never selects or uses as replacements.",
        [],
        requires=HAS_WR_STRATEGY,
    )


@dataclass(frozen=True)
class OptimizerConfig:
    optim: str = option(choices=("muon",))
    learning_rate: float = option(range=NON_NEGATIVE, accepts_auto=True)
    max_grad_norm: float = option()
    adam_beta1: float = option(range=BELOW_ONE, requires=any_of(_ADAM, _MUON))
    adam_beta2: float = option(range=BELOW_ONE, requires=any_of(_ADAM, _MUON))
    adagrad_accumulator_init: float = option(requires=has_value("optim", "adagrad"))
    decay_method: str = option(choices=ADDED_SCHEDULES)
    warmup_steps: int = option(
        range=NON_NEGATIVE,
        accepts_auto=True,
        requires=has_value("decay_method", *WARMUP_SCHEDULES),
    )
    learning_rate_decay: float = option(
        range=PROBABILITY, requires=any_of(_STEP_DECAY, is_enabled("plateau_patience"))
    )
    start_decay_steps: int | None = option(default=None, requires=_STEP_DECAY)
    decay_steps: int = option(
        range=POSITIVE, requires=all_of(_STEP_DECAY, is_enabled("start_decay_steps"))
    )
    train_steps: int = option(range=NON_NEGATIVE, accepts_auto=True, effect=Effect.RESULT)
    time_budget: float = option(
        "Minutes for the whole command, including preparation, validation and every stage.",
        0.0,
        range=NON_NEGATIVE,
        effect=Effect.RESULT,
        requires_native_loop=True,
    )
    gflops: float | None = option(
        "The GFLOP/s that training sustains on the CPU, from which `auto` derives what fits in "
        "time_budget. By default it is measured.",
        None,
        range=POSITIVE,
        effect=Effect.NONE,
        requires=is_enabled("time_budget"),
    )
    weight_decay: float = option(
        "Decoupled weight decay of the weight matrices, as in AdamW.",
        0.0,
        range=NON_NEGATIVE,
        requires_native_loop=True,
    )
    muon_adam_factor: float = option(
        "Multiplies the learning rate of the parameters that Adam updates under Muon.",
        1.0,
        range=NON_NEGATIVE,
        requires=_MUON,
    )
    muon_momentum: float = option(
        "Muon's momentum. A lower value suits short runs.", 0.95, range=BELOW_ONE, requires=_MUON
    )
    muon_iterations: int = option(
        "Newton-Schulz iterations in Muon. Fewer are faster and less exact.",
        5,
        choices=(3, 5),
        requires=_MUON,
    )
    average_decay: float = option(range=PROBABILITY)
    average_every: int = option(range=POSITIVE, requires=is_enabled("average_decay"))


@dataclass(frozen=True)
class ValidationConfig:
    valid_steps: int = option(range=POSITIVE, accepts_auto=True, requires=_HAS_DEV_SET)
    valid_metrics: tuple[str, ...] = option(choices=METRICS, requires=_HAS_DEV_SET)
    valid_beam_size: int = option(
        "Beam size for the validation metrics.",
        1,
        range=POSITIVE,
        requires=all_of(_HAS_DEV_SET, is_enabled("valid_metrics")),
        requires_native_loop=True,
    )
    early_stopping: int = option(range=NON_NEGATIVE, effect=Effect.RESULT)
    early_stopping_criteria: tuple[str, ...] = option(
        default=["ppl", "accuracy"], choices=CRITERIA, requires=_HAS_DEV_SET
    )
    plateau_patience: int = option(
        "Decay the learning rate after this many validations with no improvement.",
        0,
        range=NON_NEGATIVE,
        requires_native_loop=True,
    )
    plateau_stop: int = option(
        "Stop training at this many decays of the learning rate.",
        0,
        range=NON_NEGATIVE,
        effect=Effect.RESULT,
    )
    fit_length: bool = option(
        "At the end of training, fit the output length and source coverage to the dev set.",
        False,
        effect=Effect.RESULT,
        requires=_HAS_DEV_SET,
        requires_native_loop=True,
    )
    scoring_debug: bool = option(
        effect=Effect.NONE, requires=all_of(_HAS_DEV_SET, is_enabled("valid_metrics"))
    )
    dump_preds: str | None = option(effect=Effect.NONE, requires=is_enabled("scoring_debug"))


@dataclass(frozen=True)
class CheckpointConfig:
    save_checkpoint_steps: int = option(range=NON_NEGATIVE, effect=Effect.NONE)
    keep_checkpoint: int = option(effect=Effect.NONE)
    average_checkpoints: int = option(
        "At the end of training, average this many of the best checkpoints.",
        0,
        range=NON_NEGATIVE,
        effect=Effect.RESULT,
        requires_native_loop=True,
    )


@dataclass(frozen=True)
class LogConfig:
    log_file: str = option(effect=Effect.NONE)
    log_file_level: str = option(effect=Effect.NONE, requires=is_enabled("log_file"))
    verbose: bool = option(effect=Effect.NONE)


@dataclass(frozen=True)
class ReportConfig:
    report_every: int = option(range=POSITIVE, effect=Effect.NONE)
    tensorboard: bool = option(effect=Effect.NONE)
    tensorboard_log_dir: str | None = option(
        default=None, effect=Effect.NONE, requires=is_enabled("tensorboard")
    )


@dataclass(frozen=True)
class DeviceConfig:
    model_dtype: str = option(
        default="auto",
        choices=("auto", "bf16"),
        requires=Condition(
            "a GPU, for fp16",
            lambda run: run.devices.gpu_ranks or run.devices.model_dtype != "fp16",
        ),
    )
    auto_gpu: bool = option(
        "Use a GPU if a working one is available. `-auto_gpu false` uses the CPU.",
        False,
        effect=Effect.NONE,
    )
    gpu_ranks: tuple[int, ...] = option(effect=Effect.NONE)
    world_size: int = option(range=POSITIVE)
    gpu_backend: str = option(effect=Effect.NONE, requires=_IS_DISTRIBUTED)
    master_ip: str = option(effect=Effect.NONE, requires=_IS_DISTRIBUTED)
    master_port: int = option(effect=Effect.NONE, requires=_IS_DISTRIBUTED)
    cuda_graphs: bool = option(
        "On one GPU, capture each step as a CUDA graph and replay it.",
        True,
        effect=Effect.NONE,
        requires=is_enabled("gpu_ranks"),
        requires_native_loop=True,
    )
    no_fast_path: bool = option("Train with OpenNMT-py's own encoder and decoder.", False)


@dataclass(frozen=True)
class SearchConfig:
    """`onmt_translate`'s options that affect the translations."""

    beam_size: int = option(range=POSITIVE)
    min_length: int = option()
    max_length: int | None = option(default=None, range=POSITIVE)  # None: from the checkpoint
    max_length_ratio: float | None = option(default=None, range=NON_NEGATIVE)
    ratio: float = option()
    length_penalty: str = option()
    alpha: float = option(requires=has_value("length_penalty", "avg", "wu"))
    coverage_penalty: str = option()
    beta: float = option(requires=has_value("coverage_penalty", "wu", "summary"))
    stepwise_penalty: bool = option(requires=has_value("coverage_penalty", "wu", "summary"))
    random_sampling_topk: int = option()
    random_sampling_topp: float = option(range=PROBABILITY)
    random_sampling_temp: float = option(
        requires=any_of(is_enabled("random_sampling_topk"), is_enabled("random_sampling_topp"))
    )
    block_ngram_repeat: int = option(range=NON_NEGATIVE)
    ignore_when_blocking: tuple[str, ...] = option(requires=is_enabled("block_ngram_repeat"))
    ban_unk_token: bool = option()
    replace_unk: bool = option()
    phrase_table: str = option(requires=is_enabled("replace_unk"))
    precision: str = option(choices=("bf16",))
    no_repair: bool = option(
        "Write the model's best hypothesis even if it fails the output check, and only warn.", False
    )
    max_sentences: int | None = option(
        "Maximum number of sentences in one model input. A longer line is split, and its "
        "translations are joined. 0 never splits. The default depends on the training text.",
        None,
        range=NON_NEGATIVE,
    )


@dataclass(frozen=True)
class TranslatorConfig(SearchConfig):
    models: tuple[str, ...] = option()
    n_best: int = option(range=POSITIVE)
    batch_size: int = option(default=1024, range=POSITIVE)
    batch_type: str = option(default="tokens")
    gpu: int = option()
    seed: int = option()
    no_transforms: bool = option("Read and write tokens without applying transforms.", False)
    glossary: str | None = option(
        "A table of source terms and their translations. Each term is translated as listed.", None
    )
    memory: tuple[str, ...] = option(
        "Translation memories: files that `onmt_wr data import` reads, or corpus directories. "
        "An exact match gives the approved translation, and similar pairs guide the search. "
        "A later memory overrides an earlier one.",
        [],
    )
    self_attn_type: str = option(default="scaled-dot")
    coverage_weight: float | None = option(
        "Weight of source coverage, which ranks translations that omit words lower. 0 is faster. "
        "The default was fitted on the dev set, if the model was trained with fit_length.",
        None,
        range=NON_NEGATIVE,
    )
    reverse_model: str | None = option(
        "A model of the reverse direction. It rescores each hypothesis by the probability of the "
        "source given that hypothesis.",
        None,
    )
    reverse_weight: float = option(
        "Weight of the reverse model's score.",
        0.5,
        range=NON_NEGATIVE,
        requires=is_enabled("reverse_model"),
    )
    avg_raw_probs: bool = option(
        requires=Condition("several models", lambda job: len(job.settings["models"]) > 1)
    )
    n_src_feats: int = option()
    src_feats_defaults: str | None = option(requires=is_enabled("n_src_feats"))
    tgt: str | None = option()
    tgt_file_prefix: bool = option()
    report_align: bool = option()
    attn_debug: bool = option()
    align_debug: bool = option()


@dataclass(frozen=True)
class TranslationFilesConfig:
    src: str = option("The file to translate, or - for standard input.")
    output: str = option("The file to write, or - for standard output.")
    src_format: str | None = option(
        "The format of -src. By default, it is inferred from the file extension.",
        None,
        choices=("text", "po", "xliff", "srt", "vtt", "html", "markdown", "docx"),
    )
    segment_report: str | None = option(
        "A table to write, with each segment's line in the output, origin, confidence and "
        "findings. It is tab-separated, or comma-separated if its extension is .csv.",
        None,
    )
    retranslate_fuzzy: bool = option(
        "Also translate the fuzzy entries of a PO file, and the unapproved targets of an XLIFF "
        "file.",
        False,
    )
    with_score: bool = option()
    report_time: bool = option()
    profile: bool = option()


def _declare_rules(names: str, **rule_fields: Any) -> dict[str, Rule]:
    """Give the same rule to each of the space-separated option `names`."""
    return dict.fromkeys(names.split(), Rule(**rule_fields))


_TENSOR_PARALLEL = all_of(_IS_DISTRIBUTED, has_value("parallel_mode", "tensor_parallel"))
_LORA = any_of(is_enabled("lora_layers"), is_enabled("lora_embedding"))

# Options that only OpenNMT-py's own code reads. A transform's options also require that transform.
_UPSTREAM_RULES = {
    **_declare_rules("src_subword_alpha tgt_subword_alpha wr_aligned_prob", range=PROBABILITY),
    **_declare_rules("wr_snp_sigma wr_ssr_refresh wr_aligned_warmup", range=NON_NEGATIVE),
    **_declare_rules("wr_ssr_k wr_aligned_k", range=POSITIVE),
    **_declare_rules("quant_type w_bit group_size", requires=is_enabled("quant_layers")),
    **_declare_rules("src_feats_defaults", requires=is_enabled("n_src_feats")),
    **_declare_rules("gpu_verbose_level data_type", requires=_REMOVED_FEATURE, effect=Effect.NONE),
}
UPSTREAM_TRAINING_RULES = {
    **_UPSTREAM_RULES,
    **_declare_rules("hidden_size word_vec_size", accepts_auto=True),
    **_declare_rules("enc_hid_size dec_hid_size", requires=_require_unset("hidden_size")),
    **_declare_rules(
        "src_word_vec_size tgt_word_vec_size", requires=_require_unset("word_vec_size")
    ),
    **_declare_rules("enc_layers dec_layers", requires=_require_unset("layers")),
    **_declare_rules("heads", range=POSITIVE, requires=_TRANSFORMER),
    **_declare_rules(
        "transformer_ff layer_norm norm_eps pos_ffn_activation_fn self_attn_type add_qkvbias "
        "add_ffnbias max_relative_positions relative_positions_buckets sliding_window num_kv "
        "num_experts multiquery parallel_residual use_ckpting",
        requires=_TRANSFORMER,
    ),
    **_declare_rules(
        "rotary_interleave rotary_theta rotary_dim",
        requires=has_value("max_relative_positions", -1),
    ),
    **_declare_rules("shared_layer_norm", requires=is_enabled("parallel_residual")),
    **_declare_rules("num_experts_per_tok", requires=is_enabled("num_experts")),
    **_declare_rules("aan_useffn", requires=has_value("self_attn_type", "average")),
    **_declare_rules("position_encoding_type", requires=is_enabled("position_encoding")),
    **_declare_rules(
        "input_feed context_gate coverage_attn global_attention_function", requires=_RNN_DECODER
    ),
    **_declare_rules("global_attention", requires=_RNN_DECODER),
    **_declare_rules("rnn_type", requires=any_of(_RNN_ENCODER, _RNN_DECODER)),
    **_declare_rules("bridge", requires=_RNN_ENCODER),
    **_declare_rules(
        "cnn_kernel_width",
        requires=any_of(has_value("encoder_type", "cnn"), has_value("decoder_type", "cnn")),
    ),
    **_declare_rules(
        "bridge_extra_node bidir_edges state_dim n_edge_types n_node n_steps src_ggnn_size",
        requires=has_value("encoder_type", "ggnn"),
    ),
    **_declare_rules(
        "feat_merge feat_vec_size feat_vec_exponent", requires=is_enabled("n_src_feats")
    ),
    **_declare_rules(
        "alignment_layer alignment_heads full_context_alignment",
        requires=is_enabled("lambda_align"),
    ),
    **_declare_rules(
        "copy_attn_type copy_attn_force reuse_copy_attn copy_loss_by_seqlength",
        requires=is_enabled("copy_attn"),
    ),
    **_declare_rules("lm_prior_lambda lm_prior_tau", requires=is_enabled("lm_prior_model")),
    **_declare_rules("loss_scale apex_opt_level", requires=has_value("optim", "fusedadam")),
    **_declare_rules("lora_rank lora_alpha lora_dropout", requires=_LORA),
    **_declare_rules("param_init", requires=_IS_NEW_MODEL),
    **_declare_rules(
        "param_init_glorot", requires=all_of(_IS_NEW_MODEL, has_value("param_init", 0))
    ),
    **_declare_rules("pre_word_vecs_enc pre_word_vecs_dec", requires=_IS_NEW_MODEL),
    **_declare_rules("both_embeddings src_embeddings tgt_embeddings", requires=_IS_NEW_MODEL),
    **_declare_rules("embeddings_type", requires=_PRETRAINED_EMBEDDINGS),
    **_declare_rules("tgt_vocab_size", requires=_require_separate_vocabularies("vocab_size")),
    **_declare_rules(
        "tgt_words_min_frequency", requires=_require_separate_vocabularies("words_min_frequency")
    ),
    **_declare_rules("bucket_size_init bucket_size_increment", requires=_USES_OPENNMT_LOOP),
    **_declare_rules(
        "num_workers prefetch_factor valid_batch_size",
        requires=_USES_OPENNMT_LOOP,
        effect=Effect.NONE,
    ),
    **_declare_rules(
        "timeout", requires=all_of(_IS_DISTRIBUTED, _USES_OPENNMT_LOOP), effect=Effect.NONE
    ),
    **_declare_rules("save_data", effect=Effect.NONE),
    **_declare_rules(
        "src_seq_length_trunc tgt_seq_length_trunc exp exp_host", requires=_REMOVED_FEATURE
    ),
}
UPSTREAM_TRANSLATION_RULES = {
    **_UPSTREAM_RULES,
    **_declare_rules(
        "world_size gpu_backend master_ip master_port timeout", requires=_TENSOR_PARALLEL
    ),
    **_declare_rules("parallel_mode", requires=_IS_DISTRIBUTED),
    **_declare_rules("dump_beam", requires=_REMOVED_FEATURE),
}

_DATA_SECTIONS = (InputConfig, DataConfig, VocabularyConfig)
SECTIONS: dict[str, tuple[type, ...]] = {
    "build_vocab": _DATA_SECTIONS,
    "train": (
        *_DATA_SECTIONS,
        StartConfig,
        BatchConfig,
        RegularizationConfig,
        OptimizerConfig,
        ValidationConfig,
        CheckpointConfig,
        LogConfig,
        ReportConfig,
        DeviceConfig,
        StagesConfig,
    ),
    "translate": (InputConfig, TranslatorConfig, TranslationFilesConfig, LogConfig),
}
