"""Parsing of YAML, flags and Python arguments into a typed `Request`."""

import logging
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from onmt_wr.config.frozen import Settings, as_list, freeze, thaw
from onmt_wr.config.options import CommandOptions, get_all_option_names, get_command_options
from onmt_wr.config.paths import check_output_paths
from onmt_wr.config.recipes import list_recipe_files, read_recipe
from onmt_wr.config.rules import AUTO
from onmt_wr.config.user_modules import import_user_modules
from onmt_wr.errors import UserError, format_unknown_name_error, raise_if_errors
from onmt_wr.files import write_lines

logger = logging.getLogger("onmt")
_FLAG_PATTERN = re.compile(r"--?(?P<name>[A-Za-z]\w*)(?:=(?P<value>.*))?", re.DOTALL)
# Options of OpenNMT-py 1 and 2 that have no effect in 3.5.1.
_OBSOLETE_OPTIONS = {
    "dump_fields",
    "dynamic_dict",
    "epochs",
    "gpu_verbose",
    "gpuid",
    "max_generator_batches",
    "pool_factor",
    "queue_size",
    "shard_size",
    "train_eval_steps",
    "train_metrics",
}
# Ignoring one of these would train a different model than the config describes.
_RENAMED_OPTIONS = {
    "rnn_size": "hidden_size",
    "enc_rnn_size": "enc_hid_size",
    "dec_rnn_size": "dec_hid_size",
    "fix_word_vecs_enc": "freeze_word_vecs_enc",
    "fix_word_vecs_dec": "freeze_word_vecs_dec",
}
# Not an option, but the translate.yaml of a stored experiment cell may contain it.
_STORED_CONFIG_KEY = "no_ctranslate2"


@dataclass(frozen=True)
class Request:
    """The settings that the user gave to a command, converted to their types."""

    settings: Settings
    errors: tuple[str, ...] = ()  # raised later, together with the errors in the input files
    training_config_keys: frozenset[str] = frozenset()  # keys taken from a config for training

    @property
    def command_settings(self) -> dict[str, Any]:
        """The settings, without those that come from a config written for `onmt_train`."""
        return {
            key: thaw(value)
            for key, value in self.settings.items()
            if key not in self.training_config_keys
        }


def request(command: str, settings: Settings, config: Settings | None = None) -> Request:
    """Build the `Request` of a command.

    Args:
        command: "train", "build_vocab" or "translate".
        settings: options of that command. They override `config`.
        config: the contents of a config file, which may also have options of other commands.
    """
    config = {key: value for key, value in (config or {}).items() if key != _STORED_CONFIG_KEY}
    merged = {**config, **settings}
    import_user_modules(map(str, as_list(merged.get("user_modules"))))
    options = get_command_options(command)
    is_training_config = _is_training_config(config, options)

    parsed: dict[str, Any] = {}
    errors: list[str] = []
    for name, value in merged.items():
        key = options.keys_by_name.get(name)
        if name in _OBSOLETE_OPTIONS:
            logger.warning("'%s' is from an older OpenNMT-py, and has no effect", name)
        elif name in _RENAMED_OPTIONS:
            errors.append(f"'{name}' is from an older OpenNMT-py: write '{_RENAMED_OPTIONS[name]}'")
        elif key is None:
            if name in settings or name not in get_all_option_names():
                errors.append(format_unknown_name_error("key", name, options.keys_by_name))
        elif value is None:
            parsed.pop(key, None)
        elif is_training_config and value == AUTO and not options.rules[key].accepts_auto:
            parsed.pop(key, None)  # such as batch_size, which only training can derive
        else:
            try:
                parsed[key] = options.parse_value(key, value)
            except ValueError as error:
                errors.append(str(error))
    training_config_keys = config.keys() - settings.keys() if is_training_config else ()
    return Request(freeze(parsed), tuple(errors), frozenset(training_config_keys))


def _is_training_config(config: Settings, options: CommandOptions) -> bool:
    """Return whether `config` has an option of `onmt_train` that `options` lacks."""
    foreign_names = config.keys() - options.keys_by_name.keys()
    if not foreign_names:
        return False
    return not foreign_names.isdisjoint(get_command_options("train").keys_by_name)


def parse_namespace(command: str, opt: Namespace) -> Request:
    """Build a `Request` from the `Namespace` that OpenNMT-py's Python API passes to a command."""
    defaults = vars(get_command_options(command).parser.parse_args([]))
    settings = {
        key: value
        for key, value in vars(opt).items()
        if key in defaults and value != defaults[key] and key not in ("config", "save_config")
    }
    parsed = request(command, settings)
    check_output_paths(command, parsed.settings, as_list(getattr(opt, "config", None)))
    return parsed


def parse_arguments(command: str, argv: Sequence[str] | None = None) -> Request:
    """Build a `Request` from command-line arguments. Exits after -help or -save_config."""
    flags = _group_flags(sys.argv[1:] if argv is None else argv)
    config_path = _pop_path_flag(flags, "config")
    save_config_path = _pop_path_flag(flags, "save_config")
    config = read_recipe(config_path) if config_path else {}

    # A user module adds options, which must exist before the flags are matched.
    import_user_modules(map(str, as_list(flags.get("user_modules", config.get("user_modules")))))
    options = get_command_options(command)
    if "h" in flags or "help" in flags:
        options.parser.print_help()
        sys.exit()

    config = {options.keys_by_name.get(name, name): value for name, value in config.items()}
    parsed = request(command, _convert_flags(flags, options), config)
    config_paths = list_recipe_files(config_path) if config_path else []
    check_output_paths(command, parsed.settings, config_paths, save_config_path)
    if save_config_path:
        raise_if_errors(parsed.errors)
        write_lines(save_config_path, [yaml.safe_dump(thaw(parsed.settings), allow_unicode=True)])
        sys.exit()
    return parsed


def _group_flags(arguments: Sequence[str]) -> dict[str, list[str]]:
    """Return each flag's name with the values that follow it."""
    flags: dict[str, list[str]] = {}
    current_name = None
    for argument in arguments:
        match = _FLAG_PATTERN.fullmatch(argument)
        if match:
            current_name = match["name"]
            flags[current_name] = [] if match["value"] is None else [match["value"]]
        elif current_name is None:
            raise UserError(f"unexpected argument '{argument}'")
        else:
            flags[current_name].append(argument)
    return flags


def _pop_path_flag(flags: dict[str, list[str]], name: str) -> str | None:
    if name not in flags:
        return None
    values = flags.pop(name)
    if len(values) != 1:
        raise UserError(f"-{name} takes one file, and has {len(values)}")
    return values[0]


def _expand_flag_name(name: str, options: CommandOptions) -> str:
    """Return the key for a flag or an unambiguous prefix of one, and otherwise `name`."""
    if name in options.keys_by_name:
        return options.keys_by_name[name]
    matches = {key for flag, key in options.keys_by_name.items() if flag.startswith(name)}
    return matches.pop() if len(matches) == 1 else name


def _convert_flags(flags: dict[str, list[str]], options: CommandOptions) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, values in flags.items():
        key = _expand_flag_name(name, options)
        action = options.actions.get(key)
        if len(values) == 1:
            settings[key] = values[0]
        elif values or action is None or action.nargs == "*":
            settings[key] = values
        elif action.nargs == 0:
            settings[key] = True
        else:
            raise UserError(f"-{name} requires a value")
    return settings
