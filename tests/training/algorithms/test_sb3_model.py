"""The trainer as an SB3 model: its attributes, callbacks, logs and zips."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from cascade_env.errors import InputError
from cascade_training import Recipe
from places import FIXTURES

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")

import gymnasium
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common import callbacks, logger, monitor
from stable_baselines3.common.buffers import RolloutBuffer
from tqdm import tqdm

from cascade_training import resume, train
from cascade_training.algorithms.learner import Learner

UPDATE = 13 * 40
TINY = Recipe(
    steps=4 * UPDATE - 100,
    rollout=UPDATE,
    minibatch=200,
    hidden=(16,),
    bots=("greedy",),
    snapshot_every=UPDATE,
    eval_against=("random",),
    eval_deals=10,
)


class AtRolloutEnd(callbacks.BaseCallback):
    def __init__(self, act):
        super().__init__()
        self._on_rollout_end = lambda: act(self.model)

    def _on_step(self):
        return True


def learner(**changes):
    return Learner(replace(TINY, **changes), {"greedy": "greedy"})


def learned(model, callback=None):
    model.learn(2 * UPDATE - 100, callback, reset_num_timesteps=False)
    return np.concatenate([array.ravel() for array in model.policy.tensors().values()])


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("ent_coef", 5.0, "entropy"),
        ("learning_rate", 0.05, "learning_rate"),
        ("lr_schedule", lambda _: 0.05, "learning_rate"),
        ("clip_range", lambda _: 0.001, "clip_range"),
        ("vf_coef", 9.0, "value_weight"),
        ("max_grad_norm", 0.001, "max_grad_norm"),
        ("n_epochs", 3, "epochs"),
        ("batch_size", 50, "minibatch"),
        ("gamma", 0.5, "gamma"),
        ("gae_lambda", 0.1, "gae_lambda"),
    ],
)
def test_an_attribute_acts_as_its_key_does_also_through_a_zip(name, value, key, tmp_path):
    wanted = learned(learner(**{key: value(0) if callable(value) else value}))
    assert not np.array_equal(wanted, learned(learner()))
    (model := learner()).save(tmp_path / "plain")
    setattr(model, name, value)
    model.save(tmp_path / "changed")
    given = Learner.load(tmp_path / "plain", **{name: value})
    custom = Learner.load(tmp_path / "plain", custom_objects={name: value})
    for one in model, given, custom, Learner.load(tmp_path / "changed"):
        assert np.array_equal(learned(one), wanted)


def test_the_attributes_follow_the_schedules():
    seen = []

    def look(model):
        seen.append((model.ent_coef, model.lr_schedule(model._current_progress_remaining)))

    model = learner(entropy=(1, 0), learning_rate=(0.02, 0), steps=10 * UPDATE)
    learned(model, AtRolloutEnd(look))
    left = 1 - model.steps_per_update / (10 * UPDATE)
    assert np.allclose(seen, [(1, 0.02), (left, 0.02 * left)])
    assert model.policy.optimizer.param_groups[0]["lr"] == seen[-1][1]


def test_target_kl_ends_an_update_early_and_advantages_can_stay_raw():
    free, held, raw = (learner(epochs=10) for _ in range(3))
    held.target_kl, raw.normalize_advantage = 1e-4, False
    assert not np.array_equal(learned(free), learned(raw))
    learned(held)
    assert held.losses["approx_kl"] < 0.2 * free.losses["approx_kl"]


def test_what_cannot_be_honoured_is_refused(tmp_path):
    (model := learner(algorithm="dmc")).save(path := tmp_path / "model")
    table = gymnasium.make("cascade_env:Cascade-v0")
    for message, attempt in {
        "cannot change n_steps": lambda: setattr(model, "n_steps", 5),
        "cannot change clip_range_vf": lambda: setattr(model, "clip_range_vf", 0.2),
        "cannot change seed": lambda: model.set_random_seed(5),
        "entropy has no effect": lambda: setattr(model, "ent_coef", 0.5),
        "epochs must be": lambda: setattr(model, "n_epochs", 0),
        "opponents cannot be set": lambda: model.env.set_attr("opponents", "random"),
        "always masks": lambda: model.learn(1, use_masking=False),
        "cannot change env": lambda: Learner.load(path, table),
        "not 'n_epoch'": lambda: Learner.load(path, n_epoch=2),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.parametrize("games", [{}, {"table_sizes": (3, 6), "match_lengths": (1, 2)}], ids=str)
def test_a_callback_sees_and_can_change_the_whole_rollout(games):
    model = learner(gamma=0.9, **games)

    def look(model):
        buffer = model.rollout_buffer
        assert buffer.advantages.size == model.n_steps * model.n_envs == model.num_timesteps
        assert len(model.ep_info_buffer) == buffer.episode_starts.sum()
        assert sum(episode["l"] for episode in model.ep_info_buffer) == model.num_timesteps
        returns = sum(episode["r"] for episode in model.ep_info_buffer)
        assert returns == pytest.approx(buffer.rewards.sum(), abs=1e-3)
        buffer.values += np.random.default_rng(0).normal(size=buffer.values.shape)
        ends = torch.zeros(model.n_envs), np.ones(model.n_envs, bool)
        RolloutBuffer.compute_returns_and_advantage(buffer, *ends)
        theirs = buffer.returns.copy()
        buffer.compute_returns_and_advantage(*ends)
        assert np.allclose(buffer.returns, theirs, atol=1e-5)
        assert len(next(buffer.get()).actions) == model.num_timesteps
        buffer.advantages = np.zeros_like(buffer.advantages)

    model.learn(1, AtRolloutEnd(look))
    assert model.updates == 1 and model.losses["policy_loss"] == 0


def test_sb3_can_evaluate_the_model_on_its_own_env():
    model = learner()
    _, lengths = evaluate_policy(
        model, model.get_env(), 90, return_episode_rewards=True, warn=False
    )
    assert lengths == [13] * 90


def test_sb3s_callbacks_and_logger_work_and_change_nothing(tmp_path):
    class Noting(callbacks.BaseCallback):
        episodes = ends = 0

        def _on_step(self):
            self.episodes += sum("episode" in info for info in self.locals["infos"])
            self.logger.record("mine/steps", self.num_timesteps)
            return self.num_timesteps < UPDATE + 100

        def _on_training_end(self):
            self.ends += 1

    table = monitor.Monitor(gymnasium.make("cascade_env:Cascade-v0", on_illegal="raise"))
    judge = MaskableEvalCallback(table, eval_freq=13, n_eval_episodes=2, verbose=0, warn=False)
    noting, saver = Noting(), callbacks.CheckpointCallback(13, tmp_path / "zips")
    log = logger.configure(str(tmp_path), ["csv"])
    with pytest.warns(UserWarning, match="not of the same type"):
        run = train(TINY, tmp_path / "run", callbacks=[noting, judge, saver], logger=log)
    assert not run.finished and noting.episodes == run.steps / 13 and noting.ends == 1
    with (tmp_path / "progress.csv").open() as stream:
        columns = set(csv.DictReader(stream).fieldnames)
    assert {"mine/steps", "eval/mean_reward", "eval/worst", "train/entropy"} <= columns
    assert "rollout/ep_rew_mean" in columns and len(list((tmp_path / "zips").iterdir())) == 2
    runs = resume(run.folder), train(TINY, tmp_path / "plain")
    assert len({(one.folder / "final.safetensors").read_bytes() for one in runs}) == 1


def test_the_progress_bar_counts_all_games_and_stdout_shows_long_names(tmp_path, monkeypatch):
    monkeypatch.setattr(callbacks, "tqdm", lambda total: tqdm(total=total, file=io.StringIO()))
    judges = [f"{'a-long-label-' * 4}{number}=random" for number in (1, 2)]
    recipe = replace(TINY, table_sizes=(3, 5), match_lengths=(1, 3), eval_against=judges)
    bar, screen = callbacks.ProgressBarCallback(), io.StringIO()
    log = logger.Logger(None, [logger.HumanOutputFormat(screen)])
    assert train(recipe, tmp_path, callbacks=bar, logger=log).steps == bar.pbar.n
    assert all(judge.partition("=")[0] in screen.getvalue() for judge in judges)


def test_a_run_is_what_learn_gives_and_a_saved_model_carries_on(tmp_path):
    model = learner(algorithm="mmd")
    model.set_logger(logger.configure(str(tmp_path), ["csv"]))
    model.learn(2 * UPDATE)
    assert "train/policy_loss" in (tmp_path / "progress.csv").read_text()
    model.recipe = replace(model.recipe, device="cuda")  # as if it had run on a GPU
    model.save(tmp_path / "model")
    loaded = Learner.load(tmp_path / "model", device="cpu")
    loaded.learn(TINY.steps - loaded.num_timesteps, reset_num_timesteps=False)
    loaded.checkpoint().save(tmp_path / "loaded.safetensors")
    run = train(replace(TINY, algorithm="mmd"), tmp_path / "run").folder
    assert (tmp_path / "loaded.safetensors").read_bytes() == (
        run / "final.safetensors"
    ).read_bytes()


def test_a_zip_of_format_1_carries_on_as_its_run_did():
    """It has a population whose file is gone, `MMD` given as a class, and a key without effect."""
    model = Learner.load(FIXTURES / "model-v1.zip")
    assert model.league.roles == (
        "learner",
        "greedy",
        "heuristic",
        "rival.safetensors",
        "snapshot",
    )
    model.learn(model.recipe.steps - model.num_timesteps, reset_num_timesteps=False)
    recorded = json.loads((FIXTURES / "model-v1.json").read_text())
    assert model.num_timesteps == recorded["steps"]
    assert np.allclose(model.checkpoint().weights["head.bias"], recorded["head.bias"], atol=1e-4)
