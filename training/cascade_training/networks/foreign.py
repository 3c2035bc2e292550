"""`export`: a network that learned anywhere, as a checkpoint."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from torch import jit, nn

from cascade_env._support.files import PathLike
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.encoders import ENCODERS, RAW, Encoding
from cascade_env.agents.shipped import POPULATION_NAMES
from cascade_env.datasets.games import IN_MEMORY
from cascade_env.errors import InputError, check_choice, check_flag, check_int, quoted
from cascade_env.game.cards import FULL_DECK
from cascade_env.game.layouts import check_kind, observation_sections
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, MIN_PLAYERS, TABLE_SIZES, Rules
from cascade_env.policies.modules import Player, check_module
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.sb3 import SB3Policy, of_envs
from cascade_training.networks.exporting import compare, copy_to_cpu, trace, with_network
from cascade_training.networks.loading import Mlp

#: A module tells nothing of the game that it learned.
_DEFAULTS = {"observation": "memory", "encoder": RAW, "hidden": (), "table_sizes": TABLE_SIZES}
_INHERITED = *Encoding._fields, "hidden", "table_sizes", "deck", "max_hand", "argmax"


def export(
    model: nn.Module | BaseAlgorithm,
    path: PathLike,
    *,
    observation: str | None = None,
    encoder: str | None = None,
    table_sizes: Iterable[int] | None = None,
    deck: str | Iterable[int | str] | None = None,
    argmax: bool | None = None,
    max_hand: int | None = None,
    face_up: bool | None = None,
    met: str | Iterable[str] | None = None,
) -> Checkpoint:
    """Write a torch module or an SB3 model as a checkpoint that plays without torch or its code.

    The checkpoint is played beside the model, and is written only if their outputs agree.

    Args:
        model: An SB3 model that `from_sb3` takes, the trainer's own model, or a module that
            `TorchPolicy` takes. A module from `load_network` knows what a model knows.
        path: The file to write.
        observation: The kind that a module takes; "memory" by default. A model knows its own.
        encoder: For a module that takes an encoder's features and gives its choices.
        table_sizes: Where it may play. The default is a model's own sizes, and 3 to 6 for a module.
        deck: The deck that it plays. The default is a model's own, and all 52 for a module.
        argmax: Whether it takes its highest output, as Q-values need. A model knows its own.
        max_hand: The limit on its hands. The default is a model's own, and 17 for a module.
        face_up: Whether a module takes a face-up game's inputs. A model knows its own.
        met: The shipped populations that its data had met, such as `games.met`. For a module, the
            default is those of all `Games` in memory. What the model itself tells is added.

    Returns:
        The checkpoint that was written.
    """
    asked = _checked(observation=observation, encoder=encoder, face_up=face_up, argmax=argmax)
    asked |= _checked(table_sizes=table_sizes, deck=deck, max_hand=max_hand)
    if met is not None:
        listed = met if isinstance(met, Iterable) and not isinstance(met, str) else [met]
        names = [check_choice("A population in met", one, POPULATION_NAMES) for one in listed]
        met = populations_met(*names)
    if isinstance(model, BaseAlgorithm) and hasattr(model, "checkpoint"):  # the trainer's own
        own = model.checkpoint()
        _check_inputs(asked, observation=own.observation, encoder=own.encoder, face_up=own.face_up)
        compare(checkpoint := replace(own, **asked), model.policy.agent)  # type: ignore[arg-type]
    elif isinstance(model, BaseAlgorithm):
        policy = SB3Policy(model)
        known = {"observation": policy.observation, "encoder": RAW, "face_up": policy.face_up}
        _check_inputs(asked, **known)
        known |= {"argmax": policy.argmax, "met": populations_met(policy)}
        known |= _game_of(model, policy, bool(asked.keys() & {"deck", "max_hand"}))
        checkpoint = _exported(policy.network, policy.name, known | asked)
    elif isinstance(model, nn.Module):
        checkpoint = _of_module(model, asked)
        met = populations_met(*list(IN_MEMORY.values())) if met is None else met
    else:
        raise InputError(f"Cannot export {quoted(model)}. Give a torch module or an SB3 model.")
    if found := {*(checkpoint.met or ()), *(met or ())}:
        checkpoint = replace(checkpoint, met=tuple(sorted(found)))
    checkpoint.save(path)
    return checkpoint


def _checked(**given: Any) -> dict[str, Any]:
    """The arguments that are not None, as fields of a `Checkpoint`."""
    return {key: _field(key, value) for key, value in given.items() if value is not None}


def _field(key: str, value: Any) -> Any:
    match key:
        case "observation":
            return check_kind(value)
        case "encoder":
            return check_choice(key, value, ENCODERS)
        case "table_sizes":
            sizes = value if isinstance(value, Iterable) else [value]
            sizes = {check_int("A table size", size, MIN_PLAYERS, MAX_PLAYERS) for size in sizes}
            return tuple(sorted(sizes))
        case "deck":
            rules = Rules(MIN_PLAYERS, deck=value)
            return None if rules.deck_set == FULL_DECK else rules.deck
        case "max_hand":
            return check_int(key, value, 1, MAX_TURNS)
    return check_flag(key, value)


def _check_inputs(asked: dict[str, Any], **inputs: object) -> None:
    for key, own in inputs.items():
        if asked.get(key, own) != own:
            raise InputError(f"This model's {key} is {own!r}, not {asked[key]!r}. Leave {key} out.")


def _game_of(model: BaseAlgorithm, policy: SB3Policy, is_told: bool) -> dict[str, Any]:
    """The game of a model's environments, or else of its last observations."""
    sizes, decks = of_envs(model, "num_players"), set(of_envs(model, "deck"))
    limits = set(of_envs(model, "max_hand"))
    is_clear = len(decks) <= 1 and len(limits) <= 1
    if not sizes and (rows := policy.network.last_observations) is not None:
        at = observation_sections(policy.observation)
        sizes = rows[:, at["num_players"]].ravel().astype(int).tolist()
        is_clear = rows[:, at["hand_size"]].ravel().tolist() == [Rules(n).hand_size for n in sizes]
    if not (is_clear or is_told):
        raise InputError(
            "This model learned with a reduced deck or shorter hands, and does not tell which. "
            "Give export its deck=... or max_hand=..., or load the model with its environment."
        )
    deck, max_hand = min(decks, default=None), max(limits, default=None)
    return _checked(table_sizes=sizes or None, deck=deck, max_hand=max_hand)


def _of_module(module: nn.Module, asked: dict[str, Any]) -> Checkpoint:
    """One from `load_network` keeps its inputs and its game, and an `mlp` stays one."""
    asked, name = asked | {"met": populations_met(module)}, type(module).__name__
    if not isinstance(origin := vars(module).get("from_checkpoint"), Checkpoint):
        return _exported(module, name, asked)
    about = {key: getattr(origin, key) for key in _INHERITED} | asked | {"network": "mlp"}
    if type(module) is Mlp:
        with suppress(InputError):  # its layers were changed, so it needs a graph
            return with_network(about, copy_to_cpu(module).float(), None)
        about["hidden"] = ()
    return _exported(module, origin.network if origin.graph else name, about)


def _exported(module: nn.Module, name: str, about: dict[str, Any]) -> Checkpoint:
    if any(isinstance(part, jit.ScriptModule) for part in module.modules()):
        raise InputError("torch cannot export TorchScript. Give the module that was scripted.")
    about = _DEFAULTS | about | {"network": name}
    encoding = Encoding(**{key: about[key] for key in Encoding._fields if key in about})
    game = {key: about[key] for key in ("deck", "max_hand", "face_up") if key in about}
    network = Player(copy_to_cpu(module).float(), encoding.choices)
    check_module(network, name, encoding, Rules(min(about["table_sizes"], default=4), **game))
    return with_network(about, network, trace(network, name, encoding.size))
