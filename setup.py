"""Adds the files outside the `onmt_wr` package to a wheel. The metadata is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Each file in onmt_wr/plugin/, and its destination relative to site-packages.
HOOK_DESTINATIONS = {
    "load_onmt_wr.py": "onmt/transforms/load_onmt_wr.py",
    "onmt_wr.pth": "onmt_wr.pth",
    "optional_imports.py": "_onmt_wr_optional_imports.py",
}


class BuildWithHooks(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            # An editable wheel takes nothing from build_lib; it is assembled in install_lib.
            self.copy_hooks(Path(self.get_finalized_command("install").install_lib))
        else:
            self.copy_hooks(Path(self.build_lib))
            self.copy_bundled_data(Path(self.build_lib, "onmt_wr", "bundled"))

    def copy_hooks(self, wheel_directory: Path) -> None:
        for name, relative_path in HOOK_DESTINATIONS.items():
            destination = wheel_directory / relative_path
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path("onmt_wr", "plugin", name), destination)

    def copy_bundled_data(self, bundled_directory: Path) -> None:
        shutil.copytree("recipes", bundled_directory / "recipes", dirs_exist_ok=True)
        (bundled_directory / "data").mkdir(exist_ok=True)
        shutil.copy("data/catalogue.yaml", bundled_directory / "data")


setup(cmdclass={"build_py": BuildWithHooks})
