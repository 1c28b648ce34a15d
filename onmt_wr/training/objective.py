"""The training loss of a batch."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from onmt_wr.datasets.packing import Batch
from onmt_wr.kernels.cross_entropy import compute_output_loss
from onmt_wr.models.base import Network
from onmt_wr.training.sampled_softmax import OutputLayer, SoftmaxSampler
from onmt_wr.training.statistics import Statistics
from onmt_wr.training.word_regularization import WordRegularizer


@dataclass
class Objective:
    """Cross-entropy, plus the discriminator loss and the consistency loss if they are enabled."""

    network: Network
    label_smoothing: float = 0.0
    regularizer: WordRegularizer | None = None
    # If not zero, a second forward pass runs on the unperturbed input, and the divergence between
    # the outputs of the two passes is added to the loss with this weight.
    consistency_weight: float = 0.0
    softmax_sampler: SoftmaxSampler | None = None  # None gives the exact softmax

    @property
    def discriminator(self) -> nn.Module | None:
        return None if self.regularizer is None else self.regularizer.discriminator

    def parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the model and of the discriminator."""
        parameters = list(self.network.model.parameters())
        if self.discriminator is not None:
            parameters.extend(self.discriminator.parameters())
        return parameters

    def __call__(self, batch: Batch) -> tuple[Tensor, Statistics]:
        """Return the loss, summed over the tokens of `batch`, and the batch's statistics."""
        statistics: Statistics = dict(batch.sizes)
        discriminator_loss: Tensor | float = 0.0
        if self.regularizer is None:
            _, decoder_states = self.network.forward_unperturbed(batch)
        else:
            src = self.regularizer.perturb_side(batch, "src")
            tgt = self.regularizer.perturb_side(batch, "tgt")
            encoder_states, decoder_states = self.network(
                batch, src.perturbed.embeddings, tgt.perturbed.embeddings
            )
            for side, states, side_input in (
                ("src", encoder_states, src),
                ("tgt", decoder_states, tgt),
            ):
                side_loss, side_statistics = self.regularizer.compute_discriminator_loss(
                    side, states, side_input
                )
                discriminator_loss = discriminator_loss + side_loss
                statistics.update(side_statistics)

        # [forward passes, target rows, hidden size]
        if self.consistency_weight:
            _, unperturbed_states = self.network.forward_unperturbed(batch)
            outputs = torch.stack([unperturbed_states, decoder_states])
        else:
            outputs = decoder_states[None]
        labels = batch.labels
        is_real_token = labels != batch.tgt.padding_id
        generator = self.network.model.generator
        output_layer = OutputLayer(generator.weight, generator.bias, labels)
        if self.softmax_sampler is not None:
            output_layer = self.softmax_sampler.sample_output_layer(generator, labels)
        loss = compute_output_loss(
            outputs,
            *output_layer,
            is_real_token,
            self.label_smoothing,
            self.consistency_weight,
            batch.loss_scale,
        )
        statistics["loss"] = loss.smoothed
        statistics["nll"] = loss.nll
        statistics["correct"] = loss.correct_count
        if self.consistency_weight:
            statistics["divergence"] = loss.divergence
        return loss.total + discriminator_loss, statistics
