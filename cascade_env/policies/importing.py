"""The two ways of loading that run a file's code: a user's Python, and SB3's pickles."""

import functools
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from cascade_env._support.files import user_path
from cascade_env._support.neighbours import Folder, FolderLoader, imported_files, module_file
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, plain, require, suggestion
from cascade_env.policies.adapters import ALGORITHMS, from_sb3
from cascade_env.policies.syntax import is_file


def load_sb3(path: Path) -> Policy:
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


def load_attribute(source: str, attribute: str, what: str = "policy") -> object:
    """What a module, or a file of Python, holds under a dotted name."""
    failure = f"Cannot load the {what} {plain(source)}:{attribute}"
    if _is_path(source) and not is_file(source):
        raise InputError(
            f"{failure}: there is no file {plain(user_path(source).absolute())}. Check the path, "
            "which starts at the current folder."
        )
    importlib.invalidate_caches()
    try:
        module = _import_file(source) if _is_path(source) else _import_module(source)
    except SystemExit as error:
        raise InputError(
            f"{failure}: the module exits while it is imported. Put its script under "
            '`if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        raise InputError(
            f"{failure}: {type(error).__name__}: {plain(error)}. "
            "Check the name, and that the module imports by itself."
        ) from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise InputError(
            f"{plain(source)} has no attribute {attribute!r}.{suggestion(attribute, dir(module))}"
        ) from error


def code_files(source: str) -> dict[str, Path]:
    """A module's or file's source, and the user's modules that it imports, by the names to record.

    No code is run. A module outside the current folder is found only once it has been imported.
    """
    if _is_path(source):
        file = user_path(source).resolve()
        root = file.parent
    else:
        here = module_file(Path.cwd().joinpath(*source.split(".")))
        file = here or Path(getattr(sys.modules.get(source), "__file__", None) or "").resolve()
        depth = source.count(".") + (file.stem == "__init__")
        root = file.parents[depth] if depth < len(file.parents) else file
    if not is_file(file):
        return {}
    neighbours = imported_files(file, root)[1:]
    names = (Path(source).parent / os.path.relpath(one, root) for one in neighbours)
    return {source: file} | dict(zip(map(Path.as_posix, names), neighbours, strict=True))


def _is_path(source: str) -> bool:
    return source.lower().endswith(".py")


def _import_module(name: str) -> ModuleType:
    """Import as `python -m` would: a console script does not look in the current folder."""
    with Folder.at(Path.cwd()).entered():
        return importlib.import_module(name)


def _import_file(source: str) -> ModuleType:
    path = user_path(source).resolve()
    name = "_cascade_policy_" + hashlib.sha256(bytes(path)).hexdigest()[:16]
    folder = Folder.at(path.parent)
    with folder.entered():
        if name not in folder.modules:
            loader = FolderLoader(name, str(path), folder)
            spec: Any = importlib.util.spec_from_file_location(name, path, loader=loader)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            loader.exec_module(sys.modules[name])
        return folder.modules[name]
