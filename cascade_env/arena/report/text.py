"""Results as tables for a terminal, and the wording that the HTML report shares."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cascade_env.arena.findings import (
    BenchmarkFindings,
    CardFindings,
    CrossPlayFindings,
    Findings,
    Headline,
    Pairing,
    Standing,
    TableFindings,
    TableSummary,
)
from cascade_env.arena.intervals import Estimate
from cascade_env.engine.scoring import SOURCES
from cascade_env.errors import plain

INTERVALS = "Every deal is played in every rotation. Brackets hold 95% intervals over deals."
OVERALL = "the mean of Bots, Strangers and Adaptation"
SCENARIOS = {
    "bots": "Bots: the worst case",
    "strangers": "Strangers",
    "adaptation": "Adaptation: the match",
    "exploitability": "Exploitability: lower is better",
}
_FIGURES = ("deals", "win share %", "x par", "score", "margin")


class Grid(NamedTuple):
    """A table of text, whose first `labels` columns are names and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


def format_result(result: Findings) -> str:
    parts = ["\n".join([title(result), *conditions(result), INTERVALS])]
    if isinstance(result, CrossPlayFindings):
        parts.append(_layout(_matrix(result)))
    parts += map(_layout, grids(result))
    if isinstance(result, CrossPlayFindings):
        rows = [[entry.name, interval(entry.rating, "+.0f")] for entry in result.ratings]
        heading = "Ratings from the mixed tables (400 points: ten times the wins)"
        parts.append(_layout(Grid(heading, ["entrant", "rating"], rows)))
    if isinstance(result, BenchmarkFindings):
        lines = [
            f"{label}: {interval(headline.times_par, '.2f')} x par ({where(headline)})"
            for label, headline in headlines(result).items()
        ]
        parts.append("\n".join([title(result), *lines]))
    if isinstance(result, CardFindings):
        parts += map(_layout, card_grids(result))
        parts.append(f"Overall, {OVERALL}: {interval(result.overall, '.2f')} x par")
    return "\n\n".join([*parts, "\n".join(provenance(result))])


def title(result: Findings) -> str:
    if isinstance(result, BenchmarkFindings):
        name = plain(result.setup.entrants[0].name)
        if result.standard:
            return f"Standard benchmark v{result.benchmark_version}: {name}"
        return f"Benchmark v{result.benchmark_version}, not the standard setting: {name}"
    assert isinstance(result, TableFindings | CrossPlayFindings)
    kind = "Cross-play" if isinstance(result, CrossPlayFindings) else "One line-up"
    return f"{kind}, {result.players} players (par {100 / result.players:.3g}%)"


def conditions(result: Findings) -> list[str]:
    """Sentences on what was played, where the title does not say."""
    setup, lines = result.setup, []
    if result.interrupted:
        lines.append("Stopped early: each table gives only the deals that it had finished.")
    if setup.rounds > 1:
        lines.append(f"Matches of {setup.rounds} rounds.")
    if setup.deck:
        lines.append(f"Deck: {setup.deck}.")
    if isinstance(result, BenchmarkFindings):
        if result.changed:
            lines.append(f"Changed from the standard setting: {', '.join(result.changed)}.")
        lines += [
            f"Not played at {n} players: {plain(why)}" for n, why in result.unsupported.items()
        ]
    return lines


def headlines(result: BenchmarkFindings) -> dict[str, Headline]:
    both = {
        "Worst result alone at a table of one bot": result.worst_alone,
        "Best result of one bot alone at its table": result.best_challenger,
    }
    return {label: headline for label, headline in both.items() if headline.players}


def card_rows(result: CardFindings) -> dict[str, list[Estimate]]:
    """Each scenario at each table size, and then its mean."""
    return {
        SCENARIOS[name]: [*one.by_size.values(), one.times_par]
        for name, one in result.scenarios.items()
    }


def round_rows(result: CardFindings) -> dict[str, list[Estimate]]:
    """The entrant's share of each round of the matches, in the columns of `card_rows`."""
    if (matches := result.scenarios.get("adaptation")) is None:
        return {}
    columns = [*(pairing.alone.by_round for pairing in matches.pairings), matches.by_round]
    return {f"Round {n}": list(row) for n, row in enumerate(zip(*columns, strict=True), 1)}


def card_columns(result: CardFindings) -> list[str]:
    return [*(f"{size} players" for size in result.players), "mean"]


def card_grids(result: CardFindings) -> list[Grid]:
    def rows(figures: Mapping[str, Sequence[Any]], form: str = ".2f") -> list[list[str]]:
        return [[label, *(interval(one, form) for one in row)] for label, row in figures.items()]

    header = ["", *card_columns(result)]
    tables = [Grid("The card, in multiples of par", header, rows(card_rows(result)))]
    if matches := result.scenarios.get("adaptation"):
        rise = {"Later less first": [*(p.alone.rise for p in matches.pairings), matches.rise]}
        shares = rows(round_rows(result)) + rows(rise, "+.2f")
        tables.append(Grid("Adaptation: the share of each round", header, shares))
    return [table for table in tables if table.rows]


def where(headline: Headline) -> str:
    return f"{plain(headline.bot)}, {headline.players} players"


def grids(result: Findings) -> list[Grid]:
    """All of a result's figures but the matrix, ratings and headlines."""
    if isinstance(result, TableFindings):
        return _summary("Each passes to the next, and the last to the first", result)
    if isinstance(result, CrossPlayFindings):
        rows = [[p.alone.name, p.others.name, *_figures(p.alone)] for p in result.pairings]
        alone = Grid("One against many", ["alone", "among", *_FIGURES], rows, labels=2)
        return [alone, *_summary("Mixed tables, per seat", result.mixed)]
    assert isinstance(result, BenchmarkFindings)
    name, tables = result.setup.entrants[0].name, []
    for size in result.players:
        rows = [[p.others.name, *_figures(p.alone)] for p in at_size(size, result.alone)]
        heading = f"{size} players: {name} alone at a table of each bot"
        tables.append(Grid(heading, ["among", *_FIGURES], rows))
        rows = [[p.alone.name, *_figures(p.alone)] for p in at_size(size, result.challengers)]
        heading = f"{size} players: each bot alone at a table of {name}"
        tables.append(Grid(heading, ["alone", *_FIGURES], rows))
    played = {
        size: [p.alone for p in at_size(size, result.alone) if p.deals] for size in result.players
    }
    rows = [
        [str(size), *_mean_points(standings)] for size, standings in played.items() if standings
    ]
    heading = f"Points by source: {name} alone, mean over the bots' tables"
    tables.append(Grid(heading, ["players", *SOURCES], rows))
    if isinstance(result, CardFindings):
        rows = [
            [scenario, str(pairing.players), *_figures(pairing.alone)]
            for scenario, one in result.scenarios.items()
            for pairing in one.pairings
        ]
        heading = f"{name} alone among {result.setup.entrants[-1].name}"
        tables.append(Grid(heading, ["scenario", "players", *_FIGURES], rows, labels=2))
    return [table for table in tables if table.rows]


def provenance(result: Findings) -> list[str]:
    """Lines that say exactly who played, and how to repeat the run."""
    setup, lines = result.setup, []
    described = set()
    for entrant in setup.entrants:
        if (entrant.spec or entrant.name) in described:
            continue
        described.add(entrant.spec or entrant.name)
        if entrant.mode:
            how = "samples its picks" if entrant.mode == "sampled" else "picks by argmax"
            lines.append(f"{entrant.name} {how}.")
        lines += [f"{file}: sha256 {digest[:16]}" for file, digest in entrant.sha256.items()]
    lines.append("Versions: " + ", ".join(f"{k} {v}" for k, v in setup.versions.items()))
    lines.append(f"Repeat with: {setup.command}" if setup.command else f"Seed: {setup.seed}")
    return [plain(line) for line in lines]


def number(value: float, form: str) -> str:
    if math.isnan(value):
        return "n/a"
    sign = "+" if form.startswith("+") else ""
    return format(value, f"{sign}z{form.removeprefix('+')}")


def interval(estimate: Estimate, form: str) -> str:
    mean, low, high = (number(v, form) for v in (estimate.mean, estimate.low, estimate.high))
    return mean if math.isnan(estimate.mean) else f"{mean} [{low}, {high}]"


def at_size(size: int, pairings: Sequence[Pairing]) -> list[Pairing]:
    return [pairing for pairing in pairings if pairing.players == size]


def _figures(standing: Standing) -> list[str]:
    return [
        f"{standing.deals:,}",
        interval(standing.win_share.times(100), ".1f"),
        number(standing.times_par.mean, ".2f"),
        interval(standing.score, ".1f"),
        interval(standing.margin, "+.1f"),
    ]


def _mean_points(standings: list[Standing]) -> list[str]:
    totals = (sum(standing.points[source] for standing in standings) for source in SOURCES)
    return [number(total / len(standings), ".1f") for total in totals]


def _summary(heading: str, table: TableSummary) -> list[Grid]:
    standings = [[entrant.name, *_figures(entrant)] for entrant in table.entrants]
    points = [[entrant.name, *_mean_points([entrant])] for entrant in table.entrants]
    differences = [
        [
            *(pair.first, pair.second, f"{pair.deals:,}"),
            interval(pair.win_share.times(100), "+.1f"),
            interval(pair.score, "+.1f"),
        ]
        for pair in table.differences
    ]
    header = ["first", "second", "deals", "win share %", "score"]
    rounds = [
        [
            one.name,
            *(number(share.mean, ".2f") for share in one.by_round),
            interval(one.rise, "+.2f"),
        ]
        for one in table.entrants
        if one.rise
    ]
    numbers = map(str, range(1, 1 + len(table.entrants[0].by_round)))
    by_round = Grid("Share of each round, x par", ["entrant", *numbers, "later less first"], rounds)
    return [
        Grid(heading, ["entrant", *_FIGURES], standings),
        *[by_round] * bool(rounds),
        Grid("Paired differences, first less second", header, differences, labels=2),
        Grid("Points by source", ["entrant", *SOURCES], points),
    ]


def _matrix(result: CrossPlayFindings) -> Grid:
    names = [entrant.name for entrant in result.setup.entrants]
    header = names
    if max(map(len, names)) > 12:
        header = [f"({place})" for place in range(1, len(names) + 1)]
        names = [f"{short} {name}" for short, name in zip(header, names, strict=True)]
    rows = [
        [name, *("-" if i == j else number(100 * share, ".1f") for j, share in enumerate(row))]
        for i, (name, row) in enumerate(zip(names, result.matrix, strict=True))
    ]
    return Grid("Win share % of the row, alone at a table of the column", ["", *header], rows)


def _layout(grid: Grid) -> str:
    columns = []
    for place, column in enumerate(zip(grid.header, *grid.rows, strict=True)):
        cells = [plain(cell) for cell in column]
        if place >= grid.labels:  # line the means up, whatever the widths of their brackets
            split = [cell.partition(" ") for cell in cells[1:]]
            tail = max(len(space + rest) for _, space, rest in split)
            cells[1:] = [mean + (space + rest).ljust(tail) for mean, space, rest in split]
        width = max(map(len, cells))
        columns.append([c.ljust(width) if place < grid.labels else c.rjust(width) for c in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join([plain(grid.title), *lines])
