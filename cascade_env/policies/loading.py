"""Turning a name, a path or someone's code into a policy."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.shipped import AGENTS, ShippedAgent
from cascade_env.bots import BOTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, plain, require, shown, suggestion
from cascade_env.game.rules import Rules
from cascade_env.policies.adapters import SB3Policy, from_sb3

PolicySpec = PathLike | Policy


def load_policy(spec: PolicySpec) -> Policy:
    """The policy that `spec` names. A policy itself is returned as it is.

    - A bot: `greedy`, `search:samples=256`.
    - A shipped agent, `ppo`, or the path of a checkpoint. They sample their picks; add
      `:argmax` for the likeliest pick.
    - `module:attribute` or `file.py:attribute`: a policy, or a class that makes one without
      arguments. This runs the module.
    - `sb3:model.zip`: a MaskablePPO model. This unpickles the file, so trust it first.
    """
    if callable(spec):
        return _as_policy(spec, policy_name(spec))
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"A policy is a name, a path or a callable, not {shown(spec)}.")
    text = os.fspath(spec).strip()
    name, _, options = text.partition(":")
    if isinstance(spec, str):
        if name.lower() in BOTS and not (options.isidentifier() and _is_module(name)):
            return _load_bot(name.lower(), options)
        if name.lower() in AGENTS and options.lower() in ("", "argmax"):
            return ShippedAgent(name.lower(), argmax=bool(options))
        if name.lower() == "sb3":
            return _load_sb3(user_path(options))
    source, _, attribute = text.rpartition(":")
    argmax = attribute.lower() == "argmax" and not source.endswith(".py")
    path = user_path(source if argmax else text)
    if path.suffix.lower() == ".safetensors" or os.path.isfile(path):  # noqa: PTH113
        return _load_file(path, argmax)
    if source and all(part.isidentifier() for part in attribute.split(".")):
        return _load_code(source, attribute)
    if os.path.isdir(path) and text:  # noqa: PTH112
        raise InputError(
            f"{plain(path)} is a folder. Name a checkpoint in it, such as final.safetensors."
        )
    names = [*BOTS, *AGENTS]
    raise InputError(
        f"Unknown policy {shown(text)}.{suggestion(text, names)} Use one of {', '.join(names)}; "
        "a .safetensors checkpoint; module:attribute or file.py:attribute; or sb3:model.zip."
    )


def policy_name(spec: PolicySpec) -> str:
    """What to call a policy in results and messages."""
    if isinstance(spec, str | os.PathLike):
        return os.fspath(spec).strip()
    return str(getattr(spec, "name", None) or getattr(spec, "__name__", type(spec).__name__))


def check_rules(policy: Policy, rules: Rules) -> None:
    """Raise an `InputError` now if `policy` says that it cannot play this game."""
    if hasattr(policy, "check_rules"):
        policy.check_rules(rules)


def _is_module(name: str) -> bool:
    """Whether `search:act` could mean the user's own search.py."""
    return Path(f"{name}.py").is_file() or importlib.util.find_spec(name) is not None


def _load_bot(name: str, options: str) -> Policy:
    allowed = list(inspect.signature(BOTS[name]).parameters)
    arguments = {}
    for option in filter(None, options.split(",")):
        key, _, value = (part.strip().lower() for part in option.partition("="))
        if key not in allowed or not value.isdecimal() or len(value) > 18:
            takes = ", ".join(f"{key}=N with a whole number N" for key in allowed) or "no options"
            raise InputError(f"Bad option {shown(option)} for {name}, which takes {takes}.")
        arguments[key] = int(value)
    return BOTS[name](**arguments)


def _load_file(path: Path, argmax: bool) -> Policy:
    from cascade_env.agents.checkpoint import load_checkpoint
    from cascade_env.agents.network import NetworkPolicy

    if path.suffix.lower() == ".py":
        raise InputError(f"Name the policy inside the file too: {plain(path)}:attribute.")
    return NetworkPolicy(load_checkpoint(path), argmax=argmax, name=str(path))


def _load_sb3(path: Path) -> SB3Policy:
    contrib = require("sb3_contrib", "train", "An sb3: policy")
    if not path.is_file() and not Path(f"{path}.zip").is_file():
        raise InputError(f"There is no SB3 model at {plain(path)}. Check the path.")
    try:
        # With its saved seed, loading would reseed the global generators.
        with require("torch", "train", "An sb3: policy").random.fork_rng(devices=[]):
            model = contrib.MaskablePPO.load(path, device="cpu", custom_objects={"seed": None})
    except Exception as error:
        raise InputError(
            f"{plain(path)} is not a saved MaskablePPO model ({plain(error)}). For another "
            "algorithm, load it yourself and pass it to cascade_env.from_sb3."
        ) from error
    return from_sb3(model)


def _load_code(source: str, attribute: str) -> Policy:
    spec = f"{source}:{attribute}"
    try:
        module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    except Exception as error:
        raise InputError(
            f"Cannot load the policy {plain(spec)}: {type(error).__name__}: {plain(error)}. "
            "Check the name, and that the module imports by itself."
        ) from error
    try:
        found = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise InputError(
            f"{plain(source)} has no attribute {attribute!r}.{suggestion(attribute, dir(module))}"
        ) from error
    return _as_policy(found, spec)


def _import_module(name: str) -> ModuleType:
    """Import as `python -m` would: a console script does not look in the current folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = user_path(path).resolve()
    source = path.read_bytes()
    name = "_cascade_policy_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import its neighbours
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _as_policy(found: Callable[..., np.ndarray] | Any, name: str) -> Policy:
    if inspect.isclass(found):
        try:
            found = found()
        except Exception as error:
            raise InputError(
                f"Cannot make a {plain(name)} without arguments: {plain(error)}. "
                "Name an instance instead."
            ) from error
    if not callable(found):
        raise InputError(
            f"{plain(name)} is {shown(found)}, not a policy. A policy is called as "
            "policy(view, rng) and returns one card per game."
        )
    return found
