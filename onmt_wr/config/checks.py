"""Validation that training and translation share: devices, OpenNMT-py's checks, unused options."""

import logging
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from onmt.utils.parse import ArgumentParser

from onmt_wr.config import adapter
from onmt_wr.config.frozen import Settings, thaw
from onmt_wr.config.options import find_transforms_with_option, get_command_options
from onmt_wr.kernels.gpus import diagnose_gpu, diagnose_requested_gpus

logger = logging.getLogger("onmt")


def find_gpu_errors(required_count: int, option_name: str) -> Iterator[str]:
    """Yield the reasons why the GPUs that `gpu` or `gpu_ranks` asks for cannot be used."""
    if required_count == 0:
        return
    available_count = torch.cuda.device_count()
    if required_count > available_count:
        yield (
            f"{option_name} requires {required_count} GPU(s), and torch finds {available_count}; "
            "remove it to use the CPU"
        )
        return
    if option_name == "gpu":
        reasons = [diagnose_gpu(required_count - 1)]
    else:
        reasons = list(diagnose_requested_gpus(required_count))
    for reason in reasons:
        if reason:
            yield f"{option_name} cannot be used: {reason}"


def run_opennmt_validators(
    opt: Namespace, *validators: Callable[[Namespace], None]
) -> Iterator[str]:
    """Yield the message of each validator that rejects `opt`."""
    for validate in validators:
        try:
            validate(opt)
        except (AssertionError, ValueError) as error:
            yield " ".join(str(error).split())


def find_transform_errors(opt: Namespace) -> Iterator[str]:
    serialized = adapter.serialize_mapping_options(opt)
    return run_opennmt_validators(serialized, ArgumentParser._validate_transforms_opts)


def find_unused_options(
    command: str, settings: Settings, config: Any, used_transforms: set[str]
) -> dict[str, str]:
    """Return each key of `settings` that has no effect, with its unmet requirement."""
    options = get_command_options(command)
    defaults = options.defaults
    requirements = {}
    for key, value in settings.items():
        if key not in defaults or thaw(value) == defaults[key]:
            continue
        transform_names = find_transforms_with_option(key)
        condition = options.rules[key].requires
        if transform_names and used_transforms.isdisjoint(transform_names):
            requirements[key] = f"the transform {' or '.join(transform_names)}"
        elif condition and not condition.is_met(config):
            requirements[key] = condition.description
    return requirements


def warn_about_unused_options(requirements: dict[str, str], scope: str = "") -> None:
    """Log one warning for each requirement. `scope` follows the keys, as in " of corpus news"."""
    keys_by_requirement = defaultdict(list)
    for key, requirement in requirements.items():
        keys_by_requirement[requirement].append(key)
    for requirement, keys in keys_by_requirement.items():
        if len(keys) == 1:
            logger.warning("%s%s has no effect: it needs %s", keys[0], scope, requirement)
        else:
            logger.warning("%s%s have no effect: they need %s", ", ".join(keys), scope, requirement)
