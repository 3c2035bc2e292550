"""The frame of a report: one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterable
from importlib.resources import files

from markupsafe import Markup

from cascade_env.arena.report.charts import all_figures, breakable, tag
from cascade_env.arena.report.text import Grid

_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def render_page(
    title: str, lead: str, sections: Iterable[Markup], grids: Iterable[Grid], notes: Iterable[str]
) -> str:
    eyebrow = tag("p", "Cascade arena", kind="eyebrow")
    header = tag("header", eyebrow, tag("h1", breakable(title)), tag("p", lead))
    tables = tag("section", all_figures(grids))
    footer = tag("footer", (tag("p", line) for line in notes))
    style = Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = tag("head", Markup(_HEAD), tag("title", title), tag("style", style))
    page = tag("html", head, tag("body", header, sections, tables, footer), lang="en")
    return f"<!doctype html>\n{page}\n"
