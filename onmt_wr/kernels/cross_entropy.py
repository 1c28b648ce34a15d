"""The output layer fused with its loss. Rows are processed in chunks, to limit the logits' size."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_wr.kernels.divergence import compute_symmetric_kl_divergence
from onmt_wr.kernels.matmul import ROW_MULTIPLE, build_prepacked_linear, compute_weight_gradient
from onmt_wr.kernels.native.launch import allocate_per_thread, is_native, run_kernel

CHUNK_ROWS = 1024
_MIN_PROBABILITY = 1e-37

# Indices into the per-token statistics [4, passes, rows]. The native kernel fills the first three.
_LOGIT_MARGIN = 0  # the label's logit minus the mean logit
_NLL = 1
_IS_CORRECT = 2
_DIVERGENCE = 3


class OutputLoss(NamedTuple):
    """Each field is summed over the tokens and averaged over the passes."""

    total: Tensor  # smoothed + consistency × divergence; the only field with a gradient
    smoothed: Tensor  # the label-smoothed cross-entropy
    nll: Tensor
    correct_count: Tensor  # the number of labels that have the highest logit
    divergence: Tensor


class _LossConfig(NamedTuple):
    smoothing: float
    consistency: float
    needs_gradient: bool
    loss_scale: Tensor | None


def _choose_chunk_size(states: Tensor) -> int:
    """Return a number of rows that splits `states` [passes, rows, width] into similar chunks.

    A narrow model's chunks stay in the cache. A wide model's amortise the reading of the weight.
    """
    pass_count, row_count, width = states.shape
    max_logit_rows = 4 * CHUNK_ROWS if states.is_cuda else min(CHUNK_ROWS, 4 * width)
    chunk_count = math.ceil(row_count / (max_logit_rows / pass_count))
    return math.ceil(row_count / chunk_count / ROW_MULTIPLE) * ROW_MULTIPLE


def _compute_probabilities(logits: Tensor) -> Tensor:
    """Return the softmax of `logits`, which it overwrites unless they are fp16."""
    if logits.dtype == torch.float16:  # a rare token's probability underflows in fp16
        return logits.softmax(-1, dtype=torch.float32)
    return torch._softmax(logits, -1, False, out=logits)


def _compute_chunk_loss(
    logits: Tensor, labels: Tensor, token_mask: Tensor, config: _LossConfig, statistics: Tensor
) -> Tensor | None:
    """Fill `statistics` [4, passes, rows], and overwrite `logits` [passes, rows, vocabulary].

    If `config.needs_gradient`, `logits` receives its gradient and the bias gradient is returned.
    """
    pass_count, _, vocab_size = logits.shape
    if pass_count > 1 or not is_native(logits):
        return _compute_chunk_loss_in_torch(logits, labels, token_mask, config, statistics)
    grad_bias = allocate_per_thread(vocab_size)
    run_kernel(
        "cross_entropy.compute_loss",
        logits[0],
        labels,
        token_mask,
        float(config.smoothing),
        statistics[:, 0],
        config.needs_gradient,
        grad_bias,
        allocate_per_thread(vocab_size),
    )
    return grad_bias.sum(0) if config.needs_gradient else None


def _compute_chunk_loss_in_torch(
    logits: Tensor, labels: Tensor, token_mask: Tensor, config: _LossConfig, statistics: Tensor
) -> Tensor | None:
    pass_count, row_count, vocab_size = logits.shape
    smoothing = config.smoothing
    sum_dtype = None if is_native(logits) else torch.float32  # a row's sum overflows in fp16

    label_index = (slice(None), torch.arange(row_count, device=logits.device), labels)
    label_logits = logits[label_index]
    statistics[_IS_CORRECT] = label_logits == logits.amax(-1)
    if smoothing:
        mean_logits = logits.sum(-1, dtype=sum_dtype).float() / vocab_size
        statistics[_LOGIT_MARGIN] = label_logits - mean_logits
    if config.consistency:
        logit_difference = logits[0] - logits[1]  # before the softmax overwrites the logits

    probabilities = _compute_probabilities(logits)
    label_probabilities = probabilities[label_index].float()
    statistics[_NLL] = -label_probabilities.clamp_min(_MIN_PROBABILITY).log()
    if config.consistency:
        statistics[_DIVERGENCE], grad_divergence = compute_symmetric_kl_divergence(
            probabilities, logit_difference.to(probabilities.dtype)
        )
    if not config.needs_gradient:
        return None

    grad_logits = probabilities
    if smoothing:
        grad_logits.sub_(smoothing / vocab_size)
    # Indexing is used because on a CPU, scatter_ first copies the whole chunk to fp32.
    label_target = 1 - smoothing + smoothing / vocab_size
    grad_logits[label_index] = (label_probabilities - label_target).to(grad_logits.dtype)
    if config.consistency:
        grad_logits.add_(grad_divergence, alpha=pass_count * config.consistency)
    row_weights = token_mask if config.loss_scale is None else token_mask * config.loss_scale
    torch.mul(grad_logits, row_weights[:, None].to(grad_logits.dtype), out=logits)
    return logits.sum((0, 1), dtype=sum_dtype)


class _ChunkedLoss(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, while its logits are in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        token_mask: Tensor,
        config: _LossConfig,
    ) -> tuple[Tensor, ...]:
        pass_count, row_count, width = states.shape
        chunk_size = _choose_chunk_size(states)
        token_mask = token_mask.float()
        grad_state_chunks = []
        grad_weight = None
        grad_bias = torch.zeros_like(bias)
        weight = weight.to(states.dtype)
        compute_logits = build_prepacked_linear(weight, bias)
        if config.needs_gradient:
            compute_grad_states = build_prepacked_linear(weight.T)
        statistics = torch.zeros(4, pass_count, row_count, device=states.device)

        for start in range(0, row_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            chunk_states = states[:, chunk].flatten(0, 1)
            logits = compute_logits(chunk_states)
            chunk_grad_bias = _compute_chunk_loss(
                logits.unflatten(0, (pass_count, -1)),
                labels[chunk],
                token_mask[chunk],
                config,
                statistics[..., chunk],
            )
            if chunk_grad_bias is not None:
                grad_logits = logits  # overwritten by _compute_chunk_loss
                grad_states = compute_grad_states(grad_logits)
                grad_state_chunks.append(grad_states.view(pass_count, -1, width))
                grad_weight = compute_weight_gradient(grad_logits, chunk_states, grad_weight)
                grad_bias += chunk_grad_bias

        # The margin's row becomes the smoothed cross-entropy: smoothing × margin + nll.
        statistics[_LOGIT_MARGIN].mul_(config.smoothing).add_(statistics[_NLL])
        if config.needs_gradient:
            grad_states = torch.cat(grad_state_chunks, 1)
            ctx.save_for_backward(grad_states, grad_weight, grad_bias, config.loss_scale)
        smoothed, nll, correct, kl_divergence = (statistics * token_mask).mean(1).sum(1).unbind()
        ctx.mark_non_differentiable(smoothed, nll, correct, kl_divergence)
        total = smoothed + config.consistency * kl_divergence
        return total, smoothed, nll, correct, kl_divergence

    @staticmethod
    def backward(ctx: Any, grad_total: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        grad_states, grad_weight, grad_bias, loss_scale = ctx.saved_tensors
        pass_count = len(grad_states)
        if loss_scale is None:
            factor = grad_total / pass_count
        else:
            factor = grad_total / (loss_scale * pass_count)
        gradients = (grad_states * factor, grad_weight.float().mul_(factor), grad_bias * factor)
        return *gradients, None, None, None


def compute_output_loss(
    states: Tensor,
    weight: Tensor,
    bias: Tensor,
    labels: Tensor,
    token_mask: Tensor,
    smoothing: float,
    consistency: float = 0.0,
    loss_scale: Tensor | None = None,
) -> OutputLoss:
    """Apply the output layer to `states`, and return the label-smoothed cross-entropy.

    Args:
        states: [passes, rows, width]. There are two passes if `consistency` is set, otherwise one.
        labels: [rows].
        token_mask: [rows], false for padding.
        consistency: the weight of the divergence between the two passes.
        loss_scale: the factor by which the loss will be multiplied before the backward pass. The
            gradients are computed here, so in fp16 they would underflow or overflow without it.
    """
    config = _LossConfig(
        smoothing=smoothing,
        consistency=consistency,
        needs_gradient=torch.is_grad_enabled(),
        loss_scale=loss_scale if states.dtype == torch.float16 else None,
    )
    losses = _ChunkedLoss.apply(states, weight, bias, labels, token_mask, config)
    return OutputLoss(*losses)
