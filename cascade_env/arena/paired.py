"""Estimates from tables that keep each deal's outcome, and so can be compared deal by deal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cascade_env.arena.findings import Against
from cascade_env.arena.intervals import TAIL, UNKNOWN, Estimate, Sample, mean_of, mean_of_strata
from cascade_env.arena.sums import PARTS, Outcomes


class Cell(NamedTuple):
    """Names a table. Entrants play the same deals in the same cell, and cells are independent."""

    players: int
    #: The opponents, where the table size has several tables.
    part: str = ""


Cells = Mapping[Cell, Outcomes]


def minus(first: Cells, second: Cells) -> Cells:
    """One less the other, in the cells and the deals that both played."""
    return {cell: one.minus(second[cell]) for cell, one in first.items() if cell in second}


def times_par(cells: Cells, *, signed: bool = False, tail: float = TAIL) -> Estimate:
    """The mean over the cells of the win share in multiples of par, or of a `signed` difference."""
    most = max((cell.players for cell in cells), default=0)
    samples = [Sample.of(one.wins, PARTS) for one in cells.values()]
    return mean_of_strata(samples, -most * signed, most, tail)


def score(cells: Cells) -> Estimate:
    """The mean over the cells of the score."""
    return mean_of([Sample.of(one.scores, cell.players).unbounded() for cell, one in cells.items()])


def by_size(cells: Cells, *, signed: bool = False) -> dict[int, Estimate]:
    sizes = dict.fromkeys(cell.players for cell in cells)
    return {size: times_par(_at(size, cells), signed=signed) for size in sizes}


def by_part(cells: Cells, *, signed: bool = False) -> dict[str, Estimate]:
    return {
        part: times_par({c: one for c, one in cells.items() if c.part == part}, signed=signed)
        for _, part in cells
        if part
    }


def by_opponent(cells: Cells, names: Mapping[str, Sequence[str]]) -> list[Against]:
    """The result in the deals that seated each opponent, given each part's members' names."""
    wins = defaultdict(list)
    for cell, outcomes in cells.items():
        for won, members in zip(outcomes.wins.tolist(), outcomes.opponents.tolist(), strict=True):
            for name in {names[cell.part][member] for member in members}:
                wins[name].append(won)
    most = max(cell.players for cell in cells)
    return [
        Against(name, len(values), Sample.of(values, PARTS).bounded(0, most))
        for name, values in sorted(wins.items())
    ]


def lead_in_worst_case(first: Cells, second: Cells) -> Estimate:
    """The lowest result of `first` less the lowest of `second`, over the cells that both played.

    That lies between their differences in the cell that is truly worst for `first`, and in the one
    that is worst for `second`. Each end gives half its chance of error to finding those cells.
    """
    leads = minus(first, second)
    if not leads or not all(len(one.wins) for one in leads.values()):
        return UNKNOWN

    def each(cells: Cells, tail: float) -> dict[Cell, Estimate]:
        return {c: times_par({c: cells[c]}, signed=cells is leads, tail=tail) for c in leads}

    def worst(cells: Cells) -> tuple[float, list[Cell]]:
        """The lowest mean, and the cells that may be the worst."""
        ceiling = min(one.high for one in each(cells, TAIL / 4 / len(leads)).values())
        found = each(cells, TAIL / 4)
        return min(e.mean for e in found.values()), [c for c in found if found[c].low <= ceiling]

    (ours, our_cells), (theirs, their_cells) = worst(first), worst(second)
    mean, lead = ours - theirs, each(leads, TAIL / 2)
    low, high = min(lead[c].low for c in our_cells), max(lead[c].high for c in their_cells)
    return Estimate(mean, min(low, mean), max(high, mean))


def lead_in_worst_cases(first: Cells, second: Cells) -> Estimate:
    """The mean over the table sizes of `lead_in_worst_case`."""
    sizes = sorted({cell.players for cell in first.keys() & second.keys()})
    return mean_end_by_end([lead_in_worst_case(_at(size, first), second) for size in sizes])


def mean_end_by_end(parts: Sequence[Estimate]) -> Estimate:
    """The mean of estimates that may be biased either way, so that no error cancels."""
    columns = np.transpose([(one.mean, one.low, one.high) for one in parts or [UNKNOWN]])
    return Estimate(*map(fmean, columns))


def _at(size: int, cells: Cells) -> Cells:
    return {cell: one for cell, one in cells.items() if cell.players == size}
