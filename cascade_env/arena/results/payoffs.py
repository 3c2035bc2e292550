"""The result of playing every line-up of some entrants."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report.sheets import Row, Sheet
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.standings import WIN_SHARE
from cascade_env.arena.results.views import Part


@dataclass(frozen=True)
class Lineup:
    """One line-up, which stands for its rotations too."""

    #: For each seat, the index of its entrant.
    seats: list[int]
    deals: int
    win_share: list[Estimate]


@dataclass(frozen=True, repr=False)
class Payoffs(Result):
    """What `payoffs` returns: a normal-form game whose strategies are the entrants."""

    kind = "payoffs"
    players: int
    lineups: list[Lineup]

    @property
    def win_share(self) -> np.ndarray:
        """`[seat, i, j, ...]` is that seat's share with entrant `i` in seat 0, `j` in 1, and so on.

        OpenSpiel's meta-solvers take it as their `payoff_tensors`.
        """
        return self._tensor("mean")

    @property
    def low(self) -> np.ndarray:
        """The low end of each share's 95% interval."""
        return self._tensor("low")

    @property
    def high(self) -> np.ndarray:
        """The high end of each share's 95% interval."""
        return self._tensor("high")

    def _tensor(self, part: str) -> np.ndarray:
        tensor = np.empty((self.players, *[len(self.setup.entrants)] * self.players))
        for lineup in self.lineups:
            shares = [getattr(share, part) for share in lineup.win_share]
            for shift in range(self.players):
                tensor[:, *np.roll(lineup.seats, shift)] = np.roll(shares, shift)
        return tensor

    def _title(self) -> str:
        return f"Payoffs of {len(self.setup.entrants)} entrants, {self.players} players"

    def _rows(self) -> Iterator[Row]:
        """A seat is `against` the others from its left onwards."""
        for lineup in self.lineups:
            names = [self.setup.entrants[one].name for one in lineup.seats]
            for seat, share in enumerate(lineup.win_share):
                others = ", ".join(names[seat + 1 :] + names[:seat])
                yield Row("win_share", share, names[seat], None, others, deals=lineup.deals)

    def _answer(self) -> Iterator[Part]:
        labels = {"one seat": "{entrant}", "passing to": "{against}"}
        names = [entrant.name for entrant in self.setup.entrants]
        yield Sheet("Every line-up", self._rows(), labels, WIN_SHARE, order=names)

    def _tables(self) -> list[Sheet]:
        return []
