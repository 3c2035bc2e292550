import gymnasium
import numpy as np
import pytest

from cascade_env import from_sb3, load_policy, observation_sections, score, state_sections
from cascade_env.errors import IllegalPickError, InputError, StateError

sb3_contrib = pytest.importorskip("sb3_contrib")

from cascade_training import SelfPlayVecEnv


def lowest(observation):
    return observation["action_mask"].argmax(1)


@pytest.mark.parametrize("players", [3, 4, 5, 6])
def test_the_ending_is_kept_and_the_right_seats_are_paid(players):
    env = SelfPlayVecEnv(30, players, seed=0)
    observation, paid = env.reset(), 0
    for _ in range(52 // players):
        observation, reward, done, infos = env.step(lowest(observation))
        paid += reward
    assert done.all()
    assert (observation["action_mask"].sum(1) == 52 // players).all()
    pile = observation_sections()["pile"]
    piles = [np.flatnonzero(info["terminal_observation"]["observation"][pile]) for info in infos]
    scores = np.array([score(piles[at : at + players]) for at in range(0, len(piles), players)])
    winners = scores == scores.max(1, keepdims=True)
    assert [info["score"] for info in infos] == scores.ravel().tolist()
    assert np.allclose(paid, (winners / winners.sum(1, keepdims=True)).ravel())
    assert winners.any(0).all()


def test_returned_arrays_never_change_and_seeds_repeat():
    env = SelfPlayVecEnv(64, opponents="greedy")
    env.seed(3)
    first = env.reset()
    kept = first["observation"].copy()
    second = env.step(lowest(first))[0]
    assert np.array_equal(first["observation"], kept)
    assert len({row.tobytes() for row in kept}) == env.num_envs
    assert np.array_equal(env.state()[:, state_sections()["turn"]], np.ones((env.num_envs, 1)))
    env.seed(3)
    assert np.array_equal(env.step(lowest(env.reset()))[0]["observation"], second["observation"])
    assert not np.array_equal(env.reset()["observation"], kept)


def test_an_opponent_keeps_its_seat_and_sees_one_seat_of_a_game_per_call():
    class Spy:
        def __init__(self):
            self.seats = {}

        def __call__(self, view, rng):
            seat_of = {hand: row for row, hand in enumerate(env.tables.batch.hands.ravel())}
            rows = [seat_of[hand] for hand in view.hand]
            assert len({row // 4 for row in rows}) == len(rows)
            self.seats.setdefault(view.turn, set()).update(rows)
            return load_policy("random")(view, rng)

    old, other, new = Spy(), Spy(), Spy()
    env = SelfPlayVecEnv(20, opponents=[old, other], mixed_share=1, learners=1, seed=0)
    observation = env.reset()
    for _ in range(5):
        observation = env.step(lowest(observation))[0]
        env.set_opponents([new])
    assert len(old.seats[0] | other.seats[0]) == 60
    assert all(spy.seats[turn] == spy.seats[0] for spy in (old, other) for turn in range(5))
    assert not new.seats
    env.step(lowest(env.reset()))
    assert len(new.seats[0]) == 60


def test_bad_steps_are_refused_and_change_nothing():
    env, twin = (SelfPlayVecEnv(4, opponents="random", seed=1) for _ in range(2))
    with pytest.raises(StateError):
        env.step(np.zeros(env.num_envs, int))
    observation = env.reset()
    good = lowest(twin.reset())
    for bad in observation["action_mask"].argmin(1), good - 64, good + 64:
        with pytest.raises(IllegalPickError):
            env.step(bad)
    for bad in good[1:], good.astype(float):
        with pytest.raises(InputError):
            env.step(bad)
    assert np.array_equal(env.step(good)[0]["observation"], twin.step(good)[0]["observation"])
    with pytest.raises(InputError, match="need an opponent"):
        SelfPlayVecEnv(4, mixed_share=0.5)


def test_stock_maskable_ppo_trains_on_it():
    from stable_baselines3.common.vec_env import VecMonitor

    env = VecMonitor(SelfPlayVecEnv(8, opponents=["greedy", "random"], seed=0))
    model = sb3_contrib.MaskablePPO("MultiInputPolicy", env, n_steps=13, batch_size=13, n_epochs=1)
    model.learn(2 * 13 * env.num_envs)
    assert {episode["l"] for episode in model.ep_info_buffer} == {13}
    view = env.unwrapped.tables.batch.view(0)
    assert np.array_equal(from_sb3(model).probabilities(view) > 0, view.action_mask)


def test_settings_take_effect_or_raise():
    env = SelfPlayVecEnv(1, 3, deck="2S KC 2D", render_mode="ansi")
    env.set_options({"deal": [["2D"], ["2S"], ["KC"]]})
    assert env.reset()["action_mask"].argmax(1).tolist() == [13, 39, 11]
    assert "♠" in env.render()
    assert list(env.observation_space) == list(gymnasium.make("Cascade-v0").observation_space)
    with pytest.raises(InputError, match="rounds is fixed"):
        env.set_attr("rounds", 2)
    with pytest.raises(InputError, match="no option 'on_illegal'"):
        SelfPlayVecEnv(1, on_illegal="substitute")


def test_settings_that_would_change_nothing_are_refused():
    env = SelfPlayVecEnv(2)
    with pytest.raises(InputError, match="no seat"):
        env.opponents = "greedy"
    with pytest.raises(InputError, match="no seat"):
        SelfPlayVecEnv(8, opponents="greedy", mixed_share=0)
    for name in "mask_in", "num_games", "on_illegal":
        with pytest.raises(InputError, match=name):
            env.set_attr(name, 1)
