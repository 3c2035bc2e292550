"""Users' modules, kept apart by folder, so that two files each import their own `model.py`.

Python has one table of modules. While a folder's code imports, its own modules stand in that table
and other folders' are set aside. Installed libraries are shared, and win over a neighbour.
"""

import ast
import builtins
import dis
import functools
import importlib
import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

_LOCK = threading.RLock()
_FOLDERS: dict[Path, "Folder"] = {}
#: The folders' roots that were left on `sys.path`, as pickles of their classes need.
_APPENDED: set[str] = set()


class Folder:
    """The modules that the code of one folder imports, from there or from places that it adds."""

    def __init__(self, path: Path) -> None:
        self._path = path
        #: The folder, and what its code has put on `sys.path`.
        self.roots = [str(path)]
        self.modules: dict[str, ModuleType] = {}
        self.sources: dict[Path, bytes] = {}
        #: The entries of `sys.path` that are not its own.
        self._shared: list[str] = []

    @classmethod
    def at(cls, path: Path) -> "Folder":
        """The folder as it is now. After an edit its modules are imported afresh."""
        with _LOCK:
            old = _FOLDERS.get(path)
            if old and all(_read(file) == source for file, source in old.sources.items()):
                return old
            if old:
                old.forget()
            return _FOLDERS.setdefault(path, cls(path))

    def forget(self) -> None:
        """Have its modules imported afresh."""
        for name, module in self.modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        _FOLDERS[self._path] = new = Folder(self._path)
        new.roots = self.roots

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make imports find this folder's modules."""
        with _LOCK:
            path, finders = list(sys.path), list(sys.meta_path)
            self._shared = [entry for entry in path if entry not in _APPENDED]
            sys.path[:] = [*self._shared, *self.roots]
            sys.meta_path[:] = [self, *(one for one in finders if not isinstance(one, Folder))]
            aside = self._set_aside()
            sys.modules.update(self.modules)
            try:
                yield
            finally:
                self.roots = self._own_roots()
                added = [one for one in sys.meta_path if one is not self and one not in finders]
                sys.meta_path[:] = [*finders, *added]
                sys.path[:] = path + [root for root in self.roots if root not in path]
                _APPENDED.update(sys.path[len(path) :])
                self._withdraw()
                sys.modules.update(aside)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's hook, for the modules that are this folder's own."""
        top = name.partition(".")[0]
        if path is None:
            spec = self._own(name)
        else:
            spec = PathFinder.find_spec(name, path) if top in self.modules else None
        if spec and (spec.origin is None or isinstance(spec.loader, SourceFileLoader)):
            spec.loader = FolderLoader(name, spec.origin or "", self)
            if spec.submodule_search_locations is not None:  # or it would follow sys.path
                spec.submodule_search_locations = list(spec.submodule_search_locations)[:1]
        return spec

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """`__import__` for this folder's code, which may import long after it was loaded."""
        if not level and is_library(name.partition(".")[0]):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with _LOCK, nullcontext() if self in sys.meta_path else self.entered():
            return builtins.__import__(name, globals, locals, fromlist, level)

    def _own_roots(self) -> list[str]:
        added = [entry for entry in sys.path if entry not in self._shared]
        return list(dict.fromkeys([*added, *self.roots]))

    def _own(self, top: str) -> ModuleSpec | None:
        """Where a top-level module is, if that is in one of this folder's roots."""
        roots = self._own_roots()
        spec = None if is_library(top) else PathFinder.find_spec(top, [*roots, *self._shared])
        return spec if spec and _place(spec).parent in [Path(r).resolve() for r in roots] else None

    def _set_aside(self) -> dict[str, ModuleType]:
        """Take out other folders' modules, and the program's own that have a neighbour's name."""
        entries = (os.listdir(root) for root in self.roots if Path(root).is_dir())  # noqa: PTH208
        tops = {entry.removesuffix(".py") for listed in entries for entry in listed}
        clashes = {
            top
            for top in tops & sys.modules.keys()
            if (own := self._own(top)) and _place(own) != _place(sys.modules[top].__spec__)
        }
        return {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if self.modules.get(name) is not module
            and (type(module) is _Module or name.partition(".")[0] in clashes)
        }

    def _withdraw(self) -> None:
        """Leave only the modules that a plain import would find too."""
        for name in self.modules:
            top = self.modules.get(name.partition(".")[0])
            plain = top and PathFinder.find_spec(top.__name__)
            if top and plain and _place(plain) != _place(top.__spec__):
                sys.modules.pop(name, None)


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        if sys.modules.get(self.__name__) is not self:
            raise pickle.PicklingError(f"another module is called {self.__name__} too")
        return importlib.import_module, (self.__name__,)


class FolderLoader(SourceFileLoader):
    """Runs a module from its source, never from a cache, and with its folder's imports."""

    def __init__(self, name: str, path: str, folder: Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        folder, path = self._folder, Path(self.path)
        folder.modules[self.name] = module
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": folder.import_}
        try:
            if self.path:  # a namespace package has no file
                source = folder.sources[path] = path.read_bytes()
                exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del folder.modules[self.name]
            raise


def forget_folders() -> None:
    """Make users' modules run again, and so read their files as those are now."""
    with _LOCK:
        for folder in list(_FOLDERS.values()):
            folder.forget()


def imported_files(file: Path, root: Path) -> list[Path]:
    """`file`, and the user's modules that its import statements reach from the folder `root`."""
    roots = list(map(Path, _FOLDERS[root].roots)) if root in _FOLDERS else [root]
    files = [file]
    for one in files:
        for base, name in _imports(one):
            parts = [part for part in name.split(".") if part]
            is_users = base or not is_library(parts[0])
            for start in [base] if base else roots if is_users else []:
                modules = (start.joinpath(*parts[:end]) for end in range(1, len(parts) + 1))
                found = filter(None, map(module_file, modules))
                files += [new for new in found if new not in files]
    return files


def module_file(stem: Path) -> Path | None:
    """The source of the package or module with this path, if there is one."""
    files = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
    return next((file.resolve() for file in files if file.is_file()), None)


def _imports(file: Path) -> Iterator[tuple[Path | None, str]]:
    """Each dotted name that the file imports, after the folder that a relative one starts from."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # running it reports these
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((None, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = file.parents[min(node.level, len(file.parents)) - 1] if node.level else None
                yield from ((base, f"{node.module or ''}.{alias.name}") for alias in node.names)


@functools.cache
def is_library(top: str) -> bool:
    if top in sys.stdlib_module_names or top in ("cascade_env", "cascade_training", "__main__"):
        return True
    sites = [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    installed = PathFinder.find_spec(top, sites)
    return bool(installed and installed.origin)


def is_users(module: object) -> bool:
    """Whether the module of this name is the user's own code, and no installed library's."""
    top = str(module).partition(".")[0]
    return top == "__main__" or not is_library(top)


def globals_read(function: FunctionType) -> dict[str, object]:
    """The globals that a function reads. Of a user's module, only the attributes that it names."""
    found, scope = dict[str, object](), function.__globals__
    codes = [function.__code__]
    for code in codes:
        codes += (one for one in code.co_consts if type(one) is CodeType)
    names = {name for code in codes for name in code.co_names}
    for step in (step for code in codes for step in dis.get_instructions(code)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
            found[step.argval] = _narrowed(scope[step.argval], names)
    return found


class ModulePart(SimpleNamespace):
    """Some attributes of a user's module."""


def _narrowed(value: object, names: set[str]) -> object:
    if not (issubclass(type(value), ModuleType) and is_users(vars(value).get("__name__"))):
        return value
    named = sorted(names & vars(value).keys())
    return ModulePart(**{name: _narrowed(vars(value)[name], names - {name}) for name in named})


def _place(spec: ModuleSpec | None) -> Path:
    """A module's file, or a package's folder."""
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else [None]
    place = Path(places[0] or "")
    return place.parent.resolve() / place.name


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
