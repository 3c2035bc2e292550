"""Runs that are cut short lose nothing, and continue."""

import errno
import io
import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from arena_helpers import lowest, save_checkpoint
from cascade_env import arena, collect
from cascade_env._support import store
from cascade_env.arena import benchmarks, exploitability, playing
from cascade_env.cli import main
from cascade_env.errors import InputError, PolicyError

LINEUP = ["greedy", "random", "random"]
GAME = {"deals": 500, "deck": "small", "workers": 1}


@pytest.fixture(autouse=True)
def cache(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


class Blocks:
    """Notes the first deal of each block that is played, and interrupts after `left` of them."""

    def __init__(self, monkeypatch):
        self.played, self.left, self._play = [], math.inf, playing.play_block
        monkeypatch.setattr(playing, "play_block", self)

    def __call__(self, block, *rest):
        if len(self.played) >= self.left:
            raise KeyboardInterrupt
        self.played.append(block.first)
        return self._play(block, *rest)

    def stop(self, after, contest, *entrants, **options):
        self.played, self.left = [], after
        with pytest.raises(KeyboardInterrupt) as stop:
            contest(*entrants, **options)
        self.played, self.left = [], math.inf
        return stop.value


@pytest.fixture
def blocks(monkeypatch):
    return Blocks(monkeypatch)


def cascade(line, code=0):
    result = CliRunner().invoke(main, [*shlex.split(line), "--workers", "1"])
    assert result.exit_code == code, result.output
    return result


def files(folder="."):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*.*")}


@pytest.mark.parametrize(
    "contest",
    [
        lambda **options: arena.play_table([lowest, "random", "random"], **options),
        lambda **options: arena.cross_play([lowest, "random"], num_players=3, **options),
        lambda **options: arena.benchmark(lowest, version=1, **options),
    ],
)
def test_an_interrupt_carries_the_finished_deals_and_keeps_their_csv(contest, blocks, tmp_path):
    stop = blocks.stop(2, contest, deals=300, workers=1, csv="games.csv")
    data = json.loads(json.dumps(stop.result.to_dict(), allow_nan=False))
    table = (data.get("pairings") or data.get("alone") or [data])[0]
    assert (data["interrupted"], table["deals"], data.get("standard", False)) == (True, 200, False)
    whole = arena.play_table([lowest, "random", "random"], deals=200, workers=1).entrants[0]
    assert table.get("alone", data.get("entrants", [0])[0])["score"]["mean"] == whole.score.mean
    (partial,) = tmp_path.iterdir()
    assert len(partial.read_text().splitlines()) == 1 + 200 * 9
    assert stop.__notes__ == ["It was waiting for lowest.", f"The finished games are in {partial}."]
    for text in str(stop.result), stop.result.to_html():
        assert "Stopped early" in text and "nan" not in text
    assert data.get("overall", {}).get("mean") is None
    assert not hasattr(blocks.stop(0, contest, deals=300, workers=1), "result")


def test_a_part_never_replaces_a_whole(blocks):
    line = "arena greedy random --deck small --deals 200 --csv a.csv --report a.html --records a"
    cascade(line)
    whole = files()
    blocks.played, blocks.left = [], 3
    stopped = cascade(f"{line} --seed 1", code=130)
    assert whole.items() < files().items()
    assert "Stopped early" in Path("a.partial.html").read_text("utf-8")
    assert "a.partial.html" in stopped.stderr and "same command continues" in stopped.stderr


def test_a_run_continues_to_the_same_result_and_files(blocks, cache):
    def play(folder):
        outputs = {"csv": f"{folder}/games.csv", "records": f"{folder}/games", "record_deals": 2}
        return arena.cross_play(["greedy", "random"], **GAME | outputs).to_dict()

    whole = play("whole")
    blocks.stop(3, play, "parts")
    blocks.stop(5, play, "parts")
    assert play("parts") == whole
    assert blocks.played == [0, 0, 200, 300, 400, 0, 100, 200, 300, 400]  # two are the check
    assert files("parts") == files("whole")
    assert files(cache) == {}


@pytest.mark.parametrize(
    "flags", ["--among hearts", "--benchmark 2 --among random", "--benchmark 0"]
)
def test_several_entrants_continue_to_the_same_differences(flags, blocks, monkeypatch):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random",))
    line = f"arena greedy greedy:envy=2:epsilon=0.1 {flags} --players 6 --deals 120 --csv a.csv"
    whole, written = cascade(f"{line} --json").stdout, files()
    blocks.played, blocks.left = [], 3
    stopped = cascade(f"{line} --report a.html", code=130).stdout
    assert "Stopped early" in stopped and "nan" not in stopped
    blocks.left = math.inf
    again = cascade(f"{line} --json")
    assert again.stdout == whole and "Continuing" in again.stderr
    assert written.items() < files().items()


def test_a_benchmark_continues_within_its_searches(blocks, monkeypatch):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random",))
    monkeypatch.setitem(exploitability.DEFAULTS, 6, (15, 2))
    options = {"version": 1, "scenarios": "bots,exploitability", "num_players": 6, "workers": 1}
    whole = arena.benchmark("greedy", deals=20, **options)
    part = blocks.stop(3, arena.benchmark, "greedy", deals=20, **options).result
    assert part.scenarios["bots"] == whole.scenarios["bots"]
    assert arena.benchmark("greedy", deals=20, **options) == whole
    assert blocks.played == [0, 0, 10]


def test_a_search_bound_continues_only_with_the_same_budget(blocks):
    line = "exploit random --players 3 --deck tiny --deals 20 --json --worlds"
    whole = cascade(f"{line} 8").stdout
    blocks.played, blocks.left = [], 3
    cascade(f"{line} 8", code=130)
    blocks.played, blocks.left = [], math.inf
    cascade(f"{line} 9")
    assert cascade(f"{line} 8").stdout == whole
    assert blocks.played == [0, 5, 10, 15, 0, 15]


@pytest.mark.parametrize("change", [{"seed": 1}, {"rounds": 2}, {"deck": "tiny"}, {"csv": "a.csv"}])
def test_a_run_with_other_options_starts_afresh(change, blocks):
    blocks.stop(3, arena.play_table, LINEUP, **GAME)
    arena.play_table(LINEUP, **GAME | change)
    assert blocks.played == [0, 100, 200, 300, 400]


@pytest.mark.parametrize("edited", ["agent.py", "brain.py", "unnamed.txt", "a.safetensors"])
def test_deals_of_an_edited_entrant_are_never_mixed_in(edited, blocks):
    """The edits of code change no pick, and no hash covers the text file."""
    Path("unnamed.txt").write_text("greedy")
    Path("brain.py").write_text("from cascade_env import load_policy\n")
    Path("agent.py").write_text(
        "import pathlib, brain\n"
        "def act(view, rng):\n"
        "    return brain.load_policy(pathlib.Path('unnamed.txt').read_text())(view, rng)\n"
    )
    lineup = ["agent.py:act", save_checkpoint(Path("a.safetensors"), (3,)), "random"]
    blocks.stop(2, arena.play_table, lineup, deals=300, workers=1)
    if edited.endswith(".py"):
        Path(edited).write_text(Path(edited).read_text() + "EDITED = True\n")
    elif edited == "unnamed.txt":
        Path(edited).write_text("random")
    else:
        save_checkpoint(Path(edited), (3,), seed=1)
    result = arena.play_table(lineup, deals=300, workers=1)
    assert blocks.played[-3:] == [0, 100, 200]
    assert result == arena.play_table(lineup, deals=300, workers=1)


@pytest.mark.parametrize("damaged", ["sums", "rows", "stream"])
def test_a_run_that_cannot_continue_is_played_whole(damaged, blocks, cache):
    whole = arena.play_table(LINEUP, csv="whole.csv", **GAME)
    blocks.stop(3, arena.play_table, LINEUP, csv="games.csv", **GAME)
    if damaged != "stream":
        *_, file = [
            one
            for one in cache.rglob("*.npz")
            if (b"rows.npy" in one.read_bytes()) == (damaged == "rows")
        ]
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    target = io.BytesIO() if damaged == "stream" else "games.csv"
    assert arena.play_table(LINEUP, csv=target, **GAME) == whole
    written = target.getvalue() if damaged == "stream" else Path(target).read_bytes()
    assert written == Path("whole.csv").read_bytes()


def test_runs_that_were_given_up_are_forgotten_after_a_month(blocks, cache):
    for seed in 1, 2:
        blocks.stop(1, arena.play_table, LINEUP, seed=seed, **GAME)
    old, recent = cache.rglob("*.npz")
    os.utime(old.parent, (0, 0))
    arena.play_table(LINEUP, **GAME)
    assert list(cache.rglob("*.npz")) == [recent]


def test_a_cache_that_cannot_be_written_does_not_cost_the_result(blocks, cache):
    (cache / "cascade-env").touch()
    with pytest.warns(UserWarning, match="could not continue"):
        assert blocks.stop(2, arena.play_table, LINEUP, **GAME).result.deals == 200
    assert arena.play_table(LINEUP, **GAME).deals == 500


@pytest.mark.filterwarnings("ignore:This run could not continue")
def test_a_full_disk_does_not_cost_the_result(monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    for flag in "--report a.html", "--csv a.csv":
        run = cascade(f"arena --table greedy,random,random --deals 5 --json {flag}", code=1)
        assert json.loads(run.stdout)["deals"] == 5 and "No space" in run.stderr
    assert not {"a.html", "a.csv"} & files().keys()


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_a_command_that_is_ended_by_a_signal_continues(how, cache, blocks):
    Path("noisy.py").write_text(
        "import ctypes, os\ndef policy(view, rng):\n"
        "    os.write(1, b'a'), ctypes.CDLL(None).puts(b'b')\n"
        "    return view.action_mask.argmax(1)\n"
    )
    line = "arena --table noisy.py:policy,random,random --deals 100000000 --json --csv a.csv"
    command = [sys.executable, "-m", "cascade_env", *line.split(), "--workers", "1"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None and not list(cache.rglob("*.npz")):
            time.sleep(0.05)
        process.send_signal(getattr(signal, how))
        printed = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    blocks.left = 2
    deals = json.loads(cascade(line, code=130).stdout)["deals"]
    assert blocks.played == [0, deals - 100] and deals >= 200
    if how == "SIGTERM":
        assert (process.returncode, json.loads(printed)["deals"]) == (130, deals - 100)


def test_a_user_without_a_home_folder_gets_the_result_and_the_files(monkeypatch):
    def unknown(uid):
        raise KeyError(uid)

    whole = arena.play_table(LINEUP, csv="whole.csv", **GAME)
    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", unknown)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    assert arena.play_table(LINEUP, csv="games.csv", **GAME) == whole
    assert set(files()) == {"whole.csv", "games.csv"} and len(set(files().values())) == 1


def test_the_same_run_twice_at_once_costs_neither_its_files(monkeypatch, cache):
    """The second begins and ends while the first has deals in the store."""
    monkeypatch.setattr(store, "_SAVE_SECONDS", 0)
    options, play = GAME | {"csv": "out/games.csv", "records": "out/games"}, playing.play_block
    whole, written, second = arena.play_table(LINEUP, **options), files("out"), []

    def meanwhile(block, *rest):
        if block.first == 300 and not second:
            second.append(None)
            second[0] = arena.play_table(LINEUP, **options)
        return play(block, *rest)

    monkeypatch.setattr(playing, "play_block", meanwhile)
    assert arena.play_table(LINEUP, **options) == whole == second[0]
    assert files("out") == written and files(cache) == {}


def test_a_cache_that_is_emptied_midway_leaves_no_short_csv(monkeypatch, cache):
    monkeypatch.setattr(store, "_SAVE_SECONDS", 0)
    play = playing.play_block

    def meanwhile(block, *rest):
        if block.first == 300:
            shutil.rmtree(cache / "cascade-env")
        return play(block, *rest)

    monkeypatch.setattr(playing, "play_block", meanwhile)
    with pytest.raises(OSError, match="deleted") as stop:
        arena.play_table(LINEUP, csv="games.csv", **GAME)
    assert stop.value.result.deals == 500 and not files()


MODEL = """
from pathlib import Path
from cascade_env import text

def ask(prompts):
    choice, calls = Path("model.txt").read_text().split()
    Path("model.txt").write_text(f"{choice} {int(calls) - 1}")
    assert int(calls) > 0
    legal = (one.split("Legal picks: ")[1].splitlines()[0].split() for one in prompts)
    return [f"[{cards[int(choice)].strip('.,')}]" for cards in legal]

policy = text.TextPolicy(ask)
"""


@pytest.mark.parametrize(
    "play",
    [
        lambda **more: arena.play_table(["lm.py:policy", "random"], deals=20, max_hand=2, **more),
        lambda **more: collect(["lm.py:policy", "random"], 80, max_hand=2, **more),
    ],
    ids=["arena", "collect"],
)
def test_a_language_models_work_is_continued_only_on_the_users_word(play):
    Path("lm.py").write_text(MODEL)
    Path("model.txt").write_text("0 99")
    whole = play()
    Path("model.txt").write_text("0 4")
    with pytest.raises(PolicyError):
        play()
    Path("model.txt").write_text("0 4")  # enough for the rest alone
    with pytest.raises(InputError, match="--continue-unchecked"):
        play()
    assert play(continue_unchecked=True) == whole


@pytest.mark.parametrize("name", ["pool.toml", "notes.txt", "results.json"])
def test_a_csv_replaces_no_file_of_another_kind(name):
    Path(name).write_text("mine")
    with pytest.raises(InputError, match="no CSV is written over it"):
        arena.play_table(LINEUP, csv=name, **GAME)
    assert Path(name).read_text() == "mine"
    for _ in range(2):
        arena.play_table(LINEUP, csv="games.txt", **GAME | {"deals": 1})
    assert Path("games.txt").read_text().startswith("table,")


def test_a_stop_names_the_very_entrant_that_was_picking():
    def hanging(view, rng):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        arena.play_table([lowest, hanging, "random"], **GAME)
    assert stop.value.__notes__ == ["It was waiting for hanging."]
