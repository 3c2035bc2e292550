import copy
import pickle
from functools import partial

import numpy as np
import pettingzoo
import pettingzoo.test as checkers
import pytest
from pettingzoo.test.state_test import state_test
from pettingzoo.utils import aec_to_parallel, parallel_to_aec

import cascade_env
from cascade_env.envs.registration import register_envs
from cascade_env.integrations import with_opponents
from drivers import AEC, Parallel, frozen
from reference import TABLE_SIZES, Match

# The checkers sample without the mask, and advise against dict observations and empty masks.
pytestmark = pytest.mark.filterwarnings(
    "ignore:A pick was not in the hand",
    "ignore:Observation is not a NumPy array",
    "ignore:Observation space for each agent probably should be",
    "ignore:Action mask numpy array is all zeros",
)


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rounds": 2, "reward": "margin", "observation": "history"},
        {"rounds": 3, "reward": "score", "observation": "minimal", "deck": range(0, 52, 2)},
    ],
)
def test_pettingzoos_checkers(players, options):
    aec = partial(cascade_env.env, players, **options)
    parallel = partial(cascade_env.parallel_env, players, **options)
    checkers.api_test(aec())
    checkers.parallel_api_test(parallel())
    checkers.seed_test(aec)
    checkers.parallel_seed_test(parallel)
    state_test(aec(), parallel(), num_cycles=100)


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_pettingzoos_render_checker(players, monkeypatch):
    pytest.importorskip("PIL", reason="pictures need the render extra")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("cascade_env.display.renderer.RENDER_FPS", 0)  # no pause between frames
    checkers.render_test(partial(cascade_env.env, players))


def test_pettingzoos_own_conversions_keep_the_game():
    match = Match.random(0, rounds=2)
    for make, convert, source in (Parallel, aec_to_parallel, AEC), (AEC, parallel_to_aec, Parallel):
        converted = make(match, reward="score")
        converted.env = convert(source(match, reward="score").env)
        expected = make(match, reward="score").run()
        assert list(map(frozen, converted.run())) == list(map(frozen, expected))


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
@pytest.mark.parametrize(
    ("form", "base"), [("aec", pettingzoo.AECEnv), ("parallel", pettingzoo.ParallelEnv)]
)
def test_the_registry(form, base):
    env = pettingzoo.make(form, "Cascade-v0", num_players=5)
    assert isinstance(env, base)
    assert env.possible_agents == [f"player_{seat}" for seat in range(5)]


@pytest.mark.filterwarnings("error")
def test_registering_is_harmless_twice_or_without_a_registry(monkeypatch):
    register_envs()
    for name in "register", "aec_registry", "parallel_registry":
        monkeypatch.delattr(pettingzoo, name, raising=False)
    register_envs()


def test_types_that_libraries_rely_on():
    env = cascade_env.parallel_env(rounds=2)
    observations, first_infos = env.reset(seed=0)
    types = {"score": int, "illegal_action": bool}
    assert {key: type(value) for key, value in first_infos["player_0"].items()} == types
    while env.agents:
        actions = {agent: 0 for agent in env.agents}
        observations, rewards, ends, cuts, infos = env.step(actions)
        for agent in env.possible_agents:
            assert env.observation_space(agent).contains(observations[agent])
            assert [type(x[agent]) for x in (rewards, ends, cuts)] == [float, bool, bool]
            assert {key: type(value) for key, value in infos[agent].items()} == types
        rewards.clear()  # the dicts are the caller's too
        cuts.clear()
    assert env.action_space("player_0") is env.action_space("player_0")
    assert env.action_space("player_0") is not env.action_space("player_1")


def test_the_aec_loop_collects_each_reward_once():
    match = Match.random(4, rounds=3)
    env, cards = cascade_env.env(reward="score", rounds=3), iter(np.ravel(match.turns))
    env.reset(options={"deals": match.deals})
    collected = dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        _, reward, done, _, _ = env.last()
        collected[agent] += reward
        env.step(None if done else next(cards))
    assert list(collected.values()) == match.totals(39)


@pytest.mark.parametrize("seated", [[], ["greedy", "random"]])
def test_the_aec_loop_charges_each_illegal_pick_once_and_only_when_its_turn_ends(seated):
    env = cascade_env.env()
    env = with_opponents(env, seated) if seated else env
    env.reset(seed=0)
    collected = dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter():
        observation, reward, done, _, _ = env.last()
        collected[agent] += reward
        mask = observation["action_mask"]
        env.step(None if done else mask.argmin() if agent == "player_0" else mask.argmax())
        if agent == "player_0" and not done:
            assert not any(env.rewards.values())
    assert -13 <= collected["player_0"] <= -12 and 0 <= collected["player_1"] <= 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_pending_picks_and_later_shuffles(clone):
    def play(env, steps):
        for _ in range(steps):
            env.step(env.last()[0]["action_mask"].argmax())
        return env.state()

    env = cascade_env.env(rounds=2)
    env.reset()
    play(env, 6)
    twin = clone(env)
    assert np.array_equal(play(env, 98), play(twin, 98))
    assert all(twin.terminations.values())
