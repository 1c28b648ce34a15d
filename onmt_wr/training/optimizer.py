"""The parameter update: OpenNMT-py's optimizers and schedules, Muon, and fp16 loss scaling."""

import math
from argparse import Namespace
from functools import partial
from typing import Any

import torch
from onmt.utils.optimizers import Optimizer as OpenNMTOptimizer
from onmt.utils.optimizers import build_torch_optimizer
from torch import Tensor, nn

from onmt_wr.config.schema import OptimizerConfig
from onmt_wr.errors import UserError
from onmt_wr.training.moving_average import MovingAverage
from onmt_wr.training.muon import Muon, select_hidden_matrices
from onmt_wr.training.objective import Objective


def _compute_inverse_sqrt_factor(step: int, warmup_steps: int) -> float:
    return min(step / warmup_steps, math.sqrt(warmup_steps / step))


def _compute_linear_factor(step: int, warmup_steps: int, train_steps: int) -> float:
    decay_factor = (train_steps + 1 - step) / max(1, train_steps + 1 - warmup_steps)
    return max(0, min(step / warmup_steps, decay_factor))


def _install_schedule(optimizer: OpenNMTOptimizer, config: OptimizerConfig) -> None:
    """Set the learning rate schedule, if `decay_method` is one that OpenNMT-py does not have."""
    warmup_steps = max(1, config.warmup_steps)
    if config.decay_method == "inverse_sqrt":
        optimizer._learning_rate_decay_fn = partial(
            _compute_inverse_sqrt_factor, warmup_steps=warmup_steps
        )
    elif config.decay_method == "linear":
        optimizer._learning_rate_decay_fn = partial(
            _compute_linear_factor, warmup_steps=warmup_steps, train_steps=config.train_steps
        )


def _enable_fused_adam(optimizer: Any) -> None:
    """Switch an existing Adam optimizer to its fused kernel. Other optimizers are not changed."""
    if not isinstance(optimizer, torch.optim.Adam):
        return
    group = optimizer.param_groups[0]
    group["fused"] = True
    # `Adam(fused=True)` sets this attribute. Without it, GradScaler synchronizes with the device.
    vars(optimizer)["_step_supports_amp_scaling"] = True
    device = group["params"][0].device
    for state in optimizer.state.values():
        state["step"] = torch.as_tensor(state["step"], dtype=torch.float32, device=device)


class Optimizer:
    """Updates the model and the discriminator, with up to three torch optimizers."""

    def __init__(self, objective: Objective, config: OptimizerConfig, hidden_size: int) -> None:
        self.config = config
        self.model = objective.network.model
        dtype = objective.network.dtype
        uses_muon = config.optim == "muon"

        opt = Namespace(**vars(config), hidden_size=hidden_size, model_dtype="", train_from="")
        if uses_muon:
            opt.optim = "adam"  # for the parameters that Muon does not update
        self.opennmt_optimizer = OpenNMTOptimizer.from_opt(self.model, opt)
        _install_schedule(self.opennmt_optimizer, config)
        self.model_optimizer = self.opennmt_optimizer._optimizer

        # These are saved separately, so that OpenNMT-py can load the state of `model_optimizer`.
        # The keys are stored in checkpoints.
        self.extra_optimizers: dict[str, Any] = {}
        # All except Muon. Together they have each parameter exactly once.
        self.standard_optimizers = [self.model_optimizer]
        if objective.discriminator is not None:
            opt.optim = opt.optim.replace("sparse", "")
            discriminator_optimizer = build_torch_optimizer(objective.discriminator, opt)
            self.extra_optimizers["discriminator"] = discriminator_optimizer
            self.standard_optimizers.append(discriminator_optimizer)
        if uses_muon:
            matrices = select_hidden_matrices(self.model)
            self.extra_optimizers["muon"] = Muon(
                matrices, dtype, config.muon_momentum, config.muon_iterations
            )
        # In the order of their steps. Muon clears its gradients before `model_optimizer` runs.
        self.all_optimizers = [*self.extra_optimizers.values(), self.model_optimizer]
        for optimizer in self.all_optimizers:
            _enable_fused_adam(optimizer)

        self.scaler = torch.amp.GradScaler("cuda") if dtype == torch.float16 else None
        self.moving_average = MovingAverage(self.model, config.average_decay, config.average_every)
        self.adam_rate_factor = config.muon_adam_factor if uses_muon else 1
        self.plateau_factor = 1.0
        self.remaining_budget_fraction = 1.0  # of time_budget
        self.step_limit = config.train_steps  # 0 if only time_budget or early stopping ends the run

    @property
    def completed_steps(self) -> int:
        """The number of completed steps."""
        return self.opennmt_optimizer.training_step - 1

    @property
    def remaining_fraction(self) -> float:
        """The fraction of the run that is left, by its steps or by time_budget."""
        step_fraction = 1 - self.completed_steps / self.step_limit if self.step_limit else 1
        return min(step_fraction, self.remaining_budget_fraction)

    @property
    def learning_rate(self) -> float:
        """The rate of the next step: the schedule's, reduced by the time budget and by plateaus."""
        learning_rate = self.opennmt_optimizer.learning_rate()
        if self.step_limit != self.config.train_steps:  # time_budget replaces the linear decay
            warmup_factor = (self.completed_steps + 1) / max(1, self.config.warmup_steps)
            learning_rate = self.config.learning_rate * warmup_factor
        if self.remaining_budget_fraction < 1:
            budget_limit = self.config.learning_rate * self.remaining_budget_fraction
            learning_rate = min(learning_rate, budget_limit)
        return learning_rate * self.plateau_factor

    def apply_loss_scale(self, value: Tensor) -> Tensor:
        """Multiply `value` by the fp16 loss scale. With other dtypes, return it unchanged."""
        return value if self.scaler is None else self.scaler.scale(value)

    def zero_grad(self) -> None:
        """Set all gradients to None."""
        for optimizer in self.all_optimizers:
            optimizer.zero_grad()

    def step(self) -> None:
        """Update the parameters from their gradients, and clear the gradients."""
        learning_rate = self.learning_rate
        self._unscale_and_clip_gradients()
        self._apply_weight_decay(learning_rate)
        for optimizer in self.all_optimizers:
            self._step_optimizer(optimizer, learning_rate)
        if self.scaler is not None:
            self.scaler.update()
        self.zero_grad()
        self.opennmt_optimizer._training_step += 1
        self.opennmt_optimizer._decay_step += 1
        self.moving_average.update_average(self.completed_steps)

    def _unscale_and_clip_gradients(self) -> None:
        max_norm = self.opennmt_optimizer._max_grad_norm
        for optimizer in self.standard_optimizers:
            if self.scaler is not None:
                self.scaler.unscale_(optimizer)
            if max_norm > 0:
                for group in optimizer.param_groups:
                    nn.utils.clip_grad_norm_(group["params"], max_norm)

    def _apply_weight_decay(self, learning_rate: float) -> None:
        """Apply decoupled weight decay to the trainable matrices of the model."""
        if not self.config.weight_decay:
            return
        matrices = [
            parameter.detach()
            for parameter in self.model.parameters()
            if parameter.dim() > 1 and parameter.requires_grad
        ]
        torch._foreach_mul_(matrices, 1 - learning_rate * self.config.weight_decay)

    def _step_optimizer(self, optimizer: Any, learning_rate: float) -> None:
        is_muon = isinstance(optimizer, Muon)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate if is_muon else learning_rate * self.adam_rate_factor
        if self.scaler is None:
            optimizer.step()
        elif is_muon:
            # `model_optimizer` also has Muon's matrices, so its overflow check covers them.
            (found_inf,) = self.scaler._found_inf_per_device(self.model_optimizer).values()
            optimizer.step(skip_update=found_inf > 0)
        else:
            self.scaler.step(optimizer)

    def get_opennmt_state(self) -> dict[str, Any]:
        """Return the "optim" entry of a checkpoint, which unextended OpenNMT-py can load."""
        state = self.opennmt_optimizer.state_dict()
        if isinstance(self.model_optimizer, torch.optim.Adam):
            # OpenNMT-py requires a torch version that has no fused Adam on the CPU.
            state["optimizer"]["param_groups"][0]["fused"] = None
        return state

    def load_opennmt_state(self, state: dict[str, Any], load_moments: bool) -> None:
        """Load the step counts from a checkpoint's "optim" entry, and optionally the moments."""
        if not load_moments:
            state = {key: value for key, value in state.items() if key != "optimizer"}
        try:
            self.opennmt_optimizer.load_state_dict(state)
        except (KeyError, ValueError):
            raise UserError(
                "the optimizer state in train_from does not match these settings "
                f"(optim={self.config.optim}); set `reset_optim: all`"
            ) from None
        _enable_fused_adam(self.model_optimizer)

    def state_dict(self) -> dict[str, Any]:
        """Return the state that `get_opennmt_state` omits.

        Call this inside `use_averaged_weights`, where the shadow weights are the training weights.
        """
        training_weights = self.moving_average.shadow_weights
        return {
            "optimizers": {
                name: optimizer.state_dict() for name, optimizer in self.extra_optimizers.items()
            },
            "scaler": None if self.scaler is None else self.scaler.state_dict(),
            "live_weights": None if training_weights is None else list(training_weights),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimizer in self.extra_optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
            _enable_fused_adam(optimizer)
        if self.scaler is not None and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        if state["live_weights"]:
            self.moving_average.restore_training_weights(state["live_weights"])
