"""The pages of coverage and of search results, against their JSON and against the code."""

import importlib
import json
import math
from statistics import fmean

import pytest

from cascade_env.arena import exploit_by_search
from cascade_env.arena.gain import searched_share
from cascade_env.arena.intervals import Sample
from cascade_env.arena.results.bound import share_fields
from places import ROOT


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


def is_95(shares, runs):
    """Whether no coverage is over three standard errors below 95%."""
    return min(shares) >= 0.95 - 3 * math.sqrt(0.95 * 0.05 / runs)


@pytest.mark.parametrize(("name", "plan"), [("coverage_table", "CASES"), ("model_tables", "SIZES")])
def test_the_page_shows_its_json(name, plan, tools):
    tool = tools(name)
    results = json.loads(tool.RESULTS.read_bytes())
    assert list(results) == list(map(str, getattr(tool, plan)))
    assert tools("pages").filled(tool.PAGE, tool.tables(results)) == tool.PAGE.read_text("utf-8")


def test_every_published_coverage_holds(tools):
    for case, found in json.loads(tools("coverage_table").RESULTS.read_bytes()).items():
        for name, shares in found["coverage"].items():
            assert is_95(shares, found["runs"]), (case, name)


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("A benchmark where all bots tie, 1,000 deals", 300),
        ("A benchmark where all bots tie, 125 deals", 300),
        ("Search against `ppo-v1`", 2000),
        ("Search against `heuristic` on the deck `small`", 4000),
        ("Search that gains in 1% of games", 4000),
        ("Learned exploiters that tie, 10,000 deals", 1000),
        ("Five-round matches, 125 deals", 400),
        ("Benchmark 2 at 2.8 x par, 100 deals", 200),
        ("Two entrants on benchmark 1, 125 deals", 40),
        pytest.param("Ratings where one hardly wins, 125 deals", 100, marks=pytest.mark.slow),
    ],
)
def test_the_intervals_cover_in_the_hardest_cases(case, runs, tools):
    tool = tools("coverage_table")
    for name, shares in tool.coverage(tool.CASES[case][0](runs)).items():
        assert is_95([fmean(shares)], runs), name


def test_the_stored_deals_are_those_of_the_command(tools):
    tool = tools("coverage_table")
    game = {"deals": 10, "deck": "small", "seed": 1}
    found, stored = (
        tool.searched_deals("heuristic", 3, **game),
        json.loads(tool.SEARCHES.read_bytes()),
    )
    for column, values in found.items():
        assert values == pytest.approx(stored["small deck"][column][:10], abs=2e-6)
    bound = exploit_by_search("heuristic", num_players=3, workers=1, **game)
    again = searched_share(3, Sample.of(found["estimated"]))
    assert vars(again) == pytest.approx(vars(bound.win_share), abs=1e-5)
    assert fmean(found["counted"]) == pytest.approx(bound.counted.mean, abs=1e-5)


def test_the_published_bounds_are_those_of_the_stored_deals(tools):
    deals = json.loads(tools("coverage_table").SEARCHES.read_bytes())
    runs = tools("agent_pages").stored("exploits")
    runs = [run for run in runs if run["policy"] == "ppo-v1" and not run["watched"]]
    assert [run["players"] for run in runs] == [3, 4, 5, 6]
    for size, run in enumerate(runs, 3):
        bound = searched_share(size, Sample.of(deals[f"ppo-v1 {size}"]["estimated"]))
        assert run["lower_bound"] == pytest.approx(share_fields(bound), abs=1e-4 / size)


@pytest.mark.slow
def test_the_calibration_can_be_measured(tools):
    *_, (said, true) = tools("model_tables").calibration(3, games=1)["cards"]
    assert min(said, true) > 0.9
