"""Running sums over a table's deals. Their size does not depend on the number of deals."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any

import numpy as np

from cascade_env.arena.blocks import Block, Games, Matchup
from cascade_env.arena.findings import PHASES, PICK_GROUPS, Difference, Standing, TableSummary
from cascade_env.arena.intervals import TAIL, Estimate, Sample
from cascade_env.arena.ratings import RESAMPLES, resample
from cascade_env.engine.scoring import SOURCES, win_shares
from cascade_env.game.cards import ACE, JACK, NUM_CARDS, SUITS

#: Divisible by any number of seats, so shared wins and means over seats are whole numbers.
_PARTS = 60
_WIN, _SCORE, _MARGIN = range(3)
_GROUP_OF = np.array(
    [
        PICK_GROUPS.index("aces" if rank == ACE else "faces" if rank >= JACK else SUITS[suit])
        for suit, rank in (divmod(card, 13) for card in range(NUM_CARDS))
    ]
)


@dataclass
class Tally:
    """Sums over deals for n members. A deal's value is a mean over its seats and rotations."""

    #: (3, n, 3) count, sum and sum of squares of win share, score and margin.
    own: np.ndarray
    #: (3, n, n, 3) the same for row less column, over the deals that seated both.
    paired: np.ndarray
    #: (n, sources) points.
    points: np.ndarray
    #: (n, hand_size, groups) picks.
    picks: np.ndarray
    #: (1 + resamples, n, n) wins of row with column at the table.
    wins: np.ndarray
    #: (3, n, rounds + 1) as `own`, for each round's share, then the later ones' less the first's.
    by_round: Any = 0
    deals: int = 0

    @classmethod
    def empty(cls, table: Matchup) -> "Tally":
        """The sums over no deals."""
        n, rules = len(table.members), table.rules
        shapes = (3, n, 3), (3, n, n, 3), (n, len(SOURCES)), (n, rules.hand_size, len(PICK_GROUPS))
        own, paired, points, picks = map(np.zeros, shapes)
        wins, by_round = np.zeros((1 + RESAMPLES, n, n)), np.zeros((3, n, rules.rounds + 1))
        return cls(own, paired, points, picks, wins, by_round)

    @classmethod
    def of(cls, block: Block, games: Games) -> "Tally":
        members, players = len(block.table.members), block.table.rules.num_players
        scores = games.scores
        shares, rounds = _shares(scores), _shares(games.round_scores.swapaxes(2, 3)).swapaxes(2, 3)
        rise = rounds.sum(-1, keepdims=True) - rounds.shape[-1] * rounds[..., :1]
        leads = scores * players - scores.sum(-1, keepdims=True)
        by_seat = np.concatenate(
            [np.stack([shares, scores, leads], -1), games.points, rounds, rise], -1
        )
        sits = games.seated[..., None] == np.arange(members)
        seats = sits[:, 0].sum(axis=1)
        sums = np.einsum("drsm,drsv->dmv", sits, by_seat)
        means = sums * (_PARTS // np.maximum(seats, 1))[..., None]
        values, points, by_round = np.split(means, [3, 3 + len(SOURCES)], axis=-1)
        present = (seats > 0)[..., None]
        turns = np.arange(games.picks.shape[-1])
        shape = members, len(turns), len(PICK_GROUPS)
        cells = np.ravel_multi_index(
            (games.seated[..., None, None], turns, _GROUP_OF[games.picks]), shape
        )
        wins = sums[:, :, None, _WIN] / _PARTS * seats[:, None]
        return cls(
            own=_sums(values, present),
            paired=_sums(
                values[:, :, None] - values[:, None], present[:, :, None] & present[:, None]
            ),
            points=points.sum(axis=0),
            picks=np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape),
            wins=resample(wins, block.rng("resample")),
            by_round=_sums(by_round, present),
            deals=block.size,
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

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

    def _standing(self, table: Matchup, member: int, name: str) -> Standing:
        samples = _samples(table, self.own[:, member])
        deals, share = samples[_SCORE].size, self.win_share(table, member)
        # A turn that straddles two phases counts in both, in proportion.
        thirds = self.picks[member].repeat(len(PHASES), axis=0)
        picks = thirds.reshape(len(PHASES), -1, len(PICK_GROUPS)).sum(axis=1)
        with np.errstate(invalid="ignore"):  # a member that was never seated has no style
            points = self.points[member] / (deals * samples[_SCORE].unit)
            picks = picks / picks.sum(axis=1, keepdims=True)
        by_round, rise = self._rounds(table, member)
        return Standing(
            name=name,
            deals=int(deals),
            win_share=share,
            times_par=share.times(table.rules.num_players),
            score=samples[_SCORE].unbounded(),
            margin=samples[_MARGIN].unbounded(),
            points=dict(zip(SOURCES, points.tolist(), strict=True)),
            picks={
                phase: dict(zip(PICK_GROUPS, row, strict=True))
                for phase, row in zip(PHASES, picks.tolist(), strict=True)
            },
            by_round=by_round,
            rise=rise,
        )

    def _rounds(self, table: Matchup, member: int) -> tuple[list[Estimate], Estimate | None]:
        """A standing's `by_round` and `rise`."""
        players, later = table.rules.num_players, table.rules.rounds - 1
        if not later:
            return [], None
        unit, best = _PARTS * _PARTS, players * _best_share(table, member)
        *rounds, rise = self.by_round[:, member].T.tolist()
        size, total, squares = rise
        shares = [Sample(*sums)._replace(unit=unit).bounded(0, best) for sums in rounds]
        return shares, Sample(size, total, squares, unit * later).bounded(-best, best)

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


def _shares(scores: np.ndarray) -> np.ndarray:
    """(..., players) scores -> shares of the win, in `_PARTS`."""
    return np.rint(_PARTS * win_shares(scores.reshape(-1, scores.shape[-1]))).reshape(scores.shape)


def _sums(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.stack([(values**power * counted).sum(axis=0) for power in range(3)])


def _samples(table: Matchup, sums: np.ndarray) -> list[Sample]:
    players = table.rules.num_players
    units = _PARTS * players * np.array([_PARTS, 1, players - 1])
    return [Sample(*column) for column in np.vstack([sums, units]).T.tolist()]


def _best_share(table: Matchup, member: int) -> float:
    """The most that a member can win per seat: its seats share one win between them."""
    return 1 if table.lineup is None else 1 / table.lineup.count(member)
