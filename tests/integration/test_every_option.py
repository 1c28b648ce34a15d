"""No option is silently ignored: each changes the outcome, or is named in a message."""

import logging
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
import toy

from onmt_wr import checkpoints
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import request
from onmt_wr.config.schema import STAGE_OPTIONS
from onmt_wr.decoding.loading import load_translator
from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest
from onmt_wr.training.run import train_model

BASE_SETTINGS = {
    "corpus": "corpus",
    "src_lang": "id",
    "tgt_lang": "zh",
    "save_model": "run/model",
    "transforms": ["hanzi"],
    "hidden_size": 8,
    "word_vec_size": 8,
    "train_steps": 3,
    "batch_size": 8,
    "seed": 1,
    "optim": "adam",
    "learning_rate": 0.01,
}
# For these options, a generic non-default value would be invalid or would have no effect.
ALTERNATIVE_VALUES = {
    "accum_steps": [0, 1],
    "corpus": "other",
    "data": {"more": {"path_src": "corpus/test.id", "path_tgt": "corpus/test.zh"}},
    "decoder_start_token": "</s>",
    "default_specials": ["<unk>", "<blank>", "<s>", "</s>", "<x>"],
    "dropout_steps": [0, 1],
    "early_stopping_criteria": ["chrF"],
    "hidden_size": 12,
    "keep_checkpoint": 0,
    "layers": 3,
    "max_grad_norm": 1e-9,
    "model_dtype": "bf16",
    "seed": 7,
    "skip_empty_level": "error",
    "src_encoding": "utf-16",
    "src_lang": "zh",
    "src_onmttok_kwargs": {"mode": "space"},
    "src_vocab_size": 12,
    "src_words_min_frequency": 17,
    "test_files": ["corpus/train.id"],
    "tgt_encoding": "utf-16",
    "tgt_lang": "id",
    "tgt_onmttok_kwargs": {"mode": "space"},
    "tgt_vocab_size": 12,
    "tgt_words_min_frequency": 17,
    "train_transforms": ["wr_sum"],
    "transforms": ["hanzi", "uppercase", "tokendrop"],
    "valid_metrics": ["TER"],
    "word_vec_size": 12,
}
EXPLICIT_FILES = {
    "corpus": None,
    "data": {"train": {"path_src": "corpus/train.id", "path_tgt": "corpus/train.zh"}},
}
# The other settings under which an option has an effect within a few steps.
CONTEXTS = {
    "src_lang": EXPLICIT_FILES | {"src_lang": None},
    "tgt_lang": EXPLICIT_FILES | {"tgt_lang": None},
    "run_folder": {"save_model": None},
    "skip_empty_level": {"corpus": "gaps"},
    "respell_orthography": {"corpus": "spaced_target"},
    "accum_steps": {"accum_count": [1, 2], "accum_steps": [0, 9]},
    "dropout_steps": {"dropout": [0.1, 0.5], "dropout_steps": [0, 9]},
    "learning_rate_decay": {"start_decay_steps": 1},
    "decay_steps": {"start_decay_steps": 1},
    "early_stopping": {"valid_steps": 1, "learning_rate": 0, "train_steps": 5},
    "plateau_patience": {"valid_steps": 1, "learning_rate": 1e-12, "train_steps": 5},
    "batch_size_multiple": {"batch_size": 7},
    "average_checkpoints": {"valid_steps": 1},
    "model_dtype": {"model_dtype": "fp32"},
    "normalization": {"optim": "sgd"},
    "sampled_softmax": {"corpus": "many_words"},
}
# These act on a GPU, in onmt_build_vocab, in the command or in stages, which have other tests.
EXCLUDED_KEYS = {"auto_gpu", "save_data", "overwrite", "log_file", *STAGE_OPTIONS}


class Outcome(NamedTuple):
    diagnostic: str = ""  # an error, a warning of no effect, or why OpenNMT-py's loop is needed
    is_rejected: bool = False
    model_digest: str | None = None
    written_paths: list[Path] | None = None
    log_messages: list[str] | None = None


def get_alternative_value(key):
    options = get_command_options("train")
    action = options.actions[key]
    default = options.defaults[key]
    if key in ALTERNATIVE_VALUES:
        return ALTERNATIVE_VALUES[key]
    if isinstance(default, bool):
        return not default
    if action.choices:
        choices = [
            choice for choice in action.choices if str(choice) not in (str(default), "", "0")
        ]
        return choices[0] if choices else "other"
    if action.type is int:
        return 3 if default in (2, [2]) else 2
    return 0.25 if action.type is float else "x"


def compute_model_digest(model_path):
    if model_path is None:
        return "no model"
    weights = {name: tensor.tolist() for name, tensor in toy.load_weights(model_path).items()}
    return compute_digest([weights, checkpoints.load_checkpoint(model_path)["vocab"]])


@pytest.fixture
def observe_training(caplog):
    """Return a function that trains with the given settings, and returns the `Outcome`."""
    toy.write_corpus(Path("corpus"), train_pair_count=40)
    toy.write_corpus(Path("other"), train_pair_count=41)
    toy.write_lines(
        toy.write_corpus(Path("gaps"), train_pair_count=40) / "train.id", ["", *["saya"] * 39]
    )
    for split, line in {"train": "saya suka .", "dev": "saya suka."}.items():
        toy.write_lines(f"spaced_target/{split}.id", ["kami"] * 20)
        toy.write_lines(f"spaced_target/{split}.zh", [line] * 20)
    for language in ("id", "zh"):
        toy.write_lines(f"many_words/train.{language}", [f"word{index}" for index in range(100)])
    input_paths = set(Path().rglob("*"))

    def train(settings):
        config = toy.resolve_request(request("train", settings))
        diagnostics = config.opennmt_loop_reasons or re.findall(".* no effect", caplog.text)
        if diagnostics:
            return Outcome(" ".join(diagnostics))
        model_path = train_model(config).model_path
        return Outcome(
            model_digest=compute_model_digest(model_path),
            written_paths=sorted(set(Path().rglob("*")) - input_paths),
            log_messages=[re.sub(r"[\d ]+/[\d ]+ tok/s.*", "", text) for text in caplog.messages],
        )

    def observe(settings):
        caplog.clear()
        try:
            with caplog.at_level(logging.INFO, "onmt"):
                return train(settings)
        except (UserError, OSError) as error:
            return Outcome(str(error), is_rejected=True)
        finally:
            for path in set(Path().iterdir()) - input_paths:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    return observe


@pytest.mark.slow
def test_every_training_option_has_an_effect_or_a_diagnostic(observe_training):
    base_outcome = observe_training(BASE_SETTINGS)
    assert not base_outcome.diagnostic
    assert observe_training(BASE_SETTINGS) == base_outcome
    ignored_keys = []
    for key in sorted(get_command_options("train").actions.keys() - EXCLUDED_KEYS):
        settings = BASE_SETTINGS | CONTEXTS.get(key, {})
        reference = observe_training(settings) if key in CONTEXTS else base_outcome
        outcome = observe_training(settings | {key: get_alternative_value(key)})
        is_named = re.search(rf"(?<![\w/.]){key}\b", outcome.diagnostic)
        has_effect = outcome.is_rejected or (not outcome.diagnostic and outcome != reference)
        if not is_named and not has_effect:
            ignored_keys.append(key)
    assert ignored_keys == []


@pytest.mark.parametrize(
    ("context", "keys"),
    [
        (
            toy.TRANSFORMER,
            "attention_dropout transformer_ff layer_norm norm_eps pos_ffn_activation_fn "
            "add_qkvbias add_ffnbias position_encoding_type parallel_residual",
        ),
        ({"optim": "muon"}, "muon_adam_factor muon_momentum muon_iterations"),
        ({"train_transforms": ["wr_snp"]}, "wr_src_prob wr_tgt_prob wr_lambda wr_snp_sigma"),
        ({"train_transforms": ["wr_ssr"]}, "wr_discriminator wr_ssr_k wr_ssr_refresh"),
        ({"decay_method": "linear"}, "warmup_steps"),
        ({"average_decay": 0.1}, "average_every"),
        (
            {"transforms": ["hanzi", "prefix", "suffix"]},
            "src_prefix tgt_prefix src_suffix tgt_suffix",
        ),
        ({"transforms": ["hanzi", "filtertoolong"]}, "src_seq_length"),
        (toy.SUBWORDS, "learn_subwords_size src_subword_size src_subword_alpha"),
    ],
)
@pytest.mark.slow
def test_option_changes_weights_when_its_requirement_is_met(observe_training, context, keys):
    reference = observe_training(BASE_SETTINGS | context)
    for key in keys.split():
        outcome = observe_training(BASE_SETTINGS | context | {key: get_alternative_value(key)})
        assert not outcome.diagnostic
        assert outcome.model_digest != reference.model_digest, key


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beam_sise": 3}, "did you mean 'beam_size'"),
        ({"beam_size": "wide"}, "must be an integer"),
        ({"precision": "int8"}, "int8 is for plain Transformers"),
        ({"precision": "bf16", "block_ngram_repeat": 2}, "precision: bf16 is not supported"),
        ({"tgt_lang": "tr"}, "tgt_lang=tr is not a language of this checkpoint; valid values: zh"),
        ({"output": "file"}, "only for the command"),
    ],
)
def test_translator_rejects_options_that_it_would_ignore(tmp_path, settings, message):
    model_path = toy.run_train(tmp_path, toy.LSTM, train_steps=1) / "model_best.pt"
    with pytest.raises(UserError, match=message):
        load_translator(model_path, **settings)


def test_translator_warns_about_options_without_effect(model, caplog):
    load_translator(model, beta=0.5, random_sampling_temp=0.5, src_prefix="x", dump_beam="b")
    for key in ("beta", "random_sampling_temp", "src_prefix", "dump_beam"):
        assert f"{key} has no effect" in caplog.text
