"""`Games`: finished games with their players, and their file."""

import functools
import json
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from weakref import WeakValueDictionary

import numpy as np

from cascade_env._support.files import PathLike
from cascade_env._support.outputs import check_new
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.shipped import AGENTS, MEMBERS, SEARCHES, STYLED_POPULATIONS, split_flags
from cascade_env.agents.tensor_files import checking, read_tensors, write_tensors
from cascade_env.bots import BOTS
from cascade_env.datasets.matches import MatchBatches, from_seats
from cascade_env.datasets.transitions import Batches
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.position import Position
from cascade_env.engine.recall import frozen
from cascade_env.engine.view import View
from cascade_env.errors import InputError, check_flag, check_int, quoted, suggestion
from cascade_env.game.rules import Rules
from cascade_env.policies.population import Population, distinct_names
from cascade_env.policies.syntax import split_arguments
from cascade_env.styles import KEYS, NEUTRAL, Style

FORMAT, FORMAT_VERSION = "games file", 1
#: The most bytes of picks and players. It leaves room for the names in what `read_tensors` reads.
_MAX_BYTES = 250_000_000
_MAX_NAMES, _MAX_NAME_BYTES = 1 << 16, 16_000_000
_UNSTYLED = {*BOTS, *AGENTS, *MEMBERS, *SEARCHES}
#: All games that this process holds. A module of the user's may have learned from any.
IN_MEMORY: "WeakValueDictionary[int, Games]" = WeakValueDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Games:
    """N finished games under one set of rules, and who played them. It never changes.

    Only the picks are kept, since they settle every deal, observation and reward. `games[rows]`
    selects games by index, slice, list or mask, and keeps `names` and `met` whole. `a + b` and
    `sum` join games of the same rules.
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
    #: The `styles`, where they were seen at the table.
    _styles: np.ndarray | None = None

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
        IN_MEMORY[id(self)] = self

    @property
    def rules(self) -> Rules:
        return self.position.rules

    @property
    def lineup(self) -> np.ndarray:
        """(N, players) the name of who sat in each seat."""
        return np.array(self.names, object)[self.players]

    @functools.cached_property
    def styles(self) -> np.ndarray:
        """(names, 18) each player's `Style.row`.

        A file has only the names, which tell the styles of specs and of shipped players. The row of
        any other name is then NaN.
        """
        rows = list(map(_style_named, self.names)) if self._styles is None else self._styles
        return frozen(np.reshape(rows, (-1, len(NEUTRAL))))

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: int | slice | list[int] | np.ndarray) -> "Games":
        position = self.position[rows]
        return replace(self, position=position, players=np.atleast_2d(self.players[rows]))

    def __add__(self, other: "Games") -> "Games":
        if not isinstance(other, Games):
            return NotImplemented
        if other.rules != self.rules:
            raise InputError(
                f"Games of {self.rules} cannot join those of {other.rules}. Keep them apart."
            )
        listed, styles = self.names + other.names, np.concatenate([self.styles, other.styles])
        # Where a file does not tell a player's style, nothing tells two of that name apart.
        unknown = set(compress(listed, np.isnan(styles[:, 0])))
        styles[[name in unknown for name in listed]] = np.nan
        names, firsts, numbers = identities(listed, map(bytes, styles))
        seated = self.players, other.players.astype(int) + len(self.names)
        players = numbers[np.concatenate(seated)]
        picks = np.concatenate([self.position.picks, other.position.picks], axis=1)
        position = Position(self.rules, picks, np.zeros_like(players))
        return Games(
            position, players, names, tuple(sorted({*self.met, *other.met})), styles[firsts]
        )

    def __radd__(self, other: int) -> "Games":
        return self if other == 0 else NotImplemented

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
            observation: "minimal", "memory", "history", "match" or "choices".
            reward: "win", "score" or "margin", as in `BatchEnv`.
            players: One or several of `names`, to take only their picks.
            seed: Fixes the order, so give each epoch its own. None draws one.
            shuffle: Whether to shuffle all transitions. Otherwise they come by game, then by seat,
                then by turn.

        Returns:
            The batches, for a `for` loop or `DataLoader(batches, batch_size=None)`.
        """
        options = size, observation, reward, seed, shuffle
        return Batches(self.position, self.players, self._seats_of(players), *options)

    def matches(
        self,
        size: int,
        *,
        observation: str = "memory",
        encoder: str = "kinds",
        informed: bool = False,
        players: str | Iterable[str] | None = None,
        seed: int | None = 0,
        shuffle: bool = True,
    ) -> MatchBatches:
        """Every seat's whole match once, with the features and the labels that the trainer gives.

        Args:
            size: The matches in a batch. The last batch may have fewer.
            observation: As in `encode`.
            encoder: As in `encode`.
            informed: As in `encode`.
            players: As in `batches`.
            seed: As in `batches`.
            shuffle: Whether to shuffle the matches. Otherwise they come by game, then by seat.

        Returns:
            The batches, for a `for` loop or `DataLoader(batches, batch_size=None)`.
        """
        encoding = Encoding.checked(encoder, observation, informed, self.rules.face_up)
        data = self.position, self.players, self.styles, self._seats_of(players)
        return MatchBatches(*data, encoding, size, seed, shuffle)

    def view(self, seat: int | np.ndarray, turn: int, *, informed: bool = False) -> View:
        """What a seat knew in every game, for asking any policy what it would pick.

        Args:
            seat: One seat, or one for each game.
            turn: The number of turns played until then, over all rounds.
            informed: Whether the view has the players' styles, as an informed policy needs.

        Returns:
            The view that the seat had in live play.
        """
        position = self.position.earlier(check_int("turn", turn, 0, self.rules.length))
        view = BatchEnv.from_position(position, 0).view(seat)
        if not check_flag("informed", informed):
            return view
        table = from_seats(np.broadcast_to(seat, len(self)), self.rules.num_players)
        return view.with_styles(self.styles[self.players[table]])

    def _seats_of(self, players: str | Iterable[str] | None) -> np.ndarray:
        """(N, players) whether one of these players sat there."""
        if players is None:
            return np.ones(self.players.shape, bool)
        is_several = isinstance(players, Iterable) and not isinstance(players, str)
        taken = np.zeros(len(self.names), bool)
        for name in players if is_several else [players]:
            if not (isinstance(name, str) and name in self.names):
                raise InputError(
                    f"These games have no player {quoted(name)}.{suggestion(str(name), self.names)}"
                    f" Give players some of games.names: {quoted(list(self.names))}."
                )
            taken[self.names.index(name)] = True
        return taken[self.players]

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
        with checking(path, FORMAT, "Collect the games again."):
            picks, players = tensors["picks"], tensors["players"]
            position = Position(Rules(**about["rules"]), picks, np.zeros(players.shape, np.int8))
            return Games(position, players, about["names"], about["met"])


def identities(
    names: Iterable[str], marks: Iterable[Hashable]
) -> tuple[tuple[str, ...], list[int], np.ndarray]:
    """The distinct players' names, where each is first listed, and the number of each listed one.

    Players of one name with different marks are told apart.
    """
    found: dict[tuple[str, Hashable], int] = {}
    numbers = [found.setdefault(player, len(found)) for player in zip(names, marks, strict=True)]
    firsts = np.unique(numbers, return_index=True)[1].tolist()
    return tuple(distinct_names(name for name, _ in found)), firsts, np.array(numbers)


def _style_named(name: str) -> np.ndarray:
    """The row of the style that a player's name tells, or NaN. It reads only shipped files."""
    with suppress(InputError):
        base, settings = split_arguments(name, KEYS)
        word = split_flags(base.lower())[0]
        if word.startswith("guided:"):
            return NEUTRAL
        if word.partition(":")[0] in _UNSTYLED or word.endswith(".safetensors"):
            return Style.of(settings).row
    population = name.rpartition("-")[0]
    members = _shipped_styles(population) if population in STYLED_POPULATIONS else {}
    return members.get(name, NEUTRAL * np.nan)


@functools.cache
def _shipped_styles(population: str) -> dict[str, np.ndarray]:
    pool = Population(population)
    return dict(zip(pool.names, pool.styles, strict=True))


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
