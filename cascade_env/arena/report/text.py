"""Figures as text, and tables of them for a terminal."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import LATEX_ESCAPE_RULES, tabulate

from cascade_env.arena.findings import Setup, Standing, TableSummary
from cascade_env.arena.intervals import Estimate
from cascade_env.errors import plain

#: The columns of `figures`.
FIGURES = ("deals", "win share %", "x par", "score", "margin")
_LATEX = LATEX_ESCAPE_RULES | {"|": r"\textbar{}"}


class Grid(NamedTuple):
    """A table of text, whose first `labels` columns are names and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def __str__(self) -> str:
        header, *rows = ([plain(cell) for cell in row] for row in (self.header, *self.rows))
        align = ["left"] * self.labels + ["right"] * (len(header) - self.labels)
        table = tabulate(rows, header, "plain", disable_numparse=True, colalign=align)
        return f"{plain(self.title)}\n{table}"

    def latex(self, note: str) -> str:
        """A LaTeX table in which every cell stays text. The `note` ends its caption."""
        header, *rows = (list(map(_as_latex, row)) for row in (self.header, *self.rows))
        align = ["left"] * self.labels + ["right"] * (len(header) - self.labels)
        lines = tabulate(rows, header, "latex_raw", disable_numparse=True, colalign=align)
        for rule in "toprule", "midrule", "bottomrule":
            lines = lines.replace("\n\\hline", f"\n\\{rule}", 1)
        caption = _as_latex(f"{self.title}. {note}".replace("\n", " "))
        return f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{lines}\n\\end{{table}}\n"


def _as_latex(text: str) -> str:
    """After the end of a row, a bare [ or * would belong to its command."""
    escaped = "".join(_LATEX.get(character, character) for character in plain(text))
    return re.sub(r"^(?=[\[*])", "{}", re.sub(r"(?<![^ \[])-(?=\d)", "$-$", escaped))


def number(value: float, form: str) -> str:
    if math.isnan(value):
        return "n/a"
    sign = "+" if form.startswith("+") else ""
    return format(value, f"{sign}z{form.removeprefix('+')}")


def ends(estimate: Estimate, form: str) -> str:
    return f"[{number(estimate.low, form)}, {number(estimate.high, form)}]"


def interval(estimate: Estimate, form: str) -> str:
    mean = number(estimate.mean, form)
    return mean if math.isnan(estimate.mean) else f"{mean} {ends(estimate, form)}"


def figures(standing: Standing) -> list[str]:
    return [
        f"{standing.deals:,}",
        interval(standing.win_share.times(100), ".1f"),
        number(standing.times_par.mean, ".2f"),
        interval(standing.score, ".1f"),
        interval(standing.margin, "+.1f"),
    ]


def table_grids(heading: str, table: TableSummary) -> list[Grid]:
    """Everyone's standing at one table, its shares of the rounds, and each pair's difference."""
    standings = [[entrant.name, *figures(entrant)] for entrant in table.entrants]
    rounds = [
        [one.name, *(number(r.mean, ".2f") for r in one.by_round), interval(one.rise, "+.2f")]
        for one in table.entrants
        if one.rise
    ]
    numbers = map(str, range(1, 1 + len(table.entrants[0].by_round)))
    differences = [
        [
            *(pair.first, pair.second, f"{pair.deals:,}"),
            interval(pair.win_share.times(100), "+.1f"),
            interval(pair.score, "+.1f"),
        ]
        for pair in table.differences
    ]
    header = ["first", "second", "deals", "win share %", "score"]
    return [
        Grid(heading, ["entrant", *FIGURES], standings),
        Grid("Share of each round, x par", ["entrant", *numbers, "later minus first"], rounds),
        Grid("Paired differences, first minus second", header, differences, labels=2),
    ]


def provenance(setup: Setup) -> list[str]:
    """Lines that say exactly who played, and how to repeat the run."""
    lines = []
    for entrant in setup.entrants:
        if entrant.mode:
            how = "samples its picks" if entrant.mode == "sampled" else "picks by argmax"
            lines.append(f"{entrant.name} {how}.")
        lines += [f"{file}: sha256 {digest[:16]}" for file, digest in entrant.sha256.items()]
    lines.append("Versions: " + ", ".join(f"{k} {v}" for k, v in setup.versions.items()))
    lines.append(f"Repeat with: {setup.command}" if setup.command else f"Seed: {setup.seed}")
    return [plain(line) for line in dict.fromkeys(lines)]
