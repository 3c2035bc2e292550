"""Measuring policies against each other, on rotated deals and with intervals."""

from cascade_env.arena.contests import benchmark, cross_play, play_table
from cascade_env.arena.exploitability import SearchBound, exploit_by_search
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.results import BenchmarkResult, CardResult, CrossPlayResult, TableResult

__all__ = [
    "BenchmarkResult",
    "CardResult",
    "CrossPlayResult",
    "Estimate",
    "SearchBound",
    "TableResult",
    "benchmark",
    "cross_play",
    "exploit_by_search",
    "play_table",
]
