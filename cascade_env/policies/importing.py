"""The two ways of loading that run a file's code: a user's Python, and SB3's pickles."""

import functools
import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from cascade_env._support.files import user_path
from cascade_env.errors import InputError, plain, require, suggestion
from cascade_env.policies.adapters import SB3Policy, from_sb3


def load_sb3(path: Path) -> SB3Policy:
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


def load_attribute(source: str, attribute: str, what: str = "policy") -> Any:
    """What a module, or a file of Python, holds under a dotted name."""
    spec = f"{source}:{attribute}"
    try:
        module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    except Exception as error:
        raise InputError(
            f"Cannot load the {what} {plain(spec)}: {type(error).__name__}: {plain(error)}. "
            "Check the name, and that the module imports by itself."
        ) from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise InputError(
            f"{plain(source)} has no attribute {attribute!r}.{suggestion(attribute, dir(module))}"
        ) from error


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
