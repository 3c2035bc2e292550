"""What the scripts share that keep commands' JSON, and write the manual's tables from it.

A stored result has the layout of its command's `--json`. It may lack fields that no page shows.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from cascade_env._support.files import write_atomic
from cascade_env.arena import Estimate
from cascade_env.arena.report.text import BRACKETS, interval

ROOT = Path(__file__).resolve().parents[1]
SIZES = "3", "4", "5", "6"
BY_SIZE = [f"{size} players" for size in SIZES]
#: The keys of a result's single tables, which are most of its size.
BULK = "alone", "challengers", "pairings", "by_opponent", "ratings"
#: Those that hold the paths of agents which were trained for the measurement.
PATHS = "entrants", "command", "unsupported", "policy", "sha256"
FROM_TO = "{} ({} to {})"
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: Path, blocks: Mapping[str, str]) -> str:
    """The page's text, with each block between `<!-- generated: NAME -->` and `<!-- end -->`."""
    text = page.read_text(encoding="utf-8")
    marked = {match[2] for match in _BLOCK.finditer(text)}
    if missing := sorted(blocks.keys() - marked):
        raise ValueError(f"{page} has no line <!-- generated: {missing[0]} -->. Add one.")

    def replace(match: re.Match[str]) -> str:
        name = match[2]
        return f"{match[1]}\n{blocks[name].strip()}\n\n{match[3]}" if name in blocks else match[0]

    return _BLOCK.sub(replace, text)


def fill(page: Path, blocks: Mapping[str, str]) -> None:
    """Rewrite the page with these blocks."""
    write_atomic(page, filled(page, blocks))


def table(rows: Iterable[Sequence[object]], headers: Sequence[str]) -> str:
    """A Markdown table of cells that are already formatted."""
    return tabulate(list(rows), headers, "github", disable_numparse=True)


def store(path: Path, results: object) -> None:
    """Write measured results as JSON."""
    write_atomic(path, json.dumps(results, indent=1) + "\n")


def read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def cascade(*words: object) -> Any:
    """Run a command, and return its JSON."""
    line = [sys.executable, "-m", "cascade_env", *map(str, words), "--json"]
    return json.loads(subprocess.check_output(line))


def without(data: Any, *keys: str) -> Any:
    """JSON without these keys, at any depth. Those of `by_seed` are users' names, and stay."""
    if isinstance(data, list):
        return [without(item, *keys) for item in data]
    if not isinstance(data, dict):
        return data
    kept = {key: value for key, value in data.items() if key not in keys}
    return {
        key: value if key == "by_seed" else without(value, *keys) for key, value in kept.items()
    }


def cell(figure: Any, form: str = ".2f", style: str = BRACKETS, scale: float = 1) -> str:
    """An estimate or a bound's share, as JSON has them. An unknown one is blank."""
    mean = figure and figure.get("mean", figure.get("win_share"))
    if mean is None:
        return ""
    return interval(Estimate(mean, figure["low"], figure["high"]).times(scale), form, style)


def script(
    about: str | None,
    page: Path,
    path: Path,
    measure: Callable[[], Any],
    blocks: Callable[[Any], Mapping[str, str]],
) -> None:
    """Run the command line of a script that writes one page from one file."""

    @click.command(help=about)
    @click.option("--measure", "again", is_flag=True, help="First measure everything again.")
    def main(again: bool) -> None:
        if again:
            store(path, measure())
        fill(page, blocks(read(path)))

    main()
