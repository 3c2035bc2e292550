"""An environment's options as attributes. Giving one a value takes effect or is refused."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from cascade_env.errors import InputError

#: What `on_illegal="penalize"` charges under each kind of reward: a whole win, or about the
#: points of a typical round.
ILLEGAL_PICK_COST = {"win": 1.0, "score": 30.0, "margin": 30.0}


class Fixed:
    """An option to read as an attribute. Setting it would change nothing, so that is refused."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._read(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        raise InputError(
            f"{self._name} is fixed when an environment is made. Make a new one, with "
            f"{self._name}=... among its options."
        )


class Settable(Fixed):
    """An option that can be set, once the constructor has made the environment's `_batch`."""

    def __init__(self, read: Callable[[Any], Any], write: Callable[[Any, Any], None]) -> None:
        super().__init__(read)
        self._write = write

    def __set__(self, instance: Any, value: Any) -> None:
        if not hasattr(instance, "_batch"):
            _refuse(type(instance), self._name, "before calling the constructor")
        self._write(instance, value)


class HasOptions:
    """A class with `Fixed` options, which its subclasses cannot hide behind class attributes."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        names = (n for base in cls.__mro__ for n, v in vars(base).items() if isinstance(v, Fixed))
        for name in names:
            if not isinstance(inspect.getattr_static(cls, name), Fixed):
                _refuse(cls, name, "in its class body")


def _refuse(subclass: type, name: str, where: str) -> NoReturn:
    raise InputError(
        f"{subclass.__name__} sets the option {name} {where}, where it has no effect. Pass "
        f"{name}=... to super().__init__, or give your own attribute another name."
    )


class GameOptions(HasOptions):
    """The options of an environment whose games are in `_batch`."""

    _batch: Any

    num_players = Fixed(lambda env: env._batch.rules.num_players)
    rounds = Fixed(lambda env: env._batch.rules.rounds)
    deck = Fixed(lambda env: env._batch.rules.deck)
    version = Fixed(lambda env: env._batch.rules.version)
    max_hand = Fixed(lambda env: env._batch.rules.max_hand)
    face_up = Fixed(lambda env: env._batch.rules.face_up)
    reward = Fixed(lambda env: env._batch.reward)
    observation = Fixed(lambda env: env._batch.observation)
