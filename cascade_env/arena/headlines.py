"""The worst or best of several pairings, with an interval that allows for the choice."""

from collections.abc import Mapping, Sequence

from cascade_env.arena.blocks import Matchup
from cascade_env.arena.findings import Headline
from cascade_env.arena.intervals import TAIL, UNKNOWN, Estimate, Minimum
from cascade_env.arena.sums import Sums


def headline(
    names: Sequence[str],
    tables: Sequence[Matchup],
    sums: Mapping[Matchup, Sums],
    *,
    lowest: bool,
) -> Headline:
    """The lone seat's lowest or highest result. It is unknown until every table has some deals.

    The true minimum is below all low ends only if its own interval misses, but any table's bad
    luck can pull the high end down. So that end shares its chance of error between the tables
    (Bonferroni). The maximum mirrors this.
    """
    if not tables or not all(sums[table].deals for table in tables):
        return Headline(UNKNOWN, "", 0)

    def results(tail: float) -> dict[Matchup, Estimate]:
        return {
            table: sums[table].win_share(table, 0, tail).times(table.rules.num_players)
            for table in tables
        }

    single, joint = results(TAIL), results(TAIL / len(tables))
    extreme, lows, highs = (min, single, joint) if lowest else (max, joint, single)
    table = extreme(single, key=lambda table: single[table].mean)
    estimate = (Minimum if lowest else Estimate)(
        single[table].mean,
        extreme(result.low for result in lows.values()),
        extreme(result.high for result in highs.values()),
    )
    return Headline(estimate, names[max(table.members)], table.rules.num_players)
