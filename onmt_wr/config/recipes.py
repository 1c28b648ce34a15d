"""Reading of YAML configs, which can extend other configs."""

from pathlib import Path
from typing import Any

from onmt_wr.config.frozen import as_list
from onmt_wr.errors import UserError
from onmt_wr.files import StrPath, get_bundled_path
from onmt_wr.formats.yaml_file import read_yaml


def find_recipe(name: str, referring_path: Path) -> Path:
    """Resolve `name` relative to the file that refers to it, or else among the bundled recipes."""
    local_path = referring_path.parent / name
    bundled_path = get_bundled_path("recipes") / name
    if bundled_path.is_file() and not local_path.exists():
        return bundled_path
    return local_path


def _read_recipe_chain(
    path: StrPath, descendants: tuple[Path, ...] = ()
) -> list[tuple[Path, dict[str, Any]]]:
    """Return (path, settings) for a file and all that it `extends`, lowest precedence first."""
    resolved_path = Path(path).resolve()
    if resolved_path in descendants:
        raise UserError(f"{path} extends itself")
    settings = read_yaml(path)
    chain = []
    for parent_name in as_list(settings.pop("extends", None) or None):
        parent_path = find_recipe(str(parent_name), Path(path))
        chain.extend(_read_recipe_chain(parent_path, (*descendants, resolved_path)))
    chain.append((Path(path), settings))
    return chain


def read_recipe(path: StrPath) -> dict[str, Any]:
    """Return a file's settings merged over those that it `extends`. Later files take precedence."""
    merged: dict[str, Any] = {}
    for _, settings in _read_recipe_chain(path):
        merged.update(settings)
    return merged


def list_recipe_files(path: StrPath) -> list[Path]:
    """Return the files that `read_recipe(path)` reads. A pipe is not read a second time."""
    if not Path(path).is_file():
        return []
    return [recipe_path for recipe_path, _ in _read_recipe_chain(path)]
