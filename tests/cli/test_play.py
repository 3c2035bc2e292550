import os
import re
import sys

import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, load_policy
from cascade_env.cli import main
from cascade_env.display.text import columns
from cascade_env.game.cards import CARD_NAMES, RANKS
from cascade_env.records import Record
from places import FIXTURES
from recorded import HOSTILE_NAMES, SMALL_DECK

BOTS = ["greedy", "--agent", "greedy", "--seed", "5"]
INFORMED = "guided:informed=true:worlds=2:rivals=greedy:greedy"
#: Whatever the hand, one of these lines is in it, and the others are asked again.
EVERY_CARD = "\n".join(CARD_NAMES) + "\n"


def play(typed, *args, **options):
    return CliRunner(**options).invoke(main, ["play", *map(str, args)], input=typed)


def first_view(seat=0):
    batch = BatchEnv(1)
    batch.start(5)
    return batch.view(seat)


def terminal(*args, **variables):
    pexpect = pytest.importorskip("pexpect")
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    env |= {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"} | variables
    command = ["-m", "cascade_env", "play", *map(str, args)]
    return pexpect.spawn(
        sys.executable, command, env=env, encoding="utf-8", dimensions=(24, 80), timeout=600
    )


def hand_on(screen):
    """The cards of the last hand shown, as a person would read them."""
    lines = screen.rpartition("Your hand")[2].splitlines()[:4]
    return [rank + line.split()[0] for line in lines for rank in line.split()[1:] if rank in RANKS]


def test_a_match_through_a_terminal(tmp_path):
    options = ["--players", 6, "--rounds", 2, "--seat", 4, "--record", tmp_path / "game.json"]
    with terminal(*BOTS, *options, NO_COLOR="1") as child:
        screen, typed = "", []
        for turn in range(16):
            child.expect("Your pick.*: $")
            screen += child.before
            hand = hand_on(screen)
            assert len(hand) == 8 - turn % 8
            for request in ["1x", "hint", "seen", "rules", "?"] * (turn == 6):
                child.sendline(request)
                child.expect("Your pick: $")
                screen += child.before
            typed.append(hand[-1])
            child.sendline(hand[-1].lower() if len(hand) > 1 else "")
        screen += child.read()
    assert child.exitstatus == 0
    assert [s for s in screen.splitlines() if not s.isprintable() or columns(s) > 80] == []
    for text in "'1x' is not a card", "would pick", "Taken by others", "triples", "End of round 1":
        assert text in screen
    record = Record.load(tmp_path / "game.json")
    assert record.players == ("greedy",) * 4 + ("you", "greedy")
    letters = str.maketrans("♣♦♥♠", "CDHS")
    picks = [CARD_NAMES[cards[4]] for played in record.picks for cards in played]
    assert picks == [card.translate(letters) for card in typed]
    totals = re.findall(r"^(?:you|greedy #\d)(?: +-?\d+){6} +(-?\d+)\r$", screen, re.MULTILINE)
    assert list(map(int, totals[-6:])) == record.scores
    assert f"with {max(record.scores)} points" in screen


@pytest.mark.parametrize(("key", "status"), [("c", 130), ("d", 0)])
def test_ctrl_c_and_end_of_input_leave_cleanly_and_keep_the_record(tmp_path, key, status):
    with terminal(*BOTS, "--record", tmp_path / "game.json") as child:
        child.expect("Your pick: $")
        assert "\x1b[31m♥" in child.before
        child.sendline(CARD_NAMES[first_view().action_mask.argmax()])
        child.expect("Turn 2.*Your pick: $")
        child.sendcontrol(key)
        rest = child.read()
    assert child.exitstatus == status
    assert "You left the game." in rest
    assert "Traceback" not in rest
    assert Record.load(tmp_path / "game.json").turns == 1


@pytest.mark.parametrize("players", range(3, 7))
def test_a_whole_game_at_every_table_size_fits_80_columns(players):
    typed = ("seen\nhint\n" + EVERY_CARD) * 17
    result = play(typed, *BOTS, "--players", players, "--name", HOSTILE_NAMES[2] + "李" * 50)
    assert (result.exit_code, "Game over" in result.stdout) == (0, True)
    assert all(line.isprintable() and columns(line) <= 80 for line in result.stdout.split("\n"))


def test_the_strongest_shipped_agent_plays_and_hints_by_default():
    value = load_policy("ppo-v1").value(first_view(2))[0]
    screen = " ".join(play("hint\n" + EVERY_CARD, "--seed", 5, "--seat", 2).stdout.split())
    said = f"expected share of the win in games like those it trained on is {value:.3g}."
    for text in "Seat 0: ppo-v1", "ppo-v1 would pick", said, "Turn 2":
        assert text in screen


def test_a_hint_says_what_kind_of_value_it_gives():
    pytest.importorskip("onnxruntime")
    agent = FIXTURES / "run-v2" / "best.safetensors"
    screen = play("hint\n", "greedy", "--agent", f"{agent}:any-size").stdout
    assert "expected sum of its training rewards" in screen


def test_a_small_deck_falls_back_on_a_bot():
    result = play("hint\n" + EVERY_CARD * 2, "--deck", SMALL_DECK, "--seed", 0)
    assert "heuristic would pick" in result.stdout
    assert "Game over" in result.stdout


def test_a_hint_adds_up_interchangeable_cards():
    result = play("hint\n", "random", "--agent", "random", "--deck", " ".join(CARD_NAMES[:8]))
    assert re.search(r"100% #{25}  ♣ \d \d\n", result.stdout)


def test_slips_ask_again_and_cost_no_turn():
    absent = CARD_NAMES[first_view().action_mask.argmin()]
    slips = f"q\n{absent}\n34\n2c 3c\nhnit\n\n{'x' * 5000}\n\x1b[2J\n".encode() + b"\xff\n"
    result = play(slips + b"QUIT\n", *BOTS)
    assert (result.exit_code, result.stdout.count("Your pick")) == (0, 10)
    assert f"{absent} is not in your hand" in result.stdout
    assert "'hint'?" in result.stdout
    assert "Turn 2" not in result.stdout


def test_the_printed_seed_repeats_the_game():
    first = play(EVERY_CARD * 13, "random", "--agent", "random").stdout
    seed = re.search(r"--seed (\d+)", first)[1]
    assert play(EVERY_CARD * 13, "random", "--agent", "random", "--seed", seed).stdout == first


@pytest.mark.parametrize("charset", ["cp1252", "ascii"])
def test_suits_are_letters_where_the_terminal_has_no_symbols(charset):
    typed = ("hint\nseen\n" + EVERY_CARD) * 13
    result = play(typed, *BOTS, "--name", "李", charset=charset)
    assert (result.exit_code, "Game over" in result.stdout) == (0, True)
    assert "Your hand  C " in result.stdout
    assert set(re.findall(r"\\u\w{4}", result.stdout)) == {r"\u674e"}


def test_opponents_sit_in_the_order_given():
    result = play("", "greedy", "random", "--seat", 1, "--agent", "greedy")
    assert re.findall(r"Seat \d: (\w+)", result.stdout) == ["greedy", "you", "random"]


def test_an_earlier_record_is_kept(tmp_path):
    (tmp_path / "game.json").write_text("old")
    result = play(EVERY_CARD, *BOTS, "--record", tmp_path / "game.json")
    assert (result.exit_code, "Give --record a new file" in result.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failing_opponent_costs_neither_the_seed_nor_the_record(tmp_path):
    (tmp_path / "bot.py").write_text(
        "def act(view, rng):\n    assert view.turn < 2\n    return view.action_mask.argmax(1)\n"
    )
    opponent, record = f"{tmp_path / 'bot.py'}:act", tmp_path / "game.json"
    result = play(EVERY_CARD * 13, opponent, *BOTS[1:], "--record", record)
    assert (result.exit_code, "--seed 5" in result.stdout) == (1, True)
    assert Record.load(record).turns == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--players", 1], "from 2 to 6"),
        (["greedy", "greedy", "--players", 5], "or 4 opponents"),
        (["--seat", 4], "from 0 to 3"),
        (["gredy"], "Did you mean 'greedy'"),
        (["greedy", "--agent", "search"], "no probabilities"),
        (["greedy", "--agent", INFORMED], "Name an uninformed agent"),
        ([*BOTS, "--record", "."], "not a file"),
    ],
)
def test_bad_options_are_refused_before_the_deal(args, message):
    result = play("", *args)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_an_informed_opponent_plays():
    result = play(EVERY_CARD * 3, INFORMED, "--max-hand", 3)
    assert (result.exit_code, "Game over" in result.stdout) == (0, True)


def test_a_guided_hint_shows_the_searchs_pick_and_its_belief():
    lowest = ("hint\n" + EVERY_CARD) * 6
    screen = play(lowest, "spades", "--agent", "guided:worlds=16:heuristic", "--seed", 5).stdout
    last = screen.rpartition("Its search picks")[2]
    assert [f"spades #{seat} plays like" in last for seat in (1, 2, 3)] == [True] * 3
    assert re.search(r"like: spades \d+%\n  Pile  \w+:\d+%", last)
    assert max(map(columns, screen.replace("Your pick: ", "").splitlines())) <= 80


def test_a_hint_puts_an_opponents_tastes_into_words():
    moves, opponent = ("hint\n" + EVERY_CARD) * 39, "fan=ppo-v0:temperature=2:clubs=9"
    screen = play(moves, opponent, "--agent", "adaptive-v1", "--rounds", 3, "--seed", 1).stdout
    last = screen.rpartition("Its search picks")[2]
    assert len(re.findall(r"like: stranger \d+%\n  It takes clubs early", last)) == 3
    assert max(map(columns, last.replace("Your pick: ", "").splitlines())) <= 80


def test_a_population_seats_its_members_unnamed(tmp_path):
    arguments = "pool=population:greedy+random", *BOTS[1:], "--record", tmp_path / "game.json"
    assert play(EVERY_CARD * 13, *arguments).exit_code == 0
    assert list(Record.load(tmp_path / "game.json").players) == ["you", "pool", "pool", "pool"]
