"""A result as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from statistics import fmean

from markupsafe import Markup

from cascade_env.arena.findings import (
    PHASES,
    PICK_GROUPS,
    BenchmarkFindings,
    CardFindings,
    CrossPlayFindings,
    Findings,
    Headline,
    Pairing,
    Standing,
    TableFindings,
)
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts, text
from cascade_env.arena.report.charts import Cell, tag
from cascade_env.engine.scoring import SOURCES

_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_PAR_SCALE = ("¼ × par", "½", "par", "2", "4 × par")


def render_report(result: Findings) -> str:
    if isinstance(result, BenchmarkFindings):
        sections = list(_benchmark(result))
        scenarios = result.scenarios.values() if isinstance(result, CardFindings) else ()
        pairings = result.alone + result.challengers or [p for s in scenarios for p in s.pairings]
        standings = [pairing.alone for pairing in pairings]
        source = "the pairings above, over all table sizes"
        seats = "the lone seat of " + source
    elif isinstance(result, CrossPlayFindings):
        sections, standings = [_cross_play(result)], result.mixed.entrants
        seats = source = f"{result.mixed.deals:,} deals at mixed tables in random seat orders"
    else:
        assert isinstance(result, TableFindings)
        sections, standings = list(_table(result)), result.entrants
        seats = source = f"this line-up's {result.deals:,} deals"
    note = f"From {source}. 400 more points mean ten times the wins at a shared table."
    sections.append(_section("ratings", "Ratings", note, charts.rating_chart(result.ratings)))
    sections += _styles(result, standings, seats)
    card = text.card_grids(result) if isinstance(result, CardFindings) else []
    tables = map(charts.text_table, card + text.grids(result))
    sections.append(tag("section", tag("details", tag("summary", "All figures"), tables)))
    header = tag(
        "header",
        tag("p", "Cascade arena", kind="eyebrow"),
        tag("h1", charts.breakable(text.title(result))),
        tag("p", " ".join([*text.conditions(result), text.INTERVALS])),
    )
    footer = tag("footer", (tag("p", line) for line in text.provenance(result)))
    style = Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = tag("head", Markup(_HEAD), tag("title", text.title(result)), tag("style", style))
    page = tag("html", head, tag("body", header, sections, footer), lang="en")
    return f"<!doctype html>\n{page}\n"


def _section(name: str, heading: str, note: str, *content: Markup) -> Markup:
    return tag(
        "section",
        tag("h2", charts.breakable(heading)),
        tag("p", note, kind="note"),
        *content,
        id=name,
    )


def _ends(estimate: Estimate, form: str) -> str:
    return f"[{text.number(estimate.low, form)}, {text.number(estimate.high, form)}]"


def _par_cell(standing: Standing, marked: bool = False) -> Cell | None:
    return _cell(standing.times_par, marked)


def _cell(result: Estimate, marked: bool = False) -> Cell | None:
    if math.isnan(result.mean):
        return None
    heat = math.log(max(result.mean, 0.25), 4)
    return Cell(heat, f"{result.mean:.2f}", _ends(result, ".2f"), marked)


def _cross_play(result: CrossPlayFindings) -> Markup:
    names = [entry.name for entry in result.ratings]
    played = {(p.alone.name, p.others.name): _par_cell(p.alone) for p in result.pairings}
    cells = [[played.get((row, column)) for column in names] for row in names]
    return _section(
        "heat-map",
        "One against many",
        "The row's win share, in multiples of par, alone at a table of the column. A good "
        "entrant has a blue row and an orange column.",
        charts.heat_map("alone ↓  among →", names, names, cells),
        charts.heat_scale(*_PAR_SCALE),
    )


def _table(result: TableFindings) -> Iterator[Markup]:
    names = [entrant.name for entrant in result.entrants]
    yield _section(
        "line-up",
        "The line-up",
        "Win share in multiples of par. Each passes to the next, and the last to the first.",
        charts.heat_map("", ["× par"], names, [list(map(_par_cell, result.entrants))]),
    )
    leads = {}
    for pair in result.differences:
        lead = pair.win_share.times(100)
        leads[pair.first, pair.second] = lead
        leads[pair.second, pair.first] = Estimate(-lead.mean, -lead.high, -lead.low)
    cells = {
        pair: Cell(lead.mean / 60, text.number(lead.mean, "+.1f"), _ends(lead, "+.1f"))
        for pair, lead in leads.items()
    }
    yield _section(
        "heat-map",
        "Paired differences",
        "The row's win share less the column's, in percentage points, deal by deal.",
        charts.heat_map("", names, names, [[cells.get((a, b)) for b in names] for a in names]),
        charts.heat_scale("−60", "−30", "level", "+30", "+60"),
    )


def _benchmark(result: BenchmarkFindings) -> Iterator[Markup]:
    name = result.setup.entrants[0].name
    figures = {
        label: (one.times_par, text.where(one)) for label, one in text.headlines(result).items()
    }
    if isinstance(result, CardFindings) and not math.isnan(result.overall.mean):
        figures = {"Overall": (result.overall, text.OVERALL)} | figures
    cards = (
        tag(
            "section",
            tag("p", label, kind="note"),
            tag("b", f"{figure.mean:.2f} × par"),
            tag("p", f"{_ends(figure, '.2f')} · {detail}"),
        )
        for label, (figure, detail) in figures.items()
    )
    yield tag("div", cards, kind="headlines")
    if isinstance(result, CardFindings):
        yield from _card(result)

    def heat_map(pairings: Sequence[Pairing], headline: Headline) -> Markup:
        sides = [(p.others if pairings is result.alone else p.alone).name for p in pairings]
        bots = list(dict.fromkeys(sides))
        cells = [
            [
                _par_cell(pairing.alone, (size, bot) == (headline.players, headline.bot))
                for bot, pairing in zip(bots, text.at_size(size, pairings), strict=True)
            ]
            for size in result.players
        ]
        return charts.heat_map("", [f"{size} players" for size in result.players], bots, cells)

    if result.alone:
        yield _section(
            "heat-map",
            f"{name} alone at a table of each bot",
            "Its win share in multiples of par. The worst is outlined.",
            heat_map(result.alone, result.worst_alone),
        )
    if result.challengers:
        yield _section(
            "challengers",
            f"Each bot alone at a table of {name}",
            "The bot's win share in multiples of par. The best is outlined.",
            heat_map(result.challengers, result.best_challenger),
            charts.heat_scale(*_PAR_SCALE),
        )


def _card(result: CardFindings) -> Iterator[Markup]:
    parts = [
        ("card", "The card", "Win shares in multiples of par.", text.card_rows(result)),
        (
            "rounds",
            "Round by round",
            "Its share of each round's win in the matches. That rises if it learns its rivals.",
            text.round_rows(result),
        ),
    ]
    for name, heading, note, rows in parts:
        if rows:
            cells = [list(map(_cell, row)) for row in rows.values()]
            chart = charts.heat_map("", list(rows), text.card_columns(result), cells)
            yield _section(name, heading, note, chart)


def _styles(result: Findings, standings: Sequence[Standing], source: str) -> list[Markup]:
    """Each seated entrant's style, averaged over its standings, in the order of the ratings."""
    points, picks = {}, {}
    for entry in result.ratings:
        if own := [s for s in standings if s.name == entry.name and s.deals]:
            points[entry.name] = {key: fmean(s.points[key] for s in own) for key in SOURCES}
            picks[entry.name] = {
                phase: {key: fmean(s.picks[phase][key] for s in own) for key in PICK_GROUPS}
                for phase in PHASES
            }
    if not points:
        return []
    return [
        _section(
            "points",
            "Where the points come from",
            f"Mean points per game, from {source}. Losses extend left of the line.",
            charts.points_chart(points),
        ),
        _section(
            "picks",
            "What each takes early and late",
            "Share of picks in each third of a round. Suits count their numbered cards only.",
            charts.picks_chart(picks),
        ),
    ]
