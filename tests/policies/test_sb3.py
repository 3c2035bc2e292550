"""Stock Stable-Baselines3 on `Cascade-v0`, and its models as policies."""

import pickle
import random
from functools import partial

import gymnasium
import numpy as np
import pytest

import cascade_env
from cascade_env.errors import InputError
from reference import TABLE_SIZES

contrib = pytest.importorskip("sb3_contrib", reason="needs the train extra")
sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
checker = pytest.importorskip("stable_baselines3.common.env_checker")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

# An unmasked pick raises, so training that ends shows that the masks arrived.
make = partial(gymnasium.make, "cascade_env:Cascade-v0", on_illegal="raise")


def trained(env):
    settings = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0, "device": "cpu"}
    model = contrib.MaskablePPO("MultiInputPolicy", env, **settings)
    before = model.policy.action_net.weight.detach().clone()
    model.learn(64)
    assert not torch.equal(model.policy.action_net.weight, before)
    return model


@pytest.fixture(scope="module")
def model():
    return trained(make(observation="minimal"))


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.filterwarnings("ignore:A pick was not in the hand", "error::UserWarning:stable.*")
def test_sb3s_checker(players):
    checker.check_env(make(num_players=players, on_illegal="substitute"))


@pytest.mark.parametrize("kind", ["DummyVecEnv", "SubprocVecEnv"])
def test_maskable_ppo_trains_with_no_wrapper(kind):
    env = getattr(vec_env, kind)([make] * 2)
    try:
        first, second = env.reset()["action_mask"]
        assert not np.array_equal(first, second)
        trained(env)
    finally:
        env.close()


def test_from_sb3_gives_the_models_own_probabilities(model, view):
    policy = cascade_env.from_sb3(model)
    inputs = {"observation": view.observe("minimal"), "action_mask": view.action_mask}
    with torch.no_grad():
        tensors = model.policy.obs_to_tensor(inputs)[0]
        expected = model.policy.get_distribution(tensors, view.action_mask).distribution.probs
        values = model.policy.predict_values(tensors)[:, 0]
    np.testing.assert_allclose(policy.probabilities(view), expected, atol=1e-6)
    np.testing.assert_allclose(policy.value(view), values, atol=1e-6)
    assert policy.probabilities(view[:0]).shape == (0, 52)
    picks = [policy(view, np.random.default_rng(seed)).tolist() for seed in (0, 0, 1)]
    assert picks[0] == picks[1] != picks[2]
    best = model.predict(inputs, action_masks=view.action_mask, deterministic=True)[0]
    assert np.array_equal(
        cascade_env.from_sb3(model, argmax=True)(view, np.random.default_rng(0)), best
    )


def test_an_unmasked_model_picks_legally_too(view):
    policy = cascade_env.from_sb3(sb3.PPO("MultiInputPolicy", make(), device="cpu"))
    assert view.action_mask[np.arange(16), policy(view, np.random.default_rng(0))].all()


def test_a_saved_model_loads_without_touching_global_generators(model, view, tmp_path):
    def global_state():
        legacy = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return random.getstate(), legacy, torch.get_rng_state().tolist()

    model.save(tmp_path / "model.zip")
    random.random()
    before = global_state()
    env = make(opponents=f"sb3:{tmp_path / 'model.zip'}")
    env.reset(seed=0)
    env.step(env.action_masks().argmax())
    loaded = cascade_env.load_policy(f"sb3:{tmp_path / 'model'}")
    assert global_state() == before
    expected = cascade_env.from_sb3(model).probabilities(view)
    np.testing.assert_allclose(loaded.probabilities(view), expected, atol=1e-6)


def test_a_zip_is_not_unpickled_without_the_prefix(model, tmp_path):
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="sb3:"):
        cascade_env.load_policy(tmp_path / "model.zip")


def test_what_is_not_a_cascade_model(tmp_path):
    with pytest.raises(InputError, match="spaces are not Cascade's"):
        cascade_env.from_sb3(sb3.PPO("MlpPolicy", "CartPole-v1", device="cpu"))
    with pytest.raises(InputError, match="no SB3 model at"):
        cascade_env.load_policy(f"sb3:{tmp_path / 'missing.zip'}")
    (tmp_path / "notes.zip").write_text("not a zip")
    with pytest.raises(InputError, match="not a saved MaskablePPO model"):
        cascade_env.load_policy(f"sb3:{tmp_path / 'notes.zip'}")


def chances_in_training(model, seen, view):
    with torch.no_grad():
        found = model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0])
    weights = found.distribution.probs.numpy() * view.action_mask
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize("form", ["plain", "flattened", "normalised"])
def test_a_model_is_played_on_the_inputs_that_it_learned_from(form, view, tmp_path):
    seen = {"observation": view.observe(), "action_mask": view.action_mask}
    env = make(mask_in="observation" if form == "flattened" else "info", on_illegal="substitute")
    if form == "flattened":
        rows = [{key: array[row] for key, array in seen.items()} for row in range(len(view))]
        env = gymnasium.wrappers.FlattenObservation(env)
        seen = np.stack([env.observation(row) for row in rows])
    else:
        seen = seen["observation"]
    if form == "normalised":
        env = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda table=env: table]))
    with pytest.warns(UserWarning, match="not in the hand"):
        model = sb3.A2C("MlpPolicy", env, device="cpu", seed=0).learn(20)
    expected = chances_in_training(
        model, env.normalize_obs(seen) if form == "normalised" else seen, view
    )
    np.testing.assert_allclose(cascade_env.from_sb3(model).probabilities(view), expected, atol=1e-6)
    model.save(tmp_path / "model.zip")
    if form == "normalised":  # the zip lacks the statistics
        with pytest.raises(InputError, match="VecNormalize"):
            cascade_env.load_policy(f"sb3:{tmp_path}/model.zip")
    else:
        loaded = cascade_env.load_policy(f"sb3:{tmp_path}/model.zip")
        np.testing.assert_allclose(loaded.probabilities(view), expected, atol=1e-6)


def test_a_model_of_values_takes_the_best_card_in_hand(view, tmp_path):
    model = sb3.DQN("MlpPolicy", make(mask_in="info"), buffer_size=1, device="cpu")
    model.save(tmp_path / "model.zip")
    values = model.q_net(torch.tensor(view.observe())).detach().numpy()
    cards = cascade_env.load_policy(f"sb3:{tmp_path}/model.zip")(view, np.random.default_rng(0))
    assert np.array_equal(cards, np.where(view.action_mask, values, -np.inf).argmax(1))


def test_a_refusal_blames_the_algorithm_or_the_wrapper(tmp_path):
    stacked = gymnasium.wrappers.FrameStackObservation(make(mask_in="info"), 2)
    for model, cause in [
        (contrib.RecurrentPPO("MlpLstmPolicy", make(mask_in="info"), device="cpu"), "algorithm"),
        (sb3.PPO("MlpPolicy", stacked, device="cpu"), "wrapper"),
    ]:
        model.save(tmp_path / "model.zip")
        with pytest.raises(InputError, match=cause):
            cascade_env.load_policy(f"sb3:{tmp_path}/model.zip")


def test_changed_observations_do_not_hide_behind_vec_normalize(tmp_path):
    def learned(wrap):
        env = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: wrap(make(mask_in="info"))]))
        model = contrib.MaskablePPO("MlpPolicy", env, n_steps=2, batch_size=2, device="cpu")
        return model.learn(2)

    with pytest.raises(InputError, match="another wrapper"):
        cascade_env.from_sb3(
            learned(lambda env: gymnasium.wrappers.TransformObservation(env, np.flip, None))
        )
    learned(lambda env: env).save(tmp_path / "model")
    with pytest.warns(UserWarning, match="VecNormalize that it now lacks"):
        cascade_env.from_sb3(contrib.MaskablePPO.load(tmp_path / "model", make(mask_in="info")))
