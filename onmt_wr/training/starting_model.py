"""The run's copy of the model that fine-tuning starts from.

The checkpoint of step 0 does not translate as that model did: its vocabulary, protection model and
corpus statistics already include the new text.
"""

from pathlib import Path

from onmt_wr import checkpoints
from onmt_wr.config.schema import LANGUAGE_OPTIONS
from onmt_wr.runs.run_config import RunConfig


def save_starting_model(config: RunConfig) -> None:
    """Copy `train_from` if the run may return it. The run can then resume without that file."""
    start = config.start
    if start.checkpoint is None or start.continues_run or config.checkpoints.keep_checkpoint == 0:
        return
    path = config.directory.starting_model_path
    path.unlink(missing_ok=True)  # of an attempt that saved no step
    is_compared = bool(config.dev_sets) or config.has_corrections
    # A model of other languages or with unknown transforms cannot translate the run's text.
    if not is_compared or config.is_transfer or start.checkpoint.tokenization is None:
        return
    checkpoint = checkpoints.strip_training_state(
        checkpoints.load_checkpoint(start.checkpoint.path)
    )
    for key in LANGUAGE_OPTIONS:  # they select the default direction of a multilingual model
        setattr(checkpoint["opt"], key, config.settings[key])
    checkpoints.save_checkpoint(checkpoint, path)


def find_starting_model(config: RunConfig) -> Path:
    """Return a file with the starting model, for a process that may not see the run's directory."""
    assert config.start.checkpoint is not None
    if config.start.continues_run:
        return config.directory.starting_model_path
    return config.start.checkpoint.path
