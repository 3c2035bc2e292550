"""`@kernel`: Numba compilation with a disk cache that cannot go stale.

Numba invalidates a cached function only when its own file changes, yet the machine code holds
copies of all that it calls. Our cache files are named after a hash of the function's file and of
every file of the package that it imports, directly or not.
"""

import contextlib
import functools
import hashlib
import multiprocessing
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numba
from numba.core import caching, registry, serialize

from cascade_env.errors import heed_interrupt

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(
    rb"^ *(?:from cascade_env([\w.]*) import (\([^)]*\)|.*)|import cascade_env([\w.]*))",
    re.MULTILINE,
)


@functools.cache
def _read(file: Path) -> tuple[bytes, tuple[Path, ...]]:
    """A file's source, and the package's modules that it imports."""
    source = file.read_bytes()
    modules: list[Path] = []
    for origin, names, whole in _IMPORT.findall(source):
        base = _PACKAGE.joinpath(*(origin or whole).decode().split("."))
        if not base.is_dir():
            modules.append(base.with_suffix(".py"))
            continue
        modules += [base / f"{name.decode()}.py" for name in re.findall(rb"\w+", names)]
        if base != _PACKAGE:
            modules.append(base / "__init__.py")
    return source, tuple(module for module in modules if module.is_file())


@functools.cache
def _fingerprint(file: Path) -> str:
    reached = [file]
    for module in reached:
        reached += [other for other in dict.fromkeys(_read(module)[1]) if other not in reached]
    return hashlib.blake2b(b"".join(_read(m)[0] for m in reached), digest_size=6).hexdigest()


@functools.cache
def _announce() -> None:
    """Once in a process. A kernel is compiled when first called, so later commands may add more."""
    if multiprocessing.parent_process() is None:
        print("cascade-env: compiling code that has not run here before...", file=sys.stderr)


class _Naming(caching.CompileResultCacheImpl):
    """It also adds a checksum, since damaged machine code would crash the process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._sources = _fingerprint(Path(function.__code__.co_filename))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{self._sources}", abiflags)

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        data = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(data), data

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, data = payload
        if checksum != zlib.crc32(data):
            raise ValueError("damaged")
        return super().rebuild(target_context, pickle.loads(data))


class _Cache(caching.FunctionCache):
    _impl_class = _Naming

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception as error:  # as a power cut leaves it: start this kernel's files afresh
            heed_interrupt(error)
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk costs a recompilation, not the run
            super().save_overload(sig, data)


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels use LLVM directly, so they are compiled even under NUMBA_DISABLE_JIT."""
    config: Any = numba.config
    before, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = before


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with _jit_enabled():
        compiled: Any = numba.njit(**options)(function)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        compiled.compile = _jit_enabled()(compiled.compile)
    return compiled


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first call. It releases the GIL and checks no bounds."""
    compiled = _dispatcher(function, **options)
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable: compile each time
        compiled._cache = _Cache(function)
    return compiled


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that may reorder its sums to use vector instructions, and so round otherwise."""
    return kernel(function, fastmath={"reassoc", "contract"})


class _Helper(registry.CPUDispatcher):
    """It has no entry for Python, which would add to the time to compile."""

    def __call__(self, *_: Any) -> NoReturn:
        raise TypeError(f"Only kernels can call {self.py_func.__name__}. Call its py_func.")


def inline(function: Callable[..., Any]) -> Any:
    """A small helper for kernels, which LLVM always inlines. It has no cache file of its own.

    It borrows its arrays and cannot make any, which keeps atomic reference counts out of loops.
    """
    helper = _dispatcher(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)
    helper.__class__ = _Helper
    return helper
