"""`collect`: playing a line-up, block by block, and keeping the picks."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import numpy as np
from tqdm import tqdm

from cascade_env._support.files import PathLike
from cascade_env._support.outputs import check_out, keep_partial
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env._support.workers import NotPortableError, check_workers, map_in_workers
from cascade_env.datasets.games import Games, check_size
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import traits_of
from cascade_env.engine.position import Position
from cascade_env.errors import InputError, check_int, is_interrupt, quoted
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, MIN_PLAYERS, Rules
from cascade_env.policies import Population, Spec
from cascade_env.policies.population import Opponent, distinct_names
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.seating import Roster, Seating

#: Games that are played together, and the same where a player searches.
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
    workers: int | None = 1,
    progress: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Games:
    """Play games and keep them as data.

    If Ctrl-C or an error stops it, the exception has the finished games as `result`. With `out`,
    they are also saved beside that file, under a name with `.partial`.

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
        workers: Processes, which change no game. None is one for each core.
        progress: Whether to show a bar on standard error.
        out: A file to save the games in. It is checked before any is played.
        overwrite: Whether `out` may replace a file.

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
    most = check_workers(workers)
    check_out(out, overwrite)
    table = _Table.of(lineup, rules, seed)
    names, numbers = _identities(table)
    met = populations_met(*table.roster.opponents, *table.specs)
    size = SEARCH_BLOCK_SIZE if table.searches else BLOCK_SIZE
    blocks = [range(first, min(first + size, num_games)) for first in range(0, num_games, size)]
    played: list[tuple[np.ndarray, np.ndarray]] = []

    def finished() -> Games:
        picks, seated = zip(*played, strict=True)
        players = numbers[np.concatenate(seated)]
        position = Position(rules, np.concatenate(picks, axis=1), np.zeros_like(players))
        return Games(position, players, names, met)

    # By default a language model is not loaded again in each of several processes.
    workers = 1 if workers is None and table.roster.replies else min(most, len(blocks))
    outcomes = map_in_workers(table, blocks, workers if workers > 1 else 0)
    try:
        with closing(outcomes), tqdm(total=num_games, unit=" games", disable=not progress) as bar:
            for picks, seated in outcomes:
                played.append((picks, seated))
                bar.update(len(seated))
        games = finished()
        if out is not None:
            games.save(out, overwrite=overwrite)
        return games
    except NotPortableError as error:
        raise InputError(
            f"A player cannot be copied to a worker process ({error}). Name it as "
            "file.py:attribute, or collect with one worker (--workers 1)."
        ) from None
    except BaseException as error:
        stop = KeyboardInterrupt() if is_interrupt(error) else error
        if played:
            games = finished()
            keep_partial(games, f"The {len(games):,} finished games", stop, out)
        raise stop from stop.__cause__


@dataclass(frozen=True)
class _Table:
    """What all blocks share. Called with a block's game numbers, it plays them."""

    specs: list[Spec]
    roster: Roster
    #: For each seat, an index into `specs` and the roster's opponents.
    places: list[int]
    rules: Rules
    seed: int

    @classmethod
    def of(cls, lineup: Sequence[Opponent], rules: Rules, seed: int) -> "_Table":
        """What is named for several seats is loaded once."""
        keys = [one if isinstance(one, str) else id(one) for one in lineup]
        distinct = dict(zip(keys, lineup, strict=True))
        opponents, places = list(distinct.values()), [list(distinct).index(key) for key in keys]
        return cls(list(map(Spec.parse, opponents)), Roster(opponents, rules), places, rules, seed)

    @property
    def searches(self) -> bool:
        return any(traits_of(opponent).searches for opponent in self.roster.opponents)

    def __call__(self, block: range) -> tuple[np.ndarray, np.ndarray]:
        """The (turns, games, players) picks, and who of the roster sat in each seat."""
        stream = derive_seed(self.seed, "collect", block.start)
        places = np.tile(self.places, (len(block), 1))
        seated = self.roster.draw(places, derive_rng(stream, "members").random)
        rngs = (derive_rng(stream, "picks", call) for call in count())
        batch = BatchEnv.from_rules(self.rules, len(block))
        batch.start(derive_seed(stream, "deals"))
        Seating.by_member(self.roster, seated, rngs).play_out(batch)
        return batch.position().picks, seated

    def __reduce__(self) -> tuple[object, ...]:
        pairs = zip(self.specs, self.roster.opponents, strict=True)
        portable = [spec.portable(opponent) for spec, opponent in pairs]
        return _Table.of, ([portable[place] for place in self.places], self.rules, self.seed)


def _identities(table: _Table) -> tuple[tuple[str, ...], np.ndarray]:
    """The players' names, and an index into them for each of the roster's.

    One player in several populations has one name, and two players of one name are told apart.
    """
    specs: list[Spec] = []
    for spec, opponent in zip(table.specs, table.roster.opponents, strict=True):
        specs += opponent.spec.source if isinstance(opponent, Population) else [spec]
    found: dict[tuple[str, str | int], int] = {}
    numbers = [
        found.setdefault((name, spec.text or id(policy)), len(found))
        for name, spec, policy in zip(table.roster.names, specs, table.roster.policies, strict=True)
    ]
    return tuple(distinct_names(name for name, _ in found)), np.array(numbers)
