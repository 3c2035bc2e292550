"""Self-play PPO for Cascade, on Stable-Baselines3. All but `Recipe` need the `train` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cascade_env.errors import require
from cascade_training.recipe import Recipe as Recipe
from cascade_training.recipe import load_recipe as load_recipe

if TYPE_CHECKING:
    from cascade_training.exploiter import exploit as exploit
    from cascade_training.speed import measure_speed as measure_speed
    from cascade_training.trainer import resume as resume
    from cascade_training.trainer import train as train
    from cascade_training.vec_env import SelfPlayVecEnv as SelfPlayVecEnv

_HOMES = {
    "SelfPlayVecEnv": "vec_env",
    "exploit": "exploiter",
    "measure_speed": "speed",
    "resume": "trainer",
    "train": "trainer",
}

__all__ = ["Recipe", "load_recipe"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for library in ("torch", "sb3_contrib", "tensorboard", "filelock", "tomli_w", "matplotlib"):
        require(library, "train", "Training")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
