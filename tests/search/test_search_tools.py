"""The script that fits the search's imitation, at its smallest."""

import re
import runpy

import pytest
from click.testing import CliRunner

from cascade_env import Rules, load_policy
from places import ROOT


def run(script, *arguments):
    result = CliRunner().invoke(runpy.run_path(str(ROOT / "tools" / script))["main"], arguments)
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_an_imitation_learns_its_bots_picks(tmp_path):
    pytest.importorskip("torch")
    path = str(tmp_path / "imitation.safetensors")
    said = run(
        "fit_imitation.py", "--bot", "spades", "--games", "40", "--epochs", "2", "--out", path
    )
    first, last = map(float, re.findall(r"([\d.]+) nats", said))
    assert last < first
    for players in 3, 6:
        load_policy(path).check_rules(Rules(players))
