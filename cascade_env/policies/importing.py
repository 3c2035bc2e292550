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
from cascade_env.policies.adapters import ALGORITHMS, SB3Policy, from_sb3


def load_sb3(path: Path) -> SB3Policy:
    contrib = require("sb3_contrib", "train", "An sb3: policy")
    if not path.is_file() and not Path(f"{path}.zip").is_file():
        raise InputError(f"There is no SB3 model at {plain(path)}. Check the path.")
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.save_util import load_from_zip_file

    # Every actor-critic's weights load as a PPO's do.
    algorithms = contrib.MaskablePPO, contrib.RecurrentPPO, contrib.QRDQN, DQN, PPO
    # With its saved seed, loading would reseed the global generators.
    options: dict[str, Any] = {"device": "cpu", "custom_objects": {"seed": None, "buffer_size": 1}}
    try:
        with require("torch", "train", "An sb3: policy").random.fork_rng(devices=[]):
            data: Any = load_from_zip_file(path, **options)[0]
            made = data["policy_class"]
            fits = [a for a in algorithms if issubclass(made, (*a.policy_aliases.values(),))]
            model = fits[0].load(path, **options) if fits and "recipe" not in data else None
    except ImportError as error:
        raise InputError(
            f"The model {plain(path)} needs code that cannot be imported ({plain(error)}). Install "
            "it, or put its folder on PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(
            f"{plain(path)} is not a saved MaskablePPO model, nor another that SB3 can load "
            f"({plain(error)}). Copy it again, or load it yourself for cascade_env.from_sb3."
        ) from error
    if model is None:
        raise InputError(
            f"The algorithm of {plain(path)}, with its {made.__name__}, cannot be seated from a "
            f"zip. Use {ALGORITHMS}; for a run of cascade train, name its .safetensors file."
        )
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
