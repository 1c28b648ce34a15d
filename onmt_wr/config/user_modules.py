"""Import of the Python files in `user_modules`. A checkpoint can never name one."""

import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from onmt_wr.errors import UserError
from onmt_wr.files import compute_digest


def import_user_modules(paths: Iterable[str]) -> None:
    """Execute each file once for each distinct content."""
    for path in map(Path, paths):
        if not path.is_file():
            raise UserError(f"user_modules: {path} is not a file")
        source = path.read_bytes()
        module_name = f"onmt_wr_user_{compute_digest(source)}"
        if module_name in sys.modules:
            continue
        module = ModuleType(module_name)
        module.__file__ = str(path)
        sys.modules[module_name] = module
        try:
            # Not through importlib, whose bytecode cache misses an edit within the same second.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
