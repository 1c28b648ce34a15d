"""Derivation of the settings that are given as `auto`.

The values depend on the corpus size and, on a CPU, on the arithmetic that `time_budget` allows.
On a GPU, `time_budget` does not reduce the model size, and a large corpus gets larger batches.
"""

import logging
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from onmt_wr.config.frozen import Settings
from onmt_wr.config.rules import AUTO
from onmt_wr.config.schema import DEFAULT_SUBWORDS_SIZE
from onmt_wr.transforms.wr import WR_ALIGNED

logger = logging.getLogger("onmt")

# train: a new model, or a transfer to another language pair.
# update: fine-tuning on new text.
# correct: fine-tuning on corrections, which the model must reproduce.
# update_without_replay: either of these, when the original training text cannot be found.
# finish: fine-tuning on a subset of the model's training corpora.
TrainingMode = Literal["train", "update", "correct", "update_without_replay", "finish"]

AUTO_VALIDATION_COUNT = 4
_EPOCHS = 30
_MIN_TRAIN_STEPS = 500
_WARMUP_STEPS = 100
# With wr_aligned, a small corpus benefits from more epochs and needs less dropout.
_ALIGNED_EPOCHS = 100
_ALIGNED_STEPS = 2500
_ALIGNED_MAX_DROPOUT = 0.3
_DROPOUT_RATES = [level / 20 for level in range(9)]

_UPDATE_EPOCHS = 12  # over the new text
_UPDATE_RATE_FACTOR_MUON = 0.3
_UPDATE_RATE_FACTOR_OTHER = 0.05
CORRECTION_WEIGHT = 2  # where other new text has 1 against `replay`
_CORRECTION_EPOCHS = 120
_MIN_CORRECTION_STEPS = 200
_NO_REPLAY_RATE_FACTOR = 1 / 8  # a small update limits forgetting
_NO_REPLAY_STEPS = 60
_FINISH_RATE_FACTOR = 1 / 3
_FINISH_EPOCHS = 2  # more epochs overfit the subset

_HIDDEN_SIZES = range(128, 513, 64)
_MIN_BUDGETED_EPOCHS = 20  # time_budget reduces the model size until this many epochs fit
_DEFAULT_GFLOPS = 120  # sustained by two ordinary cores
_FLOPS_PER_WEIGHT = 6  # for each token: a multiplication and an addition, in three products
SOFTMAX_SAMPLE_SIZE = 256
# With fewer merges, the longer sequences cost as much as the smaller vocabulary saves.
_MIN_REDUCED_MERGES = 4000
_BATCH_UTILIZATION = 0.75  # the fraction of batch_size that is not padding
_MAX_GPU_BATCH_TOKENS = 16_384
_MIN_GPU_STEPS = 10_000  # GPU batches grow only while this many steps remain


class CorpusSize(NamedTuple):
    token_count: int  # of one side
    pair_count: int


@dataclass(frozen=True)
class _ModelSize:
    hidden_size: int
    merge_count: int

    @property
    def parameter_count(self) -> int:
        """The estimate for a one-layer attentional LSTM."""
        return 21 * self.hidden_size**2 + self.merge_count * self.hidden_size


def estimate_token_count(byte_count: int, pair_count: int) -> int:
    """Estimate the subwords of one side. UTF-8 bytes vary less between scripts than characters."""
    return byte_count // 8 + 2 * pair_count


def _choose_merge_count(token_count: int) -> int:
    """Return 5.5 √T as a multiple of 500, from 500 to 16,000."""
    multiple = round(5.5 * token_count**0.5 / 500)
    return 500 * min(max(multiple, 1), 32)


def _compute_budgeted_flops(settings: Settings) -> float:
    """Return the arithmetic that `time_budget` allows on a CPU, which is infinite without one."""
    if settings.get("gpu_ranks") or not settings.get("time_budget"):
        return math.inf
    return 60 * settings["time_budget"] * 1e9 * (settings.get("gflops") or _DEFAULT_GFLOPS)


def _count_budgeted_tokens(settings: Settings, model_size: _ModelSize) -> float:
    return _compute_budgeted_flops(settings) / (_FLOPS_PER_WEIGHT * model_size.parameter_count)


def _choose_model_size(settings: Settings, token_count: int) -> _ModelSize:
    """Return the largest size, up to 10 T^¼ hidden units, that `time_budget` allows.

    The merges shrink with the hidden size, so that the embeddings do not dominate the step time.
    """
    is_merge_count_auto = settings["learn_subwords_size"] == AUTO
    if is_merge_count_auto:
        merge_count = _choose_merge_count(token_count)
    else:
        merge_count = settings["learn_subwords_size"] or DEFAULT_SUBWORDS_SIZE
    hidden_size = min(_HIDDEN_SIZES, key=lambda size: abs(size - 10 * token_count**0.25))
    candidates = [_ModelSize(hidden_size, merge_count)]

    if settings.get("hidden_size") == AUTO:  # onmt_build_vocab has no such option
        for size in reversed(_HIDDEN_SIZES):
            if size > hidden_size:
                continue
            reduced_merge_count = merge_count
            if is_merge_count_auto:
                max_merge_count = max(21 * size // 500 * 500, _MIN_REDUCED_MERGES)
                reduced_merge_count = min(merge_count, max_merge_count)
            candidates.append(_ModelSize(size, reduced_merge_count))

    for candidate in candidates:
        if _count_budgeted_tokens(settings, candidate) >= _MIN_BUDGETED_EPOCHS * token_count:
            return candidate
    return candidates[-1]


def _choose_learning_rate(hidden_size: int, optimizer_name: str, mode: TrainingMode) -> float:
    learning_rate = round(2.3 / hidden_size, 4)
    if mode != "train":
        is_muon = optimizer_name == "muon"
        learning_rate *= _UPDATE_RATE_FACTOR_MUON if is_muon else _UPDATE_RATE_FACTOR_OTHER
    if mode == "update_without_replay":
        learning_rate *= _NO_REPLAY_RATE_FACTOR
    elif mode == "finish":
        learning_rate *= _FINISH_RATE_FACTOR
    return round(learning_rate, 6)


def _count_batches_per_step(settings: Settings) -> int:
    return max(1, settings["accum_count"][-1] * settings["world_size"])


def _choose_batch_size(
    settings: Settings, hidden_size: int, token_count: int, mode: TrainingMode
) -> int:
    # Muon's cost per weight grows with the hidden size, and a larger batch amortizes it.
    batch_size = 2048 * hidden_size // 192
    if not settings.get("gpu_ranks") or mode != "train":
        return batch_size
    total_tokens = _EPOCHS * token_count / _BATCH_UTILIZATION / _count_batches_per_step(settings)
    gpu_batch_size = int(total_tokens / _MIN_GPU_STEPS) // 512 * 512
    return max(batch_size, min(_MAX_GPU_BATCH_TOKENS, gpu_batch_size))


def _choose_train_steps(
    steps_per_epoch: float, mode: TrainingMode, replay: float, uses_aligned: bool
) -> int:
    if mode == "train":
        steps = _EPOCHS * steps_per_epoch
        if uses_aligned:
            steps = max(steps, min(_ALIGNED_STEPS, _ALIGNED_EPOCHS * steps_per_epoch))
        return max(100 * round(steps / 100), _MIN_TRAIN_STEPS)
    if mode == "finish":
        return 10 * math.ceil(_FINISH_EPOCHS * (1 + replay) * steps_per_epoch / 10)
    if mode == "update_without_replay":
        return _NO_REPLAY_STEPS
    if mode == "correct":
        steps = (1 + replay / CORRECTION_WEIGHT) * _CORRECTION_EPOCHS * steps_per_epoch
        return max(100 * math.ceil(steps / 100), _MIN_CORRECTION_STEPS)
    return 100 * round((1 + replay) * max(_UPDATE_EPOCHS * steps_per_epoch / 100, 1))


def _choose_dropout_schedule(
    steps_per_epoch: float, parameters_per_token: float, uses_aligned: bool
) -> dict[str, list[Any]]:
    """Return `dropout` and `dropout_steps`.

    Dropout only slows training until the model can memorise the corpus. So the rate rises as
    0.035 √(epochs × √(parameters per token)), rounded to the nearest of `_DROPOUT_RATES`.
    """
    rates = _DROPOUT_RATES
    if uses_aligned:
        rates = [rate for rate in rates if rate <= _ALIGNED_MAX_DROPOUT]
    start_steps = [0]
    for rate in rates[1:]:
        start_epoch = ((rate - 0.025) / 0.035) ** 2 / parameters_per_token**0.5
        start_steps.append(math.ceil(start_epoch * steps_per_epoch))
    return {"dropout": list(rates), "dropout_steps": start_steps}


class _AutoValues:
    """Collects the derived values of the options that are `auto`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.derived: dict[str, Any] = {}

    def resolve(self, key: str, derived_value: float) -> Any:
        """Record `derived_value` if `key` is `auto`, and return the option's effective value."""
        if self.settings[key] != AUTO:
            return self.settings[key]
        self.derived[key] = derived_value
        return derived_value


def _resolve_training_values(
    values: _AutoValues, model_size: _ModelSize, corpus_size: CorpusSize, mode: TrainingMode
) -> None:
    settings = values.settings
    token_count = corpus_size.token_count
    hidden_size = values.resolve("hidden_size", model_size.hidden_size)
    if hidden_size <= 1:  # unset, so the encoder and the decoder have separate options
        hidden_size = max(1, settings["dec_hid_size"])
    values.resolve("word_vec_size", hidden_size)
    model_size = _ModelSize(hidden_size, model_size.merge_count)
    budgeted_tokens = _count_budgeted_tokens(settings, model_size) if mode == "train" else math.inf
    values.resolve(
        "learning_rate", _choose_learning_rate(hidden_size, settings.get("optim", ""), mode)
    )
    batch_size = values.resolve(
        "batch_size", _choose_batch_size(settings, hidden_size, token_count, mode)
    )

    if settings["batch_type"] == "tokens":
        epoch_size = token_count / _BATCH_UTILIZATION
    else:
        epoch_size = corpus_size.pair_count
    steps_per_epoch = epoch_size / max(1, batch_size) / _count_batches_per_step(settings)
    uses_aligned = WR_ALIGNED in (
        *settings.get("transforms", ()),
        *settings.get("train_transforms", ()),
    )
    train_steps = values.resolve(
        "train_steps",
        _choose_train_steps(steps_per_epoch, mode, settings.get("replay", 0), uses_aligned),
    )
    train_steps = max(1, train_steps)
    budgeted_steps = budgeted_tokens / max(1, token_count) * steps_per_epoch
    is_short_of_time = budgeted_steps < train_steps
    # For equal steps, sampling loses a little. For equal time it gains, until the model converges.
    values.resolve("sampled_softmax", SOFTMAX_SAMPLE_SIZE if is_short_of_time else 0)
    if mode == "train":
        values.resolve("warmup_steps", math.ceil(min(_WARMUP_STEPS, budgeted_steps / 20)))
    else:
        values.resolve("warmup_steps", min(_WARMUP_STEPS, train_steps // 10))
    # An update with corrections is judged only at its end.
    validation_count = 1 if mode == "correct" else AUTO_VALIDATION_COUNT
    values.resolve("valid_steps", math.ceil(train_steps / validation_count))

    if list(settings["dropout"]) == [AUTO]:
        parameters_per_token = model_size.parameter_count / max(1, token_count)
        values.derived.update(
            _choose_dropout_schedule(steps_per_epoch, parameters_per_token, uses_aligned)
        )


def resolve_auto_values(
    settings: Settings, corpus_size: CorpusSize, mode: TrainingMode = "train"
) -> dict[str, Any]:
    """Return a value for each option that is `auto`, consistent with the options that are not."""
    values = _AutoValues(settings)
    model_size = _choose_model_size(settings, corpus_size.token_count)
    values.resolve("learn_subwords_size", model_size.merge_count)
    if "train_steps" in settings:  # onmt_build_vocab has no training options
        _resolve_training_values(values, model_size, corpus_size, mode)
    if values.derived:
        listing = ", ".join(f"{key} {value}" for key, value in values.derived.items())
        token_count = f"{corpus_size.token_count:,}"
        logger.info("For about %s tokens per side, `auto` gives %s", token_count, listing)
    return values.derived
