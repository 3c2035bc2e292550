"""What all results share, and their forms as JSON, text and a page."""

import functools
import math
from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from statistics import fmean
from typing import Annotated, Any, ClassVar

import numpy as np
from markupsafe import Markup
from pydantic import Field, InstanceOf

from cascade_env._support.files import PathLike, write_atomic
from cascade_env.arena.findings import PHASES, PICK_GROUPS, Setup, Standing
from cascade_env.arena.intervals import Number
from cascade_env.arena.ratings import Rating, fit_ratings
from cascade_env.arena.report import charts
from cascade_env.arena.report.page import render_page
from cascade_env.arena.report.text import Grid, number, provenance
from cascade_env.arena.results.frames import Tabular
from cascade_env.engine.policy import Replies
from cascade_env.engine.scoring import SOURCES
from cascade_env.errors import plain
from cascade_env.game.rules import variant_in_words

#: Version 2 added the variants. A standard game's result is still written as version 1.
FORMAT, FORMAT_VERSION = "cascade-arena", 2
#: The resampled wins that ratings are fitted to, or the ratings themselves, as JSON holds them.
_Rated = Annotated[InstanceOf[np.ndarray] | list[Rating], Field(validation_alias="ratings")]


@dataclass(frozen=True, repr=False)
class Result(Tabular):
    """What every contest finds. `print` one for the tables that the command shows."""

    kind: ClassVar[str]
    _rated_on: ClassVar[str]
    #: All that is needed to repeat the run.
    setup: Setup
    #: Whether the run was stopped early. Each table then gives the deals that it had finished.
    interrupted: bool
    _rated: _Rated = field(compare=False)
    #: For a study's folder: training seed -> entrant -> its `overall` in that run.
    by_seed: dict[int, dict[str, Number]] = field(
        default_factory=dict, kw_only=True, metadata={"omitted_if_false": True}
    )
    #: For each entrant that asks a language model: how often its replies were invalid.
    replies: dict[str, Replies] = field(
        default_factory=dict, kw_only=True, metadata={"omitted_if_false": True}
    )

    @functools.cached_property
    def ratings(self) -> list[Rating]:
        """The ratings of those who played, best first. They are fitted on first use."""
        if isinstance(self._rated, list):
            return sorted(self._rated, key=lambda one: -one.rating.mean)
        names = [entrant.name for entrant in self.setup.entrants]
        return fit_ratings(names, self._rated, self.setup.seed)

    def to_dict(self) -> dict[str, Any]:
        """The result for `json.dump`, which `load` reads back.

        Returns:
            The same fields as plain data. What too few deals leave unknown or infinite is None.
        """
        version = FORMAT_VERSION if self.setup.variant else 1
        head = {"format": FORMAT, "format_version": version, "kind": self.kind}
        return head | as_plain(self) | self._extras() | {"ratings": as_plain(self.ratings)}

    def to_html(self) -> str:
        """The report.

        Returns:
            One page of charts and tables that needs no server or network.
        """
        sections = [*self._charts(), *self._shared_charts()]
        grids = [grid for grid in (*self._summary(), *self._all_grids()) if isinstance(grid, Grid)]
        lead = " ".join(self._conditions())
        return render_page(self._title(), lead, sections, grids, provenance(self.setup))

    def to_latex(self) -> str:
        """The main figures for a paper.

        Returns:
            A `table` for each part of the summary. They need the package booktabs.
        """
        grids = [grid for grid in self._summary() if isinstance(grid, Grid)] or self._all_grids()
        note = " ".join([f"{self._title()}.", *self._conditions()])
        return "\n".join(grid.latex(note) for grid in grids)

    def save_report(self, path: PathLike) -> None:
        """Write `to_html` to a file, atomically.

        Args:
            path: The file, which is replaced if it exists.
        """
        write_atomic(path, self.to_html())

    def __str__(self) -> str:
        head = "\n".join(map(plain, [self._title(), *self._conditions()]))
        parts = head, *self._all_grids(), *self._summary(), "\n".join(provenance(self.setup))
        return "\n\n".join(map(str, parts))

    def _cell(self) -> Iterator[str]:
        yield charts.tag("p", " ".join(self._conditions()))
        summary = list(self._summary())
        for part in summary:
            if isinstance(part, Grid):
                yield charts.text_table(part)
            else:
                yield from (charts.tag("div", line) for line in part.splitlines())
        tables = charts.tag("summary", "All figures"), map(charts.text_table, self._all_grids())
        is_short = not any(isinstance(part, Grid) for part in summary)
        yield charts.tag("details", *tables, open="" if is_short else None)

    def _informed(self) -> Collection[str]:
        return [entrant.name for entrant in self.setup.entrants if entrant.informed]

    def _extras(self) -> dict[str, Any]:
        """What the JSON has beside the fields."""
        return {}

    @abstractmethod
    def _grids(self) -> Iterator[Grid]:
        """The figures of the single tables."""

    @abstractmethod
    def _charts(self) -> Iterator[Markup]:
        """The first sections of the page."""

    @abstractmethod
    def _styles(self) -> dict[str, list[Standing]]:
        """For each row of the charts of style, the standings to average: all of one game."""

    def _summary(self) -> Iterator[Grid | str]:
        """What ends the text, where a terminal leaves it in view."""
        yield from ()

    def _conditions(self) -> Iterator[str]:
        """Sentences on what was played, where the title does not say."""
        if self.interrupted:
            yield "Stopped early: each table gives only the deals that it had finished."
        for name in self._informed():
            yield f"{name} is informed: it was shown its opponents' styles."
        for name, replies in self.replies.items():
            yield f"{name}: {replies}."
        if self.setup.rounds > 1:
            yield f"Matches of {self.setup.rounds} rounds."
        if self.setup.deck:
            yield f"Deck: {self.setup.deck}."
        for words in variant_in_words(**self.setup.variant):
            yield f"{words.capitalize()}."
        if self.by_seed:
            yield f"Each figure is the mean of {len(self.by_seed)} training seeds."
        over = "seeds and deals" if self.by_seed else "deals"
        yield f"Every deal is played in every rotation. Brackets hold 95% intervals over {over}."

    def _all_grids(self) -> list[Grid]:
        rows = [
            [label, *(number(value, ".1f") for value in _points(standings).values())]
            for label, standings in self._played_styles().items()
        ]
        points = Grid("Points by source, per round", ["", *SOURCES], rows)
        return [grid for grid in (*self._grids(), points) if grid.rows]

    def _played_styles(self) -> dict[str, list[Standing]]:
        played = {label: [s for s in row if s.deals] for label, row in self._styles().items()}
        return {label: row for label, row in played.items() if row}

    def _shared_charts(self) -> Iterator[Markup]:
        if self.ratings:
            note = f"From {self._rated_on}. 400 more points mean ten times the wins at a table."
            yield charts.section("ratings", "Ratings", note, charts.rating_chart(self.ratings))
        if styles := self._played_styles():
            yield charts.section(
                "points",
                "Where the points come from",
                "Mean points per round. Losses extend left of the line.",
                charts.points_chart({label: _points(row) for label, row in styles.items()}),
            )
            yield charts.section(
                "picks",
                "What is taken early and late",
                "Share of picks in each third of a round. Suits count their numbered cards only.",
                charts.picks_chart({label: _picks(row) for label, row in styles.items()}),
            )


def _points(standings: list[Standing]) -> dict[str, float]:
    rounds = len(standings[0].by_round) or 1
    return {key: fmean(one.points[key] for one in standings) / rounds for key in SOURCES}


def _picks(standings: list[Standing]) -> dict[str, dict[str, float]]:
    return {
        phase: {key: fmean(one.picks[phase][key] for one in standings) for key in PICK_GROUPS}
        for phase in PHASES
    }


def as_plain(value: Any) -> Any:
    """Findings as the data of JSON."""
    if is_dataclass(value):
        return {
            one.name: as_plain(item)
            for one in fields(value)
            if not one.name.startswith("_")
            and ((item := getattr(value, one.name)) or not one.metadata.get("omitted_if_false"))
        }
    if isinstance(value, dict):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
