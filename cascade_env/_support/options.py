"""Options that are fixed once an object is made."""

from collections.abc import Callable
from typing import Any

from cascade_env.errors import InputError


class Fixed:
    """An option to read as an attribute. Setting it would change nothing, so that is refused.

    A user's subclass may keep a value of its own under the name.
    """

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        own = instance.__dict__
        return own[self._name] if self._name in own else self._read(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        if is_subclassed(instance):
            instance.__dict__[self._name] = value
        else:
            self._write(instance, value)

    def _write(self, instance: Any, value: Any) -> None:
        raise InputError(
            f"{self._name} is fixed when an environment is made. Make a new one, with "
            f"{self._name}=... among its options."
        )


class Settable(Fixed):
    """An option that can be set, except on a user's subclass, where the name is the user's."""

    def __init__(self, read: Callable[[Any], Any], write: Callable[[Any, Any], None]) -> None:
        super().__init__(read)
        self._apply = write

    def _write(self, instance: Any, value: Any) -> None:
        self._apply(instance, value)
        instance.__dict__.pop(self._name, None)  # as the first release pickled it


def is_subclassed(instance: Any) -> bool:
    return not type(instance).__module__.startswith(("cascade_env.", "cascade_training."))


class GameOptions:
    """The options of an environment whose games are in `_batch`."""

    _batch: Any

    num_players = Fixed(lambda env: env._batch.rules.num_players)
    rounds = Fixed(lambda env: env._batch.rules.rounds)
    deck = Fixed(lambda env: env._batch.rules.deck)
    version = Fixed(lambda env: env._batch.rules.version)
    reward = Fixed(lambda env: env._batch.reward_kind)
    observation = Fixed(lambda env: env._batch.observation_kind)
