"""`Games`: finished games with their players, and their file."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cascade_env._support.files import PathLike
from cascade_env._support.outputs import check_new
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.datasets.transitions import Batches
from cascade_env.engine.position import Position
from cascade_env.engine.recall import frozen
from cascade_env.errors import InputError, plain, quoted, suggestion
from cascade_env.game.rules import Rules

FORMAT, FORMAT_VERSION = "games file", 1
#: The most bytes of picks and players. It leaves room for the names in what `read_tensors` reads.
_MAX_BYTES = 250_000_000
_MAX_NAMES, _MAX_NAME_BYTES = 1 << 16, 16_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Games:
    """N finished games under one set of rules, and who played them. It never changes.

    Only the picks are kept, since they settle every deal, observation and reward. `games[rows]`
    selects games by index, slice, list or mask, and keeps `names` and `met` whole.
    """

    #: The games at their end. `position.picks` is (turns, N, players) cards.
    position: Position
    #: (N, players) who sat in each seat, as indices into `names`.
    players: np.ndarray
    #: The name of each policy, with each population's members in its place.
    names: tuple[str, ...]
    #: The shipped populations that the players belong to or have met. A model that is fitted to
    #: the games has met them too.
    met: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.position, Position) and self.position.done):
            raise InputError("Games need the Position of finished games. Play them to their end.")
        for field in "names", "met":
            texts = getattr(self, field)
            is_text = isinstance(texts, list | tuple) and all(isinstance(t, str) for t in texts)
            if not (is_text and len(set(texts)) == len(texts) <= _MAX_NAMES):
                raise InputError(
                    f"{field} must list at most {_MAX_NAMES:,} distinct texts, not {quoted(texts)}."
                )
            self.__dict__[field] = tuple(texts)
        players, shape = np.asarray(self.players), self.position.hands.shape
        is_whole = players.dtype.kind in "iu" and players.shape == shape
        if not is_whole or ((players < 0) | (players >= len(self.names))).any():
            raise InputError(
                f"players must be integers of shape {shape} that index the {len(self.names)} names."
            )
        self.__dict__["players"] = frozen(players.astype(np.uint16))

    @property
    def rules(self) -> Rules:
        return self.position.rules

    @property
    def lineup(self) -> np.ndarray:
        """(N, players) the name of who sat in each seat."""
        return np.array(self.names, object)[self.players]

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: int | slice | list[int] | np.ndarray) -> "Games":
        position = self.position[rows]
        return replace(self, position=position, players=np.atleast_2d(self.players[rows]))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Games)
            and (self.position, self.names, self.met) == (other.position, other.names, other.met)
            and np.array_equal(self.players, other.players)
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} games of {self.rules} by {quoted(list(self.names))}>"

    def batches(
        self,
        size: int,
        *,
        observation: str = "memory",
        reward: str = "win",
        players: str | Iterable[str] | None = None,
        seed: int | None = 0,
        shuffle: bool = True,
    ) -> Batches:
        """Every pick once, as transitions that equal those of live play.

        Args:
            size: The transitions in a batch. The last batch may have fewer.
            observation: "minimal", "memory", "history" or "match".
            reward: "win", "score" or "margin", as in `BatchEnv`.
            players: One or several of `names`, to take only their picks.
            seed: Fixes the order, so give each epoch its own. None draws one.
            shuffle: Whether to shuffle all transitions. Otherwise they come by game, then by seat,
                then by turn.

        Returns:
            The batches, for a `for` loop or `DataLoader(batches, batch_size=None)`.
        """
        taken = np.ones(len(self.names), bool) if players is None else self._among(players)
        options = size, observation, reward, seed, shuffle
        return Batches(self.position, self.players, taken[self.players], *options)

    def _among(self, players: str | Iterable[str]) -> np.ndarray:
        """Whether each of `names` is one of these players."""
        is_several = isinstance(players, Iterable) and not isinstance(players, str)
        taken = np.zeros(len(self.names), bool)
        for name in players if is_several else [players]:
            if not (isinstance(name, str) and name in self.names):
                raise InputError(
                    f"These games have no player {quoted(name)}.{suggestion(str(name), self.names)}"
                    f" Give players some of games.names: {quoted(list(self.names))}."
                )
            taken[self.names.index(name)] = True
        return taken

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a safetensors file with a checksum, atomically.

        Args:
            path: The file.
            overwrite: Whether to replace a file that holds anything but these very games.
        """
        check_size(self.rules, len(self), self.names)
        if not overwrite:
            with suppress(InputError):
                if Games.load(path) == self:
                    return
            check_new(path)
        about = {"format": FORMAT, "format_version": FORMAT_VERSION, "rules": self.rules.options()}
        about |= {"names": self.names, "met": self.met}
        write_tensors(path, {"picks": self.position.picks, "players": self.players}, about)

    @staticmethod
    def load(path: PathLike) -> "Games":
        """Read a file of games, and check that each could have happened. This runs no code.

        Args:
            path: A file that `save` or `cascade collect` wrote.

        Returns:
            The games.

        Raises:
            InputError: The file is missing, damaged, foreign, too large or of a newer format.
        """
        tensors, about = read_tensors(path, FORMAT, FORMAT_VERSION)
        try:
            if "sha256" not in about:  # which `read_tensors` allows in any format's version 1
                raise InputError("It has no checksum.")
            picks, players = tensors["picks"], tensors["players"]
            position = Position(Rules(**about["rules"]), picks, np.zeros(players.shape, np.int8))
            return Games(position, players, about["names"], about["met"])
        except (ValueError, KeyError, TypeError) as error:
            cause = error if isinstance(error, InputError) else f"Its content is bad ({error!r})."
            raise InputError(
                f"{plain(path)} is not a valid games file, so collect the games again. "
                + plain(cause)
            ) from error


def check_size(rules: Rules, games: int, names: Collection[str] = ()) -> None:
    """Refuse more games, or more players, than one file can hold."""
    if len(names) > _MAX_NAMES or len(json.dumps(list(names))) > _MAX_NAME_BYTES:
        raise InputError(
            f"One file names at most {_MAX_NAMES:,} players, in {_MAX_NAME_BYTES:,} bytes, not "
            f"these {len(names):,}. Split the population, and collect a file for each part."
        )
    most = _MAX_BYTES // (rules.num_players * (rules.length + 2))
    if games > most:
        raise InputError(
            f"One file holds at most {most:,} of these games, not {games:,}. Make several files, "
            "and collect each with its own seed."
        )
