"""`collect` and `cascade collect`."""

import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, Games, Population, arena, collect, load_policy
from cascade_env.cli import main
from cascade_env.datasets import collecting
from cascade_env.errors import InputError, PolicyError
from cascade_env.game.cards import card_set
from cascade_env.records import Record


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(collecting, "BLOCK_SIZE", 20)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)


def lowest(view, rng):
    return view.action_mask.argmax(axis=1)


def highest(view, rng):
    return 51 - view.action_mask[:, ::-1].argmax(axis=1)


def stopping(stop, blocks=2):
    """`lowest`, which calls `stop` once it has finished some blocks of three-player games."""
    calls = iter(range(17 * blocks))

    def policy(view, rng):
        if next(calls, None) is None:
            stop()
        return lowest(view, rng)

    return policy


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def deals(games):
    batch = BatchEnv.from_position(games.position)
    return [tuple(deal) for game in range(len(games)) for deal in batch.history(game)[0]]


def test_the_lineup_names_who_made_each_pick():
    pool = Population({lowest: 3, highest: 1})
    games = collect([pool, highest, pool, Population([lowest])], 210, rounds=2)
    assert (len(games), games.names) == (210, ("lowest", "highest"))
    assert set(games.lineup[:, 1]) == {"highest"} and set(games.lineup[:, 3]) == {"lowest"}
    assert abs((games.lineup[:, [0, 2]] == "lowest").mean() - 0.75) < 0.07
    assert (games.lineup[:, 0] != games.lineup[:, 2]).any()
    for policy in lowest, highest:
        for batch in games.batches(4096, players=policy.__name__):
            np.testing.assert_array_equal(batch.action, policy(batch, None))


def test_players_that_share_a_name_are_told_apart():
    one, other = (lambda view, rng: lowest(view, rng)), (lambda view, rng: highest(view, rng))
    games = collect([one, other, one, "a=greedy", "a=random", "greedy"], 1)
    assert list(games.lineup[0]) == ["<lambda>", "<lambda>#2", "<lambda>", "a", "a#2", "greedy"]


def test_workers_change_no_game():
    lineup = [
        "population:random+ppo-v0",
        lambda view, _: view.action_mask.argmax(1),
        "random",
        "random",
    ]
    games = collect(lineup, 50, seed=3)
    assert collect(lineup, 50, seed=3, workers=2) == games != collect(lineup, 50, seed=4)


def test_no_deal_comes_twice_or_from_the_arena(tmp_path):
    lineup = ["random"] * 3
    dealt = [deal for seed in (0, 1) for deal in deals(collect(lineup, 50, seed=seed, rounds=2))]
    arena.play_table(lineup, deals=5, workers=1, records=tmp_path / "records", record_deals=5)
    records = [Record.load(path) for path in (tmp_path / "records").rglob("*.json")]
    env = BatchEnv(5, 3)
    env.start(0)
    others = {tuple(map(card_set, record.deals[0])) for record in records}
    others |= set(map(tuple, env.hands.tolist()))
    assert len(others) == 10
    assert len(set(dealt) | others) == 210


@pytest.mark.parametrize(
    ("player", "met"),
    [("greedy", ()), ("ppo-v1", ("train-v1",)), ("population:random+test-v1-young", ("test-v1",))],
)
def test_games_record_whom_their_players_met(player, met):
    assert collect(["random", player, "random"], 1).met == met


@pytest.mark.parametrize(
    ("stop", "error"), [(interrupt, KeyboardInterrupt), (lambda: 1 / 0, PolicyError)]
)
def test_a_stop_keeps_the_finished_games(stop, error, tmp_path):
    whole = collect([lowest, "random", "random"], 100)
    for run in 1, 2:
        with pytest.raises(error) as stopped:
            collect([stopping(stop, run), "random", "random"], 100, out="games.safetensors")
        assert stopped.value.result.position == whole.position[: 20 * run]
        assert Games.load(f"games.partial-{run}.safetensors") == stopped.value.result
        assert f"games.partial-{run}.safetensors" in stopped.value.__notes__[0]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_file_that_appears_meanwhile_costs_neither(tmp_path):
    out = tmp_path / "games.safetensors"
    with pytest.raises(InputError, match="exists"):
        collect([stopping(lambda: out.write_text("mine")), "random", "random"], 50, out=out)
    assert out.read_text() == "mine"
    assert len(Games.load("games.partial-1.safetensors")) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lineup": "greedy"}, "each of 2 to 6 seats"),
        ({"lineup": ["greedy"] * 7}, "each of 2 to 6 seats"),
        ({"lineup": ["greedy", "greedy", None]}, "A policy is a name"),
        ({"lineup": ["ppo-v1"] * 3, "deck": "small"}, "was trained for"),
        ({"num_games": 0}, "num_games"),
        ({"num_games": 10**9}, "One file holds at most"),
        ({"seed": None}, "seed"),
        ({"rounds": 0}, "rounds"),
        ({"workers": 0}, "workers"),
        ({"overwrite": True}, "needs a file"),
        ({"out": "."}, "not a file"),
        ({"out": __file__}, "exists"),
    ],
)
def test_bad_input_is_refused_before_any_pick(options, message):
    with pytest.raises(InputError, match=message):
        collect(**{"lineup": [stopping(pytest.fail, 0)] * 3} | options)


def test_a_player_that_cannot_be_copied_is_refused_for_workers():
    policy = load_policy("greedy")
    policy.lock = threading.Lock()
    with pytest.raises(InputError, match="one worker"):
        collect([policy] * 3, 50, workers=2)


def cascade(*arguments):
    return CliRunner().invoke(main, ["collect", *arguments, "--workers=1"])


def test_the_command_saves_what_collect_gives_and_replaces_nothing():
    arguments = "greedy", "random,clubs", "--games=30", "--rounds=2", "--deck=small"
    assert "Saved 30 games in games.safetensors" in cascade(*arguments, "--seed=5").stdout
    again = cascade(*arguments)
    assert again.exit_code == 1 and "--overwrite" in again.stderr
    wanted = collect(["greedy", "random", "clubs"], 30, seed=5, rounds=2, deck="small")
    assert Games.load("games.safetensors") == wanted
    assert cascade(*arguments, "--overwrite").exit_code == 0
    assert Games.load("games.safetensors") != wanted


@pytest.mark.parametrize(("stop", "status"), [("KeyboardInterrupt", 130), ("ValueError", 1)])
def test_the_stopped_command_says_where_the_games_are(stop, status, tmp_path):
    (tmp_path / "bot.py").write_text(
        f"def bot(view, rng):\n    if len(view) < 20: raise {stop}\n"
        "    return view.action_mask.argmax(1)\n"
    )
    run = cascade("bot.py:bot", "random", "random", "--games=50")
    assert run.exit_code == status
    assert "The 40 finished games are in games.partial-1.safetensors." in run.stderr
    assert len(Games.load("games.partial-1.safetensors")) == 40


BOT = """
from pathlib import Path

def bot(view, rng):
    card, blocks = Path("state.txt").read_text().split()
    if view.turn == 0:
        Path("state.txt").write_text(f"{card} {int(blocks) - 1}")
        assert int(blocks) > 0
    return view.action_mask.argmax(1) if card == "low" else 51 - view.action_mask[:, ::-1].argmax(1)
"""


@pytest.mark.parametrize(("card", "blocks"), [("low", 3), ("high", 6)])
def test_the_same_call_continues_if_the_players_are_unchanged(card, blocks):
    """Of five blocks three are finished, and one is played again as a check."""
    lineup, state = ["bot.py:bot", "population:random+greedy", "random"], Path("state.txt")
    Path("bot.py").write_text(BOT)
    state.write_text(f"{card} 5")
    whole = collect(lineup, 90)
    state.write_text("low 3")
    with pytest.raises(PolicyError):
        collect(lineup, 90)
    state.write_text(f"{card} {blocks}")
    assert collect(lineup, 90) == whole and state.read_text() == f"{card} 0"


def test_more_players_than_a_file_names_are_refused_before_any_pick(monkeypatch):
    monkeypatch.setattr("cascade_env.datasets.games._MAX_NAMES", 3)
    with pytest.raises(InputError, match="names at most 3 players"):
        collect([Population.generate(["random"], 3), stopping(pytest.fail, 0)], 10)
