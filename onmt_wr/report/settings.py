"""The settings in which an experiment's systems differ."""

from collections.abc import Mapping, Sequence
from typing import Any

from onmt_wr.experiments.variants import RUNNER_MANAGED_OPTIONS, Variant

# By setting, then by system. A system that does not set the option has the value None.
SettingDifferences = dict[str, dict[str, Any]]


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Replace nested mappings by keys such as `finish.train_steps`."""
    flat_settings = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            flat_settings.update(_flatten_settings(value, f"{prefix}{key}."))
        else:
            flat_settings[f"{prefix}{key}"] = value
    return flat_settings


def _collect_settings(variant: Variant) -> dict[str, Any]:
    settings = {
        key: value for key, value in variant.settings.items() if key not in RUNNER_MANAGED_OPTIONS
    }
    if variant.joint_settings is not None:
        settings["joint"] = True
    if variant.finish_settings is not None:
        settings["finish"] = variant.finish_settings
    return _flatten_settings(settings)


def find_setting_differences(variants: Sequence[Variant]) -> SettingDifferences:
    """Compare the settings of `variants`, which are all of one pair, including their recipes'."""
    settings_by_system = {variant.system: _collect_settings(variant) for variant in variants}
    keys: set[str] = set()
    for settings in settings_by_system.values():
        keys.update(settings)
    differences = {}
    for key in sorted(keys):
        values = {system: settings.get(key) for system, settings in settings_by_system.items()}
        first_value = next(iter(values.values()))
        if any(value != first_value for value in values.values()):
            differences[key] = values
    return differences
