"""Defers OpenNMT-py's imports of spaCy and fastText until a transform uses them.

`import onmt` imports every transform, and two transforms import these libraries at module level.
The transforms load in an arbitrary order, so load_onmt_wr.py may run too late to prevent that.
This file is therefore installed as the top-level module `_onmt_wr_optional_imports`, and
onmt_wr.pth calls `install` in every Python process. Keep its imports minimal.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# The library that each transform module imports. Our extras have the libraries' names.
_LIBRARY_BY_TRANSFORM_MODULE = {
    "onmt.transforms.clean": "fasttext",
    "onmt.transforms.terminology": "spacy",
}
_DISTRIBUTION_BY_LIBRARY = {"fasttext": "fasttext-community", "spacy": "spacy"}


class _LazyLibrary(ModuleType):
    """A proxy that imports the library of the same name when an attribute is read."""

    def __init__(self, library_name: str, transform_name: str) -> None:
        super().__init__(library_name)
        self._transform_name = transform_name

    def __getattr__(self, attribute_name: str) -> object:
        if attribute_name.startswith("_"):  # introspection must not trigger the import
            raise AttributeError(attribute_name)
        try:
            library = import_module(self.__name__)
        except ImportError as error:
            from onmt_wr.errors import UserError

            raise UserError(
                f"the {self._transform_name} transform requires {self.__name__}: {error}. "
                f"Run `{sys.executable} -m pip install {_DISTRIBUTION_BY_LIBRARY[self.__name__]}`, "
                f"or `make setup-{self.__name__}` in a clone"
            ) from None
        return getattr(library, attribute_name)


class _TransformLoader(SourceFileLoader):
    """Executes a transform module so that its import statement binds a `_LazyLibrary`."""

    def exec_module(self, module: ModuleType) -> None:
        library_name = _LIBRARY_BY_TRANSFORM_MODULE[self.name]
        if library_name in sys.modules:
            super().exec_module(module)
            return
        transform_name = self.name.removeprefix("onmt.transforms.")
        sys.modules[library_name] = _LazyLibrary(library_name, transform_name)
        try:
            super().exec_module(module)
        finally:
            del sys.modules[library_name]  # any other importer gets the real library


class _TransformFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LIBRARY_BY_TRANSFORM_MODULE:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _TransformLoader(name, spec.origin)
        return spec


def install() -> None:
    """Register the import hook. Python may process a .pth file more than once."""
    if not any(isinstance(finder, _TransformFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TransformFinder())
