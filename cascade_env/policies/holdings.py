"""What a policy holds: in its attributes and closures, and in the globals that its code names.

Only references are followed, so none of the policy's code is run.
"""

import gc
import re
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType

from cascade_env._support.neighbours import globals_read, is_users

#: The nearest objects are searched first, so a huge table costs little time and hides little.
_MOST_OBJECTS = 200_000
#: Code with one of these names may load a player as it plays, from any text that the policy holds.
_LOADERS = {"load_policy", "load_checkpoint", "load_network", "Guided", "Population"}
#: Shipped players have a version in their names, and files of players have these suffixes.
_NAMES_A_PLAYER = re.compile(r"-v\d|\.safetensors|\.toml", re.IGNORECASE)


def held_by(policy: object, kinds: tuple[type, ...]) -> list[object]:
    """The objects of these kinds that a policy holds, and the specs that its code may yet load."""
    reached, seen = [policy], {id(policy)}
    found, texts, loads = list[object](), list[str](), False
    for one in reached:
        if one is not policy and issubclass(type(one), kinds):  # `isinstance` can run code
            found.append(one)
        elif issubclass(type(one), str | PurePath):
            texts.append(str(one))
        else:
            loads |= type(one) is CodeType and not _LOADERS.isdisjoint(one.co_names)
            for other in _references(one)[: _MOST_OBJECTS - len(reached)]:
                if id(other) not in seen:
                    seen.add(id(other))
                    reached.append(other)
    return [*found, *filter(_NAMES_A_PLAYER.search, texts if loads else ())]


def _references(one: object) -> list[object]:
    if type(one) is FunctionType:
        own: list[object] = [one.__closure__, one.__defaults__, one.__kwdefaults__, vars(one)]
        if not is_users(one.__globals__.get("__name__")):
            return own
        return [*own, one.__code__, *globals_read(one).values()]
    if type(one) is CodeType:
        return list(one.co_consts)
    if issubclass(type(one), type):
        return gc.get_referents(one) if is_users(getattr(one, "__module__", None)) else []
    return [] if issubclass(type(one), ModuleType | FrameType) else gc.get_referents(one)
