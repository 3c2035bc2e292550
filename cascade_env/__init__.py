"""The card game Cascade as a reinforcement-learning environment.

Importing the package registers its environments. Everything else loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cascade_env.envs.registration import register_envs as _register_envs
from cascade_env.errors import CascadeError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from cascade_env.bots.worlds import Worlds as Worlds
    from cascade_env.bots.worlds import sample_worlds as sample_worlds
    from cascade_env.cards import card_name as card_name
    from cascade_env.cards import parse_card as parse_card
    from cascade_env.engine import BatchEnv as BatchEnv
    from cascade_env.engine import Step as Step
    from cascade_env.envs.aec import env as env
    from cascade_env.envs.parallel import parallel_env as parallel_env
    from cascade_env.observation import observation_sections as observation_sections
    from cascade_env.policies import from_function as from_function
    from cascade_env.policies import from_sb3 as from_sb3
    from cascade_env.policies import load_policy as load_policy
    from cascade_env.rules import Rules as Rules
    from cascade_env.scoring import breakdown as breakdown
    from cascade_env.scoring import score as score
    from cascade_env.state import state_sections as state_sections
    from cascade_env.view import Policy as Policy
    from cascade_env.view import View as View

_HOMES = {
    "BatchEnv": "engine",
    "Policy": "view",
    "Rules": "rules",
    "Step": "engine",
    "View": "view",
    "Worlds": "bots.worlds",
    "breakdown": "scoring",
    "card_name": "cards",
    "env": "envs.aec",
    "from_function": "policies",
    "from_sb3": "policies",
    "load_policy": "policies",
    "observation_sections": "observation",
    "parallel_env": "envs.parallel",
    "parse_card": "cards",
    "sample_worlds": "bots.worlds",
    "score": "scoring",
    "state_sections": "state",
}

__all__ = ["CascadeError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "arena":
        return import_module(f"{__name__}.arena")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_register_envs()
