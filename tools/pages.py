"""Put generated tables into the pages of the manual."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from cascade_env._support.files import write_atomic

ROOT = Path(__file__).resolve().parents[1]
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
