"""Parsing of YAML files whose top level is a mapping."""

from typing import Any, override

import yaml

from onmt_wr.errors import UserError
from onmt_wr.files import StrPath
from onmt_wr.text.lines import TextFile


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a key that is repeated with another value. PyYAML would silently use the last."""

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        first_values: dict[str, str] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                continue
            value = str(value_node)
            if first_values.setdefault(key, value) != value:
                raise yaml.YAMLError(
                    f"'{key}' is set twice, to different values, "
                    f"the second time at line {key_node.start_mark.line + 1}"
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: StrPath) -> dict[str, Any]:
    """Return the mapping in a YAML file. Raises UserError if the file contains anything else."""
    text = "".join(TextFile(path).read_raw_lines())
    try:
        document = yaml.load(text, _UniqueKeyLoader)
    except yaml.YAMLError as error:
        reason = str(error).replace('in "<unicode string>", ', "at ")
        raise UserError(f"{path} is not valid YAML: {reason}") from None
    if not isinstance(document, dict):
        raise UserError(f"{path} must contain a YAML mapping (`key: value` lines)")
    return document
