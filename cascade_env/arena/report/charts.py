"""The report's page and charts, with no script and nothing to fetch. All text is escaped here."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape

from cascade_env.arena.findings import PHASES, PICK_GROUPS
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.ratings import Rating
from cascade_env.arena.report.text import Grid, ends, number
from cascade_env.errors import plain

#: From far below par to far above. Orange and blue stay apart for colour-blind readers.
_RAMP = np.array([(179, 71, 12), (245, 178, 115), (246, 244, 240), (133, 185, 224), (23, 82, 150)])
_GROUP_LABELS = ("♥ hearts", "♣ clubs", "♠ spades", "♦ diamonds", "faces", "aces")
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def tag(name: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    """An element. `kind` is its class, and an attribute that is None is left out."""
    attributes["class"] = attributes.pop("kind", None)
    opening = name + "".join(
        f' {key}="{escape(plain(value))}"' for key, value in attributes.items() if value is not None
    )
    parts = [part for child in children for part in ([child] if isinstance(child, str) else child)]
    body = "".join(p if isinstance(p, Markup) else escape(plain(p)) for p in parts)
    return Markup(f"<{opening}>{body}</{name}>")


def breakable(name: str) -> Markup:
    """A name that may wrap after the punctuation of a path or a spec, and nowhere else."""
    return Markup("<wbr>").join(re.split(r"(?<=[/\\:=_,])(?=.)|(?<=.)(?=\.[A-Za-z])", plain(name)))


def page(title: str, lead: str, sections: Iterable[Markup], notes: Iterable[str]) -> str:
    eyebrow = tag("p", "Cascade arena", kind="eyebrow")
    header = tag("header", eyebrow, tag("h1", breakable(title)), tag("p", lead))
    footer = tag("footer", (tag("p", line) for line in notes))
    style = Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = tag("head", Markup(_HEAD), tag("title", title), tag("style", style))
    whole = tag("html", head, tag("body", header, sections, footer), lang="en")
    return f"<!doctype html>\n{whole}\n"


def section(name: str, heading: str, note: str, *content: Markup) -> Markup:
    parts = tag("h2", breakable(heading)), tag("p", note, kind="note"), *content
    return tag("section", parts, id=name)


def headlines(figures: Iterable[tuple[str, Estimate, str]]) -> Markup:
    """Large figures in multiples of par, each with a label and a detail."""
    boxes = (
        tag(
            "section",
            tag("p", label, kind="note"),
            tag("b", f"{figure.mean:.2f} × par"),
            tag("p", f"{ends(figure, '.2f')} · {detail}"),
        )
        for label, figure, detail in figures
    )
    return tag("div", boxes, kind="headlines")


class Tile(NamedTuple):
    """A heat map's cell. `heat` runs from -1 to 1."""

    heat: float
    figure: str
    detail: str
    marked: bool = False


def heat_map(
    corner: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[Tile | None]],
) -> Markup:
    header = tag(
        "tr", tag("td", corner), (tag("th", breakable(name), scope="col") for name in columns)
    )
    body = (
        tag("tr", tag("th", breakable(name), scope="row"), map(_cell, line))
        for name, line in zip(rows, cells, strict=True)
    )
    table = tag("table", header, body, kind="heat", style=f"--columns:{len(columns)}")
    return tag("div", table, kind="scroll")


def heat_scale(labels: Sequence[str] = ("¼ × par", "½", "par", "2", "4 × par")) -> Markup:
    stops = ",".join(_colour(heat) for heat in np.linspace(-1, 1, len(_RAMP)))
    ramp = tag("div", kind="ramp", style=f"background:linear-gradient(90deg,{stops})")
    return tag("div", ramp, tag("div", (tag("span", label) for label in labels)), kind="scale")


def _cell(cell: Tile | None) -> Markup:
    if cell is None:
        return tag("td", "–", kind="blank")
    ink = "#fff" if not -0.8 < cell.heat < 0.72 else "inherit"
    return tag(
        "td",
        tag("b", cell.figure),
        tag("small", cell.detail),
        kind="marked" if cell.marked else None,
        style=f"background:{_colour(cell.heat)};color:{ink}",
    )


def _colour(heat: float) -> str:
    stops = np.linspace(-1, 1, len(_RAMP))
    return "#" + "".join(f"{round(np.interp(heat, stops, channel)):02x}" for channel in _RAMP.T)


def rating_chart(ratings: Sequence[Rating]) -> Markup:
    """A dot and its interval for each entrant, over one axis."""
    least = min(entry.rating.low for entry in ratings)
    most = max(entry.rating.high for entry in ratings)
    rough = max(most - least, 10) / 8
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(m * magnitude for m in (1, 2, 5, 10) if m * magnitude >= rough)
    ticks = range(step * (math.ceil(least / step) - 1), step * (int(most // step) + 2), step)

    def at(value: float) -> float:
        return 100 * (value - ticks[0]) / (ticks[-1] - ticks[0])

    rules = [tag("i", kind="rule" if t else "rule zero", style=f"left:{at(t):.2f}%") for t in ticks]
    rows = []
    for entry in ratings:
        mean, low, high = entry.rating.mean, entry.rating.low, entry.rating.high
        span = f"left:{at(low):.2f}%;width:{at(high) - at(low):.2f}%"
        marks = (
            tag("i", kind="span", style=span),
            tag("i", kind="dot", style=f"left:{at(mean):.2f}%"),
        )
        small = tag("small", " ", ends(entry.rating, "+.0f"))
        figure = tag("div", tag("b", number(mean, "+.0f")), small, kind="figure")
        rows += [_name(entry.name), tag("div", rules, marks, kind="track"), figure]
    axis = (tag("span", f"{t:+}" if t else "0", style=f"left:{at(t):.2f}%") for t in ticks)
    return tag("div", rows, tag("div"), tag("div", axis, kind="axis"), kind="chart ratings")


def points_chart(points: Mapping[str, Mapping[str, float]]) -> Markup:
    """A stacked bar per entrant. Points that are lost on average extend left of zero."""
    losses = {name: -sum(min(v, 0) for v in row.values()) for name, row in points.items()}
    left = max(losses.values())
    width = left + max(sum(max(v, 0) for v in row.values()) for row in points.values()) or 1
    rows = []
    for name, row in points.items():
        ordered = sorted(row, key=lambda source: row[source] >= 0)
        bars = (_segment(s, abs(row[s]) / width, number(row[s], ".1f"), 0.03) for s in ordered)
        gap = tag("span", style=f"width:{100 * (left - losses[name]) / width:.2f}%")
        zero = tag("i", kind="rule zero", style=f"left:{100 * left / width:.2f}%")
        total = tag("div", tag("b", number(sum(row.values()), ".1f")), kind="figure")
        rows += [_name(name), tag("div", gap, bars, zero, kind="stack"), total]
    return tag("div", _legend(len(PICK_GROUPS) - 1), tag("div", rows, kind="chart points"))


def picks_chart(picks: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Markup:
    """For each entrant and phase of a round, how its picks divide between the groups of cards."""
    rows = [tag("div"), *(tag("div", phase.capitalize(), kind="phase") for phase in PHASES)]
    for name, phases in picks.items():
        rows.append(_name(name))
        for shares in phases.values():
            bars = (_segment(g, share, f"{share:.0%}", 0.11) for g, share in shares.items())
            rows.append(tag("div", bars, kind="stack"))
    return tag("div", _legend(len(PICK_GROUPS)), tag("div", rows, kind="chart picks"))


def text_table(grid: Grid) -> Markup:
    def row(cell: str, texts: Sequence[str]) -> Markup:
        kinds = ["label" if place < grid.labels else None for place in range(len(texts))]
        return tag("tr", (tag(cell, t, kind=kind) for t, kind in zip(texts, kinds, strict=True)))

    body = (row("td", texts) for texts in grid.rows)
    table = tag("table", tag("caption", grid.title), row("th", grid.header), body, kind="figures")
    return tag("div", table, kind="scroll")


def _name(name: str) -> Markup:
    return tag("div", breakable(name), kind="name")


def _segment(group: str, share: float, label: str, least_labelled: float) -> Markup:
    return tag(
        "span",
        label if share >= least_labelled else "",
        kind=group,
        title=f"{group}: {label}",
        style=f"width:{100 * share:.2f}%",
    )


def _legend(groups: int) -> Markup:
    keys = zip(PICK_GROUPS[:groups], _GROUP_LABELS, strict=False)
    return tag("div", (tag("span", tag("i", kind=g), label) for g, label in keys), kind="legend")
