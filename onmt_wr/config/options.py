"""The options of a command: OpenNMT-py's parser with the schema applied."""

import ast
from argparse import Action
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, get_args

import yaml
from onmt import opts
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_wr.config import schema
from onmt_wr.config.frozen import thaw
from onmt_wr.config.rules import AUTO, OPENNMT_DEFAULT, Rule
from onmt_wr.errors import format_unknown_name_error
from onmt_wr.transforms.options import get_option_defaults

_COMMAND_DESCRIPTIONS = {
    "train": "Train a model. Run the same command again to resume it.",
    "build_vocab": "Learn the subword models and the vocabularies.",
    "translate": "Translate a file, line by line.",
}
_TRUE_SPELLINGS = ("true", "yes", "on", "1")
_FALSE_SPELLINGS = ("false", "no", "off", "0")
_TYPE_NAMES: dict[object, str] = {int: "an integer", float: "a number"}
_NAMED_ENTRIES_FORMATS = {
    "data": "`data` must map each corpus name to its settings, such as path_src and path_tgt",
    "stages": "`stages` must map each stage name to its settings",
}


class CommandOptions:
    """The parser of one command, with each option's argparse action and rule by its key."""

    def __init__(self, command: str) -> None:
        self.parser = _create_opennmt_parser(command)
        declared_rules = _add_schema_options(self.parser, command)
        self.actions: dict[str, Action] = {
            action.dest: action
            for action in self.parser._actions
            if action.dest not in ("help", "config", "save_config")
        }
        self.rules = {key: declared_rules.get(key, Rule()) for key in self.actions}
        self.keys_by_name: dict[str, str] = {}  # an option may have several names
        for key, action in self.actions.items():
            _apply_rule(self.rules[key], action)
            for flag in action.option_strings:
                self.keys_by_name[flag.lstrip("-")] = key
        self.keys_by_name.update({key: key for key in self.actions})

    @property
    def defaults(self) -> dict[str, Any]:
        """A new dict of every option's default value."""
        defaults = {key: thaw(action.default) for key, action in self.actions.items()}
        for key, value in defaults.items():
            if key.endswith("_onmttok_kwargs"):
                defaults[key] = _parse_tokenizer_options(key, value)
        return defaults

    def parse_value(self, key: str, value: Any) -> Any:
        """Convert a value from YAML, Python or a flag to its option's type.

        Raises:
            ValueError: if the value is invalid for the option.
        """
        action = self.actions[key]
        if key in _NAMED_ENTRIES_FORMATS:
            return _parse_named_entries(key, value)
        if key.endswith("_onmttok_kwargs"):
            return _parse_tokenizer_options(key, value)
        if action.nargs in ("+", "*"):
            items = value if isinstance(value, list | tuple) else [value]
            return [self._parse_scalar(key, item) for item in items]
        if isinstance(value, list | tuple | Mapping) and action.type is not yaml.safe_load:
            raise ValueError(f"{key} takes one value, and is {value}")
        return self._parse_scalar(key, value)

    def _parse_scalar(self, key: str, value: Any) -> Any:
        action = self.actions[key]
        rule = self.rules[key]
        text = parse_language_code(value) if "_lang" in key else str(value)
        if rule.accepts_auto and text == AUTO:
            return AUTO
        if type(action).__name__ == "DeprecateAction":
            raise ValueError(f"{key} is from an older OpenNMT-py: write precision: {key}")
        if action.nargs == 0 or action.type is bool:
            return _parse_boolean(key, text)

        convert: Any = action.type or str
        is_parsed_yaml = convert is yaml.safe_load and not isinstance(value, str)
        try:
            parsed = value if is_parsed_yaml else convert(text)
        except (ValueError, yaml.YAMLError):
            raise ValueError(f"{key} is '{text}', and must be {_TYPE_NAMES.get(convert)}") from None
        if action.choices is not None:
            parsed = _parse_choice(key, text, list(action.choices))
        if rule.range and not rule.range.is_met(parsed):
            raise ValueError(f"{key} is {parsed}, and must be {rule.range.description}")
        return parsed


def parse_language_code(value: object) -> str:
    """Return a YAML value as a language code. YAML reads `no`, Norwegian, as a boolean."""
    return "no" if value is False else str(value)


def _parse_boolean(key: str, text: str) -> bool:
    if text.lower() in _TRUE_SPELLINGS:
        return True
    if text.lower() in _FALSE_SPELLINGS:
        return False
    raise ValueError(f"{key} is '{text}', and must be true or false")


def _parse_choice(key: str, text: str, choices: list[object]) -> object:
    for choice in choices:
        if str(choice).lower() == text.lower():
            return choice
    raise ValueError(format_unknown_name_error(f"value of {key}", text, map(str, choices)))


def _parse_named_entries(key: str, value: Any) -> dict[str, Any]:
    try:
        entries = yaml.safe_load(value) if isinstance(value, str) else thaw(value)
        return {str(name): {**(entry or {})} for name, entry in entries.items()}
    except (AttributeError, TypeError, ValueError, yaml.YAMLError):
        raise ValueError(_NAMED_ENTRIES_FORMATS[key]) from None


def _parse_tokenizer_options(key: str, value: Any) -> dict[str, Any]:
    """Parse the value as a literal, because OpenNMT-py would pass it to `eval`."""
    try:
        return {"mode": "none"} | ast.literal_eval(str(thaw(value)))
    except (SyntaxError, TypeError, ValueError):
        raise ValueError(f"{key} must be a dictionary, such as {{'mode': 'aggressive'}}") from None


def _create_opennmt_parser(command: str) -> ArgumentParser:
    parser = ArgumentParser(description=_COMMAND_DESCRIPTIONS[command])
    if command == "build_vocab":
        opts.data_prepare_opts(parser, build_vocab_only=True)
        parser.set_defaults(n_sample=-1)
    elif command == "train":
        opts.train_opts(parser)
    else:
        opts.translate_opts(parser)
    return parser


def _add_schema_options(parser: ArgumentParser, command: str) -> dict[str, Rule]:
    """Add the schema's options that `parser` lacks, and return all declared rules by key."""
    if command == "translate":
        rules = dict(schema.UPSTREAM_TRANSLATION_RULES)
    else:
        rules = dict(schema.UPSTREAM_TRAINING_RULES)
    existing_keys = {action.dest for action in parser._actions}
    group = parser.add_argument_group("onmt_wr")
    for section in schema.SECTIONS[command]:
        for field in fields(section):
            rules[field.name] = field.metadata["rule"]
            if field.name not in existing_keys:
                group.add(f"-{field.name}", f"--{field.name}", **_get_argparse_keywords(field.type))
    return rules


def _get_argparse_keywords(annotation: Any) -> dict[str, Any]:
    """Translate `bool`, `T`, `T | None` or `tuple[T, ...]` into keywords of `add_argument`."""
    if annotation is bool:
        return {"action": "store_true"}
    type_arguments = get_args(annotation)
    if not type_arguments:
        return {"type": annotation}
    if type_arguments[-1] is ...:
        return {"type": type_arguments[0], "nargs": "*"}
    return {"type": type_arguments[0]}


def _apply_rule(rule: Rule, action: Action) -> None:
    action.required = False  # a config file may supply the value, so it is checked later
    action.help = rule.help or action.help or ""
    if rule.accepts_auto:
        action.help += " `auto` derives it from the corpus size."
    if rule.default is not OPENNMT_DEFAULT:
        action.default = rule.default
    if rule.choices:
        action.choices = [*(action.choices or ()), *rule.choices]


def get_command_options(command: str) -> CommandOptions:
    return _build_command_options(command, tuple(AVAILABLE_TRANSFORMS.values()))


@cache
def _build_command_options(command: str, _transform_classes: object) -> CommandOptions:
    """The transform classes are in the cache key, since a user module adds options with them."""
    return CommandOptions(command)


def get_all_option_names() -> set[str]:
    """Return the option names that at least one command accepts."""
    names: set[str] = set()
    for command in _COMMAND_DESCRIPTIONS:
        names.update(get_command_options(command).keys_by_name)
    return names


def find_transforms_with_option(key: str) -> list[str]:
    """Return the transforms that read option `key`. The languages belong to no transform."""
    if key in schema.LANGUAGE_OPTIONS:
        return []
    return [name for name in AVAILABLE_TRANSFORMS if key in get_option_defaults(name)]
