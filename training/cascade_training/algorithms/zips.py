"""Reading the recipe and the league from a zip that `model.save` wrote, in any release."""

import base64
import io
import json
import pickle
import zipfile
from typing import Any

from stable_baselines3.common.save_util import open_path

from cascade_env.errors import InputError
from cascade_training.recipe import FORMAT_1, Recipe


class _Attributes:
    """Stands in for a player, whose class may have changed since. Only its weights are read."""

    def __init__(self, *_: object) -> None:
        pass


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_data = name in ("Checkpoint", "Encoding")
        if module.startswith(("cascade_env.", "_cascade_")) and not is_data:
            return _Attributes
        return super().find_class(module.replace("algorithms.rules", "algorithms.methods"), name)


def read_zip(path: Any) -> tuple[Recipe, Any]:
    """The recipe, and the league with stand-ins for its players. Unpickling can run code."""
    with zipfile.ZipFile(open_path(path, "r", suffix="zip")) as archive:
        data = json.loads(archive.read("data"))
    if "league" not in data:
        raise InputError("That file was not saved by Cascade's trainer. Use its own class.")
    pickles = (base64.b64decode(data[key][":serialized:"]) for key in ("recipe", "league"))
    recipe, league = (_Reader(io.BytesIO(one)).load() for one in pickles)
    return Recipe(**FORMAT_1 | vars(recipe)), league
