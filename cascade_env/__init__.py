"""The card game Cascade as a reinforcement-learning environment.

Importing the package registers its environments. The names in `__init__.pyi` load on first use.
"""

import lazy_loader

from cascade_env.envs.registration import register_envs as _register_envs

__version__ = "0.2.0"

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_register_envs()
