"""The options for long runs: `keep`, `match_lengths` and a wider network than `init`."""

from dataclasses import replace

import numpy as np
import pytest

from cascade_env import load_policy
from cascade_env.agents.network import NetworkPolicy
from cascade_env.errors import InputError
from cascade_training import Recipe
from recorded import random_batch

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")

from cascade_training import resume, train
from cascade_training.algorithms.learner import Learner
from cascade_training.algorithms.thinning import thin
from cascade_training.run.inputs import read_inputs

TINY = Recipe(
    steps=3000,
    rollout=1000,
    hidden=(16, 16),
    bots=(),
    eval_against=("random",),
    eval_deals=10,
    precision="float32",
)


def gradient(model):
    ((steps,),) = model._minibatches(10**6, True)
    model.policy.zero_grad()
    batch = model._batch(steps)
    (model._terms[0](batch) + model._critic_loss(batch, steps)).backward()
    return torch.cat([one.grad.ravel() for one in model.policy.parameters()]), len(steps["action"])


def test_the_kept_steps_give_the_whole_gradient_on_average():
    model = Learner(TINY, {})
    model.update()
    model.collect_rollouts(model.env, model._init_callback(None))
    whole, size = gradient(model)
    model.recipe, parts = replace(TINY, keep=0.25), []
    for model.updates in range(36):
        part, kept = gradient(model)
        assert 0.2 * size < kept <= 0.25 * size + 1
        parts.append(part)
    errors = torch.stack(parts) - whole
    assert errors.mean(0).norm() < 0.3 * errors.norm(dim=1).mean()  # a sixth, without bias


@pytest.mark.parametrize("seed", range(10))
def test_thinning_favours_large_advantages_and_never_leaves_nothing(seed):
    rng = np.random.default_rng(seed)
    advantage = torch.from_numpy(rng.normal(size=(1000, 1))).float()
    steps = {"advantage": advantage, "old_log_prob": -torch.ones(1000, 1)}
    assert thin(steps, 0.2, rng)["advantage"].abs().mean() > 1.3 * advantage.abs().mean()
    one = {name: torch.zeros(1, 1) for name in steps}
    assert thin(one, 0.01, rng)["weight"].tolist() == [[1]]


def test_a_recurrent_network_cannot_skip_steps(monkeypatch):
    monkeypatch.setattr("cascade_training.networks.policy.trace", lambda *_: b"slow to make")
    with pytest.raises(InputError, match="Leave keep at 1"):
        Learner(replace(TINY, network="gru", keep=0.5), {})


def test_several_lengths_teach_the_standings_and_resume_exactly(tmp_path):
    recipe = replace(TINY, match_lengths="3,1", keep=0.5, algorithm="mmd")
    assert [one.rounds for one in recipe.by_game()] == [1, 3]
    train(recipe, tmp_path / "whole")
    train(recipe, tmp_path / "paused", pause_at=1)
    resume(tmp_path / "paused")
    whole, paused = (tmp_path / name / "final.safetensors" for name in ("whole", "paused"))
    assert whole.read_bytes() == paused.read_bytes()
    lead_over_the_left = load_policy(whole).checkpoint.weights["hidden.0.weight"][:, -5]
    assert lead_over_the_left.any()


def test_a_wider_network_starts_as_its_init_and_its_new_units_learn():
    recipe = replace(TINY, init="ppo-v0", hidden=(200, 192, 230))
    model, view = Learner(recipe, {}, init=read_inputs(recipe).init), random_batch(4, 5).view(0)
    chances = NetworkPolicy(model.checkpoint()).probabilities(view)
    assert chances == pytest.approx(load_policy("ppo-v0").probabilities(view), abs=1e-5)
    model.update()
    assert model.checkpoint().weights["head.weight"][:, 192:].any()
    for hidden in (200, 100, 230), (200, 200):
        with pytest.raises(InputError, match="whose hidden is"):
            read_inputs(replace(recipe, hidden=hidden))
