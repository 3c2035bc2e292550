"""The figures of a study, which need no trainer to be read."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise
from statistics import fmean
from typing import Any

from pydantic import InstanceOf

from cascade_env.arena.intervals import Estimate, point
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.report.text import RANGE, as_markdown
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.views import PAR, Part, Tabular, sheets
from cascade_env.engine.policy import Replies
from cascade_env.game.rules import STANDARD, variant_in_words

#: The fewest seeds whose interquartile mean is not their mean.
_IQM_SEEDS = 4


@dataclass(frozen=True)
class Variant:
    """One variant's means over the seeds, as in `StudyResult.summary`."""

    times_par: dict[str, Estimate]
    score: Estimate
    nash_conv: Estimate | None
    chance_to_beat: dict[str, float]
    iqm: Estimate | None = None
    informed: bool = False
    #: Each run's own figures, as the JSON has them.
    runs: list[dict[str, Any]] = field(default_factory=list)


class StudyViews(Tabular):
    """A study's rows and tables, whether it has just run or was read back."""

    seeds: list[int]
    deals: int
    variants: dict[str, Variant]
    arena: Result | None
    game: dict[str, Any]

    def details(self) -> str:
        """What the command shows with `--details`, and `results.md` holds.

        Returns:
            Every table, in Markdown.
        """
        figures, chances = self._tables()
        notes = map(as_markdown, super()._conditions() if self._replies() else ())
        parts = ["\n".join([*self._method(), *notes]), figures.grid().markdown()]
        parts += [chances.title, chances.grid().markdown()] if chances else []
        if self.arena:
            parts.append(as_markdown(" ".join([f"{self.arena._title()}.", *self._conditions()])))
            for grid in (sheet.grid() for sheet in sheets(self.arena._summary())):
                parts += [f"{grid.title}:", grid.markdown()]
        return "\n\n".join(parts)

    def to_latex(self) -> str:
        """The main figures for a paper: those of `arena`, if the study has that.

        Returns:
            LaTeX tables, which need the package booktabs.
        """
        if self.arena:
            return self.arena.to_latex()
        return next(self._tables()).grid().latex(" ".join(self._method()))

    def _title(self) -> str:
        return f"Study of {', '.join(self.variants)}; seeds: {len(self.seeds)}"

    def _rows(self) -> Iterator[Row]:
        yield from self._own_rows()
        yield from self.arena._rows() if self.arena else ()

    def _own_rows(self) -> Iterator[Row]:
        for name, variant in self.variants.items():
            for opponent, share in variant.times_par.items():
                yield Row("times_par", share, name, against=opponent, deals=self.deals)
            for figure in "score", "iqm", "nash_conv":
                if estimate := getattr(variant, figure):
                    yield Row(figure, estimate, name)

    def _answer(self) -> Iterator[Part]:
        exact = Column("nash_conv", "NashConv", ".3f")
        if self.arena:
            yield from [self.arena._title(), *self.arena._answer()]
            yield Sheet("", self._own_rows(), "{entrant}", exact)
            return
        names = sorted(self.variants, key=lambda name: -self.variants[name].score.mean)
        rows = list(self._own_rows())
        rows += (
            Row("beats", point(self.variants[a].chance_to_beat[b]), a) for a, b in pairwise(names)
        )
        beats = Column("beats", "runs that beat the next", ".0%")
        title = f"The mean over the opponents: {', '.join(self._short_names().values())}"
        yield Sheet(title, rows, "{entrant}", Column("score", "x par"), exact, beats, order=names)
        yield PAR

    def _summary(self) -> Iterator[Part]:
        yield from self.arena._summary() if self.arena else ()

    def _tables(self) -> Iterator[Sheet]:
        rows, names = list(self._own_rows()), self._short_names()
        rows = [row._replace(against=names.get(str(row.against))) for row in rows]
        for name, variant in self.variants.items():
            for key in "steps", "seconds":
                if values := [run[key] for run in variant.runs if key in run]:
                    rows.append(Row(key, point(fmean(values)), name))
        shares = {"times_par": "{against}", "score": "Mean"}
        shares |= {"iqm": "IQM"} if len(self.seeds) >= _IQM_SEEDS else {}
        yield Sheet(
            "Win share",
            (row._replace(entrant=self._label(row.entrant)) for row in rows),
            {"Variant": "{entrant}"},
            Column("steps", "Steps", ",.0f"),
            Column("seconds", "Seconds", ".0f"),
            *(Column(figure, heading, style=RANGE) for figure, heading in shares.items()),
            Column("nash_conv", "NashConv", ".3f", style=RANGE),
        )
        chances = (
            Row("beats", point(chance), name, other)
            for name, variant in self.variants.items()
            for other, chance in variant.chance_to_beat.items()
        )
        title = "The share of pairs of runs in which the row's mean is higher than the column's:"
        beats, order = Column("beats", "{minus}", ".0%"), list(self.variants)
        yield Sheet(title, chances, {"Beats": "{entrant}"}, beats, order=order, blank="")

    def _method(self) -> Iterator[str]:
        """How the study's own figures were measured."""
        game = f" ({game_in_words(self.game)})" if self.game else ""
        yield (
            "Multiples of par for one seat against copies of each opponent, on "
            f"{self.deals:,} deals{game}."
        )
        seeds = len(self.seeds)
        spread = f"means over {seeds} seeds, with 95% intervals for seeds and deals together"
        basis = spread if seeds > 1 else "from one seed, which gives no interval"
        yield f"The figures are {basis}."

    def _conditions(self) -> Iterator[str]:
        return (
            self.arena._conditions() if self.arena else chain(super()._conditions(), self._method())
        )

    def _short_names(self) -> Mapping[str, str]:
        """What to call each opponent."""
        return {name: name for one in self.variants.values() for name in one.times_par}

    def _informed(self) -> Collection[str]:
        return [name for name, variant in self.variants.items() if variant.informed]

    def _replies(self) -> Mapping[str, Replies]:
        counts = defaultdict(Replies, self.arena.replies if self.arena else {})
        for run in (run for variant in self.variants.values() for run in variant.runs):
            for name, replies in run.get("replies", {}).items():
                counts[name] += Replies(**replies)
        return counts

    def _label(self, variant: str) -> str:
        return variant + " (informed)" * self.variants[variant].informed


@dataclass(frozen=True, repr=False)
class StudySummary(StudyViews):
    """What `load` returns for a study's JSON."""

    seeds: list[int]
    deals: int
    variants: dict[str, Variant]
    #: The result of its `benchmark` or `among`, over the seeds.
    arena: InstanceOf[Result] | None = None
    #: The table sizes and rules on which it was judged. The first format lacks them.
    game: dict[str, Any] = field(default_factory=dict)


def game_in_words(game: Mapping[str, Any]) -> str:
    """The `game` of a study's JSON, as in "4 players, 1 round"."""
    players = f"{' and '.join(map(str, game['table_sizes']))} players"
    rounds = "1 round" if game["rounds"] == 1 else f"{game['rounds']} rounds"
    variant = variant_in_words(**{key: game[key] for key in STANDARD if key in game})
    return ", ".join([players, rounds, *[f"deck {game['deck']}"] * bool(game["deck"]), *variant])
