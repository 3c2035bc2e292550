"""Glue for other training libraries. Each name loads its library when it is first used."""

from typing import Any

import lazy_loader

from cascade_env.errors import require

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
#: The library that a name needs, and the extra that brings it.
_NEEDS = {"TianshouPPO": ("tianshou", "tianshou"), "TorchPolicy": ("torch", "train")}


def __getattr__(name: str) -> Any:
    if name in _NEEDS:
        require(*_NEEDS[name], name)
    return _load(name)
