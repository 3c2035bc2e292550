"""The views that every result has of its rows: text, a data frame, LaTeX and a notebook's cell."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.engine.policy import Replies
from cascade_env.errors import plain, require
from cascade_env.game.rules import variant_in_words

if TYPE_CHECKING:
    import pandas

#: A table, or a line of text.
Part = Sheet | str
PAR = "Par is 1 / players, an equal share of the wins."


class Tabular(ABC):
    """The base of all results. A kind has a title, rows and an answer; the rest is optional."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _rows(self) -> Iterable[Row]:
        """Every estimate."""

    @abstractmethod
    def _answer(self) -> Iterable[Part]:
        """The main figure, in about a line for each entrant, and what it means."""

    def _summary(self) -> Iterable[Part]:
        """The main tables, for a paper. They end the details, where a terminal shows them."""
        return self._answer()

    def _tables(self) -> Iterable[Sheet]:
        """The other tables of the details. By default, a line for each row."""
        rows = (row._replace(entrant=_described(row)) for row in self._rows())
        yield Sheet("Every figure", rows, "{entrant}", Column(None, "{figure}", ".3f"))

    def _conditions(self) -> Iterator[str]:
        """Sentences on what is not standard, and on how to read the figures."""
        for name in self._informed():
            yield f"{name} is informed: it was shown its opponents' styles."
        for name, replies in self._replies().items():
            yield f"{name}: {replies} ({replies.random:,} in all)."

    def _sources(self) -> Iterable[str]:
        """Lines of the details that say exactly who played."""
        return ()

    def _repeat(self) -> Iterable[str]:
        """The line that says how to repeat it."""
        return ()

    def _informed(self) -> Collection[str]:
        return ()

    def _replies(self) -> Mapping[str, Replies]:
        return getattr(self, "replies", {})

    def answer(self) -> str:
        """What `print` and the command show.

        Returns:
            The main figure with its interval, what it means, and anything that is not standard.
        """
        return _text([self._title()], *_blocks(self._best_answer()), self._notes())

    def details(self) -> str:
        """What the command shows with `--details`.

        Returns:
            Every table, and exactly who played.
        """
        body = _blocks([*self._all_tables(), *self._summary()])
        head, foot = [self._title(), *self._conditions()], [*self._sources(), *self._repeat()]
        return _text(head, *body, foot)

    def to_frame(self) -> "pandas.DataFrame":
        """The figures as a table. This needs pandas.

        Returns:
            A row for each estimate, with its `mean`, `low` and `high`. `figure` says what it is,
            `entrant` whose, and `minus` who is subtracted in a difference. `against`, `players`
            and `round` are missing where the row covers all. `deals` counts the deals behind it,
            and `informed` marks an entrant that was shown its opponents' styles. A language
            model also has rows that count its `asked_picks`, `retried_picks` and `random_picks`.
        """
        pandas = require("pandas", "pandas", "to_frame")
        informed = self._informed()
        counts = (
            Row(f"{kind}_picks", Estimate(count, count, count), name)
            for name, replies in self._replies().items()
            for kind, count in vars(replies).items()
        )
        records = [
            row._asdict() | vars(row.estimate) | {"informed": row.entrant in informed}
            for row in (*self._rows(), *counts)
        ]
        columns = ["figure", *Row._fields[2:], "mean", "low", "high", "informed"]
        frame = pandas.DataFrame(records, columns=columns)
        return frame.astype(dict.fromkeys(("players", "round", "deals"), "Int64"))

    def to_latex(self) -> str:
        """The main figures for a paper.

        Returns:
            A `table` for each part of the summary. They need the package booktabs.
        """
        note = " ".join([f"{self._title()}.", *self._conditions()])
        chosen = sheets(self._summary()) or sheets(self._all_tables())
        return "\n".join(sheet.grid().latex(note) for sheet in chosen)

    def __str__(self) -> str:
        return self.answer()

    def __repr__(self) -> str:
        title = plain(self._title())
        return f"<{type(self).__name__}: {title if len(title) < 150 else title[:147] + '...'}>"

    def _repr_html_(self) -> str:
        parts = (
            charts.tag("div", part) if isinstance(part, str) else charts.text_table(part.grid())
            for part in (*self._best_answer(), *self._notes())
            if part
        )
        classes = "tex2jax_ignore mathjax_ignore"  # or a name's dollar signs would start a formula
        title = charts.tag("b", self._title())
        return str(charts.tag("div", title, parts, self._all_figures(), kind=classes))

    def _all_figures(self) -> Markup:
        grids = (sheet.grid() for sheet in sheets([*self._summary(), *self._all_tables()]))
        summary = charts.tag("summary", "All figures")
        return charts.tag("details", summary, map(charts.text_table, grids))

    def _best_answer(self) -> list[Part]:
        return list(self._answer())

    def _all_tables(self) -> list[Sheet]:
        return list(self._tables())

    def _notes(self) -> list[str]:
        return [*self._conditions(), *self._repeat()]


def sheets(parts: Iterable[Part]) -> list[Sheet]:
    """The tables among these parts that have any figures."""
    return [part for part in parts if isinstance(part, Sheet) and part]


def game_sentences(rounds: int, deck: str | None, variant: Mapping[str, Any]) -> Iterator[str]:
    """How a game departs from one standard round."""
    if rounds > 1:
        yield f"Matches of {rounds} rounds."
    if deck:
        yield f"Deck: {deck}."
    yield from (f"{words.capitalize()}." for words in variant_in_words(**variant))


def _described(row: Row) -> str:
    labels = "{entrant}", "minus {minus}", "against {against}", "{players} players", "round {round}"
    return ", ".join(filter(None, map(row.fill, labels)))


def _blocks(parts: Iterable[Part]) -> Iterator[list[str]]:
    """The lines of each table, and of each run of sentences."""
    for is_text, run in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        if is_text:
            yield list(map(str, run))
        else:
            yield from (str(sheet.grid()).split("\n") for sheet in sheets(run))


def _text(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(map(plain, lines)) for lines in blocks if lines)
