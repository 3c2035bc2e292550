"""Playing one block of deals, each with its line-up rotated through the seats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.opponent_model import OpponentModel
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy
from cascade_env.engine.scoring import points_by_source
from cascade_env.game.cards import cards_in
from cascade_env.game.rules import Rules
from cascade_env.policies.population import Population
from cascade_env.policies.seating import Roster, Seating
from cascade_env.records import Record

#: Raised with any change to the deals, block sizes, line-ups or generators that a seed gives.
ARENA_VERSION = 0
#: Deals in a block, and in a block at whose table a slow player sits. The second divides the first.
BLOCK_SIZE, SEARCH_BLOCK_SIZE = 100, 5


class Budget(NamedTuple):
    """The arguments of the search that exploits a policy."""

    worlds: int
    options: int
    depth: int


@dataclass(frozen=True)
class Imitation:
    """An opponent model whose last named player stands for a policy that was watched."""

    model: OpponentModel = field(compare=False, repr=False)
    #: Of the model's weights.
    checksum: str
    #: The games to which it was fitted.
    watched: int


@dataclass(frozen=True)
class Matchup:
    """A line-up and the deals that it is to play."""

    name: str
    rules: Rules
    seed: int
    deals: int
    block_size: int
    #: Who may sit here, as indices into the run's entrants.
    members: tuple[int, ...]
    #: One index into `members` per seat; None to draw a line-up for each deal.
    lineup: tuple[int, ...] | None
    #: With one, the first member searches, and knows that the others play the second's policy.
    budget: Budget | None = None
    #: With one, that search knows only this of the policy.
    imitation: Imitation | None = None
    #: Whether the first member, which has one seat, is denied the finished rounds' cards.
    withheld: bool = False
    #: Whether that member's outcome in each deal is kept, to be paired with another table's.
    keeps_deals: bool = False
    #: Whether the resampled wins that ratings need are kept, which are most of a table's sums.
    rated: bool = True
    #: Where a search exploits a population: the member whose picks it improves on.
    guide: int = 0

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator["Block"]:
        """The blocks whose first deal is in `range(start, stop)`."""
        firsts = range(start, self.deals if stop is None else stop, self.block_size)
        return (Block(self, first) for first in firsts)


@dataclass(frozen=True)
class Block:
    """The deals of a table from number `first` on. Its result depends on nothing else."""

    table: Matchup
    first: int

    @property
    def size(self) -> int:
        return min(self.table.block_size, self.table.deals - self.first)

    def rng(self, *labels: str | int) -> np.random.Generator:
        table = self.table
        return derive_rng(table.seed, "arena", table.rules.num_players, self.first, *labels)


@dataclass(frozen=True)
class PlayedGames:
    """A block as played. Arrays but the last start with the axes (deal, rotation, seat)."""

    #: Who sat there, as an index into the table's members.
    seated: np.ndarray
    #: (..., rounds, hand_size) cards.
    picks: np.ndarray
    #: (..., 5) points by source, over all rounds.
    points: np.ndarray
    #: Records of the run's first deals, by deal number and rotation.
    records: dict[tuple[int, int], Record]
    #: (..., rounds) each round's score.
    round_scores: np.ndarray
    #: Which of a population's members sat there; 0 for a single policy.
    drawn: np.ndarray
    #: (members, 3) the counts of each member's `Replies`.
    replies: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.points.sum(-1)


def play_block(
    block: Block, policies: Sequence[Policy | Population], names: Sequence[str], record_deals: int
) -> PlayedGames:
    """Play a block, given its table's members. Deals numbered below `record_deals` are recorded."""
    rules = block.table.rules
    players = rules.num_players
    lineups = _lineups(block)
    roster = Roster(policies, labels=names)
    drawn = roster.draw(lineups, lambda _: _uniforms(block))
    seated, who = (
        np.stack([np.roll(places, shift, axis=1) for shift in range(players)], axis=1)
        for places in (lineups, drawn)
    )
    batch = BatchEnv.from_rules(rules, block.size)
    seed, options = _dealing(block)
    picks = np.empty((*seated.shape, rules.length), np.int8)
    records = {}
    for rotation in range(players):
        batch.start(seed, options)
        picks[:, rotation] = _play(block, batch, roster, who[:, rotation], rotation)
        for game in range(min(record_deals - block.first, block.size)):
            seats = [roster.names[member] for member in who[game, rotation]]
            records[block.first + game, rotation] = Record.from_batch(batch, game, seats)
    by_round = picks.reshape(*seated.shape, rules.rounds, rules.hand_size)
    piles = np.bitwise_or.reduce(1 << by_round.astype(np.int64), axis=-1).reshape(
        -1, players, rules.rounds
    )
    points = np.stack([points_by_source(piles[..., r].copy()) for r in range(rules.rounds)], -1)
    points = points.reshape(*seated.shape, -1, rules.rounds)
    firsts = np.cumsum([0, *(len(one) if isinstance(one, Population) else 1 for one in policies)])
    replies = np.zeros((len(policies), 3))
    for member, counts in roster.replies.items():
        replies[np.searchsorted(firsts, member, side="right") - 1] += counts
    drawn = who - firsts[seated]
    return PlayedGames(seated, by_round, points.sum(-1), records, points.sum(-2), drawn, replies)


def _lineups(block: Block) -> np.ndarray:
    """(deals, players) members. A drawn line-up seats as many different members as it can."""
    table = block.table
    if table.lineup is not None:
        return np.tile(table.lineup, (block.size, 1))
    members, players = len(table.members), table.rules.num_players
    rng = block.rng("lineups")
    extra = rng.integers(members, size=(block.size, max(players - members, 0)))
    pool = np.hstack([np.tile(np.arange(members), (block.size, 1)), extra])
    return rng.permuted(pool, axis=1)[:, :players]


def _uniforms(block: Block) -> np.ndarray:
    """(deals, players) draws of populations' members. Like cards, they ignore the block size."""
    players = block.table.rules.num_players
    number, skipped = divmod(block.first, BLOCK_SIZE)
    rng = derive_rng(block.table.seed, "arena", players, "populations", number)
    return rng.random((skipped + block.size, players))[skipped:]


def _dealing(block: Block) -> tuple[int, dict[str, Any] | None]:
    """Arguments for `BatchEnv.start`. A deal's cards depend on its number, not on block sizes."""
    rules = block.table.rules
    number, skipped = divmod(block.first, BLOCK_SIZE)
    seed = derive_seed(block.table.seed, "arena", rules.num_players, "deals", number)
    if not skipped:
        return seed, None
    dealer = BatchEnv.from_rules(rules, skipped + block.size)
    dealer.start(seed)
    rng = block.rng("skip")
    while dealer.round < rules.rounds - 1:  # a round is dealt only when the one before it ends
        dealer.advance(dealer.random_picks(rng))
    games = [dealer.history(game)[0] for game in range(skipped, dealer.num_games)]
    deals = [[list(map(cards_in, game[r])) for game in games] for r in range(rules.rounds)]
    return seed, {"deals": deals}


def _play(
    block: Block, batch: BatchEnv, roster: Roster, who: np.ndarray, rotation: int
) -> np.ndarray:
    """Finish a started batch with a (deals, players) line-up -> (deals, players, turns) picks.

    A seat's generator starts afresh in every rotation, so its luck goes to each entrant in turn,
    as its cards do. That is why even a sampling policy gets exactly par against itself.
    """
    rngs = {seat: block.rng("seat", seat) for seat in range(who.shape[1])}
    seating = Seating.by_seat(roster, who, rngs)
    if block.table.withheld:
        seating.withhold_past(rotation)
    picks = np.empty((batch.rules.length, *who.shape), np.int64)
    for cards in picks:
        cards[:] = seating.picks(batch)
        batch.advance(cards)
    return np.moveaxis(picks, 0, -1)
