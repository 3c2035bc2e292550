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
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.shipped import POPULATIONS, ShippedAgent, shipped_files
from cascade_env.errors import InputError
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS
from cascade_env.policies.guided import Guided
from cascade_env.policies.population import Population
from cascade_env.policies.spec import Spec

_SIZES = range(MIN_PLAYERS, MAX_PLAYERS + 1)
#: The settings of a recipe that name other players.
_PLAYER_SETTINGS = "init", "bots", "opponents", "eval_against"
_POPULATION_OF = {
    name: population
    for population, members in POPULATIONS.items()
    for name in (population, *members)
}


def populations_met(*players: object) -> tuple[str, ...]:
    """The shipped populations that any of these players belongs to or has met.

    No code is run to find out, so files that a user's own code opens by itself are not seen.

    Args:
        players: Policies, populations, checkpoints, specs and paths. Give a spec beside its loaded
            policy, since only the spec tells which files a user's class was given.

    Returns:
        The populations' names, sorted.
    """
    return tuple(sorted(_Search().among(*players)))


class _Search:
    """One walk through the ancestry. It opens no file twice, so a circle of files ends."""

    def __init__(self) -> None:
        self._opened: set[Path] = set()

    def among(self, *players: object) -> set[str]:
        return set().union(*map(self._player, players))

    def _player(self, player: object) -> set[str]:
        match player:
            case Checkpoint():
                return self._checkpoint(player)
            case NetworkPolicy():
                return self._checkpoint(player.checkpoint)
            case ShippedAgent():
                return self.among(*map(player.network, _SIZES))
            case Population():
                return self.among(*player.policies)
            case Guided():
                return self.among(player.policy, *(model for _, model in player.models))
            case Path():
                return self._file(player.resolve())
            case str() | Spec():
                return self.among(*Spec.parse(player).files(_SIZES).values())
        return self._named(*getattr(player, "opponent_names", ()))  # an SB3 model has these

    def _named(self, *texts: str) -> set[str]:
        """For the names of players that may be gone by now."""
        met = set()
        for text in texts:
            words = re.findall(r"[\w-]+", text.lower())
            met |= {_POPULATION_OF[word] for word in words if word in _POPULATION_OF}
            with suppress(InputError):
                met |= self._player(text)
        return met

    def _file(self, path: Path) -> set[str]:
        if path in self._opened:
            return set()
        self._opened.add(path)
        try:
            checkpoint = load_checkpoint(path)
        except InputError:  # code or data
            return set()
        return self._checkpoint(checkpoint) | self.among(*_kept_by_its_run(checkpoint, path))

    def _checkpoint(self, checkpoint: Checkpoint) -> set[str]:
        shipped = _shipped_names().get(checkpoint.fingerprint)
        met = {_POPULATION_OF[shipped]} if shipped in _POPULATION_OF else set()
        if checkpoint.met is not None:
            return met | set(checkpoint.met)
        names = _players_in(checkpoint.recipe)
        # The paths in a shipped recipe are not this user's files.
        return met | self._named(*(name for name in names if not (shipped and "/" in name)))


def _players_in(recipe: dict[str, object]) -> list[str]:
    settings = [recipe.get(key) for key in _PLAYER_SETTINGS]
    lists = [value if isinstance(value, list | tuple) else [value] for value in settings]
    return [text for texts in lists for text in texts if text and isinstance(text, str)]


def _kept_by_its_run(checkpoint: Checkpoint, path: Path) -> list[Path]:
    """For a checkpoint with no record: its run's first weights and copies of opponents."""
    if checkpoint.met is not None:
        return []
    run = path.parents[path.parent.name in ("snapshots", "league")]
    first = run / "snapshots" / "step-000000000000.safetensors"
    if not first.is_file():
        return []
    is_its_run = _players_in(load_checkpoint(first).recipe) == _players_in(checkpoint.recipe)
    return [first, *run.glob("opponents/*.safetensors")] if is_its_run else []


@functools.cache
def _shipped_names() -> dict[str, str]:
    return {load_checkpoint(path).fingerprint: name for name, path in shipped_files().items()}
