"""Policies in the last seats of the PettingZoo environments."""

import pickle

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test

import cascade_env
from cascade_env.errors import IllegalPickError, InputError, PolicyError, StateError
from cascade_env.integrations import with_opponents
from reference import TABLE_SIZES

FORMS = [cascade_env.env, cascade_env.parallel_env]


def highest(view, rng):
    return 51 - view.action_mask[:, ::-1].argmax(axis=1)


def lowest(env, agent):
    return int(env.view(agent).action_mask.argmax())


def play_turn(env, pick=lowest):
    """One pick by every agent, in either form. Returns the turn's rewards."""
    if not hasattr(env, "agent_iter"):
        return env.step({agent: pick(env, agent) for agent in env.possible_agents})[1]
    for agent in env.possible_agents:
        env.step(pick(env, agent))
    return env.rewards


def finish(env):
    while env.view("player_0").hand[0]:
        play_turn(env)
    return env.record()


@pytest.mark.parametrize("make", FORMS)
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_the_agents_get_what_they_would_at_a_full_table(make, players):
    options = {"num_players": players, "rounds": 2, "reward": "margin"}
    for learners in range(1, players + 1):
        env = with_opponents(make(**options), [highest] * (players - learners))
        batch = cascade_env.BatchEnv(1, **options)
        env.reset(seed=learners)
        batch.start(seed=learners)
        assert env.agents == [f"player_{seat}" for seat in range(learners)]
        while not batch.done:
            views = [batch.view(seat) for seat in range(players)]
            assert [env.view(agent) for agent in env.agents] == views[:learners]
            cards = [view.action_mask.argmax() for view in views[:learners]]
            cards += [highest(view, None)[0] for view in views[learners:]]
            assert list(play_turn(env).values()) == batch.advance([cards])[0, :learners].tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("opponents", [["greedy"], ["greedy", "random", "random"]])
def test_pettingzoos_checkers(opponents):
    api_test(with_opponents(cascade_env.env(), opponents), num_cycles=100)
    parallel_api_test(with_opponents(cascade_env.parallel_env(), opponents), num_cycles=100)


@pytest.mark.parametrize("make", FORMS)
def test_a_seed_or_a_copy_repeats_the_opponents_picks(make):
    env = with_opponents(make(), ["random"] * 2)
    deal = {"deal": np.arange(52).reshape(4, 13)}
    games = []
    for seed in 0, None, 0, None, 1:
        env.reset(seed, deal)
        play_turn(env)
        copy = pickle.loads(pickle.dumps(env))
        games.append(finish(env))
        assert finish(copy) == games[-1]
    assert games[:2] == games[2:4]
    assert games[1] != games[0] != games[4]


@pytest.mark.parametrize("make", FORMS)
def test_a_refused_step_changes_nothing(make):
    faults = []

    def flaky(view, rng):
        if faults:
            raise faults[0]
        return highest(view, rng)

    env = with_opponents(make(on_illegal="raise"), ["random", "random", flaky])
    with pytest.raises(StateError):
        play_turn(env, lambda *_: 0)
    env.reset(seed=0)
    expected = finish(env)
    env.reset(seed=0)
    with pytest.raises(IllegalPickError):
        play_turn(env, lambda env, _: lowest(env, "player_1"))
    faults.append(KeyError())
    with pytest.raises(PolicyError, match="flaky"):
        play_turn(env)
    faults.clear()
    assert finish(env) == expected


def test_bad_input():
    env = cascade_env.parallel_env()
    for opponents in "greedy", ["greedy"] * 4, None:
        with pytest.raises(InputError, match="a list of at most 3 policies"):
            with_opponents(env, opponents)
    with pytest.raises(InputError, match="Did you mean 'greedy'"):
        with_opponents(env, ["gredy"])
    seated = with_opponents(env, ["greedy"] * 2)
    with pytest.raises(InputError, match="add other wrappers afterwards"):
        with_opponents(seated, ["greedy"])
    seated.reset(seed=0)
    for agents in ["player_0"], env.possible_agents:
        with pytest.raises(InputError, match=r"for each of player_0, player_1\."):
            seated.step({agent: lowest(env, agent) for agent in agents})
