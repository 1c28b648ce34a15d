"""Sums of losses and token counts over batches, and the metrics that are derived from them."""

from torch import Tensor

from onmt_wr.transforms.base import SIDES

# Sums by name. Tensors stay on the device until they are reported.
type Statistics = dict[str, Tensor | float]


def add_statistics(total: Statistics, increment: Statistics) -> Statistics:
    """Return the sums of both arguments, which are not modified."""
    return total | {name: total.get(name, 0) + value for name, value in increment.items()}


def compute_training_metrics(statistics: Statistics) -> dict[str, float]:
    """Return averages per token, by their names in the metrics file. This waits for the device."""
    sums = {name: float(value) for name, value in statistics.items()}
    token_count = sums["tgt_tokens"]
    metrics = {
        "xent": sums["loss"] / token_count,
        "nll": sums["nll"] / token_count,
        "accuracy": 100 * sums["correct"] / token_count,
    }
    if "divergence" in sums:
        metrics["divergence"] = sums["divergence"] / token_count
    for side in SIDES:
        if sums.get(f"{side}_eligible"):
            metrics[f"wr_{side}_rate"] = sums[f"{side}_chosen"] / sums[f"{side}_eligible"]
    discriminator_tokens = sum(sums.get(f"{side}_discriminator_tokens", 0) for side in SIDES)
    if discriminator_tokens:
        discriminator_loss = sums["src_discriminator_loss"] + sums["tgt_discriminator_loss"]
        metrics["wr_discriminator_loss"] = discriminator_loss / discriminator_tokens
    return metrics
