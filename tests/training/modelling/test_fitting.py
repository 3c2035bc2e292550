"""`cascade fit`, and the exploiter that rests on it."""

import importlib
import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, OpponentModel, Population, Rules, arena, collect, load_policy
from cascade_env.arena import playing
from cascade_env.cli import main
from cascade_env.datasets import collecting
from cascade_env.errors import InputError
from cascade_env.exact import nash_conv
from cascade_env.game.cards import KIND_OF, TASTES
from cascade_env.search import Guided
from cascade_env.text import TextPolicy
from places import ROOT
from recorded import random_batch

pytest.importorskip("sb3_contrib")
import torch

from cascade_training import exploit_by_imitation, fit
from cascade_training.modelling import fitting, imitating
from cascade_training.modelling.picks import Data

SMALL = collect(["greedy", "spades", "random"], 400, deck="small")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def agreement(model, name, player, view):
    true = load_policy(player).probabilities(view)
    return (model.policy(name).probabilities(view) * (true > 0)).sum(axis=1).mean()


def test_the_command_fits_a_model_that_a_search_plays_with(folder):
    SMALL.save("games.safetensors")
    result = run("fit", "games.safetensors", "--name", "greedy", "--name", "spades")
    model, view = (
        OpponentModel.load("model.safetensors"),
        random_batch(3, 1, games=99, deck="small").view(0),
    )
    assert model.names == ("greedy", "spades") and model.table_sizes == (3,)
    assert f"{model.fitted['log_loss']['stranger']:.3f}  stranger" in result.stdout
    assert min(agreement(model, name, name, view) for name in model.names) > 0.85
    line = "arena guided:worlds=8:rivals=model.safetensors:random --among greedy --deck small"
    assert run(*line.split(), "--players", 3, "--deals", 5).exit_code == 0
    assert "fitted for 3 players" in run(*line.split(), "--players", 4).stderr
    before = (folder / "model.safetensors").read_bytes()
    assert "--overwrite" in run("fit", "games.safetensors").stderr
    assert (folder / "model.safetensors").read_bytes() == before


def test_a_seed_fixes_the_model_and_no_global_generator_is_used():
    state = torch.get_rng_state()
    first, again, other = (fit(SMALL, epochs=1, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert all(np.array_equal(first.weights[k], again.weights[k]) for k in first.weights)
    assert np.array_equal(first.strangers, again.strangers)
    assert not np.array_equal(first.weights["head.weight"], other.weights["head.weight"])


def test_the_model_plays_as_the_network_that_was_fitted():
    """Its held-out log-loss, which torch gave, is that of its compiled heads."""
    model, losses = fit(SMALL, epochs=2), []
    games = SMALL[-20:]
    batch = BatchEnv.from_position(games.position)
    final = batch.view(1)
    for turn in range(games.rules.hand_size - 1):
        view, cards = final.earlier(turn), final.picks[:, turn]
        chances = model.policy("spades").probabilities(view)
        alike = np.equal(KIND_OF, KIND_OF[cards, None])
        losses.append(-np.log((chances * alike).sum(axis=1)).mean())
    assert np.mean(losses) == pytest.approx(model.fitted["log_loss"]["spades"], abs=0.01)


def test_refining_learns_a_new_player_and_keeps_the_old_ones():
    shipped, view = OpponentModel.load("rivals-v1"), random_batch(4, 2, games=300).view(0)
    games = collect(["mine=hearts", "test-v1-clubs", "mine=hearts"], 100)
    model = fit(games, init="rivals-v1", named="mine")
    assert model.names == (*shipped.names, "mine") and model.met == ("test-v1", "train-v1")
    assert model.table_sizes == shipped.table_sizes
    assert model.fitted["log_loss"]["mine"] < 0.4
    old, new = (agreement(one, "heuristic", "heuristic", view) for one in (shipped, model))
    assert new > old - 0.07


def test_unnamed_players_become_the_styles_of_strangers():
    pool = Population([f"p{n}=ppo-v0:temperature=3:hearts={10 + n / 10}" for n in range(30)])
    games = [collect([pool, pool, "ppo-v0"], 400), collect([pool] * 4, 100, rounds=2)]
    model = fit(games, epochs=5)
    assert model.names == ("ppo-v0",) and model.table_sizes == (3, 4)
    view = collect([pool, "ppo-v0", pool], 10, rounds=2, seed=1).position
    batch = BatchEnv.from_position(view)
    belief = Guided("greedy", model, worlds=4).belief(batch.view(0))
    assert belief.models[:, 0, 0].mean() > 0.6 > 0.2 > belief.models[:, 1, 0].mean()
    assert belief.tastes[:, 1, TASTES.index("hearts")].mean() > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_keeps_the_best_epoch_under_another_name(number, folder, monkeypatch):
    SMALL.save("games.safetensors")
    taught = fitting.Data.taught

    def stopping(data, epoch):
        if epoch == 2:
            signal.raise_signal(number)
        return taught(data, epoch)

    monkeypatch.setattr(fitting.Data, "taught", stopping)
    result = run("fit", "games.safetensors")
    assert result.exit_code == 130 and "model.partial-1.safetensors" in result.stderr
    assert OpponentModel.load("model.partial-1.safetensors").fitted["epochs"] == 2
    assert not (folder / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"games": []}, "at least two games"),
        ({"games": SMALL[0]}, "at least two games"),
        ({"games": 7}, "Give games or the path"),
        ({"games": "gone.safetensors"}, "Check the path"),
        ({"games": [SMALL, collect(["random"] * 3, 2)]}, "one deck"),
        ({"init": "rivals-v1"}, "one deck"),
        ({"init": "ppo-v1"}, "Cannot read the opponent model ppo-v1"),
        ({"named": ["gredy"]}, "Did you mean 'greedy'"),
        ({"epochs": 0}, "epochs must be"),
        ({"overwrite": True}, "needs a file"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**{"games": SMALL} | options)


def test_a_player_called_stranger_is_one():
    assert fit(replace(SMALL, names=("a", "stranger", "b")), epochs=1).names == ("a", "b")


def test_an_imitation_finds_most_of_the_exact_gain_without_probabilities(folder):
    (folder / "hidden.py").write_text(
        "from cascade_env import load_policy\n"
        "def act(view, rng):\n    return load_policy('greedy')(view, rng)\n"
    )
    line = "exploit hidden.py:act --players 3 --deck small --watch 800 --worlds 16 --deals 300"
    found = json.loads(run(*line.split(), "--workers", 1, "--json").stdout)
    bound, best = found["lower_bound"], nash_conv("greedy", "small").best_response_value
    assert (found["method"], found["watched"], bound) == ("imitation", 800, found["counted"])
    assert 1 / 3 + 0.6 * (best - 1 / 3) < bound["win_share"] and bound["low"] < best
    assert arena.load(found).to_dict()["method"] == "imitation"


def test_a_stopped_attack_continues_without_watching_again(monkeypatch):
    options = {
        "num_players": 3,
        "deck": "tiny",
        "watch": 45,
        "deals": 10,
        "worlds": 4,
        "workers": 1,
    }
    whole, seen = exploit_by_imitation("guided:worlds=2:greedy", **options), []
    play = collecting._Table.__call__

    def watching(table, block):
        seen.append(block.size)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return play(table, block)

    monkeypatch.setattr(collecting._Table, "__call__", watching)
    with pytest.raises(KeyboardInterrupt):
        exploit_by_imitation("guided:worlds=2:greedy", **options)
    assert exploit_by_imitation("guided:worlds=2:greedy", **options) == whole
    assert sum(seen) - seen[2] - seen[0] == whole.watched == 45  # the first block is the check


def test_a_stopped_attack_watches_again_if_the_policy_plays_otherwise(folder, monkeypatch):
    (folder / "bot.py").write_text(
        "import pathlib, cascade_env\ndef act(view, rng):\n"
        "    return cascade_env.load_policy(pathlib.Path('plays.txt').read_text())(view, rng)\n"
    )
    options = {"num_players": 3, "max_hand": 3, "watch": 40, "deals": 10, "worlds": 4, "workers": 1}
    (folder / "plays.txt").write_text("clubs")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(playing, "search", lambda *_: 1 / 0)
        exploit_by_imitation("bot.py:act", **options)
    (folder / "plays.txt").write_text("greedy")
    fits = []
    monkeypatch.setattr(imitating, "fit", lambda *a, **k: fits.append(fit(*a, **k)) or fits[-1])
    assert exploit_by_imitation("bot.py:act", **options) == exploit_by_imitation(
        "bot.py:act", **options
    )
    assert fits[0].fitted == fits[1].fitted


@pytest.mark.filterwarnings("ignore:.*picked at random")
def test_a_bound_on_a_language_model_counts_its_random_picks():
    mute = TextPolicy(lambda prompts: ["Pass."] * len(prompts), "mute")
    bound = exploit_by_imitation(mute, watch=10, num_players=2, max_hand=3, deals=2, worlds=2)
    assert bound.replies["mute"].random == bound.replies["mute"].asked == 2 * 2 * 2


def test_an_attack_checks_its_settings_before_it_watches(monkeypatch):
    monkeypatch.setattr(collecting.Collection, "play", None)
    for options in {"watch": 3}, {"worlds": 0}, {"deck": "small"}, {"watch": 10**9}:
        with pytest.raises(InputError):
            exploit_by_imitation("adaptive-v1", **options)


@pytest.mark.parametrize("game", [{"max_hand": 2}, {"deck": "tiny"}])
def test_copies_of_games_count_once_and_chance_repeats_stay(game):
    """The deck `tiny` has far fewer games than these."""
    games = collect(["random"] * 3, 2000, **game)
    twice = games[[*range(2000), *range(500)]]
    for given in [games], [games[:1200], games], [games, games], [twice]:
        data = Data(given, 0)
        assert sum(map(len, data.games)) == 2000


@pytest.mark.parametrize("trouble", ["a file appears", "the disk fails"])
def test_a_fit_that_cannot_save_loses_nothing(trouble, folder, monkeypatch):
    out, run = folder / "model.safetensors", fitting._Fitting.run

    def meanwhile(*arguments):
        run(*arguments)
        out.write_text("another fit's model")
        if trouble == "the disk fails":
            monkeypatch.setattr("os.fsync", lambda _: os.close(-1))

    monkeypatch.setattr(fitting._Fitting, "run", meanwhile)
    with pytest.raises((InputError, OSError)) as stop:
        fit(SMALL, epochs=1, out=out, overwrite=trouble == "the disk fails")
    assert out.read_text() == "another fit's model" and stop.value.result.fitted["epochs"] == 1
    assert (folder / "model.partial-1.safetensors").exists() == (trouble == "a file appears")


@pytest.mark.slow
def test_the_tool_of_rivals_v1_runs_at_a_small_size(folder, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = importlib.import_module("fit_rivals")
    monkeypatch.setattr(tool, "MIXED_ROUNDS", 200)
    monkeypatch.setattr(tool, "SEARCH_ROUNDS", 2)
    assert CliRunner().invoke(tool.main, ["."]).exit_code == 0
    model, shipped = map(OpponentModel.load, ("rivals-v1.safetensors", "rivals-v1"))
    assert (model.names, model.met) == (shipped.names, shipped.met)
    model.check_rules(Rules(6))
