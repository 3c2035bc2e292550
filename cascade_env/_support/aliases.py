"""Serving `former_names.HOMES` to `import`, with no file for any of them."""

import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from cascade_env._support.former_names import HOMES


def with_former_names(
    module: str, otherwise: Callable[[str], Any] | None = None
) -> Callable[[str], Any]:
    """A `__getattr__` for `module` that finds the names and submodules that have left it."""

    def find(name: str) -> Any:
        if f"{module}:{name}" in HOMES:
            return pkgutil.resolve_name(HOMES[f"{module}:{name}"])
        if f"{module}.{name}" in HOMES:
            return import_module(f"{module}.{name}")
        if otherwise is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return otherwise(name)

    return find


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        """A module that only moved is its home. One that also lost names gets copies of all."""
        former = module.__name__
        home = import_module(HOMES[former])
        lost = [key.partition(":")[2] for key in HOMES if key.startswith(f"{former}:")]
        if lost:
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("__")})
            vars(module).update({name: with_former_names(former)(name) for name in lost})
        else:
            sys.modules[former] = home


def install() -> None:
    """Make the former modules importable."""
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.append(_Importer())
