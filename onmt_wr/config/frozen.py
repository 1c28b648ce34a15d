"""Conversion of settings to and from immutable containers."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from immutabledict import immutabledict

Settings = Mapping[str, Any]


def freeze(value: Any) -> Any:
    """Return a deep copy of `value` in which mappings are immutable and lists are tuples."""
    if isinstance(value, Mapping):
        return immutabledict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return tuple(freeze(item) for item in value)
    return value


def thaw(value: Any) -> Any:
    """Return a deep copy of `value` in plain dicts and lists, as YAML and checkpoints require."""
    if isinstance(value, Mapping):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [thaw(item) for item in value]
    return value


def build_section[T](section_class: type[T], settings: Settings) -> T:
    """Instantiate a dataclass of the schema from the settings that its fields name."""
    names = [field.name for field in fields(section_class)]  # type: ignore[arg-type]
    return section_class(**{name: freeze(settings[name]) for name in names})


def as_list(value: Any) -> list[Any]:
    """Normalize a setting that takes one value or several. None gives an empty list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def iterate_strings(value: Any) -> Iterator[str]:
    """Yield the strings in a setting, including the values of nested mappings and lists."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from iterate_strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_strings(item)
