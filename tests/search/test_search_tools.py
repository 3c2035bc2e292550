"""The scripts that fit the search's imitation and measure its tables, at their smallest."""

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


@pytest.mark.slow
def test_the_tables_have_their_figures():
    gain = run(
        "search_tables.py", "gain", "greedy", "--policy", "random", "--deals", "2", "--players", "6"
    )
    assert float(re.search(r"gain (\S+)", gain)[1]) > 0.5
    lines = run("search_tables.py", "calibration", "--games", "3", "--players", "3").splitlines()
    assert [line.split("|")[1].strip() for line in lines] == ["cards", "models"]
