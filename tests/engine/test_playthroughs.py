"""Game version 0 never changes: a change to these files needs a new version beside it."""

import os
import subprocess
import sys

import pytest

from places import ROOT
from playthrough import playthrough
from reference import TABLE_SIZES

TESTS = ROOT / "tests"


def recorded(players):
    return (TESTS / "fixtures" / f"playthrough-v0-{players}p.txt").read_text()


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_the_recorded_playthrough(players):
    assert playthrough(players) == recorded(players)


@pytest.mark.slow
def test_another_process_compiled_for_a_generic_cpu_plays_the_same(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, TESTS / "playthrough.py"]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert "compiling" in run.stderr
    assert run.stdout == "".join(map(recorded, TABLE_SIZES)), run.stderr
