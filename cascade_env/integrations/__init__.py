"""Glue for other training libraries. Each name loads its library when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cascade_env.errors import require

if TYPE_CHECKING:
    from cascade_env.integrations.tianshou_ppo import TianshouPPO as TianshouPPO
    from cascade_env.integrations.torch_policy import TorchPolicy as TorchPolicy

#: Each name's module, the library that it needs, and the extra that brings the library.
_HOMES = {
    "TianshouPPO": ("tianshou_ppo", "tianshou", "tianshou"),
    "TorchPolicy": ("torch_policy", "torch", "train"),
}

__all__: list[str] = []
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, library, extra = _HOMES[name]
    require(library, extra, name)
    return getattr(import_module(f"{__name__}.{module}"), name)
