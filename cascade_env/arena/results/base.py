"""What all results share, and their forms as JSON and as a page."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from statistics import fmean
from typing import Annotated, Any, ClassVar

import numpy as np
from markupsafe import Markup
from pydantic import Field, InstanceOf

from cascade_env._support.files import PathLike, write_atomic
from cascade_env.arena.findings import PHASES, PICK_GROUPS, Setup, Standing
from cascade_env.arena.intervals import Number, point
from cascade_env.arena.ratings import Rating, fit_ratings
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.results.standings import DEALS, X_PAR
from cascade_env.arena.results.views import PAR, Part, Tabular, game_sentences, sheets
from cascade_env.engine.policy import Replies
from cascade_env.engine.scoring import SOURCES

#: Version 2 added the variants. A standard game's result is still written as version 1.
FORMAT, FORMAT_VERSION = "cascade-arena", 2
#: The resampled wins that ratings are fitted to, or the ratings themselves, as JSON holds them.
_Rated = Annotated[InstanceOf[np.ndarray] | list[Rating], Field(validation_alias="ratings")]
#: The most tables that stand in for the answer of a run that stopped before it had one.
_FIRST_TABLES = 10


@dataclass(frozen=True, repr=False)
class Result(Tabular):
    """What every contest finds. `print` one for the answer, or its `details()` for every table."""

    kind: ClassVar[str]
    #: The tables that its ratings come from, if it has any.
    _rated_on: ClassVar[str] = ""
    _dealing: ClassVar[str] = "Every deal is played in every rotation."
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
        rest = charts.tag("section", self._all_figures())
        sections = [*self._charts(), *self._shared_charts(), rest]
        lead, foot = " ".join(self._conditions()), [*self._sources(), *self._repeat()]
        return charts.page(self._title(), lead, sections, foot)

    def save_report(self, path: PathLike) -> None:
        """Write `to_html` to a file, atomically.

        Args:
            path: The file, which is replaced if it exists.
        """
        write_atomic(path, self.to_html())

    def _extras(self) -> dict[str, Any]:
        """What the JSON has beside the fields."""
        return {}

    def _styles(self) -> dict[str, list[Standing]]:
        """For each row of the charts of style, the standings to average: all of one game."""
        return {}

    def _charts(self) -> Iterator[Markup]:
        """The first sections of the page. By default, the tables that are `drawn`."""
        for sheet in (*sheets(self._summary()), *reversed(sheets(self._tables()))):
            if sheet.drawn:
                yield sheet.chart(sheet.title.partition(",")[0].lower().replace(" ", "-"))

    def _best_answer(self) -> list[Part]:
        answer = super()._best_answer()
        if not self.interrupted or any(sheet.is_known for sheet in sheets(answer)):
            return answer
        played = [row for row in self._rows() if row.figure == "times_par" and row.deals]
        labels = {"one seat": "{entrant}", "against": "{against}", "players": "{players}"} | DEALS
        title = "There is no answer yet. These are the first tables"
        return [Sheet(title, played[:_FIRST_TABLES], labels, X_PAR), PAR]

    def _all_tables(self) -> list[Sheet]:
        rows = (
            Row(source, point(value), label)
            for label, standings in self._played_styles().items()
            for source, value in _points(standings).items()
        )
        points = Column(None, "{figure}", ".1f")
        return [*self._tables(), Sheet("Points by source, per round", rows, "{entrant}", points)]

    def _informed(self) -> Collection[str]:
        return [entrant.name for entrant in self.setup.entrants if entrant.informed]

    def _conditions(self) -> Iterator[str]:
        if self.interrupted:
            yield "Stopped early: each table gives only the deals that it had finished."
        yield from super()._conditions()
        yield from game_sentences(self.setup.rounds, self.setup.deck, self.setup.variant)
        if self.by_seed:
            yield f"Each figure is the mean of {len(self.by_seed)} training seeds."
        over = "seeds and deals" if self.by_seed else "deals"
        yield f"{self._dealing} Brackets hold 95% intervals over {over}."

    def _notes(self) -> list[str]:
        names = ", ".join(one.name for one in self.setup.entrants if one.mode == "argmax")
        return [f"Picks are by argmax, not sampled, for {names}."] * bool(names) + super()._notes()

    def _sources(self) -> Iterable[str]:
        lines = []
        for entrant in self.setup.entrants:
            if entrant.mode:
                how = "samples its picks" if entrant.mode == "sampled" else "picks by argmax"
                lines.append(f"{entrant.name} {how}.")
            lines += [f"{file}: sha256 {digest[:16]}" for file, digest in entrant.sha256.items()]
        lines.append("Versions: " + ", ".join(f"{k} {v}" for k, v in self.setup.versions.items()))
        return dict.fromkeys(lines)

    def _repeat(self) -> Iterator[str]:
        command = self.setup.command
        yield f"Repeat with: {command}" if command else f"Seed: {self.setup.seed}"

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
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
