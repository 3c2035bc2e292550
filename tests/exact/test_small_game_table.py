"""The script behind the table in docs/small-games.md."""

import contextlib
import runpy
import sys

import pytest

from cascade_env.exact import nash_conv
from places import ROOT

SCRIPT = ROOT / "tools" / "small_game_table.py"


@pytest.mark.slow
def test_a_short_run_fills_every_row(tmp_path, monkeypatch, capsys):
    pytest.importorskip("sb3_contrib")
    options = (
        "--deck tiny --iterations 2 --train-steps 1 --exploit-steps 1 --deals 200 --exploit cfr"
    )
    options += " --search heuristic --search-deals 50"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, *options.split()])
    with contextlib.suppress(SystemExit):
        runpy.run_path(str(SCRIPT), run_name="__main__")
    lines = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()[2:]]
    rows = {name.strip(): cells for name, *cells in lines}
    assert {"random", "greedy", "heuristic", "faces", "CFR", "PPO"} <= rows.keys()
    assert float(rows["greedy"][0]) == round(nash_conv("greedy", "tiny").nash_conv, 4)
    exact, learned = (float(cell.partition("%")[0]) for cell in rows["CFR"][1:5:3])
    assert 0 < learned < exact
    assert "% to " in rows["heuristic"][2]
