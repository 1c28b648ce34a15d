"""The last phase of training, which adds `FittedParameters` for each direction of the dev sets."""

import random
from collections.abc import Mapping, Sequence
from itertools import islice

from onmt_wr.checkpoints import Checkpoint
from onmt_wr.datasets.corpus import Corpus
from onmt_wr.decoding.directions import Direction
from onmt_wr.decoding.fitted import add_fitted_parameters, read_fitted_parameters
from onmt_wr.time_budget import select_sample
from onmt_wr.training.decoding_fit import DirectionFitter
from onmt_wr.training.dev_sampling import DevSampler
from onmt_wr.training.length_fitting import DevEvaluation
from onmt_wr.training.validation import DEFAULT_BEAM_SIZE, DevSet

# The approximate cost of the phase, in translations of the dev sets.
CALIBRATION_PASS_COUNT = 1.5
SEARCH_FITTING_PASS_COUNT = 11.0

_MAX_DEV_LINE_COUNT = 600  # for each direction
_MIN_CALIBRATION_LINE_COUNT = 50
_MAX_TRAINING_PAIR_COUNT = 20_000
_MAX_SAMPLE_STRIDE = 50  # so that only the start of a very large corpus is read


def _sample_training_pairs(corpora: Sequence[Corpus]) -> list[tuple[str, ...]]:
    """Return pairs in random order. Those of the corpora that are listed first have priority."""
    pairs: list[tuple[str, ...]] = []
    for corpus in corpora:
        count = _MAX_TRAINING_PAIR_COUNT - len(pairs)
        if count > 0:
            stride = min(corpus.size // count + 1, _MAX_SAMPLE_STRIDE)
            pairs += islice(corpus.read_pairs(), 0, count * stride, stride)
    random.Random(0).shuffle(pairs)
    return pairs


def _select_dev_sets(dev_sets: Sequence[DevSet]) -> Mapping[Direction, DevSet]:
    """Return the first dev set of each direction."""
    return {dev_set.direction: dev_set for dev_set in reversed(dev_sets)}


def fit_checkpoint(
    checkpoint: Checkpoint,
    dev_sampler: DevSampler,
    plain_evaluation: DevEvaluation | None,
) -> Checkpoint:
    """Return a copy of `checkpoint` with a lexicon and a calibrated confidence.

    `plain_evaluation` is the result of `fit_length` for these weights, on the current dev sample.
    If it is given, the search parameters are fitted as well. Otherwise, no translation changes.
    """
    validator = dev_sampler.validator
    if plain_evaluation is None and dev_sampler.max_line_count < _MIN_CALIBRATION_LINE_COUNT:
        return checkpoint
    validator.load_weights(checkpoint)
    if plain_evaluation is None:
        dev_sampler.select_fitting_sample("Calibration", CALIBRATION_PASS_COUNT)

    model_opt = checkpoint["opt"]
    for direction, dev_set in _select_dev_sets(validator.dev_sets).items():
        corpora = [
            corpus
            for corpus in validator.training_corpora
            if (corpus.opt.src_lang, corpus.opt.tgt_lang) == direction
        ]
        plain_translations = None
        if plain_evaluation is not None:
            translations = plain_evaluation.translations[dev_set.name]
            plain_translations = dict(zip(dev_set.sources, translations, strict=True))
        with validator.use_eval_mode():
            fitter = DirectionFitter(
                translator=validator.build_translator(dev_set, DEFAULT_BEAM_SIZE),
                direction=direction,
                training_pairs=_sample_training_pairs(corpora),
                sources=select_sample(dev_set.sources, _MAX_DEV_LINE_COUNT),
                references=select_sample(dev_set.references, _MAX_DEV_LINE_COUNT),
                has_time_for_passes=dev_sampler.has_time_for_passes,
            )
            inherited = read_fitted_parameters(model_opt, direction)
            fitted = fitter.fit_parameters(inherited, plain_translations)
        model_opt = add_fitted_parameters(model_opt, direction, fitted)
    return checkpoint | {"opt": model_opt}
