"""The game and its opponents under `shard_map`, and on a mesh with explicit axes."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("jax.numpy", reason="needs the jax extra")
jax = pytest.importorskip("jax")

from cascade_env.jax import AutoReset, Cascade, MultiAgent, load_policy

SPLIT = jax.P("games")


def keys():
    return jax.random.split(jax.random.key(0), 4)


def mesh():
    return jax.make_mesh((jax.device_count(),), ("games",))


def playing(reward):
    """Several games of more than one match, with each kind of loop and look-up."""
    env = Cascade(3, 2, observation="match", reward=reward, max_hand=2)
    going_on = AutoReset(env)
    pool = load_policy("population:greedy:repeat=1:envy=1+random", env)

    def play(key):
        members = pool.draw(key, (3,))

        def turn(game, key):
            cards = pool(key, game[1].observation, members, np.zeros(3, np.int32))
            return going_on.step(game[0], cards), game[1]

        start = going_on.reset(key, np.arange(12).reshape(2, 3, 2))
        return jax.lax.scan(turn, start, jax.random.split(key, 6))[1]

    return jax.vmap(play)


def by_shard_map(function, keys):
    each = jax.shard_map(function, mesh=mesh(), in_specs=SPLIT, out_specs=SPLIT)
    return jax.jit(each).trace(jax.device_put(keys, jax.NamedSharding(mesh(), SPLIT)))


def by_explicit_axes(function, keys):
    with jax.set_mesh(mesh()):
        return jax.jit(function).trace(jax.device_put(keys, SPLIT))


WAYS = by_shard_map, by_explicit_axes


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reward", ["win", "margin"])
def test_whole_matches_are_traced(way, reward):
    assert way(playing(reward), keys()).out_info.reward.shape == (4, 6, 3)


@pytest.mark.parametrize("way", WAYS)
def test_a_batch_of_states_steps_and_its_rows_go_to_a_policy_at_once(way):
    env = Cascade(observation="history")
    multi, policy = MultiAgent(env), load_policy("ppo-v1:repeat=1", env)

    def turn(keys):
        states, steps = jax.vmap(env.reset)(keys)
        cards = policy(jax.random.key(1), steps.observation)
        actions = {agent: cards[:, seat] for seat, agent in enumerate(multi.agents)}
        return jax.vmap(multi.step)(keys, states, actions)[2]

    assert way(turn, keys()).out_info["player_0"].shape == (4,)


def test_one_game_on_every_device_takes_each_devices_own_cards():
    env = Cascade(3, 2, deck="tiny")

    def turn(keys):
        state = env.start(jax.random.key(0))
        return jax.vmap(lambda key: env.step(state, env.random_picks(key, state))[1])(keys)

    assert by_shard_map(turn, keys()).out_info.reward.shape == (4, 3)


def compare():
    play = playing("win")
    expected = jax.jit(play)(keys())
    for way in WAYS:
        with jax.set_mesh(mesh()):
            given = jax.device_put(keys(), SPLIT)
            found = way(play, given).lower().compile()(given)
        jax.tree.map(np.testing.assert_array_equal, found, expected)
        print([len(shard.data) for shard in found.reward.addressable_shards])


@pytest.mark.slow
def test_two_devices_play_the_games_of_one():
    command = [sys.executable, "-c", f"import runpy; runpy.run_path({__file__!r})['compare']()"]
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    run = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert run.stdout.splitlines() == ["[2, 2]"] * 2, run.stderr
