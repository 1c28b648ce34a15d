"""The resolved settings of `onmt_translate` and `load_translator`."""

from argparse import Namespace
from dataclasses import dataclass, field, fields
from typing import Any

from onmt.utils.parse import ArgumentParser

from onmt_wr.config import checks
from onmt_wr.config.frozen import Settings, build_section, freeze, thaw
from onmt_wr.config.options import get_command_options
from onmt_wr.config.parsing import Request, request
from onmt_wr.config.schema import TranslatorConfig
from onmt_wr.errors import raise_if_errors

OPENNMT_SENTENCES_PER_BATCH = 30


@dataclass(frozen=True)
class DecodingConfig(TranslatorConfig):
    request: Request = field(kw_only=True)

    @property
    def settings(self) -> Settings:
        """The value of every option of `onmt_translate`."""
        settings = get_command_options("translate").defaults
        settings.update(self.request.settings)
        for option in fields(TranslatorConfig):
            settings[option.name] = getattr(self, option.name)
        return freeze(settings)

    def to_namespace(self) -> Namespace:
        """Return the settings in the form that OpenNMT-py's translator takes."""
        settings = self.settings
        return Namespace(**thaw(settings), _all_transform=settings["transforms"])


def resolve_decoding_config(translation_request: Request) -> DecodingConfig:
    """Apply the defaults and validate the result. Raises UserError."""
    requested = translation_request.settings
    settings = get_command_options("translate").defaults | dict(requested)
    if "batch_size" in requested and "batch_type" not in requested:
        settings["batch_type"] = "sents"  # OpenNMT-py's default
    elif "batch_size" not in requested and settings["batch_type"] == "sents":
        settings["batch_size"] = OPENNMT_SENTENCES_PER_BATCH
    if settings["gpu"] < 0 and settings["gpu_ranks"]:
        settings["gpu"] = settings["gpu_ranks"][0]
    section = build_section(TranslatorConfig, settings)
    config = DecodingConfig(**vars(section), request=translation_request)

    errors = list(translation_request.errors)
    errors.extend(checks.find_gpu_errors(config.gpu + 1, "gpu"))
    if config.n_best > config.beam_size:
        errors.append(f"n_best is {config.n_best}, more than beam_size, {config.beam_size}")
    opt = config.to_namespace()
    errors.extend(checks.run_opennmt_validators(opt, ArgumentParser.validate_translate_opts))
    errors.extend(checks.find_transform_errors(opt))
    raise_if_errors(errors)
    return config


def build_decoding_config(**settings: Any) -> DecodingConfig:
    """Return the config for options of `onmt_translate` that are given as keywords."""
    return resolve_decoding_config(request("translate", settings))
