"""Which shipped populations a player has met, decided by its weights and their ancestry.

A player has met a population if it holds a member's weights under any name, or if it trained
against, was selected on, started from or models a player that has met the population. A run
writes the answer into its checkpoints, so it follows them through copies and further runs.
"""

import functools
import re
from contextlib import suppress
from pathlib import Path

from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.network import ShippedAgent, Valued
from cascade_env.agents.opponent_model import OpponentModel, names_a_model
from cascade_env.agents.shipped import AGENTS, MEMBERS, OWN_NETWORKS, shipped_files, split_flags
from cascade_env.errors import InputError
from cascade_env.game.rules import TABLE_SIZES
from cascade_env.policies.holdings import held_by
from cascade_env.policies.population import Population
from cascade_env.policies.spec import Spec
from cascade_env.styles import Styled

#: The settings of a recipe that name other players.
_PLAYER_SETTINGS = "init", "bots", "opponents", "eval_against"
#: What to look for inside a policy. Networks of every kind are `Valued`.
_JUDGED = Checkpoint, OpponentModel, ShippedAgent, Population, Valued
_POPULATION_OF = {
    name: population
    for population, members in OWN_NETWORKS.items()
    for name in (population, *members)
}


def populations_met(*players: object) -> tuple[str, ...]:
    """The shipped populations that any of these players belongs to or has met.

    No code is run to find out. A user's own policy is searched for the players that it holds.

    Args:
        players: Policies, populations, checkpoints, games, models, specs, paths, and lists of them.
            Give a spec beside its loaded policy, since only the spec tells which files a class was
            given.

    Returns:
        The populations' names, sorted.
    """
    met: set[str] = set()
    waiting, opened, searched = list(players), set(), dict[int, object]()
    while waiting:
        match player := waiting.pop():
            case Checkpoint():
                names, sources = _record_of(player)
                met.update(names)
                waiting += sources
            case OpponentModel():
                met.update(player.met)
            case ShippedAgent() if split_flags(player.name)[0] in (*AGENTS, *MEMBERS):
                waiting.append(player.name)  # so that each file is read once for all copies
            case ShippedAgent():
                waiting += (player.network(size).checkpoint for size in TABLE_SIZES)
            case Styled():
                waiting.append(player.base)
            case Population():
                waiting += player.bases
            case list() | tuple() | set():
                waiting += player
            case str() | Spec():
                with suppress(InputError):  # a file that has gone, or a label
                    waiting += Spec.parse(player).files(TABLE_SIZES).values()
            case Path() if player.resolve() not in opened:  # files may name each other
                opened.add(player.resolve())
                with suppress(InputError):  # code or data
                    if names_a_model(player):
                        waiting.append(OpponentModel.load(player))
                    waiting.append(checkpoint := load_checkpoint(player))
                    waiting += _kept_by_its_run(checkpoint, player.resolve())
            case _ if id(player) not in searched:  # a member may hold its population
                searched[id(player)] = player
                waiting += getattr(player, "made_of", ())  # a search has these
                waiting += getattr(player, "opponent_names", ())  # an SB3 model has these
                met.update(getattr(player, "met", ()))  # and `Games` these
                waiting += held_by(player, _JUDGED) if callable(player) else ()
    return tuple(sorted(met))


def _record_of(checkpoint: Checkpoint) -> tuple[list[str], list[str]]:
    """The populations that a checkpoint is known to have met, and the specs left to follow."""
    shipped = _shipped_names().get(checkpoint.fingerprint, "")
    specs = _players_in(checkpoint) if checkpoint.met is None else []
    words = re.findall(r"[\w-]+", " ".join([shipped, *specs]).lower())
    met = [_POPULATION_OF[word] for word in words if word in _POPULATION_OF]
    # The paths in a shipped recipe are not this user's files.
    return [*met, *map(str, checkpoint.met or ())], [] if shipped else specs


def _players_in(checkpoint: Checkpoint) -> list[str]:
    settings = [checkpoint.recipe.get(key) for key in _PLAYER_SETTINGS]
    lists = [value if isinstance(value, list | tuple) else [value] for value in settings]
    return [text for texts in lists for text in texts if text and isinstance(text, str)]


def _kept_by_its_run(checkpoint: Checkpoint, path: Path) -> list[Path]:
    """For a checkpoint with no record: its run's first weights and copies of opponents."""
    run = path.parents[1] if path.parent.name in ("snapshots", "league") else path.parent
    first = run / "snapshots" / "step-000000000000.safetensors"
    if checkpoint.met is None and _players_in(load_checkpoint(first)) == _players_in(checkpoint):
        return [first, *run.glob("opponents/*.safetensors")]
    return []


@functools.cache
def _shipped_names() -> dict[str, str]:
    return {load_checkpoint(path).fingerprint: name for name, path in shipped_files().items()}
