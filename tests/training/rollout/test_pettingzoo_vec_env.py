"""The parallel env as an SB3 `VecEnv`, and the script that trains on it."""

import itertools
import runpy
import sys

import numpy as np
import pytest

import cascade_env
from cascade_env.errors import InputError, PolicyError, StateError
from cascade_env.integrations import with_opponents
from places import ROOT

contrib = pytest.importorskip("sb3_contrib", reason="needs the train extra")

from cascade_training import PettingZooVecEnv


def table(opponents=(), **options):
    env = cascade_env.parallel_env(**{"mask_in": "info", "on_illegal": "raise"} | options)
    return with_opponents(env, list(opponents))


def hands(env):
    env.reset()
    return {row.tobytes() for row in env.action_masks()}


def test_every_table_and_seed_has_its_own_deals():
    def already_reset():
        env = table()
        env.reset(seed=0)
        return env

    first, again, other = (hands(PettingZooVecEnv(already_reset, 16, seed)) for seed in (0, 0, 1))
    assert first == again and len(first | other) == 2 * 64


def test_an_ending_equals_that_of_the_table_played_alone():
    sizes = itertools.cycle([0, 2])
    env = PettingZooVecEnv(lambda: table(["random"] * next(sizes), reward="score"), 2)
    alone, seeds = table(["random"] * 2, reward="score"), env.seed(3)
    seen, (expected, _) = env.reset(), alone.reset(seed=seeds[4])
    assert env.num_envs == 6
    while alone.agents:
        assert np.array_equal(seen[4:], list(expected.values()))
        cards = env.action_masks().argmax(1)
        seen, rewards, dones, infos = env.step(cards)
        expected, paid, *_ = alone.step(dict(zip(alone.agents, cards[4:], strict=True)))
    assert dones.all() and rewards[4:].tolist() == list(paid.values())
    assert [info["score"] for info in infos] == rewards.tolist()
    assert np.array_equal(infos[5]["terminal_observation"], expected["player_1"])
    assert np.array_equal(seen[5], alone.reset()[0]["player_1"])
    assert (env.action_masks().sum(1) == 13).all()


@pytest.mark.parametrize("form", ["dict", "stacked"])
def test_maskable_ppo_trains_on_it(form):
    if form == "dict":
        policy, make = "MultiInputPolicy", lambda: table(["greedy"], mask_in="observation")
    else:
        supersuit = pytest.importorskip("supersuit", reason="needs the dev extra")
        policy, make = "MlpPolicy", lambda: supersuit.frame_stack_v1(table(["greedy"]), 2)
    model = contrib.MaskablePPO(policy, PettingZooVecEnv(make, 2), n_steps=15, batch_size=90)
    assert model.learn(90).num_timesteps == 90  # an unmasked pick would raise


def test_a_second_try_goes_on_from_the_table_that_failed():
    def play(failures):
        def flaky(view, rng):
            if failures and failures.pop():
                raise OSError
            return view.action_mask.argmax(1)

        env = PettingZooVecEnv(lambda: table([flaky]), 3, seed=0)
        env.reset()
        cards = env.action_masks().argmax(1)
        if failures:
            with pytest.raises(PolicyError):
                env.step(cards)
            with pytest.raises(StateError, match="Repeat their actions"):
                env.step(51 - env.action_masks()[:, ::-1].argmax(1))
        return env.step(cards)[0]

    assert np.array_equal(play([True, False]), play([]))


def test_settings_reach_the_tables_or_raise():
    env = PettingZooVecEnv(lambda: table(["random"], num_players=3, deck="2S KC 2D"), 2)
    with pytest.raises(StateError):
        env.action_masks()
    env.set_attr("opponents", ["greedy"], indices=[3])
    seated = [type(rival).__name__ for (rival,) in env.get_attr("opponents", [0, 2])]
    assert seated == ["RandomBot", "GreedyBot"]
    env.opponents, env.render_mode = ["hearts"], "ansi"
    assert {(type(one.opponents[0]).__name__, one.env.render_mode) for one in env.envs} == {
        ("HeartsBot", "ansi")
    }
    with pytest.raises(InputError, match="has no 'oponents'"):
        env.set_attr("oponents", ["greedy"])
    with pytest.raises(InputError, match="rounds is fixed"):
        env.set_attr("rounds", 2)
    env.set_options({"deal": [["2D"], ["2S"], ["KC"]]})
    env.reset()
    assert env.action_masks().argmax(1).tolist() == [13, 39, 13, 39]
    one = table()
    for make, message in (one, "function"), (cascade_env.env, "parallel"), (lambda: one, "twice"):
        with pytest.raises(InputError, match=message):
            PettingZooVecEnv(make, 2)


@pytest.mark.slow
def test_the_script_leaves_an_agent_that_has_learned_and_keeps_it(tmp_path, monkeypatch, capsys):
    arguments = ["--steps", "8000", "--deals", "2", "--seed", "0", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["script", *arguments])
    script = str(ROOT / "training/train_pettingzoo.py")
    runpy.run_path(script, run_name="__main__")
    assert "100%" in capsys.readouterr().err and list(tmp_path.glob("step-*.safetensors"))
    line_up = [tmp_path / "final.safetensors", *["random"] * 3]
    assert cascade_env.arena.play_table(line_up, deals=200, workers=1).entrants[0].margin.low > 0
    with pytest.raises(SystemExit):
        runpy.run_path(script, run_name="__main__")
    assert "already holds a run" in capsys.readouterr().err
    sys.argv[-1] += "/final.safetensors/run"
    with pytest.raises(SystemExit):
        runpy.run_path(script, run_name="__main__")
    assert "Cannot write" in capsys.readouterr().err
