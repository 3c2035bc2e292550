"""Running sums over a table's deals. Only where tables are paired do they grow with the deals."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cascade_env.arena.blocks import Block, Matchup, PlayedGames
from cascade_env.arena.findings import (
    PHASES,
    PICK_GROUPS,
    Difference,
    Pairing,
    Standing,
    TableSummary,
)
from cascade_env.arena.intervals import TAIL, Estimate, Sample
from cascade_env.arena.ratings import RESAMPLES, resample
from cascade_env.engine.scoring import SOURCES, win_shares
from cascade_env.game.cards import ACE, JACK, NUM_CARDS, SUITS

#: Divisible by any number of seats, so shared wins and means over seats are whole numbers.
PARTS = 60
#: The values of a deal: three figures, the points by source, each round's share, and their rise.
_WIN, _SCORE, _MARGIN, _POINTS = range(4)
_ROUNDS = _POINTS + len(SOURCES)
_GROUP_OF = np.array(
    [
        PICK_GROUPS.index("aces" if rank == ACE else "faces" if rank >= JACK else SUITS[suit])
        for suit, rank in (divmod(card, 13) for card in range(NUM_CARDS))
    ]
)


class Outcomes(NamedTuple):
    """What a lone seat got in each deal, summed over the rotations."""

    #: (deals,) in `PARTS` of a win.
    wins: np.ndarray
    scores: np.ndarray
    #: (deals, players - 1) the members of the population that it met.
    opponents: np.ndarray

    def minus(self, other: "Outcomes") -> "Outcomes":
        """The differences in the first deals, as far as both played them."""
        both = slice(min(len(self.wins), len(other.wins)))
        wins, scores = self.wins[both] - other.wins[both], self.scores[both] - other.scores[both]
        return Outcomes(wins, scores, self.opponents[both])


@dataclass(frozen=True)
class Sums:
    """Sums over deals for n members. A deal's value is a mean over its seats and rotations."""

    #: (3, n, values) count, sum and sum of squares.
    own: np.ndarray
    #: (3, n, n, 3) the same for the three figures, row minus column, in deals that seated both.
    paired: np.ndarray
    #: (3,) the same for the estimated win share of a search that exploits a policy.
    searched: np.ndarray
    #: (n, hand_size, groups) picks.
    picks: np.ndarray
    #: (1 + resamples, n, n) wins of row with column at the table. It is empty unless rated.
    wins: np.ndarray
    #: (n, 3) the counts of each member's `Replies`.
    replies: np.ndarray
    #: (2,) the deals, and a checksum of the picks in the table's first block.
    counts: np.ndarray
    #: (deals, columns) the `outcomes`. It has no columns unless the table keeps its deals.
    by_deal: np.ndarray

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.by_deal[:, 0], self.by_deal[:, 1], self.by_deal[:, 2:].astype(int))

    @property
    def deals(self) -> int:
        return int(self.counts[0])

    @property
    def opening(self) -> int:
        return int(self.counts[1])

    @classmethod
    def empty(cls, table: Matchup) -> "Sums":
        """The sums over no deals."""
        n, rules = len(table.members), table.rules
        moments = (3, n, _ROUNDS + rules.rounds + 1), (3, n, n, _POINTS), (3,)
        picks, wins = (n, rules.hand_size, len(PICK_GROUPS)), ((1 + RESAMPLES) * table.rated, n, n)
        by_deal = 0, (rules.num_players + 1) * table.keeps_deals
        return cls(*map(np.zeros, (*moments, picks, wins, (n, 3), (2,), by_deal)))

    @classmethod
    def of(cls, block: Block, games: PlayedGames, searched: Sequence[float] = ()) -> "Sums":
        members, players = len(block.table.members), block.table.rules.num_players
        scores = games.scores
        shares = shares_in_parts(scores)
        rounds = shares_in_parts(games.round_scores.swapaxes(2, 3)).swapaxes(2, 3)
        rise = rounds.sum(-1, keepdims=True) - rounds.shape[-1] * rounds[..., :1]
        leads = scores * players - scores.sum(-1, keepdims=True)
        by_seat = np.concatenate(
            [np.stack([shares, scores, leads], -1), games.points, rounds, rise], -1
        )
        sits = games.seated[..., None] == np.arange(members)
        seats = sits[:, 0].sum(axis=1)
        sums = np.einsum("drsm,drsv->dmv", sits, by_seat)
        values = sums * (PARTS // np.maximum(seats, 1))[..., None]
        present, figures = (seats > 0)[..., None], values[..., :_POINTS]
        both = present[:, :, None] & present[:, None]
        turns = np.arange(games.picks.shape[-1])
        shape = members, len(turns), len(PICK_GROUPS)
        cells = np.ravel_multi_index(
            (games.seated[..., None, None], turns, _GROUP_OF[games.picks]), shape
        )
        wins = sums[:, :, None, _WIN] / PARTS * seats[:, None]
        by_deal = np.column_stack([sums[:, 0, _WIN], sums[:, 0, _SCORE], games.drawn[:, 0, 1:]])
        return cls(
            own=_moments(values, present),
            paired=_moments(figures[:, :, None] - figures[:, None], both),
            searched=np.array(Sample.of(searched)[:3]),
            picks=np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape),
            wins=resample(wins, block.rng("resample")) if block.table.rated else wins[:0],
            replies=games.replies,
            counts=np.array([block.size, 0 if block.first else zlib.crc32(games.picks.tobytes())]),
            by_deal=by_deal if block.table.keeps_deals else by_deal[:, :0],
        )

    def __add__(self, other: "Sums") -> "Sums":
        """The sums over these deals and then the other's."""
        names = vars(self).keys() - {"by_deal"}
        added = {name: getattr(self, name) + getattr(other, name) for name in names}
        return Sums(**added, by_deal=np.concatenate([self.by_deal, other.by_deal]))

    def win_share(self, table: Matchup, member: int, tail: float = TAIL) -> Estimate:
        sample = _samples(table, self.own[:, member])[_WIN]
        return sample.bounded(0, _best_share(table, member), tail)

    def summary(self, table: Matchup, names: Sequence[str]) -> TableSummary:
        """The estimates for `table`, given the names of the run's entrants."""
        names = [names[member] for member in table.members]
        pairs = combinations(range(len(names)), 2)
        return TableSummary(
            players=table.rules.num_players,
            deals=self.deals,
            entrants=[self._standing(table, member, name) for member, name in enumerate(names)],
            differences=[self._difference(table, *pair, names) for pair in pairs],
        )

    def pairing(self, table: Matchup, names: Sequence[str]) -> Pairing:
        summary = self.summary(table, names)
        alone, others = summary.entrants
        return Pairing(summary.players, summary.deals, alone, others, summary.differences[0])

    def _standing(self, table: Matchup, member: int, name: str) -> Standing:
        samples, share = _samples(table, self.own[:, member]), self.win_share(table, member)
        *rounds, rise = samples[_ROUNDS:]
        best, is_match = table.rules.num_players * _best_share(table, member), len(rounds) > 1
        # A turn that straddles two phases counts in both, in proportion.
        thirds = self.picks[member].repeat(len(PHASES), axis=0)
        picks = thirds.reshape(len(PHASES), -1, len(PICK_GROUPS)).sum(axis=1)
        with np.errstate(invalid="ignore"):  # a member that was never seated has no style
            picks = picks / picks.sum(axis=1, keepdims=True)
        return Standing(
            name=name,
            deals=int(rise.size),
            win_share=share,
            times_par=share.times(table.rules.num_players),
            score=samples[_SCORE].unbounded(),
            margin=samples[_MARGIN].unbounded(),
            points={key: samples[at].unbounded().mean for at, key in enumerate(SOURCES, _POINTS)},
            picks={
                phase: dict(zip(PICK_GROUPS, row, strict=True))
                for phase, row in zip(PHASES, picks.tolist(), strict=True)
            },
            by_round=[one.bounded(0, best) for one in rounds] if is_match else [],
            rise=rise.bounded(-best, best) if is_match else None,
        )

    def _difference(self, table: Matchup, one: int, other: int, names: Sequence[str]) -> Difference:
        samples = _samples(table, self.paired[:, one, other])
        return Difference(
            first=names[one],
            second=names[other],
            deals=int(samples[_WIN].size),
            win_share=samples[_WIN].bounded(-_best_share(table, other), _best_share(table, one)),
            score=samples[_SCORE].unbounded(),
            margin=samples[_MARGIN].unbounded(),
        )


def shares_in_parts(scores: np.ndarray) -> np.ndarray:
    """(..., players) scores -> shares of the win, in `PARTS`."""
    return np.rint(PARTS * win_shares(scores.reshape(-1, scores.shape[-1]))).reshape(scores.shape)


def _moments(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.stack([(values**power * counted).sum(axis=0) for power in range(3)])


def _samples(table: Matchup, sums: np.ndarray) -> list[Sample]:
    """The leading values of `sums`, each with its unit. Shares of rounds are multiples of par."""
    players, rounds = table.rules.num_players, table.rules.rounds
    units = [PARTS * players, players, players * (players - 1), *[players] * len(SOURCES)]
    units += [*[PARTS] * rounds, PARTS * (rounds - 1)]
    return list(map(Sample, *sums.tolist(), [PARTS * unit for unit in units]))


def _best_share(table: Matchup, member: int) -> float:
    """The most that a member can win per seat: its seats share one win between them."""
    return 1 if table.lineup is None else 1 / table.lineup.count(member)
