"""Figures as text, and tables of them for a terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tabulate import LATEX_ESCAPE_RULES, tabulate

from cascade_env.arena.intervals import Estimate
from cascade_env.errors import plain

#: Ways to write a mean and the ends of its interval.
BRACKETS, RANGE, MEAN_ONLY = "{} [{}, {}]", "{} ({}–{})", "{}"
_LATEX = LATEX_ESCAPE_RULES | {"|": r"\textbar{}"}
#: What Markdown reads as markup. An underscore within a word is none, nor is a closing interval.
_MARKUP = re.compile(r"[\\|<&`*~$]|\[(?![-+.,\d ]+\]$)|(?<![^\W_])_|_(?![^\W_])")


class Grid(NamedTuple):
    """A table of text, whose first `labels` columns are names and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def __str__(self) -> str:
        return f"{plain(self.title)}\n{self._written('plain', plain)}".lstrip("\n")

    def markdown(self) -> str:
        """A table without the title, in which every cell stays text."""
        return self._written("github", as_markdown)

    def latex(self, note: str) -> str:
        """A LaTeX table in which every cell stays text. The `note` ends its caption."""
        lines = self._written("latex_raw", _as_latex)
        for rule in "toprule", "midrule", "bottomrule":
            lines = lines.replace("\n\\hline", f"\n\\{rule}", 1)
        caption = _as_latex(". ".join(filter(None, [self.title, note])))
        return f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{lines}\n\\end{{table}}\n"

    def _written(self, form: str, escaped: Callable[[str], str]) -> str:
        header, *rows = (list(map(escaped, row)) for row in (self.header, *self.rows))
        align = ["left"] * self.labels + ["right"] * (len(header) - self.labels)
        shape = None if form == "github" else align  # which would put colons into the rule
        return tabulate(rows, header, form, disable_numparse=True, colalign=shape)


def as_markdown(text: str) -> str:
    """Markdown that stays text. Not every reader takes a backslash before `<`."""

    def escaped(found: re.Match[str]) -> str:
        return f"&#{ord(found[0])};" if found[0] in "<&~$" else f"\\{found[0]}"

    return _MARKUP.sub(escaped, plain(text))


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


def interval(estimate: Estimate, form: str, style: str = BRACKETS) -> str:
    """The mean, with its interval if it has one."""
    texts = [number(value, form) for value in (estimate.mean, estimate.low, estimate.high)]
    return style.format(*texts) if math.isfinite(estimate.high - estimate.low) else texts[0]
