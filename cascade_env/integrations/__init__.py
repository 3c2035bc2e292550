"""Glue for other training libraries. Each name loads its library when it is first used."""

from cascade_env.errors import require

#: Each name's module, and the extra that brings what it imports.
_HOMES = {
    "TianshouPPO": ("cascade_env.integrations.tianshou_ppo", "tianshou"),
    "TorchPolicy": ("cascade_env.policies.torch_policy", "train"),
    "with_opponents": ("cascade_env.integrations.opponents", ""),
}
__all__ = ["TianshouPPO", "TorchPolicy", "with_opponents"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(require(*_HOMES[name], name), name)
