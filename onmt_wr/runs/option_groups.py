"""Groups of options that a checkpoint passes on to a run that fine-tunes it."""

from argparse import Namespace

from onmt.utils.parse import ArgumentParser

# The options that `reset_optim` treats as the optimizer's.
OPTIMIZER_KEYS = (
    "optim",
    "learning_rate",
    "max_grad_norm",
    "adam_beta1",
    "adam_beta2",
    "decay_method",
    "warmup_steps",
    "learning_rate_decay",
    "start_decay_steps",
    "decay_steps",
)
# OpenNMT-py lists these among the model options, but they only affect training.
_TRAINING_ONLY_MODEL_KEYS = {
    "apex_opt_level",
    "copy_attn_force",
    "copy_loss_by_seqlength",
    "freeze_decoder",
    "freeze_encoder",
    "lambda_align",
    "lambda_coverage",
    "lm_prior_lambda",
    "lm_prior_model",
    "lm_prior_tau",
    "loss_scale",
    "model_dtype",
    "update_vocab",
    "use_ckpting",
    "zero_out_prompt_loss",
}


def get_architecture_keys() -> set[str]:
    """Return the options that determine the structure of the model."""
    model_keys = vars(ArgumentParser.ckpt_model_opts(Namespace())).keys()
    architecture_keys = model_keys - _TRAINING_ONLY_MODEL_KEYS
    return architecture_keys | {"share_vocab", "n_src_feats", "decoder_start_token"}
