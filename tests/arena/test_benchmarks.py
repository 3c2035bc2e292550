"""Benchmark 1, and results by round."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

from arena_helpers import Named, lowest, save_checkpoint
from browser import open_page
from cascade_env import Population, Traits, arena, load_policy, score
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.arena import benchmarks
from cascade_env.cli import main
from cascade_env.engine.scoring import win_shares
from cascade_env.game.cards import GROUPS
from cascade_env.records import Record
from cascade_env.search import Guided
from places import ROOT


@pytest.fixture(autouse=True)
def few_bots_and_deals(monkeypatch, tmp_path):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random", "greedy"))
    monkeypatch.setattr(benchmarks, "DEALS", 4)
    monkeypatch.chdir(tmp_path)


def cascade(line, code=0):
    result = CliRunner().invoke(main, ["arena", *shlex.split(line), "--workers", "1"])
    assert result.exit_code == code, result.output
    return result


def test_it_is_made_of_benchmark_0_and_two_tables_among_held_out_opponents():
    result, bots = (arena.benchmark("heuristic", version=n, workers=1) for n in (1, 0))
    assert (result.standard, result.benchmark_version, bots.benchmark_version) == (True, 1, 0)
    assert (result.alone, result.best_challenger) == (bots.alone, bots.best_challenger)
    rows = result.scenarios
    assert list(rows) == ["bots", "strangers", "adaptation"]
    assert min(one.mean for one in rows["bots"].by_size.values()) == bots.worst_alone.times_par.mean
    for name, deals, rounds in ("strangers", 16, 0), ("adaptation", 4, 5):
        tables = [(p.players, p.deals, p.others.name) for p in rows[name].pairings]
        assert tables == [(players, deals, "test-v1") for players in (3, 4, 5, 6)]
        assert len(rows[name].by_round) == rounds
    cells = [one.mean for row in rows.values() for one in row.by_size.values()]
    assert result.overall.low < result.overall.mean == pytest.approx(fmean(cells))
    assert f"Overall: {result.overall.mean:.2f} [" in str(result)
    assert len(result.setup.entrants[-1].sha256) >= 8


def test_the_report_in_a_browser(tmp_path):
    data = json.loads(cascade("greedy --benchmark 1 --players 3 --json --report a.html").stdout)
    rows, rounds = data["scenarios"], data["scenarios"]["adaptation"]["by_round"]
    with open_page(tmp_path / "a.html") as page:
        overall, cells, shares = (
            page.locator(selector).all_inner_texts()
            for selector in (".headlines b", "#scenarios td b", "#rounds td b")
        )
    assert overall[0] == f"{data['overall']['mean']:.2f} × par"
    assert cells[::2] == [f"{row['by_size']['3']['mean']:.2f}" for row in rows.values()]
    assert shares[1::2] == [f"{share['mean']:.2f}" for share in rounds]


@pytest.mark.parametrize(
    "scenario",
    ["adaptation", "Challengers", pytest.param("exploitability", marks=pytest.mark.slow)],
)
def test_one_scenario_has_no_overall_and_repeats_by_its_command(scenario):
    line = f"greedy --benchmark 1 --scenario {scenario} --players 3 --deals 2 --report a.html"
    data = json.loads(cascade(f"{line} --json").stdout)
    assert data["overall"]["mean"] is None and "scenarios" in data["changed"]
    assert list(data["scenarios"]) == [scenario] * (scenario != "Challengers")
    again = data["setup"]["command"].removeprefix("cascade arena ")
    assert json.loads(cascade(f"{again} --json").stdout) == data
    if scenario == "exploitability":
        bound = arena.exploit_by_search("greedy", num_players=3, deals=2, workers=1)
        assert data["scenarios"][scenario]["times_par"]["mean"] == bound.win_share.mean * 3
    else:
        assert "nan" not in cascade(line).stdout


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("greedy --benchmark 3", 1, "from 0 to 2"),
        ("--table greedy,random,random --benchmark 1", 2, "names every seat"),
        ("greedy --scenario bots", 1, "Add --benchmark 1"),
        ("greedy --benchmark 1 --scenario stranger", 1, "Did you mean 'strangers'"),
        ("greedy --benchmark 1 --rounds 2", 1, "own rounds"),
        ("search --benchmark 1 --scenario standard,exploitability --deals 999999", 1, "probabil"),
    ],
)
def test_bad_scenarios_are_refused_before_any_play(line, code, message):
    assert message in cascade(line, code).stderr


def test_an_entrant_that_met_the_held_out_opponents_or_skips_sizes_is_not_standard(tmp_path):
    def changed(entrant, **options):
        options |= {"version": 1, "scenarios": "bots", "deals": 1, "workers": 1}
        return arena.benchmark(entrant, **options).changed

    path = save_checkpoint(tmp_path / "a.safetensors")
    assert changed(path) == ["players", "deals", "scenarios"]
    replace(load_checkpoint(path), recipe={"opponents": ["test-v1"]}).save(path)
    copy = shutil.copy(ROOT / "checkpoints/test-v1-young.safetensors", "mine.safetensors")
    for entrant in path, copy, f"population:greedy+{copy}", Guided(copy, ["random"], worlds=1):
        assert changed(entrant, num_players=4)[-1] == "knows test-v1"


def test_ratings_and_styles_never_pool_rounds_with_matches_or_hold_those_who_did_not_play():
    def play(scenarios):
        options = {"num_players": [3, 6], "deals": 5, "workers": 1}
        return arena.benchmark("heuristic", version=1, scenarios=scenarios, **options)

    both = play("strangers,adaptation")
    assert {entry.name for entry in both.ratings} == {"heuristic", "test-v1"}
    assert both.ratings == play("strangers").ratings != play("adaptation").ratings
    totals = re.findall(r'<div class="figure"><b>([\d.]+)</b>', both.to_html())
    assert list(map(float, totals)) == pytest.approx(
        [
            pairing.alone.score.mean / rounds
            for name, rounds in (("strangers", 1), ("adaptation", 5))
            for pairing in both.scenarios[name].pairings
        ],
        abs=0.051,
    )


def test_deals_scale_the_benchmark_as_the_help_says(monkeypatch):
    class Slow(Named):
        traits = Traits(searches=True)

    monkeypatch.setattr(benchmarks, "DEALS", 16)
    monkeypatch.setattr(benchmarks, "SEARCH_DEALS", 2)
    options = {"version": 1, "scenarios": "bots,strangers", "num_players": 3, "workers": 1}
    for entrant, deals, played in (lowest, 24, 24), (Slow("slow"), 24, 3), (Slow("slow"), 1, 1):
        result = arena.benchmark(entrant, deals=deals, **options)
        assert {pairing.deals for pairing in result.alone} == {played}
        assert result.scenarios["strangers"].pairings[0].deals == 4 * played


class Contrarian:
    """Collects the suit that the shown piles say its rivals want least, or keeps to hearts."""

    def __init__(self, adapts):
        self.adapts, self.bots = adapts, {suit: load_policy(suit) for suit in ("hearts", "spades")}

    def __call__(self, view, rng):
        hearts, spades = (bot(view, rng) for bot in self.bots.values())
        if not (self.adapts and view.round):
            return hearts
        taken = [
            [(pile & GROUPS["spades"]).bit_count() for pile in piles]
            for piles in view.past_piles[:, 0, 1:].tolist()
        ]
        return np.where(np.max(taken, axis=1) < 5, spades, hearts)


def test_the_share_rises_over_the_rounds_only_for_a_player_that_adapts(monkeypatch):
    monkeypatch.setattr(benchmarks, "HELD_OUT", "population:hearts*3+spades")
    options = {"version": 1, "scenarios": "adaptation", "num_players": 3, "deals": 400}
    adapts, fixed = (
        arena.benchmark(Contrarian(flag), workers=1, **options).scenarios["adaptation"]
        for flag in (True, False)
    )
    assert adapts.by_round[0] == fixed.by_round[0]
    assert adapts.rise.low > 0.3 and all(
        r.low > adapts.by_round[0].high for r in adapts.by_round[1:]
    )
    assert -0.15 < fixed.rise.low < 0 < fixed.rise.high < 0.15


def test_the_shares_by_round_are_those_of_the_games(tmp_path):
    pool, options = Population(["random", lowest]), {"records": tmp_path, "record_deals": 7}
    result = arena.play_table(["greedy", pool, pool], deals=7, rounds=3, workers=1, **options)
    shares = []
    for record in map(Record.load, tmp_path.iterdir()):
        scores = np.array([score(zip(*turns, strict=True)) for turns in record.picks])
        shares.append(3 * win_shares(scores)[:, record.players.index("greedy")])
    first, *later = expected = np.mean(shares, axis=0)
    assert [share.mean for share in result.entrants[0].by_round] == pytest.approx(expected)
    assert result.entrants[0].rise.mean == pytest.approx(fmean(later) - first)
    assert "Share of each round" in result.details()
