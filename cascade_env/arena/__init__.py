"""Measuring policies against each other, on rotated deals and with intervals."""

from cascade_env.arena.benchmarks import benchmark
from cascade_env.arena.comparing import compare
from cascade_env.arena.contests import cross_play, payoffs, play_table
from cascade_env.arena.exploitability import exploit_by_search
from cascade_env.arena.findings import (
    Against,
    BenchmarkLead,
    Difference,
    Entry,
    Headline,
    Lead,
    Pairing,
    Scenario,
    Setup,
    Standing,
    TableSummary,
)
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.loading import load
from cascade_env.arena.options import Options
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.results.bound import SearchBound
from cascade_env.arena.results.comparisons import Comparison, JointResult
from cascade_env.arena.results.payoffs import Lineup, Payoffs
from cascade_env.arena.results.study import StudySummary
from cascade_env.arena.results.tables import CrossPlayResult, TableResult
from cascade_env.arena.results.tournament import Failure, Placing, TournamentResult
from cascade_env.arena.tournaments import tournament

__all__ = [
    "Against",
    "BenchmarkLead",
    "BenchmarkResult",
    "CardResult",
    "Comparison",
    "CrossPlayResult",
    "Difference",
    "Entry",
    "Estimate",
    "Failure",
    "Headline",
    "JointResult",
    "Lead",
    "Lineup",
    "Options",
    "Pairing",
    "Payoffs",
    "Placing",
    "Result",
    "Scenario",
    "SearchBound",
    "Setup",
    "Standing",
    "StudySummary",
    "TableResult",
    "TableSummary",
    "TournamentResult",
    "benchmark",
    "compare",
    "cross_play",
    "exploit_by_search",
    "load",
    "payoffs",
    "play_table",
    "tournament",
]
