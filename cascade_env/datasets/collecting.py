"""`collect`: playing a line-up, block by block, and keeping the picks."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from cascade_env._support.files import PathLike
from cascade_env._support.outputs import check_out, work_towards
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env._support.store import Store
from cascade_env._support.workers import (
    NotPortableError,
    Workers,
    at_most,
    check_workers,
    map_in_workers,
)
from cascade_env.datasets.games import Games, check_size, identities
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import traits_of
from cascade_env.engine.position import Position
from cascade_env.errors import InputError, as_stop, check_flag, check_int, quoted
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, MIN_PLAYERS, Rules
from cascade_env.policies import Population, Spec
from cascade_env.policies.population import Opponent
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.seating import Roster, Seating
from cascade_env.policies.sending import Sent, workers_for

#: Games that are played together, and the same where a player is slow.
BLOCK_SIZE, SEARCH_BLOCK_SIZE = 1000, 10


def collect(
    lineup: Sequence[Opponent],
    num_games: int = 10_000,
    *,
    seed: int = 0,
    rounds: int = 1,
    deck: str | Sequence[int | str] | None = None,
    max_hand: int = MAX_TURNS,
    face_up: bool = False,
    workers: Workers = 1,
    progress: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    continue_unchecked: bool = False,
) -> Games:
    """Play games and keep them as data.

    If Ctrl-C or an error stops it, the exception has the finished games as `result`. With `out`,
    they are also saved beside that file, under a name with `.partial`. If every player was given as
    a spec, the same call continues from them, and does so after a kill too.

    Args:
        lineup: A policy or a population for each of 2 to 6 seats. A population's member is drawn
            for each seat of each game, and stays for all its rounds.
        num_games: The number of games, each a whole match.
        seed: Fixes the deals, the members and the policies' generators. No seed gives the deals of
            the arena or of an environment.
        rounds: The rounds of a match, from 1 to 100.
        deck: None for all 52 cards, the name of a small deck, or a list of cards.
        max_hand: The most cards in a hand, from 1 to 17.
        face_up: Whether each turn's picks are shown.
        workers: A number of processes, or a `concurrent.futures.Executor`. It changes no game.
            None is a process for each core.
        progress: Whether to show a bar on standard error.
        out: A file to save the games in. It is checked before any is played.
        overwrite: Whether `out` may replace a file.
        continue_unchecked: Whether to continue from a language model's finished games, which no
            replay can check. Say so only if the model is unchanged.

    Returns:
        The games.
    """
    is_list = isinstance(lineup, Sequence) and not isinstance(lineup, str)
    if not (is_list and MIN_PLAYERS <= len(lineup) <= MAX_PLAYERS):
        raise InputError(
            f"The line-up must list a policy or a population for each of {MIN_PLAYERS} to "
            f"{MAX_PLAYERS} seats, not {quoted(lineup)}."
        )
    rules = Rules(len(lineup), rounds, deck, max_hand=max_hand, face_up=face_up)
    seed = check_int("seed", seed, 0)
    check_size(rules, num_games := check_int("num_games", num_games, 1))
    check_out(out, overwrite)
    collection = Collection(lineup, rules, {seed: num_games})
    vouched = check_flag("continue_unchecked", continue_unchecked)

    def so_far() -> tuple[Games, str] | None:
        games = collection.games()
        return (games, f"The {len(games):,} finished games") if games else None

    with Store(collection.question) as store:
        games = work_towards(
            out,
            lambda: collection.play(store, workers, progress, vouched),
            so_far,
            lambda games, path: games.save(path, overwrite=overwrite),
        )
        store.finish()
    return games


class _Block(NamedTuple):
    """Games that are played together: those of a seed from number `first` on."""

    seed: int
    first: int
    size: int


class Collection:
    """A line-up's games, of which each seed in `counts` gives so many. Making it plays none."""

    def __init__(self, lineup: Sequence[Opponent], rules: Rules, counts: Mapping[int, int]) -> None:
        self._table = table = _Table.of(lineup, rules)
        self._names, firsts, self._numbers = _identities(table)
        self._styles = table.roster.styles[firsts]
        check_size(rules, sum(counts.values()), self._names)
        self._met = populations_met(*table.roster.opponents, *table.specs)
        is_slow = any(traits_of(opponent).slow for opponent in table.roster.opponents)
        size = SEARCH_BLOCK_SIZE if is_slow else BLOCK_SIZE
        self._blocks = [
            _Block(seed, first, min(size, games - first))
            for seed, games in counts.items()
            for first in range(0, games, size)
        ]
        players = [(spec.text, spec.digests([rules.num_players])) for spec in table.specs]
        is_named = all(spec.text for spec in table.specs)
        #: For the `Store`.
        self.question = (players, table.places, rules, size, counts) if is_named else None
        #: For each finished block, the (turns, games, players) picks and who of the roster sat.
        self._played: list[tuple[np.ndarray, np.ndarray]] = []

    def games(self) -> Games | None:
        """Those that are finished, if any."""
        if not self._played:
            return None
        picks, seated = zip(*self._played, strict=True)
        players = self._numbers[np.concatenate(seated)]
        position = Position(
            self._table.rules, np.concatenate(picks, axis=1), np.zeros_like(players)
        )
        return Games(position, players, self._names, self._met, self._styles)

    def play(self, store: Store, workers: Workers, progress: bool, vouched: bool) -> int:
        """Play the games that the store does not have, keep them there, and tell their number."""
        most = check_workers(workers_for(self._table.roster.opponents, workers))
        self._continue(store, most, vouched)
        blocks = self._blocks[len(self._played) :]
        total, left = (sum(block.size for block in some) for some in (self._blocks, blocks))
        outcomes = map_in_workers(self._table, blocks, at_most(most, len(blocks)))
        bar = tqdm(total=total, initial=total - left, unit=" games", disable=not progress)
        try:
            with closing(outcomes), bar:
                for block, (picks, seated) in zip(blocks, outcomes, strict=True):
                    self._played.append((picks, seated))
                    if store.continues:
                        store.put(block, picks=picks, seated=seated)
                    bar.update(block.size)
        except NotPortableError as error:
            raise InputError(
                f"A player cannot be copied to a worker process ({error}). Name it as "
                "file.py:attribute, or collect with one worker (--workers 1)."
            ) from None
        except BaseException as error:
            if self._played:
                store.note(as_stop(error), "games")
            raise
        return left

    def _continue(self, store: Store, workers: int | Executor, vouched: bool) -> None:
        """Take up the finished blocks, if the first is played as it was before."""
        pieces = filter(None, takewhile(bool, map(store.get, self._blocks)))
        if earlier := [(piece["picks"], piece["seated"]) for piece in pieces]:
            is_asked = bool(self._table.roster.replies)  # a language model need not repeat itself
            replayed = [] if is_asked else self._blocks[:1]
            again = map_in_workers(self._table, replayed, at_most(workers, 1))
            replays = (np.array_equal(picks, earlier[0][0]) for picks, _ in again)
            what = f"{sum(len(seated) for _, seated in earlier):,} games"
            if store.confirm(what, replays, unchecked=is_asked and not vouched):
                self._played = earlier


@dataclass(frozen=True)
class _Table:
    """What all blocks share. Called with a block, it plays it."""

    specs: list[Spec]
    roster: Roster
    #: For each seat, an index into `specs` and the roster's opponents.
    places: list[int]
    rules: Rules

    @classmethod
    def of(cls, lineup: Sequence[Opponent], rules: Rules) -> "_Table":
        """What is named for several seats is loaded once."""
        keys = [one if isinstance(one, str) else id(one) for one in lineup]
        distinct = dict(zip(keys, lineup, strict=True))
        opponents, places = list(distinct.values()), [list(distinct).index(key) for key in keys]
        return cls(list(map(Spec.parse, opponents)), Roster(opponents, rules), places, rules)

    def __call__(self, block: _Block) -> tuple[np.ndarray, np.ndarray]:
        """The (turns, games, players) picks, and who of the roster sat in each seat."""
        stream = derive_seed(block.seed, "collect", block.first)
        places = np.tile(self.places, (block.size, 1))
        seated = self.roster.draw(places, derive_rng(stream, "members").random)
        rngs = (derive_rng(stream, "picks", call) for call in count())
        batch = BatchEnv.from_rules(self.rules, block.size)
        batch.start(derive_seed(stream, "deals"))
        Seating.by_member(self.roster, seated, rngs).play_out(batch)
        return batch.position().picks, seated

    def __reduce__(self) -> tuple[object, ...]:
        pairs = zip(self.specs, self.roster.opponents, strict=True)
        portable = [Sent(spec, opponent) for spec, opponent in pairs]
        return _Table.of, ([portable[place] for place in self.places], self.rules)


def _identities(table: _Table) -> tuple[tuple[str, ...], list[int], np.ndarray]:
    """The roster's `identities`. One player in several populations has one name."""
    specs: list[Spec] = []
    for spec, opponent in zip(table.specs, table.roster.opponents, strict=True):
        specs += opponent.spec.source if isinstance(opponent, Population) else [spec]
    players = zip(specs, table.roster.policies, strict=True)
    return identities(table.roster.names, (spec.text or id(policy) for spec, policy in players))
