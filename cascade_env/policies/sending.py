"""Players on their way to worker processes."""

from collections.abc import Iterable
from typing import Any

from cascade_env._support.workers import Workers
from cascade_env.engine.policy import replies_of
from cascade_env.errors import InputError, plain
from cascade_env.game.rules import TABLE_SIZES
from cascade_env.policies.population import bases_of
from cascade_env.policies.spec import Spec


class Sent:
    """It unpickles as a spec that plays as `loaded` does, or raises where its files differ."""

    def __init__(self, spec: Spec, loaded: Any) -> None:
        self._spec = spec.portable(loaded)

    def __reduce__(self) -> tuple[object, ...]:
        return _received, (self._spec, self._spec.digests(TABLE_SIZES))


def _received(spec: Spec, digests: dict[str, str]) -> Spec:
    if differing := dict(digests.items() ^ spec.digests(TABLE_SIZES).items()):
        raise InputError(f"the worker has another {plain(min(differing))}")
    return spec


def workers_for(players: Iterable[Any], asked: Workers) -> Workers:
    """By default a language model gets one process, since each would load it again."""
    bases = (base for one in players for base in bases_of(one))
    return 1 if asked is None and any(replies_of(base) is not None for base in bases) else asked
