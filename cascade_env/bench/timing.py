"""Timing by turns, so that a machine whose speed drifts treats all contenders alike."""

import platform
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cascade_env._support.resources import available_cores

#: Does a short piece of work, and returns how many decisions (or samples) that was.
Workload = Callable[[], int]


@dataclass(frozen=True)
class Figure:
    """The median of some measurements, and their range."""

    name: str
    unit: str
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, name: str, unit: str, values: list[float]) -> "Figure":
        return cls(name, unit, statistics.median(values), min(values), max(values))

    def numbers(self) -> list[str]:
        """The median, the least and the most, to three digits where they are large."""
        values = self.median, self.low, self.high
        return [f"{float(f'{v:.3g}'):,.0f}" if abs(v) >= 100 else f"{v:.2f}" for v in values]

    def __str__(self) -> str:
        median, low, high = self.numbers()
        spread = f"({low} to {high})" if low != high else ""
        return f"{self.name:<58}{median:>12} {self.unit:<3}{spread}".rstrip()


def duration(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def with_peak(make: Callable[[], Workload]) -> tuple[Workload, int]:
    """A workload, and the most bytes that making it and doing it once took."""
    tracemalloc.start()
    try:
        (workload := make())()
        return workload, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def rate(workload: Workload, seconds: float) -> float:
    """Decisions per second of wall time, over at least `seconds`."""
    began, done = time.perf_counter(), workload()
    while (elapsed := time.perf_counter() - began) < seconds:
        done += workload()
    return done / elapsed


def race(
    workloads: Mapping[str, Workload], ratios: list[tuple[str, str]], seconds: float, repeats: int
) -> list[Figure]:
    """The `standings` of workloads that take turns."""
    for workload in workloads.values():
        workload()  # compilation and first allocations
    laps = [{name: rate(work, seconds) for name, work in workloads.items()} for _ in range(repeats)]
    return standings(laps, ratios)


def standings(laps: list[dict[str, float]], ratios: list[tuple[str, str]]) -> list[Figure]:
    """Each contender's rate, then each pair's ratio, taken within a lap before the median."""
    rates = [Figure.of(name, "/s", [lap[name] for lap in laps]) for name in laps[0]]
    return rates + [
        Figure.of(f"  {a} / {b}", "x", [lap[a] / lap[b] for lap in laps]) for a, b in ratios
    ]


def machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{processor}, {available_cores()} cores, Python {platform.python_version()}"
