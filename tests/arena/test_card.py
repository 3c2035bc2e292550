"""Benchmark 1's card, results by round, and runs that are cut short."""

import errno
import json
import math
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

from arena_helpers import lowest, save_checkpoint
from browser import open_page
from cascade_env import Population, arena, load_policy, score
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.arena import card, contests
from cascade_env.arena.card import knows_the_strangers
from cascade_env.arena.entrants import load_entrants
from cascade_env.cli import main
from cascade_env.engine.scoring import win_shares
from cascade_env.game.cards import GROUPS
from cascade_env.records import Record
from cascade_env.search import Guided


@pytest.fixture(autouse=True)
def few_bots_and_deals(monkeypatch, tmp_path):
    monkeypatch.setattr(contests, "BENCHMARK_BOTS", ("random", "greedy"))
    monkeypatch.setattr(contests, "DEALS", 4)
    monkeypatch.chdir(tmp_path)


def cascade(line, code=0):
    result = CliRunner().invoke(main, ["arena", *shlex.split(line), "--workers", "1"])
    assert result.exit_code == code, result.output
    return result


def test_the_card_is_made_of_benchmark_0_and_two_tables_among_strangers():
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
    assert f"Adaptation: {result.overall.mean:.2f} [" in str(result)
    assert len(result.setup.entrants[-1].sha256) >= 8


def test_the_card_in_a_browser(tmp_path):
    data = json.loads(cascade("greedy --benchmark 1 --players 3 --json --report a.html").stdout)
    rows, rounds = data["scenarios"], data["scenarios"]["adaptation"]["by_round"]
    with open_page(tmp_path / "a.html") as page:
        overall, cells, shares = (
            page.locator(selector).all_inner_texts()
            for selector in (".headlines b", "#card td b", "#rounds td b")
        )
    assert overall[0] == f"{data['overall']['mean']:.2f} × par"
    assert cells[::2] == [f"{row['by_size']['3']['mean']:.2f}" for row in rows.values()]
    assert shares[1::2] == [f"{share['mean']:.2f}" for share in rounds]


@pytest.mark.parametrize(
    "scenario",
    ["adaptation", "Challengers", pytest.param("exploitability", marks=pytest.mark.slow)],
)
def test_part_of_a_card_has_no_overall_and_repeats_by_its_command(scenario):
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
        ("greedy --benchmark 2", 1, "from 0 to 1"),
        ("greedy random --benchmark 1", 2, "one entrant"),
        ("greedy --scenario bots", 1, "Add --benchmark 1"),
        ("greedy --benchmark 1 --scenario stranger", 1, "Did you mean 'strangers'"),
        ("greedy --benchmark 1 --rounds 2", 1, "own rounds"),
        ("search --benchmark 1 --scenario standard,exploitability --deals 999999", 1, "probabil"),
    ],
)
def test_bad_cards_are_refused_before_any_play(line, code, message):
    assert message in cascade(line, code).stderr


def test_an_entrant_that_knows_the_strangers_or_skips_sizes_is_not_standard(tmp_path):
    def changed(entrant):
        return arena.benchmark(entrant, version=1, scenarios="bots", deals=1, workers=1).changed

    path = save_checkpoint(tmp_path / "a.safetensors")
    assert changed(path) == ["players", "deals", "scenarios"]
    replace(load_checkpoint(path), recipe={"opponents": ["test-v1"]}).save(path)
    assert changed(path)[-1] == changed("test-v1-young")[-1] == "knows test-v1"
    hidden = f"population:greedy+{path}", Guided(path), Guided("heuristic", rivals="test-v1")
    assert all(map(knows_the_strangers, load_entrants(hidden)))
    replace(load_checkpoint(path), recipe={"init": "runs/latest-v1/final.safetensors"}).save(path)
    assert not any(map(knows_the_strangers, load_entrants([path, Guided(path)])))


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
    monkeypatch.setattr(card, "STRANGERS", "population:hearts*3+spades")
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
    assert "Share of each round" in str(result)


def stopping_after(calls):
    left = iter(range(calls))

    def policy(view, rng):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return lowest(view, rng)

    return policy


@pytest.mark.parametrize(
    "contest",
    [
        lambda policy, **options: arena.play_table([policy, "random", "random"], **options),
        lambda policy, **options: arena.cross_play([policy, "random"], num_players=3, **options),
        lambda policy, **options: arena.benchmark(policy, version=1, **options),
    ],
)
def test_an_interrupt_carries_the_finished_deals_and_keeps_their_csv(contest, tmp_path):
    with pytest.raises(KeyboardInterrupt) as stop:
        contest(stopping_after(2 * 51 + 9), deals=300, workers=1, csv=tmp_path / "games.csv")
    result = stop.value.result
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    table = (data.get("pairings") or data.get("alone") or [data])[0]
    assert (data["interrupted"], table["deals"], data.get("standard")) in [
        (True, 200, s) for s in (None, False)
    ]
    whole = arena.play_table([lowest, "random", "random"], deals=200, workers=1).entrants[0]
    assert table.get("alone", data.get("entrants", [0])[0])["score"]["mean"] == whole.score.mean
    assert len((tmp_path / "games.csv").read_text().splitlines()) == 1 + 200 * 9
    for text in str(result), result.to_html():
        assert "Stopped early" in text and "nan" not in text
    assert math.isnan(getattr(result, "overall", arena.Estimate(math.nan, 0, 0)).mean)
    with pytest.raises(KeyboardInterrupt) as stop:
        contest(stopping_after(3), deals=300, workers=1)
    assert not hasattr(stop.value, "result")


def test_a_full_disk_does_not_cost_the_result(monkeypatch, tmp_path):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    for flag in "--report a.html", "--csv a.csv":
        run = cascade(f"--table greedy,random,random --deals 5 --json {flag}", code=1)
        assert json.loads(run.stdout)["deals"] == 5 and "No space" in run.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
def test_a_terminated_command_prints_what_it_has_and_leaves_no_drafts(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import ctypes, os\ndef policy(view, rng):\n"
        "    os.write(1, b'a'), ctypes.CDLL(None).puts(b'b')\n"
        "    return view.action_mask.argmax(1)\n"
    )
    line = "--table noisy.py:policy,random,random --deals 1000000 --workers 1 --json --csv a.csv"
    command = [sys.executable, "-m", "cascade_env", "arena", *line.split(), "--report", "a.html"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        while (
            process.poll() is None and sum(p.stat().st_size for p in tmp_path.glob(".a.csv*")) < 1e5
        ):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        data = json.loads(process.communicate(timeout=120)[0])
    finally:
        process.kill()
    assert process.returncode == 130 and data["interrupted"] and data["deals"] >= 100
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.html", "noisy.py"]
