"""What the arena returns: its findings, with their forms as JSON, text and a page."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

from cascade_env._support.files import PathLike, write_atomic
from cascade_env.arena.findings import (
    BenchmarkFindings,
    CardFindings,
    CrossPlayFindings,
    Findings,
    TableFindings,
)
from cascade_env.arena.report.page import render_report
from cascade_env.arena.report.text import format_result

FORMAT_VERSION = 1


class Result(Findings):
    """`print` one for the tables that the command shows. `to_dict` has the same fields."""

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dump`. What too few deals leave unknown or infinite is None."""
        head = {"format": "cascade-arena", "format_version": FORMAT_VERSION, "kind": self.kind}
        return head | _plain(self) | {"ratings": _plain(self.ratings)}

    def to_html(self) -> str:
        """The report: one page that needs no server or network."""
        return render_report(self)

    def save_report(self, path: PathLike) -> None:
        """Write `to_html` to a file, atomically."""
        write_atomic(path, self.to_html())

    def __str__(self) -> str:
        return format_result(self)


class TableResult(TableFindings, Result):
    """What `play_table` returns."""


class CrossPlayResult(CrossPlayFindings, Result):
    """What `cross_play` returns."""


class BenchmarkResult(BenchmarkFindings, Result):
    """What `benchmark` returns."""


class CardResult(CardFindings, BenchmarkResult):
    """What `benchmark` returns for version 1."""


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        names = [f.name for f in fields(value) if not f.name.startswith("_")]
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
