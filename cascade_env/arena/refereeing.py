"""Playing one block of a tournament, in which an entrant's failure costs only its own games.

No deal is played twice and no process has two seats in a game, since a process can remember. With
fewer entrants than seats, each therefore has several processes.
"""

import json
import textwrap
import zlib
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from cascade_env._support.seeding import derive_seed
from cascade_env.arena.blocks import Block, Matchup
from cascade_env.arena.sums import shares_in_parts
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.view import View
from cascade_env.errors import PolicyError
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, held_cards, set_names
from cascade_env.policies.hosting import Hosted
from cascade_env.policies.seating import reproduction

#: An entrant is out once it has forfeited most of its games in this many blocks.
STRIKES = 3
#: The processes that it may start in one block, and how many of its failures are kept.
_STARTS, _FAILURES_KEPT = 3, 3


@dataclass(frozen=True)
class Tally:
    """A tournament's finished games. A `Session` keeps it as it keeps `Sums`."""

    #: (games, players) the entrants, their `PARTS` of the win, and whether they forfeited.
    seated: np.ndarray
    shares: np.ndarray
    forfeits: np.ndarray
    #: (entrants,) the blocks in which each forfeited most of its games.
    strikes: np.ndarray
    #: As JSON, each with its entrant, the error, and the lines that rebuild the view.
    failures: np.ndarray
    #: A checksum of the picks in the first block.
    opening: int

    @classmethod
    def empty(cls, table: Matchup) -> "Tally":
        none, strikes = np.zeros((0, table.rules.num_players), bool), np.zeros(len(table.members))
        return cls(none.astype(np.int16), none.astype(np.int8), none, strikes, np.zeros(0, str), 0)

    @property
    def deals(self) -> int:
        return len(self.seated)

    @property
    def replies(self) -> np.ndarray:
        """A language model's are not counted."""
        return np.zeros((len(self.strikes), 3))

    def failures_of(self, entrant: int) -> list[list[str]]:
        return [told for one, *told in map(json.loads, self.failures) if one == entrant]

    def lacks(self, entrant: int, error: str) -> bool:
        """Whether this error is new, and there is room for it."""
        known = [told[0] for told in self.failures_of(entrant)]
        return error not in known and len(known) < _FAILURES_KEPT

    def __add__(self, other: "Tally") -> "Tally":
        lists = "seated", "shares", "forfeits", "failures"
        joined = {key: np.concatenate([vars(self)[key], vars(other)[key]]) for key in lists}
        strikes, opening = self.strikes + other.strikes, self.opening + other.opening
        return Tally(**joined, strikes=strikes, opening=opening)


def referee(block: Block, processes: Sequence[Hosted], before: Tally, threads: Executor) -> Tally:
    """Play a block after the games `before` it. Process `p` is entrant `p` modulo their number."""
    rules, count = block.table.rules, len(block.table.members)
    lineups = _lineups(block, len(processes))
    seated = (lineups % count).astype(np.int16)
    forfeits, failures, checksum = before.strikes[seated] >= STRIKES, dict[int, list[str]](), 0
    rngs = [block.rng("entrant", number) for number in range(len(processes))]
    for number, process in enumerate(processes):
        process.starts = _STARTS
        if before.strikes[number % count] >= STRIKES:
            process.stop()
    batch, luck = BatchEnv.from_rules(rules, block.size), block.rng("random picks")
    batch.start(derive_seed(block.table.seed, "tournament", block.first))
    while not batch.done:
        cards, calls = batch.random_picks(luck), []
        for number in np.unique(lineups[~forfeits]).tolist():
            games, seats = np.nonzero((lineups == number) & ~forfeits)
            call = threads.submit(_ask, processes[number], batch.view(seats, games), rngs[number])
            calls.append((number % count, games, seats, call))
        for entrant, games, seats, call in calls:
            picks, errors = call.result()
            failed = np.isin(np.arange(len(games)), list(errors))
            cards[games[~failed], seats[~failed]] = picks[~failed]
            forfeits[games[failed], seats[failed]] = True
            if errors and entrant not in failures:
                row, error = next(iter(errors.items()))
                lines = textwrap.dedent(reproduction(batch, int(games[row]), int(seats[row])))
                failures[entrant] = [error, f"import cascade_env\n{lines}"]
        checksum = zlib.crc32(cards.tobytes(), checksum)
        batch.advance(cards)
    scores = np.where(forfeits, batch.scores.min() - 1, batch.scores)
    shares = (shares_in_parts(scores) * ~forfeits).astype(np.int8)
    strikes = 2 * np.bincount(seated[forfeits], minlength=count) > seated.size // count
    new = [json.dumps([one, *told]) for one, told in failures.items() if before.lacks(one, told[0])]
    opening = 0 if block.first else checksum
    return Tally(seated, shares, forfeits, strikes, np.array(new, str), opening)


def _lineups(block: Block, processes: int) -> np.ndarray:
    """(games, players) processes. In every `processes` games, each has each seat once."""
    rng, players, cycles = block.rng("lineups"), block.table.rules.num_players, []
    for _ in range(block.size // processes):
        order, gaps = rng.permutation(processes), rng.choice(processes, players, replace=False)
        cycles.append(order[(np.arange(processes)[:, None] + gaps) % processes])
    return np.concatenate(cycles)


def _ask(
    process: Hosted, view: View, rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, str]]:
    """(B,) picks, and what went wrong in the rows that have none.

    After a failed call the games are asked one by one. If none fails alone, all of them have.
    """
    cards, errors = np.zeros(len(view), np.int64), dict[int, str]()
    try:
        cards = process.pick(view, int(rng.integers(1 << 63)))
    except PolicyError as together:
        for row in range(len(view)):
            try:
                (cards[row],) = process.pick(view[row], int(rng.integers(1 << 63)))
            except PolicyError as alone:
                errors[row] = str(alone)
        told = f"{together}\nThat was in a call for {len(view)} games, none of which failed alone."
        errors = errors or dict.fromkeys(range(len(view)), told)
    for row in np.flatnonzero(~held_cards(view.hand, cards)).tolist():
        card = CARD_NAMES[cards[row]] if 0 <= cards[row] < NUM_CARDS else cards[row]
        hand = set_names(view.hand[row])
        errors.setdefault(row, f"It picked {card}, which is not in its hand: {hand}.")
    return cards, errors
