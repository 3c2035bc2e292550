"""Self-play training for Cascade, on Stable-Baselines3. All but `Recipe` need the `train` extra."""

from typing import Any

import lazy_loader

from cascade_env.errors import require

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and name not in ("Recipe", "load_recipe"):
        for library in ("torch", "sb3_contrib", "tensorboard", "filelock", "tomli_w", "matplotlib"):
            require(library, "train", "Training")
    return _load(name)
