"""Keep the module paths of earlier releases importable, from the table in `data/moved.toml`."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_PREFIX = "torchmatrix."


class OldPathFinder:
    """An import hook that is asked only for the modules that Python did not find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Accept a module of this package that the table lists."""
        if not name.startswith(_PREFIX):
            return None
        from torchmatrix.util import resources

        modules = resources.data("moved")["modules"]
        old = name.removeprefix(_PREFIX)
        if old not in modules:
            return None
        is_package = any(other.startswith(f"{old}.") for other in modules)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        """Fill the old module with the very objects of the modules that took its place."""
        from torchmatrix.util import resources

        table, old = resources.data("moved"), module.__name__.removeprefix(_PREFIX)
        for new in table["modules"][old]:
            for name, value in vars(importlib.import_module(_PREFIX + new)).items():
                # A submodule is left out, so that its own old path is used for it.
                is_submodule = isinstance(value, ModuleType) and f"{old}.{name}" in table["modules"]
                if name == "__all__" or not (name.startswith("__") or is_submodule):
                    setattr(module, name, value)
        for name, place in table["names"].get(old, {}).items():
            home, _, new_name = place.rpartition(".")
            setattr(module, name, getattr(importlib.import_module(_PREFIX + home), new_name))


def install() -> None:
    """Add the hook after Python's own finders."""
    sys.meta_path.append(OldPathFinder())
