"""Refusing a policy whose memory of one seat would change its picks in another.

Calls that follow one match turn by turn are harmless. Where they go back, and the policy has also
changed, copies of it play some games alone and between the turns of others. A counter of all calls,
a cache or a generator passes that trial. The user's own object gets no further call.
"""

import copyreg
import dataclasses
import functools
import io
import pickle
import random
import sys
import types
import weakref
import zlib
from abc import ABCMeta
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import product
from threading import Condition, Lock, RLock, Thread
from typing import Any, NoReturn

import numpy as np

from cascade_env._support.neighbours import ModulePart, globals_read, is_users
from cascade_env.engine.policy import replies_of, traits_of
from cascade_env.engine.trials import trial_views
from cascade_env.engine.view import View
from cascade_env.errors import PolicyError, heed_interrupt, plain

#: The bytes of a policy that are read for a change, after which it is tried anyway. One that is
#: larger from the start is not watched. And the games of a trial.
_BYTES, _GAMES = 256 << 20, 8
_GENERATORS = {
    np.random.Generator: lambda: np.random.default_rng(0),
    np.random.RandomState: lambda: np.random.RandomState(0),
    random.Random: lambda: random.Random(0),
}
#: What copies share with the original, besides libraries' functions and classes.
_SHARED = (
    *(types.ModuleType, types.CodeType, dataclasses.Field, type(Lock()), type(RLock())),
    *(property, functools.cached_property, staticmethod, classmethod),
    type(functools.cache(len)),
)
#: What every class has of its own, and what would clean up after the original when a copy goes.
_NOT_COPIED = "__dict__", "__weakref__", "_abc_impl", "__annotate_func__", "__del__"
#: A policy and a view -> its answer.
Asking = Callable[[Any, View], Any]
_WATCHES: dict[int, "_Watch"] = {}


def watch(policy: Any, name: str, view: View, asking: Asking) -> None:
    """Call this before each call of a policy. One that mixes its seats causes a `PolicyError`."""
    if type(policy).__module__.startswith("cascade_env."):
        return
    if (found := _WATCHES.get(id(policy))) is None:
        found = _WATCHES[id(policy)] = _Watch(policy)
    if found.first is not None and found.would_mix(policy, view, asking):
        raise PolicyError(
            f"Policy {plain(name)} keeps state from call to call, and would mix up the seats or "
            "games that it is asked for in turn. Work the state out from the view, which recalls "
            "the whole match, or give each seat an object of its own."
        )


def picking(policy: Any, view: View) -> Any:
    return policy(view, np.random.default_rng(view.turn))


class _Watch:
    def __init__(self, policy: Any) -> None:
        try:
            weakref.finalize(policy, _WATCHES.pop, id(policy), None)
        except TypeError:
            self._policy = policy  # so that no other gets its id
        is_exempt = traits_of(policy).mixes_seats or replies_of(policy) is not None
        self._bytes = 0
        #: The hash of the policy before its first call, or None once there is nothing to watch.
        self.first = None if is_exempt else self._hash(policy)
        self._step, self._returns, self._mixes = -1, 0, False

    def would_mix(self, policy: Any, view: View, asking: Asking) -> bool:
        last, self._step = self._step, view.round * view.rules.hand_size + view.turn
        if not 0 < self._step <= last or not len(view):
            return False
        self._returns += 1
        is_due = not self._mixes and self._returns.bit_count() == 1  # at 1, 2, 4, 8, ...
        if is_due and self._hash(policy) != self.first:
            self._mixes = _mixes_seats(policy, view, asking)
            self.first = self.first if self._mixes else None
        return self._mixes

    def _hash(self, policy: Any) -> int | None:
        """None for a policy that cannot be copied, or that is too large to look at again."""
        found = 0

        def write(data: Any) -> None:
            nonlocal found
            self._bytes += (raw := pickle.PickleBuffer(data).raw()).nbytes
            if self._bytes > _BYTES:
                raise MemoryError
            found = zlib.crc32(raw, found)

        with suppress(Exception):
            _Copier(types.SimpleNamespace(write=write)).dump(policy)
            return found
        return None


def _mixes_seats(policy: Any, view: View, asking: Asking) -> bool:
    """Whether its answers depend on what other games held, or on a count that each match restarts.

    Those that depend on chance or on the clock do not repeat, and prove nothing.
    """
    games, styles = min(len(view), _GAMES), None if view.styles is None else view.styles[0]
    try:
        (copier := _Copier(data := io.BytesIO())).dump(policy)
    except Exception:  # it has come to hold something that cannot be copied
        return False

    def answers(*passes: int) -> list[bytes]:
        """A copy's, in some passes over the same games. Each names the other games, or none."""
        found: list[bytes] = []
        try:
            copy = copier.load(data)
            for others, seed in product(passes, range(0, _GAMES, games)):
                lines = (trial_views(view.rules, games, 3 * seed + i, styles) for i in (0, others))
                for own, other in zip(*lines, strict=True):
                    copier.reseed()
                    found.append(np.asarray(asking(copy, own)).tobytes())
                    if others:
                        asking(copy, other)
        except (Exception, SystemExit) as error:  # the answers so far still count
            heed_interrupt(error)
        return found

    def differ(some: list[bytes], others: list[bytes]) -> bool:
        return any(one != other for one, other in zip(some, others, strict=False))

    with ExitStack() as generators:
        generators.callback(random.setstate, random.getstate())
        generators.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            generators.callback(torch.set_rng_state, torch.get_rng_state())
        mixed, twice = answers(1), answers(0, 0)
        alone, again = twice[: len(twice) // 2], twice[len(twice) // 2 :]
        depends = differ(mixed, answers(2)) or (alone == again and differ(alone, mixed))
        return depends and mixed == answers(1)


class _Copier(pickle.Pickler):
    """Copies a policy with the closures, globals and class attributes of the user's own code.

    `deepcopy` shares those, and loading from cloudpickle rewrites the user's classes in place.
    """

    def __init__(self, file: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._shared, self._made = list[Any](), list[Any]()
        self._globals: dict[int, dict[str, Any]] = {}

    def persistent_id(self, one: Any) -> int | None:
        is_code = isinstance(one, type | types.FunctionType)
        # Running an onnxruntime session changes nothing, and that library may not be installed.
        is_fixed = isinstance(one, _SHARED) or type(one).__name__ == "InferenceSession"
        if is_fixed or type(one) in _GENERATORS or (is_code and not _is_own(one)):
            self._shared.append(one)
            return len(self._shared) - 1
        return None

    def reducer_override(self, one: Any) -> Any:
        if isinstance(one, io.IOBase):  # a copy writes to no file of the original
            return io.StringIO if isinstance(one, io.TextIOBase) else io.BytesIO, ()
        if isinstance(one, types.CellType):
            return types.CellType, (), {"cell_contents": one.cell_contents}, None, None, _fill
        if isinstance(one, types.FunctionType):
            space = self._globals.setdefault(id(one.__globals__), {})
            used = globals_read(one)
            state = vars(one) | {"__kwdefaults__": one.__kwdefaults__, "__globals__": used}
            parts = one.__code__, space, None, one.__defaults__, one.__closure__
            return types.FunctionType, parts, state, None, None, _fill
        if isinstance(one, type):
            state = {k: v for k, v in vars(one).items() if k not in _NOT_COPIED}
            return type(one), (one.__name__, one.__bases__, {}), state, None, None, _fill
        if type(one) in copyreg.dispatch_table:
            return NotImplemented
        if not _reaches_outside(one):
            with suppress(Exception):
                return one.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return _LeftOut, ()

    def load(self, data: io.BytesIO) -> Any:
        """A copy of what was dumped into `data`."""

        def load(index: int) -> Any:
            if (make := _GENERATORS.get(type(one := self._shared[index]))) is not None:
                self._made.append(one := make())
            return one

        class Loader(pickle.Unpickler):
            persistent_load = staticmethod(load)

        data.seek(0)
        return Loader(data).load()

    def reseed(self) -> None:
        """Put back every generator that a copy may draw from, since their states are no memory."""
        for one in random, np.random, *self._made:
            if isinstance(one, np.random.Generator):
                one.bit_generator.state = np.random.PCG64(0).state
            else:
                one.seed(0)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(0)


def _is_own(code: Any) -> bool:
    """Whether a function or a plain class is the user's, and no library's."""
    if isinstance(code, type) and (type(code) not in (type, ABCMeta) or "__slots__" in vars(code)):
        return False
    return is_users(code.__module__)


def _reaches_outside(one: Any) -> bool:
    """Whether a copy would wait for a thread, or use and close the original's pipe or process."""
    closers = (kind for kind in type(one).__mro__ if "__del__" in vars(kind))
    return isinstance(one, Thread | Condition) or not all(map(_is_own, closers))


class _LeftOut:
    """Stands for what cannot be copied. A copy that uses it stops, even in a loop of retries."""

    def __getattr__(self, name: str) -> NoReturn:
        raise SystemExit


def _fill(target: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if name == "__globals__":
            _add_globals(target.__globals__, value)
        else:
            setattr(target, name, value)


def _add_globals(space: dict[str, Any], used: dict[str, Any]) -> None:
    """Functions of one module may each read other parts of the modules that it imports."""
    for name, value in used.items():
        if type(value) is type(space.get(name)) is ModulePart:
            _add_globals(vars(space[name]), vars(value))
        else:
            space[name] = value
