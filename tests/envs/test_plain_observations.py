"""`mask_in="info"`, and the wrappers of SuperSuit and Gymnasium on it."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

import cascade_env
from cascade_env.integrations import with_opponents

PLAIN = {"mask_in": "info", "on_illegal": "raise"}


def test_each_form_moves_the_mask_and_changes_nothing_else():
    def parallel(**options):
        env = with_opponents(cascade_env.parallel_env(**options), ["greedy"])
        seen, infos = env.reset(seed=0)
        while env.agents:
            yield seen["player_1"], infos["player_1"]
            picks = {a: env.unwrapped.view(a).action_mask.argmax() for a in env.agents}
            seen, *_, infos = env.step(picks)
        yield seen["player_1"], infos["player_1"]

    def aec(**options):
        env = cascade_env.env(**options)
        env.reset(seed=0)
        for agent in env.agent_iter():
            seen, _, over, _, info = env.last()
            yield seen, info
            env.step(None if over else env.view(agent).action_mask.argmax())

    def single(**options):
        env = gymnasium.make("Cascade-v0", **options).unwrapped
        yield env.reset(seed=0)
        for _ in range(env.rules.length):
            yield env.step(env.view().action_mask.argmax())[::4]

    def vector(**options):
        env = gymnasium.make_vec("Cascade-v0", 3, autoreset_mode="same_step", **options)
        yield env.reset(seed=0)
        for _ in range(30):
            yield env.step(env.view().action_mask.argmax(1))[::4]

    for form in parallel, aec, single, vector:
        pairs = zip(form(rounds=2), form(rounds=2, **PLAIN), strict=True)
        for (both, info), (features, plain_info) in pairs:
            assert np.array_equal(features, both["observation"]) and "action_mask" not in info
            assert np.array_equal(plain_info["action_mask"], both["action_mask"])


@pytest.mark.filterwarnings("ignore")
def test_the_libraries_checkers():
    parallel_api_test(cascade_env.parallel_env(mask_in="info"), 30)
    api_test(cascade_env.env(mask_in="info"), 30)
    env = gymnasium.make("Cascade-v0", mask_in="info").unwrapped
    check_env(env, skip_render_check=True)
    assert isinstance(env.observation_space, gymnasium.spaces.Box)


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("flatten_v0", (), (485,)),
        ("reshape_v0", ((5, 97),), (5, 97)),
        ("normalize_obs_v0", (), (485,)),
        ("agent_indicator_v0", (), (488,)),
        ("frame_stack_v1", (2,), (970,)),
        ("pad_observations_v0", (), (485,)),
        ("max_observation_v0", (2,), (485,)),
    ],
)
def test_supersuits_wrappers(name, arguments, shape):
    supersuit = pytest.importorskip("supersuit", reason="needs the dev extra")
    env = supersuit.dtype_v0(with_opponents(cascade_env.parallel_env(**PLAIN), ["greedy"]), "f4")
    env = getattr(supersuit, name)(env, *arguments)
    seen, infos = env.reset(seed=0)
    while env.agents:
        # These two leave their own bounds: with the largest entry as a flag, and with zero frames.
        if name not in ("agent_indicator_v0", "frame_stack_v1"):
            assert all(env.observation_space(a).contains(seen[a]) for a in env.agents)
        seen, rewards, *_, infos = env.step({a: infos[a]["action_mask"].argmax() for a in seen})
    assert seen["player_0"].shape == shape and len(rewards) == 3


def test_gymnasiums_wrappers():
    env = wrappers.DtypeObservation(gymnasium.make("Cascade-v0", **PLAIN), np.float32)
    env = wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 3)
    many = gymnasium.make_vec("Cascade-v0", 2, **PLAIN)
    for one, shape in (env, (3, 485)), (wrappers.vector.NormalizeObservation(many), (2, 485)):
        seen, info = one.reset(seed=0)
        for _ in range(13):
            seen, _, over, _, info = one.step(info["action_mask"].argmax(-1))
        assert seen.shape == shape and np.isfinite(seen).all() and np.all(over)
