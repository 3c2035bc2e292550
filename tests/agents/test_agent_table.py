"""The script that measures a shipped agent's page."""

import json
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, load_policy
from cascade_env.arena import play_table
from places import ROOT


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module("agent_table")


def test_a_row_is_the_arenas_figure_for_the_first_seat(tool):
    flags = "ppo-v0 --row among-heuristic --players 3 --deals 20 --workers 1"
    printed = CliRunner().invoke(tool.main, flags).output
    table = play_table(["ppo-v0", "heuristic", "heuristic"], deals=20, seed=0, workers=1)
    assert printed.startswith(f"| among-heuristic | {table.entrants[0].times_par.mean:.3f} (")


def test_a_saved_row_holds_what_its_command_prints(tool, tmp_path, monkeypatch):
    monkeypatch.setattr(tool, "RESULTS", tmp_path)
    (tmp_path / "strength.json").write_text('{"agents": {"ppo-v0": {"kept": 1}}}')
    CliRunner().invoke(tool.main, "ppo-v0 --row greedy-alone --deals 9 --workers 1 --save")
    rows = json.loads((tmp_path / "strength.json").read_text())["agents"]["ppo-v0"]
    flags = rows["greedy-alone"]["command"].removeprefix("python tools/agent_table.py ")
    printed = CliRunner().invoke(tool.main, f"{flags} --workers 1 --players 6").output
    assert "{mean:.3f} ({low:.3f}–{high:.3f})".format(**rows["greedy-alone"]["6"]) in printed
    assert rows["kept"] == 1


def test_the_results_pages_match_their_json(tool):
    filled = import_module("pages").filled
    for page, blocks in import_module("agent_pages").blocks_by_page().items():
        assert filled(page, blocks) == page.read_text("utf-8"), "Run python tools/agent_pages.py."


def test_hiding_the_totals_hides_nothing_else(tool, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "noisy.safetensors"
    shipped = load_policy("ppo-v0").network(4).checkpoint
    first = shipped.weights["hidden.0.weight"]
    noisy = first + rng.normal(0, 0.1, first.shape).astype(first.dtype)
    replace(shipped, weights={**shipped.weights, "hidden.0.weight": noisy}).save(path)
    seeing, blind = load_policy(path), tool.without_totals(str(path), 4)

    batch = BatchEnv(num_games=8, num_players=4, rounds=3)
    batch.reset(seed=0)
    while batch.view(0).finished == 0:
        batch.step(np.stack([seeing(batch.view(seat), rng) for seat in range(4)], 1))
    view = batch.view(0)
    level = replace(view, totals=np.full_like(view.totals, 10))
    assert not np.allclose(seeing.value(view), seeing.value(level))
    assert np.allclose(blind.value(view), seeing.value(level), atol=1e-6)


def test_the_gain_from_the_totals_is_the_difference_of_two_tables(tool):
    settings = {"size": 3, "deals": 60, "rounds": 3, "workers": 1}
    seeing, blind = (
        tool.times_par(agent, "ppo-v0", **settings).mean
        for agent in ("ppo-v1", tool.without_totals("ppo-v1", 3))
    )
    gain = tool.gain_from_totals("ppo-v1", **settings)
    assert gain.mean == pytest.approx(seeing - blind) and gain.low < gain.mean < gain.high
    assert tool.gain_from_totals("ppo-v0", **settings).high == 0
