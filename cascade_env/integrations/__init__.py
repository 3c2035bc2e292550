"""Glue for other training libraries. Each name loads its library when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cascade_env.errors import require

if TYPE_CHECKING:
    from cascade_env.integrations.opponents import with_opponents as with_opponents
    from cascade_env.integrations.tianshou_ppo import TianshouPPO as TianshouPPO
    from cascade_env.integrations.torch_policy import TorchPolicy as TorchPolicy

_HOMES = {
    "TianshouPPO": "tianshou_ppo",
    "TorchPolicy": "torch_policy",
    "with_opponents": "opponents",
}
#: The library that a name needs, and the extra that brings it.
_NEEDS = {"TianshouPPO": ("tianshou", "tianshou"), "TorchPolicy": ("torch", "train")}

__all__: list[str] = []
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in _NEEDS:
        require(*_NEEDS[name], name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
