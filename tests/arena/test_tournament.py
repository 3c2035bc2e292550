"""Tournaments, and entrants that misbehave in them."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from arena_helpers import highest, lowest
from cascade_env import Population, Rules, Spec, View, arena, load_policy
from cascade_env.arena import refereeing, tournaments
from cascade_env.arena.blocks import Block, Matchup
from cascade_env.arena.sums import PARTS
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_env.policies import policy_name
from places import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")

HEAD = "import os, random, subprocess, sys, time\nimport numpy as np\n"
#: In one game of 22, the first hand holds both of the two lowest cards.
RARE = "view.turn == 1 and (view.hands[:, 0] & 3 == 3).any()"
#: What each entrant does before it picks, and what its author is told.
ALWAYS = {
    "raises": ("raise KeyError('\\x1b[31m<script>')", "KeyError"),
    "exits": ("sys.exit(3)", "SystemExit: 3"),
    "interrupts": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "dies": ("print('bye', flush=True); os._exit(0)", "exited or crashed.\nbye"),
    "illegal": ("return np.full(len(view), 99)", "picked 99, which is not in its hand"),
    "shapeless": ("return 'ace'", "must be integer cards"),
    "floods": ("while True: os.write(2, bytes(9999))", "printed more than"),
}
SOMETIMES = {
    "rare_raise": (f"if {RARE}: 1 / 0", 'rare_raise.py", line 5'),
    "rare_crash": (f"if {RARE}: os.abort()", 'rare_crash.py", line 5'),
    "rare_illegal": (
        "return np.where((view.turn == 1) & (view.hands[:, 0] & 3 == 3), -1, lowest(view))",
        "picked -1",
    ),
}
UNLOADABLE = {
    "syntax": ("def (", "SyntaxError"),
    "imports": ("import no_such_module", "No module named 'no_such_module'"),
    "empty": ("", "no attribute 'policy'"),
    "script": ("raise SystemExit", "exits while it is imported"),
}
QUICK = {"max_hand": 3, "deck": "2C 3C 4C 5C 2D 3D 2H 3H KH 2S 3S 4S", "time_limit": 60}


def submit(name, action="pass", start=""):
    body = textwrap.indent(f"{action}\nreturn lowest(view)", "    ")
    pick = "lowest = lambda view: view.action_mask.argmax(axis=1)\n"
    Path(f"{name}.py").write_text(f"{HEAD}{pick}def policy(view, rng):\n{body}\n{start}\n")
    return f"{name}.py"


def places(result):
    return {place.name: place for place in result.standings}


def rebuilt(failure):
    exec(failure.lines, scope := {})
    return scope["view"]


def is_gone(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def mayhem(tmp_path_factory):
    """One tournament of all who fail without a clock, and some who watch. Also its folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("submissions"))
        files = [submit(name, action) for name, (action, _) in (ALWAYS | SOMETIMES).items()]
        for name, (source, _) in UNLOADABLE.items():
            Path(f"{name}.py").write_text(source)
            files.append(f"{name}.py")
        note = "print(os.getpid(), file=open('pids', 'a'), flush=True)"
        child = "subprocess.Popen(['sleep', '600'], start_new_session={}).pid"
        children = (
            f"print({child.format(0)}, {child.format(1)}, file=open('pids', 'a'), flush=True)"
        )
        files += [
            submit("chatty", "print(view.hand); os.write(2, b'note')", note),
            submit("parent", start=f"{note}\n{children}"),
            submit("random", start="import cascade_env\ncascade_env.View.num_players = 9"),
            submit("witness", "assert view.num_players == 4", note),
        ]
        return arena.tournament([*files, "greedy", highest], deals=160, seed=1, **QUICK), folder


@pytest.mark.parametrize("name", [*ALWAYS, *UNLOADABLE])
def test_one_that_always_fails_loses_every_game_and_is_out(mayhem, name):
    place = places(mayhem[0])[name]
    assert (place.forfeits, place.win_share.mean, place.out) == (160, 0, True)
    assert (ALWAYS | UNLOADABLE)[name][1] in place.failures[0].error
    assert 1 <= len(place.failures) <= 3 and isinstance(rebuilt(place.failures[0]), View)


@pytest.mark.parametrize("name", SOMETIMES)
def test_a_rare_failure_costs_only_its_games_and_its_view_is_rebuilt(mayhem, name):
    place = places(mayhem[0])[name]
    assert 0 < place.forfeits < (160 if name == "rare_crash" else 25)
    assert place.win_share.mean > 0 and not place.out
    assert SOMETIMES[name][1] in place.failures[0].error
    view = rebuilt(place.failures[0])
    assert view.turn == 1 and view.hands[0, 0] & 3 == 3


def test_the_others_finish_all_their_games_whatever_an_entrant_changes(mayhem):
    found = places(mayhem[0])
    assert {place.games for place in found.values()} == {160}
    for name in "chatty", "parent", "random", "witness", "greedy", "highest":
        assert (found[name].forfeits, found[name].failures) == (0, [])
        assert found[name].win_share.low > 0.25
    ratings = [place.rating.mean for place in found.values()]
    assert ratings == sorted(ratings, reverse=True)
    assert np.mean([one.rating.mean for one in found.values() if not one.out]) == pytest.approx(0)


def test_each_has_a_process_of_its_own_and_none_is_left(mayhem):
    processes = set(map(int, (mayhem[1] / "pids").read_text().split()))
    assert len(processes) == 5 and os.getpid() not in processes
    wait_until(lambda: all(map(is_gone, processes)))
    assert not any(str(mayhem[1]) in str(getattr(m, "__file__", "")) for m in sys.modules.values())


def test_the_result_is_shown_as_text_and_read_back(mayhem):
    result = mayhem[0]
    lines = result.answer().splitlines()
    assert all(sum(line.startswith(f"{one} ") for line in lines) == 1 for one in places(result))
    assert "Out for repeated failures: " in result.answer() and "batch.view" not in result.answer()
    page, details = result.to_html(), result.details()
    assert "<script>" not in page and "&lt;script&gt;" in page and "\x1b" not in page + details
    share = result.standings[0].win_share.times(100)
    for text in page, details:
        assert f"[{share.low:.1f}, {share.high:.1f}]" in text and "view = batch.view(" in text
        assert "floods forfeited 160 of 160 games. It is out." in text
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert {"name", "rating", "win_share", "forfeits"} <= data["standings"][0].keys()
    assert arena.load(data) == result


def test_an_entrant_holds_no_engine_and_no_seed_and_meets_no_deal_twice(monkeypatch):
    seed = 8_765_432_109_876_543
    monkeypatch.setattr(sys, "argv", ["cascade", "--seed", str(seed)])
    spy = submit(
        "spy",
        """
        import gc
        if view.turn == 0:
            print(os.getpid(), *view.hand, file=open('hands', 'a'), flush=True)
        if view.turn == 1:
            held = [one for owner in gc.get_objects() for one in gc.get_referents(owner)]
            text = repr([sys.argv, dict(os.environ), rng.bit_generator.seed_seq.entropy])
            text += repr([one for one in held if type(one) in (int, str)])
            assert '8765432109' + str(876543 + 0 * len(view)) not in text
            assert not any(type(one).__name__ in ('BatchEnv', 'Position') for one in held)
        """.replace("\n        ", "\n"),
        "import gc; gc.unfreeze()",
    )
    result = arena.tournament([spy], deals=8, seed=seed, time_limit=60)
    assert [(one.games, one.failures) for one in result.standings] == [(16, [])]
    rows = [line.split() for line in Path("hands").read_text().splitlines()]
    assert len({row[0] for row in rows}) == 4
    assert len({hand for row in rows for hand in row[1:]}) == 16


@pytest.mark.parametrize(("processes", "players"), [(4, 4), (5, 4), (7, 2), (6, 6), (256, 3)])
def test_everyone_has_each_seat_equally_often_and_never_two_in_a_game(processes, players):
    size = 10 * processes
    table = Matchup("", Rules(players), 0, size, size, tuple(range(processes)), None)
    lineups = refereeing._lineups(Block(table, 0), processes)
    assert all(np.bincount(seat).tolist() == [10] * processes for seat in lineups.T)
    assert all(len(set(game)) == players for game in lineups.tolist())
    assert len({tuple(game) for game in lineups.tolist()}) > processes


@pytest.mark.slow
def test_the_intervals_hold_at_the_default_size():
    """Where the winner is drawn in proportion to strengths, the true ratings are known."""
    rng, names = np.random.default_rng(0), list("abcdefghijklmnopqrst")
    strengths, hits = np.exp(np.linspace(-1, 1, len(names))), []
    ratings = np.log10(strengths) * 400
    for seed in range(16):
        table = Matchup("", Rules(4), seed, 5000, 5000, tuple(range(len(names))), None)
        seated = refereeing._lineups(Block(table, 0), len(names))
        winners = (np.log(strengths)[seated] + rng.gumbel(size=seated.shape)).argmax(axis=1)
        shares = PARTS * (winners[:, None] == np.arange(4))
        games = {"seated": seated, "shares": shares, "forfeits": shares < 0}
        tally = replace(refereeing.Tally.empty(table), **games)
        for one in tournaments._standings(tally, names, tournaments._ratings(tally, names, seed)):
            own = names.index(one.name)
            others = np.delete(strengths, own)[list(combinations(range(len(names) - 1), 3))]
            share = np.mean(strengths[own] / (strengths[own] + others.sum(axis=1)))
            pairs = (one.rating, ratings[own]), (one.win_share, share)
            hits.append([found.low < true < found.high for found, true in pairs])
    assert (np.mean(hits, axis=0) > 0.925).all()


def test_matches_and_variants_are_played_and_their_views_rebuilt():
    late = submit("late", "assert view.round == 0 and view.piles.shape == (len(view), 3)")
    game = {"num_players": 3, "rounds": 2, "face_up": True, "deals": 3}
    found = places(arena.tournament([late, "greedy", "random"], **game, **QUICK))
    view = rebuilt(found["late"].failures[0])
    assert (view.round, view.turn, view.rules.face_up, view.rules.hand_size) == (1, 0, True, 3)
    assert sum(one.win_share.mean for one in found.values()) == pytest.approx(1)


def test_a_stopped_tournament_continues_with_its_seed_which_repeats_it(monkeypatch):
    dice = submit("dice", "return [random.choice(np.flatnonzero(row)) for row in view.action_mask]")
    noise = submit("noise", "return (view.action_mask + np.random.rand(len(view), 52)).argmax(1)")
    entrants, options = [dice, noise, submit("broken", "1 / 0")], QUICK | {"deals": 320}
    firsts, referee = [], tournaments.referee

    def stopping(block, *rest):
        firsts.append(block.first)
        if len(firsts) == 4:
            raise KeyboardInterrupt
        return referee(block, *rest)

    monkeypatch.setattr(tournaments, "referee", stopping)
    with pytest.raises(KeyboardInterrupt) as stop:
        arena.tournament(entrants, **options)
    part, whole = stop.value.result, arena.tournament(entrants, **options)
    assert part.interrupted and part.standings[0].games == 240
    assert firsts == [0, 60, 120, 180, 0, 180] and whole.setup.seed == part.setup.seed > 2**32
    words = shlex.split(whole.setup.command)[1:]
    again = CliRunner().invoke(main, [*words, "--workers", "1", "--json"])
    assert json.loads(again.stdout) == whole.to_dict()
    assert not list(Path("cache").rglob("*.npz"))  # so the next run draws another seed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("greedy random --time-limit 1", "--time-limit needs --tournament"),
        ("greedy --tournament --time-limit 0", "time_limit must be above 0"),
        ("greedy --tournament --load-limit nan", "load_limit must be above 0"),
        ("greedy --tournament --memory-limit 0", "memory_limit"),
        ("greedy --tournament --benchmark 1", "goes without"),
        ("greedy --tournament --csv a.csv", "Leave csv out"),
        ("greedy --tournament --records games", "Leave records out"),
        ("greedy --tournament --continue-unchecked", "Leave continue_unchecked out"),
        ("greedy --tournament --deals 1000000", "100,000"),
        ("greedy train-v1 --tournament", "train-v1 is a population"),
        ("greedy none/*.py --tournament", "There is no file none/*.py"),
        ("greedy " * 257 + "--tournament", "1 to 256"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_cannot_be_played_is_refused_at_once(line, message, monkeypatch):
    monkeypatch.delattr(tournaments, "Host")
    run = CliRunner().invoke(main, ["arena", *line.split()])
    assert run.exit_code != 0 and message in run.output


def test_an_executor_is_refused():
    with ThreadPoolExecutor() as threads, pytest.raises(InputError, match="as a number"):
        arena.tournament([lowest], workers=threads)


def test_a_file_alone_is_its_policy_under_its_name(view):
    Path("class of 27").mkdir()
    path = submit("class of 27/Ada L (1)", start="greedy = lambda view, rng: 0")
    for spec in path, Path(path):
        assert policy_name(spec) == Spec.parse(spec).label == "Ada L (1)"
        assert load_policy(spec)(view, None).tolist() == lowest(view, None).tolist()
    assert Spec.parse(path).labelled("other").text == f"other={path}"
    assert Spec.parse(f"ada={path}").label == "ada"
    assert Population([path, "greedy"]).names == ("Ada L (1)", "greedy")
    Path("BOT.PY").write_text("import cascade_env\npolicy = cascade_env.load_policy('random')")
    styled = load_policy("BOT.PY:clubs=3").probabilities(view)
    assert np.array_equal(styled, load_policy("random:clubs=3").probabilities(view))
    table = arena.play_table([path, path, "BOT.PY"], deals=1)
    assert [one.name for one in table.entrants] == ["Ada L (1)", "Ada L (1)#2", "BOT"]


def test_the_pages_starter_passes_the_pages_check():
    page = (ROOT / "docs/tournaments.md").read_text(encoding="utf-8")
    assert "no sandbox for files or the network" in page
    Path("ada.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    words = re.search(r"cascade (arena ada\.py.*)", page)[1].replace("0.05", "60").split()
    run = CliRunner().invoke(main, [*words, "--deals", "80"])
    assert re.search(r"^ada +80 .* 0$", run.stdout, re.MULTILINE), run.output
    assert run.stdout.index("\nada ") < run.stdout.index("\nrandom ")


@pytest.mark.slow
def test_the_clock_counts_each_pick_of_each_game_and_allows_for_loading():
    entrants = [
        submit("steady", "time.sleep(0.01 * len(view))", "time.sleep(2)"),
        submit("slow", "time.sleep(0.1 * len(view))"),
        submit("hangs", "while view.turn == 1: pass"),
        submit(
            "rare_hang", "while view.turn == 1 and (view.hands[:, 0] & 3 == 3).any(): time.sleep(9)"
        ),
        submit("stuck", start="time.sleep(9999)"),
    ]
    limits = QUICK | {"time_limit": 0.04, "load_limit": 6, "workers": 5}
    found = places(arena.tournament(entrants, deals=120, seed=3, **limits))
    assert found["steady"].forfeits == 0
    for name in "slow", "hangs", "stuck":
        assert (found[name].forfeits, found[name].out) == (120, True)
    assert "longer than 0.04 seconds" in found["hangs"].failures[0].error
    assert "did not load" in found["stuck"].failures[0].error
    assert 0 < found["rare_hang"].forfeits < 120 and not found["rare_hang"].out
    assert rebuilt(found["rare_hang"].failures[0]).hands[0, 0] & 3 == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory")
def test_memory_is_limited():
    entrants = [submit(f"mb{size}", f"np.empty({size} << 20, np.int8)") for size in (50, 300)]
    found = places(arena.tournament(entrants, deals=1, memory_limit=200, **QUICK))
    assert found["mb50"].forfeits == 0 and "MemoryError" in found["mb300"].failures[0].error


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_command_that_is_killed_leaves_no_process_and_continues(how):
    waits = "time.sleep(0.005)\nwhile Path('wait').exists(): 0"
    entrants = [submit("waits", waits, "from pathlib import Path"), "greedy", "random", "clubs"]
    line = ["arena", *entrants, "--tournament", "--time-limit", "60", "--deals", "2000", "--json"]
    command = subprocess.Popen([sys.executable, "-m", "cascade_env", *line], stdout=subprocess.PIPE)
    try:
        wait_until(lambda: len(list(Path("cache").rglob("[!.]*.npz"))) == 2)
        Path("wait").touch()
        time.sleep(0.2)
        processes = [one.pid for one in psutil.Process(command.pid).children(recursive=True)]
        getattr(command, how)()
        printed = command.communicate(timeout=60)[0]
    finally:
        command.kill()
    assert len(processes) == 5
    wait_until(lambda: all(map(is_gone, processes)))
    Path("wait").unlink()
    seeds = [dict(np.load(file)).get("seed") for file in Path("cache").rglob("[!.]*.npz")]
    run = CliRunner().invoke(main, line)
    result = json.loads(run.stdout)
    assert "Continuing." in run.stderr and result["setup"]["seed"] in seeds
    assert [(one["games"], one["forfeits"]) for one in result["standings"]] == [(2000, 0)] * 4
    assert how == "kill" or json.loads(printed)["interrupted"]
