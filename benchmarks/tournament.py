"""Time `cascade arena --tournament` with simple bots, and follow its processes' memory. Linux only.

The target is 100 bots with 1,000 games each in 120 seconds and 4 GB.
"""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from cascade_env._support.files import write_atomic
from cascade_env.bench.timing import machine

BOT = """import numpy as np

WORTH = np.random.default_rng({}).random(52)


def policy(view, rng):
    worth = WORTH + rng.random((len(view), 52)) / 10
    return np.where(view.action_mask, worth, -np.inf).argmax(axis=1)
"""


def memory_of(command: psutil.Process) -> int:
    """The proportional set sizes of its tree, in which shared pages count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in command, *command.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(bots: int, games: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        files = [Path(folder, f"bot{number}.py") for number in range(bots)]
        for number, file in enumerate(files):
            file.write_text(BOT.format(number))
        line = [sys.executable, "-m", "cascade_env", "arena", *map(str, files), "--json"]
        line += ["--tournament", "--time-limit", "0.05", "--deals", str(games), "--seed", "0"]
        start, peak = time.monotonic(), 0
        with subprocess.Popen(line, stdout=output) as command:
            root = psutil.Process(command.pid)
            while command.poll() is None:
                peak = max(peak, memory_of(root))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    command.wait(2)
        seconds, used = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        standings = json.load(output)["standings"]
    return {
        "machine": machine(),
        "entrants": len(standings),
        "games_each": min(one["games"] for one in standings),
        "forfeits": sum(one["forfeits"] for one in standings),
        "seconds": round(seconds, 1),
        "cpu_seconds": round(used.ru_utime + used.ru_stime, 1),
        "peak_megabytes": round(peak / 1e6),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots", type=int, default=100)
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--out", help="a file for the figures")
    arguments = parser.parse_args()
    print(figures := json.dumps(measure(arguments.bots, arguments.games), indent=1))
    if arguments.out:
        write_atomic(arguments.out, figures + "\n")
